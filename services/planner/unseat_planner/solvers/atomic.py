"""Groups of one node's pods that help only if all of them go, and whether the evictor could start such a group."""

from unseat.protocol.reasons import Refusal
from unseat.rules.limits import exceeds_limits
from unseat.scheduling.layout import Layout
from unseat_planner.placement.choice import landing_for
from unseat_planner.placement.gain import Goal
from unseat_planner.solvers.balancing import balancing_refusal, skip
from unseat_planner.solvers.base import Attempt, Group, Step
from unseat_planner.strategies.base import Violation
from unseat_planner.victims.blockers import blocker
from unseat_planner.victims.order import upstream_order
from unseat_planner.view.view import View


def move_all(goal: Goal, layout: Layout, violations: list[Violation]) -> Attempt:
    """One atomic group that moves all these pods. If one cannot go, only that pod is reported."""
    view = goal.view
    violations = in_group_order(view, violations)
    for violation in violations:
        if refusal := balancing_refusal(view, goal.strategy.rule, violation.pod):
            return blocked_by(violation, refusal, len(violations))
    # Other nodes' holds are left out, since they may be lifted at any moment.
    held, steps = layout.holding([violations[0].pod.node] if view.policy.settings.hold_nodes else []), []
    for violation in violations:
        landing = landing_for(goal, violation)
        if not (placement := landing.place(held, violation)):
            return blocked_by(violation, landing.why_not(held, violation), len(violations))
        steps.append(Step(violation, placement.target, placement.room, placement.steer))
        held = placement.layout.leave(violation.pod, at_once=True)
    hold = bool(goal.pending) or not all(step.steer for step in steps)
    group = Group(tuple(steps), atomic=True, hold=hold, pending_uid=goal.pending.uid if goal.pending else "")
    return Attempt((group,), layout=held.holding(layout.held_nodes))


def in_group_order(view: View, violations: list[Violation]) -> list[Violation]:
    """A pod that was refused before goes first, so that no other is evicted in vain. Then the largest go first."""
    return sorted(violations, key=lambda each: (-view.refused.get(each.pod.uid, 0), largest_first(each)))


def blocked_by(violation: Violation, refusal: Refusal, size: int) -> Attempt:
    """Reports the pod that keeps a group of this size from going."""
    rest = f"; {size} pods would have to go together, so none is moved" if size > 1 else ""
    return Attempt(skipped=(skip(violation, Refusal(refusal.reason, refusal.detail + rest, hint=refusal.hint)),))


def is_blocked(view: View, group: Group) -> bool:
    """Whether the group is unlikely to start now: one of its pods must wait, or it needs a higher limit."""
    if any(blocker(view, pod) for pod in group.pods):
        return True
    return group.atomic and exceeds_limits(view.policy, group.pods)


def largest_first(violation: Violation) -> tuple[object, ...]:
    demand = violation.pod.template.demand
    extended = sum(amount for name, amount in demand.requests if "/" in name)
    return -extended, -demand.scored_cpu, -demand.scored_memory, upstream_order(violation.pod)
