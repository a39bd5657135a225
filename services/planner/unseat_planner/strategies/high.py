"""HighNodeUtilization. The excess is the number of pods that are left on underused nodes."""

from collections.abc import Collection, Hashable, Iterator

from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster
from unseat.model import Demand, Node, Pod
from unseat.policy.plugins import HighNodeUtilization
from unseat.protocol.messages import Move
from unseat.protocol.reasons import Rank, Reason
from unseat.rules.cordons import occupies_node
from unseat.rules.disruption import has_gpus, may_be_removed, uses_gpus
from unseat.rules.occupancy import pods_to_move
from unseat.scheduling.forecast import Arrival
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import Room, by_room, free_room
from unseat_planner.strategies.base import Columns, Precondition, Violation
from unseat_planner.strategies.meter import add
from unseat_planner.strategies.node_usage import NodeUsage
from unseat_planner.strategies.packing import PackingStrategy
from unseat_planner.strategies.utilization import UtilizationStrategy
from unseat_planner.view import dependencies
from unseat_planner.view.view import View

_IDLE_GPU_WORTH = 10**6  # a factor that puts such a node before any other, however many pods it has


class High(UtilizationStrategy[HighNodeUtilization], PackingStrategy[HighNodeUtilization]):
    """Empties underused nodes, so that an autoscaler can remove them."""

    arguments = HighNodeUtilization
    excess_label = "on underused nodes"
    aim = "the policy empties nodes at {} or less"

    def new_usage(self, cluster: Cluster) -> NodeUsage:
        thresholds = self.ordered(self.args.thresholds)
        return NodeUsage(cluster, self.meter, self.rule.nodes, thresholds, thresholds, deviation=False)

    def _has_to_go(self, pod: Pod) -> bool:
        """Whether the pod must leave for its node to count as empty, under the policy's `evictionModes`."""
        if not occupies_node(pod):
            return False
        requests = pod.template.demand.requests
        return not self.args.eviction_modes or any(name in self.args.thresholds for name, _ in requests)

    def _pods_to_move(self, layout: Layout, node: str) -> list[Pod]:
        return layout.remember((self, node), lambda: list(filter(self._has_to_go, layout.staying_on(node))))

    def _should_be_empty(self, view: View, layout: Layout, name: str) -> bool:
        """Whether the node is underused, and an autoscaler could remove it."""
        return self.is_under(view, layout, name) and self._is_removable(view, name)

    def _is_removable(self, view: View, name: str) -> bool:
        return may_be_removed(view.cluster.nodes[name]) and name not in self.kept_nodes(view)

    def prepare(self, view: View) -> None:
        self.cost_of_emptying(view).ordered()
        self._staying_rooms(view).ordered()

    def worth(self, view: View, node: Node) -> float:
        idle = has_gpus(node) and not uses_gpus(view.cluster.usage(node.name))
        return max(1, node.allocatable.get("cpu", 0)) * (_IDLE_GPU_WORTH if idle else 1)

    def nodes_to_empty(self, view: View, side_by_side: bool) -> list[str]:
        """Those with idle GPUs are first. One at a time the emptiest is next. None while too few are underused."""
        layout, under = view.layout, self.usage(view).under
        if len(under) <= self.args.number_of_nodes:
            return []
        hinted = self.hinted(view)
        if side_by_side:
            names = [name for _, name in self.cost_of_emptying(view).ordered()]
            return sorted(names, key=hinted.__contains__, reverse=True) if hinted else names
        then_under = (name for name in under | self.planned_changes(layout).keys() if self.is_under(view, layout, name))
        occupied = (name for name in then_under if self._pods_to_move(layout, name))
        by_usage = sorted(occupied, key=lambda name: (sum(self.percents(view, layout, name) or ()), name))
        idle = {name for name in _gpu_nodes(view.cluster) if not uses_gpus(layout.usage(name))}
        return sorted(by_usage, key=lambda name: (name in idle, name in hinted), reverse=True)

    def cost_of_emptying(self, view: View) -> NodeIndex:
        """For the underused nodes that have pods to move."""
        under, cluster = self.usage(view).under, view.cluster

        def value(node: Node) -> float | None:
            pods = cluster.on_node[node.name] if node.name in under else ()
            count = sum(pod.active and self._has_to_go(pod) for pod in pods)
            return count / self.worth(view, node) if count else None

        return cluster.node_indexes.get((self, "cost"), value, of_pods=True)

    def removable_nodes(self, view: View) -> Collection[str]:
        cluster = view.cluster

        def value(node: Node) -> bool | None:
            is_ours = node.ready and self.rule.nodes.matches(node.labels)
            return (is_ours and may_be_removed(node) and bool(pods_to_move(cluster, node.name))) or None

        return cluster.node_indexes.get((self, "removable"), value, of_pods=True).values

    def staying_nodes(self, view: View) -> Collection[str]:
        return self._staying_rooms(view).values.keys() | self.kept_nodes(view)

    def staying_by_room(self, view: View, layout: Layout, demand: Demand, filled: set[str]) -> Iterator[str]:
        return by_room(layout, self._staying_rooms(view), demand, also=filled | self.kept_nodes(view))

    def _staying_rooms(self, view: View) -> NodeIndex:
        """The free room of the nodes that are well used or may not be removed."""
        usage, cluster = self.usage(view), view.cluster

        def value(node: Node) -> Room | None:
            stays = node.name in usage.used and not (node.name in usage.under and may_be_removed(node))
            return free_room(node, cluster.usage(node.name)) if stays else None

        return cluster.node_indexes.get((self, "staying"), value, of_pods=True)

    def violations_on(self, view: View, layout: Layout, node: str) -> list[Violation]:
        percents = self.percents(view, layout, node)
        pods = self._pods_to_move(layout, node)
        # A node that pods are on their way to is judged once they are there.
        if not percents or any(pod.node == node for pod in layout.booked):
            return []
        load = self.describe(view, node, percents, self.usage(view).low, range(len(percents)))
        detail = f"node {node} is underused: {load}"
        return [Violation(pod, Reason.UNDERUSED, detail, Precondition.LOWERS_EXCESS) for pod in pods]

    def reject_target(self, view: View, layout: Layout, pod: Pod, node: Node) -> str | None:
        if node.name not in self.usage(view).used:
            return "are outside the policy's nodeSelector"
        if refusal := self.target_refusal(view, layout, pod, node):
            return refusal
        pods = view.cluster.on_node[node.name]
        occupied = any(layout.stays(each) and self._has_to_go(each) for each in pods)
        if not (occupied or self._pods_to_move(layout, node.name)) and self._should_be_empty(view, layout, node.name):
            return "are empty and should stay so"
        # Only another GPU node's pods may keep such a node in use, since that frees one as dear.
        gpu_nodes = _gpu_nodes(view.cluster)
        keeps_idle_gpus = (
            node.name in gpu_nodes and pod.node not in gpu_nodes and not uses_gpus(layout.usage(node.name))
        )
        if keeps_idle_gpus and self._should_be_empty(view, layout, node.name):
            return "have only idle GPUs, and should be emptied first"
        return None

    def _excess_with(self, view: View, layout: Layout, name: str, pod: Pod, sign: int) -> int:
        """The node's excess with the pod added, taken away, or neither."""
        if (used := self.used(view, layout, name)) is None or not self._is_removable(view, name):
            return 0
        used = add(used, [self.meter.replacement(view.cluster, pod)], sign)
        if not self.usage(view).is_under(self.meter.percents(view.cluster.nodes[name], used)):
            return 0
        return len(self._pods_to_move(layout, name)) + sign * self._has_to_go(pod)

    def max_gain(self, view: View, layout: Layout, pod: Pod) -> int:
        return int(self._has_to_go(pod) and self._should_be_empty(view, layout, pod.node))

    def excess_change(
        self, view: View, layout: Layout, pod: Pod, forecast: Arrival, node: Node, scope: Hashable = None
    ) -> dict[Rank, int]:
        if scope is not None:  # merging two underused nodes frees one, even if it leaves as many pods on such nodes
            return {Rank.CLUSTER_WISH: -1}
        if node.name == pod.node:
            return {}

        def change_on(name: str, sign: int) -> int:
            return self._excess_with(view, layout, name, pod, sign) - self._excess_with(view, layout, name, pod, 0)

        view.depend_on(dependencies.POD_PLACEMENT)
        at_source = layout.remember((self, "leaving", pod.uid), lambda: change_on(pod.node, -1))  # for any target
        change = at_source + change_on(node.name, 1)
        return {Rank.CLUSTER_WISH: (change > 0) - (change < 0)}

    def excess(self, view: View) -> dict[str, float]:
        return {"pods": sum(len(self.violations_on(view, view.layout, node)) for node in self.usage(view).under)}

    def landing_keys(self, view: View, layout: Layout, pod: Pod, forecast: Arrival, names: list[str]) -> Columns:
        gpu_nodes = _gpu_nodes(view.cluster)

        def key(name: str) -> Hashable:
            node = view.cluster.nodes[name]
            pods = self._pods_to_move(layout, name) if self.is_under(view, layout, name) else ()
            idle_gpus = name in gpu_nodes and not uses_gpus(layout.usage(name))
            return (
                len(pods),
                idle_gpus,
                self._is_removable(view, name),
                node.held_by,
                self.leaves_headroom(view, layout, pod, node),
            )

        return [*super().landing_keys(view, layout, pod, forecast, names), map(key, names)]

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        """It did unless the replacement is back on its node, or alone on an underused one."""
        layout, node = view.layout, replacement.node
        return node != move.pod.node and (
            len(self._pods_to_move(layout, node)) > 1 or not self._should_be_empty(view, layout, node)
        )


def _gpu_nodes(cluster: Cluster) -> Collection[str]:
    return cluster.node_indexes.get("gpus", lambda node: has_gpus(node) or None).values
