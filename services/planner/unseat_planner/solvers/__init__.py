"""Chooses which pods to evict for a strategy's violations."""

from collections.abc import Hashable
from typing import Any

from unseat.messages import Finding
from unseat_planner.solvers import greedy, make_room, per_pod, relieve
from unseat_planner.solvers.base import Solver
from unseat_planner.solvers.findings import to_findings
from unseat_planner.solvers.pack import pool
from unseat_planner.strategies.base import SolverKind, Strategy
from unseat_planner.view.view import View

_BY_KIND: dict[SolverKind, Solver] = {
    SolverKind.PER_POD: per_pod.solve,
    SolverKind.GREEDY: greedy.solve,
    SolverKind.RELIEVE: relieve.solve,
    SolverKind.PACK: pool.solve,
    SolverKind.MAKE_ROOM: make_room.solve,
}


def findings_for(view: View, strategy: Strategy[Any], scope: Hashable) -> tuple[Finding, ...]:
    """Evaluates one scope with its strategy's solver."""
    return to_findings(view, _BY_KIND[strategy.solver](view, strategy, scope))
