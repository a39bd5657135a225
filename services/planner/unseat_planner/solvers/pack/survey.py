"""Finds the nodes that cannot be emptied, so that their room is counted on and no hints go to their pods.

That takes a look at every workload. So a small cluster is surveyed in each evaluation, and a large one in parts, now
and then. The result only decides which nodes are tried and filled: a node is checked in full before it is emptied.
"""

from collections.abc import Callable, Collection, Hashable, Mapping
from dataclasses import replace
from operator import attrgetter
from typing import Any

from unseat.model import Pod
from unseat.rules.occupancy import pods_to_move
from unseat_planner.solvers.base import Skipped
from unseat_planner.solvers.search import within_budget
from unseat_planner.strategies.packing import PackingStrategy, Survey
from unseat_planner.strategies.scale_ins import evictions_left
from unseat_planner.view.view import View

_FEW_PODS = 1000  # they take about 10 ms
_SECONDS_PER_POD = 0.004  # between two surveys, which then take under a hundredth of a core
_SELDOM_SECONDS = 300  # while nothing changes, or while the evictor waits for each evaluation
_RETRY_SECONDS = 60  # trying every node takes some tens of evaluations


def continue_survey(
    view: View, strategy: PackingStrategy[Any], is_protected: Callable[[str, list[Pod]], bool], is_moving: bool
) -> None:
    """Brings the strategy's `survey` up to date, as far as the budget for a search goes."""
    survey, nodes, pods = strategy.survey, strategy.removable_nodes(view), len(view.cluster.pods)

    def place(name: str) -> float:
        return strategy.place(view, name, evictions_left(view.cluster, pods_to_move(view.cluster, name)))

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
        places = {name: place(name) for name in hinted} if view.policy.settings.scale_in_hints else {}
        unseen = earlier.unseen[len(seen) :]
        known = frozenset(movable if unseen else ())
        return replace(earlier, protected=protected, unseen=unseen, places=earlier.places | places, movable=known)

    if pods <= _FEW_PODS or not view.effort.follows_changes:
        strategy.memory = after_seeing(Survey(), sorted(nodes))
        return
    if survey.failed and view.has_reached(_retry_at(view, survey)):
        strategy.memory = survey = replace(survey, failed={})
    if survey.passed_over and not is_moving:
        strategy.memory = survey = replace(survey, passed_over=frozenset())
    is_quiet = survey.edits == view.cluster.edits  # then only the time can have lifted a protection
    interval = max(pods * _SECONDS_PER_POD, _SELDOM_SECONDS if is_moving or is_quiet else 0)
    if not survey.unseen and view.has_reached(survey.began + interval):
        first = [name for _, name in strategy.cost_of_emptying(view).ordered()]
        unseen = (*first, *sorted(set(nodes).difference(first)))
        survey = replace(survey, began=view.now, edits=view.cluster.edits, unseen=unseen, places={})
    if survey.unseen:
        strategy.memory = after_seeing(survey, list(within_budget(view, survey.unseen)))
        view.requeue_at(view.now + 1)


def _retry_at(view: View, survey: Survey) -> float:
    """Until then the nodes that are tried in place of the failed ones have the time to settle and to begin."""
    wait = 2 * view.policy.settings.balance_settle + _RETRY_SECONDS
    return survey.failing_since + max(wait, len(view.cluster.pods) * _SECONDS_PER_POD)


def _likeness(pod: Pod) -> Hashable:
    """Replicas that agree in this are very likely to be protected alike, so one of them is judged."""
    is_plain = pod.ready and pod.owner_kind == "ReplicaSet" and not (pod.annotations or pod.claims)
    return pod.owner_uid if is_plain else pod.uid


def note_failed(view: View, strategy: PackingStrategy[Any], reports: Mapping[str, Skipped]) -> None:
    """These nodes were tried in vain, and count as staying for a while."""
    survey, failed = strategy.survey, {name: (each.violation, each.refusal) for name, each in reports.items()}
    since = survey.failing_since if survey.failed else view.now
    strategy.memory = replace(survey, failed=survey.failed | failed, failing_since=since)


def pass_over(strategy: PackingStrategy[Any], nodes: Collection[str]) -> None:
    """These nodes are tried again once no pod is moving. To give one up now might cost a cheaper node for good."""
    if nodes:
        strategy.memory = replace(strategy.survey, passed_over=strategy.survey.passed_over.union(nodes))
