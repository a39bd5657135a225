"""Which pods must stay where they are."""

import pytest
from msgspec import convert
from msgspec.structs import replace

from tests.shared.objects import disk, pod
from tests.support import build
from tests.support.build import TAINTS, policy
from tests.support.world import MAINTENANCE, START, World
from unseat.base import wellknown
from unseat.base.selectors import EVERYTHING
from unseat.base.wellknown import HOSTNAME, ZONE
from unseat.cluster.workloads import RECENTLY_READY_SECONDS, counts_as_ready
from unseat.decode.pod_shapes import Spec
from unseat.model import Condition, Taint
from unseat.rules import disruption
from unseat.rules.budgets import budget_refusal
from unseat.rules.protections import protection
from unseat_lab import manifests

LWS, KUEUE = "leaderworkerset.sigs.k8s.io", "kueue.x-k8s.io"
SET_NODE_NAME = [{"manager": "operator", "fieldsV1": {"f:spec": {"f:nodeName": {}}}}]
BY_NAME = {"matchFields": [{"key": "metadata.name", "operator": "In", "values": ["a1"]}]}
LIFETIME = {"PodLifeTime": {"maxPodLifeTimeSeconds": 60}}


def host_path(path="/srv/data", mount=None, role="containers", annotations=None, **source):
    container = {"name": "app", "image": "app", "volumeMounts": [{"name": "data"} | (mount or {})]}
    volumes = [{"name": "data", "hostPath": {"path": path} | source}, {"name": "scratch", "emptyDir": {}}]
    return pod(annotations=annotations, volumes=volumes, **{role: [container]})


PODS = {
    "a writable hostPath": (host_path(), "host-data"),
    "one that an init container writes": (host_path(role="initContainers", type="DirectoryOrCreate"), "host-data"),
    "a database file": (host_path("/srv/app.db", type="FileOrCreate"), "host-data"),
    "a path that begins like /run": (host_path("/runner"), "host-data"),
    "a read-only hostPath": (host_path(mount={"readOnly": True}), None),
    "a hostPath that is not mounted": (host_path(mount={"name": "scratch"}), None),
    "a socket": (host_path("/srv/agent", type="Socket"), None),
    "a socket of no type": (host_path("/var/lib/agent.sock"), None),
    "a device": (host_path("/dev/fuse"), None),
    "the node's time zone": (host_path("/etc/localtime", type="File"), None),
    "data that may be lost": (host_path(annotations={wellknown.EVICT: "true"}), None),
    "a Job's": (pod("Job", restartPolicy="OnFailure"), "running-job"),
    "a workflow step": (pod("Workflow", restartPolicy="Never"), "run-once"),
    "a training worker": (pod("PyTorchJob", restartPolicy="OnFailure"), "run-once"),
    "an operator's database": (pod("Cluster"), None),
    "a virtual machine": (pod("VirtualMachineInstance", labels={"node": "a1"}, restartPolicy="Never"), None),
    "one that migrates": (pod(annotations={wellknown.REQUEST_EVICT_ONLY: ""}, restartPolicy="Never"), None),
    "LeaderWorkerSet": (pod("StatefulSet", labels={f"{LWS}/name": "m"}, annotations={f"{LWS}/size": "4"}), "gang"),
    "a leader alone": (pod("StatefulSet", labels={f"{LWS}/name": "m"}, annotations={f"{LWS}/size": "1"}), None),
    "JobSet": (pod(labels={"jobset.sigs.k8s.io/jobset-name": "g"}), "gang"),
    "a Kueue group": (pod(labels={f"{KUEUE}/pod-group-name": "g"}), "gang"),
    "only a Kueue queue": (pod(labels={f"{KUEUE}/queue-name": "q"}), None),
    "Volcano": (pod(annotations={"scheduling.k8s.io/group-name": "g"}), "gang"),
    "Volcano's own group": (pod(annotations={"scheduling.k8s.io/group-name": "podgroup-owner"}), None),
    "coscheduling": (pod(labels={"scheduling.x-k8s.io/pod-group": "g"}), "gang"),
    "YuniKorn": (pod(annotations={"yunikorn.apache.org/task-group-name": "g"}), "gang"),
    "schedulingGroup": (pod(schedulingGroup={"podGroupName": "g"}), "gang"),
    "workloadRef": (pod(workloadRef={"name": "w", "podGroup": "g"}), "gang"),
    "nodeName": (pod(managed=SET_NODE_NAME), "pinned"),
    "named after its node": (pod(name="agent-a1"), "pinned"),
    "a hostname selector": (pod("ReplicaSet", nodeSelector={HOSTNAME: "a1"}), "pinned"),
    "affinity for a hostname": (pod(affinity=build.requires(HOSTNAME, "a1")), "pinned"),
    "affinity for two": (pod(affinity=build.requires(HOSTNAME, "a1", "a2")), None),
    "affinity by field": (pod(affinity={"nodeAffinity": {build.REQUIRED: {"nodeSelectorTerms": [BY_NAME]}}}), "pinned"),
}


