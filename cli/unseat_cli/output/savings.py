"""Sentences about the cluster's cost and about what packing has saved, for `status` and `audit --summary`."""

from collections.abc import Iterator

from unseat.protocol.status import ClusterCost, Savings
from unseat.rules.prices import HOURS_PER_MONTH, format_money
from unseat_cli.output.terminal import count

_COUNTING = "A node's price counts from its removal until its pool is as large as when unseat began to empty it."


def cost_sentence(cost: ClusterCost) -> str:
    return f"Cost now: {_rate(cost.per_hour, cost.currency)}, for {count(cost.nodes, 'node')}{_mark(cost.estimated)}."


def savings_sentences(savings: Savings, span: str, end: str = "now") -> Iterator[str]:
    """`span` is such as "in the last 30 days", and `end` says when that ends."""
    if not (savings.emptied or savings.waiting or savings.removed or savings.freed or savings.saved):
        yield f"No node was emptied {span}."
        return
    yield (
        f"Emptied {span}: {count(savings.emptied, 'node')}, by {count(savings.evictions, 'eviction')}. "
        f"Removed: {savings.removed}. Used again: {savings.reused}. Still there and empty: {savings.waiting}."
    )
    mark = _mark(savings.estimated)
    yield f"Saving {end}: {_rate(savings.per_hour, savings.currency)}, by {count(savings.freed, 'freed node')}{mark}."
    yield f"Saved {span}: {format_money(savings.saved, savings.currency)}{mark}. {_COUNTING}"


def _rate(per_hour: float, currency: str) -> str:
    return (
        f"{format_money(per_hour, currency)} an hour, or {format_money(per_hour * HOURS_PER_MONTH, currency)} a month"
    )


def _mark(estimated: bool) -> str:
    return " (estimated prices)" if estimated else ""
