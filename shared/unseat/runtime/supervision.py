"""Keeps work going through outages, and remembers why it is not going."""

import asyncio
import logging
from collections.abc import Awaitable, Callable

import anyio
from prometheus_client import Counter

from unseat.base.errors import Unavailable

log = logging.getLogger(__name__)
SKIPPED = Counter("unseat_malformed", "Objects and messages that could not be read, and were skipped", ["what"])
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 3
_TICK = 0.002  # uvloop counts whole milliseconds, and a caller that is woken early would spin


def skip(what: str, error: object) -> None:
    SKIPPED.labels(what).inc()
    log.warning("skipped a malformed %s: %s", what, error)


class Readiness:
    """The current reason for not being ready. Each new one is logged once."""

    def __init__(self, reason: str) -> None:
        self.reason: str | None = reason

    def report(self, error: object) -> None:
        if str(error) != self.reason:
            log.warning("%s; trying again", error)
        self.reason = str(error)

    def clear(self) -> None:
        self.reason = None


def first_leaf(error: BaseException) -> BaseException:
    return first_leaf(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


async def retry_forever(work: Callable[[], Awaitable[None]], readiness: Readiness) -> None:
    """Runs `work` again whenever it ends or a server fails it. Any other exception is a bug, and ends the process."""
    pause = _FIRST_PAUSE
    while True:
        began = anyio.current_time()
        try:
            await work()
        except* Unavailable as errors:
            readiness.report(first_leaf(errors))
        pause = _FIRST_PAUSE if anyio.current_time() - began > 2 * _LONGEST_PAUSE else min(pause * 1.5, _LONGEST_PAUSE)
        await anyio.sleep(pause)


class Wakeup:
    """Wakes one task. If that task is busy, its next wait returns at once."""

    def __init__(self) -> None:
        self._event = asyncio.Event()

    def set(self) -> None:
        self._event.set()

    async def wait(self, seconds: float | None = None) -> None:
        """A plain timer, since a cancel scope would cost more than most of what follows a wake-up."""
        timer = None if seconds is None else asyncio.get_running_loop().call_later(seconds + _TICK, self.set)
        try:
            await (asyncio.sleep(0) if self._event.is_set() else self._event.wait())
        finally:
            if timer:
                timer.cancel()
        self._event.clear()
