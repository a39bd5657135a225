"""LowNodeUtilization, by requests and by real usage."""

import pytest
from msgspec.structs import replace

from tests.support import build
from tests.support.build import DUPLICATES, GPU, HOLDS, LOW, LOW_CPU, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.selectors import EVERYTHING
from unseat.base.wellknown import ZONE
from unseat.model import METRIC_RESOURCE, SAMPLE_SECONDS, Sample, Taint
from unseat_planner.engine.engine import Engine
from unseat_planner.solvers import relieve
from unseat_planner.strategies.meter import Meter
from unseat_planner.strategies.node_usage import NodeUsage

REAL = LOW_CPU | {"metricsUtilization": {"source": "KubernetesMetrics"}}


def run(world, args=LOW_CPU, settings=None, seconds=120):
    return Simulation(world, policy({LOW: args}, settings)).run(seconds)


def singles(world, node, count, **spec):
    for index in range(count):
        world.deploy(f"{node}x{index}", node, **spec)


def per_node(world):
    return {name: len(world.cluster.on_node[name]) for name in world.cluster.nodes}


def test_a_receiver_is_filled_to_its_target_though_it_stops_being_underused_on_the_way():
    world = World("a1", "a2")
    world.deploy("web", ["a1"] * 16, cpu="250m")
    assert (len(run(world)), world.per_node("web")) == (8, {"a1": 8, "a2": 8})


def test_a_node_that_was_never_underused_receives_nothing():
    world = World("a1", "a2")
    world.deploy("web", ["a1"] * 16 + ["a2"] * 4, cpu="250m")
    assert run(world) == []


def test_a_pod_that_would_take_the_receiver_over_its_target_stays():
    world = World("a1", "a2")
    world.deploy("big", "a1", cpu="3")
    assert world.plan(policy({LOW: LOW_CPU}))["big-0"].detail == (
        "node a1 is too full: its pods request 75% of its cpu (the policy aims for at most 50%), "
        "but no node would be a better place for it: 1 lacks cpu, 1 would go over the target with it"
    )


def test_only_pods_that_relieve_the_excess_move_and_the_fewest_of_them():
    world = World("a1", "a2")
    world.deploy("idle", "a1 a1", priority=-5, **build.requesting(memory="1Gi"))
    world.deploy("small", ["a1"] * 10, cpu="200m")
    world.node("a3", cpu=2)
    world.deploy("large", "a1 a3", cpu="1")
    assert run(world) == ["large-0"]


def test_pods_that_select_their_pool_do_not_leave_for_an_idle_node_of_another():
    world = World()
    for name, pool in (("a1", "a"), ("a2", "a"), ("a3", "b")):
        world.node(name, labels={"pool": pool})
    world.deploy("web", "a1 a1 a1 a2 a2 a2", cpu="1", nodeSelector={"pool": "a"})
    assert run(world) == []


def test_a_pod_that_its_sibling_bars_from_the_idle_node_gives_way_to_another():
    world = World("a1", "b1", "b2")
    world.deploy("db", "a1 b1", cpu="1", priority=-1, affinity=build.repels("db", ZONE))
    world.deploy("web", "a1 a1", cpu="1")
    assert run(world) == ["web-0"]


def test_a_pod_that_would_come_back_gives_way_to_one_that_would_really_leave():
    world = World("a1", "a2", "a3")
    apart = {"podAntiAffinity": {build.PREFERRED: [{"weight": 100, "podAffinityTerm": build.term("ingress")}]}}
    world.deploy("ingress", "a1 a2 a3", "StatefulSet", cpu="500m", priority=-1, affinity=apart)
    world.deploy("web", "a1 a1", cpu="1")
    assert run(world) == ["web-0"]


@pytest.mark.parametrize(("number", "evictions"), [(1, 4), (2, 0)])
def test_number_of_nodes_counts_the_underused_ones_at_the_start(number, evictions):
    world = World("a1", "a2", "a3")
    singles(world, "a1", 8, cpu="500m")
    assert len(run(world, LOW_CPU | {"numberOfNodes": number})) == evictions


def test_deviation_thresholds_are_distances_from_the_mean():
    world = World("a1", "a2", "a3")
    for node, count in (("a1", 9), ("a2", 6), ("a3", 3)):
        singles(world, node, count, cpu="400m")
    run(world, {"thresholds": {"cpu": 10}, "targetThresholds": {"cpu": 10}, "useDeviationThresholds": True})
    assert per_node(world) == {"a1": 7, "a2": 6, "a3": 5}


