"""Decides which nodes are emptied next.

Nodes are emptied from the front of the strategy's order. Steered pods go to nodes that stay, and then to nodes from the
back of that order, until the two ends meet. So only the next few groups have to be planned at any time.
"""

from collections.abc import Collection, Hashable
from itertools import chain, combinations, islice
from typing import Any

from unseat.model import Pod
from unseat.rules.limits import exceeds_limits
from unseat.rules.occupancy import pods_to_move
from unseat_planner.placement.choice import usual_landing
from unseat_planner.placement.gain import Goal
from unseat_planner.solvers.balancing import balancing_refusal, groups_wanted, keep_settle_timer
from unseat_planner.solvers.base import Group, Skipped
from unseat_planner.solvers.pack import next_nodes
from unseat_planner.solvers.pack.packer import Packer, is_lasting
from unseat_planner.solvers.pack.survey import continue_survey, note_failed, pass_over
from unseat_planner.solvers.search import NodeSearch, within_budget
from unseat_planner.strategies.packing import PackingStrategy
from unseat_planner.victims.blockers import blocker, is_held_back
from unseat_planner.view import dependencies
from unseat_planner.view.history import has_terminating_victim, open_moves, sources_of
from unseat_planner.view.view import View

_MOST_BUSY = 10  # nodes that wait for our own moves; looking further would leave many nodes half emptied
_MOST_REPORTED = 60  # as many as one search of nodes gets through
_LAST_NODES = 8  # so few have 256 subsets, which can all be tried
_UNUSABLE = 0.01  # the share of a packed node that stays free, since pods never fill it exactly

Results = list[Group | Skipped]


def solve(view: View, strategy: PackingStrategy[Any], scope: Hashable) -> Results:
    """The groups that have begun, and new ones until a few can go at once."""
    view.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
    keep_settle_timer(view, strategy.cause(scope))
    hints, is_idle = view.policy.settings.scale_in_hints, strategy.has_nothing_to_empty(view)
    if is_idle and not hints:
        return []
    side_by_side = usual_landing(view).side_by_side
    pool = _Pool(view, strategy, scope, side_by_side)
    if strategy.needs_stuck_nodes or hints:
        continue_survey(view, strategy, pool.is_protected, pool.is_moving)
    if hints:
        next_nodes.update(view, strategy)
    if is_idle:
        return []
    names = strategy.nodes_to_empty(view, side_by_side)
    # A node must have been underused for long enough.
    view.keep_timers(names if names or strategy.needs_stuck_nodes else strategy.cost_of_emptying(view).values)
    continued, new = pool.continue_begun(), pool.begin_more(names)
    if strategy.needs_stuck_nodes:
        new += pool.report_failed() + pool.begin_others(names) + pool.report_staying()
    # Side by side, a new group is served first: once it has begun, it is no longer planned anew at every evaluation.
    return new + continued if side_by_side else continued + new


