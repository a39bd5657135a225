"""The part of `unseat audit --summary` about the nodes that packing emptied, and what that saved."""

import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from unseat.base.units import format_time
from unseat.bus import Bus
from unseat.protocol.status import ClusterCost, Savings
from unseat.rules.prices import format_money
from unseat_cli.output.savings import cost_sentence, savings_sentences
from unseat_cli.output.terminal import paragraph, table
from unseat_cli.readers import records
from unseat_cli.readers.history import Selection
from unseat_evictor.state.records import Records
from unseat_evictor.state.savings import KEPT_DAYS, EmptiedNode, sum_up

_FACTS = ("node", "pool", "pricePerHour", "currency", "estimated", "evictions")
_TIMES = ("emptied", "reused", "removed", "regrown")


class SavingsReport(NamedTuple):
    since: float
    until: float
    ends_now: bool
    cost: ClusterCost | None  # it is known only while an evictor runs
    sums: Savings | None
    nodes: list[EmptiedNode]
    unwatched: bool = False  # no evictor is at work, so the span ends with the last one's status


async def read_savings(bus: Bus, selection: Selection) -> SavingsReport:
    """A node's saving belongs to no namespace, workload or verdict, so a selection by those has none."""
    now, stored = time.time(), Records().emptied
    since, until = max(selection.since, now - KEPT_DAYS * 86400), min(selection.until, now)
    if selection.namespace or selection.workload or selection.verdicts:
        return SavingsReport(since, until, until == now, None, None, [])
    unwatched, status = False, next(iter(await records.statuses(bus, now)), None)
    cost = status.cost if status and not records.is_stale(status, now) else None
    if status and records.is_stale(status, until):  # the pools may have grown back since
        until, unwatched = max(since, status.time), True
    nodes = await records.read(bus, stored.key_prefix, EmptiedNode, stored.kind)
    nodes = [each for each in nodes if each.overlaps(since, until) and selection.node in (None, each.node)]
    nodes.sort(key=lambda each: (each.emptied, each.node))
    sums = sum_up(nodes, nodes[-1].currency, since, until) if nodes else None
    return SavingsReport(since, until, until == now, cost, sums, nodes, unwatched)


def savings_json(report: SavingsReport) -> dict[str, object]:
    def row(node: EmptiedNode) -> dict[str, object]:
        fields, saved = msgspec.to_builtins(node), node.saved(report.since, report.until)
        return {key: fields[key] for key in _FACTS} | {key: fields[key] or None for key in _TIMES} | {"saved": saved}

    return {
        "cost": msgspec.to_builtins(report.cost),
        "savings": report.sums and {"since": report.since, "until": report.until, **msgspec.to_builtins(report.sums)},
        "emptiedNodes": list(map(row, report.nodes)),
    }


def savings_text(report: SavingsReport, wide: bool) -> Iterator[str]:
    """Its sections. The table of nodes is only in the `wide` form."""
    sentences = [cost_sentence(report.cost)] if report.cost else []
    if report.sums and report.unwatched:
        sentences.append(f"No evictor has been at work since {format_time(report.until)}, so the span ends then.")
    if report.sums:
        span = f"since {format_time(report.since)}" if report.ends_now else "in that span"
        sentences += savings_sentences(report.sums, span, "now" if report.ends_now else "at its end")
    if sentences:
        yield "\n".join(paragraph(each, hanging=2) for each in sentences)
    if wide and report.nodes:
        heading = ("NODE", "POOL", "AN HOUR", "EVICTIONS", "EMPTIED", "THEN", "SAVED")
        yield table([heading, *(_row(each, report) for each in report.nodes)])


def _row(node: EmptiedNode, report: SavingsReport) -> tuple[object, ...]:
    mark, saved = "~" * node.estimated, node.saved(report.since, report.until)
    price, emptied = mark + format_money(node.price_per_hour, node.currency), format_time(node.emptied)
    return node.node, node.pool, price, node.evictions, emptied, _fate(node), mark + format_money(saved, node.currency)


def _fate(node: EmptiedNode) -> str:
    if node.removed:
        regrown = f"; pool grew back {format_time(node.regrown)}" if node.regrown else ""
        return f"removed {format_time(node.removed)}{regrown}"
    return f"used again {format_time(node.reused)}" if node.reused else "still there"