def test_an_extended_resource_is_balanced_too():
    world = World("a1", "a2", "a3")
    for name in ("a1", "a2"):
        world.change(world.cluster.nodes[name], allocatable=world.cluster.nodes[name].allocatable | {GPU: 4})
    world.deploy("train", ["a1"] * 4, **build.requesting(gpu=1, cpu="100m"))
    world.deploy("web", "a1", priority=-1)
    run(world, {"thresholds": {GPU: 20}, "targetThresholds": {GPU: 50}})
    assert (world.per_node("train"), world.per_node("web")) == ({"a1": 2, "a2": 2}, {"a1": 1})


def test_the_limit_for_a_node_counts_over_the_window_and_holds_up_no_other_node():
    world = World("a1", "a2", "a3", "a4")
    singles(world, "a1", 8, cpu="500m")
    singles(world, "a2", 6, cpu="500m")
    simulation = Simulation(world, policy({LOW: LOW_CPU | {"evictionLimits": {"node": 1}}}))
    assert sorted(name[:2] for name in simulation.run(200)) == ["a1", "a2"]
    assert any("evictionLimits.node, 1 in 5m, is used up" in each.detail for each in simulation.decisions)
    assert len(simulation.run(200)) == 4


def test_an_excluded_namespace_counts_and_is_never_evicted():
    world = World("a1", "a2")
    world.deploy("dns", "a1 a1", namespace="system", cpu="1", priority=-1)
    world.deploy("web", "a1", cpu="500m")
    assert run(world, LOW_CPU | {"evictableNamespaces": {"exclude": ["system"]}}) == ["web-0"]


def test_a_soft_taint_does_not_bar_a_receiver_and_one_wildcard_tolerates_two_taints():
    world = World("a1", "a2")
    world.taint("a2", Taint("x", "NoSchedule"), Taint("y", "NoSchedule"), Taint("z", "PreferNoSchedule"))
    world.deploy("web", "a1 a1 a1", cpu="1", tolerations=[{"operator": "Exists"}])
    assert run(world) == ["web-0"]


def test_sources_that_wait_for_a_budget_leave_the_room_to_one_that_does_not():
    world = World(*(f"a{i}" for i in range(7)))
    world.deploy("db", [f"a{i}" for i in range(5)] * 2, cpu="2")
    world.budget("db", 0)
    world.deploy("web", "a5 a5 a5", cpu="1")
    assert run(world) == ["web-0"]


def test_a_workloads_wish_may_push_a_node_over_its_target():
    world = World("a1", "a2")
    world.deploy("web", "a1 a1", cpu="500m")
    world.deploy("filler", "a2", cpu="2")
    assert world.plan(policy({DUPLICATES: {}, LOW: LOW_CPU}))["web-0"].verdict == "evict"


def test_a_scheduler_that_packs_unannounced_costs_one_eviction():
    world = World("a1", "a2")
    world.scoring = "MostAllocated"
    singles(world, "a1", 5, cpu="500m")
    assert len(run(world, seconds=250)) == 1


def test_a_movable_source_is_found_behind_hundreds_that_are_not():
    world = World("b1")
    for index in range(300):
        world.node(f"a{index}")
        world.deploy(f"big{index}", f"a{index}", cpu="3900m")
    world.node("a-last")
    world.deploy("web", ["a-last"] * 3, cpu="1")
    assert run(world) == ["web-0"]


def sample(world, usage, age=0):
    """`usage` is each pod's millicores, by its label `kind`."""
    for name in world.cluster.nodes:
        pods = {pod.uid: (usage[pod.labels["kind"]], 0) for pod in world.cluster.on_node[name]}
        used = {"cpu": sum(cpu for cpu, _ in pods.values()), "memory": 0}
        world.put(Sample(name, name, time=world.now - age, used=used, pods=pods))


def mismatched_world():
    """One node requests 10% and uses 80%; the other requests 40% and uses 10%."""
    world = World("a1", "a2")
    for index in range(4):
        world.deploy(f"hot{index}", "a1", labels={"kind": "hot"}, cpu="100m")
    world.deploy("cold", "a2", labels={"kind": "cold"}, cpu="1600m")
    return world


