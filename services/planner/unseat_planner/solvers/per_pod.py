"""The solver for strategies under which every violating pod has to go, such as taints and lifetime."""

from collections.abc import Hashable, Iterator
from dataclasses import replace
from typing import Any

from unseat.disruption import host_data_refusal
from unseat.reasons import Rank, Refusal
from unseat_planner.solvers.base import QUEUED, Group, Skipped, lookahead
from unseat_planner.solvers.placement import PlacementEvaluator
from unseat_planner.strategies.base import Precondition, Strategy, Violation
from unseat_planner.view.preference import is_only_ready_pod, obstacles, upstream_order
from unseat_planner.view.view import View


def solve(view: View, strategy: Strategy[Any], scope: Hashable) -> Iterator[Group | Skipped]:
    """A group for each unprotected pod. Each books its replacement's room before the next is placed."""
    if not (violations := list(strategy.violations(view, view.layout, scope))):
        return
    evictable = []
    for violation in sorted(violations, key=lambda each: upstream_order(each.pod)):
        if refusal := view.protection(strategy.rule, violation.pod) or _data_left_behind(view, violation):
            yield Skipped(violation, refusal)
        else:
            evictable.append(violation)
    evaluator, layout, moves_left = PlacementEvaluator(view, strategy, scope), None, lookahead(view, strategy)
    if view.policy.settings.steering and strategy.takes_turns:
        evictable = list(map(_largest_first, evictable))
    if len(evictable) > 1:
        evictable.sort(key=lambda each: _eviction_order(view, each))
    for violation in evictable:
        settles_at = violation.settles_at
        if settles_at is None:
            settles_at = view.settles_at(violation.pod.uid, view.policy.settings.settle)
        if view.parked:
            yield Skipped(violation, QUEUED, "wait")
            continue
        cares_where = evaluator.needs_forecast(violation) or evaluator.may_steer(violation)
        if not (cares_where or view.may_preempt(violation.pod) or (view.explain and moves_left)):
            yield evaluator.single_move(violation, None, settles_at)
            continue
        layout = layout or view.layout_with_pending()
        if not moves_left:
            yield Skipped(violation, QUEUED, "wait")
        elif placement := evaluator.evaluate(layout, violation):
            yield evaluator.single_move(violation, placement, settles_at)
            layout, moves_left = placement.layout, moves_left - 1
            if evaluator.may_steer(violation) and not (view.explain or _may_wait_alone(view, violation, settles_at)):
                moves_left = 0  # the next is planned as soon as this one is made
        else:
            waits = violation.precondition in (Precondition.FITS_ELSEWHERE, Precondition.LIKELY_FIXED)
            yield Skipped(violation, evaluator.explain(layout, violation), "wait" if waits else "spare")


def _data_left_behind(view: View, violation: Violation) -> Refusal | None:
    """A preference is no more worth a pod's data than balance is."""
    return host_data_refusal(view.cluster, violation.pod) if violation.rank is Rank.WORKLOAD_WISH else None


def _may_wait_alone(view: View, violation: Violation, settles_at: float) -> bool:
    """Whether something could hold this pod back that does not hold back its siblings on other nodes."""
    limited = view.policy.document.max_no_of_pods_to_evict_per_node is not None
    return limited or view.is_stuck(violation.pod) or not view.has_reached(settles_at)


def _largest_first(violation: Violation) -> Violation:
    """Of all workloads' pods that must leave, the largest go first, while there are still gaps for them."""
    if violation.rank is Rank.MUST_LEAVE and not violation.order:
        return replace(violation, order=-violation.pod.template.demand.scored_cpu)
    return violation


def _eviction_order(view: View, violation: Violation) -> tuple[float, ...]:
    pod = violation.pod
    return *obstacles(view, view.layout, pod), violation.rank, is_only_ready_pod(view, pod), violation.order
