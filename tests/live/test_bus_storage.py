"""What NATS keeps, for whom, and through what."""

import gzip
import time
from contextlib import suppress

import anyio
import nats as nats_py
import pytest

from tests.support.tools import nats_cluster
from tests.support.world import World
from unseat.base.errors import Unavailable
from unseat.bus import consumer, inbox, jetstream
from unseat.bus.settings import Storage
from unseat.protocol.messages import SnapshotPart, SnapshotPointer, encode
from unseat.runtime import snapshots
from unseat.runtime.follower import follow_from
from unseat_lab import programs
from unseat_lab.nats import NatsServer

pytestmark = pytest.mark.anyio
HOUR, WEEK = 3600, 7 * 86400


async def limits(server, **storage):
    """The log's, once a service has connected."""
    async with jetstream.connect(server.url, "test", storage=Storage(**storage)) as bus:
        config = (await bus.client.jetstream().stream_info("unseat-test-log")).config
    return config.max_age, config.max_bytes, config.max_msgs


async def test_what_the_first_release_stored_opens_whole_and_is_then_kept_for_a_week(nats):
    world, pointer = World("a1"), SnapshotPointer("e", 0, 0, "old")
    world.deploy("web", "a1 a1")
    objects = list(world.cluster.objects())
    async with await nats_py.connect(nats.url) as client:
        js = client.jetstream()
        subjects = [f"unseat.test.{root}.>" for root in ("event", "plan", "control")]
        await js.add_stream(name="unseat-test-log", subjects=subjects, max_age=HOUR)
        await js.add_stream(name="unseat-test-decisions", subjects=["unseat.test.decision.>"], max_age=WEEK)
        await js.publish("unseat.test.plan.x", b"kept", stream="unseat-test-log")
        records, store = await js.create_key_value(bucket="unseat-test"), await js.create_object_store("unseat-test")
        await store.put("deleted", b"x")
        await store.delete("deleted")
        await store.put("old", gzip.compress(encode(SnapshotPart(objects)) + b"\n"))
        for key, value in (("snapshot", encode(pointer)), ("move.a", b"1"), ("move.b", b"2")):
            await records.put(key, value)
        await records.delete("move.b")

        assert await limits(nats) == (WEEK, -1, 2_000_000)
        async with jetstream.connect(nats.url, "test") as bus:
            async with follow_from(bus, await snapshots.latest(bus)) as follower:
                assert list(follower.cluster.objects()) == objects
                assert await follower.receive() == [(1, "plan.x", b"kept")]
            assert await bus.records("move") == {"a": b"1"}
            await bus.add_snapshot("new", b"n" * 200_000)
        assert [each.name for each in await store.list()] == ["old", "new"]
        assert (await store.get("new")).data == b"n" * 200_000


async def test_flags_change_a_stream_and_defaults_do_not(nats):
    assert await limits(nats) == (WEEK, -1, 2_000_000)
    assert await limits(nats, seconds=HOUR) == (HOUR, -1, 2_000_000)
    assert await limits(nats) == (HOUR, -1, 2_000_000)
    assert await limits(nats, size=10**8) == (HOUR, 8 * 10**7, -1)
    async with await nats_py.connect(nats.url) as client:
        js = client.jetstream()
        await js.update_stream((await js.stream_info("unseat-test-log")).config, max_age=2 * WEEK)
    assert await limits(nats) == (2 * WEEK, 8 * 10**7, -1)
    with pytest.raises(Unavailable, match=r"insufficient storage.*unseat-test-log"):
        await limits(nats, size=2**60)
    with pytest.raises(Unavailable, match="replicas > 1 not supported"):
        await limits(nats, replicas=3)


async def test_many_clusters_share_a_small_server_and_see_nothing_of_each_other(processes):
    server = NatsServer(processes, programs.nats_server(), "jetstream {max_file_store: 10MB}")
    names = ["a", "a-log", "a-decisions", *(f"c{number}" for number in range(7))]
    for name in names:
        async with jetstream.connect(server.url, name) as bus:
            await bus.publish([("plan.x", name.encode()), ("decision.evict.x", name.encode())])
            await bus.set_record(f"move.{name}", b"m")
            await bus.add_snapshot(name, b"s")
    for name in names:
        async with jetstream.connect(server.url, name, storage=None) as bus:
            for stream in ("log", "decisions"):
                assert [each.data async for part in bus.scan(0, stream) for each in part] == [name.encode()]
            assert await bus.records("move") == {name: b"m"}
            assert [each.name for each in await bus.snapshots()] == [name]


async def test_a_few_older_snapshots_stay_for_as_long_as_the_log_leads_on_from_them(nats):
    async with jetstream.connect(nats.url, "test") as bus:

        async def add(sequence):
            await bus.add_snapshot(f"s{sequence}", b"x", SnapshotPointer("e", 0, sequence, f"s{sequence}"))
            return [each.pointer.sequence for each in await bus.snapshots()]

        for sequence in range(40):
            await add(sequence)
            await bus.publish([("plan.x", b"")])
        assert await add(40) == [*range(0, 40, 4), 39, 40]
        admin = bus.client.jetstream()
        await admin.purge_stream("unseat-test-log", keep=10)
        await bus.publish([("plan.x", b"")])
        assert await add(41) == [32, 36, 39, 40, 41]
        assert (await admin.stream_info("OBJ_unseat-test")).state.messages == 10
        with pytest.raises(Unavailable, match="trimmed past the snapshot"):
            async with follow_from(bus, SnapshotPointer("e", 0, 28, "s32")):
                pass


