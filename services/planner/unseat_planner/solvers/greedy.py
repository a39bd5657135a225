"""The solver for strategies under which any of several pods would do: duplicates and topology spread."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import Any, NamedTuple

from unseat.model import Pod
from unseat.protocol.reasons import Reason, Refusal
from unseat.scheduling.layout import Layout
from unseat.scheduling.volumes import volumes_of
from unseat_planner.placement.choice import landing_for
from unseat_planner.placement.gain import Goal
from unseat_planner.placement.landing import Landing, Placement
from unseat_planner.solvers.balancing import balancing_refusal, skip
from unseat_planner.solvers.base import QUEUED, Attempt, Group, Skipped
from unseat_planner.solvers.single import single_move
from unseat_planner.strategies.base import Strategy, Violation
from unseat_planner.victims.blockers import is_stuck
from unseat_planner.victims.order import Importance, Reluctance, importance, reluctance, upstream_order
from unseat_planner.view.forecasts import layout_with_pending
from unseat_planner.view.history import cooldown_of
from unseat_planner.view.view import View

_TRIES_PER_KIND = 8  # like pods on so many nodes are a fair sample of the rest
# Each step ranks all the pods in violation, so the plan for a very large workload looks less far ahead.
_MOST_PODS_RANKED, _FEWEST_STEPS = 100_000, 3
_NEGLIGIBLE_GAIN = 0.1  # where the scheduler samples nodes, hardly any landing is certain


class _Candidate(NamedTuple):
    """A pod that may be evicted."""

    violation: Violation
    landing: Landing
    reluctance: Reluctance
    max_gain: int


def solve(view: View, strategy: Strategy[Any], scope: Hashable) -> Iterable[Group | Skipped]:
    """Evicts only as many pods as lower the scope's excess."""
    if not (violations := _violations(view, strategy, scope)):
        return ()

    def violations_in(layout: Layout) -> Iterable[Violation]:
        return violations if layout is view.layout else strategy.violations(view, layout, scope)

    goal, steps = Goal(view, strategy, scope), view.effort.balancing_lookahead
    return pick_victims(goal, layout_with_pending(view), violations_in, steps).results


def defer(view: View, strategy: Strategy[Any], scope: Hashable) -> Iterable[Skipped]:
    """Reports one pod as queued, for a scope that waits its turn."""
    if not (violations := _violations(view, strategy, scope)):
        return ()
    view.keep_balance_timer()
    return [Skipped(min(violations, key=lambda each: (each.order, upstream_order(each.pod))), QUEUED, "wait")]


def _violations(view: View, strategy: Strategy[Any], scope: Hashable) -> list[Violation]:
    if view.moves.of_cause(strategy.cause(scope)):
        view.keep_balance_timer()  # so that paced moves settle only once
    return list(strategy.violations(view, view.layout, scope))


def pick_victims(
    goal: Goal, layout: Layout, violations_in: Callable[[Layout], Iterable[Violation]], steps: int, hold: bool = False
) -> Attempt:
    """Picks up to `steps` victims greedily, booking each move before the next. If stuck, reports one blocked pod.

    With `hold`, a victim's node is held if its landing needs that and the policy allows it.
    """
    view, groups, after, ranked = goal.view, list[Group](), None, 0
    while len(groups) < steps and (ranked < _MOST_PODS_RANKED or len(groups) < _FEWEST_STEPS):
        if not (violations := list(violations_in(layout))):
            break
        ranked += len(violations)
        if not (best := _best(goal, layout, violations, hold)):
            return Attempt(tuple(groups), (_report(goal, layout, violations, hold), *_cooling(goal, violations)), after)
        candidate, placement = best
        if groups and is_stuck(view, candidate.violation.pod):
            break  # it books no room until it is the only choice
        group = single_move(candidate.landing, candidate.violation, placement, view.balance_settles_at())
        groups.append(group._replace(hold=hold and not group.steps[0].steer))
        layout = after = placement.layout.holding(layout.held_nodes)
        if placement.target is None or (placement.steer and len(groups) >= view.effort.steered_lookahead):
            break
    return Attempt(tuple(groups), (), after)


