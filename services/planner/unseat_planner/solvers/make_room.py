"""The solver for MakeRoomForPendingPods: it moves pods off one node so that a Pending pod fits there."""

import heapq
import math
from collections.abc import Hashable, Iterable, Iterator

from msgspec.structs import replace

from unseat.model import Pod
from unseat.reasons import Refusal
from unseat.scheduling.layout import Layout
from unseat_planner.solvers import seating
from unseat_planner.solvers.atomic import exceeds_limits, is_blocked, move_all
from unseat_planner.solvers.balancing import keep_settle_timer
from unseat_planner.solvers.base import Attempt, Group, Skipped, lookahead
from unseat_planner.solvers.clearing import ClearingSearch, OutOfWork
from unseat_planner.solvers.draft import Draft
from unseat_planner.solvers.pending import NO_VICTIMS, report_terminating, still_pending
from unseat_planner.solvers.placement import PlacementEvaluator
from unseat_planner.solvers.search import NodeSearch
from unseat_planner.solvers.victim_selection import VictimSelector, VictimSet, may_go
from unseat_planner.strategies.make_room import POOL, MakeRoom, Need
from unseat_planner.view import dependencies
from unseat_planner.view.view import View

_FORECASTS, _FORECASTS_WHEN_EXPLAINING = 200, 3000
_WORK_FOR_A_HINT = 1000


def solve(view: View, strategy: MakeRoom, scope: Hashable) -> Iterable[Group | Skipped]:
    """Plans for the whole pool if the policy allows steering, and otherwise for one owner."""

    def predict(layout: Layout, pending: Pod) -> Attempt:
        return _make_room(view, strategy, scope, layout, view.vacated(layout), pending)

    if view.policy.settings.steering:
        return seating.solve(view, strategy, predict) if scope == POOL else ()
    return () if scope == POOL else _solve_owner(view, strategy, scope)


def _solve_owner(view: View, strategy: MakeRoom, scope: Hashable) -> Iterator[Group | Skipped]:
    """An atomic group for each of the owner's Pending pods that needs one. All but the first are queued."""
    if not (pending := strategy.pending(view, scope)):
        return
    cause = strategy.cause(scope)
    view.depend_on(dependencies.ANY_NODE)
    keep_settle_timer(view, cause)
    layout, first = view.layout_with_pending(), True
    placed = {pod.uid: pod.node for pod in layout.booked}
    unplaceable, tries = set[object](), lookahead(view, strategy)
    for pod in pending:
        if pod.uid in placed:
            yield from report_terminating(view, cause, pod, placed[pod.uid])
            continue
        if (pod.template, pod.claims) in unplaceable or (tries := tries - 1) < 0:
            continue
        vacated = view.vacated(layout)
        if node := view.forecast_pending(vacated, pod).likeliest:
            layout = layout.book(replace(pod, node=node))
            yield from report_terminating(view, cause, pod, node)
        elif (attempt := _make_room(view, strategy, scope, layout, vacated, pod)).layout:
            (group,) = attempt.groups
            yield group._replace(settles_at=view.balance_settles_at(), queued=not first)
            view.record.blocked |= first and is_blocked(view, group)
            layout, first = attempt.layout.book(replace(pod, node=group.steps[0].violation.pod.node)), False
        else:
            unplaceable.add((pod.template, pod.claims))
            yield from (_with_steering_hint(view, strategy, pod, each) for each in attempt.skipped)


def _with_steering_hint(view: View, strategy: MakeRoom, pending: Pod, skipped: Skipped) -> Skipped:
    """Adds to a victim's refusal that steering would seat the Pending pod, if a short search shows that."""
    if skipped.violation.pod is pending:
        return skipped  # no victims would do, wherever they went
    search = ClearingSearch(view, strategy.rule, pending, view.is_steerable)
    draft, most_work = Draft.of(view), math.inf if view.explain else _WORK_FOR_A_HINT
    try:
        clearing = search.cheapest(draft, {}, (), 0, most_work, lambda each: bool(search.check(draft, each)))
    except OutOfWork:
        return skipped
    if clearing is None:
        return skipped
    detail = f"{skipped.refusal.detail}; with unseat.steering, room could be made on node {clearing.node}"
    return skipped._replace(refusal=Refusal(skipped.refusal.reason, detail))


def _make_room(
    view: View, strategy: MakeRoom, scope: Hashable, layout: Layout, vacated: Layout, pending: Pod
) -> Attempt:
    """The best set of victims on one node that all have somewhere else to go."""
    begun, evaluator = (
        view.sources_of(strategy.cause(scope)),
        PlacementEvaluator(view, strategy, scope, pending),
    )
    selector, immovable = VictimSelector(view, vacated, pending), set[str]()

    def choose(node: str) -> list[tuple[tuple[float, ...], VictimSet]]:
        pods = (pod for pod in vacated.staying_on(node) if pod.uid not in immovable)
        candidates = [pod for pod in pods if may_go(view, strategy.rule, pod, pending)]
        free = [pod for pod in candidates if not view.is_stuck(pod)]
        choice = selector.choose(node, free)
        needs_stuck_pod = choice is None and len(free) < len(candidates)
        if needs_stuck_pod:
            choice = selector.choose(node, candidates)
        if choice is None:
            return []
        victims = [view.cluster.pods[uid] for uid in choice.uids]
        continues = node in begun and not choice.budget_violations
        return [
            (
                (exceeds_limits(view, victims), max(map(view.refused_until, victims)), needs_stuck_pod, not continues),
                choice,
            )
        ]

    names = [] if pending.template.resource_claims else selector.nodes()
    search = NodeSearch(view, sorted(names, key=lambda name: name not in begun))
    choices = sorted(choice for name in search for choice in choose(name))
    enough, first_failure = view.forecasts + (_FORECASTS_WHEN_EXPLAINING if view.explain else _FORECASTS), None
    # Predicting is the costly part, so it is done only for the best choice, and then for the next best.
    while choices and view.forecasts < enough:
        best = heapq.heappop(choices)[1]
        violations = [strategy.violation_for(Need(pending, pending), view.cluster.pods[uid]) for uid in best.uids]
        attempt = move_all(evaluator, layout, violations)
        if attempt.layout:
            if any(view.is_stuck(step.violation.pod) for step in attempt.groups[0].steps):
                search.save_cursor()  # a node that was not searched this time may do better
            return attempt
        first_failure = first_failure or attempt
        immovable.add(attempt.skipped[0].violation.pod.uid)
        for choice in choose(best.node):
            heapq.heappush(choices, choice)
    search.save_cursor()
    return first_failure or Attempt(skipped=(still_pending(pending, NO_VICTIMS),))
