"""ConsolidateNodes moves a pod off a node that stays, if that lets it empty a node whose pod fits nowhere else."""

import pytest

from tests.support.build import CONSOLIDATE, HIGH, HOLDS, LOW, PACKING, policy, sized
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import PREFER_NO_EVICTION, PRICE, ZONE

steered_only = pytest.mark.one_mode  # only a chosen target is sure to leave the room to the pod that it is made for


def full_zone():
    """The pod on a1 must stay in its zone, where a2 lacks the room until api has moved to b1."""
    world = World()
    for name in ("a1", "a2", "b1"):
        world.node(name, labels={PRICE: "1"})
    world.deploy("bare", "a2 b1", kind=None, **sized(2000))
    world.deployment("zonal", "a1", nodeSelector={ZONE: "a"}, **sized(1000))
    world.deployment("api", "a2", **sized(1500))
    return world


def consolidating(settings=None, **args):
    return policy({CONSOLIDATE: args}, {"steering": True} | (settings or {}))


@steered_only
@pytest.mark.parametrize("surge", [False, True])
def test_a_pod_makes_way_for_one_that_is_tied_to_a_full_zone(surge):
    world = full_zone()
    simulation = Simulation(world, consolidating({"surge": surge}))
    assert simulation.run(300) == ["api-0", "zonal-0"]
    assert (world.per_node("api"), world.per_node("zonal")) == ({"b1": 1}, {"a2": 1})
    assert not simulation.said("futile")


@steered_only
def test_the_plan_says_whom_the_move_is_for_and_the_saving_is_the_emptied_nodes():
    world = full_zone()
    plan = world.plan(consolidating())
    api, zonal = plan["api-0"], plan["zonal-0"]
    assert (api.verdict, api.target, zonal.verdict, zonal.target) == ("evict", "b1", "wait", "a2")
    assert api.detail.startswith("moving it makes room on node a2 for default/zonal-0, so that node a1 can be emptied")
    simulation = Simulation(world, consolidating())
    simulation.run(300)
    assert [(each.node, each.evictions) for each in simulation.core.records.emptied] == [("a1", 2)]


@steered_only
def test_a_large_pod_gets_room_from_a_small_one():
    world = World("a1", "a2", "a3")
    world.deploy("bare", "a2", kind=None, **sized(1800))
    world.deploy("other", "a3", kind=None, **sized(2900))
    world.deploy("large", "a1", **sized(2000))
    world.deploy("small", "a2", **sized(1000))
    assert Simulation(world, consolidating()).run(300) == ["small-0", "large-0"]


@steered_only
def test_a_pod_makes_way_although_a_node_that_failed_would_have_taken_its_only_place():
    world, roles = World(), {"a1": "first", "a2": "zonal api", "a3": "zonal", "a4": "first api", "a5": ""}
    for name, role in roles.items():
        world.node(name, labels={PRICE: "2" if name == "a1" else "1"} | dict.fromkeys(role.split(), "yes"))
    world.deploy("bare", "a2 a4 a5", kind=None, **sized(2000))
    world.deployment("api", "a2", nodeSelector={"api": "yes"}, **sized(1500))
    world.deployment("first", "a1", nodeSelector={"first": "yes"}, **sized(1200))
    world.deployment("second", "a1", nodeSelector={"api": "yes"}, **sized(1000))
    world.deployment("zonal", "a3", nodeSelector={"zonal": "yes"}, **sized(1000))
    assert Simulation(world, consolidating()).run(300) == ["api-0", "zonal-0"]


@steered_only
def test_a_pod_makes_way_by_going_to_a_node_that_has_turned_out_to_stay():
    world, roles = World(), {"a1": "api", "a2": "zonal api", "a3": "zonal", "a4": ""}
    for name, role in roles.items():
        world.node(name, labels={PRICE: "2" if name == "a1" else "1"} | dict.fromkeys(role.split(), "yes"))
    world.deploy("bare", "a2", kind=None, **sized(2000))
    world.deploy("other", "a4", kind=None, **sized(2400))
    world.deployment("api", "a2", nodeSelector={"api": "yes"}, **sized(1500))
    world.deployment("tied", "a1", nodeSelector={"api": "yes"}, **sized(1200))
    world.deployment("zonal", "a3", nodeSelector={"zonal": "yes"}, **sized(1000))
    assert Simulation(world, consolidating()).run(300) == ["api-0", "zonal-0"]


@steered_only
@pytest.mark.parametrize("obstacle", ["budget", "preference", "last pod", "small saving", "no room"])
def test_nothing_moves_unless_the_pod_in_the_way_can(obstacle):
    world, chosen = full_zone(), consolidating()
    if obstacle == "budget":
        world.budget("api", 0)
    elif obstacle == "preference":
        world.change(world.pod("api-0"), annotations={PREFER_NO_EVICTION: "true"})
    elif obstacle == "last pod":
        world.change(world.pod("zonal-0"), annotations={"descheduler.alpha.kubernetes.io/evict": "true"})
        chosen = consolidating({"lastPod": "spare"})
    elif obstacle == "small saving":
        chosen = consolidating(minSavingsPerEviction=0.6)
    else:
        world.deploy("more", "b1", kind=None, **sized(600))
    assert Simulation(world, chosen).run(300) == []


def test_high_takes_no_pod_from_a_node_that_is_not_underused():
    chosen = policy({HIGH: {"thresholds": {"cpu": 40}}}, PACKING | HOLDS)
    assert Simulation(full_zone(), chosen).run(300) == []


@steered_only
def test_no_pod_makes_way_where_only_another_strategy_keeps_the_pod_out():
    world = World("a1", "a2", "b1")
    world.deploy("bare", "a2 b1", kind=None, **sized(1000))
    world.deployment("zonal", "a1", nodeSelector={ZONE: "a"}, **sized(1000))
    world.deployment("api", "a2", **sized(1500))
    low = {"thresholds": {"cpu": 5}, "targetThresholds": {"cpu": 70}}
    assert Simulation(world, policy({CONSOLIDATE: {}, LOW: low}, {"steering": True})).run(300) == []