async def test_a_slow_reader_queues_little_and_one_that_falls_far_behind_gives_up(nats, monkeypatch):
    monkeypatch.setattr(consumer, "_BATCH", 10)
    monkeypatch.setattr(inbox, "MOST_BEHIND", 100)
    async with jetstream.connect(nats.url, "test") as bus:
        await bus.publish([("plan.x", b"")] * 300)
        async with bus.read(0) as reader:
            sizes = []
            while sum(sizes) < 300:  # a long way back is no fault at the start
                await bus.bounds()
                sizes.append(len(await reader.receive()))
            assert max(sizes) <= 20
            await bus.publish([("plan.x", b"")] * 300)
            with pytest.raises(Unavailable, match="more than 100 messages behind"):
                for _ in range(30):
                    await reader.receive()


async def test_a_scan_passes_a_gap_takes_a_time_and_ends_where_the_stream_did(nats, monkeypatch):
    monkeypatch.setattr(consumer, "_BATCH", 10)
    async with jetstream.connect(nats.url, "test") as bus:
        assert (await bus.sequence_before(0), await bus.last_written()) == (0, 0)
        await bus.publish([("event.pod.added.x", b""), ("plan.x", b"")] * 50)
        between = time.time()
        found = []
        await bus.client.jetstream().delete_msg("unseat-test-log", 7)
        async for entries in bus.scan(4):
            found += [each.sequence for each in entries]
            await bus.publish([("event.pod.added.x", b"")])
        assert found == [5, 6, *range(8, 101)]
        assert (await bus.sequence_before(0), await bus.sequence_before(between)) == (0, 100)


async def test_an_odd_subject_or_an_oversized_event_holds_up_nothing(nats):
    async with jetstream.connect(nats.url, "test") as bus, bus.read(0) as reader:
        await bus.publish([("event.pod.added.x", b"x" * 2**21), ("plan.a *>\r\n..", b"p")])
        assert await reader.receive() == [(1, "plan.a_____._._", b"p")]


async def test_three_replicas_outlast_the_leading_server(processes):
    servers = nats_cluster(processes, programs.nats_server())
    url = ",".join(server.url for server in servers)

    async def persistently(work):
        give_up = time.monotonic() + 90
        while (left := give_up - time.monotonic()) > 0:
            try:
                with anyio.move_on_after(0.5 + (90 - left) / 8):  # an election swallows requests
                    async with jetstream.connect(url, "test", storage=Storage(replicas=3)) as bus:
                        return await work(bus)
            except Unavailable:
                await anyio.sleep(0.1)
        raise TimeoutError

    async def write(bus):
        await bus.set_record("move.a", b"m")
        await bus.add_snapshot("s", b"snapshot")
        await bus.publish([("decision.evict.x", b"d"), ("plan.x", b"before")])
        return (await bus.client.jetstream().stream_info("unseat-test-log")).cluster.leader

    async def read(bus):
        _, newest = await bus.bounds()
        async with bus.read(0) as reader:
            await bus.publish([("plan.x", b"after")])
            entries = []
            while len(entries) <= newest:
                entries += await reader.receive()
        decisions = {each.data async for part in bus.scan(0, "decisions") for each in part}
        return entries[0].data, entries[-1].data, decisions, await bus.records("move"), await bus.snapshot("s")

    leader = await persistently(write)
    next(server for server in servers if leader == f"nats-{server.port}").kill(lose_storage=True)
    async with jetstream.connect(url, "test", storage=None) as reader:  # as `audit --durable`, which tries only once
        await reader.set_bookmark("siem", "1")
        assert await reader.bookmark("siem") == "1"
    assert await persistently(read) == (b"before", b"after", {b"d"}, {"a": b"m"}, b"snapshot")


async def test_a_store_that_interrupted_uploads_have_filled_takes_a_snapshot_again(processes):
    server = NatsServer(processes, programs.nats_server(), "jetstream {max_file_store: 10MB}")
    async with jetstream.connect(server.url, "test") as bus:
        admin = bus.client.jetstream()
        with pytest.raises(nats_py.errors.Error, match="insufficient resources"):
            for _ in range(100):
                await admin.publish("$O.unseat-test.C.interrupted", bytes(200_000))
        with suppress(Unavailable):  # before 2.9.15, NATS counts purged bytes until it restarts
            await bus.add_snapshot("first", bytes(500_000))
        assert (await admin.stream_info("OBJ_unseat-test")).state.bytes < 600_000
    server.kill()
    server.start()
    async with jetstream.connect(server.url, "test") as bus:
        admin = bus.client.jetstream()
        await bus.add_snapshot("new", bytes(500_000))
        assert (await bus.has_snapshot("new"), await bus.has_snapshot("other")) == (True, False)
        await admin.purge_stream("OBJ_unseat-test", keep=2)
        assert not await bus.has_snapshot("new")
