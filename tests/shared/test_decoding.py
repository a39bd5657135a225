"""From the API's JSON to the model."""

import json

import msgspec
import pytest
import yaml

from unseat import model
from unseat.base.selectors import EVERYTHING, parse_selector
from unseat.base.wellknown import EVICT, ZONE, is_gpu
from unseat.decode import KINDS, Malformed

WEB = parse_selector("app=web")


def decode(kind, text="", **parts):
    source = yaml.safe_load(f"{{{text}}}") | parts
    source["metadata"] = {"name": "a", "namespace": "shop", "uid": "u"} | source.get("metadata", {})
    return KINDS[kind].decode(json.dumps(source).encode())


def container(cpu, **more):
    return {"name": "app", "resources": {"requests": {"cpu": f"{cpu}m"}}, **more}


def sidecar(cpu):
    return container(cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "millicores"),
    [
        ({}, 300),
        ({"initContainers": [container(250), container(250)]}, 300),
        ({"initContainers": [container(500), container(400)]}, 500),
        ({"initContainers": [sidecar(50)]}, 350),
        ({"initContainers": [sidecar(50), container(500)]}, 550),
        ({"initContainers": [container(500), sidecar(50)]}, 500),
        ({"initContainers": [container(500)], "overhead": {"cpu": "10m"}}, 510),
        ({"resources": {"requests": {"cpu": 2}}, "overhead": {"cpu": "10m"}}, 2010),
        ({"containers": [{"resources": {"limits": {"cpu": "1"}}}]}, 1000),
        ({"containers": [{"resources": {"limits": {"cpu": "1"}, "requests": {"cpu": "5m", "memory": "0"}}}]}, 5),
    ],
)
def test_effective_requests(spec, millicores):
    pod = decode("Pod", spec={"containers": [container(100), container(200)]} | spec)
    assert pod.template.demand.requests == (("cpu", millicores),)


def test_pod_level_requests_replace_only_what_they_name():
    pod = decode("Pod", spec={"containers": [container(100)], "resources": {"requests": {"memory": "1Ki"}}})
    assert pod.template.demand.requests == (("cpu", 100), ("memory", 1024))


@pytest.mark.parametrize(
    ("actual", "allocated", "reason", "held"),
    [(2, 2, "", None), (3, 2, "", 3000), (2, 4, "", 4000), (1, 1, "Deferred", None), (1, 1, "Infeasible", 1000)],
)
def test_pod_level_resizes(actual, allocated, reason, held):
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
    status = {"resources": {"requests": {"cpu": actual}}, "allocatedResources": {"cpu": allocated}}
    spec = {"containers": [container(100)], "resources": {"requests": {"cpu": 2}}}
    pod = decode("Pod", spec=spec, status=status | {"conditions": conditions})
    assert (pod.resized and dict(pod.resized.requests)["cpu"]) == held
    assert decode("Pod", spec={"containers": [container(100)]}, status=status).resized is None


@pytest.mark.parametrize(("host_network", "host_users"), [(True, False), (True, None), (False, False)])
def test_only_the_host_network_in_a_user_namespace_needs_a_feature(host_network, host_users):
    pod = decode("Pod", spec={"hostNetwork": host_network, "hostUsers": host_users})
    assert bool(pod.template.features) is (host_network and host_users is False)


def test_a_heartbeat_does_not_change_a_node():
    def node(moment):
        times = {"lastHeartbeatTime": moment, "lastTransitionTime": moment, "message": moment}
        return decode("Node", status={"conditions": [{"type": "DiskPressure", "status": "True"} | times]})

    assert node("2026-01-01T00:00:00Z") == node("2026-01-01T00:05:00Z")
    assert node("2026-01-01T00:00:00Z").warnings == ("DiskPressure",)


def test_gpus_are_known_by_their_vendors_names():
    assert all(map(is_gpu, ("nvidia.com/gpu", "gpu.intel.com/i915", "gpu.intel.com/xe", "habana.ai/gaudi")))
    assert not any(map(is_gpu, ("cpu", "nvidia.com/gpumem", "gpu.intel.com/xe_monitoring")))


def test_scoring_has_stand_ins_for_missing_requests():
    pod = decode("Pod", spec={"containers": [container(30), {}]})
    assert pod.template.demand == model.Demand((("cpu", 30),), 130, 400 * 2**20)


@pytest.mark.parametrize(
    ("wanted", "granted", "reason", "held"),
    [(100, 100, "", None), (100, 400, "", 400), (400, 100, "Deferred", None), (400, 100, "Infeasible", 100)],
)
def test_resizes(wanted, granted, reason, held):
    conditions = [{"type": "PodResizePending", "status": "True", "reason": reason}] if reason else []
    status = {"containerStatuses": [container(granted)], "conditions": conditions}
    pod = decode("Pod", spec={"containers": [container(wanted)]}, status=status)
    assert pod.template.demand.requests == (("cpu", wanted),)
    assert (pod.resized and dict(pod.resized.requests)["cpu"]) == held


