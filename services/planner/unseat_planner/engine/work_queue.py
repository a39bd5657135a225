"""Which scopes are evaluated next."""

import heapq
import math
from collections import OrderedDict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from itertools import count
from typing import Any

from unseat_planner.strategies.base import Strategy

Key = tuple[Strategy[Any], Hashable]
_REST_SECONDS = 1
_REST_SECONDS_PER_SCOPE = 0.02


class WorkQueue:
    """Each strategy has a queue of its own, so that a new zone's thousand spread groups do not delay a cordon."""

    def __init__(self, strategies: Sequence[Strategy[Any]]) -> None:
        self._queues: dict[Strategy[Any], OrderedDict[Hashable, None]] = {each: OrderedDict() for each in strategies}
        self._resting: set[Key] = set()
        self._rest_ends = -math.inf
        self._deadlines: dict[Key, float] = {}
        self._heap: list[tuple[float, int, Key]] = []
        self._tiebreak = count()
        self._cooling: dict[Key, float] = {}
        self._put_off: set[Key] = set()  # woken while cooling
        self._now = -math.inf

    def __contains__(self, key: Key) -> bool:
        return key[1] in self._queues[key[0]] or key in self._resting or key in self._put_off

    @property
    def busy(self) -> bool:
        return any(self._queues.values())

    def first(self, keys: Iterable[Key]) -> None:
        for strategy, scope in self._cool(keys):
            self._queues[strategy][scope] = None
            self._queues[strategy].move_to_end(scope, last=False)

    def last(self, keys: Iterable[Key]) -> None:
        for strategy, scope in self._cool(keys):
            self._queues[strategy].setdefault(scope)

    def _cool(self, keys: Iterable[Key]) -> Iterator[Key]:
        for key in keys:
            if (until := self._cooling.get(key, -math.inf)) > self._now:
                self._put_off.add(key)
                self._set_deadline(key, until)
            else:
                yield key

    def together(self, keys: Iterable[Key]) -> None:
        """With a rest after each round, which is longer the more scopes it had."""
        self._resting.update(keys)

    def done(self, key: Key, deadline: float, pause: float = 0) -> None:
        """Whatever happens, it is not taken again before the pause is over."""
        self._queues[key[0]].pop(key[1], None)
        self._resting.discard(key)
        self._cooling.pop(key, None)
        self._put_off.discard(key)
        if pause:
            self._cooling[key] = self._now + pause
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
        return min(self._heap[0][0] if self._heap else math.inf, self._rest_ends if self._resting else math.inf)

    def advance(self, now: float) -> None:
        self._now = now
        if self._resting and now >= self._rest_ends:
            self._rest_ends = now + _REST_SECONDS + _REST_SECONDS_PER_SCOPE * len(self._resting)
            self.last(self._resting)
            self._resting = set()
        while self._heap and self._heap[0][0] <= now:
            deadline, _, key = heapq.heappop(self._heap)
            if self._deadlines.get(key) == deadline:
                del self._deadlines[key]
                self.first([key])

    def queued(self, strategy: Strategy[Any]) -> Iterator[Key]:
        """Each must be `done` before the next is taken."""
        while queue := self._queues[strategy]:
            yield strategy, next(iter(queue))
