"""Follows each node that packing empties: until it is removed or used again, and then until its pool grows back."""

import math
from collections import defaultdict

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.model import AnyObject, Node, Pod
from unseat.protocol.messages import Move
from unseat.rules.cordons import occupies_node
from unseat.rules.pools import pool_of, pools
from unseat.rules.prices import price_of
from unseat_evictor.moves.minimums import KEPT_SECONDS, follow_minimum
from unseat_evictor.state.context import Context
from unseat_evictor.state.savings import KEPT_DAYS, EmptiedNode

_UNFINISHED_SECONDS = 3600  # a node that still has pods so long after our last eviction is not of our emptying
_MOST_ENDED = 10_000  # records; a new leader reads them all before it evicts
_EXPIRE_SECONDS = 3600


def note_eviction(context: Context, move: Move) -> None:
    """Counts an eviction by packing towards its node's record, which the first one opens."""
    cluster, policy, table = context.cluster, context.config.policy, context.records.emptied
    rule, node = policy.rule(move.cause.profile, move.cause.strategy), cluster.nodes.get(move.group_node)
    if not (rule and rule.empties_nodes and node):
        return
    record = table.rows.get(context.emptying.get(node.name))
    if record is None:
        pool, price = pool_of(node), price_of(cluster, policy, node)
        size, currency = len(_in_service(cluster, pool)), policy.settings.prices.currency
        estimated = price.source == "estimate"
        record = EmptiedNode(node.name, node.uid, pool, size, price.per_hour, currency, estimated, context.now)
    if move.pod.uid not in record.victims:
        victims = (*record.victims, move.pod.uid)
        table.put(replace(record, last_eviction=context.now, evictions=len(victims), victims=victims))
        context.emptying[node.name] = record.key
        context.nodes_to_follow.add(node.name)


class EmptiedNodes:
    """Lasts for one copy of the cluster. It looks only at the nodes and pools that have changed, or are due."""

    def __init__(self, context: Context) -> None:
        self._context, self._table = context, context.records.emptied
        context.emptying = {each.node: each.key for each in self._table if each.is_open}
        context.nodes_to_follow = set(context.emptying)
        self._in_pool: defaultdict[str, set[tuple[str, float]]] = defaultdict(set)  # the records that may yet change
        for record in self._table:
            if not record.ended:
                self._in_pool[record.pool].add(record.key)
        self._due = dict.fromkeys((*self._in_pool, *context.records.pools.rows), -math.inf)  # by pool
        self._expire_at = -math.inf

    @property
    def next_deadline(self) -> float:
        return min(self._due.values(), default=math.inf)

    def observe(self, old: AnyObject | None, new: AnyObject) -> bool:
        """Notes a change to the cluster, and returns whether it calls for `advance`."""
        if isinstance(new, Node):
            versions = (old, self._context.cluster.nodes.get(new.name))
            present = [each if isinstance(each, Node) and not each.draining else None for each in versions]
            before, after = (pool_of(each) if each else None for each in present)
            cordons = {each.cordoned for each in present if each}
            if before != after or len(cordons) > 1 or new.name in self._context.emptying:
                self._due.update((pool, -math.inf) for pool in self._due.keys() & {before, after} if pool is not None)
        name = new.node if isinstance(new, Pod) else new.name if isinstance(new, Node) else ""
        if name in self._context.emptying:
            self._context.nodes_to_follow.add(name)
        return name in self._context.emptying

    def advance(self) -> None:
        """Brings the records up to date. The copy of the cluster must be current."""
        context = self._context
        while context.nodes_to_follow:
            if record := self._table.rows.get(context.emptying.get(context.nodes_to_follow.pop())):
                self._follow_node(record)
        for pool in [pool for pool, moment in self._due.items() if moment <= context.now]:
            self._follow_pool(pool)
        if context.now >= self._expire_at:
            self._expire()

    def _follow_node(self, record: EmptiedNode) -> None:
        after = _followed(self._context, record)
        self._in_pool[record.pool].add(record.key)
        # A look at the pool reads all of its records, so a change of pods only sets a time for that.
        at_once = record.pool not in self._due or (after and after.removed)
        self._due[record.pool] = -math.inf if at_once else min(self._due[record.pool], self._context.now + KEPT_SECONDS)
        if after is None:
            self._table.drop(record.key)
        else:
            self._table.put(after if after.is_open else replace(after, victims=()))
        if not (after and after.is_open):
            del self._context.emptying[record.node]

    def _follow_pool(self, pool: str) -> None:
        context = self._context
        for record in self._records_in(pool):
            if record.is_open and not record.emptied and context.now >= _given_up_at(record):
                self._follow_node(record)
        members, records = pools(context.cluster).groups.get(pool, []), self._records_in(pool)
        for record in _regrown(context, _in_service(context.cluster, pool), [each for each in records if each.removed]):
            self._table.put(record)
        present = [each for each in records if each.is_open]
        minimum_due = follow_minimum(context, pool, len(members), present)
        self._due[pool] = min([minimum_due, *(_given_up_at(each) for each in present if not each.emptied)])
        self._in_pool[pool] = {each.key for each in self._records_in(pool)}
        if not (self._in_pool[pool] or context.records.pools.rows[pool].minimum):
            context.records.pools.drop(pool)
            del self._in_pool[pool], self._due[pool]

    def _records_in(self, pool: str) -> list[EmptiedNode]:
        return [each for each in map(self._table.rows.get, sorted(self._in_pool[pool])) if each and not each.ended]

    def _expire(self) -> None:
        now = self._context.now
        self._expire_at = now + _EXPIRE_SECONDS
        newest_first = sorted((each for each in self._table if each.ended), key=lambda each: -each.ended)
        for place, record in enumerate(newest_first):
            if place >= _MOST_ENDED or now > record.ended + KEPT_DAYS * 86400:
                self._table.drop(record.key)