# fmt: off
FIELDS = [
    ("Pod", "metadata: {deletionTimestamp: '2026-01-01T00:00:00Z'}", "terminating", True),
    ("Pod", "metadata: {creationTimestamp: '1970-01-01T02:00:00+01:00'}", "created", 3600),
    ("Pod", "metadata: {ownerReferences: [{kind: A, name: a, uid: x}, {kind: Job, name: b, uid: y, controller: true}]}",
     "owner", model.OwnerRef("Job", "b", "y")),
    ("Pod", "status: {conditions: [{type: Ready, status: 'True'}]}", "ready", True),
    ("Pod", "status: {conditions: [{type: Initialized, status: 'True', reason: null}]}", "ready", False),
    ("Pod", "spec: {volumes: [{persistentVolumeClaim: {claimName: data}}, {configMap: {}}]}", "claims", ("data",)),
    ("Pod", "spec: {schedulingGates: [{name: quota}]}", "gated", True),
    ("Pod", """status: {containerStatuses: [{state: {running: {}}}, {restartCount: 4, state: {waiting: {reason: W}}}],
                        initContainerStatuses: [{state: {terminated: {reason: Error, exitCode: 3}}}]}""",
     "containers", (model.ContainerState("main", 4, "W"), model.ContainerState("init", 0, "", "Error", 3))),
    ("Node", "spec: {unschedulable: true}", "taints", (model.CORDON_TAINT,)),
    ("Node", "spec: {unschedulable: true, taints: [{key: node.kubernetes.io/unschedulable, effect: NoSchedule}]}",
     "taints", (model.CORDON_TAINT,)),
    ("Node", "spec: {taints: [{key: a, effect: NoExecute, value: null}]}", "taints", (model.Taint("a", "NoExecute"),)),
    ("Node", "status: {conditions: [{type: Ready, status: Unknown}]}", "ready", False),
    ("Node", "", "ready", True),
    ("Node", "status: {capacity: {cpu: '2'}}", "allocatable", {"cpu": 2000}),
    ("Node", "status: {capacity: {cpu: '2'}, allocatable: {cpu: 1900m}}", "allocatable", {"cpu": 1900}),
    ("Namespace", "metadata: {labels: {team: a}}", "labels", {"team": "a"}),
    ("PriorityClass", "value: -10", "value", -10),
    ("ReplicaSet", "spec: {replicas: 0}", "replicas", 0),
    ("ReplicaSet", "spec: {replicas: null}", "replicas", 1),
    ("StatefulSet", "status: {updateRevision: r2}", "revision", "r2"),
    ("PodDisruptionBudget", "spec: {}", "selector", None),
    ("PodDisruptionBudget", "spec: {selector: {}}", "selector", EVERYTHING),
    ("PodDisruptionBudget", "spec: {selector: {matchExpressions: [{key: app, operator: In, values: [web]}]}}",
     "selector", WEB),
    ("PodDisruptionBudget", "metadata: {generation: 2}, status: {observedGeneration: 1}", "stale", True),
    ("PersistentVolumeClaim", "spec: {accessModes: [ReadWriteOncePod]}", "single_pod", True),
    ("PersistentVolume", f"metadata: {{labels: {{{ZONE}: a__b}}}}", "reach", model.Reach(None, ((ZONE, ("a", "b")),))),
]
TEMPLATES = [
    ("volumes: [{emptyDir: {}}]", "local_storage", True),
    ("volumes: [{hostPath: {path: /var}}]", "local_storage", True),
    ("volumes: [{emptyDir: null, secret: {}}]", "local_storage", False),
    ("containers: [{}]", "qos", "BestEffort"),
    ("containers: [{ports: [{containerPort: 1}, {hostPort: 80, hostIP: 0.0.0.0}]}], "
     "initContainers: [{ports: [{hostPort: 81}]}]", "ports", (model.HostPort(80),)),
    ("nodeSelector: {app: web}, tolerations: [{operator: Exists, key: null}]",
     "rules", model.NodeRules(WEB, None, (model.Toleration(operator="Exists"),))),
    ("topologySpreadConstraints: [{topologyKey: z, labelSelector: {}, matchLabelKeys: [app, absent]}]",
     "spread", (model.Spread("z", WEB),)),
    ("topologySpreadConstraints: [{topologyKey: z, whenUnsatisfiable: ScheduleAnyway, matchLabelKeys: [app]}]",
     "spread", (model.Spread("z", None, hard=False),)),
    ("affinity: {podAntiAffinity: {requiredDuringSchedulingIgnoredDuringExecution: "
     "[{topologyKey: z, labelSelector: {matchLabels: {app: web}}}]}}",
     "terms", (model.PodTerm("repel", "z", WEB, ("shop",)),)),
    ("affinity: {podAntiAffinity: {preferredDuringSchedulingIgnoredDuringExecution: "
     "[{weight: 5, podAffinityTerm: {topologyKey: z, namespaceSelector: {}}}]}}",
     "terms", (model.PodTerm("prefer", "z", None, (), EVERYTHING, -5),)),
]
# fmt: on


