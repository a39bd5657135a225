"""The solver for Low with steering: for each of the worst nodes, the pod that relieves it most, and its target."""

from collections.abc import Hashable, Iterator

from unseat.scheduling.layout import Layout
from unseat_planner.solvers.balancing import balancing_refusal, keep_settling
from unseat_planner.solvers.base import Attempt, Group, Skipped, lookahead
from unseat_planner.solvers.greedy import pick_victims
from unseat_planner.solvers.placement import PlacementEvaluator
from unseat_planner.solvers.search import NodeSearch
from unseat_planner.strategies.base import Violation
from unseat_planner.strategies.low import Low
from unseat_planner.view import dependencies
from unseat_planner.view.preference import importance, is_only_ready_pod
from unseat_planner.view.view import View

_NODES_AT_ONCE, _NODES_WHEN_EXPLAINING = 2, 200


def solve(view: View, strategy: Low, scope: Hashable) -> Iterator[Group | Skipped]:
    """One move each for a few nodes. The next ones are planned as these are made, without waiting for a landing."""
    view.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
    for violation, refusal in strategy.missing_samples(view):
        yield Skipped(violation, refusal, "wait")
    keep_settling(view, cause := strategy.cause(scope))
    if not (names := strategy.source_nodes(view)):
        return
    if strategy.rule.limit_per_node is not None:  # the evictor may be holding back the nodes that were relieved
        names.sort(key=view.sources_of(cause).__contains__)
    evaluator, layout = PlacementEvaluator(view, strategy, scope), view.layout_with_pending()
    search, postponed = NodeSearch(view, names), list[str]()
    nodes_left = most = _NODES_WHEN_EXPLAINING if view.explain else _NODES_AT_ONCE
    for name in search:
        attempt = (
            _all_moves(evaluator, strategy, layout, name)
            if view.explain
            else _next_move(evaluator, strategy, layout, name)
        )
        if attempt.layout is None:
            yield from attempt.skipped if search.in_head else ()
        elif not view.explain and view.must_wait(attempt.groups[0].steps[0].violation.pod):
            postponed.append(name)
        else:
            yield from attempt.results
            layout, nodes_left = attempt.layout, nodes_left - 1
            if not nodes_left:
                return
    if nodes_left == most:
        search.save_cursor()
        view.record.blocked = not view.open_moves(cause)
    for name in postponed[:nodes_left]:
        attempt = _next_move(evaluator, strategy, layout, name)
        yield from attempt.results
        layout = attempt.layout or layout


def _all_moves(evaluator: PlacementEvaluator, strategy: Low, layout: Layout, node: str) -> Attempt:
    """As many moves as bring the node down to its target."""
    groups, after = list[Group](), None
    for _ in range(strategy.rule.limit_per_node or lookahead(evaluator.view, strategy)):
        attempt = _next_move(evaluator, strategy, after or layout, node)
        if attempt.layout is None:
            return Attempt(tuple(groups), attempt.skipped, after)
        groups, after = [*groups, *attempt.groups], attempt.layout
    return Attempt(tuple(groups), (), after)


def _next_move(evaluator: PlacementEvaluator, strategy: Low, layout: Layout, node: str) -> Attempt:
    """The move of the first pod that has a target.

    A pod that waits only for our own moves is waited for, since taking smaller ones would cost more evictions.
    """
    view = evaluator.view
    violations = sorted(strategy.violations_on(view, layout, node), key=lambda each: _order(evaluator, layout, each))
    tried: set[Hashable] = set()
    last_resort: list[Violation] = []
    for violation in violations:
        pod = violation.pod
        if (pod.owner_uid, pod.template, pod.claims) in tried or balancing_refusal(view, strategy.rule, pod):
            continue
        if not view.can_steer(pod) or view.is_held_back(pod) or is_only_ready_pod(view, pod):
            last_resort.append(violation)
        elif placement := evaluator.evaluate(layout, violation):
            return Attempt(
                (evaluator.single_move(violation, placement, view.balance_settles_at()),), (), placement.layout
            )
        else:
            tried.add((pod.owner_uid, pod.template, pod.claims))
    hold = view.policy.settings.hold_nodes and not all(view.can_steer(each.pod) for each in last_resort)
    held = layout.holding(layout.held_nodes | {node}) if hold else layout
    reported = [each for each in violations if (each.pod.owner_uid, each.pod.template, each.pod.claims) in tried]
    attempt = pick_victims(evaluator, held, lambda _: last_resort or reported[:1] or violations, 1)
    groups = tuple(group._replace(hold=not group.steps[0].steer) for group in attempt.groups)
    return Attempt(groups, attempt.skipped, attempt.layout and attempt.layout.holding(layout.held_nodes))


def _order(evaluator: PlacementEvaluator, layout: Layout, violation: Violation) -> tuple[object, ...]:
    """Pods that other strategies want moved too, then the least important, the greatest relief, and the smallest."""
    pod, demand = violation.pod, violation.pod.template.demand
    gain = sum(each.max_gain(evaluator.view, layout, pod) for each in evaluator.other_strategies)
    return -gain, importance(pod), violation.order, demand.scored_cpu, demand.scored_memory, pod.name, pod.uid
