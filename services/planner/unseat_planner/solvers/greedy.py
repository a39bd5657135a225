"""The solver for strategies under which any of several pods would do: duplicates and topology spread."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable
from typing import Any

from unseat.model import Pod
from unseat.reasons import Reason, Refusal
from unseat.scheduling.fit import volumes_of
from unseat.scheduling.layout import Layout
from unseat_planner.solvers.balancing import balancing_refusal
from unseat_planner.solvers.base import QUEUED, Attempt, Group, Skipped, lookahead
from unseat_planner.solvers.placement import Placement, PlacementEvaluator
from unseat_planner.strategies.base import Strategy, Violation
from unseat_planner.view.preference import importance, is_only_ready_pod, obstacles, upstream_order
from unseat_planner.view.view import View

_TRIES_PER_KIND = 8
# Each step ranks all the pods in violation, so the plan for a very large workload looks less far ahead.
_MOST_PODS_RANKED, _FEWEST_STEPS = 100_000, 3
_NEGLIGIBLE_GAIN = 0.1  # where the scheduler samples nodes, hardly any landing is certain


def solve(view: View, strategy: Strategy[Any], scope: Hashable) -> Iterable[Group | Skipped]:
    """Evicts only as many pods as lower the scope's excess."""
    if any(move.cause == strategy.cause(scope) for move in view.moves.values()):
        view.balance_settles_at()  # keeps the timer running between paced moves
    violations = strategy.violations(view, view.layout, scope)
    if view.parked:
        first = min(violations, key=lambda each: (each.order, upstream_order(each.pod)), default=None)
        if first:
            view.balance_settles_at()
        return [Skipped(first, QUEUED, "wait")] if first else ()
    if not (first := next(violations, None)):
        return ()
    evaluator, start = PlacementEvaluator(view, strategy, scope), view.layout_with_pending()
    if not view.explain and view.steering_works():
        found = [first, *violations] if start is view.layout else strategy.violations(view, start, scope)
        ordered = sorted(found, key=lambda each: steering_order(evaluator, start, each))
        # A steered move needs no landing, so the next is planned as soon as this one is made.
        if (attempt := first_steered(evaluator, start, ordered)).groups:
            return attempt.groups
    steps = lookahead(view, strategy)
    return pick_victims(evaluator, start, lambda layout: strategy.violations(view, layout, scope), steps).results


def first_steered(evaluator: PlacementEvaluator, layout: Layout, violations: list[Violation]) -> Attempt:
    """The move of the first pod that is easy to spare and has a target. It looks at no more pods than it must.

    A pod that waits only for our own moves is waited for, since taking others would cost more evictions.
    """
    view, tried = evaluator.view, set[Hashable]()
    for violation in violations:
        pod = violation.pod
        kind = (pod.owner_uid, pod.template, pod.claims, violation.rank)
        if kind in tried or not view.can_steer(pod) or _refusal(evaluator, pod):
            continue
        is_last = is_only_ready_pod(view, pod) and not (view.at_max_unavailable(pod) or view.surges(pod))
        if not (is_last or view.is_held_back(pod)):
            if placement := evaluator.evaluate(layout, violation):
                group = evaluator.single_move(violation, placement, view.balance_settles_at())
                return Attempt((group,), (), placement.layout)
            tried.add(kind)
    return Attempt()


def steering_order(evaluator: PlacementEvaluator, layout: Layout, violation: Violation) -> tuple[object, ...]:
    """Pods that other strategies want moved too come first, then the least important, then those that help most."""
    pod = violation.pod
    gain = sum(each.max_gain(evaluator.view, layout, pod) for each in evaluator.other_strategies)
    size = pod.template.demand.scored_cpu, pod.template.demand.scored_memory
    return violation.rank, -gain, importance(pod), violation.order, size, pod.name, pod.uid


def pick_victims(
    evaluator: PlacementEvaluator, layout: Layout, violations_in: Callable[[Layout], Iterable[Violation]], steps: int
) -> Attempt:
    """Picks up to `steps` victims greedily, booking each move before the next. If stuck, reports one blocked pod."""
    view, groups, after = evaluator.view, list[Group](), None
    ranked, refusal_of = 0, dict[str, Refusal | None]()  # by UID; no step changes these
    while len(groups) < steps and (ranked < _MOST_PODS_RANKED or len(groups) < _FEWEST_STEPS):
        if not (violations := sorted(violations_in(layout), key=lambda each: upstream_order(each.pod))):
            break
        ranked += len(violations)
        for each in violations:
            if each.pod.uid not in refusal_of:
                refusal_of[each.pod.uid] = _refusal(evaluator, each.pod)
        evictable = [each for each in violations if not refusal_of[each.pod.uid]]
        if not (best := _best(evaluator, layout, evictable)):
            blocked = (evictable or violations)[0]
            refusal = refusal_of[blocked.pod.uid] or evaluator.explain(layout, blocked)
            return Attempt(tuple(groups), (Skipped(blocked, refusal),), after)
        violation, placement = best
        if groups and view.is_stuck(violation.pod):
            break  # it books no room until it is the only choice
        groups.append(evaluator.single_move(violation, placement, view.balance_settles_at()))
        layout = after = placement.layout
        if placement.target is None:
            break
    return Attempt(tuple(groups), (), after)


def _refusal(evaluator: PlacementEvaluator, pod: Pod) -> Refusal | None:
    if pod.uid in evaluator.view.steered_replacements:  # its move would be left without one
        return Refusal(Reason.LANDING, "it has only just been moved there, and that move has to end first")
    return balancing_refusal(evaluator.view, evaluator.strategy.rule, pod)


def _best(
    evaluator: PlacementEvaluator, layout: Layout, violations: list[Violation]
) -> tuple[Violation, Placement] | None:
    """Of the pods whose eviction is least disruptive, the one whose move helps most."""
    view = evaluator.view
    candidates = [
        (
            (obstacles(view, layout, each.pod), each.rank, is_only_ready_pod(view, each.pod)),
            sum(strategy.max_gain(view, layout, each.pod) for strategy in evaluator.strategy.all_strategies),
            each,
        )
        for each in violations
    ]
    candidates.sort(key=lambda each: (each[0], -each[1], importance(each[2].pod), *_fit_order(layout, each[2])))
    best, best_cost = None, None
    tried: set[Hashable] = set()
    tries: Counter[Hashable] = Counter()
    for cost, max_gain, violation in candidates:
        if best and (cost != best_cost or max_gain - _NEGLIGIBLE_GAIN <= best[1].gain):
            break
        pod = violation.pod
        # Like pods on one node have the same forecast, and a few nodes are a fair sample of the rest.
        volumes, order = volumes_of(view.cluster, pod), _fit_order(layout, violation)
        kind = (pod.owner_uid, pod.template, volumes, order, violation.rank, max_gain)
        if (kind, pod.node) in tried or tries[kind] == _TRIES_PER_KIND:
            continue
        tried.add((kind, pod.node))
        tries[kind] += 1
        placement = evaluator.evaluate(layout, violation)
        if placement and (not best or placement.gain > best[1].gain):
            best, best_cost = (violation, placement), cost
    return best


def _fit_order(layout: Layout, violation: Violation) -> tuple[float, ...]:
    """Pods of the most crowded domain and node first, then the smallest, which leaves the most room for the next."""
    pod, demand = violation.pod, violation.pod.template.demand
    return violation.order, -layout.siblings_per_node(pod)[pod.node], demand.scored_cpu, demand.scored_memory
