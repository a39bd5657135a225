"""Pods and nodes that an eviction would do no good."""

import pytest
from msgspec.structs import replace

from tests.support import build
from tests.support.build import DUPLICATES, HIGH, HIGH_CPU, HOLDS, LOW, LOW_CPU, MAKE_ROOM, TAINTS, policy
from tests.support.world import World

KEEP = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}


def said(world, plugins, settings=None):
    return {name: (each.verdict, each.reason) for name, each in world.plan(policy(plugins, settings)).items()}


@pytest.mark.parametrize("plugins", [{DUPLICATES: {}}, {LOW: LOW_CPU}, {MAKE_ROOM: {}}])
@pytest.mark.parametrize("restart_policy", ["Always", "Never"])
def test_balancing_and_making_room_move_an_operators_pod_unless_it_runs_once(plugins, restart_policy):
    world = World("a1")
    world.node("a2", cpu=3)
    world.deploy("step", "a1 a1", "Workflow", cpu="1100m", restartPolicy=restart_policy)
    world.deploy("agent", "a2", None, cpu="100m")
    world.pending("big", cpu="2950m", priority=10)
    verdicts = {verdict for verdict, _ in said(world, plugins, HOLDS).values()}
    assert ("evict" in verdicts) == (restart_policy == "Always")


def test_a_pod_stays_on_a_tainted_node_that_holds_its_local_volume():
    world = World("a1", "b1")
    volume, claim = map(build.decoded, build.bound_claim("data", "a"))
    world.put(replace(volume, local=True))
    world.put(claim)
    world.deploy("db", "a1", "StatefulSet", volumes=build.mounts("data"))
    world.taint("a1")
    assert said(world, {TAINTS: {}}) == {"db-0": ("spare", "stranded")}


def test_high_fills_a_node_that_the_autoscaler_must_keep_and_never_empties_it():
    world = World("a1", "a2")
    world.change(world.cluster.nodes["a1"], annotations=KEEP)
    (cron,) = world.deploy("cron", "a1")
    world.deploy("mail", "a2", cpu="500m")
    expected = {"mail-0": ("evict", "underused")}
    assert said(world, {HIGH: HIGH_CPU}, HOLDS) == expected | {"cron-0": ("spare", "scale-down-disabled")}
    world.put(cron, removed=True)
    assert said(world, {HIGH: HIGH_CPU}, HOLDS) == expected


def test_pods_wait_for_room_once_a_taint_covers_much_of_their_pool():
    world = World("a1", "a2", "a3", "a4")
    world.deploy("big", "a2 a3 a4", None, cpu="4", tolerations=[{"operator": "Exists"}])
    world.deploy("web", "a1")
    world.taint("a1")
    assert said(world, {TAINTS: {}}) == {"web-0": ("evict", "taint")}
    world.taint("a2")
    assert said(world, {TAINTS: {}}) == {"web-0": ("wait", "no-room")}
