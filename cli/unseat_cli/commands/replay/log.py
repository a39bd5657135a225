"""Feeds the recorded log to a replay."""

from collections.abc import Callable
from typing import NamedTuple

from msgspec.json import Decoder

from unseat.base.errors import Unavailable
from unseat.base.units import format_time
from unseat.bus import Archive, Entry
from unseat.protocol.messages import Event, MovesChanged, PlannerHeartbeat, SnapshotPointer
from unseat.runtime import snapshots
from unseat_cli.output.terminal import count, warn
from unseat_cli.readers.history import EVENT, readable
from unseat_sim.replay import Replay

_MOVES, _HEARTBEAT = Decoder(MovesChanged), Decoder(PlannerHeartbeat)


class Point(NamedTuple):
    time: float
    pointer: SnapshotPointer


async def starting_points(bus: Archive) -> list[Point]:
    """The snapshots from which the log leads on, the oldest first."""
    latest, (oldest, newest) = await snapshots.latest(bus), await bus.bounds()
    points = []
    for stored in await bus.snapshots():
        pointer = latest if latest and latest.name == stored.name else stored.pointer
        if pointer and oldest - 1 <= pointer.sequence <= newest:
            points.append(Point(stored.time, pointer))
    if not points:
        raise Unavailable("the log reaches back to no snapshot; try again when the watcher has stored one")
    return points


class Log:
    """Leads through restarts of the watcher, at each of which a follower would reload."""

    def __init__(self, bus: Archive, replay: Replay, points: list[Point], end: float) -> None:
        self._bus, self._replay, self._end = bus, replay, end
        self._start, *self._ahead = (point.pointer for point in points if point is points[0] or point.time <= end)
        self._epochs, self._serial = [self._start.epoch], self._start.serial
        self._exact_in: str | None = self._start.epoch  # the epoch in which the cluster is known to be right

    async def play(self, tell: Callable[[str], None]) -> None:
        async for entries in self._bus.scan(self._start.sequence):
            tell(f"Replaying {format_time(self._replay.now)}, up to {format_time(self._end)}")
            for entry in entries:
                while self._ahead and self._ahead[0].sequence < entry.sequence:
                    await self._pass(self._ahead.pop(0))
                if not self._take(entry):
                    return
        for pointer in self._ahead:
            await self._pass(pointer)

    def _take(self, entry: Entry) -> bool:
        """Whether it lies before the end."""
        if entry.subject.startswith("event."):
            for _, event in readable([entry], EVENT):
                if event.time > self._end:
                    return False
                if self._is_next(event):
                    self._replay.change(event.object, event.what == "removed", event.time)
        elif entry.subject == "control.MovesChanged":
            for _, message in readable([entry], _MOVES):
                if any(move.opened > self._end for move in message.open):
                    return False
                self._replay.moves_changed(message)
        elif entry.subject == "control.PlannerHeartbeat":
            policies = self._replay.recorded_policies
            for _, heartbeat in readable([entry], _HEARTBEAT):
                if heartbeat.policy_hash and not (policies and policies[-1][1] == heartbeat.policy_hash):
                    policies.append((heartbeat.time, heartbeat.policy_hash))
        return True

    def _is_next(self, event: Event) -> bool:
        if event.epoch not in self._epochs:
            self._epochs.append(event.epoch)
            self._serial = 0
        if event.epoch != self._epochs[-1] or event.serial <= self._serial:  # a deposed watcher's, or a repeat
            return False
        if event.serial > self._serial + 1:
            warn(f"the log lacks {count(event.serial - self._serial - 1, 'event')} before {format_time(event.time)}")
            self._exact_in = None
        self._serial = event.serial
        return True

    async def _pass(self, pointer: SnapshotPointer) -> None:
        """A new watcher publishes what the log has missed only if it could read the log."""
        if pointer.epoch == self._exact_in or pointer.epoch in self._epochs[:-1]:
            return
        replay = self._replay
        stale = {(type(item), item.key): item for item in replay.cluster.objects()}
        async for objects in snapshots.parts(self._bus, pointer):
            for item in objects:
                if stale.pop((type(item), item.key), None) != item:
                    replay.change(item, False, replay.now)
        for item in stale.values():
            replay.change(item, True, replay.now)
        if pointer.epoch not in self._epochs:
            self._epochs.append(pointer.epoch)
        self._exact_in, self._serial = pointer.epoch, pointer.serial
