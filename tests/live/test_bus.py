"""The same behaviour from both buses."""

from functools import partial

import anyio
import pytest

from unseat.base.errors import Unavailable
from unseat.bus import jetstream
from unseat.bus.memory import MemoryBus
from unseat_lab.processes import free_port

pytestmark = pytest.mark.anyio


@pytest.fixture(params=["memory", "jetstream"])
def connect(request):
    if request.param == "memory":
        return MemoryBus().connect
    return partial(jetstream.connect, request.getfixturevalue("nats").url, "test")


async def take(reader, count):
    entries = []
    while len(entries) < count:
        entries += await reader.receive()
    return entries


async def test_a_reader_gets_what_is_stored_and_then_what_is_new_in_order(connect):
    messages = [(f"event.pod.added.ns{i % 3}", str(i).encode()) for i in range(1500)]
    async with connect() as writer, connect() as bus:
        assert await bus.bounds() == (0, 0)
        await writer.publish(messages[:10])
        async with bus.read(after=4) as reader:
            await writer.publish(messages[10:])
            assert await take(reader, 1496) == [(i + 1, *messages[i]) for i in range(4, 1500)]
        assert await bus.bounds() == (1, 1500)


async def test_decisions_have_a_stream_of_their_own(connect):
    async with connect() as bus, bus.read(0) as log, bus.read(0, "decisions") as decisions:
        await bus.publish([("decision.evict.shop", b"d"), ("plan.PodLifeTime", b"p"), ("control.Plans", b"c")])
        assert await take(log, 2) == [(1, "plan.PodLifeTime", b"p"), (2, "control.Plans", b"c")]
        assert await take(decisions, 1) == [(1, "decision.evict.shop", b"d")]


async def test_a_cancelled_receive_loses_nothing(connect):
    async with connect() as bus, bus.read(0) as reader:
        with anyio.move_on_after(0):
            await reader.receive()
        await bus.publish([("plan.x", b"1")])
        assert await reader.receive() == [(1, "plan.x", b"1")]


async def test_stray_messages_in_its_inboxes_do_not_end_a_connection(nats):
    async with jetstream.connect(nats.url, "test") as bus, bus.read(0) as reader:
        inboxes = [each.subject.replace(">", "stray") for each in bus.client._subs.values()]
        assert len(inboxes) == 2  # for replies, and for the reader
        for inbox in inboxes:
            await bus.client.publish(inbox, b"?", reply="no.sequence")
        await bus.client.flush()
        await bus.publish([("plan.x", b"1")])
        assert await reader.receive() == [(1, "plan.x", b"1")]


async def test_records_are_set_listed_by_group_and_deleted(connect):
    async with connect() as bus:
        assert (await bus.record("move.a"), await bus.records("move")) == (None, {})
        for key, value in (("move.a", b"1"), ("move.b", b"2"), ("debt.a", b"3"), ("move.a", b"4"), ("move.b", None)):
            await bus.set_record(key, value)
    async with connect() as bus:
        assert await bus.records("move") == {"a": b"4"}
        assert (await bus.record("debt.a"), await bus.record("move.b")) == (b"3", None)


async def test_the_last_two_snapshots_are_kept(connect):
    large = bytes(range(256)) * 12_000
    async with connect() as bus:
        for name, data in (("z", b"1"), ("m", b"2"), ("a", large)):
            await bus.add_snapshot(name, data)
        assert (await bus.snapshot("m"), await bus.snapshot("a")) == (b"2", large)
        with pytest.raises(Unavailable):
            await bus.snapshot("z")


async def test_the_in_process_bus_reports_a_gap():
    async with MemoryBus(keep=2).connect() as bus:
        await bus.publish([("plan.x", b"")] * 5)
        async with bus.read(1) as reader:
            with pytest.raises(Unavailable, match="jumps from 1 to 4"):
                await reader.receive()


async def test_jetstream_reports_a_gap_a_deleted_stream_and_a_lost_connection(nats):
    async with jetstream.connect(nats.url, "test") as bus:
        admin = bus.client.jetstream()
        await bus.publish([("plan.x", b"")] * 5)
        await admin.purge_stream("unseat-test-log", keep=2)
        async with bus.read(1) as reader:
            with pytest.raises(Unavailable, match="jumps from 1 to 4"):
                await reader.receive()
        async with bus.read(5) as reader:
            await admin.delete_stream("unseat-test-log")
            with pytest.raises(Unavailable, match=r"consumer deleted|not found"):
                await reader.receive()
        async with bus.read(0, "decisions") as reader:
            nats.kill()
            with pytest.raises(Unavailable, match=nats.url):
                await reader.receive()


async def test_an_unreachable_server_is_named_without_its_password():
    port = free_port()
    with pytest.raises(Unavailable, match=f"NATS at nats://127.0.0.1:{port}: ") as error:
        async with jetstream.connect(f"nats://user:hunter2@127.0.0.1:{port}", "test"):
            pass
    assert "hunter2" not in str(error.value)
