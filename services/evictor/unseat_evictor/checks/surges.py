"""The checks on an open surge: whether to give it up, and whether its pod may be evicted now."""

import math

from msgspec.structs import replace

from unseat.base.wellknown import TEMPLATE_HASH
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import available_at, health
from unseat.model import Pod
from unseat.protocol.messages import Move
from unseat.protocol.reasons import Reason, Refusal
from unseat.rules.protections import protection
from unseat.rules.surge.exclusions import workload_exclusion
from unseat_evictor.checks.checks import Checks
from unseat_evictor.state.context import Context


def reason_it_is_over(context: Context, move: Move, pod: Pod) -> str | None:
    """Why the released pod needs no replacement any more."""
    if TEMPLATE_HASH in pod.labels or pod.finished:
        return "it has ended" if pod.finished else f"its {TEMPLATE_HASH} label was put back"
    state = health(context.cluster, pod, {pod.uid, move.replacement})
    # During a rollout `desired` includes the new pods, so it stays until they are ready.
    if state.desired is None or state.ready >= state.desired:
        return "its workload no longer needs a replacement"
    return None


def reason_to_undo(context: Context, move: Move, pod: Pod) -> str | None:
    """Why the released pod is not to be evicted after all."""
    cluster, checks = context.cluster, Checks(context)
    as_before = replace(pod, released=None, labels=move.pod.labels)
    if is_requested(context, move):
        return _reason_to_undo_requested(context, checks, as_before)
    for refusal in checks.cluster_wide:
        if refusal.reason != Reason.BRAKE_CORDONS or move.reason == Reason.CORDON:
            return refusal.detail
    node, losing_node = cluster.nodes.get(pod.node), is_losing_its_node(cluster, pod)
    was_barred = pod.ready and not losing_node and move.reason in (Reason.CORDON, Reason.TAINT)
    is_drained = node and node.cordoned and context.config.policy.drain  # also of the pods that tolerate the cordon
    if node and was_barred and not (is_drained or pod.template.rules.barred_by(node)):
        return f"node {node.name} takes it again"
    if (rule := context.config.policy.rule(move.cause.profile, move.cause.strategy)) is None:
        return f"the policy no longer enables {move.cause.strategy}"
    protected = protection(
        cluster, rule, as_before, context.now, lambda: rule.evictor.min_replicas, despite_node=losing_node
    )
    refusal_now = protected or checks.surge.unreadable(pod) or checks.profile_window(rule)
    return refusal_now.detail if refusal_now else workload_exclusion(cluster, as_before)


def is_requested(context: Context, move: Move) -> bool:
    """Whether another tool wants the pod gone, which may have asked only after the surge began."""
    return move.cause.is_requested or context.running_delay(move.pod.uid) is not None


def _reason_to_undo_requested(context: Context, checks: Checks, pod: Pod) -> str | None:
    """A give-back lets the other tool evict the pod with no replacement, so few reasons are good enough."""
    if not context.settings.surge_on_eviction:
        return "the policy no longer enables surgeOnEviction"
    pause = next((each for each in checks.cluster_wide if each.reason is Reason.PAUSED), None)
    refusal = pause or checks.surge.unreadable(pod)
    return refusal.detail if refusal else workload_exclusion(context.cluster, pod)


def is_losing_its_node(cluster: Cluster, pod: Pod) -> bool:
    """Whether the pod's node is gone, down, or being drained by another controller. The pod may still show Ready."""
    node = cluster.nodes.get(pod.node)
    return node is None or not node.ready or node.draining


def needs_its_replacement(context: Context, move: Move, pod: Pod) -> bool:
    """Whether the pod has failed or is losing its node. A give-back would delete the one pod that can take over."""
    return is_losing_its_node(context.cluster, pod) if pod.ready else not is_covered(context, move, pod)


def takes_over_at(context: Context, move: Move) -> float:
    """When the replacement is available, and has served beside the pod for `surgeOverlap`. Infinite if not ready."""
    cluster, overlap = context.cluster, context.settings.surge_overlap
    if (replacement := cluster.pods.get(move.replacement)) is None:
        return math.inf
    # The time at which it became ready is rounded down to a second.
    overlapped_at = replacement.readiness_changed + 1 + overlap if overlap else -math.inf
    return max(available_at(cluster, replacement), overlapped_at)


def is_covered(context: Context, move: Move, pod: Pod) -> bool:
    """Whether the replacement is available, and the workload has as many available pods without this one as it had."""
    cluster, replacement = context.cluster, context.cluster.pods.get(move.replacement)
    if replacement is None or is_losing_its_node(cluster, replacement) or context.now < takes_over_at(context, move):
        return False
    return has_enough_without(context, move, pod)


def has_enough_without(context: Context, move: Move, pod: Pod) -> bool:
    assert move.surge
    state = health(context.cluster, pod, context.records.moves.rows.keys() | context.admitted.keys(), context.now)
    return state.ready - state.warming >= min(move.surge.ready, state.size)


def eviction_refusal(context: Context, pod: Pod) -> Refusal | None:
    """What keeps a released pod that is covered: its PodDisruptionBudget, or the API server's last reply."""
    cooldown = context.cooldowns.check(pod, context.cluster.budgets_of(pod), context.now)
    return Checks(context, without=pod.uid).budget_refusal(pod) or (cooldown[1] if cooldown else None)


def may_finish(context: Context, move: Move, pod: Pod) -> bool:
    return (
        pod.released is not None
        and is_covered(context, move, pod)
        and not reason_it_is_over(context, move, pod)
        and not reason_to_undo(context, move, pod)
        and not eviction_refusal(context, pod)
    )
