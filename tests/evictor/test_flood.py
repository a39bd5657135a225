"""What a flood of intents costs, counted in checks."""

import uuid
from unittest.mock import patch

from tests.support.build import TAINTS, UNPACED, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.protocol.messages import encode
from unseat_evictor.checks.checks import Checks
from unseat_evictor.state.effects import Evict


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


def large_drain(replicas, at_once):
    world = World("a1")
    world.node("a2", cpu=100)
    for pod in world.deploy("web", ["a1"] * replicas, cpu="1m"):
        world.put(pod, removed=True)
        world.change(pod, uid=str(uuid.uuid5(uuid.NAMESPACE_DNS, pod.name)))
    world.taint("a1")
    return Simulation(world, policy({TAINTS: {}}, UNPACED | {"maxInFlight": at_once, "burst": at_once}))


def test_each_move_is_written_a_few_times_however_many_siblings_move_with_it():
    simulation = large_drain(40, 40)
    assert len(simulation.run(10)) == len(simulation.said("moved")) == 40
    assert sum(len(store.records) for store in simulation.stores) <= 8 * 40


def test_a_new_leader_announces_many_large_moves_in_messages_that_nats_takes():
    simulation = large_drain(400, 100)
    simulation.lost = Evict
    simulation.react()
    simulation.stores.clear()
    simulation.restart_evictor()
    simulation.react()
    messages = simulation.stores[0].announcements
    assert sum(len(each.open) for each in messages) == 100
    assert max(sizes := [len(encode(each)) for each in messages]) < 2**19 and sum(sizes) > 2**20
