"""No pod is sent to a node that the scheduler allows, and on which it would not run."""

import pytest

from tests.shared.objects import DRIVER, attach_limit, disk
from tests.support import build
from tests.support.build import DUPLICATES, MAKE_ROOM, TAINTS, policy
from tests.support.random_worlds import CRASHING, stall
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat import model
from unseat.base.wellknown import ARCH, OS, RESTART_ALL_CONTAINERS, TEMPLATE_HASH, ZONE
from unseat.cluster.stalls import STALL_SECONDS
from unseat.rules.surge.exclusions import exclusion
from unseat_lab import manifests
from unseat_planner.engine.engine import Engine

KILLED = (model.ContainerState("main", exit_code=137),)
LIFETIME = {"PodLifeTime": {"maxPodLifeTimeSeconds": 7200, "labelSelector": build.selector(app="web")}}
SCRATCH = [{"name": "scratch", "ephemeral": {"volumeClaimTemplate": {}}}]
INLINE = [{"name": "secrets", "csi": {"driver": DRIVER}}]


def leaving(home=None, other=None, **spec):
    """The pod web-0 has to leave a1, and only a2 could take it. `home` and `other` are their labels."""
    world = World()
    world.node("a1", labels=home, taints=build.MAINTENANCE)
    world.node("a2", labels=other)
    world.deploy("web", "a1", **spec)
    return world


def refusal(world):
    """None if web-0 moves."""
    decision = world.plan(policy({TAINTS: {}, "DefaultEvictor": {"nodeFit": True}}))["web-0"]
    return None if decision.verdict == "evict" else decision.detail


def set_status(world, name, **status):
    node = manifests.node(name)
    node["status"] |= status
    world.add(node)


def report(world, name, condition, status="True"):
    set_status(world, name, conditions=[{"type": "Ready", "status": "True"}, {"type": condition, "status": status}])


@pytest.mark.parametrize(
    ("home", "other", "spec", "moves"),
    [
        ("linux", "windows", {}, False),
        ("windows", "linux", {}, False),
        ("windows", "windows", {}, True),
        ("linux", None, {}, True),
        (None, "linux", {"os": {"name": "windows"}}, False),
        (None, "windows", {"os": {"name": "windows"}}, True),
        ("linux", "windows", {"affinity": build.requires(OS, "linux", "windows")}, True),
    ],
)
def test_a_pod_keeps_its_operating_system(home, other, spec, moves):
    world = leaving(home and {OS: home}, other and {OS: other}, **spec)
    world.node("a3", labels={OS: "linux"}, unschedulable=True)
    world.node("a4", labels={OS: "windows"}, unschedulable=True)
    assert refusal(world) is None if moves else "does not run" in refusal(world)


def test_the_beta_labels_say_what_a_node_runs():
    assert "does not run linux" in refusal(leaving({f"beta.{OS}": "linux"}, {f"beta.{OS}": "windows"}))
    world = leaving({ARCH: "amd64"}, {f"beta.{ARCH}": "arm64"})
    world.change(world.deploy("web", "a1 a2")[1], ready=False, containers=CRASHING)
    assert "is arm64, on which" in world.plan(policy({TAINTS: {}}, build.UNPACED))["web-0"].detail


def test_a_pod_names_its_operating_system_where_all_nodes_have_another():
    assert "does not run windows" in refusal(leaving(None, {OS: "linux"}, os={"name": "windows"}))


@pytest.mark.parametrize(("system", "evicted"), [("linux", True), ("windows", False)])
def test_no_room_is_made_for_a_pending_pod_on_windows(system, evicted):
    world = World()
    world.node("a1", labels={OS: system})
    world.node("a2", cpu=2, labels={OS: system})
    world.node("a3", cpu=1, labels={OS: "linux"})
    world.deploy("web", "a1", cpu="2")
    world.pending("big", cpu="4")
    plan = world.plan(policy({MAKE_ROOM: {}}, build.HOLDS))
    assert any(each.verdict == "evict" for each in plan.values()) is evicted


