"""The scale-in hints that wait to be written, and their two rates."""

import heapq
import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field

from unseat_evictor.checks.hints import HintWrite
from unseat_evictor.checks.rate import TokenBucket

WRITES_PER_SECOND, _BURST = 50, 50  # a thousand pods have their hints within 20 s
# Pods come and go without end, so the writes that this causes have a lower rate. Its burst covers a large scale-out.
UPKEEP_PER_SECOND, UPKEEP_BURST = 4, 1000


@dataclass(order=True)
class _Writes:
    """Those of one ReplicaSet."""

    position: int  # that of its first write
    owner_uid: str
    writes: deque[HintWrite] = field(compare=False)
    upkeep: bool = field(compare=False)


class HintQueue:
    """Hands out the writes for the earliest nodes first, and those of one ReplicaSet in their order."""

    def __init__(self) -> None:
        self._by_owner: dict[str, _Writes] = {}
        self._heaps: dict[bool, list[_Writes]] = {False: [], True: []}  # by `upkeep`; replaced entries are skipped
        self._tokens = TokenBucket(WRITES_PER_SECOND, _BURST)
        self._upkeep_tokens = TokenBucket(UPKEEP_PER_SECOND, UPKEEP_BURST)
        self.size = 0

    def put(self, owner_uid: str, writes: Iterable[HintWrite], upkeep: bool) -> None:
        """Replaces the ReplicaSet's writes. If those were waiting at the full rate, so do these."""
        if before := self._by_owner.pop(owner_uid, None):
            self.size -= len(before.writes)
            before.writes.clear()
            upkeep = upkeep and before.upkeep
        if waiting := deque(writes):
            self.size += len(waiting)
            entry = self._by_owner[owner_uid] = _Writes(waiting[0].position, owner_uid, waiting, upkeep)
            heap = self._heaps[upkeep]
            heapq.heappush(heap, entry)
            if len(heap) > 2 * len(self._by_owner):
                heap[:] = [each for each in heap if each.writes]
                heapq.heapify(heap)

    def next_at(self, now: float) -> float:
        """From when `pop` has a write."""
        if not self.size:
            return math.inf
        buckets = [self._tokens] if self._first(upkeep=False) else [self._tokens, self._upkeep_tokens]
        return max(refusal.until if (refusal := each.refusal(now)) else now for each in buckets)

    def pop(self, now: float) -> HintWrite:
        entry = self._first(upkeep=False) or self._first(upkeep=True)
        assert entry
        self._tokens.take(now)
        if entry.upkeep:
            self._upkeep_tokens.take(now)
        heap, write = self._heaps[entry.upkeep], entry.writes.popleft()
        self.size -= 1
        heapq.heappop(heap)
        if entry.writes:
            entry.position = entry.writes[0].position
            heapq.heappush(heap, entry)
        else:
            del self._by_owner[entry.owner_uid]
        return write

    def _first(self, upkeep: bool) -> _Writes | None:
        heap = self._heaps[upkeep]
        while heap and not heap[0].writes:
            heapq.heappop(heap)
        return heap[0] if heap else None
