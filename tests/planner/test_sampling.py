"""The ring of nodes that the scheduler samples."""

from unittest.mock import patch

from tests.support.world import World
from unseat.scheduling import sampling


def test_the_ring_outlasts_a_taint_and_follows_a_new_node():
    world = World(*(f"a{index}" for index in range(10)))
    assert sampling.chance_of_seeing(world.cluster, ["a0", "a1"], 0.5) == 0.6
    world.taint("a3")
    with patch.object(sampling, "zip_longest", side_effect=AssertionError("the ring was built again")):
        assert sampling.chance_of_seeing(world.cluster, ["a0", "a1"], 0.5) == 0.6
    world.node("a05")
    assert sampling.chance_of_seeing(world.cluster, ["a0", "a05"], 0.5) == 6.5 / 11
