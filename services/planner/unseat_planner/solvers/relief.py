"""The solver for Low with steering: for each of the worst nodes, the pod that relieves it most, and its target."""

from collections.abc import Hashable, Iterator

from unseat.scheduling.layout import Layout
from unseat_planner.solvers.balancing import keep_settle_timer, lookahead_factor
from unseat_planner.solvers.base import Attempt, Group, Skipped, lookahead
from unseat_planner.solvers.greedy import first_steered, pick_victims, steering_order
from unseat_planner.solvers.placement import PlacementEvaluator
from unseat_planner.solvers.search import NodeSearch
from unseat_planner.strategies.low import Low
from unseat_planner.view import dependencies
from unseat_planner.view.view import View

_NODES_AT_ONCE, _NODES_WHEN_EXPLAINING = 2, 200


def solve(view: View, strategy: Low, scope: Hashable) -> Iterator[Group | Skipped]:
    """One move each for a few nodes. The next ones are planned as these are made, without waiting for a landing."""
    view.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
    for violation, refusal in strategy.missing_samples(view):
        yield Skipped(violation, refusal, "wait")
    keep_settle_timer(view, cause := strategy.cause(scope))
    if not (names := strategy.source_nodes(view)):
        return
    if strategy.rule.limit_per_node is not None:  # the evictor may be holding back the nodes that were relieved
        names.sort(key=view.sources_of(cause).__contains__)
    evaluator, layout = PlacementEvaluator(view, strategy, scope), view.layout_with_pending()
    search, postponed = NodeSearch(view, names), list[str]()
    nodes_left = most = _NODES_WHEN_EXPLAINING if view.explain else _NODES_AT_ONCE * lookahead_factor(view, cause)
    for name in search:
        attempt = (
            _all_moves(evaluator, strategy, layout, name)
            if view.explain
            else _next_move(evaluator, strategy, layout, name)
        )
        if attempt.layout is None:
            yield from attempt.skipped if search.in_first_batch else ()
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
    """The move of the pod that relieves the node most. Pods that are harder to move are tried only after all others."""
    view = evaluator.view
    violations = strategy.violations_on(view, layout, node)
    violations.sort(key=lambda each: steering_order(evaluator, layout, each))
    if (attempt := first_steered(evaluator, layout, violations)).groups:
        return attempt
    hold = view.policy.settings.hold_nodes and not all(view.can_steer(each.pod) for each in violations)
    attempt = pick_victims(
        evaluator, layout.holding(layout.held_nodes | {node}) if hold else layout, lambda _: violations, 1
    )
    groups = tuple(group._replace(hold=not group.steps[0].steer) for group in attempt.groups)
    return Attempt(groups, attempt.skipped, attempt.layout and attempt.layout.holding(layout.held_nodes))
