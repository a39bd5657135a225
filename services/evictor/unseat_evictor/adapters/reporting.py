"""Sends decisions to the process's log, the metrics and NATS.

Each is stored once. Before sending, the reporter reads what has reached the stream without its knowing, and leaves that
out. A copy that is still on its way then has the same message id, so NATS drops whichever comes second.
"""

import logging
import math
import time
from collections import deque
from collections.abc import Iterable
from contextlib import suppress

import anyio
from msgspec.json import Decoder

from unseat.base.errors import Unavailable
from unseat.bus import Bus
from unseat.protocol.messages import Decision, UnknownVersion, encode, subject
from unseat.protocol.reasons import Reason
from unseat.runtime.reading import read
from unseat.runtime.supervision import Wakeup
from unseat_evictor.adapters import metrics
from unseat_evictor.adapters.audit_trail import AuditTrail

_LOGGED = ("pod", "uid", "node", "workload", "profile", "strategy", "reason", "target", "landed", "policy", "detail")
_MOST_UNSENT = 100_000
_BATCH = 500
_LOOK_BACK = 20_000  # decisions that are read at the start, which takes about a second
_FRESH_SECONDS = 10  # well within NATS's duplicate window, which covers the time since the stream was read
_DECISION = Decoder(Decision)
log = logging.getLogger(__name__)


class Reporter:
    """Queues decisions across connections, so that an outage of NATS delays them and does not lose them."""

    def __init__(self) -> None:
        self._unsent: deque[Decision] = deque(maxlen=_MOST_UNSENT)
        self._last_of_a_move: Decision | None = None  # until it is sent
        self._wakeup, self._sending = Wakeup(), anyio.Lock(fast_acquire=True)
        self._trail = AuditTrail()
        self._position: int | None = None  # up to which the stream has been read
        self._sent = 0  # since then
        self._read_at = -math.inf

    def report(self, decisions: Iterable[Decision]) -> None:
        for each in decisions:
            metrics.count(each)
            fields = {name: value for name in _LOGGED if (value := getattr(each, name))}
            level = logging.WARNING if each.verdict == "futile" or each.reason == Reason.FORBIDDEN else logging.INFO
            log.log(level, "%s%s", "dry run: " if each.dry_run else "", each.verdict, extra={"fields": fields})
            self._unsent.append(each)
            if each.owner or each.verdict in ("evict", "moved", "futile"):
                self._last_of_a_move = each
            self._wakeup.set()

    async def run(self, bus: Bus) -> None:
        try:
            async with self._sending:
                await self._read_stream(bus)
            while True:
                await self._flush(bus)
                await self._wakeup.wait()
        finally:  # the last eviction before a stop, or before a new policy, must be on record too
            with anyio.move_on_after(1, shield=True), suppress(Unavailable):
                await self._flush(bus)

    async def flush_moves(self, bus: Bus) -> None:
        """To be awaited before moves are stored, since a new leader does not repeat a step that a move shows."""
        while self._last_of_a_move:
            await self._send_batch(bus)

    async def _flush(self, bus: Bus) -> None:
        while self._unsent:
            await self._send_batch(bus)

    async def _send_batch(self, bus: Bus) -> None:
        async with self._sending:
            while time.monotonic() - self._read_at > _FRESH_SECONDS:
                await self._read_stream(bus)
            batch = self._next_batch()
            if new := [each for each in batch if not self._trail.has(each)]:
                await self._publish(bus, new)
            done = set(map(id, batch))
            while self._unsent and id(self._unsent[0]) in done:  # a flood may have pushed some out meanwhile
                self._unsent.popleft()
            if id(self._last_of_a_move) in done or not self._unsent:
                self._last_of_a_move = None

    def _next_batch(self) -> list[Decision]:
        """It has one decision for each pod, since a message id depends on the pod's last decision on record."""
        batch: dict[str, Decision] = {}
        for each in self._unsent:
            if each.uid in batch or len(batch) == _BATCH:
                break
            batch[each.uid] = each
        return list(batch.values())

    async def _publish(self, bus: Bus, decisions: list[Decision]) -> None:
        read_at, self._read_at = self._read_at, -math.inf  # if this fails, only the stream can tell what has arrived
        ids = [self._trail.message_id(each) for each in decisions]
        await bus.publish([(subject(each), encode(each)) for each in decisions], ids)
        self._read_at, self._sent = read_at, self._sent + len(decisions)
        for each in decisions:
            self._trail.add(each)

    async def _read_stream(self, bus: Bus) -> None:
        """Catches up with what other evictors have sent, and with what we sent without an acknowledgement."""
        began, self._read_at = time.monotonic(), -math.inf
        _, newest = await bus.bounds("decisions")
        if self._position is None or newest < self._position:  # NATS may have lost its storage
            self._trail = AuditTrail()
            await self._read(bus, max(newest - _LOOK_BACK, 0))
        elif newest != self._position + self._sent:
            await self._read(bus, self._position)
            # Another evictor may have led meanwhile, and a verdict stands until the next one in the stream.
            current = [each for each in self._unsent if not self._trail.has_outdated(each)]
            self._unsent = deque(current, maxlen=_MOST_UNSENT)
        self._position, self._sent, self._read_at = newest, 0, began

    async def _read(self, bus: Bus, after: int) -> None:
        async for entries in bus.scan(after, "decisions"):
            for entry in entries:
                with suppress(ValueError, UnknownVersion):  # `audit` reports these
                    self._trail.add(read(entry.data, _DECISION))
