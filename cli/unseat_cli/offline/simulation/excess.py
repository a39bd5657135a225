"""Each strategy's excess, in units for people. This is the only part of a simulation that reads the planner's code."""

from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

from unseat.cluster.state import Cluster
from unseat.model import METRIC_RESOURCE, Pod
from unseat.policy.rules import Policy
from unseat_planner.strategies import strategies_for
from unseat_planner.strategies.base import Strategy
from unseat_planner.strategies.duplicates import AdmittingNodes, Duplicates, even_share
from unseat_planner.strategies.failed import Failed
from unseat_planner.strategies.high import High
from unseat_planner.strategies.lifetime import Lifetime
from unseat_planner.strategies.low import Low
from unseat_planner.strategies.make_room import MakeRoom
from unseat_planner.strategies.spread import TopologySpread
from unseat_planner.view.view import View

_PODS_THAT_ARE = {
    "RemovePodsViolatingNodeTaints": "on tainted nodes",
    "RemovePodsViolatingNodeAffinity": "on the wrong node",
    "RemovePodsViolatingInterPodAntiAffinity": "in conflict",
    "RemovePodsViolatingTopologySpreadConstraint": "beyond maxSkew",
    "RemovePodsHavingTooManyRestarts": "restarting often",
    "RemoveDuplicates": "above the even share",
    "RemoveFailedPods": "that have failed",
    "PodLifeTime": "past their lifetime",
    "HighNodeUtilization": "on underused nodes",
    "MakeRoomForPendingPods": "without a node",
}
_UNITS = {"cpu": ("cores", 1000), "memory": ("GiB", 2**30), METRIC_RESOURCE: ("percentage points", 1)}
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
        view, found = self._view(now), dict[Measure, float]()
        for strategy in self._strategies:
            profile, name = strategy.rule.profile, strategy.rule.strategy
            if isinstance(strategy, Low):
                found |= {Measure(profile, name, unit, "over target"): over for unit, over in _overload(view, strategy)}
            else:
                found[Measure(profile, name, "pods", _PODS_THAT_ARE.get(name, "objected to"))] = _pods(view, strategy)
        return found

    def grows_with_age(self, now: float) -> bool:
        """Whether an unprotected pod will be objected to once it is older."""
        today, later = self._view(now), self._view(now + _CENTURY)
        for strategy in (each for each in self._strategies if isinstance(each, Lifetime | Failed)):
            known = {pod.uid for pod in _violating(today, strategy)}
            coming = (pod for pod in _violating(later, strategy) if pod.uid not in known)
            if any(not later.protection(strategy.rule, pod) for pod in coming):
                return True
        return False


def _violating(view: View, strategy: Strategy[Any]) -> Iterator[Pod]:
    for scope in strategy.all_scopes(view.cluster):
        yield from (each.pod for each in strategy.violations(view, view.layout, scope))


def _pods(view: View, strategy: Strategy[Any]) -> float:
    cluster, layout = view.cluster, view.layout
    if isinstance(strategy, Duplicates):
        crowded = {(pod.owner_uid, pod.template.images): pod for pod in _violating(view, strategy)}
        return sum(_above_even_share(view, pod) for pod in crowded.values())
    if isinstance(strategy, TopologySpread):
        rules = filter(strategy._enabled, cluster.all_spread_rules())
        return sum(strategy._skew(view, layout, rule).excess for rule in rules)
    if isinstance(strategy, High):
        return sum(len(strategy.violations_on(view, layout, node)) for node in strategy.usage(view).under)
    if isinstance(strategy, MakeRoom):
        return sum(pod.unschedulable for pod in cluster.on_node[""])
    return sum(1 for _ in _violating(view, strategy))


def _above_even_share(view: View, pod: Pod) -> int:
    counts = Counter(each.node for each in view.layout.siblings(pod) if each.template.images == pod.template.images)
    admitting = view.nodes_by(AdmittingNodes(pod.template.rules), per_node=True).values
    share = even_share(counts.total(), len(admitting), [counts[name] for name in counts if name not in admitting])
    return sum(max(0, each - share) for each in counts.values())


def _overload(view: View, strategy: Low) -> Iterator[tuple[str, float]]:
    loads, meter = strategy.usage(view), strategy.meter
    for place, resource in enumerate(meter.resources):
        targets = (
            (name, meter.capacity(view.cluster.nodes[name])[place] * loads.high[place] / 100)
            for name in sorted(loads.over)
        )
        unit, size = _UNITS.get(resource, (resource, 1))
        yield unit, round(sum(max(0, loads.used[name][place] - target) for name, target in targets) / size, 2)
