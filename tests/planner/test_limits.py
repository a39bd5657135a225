"""The planner and the evictor read the limits and the grace period alike."""

import pytest

from tests.support.build import MAKE_ROOM, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.protocol.messages import Cause, Move, MovePhase
from unseat.rules.limits import is_stuck_terminating
from unseat_planner.placement.choice import can_steer
from unseat_planner.view.view import View


def test_a_limit_for_each_node_counts_the_nodes_of_a_chain_apart(steering):
    """Either both pods leave a1, or `mid` leaves a2 for the room of `tiny`, which takes steering."""
    world = World()
    for name, cpu in {"a1": 6, "a2": 6, "b1": 4, "c1": 2, "c2": 2}.items():
        world.node(name, cpu=cpu)
    world.deploy("pair", "a1 a1", cpu="1")
    world.deploy("mid", "a2", cpu="4", priority=1, nodeSelector={"topology.kubernetes.io/zone": "b"})
    world.deploy("tiny", "b1", cpu="2")
    world.pending("big", cpu="6", priority=1)
    simulation = Simulation(world, policy({MAKE_ROOM: {}}, maxNoOfPodsToEvictPerNode=1))
    assert simulation.run() == (["tiny-0", "mid-0"] if steering else [])


@pytest.mark.parametrize(("stated", "is_short"), [({}, False), ({"gracePeriodSeconds": 0}, True)])
def test_a_grace_period_of_zero_is_a_value(steering, stated, is_short):
    world, rules = World("a1"), policy({MAKE_ROOM: {}}, **stated)
    (db,) = world.deploy("db", "a1", "StatefulSet", terminationGracePeriodSeconds=3600)
    assert can_steer(View(rules, world.cluster, {}, {}, world.now), db) is (steering and is_short)
    world.change(db, terminating=True)
    move = Move(db, "db", Cause("p", MAKE_ROOM, ""), "make-room", "", world.now, state=MovePhase.EVICTED)
    assert is_stuck_terminating(world.cluster, rules, move, world.now + 10) is is_short
