"""The steering webhook's latency over TLS, seen from another process: `python -m benchmarks.webhook [SECONDS]`."""

import json
import multiprocessing
import ssl
import statistics
import sys
import tempfile
import time
from http.client import HTTPSConnection
from itertools import cycle, islice
from pathlib import Path

import anyio

from benchmarks.population import Population
from benchmarks.report import figure, heading
from unseat.bus import send
from unseat.bus.memory import MemoryBus
from unseat.model import OwnerRef, Pod
from unseat.protocol.messages import Cause, Move, MovesChanged, SteeringPhase
from unseat.runtime import memory
from unseat.runtime.certificates import self_signed
from unseat.runtime.endpoints import Https
from unseat_evictor.adapters.webhook import Webhook
from unseat_lab.processes import free_port, is_listening, wait_for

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


def serve(port, files, owners):
    """A standby replica's webhook, which hears of the open moves every second."""

    async def both():
        bus, moves = MemoryBus(), MovesChanged("leader", tuple(map(move_of, owners)))
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(Webhook(Https(("127.0.0.1", port), files), bus.connect, "default").run)
            tasks.start_soon(memory.keep_tidy)
            while True:
                await send(bus, [moves])
                await anyio.sleep(1)

    memory.prepare()
    anyio.run(both, backend_options={"use_uvloop": True})


def is_gated(connection, body):
    connection.request("POST", "/steer", body, {"Content-Type": "application/json"})
    return "patch" in json.loads(connection.getresponse().read())["response"]


def measure(connection, bodies, seconds):
    """Each time counts from when the request was due, so one slow answer also shows in those that it delays."""
    times, gated, began = [], 0, time.perf_counter()
    for number, body in enumerate(islice(cycle(bodies), max(2, round(seconds * PODS_A_SECOND)))):
        due = began + number / PODS_A_SECOND
        time.sleep(max(0, due - time.perf_counter()))
        gated += is_gated(connection, body)
        times.append(time.perf_counter() - due)
    return times, gated


def main(seconds=15):
    with tempfile.TemporaryDirectory(prefix="unseat-webhook-") as folder:
        pods = Population(Path(folder, "cluster"), 300).some_pods(2000)
        owners = list(dict.fromkeys(pod["metadata"]["ownerReferences"][0]["uid"] for pod in pods))[:OPEN_MOVES]
        bodies, port, files = list(map(review, pods)), free_port(), (f"{folder}/tls.crt", f"{folder}/tls.key")
        for path, content in zip(files, self_signed(), strict=True):
            Path(path).write_bytes(content)
        server = multiprocessing.get_context("spawn").Process(target=serve, args=(port, files, owners), daemon=True)
        server.start()
        try:
            wait_for("the webhook", lambda: is_listening(port))
            context = ssl.create_default_context(cafile=files[0])
            connection = HTTPSConnection("127.0.0.1", port, context=context, timeout=10)
            wait_for("the moves to be heard", lambda: is_gated(connection, bodies[0]))
            times, gated = measure(connection, bodies, seconds)
        finally:
            server.kill()
            server.join()
    heading(f"The webhook over one TLS connection, at {PODS_A_SECOND} pods a second with {len(owners)} open moves")
    figure("requests, and those that were gated", f"{len(times):,}", f"{gated:,}")
    figure("mean size of a request", f"{statistics.mean(map(len, bodies)) / 1000:.1f} KB")
    cuts = statistics.quantiles(times, n=100, method="inclusive")
    figure("median, 99th percentile, most", *(f"{each * 1000:.2f} ms" for each in (cuts[49], cuts[98], max(times))))


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
