"""Manifests beyond the lab's own, and policies."""

import json
from weakref import WeakSet

from unseat.base.wellknown import HOSTNAME, ZONE
from unseat.decode import KINDS
from unseat.policy.load import parse_document
from unseat.policy.rules import Policy
from unseat_lab import manifests
from unseat_lab.manifests import manifest

TAINTS = "RemovePodsViolatingNodeTaints"
DUPLICATES = "RemoveDuplicates"
SPREAD = "RemovePodsViolatingTopologySpreadConstraint"
ANTI_AFFINITY = "RemovePodsViolatingInterPodAntiAffinity"
NODE_AFFINITY = "RemovePodsViolatingNodeAffinity"
LOW, HIGH, MAKE_ROOM = "LowNodeUtilization", "HighNodeUtilization", "MakeRoomForPendingPods"
CONSOLIDATE = "ConsolidateNodes"
LOW_CPU, HIGH_CPU = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}, {"thresholds": {"cpu": 20}}
HOLDS, PACKING = {"holdNodes": True}, {"schedulerScoring": "MostAllocated"}
GPU = "example.com/gpu"
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
BOTH_KINDS = {"constraints": ["DoNotSchedule", "ScheduleAnyway"]}
BOTH_TYPES = {"nodeAffinityType": [REQUIRED, PREFERRED]}
MAINTENANCE = [{"key": "maintenance", "effect": "NoSchedule"}]
UNPACED = {"maxUnavailablePerWorkload": "100%"}
LIKE_UPSTREAM = {"lastPod": "evict", "runOncePods": "evict"}
DEFAULTS = dict.fromkeys(LIKE_UPSTREAM)  # null is as good as absent

_steers_by_default = False
_silent_on_steering = WeakSet()


def decoded(item):
    return KINDS[item["kind"]].decode(json.dumps(item).encode())


def policy_file(plugins, settings=None, **top_level):
    """Settling is off, and only pods and run-once pods are evicted, unless a test asks otherwise, as with DEFAULTS."""
    unseat = {"settle": "0s", "balanceSettle": "0s"} | LIKE_UPSTREAM | (settings or {})
    return manifests.policy(plugins, unseat=unseat, **top_level)


def policy(plugins, settings=None, **top_level):
    made = Policy(parse_document(json.dumps(policy_file(plugins, settings, **top_level)), "test", lambda _: None))
    if "steering" not in (settings or {}):
        made.settings.steering = _steers_by_default
        _silent_on_steering.add(made)
    return made


def steer_by_default(is_on):
    """Turns steering on or off in each policy that does not state it, also in those that a module made on import."""
    global _steers_by_default
    _steers_by_default = is_on
    for each in _silent_on_steering:
        each.settings.steering = is_on


def requesting(**requests):
    """For a pod's spec."""
    named = {GPU if name == "gpu" else name: str(amount) for name, amount in requests.items()}
    return {"containers": [{"name": "app", "image": "app", "resources": {"requests": named, "limits": named}}]}


def sized(millicores):
    """With memory in the nodes' own proportion, or the scheduler's wish for balance would cancel its packing."""
    return requesting(cpu=f"{millicores}m", memory=f"{millicores * 4}Mi")


def selector(**labels):
    return {"matchLabels": labels}


def spread(app, key=ZONE, hard=True, **more):
    kind = "DoNotSchedule" if hard else "ScheduleAnyway"
    return {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": kind, "labelSelector": selector(app=app)} | more


def term(app, key=HOSTNAME, **more):
    return {"topologyKey": key, "labelSelector": selector(app=app)} | more


def repels(app, key=HOSTNAME, **more):
    return {"podAntiAffinity": {REQUIRED: [term(app, key, **more)]}}


def node_term(key, *values, operator="In"):
    return {"matchExpressions": [{"key": key, "operator": operator, "values": list(values)}]}


def prefers(key, value, weight=100):
    return {"nodeAffinity": {PREFERRED: [{"weight": weight, "preference": node_term(key, value)}]}}


def requires(key, *values):
    return {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [node_term(key, *values)]}}}


def mounts(claim):
    return [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}]


def bound_claim(name, zone, namespace="default", by_label=False):
    """A volume in one zone, and its claim."""
    common = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
    reach = {} if by_label else {"nodeAffinity": {"required": {"nodeSelectorTerms": [node_term(ZONE, zone)]}}}
    volume = common | reach | {"capacity": {"storage": "1Gi"}, "nfs": {"server": "127.0.0.1", "path": "/"}}
    volume["claimRef"] = {"namespace": namespace, "name": name}
    claim = common | {"volumeName": name, "resources": {"requests": {"storage": "1Gi"}}}
    return [
        manifest("v1", "PersistentVolume", name, {"labels": {ZONE: zone} if by_label else {}}, spec=volume),
        manifest("v1", "PersistentVolumeClaim", name, {"namespace": namespace}, spec=claim),
    ]


def eviction_review(path, eviction=None, **request):
    """What the API server sends to /evict, for the pod with this namespace/name."""
    namespace, name = path.split("/")
    where = {"name": name, "namespace": namespace}
    eviction = {"kind": "Eviction", "apiVersion": "policy/v1", "metadata": where} | (eviction or {})
    usual = {"uid": "asked", **where, "operation": "CREATE", "subResource": "eviction", "dryRun": False}
    return {"request": usual | {"userInfo": {"username": "admin"}, "object": eviction} | request}
