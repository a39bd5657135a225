"""The solver for LowNodeUtilization: for each of the worst nodes, the pods that relieve it most."""

from collections.abc import Hashable, Iterator

from unseat.model import Pod
from unseat.scheduling.layout import Layout
from unseat_planner.placement.gain import Goal
from unseat_planner.solvers.atomic import is_blocked
from unseat_planner.solvers.balancing import groups_wanted, keep_settle_timer
from unseat_planner.solvers.base import Attempt, Group, Skipped
from unseat_planner.solvers.greedy import pick_victims
from unseat_planner.solvers.search import NodeSearch
from unseat_planner.strategies.low import Low
from unseat_planner.victims.blockers import Blocker, blocker, is_stuck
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
    chosen = _earlier_victims(view)
    for name in search:
        is_held = name in view.cluster.held
        if victim := chosen.get(name):
            if not is_held and blocker(view, victim) is Blocker.OWN_MOVE:  # choosing anew for each move is costly
                postponed.append(name)
                continue
            del view.record.targets[victim.uid]
        if len(postponed) >= nodes_left and not is_held and _must_wait(view, strategy, layout, name):
            continue
        attempt = _relieve(goal, strategy, layout, name)
        if attempt.layout is None:
            yield from attempt.skipped if search.in_first_batch else ()
            continue
        waits = all(is_blocked(view, group) for group in attempt.groups)
        if waits and (not is_held or is_stuck(view, attempt.groups[0].pods[0])):
            postponed.append(name)
            if (step := attempt.groups[0].steps[0]).steer and step.target:
                view.record.targets[step.violation.pod.uid] = step.target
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


def _earlier_victims(view: View) -> dict[str, Pod]:
    """By node, the pod whose steered move was planned earlier and postponed. They stay in the record."""
    pods = filter(None, map(view.cluster.pods.get, view.previous_targets))
    victims = {pod.node: pod for pod in pods if view.layout.stays(pod)}
    view.record.targets.update({pod.uid: view.previous_targets[pod.uid] for pod in victims.values()})
    return victims


def _must_wait(view: View, strategy: Low, layout: Layout, node: str) -> bool:
    """Whether the evictor could not start on the node now. It takes no forecast to tell."""
    return all(blocker(view, each.pod) for each in strategy.violations_on(view, layout, node))


def _relieve(goal: Goal, strategy: Low, layout: Layout, node: str) -> Attempt:
    """The moves that bring the node towards its target."""
    view, lookahead = goal.view, goal.view.effort.balancing_lookahead
    steps = min(lookahead, strategy.rule.limit_per_node or lookahead)
    return pick_victims(goal, layout, lambda each: strategy.violations_on(view, each, node), steps, hold=True)
