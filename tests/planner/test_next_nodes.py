"""With `scaleInHints`, a strategy that empties nodes says which are next, in a steady order, and empties those."""

import pytest

from tests.support.build import CONSOLIDATE, HIGH, HOLDS, PACKING, policy, sized
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import PRICE
from unseat.protocol.messages import ALL_NODES, NEXT_NODES
from unseat.protocol.sharding import owner_of
from unseat_planner.engine.engine import Engine

HINTS = PACKING | HOLDS | {"scaleInHints": True}


@pytest.fixture(params=[{HIGH: {"thresholds": {"cpu": 60}}}, {CONSOLIDATE: {}}], ids=["high", "consolidate"])
def hinting(request):
    return lambda **settings: policy(request.param, HINTS | settings)


def full_world():
    """No node can go yet. a1 has one pod that no scale-in takes, a2 has two, and the others three."""
    world = World("a1", "a2", "a3", "a4")
    world.scoring = "MostAllocated"
    world.deploy("web", ["a1"] * 8 + ["a2"] * 7 + ["a3", "a4"] * 6, **sized(400))
    for index, node in enumerate(["a1", "a2", "a2", *["a3", "a4"] * 3]):
        world.deploy(f"lone{index}", [node], **sized(400))
    return world


def started(world, chosen):
    engine = Engine(chosen, world.cluster)
    world.listeners.append(engine.observe)
    return engine


def next_nodes(world, engine):
    world.now += 20
    engine.finish(world.now)
    return [name for plan in engine.plans.values() for name in plan.next_nodes]


def test_half_of_the_nodes_are_next_before_there_is_room_those_first_whose_pods_can_shrink(hinting):
    world = full_world()
    assert next_nodes(world, started(world, hinting())) == ["a1", "a2"]
    assert next_nodes(world, started(world, hinting(scaleInHints=False))) == []


def test_a_node_that_cannot_go_is_never_next(hinting):
    world = full_world()
    world.deploy("bare", "a1", kind=None, **sized(10))
    assert next_nodes(world, started(world, hinting())) == ["a2", "a3"]
    assert next_nodes(world, started(world, hinting(pools=[{"minNodes": 4}]))) == []


def test_the_order_changes_only_for_a_clear_gain(hinting):
    world = full_world()
    engine = started(world, hinting())
    assert next_nodes(world, engine) == ["a1", "a2"]
    world.deploy("db", "a1 a1", "StatefulSet", **sized(10))
    assert next_nodes(world, engine) == ["a1", "a2"]
    assert next_nodes(world, started(world, hinting()))[0] == "a2"
    world.deploy("logs", ["a1"] * 4, "StatefulSet", **sized(10))
    assert next_nodes(world, engine) == ["a2", "a3"]


def test_a_new_planner_takes_the_order_from_the_hints(hinting):
    world = full_world()
    for pod in world.pods("web"):
        world.change(pod, deletion_cost={"a2": -20, "a1": -10}.get(pod.node, 0))
    world.deploy("db", "a1", "StatefulSet", **sized(10))
    assert next_nodes(world, started(world, hinting())) == ["a2", "a1"]


def test_a_dearer_node_comes_before_one_that_is_easier_to_empty():
    world = full_world()
    world.change(node := world.cluster.nodes["a4"], labels=node.labels | {PRICE: "1"})
    assert next_nodes(world, started(world, policy({CONSOLIDATE: {}}, HINTS))) == ["a4", "a1"]


def test_one_planner_has_both_the_moves_and_the_order():
    teams = [(f"a{index}", f"b{index}", f"c{index}") for index in range(20)]
    assert all(owner_of(NEXT_NODES, each) == owner_of(ALL_NODES, each) for each in teams)


def test_a_scale_in_empties_the_next_node_but_for_one_eviction(hinting):
    world = full_world()
    simulation = Simulation(world, hinting())
    simulation.run(10)
    world.controllers.scale(world.pod("web-0"), 18)
    assert simulation.run(60) == ["lone0-0"]
    assert "a1" not in world.per_node("web")


def test_a_node_is_not_next_after_one_whose_workload_it_shares(hinting):
    """A scale-in of web empties a1 or a2, but not both. That of api takes most of a3's pods."""
    world = World("a1", "a2", "a3", "a4", "a5", "a6", "a7", "a8", "a9", "a10")
    world.scoring = "MostAllocated"
    others = [f"a{index}" for index in range(4, 11)]
    world.deploy("web", ["a1", "a2"] * 9 + others * 4, **sized(400))
    world.deploy("api", ["a3"] * 9 + others * 3, **sized(400))
    for node in others:
        world.deploy(f"db-{node}", [node] * 2, "StatefulSet", **sized(400))
    assert next_nodes(world, started(world, hinting()))[:2] == ["a1", "a3"]
