"""The order in which the model deletes a ReplicaSet's pods, against the real controller."""

import time

import pytest

from tests.support import build
from unseat.base.units import format_time
from unseat.base.wellknown import DELETION_COST
from unseat.cluster.deletion_order import in_deletion_order
from unseat.cluster.state import Cluster
from unseat.decode import KINDS
from unseat_lab import manifests
from unseat_lab.processes import wait_for

# Each is well inside its power of two of nanoseconds, so the test's own duration changes no order.
NEW, OLDER, OLD, OLDEST = 1500, 3000, 6000, 12000
# The node, the phase, for how long it has been ready, the deletion cost and the restarts.
PODS = [
    ("", "Pending", None, 9, 0),
    ("a1", "Pending", None, 8, 0),
    ("a2", "Unknown", None, 7, 0),
    ("a3", "Running", None, 6, 0),
    ("a4", "Running", OLDEST, -5, 0),
    ("a5", "Running", OLDEST + 1, 0, 0),  # three siblings, whose equal ages leave the choice to their UIDs
    ("a5", "Running", OLDEST + 2, 0, 3),
    ("a5", "Running", OLDEST + 3, 0, 0),
    ("a1", "Running", NEW, 0, 0),
    ("a2", "Running", OLDER, 0, 0),
    ("a3", "Running", OLD, 0, 4),
    ("a4", "Running", OLD, 0, 0),
    ("a6", "Running", NEW, 5, 0),
]


def arrange(site, pod, now, node, phase, ready_for, cost, restarts):
    name = pod["metadata"]["name"]
    path = f"/api/v1/namespaces/{site.name}/pods/{name}"
    site.client.call("PATCH", path, {"metadata": {"annotations": {DELETION_COST: str(cost)}}})
    if node:
        site.client.call("POST", f"{path}/binding", {"metadata": {"name": name}, "target": {"name": node}})
        ready = {
            "type": "Ready",
            "status": str(bool(ready_for)),
            "lastTransitionTime": format_time(now - (ready_for or 0)),
        }
        container = {"name": "app", "image": "app", "imageID": "", "ready": True, "restartCount": restarts}
        status = {"phase": phase, "conditions": [ready], "containerStatuses": [container]}
        site.client.call("PATCH", f"{path}/status", {"status": status})


@pytest.mark.parametrize(
    ("kind", "sizes"),
    [
        ("Deployment", range(12, 0, -1)),
        ("Deployment", (8, 5, 1)),  # the siblings go together, though the last of them has none left
        ("ReplicaSet", (8, 7, 5, 1)),  # without a Deployment, siblings do not count
    ],
)
def test_a_scale_in_deletes_the_pods_that_the_model_does(site, kind, sizes):
    def items(kind):
        return [each for each in site.client.items(KINDS[kind].path) if each["metadata"]["namespace"] == site.name]

    def remaining():
        return {pod["metadata"]["name"] for pod in items("Pod") if "deletionTimestamp" not in pod["metadata"]}

    def has_seen(field, pods):
        return items("ReplicaSet")[0]["status"].get(field, 0) == pods

    site.kubelet.start_seconds = None
    site.nodes("a1", "a2", "a3", "a4", "a5", "a6")
    site.create(manifests.workload("web", len(PODS), kind, schedulerName="none"))
    wait_for("the pods", lambda: len(items("Pod")) == len(PODS))
    now = int(time.time())
    for pod, state in zip(items("Pod"), PODS, strict=True):
        arrange(site, pod, now, *state)
    wait_for("the controller to see the last change", lambda: has_seen("readyReplicas", 9))

    for size in sizes:
        cluster = Cluster(
            build.decoded(each | {"kind": name}) for name in ("ReplicaSet", "Pod") for each in items(name)
        )
        order = in_deletion_order(cluster, [pod for pod in cluster.pods.values() if pod.active], time.time())
        path = f"/apis/apps/v1/namespaces/{site.name}/{kind.lower()}s/web"
        site.client.call("PATCH", path, {"spec": {"replicas": size}})
        wait_for(f"{size} pods", lambda size=size: has_seen("replicas", size))
        assert remaining() == {pod.name for pod in order[-size:]}
