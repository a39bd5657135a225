"""The planner's cost of packing a half-empty cluster with steering: `python -m benchmarks.packing [NODES]`."""

import gc
import statistics
import sys
import time

from msgspec.structs import replace

from benchmarks.report import figure, heading
from tests.support import build
from tests.support.world import World
from unseat.model import Demand, NodePrice
from unseat.protocol.messages import Move, MovePhase
from unseat.runtime import memory
from unseat_planner.engine.engine import Engine

PLUGINS = {build.HIGH: {"thresholds": {"cpu": 70}}, build.CONSOLIDATE: {}}
CHANGES = 2000


def half_empty_world(nodes):
    """15 pods a node, which request about half of its cpu, in three zones."""
    world = World()
    names = [f"{'abc'[i % 3]}{i}" for i in range(nodes)]
    for name in names:
        world.node(name, cpu=16)
    while (placed := len(world.cluster.pods)) < 15 * nodes:
        homes = world.random.sample(names, min(nodes, world.random.choice((3, 3, 6, 12, 30))))
        cpu = world.random.choice(("100m", "250m", "500m", "750m", "1"))
        world.deploy(f"app{placed}", homes, namespace=f"team{placed % 97}", cpu=cpu)
    return world


def carry_out(world, engine, plan):
    """Makes the plan's moves at once. Returns how many there were."""
    findings = [each for each in plan.findings if each.target]
    for finding in findings:
        pod = world.cluster.pods[finding.uid]
        replacement = replace(pod, uid=f"{pod.uid}-new", node=finding.target)
        move = Move(pod, finding.workload, plan.cause, finding.reason, "", world.now, MovePhase.EVICTED)
        engine.feedback.set_move(pod.uid, replace(move, replacement=replacement.uid, landed=finding.target))
        engine.feedback.set_move(pod.uid, None)
        world.put(pod, removed=True)
        world.put(replacement)
    return len(findings)


def cost_of_changes(world, engine):
    """The planner's CPU for one change of a pod's size and for one of a price, at 50 changes a second."""
    pods, names = list(world.cluster.pods.values()), sorted(world.cluster.nodes)

    def resize():
        pod = world.random.choice(pods)
        world.change(pod, resized=None if world.cluster.pods[pod.uid].resized else Demand((("cpu", 50),)))

    def reprice():
        name = world.random.choice(names)
        world.put(NodePrice(name, name, per_hour=world.random.uniform(0.570, 0.577)))

    for change in (resize, reprice):
        began = time.process_time()
        for _ in range(CHANGES):
            change()
            world.now += 0.02
            engine.reconcile(world.now)
        yield (time.process_time() - began) / CHANGES


def main(nodes=5000):
    for strategy in PLUGINS:
        pack(strategy, nodes)


def pack(strategy, nodes):
    """Only the planner's passes are timed. Each plans the next groups, which are then carried out."""
    world = half_empty_world(nodes)
    cluster = world.cluster
    memory.prepare()  # as a planner does
    gc.freeze()
    engine, passes, moves = Engine(build.policy({strategy: PLUGINS[strategy]}, {"steering": True}), cluster), [], 0
    began = time.process_time()
    engine.prepare(world.now)
    start = time.process_time() - began
    world.listeners.append(engine.observe)
    while True:
        began = time.process_time()
        engine.reconcile(world.now)
        passes.append(time.process_time() - began)
        made = sum(carry_out(world, engine, plan) for plan in list(engine.plans.values()))
        if not made:
            break
        moves += made
    needed = sum(cluster.usage(name).requests.get("cpu", 0) for name in cluster.nodes) / 16000
    heading(f"{strategy}: packing {len(cluster.nodes):,} nodes with {len(cluster.pods):,} pods")
    figure("nodes in use afterwards, and the fewest possible", f"{len(cluster.on_node.groups):,}", f"{needed:,.0f}")
    figure("moves", f"{moves:,}")
    figure("CPU for the whole plan", f"{start + sum(passes):.1f} s")
    figure("of that, measuring every node before the planner is ready", f"{1000 * start:.0f} ms")
    figure("a pass: median, longest", f"{1000 * statistics.median(passes):.1f} ms", f"{1000 * max(passes):.1f} ms")
    figure(
        "afterwards, a change of one pod, and of one price",
        *(f"{1e6 * each:.0f} µs" for each in cost_of_changes(world, engine)),
    )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
