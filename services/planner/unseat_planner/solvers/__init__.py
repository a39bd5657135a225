"""Chooses which pods to evict for a strategy's violations."""

from collections.abc import Hashable
from typing import Any

from unseat.messages import Finding
from unseat.policy import plugins
from unseat_planner.placement.choice import usual_landing
from unseat_planner.solvers import greedy, make_room, node, packing, per_pod, relieve
from unseat_planner.solvers.base import Solver
from unseat_planner.solvers.findings import to_findings
from unseat_planner.strategies.base import Strategy
from unseat_planner.view.view import View

_SOLVERS: dict[type, Solver] = {
    plugins.RemovePodsViolatingNodeTaints: per_pod.solve,
    plugins.PodLifeTime: per_pod.solve,
    plugins.RemoveFailedPods: per_pod.solve,
    plugins.RemovePodsHavingTooManyRestarts: per_pod.solve,
    plugins.RemovePodsViolatingNodeAffinity: per_pod.solve,
    plugins.RemovePodsViolatingInterPodAntiAffinity: per_pod.solve,
    plugins.RemoveDuplicates: greedy.solve,
    plugins.RemovePodsViolatingTopologySpreadConstraint: greedy.solve,
    plugins.LowNodeUtilization: relieve.solve,
    plugins.HighNodeUtilization: node.solve,
    plugins.MakeRoomForPendingPods: make_room.solve,
}
_POOL_SOLVERS: dict[type, Solver] = {  # these take over while steering works
    plugins.HighNodeUtilization: packing.solve,
}


def findings_for(view: View, strategy: Strategy[Any], scope: Hashable) -> tuple[Finding, ...]:
    """Evaluates one scope with its strategy's solver."""
    kind = type(strategy.args)
    solver = _POOL_SOLVERS[kind] if kind in _POOL_SOLVERS and usual_landing(view).side_by_side else _SOLVERS[kind]
    return to_findings(view, solver(view, strategy, scope))
