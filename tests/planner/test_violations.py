"""The strategies that object to each pod on its own, and where their replacements are expected."""

import pytest

from tests.support import build
from tests.support.build import TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import START, World
from unseat.base.wellknown import HOSTNAME
from unseat.model import CORDON_TAINT, Condition, ContainerState, Taint
from unseat.scheduling.forecast import forecast_replacement
from unseat.scheduling.layout import Layout

LIFETIME, FAILED, RESTARTS = "PodLifeTime", "RemoveFailedPods", "RemovePodsHavingTooManyRestarts"
FIT = {"DefaultEvictor": {"nodeFit": True}}
OOM = {"phase": "Failed", "containers": (ContainerState("main", 0, "", "OOMKilled", 137),)}
INIT_CRASH = {"phase": "Pending", "containers": (ContainerState("init", 5, "CrashLoopBackOff"),)}
UNREADY = {"conditions": (Condition("Ready", "False", "ContainersNotReady", START - 60),)}
DEBUGGED = {"containers": (ContainerState("ephemeral", 0, "", "Completed", 0),)}


@pytest.mark.parametrize(
    ("strategy", "args", "fields", "objected"),
    [
        (LIFETIME, {"maxPodLifeTimeSeconds": 86399}, {}, True),
        (LIFETIME, {"maxPodLifeTimeSeconds": 86400}, {}, False),
        (LIFETIME, {"states": ["Pending"], "maxPodLifeTimeSeconds": 1}, {}, False),
        (LIFETIME, {"states": ["OOMKilled"], "exitCodes": [137]}, OOM, True),
        (LIFETIME, {"exitCodes": [1]}, OOM, False),
        (LIFETIME, {"states": ["NodeLost"]}, {"reason": "NodeLost"}, True),
        (LIFETIME, {"states": ["CrashLoopBackOff"]}, INIT_CRASH, False),
        (LIFETIME, {"states": ["CrashLoopBackOff"], "includingInitContainers": True}, INIT_CRASH, True),
        (LIFETIME, {"states": ["Completed"]}, DEBUGGED, False),
        (LIFETIME, {"states": ["Completed"], "includingEphemeralContainers": True}, DEBUGGED, True),
        (LIFETIME, {"conditions": [{"type": "Ready", "minTimeSinceLastTransitionSeconds": 60}]}, UNREADY, True),
        (LIFETIME, {"conditions": [{"type": "Ready", "minTimeSinceLastTransitionSeconds": 61}]}, UNREADY, False),
        (LIFETIME, {"conditions": [{"type": "Ready", "status": "True"}]}, UNREADY, False),
        (LIFETIME, {"states": ["Running"], "ownerKinds": {"include": ["Job"]}}, {}, False),
        (LIFETIME, {"states": ["Running"], "namespaces": {"exclude": ["default"]}}, {}, False),
        (LIFETIME, {"states": ["Running"], "labelSelector": build.selector(app="db")}, {}, False),
        (FAILED, {}, OOM, True),
        (FAILED, {}, {}, False),
        (FAILED, {}, OOM | {"created": START - 3599}, False),
        (FAILED, {"minPodLifetimeSeconds": 0}, OOM | {"created": START}, True),
        (FAILED, {"reasons": ["OOMKilled"], "exitCodes": [137]}, OOM, True),
        (FAILED, {"reasons": ["Evicted"]}, OOM, False),
        (FAILED, {"exitCodes": [1]}, OOM, False),
        (FAILED, {"excludeOwnerKinds": ["ReplicaSet"]}, OOM, False),
        (RESTARTS, {"podRestartThreshold": 5}, INIT_CRASH, False),
        (RESTARTS, {"podRestartThreshold": 5, "includingInitContainers": True}, INIT_CRASH, True),
        (RESTARTS, {"podRestartThreshold": 6, "includingInitContainers": True}, INIT_CRASH, False),
        (
            RESTARTS,
            {"podRestartThreshold": 1, "includingInitContainers": True, "states": ["Running"]},
            INIT_CRASH,
            False,
        ),
    ],
)
def test_criteria(strategy, args, fields, objected):
    world = World("a1", "a2")
    world.change(world.deploy("web", "a1")[0], **fields)

    assert [each.verdict for each in world.plan(policy({strategy: args})).values()] == ["evict"] * objected


