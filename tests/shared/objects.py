"""Objects as the API server gives them, for the tests of the model."""

from tests.support import build
from unseat.scheduling.forecast import forecast_replacement
from unseat.scheduling.layout import Layout
from unseat_lab import manifests
from unseat_lab.manifests import manifest

DRIVER = "disk.example.test"


def pod(kind="Operator", name="p", labels=None, annotations=None, managed=None, **spec):
    """A running pod on a1."""
    metadata = {
        "labels": labels,
        "annotations": annotations,
        "managedFields": managed,
        "ownerReferences": [{"kind": kind, "name": "owner", "uid": "owner", "controller": True}],
    }
    spec = manifests.pod_spec(**{"nodeName": "a1"} | spec)
    return build.decoded(manifest("v1", "Pod", name, metadata, spec=spec, status={"phase": "Running"}))


def owner(kind, app, replicas, template=None, **spec):
    """To replace the one that `World.deploy` made."""
    item = manifests.workload(app, replicas, kind, **template or {})
    item["metadata"]["uid"] = f"default/{app}"
    item["spec"] |= spec
    return item


def disk(name, mode="ReadWriteOnce", claim_metadata=None, **source):
    source = source or {"csi": {"driver": DRIVER, "volumeHandle": name}}
    return [
        manifest("v1", "PersistentVolume", name, spec={"accessModes": [mode]} | source),
        manifest("v1", "PersistentVolumeClaim", name, claim_metadata, spec={"accessModes": [mode], "volumeName": name}),
    ]


def attach_limit(node, count, driver=DRIVER):
    drivers = [{"name": driver, "allocatable": {} if count is None else {"count": count}}]
    return manifest("storage.k8s.io/v1", "CSINode", node, spec={"drivers": drivers})


def forecast_of(world, pod, scoring=None):
    return forecast_replacement(Layout(world.cluster), pod, scoring)


def landings(world, pod, scoring=None):
    return [node.name for node, _ in forecast_of(world, pod, scoring).landings()]
