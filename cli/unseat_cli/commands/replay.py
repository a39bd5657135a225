"""`unseat replay`."""

import json
from argparse import Namespace
from collections.abc import Callable
from typing import NamedTuple

import anyio
from msgspec.json import Decoder

from unseat.bus import Archive, Connect, Entry
from unseat.errors import InputError, Unavailable
from unseat.messages import Decision, Event, MovesChanged, SnapshotPointer
from unseat.policy.load import load_document
from unseat.policy.rules import Policy
from unseat.runtime import memory, snapshots
from unseat.units import format_time
from unseat_cli.flags.bus import connector
from unseat_cli.offline.replay import Comparison, Replay, compare, longest_settling
from unseat_cli.output.terminal import count, progress, table, warn
from unseat_cli.readers.history import EVENT, Selection, archive, decisions, readable
from unseat_evictor.state.config import EvictorConfig

_MOVES = Decoder(MovesChanged)


class _Point(NamedTuple):
    time: float
    pointer: SnapshotPointer


def run(args: Namespace) -> None:
    policy = Policy(load_document(args.policy_config_file, warn), args.policy_config_file)
    selection = Selection.of(args)
    memory.prepare()
    with progress("Loading a snapshot") as tell:
        config = EvictorConfig(policy, args.descheduling_interval, cluster=args.cluster)
        replay, recorded = anyio.run(_replay, connector(args), config, selection, tell)
    pairs = [
        pair
        for pair in compare(replay, recorded)
        if selection.covers(pair.subject.pod, pair.subject.workload, pair.subject.node)
    ]
    print(_json(replay, pairs) if args.output == "json" else _table(replay, pairs))


async def _starting_points(bus: Archive) -> list[_Point]:
    """The snapshots from which the log leads on, the oldest first."""
    latest, (oldest, newest) = await snapshots.latest(bus), await bus.bounds()
    points = []
    for stored in await bus.snapshots():
        pointer = latest if latest and latest.name == stored.name else stored.pointer
        if pointer and oldest - 1 <= pointer.sequence <= newest:
            points.append(_Point(stored.time, pointer))
    if not points:
        raise Unavailable("the log reaches back to no snapshot; try again when the watcher has stored one")
    return points


async def _replay(
    connect: Connect, config: EvictorConfig, selection: Selection, tell: Callable[[str], None]
) -> tuple[Replay, list[Decision]]:
    async with connect() as opened:
        bus = archive(opened)
        points = await _starting_points(bus)
        early = [point for point in points if point.time <= selection.since - longest_settling(config.policy)]
        start = early[-1] if early else points[0]
        end = max(await bus.last_written(), points[-1].time)
        if selection.until < start.time or selection.since > end:
            raise InputError(f"the recorded history runs from {format_time(points[0].time)} to {format_time(end)}")
        if selection.since < start.time:
            warn(f"the recorded history begins at {format_time(start.time)}")
        recorded = await decisions(bus, namespace=selection.namespace)
        end = min(max([end, *(each.time for each in recorded[-1:])]), selection.until)
        replay = Replay(config, await snapshots.load(bus, start.pointer), start.time, selection.since)
        await _Log(bus, replay, points[points.index(start) :], end).play(tell)
        replay.finish(end)
    return replay, recorded


class _Log:
    """Leads through restarts of the watcher, at each of which a follower would reload."""

    def __init__(self, bus: Archive, replay: Replay, points: list[_Point], end: float) -> None:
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


def _json(replay: Replay, pairs: list[Comparison]) -> str:
    def side(decision: Decision | None) -> dict[str, object] | None:
        fields = ("time", "verdict", "profile", "strategy", "reason", "detail", "target")
        return {name: getattr(decision, name) for name in fields} if decision else None

    differences = [
        {name: getattr(pair.subject, name) for name in ("pod", "uid", "node", "workload")}
        | {"recorded": side(pair.recorded), "replayed": side(pair.replayed)}
        for pair in pairs
        if pair.differs
    ]
    span = {"since": replay.since, "until": replay.now}
    return json.dumps(span | {"same": len(pairs) - len(differences), "differences": differences}, indent=2)


def _table(replay: Replay, pairs: list[Comparison]) -> str:
    def said(decision: Decision | None) -> str:
        return f"{decision.verdict} ({decision.reason})" if decision else "no objection"

    def row(pair: Comparison) -> tuple[str, ...]:
        each, verdicts = pair.subject, map(said, pair)
        detail = each.detail if pair.replayed else ""
        return format_time(each.time), each.pod, each.workload, each.node, *verdicts, each.strategy, detail

    rows = [row(pair) for pair in pairs if pair.differs]
    before, after = (sum(1 for pair in pairs if (each := pair[side]) and each.verdict == "evict") for side in (0, 1))
    summary = (
        f"From {format_time(replay.since)} to {format_time(replay.now)}, the verdict differs for {len(rows)} of "
        f"{count(len(pairs), 'pod')} objected to. To evict: {before} as recorded, {after} under this policy."
    )
    heading = ("TIME", "POD", "WORKLOAD", "NODE", "RECORDED", "REPLAYED", "STRATEGY", "DETAIL")
    return f"{table([heading, *rows])}\n\n{summary}" if rows else summary
