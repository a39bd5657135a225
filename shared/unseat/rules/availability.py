"""Whether a pod can be spared now, given the order of its StatefulSet and the workloads that serve with it.

The evictor calls both functions, in addition to its check of the pod's own workload. `moves` are the open ones, by
their pod's UID. A refusal's `until` is when to look again.
"""

import math
from collections import defaultdict
from collections.abc import Mapping

from unseat.base.selectors import Selector
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import PeerFinder, Peers, available_at, health, workload_of
from unseat.model import Pod, PodDisruptionBudget, Service, StatefulSet
from unseat.policy.settings import Settings
from unseat.protocol.messages import Move
from unseat.protocol.reasons import Reason, Refusal


def ordered_refusal(cluster: Cluster, pod: Pod, moves: Mapping[str, Move], now: float) -> Refusal | None:
    """An OrderedReady StatefulSet creates a missing pod only once every lower ordinal is available."""
    owner = cluster.owners.get(pod.owner_uid)
    prefix, _, ordinal = pod.name.rpartition("-")
    if not (isinstance(owner, StatefulSet) and owner.ordered and ordinal.isdecimal()) or pod.finished:
        return None
    if int(ordinal) >= owner.first_ordinal + owner.replicas:
        return None  # a scale-down removes it anyway
    members = {each.name: each for each in cluster.owned_by[owner.uid] if each.active and each.uid not in moves}
    for number in range(owner.first_ordinal, int(ordinal)):
        name = f"{prefix}-{number}"
        until = available_at(cluster, members[name]) if name in members else math.inf
        if now < until:
            return Refusal(Reason.ORDERED, f"its StatefulSet would not recreate it until {name} is available", until)
    # The lowest broken pod may go at any time, since the rest of the set waits for it.
    moving = [move.pod.name for move in moves.values() if move.pod.owner_uid == owner.uid and move.pod.uid != pod.uid]
    if moving and pod.ready:
        return Refusal(Reason.ORDERED, f"its StatefulSet moves one pod at a time, and {min(moving)} is moving")
    return None


def joined_refusal(
    cluster: Cluster, pod: Pod, moves: Mapping[str, Move], settings: Settings, now: float
) -> Refusal | None:
    """maxUnavailablePerWorkload, for the workloads that one Service or PodDisruptionBudget selects together.

    A revision with a Service of its own counts as a workload here, and so does a role.
    A pod that has been unready for longer than moveTimeout no longer counts here, so that a broken workload does not
    hold up the others for ever. The answer is the same for all serving pods with one owner and the same labels.
    """
    if not pod.serving:
        return None
    joiners: list[Service | PodDisruptionBudget] = [*cluster.services_of(pod), *cluster.budgets_of(pod)]
    for joiner in joiners:
        # A budget for a whole namespace does not say that its workloads are one application.
        if not (joiner.selector and joiner.selector.requirements):
            continue
        workloads = _selected_workloads(cluster, pod.namespace, joiner.selector, moves)
        if len(workloads) < 2:
            continue
        counts = [_count(cluster, *workload, moves, settings.move_timeout, now) for workload in workloads]
        size, unavailable = sum(each[0] for each in counts), sum(each[1] for each in counts)
        if unavailable >= (allowed := settings.max_unavailable_per_workload.of(size)):
            detail = (
                f"the {len(workloads)} workloads of {type(joiner).__name__} {joiner.path} have {unavailable} of "
                f"{size} replicas unavailable, and maxUnavailablePerWorkload allows {allowed}"
            )
            return Refusal(Reason.UNAVAILABLE, detail, min(each[2] for each in counts))
    return None


def _selected_workloads(
    cluster: Cluster, namespace: str, selector: Selector, moves: Mapping[str, Move]
) -> list[tuple[Peers, list[Pod]]]:
    """The selected pods of each workload, including those that have gone and are not yet replaced."""
    present = [pod for pod in cluster.select(namespace, selector) if pod.active and pod.uid not in moves]
    moving = [m.pod for m in moves.values() if m.pod.namespace == namespace and selector.matches(m.pod.labels)]
    workloads, finder = defaultdict(list), PeerFinder(cluster)
    for pod in (*present, *moving):
        if not pod.finished and pod.owner_kind != "Job":
            workloads[workload_of(cluster, pod).uid, finder.of(pod)].append(pod)
    return [(peers, pods) for (_, peers), pods in workloads.items()]


def _count(
    cluster: Cluster, peers: Peers, pods: list[Pod], moves: Mapping[str, Move], patience: float, now: float
) -> tuple[int, int, float]:
    """One workload's size, how many of its replicas count as unavailable, and when time alone changes that."""
    present = [pod for pod in pods if pod.uid not in moves]
    moving = len(pods) - len(present)
    ends = (available_at(cluster, pod) if pod.ready else pod.readiness_changed + patience for pod in present)
    recent = [end for end in ends if end > now]
    state = health(cluster, pods[0], moves.keys(), now, peers)
    # A move's replacement is among the recent ones, and must not count twice.
    if state.desired is None:
        unavailable = max(moving, len(recent))
    else:
        unavailable = min(max(state.unavailable, 0), moving + len(recent))
    size = min(state.size, len(pods)) if state.desired is not None else len(present) - len(recent) + unavailable
    return size, unavailable, min(recent, default=math.inf)
