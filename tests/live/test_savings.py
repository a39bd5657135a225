"""What packing saved, as the commands and the metrics report it."""

import json
import time

import anyio
import pytest
from msgspec.structs import replace

from tests.live.test_bus_access import as_user
from tests.live.test_utilization import fill
from tests.support.build import HIGH, HIGH_CPU, HOLDS
from tests.support.recording import Recording, users
from unseat.base.wellknown import PRICE
from unseat.bus import jetstream
from unseat.protocol.messages import encode
from unseat.protocol.status import EvictorStatus
from unseat_evictor.adapters.storage import Storage, load_records
from unseat_evictor.core.journal import Journal
from unseat_evictor.state.context import Context
from unseat_evictor.state.records import Eviction, Records
from unseat_evictor.state.savings import EmptiedNode, PoolRecord
from unseat_lab import programs
from unseat_lab.nats import NatsServer
from unseat_lab.processes import wait_for

DAY = 86400


def test_a_weeks_saving_is_stored_and_read_under_each_users_permissions(processes, capsys, monkeypatch):
    recording = Recording(NatsServer(processes, programs.nats_server(), users("default")), capsys)
    now, records = time.time(), Records()
    node = EmptiedNode("a1", "u1", "pool=a", 9, 0.5, "EUR", False, now - 10 * DAY, evictions=4, emptied=now - 10 * DAY)
    records.emptied.put(replace(node, removed=now - 9 * DAY))
    records.emptied.put(replace(node, node="a2", uid="u2", removed=now - 9 * DAY, regrown=now - 8 * DAY))
    recent = replace(node, node="a3", uid="u3", estimated=True, emptied=now - 3 * DAY)
    records.emptied.put(replace(recent, removed=now - 2 * DAY, regrown=now - DAY))
    records.pools.put(PoolRecord("pool=a", 8, now, now, 8, 8))
    records.evictions.put(Eviction("uid", "a1", "shop", now))

    async def store_and_load():
        async with as_user(recording.server, "watcher")(), as_user(recording.server, "evictor")() as bus:
            storage, journal = Storage(bus, lambda: True), Journal(Context(None, None, now, records), "connection")
            journal.compare(await storage.read(*journal.flush()))
            await storage.store(*journal.flush())
            return await load_records(bus)

    assert [table.rows for table in anyio.run(store_and_load).tables] == [table.rows for table in records.tables]
    monkeypatch.setenv("UNSEAT_NATS_PASSWORD", "auditor-secret")
    week = ("audit", "--nats-user=auditor", "--summary", "--since", "7d")
    report = json.loads(recording.run(*week, "-o", "json"))
    assert {each["node"]: each["saved"] for each in report["emptiedNodes"]} == pytest.approx({"a1": 84, "a3": 12}, 1e-3)
    text = " ".join(recording.run(*week).split())
    assert "1 node, by 4 evictions. Removed: 1." in text and ": 96.00 EUR (estimated prices). A node's price" in text
    assert "Saving now: 0.50 EUR an hour, or 365.00 EUR a month, by 1 freed node" in text and not recording.err
    assert "84.00 EUR. " in " ".join(recording.run(*week, "--node", "a1").split())
    assert "EUR" not in recording.run(*week, "-n", "shop")
    assert recording.run("audit", "--nats-user=auditor", "-o", "json") == ""

    async def stop_the_evictor_a_day_ago():
        async with as_user(recording.server, "evictor")() as bus:
            await bus.set_record("status.evictor", encode(EvictorStatus(now - DAY, "e1", "hash")))

    anyio.run(stop_the_evictor_a_day_ago)
    text = " ".join(recording.run(*week).split())
    assert "No evictor has been at work since" in text and "Saving now" not in text and ": 84.00 EUR (est" in text


def test_a_removed_node_counts_once_under_a_new_leader_until_its_pool_grows_back(site, nats, capsys):
    async def status():
        async with jetstream.connect(nats.url, site.name) as bus:
            return json.loads(await bus.record("status.evictor") or "{}")

    def savings():
        return anyio.run(status).get("savings") or {}

    site.nodes("a2", labels={PRICE: "3"})
    site.deploy("small", 2, cpu="200m")
    site.nodes("a1", labels={PRICE: "2"})
    fill(site, "a1", "2")
    fleet = site.start({HIGH: HIGH_CPU}, nats, settings=HOLDS)
    wait_for("the node to be empty", lambda: savings().get("waiting") == 1)
    stopped = fleet.running.pop("evictor")
    stopped.terminate()
    stopped.wait(30)
    site.client.call("DELETE", "/api/v1/nodes/a2")
    fleet.start("evictor")
    wait_for("the removal", lambda: savings().get("freed") == 1)
    metrics = fleet.get("evictor", "/metrics")[1]
    assert 'unseat_saving_per_hour{currency="USD",estimated="false"} 3.0' in metrics
    text = " ".join(Recording(nats, capsys).run("status", "--cluster", site.name).split())
    assert "Cost now: 2.00 USD an hour" in text and "1 node, by 2 evictions. Removed: 1." in text
    site.nodes("a3")
    wait_for("the saving to end", lambda: savings()["freed"] == 0)
    assert savings()["saved"] > 0