@pytest.mark.parametrize(
    ("siblings", "moves"),
    [
        ([{"containers": CRASHING}], False),
        ([{"phase": "Pending", "containers": (model.ContainerState("main", waiting="ErrImagePull"),)}], False),
        ([{"containers": (model.ContainerState("init", 9),)}], False),
        ([{"containers": CRASHING}, {"ready": True}], True),
        ([{"phase": "Pending", "containers": (model.ContainerState("main", waiting="ContainerCreating"),)}], True),
        (
            [{"phase": "Failed", "reason": "Evicted", "containers": KILLED}],
            True,
        ),
    ],
)
def test_an_architecture_on_which_the_workload_has_only_failed_is_ruled_out(siblings, moves):
    world = leaving({ARCH: "amd64"}, {ARCH: "arm64"})
    for pod, fields in zip(world.deploy("web", ["a1", *["a2"] * len(siblings)])[1:], siblings, strict=True):
        world.change(pod, **{"ready": False} | fields)
    decision = world.plan(policy({TAINTS: {}}, build.UNPACED))["web-0"]
    assert decision.verdict == "evict" if moves else "is arm64, on which" in decision.detail


@pytest.mark.parametrize(
    ("condition", "bad"),
    [
        *((name, "True") for name in ("DiskPressure", "NetworkUnavailable", "KernelDeadlock", "ReadonlyFilesystem")),
        *((name, "True") for name in ("FrequentKubeletRestart", "ContainerRuntimeUnhealthy", "KubeletProblem")),
        *((name, "True") for name in ("StoragePressureRootFileSystem", "UnhealthyNvidiaDevicePlugin", "XIDErrors")),
        *((name, "True") for name in ("DrainInProgress", "MaintenancePlanned", "PreemptScheduled")),
        *((name, "False") for name in ("KernelReady", "NetworkingReady")),
    ],
)
def test_a_condition_rules_a_node_out_only_while_it_reports_a_problem(condition, bad):
    world = leaving()
    report(world, "a2", condition, bad)
    assert f"1 has the condition {condition}" in refusal(world)
    for status in {"True", "False", "Unknown"} - {bad}:
        report(world, "a2", condition, status)
        assert refusal(world) is None


@pytest.mark.parametrize("condition", ["SysctlChanged", "EtcdIsVoter", "DeprecatedUsingV1Alpha2Cri"])
@pytest.mark.parametrize("status", ["True", "False"])
def test_a_harmless_condition_changes_nothing(condition, status):
    world = leaving()
    before = world.cluster.nodes["a2"]
    report(world, "a2", condition, status)
    assert world.cluster.nodes["a2"] == before


@pytest.mark.parametrize(
    "key",
    [
        "aws-node-termination-handler/spot-itn",
        "aws-node-termination-handler/rebalance-recommendation",
        "cloud.google.com/impending-node-termination",
        "remediator.kubernetes.azure.com/unschedulable",
    ],
)
def test_a_node_that_is_about_to_go_takes_no_pod_and_begins_no_surge(key):
    world = leaving(tolerations=[{"key": key, "operator": "Exists"}])
    (api,) = world.deployment("api", "a2")
    assert exclusion(world.cluster, api) is None
    world.taint("a2", model.Taint(key, "NoSchedule"))
    assert f"1 has the taint {key}" in refusal(world)
    assert "being drained" in exclusion(world.cluster, api)


@pytest.mark.parametrize(("condition", "moves"), [("DrainInProgress", False), ("KernelDeadlock", True)])
def test_pods_leave_a_faulty_node_but_not_one_that_another_program_drains(condition, moves):
    world = leaving()
    report(world, "a1", condition)
    world.taint("a1")
    assert refusal(world) is None if moves else "another controller's to drain" in refusal(world)


