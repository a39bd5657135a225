"""A NATS that is full, limited or hung."""

import socket
import subprocess
from pathlib import Path

import anyio
import pytest

from tests.support.recording import Recording, decision, users
from unseat.base.errors import Unavailable
from unseat.bus import Usage, jetstream, send
from unseat.bus.settings import Access, Storage
from unseat.runtime.certificates import self_signed
from unseat_cli.readers.store import shortfall, store_sentences
from unseat_lab import programs
from unseat_lab.nats import NatsServer

HOUR, WEEK, GIB = 3600, 7 * 86400, 2**30


@pytest.fixture
def serve(processes, capsys):
    return lambda config: Recording(NatsServer(processes, programs.nats_server(), config), capsys)


@pytest.mark.anyio
async def test_an_auditor_learns_that_the_store_is_full_until_the_watcher_has_recovered(serve):
    url = serve(f"jetstream {{max_file_store: 2MB}}\n{users('default')}").server.url

    def watcher(**storage):
        return jetstream.connect(url, "default", Access("watcher", "watcher", "watcher-secret"), Storage(**storage))

    async def sentences():
        auditor = Access("reader", "auditor", "auditor-secret")
        async with jetstream.connect(url, "default", auditor, None) as bus, bus.read(0):  # `status` listens too
            return await store_sentences(bus)

    async with watcher():
        assert await sentences() == ["The history holds no events, and no decisions."]
    with pytest.raises(Unavailable, match=r"its store is full \(insufficient resources\)"):
        async with watcher() as bus:
            for _ in range(30):
                await bus.publish([("event.pod.added.x", bytes(100_000))])
    full, extent = await sentences()
    assert full.startswith("NATS's store is full, so nothing is being evicted")
    assert extent.startswith("The history holds events since 20")

    async with watcher(size=500_000) as bus:
        await bus.add_snapshot("after", b"s")
    assert not any("full" in each for each in await sentences())


def test_the_real_horizon_is_named_where_it_falls_short():
    def said(seconds, size, most_bytes=0, most_messages=0):
        return shortfall("events", Usage(0, seconds, 2_000_000, size, most_messages, most_bytes, WEEK))

    assert "about 11h, not 168h, because they are limited to 2,000,000" in said(11 * HOUR, GIB, 0, 2_000_000)
    assert "about 16h, not 168h" in said(HOUR, GIB // 4, 4 * GIB)
    assert "limited to 4.0 GiB. A day of them takes 6.0 GiB" in said(HOUR, GIB // 4, 4 * GIB)
    assert "about 2m, not 168h" in said(90, GIB, GIB)
    assert said(90, GIB // 2, GIB) is None  # too early to tell
    assert said(WEEK, GIB // 2, GIB) is None
    assert said(HOUR, GIB) is None


def test_an_account_that_demands_sizes_and_small_batches(serve):
    recording = serve("""
        jetstream {limits {max_request_batch: 7}}
        accounts {ours {jetstream {max_bytes_required: true}, users: [{user: me, password: x}]}}
        no_auth_user: me""")

    async def write(storage):
        async with jetstream.connect(recording.server.url, "default", storage=storage) as bus:
            await bus.add_snapshot("s", b"s")
            await bus.set_record("move.a", b"m")
            await send(bus, [decision(f"n/{number}") for number in range(50)])

    with pytest.raises(Unavailable, match="max_bytes_required; give --retention-size"):
        anyio.run(write, Storage())
    anyio.run(write, Storage(size=2**24))
    assert recording.audit() == [f"n/{number}" for number in range(50)]


def test_tls_from_the_first_byte(serve, tmp_path, monkeypatch):
    if " v2.9." in subprocess.check_output([programs.nats_server(), "-v"], text=True):
        pytest.skip("NATS has handshake_first since 2.10.4")
    monkeypatch.chdir(tmp_path)
    for name, content in zip(("tls.crt", "tls.key"), self_signed(), strict=True):
        Path(name).write_bytes(content)
    recording = serve(f'tls {{cert_file: "{tmp_path}/tls.crt", key_file: "{tmp_path}/tls.key", handshake_first: true}}')
    recording.run("audit", "--nats-ca", "tls.crt", code=1)
    assert "needs --nats-tls-first" in recording.err
    recording.run("audit", "--nats-ca", "tls.crt", "--nats-tls-first", code=1)
    assert "holds no cluster named 'default'" in recording.err  # so it got in


def test_a_hung_server_is_passed_over_for_the_next(nats, capsys, monkeypatch):
    recording = Recording(nats, capsys)
    recording.send(decision("n/1"))
    monkeypatch.setattr("random.sample", lambda urls, _: urls)
    with socket.create_server(("127.0.0.1", 0)) as hung:
        nats.url = f"nats://127.0.0.1:{hung.getsockname()[1]},{nats.url}"
        assert recording.audit() == ["n/1"]