def reason(refusal):
    return refusal and refusal.reason


def protected(world, pod, plugins):
    return reason(protection(world.cluster, policy(plugins).rules[0], pod, world.now, lambda: 1))


@pytest.mark.parametrize(("item", "expected"), PODS.values(), ids=PODS)
def test_what_balancing_leaves_alone(item, expected):
    assert reason(disruption.balancing_refusal(World("a1", "a2").cluster, item)) == expected


@pytest.mark.parametrize("steering", [False, True])
@pytest.mark.parametrize(("source", "moves"), [({"hostPath": {"path": "/srv"}}, False), ({"nfs": {}}, True)])
def test_balancing_leaves_a_claim_on_a_host_path(source, moves, steering):
    world = World("a1", "a2")
    world.add(*disk("data", "ReadWriteMany", **source))
    world.deploy("kv", "a1 a1", volumes=build.mounts("data"))

    plan = world.plan(policy({build.DUPLICATES: {}}, {"steering": steering})).values()
    assert any(each.verdict == "evict" for each in plan) is moves
    assert any(each.reason == "host-data" for each in plan) is not moves


def test_the_names_of_other_volumes_are_dropped_so_that_siblings_are_decoded_once():
    def spec(token):
        volumes = [{"name": token, "projected": {}}, {"name": "data", "hostPath": {"path": "/srv"}}]
        return convert({"volumes": volumes, "containers": [{"volumeMounts": [{"name": token}]}]}, Spec)

    assert spec("kube-api-access-abcde") == spec("kube-api-access-fghij")


@pytest.mark.parametrize(
    ("changes", "unready_for", "others", "expected"),
    [
        ({}, 5, (), True),
        ({}, RECENTLY_READY_SECONDS, (), False),
        ({"terminating": True}, 5, (), False),
        ({"phase": "Failed"}, 5, (), False),
        ({"started": START - 5}, 5, (Condition("ContainersReady", "False"),), False),
        ({"started": START - 5}, 5, (Condition("ContainersReady", "True"),), True),
    ],
    ids=["a failed probe", "long ago", "terminating", "failed", "never ready", "withdrawn by another controller"],
)
def test_a_pod_that_was_ready_a_moment_ago(changes, unready_for, others, expected):
    (web,) = World("a1").deploy("web", "a1")
    conditions = (Condition("Ready", "False", "", START - unready_for), *others)

    assert counts_as_ready(web, START)
    assert counts_as_ready(replace(web, ready=False, conditions=conditions, **changes), START) is expected


def test_a_finished_pod_has_no_work_to_lose():
    assert not disruption.loses_work(replace(pod(restartPolicy="Never"), phase="Succeeded"))


@pytest.mark.parametrize(
    "node",
    [
        {"labels": {"eks.amazonaws.com/compute-type": "fargate"}},
        {"labels": {"type": "virtual-kubelet"}},
        {"labels": {"cloud.google.com/pod-isolation": "2"}},
        {"taints": [{"key": "virtual-kubelet.io/provider", "value": "azure", "effect": "NoSchedule"}]},
    ],
)
def test_a_pod_with_a_node_of_its_own_is_only_ever_restarted(node):
    world = World("a2")
    world.node("a1", **node)
    (web,) = world.deploy("web", "a1")

    assert (protected(world, web, {TAINTS: {}}), protected(world, web, LIFETIME)) == ("own-node", None)


@pytest.mark.parametrize(("value", "expected"), [("true", "opted-out"), ("false", None)])
def test_karpenters_older_annotation(value, expected):
    item = pod(annotations={"karpenter.sh/do-not-evict": value})
    assert protected(World("a1", "a2"), item, LIFETIME) == expected


def test_a_single_node_is_cleaned_of_pods_that_do_not_serve():
    world = World("a1")
    (web,) = world.deploy("web", "a1")
    broken = replace(web, ready=False)

    assert protected(world, broken, LIFETIME) is None
    assert protected(world, web, LIFETIME) == protected(world, broken, {TAINTS: {}}) == "single-node"


def test_a_policy_for_one_node_of_many_moves_pods_off_it():
    world = World("a1", "a2")
    world.deploy("web", "a1")
    world.taint("a1")

    assert world.plan(policy({TAINTS: {}}, nodeSelector=f"{HOSTNAME}=a1"))["web-0"].verdict == "evict"


