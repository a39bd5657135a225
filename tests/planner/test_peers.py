"""Pods of one workload that cannot stand in for each other: revisions with their own Service, and roles."""

import pytest

from tests.support import build
from tests.support.build import DEFAULTS, DUPLICATES, HIGH, HIGH_CPU, HOLDS, LOW, LOW_CPU, MAKE_ROOM, TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.selectors import Selector
from unseat.base.wellknown import REVISION, TEMPLATE_HASH
from unseat.model import Service
from unseat_planner.engine.engine import Engine

DRAIN = {TAINTS: {}}
RAY = "ray.io/node-type"


def serve(world, name, selected):
    return world.put(Service(name, name, "default", Selector.of(selected)))


def verdicts(world, plugins, settings=None):
    return {name: (each.verdict, each.reason) for name, each in world.plan(policy(plugins, settings)).items()}


def rollout(old, new, key=TEMPLATE_HASH):
    """Two revisions of `web`. Node a1 is tainted."""
    world = World("a1", "a2", "a3")
    world.deploy("old", old, workload="web", labels={key: "1"})
    world.deploy("new", new, workload="web", labels={key: "2"})
    world.taint("a1")
    return world


def labelled(world, app, nodes, kind, key, values, **spec):
    pods = world.deploy(app, nodes, kind, **spec)
    for pod, value in zip(pods, values.split(), strict=True):
        world.change(pod, labels=pod.labels | {key: value})


@pytest.mark.parametrize("key", [TEMPLATE_HASH, "rollouts-pod-template-hash", "track"])
def test_the_only_pod_behind_a_revisions_service_is_a_last_pod(key):
    world = rollout("a2 a2 a3", "a1", key)
    serve(world, "all", {"app": "web"})
    assert verdicts(world, DRAIN, DEFAULTS) == {"new-0": ("evict", "taint")}
    serve(world, "stable", {key: "1"})
    assert verdicts(world, DRAIN, DEFAULTS) == {"new-0": ("evict", "taint")}
    serve(world, "preview", {key: "2"})
    (decision,) = world.plan(policy(DRAIN, DEFAULTS)).values()
    assert decision.reason == "last-pod"
    assert "only ready pod behind Service preview" in decision.detail


@pytest.mark.parametrize(
    ("selected", "reason"), [({REVISION: "2"}, "last-pod"), ({"member": "c"}, "taint"), ({"app": "db"}, "taint")]
)
def test_a_statefulsets_revision_counts_only_if_a_service_selects_it_as_such(selected, reason):
    world = World("a1", "a2")
    labelled(world, "db", "a2 a2 a1", "StatefulSet", REVISION, "1 1 2")
    world.change(world.pod("db-2"), labels=world.pod("db-2").labels | {"member": "c"})
    world.taint("a1")
    serve(world, "db", selected)
    assert world.plan(policy(DRAIN, DEFAULTS))["db-2"].reason == reason


@pytest.mark.parametrize("settings", [{}, build.UNPACED | DEFAULTS])
def test_a_drain_never_takes_both_pods_of_a_revision(settings):
    world = rollout(["a2", "a3"] * 5, "a1 a1")
    serve(world, "preview", {TEMPLATE_HASH: "2"})
    serving = []

    def count():
        serving.append(sum(pod.serving for pod in world.pods("web") if pod.owner.name == "new"))

    assert sorted(Simulation(world, policy(DRAIN, settings)).run(each=count)) == ["new-0", "new-1"]
    assert min(serving) == 1


def test_revisions_have_their_own_limits_unless_a_service_selects_both():
    world = rollout("a1 a2", "a1 a3")
    serve(world, "active", {TEMPLATE_HASH: "1"})
    serve(world, "preview", {TEMPLATE_HASH: "2"})
    assert [verdict for verdict, _ in verdicts(world, DRAIN).values()] == ["evict", "evict"]
    serve(world, "all", {"app": "web"})
    assert sorted(verdicts(world, DRAIN).values()) == [("evict", "taint"), ("wait", "unavailable")]


