"""One epoch: what the log has missed, a snapshot, and then each change as it comes."""

import logging
import secrets
import time
from collections.abc import Callable, Coroutine

import anyio
from prometheus_client import Counter

from unseat.bus import Bus, send
from unseat.errors import Unavailable
from unseat.messages import Event, Message, SnapshotPointer, WatcherHeartbeat
from unseat.runtime import snapshots
from unseat.runtime.follower import follow_from
from unseat.runtime.supervision import Bell
from unseat_watcher.changes import Change, Mirror

HEARTBEAT_SECONDS = 1
SNAPSHOT_SECONDS = 300
_SNAPSHOT_EVENTS = 20_000
_CHECK_SECONDS = 5
_EVENTS = Counter("unseat_events", "Events published", ["kind", "what"])
log = logging.getLogger(__name__)


class Publisher:
    def __init__(self, bus: Bus, mirror: Mirror, in_touch: Callable[[], bool], leading: Callable[[], bool]) -> None:
        self._bus, self._mirror, self._in_touch, self._leading = bus, mirror, in_touch, leading
        self._epoch, self._serial = secrets.token_hex(6), 0
        self._changes: list[tuple[float, Change]] = []
        self._bell = Bell()
        self._storing = False
        self._pointer: SnapshotPointer | None = None
        self._snapshot_due = 0.0

    async def run(self, started: Callable[[], None]) -> None:
        published = await self._published()
        for change in self._mirror.since(published) if published else ():
            self._queue(change)
        del published
        self._mirror.listener = self._queue
        try:
            async with anyio.create_task_group() as tasks:
                await (await self._cut())()
                started()
                log.info("publishing epoch %s", self._epoch)
                tasks.start_soon(self._notice_loss)
                beat_due = 0.0
                while True:
                    beat = time.monotonic() >= beat_due
                    beat_due = time.monotonic() + HEARTBEAT_SECONDS if beat else beat_due
                    await self._flush(beat)
                    if self._wants_snapshot():
                        tasks.start_soon(await self._cut())
                    await self._bell.wait(beat_due - time.monotonic())
        finally:
            self._mirror.listener = None

    async def _published(self) -> Mirror | None:
        """The cluster as the log's readers last saw it."""
        follower = None
        try:
            if pointer := await snapshots.latest(self._bus):
                async with follow_from(self._bus, pointer) as follower:
                    while not follower.caught_up:
                        for _ in follower.apply(await follower.receive(), ignore=("plan.", "control.")):
                            pass
        except Unavailable as error:
            log.warning("the earlier log cannot be read to its end: %s", error)
        return Mirror(follower.cluster.objects()) if follower else None

    def _queue(self, change: Change) -> None:
        self._changes.append((time.time(), change))
        self._bell.ring()

    async def _flush(self, beat: bool) -> None:
        changes, self._changes = self._changes, []
        messages: list[Message] = []
        for seen, (what, item) in changes:
            self._serial += 1
            messages.append(Event(self._epoch, self._serial, seen, what, item))
            _EVENTS.labels(type(item).__name__, what).inc()
        if beat:
            messages.append(WatcherHeartbeat(self._epoch, self._serial, self._in_touch()))
        self._check_lease()
        await send(self._bus, messages)

    def _check_lease(self) -> None:
        if not self._leading():
            raise Unavailable("the Lease has run out")

    def _wants_snapshot(self) -> bool:
        assert self._pointer
        due = time.monotonic() > self._snapshot_due or self._serial - self._pointer.serial > _SNAPSHOT_EVENTS
        return due and not self._storing

    async def _cut(self) -> Callable[[], Coroutine[None, None, None]]:
        """Fixes a snapshot's content and position, and returns the slow part, which need not hold events up."""
        objects = self._mirror.objects()
        await self._flush(beat=False)
        _, sequence = await self._bus.bounds()
        pointer = SnapshotPointer(
            self._epoch, self._serial, sequence, f"{self._epoch}-{sequence}-{secrets.token_hex(2)}"
        )
        self._storing = True

        async def store() -> None:
            self._check_lease()
            await snapshots.store(self._bus, pointer, objects)
            self._pointer, self._storing = pointer, False
            self._snapshot_due = time.monotonic() + SNAPSHOT_SECONDS

        return store

    async def _notice_loss(self) -> None:
        while True:
            await anyio.sleep(_CHECK_SECONDS)
            ours = self._pointer
            stored, (oldest, newest) = await snapshots.latest(self._bus), await self._bus.bounds()
            if ours and ours is self._pointer and not self._storing:
                if stored != ours or newest < ours.sequence:
                    raise Unavailable("the bus has lost the snapshot or the log")
                if oldest > ours.sequence + 1:
                    self._snapshot_due = 0
