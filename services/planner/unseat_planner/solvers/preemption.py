"""The solver for MakeRoomForPendingPods: it moves pods off one node so that a Pending pod fits there."""

import heapq
from collections.abc import Hashable, Iterator

from msgspec.structs import replace

from unseat.cluster.workloads import needs_a_node
from unseat.messages import Cause
from unseat.model import Pod
from unseat.policy.rules import Rule
from unseat.reasons import Reason, Refusal
from unseat.scheduling.layout import Layout
from unseat_planner.solvers.atomic import exceeds_limits, is_blocked, move_all
from unseat_planner.solvers.balancing import balancing_refusal, keep_settling, nodes_in_progress
from unseat_planner.solvers.base import Attempt, Group, Skipped, lookahead
from unseat_planner.solvers.placement import PlacementEvaluator
from unseat_planner.solvers.search import NodeSearch
from unseat_planner.solvers.victim_selection import VictimSelector, VictimSet, priority
from unseat_planner.strategies.base import Violation
from unseat_planner.strategies.make_room import MakeRoom
from unseat_planner.view import dependencies
from unseat_planner.view.view import View

_FORECASTS, _FORECASTS_WHEN_EXPLAINING = 200, 3000


def solve(view: View, strategy: MakeRoom, scope: Hashable) -> Iterator[Group | Skipped]:
    """An atomic group for each of the owner's Pending pods that needs one. All but the first are queued."""
    if not (pending := strategy.pending(view, scope)):
        return
    cause = strategy.cause(scope)
    view.depend_on(dependencies.ANY_NODE)
    keep_settling(view, cause)
    layout, first = view.layout_with_pending(), True
    placed = {pod.uid: pod.node for pod in layout.booked}
    unplaceable, tries = set[object](), lookahead(view, strategy)
    for pod in pending:
        if pod.uid in placed:
            yield from _report_terminating(view, cause, pod, placed[pod.uid])
            continue
        if (pod.template, pod.claims) in unplaceable or (tries := tries - 1) < 0:
            continue
        vacated = view.vacated(layout)
        if node := view.forecast_pending(vacated, pod).likeliest:
            layout = layout.book(replace(pod, node=node))
            yield from _report_terminating(view, cause, pod, node)
        elif (attempt := _make_room(view, strategy, scope, layout, vacated, pod)).layout:
            (group,) = attempt.groups
            yield group._replace(settles_at=view.balance_settles_at(), queued=not first)
            view.record.blocked |= first and is_blocked(view, group)
            layout, first = attempt.layout.book(replace(pod, node=group.steps[0].violation.pod.node)), False
        else:
            unplaceable.add((pod.template, pod.claims))
            yield from attempt.skipped


def _report_terminating(view: View, cause: Cause, pending: Pod, node: str) -> Iterator[Skipped]:
    """For a pod that needs no move, names the terminating pods that it waits for, since one of them may be stuck."""
    ours = {*view.moves, *(move.pod.uid for move, _ in view.moves_of(cause))}
    going = sorted(pod.path for pod in view.cluster.on_node[node] if pod.terminating and pod.uid not in ours)
    if going and not view.forecast_pending(view.layout, pending).sites:
        yield _still_pending(pending, f"node {node} will take it after the termination of {', '.join(going)}")


def _still_pending(pending: Pod, why: str) -> Skipped:
    violation = Violation(pending, Reason.MAKE_ROOM, "the scheduler has found no node for it")
    return Skipped(violation, Refusal(Reason.NO_ROOM, why))


def _make_room(
    view: View, strategy: MakeRoom, scope: Hashable, layout: Layout, vacated: Layout, pending: Pod
) -> Attempt:
    """The best set of victims on one node that all have somewhere else to go."""
    begun, evaluator = (
        nodes_in_progress(view, strategy.cause(scope)),
        PlacementEvaluator(view, strategy, scope, pending),
    )
    selector, immovable = VictimSelector(view, vacated, pending), set[str]()

    def choose(node: str) -> list[tuple[tuple[float, ...], VictimSet]]:
        pods = (pod for pod in vacated.staying_on(node) if pod.uid not in immovable)
        candidates = [pod for pod in pods if _may_go(view, strategy.rule, pod, pending)]
        free = [pod for pod in candidates if not view.is_stuck(pod)]
        choice = selector.choose(node, free)
        needs_stuck_pod = choice is None and len(free) < len(candidates)
        if needs_stuck_pod:
            choice = selector.choose(node, candidates)
        if choice is None:
            return []
        victims = [view.cluster.pods[uid] for uid in choice.uids]
        continues = node in begun and not choice.budget_violations
        return [
            (
                (exceeds_limits(view, victims), max(map(view.refused_until, victims)), needs_stuck_pod, not continues),
                choice,
            )
        ]

    names = [] if pending.template.resource_claims else selector.nodes()
    search = NodeSearch(view, sorted(names, key=lambda name: name not in begun))
    choices = sorted(choice for name in search for choice in choose(name))
    enough, first_failure = view.forecasts + (_FORECASTS_WHEN_EXPLAINING if view.explain else _FORECASTS), None
    # Predicting is the costly part, so it is done only for the best choice, and then for the next best.
    while choices and view.forecasts < enough:
        best = heapq.heappop(choices)[1]
        attempt = move_all(
            evaluator, layout, strategy.violations_for(pending, map(view.cluster.pods.__getitem__, best.uids))
        )
        if attempt.layout:
            if any(view.is_stuck(step.violation.pod) for step in attempt.groups[0].steps):
                search.save_cursor()  # a node that was not searched this time may do better
            return attempt
        first_failure = first_failure or attempt
        immovable.add(attempt.skipped[0].violation.pod.uid)
        for choice in choose(best.node):
            heapq.heappush(choices, choice)
    search.save_cursor()
    why = "no node would take it, whichever of the pods that may be moved left"
    return first_failure or Attempt(skipped=(_still_pending(pending, why),))


def _may_go(view: View, rule: Rule, pod: Pod, pending: Pod) -> bool:
    """Whether the pod may be a victim: it is movable, of no higher priority, and not needed by the other's affinity."""
    cluster = view.cluster
    only_booked = cluster.pods.get(pod.uid) is not pod
    if only_booked or not needs_a_node(pod) or priority(pod) > priority(pending):
        return False
    needed = any(term.role == "attract" and cluster.term_selects(term, pod) for term in pending.template.terms)
    return not (needed or balancing_refusal(view, rule, pod))