@pytest.mark.one_mode
@pytest.mark.parametrize(("settings", "moved"), [(HOLDS, 2), ({}, 0)])
def test_on_real_usage_pods_move_with_holds_and_none_that_would_return_without(settings, moved):
    world = mismatched_world()
    simulation = Simulation(world, policy({LOW: REAL}, settings))
    for _ in range(10):
        sample(world, {"hot": 800, "cold": 400})
        simulation.run(15)
    assert (len(simulation.evicted), per_node(world)) == (moved, {"a1": 4 - moved, "a2": 1 + moved})
    assert not world.cluster.held


def test_after_a_move_it_waits_for_a_sample_that_shows_it():
    world = mismatched_world()
    sample(world, {"hot": 800, "cold": 400})
    simulation = Simulation(world, policy({LOW: REAL}, HOLDS))
    assert len(simulation.run(100)) == 1
    assert simulation.said("wait")[-1][1] == "no-sample"


def test_missing_and_stale_samples_mean_no_eviction_and_a_reason():
    world, real = mismatched_world(), policy({LOW: REAL}, HOLDS)

    def verdicts():
        return [(each.verdict, each.detail.partition(", but ")[2]) for each in world.plan(real).values()]

    def left_out(why):
        return [("wait", f"node {name} {why}, so no pod is moved from or to it") for name in ("a1", "a2")]

    assert sorted(verdicts()) == left_out("has no sample of its usage")
    sample(world, {"hot": 800, "cold": 400}, age=SAMPLE_SECONDS)
    assert sorted(verdicts()) == left_out("was last sampled at 2027-01-15T07:57:00Z")
    sample(world, {"hot": 800, "cold": 400}, age=SAMPLE_SECONDS - 1)
    assert verdicts()[0] == ("evict", "")


def lose_sample(world, name, stale):
    found = world.cluster.samples[f"{name} KubernetesMetrics"]
    world.put(replace(found, time=world.now - SAMPLE_SECONDS), removed=not stale)


@pytest.mark.one_mode
@pytest.mark.parametrize("settings", [HOLDS, {"steering": True}])
@pytest.mark.parametrize("stale", [False, True])
def test_a_node_without_a_fresh_sample_is_left_out_and_the_others_are_balanced(stale, settings):
    world = mismatched_world()
    world.node("a3")
    world.deploy("blind", "a3 a3 a3 a3", labels={"kind": "hot"}, cpu="800m")
    simulation = Simulation(world, policy({LOW: REAL}, settings))
    for _ in range(10):
        sample(world, {"hot": 800, "cold": 400})
        lose_sample(world, "a3", stale)
        simulation.run(15)
    assert per_node(world) == {"a1": 2, "a2": 3, "a3": 4}
    assert ("blind-0", "no-sample") in simulation.said("wait")


@pytest.mark.one_mode
@pytest.mark.parametrize("settings", [HOLDS, {"steering": True}])
def test_an_empty_node_with_a_stale_sample_takes_no_pod_until_it_has_a_fresh_one(settings):
    world = World("a1", "a2")
    world.deploy("hot", "a1 a1 a1 a1", labels={"kind": "hot"})
    sample(world, {"hot": 800})
    lose_sample(world, "a2", stale=True)
    simulation = Simulation(world, policy({LOW: REAL}, settings))
    assert simulation.run(30) == []
    assert "node a2 was last sampled at" in simulation.last_word("hot-0").detail
    sample(world, {"hot": 800})
    assert len(simulation.run(30)) == 1


def test_the_mean_is_that_of_the_sampled_nodes_and_needs_half_of_them():
    world = mismatched_world()
    deviation = {"useDeviationThresholds": True, "thresholds": {"cpu": 10}, "targetThresholds": {"cpu": 10}}
    real = policy({LOW: REAL | deviation}, {"steering": True})

    def details_with_idle_unsampled_node(name):
        world.node(name)
        sample(world, {"hot": 800, "cold": 400})
        for each in world.cluster.nodes.keys() - {"a1", "a2"}:
            lose_sample(world, each, stale=True)
        return " ".join(each.detail for each in world.plan(real).values())

    assert "the policy aims for at most 55%" in details_with_idle_unsampled_node("a3")
    assert "the policy aims for at most 55%" in details_with_idle_unsampled_node("a4")
    details = details_with_idle_unsampled_node("a5")
    assert "no node is judged, as most lack one" in details and "aims for" not in details


def test_an_intent_is_withdrawn_when_its_samples_go_stale():
    world = mismatched_world()
    sample(world, {"hot": 800, "cold": 400})
    engine = Engine(policy({LOW: REAL}, HOLDS), world.cluster)
    engine.finish(world.now)
    assert engine.has_intents
    engine.finish(world.now + SAMPLE_SECONDS)
    assert not engine.has_intents


