"""The limit of `evictionsPerSecond` and `burst`."""

import math

from unseat.policy.settings import Settings
from unseat.protocol.reasons import Reason, Refusal


class TokenBucket:
    """Holds up to `burst` tokens, and gains `evictionsPerSecond`. Each move takes one."""

    def __init__(self, settings: Settings) -> None:
        self._interval, self._burst = 1 / settings.evictions_per_second, settings.burst
        self._spent, self._spent_at = 0.0, -math.inf

    def _missing(self, now: float) -> float:
        return max(0, self._spent - max(0, now - self._spent_at) / self._interval)

    def refusal(self, now: float, ahead: int = 0) -> Refusal | None:
        """None if a token is left after the `ahead` moves that are about to take theirs."""
        if (short := self._missing(now) + ahead + 1 - self._burst) > 1e-6:  # time has only so many digits
            return Refusal(Reason.RATE, "it waits its turn under evictionsPerSecond", now + short * self._interval)
        return None

    def take(self, now: float) -> None:
        self._spent, self._spent_at = self._missing(now) + 1, now
