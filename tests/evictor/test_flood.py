"""What a flood of intents costs, counted in checks."""

from unittest.mock import patch

from tests.support.build import TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat_evictor.checks.checks import Checks


def test_an_eviction_in_a_flood_takes_few_checks_and_every_waiting_pod_is_still_reported():
    world = World("a1")
    world.node("a2", cpu=100)
    for index in range(300):
        world.deploy(f"app{index}", "a1", cpu="1m")
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}}, {"maxInFlight": 100}))
    simulation.run(3, step=0.25)
    earlier = len(simulation.evicted)
    with patch.object(Checks, "check", autospec=True, side_effect=Checks.check) as check:
        evicted = len(simulation.run(2, step=0.25)) - earlier
    assert evicted == 10
    assert check.call_count < 120 * evicted
    assert len({name for name, _ in simulation.said("wait") + simulation.said("evict")}) == 300


def test_intents_that_have_not_had_their_turn_count_as_waiting():
    world = World("a1")
    world.node("a2", cpu=100)
    for index in range(300):
        world.deploy(f"app{index}", "a1", cpu="1m")
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}}))
    evicted = simulation.run(0.25, step=0.25)
    waiting = simulation.core.status().waiting
    assert waiting["unchecked"] > 0
    assert sum(waiting.values()) == 300 - len(evicted)
