"""Chooses which pods to evict for a strategy's violations."""

from collections.abc import Hashable
from typing import Any

from unseat.messages import Finding
from unseat_planner.placement.choice import usual_landing
from unseat_planner.solvers import greedy, make_room, node, packing, per_pod, relieve
from unseat_planner.solvers.base import Solver
from unseat_planner.solvers.findings import to_findings
from unseat_planner.strategies.base import SolverKind, Strategy
from unseat_planner.view.view import View

_BY_KIND: dict[SolverKind, Solver] = {
    SolverKind.PER_POD: per_pod.solve,
    SolverKind.GREEDY: greedy.solve,
    SolverKind.RELIEVE: relieve.solve,
    SolverKind.PACK: node.solve,
    SolverKind.MAKE_ROOM: make_room.solve,
}
_POOL_SOLVERS: dict[SolverKind, Solver] = {  # these take over while steering works
    SolverKind.PACK: packing.solve,
}


def findings_for(view: View, strategy: Strategy[Any], scope: Hashable) -> tuple[Finding, ...]:
    """Evaluates one scope with its strategy's solver."""
    kind = strategy.solver
    solver = _POOL_SOLVERS[kind] if kind in _POOL_SOLVERS and usual_landing(view).side_by_side else _BY_KIND[kind]
    return to_findings(view, solver(view, strategy, scope))
