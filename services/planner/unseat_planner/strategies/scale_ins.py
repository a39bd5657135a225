"""What scale-ins could do for a node: how many of its pods would still have to be evicted after them."""

from collections.abc import Iterable

from unseat.cluster.state import Cluster
from unseat.model import Pod, ReplicaSet

_FLOOR = 2  # few autoscaled workloads go below two replicas


def evictions_left(cluster: Cluster, pods: Iterable[Pod]) -> float:
    """A pod counts by the share of its workload that no scale-in takes. Only a ReplicaSet follows hints."""
    owners = (cluster.owners.get(pod.owner_uid) for pod in pods)
    return sum(_FLOOR / max(_FLOOR, each.replicas) if isinstance(each, ReplicaSet) else 1 for each in owners)
