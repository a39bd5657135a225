"""What the strategies do when they can choose where a replacement goes."""

import pytest

from tests.support import build
from tests.support.build import DUPLICATES, GPU, HIGH, LOW, LOW_CPU, TAINTS, repels, requesting, spread
from tests.support.simulation import DENIED, Simulation
from tests.support.world import World
from unseat.base.errors import InputError
from unseat.base.wellknown import HOSTNAME
from unseat.model import CORDON_TAINT
from unseat_planner.engine.engine import Engine

pytestmark = pytest.mark.one_mode

PACK = {HIGH: {"thresholds": {"cpu": 60}}}


def steering(plugins, **settings):
    return build.policy(plugins, {"steering": True} | settings)


def run(world, plugins, **settings):
    simulation = Simulation(world, steering(plugins, **settings))
    simulation.run(90)
    assert not simulation.said("futile") and not simulation.holds
    return simulation


def nodes(*names):
    world = World()
    for name in names:
        world.node(name, cpu=8)
    return world


def in_use(world):
    return sorted({pod.node for pod in world.cluster.pods.values()})


def cordon(world, name):
    world.change(world.cluster.nodes[name], cordoned=True, taints=(CORDON_TAINT,))


def pool(*pods_per_node):
    """Nodes of 8 cores, with so many workloads of one pod and one core each."""
    world = nodes(*(f"a{i}" for i in range(len(pods_per_node))))
    for i, count in enumerate(pods_per_node):
        for serial in range(count):
            world.deploy(f"app{i}{serial}", f"a{i}", cpu="1")
    return world


def test_high_empties_the_nodes_with_the_fewest_pods_although_one_is_empty():
    world = pool(0, 1, 2, 2, 3, 4, 4)
    assert len(run(world, PACK).evicted) == 8
    assert in_use(world) == ["a5", "a6"]


def test_high_empties_several_nodes_side_by_side():
    assert len(set(run(pool(1, 1, 1, 5), PACK).times[1:])) == 1


def test_high_prefers_a_large_node_to_a_small_one_with_as_many_pods():
    world = nodes("a1")
    world.node("a2", cpu=32)
    world.deploy("web", "a1", cpu="1")
    world.deploy("api", "a2", cpu="1")
    run(world, PACK)
    assert in_use(world) == ["a1"]


@pytest.mark.parametrize(("headroom", "left"), [(0, 1), ("12%", 1), ("13%", 2), (13, 2)])
def test_high_leaves_headroom(headroom, left):
    world = pool(3, 4)
    run(world, PACK, packingHeadroom=headroom)
    assert len(in_use(world)) == left


@pytest.mark.parametrize("headroom", [100, "-1%", "some", 0.1])
def test_headroom_must_be_a_percentage(headroom):
    with pytest.raises(InputError, match="packingHeadroom"):
        steering(PACK, packingHeadroom=headroom)


@pytest.mark.parametrize(
    "spec",
    [{"affinity": repels("web")}, {"topologySpreadConstraints": [spread("web", HOSTNAME, hard=False)]}],
)
def test_high_keeps_replicas_apart_that_ask_for_it(spec):
    world = nodes("a1", "a2", "a3")
    world.deploy("web", "a1 a2 a3", **spec)
    assert not run(world, PACK).evicted


def test_high_never_gathers_a_workload_on_one_node():
    world = nodes("a1", "a2", "a3", "a4")
    world.deploy("web", "a1 a2 a3 a4")
    assert len(run(world, PACK).evicted) == 2
    assert len(in_use(world)) == 2


def test_high_respects_gpus_and_pod_slots():
    world = pool(0, 0, 5, 6)
    for name, more in (("a0", {GPU: 1}), ("a1", {GPU: 1}), ("a3", {"pods": 6})):
        world.change(world.cluster.nodes[name], allocatable=world.cluster.nodes[name].allocatable | more)
    world.deploy("train", "a0", **requesting(gpu=1))
    world.deploy("serve", "a1", **requesting(gpu=1))
    world.node("a4")
    world.deploy("web", "a4", cpu="1")
    assert run(world, PACK).evicted == ["web-0"]
    assert world.per_node("web") == {"a2": 1}


