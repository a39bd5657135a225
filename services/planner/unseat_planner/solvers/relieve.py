"""The solver for LowNodeUtilization: for each of the worst nodes, the pods that relieve it most."""

from collections.abc import Hashable, Iterator

from unseat.scheduling.layout import Layout
from unseat_planner.placement.gain import Goal
from unseat_planner.solvers.atomic import is_blocked
from unseat_planner.solvers.balancing import groups_wanted, keep_settle_timer
from unseat_planner.solvers.base import Attempt, Group, Skipped
from unseat_planner.solvers.greedy import pick_victims
from unseat_planner.solvers.search import NodeSearch
from unseat_planner.strategies.low import Low
from unseat_planner.victims.blockers import blocker, is_stuck
from unseat_planner.view import dependencies
from unseat_planner.view.forecasts import layout_with_pending
from unseat_planner.view.history import sources_of
from unseat_planner.view.view import View


def solve(view: View, strategy: Low, scope: Hashable) -> Iterator[Group | Skipped]:
    """The next moves from a few nodes. Those that the evictor can start on now get the free room first."""
    view.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
    for violation, refusal in strategy.missing_samples(view):
        yield Skipped(violation, refusal, "wait")
    cause = strategy.cause(scope)
    keep_settle_timer(view, cause)
    if not (names := _sources(view, strategy, scope)):
        return
    goal, layout = Goal(view, strategy, scope), layout_with_pending(view)
    search, postponed = NodeSearch(view, names), list[str]()
    nodes_left = wanted = groups_wanted(view, cause)
    for name in search:
        is_held = name in view.cluster.held
        if len(postponed) >= nodes_left and not is_held and _must_wait(view, strategy, layout, name):
            continue
        attempt = _relieve(goal, strategy, layout, name)
        if attempt.layout is None:
            yield from attempt.skipped if search.in_first_batch else ()
            continue
        waits = all(is_blocked(view, group) for group in attempt.groups)
        if waits and (not is_held or is_stuck(view, attempt.groups[0].pods[0])):
            postponed.append(name)
            continue
        yield from attempt.results
        layout, nodes_left = attempt.layout, nodes_left - (not waits)
        if not nodes_left:
            return
    if nodes_left == wanted:
        search.save_cursor()
    for name in postponed[:nodes_left]:  # the evictor reports why these wait
        attempt = _relieve(goal, strategy, layout, name)
        yield from attempt.results
        layout = attempt.layout or layout


def _sources(view: View, strategy: Low, scope: Hashable) -> list[str]:
    """The overloaded nodes, the worst first, after those that are held already."""
    names = strategy.source_nodes(view)
    if strategy.rule.limit_per_node is not None:  # the evictor may be holding back the nodes that were relieved
        names.sort(key=sources_of(view, strategy.cause(scope)).__contains__)
    if held := view.cluster.held:
        names.sort(key=lambda name: name not in held)
    return names


def _must_wait(view: View, strategy: Low, layout: Layout, node: str) -> bool:
    """Whether the evictor could not start on the node now. It takes no forecast to tell."""
    return all(blocker(view, each.pod) for each in strategy.violations_on(view, layout, node))


def _relieve(goal: Goal, strategy: Low, layout: Layout, node: str) -> Attempt:
    """The moves that bring the node towards its target."""
    view, lookahead = goal.view, goal.view.effort.balancing_lookahead
    steps = min(lookahead, strategy.rule.limit_per_node or lookahead)
    return pick_victims(goal, layout, lambda each: strategy.violations_on(view, each, node), steps, hold=True)