def test_a_node_stalls_with_time_and_recovers_when_a_pod_starts():
    world = leaving()
    first, _ = stall(world, "a2", ago=0)
    engine = Engine(policy({TAINTS: {}}), world.cluster)
    world.listeners.append(engine.observe)
    engine.finish(world.now)
    assert engine.has_intents
    assert engine.next_deadline == world.now + STALL_SECONDS

    engine.finish(world.now + STALL_SECONDS)
    engine.finish(world.now + STALL_SECONDS + 20)
    assert not engine.has_intents

    world.change(first, phase="Running")
    engine.finish(world.now + STALL_SECONDS + 40)
    assert engine.has_intents


@pytest.mark.parametrize("harmless", [None, "one workload", "one revision each", "own fault", "init", "started since"])
def test_only_several_workloads_that_wait_for_the_node_make_it_stalled(harmless):
    world = leaving()
    first, second = stall(world, "a2")
    if harmless == "one workload":
        world.change(second, owner=first.owner)
    elif harmless == "one revision each":
        for pod, suffix in ((first, "abc"), (second, "def")):
            world.change(pod, owner=model.OwnerRef("ReplicaSet", f"x-{suffix}", suffix), labels={TEMPLATE_HASH: suffix})
    elif harmless == "own fault":
        world.change(second, containers=(model.ContainerState("main", waiting="CreateContainerConfigError"),))
    elif harmless == "init":
        (pod,) = world.deploy("slow", "a2", initContainers=[{"name": "wait"}])
        world.change(second, template=pod.template)
    elif harmless == "started since":
        world.change(world.deploy("api", "a2")[0], started=world.now - 60)
    assert refusal(world) is None if harmless else "1 has long failed to start pods" in refusal(world)


@pytest.mark.parametrize("plugins", [{TAINTS: {}}, LIFETIME], ids=["taint", "housekeeping"])
@pytest.mark.parametrize("favourite", ["a2", "a3"])
def test_a_faulty_node_holds_a_pod_back_only_if_the_scheduler_may_choose_it(plugins, favourite, steering):
    world = leaving()
    world.node("a3")
    report(world, "a2", "KernelDeadlock")
    world.deploy("busy", {"a2", "a3"} - {favourite}, cpu="2")
    Simulation(world, policy(plugins)).run()
    assert world.per_node("web") == {"a3" if steering or favourite == "a3" else "a1": 1}


def test_one_faulty_node_among_many_that_are_alike_stops_no_drain():
    world = leaving()
    report(world, "a2", "KernelDeadlock")
    for index in range(3, 90):
        world.node(f"a{index}")
    assert refusal(world) is None


def test_balancing_does_not_fill_a_faulty_node():
    world = World("a1", "a2")
    world.deploy("web", "a1 a1")
    stall(world, "a2")
    assert Simulation(world, policy({DUPLICATES: {}})).run() == []


def test_a_pod_that_cannot_start_where_it_is_is_still_cleaned_up():
    world = World("a1", "a2")
    world.deploy("busy", "a1", cpu="2")
    pods = stall(world, "a2")
    plan = world.plan(policy({"PodLifeTime": {"maxPodLifeTimeSeconds": 60, "states": ["Pending"]}}))
    assert [plan[pod.name].verdict for pod in pods] == ["evict", "evict"]


@pytest.mark.parametrize("volumes", [build.mounts("data"), SCRATCH, INLINE], ids=["claim", "ephemeral", "inline"])
@pytest.mark.parametrize("drivers", [(), ("other",), (DRIVER,), None, "no CSINode"])
def test_a_node_needs_the_driver_of_each_volume(volumes, drivers):
    world = leaving(volumes=volumes)
    owners = [{"kind": "Pod", "name": "web-0", "uid": world.pod("web-0").uid}] if volumes is SCRATCH else []
    world.add(*disk("data", claim_metadata={"ownerReferences": owners}), attach_limit("a1", None))
    if drivers != "no CSINode":
        world.put(model.CSINode("a2", "a2", drivers=drivers))
    assert f"lacks the CSI driver {DRIVER}" in refusal(world) if drivers in ((), ("other",)) else not refusal(world)


