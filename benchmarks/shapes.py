"""Clusters that are hard to plan for, each in its own way. A shape for `size` nodes has `size` times a few pods."""

from itertools import chain, cycle, islice

from tests.support import build
from unseat_lab import manifests

REPLICAS = 10
ZONES = ("a", "b", "c")


def nodes(size, cordoned=0, tainted=0):
    for index in range(size):
        taints = build.MAINTENANCE if index < tainted else []
        node = manifests.node(f"node-{index}", ZONES[index % 3], 8, unschedulable=index < cordoned, taints=taints)
        node["status"]["allocatable"]["memory"] = "32Gi"
        yield node


def deployment(app, homes, millicores=200, mebibytes=256, **spec):
    """With a ready pod on each of the numbered nodes. None stands for a pod that the scheduler could not place."""

    def metadata(uid, kind, owner):
        owners = [{"kind": kind, "name": app, "uid": owner, "controller": True}]
        return {"uid": uid, "namespace": "default", "labels": {"app": app}, "ownerReferences": owners}

    yield manifests.manifest(
        "apps/v1", "ReplicaSet", app, metadata(app, "Deployment", f"{app}-d"), spec={"replicas": len(homes)}
    )
    requests = {"cpu": f"{millicores}m", "memory": f"{mebibytes}Mi"}
    spec["containers"] = [{"name": "app", "image": app, "resources": {"requests": requests}}]
    unschedulable = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
    for index, home in enumerate(homes):
        if home is None:
            place, status = {}, {"phase": "Pending", "conditions": [unschedulable]}
        else:
            place = {"nodeName": f"node-{home}"}
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        name = f"{app}-{index}"
        yield manifests.manifest("v1", "Pod", name, metadata(name, "ReplicaSet", app), spec=spec | place, status=status)


def dealt(prefix, count, homes, millicores=200, rules=lambda app: {}):
    """Deployments whose pods go round the nodes."""
    ring = cycle(homes)
    for app in (f"{prefix}-{index}" for index in range(count)):
        yield from deployment(app, list(islice(ring, REPLICAS)), millicores, **rules(app))


def spread(size):
    """Each workload spreads by zone, and has all its pods in one."""
    yield from nodes(size)
    for first, zone in enumerate(ZONES):
        homes = range(first, size, 3)
        yield from dealt(zone, len(homes), homes, rules=lambda app: {"topologySpreadConstraints": [build.spread(app)]})


def anti_affinity(size):
    """One workload allows one pod a node, and has ten on each of half the nodes."""
    homes = list(range(size // 2)) * REPLICAS
    return chain(nodes(size), deployment("web", homes, affinity=build.repels("web")))


def distinct(size):
    """No two pods request the same, and a tenth of the nodes are tainted."""
    yield from nodes(size, tainted=size // 10)
    for index in range(REPLICAS * size):
        mebibytes, millicores = divmod(index, 400)
        yield from deployment(f"app-{index}", [index % size], 100 + millicores, 128 + mebibytes)


def cordoned(size):
    """Half of the nodes are cordoned."""
    return chain(nodes(size, cordoned=size // 2), dealt("app", size, range(size)))


def high(size):
    """Half of the nodes are an eighth full, and the others half full."""
    quiet, busy = range(size // 2), range(size // 2, size)
    return chain(nodes(size), dealt("quiet", size // 4, quiet), dealt("busy", size, busy))


def low(size):
    """Half of the nodes are nearly full, and the others empty."""
    return chain(nodes(size), dealt("app", size, range(size // 2), 350))


def pending(size):
    """For each node there is a Pending pod with an owner of its own, which needs more than any node has free."""
    waiting = (deployment(f"big-{index}", [None], 4000) for index in range(size))
    return chain(nodes(size), dealt("app", size, range(size), 500), *waiting)


def budgets(size):
    """Each workload has a PodDisruptionBudget, and a tenth of the nodes are tainted."""
    status = {"currentHealthy": REPLICAS, "desiredHealthy": REPLICAS - 1, "disruptionsAllowed": 1}
    yield from chain(nodes(size, tainted=size // 10), dealt("app", size, range(size)))
    for index in range(size):
        budget = manifests.budget(f"app-{index}", minAvailable=REPLICAS - 1)
        budget["metadata"]["namespace"] = "default"
        yield budget | {"status": status}


_LOW = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}
SHAPES = {  # the cluster, the policy's plugins, and its settings
    "spread": (spread, {build.SPREAD: {}}, {}),
    "anti-affinity": (anti_affinity, {build.ANTI_AFFINITY: {}}, {}),
    "distinct": (distinct, {"DefaultEvictor": {"nodeFit": True}, build.TAINTS: {}}, {}),
    "cordoned": (cordoned, {build.TAINTS: {}}, {}),
    "high": (high, {"HighNodeUtilization": {"thresholds": {"cpu": 20}}}, {"schedulerScoring": "MostAllocated"}),
    "low": (low, {"LowNodeUtilization": _LOW}, {}),
    "pending": (pending, {build.MAKE_ROOM: {}}, {}),
    "budgets": (budgets, {build.TAINTS: {}}, {}),
}
