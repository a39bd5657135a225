"""What scale-ins could do for a node: how many of its pods would still have to be evicted after them."""

from collections import Counter
from collections.abc import Iterable, Iterator

from unseat.base.wellknown import ZONE
from unseat.cluster.state import Cluster
from unseat.model import Pod, ReplicaSet
from unseat.rules.occupancy import pods_to_move

_FLOOR = 2  # few autoscaled workloads go below two replicas
_Replicas = tuple[str, str | None]  # an owner's UID, and a zone if its pods must stay spread over zones


def evictions_left(cluster: Cluster, pods: Iterable[Pod]) -> float:
    """A pod counts by the share of its workload that no scale-in takes. Only a ReplicaSet follows hints."""
    owners = (cluster.owners.get(pod.owner_uid) for pod in pods)
    return sum(_FLOOR / max(_FLOOR, each.replicas) if isinstance(each, ReplicaSet) else 1 for each in owners)


class ScaleIns:
    """Follows an order of nodes. A scale-in that takes a workload's pods from one node has fewer left for the next."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._taken: Counter[_Replicas] = Counter()
        self._on_node: dict[str, Counter[_Replicas]] = {}
        self._in_zones: dict[str, Counter[str | None]] = {}

    def evictions(self, node: str, share: float) -> float:
        """What is left on the node, if it comes next and all workloads shrink by this share."""
        return self._pods(node).total() - sum(count for _, count in self._deleted(node, share))

    def take(self, node: str, share: float) -> None:
        """The node comes next."""
        self._taken.update(dict(self._deleted(node, share)))

    def _deleted(self, node: str, share: float) -> Iterator[tuple[_Replicas, int]]:
        for replicas, count in self._pods(node).items():
            yield replicas, min(count, max(0, self._shrinkage(*replicas, share) - self._taken[replicas]))

    def _shrinkage(self, owner_uid: str, zone: str | None, share: float) -> int:
        owner = self._cluster.owners.get(owner_uid)
        if not isinstance(owner, ReplicaSet):
            return 0
        left = max(min(_FLOOR, owner.replicas), round(owner.replicas * (1 - share)))
        if zone is None:
            return owner.replicas - left
        zones = self._zones(owner_uid)
        return min(owner.replicas - left, zones[zone] - left // len(zones))

    def _pods(self, node: str) -> Counter[_Replicas]:
        if node not in self._on_node:
            zone, pods = self._cluster.nodes[node].labels.get(ZONE), pods_to_move(self._cluster, node)
            self._on_node[node] = Counter((pod.owner_uid, zone if _spreads_over_zones(pod) else None) for pod in pods)
        return self._on_node[node]

    def _zones(self, owner_uid: str) -> Counter[str | None]:
        if owner_uid not in self._in_zones:
            pods = self._cluster.owned_by[owner_uid]
            self._in_zones[owner_uid] = Counter(self._cluster.domain(pod, ZONE) for pod in pods if pod.node)
        return self._in_zones[owner_uid]


def _spreads_over_zones(pod: Pod) -> bool:
    return any(each.key == ZONE for each in pod.template.spread)
