"""RemovePodsViolatingNodeTaints, which is also how a cordon moves pods."""

from collections.abc import Hashable

from unseat.base.wellknown import CORDON, TRANSIENT_TAINT
from unseat.cluster.state import Cluster
from unseat.model import CORDON_TAINT, Node, Pod, Taint
from unseat.policy.plugins import RemovePodsViolatingNodeTaints
from unseat.protocol.messages import Move
from unseat.protocol.reasons import Rank, Reason
from unseat.rules.cordons import occupies_node
from unseat.rules.disruption import TaintedInPool, is_widespread
from unseat.rules.pools import has_autoscaler
from unseat.scheduling.forecast import Arrival, Forecast
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import Precondition, Strategy, Violation
from unseat_planner.view import dependencies
from unseat_planner.view.protections import would_surge
from unseat_planner.view.view import View

_SOFT = Reason.SOFT_TAINT


def _any_hard(taints: list[Taint]) -> bool:
    return any(taint.effect == "NoSchedule" for taint in taints)


class Taints(Strategy[RemovePodsViolatingNodeTaints]):
    """Evicts pods that do not tolerate a taint of their node."""

    arguments = RemovePodsViolatingNodeTaints
    excess_label = "on tainted nodes"
    reads_node_state = True
    takes_turns = True

    def violated(self, pod: Pod, node: Node) -> list[Taint]:
        """The node's taints that the policy acts on and the pod does not tolerate."""
        if not node.taints or pod.finished:
            return []
        if drain := self.rule.drain:
            if node.name not in drain.nodes:
                return []
            if node.cordoned and occupies_node(pod):  # as for kubectl, its tolerations do not matter
                return [CORDON_TAINT]
        args = self.args
        effects = ("NoSchedule", "PreferNoSchedule") if args.include_prefer_no_schedule else ("NoSchedule",)
        return [
            taint
            for taint in pod.template.rules.untolerated(node)
            if taint.effect in effects
            and not taint.named_in(args.excluded_taints)
            and (args.included_taints is None or taint.named_in(args.included_taints))
        ]

    def may_violate(self, cluster: Cluster, pod: Pod) -> bool:
        node = cluster.nodes.get(pod.node)
        return bool(node and node.taints and self.violated(pod, node))

    def violation(self, view: View, pod: Pod, node: Node) -> Violation | None:
        taints = self.violated(pod, node)
        if not taints:
            return None
        settles_at = min(self._settles_at(view, pod, node, taint) for taint in taints)
        if any(taint.key == CORDON for taint in taints):
            return Violation(
                pod,
                Reason.CORDON,
                f"node {node.name} is cordoned",
                Precondition.FITS_ELSEWHERE,
                True,
                settles_at=settles_at,
            )
        reason, precondition = (
            (Reason.TAINT, Precondition.NONE) if _any_hard(taints) else (_SOFT, Precondition.LIKELY_FIXED)
        )
        detail = f"it does not tolerate the taint {' or '.join(map(str, taints))} of node {node.name}"
        if any(taint.effect == "NoSchedule" and self._is_widespread(view, pod, taint) for taint in taints):
            precondition, detail = (
                Precondition.FITS_ELSEWHERE,
                f"{detail}, which many of the nodes that it may run on have too",
            )
        return Violation(pod, reason, detail, precondition, settles_at=settles_at)

    def _is_widespread(self, view: View, pod: Pod, taint: Taint) -> bool:
        """Whether so many of the pod's nodes have the taint that it must wait for room, as for a cordon."""
        pool = TaintedInPool.of(self.rule.nodes, pod, taint)
        view.depend_on(dependencies.NodeValues(pool, per_node=True))
        return is_widespread(view.cluster, pool, view.policy.settings.brakes)

    def _settles_at(self, view: View, pod: Pod, node: Node, taint: Taint) -> float:
        """When the taint has lasted long enough. One that usually clears by itself is given longer."""
        # The cordon's taint outlasts an uncordon by a moment, in which no pod may go.
        lingering = taint.key == CORDON and not node.cordoned
        settings = view.policy.settings
        transient = lingering or TRANSIENT_TAINT.fullmatch(taint.key)
        return view.settles_at(
            (pod.uid, taint, lingering), settings.transient_taint_settle if transient else settings.settle
        )

    def may_leave_pending(self, view: View, pod: Pod, forecast: Forecast) -> bool:
        """An autoscaler adds a node only for a Pending pod. A drain makes one, if its workload stays up."""
        if not self.rule.drain:
            return False
        view.depend_on(dependencies.ANY_NODE)
        return has_autoscaler(view.cluster) and (would_surge(view, pod) or not view.surge_rules.is_last(pod))

    def max_gain(self, view: View, layout: Layout, pod: Pod) -> int:
        return len(self._violated_ranks(pod, view.cluster.nodes[pod.node]))

    def excess_change(
        self, view: View, layout: Layout, pod: Pod, forecast: Arrival, node: Node, scope: Hashable = None
    ) -> dict[Rank, int]:
        before, after = (
            self._violated_ranks(pod, view.cluster.nodes[pod.node]),
            self._violated_ranks(forecast.pod, node),
        )
        return {rank: (rank in after) - (rank in before) for rank in before | after}

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        taints = self.violated(replacement, view.cluster.nodes[replacement.node])
        return not (taints if move.reason == _SOFT else _any_hard(taints))

    def _violated_ranks(self, pod: Pod, node: Node) -> set[Rank]:
        ranks = {
            Rank.MUST_LEAVE if each.effect == "NoSchedule" else Rank.WORKLOAD_WISH for each in self.violated(pod, node)
        }
        return ranks if ranks and self.applies(pod, node) else set()