def test_a_workload_that_can_spare_no_pod_does_not_stall_the_pool():
    world = pool(1, 1, 1, 2, 5)
    for app in ("app00", "app10", "app20"):
        world.budget(app, 0)
    assert sorted(run(world, PACK).evicted) == ["app30-0", "app31-0"]


def test_a_denied_pod_does_not_stall_the_pool():
    world = pool(1, 2, 5)
    simulation = Simulation(world, steering(PACK))
    simulation.stuck["app00-0"] = DENIED
    assert sorted(simulation.run(60)) == ["app10-0", "app11-0"]


def test_a_node_whose_pods_cannot_be_steered_is_emptied_by_prediction():
    world = nodes("a1", "a2")
    world.deploy("big", "a1 a1 a1 a1 a1", cpu="1")
    world.deploy("small", "a2 a2", cpu="500m", namespace="skipped")
    simulation = Simulation(world, steering(PACK, unsteeredNamespaces=["skipped"], holdNodes=True))
    simulation.run(60)
    assert in_use(world) == ["a1"]
    assert simulation.holds == [("a2", True), ("a2", False)]


def test_low_takes_the_fewest_pods():
    world = nodes("a1", "a2")
    world.deploy("small", "a1 a1 a1 a1", cpu="1")
    world.deploy("large", "a1 a1", cpu="1500m")
    assert sorted(run(world, {LOW: LOW_CPU}, holdNodes=True).evicted) == ["large-0", "large-1"]


def test_duplicates_are_spread_against_the_schedulers_taste_and_the_reason_says_that_steering_would():
    world = nodes("a1", "a2", "a3")
    world.deploy("web", "a1 a1", cpu="1")
    world.deploy("big", "a2 a3", cpu="7")
    world.change(world.cluster.nodes["a1"], allocatable={"cpu": 64000, "memory": 2**40, "pods": 110})
    world.change(world.cluster.nodes["a1"], images=dict.fromkeys(world.pod("web-0").template.images, 3000 * 2**20))
    (refused,) = world.plan(build.policy({DUPLICATES: {}})).values()
    assert refused.reason == "no-gain" and refused.detail.endswith("steering would allow the move")
    assert len(run(world, {DUPLICATES: {}}).evicted) == 1
    assert len(world.per_node("web")) == 2


def test_a_tight_drain_is_packed_so_that_every_pod_fits():
    world = nodes("a1", "a2", "a3")
    world.deploy("fixed", "a2", cpu="4")
    world.deploy("other", "a3", cpu="6")
    world.deploy("a-small", "a1", cpu="2")
    world.deploy("large", "a1", cpu="4")
    cordon(world, "a1")
    assert run(world, {TAINTS: {}}).evicted == ["large-0", "a-small-0"]
    assert (world.per_node("large"), world.per_node("a-small")) == ({"a2": 1}, {"a3": 1})


def test_a_drain_with_room_is_steered_only_if_a_strategy_gains():
    world = nodes("a1", "a2", "a3")
    world.deploy("web", "a1")
    world.deploy("big", "a2", cpu="6")
    cordon(world, "a1")
    assert not world.plan(steering({TAINTS: {}}))["web-0"].steered
    assert len(run(world, {TAINTS: {}} | PACK).evicted) == 1
    assert in_use(world) == ["a2"]


def test_workloads_take_turns_and_all_get_one_if_the_evictor_serves_none():
    world = pool(7, 0)
    cordon(world, "a0")
    engine = Engine(steering({TAINTS: {}}), world.cluster)

    def intents_after(seconds):
        engine.finish(world.now + seconds)
        return sum(each.verdict == "evict" for plan in engine.plans.values() for each in plan.findings)

    assert [intents_after(seconds) for seconds in (0, 3, 6)] == [2, 6, 7]
