"""A budget's status comes by a watch of its own."""

from tests.support.world import World
from unseat.rules.budgets import budget_refusal


def test_a_moved_pod_counts_against_a_late_status_even_when_it_has_gone():
    world = World("a1")
    moved, staying, _ = world.deploy("web", "a1 a1 a1")
    world.budget("web", 1)
    world.put(moved, removed=True)
    assert budget_refusal(world.cluster, staying, [moved.uid]).reason == "pdb"
