"""The CPU time and memory of `unseat simulate`: `python -m benchmarks.simulate [JOB ...] [--times N ...]`.

The cluster is generated. It has 96 nodes and about 3,200 pods of 500 Deployments. Most nodes are nearly full, a dozen
are nearly idle, and replicas are heaped together.
"""

import argparse
import tempfile
from collections import defaultdict
from pathlib import Path
from random import Random

from benchmarks import offline
from benchmarks.report import figure, heading
from tests.support.build import LIKE_UPSTREAM
from unseat_lab import manifests

NODES, IDLE_NODES, CORDONED_NODES, CORES = 96, 12, 6, 96
JOBS = {
    "duplicates": {"RemoveDuplicates": {}},
    "overloaded": {"LowNodeUtilization": {"thresholds": {"cpu": 80}, "targetThresholds": {"cpu": 92}}},
    "cordon": {"RemovePodsViolatingNodeTaints": {}},
}
BORN = "2026-01-01T00:00:00Z"


def placement():
    """For each workload, its pods' cores and their nodes."""
    random, workloads = Random(0), []
    room = {node: CORES * (0.15 if node < IDLE_NODES else random.uniform(0.9, 1)) for node in range(NODES)}
    while any(free >= 2 for free in room.values()):
        cores, homes = random.choice((0.5, 1, 1, 2, 2, 4, 6)), []
        for _ in range(min(120, int(1.9 * random.paretovariate(1.2)))):
            fitting = [node for node, free in room.items() if free >= cores]
            beside_siblings = [node for node in homes if node in fitting] if random.random() < 0.25 else []
            if fitting:
                homes.append(random.choice(beside_siblings or fitting))
                room[homes[-1]] -= cores
        workloads += [(cores, homes)] if homes else []
    return workloads


def objects(times, cordon):
    for copy in range(times):
        for index in range(NODES):
            node = manifests.node(f"node-{copy}-{index}", unschedulable=cordon and index >= NODES - CORDONED_NODES)
            node["status"]["allocatable"].update(cpu=str(CORES), memory=f"{4 * CORES}Gi")
            yield node
        for index, (cores, homes) in enumerate(placement()):
            yield from deployment(f"app-{copy}-{index}", cores, [f"node-{copy}-{home}" for home in homes])


def deployment(app, cores, nodes):
    def metadata(uid, kind, owner):
        owners = [{"kind": kind, "name": app, "uid": owner, "controller": True}]
        return {
            "uid": uid,
            "namespace": "default",
            "labels": {"app": app},
            "ownerReferences": owners,
            "creationTimestamp": BORN,
        }

    yield manifests.manifest(
        "apps/v1", "ReplicaSet", app, metadata(app, "Deployment", f"{app}-d"), spec={"replicas": len(nodes)}
    )
    containers = [
        {"name": "app", "image": "app", "resources": {"requests": {"cpu": str(cores), "memory": f"{3 * cores}Gi"}}}
    ]
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    for index, node in enumerate(nodes):
        name, spec = f"{app}-{index}", {"nodeName": node, "containers": containers}
        yield manifests.manifest("v1", "Pod", name, metadata(name, "ReplicaSet", app), spec=spec, status=status)


def measure(folder, job, times):
    """Returns the job's evictions, CPU seconds and megabytes."""
    cluster = objects(times, cordon=job == "cordon")
    policy = manifests.policy(JOBS[job], unseat=LIKE_UPSTREAM)
    output, seconds, megabytes = offline.run("simulate", folder, cluster, policy)
    return output["evictions"], seconds, megabytes


def main(jobs=tuple(JOBS), sizes=(1, 10)):
    pods, results = sum(len(homes) for _, homes in placement()), defaultdict(list)
    heading(f"unseat simulate, on copies of {NODES} nodes with {pods:,} pods of {len(placement())} workloads")
    figure("", "evictions", "CPU seconds", "moves a second", "MB")
    with tempfile.TemporaryDirectory(prefix="unseat-simulate-") as folder:
        for job in jobs:
            for times in sizes:
                evictions, seconds, megabytes = measure(Path(folder), job, times)
                results[job].append((seconds, megabytes))
                figure(
                    f"{job}, {times * NODES} nodes",
                    f"{evictions:,}",
                    f"{seconds:.1f}",
                    f"{evictions / seconds:.0f}",
                    f"{megabytes:.0f}",
                )
            if len(sizes) > 1:
                time, memory = (last / first for first, last in zip(results[job][0], results[job][-1], strict=True))
                figure(f"{job}, growth", "", f"{time:.1f} times", "", f"{memory:.1f} times")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.simulate")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)} (default: all)")
    parser.add_argument("--times", nargs="+", type=int, default=[1, 10], help="the sizes (default: 1 10)")
    args = parser.parse_args()
    if unknown := set(args.jobs) - JOBS.keys():
        parser.error(f"there is no job {min(unknown)!r}")
    main(args.jobs or tuple(JOBS), args.times)
