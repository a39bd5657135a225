"""One epoch: what the log has missed, a snapshot, and then each change as it comes."""

import logging
import secrets
import time
from collections import deque
from collections.abc import Callable, Coroutine
from functools import cache

import anyio
from prometheus_client import Counter, Gauge

from unseat.base.errors import Unavailable
from unseat.bus import Bus, send
from unseat.decode import KINDS
from unseat.protocol.messages import Event, Message, SnapshotPointer, WatcherHeartbeat
from unseat.runtime import snapshots
from unseat.runtime.supervision import Wakeup
from unseat_watcher.changes import Change, Mirror
from unseat_watcher.earlier import published

HEARTBEAT_SECONDS = 2
_EAGER_SECONDS = 0.4  # while readers are likely to be waiting for one
_STARTING_SECONDS = 3
BACKLOG = 5000  # watches are not read while this many changes wait
_BATCH = 1000  # so that heartbeats get through a flood
SNAPSHOT_SECONDS = 300
_SNAPSHOT_EVENTS = 20_000  # or a third of the objects, so that a flood does not fill the store with large ones
_SNAPSHOT_GAP_SECONDS = 10
_CHECK_SECONDS = 5
_EVENTS = Counter("unseat_events", "Events published", ["kind", "what"])
_BACKLOG = Gauge("unseat_watcher_backlog", "Changes that wait to be published")
log = logging.getLogger(__name__)
_counter = cache(_EVENTS.labels)
for _kind in KINDS:  # rate() would miss the first count of a new series
    for _what in ("added", "changed", "removed", *(("cordoned", "uncordoned") if _kind == "Node" else ())):
        _counter(_kind, _what)


class Publisher:
    def __init__(self, bus: Bus, mirror: Mirror, in_touch: Callable[[], bool], leading: Callable[[], bool]) -> None:
        self._bus, self._mirror, self._in_touch, self._leading = bus, mirror, in_touch, leading
        self._epoch, self._serial = secrets.token_hex(6), 0
        self._outbox: deque[tuple[float, Change]] = deque()
        self._wakeup = Wakeup()
        self._storing = False
        self._pointer: SnapshotPointer | None = None
        self._snapshot_due = self._stored = 0.0
        self._snapshot_events = _SNAPSHOT_EVENTS

    @property
    def backed_up(self) -> bool:
        return len(self._outbox) >= BACKLOG

    async def run(self, started: Callable[[], None]) -> None:
        earlier = await published(self._bus, self._mirror)
        for change in self._mirror.since(earlier) if earlier else ():
            self._queue(change)
        del earlier
        self._mirror.listener = self._queue
        try:
            async with anyio.create_task_group() as tasks:
                await (await self._cut())()
                started()
                log.info("publishing epoch %s", self._epoch)
                tasks.start_soon(self._notice_loss)
                beat_due, settled = 0.0, time.monotonic() + _STARTING_SECONDS
                while True:
                    messages = self._events(_BATCH)
                    if (now := time.monotonic()) >= beat_due:
                        # Behind a backlog the readers' view is as stale as with no API server.
                        in_touch = self._in_touch() and len(self._outbox) < BACKLOG // 2
                        messages.append(WatcherHeartbeat(self._epoch, self._serial, in_touch))
                        beat_due = now + (HEARTBEAT_SECONDS if in_touch and now > settled else _EAGER_SECONDS)
                        _BACKLOG.set(len(self._outbox))
                    await self._send(messages)
                    if self._wants_snapshot():
                        tasks.start_soon(await self._cut())
                    if not self._outbox:
                        await self._wakeup.wait(beat_due - time.monotonic())
        finally:
            self._mirror.listener = None
            self._outbox.clear()

    def _queue(self, change: Change) -> None:
        self._outbox.append((time.time(), change))
        self._wakeup.set()

    def _events(self, most: int) -> list[Message]:
        events: list[Message] = []
        for _ in range(min(most, len(self._outbox))):
            seen, (what, item) = self._outbox.popleft()
            self._serial += 1
            events.append(Event(self._epoch, self._serial, seen, what, item))
            _counter(type(item).__name__, what).inc()
        return events

    async def _send(self, messages: list[Message]) -> None:
        self._check_lease()
        if messages:
            await send(self._bus, messages)

    def _check_lease(self) -> None:
        if not self._leading():
            raise Unavailable("the Lease has run out")

    def _wants_snapshot(self) -> bool:
        assert self._pointer
        now, many = time.monotonic(), self._serial - self._pointer.serial > self._snapshot_events
        due = now > self._snapshot_due or (many and now > self._stored + _SNAPSHOT_GAP_SECONDS)
        return due and not self._storing

    async def _cut(self) -> Callable[[], Coroutine[None, None, None]]:
        """Fixes a snapshot's content and position, and returns the slow part, which need not hold events up."""
        objects, last = self._mirror.objects(), self._serial + len(self._outbox)
        while self._serial < last:
            await self._send(self._events(min(_BATCH, last - self._serial)))
        self._snapshot_events = max(_SNAPSHOT_EVENTS, len(objects) // 3)
        _, sequence = await self._bus.bounds()
        pointer = SnapshotPointer(
            self._epoch, self._serial, sequence, f"{self._epoch}-{sequence}-{secrets.token_hex(2)}"
        )
        self._storing = True

        async def store() -> None:
            self._check_lease()
            await snapshots.store(self._bus, pointer, objects)
            self._pointer, self._storing = pointer, False
            self._stored = time.monotonic()
            self._snapshot_due = self._stored + SNAPSHOT_SECONDS

        return store

    async def _notice_loss(self) -> None:
        while True:
            await anyio.sleep(_CHECK_SECONDS)
            ours = self._pointer
            stored, (oldest, newest) = await snapshots.latest(self._bus), await self._bus.bounds()
            if ours and ours is self._pointer and not self._storing:
                if stored != ours or newest < ours.sequence:
                    raise Unavailable("the bus has lost the snapshot or the log")
                if oldest > ours.sequence + 1 or not await self._bus.has_snapshot(ours.name):
                    self._snapshot_due = 0
