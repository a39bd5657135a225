"""Whether room is so scarce that targets must be chosen by best fit, to keep the large gaps for large pods."""

from unseat.cluster.workloads import needs_a_node
from unseat.model import Node, NodeRules, Pod, Resources
from unseat.scheduling.room import Room, rooms
from unseat_planner.view import dependencies
from unseat_planner.view.view import View

_CROWDED = 0.75  # of all cpu is requested; beyond that, filling the emptiest nodes leaves no gap for a large pod


def is_crowded(view: View) -> bool:
    """Whether the cluster as a whole has little cpu left."""

    def measure() -> bool:
        view.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
        cluster = view.cluster
        sizes = cluster.node_indexes.get("cpu", lambda node: node.allocatable.get("cpu", 0)).groups
        free = rooms(cluster).totals(_cpu_of)["cpu"]
        return bool(free < (1 - _CROWDED) * sum(size * len(names) for size, names in sizes.items()))

    return view.cached("crowded", measure)


def _cpu_of(room: Room) -> list[tuple[str, int]]:
    return [("cpu", room[0])]


def is_drain_tight(view: View, pod: Pod) -> bool:
    """Whether the pods that taints and cordons drive out might not all fit on this pod's nodes, if placed anyhow.

    They surely fit if there are as many gaps for the largest of them as there are pods, since each spoils at most one.
    While a steered replacement is on its way, room counts as tight too, or the scheduler might give its room away.
    """
    view.depend_on(dependencies.POD_PLACEMENT)
    if any(move.steering for move in view.moves.needing_room):
        return True
    return view.cached(("tight", pod.template.rules), lambda: _lacks_gaps(view, pod.template.rules))


def _lacks_gaps(view: View, rules: NodeRules) -> bool:
    view.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
    cluster, (wanted, largest) = view.cluster, view.cached("leaving", lambda: _leaving(view))
    if wanted < 2:
        return False
    most_cpu = dict(largest).get("cpu", 0)
    if rooms(cluster).totals(_cpu_of)["cpu"] < wanted * most_cpu:
        return True
    for (cpu, _), name in reversed(rooms(cluster).ordered()):
        if wanted <= 0 or cpu < most_cpu:
            break
        if rules.admits(node := cluster.nodes[name]):
            usage, total = view.layout.usage(name), node.allocatable
            gaps = [(total.get(each, 0) - usage.requests.get(each, 0)) // size for each, size in largest if size]
            wanted -= max(0, min([total.get("pods", 0) - usage.pods, *gaps]))
    return wanted > 0


def _leaving(view: View) -> tuple[int, Resources]:
    """How many pods are on nodes that would not take them again, and the most that any requests of each resource."""
    cluster = view.cluster

    def on_node(node: Node) -> tuple[int, Resources] | None:
        pods = cluster.on_node[node.name] if node.taints else ()
        barred = [each for each in pods if each.active and needs_a_node(each) and each.template.rules.barred_by(node)]
        return (len(barred), _largest({each.template.demand.requests for each in barred})) if barred else None

    tallies = cluster.node_indexes.get("leaving", on_node, of_pods=True).values.values()
    return sum([count for count, _ in tallies]), _largest({requests for _, requests in tallies})


def _largest(all_requests: set[Resources]) -> Resources:
    return tuple(dict(sorted(set().union(*all_requests))).items())
