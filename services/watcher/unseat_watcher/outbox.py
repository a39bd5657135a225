"""Changes on their way to the bus, and when they are due.

Waking a reader costs more than the change that it reads. So once pods change steadily they go in batches, and anything
else takes the batch with it. A short burst, such as one step of a drain, is not held up.
"""

import math
from collections import deque

from unseat.model import Pod, ReplicaSet, Sample
from unseat_watcher.changes import Change

BATCH_SECONDS = 0.2
BURST = 25  # flushes
FULL = 5000  # watches are not read while this many wait
_MOST_AT_ONCE = 1000  # so that heartbeats get through a flood


class Outbox:
    def __init__(self) -> None:
        self._changes: deque[tuple[float, Change]] = deque()
        self._urgent = False
        self._next_batch = -math.inf

    def __len__(self) -> int:
        return len(self._changes)

    def add(self, seen: float, change: Change) -> bool:
        """Returns whether that has brought `due` forward."""
        before = self.due
        self._changes.append((seen, change))
        self._urgent |= not isinstance(change.object, (Pod, ReplicaSet, Sample)) or len(self) >= _MOST_AT_ONCE
        return self.due < before

    @property
    def due(self) -> float:
        return -math.inf if self._urgent else self._next_batch if self._changes else math.inf

    def take(self, now: float, most: int = _MOST_AT_ONCE) -> list[tuple[float, Change]]:
        taken = [self._changes.popleft() for _ in range(min(most, _MOST_AT_ONCE, len(self)))]
        if taken:
            saved_up = max(self._next_batch, now - (BURST - 1) * BATCH_SECONDS)
            self._next_batch = min(saved_up, now) + BATCH_SECONDS
        self._urgent = bool(self._changes)
        return taken
