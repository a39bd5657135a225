"""With no `unseat:` block, no workload is taken down and no work is thrown away."""

import pytest

from tests.support import build
from tests.support.build import DEFAULTS, TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import EVICT, HOSTNAME
from unseat.cluster.workloads import RECENTLY_READY_SECONDS
from unseat.model import CORDON_TAINT, Condition
from unseat_evictor.core.preview import preview
from unseat_evictor.state.config import EvictorConfig
from unseat_planner.engine.engine import Engine

LIFETIME = {"PodLifeTime": {"maxPodLifeTimeSeconds": 3600}}
steered_or_not = pytest.mark.parametrize("steering", [False, True])


def tainted():
    world = World("a1", "a2", "a3")
    world.taint("a1")
    return world


def fail_probe(world, pod):
    return world.change(pod, ready=False, conditions=(Condition("Ready", "False", "ContainersNotReady", world.now),))


def verdicts(world, plugins, settings=None):
    plan = world.plan(policy(plugins, DEFAULTS | (settings or {})))
    return {name: "evict" if each.verdict == "evict" else each.reason for name, each in plan.items()}


@steered_or_not
@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "Operator"])
@pytest.mark.parametrize(
    "plugins",
    [
        {TAINTS: {}},
        LIFETIME,
        {build.NODE_AFFINITY: build.BOTH_TYPES},
        {build.HIGH: {"thresholds": {"cpu": 30}}},
        {build.LOW: {"thresholds": {"cpu": 1}, "targetThresholds": {"cpu": 2}}},
    ],
    ids=lambda plugins: next(iter(plugins)),
)
def test_no_strategy_evicts_an_only_pod(plugins, kind, steering):
    world = tainted()
    world.deploy("lone", "a1", kind, cpu="500m", affinity=build.requires(HOSTNAME, "a2", "a3"))
    world.deploy("agent", "a2", "DaemonSet", cpu="4")

    assert verdicts(world, plugins, {"steering": steering})["lone-0"] == "last-pod"


@pytest.mark.parametrize(
    ("pod", "node", "expected"),
    [({}, {}, "evict"), ({"terminating": True}, {}, "last-pod"), ({}, {"ready": False}, "last-pod")],
    ids=["is ready", "is terminating", "is on a dead node"],
)
def test_a_pod_goes_only_if_its_sibling_serves(pod, node, expected):
    world = tainted()
    _, sibling = world.deploy("web", "a1 a2")
    world.change(sibling, **pod)
    world.change(world.cluster.nodes["a2"], **node)

    assert verdicts(world, {TAINTS: {}}, build.UNPACED) == {"web-0": expected}


def test_a_sibling_that_has_just_failed_a_probe_stands_in_for_nobody():
    world = tainted()
    fail_probe(world, world.deploy("web", "a1 a1")[1])

    assert verdicts(world, {TAINTS: {}}, build.UNPACED) == {"web-0": "last-pod", "web-1": "evict"}


def test_an_only_pod_outlasts_a_failed_probe_and_goes_once_it_stays_unready():
    world = tainted()
    fail_probe(world, *world.deploy("lone", "a1"))
    simulation = Simulation(world, policy({TAINTS: {}}, DEFAULTS))

    assert simulation.run(RECENTLY_READY_SECONDS - 1) == []
    assert simulation.run(3) == ["lone-0"]


@pytest.mark.parametrize("second_fails_a_probe", [False, True])
def test_two_strategies_do_not_take_both_pods_at_once(second_fails_a_probe):
    world = tainted()
    world.start_seconds = 30
    _, second = world.deploy("web", "a1 a2")
    simulation = Simulation(world, policy({TAINTS: {}} | LIFETIME, DEFAULTS | build.UNPACED))

    assert simulation.run(2) == ["web-0"]
    if second_fails_a_probe:
        fail_probe(world, second)
    assert simulation.run(20) == ["web-0"]
    assert simulation.run(30) == ["web-0", "web-1"]


@steered_or_not
@pytest.mark.parametrize(("kind", "reason"), [("Job", "running-job"), ("Workflow", "run-once")])
@pytest.mark.parametrize("plugins", [{TAINTS: {}}, {build.NODE_AFFINITY: build.BOTH_TYPES}], ids=["taint", "affinity"])
def test_a_run_once_pod_is_left_to_finish_but_for_housekeeping(plugins, kind, reason, steering):
    world = tainted()
    world.deploy("step", "a1", kind, restartPolicy="Never", affinity=build.requires(HOSTNAME, "a2", "a3"))

    assert verdicts(world, plugins, {"steering": steering}) == {"step-0": reason}
    assert verdicts(world, plugins, {"steering": steering, "runOncePods": "evict"}) == {"step-0": "evict"}
    assert verdicts(world, plugins | LIFETIME, {"steering": steering}) == {"step-0": "evict"}


def only_pod_and_job():
    world = tainted()
    return world, [*world.deploy("lone", "a1"), *world.deploy("report", "a1", "Job", restartPolicy="Never")]


def test_the_annotation_lifts_both():
    world, pods = only_pod_and_job()
    for pod in pods:
        world.change(pod, annotations={EVICT: "true"})

    assert verdicts(world, {TAINTS: {}}) == {"lone-0": "evict", "report-0": "evict"}


def test_the_evictor_refuses_a_plan_that_has_both():
    world, _ = only_pod_and_job()
    plans = Engine(policy({TAINTS: {}}), world.cluster).finish(world.now)
    decisions = preview(EvictorConfig(policy({TAINTS: {}}, DEFAULTS), 300), world.cluster, plans, world.now)

    assert [each.verdict for plan in plans for each in plan.findings] == ["evict", "evict"]
    assert [(each.verdict, each.reason) for each in decisions] == [("spare", "last-pod"), ("spare", "running-job")]


@pytest.mark.parametrize("kind", ["ReplicaSet", "Job"])
def test_pods_that_stay_do_not_turn_on_the_cordon_brake(kind):
    world = World("a1", "a2", "a3", "a4", "a5", "b1")
    for name in ("a1", "a2", "a3", "a4", "a5"):
        world.change(world.cluster.nodes[name], cordoned=True, taints=(CORDON_TAINT,))
        world.deploy(f"on-{name}", name, kind)
    world.deploy("web", "a1 b1")

    assert verdicts(world, {TAINTS: {}})["web-0"] == "evict"


def test_a_preference_does_not_cost_a_pod_its_data():
    world = World("a1", "a2")
    container = {"name": "app", "image": "app", "volumeMounts": [{"name": "data"}]}
    data = {"containers": [container], "volumes": [{"name": "data", "hostPath": {"path": "/srv"}}]}
    world.deploy("kv", "a1 a2", affinity=build.prefers(HOSTNAME, "a2"), **data)
    plugins = {"DefaultEvictor": {"evictLocalStoragePods": True}, build.NODE_AFFINITY: build.BOTH_TYPES, TAINTS: {}}

    assert verdicts(world, plugins) == {"kv-0": "host-data"}
    world.taint("a1")
    assert verdicts(world, plugins) == {"kv-0": "evict"}
