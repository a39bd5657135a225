"""The solver for MakeRoomForPendingPods: it moves pods off one node so that a Pending pod fits there."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from functools import partial

from msgspec.structs import replace

from unseat.model import Pod
from unseat.reasons import Refusal
from unseat.scheduling.layout import Layout
from unseat_planner.placement.choice import configured_landing
from unseat_planner.placement.gain import Goal
from unseat_planner.placement.targets import is_steerable
from unseat_planner.solvers import seating
from unseat_planner.solvers.atomic import is_blocked, move_all
from unseat_planner.solvers.balancing import keep_settle_timer
from unseat_planner.solvers.base import Attempt, Group, Skipped
from unseat_planner.solvers.clearing import ClearingSearch, OutOfWork
from unseat_planner.solvers.draft import Amounts, Draft, covers, requests_of
from unseat_planner.solvers.pending import gets_room, report_seat, still_pending, waits_its_turn, why_no_room
from unseat_planner.solvers.room_search import RoomSearch
from unseat_planner.solvers.seat import Kind
from unseat_planner.strategies.base import owner_scope
from unseat_planner.strategies.make_room import POOL, MakeRoom
from unseat_planner.view import dependencies
from unseat_planner.view.effort import FORECAST_WORK
from unseat_planner.view.view import View

_OWNERS_AT_ONCE = 3  # of those whose Pending pods are of one kind
_FORECASTS_FOR_ALL_PODS, _FORECASTS_WITHOUT_HURRY = 5000 * FORECAST_WORK, 1000 * FORECAST_WORK


def solve(view: View, strategy: MakeRoom, scope: Hashable) -> Iterable[Group | Skipped]:
    """With steering, and for `unseat plan`, the scope POOL has all Pending pods. Otherwise each owner has its own."""

    def predict(layout: Layout, pending: Pod) -> Attempt:
        return RoomSearch(view, strategy, scope, layout, pending).attempt(layout, pending)

    if configured_landing(view.policy).side_by_side:
        return seating.solve(view, strategy, predict) if scope == POOL else ()
    if view.effort.reports_all != (scope == POOL):
        return ()
    pending = strategy.pending(view, scope)
    return _PredictedPlan(view, strategy, scope).results(pending) if pending else ()


class _PredictedPlan:
    """An atomic group for each Pending pod that needs one. No two groups share a node or a victim."""

    def __init__(self, view: View, strategy: MakeRoom, scope: Hashable) -> None:
        self._view, self._strategy, self._scope, self._cause = view, strategy, scope, strategy.cause(scope)
        view.depend_on(dependencies.ANY_NODE)
        keep_settle_timer(view, self._cause)
        self._start = self._layout = view.layout_with_pending()
        self._placed = {pod.uid: pod.node for pod in self._start.booked}
        self._searches: dict[Kind, RoomSearch] = {}
        self._failed = defaultdict[Hashable, list[tuple[Amounts, str]]](list)  # requests, and why they found no room
        self._cleared: set[str] = set()
        self._owners_served: set[str] = set()
        self._tries_left, self._enough = view.effort.balancing_lookahead, view.work + _FORECASTS_FOR_ALL_PODS

    def results(self, pending: list[Pod]) -> Iterator[Group | Skipped]:
        view = self._view
        for pod in pending:
            kind = Kind.of(self._start, pod)
            if pod.uid in self._placed:
                yield from report_seat(view, self._cause, pod, self._placed[pod.uid])
            elif why := self._earlier_failure(kind, pod):
                yield still_pending(view, pod, why)
            elif self._tries_left and view.work < self._enough and self._has_turn(kind):
                self._tries_left -= 1
                yield from self._seat(kind, pod)
            else:
                if not self._has_turn(kind):
                    view.balance_settles_at()  # the timer runs while the owner waits its turn
                yield waits_its_turn(pod)

    def _earlier_failure(self, kind: Kind, pod: Pod) -> str | None:
        """Why no room was found for a pod that asks for the same or less."""
        wanted = requests_of(pod)
        return next((why for less, why in self._failed[kind.sizeless()] if covers(wanted, less)), None)

    def _has_turn(self, kind: Kind) -> bool:
        """Searches for pods of one kind all end alike, so only the first few owners make one."""
        view = self._view
        if self._scope == POOL or view.sources_of(self._cause):
            return True
        return self._scope in view.cached((self._strategy, "turns"), self._first_owners)[kind]

    def _first_owners(self) -> defaultdict[Kind, set[Hashable]]:
        owners = defaultdict[Kind, set[Hashable]](set)
        for pod in self._strategy.pending(self._view, POOL):
            if pod.uid not in self._placed and len(first := owners[Kind.of(self._start, pod)]) < _OWNERS_AT_ONCE:
                first.add(owner_scope(pod))
        return owners

    def _seat(self, kind: Kind, pod: Pod) -> Iterator[Group | Skipped]:
        view = self._view
        if node := view.forecast_pending(view.vacated(self._layout), pod).likeliest:
            self._layout = self._layout.book(replace(pod, node=node))
            yield from report_seat(view, self._cause, pod, node)
            return
        if kind not in self._searches:
            quick = (
                view.effort.reports_all
                and self._enough - view.work < _FORECASTS_FOR_ALL_PODS - _FORECASTS_WITHOUT_HURRY
            )
            self._searches[kind] = RoomSearch(view, self._strategy, self._scope, self._layout, pod, quick)
        attempt = self._searches[kind].attempt(self._layout, pod, self._cleared)
        if not attempt.layout:
            why = why_no_room(attempt, after_others=bool(self._cleared))
            self._failed[kind.sizeless()].append((requests_of(pod), why))
            yield still_pending(view, pod, why)
            yield from (self._with_steering_hint(pod, each) for each in attempt.skipped)
            return
        group = self._if_first(pod, *attempt.groups)
        node = group.steps[0].violation.pod.node
        view.record.blocked |= not group.queued and is_blocked(view, group)
        yield group._replace(settles_at=view.balance_settles_at())
        yield from gets_room(view, pod, group, node)
        self._layout = attempt.layout.book(replace(pod, node=node))
        self._cleared.add(node)
        self._owners_served.add(pod.owner_uid)

    def _if_first(self, pod: Pod, group: Group) -> Group:
        """The group as it would go if no other went before it. It is queued if it could not, or follows a sibling's."""
        if pod.owner_uid in self._owners_served:
            return group._replace(queued=True)
        if not self._cleared:
            return group
        goal = Goal(self._view, self._strategy, self._scope, pod)
        alone = move_all(goal, self._start, [step.violation for step in group.steps])
        return group._replace(queued=not alone.groups)

    def _with_steering_hint(self, pending: Pod, skipped: Skipped) -> Skipped:
        """Adds to a victim's refusal that steering would seat the Pending pod, if a short search shows that."""
        view = self._view
        search, draft = ClearingSearch(view, self._strategy.rule, pending, partial(is_steerable, view)), Draft.of(view)
        most_work = view.effort.hint_work
        try:
            clearing = search.cheapest(draft, {}, (), 0, most_work, lambda each: bool(search.check(draft, each)))
        except OutOfWork:
            clearing = None
        view.work += search.chains.work
        if clearing is None:
            return skipped
        hint = f"with unseat.steering, room could be made on node {clearing.node}"
        return skipped._replace(refusal=Refusal(skipped.refusal.reason, skipped.refusal.detail, hint=hint))
