"""The order in which invalidated scopes are evaluated."""

import heapq
import math
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from unseat_planner.strategies.base import Strategy

Key = tuple[Strategy[Any], Hashable]
_BATCH_SECONDS = 1  # pods come and go all the time, and a scope that waits for room is in no hurry
_BATCH_SECONDS_PER_SCOPE = 0.02  # many times what an evaluation takes, so that batches use little of a core


def in_order(keys: Iterable[Key]) -> list[Key]:
    """Scopes that are evaluated first get the turns, and a set's own order differs from one process to the next."""
    return sorted(keys, key=lambda key: (key[0].rule.profile, key[0].rule.strategy, str(key[1])))


class WorkQueue:
    """Scopes to evaluate now, in the next batch, or at a deadline.

    Each strategy has a queue of its own, so that a new zone's thousand spread groups do not delay a cordon.
    """

    def __init__(self, strategies: Sequence[Strategy[Any]]) -> None:
        self._queues: dict[Strategy[Any], OrderedDict[Hashable, None]] = {each: OrderedDict() for each in strategies}
        self._batch: set[Key] = set()
        self._next_batch_at = -math.inf
        self._deadlines: dict[Key, float] = {}
        self._heap: list[tuple[float, int, Key]] = []
        self._tiebreak = count()
        self._throttled_until: dict[Key, float] = {}
        self._deferred: set[Key] = set()  # invalidated while throttled
        self._postponed: dict[Key, None] = {}  # the longest waiting first
        self._resume_at, self._now = math.inf, -math.inf

    def __contains__(self, key: Key) -> bool:
        return key[1] in self._queues[key[0]] or key in self._batch or key in self._deferred or key in self._postponed

    @property
    def busy(self) -> bool:
        return any(self._queues.values())

    def add_first(self, keys: Iterable[Key]) -> None:
        for strategy, scope in self._unthrottled(keys):
            self._queues[strategy][scope] = None
            self._queues[strategy].move_to_end(scope, last=False)

    def add_last(self, keys: Iterable[Key]) -> None:
        for strategy, scope in self._unthrottled(keys):
            self._queues[strategy].setdefault(scope)

    def _unthrottled(self, keys: Iterable[Key]) -> Iterator[Key]:
        """Yields the keys that may be queued now, and defers the others until their pause ends."""
        for key in keys:
            if (until := self._throttled_until.get(key, -math.inf)) > self._now:
                self._deferred.add(key)
                self._set_deadline(key, until)
            else:
                yield key

    def postpone(self, key: Key, until: float) -> None:
        """Takes a queued scope out until then. It keeps its place among the postponed ones, so that none starves."""
        del self._queues[key[0]][key[1]]
        self._postponed[key], self._resume_at = None, min(self._resume_at, until)

    def add_batched(self, keys: Iterable[Key]) -> None:
        """Queues the keys with the next batch. Batches are at least a second apart, and further after a large one."""
        self._batch.update(keys)

    def done(self, key: Key, deadline: float, pause: float = 0) -> None:
        """Marks the scope as evaluated.

        It is queued again at `deadline`, and for no reason before `pause` seconds pass.
        """
        self._queues[key[0]].pop(key[1], None)
        self._batch.discard(key)
        self._throttled_until.pop(key, None)
        self._deferred.discard(key)
        self._postponed.pop(key, None)
        if pause:
            self._throttled_until[key] = self._now + pause
        self._set_deadline(key, deadline)

    def _set_deadline(self, key: Key, deadline: float) -> None:
        if deadline == math.inf:
            self._deadlines.pop(key, None)
        elif deadline != self._deadlines.get(key):
            self._deadlines[key] = deadline
            heapq.heappush(self._heap, (deadline, next(self._tiebreak), key))

    @property
    def next_deadline(self) -> float:
        while self._heap and self._deadlines.get(self._heap[0][2]) != self._heap[0][0]:
            heapq.heappop(self._heap)
        batch_at = self._next_batch_at if self._batch else math.inf
        return min(self._heap[0][0] if self._heap else math.inf, batch_at, self._resume_at)

    def advance(self, now: float) -> None:
        """Queues the batch and the deadlines that are due."""
        self._now = now
        if self._batch and now >= self._next_batch_at:
            self._next_batch_at = now + _BATCH_SECONDS + _BATCH_SECONDS_PER_SCOPE * len(self._batch)
            self.add_last(in_order(self._batch))
            self._batch = set()
        while self._heap and self._heap[0][0] <= now:
            deadline, _, key = heapq.heappop(self._heap)
            if self._deadlines.get(key) == deadline:
                del self._deadlines[key]
                self.add_first([key])

    def resume(self) -> None:
        """Puts the postponed scopes first, if their time has come."""
        if self._now >= self._resume_at:
            self._resume_at = math.inf
            self.add_first(reversed(self._postponed))

    def queued(self, strategy: Strategy[Any]) -> Iterator[Key]:
        """Yields the strategy's queued scopes. Each must be `done` before the next is taken."""
        while queue := self._queues[strategy]:
            yield strategy, next(iter(queue))
