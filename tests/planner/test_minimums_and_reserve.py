"""Neither packing strategy empties a node that a pool's minimum would keep, or that the reserve needs."""

import pytest

from tests.support import build
from tests.support.build import CONSOLIDATE, HIGH, HOLDS, PACKING, policy, sized
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import PRICE, ZONE
from unseat.model import NodeGroup
from unseat.rules.policy_warnings import policy_warnings

POOL = "eks.amazonaws.com/nodegroup"
TAINT = {"key": "batch", "effect": "NoSchedule"}


@pytest.fixture(params=[{HIGH: {"thresholds": {"cpu": 90}}}, {CONSOLIDATE: {}}], ids=["high", "consolidate"])
def packing(request):
    return lambda **settings: policy(request.param, PACKING | HOLDS | {"moveCooldown": "5s"} | settings)


def one_pod_each(nodes, millicores=500, **spec):
    world = World()
    world.scoring = "MostAllocated"
    for name in nodes.split():
        world.node(name, labels={POOL: "general"})
        world.deploy(f"on-{name}", [name], **sized(millicores), **spec)
    return world


def packed(world, chosen):
    """The nodes that are still in use afterwards."""
    Simulation(world, chosen).run(200, step=2)
    return sorted({pod.node for pod in world.cluster.pods.values() if pod.active})


def reasons(world, chosen):
    return {each.reason for each in world.plan(chosen).values()}


def minimum(size):
    return [{"nodeSelector": f"{POOL}=general", "minNodes": size}]


def test_a_pool_is_emptied_down_to_its_minimum_and_then_says_so(packing):
    world, chosen = one_pod_each("a1 a2 a3 a4 a5"), packing(pools=minimum(3))
    assert len(packed(world, chosen)) == 3
    assert "evict" not in {each.verdict for each in world.plan(chosen).values()}


def test_the_minimum_in_the_autoscalers_status_counts(packing):
    world = one_pod_each("a1 a2 a3 a4")
    world.put(NodeGroup("g", "eks-general-1ac3f0de", min_nodes=3))
    assert len(packed(world, packing())) == 3


def test_a_node_that_the_minimum_keeps_says_so(packing):
    (first, *_) = one_pod_each("a1 a2").plan(packing(pools=minimum(2))).values()
    assert (first.verdict, first.reason) == ("spare", "pool-minimum")
    assert f"its pool {POOL}=general has a minimum of 2, by the policy's minNodes" in first.detail


def test_nodes_that_are_empty_already_use_up_what_the_pool_can_spare(packing):
    world = one_pod_each("a1 a2")
    world.node("a3", labels={POOL: "general"})
    assert Simulation(world, packing(pools=minimum(2))).run() == []


def test_an_empty_node_that_stays_anyway_is_filled(packing):
    world = World("a1")
    world.scoring = "MostAllocated"
    world.node("a2", labels={POOL: "general"})
    world.deploy("web", "a1", **sized(500))
    assert packed(world, packing(pools=minimum(1))) == ["a2"]


def test_a_protected_node_counts_towards_the_minimum(packing):
    world = one_pod_each("a1 a2 a3")
    world.deploy("bare", "a1", kind=None, **sized(10))
    assert len(packed(world, packing(pools=minimum(2)))) == 2


@pytest.mark.parametrize(("lost", "left"), [(0, 2), (1, 3), (2, 4)])
def test_room_stays_for_the_loss_of_nodes(packing, lost, left):
    assert len(packed(one_pod_each("a1 a2 a3 a4 a5 a6", 1000), packing(reserve={"nodes": lost}))) == left


def test_room_stays_for_the_loss_of_any_zone(packing):
    world, chosen = one_pod_each("a1 a2 b1 b2 c1 c2", 1000), packing(reserve={"zones": 1})
    left = packed(world, chosen)
    assert len(left) < 6
    assert all(sum(not name.startswith(zone) for name in left) >= 2 for zone in "abc")
    assert reasons(world, chosen) <= {"reserve"}


def test_the_gaps_must_be_large_enough_for_the_pods(packing):
    """By the sums, four nodes would do. But no node holds three of these pods."""
    assert len(packed(one_pod_each("a1 a2 a3 a4 a5 a6 a7", 1500), packing(reserve={"nodes": 1}))) == 5


def test_pods_that_repel_each_other_keep_a_spare_node(packing):
    world = one_pod_each("a3 a4", 100)
    for name in ("a1", "a2"):
        world.node(name)
    world.deploy("db", "a1 a2", **sized(100), affinity=build.repels("db"))
    assert len(packed(world, packing(reserve={"nodes": 1}))) == 3


def test_pods_that_are_tied_to_the_lost_zone_need_no_room(packing):
    world = one_pod_each("a1 a2 b1", 100)
    world.deploy("db", "b1", nodeSelector={ZONE: "b"}, **sized(3800))
    world.deploy("logs", "a1", nodeSelector={ZONE: "a"}, **sized(3000))
    world.node("c1")
    world.deploy("web", "c1", nodeSelector={ZONE: "c"}, **sized(100))
    assert packed(world, packing(reserve={"zones": 1})) == ["a1", "b1", "c1"]


def test_the_room_of_a_tainted_pool_is_no_reserve_for_other_pods(packing):
    world = one_pod_each("a1 a2")
    world.node("a3", cpu=64, taints=[TAINT])
    world.node("a4", cpu=64, taints=[TAINT])
    world.deploy("batch", "a3 a4", tolerations=[TAINT], **sized(33_000))
    assert Simulation(world, packing(reserve={"nodes": 1})).run() == []


@pytest.mark.parametrize(("millicores", "evicted"), [(500, ["batch-0"]), (2000, [])])
def test_the_pods_of_a_tainted_pool_do_not_use_up_the_reserve_of_other_nodes(packing, millicores, evicted):
    world = one_pod_each("a1 a2", 1500)
    world.node("a3", cpu=8, taints=[TAINT], labels={PRICE: "9"})
    world.deploy("batch", "a3", tolerations=[TAINT], **sized(millicores))
    assert Simulation(world, packing(reserve={"nodes": 1})).run() == evicted


@pytest.mark.one_mode
def test_a_reserve_that_the_cluster_cannot_hold_is_named(packing):
    world = one_pod_each("a1 a2 b1", 1500)
    assert policy_warnings(packing(reserve={"nodes": 1}), world.cluster) == []
    (warning,) = policy_warnings(packing(reserve={"zones": 1}), world.cluster)
    assert warning.startswith("unseat.reserve: the cluster cannot hold it: after the loss of zone a, the other nodes")
