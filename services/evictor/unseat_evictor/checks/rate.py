"""A rate with a burst, such as `evictionsPerSecond` and `burst`."""

import math

from unseat.protocol.reasons import Reason, Refusal


class TokenBucket:
    """Holds up to `burst` tokens, and gains `per_second`. Each move, or each write of a hint, takes one."""

    def __init__(self, per_second: float, burst: int) -> None:
        self._interval, self._burst = 1 / per_second, burst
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
