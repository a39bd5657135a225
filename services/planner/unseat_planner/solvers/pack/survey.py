"""Finds the nodes that cannot be emptied, so that a strategy without thresholds can count on their room.

That takes a look at every pod. So a small cluster is surveyed in each evaluation, and a large one in parts, now and
then. What is remembered only decides which nodes are tried and filled: a node is checked again before it is emptied.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from unseat_planner.solvers.search import within_budget
from unseat_planner.strategies.packing import PackingStrategy, StuckNodes
from unseat_planner.view.view import View

_FEW_PODS = 1000  # they take about 20 ms
_SECONDS_PER_POD = 0.004  # between two surveys, which then take under a hundredth of a core
_WHILE_MOVING_SECONDS = 300  # there is work for now, and the evictor waits for each evaluation


def survey(view: View, strategy: PackingStrategy[Any], is_protected: Callable[[str], bool], is_moving: bool) -> None:
    """Brings the strategy's `stuck` nodes up to date, as far as the budget for a search goes."""
    stuck, nodes, pods = strategy.stuck, strategy.cost_of_emptying(view), len(view.cluster.pods)
    if pods <= _FEW_PODS or not view.effort.follows_changes:
        strategy.memory = StuckNodes(frozenset(filter(is_protected, nodes.values)))
        return
    interval = max(pods * _SECONDS_PER_POD, _WHILE_MOVING_SECONDS if is_moving else 0)
    if not stuck.unseen and view.now >= stuck.surveyed + interval:
        stuck = StuckNodes(stuck.protected, frozenset(), view.now, tuple(name for _, name in nodes.ordered()))
    if stuck.unseen:
        seen = list(within_budget(view, stuck.unseen))
        found = (name for name in seen if name in nodes.values and is_protected(name))
        protected = stuck.protected.difference(seen).union(found)
        stuck = replace(stuck, protected=protected.intersection(nodes.values), unseen=stuck.unseen[len(seen) :])
    strategy.memory = stuck
    if stuck.unseen:
        view.requeue_at(view.now + 1)
    elif stuck.protected or stuck.failed:
        view.requeue_at(stuck.surveyed + interval)


def note_failed(strategy: PackingStrategy[Any], nodes: Iterable[str]) -> None:
    """These nodes were tried in vain. They stay until the next survey."""
    strategy.memory = replace(strategy.stuck, failed=strategy.stuck.failed.union(nodes))
