"""The one set of filters: forecasts agree with it, and a filter that is added to it is obeyed everywhere."""

import pytest
from msgspec.structs import replace

from tests.shared.objects import attach_limit, disk
from tests.support import build, random_worlds
from tests.support.build import HOLDS, MAKE_ROOM, TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.cluster.workloads import successor
from unseat.scheduling.filters import Filters, NodeFilters, can_book
from unseat.scheduling.forecast import forecast
from unseat.scheduling.layout import Layout

KINDS = ("static_refusal", "state_refusal", "start_failure")


@pytest.mark.parametrize("seed", range(30))
def test_a_forecast_has_the_nodes_that_pass_the_filters(seed):
    world = random_worlds.random_world(seed, nodes=(6, 12), apps=(4, 4), replicas=(3, 10))
    random, cluster, names = world.random, world.cluster, list(world.cluster.nodes)
    for app in ("one", "two", "three"):
        world.add(*disk(app), attach_limit(random.choice(names), random.randint(0, 1)))
        world.deploy(app, [random.choice(names)], volumes=build.mounts(app))
    pods, layout = list(cluster.pods.values()), Layout(cluster).holding(random.sample(names, seed % 3))
    for pod in random.sample(pods, 10):
        layout, newcomer = layout.leave(pod, at_once=random.random() < 0.5), successor(cluster, pod)
        filters, result = Filters(layout, newcomer), forecast(layout, newcomer, "LeastAllocated", pod.node)
        fitting = {name for name, node in cluster.nodes.items() if not filters.scheduler_refusal(node)}
        assert {name for each in result.classes for name in each.names} == fitting
        layout = layout.book(replace(newcomer, node=random.choice(names)))


def add_filter(monkeypatch, kind):
    """It refuses the nodes of kubelet 1.30."""
    others = getattr(NodeFilters, kind)

    def refusal(self, *args):
        node = args[0 if kind == "static_refusal" else 1]
        return "are too old" if node.minor_version == 30 else others(self, *args)

    monkeypatch.setattr(NodeFilters, kind, refusal)


@pytest.mark.parametrize("steering", [False, True])
@pytest.mark.parametrize("kind", KINDS)
def test_a_new_filter_stops_a_move_until_the_node_changes(monkeypatch, kind, steering):
    add_filter(monkeypatch, kind)
    world = World("a1", "a2")
    (web,) = world.deploy("web", "a1")
    world.taint("a1")
    world.change(world.cluster.nodes["a2"], minor_version=30)
    rules = policy({TAINTS: {}, "DefaultEvictor": {"nodeFit": True}}, {"steering": steering})
    assert "1 is too old" in world.plan(rules)["web-0"].detail
    simulation = Simulation(world, rules)
    assert (simulation.run(), can_book(Layout(world.cluster), web, "a2")) == ([], False)
    world.change(world.cluster.nodes["a2"], minor_version=31)
    assert simulation.run() == ["web-0"]


@pytest.mark.parametrize("steering", [False, True])
@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("old", ["a1", "b1", None])
def test_a_new_filter_holds_for_a_pending_pod_and_for_its_victim(monkeypatch, kind, steering, old):
    add_filter(monkeypatch, kind)
    world = World("a1")
    world.node("b1", cpu=2)
    world.deploy("web", "a1", cpu="2")
    world.pending("big", cpu="4")
    if old:
        world.change(world.cluster.nodes[old], minor_version=30)
    plan = world.plan(policy({MAKE_ROOM: {}}, HOLDS | {"steering": steering}))
    assert [name for name, each in plan.items() if each.verdict == "evict"] == ([] if old else ["web-0"])


@pytest.mark.parametrize("steering", [False, True])
def test_a_node_on_which_the_pod_would_not_run_stops_a_predicted_move_and_is_no_target(monkeypatch, steering):
    add_filter(monkeypatch, "start_failure")
    world = World("a1", "a2", "a3")
    world.deploy("web", "a1")
    world.taint("a1")
    world.change(world.cluster.nodes["a2"], minor_version=30)
    decision = world.plan(policy({TAINTS: {}}, {"steering": steering}))["web-0"]
    assert (decision.verdict, decision.target) == (("evict", "a3") if steering else ("spare", None))
