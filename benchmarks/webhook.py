"""The webhooks' latency over TLS, seen from another process: `python -m benchmarks.webhook [SECONDS]`."""

import json
import multiprocessing
import ssl
import statistics
import sys
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from http.client import HTTPSConnection
from itertools import cycle, islice
from pathlib import Path

import anyio
import msgspec
from msgspec.structs import replace

from benchmarks.population import Population
from benchmarks.report import figure, heading
from tests.support import build
from unseat.bus import jetstream, send
from unseat.bus.memory import MemoryBus
from unseat.cluster.state import Cluster
from unseat.decode import KINDS
from unseat.model import Deployment, OwnerRef, Pod
from unseat.protocol.messages import Cause, EvictionAnswered, EvictionAsked, Move, MovesChanged, SteeringPhase
from unseat.runtime import memory
from unseat.runtime.certificates import self_signed
from unseat.runtime.endpoints import Https
from unseat.runtime.reading import read_log_entry
from unseat_evictor.adapters.webhook import Webhook
from unseat_evictor.core.core import Core
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.records import Records
from unseat_lab import programs
from unseat_lab.nats import NatsServer
from unseat_lab.processes import Processes, free_port, is_listening, wait_for

PODS_A_SECOND = 200
OPEN_MOVES = 100


def review(pod):
    """As the API server sends it for a ReplicaSet's new pod, which has no name, node or status yet."""
    meta = {key: pod["metadata"][key] for key in ("namespace", "labels", "ownerReferences")}
    spec = {key: value for key, value in pod["spec"].items() if key != "nodeName"}
    managed = {"manager": "kube-controller-manager", "operation": "Update", "fieldsV1": fields_of({"spec": spec})}
    meta |= {"generateName": f"{meta['ownerReferences'][0]['name']}-", "managedFields": [managed]}
    request = {
        "uid": pod["metadata"]["uid"],
        "kind": {"group": "", "version": "v1", "kind": "Pod"},
        "resource": {"group": "", "version": "v1", "resource": "pods"},
        "namespace": meta["namespace"],
        "operation": "CREATE",
        "userInfo": {"username": "system:serviceaccount:kube-system:replicaset-controller"},
        "object": {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec, "status": {}},
        "oldObject": None,
        "dryRun": False,
    }
    return json.dumps({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "request": request}).encode()


def fields_of(value):
    """About the shape and size of managedFields, which are much of a real request."""
    if isinstance(value, list):
        return {f"k:{index}": fields_of(each) for index, each in enumerate(value)}
    return {f"f:{key}": fields_of(each) for key, each in value.items()} if isinstance(value, dict) else {}


def move_of(owner):
    pod = Pod(uid=f"of-{owner}", name="old", namespace="shop", owner=OwnerRef(kind="ReplicaSet", name="web", uid=owner))
    return Move(pod, "", Cause("", "", ""), "", "", 0, target="worker-1", steering=SteeringPhase.EXPECTED)


def serve_steering(port, files, owners):
    """A standby replica's webhook, which hears of the open moves every second."""

    async def both():
        bus, moves = MemoryBus(), MovesChanged("leader", tuple(map(move_of, owners)))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(Webhook(Https(("127.0.0.1", port), files), bus.connect, "default").run)
            tasks.start_soon(memory.keep_tidy)
            while True:
                await send(bus, [moves])
                await anyio.sleep(1)

    run(both)


def run(work):
    memory.prepare()
    anyio.run(work, backend_options={"use_uvloop": True})


def leader_of(population):
    """An evictor's core on the population, in which each ReplicaSet has a Deployment."""
    lines = ((kind, line) for kind in population.kinds for line in population.lines(kind))
    cluster = Cluster(KINDS[kind].decode(msgspec.json.decode(line)) for kind, line in lines)
    for owner in list(cluster.owners.values()):
        deployment = OwnerRef("Deployment", owner.name, f"of-{owner.uid}")
        cluster.apply(Deployment(deployment.uid, deployment.name, owner.namespace))
        cluster.apply(replace(owner, controller=deployment))
    policy = build.policy({build.TAINTS: {}}, {"surge": True, "surgeOnEviction": True})
    core = Core(EvictorConfig(policy, 300), Records(), time.time())
    core.connect(cluster, "", 0, "leader")
    return lambda asked: core.answer(asked, time.time())


