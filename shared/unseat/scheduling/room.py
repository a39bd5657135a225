"""Nodes in the order of their free room, for choosing a target without looking at every node."""

import heapq
from bisect import bisect_left
from collections.abc import Iterable, Iterator

from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster, Usage
from unseat.model import Demand, Node
from unseat.scheduling.fit import accepts_pods
from unseat.scheduling.layout import Layout

Room = tuple[int, int]  # cpu and memory


def free_room(node: Node, usage: Usage) -> Room | None:
    """None for a node that takes no further pod."""
    total, used = node.allocatable, usage.requests
    if node.cordoned or usage.pods >= total.get("pods", 0):
        return None
    return max(0, total.get("cpu", 0) - used.get("cpu", 0)), max(0, total.get("memory", 0) - used.get("memory", 0))


def room_for(demand: Demand) -> Room:
    requests = dict(demand.requests)
    return requests.get("cpu", 0), requests.get("memory", 0)


def rooms(cluster: Cluster) -> NodeIndex:
    """The free room of every healthy node."""

    def value(node: Node) -> Room | None:
        return free_room(node, cluster.usage(node.name)) if accepts_pods(node) else None

    return cluster.node_indexes.get("free room", value, of_pods=True)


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
    apart = {*also, *(name for name in layout.altered_usage if name in index.values)}
    measured = ((free_room(nodes[name], layout.usage(name)), name) for name in apart)
    changed = sorted(((room, name) for room, name in measured if room and room[0] >= cpu), reverse=not fullest_first)
    places = range(bisect_left(entries, ((cpu, 0), "")), len(entries))
    rest = map(entries.__getitem__, places if fullest_first else reversed(places))
    unchanged = (each for each in rest if each[0][1] >= memory and each[1] not in apart)
    merged = heapq.merge(changed, unchanged, reverse=not fullest_first)
    return (name for room, name in merged if room[1] >= memory)
