"""RemovePodsViolatingTopologySpreadConstraint.

A scope is a namespace and a selector, with all the constraints over it. A move is judged by every constraint that
counts the pod, in whatever scope: none may get worse, except that a hard one outranks a soft one.
"""

from collections.abc import Hashable, Iterable, Iterator
from typing import cast

from unseat.base.selectors import Selector, Value
from unseat.cluster.spread import Domains, SpreadRule, spread_rules
from unseat.cluster.state import Cluster
from unseat.model import Node, NodeRules, Pod
from unseat.policy.plugins import RemovePodsViolatingTopologySpreadConstraint
from unseat.protocol.messages import Move
from unseat.protocol.reasons import Rank, Reason
from unseat.scheduling.filters import OUTSIDE_VOLUME, UNBOUND_VOLUME, accepts_pods
from unseat.scheduling.forecast import Arrival, Forecast
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import Columns, Precondition, SolverKind, Strategy, Violation
from unseat_planner.strategies.skew import Skew
from unseat_planner.view.view import View


class SpreadGroup(Value, frozen=True):
    """A scope: the pods that one selector matches in one namespace."""

    namespace: str
    selector: Selector | None

    def __str__(self) -> str:
        return f"{self.namespace}/{self.selector}"


class UsableDomains(Value, frozen=True):
    """A NodeProperty: the node's domain, if it is healthy and admits a pod with any of these rules."""

    domains: Domains
    rules: frozenset[NodeRules]

    def value(self, node: Node) -> str | None:
        usable = accepts_pods(node) and any(each.admits(node) for each in self.rules)
        return self.domains.value(node) if usable else None


class TopologySpread(Strategy[RemovePodsViolatingTopologySpreadConstraint]):
    """Moves pods out of topology domains that hold more than `maxSkew` allows."""

    arguments = RemovePodsViolatingTopologySpreadConstraint
    solver = SolverKind.GREEDY
    excess_label = "beyond maxSkew"
    counts_pods = True
    predictive = True
    takes_turns = True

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
            rules = {rule for pod in pods for rule in layout.cluster.spread_rules_counting(pod)}
            return list(filter(self._enabled, rules))

        return layout.shared((self, *[pod.uid for pod in pods]), find)

    def scopes(self, cluster: Cluster, pod: Pod) -> Iterable[Hashable]:
        counting = cluster.spread_rules_counting(pod)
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
        """A hard constraint is judged over the scheduler's domains, and a soft one over those that its pods can use."""
        index = judged = view.nodes_by(rule.domains, per_node)
        if not rule.hard:
            declaring = view.cluster.spread_rules_over(rule.namespace, rule.selector)[rule].values()
            rules = layout.remember(
                ("node rules", rule), lambda: frozenset(pod.template.rules for pod in declaring if pod.node)
            )
            judged = view.nodes_by(UsableDomains(rule.domains, rules), per_node=False) if rules else index

        def count() -> Skew:
            return Skew.of(rule, index.values, judged.groups, layout.per_domain(layout.counted_by(rule), rule.domains))

        return layout.remember(rule, count)

    def violations(self, view: View, layout: Layout, scope: Hashable) -> Iterator[Violation]:
        group = cast(SpreadGroup, scope)
        found: dict[tuple[str, bool], Violation] = {}  # if a pod cannot mend a hard one, it may still mend a soft one
        pods_by_rule = view.cluster.spread_rules_over(group.namespace, group.selector)
        rules = filter(self._enabled, pods_by_rule)
        for rule in sorted(rules, key=lambda rule: (not rule.hard, rule.domains.key, rule.max_skew)):
            skew = self._skew(view, layout, rule, per_node=False)
            if not skew.excess:
                continue
            ending = (
                f"pods with {rule.selector} while the emptiest holds {skew.emptiest}, "
                f"and maxSkew allows a difference of {rule.max_skew}"
            )
            for pod in pods_by_rule[rule].values():
                key = pod.uid, rule.hard
                if key not in found and layout.stays(pod) and skew.is_crowded(pod.node) and rule.counts(pod):
                    view.depend_on_replicas(pod)
                    domain = skew.node_domains[pod.node]
                    detail = f"{rule.domains.key}={domain} holds {skew.counts[domain]} {ending}"
                    found[key] = Violation(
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
        self, view: View, layout: Layout, pod: Pod, forecast: Arrival, node: Node, scope: Hashable = None
    ) -> dict[Rank, int]:
        rules = self._rules_counting(layout, pod, forecast.pod)
        result = {}
        for rank, hard in ((Rank.HARD_SPREAD, True), (Rank.WORKLOAD_WISH, False)):
            changes = {
                rule: _change(self._skew(view, layout, rule), pod, forecast, node)
                for rule in rules
                if rule.hard == hard
            }
            in_scope = (
                change
                for rule, change in changes.items()
                if scope in (None, SpreadGroup(rule.namespace, rule.selector))
            )
            result[rank] = 1 if any(change > 0 for change in changes.values()) else sum(in_scope)
        return result

    def excess(self, view: View) -> dict[str, float]:
        rules = filter(self._enabled, view.cluster.all_spread_rules())
        return {"pods": sum(self._skew(view, view.layout, rule).excess for rule in rules)}

    def landing_keys(self, view: View, layout: Layout, pod: Pod, forecast: Arrival, names: list[str]) -> Columns:
        rules = self._rules_counting(layout, pod, forecast.pod)
        return [map(self._skew(view, layout, rule).node_domains.get, names) for rule in rules]

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        """It did if moving the pod back would make some constraint worse, or a soft one less even."""

        def helped(skew: Skew) -> bool:
            source, target = skew.domain_of(move.pod.node), skew.domain_of(replacement.node)
            evened = source and target and source != target and skew.counts[source] >= skew.counts[target]
            return skew.excess_change(target, source) > 0 or bool(evened and not skew.rule.hard)

        skews = [self._skew(view, view.layout, rule) for rule in self._rules_counting(view.layout, replacement)]
        if replacement.node == move.pod.node:
            return False
        return move.pod.node not in view.cluster.nodes or any(map(helped, skews))

    def may_leave_pending(self, view: View, pod: Pod, forecast: Forecast) -> bool:
        """Allowed by `topologyBalanceNodeFit: false`, so that an autoscaler adds a node.

        Only one pod of a group is left Pending at a time, and none that a volume ties to its place.
        """
        if self.args.topology_balance_node_fit or self.rule.evictor.node_fit or pod.template.resource_claims:
            return False
        if forecast.classes or forecast.refusals.keys() & {OUTSIDE_VOLUME, UNBOUND_VOLUME}:
            return False
        unplaced = [each for each in view.cluster.on_node[""] if each.active]
        unplaced += [move.pod for move in view.moves.values() if move.needs_room]
        return not any(rule.counts(each) for rule in self._rules_counting(view.layout, pod) for each in unplaced)


def _change(skew: Skew, pod: Pod, forecast: Arrival, node: Node) -> int:
    """The change in one constraint's excess if the pod's replacement lands on the node.

    A soft constraint's gain is judged without the domains that this pod cannot enter now, such as full ones.
    """
    rule = skew.rule
    source = skew.domain_of(pod.node) if rule.counts(pod) else None
    target = skew.domain_of(node.name) if rule.counts(forecast.pod) else None
    change = skew.excess_change(source, target)
    if rule.hard or change > 0 or not skew.excess:
        return change

    def narrow() -> Skew:
        return skew.narrowed_to(
            [pod.node, *(name for each in forecast.classes if each.accepting for name in each.names)]
        )

    return forecast.layout.remember(("narrowed", rule), narrow).excess_change(source, target)
