"""Keeps a slow planner, and a low rank, from starving."""

import math
from collections.abc import Iterable

from unseat.protocol.messages import Cause, Plan
from unseat.protocol.reasons import Rank, Reason, Refusal

_MOST_OVERTAKES = 10
_OVERTAKEN_SECONDS = 2
_RESERVED_SECONDS = 2  # the planner may be dead, and the others must go on


class PlannerFairness:
    """Reserves the next move for a planner whose intents have been overtaken for a while.

    An intent is served only when its planner knows of every move. A planner that lags would never get there while
    another's moves keep changing.
    """

    def __init__(self) -> None:
        self._overtaken_since: dict[str, float] = {}
        self._reserved_for: Plan | None = None
        self._reserved_at = -math.inf

    def _reservation(self, now: float) -> Plan | None:
        return self._reserved_for if 0 <= now - self._reserved_at < _RESERVED_SECONDS else None

    def urgent_causes(self, now: float) -> tuple[Cause, ...]:
        return (plan.cause,) if (plan := self._reservation(now)) else ()

    def refusal(self, plan: Plan, now: float) -> Refusal | None:
        if (reserved := self._reservation(now)) and reserved.planner != plan.planner:
            return Refusal(Reason.RATE, "another move comes first", self._reserved_at + _RESERVED_SECONDS)
        return None

    def note_served(self, served: Plan, overtaken: Iterable[Plan], now: float) -> None:
        """`overtaken` have intents that come before the served one, and wait only for their planners."""
        self._reserved_for, since = None, self._overtaken_since
        since.pop(served.planner, None)
        for plan in (each for each in overtaken if each.planner != served.planner):
            if now - since.setdefault(plan.planner, now) > _OVERTAKEN_SECONDS:
                self._reserved_for, self._reserved_at = plan, now
                del since[plan.planner]
                return

    def keep(self, planners: set[str]) -> None:
        """Forgets all planners but these."""
        self._overtaken_since = {name: since for name, since in self._overtaken_since.items() if name in planners}


class RankFairness:
    """Lets a rank go first for one move, once higher ranks have overtaken it several times in a row."""

    def __init__(self) -> None:
        self._overtaken: dict[Rank, int] = {}

    @property
    def has_starved_rank(self) -> bool:
        return any(times >= _MOST_OVERTAKES for times in self._overtaken.values())

    def precedence(self, rank: Rank) -> int:
        """The rank's place in the order of service. The smallest goes first."""
        overtaken = self._overtaken.get(rank, 0)
        return -overtaken if overtaken >= _MOST_OVERTAKES else rank

    def note_served(self, served: Rank, waiting: set[Rank]) -> None:
        """`waiting` have an intent that lacks only its turn."""
        self._overtaken = {rank: self._overtaken.get(rank, 0) + (served < rank) for rank in waiting - {served}}
