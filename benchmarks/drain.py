"""How soon `unseat drain` makes its first eviction, with nothing installed."""

import statistics
import sys
import time

import psutil

from benchmarks.gauges import cpu_seconds, megabytes
from benchmarks.live import control_plane
from benchmarks.report import figure, heading
from unseat_lab.processes import Processes

RUNS = 3
TARGET_SECONDS = {500: 3, 5000: 25}  # by the number of nodes


def _first_eviction(plane, node):
    """From starting the process until the API server's watch shows a pod terminating. Also what that has cost."""
    version = plane.client.call("GET", "/api/v1/namespaces/probes/pods")["metadata"]["resourceVersion"]
    servers = [each.pid for each in psutil.Process().children() if each.name() in ("kube-apiserver", "etcd")]
    with Processes() as processes:
        before, began = cpu_seconds(servers), time.perf_counter()
        command = sys.executable, "-m", "unseat_cli", "drain", node, f"--kubeconfig={plane.kubeconfig}"
        drain = processes.start("drain", *command)
        for event in plane.client.watch("/api/v1/pods", f"{version}&timeoutSeconds=120"):
            pod = event["object"]
            if "deletionTimestamp" in pod["metadata"] and pod["spec"]["nodeName"] == node:
                took, served = time.perf_counter() - began, cpu_seconds(servers) - before
                result = took, cpu_seconds([drain.pid]), served, megabytes(drain.pid, "VmHWM")
                drain.terminate()  # it gives up its Lease
                drain.wait()
                return result
        raise RuntimeError(f"no pod of {node} was evicted: {processes.log('drain')[-2000:]}")


def main(population):
    heading(f"`unseat drain` of one node, on a real API server: {population}")
    with control_plane(population) as plane:
        # Nodes that are far apart share no workload, and no controller replaces what an earlier run has evicted.
        runs = [_first_eviction(plane, f"worker-{population.nodes * run // RUNS + 1}") for run in range(RUNS)]
    seconds, cpu, served, memory = zip(*runs, strict=True)
    figure("", "median", "longest")
    figure("from its start to the first eviction, s", f"{statistics.median(seconds):.2f}", f"{max(seconds):.2f}")
    figure("its CPU until then, s", f"{statistics.median(cpu):.2f}", f"{max(cpu):.2f}")
    figure("the API server's and etcd's, s", f"{statistics.median(served):.2f}", f"{max(served):.2f}")
    figure("its peak of memory, MB", f"{max(memory):.0f}")
    if target := TARGET_SECONDS.get(population.nodes):
        figure("the target, s", target)
