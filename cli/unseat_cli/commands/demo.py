"""`unseat demo`: cordon a node of a real control plane, and show what crosses the bus."""

import logging
import signal
import time
from argparse import Namespace
from collections import Counter
from contextlib import AsyncExitStack
from functools import partial

import anyio
from anyio.abc import TaskStatus
from anyio.to_thread import run_sync
from msgspec.json import Decoder

from unseat.bus import Bus, Connect, Stream, jetstream
from unseat.bus.memory import MemoryBus
from unseat.errors import Unavailable
from unseat.messages import Decision, Event, LogMessage, Plan, decode
from unseat.model import Node, Pod
from unseat.policy.load import load_document
from unseat.policy.rules import Policy
from unseat.runtime.logs import start_logging
from unseat_cli.commands.services.start import assemble
from unseat_cli.flags.commands import build_parser
from unseat_cli.lab import manifests, programs
from unseat_cli.lab.control_plane import ControlPlane
from unseat_cli.lab.fleet import SERVICES, Fleet
from unseat_cli.lab.nats import NatsServer
from unseat_cli.lab.processes import Processes, wait_for
from unseat_cli.output.terminal import warn

_NODE = "node-1"
_REPLICAS = {"web": 3, "api": 2, "cache": 1}
_POLICY = manifests.policy(
    {"DefaultEvictor": {"minReplicas": 2}, "RemovePodsViolatingNodeTaints": {}},
    unseat={"settle": "0s", "maxUnavailablePerWorkload": "100%"},
)


def run(_: Namespace) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    nats = programs.nats_server()
    with Processes() as processes:
        print("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback.", flush=True)
        lab = ControlPlane(processes)
        _populate(lab)
        url = NatsServer(processes, nats).url if nats else None
        anyio.run(_show, lab, Fleet(processes, lab.kubeconfig, url, _POLICY), url)
        for app in _REPLICAS:
            nodes = Counter(pod["spec"]["nodeName"] for pod in lab.kubelet.ready(app))
            print(f"  {app}: {', '.join(f'{count} on {name}' for name, count in sorted(nodes.items()))}")


def _populate(lab: ControlPlane) -> None:
    lab.client.create(manifests.node(_NODE), manifests.budget("web", maxUnavailable=1))
    lab.client.create(*(manifests.workload(app, replicas) for app, replicas in _REPLICAS.items()))
    wait_for("the pods", lambda: all(len(lab.kubelet.ready(app)) == count for app, count in _REPLICAS.items()))
    lab.client.create(manifests.node("node-2"), manifests.node("node-3"))
    lab.kubelet.start_seconds = 1
    print(f"{_NODE} runs web (3 pods, a PDB that allows 1), api (2) and cache (1). The policy has minReplicas: 2.")


async def _show(lab: ControlPlane, fleet: Fleet, nats_url: str | None) -> None:
    connect: Connect = partial(jetstream.connect, nats_url, fleet.cluster) if nats_url else MemoryBus().connect
    async with AsyncExitStack() as stack, anyio.create_task_group() as tasks:
        if nats_url:
            print("Starting NATS, and the watcher, planner and evictor as three processes.", flush=True)
            for name in SERVICES:
                fleet.start(name)
            await run_sync(fleet.wait_until_ready)
        else:
            print(f"Using the in-process bus. For the real one, {programs.NATS_HINT}.", flush=True)
            start_logging(logging.ERROR)
            files = (f"--policy-config-file={fleet.policy_file}", f"--kubeconfig={lab.kubeconfig}")
            flags = build_parser().parse_args(["run", *files])
            flags.nats_url = None
            services = await assemble(flags, Policy(load_document(str(fleet.policy_file), warn)), connect, stack)
            for service in services:
                tasks.start_soon(service.run)
            await run_sync(wait_for, "the services", lambda: not any(service.not_ready() for service in services))
        narrator = _Narrator(await stack.enter_async_context(connect()))
        await tasks.start(narrator.tap, "log")
        await tasks.start(narrator.tap, "decisions")
        print(f"\nCordoning {_NODE}. Times are counted from here.\n", flush=True)
        narrator.began = time.time()
        await run_sync(partial(lab.client.change_node, _NODE, unschedulable=True))
        with anyio.move_on_after(60) as patience:
            await narrator.finished.wait()
        tasks.cancel_scope.cancel()
    if patience.cancelled_caught:
        raise Unavailable("the pods did not all move within a minute")
    print(f"\nThe first eviction was accepted {narrator.first_eviction * 1000:.0f} ms after the cordon was sent. Now:")


class _Narrator:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._said: set[tuple[str, str]] = set()
        self._to_move = _REPLICAS["web"] + _REPLICAS["api"]
        self.began = self.first_eviction = 0.0
        self.finished = anyio.Event()

    async def tap(self, stream: Stream, task_status: TaskStatus[None]) -> None:
        decoder: Decoder[LogMessage | Decision] = Decoder(LogMessage | Decision)
        async with self._bus.read((await self._bus.bounds(stream))[1], stream) as reader:
            task_status.started()
            while True:
                for entry in await reader.receive():
                    self._tell(decode(entry.data, decoder))

    def _tell(self, message: LogMessage | Decision) -> None:
        match message:
            case Event(object=Node() as node, what="cordoned"):
                self._say("watcher", "event", f"{node.name} is cordoned")
            case Event(object=Pod() as pod):
                state = (
                    "terminating" if pod.terminating else "ready" if pod.ready else "bound" if pod.node else "pending"
                )
                where = f" on {pod.node}" if pod.node else ""
                self._say("watcher", "event", f"{pod.name} is {'gone' if message.what == 'removed' else state + where}")
            case Plan():
                for finding in message.findings:
                    if finding.verdict == "evict":
                        self._say("planner", "intent", f"{finding.pod.partition('/')[2]}: {finding.detail}")
            case Decision():
                self._say("evictor", message.verdict, f"{message.pod.partition('/')[2]}: {message.detail}")
                if message.verdict == "evict":
                    self.first_eviction = self.first_eviction or message.time - self.began
                self._to_move -= message.verdict == "moved"
                if not self._to_move:
                    self.finished.set()

    def _say(self, service: str, what: str, text: str) -> None:
        if (what, text) not in self._said:
            self._said.add((what, text))
            print(f"{(time.time() - self.began) * 1000:6.0f} ms  {service:7}  {what:6}  {text}", flush=True)
