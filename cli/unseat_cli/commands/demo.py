"""`unseat demo`: drain a node of a real control plane, empty two more, and show what crosses the bus."""

import logging
import signal
from argparse import Namespace
from collections import Counter
from contextlib import AsyncExitStack
from functools import partial

import anyio
from anyio.to_thread import run_sync

from unseat.base.errors import Unavailable
from unseat.bus import Connect, jetstream
from unseat.bus.memory import MemoryBus
from unseat.policy.load import load_policy
from unseat.runtime.logs import start_logging
from unseat_cli.commands.services.start import Process
from unseat_cli.flags.commands import build_parser
from unseat_cli.output.terminal import warn
from unseat_lab import manifests, programs
from unseat_lab.control_plane import ControlPlane
from unseat_lab.fleet import SERVICES, Fleet
from unseat_lab.kubelet import is_ready
from unseat_lab.narrator import Narrator
from unseat_lab.nats import NatsServer
from unseat_lab.processes import Processes, wait_for
from unseat_lab.webhook import register_webhook

_NODE = "node-1"
_REPLICAS = {"web": 3, "api": 2, "cache": 1}
_POLICY = manifests.policy(
    {
        "DefaultEvictor": {"minReplicas": 2},
        "RemovePodsViolatingNodeTaints": {},
        "HighNodeUtilization": {"thresholds": {"cpu": 10}},
    },
    unseat={"settle": "0s", "balanceSettle": "0s", "maxUnavailablePerWorkload": "100%", "steering": True},
)
_DAYTIME_NODES = ("node-4", "node-5")


def run(_: Namespace) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    nats = programs.nats_server()
    with Processes() as processes:
        print("Starting etcd, kube-apiserver, kube-controller-manager and kube-scheduler on loopback.", flush=True)
        lab = ControlPlane(processes)
        _populate(lab)
        url = NatsServer(processes, nats).url if nats else None
        anyio.run(_show, lab, Fleet(processes, lab.kubeconfig, url, _POLICY), url)


def _ready_by_node(lab: ControlPlane, app: str) -> Counter[str]:
    """Asks the API server, since the lab's own watch may be behind what the bus has shown."""
    pods = lab.client.items(f"/api/v1/namespaces/default/pods?labelSelector=app={app}")
    return Counter(pod["spec"]["nodeName"] for pod in pods if is_ready(pod))


def _print_pods(lab: ControlPlane, *apps: str) -> None:
    for app in apps:
        nodes = _ready_by_node(lab, app)
        print(f"  {app}: {', '.join(f'{count} on {name}' for name, count in sorted(nodes.items()))}")


def _populate(lab: ControlPlane) -> None:
    lab.client.create(manifests.node(_NODE), manifests.budget("web", maxUnavailable=1))
    lab.client.create(*(manifests.workload(app, replicas, cpu="500m") for app, replicas in _REPLICAS.items()))
    wait_for("the pods", lambda: all(len(lab.kubelet.ready(app)) == count for app, count in _REPLICAS.items()))
    lab.client.create(manifests.node("node-2"), manifests.node("node-3"))
    lab.kubelet.start_seconds = 1
    print(f"{_NODE} runs web (3 pods, a PDB that allows 1), api (2) and cache (1). The policy has minReplicas: 2.")


async def _show(lab: ControlPlane, fleet: Fleet, nats_url: str | None) -> None:
    connect: Connect = partial(jetstream.connect, nats_url, fleet.cluster) if nats_url else MemoryBus().connect
    webhook = register_webhook(lab.client, fleet.processes.folder)
    async with AsyncExitStack() as stack, anyio.create_task_group() as tasks:
        if nats_url:
            print("Starting NATS, and the watcher, planner and evictor as three processes.", flush=True)
            for name in SERVICES:
                fleet.start(name, *(webhook if name == "evictor" else ()))
            await run_sync(fleet.wait_until_ready)
        else:
            print(f"Using the in-process bus. For the real one, {programs.NATS_HINT}.", flush=True)
            start_logging(logging.ERROR)
            files = (f"--policy-config-file={fleet.policy_file}", f"--kubeconfig={lab.kubeconfig}")
            flags = build_parser().parse_args(["run", *files, *webhook])
            flags.nats_url = None
            process = await Process(flags, connect).assemble(load_policy(str(fleet.policy_file), warn), stack)
            services = process.services
            for service in services:
                tasks.start_soon(service.run)
            await run_sync(wait_for, "the services", lambda: not any(service.not_ready() for service in services))
        narrator = Narrator(await stack.enter_async_context(connect()))
        await tasks.start(narrator.tap, "log")
        await tasks.start(narrator.tap, "decisions")
        finished = await _drain(lab, narrator) and await _consolidate(lab, narrator)
        tasks.cancel_scope.cancel()
    if not finished:
        raise Unavailable("the pods did not all move within a minute")


async def _drain(lab: ControlPlane, narrator: Narrator) -> bool:
    print(f"\nCordoning {_NODE}. Times are counted from here.\n", flush=True)
    cordon = partial(lab.client.change_node, _NODE, unschedulable=True)
    if not await narrator.follow(cordon, moves=_REPLICAS["web"] + _REPLICAS["api"]):
        return False
    print(f"\nThe first eviction was accepted {narrator.first_eviction * 1000:.0f} ms after the cordon was sent. Now:")
    _print_pods(lab, *_REPLICAS)
    return True


async def _consolidate(lab: ControlPlane, narrator: Narrator) -> bool:
    await run_sync(_add_daytime_nodes, lab)
    print(f"\n{' and '.join(_DAYTIME_NODES)} were added for the day's peak, and each also runs a small pod of queue.")
    print("Scaling peak to zero. The scheduler would put queue back on the emptiest nodes, so it is steered.\n")
    scale = partial(lab.client.call, "PATCH", "/apis/apps/v1/namespaces/default/deployments/peak")
    if not await narrator.follow(partial(scale, {"spec": {"replicas": 0}}), moves=len(_DAYTIME_NODES)):
        return False
    in_use = set(_ready_by_node(lab, "queue"))
    print(f"\nEmpty, for an autoscaler to remove: {', '.join(sorted(set(_DAYTIME_NODES) - in_use))}. Now:")
    _print_pods(lab, "queue")
    return True


def _add_daytime_nodes(lab: ControlPlane) -> None:
    """The scheduler prefers the emptiest nodes, so each gets one pod of `peak`, and then one of `queue`."""
    count = len(_DAYTIME_NODES)
    lab.client.create(*map(manifests.node, _DAYTIME_NODES))
    lab.client.create(manifests.workload("peak", count, cpu="500m"))
    wait_for("peak", lambda: len(lab.kubelet.ready("peak")) == count)
    lab.client.create(manifests.workload("queue", count))
    wait_for("queue", lambda: len(lab.kubelet.ready("queue")) == count)
