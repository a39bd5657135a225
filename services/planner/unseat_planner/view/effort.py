"""How far a planner looks. The services and the one-off commands plan alike, and differ only in this value.

Work is counted in one unit, of roughly 10 microseconds, so that no result depends on a clock.
"""

import math
import sys
from dataclasses import dataclass

FORECAST_WORK = 100  # one forecast, or one search for a target


@dataclass(frozen=True)
class Effort:
    """The limits of one evaluation. They say how far a solver goes, never which pod is first."""

    lookahead: int  # moves that are placed, where every violating pod has to go
    balancing_lookahead: int  # moves that are placed, where any of several pods would do
    steered_lookahead: int  # either of those, if the moves are steered
    ready_groups: int  # groups that could start at once, for Low, High and making room
    planned_moves: int  # moves that make room, whether or not they could start
    node_search_work: int  # for finding a node to take pods from
    room_work: int  # for making room
    chain_work: int  # of that, for clearing one node
    prediction_work: int  # for making room for one pod with moves that are not steered
    hint_work: int  # for finding out whether steering would make room
    reconcile_work: float  # for one strategy, before the next has its turn
    follows_changes: bool  # it plans again later, so work that is left undone can be continued
    skips_settling: bool
    reports_all: bool  # every move gets a target, and every Pending pod a finding


# The evictor makes one move and then needs a new plan, so the services plan little more than it can use. A steered move
# is made at once, and a predicted one is followed by a wait. A search of much over 50 ms would delay a drain.
SERVICE = Effort(
    lookahead=10,
    balancing_lookahead=3,
    steered_lookahead=1,
    ready_groups=2,
    planned_moves=40,
    node_search_work=60 * FORECAST_WORK,
    room_work=20 * FORECAST_WORK,
    chain_work=25 * FORECAST_WORK,
    prediction_work=200 * FORECAST_WORK,
    hint_work=10 * FORECAST_WORK,
    reconcile_work=12 * FORECAST_WORK,
    follows_changes=True,
    skips_settling=False,
    reports_all=False,
)

# A command has one evaluation in which to show all that a person would read, and may take some seconds over it.
ONE_OFF = Effort(
    lookahead=200,
    balancing_lookahead=200,
    steered_lookahead=200,
    ready_groups=200,
    planned_moves=sys.maxsize,
    node_search_work=3000 * FORECAST_WORK,
    room_work=30_000 * FORECAST_WORK,
    chain_work=250 * FORECAST_WORK,
    prediction_work=1000 * FORECAST_WORK,
    hint_work=500 * FORECAST_WORK,
    reconcile_work=math.inf,
    follows_changes=False,
    skips_settling=True,
    reports_all=True,
)