def _in_service(cluster: Cluster, pool: str) -> list[str]:
    """A node that is added in place of a cordoned one, as in an upgrade, does not make its pool larger."""
    return [name for name in pools(cluster).groups.get(pool, ()) if not cluster.nodes[name].cordoned]


def _given_up_at(record: EmptiedNode) -> float:
    return record.last_eviction + _UNFINISHED_SECONDS


def _followed(context: Context, record: EmptiedNode) -> EmptiedNode | None:
    """The open record as the node is now. None if unseat did not get it empty."""
    now, node = context.now, context.cluster.nodes.get(record.node)
    present = node if node and node.uid == record.uid else None
    pods = [pod for pod in context.cluster.on_node[record.node] if occupies_node(pod)]
    in_use = any(pod.active for pod in pods)
    if in_use and not record.emptied:
        return record if present and not present.draining and now < _given_up_at(record) else None
    if not present:
        return replace(record, emptied=record.emptied or now, removed=now)
    if in_use:
        return replace(record, reused=now)
    return replace(record, emptied=record.emptied or now, idle=0 if pods else record.idle or now)


def _regrown(context: Context, members: list[str], saving: list[EmptiedNode]) -> list[EmptiedNode]:
    """Ends the savings that a pool of these `members` has taken back.

    Each lasts while the pool is smaller than when its node's emptying began. No two rest on the same missing node.
    """
    ended: list[EmptiedNode] = []
    created: list[float] = []
    limit = max((each.pool_size for each in saving), default=0) + 1
    for record in sorted(saving, key=lambda each: (-each.pool_size, each.removed)):
        limit = min(limit - 1, record.pool_size)
        if len(members) >= limit:
            # The pool may have reached that size long ago, while no evictor ran.
            created = created or sorted(context.cluster.nodes[name].created for name in members)
            reached = created[limit - 1] if limit > 0 else 0
            ended.append(replace(record, regrown=reached if record.removed < reached < context.now else context.now))
    return ended
