"""The solver for MakeRoomForPendingPods: it moves pods off one node, so that a pod that has no room fits there.

`plan` takes such pods in turn, and `candidates` finds the cheapest node for each. A `Mover` chooses the victims on a
node and finds them places: `steered` chooses their targets, and `predicted` forecasts where they would land.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator

from unseat.model import Pod
from unseat.protocol.reasons import Refusal
from unseat_planner.placement.choice import configured_landing
from unseat_planner.placement.targets import is_steerable
from unseat_planner.solvers.base import Group, Skipped
from unseat_planner.solvers.make_room.candidates import CandidateSearch, OutOfWork
from unseat_planner.solvers.make_room.kinds import Kind
from unseat_planner.solvers.make_room.mover import Context, Mover
from unseat_planner.solvers.make_room.plan import RoomPlan
from unseat_planner.solvers.make_room.predicted import PredictedMover
from unseat_planner.solvers.make_room.reports import waits_its_turn
from unseat_planner.solvers.make_room.reservations import Reservations
from unseat_planner.solvers.make_room.steered import SteeredMover
from unseat_planner.strategies.base import owner_scope
from unseat_planner.strategies.make_room import POOL, MakeRoom, Need
from unseat_planner.view import dependencies
from unseat_planner.view.forecasts import layout_with_pending
from unseat_planner.view.history import sources_of
from unseat_planner.view.view import View

_OWNERS_AT_ONCE = 3  # that search for pods of one kind; more than one, since an owner may be backing off


def solve(view: View, strategy: MakeRoom, scope: Hashable) -> Iterator[Group | Skipped]:
    """The scope POOL has all pods that need room. Without steering, a service has a scope for each owner instead."""
    steering = configured_landing(view.policy).side_by_side
    if (scope == POOL) != (steering or view.effort.reports_all):
        return
    # Only a chain is sure to help a pod that must leave, or one that we have evicted.
    pending = strategy.all_pending(view) if steering else strategy.pending(view, scope)
    leavers = strategy.may_have_to_leave(view) if steering else []
    if not (pending or leavers):
        strategy.keep_state(scope, None)
        return
    view.depend_on(dependencies.ANY_NODE, dependencies.POD_PLACEMENT)
    context = Context(view, strategy, scope, {need.pod.owner_uid for need in pending})
    if scope != POOL and not any(_has_turn(context, need.pod) for need in pending):
        strategy.keep_state(scope, None)
        yield from (waits_its_turn(view, strategy, need) for need in pending)
        return
    movers: list[type[Mover]] = [SteeredMover, PredictedMover] if steering else [PredictedMover]
    plan = RoomPlan(context, movers, pending)
    yield from plan.make(leavers)
    for need, victim in plan.stuck_victims:
        yield victim if steering else _with_steering_hint(context, need, victim)


def _has_turn(context: Context, pod: Pod) -> bool:
    """Searches for pods of one kind all end alike, so only the first few owners make one."""
    view, strategy = context.view, context.strategy
    layout = layout_with_pending(view)
    placed = view.cached((strategy, "placed"), lambda: {each.uid for each in layout.booked})

    def first_owners() -> defaultdict[Kind, set[Hashable]]:
        owners = defaultdict[Kind, set[Hashable]](set)
        for need in strategy.pending(view, POOL):
            first = owners[Kind.of(layout, need)]
            if need.pod.uid not in placed and len(first) < _OWNERS_AT_ONCE:
                first.add(owner_scope(need.pod))
        return owners

    if pod.uid in placed or sources_of(view, strategy.cause(context.scope)):
        return True
    return context.scope in view.cached((strategy, "turns"), first_owners)[Kind.of(layout, Need(pod, pod))]


class _AsIfSteered(SteeredMover):
    """Plans as if steering were on."""

    def can_move(self, pod: Pod) -> bool:
        return is_steerable(self.view, pod)


def _with_steering_hint(context: Context, need: Need, victim: Skipped) -> Skipped:
    """Adds to a victim's refusal that steering would make room, if a short search shows that."""
    view = context.view
    mover = _AsIfSteered(context, need)
    try:
        found = CandidateSearch(mover).cheapest(Reservations.of(view, view.layout), {}, (), view.effort.hint_work)
    except OutOfWork:
        found = None
    view.work += mover.work
    if found is None:
        return victim
    hint = f"with unseat.steering, room could be made on node {found.node}"
    return victim._replace(refusal=Refusal(victim.refusal.reason, victim.refusal.detail, hint=hint))