@pytest.mark.parametrize(
    ("effect", "args", "tolerations", "objected"),
    [
        ("NoSchedule", {}, [], True),
        ("NoExecute", {}, [], False),
        ("PreferNoSchedule", {}, [], False),
        ("PreferNoSchedule", {"includePreferNoSchedule": True}, [], True),
        ("NoSchedule", {"excludedTaints": ["gpu=big"]}, [], False),
        ("NoSchedule", {"excludedTaints": ["gpu=small"]}, [], True),
        ("NoSchedule", {"includedTaints": ["gpu"]}, [], True),
        ("NoSchedule", {"includedTaints": []}, [], False),
        ("NoSchedule", {}, [{"operator": "Exists"}], False),
        ("NoSchedule", {}, [{"key": "gpu", "value": "small"}], True),
    ],
)
def test_taints(effect, args, tolerations, objected):
    world = World("a1", "a2")
    world.taint("a1", Taint("gpu", effect, "big"))
    world.deploy("web", "a1", tolerations=tolerations)

    assert [each.verdict for each in world.plan(policy({TAINTS: args})).values()] == ["evict"] * objected


@pytest.mark.parametrize(
    ("taint", "plugins", "verdict"),
    [
        (Taint("gpu", "NoSchedule"), {}, "evict"),
        (Taint("gpu", "NoSchedule"), FIT, "spare"),
        (Taint("gpu", "PreferNoSchedule"), {}, "wait"),
        (CORDON_TAINT, {}, "wait"),
    ],
)
def test_with_no_room_elsewhere(taint, plugins, verdict):
    world = World("a1")
    world.node("a2", cpu=0.05)
    world.taint("a1", taint)
    world.deploy("web", "a1")

    assert world.plan(policy({TAINTS: {"includePreferNoSchedule": True}} | plugins))["web-0"].verdict == verdict


def test_node_fit_is_not_asked_for_pods_that_need_no_other_node():
    world = World("a1")
    world.node("a2", cpu=0)
    world.change(world.deploy("done", "a1", "Job")[0], phase="Succeeded", ready=False)
    world.deploy("agent", "a1", "DaemonSet")
    world.deploy("web", "a1")
    evictor = {"nodeFit": True, "evictDaemonSetPods": True}

    plan = world.plan(policy({LIFETIME: {"maxPodLifeTimeSeconds": 1}, "DefaultEvictor": evictor}))
    assert {name: each.verdict for name, each in plan.items()} == {
        "done-0": "evict",
        "agent-0": "evict",
        "web-0": "spare",
    }


def test_node_fit_looks_only_at_the_evictors_node_selector():
    world = World("a1", "a2")
    world.taint("a1")
    world.deploy("web", "a1")

    decision = world.plan(policy({TAINTS: {}, "DefaultEvictor": {"nodeFit": True, "nodeSelector": "pool=x"}}))["web-0"]
    assert decision.verdict == "spare"
    assert "1 is outside DefaultEvictor's nodeSelector" in decision.detail


def test_two_plans_do_not_claim_the_same_room():
    world = World("a1", "a2")
    world.taint("a1")
    for app in ("api", "web"):
        world.deploy(app, "a1", cpu="3")
    rules = policy({TAINTS: {}} | FIT)

    assert [(each.verdict, each.reason) for each in world.plan(rules).values()] == [
        ("evict", "taint"),
        ("spare", "no-room"),
    ]
    assert Simulation(world, rules).run() == ["api-0"]


def test_a_taint_has_to_last_and_an_uncordon_takes_effect_before_its_taint_goes():
    world = World("a1", "a2")
    world.deploy("web", "a1")
    simulation = Simulation(world, policy({TAINTS: {}}, {"settle": "10s"}))
    world.change(world.cluster.nodes["a1"], cordoned=True, taints=(CORDON_TAINT,))
    assert simulation.run(9) == []
    world.change(world.cluster.nodes["a1"], cordoned=False)
    assert simulation.run(9) == []
    world.taint("a1")
    assert (list(simulation.run(9)), simulation.run(1)) == ([], ["web-0"])


