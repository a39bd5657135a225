"""What the solvers that balance, pack or make room have in common: the pods they leave alone, and when they start."""

from unseat.cluster.workloads import in_rollout, workload_pods
from unseat.model import Pod
from unseat.policy.rules import Rule
from unseat.protocol.messages import Cause
from unseat.protocol.reasons import Reason, Refusal
from unseat.rules import disruption
from unseat_planner.solvers.base import Skipped
from unseat_planner.strategies.base import Violation
from unseat_planner.view.history import cooldown_of, has_terminating_victim, open_moves
from unseat_planner.view.protections import protection_of
from unseat_planner.view.view import View, kept_per_pod

_IDLE_SECONDS = 15  # longer than the evictor takes to serve an intent that nothing holds back
_MOST_DOUBLINGS = 3  # each doubles the cost of an evaluation


def balancing_refusal(view: View, rule: Rule, pod: Pod) -> Refusal | None:
    """Why the pod is not moved for better placement: it is protected, would lose by it, is busy, or has just moved."""
    return _own_refusal(view, rule, pod) or cooldown_of(view, rule, pod)


@kept_per_pod
def _own_refusal(view: View, rule: Rule, pod: Pod) -> Refusal | None:
    if refusal := protection_of(view, rule, pod) or disruption.balancing_refusal(view.cluster, pod, rule):
        return refusal
    return view.cached(("balancing", pod.owner_uid), lambda: _workload_refusal(view, pod))


def _workload_refusal(view: View, pod: Pod) -> Refusal | None:
    if in_rollout(view.cluster, pod):
        return Refusal(Reason.ROLLOUT, "its workload is in a rollout, and is judged when that ends")
    nodes = view.cluster.node_indexes.get("draining", lambda node: node.draining or None).values
    pods = workload_pods(view.cluster, pod) if nodes else ()
    if draining := min((each.node for each in pods if each.node in nodes and not each.finished), default=None):
        return Refusal(Reason.WORKLOAD_DRAINING, f"another controller is draining its workload from node {draining}")
    return None


def skip(violation: Violation, refusal: Refusal) -> Skipped:
    """The report on a refused pod. It is spared, unless it only waits for `moveCooldown`."""
    return Skipped(violation, refusal, "wait" if refusal.reason is Reason.MOVE_COOLDOWN else "spare")


def keep_settle_timer(view: View, cause: Cause) -> None:
    """Keeps the `balanceSettle` timer running while a victim is still there, so that paced moves settle only once."""
    if open_moves(view, cause) or has_terminating_victim(view, cause):
        view.keep_balance_timer()


def groups_wanted(view: View, cause: Cause) -> int:
    """How many groups should be ready to start.

    It doubles while the evictor makes none of the cause's moves, since it may refuse them for reasons of its own.
    """
    if not view.effort.follows_changes or open_moves(view, cause):
        return view.effort.ready_groups
    idle_since = view.settles_at(("idle", cause), 0)
    doublings = sum(view.has_reached(idle_since + step * _IDLE_SECONDS) for step in range(1, _MOST_DOUBLINGS + 1))
    return view.effort.ready_groups << doublings
