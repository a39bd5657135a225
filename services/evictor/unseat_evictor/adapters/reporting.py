"""Sends decisions to the process's log, the metrics and NATS."""

import logging
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

import anyio

from unseat.bus import Bus, send
from unseat.errors import Unavailable
from unseat.messages import Decision
from unseat.reasons import Reason
from unseat.runtime.supervision import Wakeup
from unseat_evictor.adapters import metrics

_LOGGED = ("pod", "uid", "node", "workload", "profile", "strategy", "reason", "target", "landed", "policy", "detail")
_MOST_UNSENT = 100_000
log = logging.getLogger(__name__)


class Reporter:
    """Queues decisions across connections, so that an outage of NATS delays them and does not lose them."""

    def __init__(self) -> None:
        self._unsent: deque[Decision] = deque(maxlen=_MOST_UNSENT)
        self._wakeup = Wakeup()

    def report(self, decisions: Iterable[Decision]) -> None:
        for each in decisions:
            metrics.count(each)
            fields = {name: value for name in _LOGGED if (value := getattr(each, name))}
            level = logging.WARNING if each.verdict == "futile" or each.reason == Reason.FORBIDDEN else logging.INFO
            log.log(level, "%s%s", "dry run: " if each.dry_run else "", each.verdict, extra={"fields": fields})
            self._unsent.append(each)
            self._wakeup.set()

    async def run(self, bus: Bus) -> None:
        try:
            while True:
                await self._flush(bus)
                await self._wakeup.wait()
        finally:  # the last eviction before a stop, or before a new policy, must be on record too
            with anyio.move_on_after(1, shield=True), suppress(Unavailable):
                await self._flush(bus)

    async def _flush(self, bus: Bus) -> None:
        batch = list(self._unsent)
        if not batch:
            return
        await send(bus, batch)
        sent = set(map(id, batch))
        while self._unsent and id(self._unsent[0]) in sent:  # a flood may have pushed some out meanwhile
            self._unsent.popleft()
