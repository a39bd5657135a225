"""From tainting a node until the API server reports its pod as terminating: `python -m benchmarks.reaction`."""

import statistics
import time

from tests.support.build import MAINTENANCE, TAINTS, policy_file, prefers, requires
from unseat.base.wellknown import HOSTNAME
from unseat_lab import manifests, programs
from unseat_lab.control_plane import ControlPlane
from unseat_lab.fleet import SERVICES, Fleet
from unseat_lab.nats import NatsServer
from unseat_lab.processes import Processes, wait_for

TRIALS = 30


def react(lab, name):
    version = lab.client.call("GET", "/api/v1/pods?limit=1")["metadata"]["resourceVersion"]
    began = time.perf_counter()
    lab.client.change_node(name, taints=MAINTENANCE)
    for event in lab.client.watch("/api/v1/pods", version):
        if "deletionTimestamp" in event["object"]["metadata"]:
            break
    elapsed = time.perf_counter() - began
    wait_for("the replacement", lambda: [pod["spec"]["nodeName"] for pod in lab.kubelet.ready(name)] == ["spare"])
    time.sleep(0.5)  # so that each trial finds the services idle
    return elapsed * 1000


def main():
    names = [f"node-{i}" for i in range(TRIALS)]
    with Processes() as processes:
        lab = ControlPlane(processes)
        lab.client.create(manifests.node("spare"), *map(manifests.node, names))
        for name in names:
            affinity = prefers(HOSTNAME, name)["nodeAffinity"] | requires(HOSTNAME, name, "spare")["nodeAffinity"]
            lab.client.create(manifests.workload(name, 1, affinity={"nodeAffinity": affinity}))
        wait_for("the pods", lambda: all(map(lab.kubelet.ready, names)))
        nats = NatsServer(processes, programs.nats_server())
        fleet = Fleet(processes, lab.kubeconfig, nats.url, policy_file({TAINTS: {}}))
        for service in SERVICES:
            fleet.start(service)
        fleet.wait_until_ready()
        times = [react(lab, name) for name in names]
    print(f"median {statistics.median(times):.0f} ms, max {max(times):.0f} ms, {TRIALS} trials")


if __name__ == "__main__":
    main()
