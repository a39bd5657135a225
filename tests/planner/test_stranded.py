"""A replacement that finds no node."""

import pytest

from tests.support.build import HOLDS, MAKE_ROOM, TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World


@pytest.mark.one_mode
def test_room_is_made_for_a_stranded_replacement_as_soon_as_its_move_has_timed_out():
    world = World("a1", "a2", "a3")
    world.deploy("big", "a1", cpu="3")
    world.deploy("web", "a2", cpu="1500m")
    world.deploy("api", "a3", cpu="1500m")
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}, MAKE_ROOM: {}}, HOLDS | {"moveTimeout": "60s"}))
    assert simulation.run(55) == ["big-0"]
    assert len(simulation.run(30)) == 2
    assert [pod.ready for pod in world.pods("big")] == [True]
