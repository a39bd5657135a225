"""The limits on evictions: how many a policy allows, and which moves count against `maxInFlight`.

The evictor enforces them. Planners ask too, so that they plan nothing that could never start.
"""

from collections import Counter
from collections.abc import Hashable, Iterable
from enum import StrEnum

from unseat.cluster.state import Cluster
from unseat.model import Pod
from unseat.policy.rules import Policy, Rule
from unseat.protocol.messages import Cause, Move, MovePhase
from unseat.protocol.reasons import Rank, rank_of
from unseat.rules.disruption import loses_work

_TOTAL, _PER_NODE = "maxNoOfPodsToEvictTotal", "maxNoOfPodsToEvictPerNode"
_PER_NAMESPACE, _STRATEGY_PER_NODE = "maxNoOfPodsToEvictPerNamespace", "evictionLimits.node"
# The replacement of a broken pod is often broken too, and a migration may never begin. Neither keeps its slot longer.
_START_SECONDS = 60
_OWNER_SECONDS = 2  # an owner that means to replace a pod has usually done so by then

Place = tuple[str, str, Cause | None]  # an eviction's node, namespace and cause
Counts = Counter[tuple[str, Hashable]]  # by the name of a limit, and the node or namespace that it applies to


def limits_of(policy: Policy, rule: Rule | None = None) -> dict[str, int]:
    """The limits on the number of evictions that are set, by name."""
    limits = {
        _TOTAL: policy.document.max_no_of_pods_to_evict_total,
        _PER_NODE: policy.document.max_no_of_pods_to_evict_per_node,
        _PER_NAMESPACE: policy.document.max_no_of_pods_to_evict_per_namespace,
        _STRATEGY_PER_NODE: rule.limit_per_node if rule else None,
    }
    return {name: limit for name, limit in limits.items() if limit is not None}


def count_evictions(places: Iterable[Place]) -> Counts:
    return Counter(
        key
        for node, namespace, cause in places
        for key in ((_TOTAL, ""), (_PER_NODE, node), (_PER_NAMESPACE, namespace), (_STRATEGY_PER_NODE, (node, cause)))
    )


def exceeds_limits(policy: Policy, pods: Iterable[Pod]) -> bool:
    """Whether these pods are more than the policy ever lets go together."""
    if not (limits := limits_of(policy)):
        return False
    needed = count_evictions((pod.node, pod.namespace, None) for pod in pods)
    return any(count > limits[name] for (name, _), count in needed.items() if name in limits)


def grace_seconds(policy: Policy, pod: Pod) -> int:
    """How long the pod may take to stop, once we have evicted it."""
    stated = policy.document.grace_period_seconds
    return pod.template.grace_seconds if stated is None else stated


def is_stuck_terminating(cluster: Cluster, policy: Policy, move: Move, now: float) -> bool:
    """Whether the evicted pod has outlasted its grace period or its move, and no replacement goes on without it."""
    allowed = min(grace_seconds(policy, move.pod) + _OWNER_SECONDS, policy.settings.move_timeout)
    overdue = move.state is MovePhase.EVICTED and now >= move.opened + allowed
    return overdue and not move.replacement and move.pod.uid in cluster.terminating


class SlotKind(StrEnum):
    """What a slot is for. The value ends the sentence of a refusal.

    Each kind has `maxInFlight` slots of its own, so that stuck moves of one kind hold up no other.
    """

    DISRUPTION = "moves at a time"
    NOT_READY = "moves of unready pods at a time"
    FINISHED = "evictions of finished pods at a time"
    TERMINATING = "evicted pods are stuck terminating on its node"
    SLOW_SURGE = "surges whose replacements are slow to start"
    DENIED = "denied evictions before a refused pod is tried again"


Slot = tuple[SlotKind, Rank | str | None]  # some kinds are counted for each rank or node
DISRUPTION: Slot = SlotKind.DISRUPTION, None


def slot_for(pod: Pod, rank: Rank) -> Slot:
    """The slot that a new move of the pod takes."""
    if pod.serving:
        return DISRUPTION
    return (SlotKind.FINISHED, None) if pod.finished else (SlotKind.NOT_READY, rank)


def slot_of(cluster: Cluster, policy: Policy, move: Move, now: float) -> Slot | None:
    """The slot that an open move takes, if any."""
    is_slow = now - move.opened >= _START_SECONDS
    if move.replacement and move.pod.serving and move.state is MovePhase.EVICTED:  # as nearly all are
        return DISRUPTION
    if move.is_denied or (move.state is MovePhase.DENIED and move.background == "requested" and is_slow):
        return SlotKind.DENIED, None
    if move.state in (MovePhase.VANISHED, MovePhase.RETRY) or (not move.pod.serving and is_slow):
        return None
    if move.state in (MovePhase.SURGING, MovePhase.RESTORING) and is_slow:
        return SlotKind.SLOW_SURGE, None
    if is_stuck_terminating(cluster, policy, move, now):
        return SlotKind.TERMINATING, move.pod.node
    if move.state is MovePhase.EVICTED and not move.replacement:  # nothing is under way, unless its owner is just slow
        since = move.opened if loses_work(move.pod) else move.unreplaced_since
        if since and now >= since + _OWNER_SECONDS:
            return None
    return slot_for(move.pod, rank_of(move.reason))
