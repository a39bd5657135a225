"""What the nodes cost at the start of a simulation and at its end."""

from collections.abc import Collection, Iterable

from unseat.cluster.state import Cluster
from unseat.policy.rules import Policy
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
            unneeded = sorted(name for name in cluster.nodes if is_unneeded(cluster, name))
            self._removed_anyway = above_minimums(cluster, self._policy, unneeded)

    def cost(self) -> Cost:
        removed = sorted(name for name in self._at_start if name not in self._cluster.nodes)
        return Cost(
            before=self._total(self._in_snapshot),
            after=self._total(self._prices.keys() - removed),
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
