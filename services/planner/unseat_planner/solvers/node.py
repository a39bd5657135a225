"""The solver for Low and High without steering: it relieves overloaded nodes, or empties underused ones."""

from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from unseat.scheduling.layout import Layout
from unseat_planner.placement.gain import Goal
from unseat_planner.solvers.atomic import denial, is_blocked, move_all
from unseat_planner.solvers.balancing import keep_settle_timer
from unseat_planner.solvers.base import Attempt, Group, Skipped
from unseat_planner.solvers.search import NodeSearch
from unseat_planner.strategies.utilization import UtilizationStrategy
from unseat_planner.victims.blockers import blocker, is_stuck
from unseat_planner.view import dependencies
from unseat_planner.view.view import View


def solve(view: View, strategy: UtilizationStrategy[Any], scope: Hashable) -> Iterator[Group | Skipped]:
    """Plans a few of the strategy's source nodes. Those that the evictor can start on now get the free room first."""
    view.depend_on(dependencies.POD_PLACEMENT)
    for violation, refusal in strategy.missing_samples(view):
        yield Skipped(violation, refusal, "wait")
    keep_settle_timer(view, strategy.cause(scope))
    if not (names := strategy.source_nodes(view)):
        return
    for name in names if strategy.empties_nodes else ():
        view.settles_at(name, 0)  # a node must also have been underused for long enough
    begun, layout = view.sources_of(strategy.cause(scope)), view.layout_with_pending()
    # What was begun is finished first, unless the strategy's limit for each node makes the nodes alternate.
    alternate = strategy.rule.limit_per_node is not None
    names.sort(key=lambda name: (name not in layout.held_nodes, (name in begun) == alternate))
    committed = view.cluster.held | (begun if strategy.empties_nodes else set())
    planner = _NodePlanner(view, strategy, Goal(view, strategy, scope))
    refused = {name: until for name in names if (until := planner.refused_until(name))}
    search, postponed = NodeSearch(view, [name for name in names if name not in refused]), list[str]()
    nodes_left = most = 2 * view.effort.ready_groups
    for name in search:
        if len(postponed) >= nodes_left and name not in committed and planner.must_wait(layout, name):
            continue
        attempt = planner.attempt(layout, name)
        if attempt.layout is None:
            yield from attempt.skipped if search.in_first_batch else ()
            continue
        waits = all(is_blocked(view, group) for group in attempt.groups)
        if waits and (name not in committed or is_stuck(view, attempt.groups[0].steps[0].violation.pod)):
            postponed.append(name)
        else:
            yield from planner.accept(attempt, layout, name)
            layout, nodes_left = attempt.layout, nodes_left - (not waits)
            if not nodes_left:
                return
    if nodes_left == most:
        search.save_cursor()
        view.record.blocked = True
        postponed += sorted(refused, key=refused.__getitem__)  # only while no other node can be emptied
    for name in postponed[:nodes_left]:
        attempt = planner.attempt(layout, name)
        yield from planner.accept(attempt, layout, name) if attempt.layout else attempt.skipped
        layout = attempt.layout or layout


@dataclass(frozen=True)
class _NodePlanner:
    """Plans the moves from one node."""

    view: View
    strategy: UtilizationStrategy[Any]
    evaluator: Goal

    def refused_until(self, node: str) -> float:
        """Until when the node is not worth emptying, because the eviction of one of its pods failed. Otherwise 0."""
        view = self.view
        if not (self.strategy.empties_nodes and view.refused):
            return 0
        return max(map(view.refused_until, view.layout.staying_on(node)), default=0)

    def must_wait(self, layout: Layout, node: str) -> bool:
        """Whether the evictor could not start on the node now. It takes no forecast to tell."""
        waits = (blocker(self.view, each.pod) for each in self.strategy.violations_on(self.view, layout, node))
        return any(waits) if self.strategy.empties_nodes else all(waits)

    def attempt(self, layout: Layout, node: str) -> Attempt:
        """The moves that empty the node, or that bring it towards its target."""
        view, strategy = self.view, self.strategy
        if strategy.empties_nodes:
            violations = strategy.violations_on(view, layout, node)
            if not violations:
                return Attempt()
            if refusal := strategy.node_refusal(view.cluster.nodes[node]) or denial(view, node):
                return Attempt(skipped=(Skipped(min(violations, key=lambda each: each.pod.path), refusal),))
            return move_all(self.evaluator, layout, violations)
        raise NotImplementedError

    def accept(self, attempt: Attempt, layout: Layout, node: str) -> tuple[Group | Skipped, ...]:
        """The attempt's final results. A node is queued if it can be emptied only after earlier ones."""
        if not self.strategy.empties_nodes:
            return attempt.results
        view, start = self.view, self.view.layout_with_pending()
        alone = attempt if layout is start else self.attempt(start, node)
        settles_at = max(view.balance_settles_at(), view.settles_at(node, view.policy.settings.balance_settle))
        (group,) = alone.groups or attempt.groups
        return (group._replace(settles_at=settles_at, queued=not alone.groups),)
