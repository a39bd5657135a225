"""The CPU time and memory of `unseat advise`: `python -m benchmarks.advise [--nodes N ...]`.

The cluster is that of `benchmarks.simulate` at night, with every second replica gone. A third of its nodes cost twice
as much as the others, and one workload in fifty asks not to be disrupted. It has no policy yet, or the chart's default.
"""

import argparse
import math
import tempfile
from itertools import product
from pathlib import Path

from benchmarks import offline, population
from benchmarks.report import figure, heading
from benchmarks.simulate import BORN, CORES, NODES, deployment, placement
from unseat.base.wellknown import DO_NOT_DISRUPT, PRICE, TEMPLATE_HASH
from unseat_lab import manifests

SIZES = (96, 1000)
POLICIES = {"no policy": {}, "the chart's": population.PLUGINS}


def objects(nodes):
    for index in range(nodes):
        node = manifests.node(f"node-{index}", labels={PRICE: "8" if index % 3 == 0 else "4"})
        node["status"]["allocatable"].update(cpu=str(CORES), memory=f"{4 * CORES}Gi")
        yield node
    workloads = placement()
    for copy in range(math.ceil(nodes / NODES)):
        for index, (cores, homes) in enumerate(workloads):
            if kept := [f"node-{number}" for home in homes[::2] if (number := copy * NODES + home) < nodes]:
                yield from workload(f"app-{copy}-{index}", cores, kept, opts_out=index % 50 == 0)


def workload(app, cores, nodes, opts_out):
    metadata = {"uid": f"{app}-d", "namespace": "default", "creationTimestamp": BORN}
    yield manifests.manifest("apps/v1", "Deployment", app, metadata, spec={"replicas": len(nodes)})
    for item in deployment(app, cores, nodes):
        item["metadata"]["labels"][TEMPLATE_HASH] = "v1"
        item["metadata"]["annotations"] = {DO_NOT_DISRUPT: "true"} if opts_out else {}
        yield item


def main(sizes=SIZES):
    heading("unseat advise, on a generated cluster at night")
    figure("", "evictions", "blockers", "not tried", "CPU seconds", "MB")
    with tempfile.TemporaryDirectory(prefix="unseat-advise-") as folder:
        for nodes, name in product(sizes, POLICIES):
            policy = manifests.policy(POLICIES[name])
            advice, seconds, megabytes = offline.run("advise", Path(folder), objects(nodes), policy)
            counts = advice["evictions"], len(advice["blockers"]), len(advice["untried"])
            figure(f"{nodes:,} nodes, {name}", *(f"{each:,}" for each in counts), f"{seconds:.1f}", f"{megabytes:.0f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.advise")
    parser.add_argument("--nodes", nargs="+", type=int, default=SIZES, help="the sizes (default: 96 1000)")
    main(parser.parse_args().nodes)