def test_a_query_moves_one_pod_from_a_node_in_each_window():
    world = mismatched_world()
    bounds = {"thresholds": {METRIC_RESOURCE: 20}, "targetThresholds": {METRIC_RESOURCE: 50}}
    source = {"metricsUtilization": {"source": "Prometheus", "prometheus": {"query": "load"}}}
    simulation = Simulation(world, policy({LOW: bounds | source}, HOLDS))

    def poll():
        for name, percent in (("a1", 80), ("a2", 10)):
            world.put(Sample(name, name, source="load", time=world.now, used={METRIC_RESOURCE: percent}))

    assert len(simulation.run(280, step=2, each=poll)) == 1
    assert not world.cluster.held
    assert len(simulation.run(60, step=2, each=poll)) == 2


@pytest.mark.parametrize("deviation", [False, True])
def test_a_pods_change_looks_at_as_many_nodes_in_a_large_cluster_as_in_a_small_one(deviation):
    def measured(size):
        world = World(*(f"a{i}" for i in range(size)))
        pods = world.deploy("web", [f"a{i}" for i in range(size) for _ in range(1 + i % 3)], cpu="1")
        usage = NodeUsage(world.cluster, Meter(("cpu",)), EVERYTHING, (10,), (10,), deviation)
        usage.refresh()
        before = usage.measured
        world.put(pods[0], removed=True)
        usage.refresh()
        return usage.measured - before

    assert measured(51) == measured(1500) == 1


def test_the_nodes_that_a_moving_mean_passes_change_sides():
    world = World("a1", "a2", "a3")
    world.deploy("web", "a1 a2 a3", cpu="1")
    usage = NodeUsage(world.cluster, Meter(("cpu",)), EVERYTHING, (10,), (10,), deviation=True)
    usage.refresh()
    assert (usage.under, usage.over) == (set(), set())
    world.deploy("more", "a1", cpu="2")
    usage.refresh()
    assert (usage.under, usage.over) == ({"a2", "a3"}, {"a1"})


@pytest.mark.one_mode
@pytest.mark.parametrize(("idle", "moves"), [(range(0, 300, 30), True), (range(290, 300), False), ([7], False)])
def test_in_a_large_cluster_idle_nodes_count_only_if_the_scheduler_is_sure_to_see_one(idle, moves):
    world = World(*(f"a{i:03}" for i in range(300)))
    world.deploy("base", [f"a{i:03}" for i in range(300) if i not in idle], kind=None, cpu="1400m")
    world.deploy("web", "a001 a001", cpu="500m")
    assert (world.plan(policy({LOW: LOW_CPU}))["web-0"].verdict == "evict") == moves


@pytest.mark.one_mode
def test_a_search_whose_intents_all_wait_is_not_repeated_for_every_change():
    world = World(*(f"a{i}" for i in range(20)))
    world.deploy("db", [f"a{i}" for i in range(18)] * 3, cpu="1")
    world.budget("db", 0)
    engine, evaluations = Engine(policy({LOW: LOW_CPU}), world.cluster), 0
    world.listeners.append(engine.observe)
    engine.finish(world.now)
    for index in range(50):
        world.deploy(f"new{index}", "a19", cpu="1m")
        engine.reconcile(world.now + index / 50)
        evaluations += len(engine.evaluated)
    assert (engine.has_intents, engine.has_stale_intents, evaluations) == (True, True, 0)


@pytest.mark.one_mode
def test_a_victim_that_waits_for_our_own_moves_is_not_chosen_anew_for_each_of_them(monkeypatch):
    searches, search = [], relieve.pick_victims
    monkeypatch.setattr(relieve, "pick_victims", lambda *args, **more: searches.append(1) or search(*args, **more))

    def searches_per_move(count):
        sources = [f"a{i}" for i in range(count)]
        world = World(*sources, *(f"b{i}" for i in range(count)))
        world.deploy("web", sources, cpu="1")  # one of these leaves each node, one after another
        for name in sources:
            singles(world, name, 5, cpu="300m")
        searches.clear()
        evicted = run(world, settings={"steering": True, "maxUnavailablePerWorkload": 1}, seconds=600)
        assert sorted(evicted) == sorted(f"web-{i}" for i in range(count))
        return len(searches) / count

    assert searches_per_move(24) < 1.5 * searches_per_move(8)
