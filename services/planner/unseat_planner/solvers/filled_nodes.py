"""Reports the nodes that packing has filled, which its solver passes over until `moveCooldown` has ended."""

from collections.abc import Hashable
from heapq import nsmallest
from typing import Any

from unseat.rules.move_cooldown import cooldown_wait
from unseat_planner.solvers.atomic import blocked_by
from unseat_planner.solvers.base import Group, Skipped
from unseat_planner.strategies.packing import PackingStrategy
from unseat_planner.view.history import filled_until, open_moves, targets_of
from unseat_planner.view.view import View

_MOST_NODES = 60  # as many as a search reports; each takes a look at all of its pods


def report(
    view: View, strategy: PackingStrategy[Any], scope: Hashable, results: list[Group | Skipped]
) -> list[Skipped]:
    """One pod of each filled node that `results` leave out. That is done only once there is nothing else to move."""
    cause = strategy.cause(scope)
    skipped = [each for each in results if isinstance(each, Skipped)]
    if len(skipped) < len(results) or open_moves(view, cause) or strategy.has_nothing_to_empty(view):
        return []
    costs, reported = strategy.cost_of_emptying(view).values, {each.violation.pod.node for each in skipped}
    names = (targets_of(view, cause) & costs.keys()).difference(reported, strategy.staying_nodes(view))
    reports: list[Skipped] = []
    for name in nsmallest(_MOST_NODES, names, key=lambda name: (costs[name], name)):
        if violations := strategy.violations_on(view, view.layout, name):
            refusal = strategy.node_refusal(view, view.cluster.nodes[name]) or cooldown_wait(
                view.policy.settings, f"node {name} has just taken pods", filled_until(view, cause, name)
            )
            reports += blocked_by(min(violations, key=lambda each: each.pod.path), refusal, len(violations)).skipped
    return reports
