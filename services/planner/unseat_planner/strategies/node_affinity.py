"""RemovePodsViolatingNodeAffinity. Required affinity has the highest rank, and preferred affinity is a wish."""

from collections.abc import Hashable

from unseat.base.selectors import Value
from unseat.cluster.state import Cluster
from unseat.model import Node, NodeRules, NodeTerm, Pod
from unseat.policy.plugins import PREFERRED_AFFINITY, REQUIRED_AFFINITY, RemovePodsViolatingNodeAffinity
from unseat.protocol.messages import Move
from unseat.protocol.reasons import Rank, Reason
from unseat.scheduling.fit import preference
from unseat.scheduling.forecast import Arrival
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import Columns, Precondition, Strategy, Violation
from unseat_planner.view.view import View


class Preferences(Value, frozen=True):
    """A NodeProperty: the weight of a pod's preferred terms that a node meets, if the pod may run there."""

    rules: NodeRules
    terms: tuple[NodeTerm, ...]

    def value(self, node: Node) -> int | None:
        return preference(self.terms, node) if self.rules.admits(node) else None


class NodeAffinity(Strategy[RemovePodsViolatingNodeAffinity]):
    """Moves pods off nodes that break their required node affinity, or to nodes that they prefer."""

    arguments = RemovePodsViolatingNodeAffinity
    excess_label = "on the wrong node"
    predictive = True
    takes_turns = True

    def may_violate(self, cluster: Cluster, pod: Pod) -> bool:
        template = pod.template
        if template.rules.terms is None and not template.rules.selector.requirements:
            return bool(template.preferences)
        node = cluster.nodes.get(pod.node)
        return bool(template.preferences or (node and not template.rules.selects(node)))

    def violation(self, view: View, pod: Pod, node: Node) -> Violation | None:
        if pod.finished:
            return None
        allowed, weight = self._match(pod, node)
        if not allowed:
            detail = f"node {node.name} no longer matches its node selector or required node affinity"
            return Violation(pod, Reason.NODE_AFFINITY, detail, Precondition.LOWERS_EXCESS)
        if pod.template.preferences and PREFERRED_AFFINITY in self.args.node_affinity_type:
            offered = view.nodes_by(Preferences(pod.template.rules, pod.template.preferences), per_node=False)
            if (best := max(offered.groups, default=0)) > weight:
                detail = (
                    f"its preferred node affinity gives node {node.name} a weight of {weight}, and another node {best}"
                )
                return Violation(pod, Reason.NODE_PREFERENCE, detail, Precondition.LOWERS_EXCESS)
        return None

    def max_gain(self, view: View, layout: Layout, pod: Pod) -> int:
        node = view.cluster.nodes[pod.node]
        return int(self.applies(pod, node) and self.violation(view, pod, node) is not None)

    def excess_change(
        self, view: View, layout: Layout, pod: Pod, forecast: Arrival, node: Node, scope: Hashable = None
    ) -> dict[Rank, int]:
        if not self.rule.covers(pod):
            return {}
        (was_allowed, before), (allowed, after) = self._match(pod, view.cluster.nodes[pod.node]), self._match(pod, node)
        return {Rank.MUST_LEAVE: was_allowed - allowed, Rank.WORKLOAD_WISH: (after < before) - (after > before)}

    def landing_keys(self, view: View, layout: Layout, pod: Pod, forecast: Arrival, names: list[str]) -> Columns:
        return [(self._match(pod, view.cluster.nodes[name]) for name in names)]

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        source, landed = view.cluster.nodes.get(move.pod.node), view.cluster.nodes[replacement.node]
        return source is None or self._match(replacement, landed) > self._match(move.pod, source)

    def _match(self, pod: Pod, node: Node) -> tuple[bool, int]:
        """Whether the node meets the pod's requirements, and the weight of the preferences that it meets."""
        types, template = self.args.node_affinity_type, pod.template
        return (
            REQUIRED_AFFINITY not in types or template.rules.selects(node),
            preference(template.preferences, node) if template.preferences and PREFERRED_AFFINITY in types else 0,
        )
