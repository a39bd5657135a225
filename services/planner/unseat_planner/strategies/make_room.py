"""MakeRoomForPendingPods. A scope is the owner of pods for which the scheduler has found no node."""

from collections.abc import Hashable, Iterable

from unseat.cluster.state import Cluster
from unseat.messages import Move
from unseat.model import Node, Pod
from unseat.policy.plugins import MakeRoomForPendingPods
from unseat.reasons import Rank, Reason
from unseat.scheduling.forecast import Forecast
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import Precondition, Strategy, Violation, owner_scope, pods_in_scope
from unseat_planner.view.view import View


class MakeRoom(Strategy[MakeRoomForPendingPods]):
    """Moves running pods so that an unschedulable pod fits."""

    predictive = True
    searches_nodes = True

    def may_violate(self, cluster: Cluster, pod: Pod) -> bool:
        return pod.unschedulable

    def all_scopes(self, cluster: Cluster) -> set[Hashable]:
        return {owner_scope(pod) for pod in cluster.on_node[""] if pod.unschedulable}

    def pending(self, view: View, scope: Hashable) -> list[Pod]:
        """The scope's unschedulable pods, oldest first.

        Our own replacements are left out, or evictions would cascade.
        """
        ours = {move.replacement for move in view.moves.values()}
        pods = (
            pod for pod in pods_in_scope(view.cluster, scope) if pod.unschedulable and not (pod.gated or pod.nominated)
        )
        return sorted((pod for pod in pods if pod.uid not in ours), key=lambda pod: (pod.created, pod.uid))

    def violations_for(self, pending: Pod, victims: Iterable[Pod]) -> list[Violation]:
        return [
            Violation(
                pod,
                Reason.MAKE_ROOM,
                f"the pending pod {pending.path} needs its room on node {pod.node}",
                Precondition.LOWERS_EXCESS,
            )
            for pod in victims
        ]

    def excess_change(
        self, view: View, layout: Layout, pod: Pod, forecast: Forecast, node: Node, scope: Hashable = None
    ) -> dict[Rank, int]:
        return {} if scope is None else {Rank.MUST_RUN: -1}

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        return replacement.node != move.pod.node
