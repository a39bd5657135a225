"""What stands between an intent and an eviction."""

from datetime import UTC, datetime

import pytest
from msgspec.structs import replace

from tests.support.build import TAINTS, UNPACED, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.selectors import Selector
from unseat.base.wellknown import DO_NOT_DISRUPT, EVICT, MIRROR, PREFER_NO_EVICTION
from unseat.model import PersistentVolumeClaim, PodDisruptionBudget, Service
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.effects import Evict

WIDE_OPEN = UNPACED | {"maxInFlight": 100, "burst": 100}


def tainted(**replicas):
    world = World("a1", "a2")
    for app, count in replicas.items():
        world.deploy(app, ["a1"] * count, cpu="10m")
    world.taint("a1")
    return world


def at_once(world, rules):
    simulation = Simulation(world, rules)
    simulation.react()
    return len(simulation.evicted), {reason for _, reason in simulation.said("wait")}


@pytest.mark.parametrize(
    ("evictor", "settings", "limits", "expected"),
    [
        ({}, {}, {}, (3, {"unavailable"})),
        ({}, {"maxUnavailablePerWorkload": 2}, {}, (2, {"unavailable"})),
        ({}, UNPACED, {}, (5, {"in-flight"})),
        ({}, UNPACED | {"maxInFlight": 50}, {}, (10, {"rate"})),
        ({"minReplicas": 11}, WIDE_OPEN, {}, (2, {"min-replicas"})),
        ({"minReplicas": 0}, WIDE_OPEN, {}, (12, set())),
        ({}, WIDE_OPEN, {"maxNoOfPodsToEvictTotal": 0}, (0, {"limit"})),
        ({}, WIDE_OPEN, {"maxNoOfPodsToEvictPerNode": 4}, (4, {"limit"})),
        ({}, WIDE_OPEN, {"maxNoOfPodsToEvictPerNamespace": 6}, (6, {"limit"})),
        ({}, {"paused": True}, {}, (0, {"paused"})),
    ],
)
def test_how_many_of_twelve_go_at_once_and_plan_agrees(evictor, settings, limits, expected):
    world, rules = tainted(web=12), policy({TAINTS: {}, "DefaultEvictor": evictor}, settings, **limits)

    assert sum(each.verdict == "evict" for each in world.plan(rules).values()) == expected[0]
    assert at_once(world, rules) == expected


@pytest.mark.parametrize(
    ("evictor", "spec", "fields", "reason"),
    [
        ({}, {"kind": None}, {}, "bare-pod"),
        ({"evictFailedBarePods": True}, {"kind": None}, {}, "bare-pod"),
        ({"evictFailedBarePods": True}, {"kind": None}, {"phase": "Failed"}, None),
        ({}, {"kind": "DaemonSet"}, {}, "daemonset"),
        ({}, {"volumes": [{"hostPath": {}}]}, {}, "local-storage"),
        ({}, {"volumes": [{"hostPath": {}}]}, {"annotations": {EVICT: ""}}, None),
        ({}, {}, {"annotations": {EVICT: "true", MIRROR: "x"}}, "static-pod"),
        ({}, {"priority": 2_000_000_000}, {}, "priority"),
        ({"evictSystemCriticalPods": True}, {"priority": 2_000_000_000}, {}, None),
        ({"priorityThreshold": {"name": "absent"}}, {}, {}, "priority"),
        ({"ignorePvcPods": True}, {}, {"claims": ("data",)}, "pvc"),
        ({"ignorePodsWithoutPDB": True}, {}, {}, "no-pdb"),
        (
            {"podProtections": {"extraEnabled": ["PodsWithResourceClaims"]}},
            {"resourceClaims": [{}]},
            {},
            "resource-claims",
        ),
        ({"noEvictionPolicy": "Mandatory"}, {}, {"annotations": {PREFER_NO_EVICTION: ""}}, "opted-out"),
        ({}, {}, {"annotations": {PREFER_NO_EVICTION: ""}}, None),
        ({}, {}, {"annotations": {DO_NOT_DISRUPT: "25h"}}, "opted-out"),
        ({}, {}, {"annotations": {DO_NOT_DISRUPT: "23h"}}, None),
        ({}, {}, {"annotations": {DO_NOT_DISRUPT: "true"}, "phase": "Succeeded"}, None),
        ({"labelSelector": {"matchLabels": {"app": "db"}}}, {}, {}, "not-selected"),
        (
            {"namespaceLabelSelector": {"matchLabels": {"a": "b"}}},
            {},
            {"annotations": {EVICT: ""}},
            "namespace-not-selected",
        ),
        ({"minPodAge": "25h"}, {}, {}, "min-pod-age"),
        ({"minReplicas": 2}, {}, {}, "min-replicas"),
        ({"minReplicas": 2}, {}, {"annotations": {EVICT: "true"}}, None),
    ],
)
def test_protections(evictor, spec, fields, reason):
    world = World("a1", "a2")
    world.change(world.deploy("web", "a1", **spec)[0], **fields)

    decision = world.plan(policy({"PodLifeTime": {"maxPodLifeTimeSeconds": 1}, "DefaultEvictor": evictor}))["web-0"]
    assert (decision.verdict, decision.reason) == (("spare", reason) if reason else ("evict", "lifetime"))


