"""What MakeRoomForPendingPods reports about a Pending pod itself, beside its victims."""

from collections.abc import Iterator

from unseat.messages import Cause
from unseat.model import Pod
from unseat.reasons import Reason, Refusal
from unseat.scheduling.fit import accepts_pods
from unseat_planner.solvers.base import QUEUED, Attempt, Group, Skipped
from unseat_planner.solvers.draft import free_now
from unseat_planner.solvers.seat import Seat, Shape
from unseat_planner.strategies.base import Violation
from unseat_planner.view.view import View

NO_VICTIMS = "no node would take it, even if every pod that may be moved left"
_STUCK_NODES_TRIED = 10


def report_seat(view: View, cause: Cause, pending: Pod, node: str) -> Iterator[Skipped]:
    """For a pod that needs no move of its own. It names the terminating pods that it waits for, except ours."""
    unnamed = {*view.moves, *view.stuck_terminating, *(move.pod.uid for move, _ in view.moves_of(cause))}
    going = sorted(pod.path for pod in view.cluster.on_node[node] if pod.terminating and pod.uid not in unnamed)
    if going and not view.forecast_pending(view.layout, pending).sites:
        yield _no_room(pending, f"node {node} will take it after the termination of {', '.join(going)}")
    elif view.effort.reports_all:
        yield _seated(pending, f"node {node} is expected to take it, with no move of its own")


def gets_room(view: View, pending: Pod, group: Group, node: str) -> Iterator[Skipped]:
    """So that `unseat plan` accounts for every Pending pod. A running planner reports only the victims."""
    if view.effort.reports_all:
        victims = ", ".join(step.violation.pod.path for step in group.steps)
        yield _seated(pending, f"node {node} will take it after the eviction of {victims}")


def why_no_room(failure: Attempt, after_others: bool = False) -> str:
    """`after_others` says that room is being made for pods that come before it."""
    if failure.skipped:
        victim = failure.skipped[0].violation.pod
        why = f"no victims were found that could move; the best choice includes {victim.path} on node {victim.node}"
    else:
        why = NO_VICTIMS
    return f"once the pods before it have their room, {why}" if after_others else why


def still_pending(view: View, pending: Pod, why: str) -> Skipped:
    """For a pod for which no room was found. It names pods that are stuck terminating in room that would do."""
    cluster, stuck = view.cluster, view.stuck_terminating.values()
    for name in sorted({pod.node for pod in stuck} & cluster.nodes.keys())[:_STUCK_NODES_TRIED]:
        node, pods = cluster.nodes[name], [pod for pod in stuck if pod.node == name]
        is_allowed = accepts_pods(node) and not isinstance(Shape.of(cluster, pending).constraints.value(node), str)
        if is_allowed and Seat(view.layout, pending).fits(node, free_now(cluster, node), pods):
            names = ", ".join(sorted(pod.path for pod in pods))
            return _no_room(pending, f"{why}; the room on node {name} is taken by {names}, stuck terminating")
    return _no_room(pending, why)


def _no_room(pending: Pod, why: str) -> Skipped:
    return Skipped(_violation(pending), Refusal(Reason.NO_ROOM, why))


def _seated(pending: Pod, how: str) -> Skipped:
    return Skipped(_violation(pending), Refusal(Reason.MAKE_ROOM, how))


def waits_its_turn(pending: Pod) -> Skipped:
    return Skipped(_violation(pending), QUEUED, "wait")


def _violation(pending: Pod) -> Violation:
    return Violation(pending, Reason.MAKE_ROOM, "the scheduler has found no node for it")
