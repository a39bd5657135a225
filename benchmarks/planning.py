"""The planner's cost on a large cluster in memory: `python -m benchmarks.planning [NODES]`."""

import gc
import statistics
import sys
import time

from tests.support import build
from tests.support.world import MAINTENANCE, World
from unseat.model import CORDON_TAINT
from unseat.scheduling.forecast import forecast_replacement
from unseat.scheduling.layout import Layout
from unseat_planner.engine.engine import Engine

PLUGINS = {
    build.TAINTS: {},
    build.NODE_AFFINITY: build.BOTH_TYPES,
    build.ANTI_AFFINITY: {},
    "RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 100},
    build.DUPLICATES: {},
    build.SPREAD: {},
}


def healthy_world(nodes):
    """30 pods a node in three zones. A fifth of the workloads spread by zone, and a tenth repel themselves by host."""
    world = World()
    names = [f"{'abc'[i % 3]}{i}" for i in range(nodes - nodes % 3)]
    for name in names:
        world.node(name, cpu=16)
    while (placed := len(world.cluster.pods)) < 30 * nodes:
        app, luck = f"app{placed}", world.random.random()
        spec = {"topologySpreadConstraints": [build.spread(app)]} if luck < 0.2 else {}
        spec |= {"affinity": build.repels(app)} if luck > 0.9 else {}
        homes = [names[(placed + i) % len(names)] for i in range(world.random.choice((3, 3, 6, 12, 30, 90)))]
        cpu = world.random.choice(("50m", "100m", "250m", "500m"))
        world.deploy(app, homes, namespace=f"team{placed % 97}", cpu=cpu, **spec)
    return world


def report(what, actions):
    times = []
    for action in actions:
        began = time.perf_counter()
        action()
        times.append((time.perf_counter() - began) * 1000)
    print(f"{what:48} median {statistics.median(times):8.2f} ms   max {max(times):8.2f} ms   n={len(times)}")


def main(nodes):
    world = healthy_world(nodes)
    gc.freeze()
    cluster, sample = world.cluster, world.random.sample
    print(f"{len(cluster.nodes)} nodes, {len(cluster.pods)} pods")
    engines = []

    def start():
        engines.append(Engine(build.policy(PLUGINS), cluster))
        assert not engines[0].finish(world.now)
        world.listeners.append(engines[0].observe)
        for name in cluster.nodes:
            cluster.usage(name)

    def changing(item, undo=False, **fields):
        def action():
            world.change(item, **fields)
            engines[0].finish(world.now)

        yield action
        if undo:
            world.put(item)
            engines[0].finish(world.now)

    def forecasting(pod):
        return lambda: forecast_replacement(Layout(cluster), pod, "LeastAllocated")

    def new_zone():
        for i in range(10):
            world.node(f"d{i}", cpu=16)
        while True:
            yield lambda: engines[0].reconcile(world.now)
            if engines[0].next_deadline > world.now:
                return

    pods, some_nodes = sample(list(cluster.pods.values()), 200), sample(list(cluster.nodes.values()), 20)
    report("first evaluation of every scope", [start])
    report("a pod changes", (action for pod in pods for action in changing(pod, ready=False, undo=True)))
    report("first forecast for a template", [forecasting(pods[0])])
    report("later forecasts", map(forecasting, pods))
    taint = {"taints": (MAINTENANCE,)}
    cordon = {"taints": (CORDON_TAINT,), "cordoned": True}
    report("a node is tainted", (action for node in some_nodes for action in changing(node, True, **taint)))
    report(
        "a node is cordoned (30 forecasts)",
        (action for node in some_nodes for action in changing(node, True, **cordon)),
    )
    report("one reconcile, after a new zone skews every group", new_zone())


if __name__ == "__main__":
    main(int(sys.argv[1]) if len(sys.argv) > 1 else 5000)
