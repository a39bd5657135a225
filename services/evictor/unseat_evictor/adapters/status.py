"""Publishes the evictor's status: to the metrics, and as a record for `unseat status`."""

import logging
import socket
import time

from msgspec.structs import replace

from unseat.bus import Bus
from unseat.protocol.messages import Event, LogMessage, WatcherHeartbeat, encode
from unseat.protocol.status import STATUS_RECORDS, EvictorStatus
from unseat.runtime.supervision import Wakeup
from unseat_evictor.adapters import metrics

_RECORD_SECONDS = 5
_LOGGED = ("halted", "lag", "planned", "waiting", "moves", "held")
log = logging.getLogger(__name__)


class StatusPublisher:
    """Publishes the status when it changes, and every few seconds to show that the evictor is alive."""

    def __init__(self, dry_run: bool = False) -> None:
        self._name, self._dry_run = socket.gethostname(), dry_run
        self._lag = self._recorded_at = 0.0
        self._wakeup = Wakeup()
        self.latest: EvictorStatus | None = None

    def measure_lag(self, message: LogMessage) -> None:
        if isinstance(message, Event):
            self._lag = max(0, time.time() - message.time)
        elif isinstance(message, WatcherHeartbeat) and message.in_touch:
            metrics.note_heartbeat()

    def update(self, status: EvictorStatus, halted: str | None) -> None:
        status = replace(status, evictor=self._name, dry_run=self._dry_run, lag=self._lag, halted=halted)
        changed = self.latest is None or _without_times(self.latest) != _without_times(status)
        self.latest = status
        if changed or status.time >= self._recorded_at + _RECORD_SECONDS:
            self._recorded_at = status.time
            metrics.observe(status)
            log.debug("status", extra={"fields": {name: getattr(status, name) for name in _LOGGED}})
            self._wakeup.set()

    async def run(self, bus: Bus) -> None:
        key = f"{STATUS_RECORDS}.{'dry-run' if self._dry_run else 'evictor'}"
        while True:
            await self._wakeup.wait()
            if self.latest:
                await bus.set_record(key, encode(self.latest))


def _without_times(status: EvictorStatus) -> EvictorStatus:
    planners = tuple(replace(each, silent=0) for each in status.planners)
    return replace(status, time=0, lag=0, oldest_gate=0, oldest_release=0, planners=planners)
