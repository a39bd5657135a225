"""What the nodes cost at the start of a simulation and at its end, and what one plan would save."""

from collections.abc import Collection, Iterable

from unseat.cluster.state import Cluster
from unseat.policy.rules import Policy
from unseat.protocol.messages import Decision
from unseat.rules import prices
from unseat.rules.cordons import occupies_node
from unseat.rules.disruption import may_be_removed
from unseat.rules.prices import Price, cost_of, price_of
from unseat_sim.kubernetes.autoscaler import above_minimums, is_unneeded
from unseat_sim.run.outcome import Cost


class Bill:
    """Only a node that the autoscaler removes leaves the bill. One that is lost would be replaced, and so stays."""

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        """`cluster` is as in the snapshot."""
        self._cluster, self._policy = cluster, policy
        self._prices = self._current_prices()
        self._in_snapshot = list(self._prices)
        self._at_start: Collection[str] = ()
        self._removed_anyway: Collection[str] = ()

    def begin(self, removes_nodes: bool) -> None:
        """Notes the cluster as the what-ifs have left it."""
        cluster = self._cluster
        self._prices |= self._current_prices()
        self._at_start = set(cluster.nodes)
        if removes_nodes:
            self._removed_anyway = above_minimums(cluster, self._policy, _unneeded(cluster))

    def cost(self) -> Cost:
        removed = sorted(name for name in self._at_start if name not in self._cluster.nodes)
        scaled_up = [price for name, price in self._current_prices().items() if name not in self._prices]
        return Cost(
            before=self._total(self._in_snapshot),
            after=round(self._total(self._prices.keys() - removed) + cost_of(scaled_up).per_hour, 6),
            without_unseat=self._total(self._prices.keys() - self._removed_anyway),
            currency=self._policy.settings.prices.currency,
            estimated=cost_of(self._prices.values()).estimated,
            removed_nodes=removed,
            added=self._total(self._prices.keys() - self._in_snapshot),
        )

    def _current_prices(self) -> dict[str, Price]:
        return {name: price_of(self._cluster, self._policy, node) for name, node in self._cluster.nodes.items()}

    def _total(self, names: Iterable[str]) -> float:
        return round(cost_of(self._prices[name] for name in names).per_hour, 6)


def saving_of(cluster: Cluster, policy: Policy, decisions: Iterable[Decision]) -> tuple[list[str], prices.Cost]:
    """The nodes that a plan empties for an autoscaler, and their cost less that of the empty nodes that it fills."""
    moves = [each for each in decisions if each.verdict == "evict" or (each.verdict == "wait" and each.target)]
    packing = {rule.strategy for rule in policy.rules if rule.empties_nodes}
    leaving, targets = {each.uid for each in moves}, {each.target for each in moves}

    def ends_empty(name: str) -> bool:
        staying = (pod for pod in cluster.on_node[name] if not (pod.terminating or pod.uid in leaving))
        return name not in targets and may_be_removed(cluster.nodes[name]) and not any(map(occupies_node, staying))

    def cost_removed(names: Iterable[str]) -> prices.Cost:
        return cost_of(
            price_of(cluster, policy, cluster.nodes[name]) for name in above_minimums(cluster, policy, names)
        )

    empty, sources = _unneeded(cluster), sorted({each.node for each in moves if each.strategy in packing})
    emptied = list(filter(ends_empty, sources))
    alone, with_plan = cost_removed(empty), cost_removed([*filter(ends_empty, empty), *emptied])
    return emptied, with_plan._replace(per_hour=with_plan.per_hour - alone.per_hour)


def _unneeded(cluster: Cluster) -> list[str]:
    return sorted(name for name in cluster.nodes if is_unneeded(cluster, name))
