"""Whatever the mix of strategies, carrying out the plans ends, and never goes round in a circle."""

from collections import Counter

import pytest

from tests.support import build
from tests.support.random_worlds import (
    PLACEMENT,
    placement_plugins,
    random_world,
    utilization_plugins,
    utilization_settings,
)
from tests.support.simulation import Simulation
from tests.support.world import World


def placement(world):
    return tuple(sorted((pod.owner_uid, pod.node) for pod in world.cluster.pods.values() if pod.active))


def follow_plans(seed):
    """One intent at a time, any of them, with no back-off to hide a loop."""
    world = random_world(seed, replicas=(1, 8))
    evictor = {"DefaultEvictor": {"nodeFit": world.random.random() < 0.5}}
    policy = build.policy(placement_plugins(world.random) | evictor, build.UNPACED)
    seen = [placement(world)]
    while intents := sorted(each.uid for each in world.plan(policy).values() if each.verdict == "evict"):
        world.evict(world.random.choice(intents))
        for _ in range(3):
            world.tick(2)
        assert placement(world) not in seen, f"seed {seed}"
        seen.append(placement(world))
    return len(seen) - 1


@pytest.mark.one_mode
@pytest.mark.parametrize("batch", range(5))
def test_plans_come_to_rest_and_never_return_to_a_placement(batch):
    assert sum(follow_plans(seed) for seed in range(batch * 60, batch * 60 + 60)) > 60


def run_evictor(seed):
    world = random_world(seed, replicas=(1, 8))
    plugins = placement_plugins(world.random) | {"DefaultEvictor": {"nodeFit": True}}
    simulation = Simulation(world, build.policy(plugins))
    evictions = len(simulation.run(150))
    assert len(simulation.run(3600, step=200)) == evictions, f"seed {seed}"
    return evictions, len(simulation.said("futile"))


def test_moves_made_side_by_side_come_to_rest_too_and_hardly_any_is_futile(steering):
    seeds = range(45 if steering else 150)
    evictions, futile = map(sum, zip(*map(run_evictor, seeds), strict=True))
    assert evictions > len(seeds) * 4 / 3
    assert futile <= evictions / 50


def balance_and_pack(seed, steering=False):
    world = random_world(seed, replicas=(1, 8))
    others = placement_plugins(world.random) if world.random.random() < 0.5 else {}
    others = PLACEMENT if seed % 4 == 0 else others  # every rank at once
    plugins = utilization_plugins(world) | others | {"DefaultEvictor": {"nodeFit": True}}
    simulation = Simulation(world, build.policy(plugins, utilization_settings(world) | {"steering": steering}))
    seen = [placement(world)]

    def remember():
        if not simulation.core.records.moves.rows and placement(world) != seen[-1]:
            assert placement(world) not in seen, f"seed {seed}"
            seen.append(placement(world))

    def finish_moves():
        """A group must begin soon after its hold, and a steered replacement soon after the leader was last heard."""
        for _ in range(30):
            if simulation.core.records.moves.rows or simulation.core.records.groups.rows:
                simulation.run(1)
        remember()

    simulation.run(120, each=remember)
    evictions = len(simulation.run(3000, step=300, each=finish_moves))  # long enough for back-offs and memories to end
    assert len(simulation.run(7200, step=900)) == evictions, f"seed {seed}"
    assert not world.cluster.held and not simulation.core.records.groups.rows, f"seed {seed}"
    tally = Counter(each.strategy for each in simulation.decisions if each.verdict == "evict")
    both = evictions if {build.LOW, build.HIGH} <= plugins.keys() else 0
    return tally + Counter(both=both, all=evictions, futile=len(simulation.said("futile")))


def test_balancing_packing_and_making_room_come_to_rest_together(steering):
    tally = sum((balance_and_pack(seed, steering) for seed in range(100 if steering else 150)), Counter())
    assert min(tally[name] for name in (build.LOW, build.HIGH, build.MAKE_ROOM, "both")) > 10, tally
    assert tally["futile"] <= tally["all"] / 20, tally


def test_high_does_not_empty_a_node_that_duplicates_would_fill_again():
    world = World("a1", "a2", "a3")
    world.deploy("web", "a1 a2 a3")
    world.deploy("big", "a2 a3", cpu="2")
    plugins = {build.HIGH: {"thresholds": {"cpu": 30}}, build.DUPLICATES: {}}
    assert Simulation(world, build.policy(plugins, build.HOLDS)).run(60) == []
    assert Simulation(world, build.policy({build.HIGH: plugins[build.HIGH]}, build.HOLDS)).run(60) == ["web-0"]