@pytest.mark.parametrize(("at_home", "moves"), [("ebs.csi.aws.com", False), ("other", True)])
def test_a_built_in_volume_type_needs_a_driver_only_if_its_own_node_has_it(at_home, moves):
    world = leaving(volumes=build.mounts("data"))
    world.add(*disk("data", awsElasticBlockStore={}), attach_limit("a1", 9, at_home), attach_limit("a2", 9, "other"))
    assert (refusal(world) is None) is moves


@pytest.mark.parametrize(("limit", "moves"), [(1, False), (2, True)])
def test_an_ephemeral_volume_takes_a_slot_before_its_driver_is_known(limit, moves):
    world = leaving(volumes=SCRATCH)
    world.deploy("cache", "a2", volumes=SCRATCH)
    world.add(attach_limit("a2", limit))
    assert refusal(world) is None if moves else "cannot attach another volume" in refusal(world)


def test_a_node_must_declare_the_features_that_the_pod_needs():
    world = leaving(containers=[{"name": "app", "restartPolicyRules": [{"action": "RestartAllContainers"}]}])
    assert refusal(world) is None, "no node declares any"
    world.change(world.cluster.nodes["a1"], features=(RESTART_ALL_CONTAINERS,))
    assert "1 does not declare the feature" in refusal(world)
    set_status(world, "a2", declaredFeatures=["Another", RESTART_ALL_CONTAINERS])
    assert refusal(world) is None
    world.change(world.cluster.nodes["a2"], features=None)
    assert refusal(world) is None, "an earlier version stored the node"


@pytest.mark.parametrize(
    ("home", "other", "moves"), [(None, None, True), (None, 1, True), (None, 0, False), (0, None, False)]
)
def test_a_resource_that_its_own_node_does_not_list_does_not_keep_a_pod_there(home, other, moves):
    world = leaving(**build.requesting(cpu=1, gpu=1))
    for name, amount in (("a1", home), ("a2", other)):
        if amount is not None:
            node = world.cluster.nodes[name]
            world.change(node, allocatable=node.allocatable | {build.GPU: amount})
    assert (refusal(world) is None) is moves


@pytest.mark.parametrize(
    ("plugins", "spec"),
    [
        ({DUPLICATES: {}}, {}),
        ({build.LOW: build.LOW_CPU}, {"cpu": "1200m"}),
        ({build.SPREAD: build.BOTH_KINDS}, {"topologySpreadConstraints": [build.spread("web", hard=False)]}),
        ({build.NODE_AFFINITY: build.BOTH_TYPES}, {"affinity": build.prefers(ZONE, "b")}),
        ({build.ANTI_AFFINITY: {}, "DefaultEvictor": {"nodeFit": True}}, {"affinity": build.repels("web")}),
    ],
    ids=["duplicates", "utilization", "spread", "affinity", "anti-affinity"],
)
@pytest.mark.parametrize("fault", ["condition", "stalled", "windows"])
def test_only_steering_balances_onto_a_good_node_beside_an_unfit_one(plugins, spec, fault, steering):
    world = World()
    for name in ("a1", "b1", "b2"):
        world.node(name, labels={OS: "windows" if (name, fault) == ("b1", "windows") else "linux"})
    world.deploy("web", "a1 a1", **spec)
    world.deploy("busy", "b2", cpu="300m")
    if fault == "condition":
        world.change(world.cluster.nodes["b1"], warnings=("KernelDeadlock",))
    elif fault == "stalled":
        stall(world, "b1")
    Simulation(world, policy(plugins)).run()
    assert set(world.per_node("web")) - {"a1"} == ({"b2"} if steering else set())
