"""Forecasts on a production cluster's data: `python -m benchmarks.production FILE [JOB ...]`.

FILE is dataset/M3.json of ByteDance's https://github.com/bytedance/Service-Affinity-Scheduling (Apache-2.0; ICDE 2024).
It has the sizes of a cluster's machines and services, and the machine on which each container ran.
"""

import argparse
import json
import tempfile
from functools import partial
from itertools import accumulate
from pathlib import Path
from random import Random
from typing import NamedTuple

from benchmarks import offline, shapes
from benchmarks.report import figure, heading
from tests.support.build import CONSOLIDATE, TAINTS
from unseat.base.wellknown import TEMPLATE_HASH
from unseat.policy.settings import Rates
from unseat_lab import manifests

WAVES = 12  # of an upgrade; M3's other nodes have little more free room than one of these needs
DAY = {"18:00": 0.8, "21:00": 0.65, "00:00": 0.5, "07:00": 1}  # the share of the replicas from each time on
NOON = "--now=2026-06-01T12:00:00Z"  # packing and hints have come to rest before the first step


class Size(NamedTuple):
    millicores: int
    mebibytes: int


class Workload(NamedTuple):
    size: Size  # of one pod
    homes: list[int]  # each pod's node


class Cluster(NamedTuple):
    nodes: list[Size]
    workloads: list[Workload]


def read(path):
    """The data's sizes have no unit, so the first service is taken to request 1 core and 1 GiB."""
    data = json.loads(Path(path).read_text())
    services, machines = data["ServiceList"], data["MachineList"]

    def size(cpu, memory):
        return Size(round(1000 * cpu / services[0]["RequestCPU"]), round(1024 * memory / services[0]["RequestMem"]))

    home = {name: index for index, each in enumerate(machines) for name in each["InitialDeployingContainers"]}
    return Cluster(
        [size(each["TotalCPU"], each["TotalMem"]) for each in machines],
        [
            Workload(size(each["RequestCPU"], each["RequestMem"]), [home[name] for name in each["ContainerList"]])
            for each in services
        ],
    )


def objects(cluster):
    """Each service becomes a Deployment, with all that a surge needs."""
    for index, size in enumerate(cluster.nodes):
        node = manifests.node(f"node-{index}")
        node["status"]["allocatable"].update(cpu=f"{size.millicores}m", memory=f"{size.mebibytes}Mi")
        yield node
    for index, (size, homes) in enumerate(cluster.workloads):
        app = f"app-{index}"
        yield manifests.manifest("apps/v1", "Deployment", app, {"namespace": "default", "uid": f"{app}-d"})
        for item in shapes.deployment(app, homes, *size):
            item["metadata"]["labels"][TEMPLATE_HASH] = "v1"
            yield item


def simulate(cluster, strategy, *flags, **settings):
    policy = manifests.policy({strategy: {}}, unseat={"steering": True, "surge": True, **settings})
    with tempfile.TemporaryDirectory(prefix="unseat-production-") as folder:
        return offline.run("simulate", Path(folder), objects(cluster), policy, NOON, *flags)[0]


def requested(cluster, share=1):
    """By that share of the replicas. As in a day's load, a workload of two or more keeps two."""
    pods = []
    for size, homes in cluster.workloads:
        pods += [size] * max(min(len(homes), 2), int(share * len(homes) + 0.5))
    return Size(*map(sum, zip(*pods, strict=True)))


def fewest_nodes(cluster, share=1):
    """So many of the data's largest nodes hold the sum of the requests, for each resource."""
    return max(
        1 + sum(total < need for total in accumulate(sorted(sizes, reverse=True)))
        for need, sizes in zip(requested(cluster, share), zip(*cluster.nodes, strict=True), strict=True)
    )


def least_cost(cluster, share=1):
    """The price for an hour of the data's cheapest cores that hold the requests, as if nodes could be cut."""
    rates, need, cost = Rates(), requested(cluster, share).millicores, 0
    for node in sorted(cluster.nodes, key=lambda node: node.mebibytes / node.millicores):
        price = node.millicores / 1000 * rates.per_core_hour + node.mebibytes / 1024 * rates.per_gib_hour
        cost += price * min(1, max(0, need) / node.millicores)
        need -= node.millicores
    return cost


