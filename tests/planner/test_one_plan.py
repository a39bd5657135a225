"""The moves that `unseat plan` lists can all be made, one after another."""

import re
from collections import Counter

import pytest

from tests.support import random_worlds
from tests.support.build import HIGH, HOLDS, LOW, LOW_CPU, MAKE_ROOM, TAINTS, UNPACED, policy, sized
from tests.support.world import World
from unseat_cli.output.bars import utilization_bars
from unseat_evictor.state.config import EvictorConfig
from unseat_sim.plan import plan_cluster


def moves_of(plan):
    return [each for each in plan.values() if each.target]


def cpu_after(world, plan):
    """In percent, by node."""
    used = Counter({name: world.cluster.usage(name).requests.get("cpu", 0) for name in world.cluster.nodes})
    for move in plan.values():
        if move.target or move.verdict == "evict":
            cpu = dict(world.cluster.pods[move.uid].template.demand.requests)["cpu"]
            used.update({move.node: -cpu})
            used.update({move.target: cpu})
    return {name: 100 * used[name] / node.allocatable["cpu"] for name, node in world.cluster.nodes.items()}


def test_low_leaves_the_room_that_a_drain_takes():
    world = World("a1", "a2", "a3")
    for index in range(8):
        world.deploy(f"busy{index}", "a1", cpu="400m")
    for index in range(3):
        world.deploy(f"drained{index}", "a3", cpu="400m")
    world.taint("a3")
    plan = world.plan(policy({TAINTS: {}, LOW: LOW_CPU}))
    assert cpu_after(world, plan) == {"a1": 60, "a2": 50, "a3": 0}
    (surplus,) = (each for each in plan.values() if not each.target)
    assert (surplus.strategy, surplus.verdict) == (LOW, "wait")


def test_two_workloads_are_not_both_sent_to_the_room_for_one():
    world = World("a1", "a2", "a3")
    world.deploy("web", "a1", cpu="3")
    world.deploy("api", "a2", cpu="3")
    for app in ("web", "api"):
        world.budget(app, unavailable=0)
    world.taint("a1")
    world.taint("a2")
    plan = world.plan(policy({TAINTS: {}}))
    assert [(each.reason, each.target) for each in plan.values()] == [("pdb", "a3"), ("pdb", None)]


def test_a_node_that_a_move_goes_to_is_not_emptied():
    world = World("a1", "a2", "a3")
    world.deploy("drained", "a1", **sized(1200))
    world.deploy("small", "a2", **sized(400))
    world.deploy("large", "a3", **sized(2400))
    world.taint("a1")
    plan = world.plan(policy({TAINTS: {}, HIGH: {"thresholds": {"cpu": 15}}}, HOLDS))
    assert (plan["drained-0"].verdict, plan["drained-0"].target) == ("evict", "a2")
    assert (plan["small-0"].verdict, plan["small-0"].reason, plan["small-0"].target) == ("wait", "queued", None)


def test_a_node_has_one_figure_in_all_sentences_and_in_its_bar():
    world = World("a1", "a2", "a3")
    world.deploy("web", ["a1"] * 11, cpu="335m")
    rules = policy({LOW: LOW_CPU}, UNPACED)
    plan = world.plan(rules)
    assert len(plan) == 6
    assert {re.search(r"[\d.]+%", each.detail)[0] for each in plan.values()} == {"92%"}
    assert re.search(r"a1 +cpu requested +\S+ +92%", utilization_bars(rules, world.cluster, list(plan.values())))


def test_in_random_clusters_no_target_is_overfilled_or_emptied(steering):
    moved = 0
    for seed in range(60):
        world = random_worlds.random_world(seed, nodes=(4, 9), apps=(4, 4), replicas=(2, 8))
        plugins = random_worlds.placement_plugins(world.random) | random_worlds.utilization_plugins(world)
        plan = world.plan(policy(plugins, random_worlds.utilization_settings(world) | {"steering": steering}))
        moves, after = moves_of(plan), cpu_after(world, plan)
        targets = {each.target for each in moves if each.target != each.node}
        assert not targets & {each.node for each in moves if each.strategy == HIGH}, seed
        assert all(after[name] <= 100 for name in targets), seed
        moved += len(moves)
    assert moved > 200


@pytest.mark.one_mode
def test_the_bars_count_the_pending_pod_that_room_is_made_for():
    world = World("a1", "a2")
    world.deploy("web", "a1 a2", cpu="1")
    world.pending("big", cpu="3500m", priority=10)
    rules = policy({MAKE_ROOM: {}}, HOLDS)
    plan = plan_cluster(EvictorConfig(rules, 300), world.cluster, world.now)
    bars = utilization_bars(rules, world.cluster, plan.decisions, plan.placed_pending)
    assert sorted(re.findall(r"cpu .* (\d+)%\n", bars)) == ["50", "88"]
