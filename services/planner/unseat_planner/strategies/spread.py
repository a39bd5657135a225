"""RemovePodsViolatingTopologySpreadConstraint.

A scope is a namespace and a selector, with all the constraints over it. A move is judged by every constraint that
counts the pod, in whatever scope: none may get worse, except that a hard one may be mended at a soft one's cost.
"""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import cast

from unseat.cluster.spread import SpreadRule, spread_rules
from unseat.cluster.state import Cluster
from unseat.messages import Move
from unseat.model import Node, Pod
from unseat.policy.plugins import RemovePodsViolatingTopologySpreadConstraint
from unseat.reasons import Reason
from unseat.scheduling.fit import OUTSIDE_VOLUME, UNBOUND_VOLUME
from unseat.scheduling.forecast import Forecast
from unseat.scheduling.layout import Layout
from unseat.selectors import Selector, Value
from unseat_planner.strategies.base import Precondition, Strategy, Violation
from unseat_planner.view import dependencies
from unseat_planner.view.view import View


class SpreadGroup(Value, frozen=True):
    """A scope: the pods that one selector matches in one namespace."""

    namespace: str
    selector: Selector | None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.selector}"


def fewest_moves(sizes: Mapping[int, int], max_skew: int, floor_is_zero: bool) -> int:
    """How many pods must move to bring all domains within `max_skew`.

    `sizes` tells how many domains hold each number of pods. `floor_is_zero` is for fewer domains than `minDomains`.
    """
    domains, pods = sum(sizes.values()), sum(size * times for size, times in sizes.items())

    def moves(floor: int) -> int:
        above = sum((size - floor - max_skew) * times for size, times in sizes.items() if size > floor + max_skew)
        below = sum((floor - size) * times for size, times in sizes.items() if size < floor)
        return max(above, below)

    if floor_is_zero or not domains:
        return moves(0)
    return min(map(moves, range(max(0, -(-pods // domains) - max_skew), pods // domains + 1)))


@dataclass(frozen=True)
class Skew:
    """How the pods that one constraint counts lie over its domains."""

    rule: SpreadRule
    domain_of: Mapping[str, str]
    counts: Counter[str]
    sizes: Counter[int]
    excess: int

    @classmethod
    def of(cls, layout: Layout, rule: SpreadRule) -> "Skew":
        index = layout.domains(rule.domains)
        counts = layout.per_domain(layout.counted_by(rule), rule.domains)
        sizes = +Counter({0: len(index.groups) - len(counts)}) + Counter(counts.values())
        return cls(rule, index.values, counts, sizes, cls._excess(rule, sizes))

    @staticmethod
    def _excess(rule: SpreadRule, sizes: Counter[int]) -> int:
        return fewest_moves(sizes, rule.max_skew, sizes.total() < rule.min_domains)

    def change_by_size(self, source: int | None, target: int | None) -> int:
        """The change in excess if a pod leaves a domain with `source` pods for one with `target`. None is no domain."""
        sizes = self.sizes.copy()
        for size, step in ((source, -1), (target, 1)):
            if size is not None:
                sizes.update({size: -1})
                sizes.update({size + step: 1})
        return self._excess(self.rule, sizes) - self.excess

    def excess_change(self, source: str | None, target: str | None) -> int:
        """The change in excess if a pod moves between these domains."""
        if source == target:
            return 0
        change = self.change_by_size(*(None if domain is None else self.counts[domain] for domain in (source, target)))
        return max(change, 0) if target is None else change  # a pod that slips out of the count mends nothing

    @property
    def emptiest(self) -> int:
        """The fewest pods in any domain. With fewer domains than `minDomains`, the scheduler takes that to be 0."""
        return 0 if self.sizes.total() < self.rule.min_domains else min(self.sizes)

    def is_crowded(self, node: str) -> bool:
        """Whether moving a pod from the node's domain to the emptiest one would lower the excess."""
        domain = self.domain_of.get(node)
        if not self.excess or domain is None or self.counts[domain] == self.emptiest:
            return False
        if self.emptiest not in self.sizes:
            return self.counts[domain] > self.rule.max_skew
        return self.change_by_size(self.counts[domain], self.emptiest) < 0


class TopologySpread(Strategy[RemovePodsViolatingTopologySpreadConstraint]):
    """Moves pods out of topology domains that hold more than `maxSkew` allows."""

    counts_pods = True
    predictive = True

    def _enabled(self, rule: SpreadRule) -> bool:
        """Whether the policy acts on the constraint."""
        kind = "DoNotSchedule" if rule.hard else "ScheduleAnyway"
        counts_any = bool(rule.selector and rule.selector.requirements)
        return (
            counts_any
            and kind in (self.args.constraints or ["DoNotSchedule"])
            and self.args.namespaces.allows(rule.namespace)
        )

    def _rules_counting(self, layout: Layout, *pods: Pod) -> list[SpreadRule]:
        """The enabled constraints that count any of these pods, whichever pods declare them."""

        def find() -> list[SpreadRule]:
            rules = layout.cluster.spread_rules_in(pods[0].namespace)
            return [rule for rule in rules if any(map(rule.counts, pods)) and self._enabled(rule)]

        return layout.remember((self, *(pod.uid for pod in pods)), find)

    def scopes(self, cluster: Cluster, pod: Pod) -> Iterable[Hashable]:
        counting = [rule for rule in cluster.spread_rules_in(pod.namespace) if rule.counts(pod)]
        carried = spread_rules(pod.namespace, pod.template) if pod.template.spread else ()
        if not (counting or carried):
            return ()
        return {SpreadGroup(rule.namespace, rule.selector) for rule in (*counting, *carried) if self._enabled(rule)}

    def may_violate(self, cluster: Cluster, pod: Pod) -> bool:
        return bool(pod.node) and pod.active

    def all_scopes(self, cluster: Cluster) -> set[Hashable]:
        return {
            SpreadGroup(rule.namespace, rule.selector) for rule in cluster.all_spread_rules() if self._enabled(rule)
        }

    def _skew(self, view: View, layout: Layout, rule: SpreadRule, per_node: bool = True) -> Skew:
        view.depend_on(dependencies.NodeValues(rule.domains, per_node))
        return layout.remember(rule, lambda: Skew.of(layout, rule))

    def violations(self, view: View, layout: Layout, scope: Hashable) -> Iterator[Violation]:
        group = cast(SpreadGroup, scope)
        found: dict[str, Violation] = {}
        pods_by_rule = view.cluster.spread_rules_in(group.namespace)
        rules = [rule for rule in pods_by_rule if rule.selector == group.selector and self._enabled(rule)]
        for rule in sorted(rules, key=lambda rule: (not rule.hard, rule.domains.key, rule.max_skew)):
            skew = self._skew(view, layout, rule, per_node=False)
            for pod in pods_by_rule[rule].values() if skew.excess else ():
                if pod.uid not in found and layout.stays(pod) and rule.counts(pod) and skew.is_crowded(pod.node):
                    view.depend_on_replicas(pod)
                    domain = skew.domain_of[pod.node]
                    detail = (
                        f"{rule.domains.key}={domain} holds {skew.counts[domain]} pods with {rule.selector} "
                        f"and the emptiest domain {skew.emptiest}, against a maxSkew of {rule.max_skew}"
                    )
                    found[pod.uid] = Violation(
                        pod,
                        Reason.SPREAD,
                        detail,
                        Precondition.LOWERS_EXCESS,
                        order=-skew.counts[domain],
                        soft_spread=not rule.hard,
                    )
        yield from found.values()

    def max_gain(self, view: View, layout: Layout, pod: Pod) -> int:
        return sum(self._skew(view, layout, rule).is_crowded(pod.node) for rule in self._rules_counting(layout, pod))

    def excess_change(
        self, view: View, layout: Layout, pod: Pod, forecast: Forecast, node: Node, scope: Hashable = None
    ) -> int:
        changes = {}
        for rule in self._rules_counting(layout, pod, forecast.pod):
            skew = self._skew(view, layout, rule)
            source = skew.domain_of.get(pod.node) if rule.counts(pod) else None
            changes[rule] = skew.excess_change(
                source, skew.domain_of.get(node.name) if rule.counts(forecast.pod) else None
            )
        if any(rule.hard and change < 0 for rule, change in changes.items()):
            changes = {rule: change for rule, change in changes.items() if rule.hard or change < 0}
        if any(change > 0 for change in changes.values()):
            return 1
        return sum(
            change for rule, change in changes.items() if scope in (None, SpreadGroup(rule.namespace, rule.selector))
        )

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        """It did if moving the pod back would make some constraint worse."""
        skews = [self._skew(view, view.layout, rule) for rule in self._rules_counting(view.layout, replacement)]
        if replacement.node == move.pod.node:
            return False
        return move.pod.node not in view.cluster.nodes or any(
            skew.excess_change(skew.domain_of.get(replacement.node), skew.domain_of.get(move.pod.node)) > 0
            for skew in skews
        )

    def may_leave_pending(self, view: View, pod: Pod, forecast: Forecast) -> bool:
        """Allowed by `topologyBalanceNodeFit: false`, so that an autoscaler adds a node.

        Only one pod of a group is left Pending at a time, and none that a volume ties to its place.
        """
        if self.args.topology_balance_node_fit or self.rule.evictor.node_fit or pod.template.resource_claims:
            return False
        if forecast.sites or forecast.refusals.keys() & {OUTSIDE_VOLUME, UNBOUND_VOLUME}:
            return False
        unplaced = [each for each in view.cluster.on_node[""] if each.active]
        unplaced += [move.pod for move in view.moves.values() if move.needs_room]
        return not any(rule.counts(each) for rule in self._rules_counting(view.layout, pod) for each in unplaced)
