"""A seeded cluster to which no strategy objects, as one file of JSON lines for each kind."""

import random
from itertools import count, islice

import msgspec

from tests.support import build
from unseat.base.units import format_time
from unseat_lab import manifests

PODS_PER_NODE = 30
PROBES = 60  # single pods on the first nodes, and the only ones that do not tolerate the taint below
CHURN_PROBES = 200  # more of them, as far as there are nodes
TAINT = {"key": "benchmark", "effect": "NoSchedule"}
_BUILT = 1_700_000_000
_SIZES = (2, 2, 3, 3, 3, 5, 8, 12, 20, 40, 100)
_CONDITIONS = {"PodScheduled": 0, "Initialized": 0, "PodReadyToStartContainers": 2, "ContainersReady": 9, "Ready": 9}
# Every real pod has these. If they were missing, the API server would add them at a pod's first change.
_DEFAULT_TOLERATIONS = [
    {"key": f"node.kubernetes.io/{name}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for name in ("not-ready", "unreachable")
]
_RESOURCES = ("cpu", "memory", "pods")

# What upstream's Helm chart enables by default.
PLUGINS = {
    "DefaultEvictor": {
        "podProtections": {"defaultDisabled": ["PodsWithLocalStorage"], "extraEnabled": ["PodsWithPVC"]}
    },
    build.DUPLICATES: {},
    "RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 100, "includingInitContainers": True},
    build.NODE_AFFINITY: {"nodeAffinityType": [build.REQUIRED]},
    build.TAINTS: {},
    build.ANTI_AFFINITY: {},
    build.SPREAD: {},
    "LowNodeUtilization": {
        "thresholds": dict.fromkeys(_RESOURCES, 20),
        "targetThresholds": dict.fromkeys(_RESOURCES, 50),
    },
}
SETTINGS = {"maxInFlight": 100}  # no controller replaces what is evicted


def node(name, zone):
    item = manifests.node(name, zone, cpu=12)
    item["status"]["allocatable"]["memory"] = "32Gi"
    return item


class Population:
    def __init__(self, folder, nodes):
        folder.mkdir()
        self.folder, self.nodes, self.pods = folder, nodes, 0
        luck, files = random.Random(0), {}
        for item in _objects(nodes, luck):
            item["metadata"] = {"uid": _uid(luck), "creationTimestamp": format_time(_BUILT)} | item["metadata"]
            kind = item["kind"]
            if kind not in files:
                files[kind] = (folder / kind).open("wb")
            files[kind].write(msgspec.json.encode(item) + b"\n")
            self.pods += kind == "Pod"
        for file in files.values():
            file.close()
        self.kinds = list(files)

    def lines(self, kind):
        if kind in self.kinds:
            with (self.folder / kind).open("rb") as file:
                yield from (line[:-1] for line in file)

    def some_pods(self, most):
        """From all over the cluster, and no probes."""
        end = PROBES + self.nodes * PODS_PER_NODE
        lines = islice(self.lines("Pod"), PROBES, end, max(1, (end - PROBES) // most))
        return [msgspec.json.decode(line) for line in lines][:most]

    def __str__(self):
        return f"{self.nodes:,} nodes, {self.pods:,} pods"


def _uid(luck):
    return "-".join(luck.randbytes(size).hex() for size in (4, 2, 2, 2, 6))


def _objects(nodes, luck):
    namespaces = [f"tenant-{number}" for number in range(nodes // 12)]
    for name in ("probes", *namespaces):
        yield manifests.manifest("v1", "Namespace", name, status={"phase": "Active"})
    names = [f"worker-{number}" for number in range(nodes)]
    yield from (node(name, f"zone-{number % 3}") for number, name in enumerate(names))
    for number in range(PROBES):
        yield from _workload(f"probe-{number}", "probes", [names[number]], luck, {})

    # Any run of consecutive nodes on this ring is even over the zones.
    ring, placed = names[: nodes - nodes % 3], 0
    for app in (f"service-{number}" for number in count()):
        size = min(luck.choice(_SIZES), len(ring), nodes * PODS_PER_NODE - placed)
        if not size:
            break
        rules = [{"topologySpreadConstraints": [build.spread(app)]}, {"affinity": build.repels(app)}, {}]
        spec = luck.choices(rules, (2, 1, 7))[0] | {"tolerations": [{"key": TAINT["key"], "operator": "Exists"}]}
        homes = [ring[place % len(ring)] for place in range(placed, placed + size)]
        yield from _workload(app, luck.choice(namespaces), homes, luck, spec)
        placed += size
    for number, name in enumerate(names[PROBES:][:CHURN_PROBES], PROBES):
        yield from _workload(f"probe-{number}", "probes", [name], luck, {})


def _workload(app, namespace, homes, luck, rules):
    revision, uid = luck.randbytes(5).hex(), _uid(luck)
    name, labels = f"{app}-{revision}", {"app": app, "tier": "backend", "pod-template-hash": revision}
    spec = {"containers": [_container(app, luck)], "priority": 0, "serviceAccountName": "default", **rules}
    template = {"metadata": {"labels": labels}, "spec": spec}
    admitted = spec | {"tolerations": [*spec.get("tolerations", ()), *_DEFAULT_TOLERATIONS]}
    yield manifests.manifest(
        "apps/v1",
        "ReplicaSet",
        name,
        {"namespace": namespace, "uid": uid, "labels": labels},
        spec={"replicas": len(homes), "selector": {"matchLabels": labels}, "template": template},
        status={"replicas": len(homes), "readyReplicas": len(homes)},
    )
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": name, "uid": uid, "controller": True}
    rolled_out = _BUILT + luck.randrange(10**7)
    for index, home in enumerate(homes):
        born = rolled_out + 15 * (4 * index // len(homes))  # in four waves
        meta = {"namespace": namespace, "labels": labels, "ownerReferences": [owner]}
        token = {"name": f"kube-api-access-{luck.randbytes(2).hex()}"}
        token["projected"] = {"sources": [{"serviceAccountToken": {"path": "token", "expirationSeconds": 3607}}]}
        yield manifests.manifest(
            "v1",
            "Pod",
            f"{name}-{index:05}",
            meta | {"creationTimestamp": format_time(born)},
            spec=admitted | {"nodeName": home, "volumes": [token]},
            status=_status(spec["containers"][0]["image"], born, luck),
        )


def _container(app, luck):
    check = {"httpGet": {"path": "/ready", "port": "http"}, "timeoutSeconds": 2}
    requests = {"cpu": luck.choice(("50m", "100m", "200m")), "memory": luck.choice(("128Mi", "256Mi", "384Mi"))}
    return {
        "name": "app",
        "image": f"registry.example/{app}:v{luck.randrange(100)}",
        "args": ["serve", "--listen=:9000"],
        "env": [{"name": f"OPTION_{letter}", "value": luck.randbytes(8).hex()} for letter in "ABCDEFGH"],
        "ports": [{"name": "http", "containerPort": 9000}],
        "resources": {"requests": requests, "limits": {"memory": "1Gi"}},
        "readinessProbe": check,
        "livenessProbe": check,
    }


def _status(image, born, luck):
    times = {after: format_time(born + after) for after in set(_CONDITIONS.values())}
    container = {"name": "app", "image": image, "imageID": image, "ready": True, "restartCount": 0}
    container |= {
        "containerID": f"containerd://{luck.randbytes(32).hex()}",
        "state": {"running": {"startedAt": times[2]}},
    }
    return {
        "phase": "Running",
        "qosClass": "Burstable",
        "startTime": times[0],
        "conditions": [
            {"type": name, "status": "True", "lastTransitionTime": times[after]} for name, after in _CONDITIONS.items()
        ],
        "containerStatuses": [container],
    }
