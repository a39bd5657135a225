"""Learns a pool's minimum size from an emptied node that no autoscaler removes, and forgets it again."""

import math
from collections.abc import Collection

from msgspec.structs import replace

from unseat.base.wellknown import SCALE_DOWN_CANDIDATE
from unseat.model import Node
from unseat.rules.disruption import may_be_removed
from unseat.rules.pools import Minimum, minimums
from unseat_evictor.state.context import Context
from unseat_evictor.state.savings import EmptiedNode, PoolRecord

KEPT_SECONDS = 1800  # three times what Cluster Autoscaler waits by default
# The real minimum may have been lowered. Trying one node at a time wastes few evictions if it has not.
_LOWER_SECONDS = 6 * 3600
_FORGET_SECONDS = 7 * 86400


def follow_minimum(context: Context, pool: str, size: int, nodes: Collection[EmptiedNode]) -> float:
    """Brings the pool's record up to date, given its open `nodes`. Returns when to do so again."""
    records, now = context.records, context.now
    record = _aged(_resized(records.pools.rows.get(pool) or PoolRecord(pool, size, now), size, now), now)
    known = minimums(context.cluster, context.config.policy, {}) if nodes else []
    # While a pool changes size, its autoscaler is at work, however slowly.
    due = {each.key: max(each.idle, record.resized) + KEPT_SECONDS for each in nodes if _may_show(context, each, known)}
    if kept := [key for key, moment in due.items() if moment <= now]:
        record = replace(record, learned=now, learned_size=size, minimum=size)
    for (
        key
    ) in kept:  # each shows it only once, or a node that stays for a reason of its own would stop packing for ever
        records.emptied.put(replace(records.emptied.rows[key], kept=now))
        del due[key]
    records.pools.put(record)
    return min(_lowered_next(record), *due.values(), math.inf)


def _resized(record: PoolRecord, size: int, now: float) -> PoolRecord:
    """A pool that gets smaller than it was when its minimum was learned has disproved that."""
    if size < record.learned_size:
        return PoolRecord(record.pool, size, now)
    return record if size == record.size else replace(record, size=size, resized=now)


def _aged(record: PoolRecord, now: float) -> PoolRecord:
    while _lowered_next(record) <= now:
        record = replace(record, minimum=record.minimum - 1 if now < record.learned + _FORGET_SECONDS else 0)
    return record


def _lowered_next(record: PoolRecord) -> float:
    steps = record.learned_size - record.minimum + 1
    return record.learned + steps * _LOWER_SECONDS if record.minimum else math.inf


def _may_show(context: Context, emptied: EmptiedNode, known: list[Minimum]) -> bool:
    """Whether only an unknown minimum would explain that the node stays."""
    node = context.cluster.nodes[emptied.node]
    if emptied.kept or not emptied.idle or _is_marked_for_removal(node) or not may_be_removed(node):
        return False
    return not any(node.name in each.nodes for each in known)


def _is_marked_for_removal(node: Node) -> bool:
    return node.draining or any(taint.key == SCALE_DOWN_CANDIDATE for taint in node.taints)