def serve_evictions(port, files, nats_url, population=None):
    """A replica's webhook on NATS. With a population it leads, and also answers the other's questions."""

    async def answer_standby(answer):
        async with connect() as bus, bus.read((await bus.bounds())[1]) as reader, anyio.create_task_group() as tasks:
            while True:
                for entry in await reader.receive():
                    if isinstance(asked := read_log_entry(entry.subject, entry.data), EvictionAsked):
                        tasks.start_soon(send, bus, [EvictionAnswered(asked.token, answer(asked))])

    async def work():
        webhook, answer = (
            Webhook(Https(("127.0.0.1", port), files), connect, "default"),
            population and leader_of(population),
        )
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(webhook.run)
            tasks.start_soon(memory.keep_tidy)
            if answer:
                with webhook.relay.answered_by(answer):
                    await answer_standby(answer)

    connect = partial(jetstream.connect, nats_url, "default")
    run(work)


@contextmanager
def served(serve, files, *args):
    """A connection to a webhook that runs in a process of its own."""
    port = free_port()
    server = multiprocessing.get_context("spawn").Process(target=serve, args=(port, files, *args), daemon=True)
    server.start()
    try:
        wait_for("the webhook", lambda: is_listening(port))
        yield HTTPSConnection("127.0.0.1", port, context=ssl.create_default_context(cafile=files[0]), timeout=10)
    finally:
        server.kill()
        server.join()


def post(connection, path, body):
    connection.request("POST", path, body, {"Content-Type": "application/json"})
    return json.loads(connection.getresponse().read())["response"]


def is_gated(connection, body):
    return "patch" in post(connection, "/steer", body)


def is_denied(connection, body):
    return not post(connection, "/evict", body)["allowed"]


def eviction_of(pod):
    return json.dumps(build.eviction_review("{namespace}/{name}".format(**pod["metadata"]))).encode()


def measure(ask, bodies, seconds, affected):
    """Each time counts from when the request was due, so one slow answer also shows in those that it delays."""
    times, count, began = [], 0, time.perf_counter()
    for number, body in enumerate(islice(cycle(bodies), max(2, round(seconds * PODS_A_SECOND)))):
        due = began + number / PODS_A_SECOND
        time.sleep(max(0, due - time.perf_counter()))
        count += ask(body)
        times.append(time.perf_counter() - due)
    figure(f"requests, and those that were {affected}", f"{len(times):,}", f"{count:,}")
    figure("mean size of a request", f"{statistics.mean(map(len, bodies)) / 1000:.1f} KB")
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    figure("median, 99th percentile, most", *(f"{each * 1000:.2f} ms" for each in (cuts[49], cuts[98], max(times))))


def time_steering(population, files, seconds):
    pods = population.some_pods(2000)
    owners = list(dict.fromkeys(pod["metadata"]["ownerReferences"][0]["uid"] for pod in pods))[:OPEN_MOVES]
    bodies = list(map(review, pods))
    with served(serve_steering, files, owners) as connection:
        wait_for("the moves to be heard", lambda: is_gated(connection, bodies[0]))
        heading(f"/steer over one TLS connection, at {PODS_A_SECOND} pods a second with {len(owners)} open moves")
        measure(partial(is_gated, connection), bodies, seconds, "gated")


def time_evictions(population, files, seconds):
    """Whole workloads are asked for, so that the last pod of each is denied."""
    lone, *bodies = (eviction_of(json.loads(line)) for line in population.lines("Pod"))
    with Processes() as processes:
        url = NatsServer(processes, programs.nats_server()).url
        with served(serve_evictions, files, url, population) as leader, served(serve_evictions, files, url) as standby:
            for name, connection in (("the leader", leader), ("a standby, over NATS", standby)):
                wait_for("a denial", partial(is_denied, connection, lone))
                heading(f"/evict at {name}: {PODS_A_SECOND} evictions a second on {population}")
                measure(partial(is_denied, connection), bodies, seconds, "denied")


def main(seconds=15):
    with tempfile.TemporaryDirectory(prefix="unseat-webhook-") as folder:
        population, files = Population(Path(folder, "cluster"), 300), (f"{folder}/tls.crt", f"{folder}/tls.key")
        for path, content in zip(files, self_signed(), strict=True):
            Path(path).write_bytes(content)
        time_steering(population, files, seconds)
        time_evictions(population, files, seconds)


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
