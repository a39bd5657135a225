"""Sums of free room, and nodes in its order, for choosing a target without looking at every node."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster, Usage
from unseat.model import Demand, Node, Pod
from unseat.scheduling.filters import accepts_pods
from unseat.scheduling.layout import Layout

Room = tuple[int, int]  # cpu and memory
Amounts = dict[str, int]  # by resource name, with "pods" for pod slots


def requests_of(pod: Pod) -> Amounts:
    return dict((pod.resized or pod.template.demand).requests, pods=1)


def covers(free: Amounts, wanted: Amounts) -> bool:
    for name, amount in wanted.items():  # noqa: SIM110 (a generator would double the cost of a hot path)
        if amount > free.get(name, 0):
            return False
    return True


def plus(amounts: Amounts, pods: Iterable[Pod], sign: int = 1) -> Amounts:
    """The amounts with the pods' requests added, or subtracted if `sign` is -1."""
    total = dict(amounts)
    for pod in pods:
        total["pods"] = total.get("pods", 0) + sign
        for name, amount in (pod.resized or pod.template.demand).requests:
            total[name] = total.get(name, 0) + sign * amount
    return total


def share_of(amounts: Amounts, node: Node) -> float:
    """The amounts as fractions of what the node has, summed."""
    return sum(amount / total for name, amount in amounts.items() if (total := node.allocatable.get(name)))


def free_amounts(cluster: Cluster, node: str) -> Amounts:
    """Do not modify it."""
    usage, total = cluster.usage(node), cluster.nodes[node].allocatable
    if usage.free is None or usage.free[0] is not total:
        free = {name: amount - usage.requests.get(name, 0) for name, amount in total.items()}
        free["pods"] = total.get("pods", 0) - usage.pods
        usage.free = total, free
    return usage.free[1]


def free_room(node: Node, usage: Usage) -> Room | None:
    """None for a node that takes no further pod."""
    total, used = node.allocatable, usage.requests
    if node.cordoned or usage.pods >= total.get("pods", 0):
        return None
    cpu, memory = total.get("cpu", 0) - used.get("cpu", 0), total.get("memory", 0) - used.get("memory", 0)
    return cpu if cpu > 0 else 0, memory if memory > 0 else 0  # max() is slow for so hot a path


def room_for(demand: Demand) -> Room:
    requests = dict(demand.requests)
    return requests.get("cpu", 0), requests.get("memory", 0)


def rooms(cluster: Cluster, wanted: Iterable[str] = ()) -> NodeIndex:
    """The free room of every healthy node that has the extended resources, such as GPUs, among those `wanted`."""
    devices = tuple(name for name in wanted if "/" in name)

    def value(node: Node) -> Room | None:
        has_devices = all(map(node.allocatable.get, devices))
        return free_room(node, cluster.usage(node.name)) if has_devices and accepts_pods(node) else None

    return cluster.node_indexes.get(("free room", devices), value, of_pods=True)


def with_room(cluster: Cluster, wanted: Amounts) -> Iterator[str]:
    """The `rooms` that have the cpu, memory and devices now, whatever is booked on them, the fullest first."""
    index, devices = rooms(cluster, wanted), {name: amount for name, amount in wanted.items() if "/" in name}
    if devices:
        all_rooms = index.values

        def value(node: Node) -> Room | None:
            return all_rooms.get(node.name) if covers(free_amounts(cluster, node.name), devices) else None

        index = cluster.node_indexes.get(("free devices", *devices.items()), value, of_pods=True)
    entries, memory = index.ordered(), wanted.get("memory", 0)
    places = range(bisect_left(entries, ((wanted.get("cpu", 0), 0), "")), len(entries))
    return (name for room, name in map(entries.__getitem__, places) if room[1] >= memory)


def has_room_anywhere(layout: Layout, pod: Pod) -> bool:
    """Whether some node has the resources for the pod now."""

    def look() -> bool:
        wanted = requests_of(pod)
        return any(covers(free_amounts(layout.cluster, name), wanted) for name in with_room(layout.cluster, wanted))

    return layout.shared(("room anywhere", pod.resized or pod.template.demand), look)


def by_room(
    layout: Layout,
    index: NodeIndex,
    demand: Demand,
    fullest_first: bool = True,
    also: Iterable[str] = (),
) -> Iterator[str]:
    """The nodes of the index, and those in `also`, that have the cpu and memory for the demand in this layout."""
    cpu, memory = room_for(demand)
    nodes, entries = layout.cluster.nodes, index.ordered()
    apart = {name: layout.usage(name) for name in also}
    apart |= {name: usage for name, usage in layout.altered_usage.items() if name in index.values}
    changed = [(room, name) for name, of in apart.items() if (room := free_room(nodes[name], of)) and room[0] >= cpu]
    changed.sort(reverse=not fullest_first)
    places = range(bisect_left(entries, ((cpu, 0), "")), len(entries))
    rest = map(entries.__getitem__, places if fullest_first else reversed(places))
    if not apart:
        return (name for room, name in rest if room[1] >= memory)
    unchanged = (each for each in rest if each[0][1] >= memory and each[1] not in apart)
    merged = heapq.merge(changed, unchanged, reverse=not fullest_first)
    return (name for room, name in merged if room[1] >= memory)
