"""What is reported about a Pending pod itself, beside its victims."""

from collections.abc import Iterator

from unseat.model import Pod
from unseat.protocol.messages import Cause
from unseat.protocol.reasons import Reason, Refusal
from unseat.scheduling.filters import Filters
from unseat_planner.solvers.base import QUEUED, Group, Skipped
from unseat_planner.solvers.make_room.state import Failure
from unseat_planner.strategies.base import Violation
from unseat_planner.strategies.make_room import MakeRoom, Need
from unseat_planner.view.forecasts import pending_forecast
from unseat_planner.view.history import moves_of
from unseat_planner.view.terminating import stuck_terminating
from unseat_planner.view.view import View

_STUCK_NODES_TRIED = 10  # each takes a layout of its own, for every Pending pod


def has_room(view: View, cause: Cause, pending: Pod, node: str) -> Iterator[Skipped]:
    """For a pod that needs no move of its own. It names the terminating pods that it waits for, except ours."""
    unnamed = {*view.moves, *stuck_terminating(view), *(move.pod.uid for move, _ in moves_of(view, cause))}
    going = sorted(pod.path for pod in view.cluster.on_node[node] if pod.terminating and pod.uid not in unnamed)
    # The scheduler does not wait for those if another node has room now.
    expected = pending_forecast(view, view.layout, pending).likeliest if going else node
    if expected is None:
        yield _report(pending, Reason.NO_ROOM, f"node {node} will take it after the termination of {', '.join(going)}")
    elif view.effort.reports_all:
        yield _report(pending, Reason.MAKE_ROOM, f"node {expected} is expected to take it, with no move of its own")


def gets_room(view: View, pending: Pod, group: Group) -> Iterator[Skipped]:
    """So that `unseat plan` accounts for every Pending pod. A running planner reports only the victims."""
    if view.effort.reports_all:
        victims = ", ".join(step.violation.pod.path for step in group.steps)
        yield _report(pending, Reason.MAKE_ROOM, f"node {group.node} will take it after the eviction of {victims}")


def still_pending(view: View, pending: Pod, failure: Failure) -> Skipped:
    """For a pod for which no room was found. It names pods that are stuck terminating in room that would do."""
    why = "no node would take it, even if every pod that may be moved left"
    if failure.obstacle:
        victim = failure.obstacle.victim
        why = f"no victims were found that could move; the best choice includes {victim.path} on node {victim.node}"
    if failure.after_others:
        why = f"once the pods before it have their room, {why}"
    nodes, stuck = view.cluster.nodes, stuck_terminating(view).values()
    for name in sorted({pod.node for pod in stuck} & nodes.keys())[:_STUCK_NODES_TRIED]:
        pods = [pod for pod in stuck if pod.node == name]
        if not Filters(view.layout.without(pod.uid for pod in pods).holding(()), pending).refusal(nodes[name]):
            why += f"; the room on node {name} is taken by {', '.join(sorted(e.path for e in pods))}, stuck terminating"
            break
    return _report(pending, Reason.NO_ROOM, why)


def waits_its_turn(view: View, strategy: MakeRoom, need: Need) -> Skipped:
    """For a pod for which no search has ended yet. Its settling time runs meanwhile."""
    strategy.settles_at(view, need)
    return Skipped(_violation(need.pod), QUEUED, "wait")


def _report(pending: Pod, reason: Reason, detail: str) -> Skipped:
    return Skipped(_violation(pending), Refusal(reason, detail))


def _violation(pending: Pod) -> Violation:
    return Violation(pending, Reason.MAKE_ROOM, "the scheduler has found no node for it")