@pytest.mark.parametrize(("kind", "text", "field", "value"), FIELDS)
def test_fields(kind, text, field, value):
    assert getattr(decode(kind, text), field) == value


@pytest.mark.parametrize(("spec", "field", "value"), TEMPLATES)
def test_templates(spec, field, value):
    pod = decode("Pod", f"metadata: {{labels: {{app: web}}}}, spec: {{{spec}}}")
    assert getattr(pod.template, field) == value


@pytest.mark.parametrize("kind", KINDS)
def test_nothing_private_survives(kind):
    secret = "hunter2"
    meta = {"annotations": {"kubectl.kubernetes.io/last-applied-configuration": secret, EVICT: "true"}}
    app = {"env": [{"name": "A", "value": secret}], "command": [secret], "args": [secret]}
    spec = {"containers": [app], "initContainers": [app], "volumes": [{"secret": {"secretName": secret}}]}
    status = {
        "conditions": [{"type": "Ready", "status": "False", "message": secret}],
        "containerStatuses": [{"state": {"terminated": {"exitCode": 1, "message": secret}}}],
    }
    item = decode(kind, metadata=meta, spec=spec | {"template": {"metadata": meta, "spec": spec}}, status=status)
    encoded = msgspec.json.encode(item)
    assert secret.encode() not in encoded
    assert (EVICT.encode() in encoded) == (kind in ("Pod", "Node", "Deployment", "Namespace"))
    assert msgspec.json.decode(encoded, type=model.AnyObject) == item


@pytest.mark.parametrize(
    "source", [b"", b"[]", b"null", b'{"metadata": 1}', b'{"metadata": null}', pytest.param(b'{"a":' * 5000, id="deep")]
)
def test_anything_unreadable_is_malformed(source):
    with pytest.raises(Malformed, match=r"^Pod without a name: "):
        KINDS["Pod"].decode(source)


def test_pods_with_one_spec_keep_what_depends_on_their_namespace_and_labels():
    constraint = {"topologyKey": ZONE, "labelSelector": {}, "matchLabelKeys": ["hash"]}
    repels = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [{"topologyKey": ZONE}]}}
    spec = {"topologySpreadConstraints": [constraint], "affinity": repels}
    for namespace, revision in (("shop", "1"), ("shop", "2"), ("bank", "2")):
        template = decode("Pod", spec=spec, metadata={"namespace": namespace, "labels": {"hash": revision}}).template
        assert template.spread[0].selector == parse_selector(f"hash={revision}")
        assert template.terms[0].namespaces == (namespace,)


RELEASE_MARK = (
    '{"cluster":"default","hash":"5d8f7c","replicaSet":{"kind":"ReplicaSet","name":"web-5d8f7c","uid":"rs"},'
    '"deployment":{"kind":"Deployment","name":"web","uid":"d"},"since":1800000000.5,"ready":1,"newestSibling":1.7e9,'
    '"cause":["main","RemovePodsViolatingNodeTaints","rs"],"reason":"cordon","detail":"node a1 is cordoned"}'
)


@pytest.mark.parametrize(("mark", "owner"), [(RELEASE_MARK, "rs"), (RELEASE_MARK[:40], "d"), ("{}", "d")])
def test_a_released_pod_counts_as_its_replica_sets_if_its_mark_is_whole(mark, owner):
    metadata = {
        "name": "web-0",
        "labels": {"unseat/released-by": "default"},
        "annotations": {"unseat/release": mark},
        "ownerReferences": [{"kind": "Deployment", "name": "web", "uid": "d"}],
    }
    pod = KINDS["Pod"].decode(json.dumps({"metadata": metadata}).encode())
    assert (pod.owner_uid, bool(pod.released), pod.annotations) == (owner, owner == "rs", {})


@pytest.mark.parametrize(
    ("spec", "allows_none"),
    [
        ({"maxUnavailable": 0}, True),
        ({"maxUnavailable": "0%"}, True),
        ({"minAvailable": "100%"}, True),
        ({"minAvailable": 1}, False),
    ],
)
def test_a_budget_that_means_never_is_known_as_such(spec, allows_none):
    budget = KINDS["PodDisruptionBudget"].decode(json.dumps({"metadata": {"name": "b"}, "spec": spec}).encode())
    assert (budget.allows_none, budget.min_available) == (allows_none, "minAvailable" in spec)


def test_workloads_that_differ_in_their_image_share_the_rest():
    tolerations = [{"key": "spot", "operator": "Exists"}]
    specs = [{"containers": [container(123, image=image)], "tolerations": tolerations} for image in ("web", "api")]
    web, api = (msgspec.json.decode(msgspec.json.encode(decode("Pod", spec=each)), type=model.Pod) for each in specs)
    assert (web.template.images, api.template.images) == (("web",), ("api",))
    assert web.template.demand is api.template.demand
    assert web.template.rules is api.template.rules
