"""The checks for an eviction that another tool has asked for: whether to deny it for now, and when its surge may begin.

That pod goes in any case. So what only says whether and when unseat may evict does not apply: protections, selectors,
windows, brakes, limits and the rate. What says that a second pod must not run does.
"""

import math

from unseat.cluster.workloads import is_replaced
from unseat.model import Pod
from unseat.protocol.messages import Move, MovePhase
from unseat.protocol.reasons import Reason
from unseat_evictor.checks.checks import Checks
from unseat_evictor.checks.surges import has_enough_without, takes_over_at
from unseat_evictor.state.context import Context


def should_deny(context: Context, pod: Pod) -> bool:
    """Whether the pod's workload would miss it now, and a surge can change that."""
    node = context.cluster.nodes.get(pod.node)
    if context.paused or context.settings.paused or not (pod.active and node and node.ready):
        return False
    if context.now >= denied_until(context, pod) or context.cooldowns.is_refused_for_now(pod, context.now):
        return False
    if (move := context.records.moves.rows.get(pod.uid)) and move.state is MovePhase.EVICTED:
        return False  # our eviction has ended its delay, and the watch has yet to show that
    if pod.released:
        return _awaits_replacement(context, pod)
    return not _replaces_a_serving_pod(context, pod) and _would_surge(context, pod)


def denied_until(context: Context, pod: Pod) -> float:
    """The mark counts too, since it outlasts NATS, and since a surge of our own may have begun earlier."""
    delay = context.records.delays.rows.get(pod.uid)
    if delay and delay.ended:
        return -math.inf
    since = min(delay.since if delay else context.now, pod.released.since if pod.released else context.now)
    return since + context.settings.move_timeout


def _awaits_replacement(context: Context, pod: Pod) -> bool:
    """For a released pod. Once its replacement is ready, it is evicted by us, after `surgeOverlap`."""
    if not pod.released or pod.released.cluster != context.config.cluster:
        return False
    move = context.records.moves.rows.get(pod.uid)
    if move is None or move.surge is None:  # the next step recovers it from the mark
        return True
    return takes_over_at(context, move) < math.inf or not has_enough_without(context, move, pod)


def _replaces_a_serving_pod(context: Context, pod: Pod) -> bool:
    """A surge does not end with a replacement whose own node is being drained, so each would wait for the other."""

    def stays(move: Move) -> bool:
        old = context.cluster.pods.get(move.pod.uid)
        is_untouched = move.state is MovePhase.SURGING and move.attempt == 1 and move.pod.uid not in context.admitted
        return is_untouched and old is not None and old.serving

    return any(move.replacement == pod.uid and stays(move) for move in context.records.moves.rows.values())


def _would_surge(context: Context, pod: Pod) -> bool:
    """Now, or after a wait that ends by itself, such as for a sibling's move."""
    cluster, checks = context.cluster, Checks(context, without=pod.uid, requested=pod.uid)
    surge, namespace = checks.surge, cluster.namespaces.get(pod.namespace)
    if not (surge.is_needed(pod) or surge.is_last_for_now(pod)):
        return False
    if not is_replaced(cluster, pod) or (namespace and namespace.deleting) or len(cluster.budgets_of(pod)) > 1:
        return False
    delay = surge.workload_delay(pod)
    if (delay and delay.reason is Reason.UNKNOWN_DEPLOYMENT) or surge.exclusion(pod) or surge.unreadable(pod):
        return False
    return not checks.requested_preemption(pod)