def test_a_pod_that_migrates_is_asked_whatever_its_budget():
    world = World("a1", "a2")
    (vm,) = world.deploy("vm", "a1")
    world.budget("vm", 0)

    assert reason(budget_refusal(world.cluster, vm)) == "pdb"
    assert budget_refusal(world.cluster, replace(vm, annotations={wellknown.REQUEST_EVICT_ONLY: ""})) is None


@pytest.mark.parametrize(
    ("key", "value", "tainted", "expected"),
    [
        (HOSTNAME, "a1", True, "stranded"),
        ("topology.topolvm.io/node", "a1", True, "stranded"),
        (HOSTNAME, "a1", False, None),
        (ZONE, "a", True, None),
    ],
)
def test_a_local_volume_strands_a_pod_that_cannot_return(key, value, tainted, expected):
    world = World("a1", "a2")
    world.add(*disk("data", nodeAffinity={"required": {"nodeSelectorTerms": [build.node_term(key, value)]}}))
    (db,) = world.deploy("db", "a1", "StatefulSet", volumes=build.mounts("data"))
    if tainted:
        world.taint("a1")

    assert reason(disruption.stranding_refusal(world.cluster, db)) == expected


@pytest.mark.parametrize(("spec", "expected"), [({}, "stranded"), ({"nodeSelector": {HOSTNAME: "a1"}}, None)])
def test_a_shared_volume_strands_a_pod_that_may_land_elsewhere(spec, expected):
    world = World("a1", "a2")
    world.add(*disk("data"))
    world.deploy("backup", "a1", volumes=build.mounts("data"))
    (web,) = world.deploy("web", "a1", volumes=build.mounts("data"), **spec)

    assert reason(disruption.stranding_refusal(world.cluster, web)) == expected


@pytest.mark.parametrize("where", ["labels", "annotations"])
@pytest.mark.parametrize("key", wellknown.NO_SCALE_DOWN)
def test_nodes_that_an_autoscaler_must_keep(where, key):
    def removable(value):
        return disruption.may_be_removed(build.decoded(manifests.manifest("v1", "Node", "a1", {where: {key: value}})))

    assert (removable("true"), removable("false")) == (False, True)


@pytest.mark.parametrize(
    ("tainted", "spec", "settings", "expected"),
    [
        ("a1 a2", {}, {}, False),
        ("a1 a2 b1", {}, {}, True),
        ("a1 a2", {"nodeSelector": {ZONE: "a"}}, {}, True),
        ("a1", {"nodeSelector": {ZONE: "a"}}, {}, False),
        ("a1 a2 b1", {}, {"taintedNodes": 3}, False),
    ],
)
def test_a_taint_is_widespread_among_the_nodes_that_a_pod_selects(tainted, spec, settings, expected):
    world = World("a1", "a2", *(f"b{number}" for number in range(1, 7)))
    for name in tainted.split():
        world.taint(name)
    pool = disruption.TaintedInPool.of(EVERYTHING, pod(**spec), MAINTENANCE)

    assert disruption.is_widespread(world.cluster, pool, policy({}, {"brakes": settings}).settings.brakes) is expected


@pytest.mark.parametrize(
    ("operator", "value", "expected"),
    [("Gt", "950", True), ("Gt", "900", False), ("Lt", "90", True), ("Lt", "1000", False), ("Gt", "high", False)],
)
def test_tolerations_compare_numbers(operator, value, expected):
    (toleration,) = pod(tolerations=[{"key": "sla", "operator": operator, "value": "900"}]).template.rules.tolerations
    assert toleration.tolerates(Taint("sla", "NoSchedule", value)) is expected


@pytest.mark.parametrize("key", wellknown.HOLD_KEYS)
def test_either_key_is_a_hold_and_only_the_one_that_is_written_can_be_tolerated(key):
    node = World().node("a1", taints=[{"key": key, "value": "prod", "effect": "NoSchedule"}])

    assert (node.held_by, node.taints) == ("prod", ())
    rules = pod(tolerations=[{"key": key, "operator": "Exists"}]).template.rules
    assert rules.tolerates_hold("prod") == (key == wellknown.HOLD)


@pytest.mark.parametrize(
    ("settings", "nodes", "most_not_ready", "most_cordoned"),
    [({}, 4, 1, 3), ({}, 100, 20, 10), ({"notReadyNodes": "50%", "cordonedNodes": 1}, 10, 5, 1)],
)
def test_the_thresholds_of_the_brakes(settings, nodes, most_not_ready, most_cordoned):
    brakes = policy({}, {"brakes": settings}).settings.brakes

    assert sum(not brakes.too_many_not_ready(count + 1, nodes) for count in range(nodes)) == most_not_ready
    assert sum(not brakes.too_many_cordoned(count + 1, nodes) for count in range(nodes)) == most_cordoned
