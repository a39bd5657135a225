"""What MakeRoomForPendingPods reports about a Pending pod for which it moves nothing."""

from collections.abc import Iterator

from unseat.messages import Cause
from unseat.model import Pod
from unseat.reasons import Reason, Refusal
from unseat_planner.solvers.base import QUEUED, Skipped
from unseat_planner.strategies.base import Violation
from unseat_planner.view.view import View

NO_VICTIMS = "no node would take it, whichever of the pods that may be moved left"


def report_terminating(view: View, cause: Cause, pending: Pod, node: str) -> Iterator[Skipped]:
    """For a pod that needs no move, names the terminating pods that it waits for, since one of them may be stuck."""
    ours = {*view.moves, *(move.pod.uid for move, _ in view.moves_of(cause))}
    going = sorted(pod.path for pod in view.cluster.on_node[node] if pod.terminating and pod.uid not in ours)
    if going and not view.forecast_pending(view.layout, pending).sites:
        yield still_pending(pending, f"node {node} will take it after the termination of {', '.join(going)}")


def still_pending(pending: Pod, why: str) -> Skipped:
    return Skipped(_violation(pending), Refusal(Reason.NO_ROOM, why))


def waits_its_turn(pending: Pod) -> Skipped:
    return Skipped(_violation(pending), QUEUED, "wait")


def _violation(pending: Pod) -> Violation:
    return Violation(pending, Reason.MAKE_ROOM, "the scheduler has found no node for it")
