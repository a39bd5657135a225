"""Each strategy's excess, in units for people. This is the only part of a simulation that reads the planner's code."""

from typing import NamedTuple

from unseat.cluster.state import Cluster
from unseat.policy.rules import Policy
from unseat_planner.strategies import strategies_for
from unseat_planner.view.protections import protection_of
from unseat_planner.view.view import View

_CENTURY = 100 * 365 * 86400


class Measure(NamedTuple):
    profile: str
    strategy: str
    unit: str
    what: str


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

    def grows_with_age(self, now: float) -> bool:
        """Whether an unprotected pod will be objected to once it is older."""
        today, later = self._view(now), self._view(now + _CENTURY)
        for strategy in (each for each in self._strategies if each.rule.cleans_up):
            known = {each.pod.uid for each in strategy.all_violations(today)}
            coming = (each.pod for each in strategy.all_violations(later) if each.pod.uid not in known)
            if any(not protection_of(later, strategy.rule, pod) for pod in coming):
                return True
        return False
