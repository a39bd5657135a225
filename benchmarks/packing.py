"""The planner's cost of packing a half-empty cluster with steering: `python -m benchmarks.packing [NODES]`."""

import gc
import statistics
import sys
import time

from msgspec.structs import replace

from benchmarks.report import figure, heading
from tests.support import build
from tests.support.world import World
from unseat.protocol.messages import Move, MovePhase
from unseat_planner.engine.engine import Engine

POLICY = build.policy({build.HIGH: {"thresholds": {"cpu": 70}}}, {"steering": True})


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
        engine.set_move(pod.uid, replace(move, replacement=replacement.uid, landed=finding.target))
        engine.set_move(pod.uid, None)
        world.put(pod, removed=True)
        world.put(replacement)
    return len(findings)


def main(nodes=5000):
    """Only the planner's passes are timed. Each plans the next groups, which are then carried out."""
    world = half_empty_world(nodes)
    cluster = world.cluster
    for name in cluster.nodes:  # as a planner does before it starts
        cluster.usage(name)
    gc.freeze()
    engine, passes, moves = Engine(POLICY, cluster), [], 0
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
    heading(f"Packing {len(cluster.nodes):,} nodes with {len(cluster.pods):,} pods")
    figure("nodes in use afterwards, and the fewest possible", f"{len(cluster.on_node.groups):,}", f"{needed:,.0f}")
    figure("moves", f"{moves:,}")
    figure("CPU for the whole plan", f"{sum(passes):.1f} s")
    figure("the first pass, which measures every node", f"{1000 * passes[0]:.0f} ms")
    later = [1000 * each for each in passes[1:] or passes]
    figure("a later pass: median, longest", f"{statistics.median(later):.1f} ms", f"{max(later):.1f} ms")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:2]))