class _Pool:
    """One evaluation."""

    def __init__(self, view: View, strategy: PackingStrategy[Any], scope: Hashable, side_by_side: bool) -> None:
        self._view, self._strategy, self._side_by_side = view, strategy, side_by_side
        self._packer = Packer(Goal(view, strategy, scope), strategy, side_by_side)
        cause = strategy.cause(scope)
        begun = sources_of(view, cause) & strategy.cost_of_emptying(view).values.keys()
        self._begun = {name for name in begun if not self._refused_until(name)}
        self.is_moving = bool(open_moves(view, cause) or has_terminating_victim(view, cause))
        self._enough_work = view.work + 2 * view.effort.node_search_work
        self._wanted = groups_wanted(view, cause)
        self._ready = 0  # groups that the evictor could serve now
        self._busy = 0  # nodes whose pods wait for our own moves

    @property
    def _wants_more(self) -> bool:
        return self._ready < self._wanted and self._busy < _MOST_BUSY

    def continue_begun(self) -> Results:
        """Revises the groups of the nodes that are partly emptied."""
        view, results = self._view, Results()
        self._packer.sources.update(self._begun)
        timers = {node: ("begun", node) for node in self._begun}
        view.keep_timers(timers.values())
        # The oldest is first, or later nodes that share a budget with it could keep it waiting for ever.
        for node in sorted(self._begun, key=lambda node: (view.first_seen(timers[node]), node)):
            attempt = self._packer.empty(node, begun=True)
            results += attempt.results
            for group in attempt.groups:
                pods = [step.violation.pod for step in group.steps if not step.queued]
                if not all(blocker(view, pod) for pod in pods):
                    self._ready += 1
                elif not all(is_held_back(view, pod) for pod in pods):
                    self._busy += 1
        return results

    def begin_more(self, names: list[str]) -> Results:
        """The groups of the first of these nodes that can start now. If none can, those of a few that have to wait."""
        if not self._wants_more:
            return []
        view, packer, results, postponed = self._view, self._packer, Results(), list[str]()
        packer.candidates = self._candidates(names)
        search = NodeSearch(view, packer.candidates)
        for name in search:
            if name in packer.filled:
                continue
            if self._must_wait(name):
                postponed.append(name)
            elif (attempt := packer.empty(name)).groups or search.in_first_batch:
                self._ready += len(attempt.groups)
                results += attempt.results
            if not self._wants_more:
                break
        if not self._ready:
            search.save_cursor()
        if not self._ready or view.effort.reports_all:
            results += self._plan_waiting(postponed)
        return results

    def begin_others(self, tried: Collection[str]) -> Results:
        """Since the nodes that failed stay, others may go that were thought to be needed."""
        view, strategy, results, tried = self._view, self._strategy, Results(), set(tried)
        if self.is_moving:
            pass_over(strategy, self._packer.failed)
        while not self.is_moving and (failed := self._packer.failed.keys() - strategy.survey.stuck):
            note_failed(view, strategy, {name: self._packer.failed[name] for name in sorted(failed)})
            self._packer.stuck_victims.clear()  # other nodes stay now, and may take them
            names = strategy.nodes_to_empty(view, self._side_by_side)
            view.keep_timers(names)
            if view.work >= self._enough_work:
                view.requeue_at(view.now + 1)
                break
            results += self.begin_more([name for name in names if name not in tried])
            tried.update(names)
        view.keep_timers(strategy.survey.failed)
        return results

    def report_failed(self) -> Results:
        """Repeats what earlier evaluations found about the first nodes that failed, while its pod is there."""
        reports = islice(self._strategy.survey.failed.items(), _MOST_REPORTED)
        layout, pods = self._view.layout, self._view.cluster.pods
        return [
            Skipped(violation, refusal)
            for name, (violation, refusal) in reports
            if name not in self._begun and (pod := pods.get(violation.pod.uid)) and layout.stays(pod)
        ]

    def is_protected(self, node: str, pods: list[Pod]) -> bool:
        """Whether the node stays for a reason of its own, or for one of these pods, wherever they would go."""
        view, strategy = self._view, self._strategy
        if node in self._begun or not (pods := list(filter(view.layout.stays, pods))):
            return False
        refusals = chain(
            [strategy.node_refusal(view, view.cluster.nodes[node])],
            (balancing_refusal(view, strategy.rule, pod) for pod in pods),
        )
        if any(refusal and is_lasting(refusal) for refusal in refusals):
            return True
        # A budget or a workload may only be catching up with our own moves.
        judged = not self.is_moving or node in strategy.survey.protected
        if judged and any(is_held_back(view, pod) for pod in pods):
            return True
        return exceeds_limits(view.policy, pods_to_move(view.cluster, node))

    def report_staying(self) -> Results:
        """What keeps the nodes that would be most worth emptying, unless there is work to do."""
        view, strategy, packer, results = self._view, self._strategy, self._packer, Results()
        if (self._ready or self.is_moving) and not view.effort.reports_all:
            return []
        staying, held_back = (strategy.survey.protected | strategy.kept_nodes(view)) - strategy.survey.failed.keys(), []
        names = (name for _, name in strategy.cost_of_emptying(view).ordered() if name in staying)
        for name in within_budget(view, list(strategy.could_spare(view, names)) if staying else []):
            if packer.violations(name) and (refused := packer.refusal(name) or packer.minimum_refusal(name)):
                results += refused.results
            elif name in strategy.survey.protected:
                held_back.append(name)
        return results + self._plan_waiting(held_back)

    def _plan_waiting(self, nodes: list[str]) -> Results:
        """A few groups that cannot start now. The evictor reports why, and in the end asks for a refused pod again."""
        results, groups_left = Results(), self._view.effort.ready_groups
        for name in within_budget(self._view, sorted(nodes, key=self._refused_until)):
            if name not in self._packer.filled:
                attempt = self._packer.empty(name)
                results += attempt.results
                groups_left -= len(attempt.groups)
            if not groups_left:
                break
        return results

    def _candidates(self, names: list[str]) -> list[str]:
        """The nodes that may be begun, in order."""
        passed = self._packer.filled | self._begun | self._strategy.survey.passed_over
        names = [name for name in names if name not in passed]
        if self._side_by_side and 1 < len(names) <= _LAST_NODES:
            names = self._best_subset_first(names)
        if held := self._view.cluster.held:  # the evictor has held these, and is about to begin on them
            names.sort(key=lambda name: name not in held)
        return names

    def _best_subset_first(self, names: list[str]) -> list[str]:
        """Puts first those of the last few nodes that are worth most together, and that the free cpu can replace."""
        view, packer, nodes = self._view, self._packer, self._view.cluster.nodes
        receivers = {*self._strategy.staying_nodes(view), *packer.filled, *names} & nodes.keys()
        usable = {name: round(nodes[name].allocatable.get("cpu", 0) * (1 - _UNUSABLE)) for name in receivers}
        spare = sum(max(0, usable[name] - packer.layout.usage(name).requests.get("cpu", 0)) for name in receivers)
        worth = {name: self._strategy.worth(view, nodes[name]) for name in names}
        subsets = (subset for size in range(len(names)) for subset in combinations(names, size))
        possible = (subset for subset in subsets if sum(usable[name] for name in subset) <= spare)
        best = max(possible, key=lambda subset: sum(worth[name] for name in subset))
        return [*best, *(name for name in names if name not in best)]

    def _must_wait(self, node: str) -> bool:
        """Whether the evictor could not start on the node now. It takes no landing to tell."""
        view, pods = self._view, [each.pod for each in self._packer.violations(node)]
        if not pods or self._packer.refusal(node):
            return False
        settled = view.settles_at(node, view.policy.settings.balance_settle)
        if not view.has_reached(settled) or exceeds_limits(view.policy, pods):
            return True
        waiting = [pod for pod in pods if blocker(view, pod)]
        if waiting and not any(is_held_back(view, pod) for pod in waiting):
            self._busy += 1
        return bool(waiting)

    def _refused_until(self, node: str) -> float:
        """Until when the node is not worth emptying, because the eviction of one of its pods failed. Otherwise 0."""
        view = self._view
        return max(map(view.refused_until, view.layout.staying_on(node)), default=0) if view.refused else 0
