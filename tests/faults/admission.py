"""The admission of pods: our webhook, and then whatever else the cluster's operators have installed."""

from collections import Counter

import msgspec
from msgspec.structs import replace

from unseat.base.wellknown import STEERING_GATE, STEERING_LABEL
from unseat_evictor.state.admission import NewPod

GATE_REFUSED, LABEL_REFUSED, LABEL_DROPPED = "gate refused", "label refused", "label dropped"
NODE_NAMED, UPDATES_REFUSED = "node named", "updates refused"
OBSTACLES = (GATE_REFUSED, LABEL_REFUSED, LABEL_DROPPED, NODE_NAMED, UPDATES_REFUSED)
# What a dry run finds. It is blind to a policy that exempts the evictor's account, or dry runs.
REVEALING, BLIND, FORBIDDEN = "revealing", "blind", "forbidden"

_STEERING_CHECK = "unseat-steering-check"
_DENIED = (422, "pods is forbidden: ValidatingAdmissionPolicy 'rule' with binding 'rule' denied request")
_OF_GATED_PODS = {
    GATE_REFUSED: _DENIED,
    LABEL_REFUSED: (400, 'admission webhook "labels.example.com" denied the request: unknown label'),
    NODE_NAMED: (422, "spec.nodeName: Forbidden: cannot be set until all schedulingGates have been cleared"),
}
_MAY_NOT_CREATE = (403, 'pods is forbidden: User "evictor" cannot create resource "pods" in API group ""')


class Refused(Exception):
    """Its arguments are the code and the message."""


class Admission:
    def __init__(self, world):
        self._world = world
        self.obstacle, self.dry_runs = None, REVEALING
        self.webhook = lambda: None  # the replica that the API server reaches, if any answers
        self.on_gated = lambda pod: None
        self.met = Counter()  # how often each obstacle had an effect

    def create(self, pod):
        """Returns the pod as it is stored."""
        if self._is_gated_by_us(pod):
            self._meet(self.obstacle)
            labels = pod.labels if self.obstacle == LABEL_DROPPED else pod.labels | {STEERING_LABEL: "default"}
            pod = replace(pod, gated=True, steering_gate=True, labels=labels)
            self.on_gated(pod)
        elif self.obstacle == NODE_NAMED and (node := self._world.scheduler.free_node(pod)):
            pod = replace(pod, node=node)
            self._world.kubelet.start_later(pod)
        return pod

    def _is_gated_by_us(self, pod):
        if (webhook := self.webhook()) is None:
            return False
        metadata = {"name": pod.name, "labels": pod.labels, "ownerReferences": [{"uid": pod.owner_uid}]}
        asked = msgspec.convert({"metadata": metadata}, NewPod)
        return bool(webhook._expected.patch_for(asked, "default", self._world.loop.now))

    def _meet(self, obstacle, how=""):
        """For a pod that our webhook has gated."""
        if obstacle and obstacle != UPDATES_REFUSED:
            self.met[obstacle + how] += 1
        if obstacle in _OF_GATED_PODS:
            raise Refused(*_OF_GATED_PODS[obstacle])

    def try_creating(self, manifest, field_manager):
        """A dry run, which returns the manifest as admission leaves it."""
        if self.dry_runs == FORBIDDEN:
            raise Refused(*_MAY_NOT_CREATE)
        obstacle = self.obstacle if self.dry_runs == REVEALING else None
        if field_manager == _STEERING_CHECK:
            self._meet(obstacle, " in a dry run")
            manifest["spec"]["schedulingGates"] = [{"name": STEERING_GATE}]
            if obstacle != LABEL_DROPPED:
                manifest["metadata"].setdefault("labels", {})[STEERING_LABEL] = "default"
        elif obstacle == NODE_NAMED:
            manifest["spec"]["nodeName"] = min(self._world.cluster.nodes)
        return manifest

    def update(self, dry_run):
        if self.obstacle == UPDATES_REFUSED and not (dry_run and self.dry_runs == BLIND):
            self.met[UPDATES_REFUSED + " in a dry run" * dry_run] += 1
            raise Refused(*_DENIED)
