"""Manifests as `kubectl get` prints them."""

from pathlib import Path

from unseat_lab import manifests
from unseat_lab.manifests import manifest

EXAMPLES = Path(__file__).parents[2] / "examples"
EXAMPLE = ("--snapshot", EXAMPLES / "shop.yaml", "--policy-config-file", EXAMPLES / "consolidate.yaml")
BORN = "2026-06-01T00:00:00Z"
READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
UNREADY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}
REFUSED = {"phase": "Pending", "conditions": [{"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}]}


def nodes(names, **more):
    """A node's name starts with its zone."""
    return [manifests.node(name, zone=name[0], **more) for name in names.split()]


def app(name, homes, kind="ReplicaSet", namespace="default", status=READY, **spec):
    """The owner, and a pod on each of `homes`. A home of - is a pod that the scheduler has refused."""
    homes, labels = homes.split(), {"app": name}
    common = {"namespace": namespace, "labels": labels, "creationTimestamp": BORN}

    def owned_by(kind, uid):
        return {"ownerReferences": [{"kind": kind, "name": name, "uid": uid, "controller": True}]} if kind else {}

    controller = owned_by("Deployment" if kind == "ReplicaSet" else None, f"{name}-deployment")
    items = [manifest("apps/v1", kind, name, common | controller | {"uid": name}, spec={"replicas": len(homes)})]
    for index, home in enumerate(homes):
        placed = {} if home == "-" else {"nodeName": home}
        parts = {"spec": manifests.pod_spec(**spec | placed), "status": status if placed else REFUSED}
        items.append(manifest("v1", "Pod", f"{name}-{index}", common | owned_by(kind, name), **parts))
    return items if kind else items[1:]


def budget(name, healthy, desired):
    item = manifests.budget(name, minAvailable=desired)
    item["metadata"]["namespace"] = "default"
    status = {"currentHealthy": healthy, "desiredHealthy": desired, "disruptionsAllowed": healthy - desired}
    return [item | {"status": status}]
