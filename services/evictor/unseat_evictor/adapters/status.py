"""What the evictor tells of itself: to the metrics, and in a record for `unseat status`."""

import socket
import time
from collections import Counter
from collections.abc import Iterable

from msgspec.structs import replace

from unseat.bus import Bus
from unseat.messages import STATUS_RECORDS, Event, EvictorStatus, LogMessage, encode
from unseat.reasons import Refusal
from unseat.runtime.supervision import Wakeup
from unseat_evictor.adapters.reporting import Reporter
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.intents import Planners

_RECORD_SECONDS = 5


class StatusBoard:
    def __init__(self, terms: EvictorConfig, reporter: Reporter, dry_run: bool = False) -> None:
        self._reporter = reporter
        self._blank = EvictorStatus(0, socket.gethostname(), terms.policy.hash, dry_run)
        self._paused_by_policy = terms.policy.settings.paused
        self._lag = self._recorded = 0.0
        self._bell = Wakeup()
        self.latest: EvictorStatus | None = None

    def see(self, message: LogMessage) -> None:
        if isinstance(message, Event):
            self._lag = max(0, time.time() - message.time)

    def draft(
        self,
        planners: Planners,
        waiting: Counter[str],
        halted: str | None,
        braking: Iterable[Refusal],
        paused: bool = False,
    ) -> EvictorStatus:
        now = time.time()
        return replace(
            self._blank,
            time=now,
            halted=halted,
            lag=self._lag,
            planners=planners.describe(now),
            waiting=dict(waiting),
            paused=paused or self._paused_by_policy,
            brakes=tuple(each.reason for each in braking),
        )

    def post(self, status: EvictorStatus) -> None:
        news = self.latest is None or _gist(self.latest) != _gist(status)
        self.latest = status
        if news or status.time >= self._recorded + _RECORD_SECONDS:
            self._recorded = status.time
            self._reporter.observe(status)
            self._bell.ring()

    async def publish(self, bus: Bus) -> None:
        key = f"{STATUS_RECORDS}.{'dry-run' if self._blank.dry_run else 'evictor'}"
        while True:
            await self._bell.wait()
            if self.latest:
                await bus.set_record(key, encode(self.latest))


def _gist(status: EvictorStatus) -> EvictorStatus:
    return replace(status, time=0, lag=0, planners=tuple(replace(each, silent=0) for each in status.planners))
