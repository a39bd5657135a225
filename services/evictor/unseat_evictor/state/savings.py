"""The records of the nodes that packing has emptied and of their pools, and the sums that follow from them.

The field names are the stored format.
"""

import math
from collections.abc import Collection

from unseat.protocol.messages import Message
from unseat.protocol.status import Savings

KEPT_DAYS = 35  # for so long a node's record outlasts its saving, so that last month can still be reported


class EmptiedNode(Message, frozen=True):
    """A node that packing has evicted from. Each time is 0 until that has happened."""

    node: str
    uid: str
    pool: str
    pool_size: int  # at the first eviction
    price_per_hour: float
    currency: str
    estimated: bool
    began: float  # the first eviction
    last_eviction: float = 0
    evictions: int = 0
    victims: tuple[str, ...] = ()  # while it `is_open`, since a new leader may see an eviction again
    emptied: float = 0  # from then on it runs only its own pods, and those that are terminating
    idle: float = 0  # the terminating ones have gone too
    kept: float = 0  # it showed that its pool is at its minimum
    reused: float = 0  # a pod was bound to it again
    removed: float = 0
    regrown: float = 0  # its pool grew back, which ended its saving

    @property
    def key(self) -> tuple[str, float]:
        """A node may be emptied more than once."""
        return self.uid, self.began

    @property
    def is_open(self) -> bool:
        """Whether it may yet be removed."""
        return not (self.reused or self.removed)

    @property
    def ended(self) -> float:
        """Since when the record no longer changes, or 0."""
        return self.reused or self.regrown

    def saves_at(self, moment: float) -> bool:
        return 0 < self.removed <= moment < (self.regrown or math.inf)

    def waits_at(self, moment: float) -> bool:
        """Whether it was empty then, and still there."""
        return 0 < self.emptied <= moment < (self.removed or self.reused or math.inf)

    def saved(self, since: float, until: float) -> float:
        if not self.removed:
            return 0
        return self.price_per_hour * max(0, min(until, self.regrown or until) - max(since, self.removed)) / 3600

    def overlaps(self, since: float, until: float) -> bool:
        return 0 < self.emptied <= until and (self.ended or math.inf) >= since


class PoolRecord(Message, tag="Pool", frozen=True):
    """A pool that has a learned minimum, or an EmptiedNode that has not ended."""

    pool: str
    size: int
    resized: float  # when `size` last changed
    learned: float = 0  # when an emptied node last showed the minimum
    learned_size: int = 0  # the pool's size then
    minimum: int = 0  # what planners are told, which falls with time. 0 is none


def sum_up(nodes: Collection[EmptiedNode], currency: str, since: float, until: float) -> Savings:
    """What happened in a span of time. Prices in another currency, from an earlier policy, are left out."""
    nodes = [each for each in nodes if each.overlaps(since, until)]
    priced = [each for each in nodes if each.removed and each.currency == currency]
    return Savings(
        currency=currency,
        emptied=sum(since <= each.emptied for each in nodes),
        evictions=sum(each.evictions for each in nodes if since <= each.emptied),
        removed=sum(since <= each.removed <= until for each in nodes if each.removed),
        reused=sum(since <= each.reused <= until for each in nodes if each.reused),
        waiting=sum(each.waits_at(until) for each in nodes),
        freed=sum(each.saves_at(until) for each in nodes),
        per_hour=math.fsum(each.price_per_hour for each in priced if each.saves_at(until)),
        saved=math.fsum(each.saved(since, until) for each in priced),
        estimated=any(each.estimated for each in priced),
    )
