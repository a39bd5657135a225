"""A history on NATS, written by hand, and the commands that read it."""

import json
import time
from pathlib import Path

import anyio

from unseat.bus import jetstream, send
from unseat.protocol.messages import Decision, Event, SnapshotPointer
from unseat.runtime import snapshots
from unseat_cli.main import main

PERMISSIONS = Path(__file__).parents[2] / "deploy/helm/unseat/files/nats-permissions.conf"
ROLES = ("watcher", "planner", "evictor", "auditor")


def users(cluster):
    """A server's configuration, in which each user's password is `<user>-secret`."""
    rows = ", ".join(f"{{user: {role}, password: {role}-secret, permissions: ${role.upper()}}}" for role in ROLES)
    return f"{PERMISSIONS.read_text().replace('CLUSTER', cluster)}\nauthorization {{users: [{rows}]}}"


def decision(pod, verdict="evict", when=None, workload="Deployment/web", node="a1", reason="taint", **more):
    fields = {"uid": pod, "profile": "main", "strategy": "RemovePodsViolatingNodeTaints", "detail": "why"} | more
    when = time.time() if when is None else when
    return Decision(time=when, verdict=verdict, pod=pod, node=node, workload=workload, reason=reason, **fields)


class Recording:
    def __init__(self, server, capsys):
        self.server, self._capsys = server, capsys
        self.epoch, self.serial = "first", 0

    def on_bus(self, work):
        async def run():
            async with jetstream.connect(self.server.url, "default") as bus:
                return await work(bus)

        return anyio.run(run)

    def send(self, *messages):
        self.on_bus(lambda bus: send(bus, messages))

    def event(self, item, what="changed", when=None):
        self.serial += 1
        self.send(Event(self.epoch, self.serial, when or time.time(), what, item))

    def snapshot(self, cluster):
        async def store(bus):
            _, sequence = await bus.bounds()
            pointer = SnapshotPointer(self.epoch, self.serial, sequence, f"{self.epoch}-{sequence}")
            await snapshots.store(bus, pointer, list(cluster.objects()))

        self.on_bus(store)

    def run(self, *argv, code=0):
        """Returns what was printed, and keeps the warnings in `err`."""
        try:
            ended = main([*map(str, argv), "--nats-url", self.server.url])
        except SystemExit as stop:
            ended = stop.code
        out, self.err = self._capsys.readouterr()
        assert ended == code, self.err
        return out

    def audit(self, *flags):
        return [json.loads(line)["pod"] for line in self.run("audit", "-o", "json", *flags).splitlines()]
