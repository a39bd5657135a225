"""What the evictor's status says of money."""

import math

from unseat.cluster.node_index import NodeIndex
from unseat.protocol.status import ClusterCost, Savings
from unseat.rules.prices import Cost, cost_of, node_prices
from unseat_evictor.state.context import Context
from unseat_evictor.state.savings import sum_up

STATUS_DAYS = 30
_SUM_SECONDS = 60  # only time changes the sums meanwhile, and there may be thousands of records


def cluster_cost(context: Context) -> ClusterCost:
    policy = context.config.policy
    cost = node_prices(context.cluster, policy).derived(_total)
    return ClusterCost(len(context.cluster.nodes), cost.per_hour, policy.settings.prices.currency, cost.estimated)


def _total(prices: NodeIndex) -> Cost:
    return cost_of(prices.values.values())


class RecentSavings:
    """The sums over the last STATUS_DAYS."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._sums: Savings | None = None
        self._summed_at, self._edits = -math.inf, 0

    def current(self) -> Savings | None:
        """None if the policy empties no nodes, and none has before."""
        now, policy, table = self._context.now, self._context.config.policy, self._context.records.emptied
        if not (table.rows or any(rule.empties_nodes for rule in policy.rules)):
            return None
        if self._edits != table.edits or abs(now - self._summed_at) >= _SUM_SECONDS:
            self._sums = sum_up(table.rows.values(), policy.settings.prices.currency, now - STATUS_DAYS * 86400, now)
            self._summed_at, self._edits = now, table.edits
        return self._sums
