"""Finds the nodes that cannot be emptied, so that their room is counted on and no hints go to their pods.

That takes a look at every pod. So a small cluster is surveyed in each evaluation, and a large one in parts, now and
then. What is remembered only decides which nodes are tried and filled: a node is checked again before it is emptied.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import replace
from typing import Any

from unseat_planner.solvers.search import within_budget
from unseat_planner.strategies.packing import PackingStrategy, Survey
from unseat_planner.view.view import View

_FEW_PODS = 1000  # they take about 20 ms
_SECONDS_PER_POD = 0.004  # between two surveys, which then take under a hundredth of a core
_WHILE_MOVING_SECONDS = 300  # there is work for now, and the evictor waits for each evaluation


def continue_survey(
    view: View, strategy: PackingStrategy[Any], is_protected: Callable[[str], bool], is_moving: bool
) -> None:
    """Brings the strategy's `survey` up to date, as far as the budget for a search goes."""
    survey, nodes, pods = strategy.survey, strategy.removable_nodes(view), len(view.cluster.pods)

    def after_seeing(earlier: Survey, seen: Collection[str]) -> Survey:
        found = {name for name in seen if name in nodes and is_protected(name)}
        protected = earlier.protected.difference(seen).union(found).intersection(nodes)
        hinted = (name for name in seen if name in nodes and name not in found)
        places = {name: strategy.place(view, name) for name in hinted} if view.policy.settings.scale_in_hints else {}
        return replace(earlier, protected=protected, unseen=earlier.unseen[len(seen) :], places=earlier.places | places)

    if pods <= _FEW_PODS or not view.effort.follows_changes:
        strategy.memory = after_seeing(Survey(), nodes)
        return
    interval = max(pods * _SECONDS_PER_POD, _WHILE_MOVING_SECONDS if is_moving else 0)
    if not survey.unseen and view.now >= survey.began + interval:
        first = [name for _, name in strategy.cost_of_emptying(view).ordered()]
        survey = Survey(survey.protected, began=view.now, unseen=(*first, *sorted(set(nodes).difference(first))))
    if survey.unseen:
        strategy.memory = survey = after_seeing(survey, list(within_budget(view, survey.unseen)))
    if survey.unseen:
        view.requeue_at(view.now + 1)
    elif survey.stuck or survey.places:
        view.requeue_at(survey.began + interval)


def note_failed(strategy: PackingStrategy[Any], nodes: Iterable[str]) -> None:
    """These nodes were tried in vain. They stay until the next survey."""
    strategy.memory = replace(strategy.survey, failed=strategy.survey.failed.union(nodes))