@pytest.mark.parametrize(
    ("node", "top_level", "reason"),
    [
        ({"deleting": True}, {}, "node-draining"),
        ({"ready": False}, {}, "node-not-ready"),
        ({"annotations": {DO_NOT_DISRUPT: "true"}}, {}, "opted-out"),
    ],
)
def test_protections_that_come_from_the_node(node, top_level, reason):
    world = tainted(web=1)
    world.change(world.cluster.nodes["a1"], **node)

    assert world.plan(policy({TAINTS: {}}, **top_level))["web-0"].reason == reason


@pytest.mark.parametrize(("storage_class", "verdict"), [("local", "spare"), (None, "spare"), ("shared", "evict")])
def test_only_listed_storage_classes_protect(storage_class, verdict):
    world = tainted(web=1)
    world.put(PersistentVolumeClaim("data", "data", "default", storage_class=storage_class))
    world.change(world.pod("web-0"), claims=("data",))
    protections = {
        "extraEnabled": ["PodsWithPVC"],
        "config": {"PodsWithPVC": {"protectedStorageClasses": [{"name": "local"}]}},
    }

    assert (
        world.plan(policy({TAINTS: {}, "DefaultEvictor": {"podProtections": protections}}))["web-0"].verdict == verdict
    )


@pytest.mark.parametrize(
    ("budget", "pod", "verdict"),
    [
        ({"allowed": 1}, {}, "evict"),
        ({"allowed": 1, "stale": True}, {}, "wait"),
        ({}, {}, "wait"),
        ({"selector": None}, {}, "evict"),
        ({}, {"ready": False, "phase": "Pending"}, "evict"),
        ({"healthy": 1, "desired_healthy": 2}, {"ready": False}, "wait"),
        ({"healthy": 2, "desired_healthy": 2}, {"ready": False}, "evict"),
        ({"always_allow_unhealthy": True}, {"ready": False}, "evict"),
    ],
)
def test_budgets(budget, pod, verdict):
    world = tainted(web=1)
    world.put(PodDisruptionBudget("all", "all", "default", **{"selector": Selector()} | budget))
    world.change(world.pod("web-0"), **pod)

    assert world.plan(policy({TAINTS: {}}))["web-0"].verdict == verdict


def test_a_budget_is_not_overspent_while_its_status_lags():
    world = tainted(web=6)
    world.budget("web", unavailable=2)

    assert at_once(world, policy({TAINTS: {}}, WIDE_OPEN)) == (2, {"pdb"})


def test_a_pod_under_two_budgets_is_spared_and_holds_nobody_up():
    world = tainted(api=1, web=1)
    world.budget("api", 1)
    world.budget("api", 1, name="again")
    simulation = Simulation(world, policy({TAINTS: {}}))

    assert (simulation.run(), simulation.said("spare")) == (["web-0"], [("api-0", "several-pdbs")])


def test_a_replica_that_is_down_for_any_reason_stops_ready_ones_but_may_go_itself():
    world = tainted(web=3)
    world.change(world.pod("web-2"), ready=False)

    assert Simulation(world, policy({TAINTS: {}, "DefaultEvictor": {"minReplicas": 3}})).run() == [
        "web-2",
        "web-0",
        "web-1",
    ]


def test_an_unwatched_owners_pods_move_one_at_a_time_and_only_while_its_count_returns():
    world = World("a1", "a2")
    world.deploy("web", "a1 a1 a1 a2", "Operator")
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}}, WIDE_OPEN))
    simulation.react()
    world.change(world.pod("web-3"), ready=False)

    assert simulation.run(3600, step=30) == ["web-0"]
    world.change(world.pod("web-3"), ready=True)
    assert (list(simulation.run(1)), simulation.run()) == (["web-0", "web-1"], ["web-0", "web-1", "web-2"])


def test_limits_count_over_a_sliding_window_and_survive_a_restart():
    simulation = Simulation(tainted(web=3), policy({TAINTS: {}}, maxNoOfPodsToEvictTotal=2), window=100)
    simulation.run(50)
    simulation.restart_evictor()
    simulation.run(100)

    assert [time - simulation.times[0] for time in simulation.times] == [0, 2, 100]


