"""What a node costs for an hour, and how that is known."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Literal, NamedTuple

from unseat.base import wellknown
from unseat.base.units import parse_price
from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster
from unseat.model import Node
from unseat.policy.rules import Policy
from unseat.policy.settings import Rates

HOURS_PER_MONTH = 730  # a twelfth of a year, as the clouds count
_SPOT_SHARE = 0.2105  # of the on-demand rate for a core or a GiB, as in OpenCost's defaults


class Price(NamedTuple):
    per_hour: float
    source: Literal["label", "policy", "opencost", "estimate"]


class Cost(NamedTuple):
    """What some nodes cost together."""

    per_hour: float
    estimated: bool  # the price of at least one comes from the rates


def is_spot(node: Node) -> bool:
    return any(node.labels.get(key, "").lower() == value for key, value in wellknown.SPOT_LABELS)


def price_of(cluster: Cluster, policy: Policy, node: Node) -> Price:
    """The first of: its label, the policy's `pools`, OpenCost, and the policy's rates."""
    if (labelled := parse_price(node.labels.get(wellknown.PRICE, ""))) is not None:
        return Price(labelled, "label")
    for pool in policy.settings.pools:
        if pool.price_per_hour is not None and pool.node_selector.matches(node.labels):
            return Price(pool.price_per_hour, "policy")
    if reported := cluster.prices.get(node.name):
        return Price(reported.per_hour, "opencost")
    return Price(_estimate(policy.settings.prices, node), "estimate")


def _estimate(rates: Rates, node: Node) -> float:
    size = node.allocatable | node.capacity
    gpus = sum(amount for name, amount in size.items() if wellknown.is_gpu(name))
    machine = size.get("cpu", 0) / 1000 * rates.per_core_hour + size.get("memory", 0) / 2**30 * rates.per_gib_hour
    return machine * (_SPOT_SHARE if is_spot(node) else 1) + gpus * rates.per_gpu_hour


def node_prices(cluster: Cluster, policy: Policy) -> NodeIndex:
    """Each node's Price."""
    return cluster.node_indexes.get(("price", policy.hash), partial(price_of, cluster, policy))


def cost_of(prices: Iterable[Price]) -> Cost:
    listed = list(prices)
    return Cost(math.fsum(each.per_hour for each in listed), any(each.source == "estimate" for each in listed))


def format_money(amount: float, currency: str) -> str:
    """Such as "1,536 USD", "1.54 USD" or "0.038 USD"."""
    digits = 0 if abs(amount) >= 1000 else 3 if 0 < abs(amount) < 0.1 else 2
    return f"{amount:,.{digits}f} {currency}"
