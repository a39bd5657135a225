"""What keeps the evictor from evicting a pod now, as far as a planner can tell."""

from enum import Enum, auto

from unseat.model import Pod
from unseat.rules.availability import ordered_refusal
from unseat.rules.budgets import budget_refusal
from unseat.scheduling.layout import Layout
from unseat_planner.view.protections import would_surge
from unseat_planner.view.view import View, kept_per_pod


class Blocker(Enum):
    """Why a pod has to wait. Those that tend to last longest are first."""

    REFUSED = auto()  # the API refused its eviction, or a webhook denied it
    DEGRADED = auto()  # its workload has unavailable replicas, which no move of ours is about to restore
    BUDGET = auto()  # its PodDisruptionBudget allows no eviction, and no move of ours has spent it
    OWN_MOVE = auto()  # it only waits for one of our moves to end


@kept_per_pod
def blocker(view: View, pod: Pod) -> Blocker | None:
    """Why the pod has to wait, or None if it can go now."""
    if view.refused_until(pod):
        return Blocker.REFUSED
    at_limit = at_max_unavailable(view, pod)
    if at_limit or _is_out_of_order(view, pod):
        sibling_moves = any(each.pod.uid not in view.denied for each in view.moves.of_owner(pod.owner_uid))
        if not sibling_moves:
            return Blocker.DEGRADED
    if not has_budget(view, view.layout, pod):
        budgets_of = view.cluster.budgets_of
        spent_by_us = any(budget in budgets_of(each) for budget in budgets_of(pod) for each in _moving(view))
        return Blocker.OWN_MOVE if spent_by_us else Blocker.BUDGET
    return Blocker.OWN_MOVE if at_limit else None


def is_stuck(view: View, pod: Pod) -> bool:
    """Whether the pod may be unable to go for a long time, so that any other victim is better."""
    return blocker(view, pod) in (Blocker.REFUSED, Blocker.DEGRADED)


def is_held_back(view: View, pod: Pod) -> bool:
    """Whether the pod waits for something other than our own moves."""
    return blocker(view, pod) not in (None, Blocker.OWN_MOVE)


def at_max_unavailable(view: View, pod: Pod) -> bool:
    """Whether evicting the pod would exceed `maxUnavailablePerWorkload`, or its surge has to wait."""
    if would_surge(view, pod):
        return bool(view.surge_rules.workload_delay(pod))
    health = view.health(pod)
    return pod.ready and health.unavailable >= view.policy.settings.max_unavailable_per_workload.of(health.size)


def has_budget(view: View, layout: Layout, pod: Pod) -> bool:
    """Whether the pod's PodDisruptionBudget allows its eviction, after the layout's open and planned moves."""
    if not view.budgets_of(pod):
        return True
    planned = frozenset() if layout.leaving is view.layout.leaving else layout.leaving - view.layout.leaving
    # Surges go one after another, and each leaves the budget as it found it.
    if would_surge(view, pod):
        planned = frozenset(uid for uid in planned if not would_surge(view, view.cluster.pods[uid]))
        return not budget_refusal(view.cluster, pod, view.layout.leaving | planned, planned, surged=True)
    return not budget_refusal(view.cluster, pod, layout.leaving, planned)


def _is_out_of_order(view: View, pod: Pod) -> bool:
    """Whether an ordered StatefulSet would not recreate the pod, because an earlier one is not available."""
    if refusal := ordered_refusal(view.cluster, pod, {}, view.now):
        view.requeue_at(refusal.until)
    return bool(refusal)


def _moving(view: View) -> list[Pod]:
    """The pods of our open moves. A denied move restores nothing, so it is left out."""
    return [move.pod for uid, move in view.moves.items() if uid not in view.denied]
