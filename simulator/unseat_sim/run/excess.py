"""Each strategy's excess, in units for people. This is the only part of a simulation that reads the planner's code."""

from collections.abc import Container, Iterable, Iterator
from typing import Any, NamedTuple

from unseat.cluster.state import Cluster
from unseat.model import Pod
from unseat.policy.rules import Policy
from unseat_planner.strategies import strategies_for
from unseat_planner.strategies.base import Strategy, Violation
from unseat_planner.strategies.consolidate import Consolidate
from unseat_planner.strategies.high import High
from unseat_planner.strategies.low import Low
from unseat_planner.view.protections import protection_of
from unseat_planner.view.view import View

_CENTURY = 100 * 365 * 86400


class Measure(NamedTuple):
    profile: str
    strategy: str
    unit: str
    what: str


class Leftover(NamedTuple):
    """A pod that counts towards a strategy's excess."""

    strategy: str
    pod: Pod
    detail: str
    idle_because: str = ""  # why the strategy's thresholds let it move no pod at all


class Gauge:
    def __init__(self, policy: Policy, cluster: Cluster) -> None:
        self._policy, self._cluster, self._strategies = policy, cluster, strategies_for(policy)

    def _view(self, now: float) -> View:
        return View(self._policy, self._cluster, {}, {}, now)

    def read(self, now: float) -> dict[Measure, float]:
        view = self._view(now)
        return {
            Measure(strategy.rule.profile, strategy.rule.strategy, unit, strategy.excess_label): amount
            for strategy in self._strategies
            for unit, amount in strategy.excess(view).items()
        }

    def leftovers(self, now: float, except_of: Container[tuple[str, str]]) -> Iterator[Leftover]:
        """`except_of` has the profile and the name of each strategy to leave out."""
        view = self._view(now)
        for strategy in self._strategies:
            rule = strategy.rule
            if (rule.profile, rule.strategy) not in except_of and any(strategy.excess(view).values()):
                yield from sorted(_leftovers(view, strategy), key=lambda each: each.pod.path)

    def grows_with_age(self, now: float) -> bool:
        """Whether an unprotected pod will be objected to once it is older."""
        today, later = self._view(now), self._view(now + _CENTURY)
        for strategy in (each for each in self._strategies if each.rule.cleans_up):
            known = {each.pod.uid for each in strategy.all_violations(today)}
            coming = (each.pod for each in strategy.all_violations(later) if each.pod.uid not in known)
            if any(not protection_of(later, strategy.rule, pod) for pod in coming):
                return True
        return False


def _leftovers(view: View, strategy: Strategy[Any]) -> Iterable[Leftover]:
    name, layout, idle_because = strategy.rule.strategy, view.layout, ""
    violations: Iterable[Violation]
    if strategy.rule.makes_room:
        refused = (pod for pod in view.cluster.on_node[""] if pod.unschedulable)
        return (Leftover(name, pod, "the scheduler has found no node for it") for pod in refused)
    if isinstance(strategy, Low):
        # Any of a node's pods would do, so the one that relieves it most stands for the node.
        on_nodes = (strategy.violations_on(view, layout, node) for node in strategy.usage(view).over)
        violations = (min(found, key=lambda each: (each.order, each.pod.path)) for found in on_nodes if found)
        if not strategy.source_nodes(view):
            idle_because = f"{_at_most(strategy.args.number_of_nodes)} under the thresholds, so none is given pods"
    elif isinstance(strategy, High):
        under = strategy.usage(view).under
        violations = (each for node in under for each in strategy.violations_on(view, layout, node))
        if len(under) <= strategy.args.number_of_nodes:
            idle_because = f"{_at_most(strategy.args.number_of_nodes)} underused"
    elif isinstance(strategy, Consolidate):
        surplus = strategy.nodes_to_empty(view, side_by_side=False)
        violations = (each for node in surplus for each in strategy.violations_on(view, layout, node))
    else:
        violations = strategy.all_violations(view)
    return (Leftover(name, each.pod, each.detail, idle_because) for each in violations)


def _at_most(number_of_nodes: int) -> str:
    return f"no more nodes than numberOfNodes ({number_of_nodes}) are" if number_of_nodes > 0 else "no node is"
