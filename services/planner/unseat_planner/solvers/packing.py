"""The solver for High with steering: it empties the nodes that free the most capacity for the fewest moves.

Underused nodes are ordered by their pods per core. Nodes are emptied from the front of that order, and the nodes that
take their pods come from the back, until the two ends meet. So only the next few groups have to be planned at any time.
A group that has begun keeps its targets, and a node that has taken pods is not emptied while those moves are recent.
"""

from collections.abc import Hashable, Iterator
from itertools import combinations

from unseat_planner.solvers.atomic import exceeds_limits
from unseat_planner.solvers.balancing import groups_wanted, keep_settle_timer
from unseat_planner.solvers.base import Group, Skipped
from unseat_planner.solvers.bin_packing import Packer
from unseat_planner.solvers.search import NodeSearch
from unseat_planner.strategies.high import High
from unseat_planner.victims.blockers import blocker, is_held_back
from unseat_planner.view import dependencies
from unseat_planner.view.view import View

_MOST_BUSY = 10  # nodes that are passed over, or stay half emptied, because their pods wait for our own moves
_LAST_NODES = 8
_UNUSABLE = 0.01  # the share of a packed node that is expected to stay free


def solve(view: View, strategy: High, scope: Hashable) -> Iterator[Group | Skipped]:
    """The groups that have begun, and new ones until a few can go at once."""
    view.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
    keep_settle_timer(view, cause := strategy.cause(scope))
    costs = strategy.cost_of_emptying(view)
    view.keep_timers(costs.values)  # a node must also have been underused for long enough
    packer, pool = Packer(view, strategy, scope), _Pool(view, strategy, groups_wanted(view, cause))
    begun = sorted(name for name in view.sources_of(cause) & costs.values.keys() if not pool.has_refused_pod(name))
    packer.sources.update(begun)
    for name in begun:
        pool.continue_with(packer, name)
    continued, pool.results = pool.results, []
    if pool.wants_more and len(strategy.usage(view).under) > strategy.args.number_of_nodes:
        passed = packer.filled.union(begun)
        pool.extend(packer, [name for _, name in costs.ordered() if name not in passed])
        view.record.blocked = not (pool.ready or view.open_moves(cause))
    # A new group is served first. Once it has begun, it is no longer planned anew at every evaluation.
    yield from (*pool.results, *continued)


class _Pool:
    """Decides which nodes are emptied next."""

    def __init__(self, view: View, strategy: High, wanted: int) -> None:
        self._view, self._strategy = view, strategy
        self._wanted = wanted
        self.results: list[Group | Skipped] = []
        self.ready = self._busy = 0

    @property
    def wants_more(self) -> bool:
        return self.ready < self._wanted and self._busy < _MOST_BUSY

    def has_refused_pod(self, node: str) -> bool:
        view = self._view
        return bool(view.refused) and any(map(view.refused_until, view.layout.staying_on(node)))

    def continue_with(self, packer: Packer, node: str) -> None:
        """Revises the group of a node that is partly emptied."""
        attempt, view = packer.empty(node, begun=True), self._view
        self.results += attempt.results
        for group in attempt.groups:
            pods = [step.violation.pod for step in group.steps if not step.queued]
            if not all(blocker(view, pod) for pod in pods):
                self.ready += 1
            elif not all(is_held_back(view, pod) for pod in pods):
                self._busy += 1

    def extend(self, packer: Packer, names: list[str]) -> None:
        """Adds groups for the first of these nodes that can start now."""
        view, postponed = self._view, list[str]()
        packer.reserve = names = self._best_last(packer, names) if 1 < len(names) <= _LAST_NODES else names
        search = NodeSearch(view, names)
        for name in search:
            if name in packer.filled:
                continue
            if not view.effort.reports_all and self._must_wait(packer, name):
                postponed.append(name)
            else:
                attempt = packer.empty(name)
                self.ready += len(attempt.groups)
                self.results += attempt.results if attempt.groups or search.in_first_batch else ()
            if not self.wants_more:
                break
        if not self.ready:
            search.save_cursor()
            # The evictor reports why these wait, and in the end asks for a refused pod again.
            for name in sorted(postponed, key=self.has_refused_pod)[: view.effort.ready_groups]:
                self.results += () if name in packer.filled else packer.empty(name).results

    def _must_wait(self, packer: Packer, node: str) -> bool:
        """Whether the evictor could not start on the node now. It takes no target to tell."""
        view, pods = self._view, [each.pod for each in packer.violations(node)]
        if not pods or packer.refusal(node):
            return False
        settled = view.settles_at(node, view.policy.settings.balance_settle)
        if not view.has_reached(settled) or exceeds_limits(view, pods):
            return True
        waiting = [pod for pod in pods if blocker(view, pod)]
        self._busy += bool(waiting) and not any(is_held_back(view, pod) for pod in waiting)
        return bool(waiting)

    def _best_last(self, packer: Packer, names: list[str]) -> list[str]:
        """Puts first those of the last few nodes that together use up the free room best."""
        nodes = self._view.cluster.nodes
        receivers = {*self._strategy.staying_nodes(self._view).values, *packer.filled, *names} & nodes.keys()
        usable = {name: nodes[name].allocatable.get("cpu", 0) * (1 - _UNUSABLE) for name in receivers}
        spare = sum(
            max(0, round(usable[name]) - packer.layout.usage(name).requests.get("cpu", 0)) for name in receivers
        )
        choices = (chosen for count in range(len(names)) for chosen in combinations(names, count))
        freed = ((round(sum(usable[name] for name in chosen)), chosen) for chosen in choices)
        best = max((each for each in freed if each[0] <= spare), key=lambda each: each[0])[1]
        return [*best, *(name for name in names if name not in best)]
