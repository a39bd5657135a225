"""Of a forecast's nodes that are alike, only one is judged."""

import pytest

from tests.support import build, random_worlds
from tests.support.build import CONSOLIDATE, DUPLICATES, LOW, NODE_AFFINITY, SPREAD, policy
from tests.support.world import World
from unseat_planner.placement import predicted
from unseat_planner.strategies import strategies_for
from unseat_planner.strategies.landing_keys import landing_keys
from unseat_planner.view.forecasts import replacement_forecast
from unseat_planner.view.view import View

pytestmark = pytest.mark.one_mode  # a steered pod has no forecast


def test_nodes_with_one_key_get_one_answer_from_every_strategy():
    compared = 0
    for seed in range(60):
        world = random_worlds.random_world(seed, nodes=(6, 12), apps=(3, 4), replicas=(2, 8))
        plugins = random_worlds.placement_plugins(world.random) | random_worlds.utilization_plugins(world)
        rules = policy(plugins | {CONSOLIDATE: {}}, random_worlds.utilization_settings(world))
        view, strategies = View(rules, world.cluster, {}, {}, world.now), strategies_for(rules)
        for pod in (each for each in world.cluster.pods.values() if each.ready):
            layout = view.layout
            forecast = replacement_forecast(view, layout, pod)
            nodes = [world.cluster.nodes[name] for each in forecast.classes for name in each.names]
            for strategy in strategies:
                answers = {}
                for node, key in zip(nodes, landing_keys(view, [strategy], layout, pod, forecast, nodes), strict=True):
                    change = strategy.excess_change(view, layout, pod, forecast, node)
                    answer = change, strategy.reject_target(view, layout, pod, node)
                    compared += key in answers
                    assert answers.setdefault(key, answer) == answer, (seed, strategy, pod.name, node.name)
    assert compared > 1000


def test_nodes_that_differ_only_in_a_load_that_is_far_from_any_threshold_are_alike(monkeypatch):
    world = World(*(f"a{i}" for i in range(20)))
    world.deploy("web", "a0 a0", **build.sized(100))
    for i in range(1, 20):
        world.deploy(f"other{i}", f"a{i}", **build.sized(100 + i))
    seen = []
    monkeypatch.setattr(predicted, "landing_keys", lambda *args: seen.append(list(landing_keys(*args))) or seen[-1])
    world.plan(policy({DUPLICATES: {}, SPREAD: {}, NODE_AFFINITY: build.BOTH_TYPES, LOW: build.LOW_CPU}))
    assert len(seen[0]) > 3
    assert len(set(seen[0])) == 1
