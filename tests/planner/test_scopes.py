"""A change evaluates the scopes that it can affect, and no others."""

import pytest

from tests.support import build
from tests.support.build import ANTI_AFFINITY, DUPLICATES, NODE_AFFINITY, SPREAD, TAINTS
from tests.support.world import World
from unseat.base.wellknown import HOSTNAME, ZONE
from unseat_planner.engine.engine import SWEEP_SECONDS, Engine

ALL = {
    TAINTS: {},
    "PodLifeTime": {"maxPodLifeTimeSeconds": 90000},
    NODE_AFFINITY: build.BOTH_TYPES,
    ANTI_AFFINITY: {},
    DUPLICATES: {},
    SPREAD: {},
}


@pytest.fixture
def world():
    """Two pools of three zones, in good order. Each pool has the same four kinds of workload, many times over."""
    world = World()
    for pool in "xy":
        names = [f"{zone}{pool}{i}" for zone in "abc" for i in range(4)]
        for name in names:
            world.node(name, labels={"pool": pool})
        here = {"nodeSelector": {"pool": pool}}
        for i in range(4):
            world.deploy(f"plain-{pool}{i}", names[i::4], **here)
            world.deploy(
                f"zonal-{pool}{i}", names[i::4], topologySpreadConstraints=[build.spread(f"zonal-{pool}{i}")], **here
            )
        world.deploy(
            f"hosts-{pool}", names, topologySpreadConstraints=[build.spread(f"hosts-{pool}", HOSTNAME)], **here
        )
        world.deploy(f"doubled-{pool}", names * 2, **here)
    world.engine = Engine(build.policy(ALL), world.cluster)
    assert world.engine.reconcile(world.now) == []
    world.listeners.append(world.engine.observe)
    return world


def evaluated(world):
    world.engine.reconcile(world.now)
    return {(cause.strategy, cause.scope.removeprefix("default/")) for cause in world.engine.evaluated}


def aging(*names):
    """Only lifetime suspects every pod."""
    return {("PodLifeTime", name) for name in names}


def test_nothing_is_evaluated_without_a_change(world):
    assert evaluated(world) == set()


def test_a_pod_evaluates_only_its_own_scopes(world):
    world.change(world.pod("zonal-x1-0"), terminating=True)
    assert evaluated(world) == aging("zonal-x1") | {(SPREAD, "app=zonal-x1")}


def test_a_change_that_no_count_can_tell_evaluates_no_count(world):
    pod = world.pod("zonal-x1-0")
    world.change(pod, ready=False, labels=pod.labels | {"unselected": "yes"})
    assert evaluated(world) == {("PodLifeTime", "zonal-x1")}


def test_a_pod_evaluates_the_owner_that_it_comes_to_conflict_with(world):
    world.deploy("loner", "ax1", affinity=build.repels("plain-x1"))
    assert evaluated(world) == aging("loner") | {(ANTI_AFFINITY, "loner"), (ANTI_AFFINITY, "plain-x1")}


def test_a_taint_evaluates_the_nodes_owners_and_those_with_duplicates_in_its_pool(world):
    world.taint("ax1")
    on_the_node = {(TAINTS, name) for name in ("plain-x1", "zonal-x1", "hosts-x", "doubled-x")}
    assert evaluated(world) == on_the_node | {(DUPLICATES, "doubled-x")}


def test_a_new_node_evaluates_only_the_groups_that_it_gives_a_domain(world):
    world.node("ax9", labels={"pool": "x"})
    assert evaluated(world) == {(SPREAD, "app=hosts-x"), (DUPLICATES, "doubled-x")}


def test_a_new_zone_evaluates_the_groups_of_its_pool_alone(world):
    world.node("dy0", labels={"pool": "y"})
    zonal = {(SPREAD, f"app=zonal-y{i}") for i in range(4)}
    assert evaluated(world) == zonal | {(SPREAD, "app=hosts-y"), (DUPLICATES, "doubled-y")}


def test_a_node_of_another_pool_evaluates_nothing(world):
    world.node("dz0", labels={"pool": "z"})
    assert evaluated(world) == set()


def test_a_node_that_changes_zone_evaluates_the_groups_with_pods_on_it(world):
    node = world.cluster.nodes["ax1"]
    world.change(node, labels=node.labels | {ZONE: "b"})
    groups = {(SPREAD, "app=zonal-x1"), (SPREAD, "app=hosts-x")}
    assert evaluated(world) == aging("plain-x1", "zonal-x1", "hosts-x", "doubled-x") | groups | {
        (DUPLICATES, "doubled-x")
    }


@pytest.mark.one_mode
def test_a_blocked_scope_sleeps_through_changes_to_nodes_that_it_cannot_use(world):
    world.node("dx0", cpu=0.01, labels={"pool": "x"})
    constraints = [build.spread("stuck")]
    world.deploy("stuck", "ax0 ax1 bx0 bx1 cx0 cx1", topologySpreadConstraints=constraints, nodeSelector={"pool": "x"})
    (plan,) = world.engine.reconcile(world.now)
    assert [each.reason for each in plan.findings] == ["no-room"]

    world.now += 60
    world.taint("ay0")
    assert (SPREAD, "app=stuck") not in evaluated(world)
    world.change(world.cluster.nodes["dx0"], allocatable=world.cluster.nodes["ax0"].allocatable)
    assert (SPREAD, "app=stuck") in evaluated(world)


def test_age_wakes_a_scope_by_its_deadline():
    world = World("a1", "a2")
    world.deploy("old", "a1")
    world.change(world.deploy("young", "a1")[0], created=world.now)
    world.engine = Engine(build.policy({"PodLifeTime": {"maxPodLifeTimeSeconds": 86400 + 99}}), world.cluster)
    evaluated(world)

    assert world.engine.next_deadline == world.now + 100
    world.now += 99
    assert evaluated(world) == set()
    world.now += 1
    assert evaluated(world) == {("PodLifeTime", "old")}


def test_the_sweep_counts_and_repairs_drift():
    world = World("a1", "a2")
    world.deploy("web", "a1")
    engine = Engine(build.policy({TAINTS: {}}), world.cluster)
    engine.reconcile(world.now)
    world.taint("a1")  # the engine is not told

    assert engine.reconcile(world.now + SWEEP_SECONDS - 1) == []
    (plan,) = engine.reconcile(world.now + SWEEP_SECONDS)
    assert ([each.pod for each in plan.findings], engine.drift) == (["default/web-0"], 1)


@pytest.mark.one_mode
def test_a_cordon_is_not_kept_waiting_by_many_balancing_scopes():
    world = World("a1", "a2", "b1")
    for i in range(40):
        world.deploy(f"app{i}", "a1 a1", cpu="1m", topologySpreadConstraints=[build.spread(f"app{i}")])
    world.deploy("web", "a2")
    engine = Engine(build.policy({TAINTS: {}, SPREAD: {}}), world.cluster)
    world.listeners.append(engine.observe)
    assert len(engine.finish(world.now)) == 40
    assert not engine.has_stale_intents

    world.node("c1")
    world.taint("a2")
    assert TAINTS in {plan.cause.strategy for plan in engine.reconcile(world.now)}
    assert engine.has_stale_intents
    engine.finish(world.now)
    assert not engine.has_stale_intents