def test_a_plan_follows_a_service_that_comes_and_goes():
    world = rollout("a2 a3", "a1")
    engine = Engine(policy(DRAIN, DEFAULTS), world.cluster)
    world.listeners.append(engine.observe)

    def reasons():
        world.now += 5
        engine.finish(world.now)
        return [each.reason for plan in engine.plans.values() for each in plan.findings]

    assert reasons() == ["taint"]
    service = serve(world, "preview", {TEMPLATE_HASH: "2"})
    assert reasons() == ["last-pod"]
    world.put(service, removed=True)
    assert reasons() == ["taint"]


@pytest.mark.parametrize("key", [RAY, "app.kubernetes.io/component"])
def test_pods_of_different_roles_are_not_duplicates(key):
    world = World("a1", "a2", "a3")
    labelled(world, "ml", "a1 a1", "Compute", key, "head worker")
    assert verdicts(world, {DUPLICATES: {}}) == {}
    labelled(world, "ml", "a1 a1 a1", "Compute", key, "head worker worker")
    assert verdicts(world, {DUPLICATES: {}}) in ({f"ml-{index}": ("evict", "duplicate")} for index in (1, 2))


@pytest.mark.parametrize(
    ("plugins", "settings", "expected"),
    [
        (DRAIN, {}, ("evict", "taint")),
        (DRAIN, DEFAULTS, ("spare", "last-pod")),
        (DRAIN | {"DefaultEvictor": {"minReplicas": 2}}, {}, ("spare", "min-replicas")),
    ],
)
def test_a_head_leaves_a_tainted_node_as_an_only_pod_would(plugins, settings, expected):
    world = World("a1", "a2")
    labelled(world, "ml", "a1 a2 a2", "RayCluster", RAY, "head worker worker")
    world.taint("a1")
    assert verdicts(world, plugins, settings) == {"ml-0": expected}


def test_a_databases_primary_has_its_replicas_as_peers():
    world = World("a1", "a2")
    labelled(world, "db", "a1 a2", "Cluster", "role", "primary replica")
    serve(world, "db-rw", {"role": "primary"})
    world.taint("a1")
    assert verdicts(world, DRAIN, DEFAULTS) == {"db-0": ("evict", "taint")}


@pytest.mark.parametrize("plugins", [{LOW: LOW_CPU}, {MAKE_ROOM: {}}])
@pytest.mark.parametrize(
    ("spec", "moves"),
    [
        ({"labels": {RAY: "worker"}}, True),
        ({"labels": {RAY: "head"}}, False),
        ({"labels": {"dask.org/component": "scheduler"}}, False),
        ({"evictionResponders": []}, True),
        ({"evictionResponders": [{"name": "example.com/migrate"}]}, False),
    ],
)
def test_balancing_leaves_heads_and_pods_that_ask_for_a_hand_over(plugins, spec, moves):
    world = World("a1")
    world.node("a2", cpu=3)
    world.deploy("ml", "a1 a1", "Compute", cpu="1100m", **spec)
    world.deploy("agent", "a2", None, cpu="100m")
    world.pending("big", cpu="2950m", priority=10)
    assert any(verdict == "evict" for verdict, _ in verdicts(world, plugins, HOLDS).values()) == moves
    world.taint("a1")
    assert ("evict", "taint") in verdicts(world, DRAIN).values()


@pytest.mark.parametrize(("roles", "moves"), [("head worker", True), ("worker worker", False)])
def test_packing_gathers_pods_only_if_their_roles_differ(roles, moves):
    world = World("a1", "a2")
    labelled(world, "ml", "a1 a2", "Compute", RAY, roles)
    world.deploy("big", "a1", cpu="2")
    assert (verdicts(world, {HIGH: HIGH_CPU}, HOLDS)["ml-1"][0] == "evict") == moves
