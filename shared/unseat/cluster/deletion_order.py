"""The order in which a ReplicaSet deletes pods when it has too many. It looks at neither spread nor budgets."""

from collections import Counter
from collections.abc import Sequence
from functools import cmp_to_key

from unseat.cluster.state import Cluster
from unseat.cluster.workloads import owner_uids
from unseat.model import Pod

_PHASES = {"Pending": 0, "Unknown": 1}  # these go before running pods


def by_state(pod: Pod) -> tuple[bool, int, bool]:
    """What counts before any deletion cost. The smallest goes first: without a node, Pending, or not ready."""
    return bool(pod.node), _PHASES.get(pod.phase, len(_PHASES)), pod.ready


def members(cluster: Cluster, owner_uid: str) -> list[Pod]:
    """The pods that an owner counts as its replicas."""
    return [pod for pod in cluster.owned_by[owner_uid] if pod.active and not pod.released]


def in_deletion_order(cluster: Cluster, pods: Sequence[Pod], now: float) -> list[Pod]:
    """Sorts one ReplicaSet's pods. Siblings on a node are counted once, so a large scale-in can take all of them."""
    siblings = _siblings_by_node(cluster, pods[0]) if pods else Counter()

    def compare(one: Pod, other: Pod) -> int:
        def key(pod: Pod) -> tuple[object, ...]:
            # Times that differ decide even if their ages count as equal: the UID then does, and not what follows.
            differs = one.ready and one.readiness_changed != other.readiness_changed
            ready_for = (_age(pod.readiness_changed, now), pod.uid) if differs else ()
            restarts = max((each.restarts for each in pod.containers if each.role == "main"), default=0)
            newest = _age(pod.created, now), pod.uid
            return by_state(pod), pod.deletion_cost, -siblings[pod.node], ready_for, -restarts, newest

        return -1 if key(one) < key(other) else 1

    return sorted(sorted(pods, key=lambda pod: pod.uid), key=cmp_to_key(compare))


def _siblings_by_node(cluster: Cluster, pod: Pod) -> Counter[str]:
    """The pods of all the Deployment's ReplicaSets. One that has no controller counts none, not even its own."""
    owner = cluster.owners.get(pod.owner_uid)
    if owner and not owner.controller:
        return Counter()
    return Counter(each.node for uid in owner_uids(cluster, pod) for each in members(cluster, uid))


def _age(since: float, now: float) -> int:
    """Ages are compared by their power of two, in nanoseconds."""
    return int(max(0, now - since) * 1e9).bit_length()
