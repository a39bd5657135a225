"""Finds the nodes that cannot be emptied, so that their room is counted on and no hints go to their pods.

That takes a look at every workload. So a small cluster is surveyed in each evaluation, and a large one in parts, now
and then. The result only decides which nodes are tried and filled: a node is checked in full before it is emptied.
"""

from collections.abc import Callable, Collection, Hashable, Iterable
from dataclasses import replace
from operator import attrgetter
from typing import Any

from unseat.model import Pod
from unseat.rules.occupancy import pods_to_move
from unseat_planner.solvers.search import within_budget
from unseat_planner.strategies.packing import PackingStrategy, Survey
from unseat_planner.view.view import View

_FEW_PODS = 1000  # they take about 10 ms
_SECONDS_PER_POD = 0.004  # between two surveys, which then take under a hundredth of a core
_WHILE_MOVING_SECONDS = 300  # there is work for now, and the evictor waits for each evaluation


def continue_survey(
    view: View, strategy: PackingStrategy[Any], is_protected: Callable[[str, list[Pod]], bool], is_moving: bool
) -> None:
    """Brings the strategy's `survey` up to date, as far as the budget for a search goes."""
    survey, nodes, pods = strategy.survey, strategy.removable_nodes(view), len(view.cluster.pods)

    def after_seeing(earlier: Survey, seen: Collection[str]) -> Survey:
        found, movable = set(), set(earlier.movable)
        for name in filter(nodes.__contains__, seen):
            first, *rest = sorted(pods_to_move(view.cluster, name), key=attrgetter("uid"))
            # The first also shows what the node itself forbids.
            doubtful = [first, *(pod for pod in rest if _likeness(pod) not in movable)]
            if is_protected(name, doubtful):
                found.add(name)
            else:
                movable.update(map(_likeness, doubtful))
        protected = earlier.protected.difference(seen).union(found).intersection(nodes)
        hinted = (name for name in seen if name in nodes and name not in found)
        places = {name: strategy.place(view, name) for name in hinted} if view.policy.settings.scale_in_hints else {}
        unseen = earlier.unseen[len(seen) :]
        return Survey(
            protected,
            earlier.failed,
            earlier.began,
            unseen,
            earlier.places | places,
            frozenset(movable if unseen else ()),
        )

    if pods <= _FEW_PODS or not view.effort.follows_changes:
        strategy.memory = after_seeing(Survey(), sorted(nodes))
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


def _likeness(pod: Pod) -> Hashable:
    """Replicas that agree in this are very likely to be protected alike, so one of them is judged."""
    is_plain = pod.ready and pod.owner_kind == "ReplicaSet" and not (pod.annotations or pod.claims)
    return pod.owner_uid if is_plain else pod.uid


def note_failed(strategy: PackingStrategy[Any], nodes: Iterable[str]) -> None:
    """These nodes were tried in vain. They stay until the next survey."""
    strategy.memory = replace(strategy.survey, failed=strategy.survey.failed.union(nodes))
