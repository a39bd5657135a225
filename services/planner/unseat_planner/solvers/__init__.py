"""Chooses which pods to evict for a strategy's violations."""

from collections.abc import Hashable
from typing import Any, NamedTuple

from unseat.protocol.messages import Finding
from unseat_planner.solvers import filled_nodes, greedy, make_room, per_pod, relieve
from unseat_planner.solvers.atomic import is_blocked
from unseat_planner.solvers.base import Group, Solver
from unseat_planner.solvers.findings import to_findings
from unseat_planner.solvers.pack import pool
from unseat_planner.strategies.base import SolverKind, Strategy
from unseat_planner.strategies.packing import PackingStrategy
from unseat_planner.view.history import open_moves
from unseat_planner.view.view import View

_BY_KIND: dict[SolverKind, Solver] = {
    SolverKind.PER_POD: per_pod.solve,
    SolverKind.GREEDY: greedy.solve,
    SolverKind.RELIEVE: relieve.solve,
    SolverKind.PACK: pool.solve,
    SolverKind.MAKE_ROOM: make_room.solve,
}
_DEFERRING: dict[SolverKind, Solver] = {SolverKind.PER_POD: per_pod.defer, SolverKind.GREEDY: greedy.defer}


class Solution(NamedTuple):
    findings: tuple[Finding, ...]
    is_blocked: bool = False  # it took a search of the nodes, and the evictor can start none of its groups now


def solve(view: View, strategy: Strategy[Any], scope: Hashable, deferred: bool = False) -> Solution:
    """Evaluates one scope with its strategy's solver. A `deferred` scope's pods are only reported as queued."""
    solver = (_DEFERRING if deferred else _BY_KIND)[strategy.solver]
    results = list(solver(view, strategy, scope))
    if isinstance(strategy, PackingStrategy):
        results += filled_nodes.report(view, strategy, scope, results)
    findings = to_findings(view, results)
    if not (findings and strategy.searches_nodes) or open_moves(view, strategy.cause(scope)):
        return Solution(findings)
    groups = (each for each in results if isinstance(each, Group) and not each.queued)
    return Solution(findings, all(is_blocked(view, group) for group in groups))
