"""The one rule in front of every give-back: it must not cost the workload a good pod.

A ReplicaSet that gets its pod back deletes what it then has too many, and asks no PodDisruptionBudget. That is meant
to be the replacement. It can be a good pod instead, because:

- A rollout has scaled the ReplicaSet down. It does so for the unready replacement, where it would have kept the pod.
- The ReplicaSet has been deleted, so the garbage collector takes the pod.
- The Deployment has been edited, and its controller is about to do one of these.
- A good pod is failing its probe for a moment, and unready pods are deleted first.
- All are ready, and the choice goes by deletion cost and by crowding. So the caller gives `deletes` the lowest cost.
- The replacement is ready and needed, since another eviction has used the budget that it added to.
"""

from msgspec import Struct

from unseat.base.wellknown import LOWEST_DELETION_COST
from unseat.cluster.deletion_order import by_state
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import counts_as_ready, health
from unseat.model import Pod, PodDisruptionBudget, Release


class GiveBackForecast(Struct, frozen=True):
    """What would follow if a released pod were given back now."""

    deletes: Pod | None = None  # the pod that would be deleted
    harm: str = ""  # why that must not happen, as a clause


def forecast_give_back(cluster: Cluster, pod: Pod, now: float) -> GiveBackForecast:
    """It reads only the pod's Deployment, ReplicaSets and budgets, and the pods that those select."""
    if not (pod.released and pod.active):
        return GiveBackForecast()
    deployment = cluster.deployments.get(pod.released.deployment.uid)
    if deployment and deployment.stale:
        return GiveBackForecast(harm="its Deployment has changed, and the controller has yet to act on that")
    owner = cluster.owners.get(pod.owner_uid)
    if owner is None or not owner.replicas:
        deleted = pod
    else:
        members = [each for each in cluster.owned_by[owner.uid] if each.active and (each is pod or not each.released)]
        if len(members) <= owner.replicas:
            return GiveBackForecast()
        if len(members) > owner.replicas + 1:
            return GiveBackForecast(harm="its ReplicaSet is still scaling down")
        deleted = min(members, key=lambda each: _deletion_order(each, pod, now))
    if deleted is pod and deployment and (deployment.recreate or deployment.no_max_surge):
        return GiveBackForecast(deleted)  # its rollouts stop a pod before they start another, so the gap is not ours
    return GiveBackForecast(deleted, _harm_of_deleting(cluster, deleted, pod, now))


def predates(pod: Pod, mark: Release) -> bool:
    """Whether the pod was there before the release. Creation times are whole seconds, so readiness breaks a tie."""
    if pod.created == mark.newest_sibling:
        return pod.ready and pod.readiness_changed < mark.since - 1
    return pod.created < mark.newest_sibling


def _deletion_order(candidate: Pod, released: Pod, now: float) -> tuple[object, ...]:
    """The smallest is deleted. `by_state` is the ReplicaSet's own order; a deletion cost decides the rest."""
    assert released.released
    # An earlier attempt that got no reply may have marked one already, and two with the lowest cost would tie.
    marked_first = candidate.deletion_cost != LOWEST_DELETION_COST
    is_new = candidate is not released and not predates(candidate, released.released)
    least_needed_first = (_is_good(candidate, released, now), not is_new, candidate is not released)
    newest_first = (-candidate.created, -candidate.readiness_changed, candidate.uid)
    return by_state(candidate), marked_first, least_needed_first, newest_first


def _is_good(candidate: Pod, released: Pod, now: float) -> bool:
    """The released pod was ready when we took it, so it may recover however long its probe has failed."""
    return candidate is released or counts_as_ready(candidate, now)


def _harm_of_deleting(cluster: Cluster, deleted: Pod, released: Pod, now: float) -> str:
    assert released.released
    if not _is_good(deleted, released, now):
        return ""
    what = "it" if deleted is released else deleted.name
    rest = health(cluster, released, {deleted.uid}, now)
    available, needed = rest.ready - rest.warming, min(released.released.ready, rest.size)
    if available < needed:
        return f"its ReplicaSet would delete {what}, and leave {available} of the {needed} available pods that it had"
    if not deleted.ready and counts_as_ready(deleted, now):
        return f"its ReplicaSet would delete {what}, which was ready a moment ago"
    if deleted.ready and (budget := _needing_every_pod(cluster, deleted)):
        return f"its ReplicaSet would delete {what}, which PodDisruptionBudget {budget.name} needs"
    return ""


def _needing_every_pod(cluster: Cluster, pod: Pod) -> PodDisruptionBudget | None:
    """A budget of the pod's that has none to spare. One that only the extra pod could meet was unmet before, too."""
    for budget in cluster.budgets_of(pod):
        selected = [each for each in cluster.select(budget.namespace, budget.selector) if not each.finished]
        if sum(each.serving for each in selected) <= budget.desired_healthy < len(selected):
            return budget
    return None
