"""PlannerFairness among planners.

An intent is served only when its planner knows of every move. One that lags would never get there while another's moves
keep changing, so a planner whose intents have been overtaken for a while gets the next move to itself.
"""

import math
from collections.abc import Iterable

from unseat.messages import Cause, Plan
from unseat.reasons import Reason, Refusal
from unseat_evictor.checks.checks import Blocked

_PATIENCE_SECONDS = 2
_TURN_SECONDS = 2  # it may be dead, and the others must go on


class PlannerFairness:
    def __init__(self) -> None:
        self._overtaken_since: dict[str, float] = {}
        self._plan: Plan | None = None
        self._began = -math.inf

    def _holder(self, now: float) -> Plan | None:
        return self._plan if 0 <= now - self._began < _TURN_SECONDS else None

    def favoured(self, now: float) -> tuple[Cause, ...]:
        return (plan.cause,) if (plan := self._holder(now)) else ()

    def refusal(self, plan: Plan, now: float) -> Blocked | None:
        if (holder := self._holder(now)) and holder.planner != plan.planner:
            return "wait", Refusal(Reason.RATE, "another planner's move has its turn", self._began + _TURN_SECONDS)
        return None

    def serve(self, served: Plan, overtaken: Iterable[Plan], now: float) -> None:
        """`overtaken` have intents that come earlier, and wait only for their planners."""
        self._plan, since = None, self._overtaken_since
        since.pop(served.planner, None)
        for plan in (each for each in overtaken if each.planner != served.planner):
            if now - since.setdefault(plan.planner, now) > _PATIENCE_SECONDS:
                self._plan, self._began = plan, now
                del since[plan.planner]
                return

    def keep(self, planners: set[str]) -> None:
        self._overtaken_since = {name: since for name, since in self._overtaken_since.items() if name in planners}
