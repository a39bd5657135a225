"""The checks on an open surge: whether to give it up, and whether its pod may be evicted now."""

from msgspec.structs import replace

from unseat.cluster.workloads import available_at, health
from unseat.messages import Move
from unseat.model import Pod
from unseat.protections import protection
from unseat.reasons import Reason, Refusal
from unseat.wellknown import TEMPLATE_HASH
from unseat_evictor.checks.checks import Checks
from unseat_evictor.state.context import Context


def reason_to_undo(context: Context, move: Move, pod: Pod) -> str | None:
    """Why the released pod is not to be evicted after all."""
    cluster, node = context.cluster, context.cluster.nodes.get(pod.node)
    if TEMPLATE_HASH in pod.labels or pod.finished:
        return "it has ended" if pod.finished else f"its {TEMPLATE_HASH} label was put back"
    state = health(cluster, pod, {pod.uid, move.replacement})
    # During a rollout `desired` includes the new pods, so it stays until they are ready.
    if state.desired is None or state.ready >= state.desired:
        return "its workload no longer needs a replacement"
    # Giving back a pod that is about to be lost would only delete the one that can take over.
    doomed = not (pod.ready and node and node.ready and not node.draining)
    if doomed and not is_covered(context, move, pod):
        return None
    checks = Checks(context)
    for refusal in checks.cluster_wide:
        if refusal.reason != Reason.BRAKE_CORDONS or move.reason == Reason.CORDON:
            return refusal.detail
    if node and not doomed and move.reason in (Reason.CORDON, Reason.TAINT) and not pod.template.rules.barred_by(node):
        return f"node {node.name} takes it again"
    if (rule := context.config.policy.rule(move.cause.profile, move.cause.strategy)) is None:
        return f"the policy no longer enables {move.cause.strategy}"
    as_before = replace(pod, released=None, labels=move.pod.labels)
    protected = protection(cluster, rule, as_before, context.now, lambda: rule.evictor.min_replicas)
    if protected and protected.reason in (Reason.NODE_NOT_READY, Reason.NODE_DRAINING):
        protected = None
    refusal_now = protected or checks.profile_window(rule)
    return refusal_now.detail if refusal_now else None


def is_covered(context: Context, move: Move, pod: Pod) -> bool:
    """Whether the replacement is available, and the workload has as many available pods without this one as it had."""
    assert move.surge
    cluster, replacement = context.cluster, context.cluster.pods.get(move.replacement)
    if replacement is None or context.now < available_at(cluster, replacement):
        return False
    state = health(cluster, pod, context.records.moves.rows, context.now)
    return state.ready - state.warming >= min(move.surge.ready, state.size)


def eviction_refusal(context: Context, pod: Pod) -> Refusal | None:
    """What keeps a released pod that is covered: its PodDisruptionBudget, or the API server's last reply."""
    cooldown = context.cooldowns.check(pod, context.cluster.budgets_of(pod), context.now)
    return Checks(context, without=pod.uid).budget_refusal(pod) or (cooldown[1] if cooldown else None)


def may_finish(context: Context, move: Move, pod: Pod) -> bool:
    return (
        pod.released is not None
        and is_covered(context, move, pod)
        and not (reason_to_undo(context, move, pod) or eviction_refusal(context, pod))
    )
