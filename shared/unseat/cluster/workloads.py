"""Pods seen as replicas: whose they are, how many there should be, and what replaces them."""

from collections.abc import Container
from dataclasses import dataclass

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.model import Owner, OwnerRef, Pod, ReplicaSet, StatefulSet
from unseat.wellknown import REVISION


def workload_of(cluster: Cluster, pod: Pod) -> OwnerRef:
    owner = cluster.owners.get(pod.owner_uid)
    return (owner and owner.controller) or pod.owner or OwnerRef("Pod", pod.name, pod.uid)


def workload_name(cluster: Cluster, pod: Pod) -> str:
    workload = workload_of(cluster, pod)
    return f"{workload.kind}/{workload.name}"


def _owners(cluster: Cluster, pod: Pod) -> list[Owner]:
    owner = cluster.owners.get(pod.owner_uid)
    if owner is None:
        return []
    return list(cluster.replica_sets_of[owner.controller.uid]) if owner.controller else [owner]


def workload_pods(cluster: Cluster, pod: Pod) -> list[Pod]:
    uids = [owner.uid for owner in _owners(cluster, pod)] or [pod.owner_uid]
    return [each for uid in uids for each in cluster.owned_by[uid]]


@dataclass(frozen=True, slots=True)
class Health:
    desired: int | None  # None where the owner is not watched
    active: int
    ready: int

    @property
    def size(self) -> int:
        return self.active if self.desired is None else self.desired

    @property
    def unavailable(self) -> int:
        return self.size - self.ready


def health(cluster: Cluster, pod: Pod, gone: Container[str]) -> Health:
    owners = _owners(cluster, pod)
    pods = [each for each in workload_pods(cluster, pod) if each.active and each.uid not in gone]
    desired = sum(owner.replicas for owner in owners) if owners else None
    return Health(desired, len(pods), sum(each.ready for each in pods))


def in_rollout(cluster: Cluster, pod: Pod) -> bool:
    owners = _owners(cluster, pod)
    if owners and isinstance(owners[0], StatefulSet):
        revisions = {each.labels.get(REVISION) for each in cluster.owned_by[pod.owner_uid] if each.active}
        return len((revisions | {owners[0].revision}) - {None, ""}) > 1
    return sum(1 for owner in owners if owner.replicas or any(each.active for each in cluster.owned_by[owner.uid])) > 1


def is_replaced(cluster: Cluster, pod: Pod) -> bool:
    """Whether evicting the pod makes its owner create another."""
    if pod.finished or pod.owner is None:
        return False
    if pod.owner_kind == "DaemonSet":
        node = cluster.nodes.get(pod.node)
        return node is not None and pod.template.rules.admits(node)
    owner = cluster.owners.get(pod.owner_uid)
    return owner is None or owner.replicas > 0


def needs_a_node(pod: Pod) -> bool:
    """Whether its replacement, if there is one, may run elsewhere."""
    return not pod.finished and pod.owner_kind not in ("", "DaemonSet")


def successor(cluster: Cluster, pod: Pod, node: str = "") -> Pod:
    """The replacement, as far as it can be known. Labels that were put on the old pod by hand are not inherited."""
    owner = cluster.owners.get(pod.owner_uid)
    labels = owner.pod_labels if isinstance(owner, ReplicaSet) and owner.pod_labels else pod.labels
    return replace(pod, uid=f"{pod.uid}+", node=node, labels=labels, resized=None, terminating=False, ready=False)
