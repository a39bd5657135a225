"""Finds victims whose predicted landings leave room for a Pending pod."""

import heapq
from collections.abc import Collection, Hashable
from itertools import chain, islice

from unseat.model import Pod
from unseat.scheduling.layout import Layout
from unseat_planner.placement.gain import Goal
from unseat_planner.solvers.atomic import exceeds_limits, move_all
from unseat_planner.solvers.base import Attempt
from unseat_planner.solvers.search import NodeSearch
from unseat_planner.solvers.victim_selection import VictimSelector, VictimSet, may_go
from unseat_planner.strategies.make_room import MakeRoom, Need
from unseat_planner.victims.blockers import is_stuck
from unseat_planner.view.effort import FORECAST_WORK
from unseat_planner.view.view import View

_QUICK_BATCH = 12
_Choice = tuple[tuple[float, ...], VictimSet]  # the better sorts first


class RoomSearch:
    """For Pending pods of one kind. The nodes are ranked once, and each pod takes the best that is left."""

    def __init__(
        self, view: View, strategy: MakeRoom, scope: Hashable, layout: Layout, pending: Pod, quick: bool = False
    ) -> None:
        """A `quick` search ranks only a few nodes at a time, those that lack the least first."""
        self._view, self._strategy, self._scope = view, strategy, scope
        self._begun, self._immovable = view.sources_of(strategy.cause(scope)), set[str]()
        self._ranked_in, vacated = layout, view.vacated(layout)
        names = [] if pending.template.resource_claims else VictimSelector(view, vacated, pending).nodes()
        self._nodes = NodeSearch(view, sorted(names, key=lambda name: name not in self._begun))
        self._unranked, self._batch = iter(self._nodes), _QUICK_BATCH if quick else None
        self._choices: list[_Choice] = []

    def attempt(self, layout: Layout, pending: Pod, taken: Collection[str] = ()) -> Attempt:
        """The best victims on one node that all have somewhere else to go. The `taken` nodes are not cleared.

        If there are none, it reports the victim that stood in the way of the best choice, if there was one.
        """
        view, vacated, first_failure = self._view, self._view.vacated(layout), None
        goal = Goal(view, self._strategy, self._scope, pending)
        self._rank_more(vacated, pending)
        enough = view.work + (1000 if view.effort.reports_all else 200) * FORECAST_WORK
        # Predicting is the costly part, so it is done only for the best choice, and then for the next best.
        while self._rank_more(vacated, pending) and view.work < enough:
            choice = heapq.heappop(self._choices)
            node = choice[1].node
            if node in taken:
                continue
            if layout is self._ranked_in or self._choose(vacated, pending, node) == [choice]:
                victims = map(view.cluster.pods.__getitem__, choice[1].uids)
                violations = [self._strategy.violation_for(Need(pending, pending), pod) for pod in victims]
                attempt = move_all(goal, layout, violations)
                if attempt.layout:
                    if any(is_stuck(view, each.pod) for each in violations):
                        self._nodes.save_cursor()  # a node that was not searched this time may do better
                    return attempt
                first_failure = first_failure or attempt
                self._immovable.add(attempt.skipped[0].violation.pod.uid)
            for choice in self._choose(vacated, pending, node):
                heapq.heappush(self._choices, choice)
        self._nodes.save_cursor()
        return first_failure or Attempt()

    def _rank_more(self, vacated: Layout, pending: Pod) -> bool:
        """Ranks further nodes if no choice is left. Returns whether there is one then."""
        while not self._choices:
            ranked = [self._choose(vacated, pending, name) for name in islice(self._unranked, self._batch)]
            if not ranked:
                return False
            self._choices = sorted(chain(*ranked))
        return True

    def _choose(self, vacated: Layout, pending: Pod, node: str) -> list[_Choice]:
        """The node's best victims, if any would do."""
        view, selector = self._view, VictimSelector(self._view, vacated, pending)
        pods = (pod for pod in vacated.staying_on(node) if pod.uid not in self._immovable)
        candidates = [pod for pod in pods if may_go(view, self._strategy.rule, pod, pending)]
        free = [pod for pod in candidates if not (is_stuck(view, pod) or view.may_not_stop(pod))]
        choice = selector.choose(node, free)
        needs_stuck_pod = choice is None and len(free) < len(candidates)
        if needs_stuck_pod:
            choice = selector.choose(node, candidates)
        if choice is None:
            return []
        victims = [view.cluster.pods[uid] for uid in choice.uids]
        continues = node in self._begun and not choice.budget_violations
        obstacles = exceeds_limits(view, victims), max(map(view.refused_until, victims)), needs_stuck_pod
        return [((*obstacles, not continues), choice)]
