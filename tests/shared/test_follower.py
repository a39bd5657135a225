"""A reader's copy of the cluster is right, or the reader knows that it is not."""

import gzip
import json
from pathlib import Path

import anyio
import pytest
from msgspec import convert
from msgspec.structs import replace

from tests.support.build import spread
from tests.support.world import World
from unseat.base.errors import Unavailable
from unseat.bus import inbox, send
from unseat.bus.memory import MemoryBus
from unseat.bus.objects import starting_points
from unseat.model import Node
from unseat.protocol.messages import Event, SnapshotPart, SnapshotPointer, UnknownVersion, WatcherHeartbeat, encode
from unseat.runtime import snapshots
from unseat.runtime.follower import follow_from
from unseat.runtime.reading import read_log_entry

POINTER = SnapshotPointer("ours", serial=4, sequence=0, name="first")


def added(name, serial, epoch="ours"):
    return Event(epoch, serial, 0, "added", Node(name, name))


def follow(before=(), after=(), pointer=POINTER):
    """Messages `before` the reader starts are a replay."""

    async def read():
        bus = MemoryBus()
        await snapshots.store(bus, POINTER, [Node("a1", "a1")])
        await send(bus, before)
        async with follow_from(bus, POINTER) as follower:
            await snapshots.store(bus, pointer, [])
            for message in after:
                await send(bus, [message])
                list(follower.apply(await follower.receive()))
            return sorted(follower.cluster.nodes), follower.not_current()

    return anyio.run(read)


def test_events_apply_once_and_a_live_heartbeat_makes_the_view_current():
    assert follow([added("a2", 5)], [added("again", 5), WatcherHeartbeat("ours", 5, True)]) == (["a1", "a2"], None)


def test_a_replayed_heartbeat_does_not():
    assert follow([WatcherHeartbeat("ours", 4, True)], [added("a2", 5)])[1] == "waiting for the watcher's heartbeat"


def test_a_deposed_watcher_changes_nothing():
    deposed = [added("ghost", 5, "deposed"), WatcherHeartbeat("deposed", 5, True)]
    assert follow(after=[*deposed, WatcherHeartbeat("ours", 4, True)]) == (["a1"], None)


def test_a_new_epoch_means_a_new_snapshot():
    with pytest.raises(Unavailable, match="new epoch"):
        follow(after=[WatcherHeartbeat("new", 0, True)] * 2, pointer=SnapshotPointer("new", 0, 0, "second"))


@pytest.mark.parametrize("message", [added("a2", 6), WatcherHeartbeat("ours", 5, True)])
def test_a_lost_event_is_noticed(message):
    with pytest.raises(Unavailable, match="lost the events from 5"):
        follow(after=[message])


def test_a_message_counts_only_on_the_subject_of_its_type():
    event = encode(added("a2", 5))
    assert read_log_entry("event.node.added", event) == added("a2", 5)
    for subject in ("plan.PodLifeTime", "control.PlannerHeartbeat", "control.Other", "eventful"):
        with pytest.raises(ValueError):
            read_log_entry(subject, event)


@pytest.mark.parametrize("subject", ["event.node.added", "control.Novelty"])
@pytest.mark.parametrize("data", [b'{"version": 2}', encode(replace(added("a2", 5), version=2))])
def test_a_later_version_is_never_taken_for_junk_or_for_ours(subject, data):
    with pytest.raises(UnknownVersion):
        read_log_entry(subject, data)


def test_a_snapshot_returns_every_field_of_every_object():
    world = World("a1", "a2")
    world.deploy("web", ["a1", "a2"] * 200, topologySpreadConstraints=[spread("web")])
    world.deploy("job", "a1", kind=None)
    samples = map(json.loads, (Path(__file__).parent / "formats/v1.jsonl").read_text().splitlines())
    stored = next(each for each in samples if each["type"] == "SnapshotPart")
    objects = [*world.cluster.objects(), *convert(stored, SnapshotPart).objects]

    async def round_trip():
        bus = MemoryBus()
        await snapshots.store(bus, POINTER, objects)
        return [item async for part in snapshots.parts(bus, POINTER) for item in part]

    assert sorted(map(repr, anyio.run(round_trip))) == sorted(map(repr, objects))


def test_columns_that_do_not_fit_together_are_no_snapshot():
    async def load(names):
        bus = MemoryBus()
        line = {"type": "SnapshotPods", "version": 1, "uid": {"values": ["a", "b", "c"]}, "name": names}
        await bus.add_snapshot(POINTER.name, gzip.compress(json.dumps(line).encode()))
        return [pod.name for pod in (await snapshots.load(bus, POINTER)).pods.values()]

    assert anyio.run(load, {"values": ["x", "y"], "rows": [1, 0, 1]}) == ["y", "x", "y"]
    for names in ({"values": ["x", "y"]}, {"values": ["x"], "rows": [0, 0, 1]}):
        with pytest.raises(Unavailable, match="cannot be read"):
            anyio.run(load, names)


def test_a_reader_of_the_in_process_bus_that_falls_far_behind_gives_up(monkeypatch):
    monkeypatch.setattr(inbox, "MOST_BEHIND", 10)

    async def flood():
        bus = MemoryBus()
        async with bus.read(0) as reader:
            await bus.publish([("plan.x", b"")] * 11)
            await reader.receive()

    with pytest.raises(Unavailable, match="behind"):
        anyio.run(flood)


def test_some_starting_point_is_always_near_the_start_of_a_sliding_log():
    kept = set()
    for newest in range(0, 5_000_000, 1700):
        oldest = max(1, newest - 1_000_000)
        kept = starting_points({*kept, newest}, oldest, newest)
        assert len(kept) <= 16
        assert min(kept) <= oldest + 1_000_000 / 7
