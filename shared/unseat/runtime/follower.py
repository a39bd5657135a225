"""A copy of the cluster: a snapshot, and then every event after it.

An epoch is one watcher's unbroken run of events, numbered from 1. Events of any other epoch are never applied, so a
deposed watcher cannot corrupt the copy, and a missing number shows a loss that the stream's own sequence would not.
"""

import math
import time
from collections.abc import AsyncIterator, Iterable, Iterator
from contextlib import asynccontextmanager

import anyio

from unseat.base.errors import Unavailable
from unseat.bus import Bus, Entry, Reader
from unseat.cluster.state import Cluster
from unseat.protocol.messages import Event, MovesChanged, SnapshotPointer, UnknownVersion, WatcherHeartbeat
from unseat.protocol.updates import Update, replaced_version
from unseat.runtime import snapshots
from unseat.runtime.reading import read_log_entry
from unseat.runtime.supervision import Readiness, skip

WATCHER_SILENCE_SECONDS = 5
_STALL_SECONDS = 3  # longer than between heartbeats


class Follower:
    def __init__(self, bus: Bus, reader: Reader, pointer: SnapshotPointer, cluster: Cluster, head: int) -> None:
        self.cluster, self.epoch = cluster, pointer.epoch
        self.position = pointer.sequence  # of the last event or move
        self.dead_end = False  # following this snapshot again would fail at the same place
        self._bus, self._reader, self._head = bus, reader, head
        self._serial, self._last = pointer.serial, pointer.sequence
        self._heard, self._in_touch = -math.inf, False
        self._read_at, self._vouches_after = time.monotonic(), head
        self._other_epoch = False

    @property
    def caught_up(self) -> bool:
        return self._last >= self._head

    def not_current(self) -> str | None:
        if time.monotonic() - self._heard > WATCHER_SILENCE_SECONDS:
            return "waiting for the watcher's heartbeat"
        return None if self._in_touch else "the watcher is out of touch with the API server"

    async def receive(self) -> list[Entry]:
        if self._other_epoch:
            pointer = await snapshots.latest(self._bus)
            if pointer is None or pointer.epoch != self.epoch:
                raise Unavailable("the watcher has begun a new epoch")
            self._other_epoch = False
        entries = await self._reader.receive()
        self._read_at = time.monotonic()
        return entries

    async def receive_warily(self) -> list[Entry]:
        """After a stall, heartbeats that were already on the log may be of any age. Cancelling this loses entries."""
        before = self._read_at
        entries = await self.receive()
        if self._read_at - before > _STALL_SECONDS:
            _, self._vouches_after = await self._bus.bounds()
        return entries

    def apply(self, entries: Iterable[Entry], ignore: tuple[str, ...] = ()) -> Iterator[Update]:
        """The cluster takes each event just before it is yielded. Subjects that start as in `ignore` are not read."""
        for sequence, subject, data in entries:
            self._last = sequence
            if subject.startswith(ignore):
                continue
            try:
                message = read_log_entry(subject, data)
            except ValueError as error:
                skip("message", f"{subject} at {sequence}: {error}")
                continue
            except UnknownVersion as error:
                raise self._give_up(f"{subject} at {sequence}: {error}") from error
            old, live = None, sequence > self._head
            if isinstance(message, Event | WatcherHeartbeat):
                if not self._from_our_watcher(message, sequence):
                    continue
                if isinstance(message, Event):
                    old = self.cluster.apply(message.object, removed=message.what == "removed")
                    old = old if message.what == "removed" else replaced_version(old, message.object)
            if isinstance(message, Event | MovesChanged):
                self.position = sequence
            yield Update(sequence, message, old, live)

    def _from_our_watcher(self, message: Event | WatcherHeartbeat, sequence: int) -> bool:
        if message.epoch != self.epoch:
            self._heard = -math.inf
            self._other_epoch |= isinstance(message, WatcherHeartbeat)  # its snapshot is written by then
            return False
        expected = self._serial + isinstance(message, Event)
        if message.serial > expected:
            raise self._give_up(f"the log has lost the events from {self._serial + 1}")
        if message.serial < expected:
            return False
        self._serial = expected
        if isinstance(message, WatcherHeartbeat) and (sequence > self._vouches_after or not message.in_touch):
            self._heard, self._in_touch = self._read_at, message.in_touch
        return True

    def _give_up(self, reason: str) -> Unavailable:
        self.dead_end = True
        return Unavailable(f"{reason}; nothing is evicted until a later snapshot")


@asynccontextmanager
async def follow_from(bus: Bus, pointer: SnapshotPointer) -> AsyncIterator[Follower]:
    oldest, _ = await bus.bounds()
    if oldest > pointer.sequence + 1:
        raise Unavailable("the log has been trimmed past the snapshot; waiting for a later one")
    cluster = await snapshots.load(bus, pointer)
    _, head = await bus.bounds()
    async with bus.read(pointer.sequence) as reader:
        yield Follower(bus, reader, pointer, cluster, head)


class Following:
    """Outlasts connections, to remember a snapshot that leads nowhere."""

    def __init__(self, readiness: Readiness) -> None:
        self._readiness = readiness
        self._dead_end = ""

    @asynccontextmanager
    async def follow(self, bus: Bus) -> AsyncIterator[Follower]:
        while not (pointer := await snapshots.latest(bus)) or pointer.name == self._dead_end:
            if not pointer:
                self._readiness.reason = "waiting for the watcher's first snapshot"
            await anyio.sleep(0.2)
        async with follow_from(bus, pointer) as follower:
            try:
                yield follower
            finally:
                if follower.dead_end:
                    self._dead_end = pointer.name
