"""Evaluating plans only when the evictor needs them must not change what a simulation finds."""

from unittest.mock import patch

import pytest

from tests.support import build
from tests.support.random_worlds import placement_plugins, random_world
from unseat.cluster.state import Cluster
from unseat_evictor.state.config import EvictorConfig
from unseat_sim.driver import Driver
from unseat_sim.run import run
from unseat_sim.run.what_if import WhatIf

ASSUMPTIONS = run.Assumptions(0, 10, 2, False, 60, 86400)


def outcome(seed, steering, on_demand):
    world = random_world(seed)
    policy = build.policy(placement_plugins(world.random), {"steering": steering})
    simulation = run.Simulation(
        Cluster(world.cluster.objects()), world.now, EvictorConfig(policy, 300), ASSUMPTIONS, WhatIf()
    )
    with patch.object(run, "Driver", lambda *args, **_: Driver(*args, on_demand=on_demand)):
        found = simulation.run()
    return found.at_rest, found.evictions, [each.after for each in found.excess]


def both(steering):
    return ([outcome(seed, steering, on_demand) for seed in range(25)] for on_demand in (False, True))


def test_it_ends_as_a_planner_that_evaluates_everything_does():
    eager, on_demand = both(steering=False)
    assert sum(evictions for _, evictions, _ in eager) > 50
    assert on_demand == eager


def test_with_steering_workloads_take_their_turns_in_another_order_to_the_same_effect():
    def totals(outcomes):
        at_rest, evictions, excess = zip(*outcomes, strict=True)
        return sum(at_rest), sum(evictions), sum(map(sum, excess))

    eager, on_demand = map(totals, both(steering=True))
    assert eager[0] == on_demand[0] == 25
    assert on_demand == pytest.approx(eager, rel=0.05)