def test_the_rate_refills():
    simulation = Simulation(tainted(web=5), policy({TAINTS: {}}, WIDE_OPEN | {"burst": 2, "evictionsPerSecond": 0.25}))
    simulation.run()

    assert [time - simulation.times[0] for time in simulation.times] == [0, 0, 4, 8, 12]


def test_evictions_wait_for_a_window():
    world = tainted(web=1)
    window = {"cron": "0 22 * * *", "duration": "1h", "timeZone": "Asia/Tokyo"}
    simulation = Simulation(world, policy({TAINTS: {}}, {"windows": [window]}))
    simulation.run(86400, step=600)

    assert simulation.said("wait") == [("web-0", "window")]
    assert [datetime.fromtimestamp(time, UTC).strftime("%H:%M") for time in simulation.times] == ["13:00"]


@pytest.mark.parametrize(("args", "settings"), [({}, {"settle": "1h"}), ({"excludedTaints": ["maintenance"]}, {})])
def test_a_planner_with_another_policy_is_not_followed(args, settings):
    simulation = Simulation(tainted(web=1), policy({TAINTS: {}}))
    simulation.config = EvictorConfig(policy({TAINTS: args}, settings), 300)
    simulation.restart_evictor()

    assert (simulation.run(), simulation.said("wait")) == ([], [("web-0", "policy-differs")])


@pytest.mark.parametrize(
    ("own", "expected"),
    [
        ({}, ("wait", "policy-differs")),
        ({TAINTS: {}, "DefaultEvictor": {"minPodAge": "48h"}}, ("spare", "min-pod-age")),
    ],
)
def test_the_evictor_goes_by_its_own_policy(own, expected):
    simulation = Simulation(tainted(web=1), policy({TAINTS: {}}))
    simulation.config = EvictorConfig(policy(own), 300)
    simulation.engine.policy.hash = simulation.config.policy.hash  # even if the planner claims to have the same
    simulation.restart_evictor()

    assert simulation.run() == []
    assert [(each.verdict, each.reason) for each in simulation.decisions] == [expected]


def test_a_planner_that_has_not_seen_the_last_eviction_gets_no_other():
    simulation = Simulation(tainted(web=3), policy({TAINTS: {}}, WIDE_OPEN))
    simulation.before(Evict, lambda: setattr(simulation, "planning", False))

    assert simulation.run(5) == ["web-0"]
    simulation.planning = True
    assert simulation.run(1) == ["web-0", "web-1", "web-2"]


def test_a_planner_must_have_seen_the_change_that_unblocked_its_intent():
    world = tainted(web=1)
    world.budget("web", unavailable=0)
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.react()
    simulation.planning = False
    world.change(world.cluster.nodes["a1"], taints=())
    world.put(replace(world.cluster.budgets["default/web"], allowed=1))

    assert simulation.run(1) == []
    simulation.planning = True
    assert (simulation.run(), simulation.said("withdrawn")) == ([], [("web-0", "withdrawn")])


def test_a_planner_must_have_seen_the_last_change_to_the_pods_node():
    world = tainted(web=1)
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.paused = True
    simulation.react()
    simulation.paused = simulation.planning = False
    world.node("a3")
    assert simulation.run(1) == []

    heartbeat = simulation.heartbeat()  # which vouches for the log so far, and arrives after the next change
    world.change(world.cluster.nodes["a1"], taints=())
    simulation.publish(heartbeat)
    assert (simulation.run(1), simulation.stored["move"], simulation.opened) == ([], {}, [])


def test_a_replacement_counts_only_once_it_has_been_ready_for_min_ready_seconds():
    world = tainted(web=3)
    world.change(world.cluster.owners["default/web"], min_ready_seconds=30)
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.run(10)
    assert simulation.core.next_deadline == simulation.times[0] + world.start_seconds + 30
    simulation.run(100)
    assert [time - simulation.times[0] for time in simulation.times] == [0, 32, 64]


@pytest.mark.parametrize(("ordered", "while_broken"), [(True, []), (False, ["db-2"])])
def test_an_ordered_stateful_sets_pod_waits_for_the_lower_ordinals(ordered, while_broken):
    world = World("a1", "a2")
    world.deploy("db", "a2 a2 a1", "StatefulSet")
    world.change(world.cluster.owners["default/db"], ordered=ordered)
    world.change(world.pod("db-0"), ready=False)
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}}, UNPACED))
    assert simulation.run() == while_broken
    world.start("default/db-0")
    assert simulation.run() == ["db-2"]


def test_a_canary_and_its_stable_go_one_at_a_time():
    world = World("a1", "a2")
    for name in ("canary", "stable"):
        world.deploy(name, "a1", labels={"tier": "front"})
    world.put(Service("front", "front", "default", Selector.of({"tier": "front"})))
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.run()
    assert [time - simulation.times[0] for time in simulation.times] == [0, world.start_seconds]
