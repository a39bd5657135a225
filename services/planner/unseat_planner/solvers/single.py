"""Groups of one eviction."""

from unseat_planner.placement.landing import Landing, Placement
from unseat_planner.placement.steered import Steered
from unseat_planner.solvers.base import Group, Step
from unseat_planner.strategies.base import Violation
from unseat_planner.view.forecasts import layout_with_pending


def single_move(landing: Landing, violation: Violation, placement: Placement, settles_at: float) -> Group:
    """The group for a placed pod. The evictor may skip earlier groups, so it is queued unless it also helps alone."""
    view, step = landing.view, Step(violation, placement.target, steer=placement.steer)
    if not (placement.steer or landing.matters(violation)) or not view.has_reached(settles_at):
        return Group((step,), settles_at)
    start = layout_with_pending(view).holding(placement.layout.held_nodes)
    if placement.steer:
        is_first = len(placement.layout.booked) == len(start.booked) + 1
        helps_alone = is_first or Steered(landing.goal).place_on(start, violation, placement.room)
        return Group((step._replace(room=placement.room),), settles_at, queued=not helps_alone)
    if not (alone := landing.place(start, violation)):
        return Group((step,), settles_at, queued=True)
    if alone.steer:
        step = Step(violation, alone.target, steer=True)
    return Group((step._replace(room=alone.room),), settles_at)
