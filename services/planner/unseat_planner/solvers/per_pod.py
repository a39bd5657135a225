"""The solver for strategies under which every violating pod has to go, such as taints and lifetime."""

from collections.abc import Hashable, Iterator
from typing import Any

from msgspec.structs import replace

from unseat.protocol.reasons import Rank, Refusal
from unseat.rules.disruption import host_data_refusal
from unseat_planner.placement.choice import configured_landing, landing_for
from unseat_planner.placement.gain import Goal
from unseat_planner.solvers.base import QUEUED, Group, Skipped, Step
from unseat_planner.solvers.single import single_move
from unseat_planner.strategies.base import Precondition, Strategy, Violation
from unseat_planner.victims.blockers import is_stuck
from unseat_planner.victims.order import upstream_order, victim_key
from unseat_planner.view.forecasts import layout_with_pending, might_not_start, might_preempt
from unseat_planner.view.protections import protection_of
from unseat_planner.view.view import View


def solve(view: View, strategy: Strategy[Any], scope: Hashable) -> Iterator[Group | Skipped]:
    """A group for each unprotected pod. Each books its replacement's room before the next is placed."""
    spared, evictable = _violations(view, strategy, scope)
    yield from spared
    if not evictable:
        return
    goal, layout, moves_left = Goal(view, strategy, scope), None, view.effort.lookahead
    for violation in evictable:
        settles_at = violation.settles_at
        if settles_at is None:
            settles_at = view.settles_at(violation.pod.uid, view.policy.settings.settle)
        landing = landing_for(goal, violation)
        cares_where = landing.matters(violation) or landing.side_by_side or might_preempt(view, violation.pod)
        cares_where = cares_where or might_not_start(view, violation.pod)
        if not (cares_where or (view.effort.reports_all and moves_left)):
            yield Group((Step(violation),), settles_at)
            continue
        layout = layout or layout_with_pending(view)
        if not moves_left:
            yield Skipped(violation, QUEUED, "wait")
        elif placement := landing.place(layout, violation):
            yield single_move(landing, violation, placement, settles_at)
            layout, moves_left = placement.layout, moves_left - 1
            if landing.side_by_side and not _may_wait_alone(view, violation, settles_at):
                moves_left = min(moves_left, view.effort.steered_lookahead - 1)
        else:
            waits = violation.precondition in (Precondition.FITS_ELSEWHERE, Precondition.LIKELY_FIXED)
            yield Skipped(violation, landing.why_not(layout, violation), "wait" if waits else "spare")


def defer(view: View, strategy: Strategy[Any], scope: Hashable) -> list[Skipped]:
    """Reports the unprotected pods as queued, for a scope that waits its turn."""
    spared, evictable = _violations(view, strategy, scope)
    view.keep_timers(each.pod.uid for each in evictable if each.settles_at is None)
    return spared + [Skipped(each, QUEUED, "wait") for each in evictable]


def _violations(view: View, strategy: Strategy[Any], scope: Hashable) -> tuple[list[Skipped], list[Violation]]:
    """The pods that are protected, and the others in the order in which they go."""
    spared, evictable = [], []
    for violation in sorted(strategy.violations(view, view.layout, scope), key=lambda each: upstream_order(each.pod)):
        if refusal := protection_of(view, strategy.rule, violation.pod) or _data_left_behind(view, violation):
            spared.append(Skipped(violation, refusal))
        else:
            evictable.append(violation)
    return spared, _in_victim_order(view, strategy, evictable)


def _in_victim_order(view: View, strategy: Strategy[Any], violations: list[Violation]) -> list[Violation]:
    if strategy.takes_turns and configured_landing(view.policy).side_by_side:
        violations = list(map(_largest_first, violations))
    if len(violations) < 2:
        return violations
    return sorted(violations, key=lambda each: victim_key(view, each.pod, each.rank, gain=-each.order))


def _data_left_behind(view: View, violation: Violation) -> Refusal | None:
    """A preference is no more worth a pod's data than balance is."""
    return host_data_refusal(view.cluster, violation.pod) if violation.rank is Rank.WORKLOAD_WISH else None


def _may_wait_alone(view: View, violation: Violation, settles_at: float) -> bool:
    """Whether something could hold this pod back that does not hold back its siblings on other nodes."""
    limited = view.policy.document.max_no_of_pods_to_evict_per_node is not None
    return limited or is_stuck(view, violation.pod) or not view.has_reached(settles_at)


def _largest_first(violation: Violation) -> Violation:
    """Of all workloads' pods that must leave, the largest go first, while there are still gaps for them."""
    if violation.rank is Rank.MUST_LEAVE and not violation.order:
        return replace(violation, order=-violation.pod.template.demand.scored_cpu)
    return violation