def test_the_oldest_go_first_across_workloads_and_profiles_keep_their_own_protections():
    world = World("a1", "a2")
    for app, age in (("new", 100), ("old", 300), ("middle", 200)):
        world.change(world.deploy(app, "a1", priority=10)[0], created=world.now - age)
    document = build.policy_file({LIFETIME: {"maxPodLifeTimeSeconds": 1}})
    strict = build.policy_file(
        {LIFETIME: {"maxPodLifeTimeSeconds": 1}, "DefaultEvictor": {"priorityThreshold": {"value": 5}}}
    )
    rules = policy({}, profiles=strict["profiles"] + document["profiles"])

    assert Simulation(world, rules).run(1) == ["old-0", "middle-0", "new-0"]


@pytest.mark.parametrize(
    ("kind", "spec", "nodes"),
    [
        ("ReplicaSet", {}, ["a2"]),
        ("StatefulSet", {}, ["a1"]),
        ("ReplicaSet", {"terminationGracePeriodSeconds": 0}, ["a1"]),
        ("ReplicaSet", {"nodeSelector": {HOSTNAME: "a1"}, "affinity": build.repels("web")}, ["a1"]),
        ("ReplicaSet", {"schedulerName": "unknown"}, ["a1", "a2"]),
        ("ReplicaSet", {"schedulerName": "gke.io/optimize-utilization-scheduler"}, ["a1"]),
    ],
)
def test_whether_the_replacement_meets_the_old_pod(kind, spec, nodes):
    world = World("a1", "a2")
    world.deploy("other", "a2", cpu="500m")
    (pod,) = world.deploy("web", "a1", kind, cpu="1", **spec)

    landings = forecast_replacement(Layout(world.cluster), pod, None).landings()
    assert [node.name for node, _ in landings] == nodes


def test_a_template_that_names_its_node_always_returns_there():
    world = World("a1", "a2")
    pod, _ = world.deploy("web", "a1 a1")
    world.change(world.cluster.owners[pod.owner_uid], pinned_to="a1")

    assert world.plan(policy({build.DUPLICATES: {}}))["web-0"].verdict == "spare"


@pytest.mark.one_mode
@pytest.mark.parametrize(
    ("preferred", "verdict"), [([5], "spare"), (range(5, 15), "spare"), (range(5, 1000, 100), "evict")]
)
def test_on_a_large_cluster_the_scheduler_may_never_look_at_good_nodes_that_lie_together(preferred, verdict):
    world = World()
    for i in range(1000):
        world.node(f"a{i:03}", labels={"pool": "spot"} if i in preferred else {})
    (pod,) = world.deploy("web", "a000", affinity=build.prefers("pool", "spot"))

    assert world.plan(policy({build.NODE_AFFINITY: build.BOTH_TYPES}))["web-0"].verdict == verdict
    assert len(forecast_replacement(Layout(world.cluster), pod, "LeastAllocated").classes) == 3


@pytest.mark.parametrize(
    ("plugin", "args", "expected"),
    [
        ("RemoveDuplicates", {"excludeOwnerKinds": ["Deployment"]}, {"db"}),
        ("RemoveDuplicates", {"excludeOwnerKinds": ["ReplicaSet"]}, {"db"}),
        ("RemoveFailedPods", {"excludeOwnerKinds": ["Deployment"], "minPodLifetimeSeconds": 1}, {"db"}),
        ("PodLifeTime", {"maxPodLifeTimeSeconds": 1, "ownerKinds": {"exclude": ["Deployment"]}}, {"db"}),
        ("PodLifeTime", {"maxPodLifeTimeSeconds": 1, "ownerKinds": {"include": ["Deployment"]}}, {"web"}),
    ],
)
def test_an_owner_kind_matches_the_controller_of_a_replica_set(plugin, args, expected):
    world = World("a1", "a2")
    for pod in (*world.deploy("web", "a1 a1"), *world.deploy("db", "a1 a1", "StatefulSet")):
        world.change(pod, phase="Failed" if plugin == "RemoveFailedPods" else "Running")
    assert {name.split("-")[0] for name in world.plan(policy({plugin: args}))} == expected