def _best(goal: Goal, layout: Layout, violations: list[Violation], hold: bool) -> tuple[_Candidate, Placement] | None:
    """Of the pods whose eviction is least disruptive, the one whose move helps most."""
    best: tuple[_Candidate, Placement] | None = None
    tried, tries = set[Hashable](), Counter[Hashable]()
    for candidate in _in_victim_order(goal, layout, violations):
        if best and (
            candidate.reluctance > best[0].reluctance or candidate.max_gain - _NEGLIGIBLE_GAIN <= best[1].gain
        ):
            break
        violation, landing, pod = candidate.violation, candidate.landing, candidate.violation.pod
        volumes, order = volumes_of(layout.cluster, pod), _tie_breaks(layout, violation)
        kind = (pod.owner_uid, pod.template, volumes, order, violation.rank, candidate.max_gain)
        if (kind, pod.node) in tried or tries[kind] == _TRIES_PER_KIND:
            continue
        tried.add((kind, pod.node))
        tries[kind] += 1
        placement = landing.place(_holding(layout, landing, pod) if hold else layout, violation)
        if placement and (not best or placement.gain > best[1].gain):
            best = candidate, placement
            if placement.steer:  # its target was chosen for its gain already
                break
    return best


def _in_victim_order(goal: Goal, layout: Layout, violations: list[Violation]) -> Iterator[_Candidate]:
    """The evictable pods by `VictimKey`. Reluctance is costly to find, so pods that have none come out early."""
    view, later = goal.view, []
    least = None
    for violation, max_gain in _without_reluctance(goal, layout, violations):
        least = least or Reluctance(rank=violation.rank)  # the first has the highest rank
        if _refusal(goal, violation.pod):
            continue
        pod, landing = violation.pod, landing_for(goal, violation)
        # Steered moves follow each other quickly, and taking other pods meanwhile would cost more evictions.
        against = reluctance(view, layout, pod, violation.rank, patient=landing.side_by_side)
        candidate = _Candidate(violation, landing, against, max_gain)
        if against == least:
            yield candidate
        else:
            later.append(candidate)
    yield from sorted(later, key=lambda each: each.reluctance)


def _without_reluctance(goal: Goal, layout: Layout, violations: list[Violation]) -> Iterator[tuple[Violation, int]]:
    """The pods in the order that they would have if all could go now, each with the most that its move could gain."""
    view, own = goal.view, goal.strategy
    others = [each for each in own.all_strategies if each is not own]
    ties = defaultdict[tuple[int, int, Importance, float], list[Violation]](list)  # as `VictimKey`, and then `order`
    for each in violations:
        gain = own.gain_of_violator or own.max_gain(view, layout, each.pod)
        for strategy in others:
            gain += strategy.max_gain(view, layout, each.pod)
        ties[each.rank, -gain, importance(each.pod), each.order].append(each)
    for key in sorted(ties):
        alike = ties[key]
        if len(alike) > 1:
            alike.sort(key=lambda each: (_tie_breaks(layout, each), each.pod.path))
        for violation in alike:
            yield violation, -key[1]


def _tie_breaks(layout: Layout, violation: Violation) -> tuple[float, ...]:
    """Pods of the most crowded domain and node first, then the smallest, which leaves the most room for the next."""
    pod, demand = violation.pod, violation.pod.template.demand
    return violation.order, -layout.siblings_per_node(pod)[pod.node], demand.scored_cpu, demand.scored_memory


def _refusal(goal: Goal, pod: Pod) -> Refusal | None:
    if (move := goal.view.moves.replaced_by(pod.uid)) and move.steering:  # its move would be left without one
        return Refusal(Reason.LANDING, "it has only just been moved there, and that move has to end first")
    return balancing_refusal(goal.view, goal.strategy.rule, pod)


def _holding(layout: Layout, landing: Landing, pod: Pod) -> Layout:
    """Other nodes' holds stay, since each of these moves is judged again just before it is made."""
    holds = landing.needs_hold and landing.view.policy.settings.hold_nodes
    return layout.holding(layout.held_nodes | {pod.node}) if holds else layout


def _report(goal: Goal, layout: Layout, violations: list[Violation], hold: bool) -> Skipped:
    """Why the least important evictable pod stays, or else why the least important of all may not be evicted."""
    blocked = min(violations, key=lambda each: (bool(_refusal(goal, each.pod)), upstream_order(each.pod)))
    if refusal := _refusal(goal, blocked.pod):
        return skip(blocked, refusal)
    landing = landing_for(goal, blocked)
    return Skipped(blocked, landing.why_not(_holding(layout, landing, blocked.pod) if hold else layout, blocked))


def _cooling(goal: Goal, violations: list[Violation]) -> list[Skipped]:
    """The first pod that `moveCooldown` will let go, since its move may help where no other does."""
    placed = (each for each in violations if cooldown_of(goal.view, goal.strategy.rule, each.pod))
    for violation in sorted(placed, key=lambda each: (each.pod.created, each.pod.path)):
        if (refusal := _refusal(goal, violation.pod)) and refusal.reason is Reason.MOVE_COOLDOWN:
            return [skip(violation, refusal)]
    return []
