"""A reader's copy of the cluster is right, or the reader knows that it is not."""

import anyio
import pytest

from unseat.bus import send
from unseat.bus.memory import MemoryBus
from unseat.errors import Unavailable
from unseat.messages import Event, SnapshotPointer, WatcherHeartbeat
from unseat.model import Node
from unseat.runtime import snapshots
from unseat.runtime.follower import follow_from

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