def disruption(outcome):
    """A day's evictions leave out those before its first step, which happen only once."""
    figure("evictions", f"{(outcome['day'] or outcome)['evictions']:,}")
    figure("outages, and pods left Pending", len(outcome["outages"]), len(outcome["pending"]))


def night(cluster):
    """Each workload keeps a random half of its pods, and ConsolidateNodes packs them."""
    draw = Random(0).sample
    halves = [Workload(size, draw(homes, max(1, round(len(homes) / 2)))) for size, homes in cluster.workloads]
    cluster = Cluster(cluster.nodes, halves)
    outcome = simulate(cluster, CONSOLIDATE)
    cost, gone = outcome["cost"], set(outcome["cost"]["removedNodes"])
    left = [size for index, size in enumerate(cluster.nodes) if f"node-{index}" not in gone]
    cores = [sum(size.millicores for size in nodes) / 1000 for nodes in (cluster.nodes, left)]
    figure("nodes before and after, and the fewest possible", len(cluster.nodes), len(left), fewest_nodes(cluster))
    figure("their cores, and those requested", *(f"{each:,.0f}" for each in (*cores, requested(cluster)[0] / 1000)))
    prices = cost["before"], cost["after"], least_cost(cluster)
    figure("USD an hour before and after, and the least possible", *(f"{each:.2f}" for each in prices))
    disruption(outcome)


def upgrade(cluster):
    """One wave of nodes, drawn at random, is cordoned. No node is added."""
    wave = Random(0).sample(range(len(cluster.nodes)), max(1, len(cluster.nodes) // WAVES))
    outcome = simulate(cluster, TAINTS, *(f"--cordon=node-{index}" for index in wave))
    [excess] = outcome["excess"]
    figure(f"pods on the {len(wave)} nodes, before and after", f"{excess['before']:.0f}", f"{excess['after']:.0f}")
    disruption(outcome)


def day(cluster, hints):
    """The data is the peak. The load shrinks in three steps to half and grows again, under ConsolidateNodes."""
    steps = (f"--scale={share}@{time}" for time, share in DAY.items())
    outcome = simulate(cluster, CONSOLIDATE, *steps, scaleInHints=hints)
    whole = outcome["day"]
    figure("", "nodes", "fewest possible", "USD an hour", "least possible", "evictions")
    for step in (whole["before"], *whole["steps"]):
        share = DAY.get(step["time"], 1)
        when = f"from {step['time']}, at {share:.0%}" if step["time"] else "before, at the peak"
        prices = (f"{each:.2f}" for each in (step["costPerHour"], least_cost(cluster, share)))
        figure(when, step["nodes"], fewest_nodes(cluster, share), *prices, step["evictions"])
    figure(
        "USD a day, and with all the data's nodes", f"{whole['cost']:,.0f}", f"{24 * outcome['cost']['before']:,.0f}"
    )
    disruption(outcome)


JOBS = {"night": night, "upgrade": upgrade, "day": partial(day, hints=False), "day-hints": partial(day, hints=True)}


def main(arguments=None):
    parser = argparse.ArgumentParser("python -m benchmarks.production", description=__doc__.partition("\n\n")[2])
    parser.add_argument("file", metavar="FILE")
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)} (default: all)")
    args = parser.parse_args(arguments)
    if unknown := set(args.jobs) - JOBS.keys():
        parser.error(f"there is no job {min(unknown)!r}")
    try:
        cluster = read(args.file)
    except (OSError, ValueError, LookupError, TypeError, ZeroDivisionError) as error:
        parser.error(f"{args.file} cannot be read as the data set's M3.json: {type(error).__name__}: {error}")
    pods = sum(len(homes) for _, homes in cluster.workloads)
    for job in args.jobs or JOBS:
        heading(f"{job}: {len(cluster.nodes):,} nodes, and {pods:,} pods of {len(cluster.workloads):,} workloads")
        JOBS[job](cluster)


if __name__ == "__main__":
    main()
