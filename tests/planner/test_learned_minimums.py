"""Packing learns that a pool is at its minimum, and then leaves its nodes in use."""

import pytest

from tests.support.build import HIGH, HIGH_CPU, PACKING, policy, sized
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import PRICE

KEY, HOUR = "karpenter.sh/nodepool", 3600
pytestmark = pytest.mark.parametrize(
    "plugins", [{HIGH: HIGH_CPU}, {"ConsolidateNodes": {}}], ids=["high", "consolidate"]
)


def after_learning(plugins):
    """A pool of three that nothing shrinks. Two nodes were emptied in vain, and now have a small pod each again."""
    world = World()
    world.scoring = "MostAllocated"
    for name in ("a1", "a2", "a3"):
        world.node(name, labels={KEY: "fixed", PRICE: "1"})
    world.deploy("base", "a1", kind=None, **sized(1500))
    world.deploy("cron", "a2", **sized(300))
    world.deploy("mail", "a3", **sized(400))
    simulation = Simulation(world, policy(plugins, PACKING))
    simulation.run(600, 10)
    assert len(simulation.run(HOUR, 300)) == 2
    assert simulation.core.status().learned_minimums == {f"{KEY}=fixed": 3}
    simulation.evicted.clear()
    world.deploy("chat", "a2", **sized(300))
    world.deploy("feed", "a3", **sized(400))
    return world, simulation


def test_the_pool_is_not_emptied_again_but_for_one_node_after_six_hours(plugins):
    _, simulation = after_learning(plugins)
    assert simulation.run(HOUR, 60) == []
    assert len(simulation.run(7 * HOUR, 120)) == 1
    assert simulation.core.status().learned_minimums == {f"{KEY}=fixed": 3}


def test_a_new_planner_and_a_new_evictor_know_it_too(plugins):
    world, earlier = after_learning(plugins)
    world.listeners.remove(earlier._observe)
    simulation = Simulation(world, earlier.config.policy)
    simulation.stored = earlier.stored
    simulation.restart_evictor()
    assert simulation.run(HOUR, 60) == []


def test_the_nodes_that_stay_take_the_pods_of_another_pool(plugins):
    world, simulation = after_learning(plugins)
    world.deploy("filler", "a1", kind=None, **sized(1750))
    world.node("a4", labels={KEY: "elastic", PRICE: "1"})
    world.deploy("shop", "a4", **sized(200))
    assert simulation.run(HOUR, 60) == ["shop-0"]
    assert world.per_node("shop").keys() <= {"a2", "a3"}


def test_packing_resumes_once_the_pool_has_got_smaller(plugins):
    world, simulation = after_learning(plugins)
    simulation.run(600, 60)
    world.remove_node("a3")
    assert "chat-0" in simulation.run(1200, 20)
