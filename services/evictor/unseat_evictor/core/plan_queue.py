"""Chooses which plans are checked in one step. In a flood there are thousands, and a step must stay short."""

from collections import OrderedDict
from collections.abc import Collection, Iterable
from itertools import islice

from unseat.protocol.messages import Cause

_CHECK_ALL_UP_TO, _MOST_URGENT, _BATCH = 120, 10, 60
_BATCH_SECONDS = 0.2


class PlanQueue:
    """A round-robin queue of causes, in which those with a changed plan go to the front."""

    def __init__(self) -> None:
        self._queue: OrderedDict[Cause, None] = OrderedDict()
        self._newly_in_front = 0
        self.next_batch_at = 0.0

    def move_to_front(self, causes: Iterable[Cause]) -> None:
        for cause in causes:
            self._newly_in_front += 1
            self._queue[cause] = None
            self._queue.move_to_end(cause, last=False)

    def start_batch(self, now: float) -> bool:
        """Whether the next batch is due. Batches go by time, since each eviction takes about nine steps."""
        if self.next_batch_at - 2 * _BATCH_SECONDS < now < self.next_batch_at:  # the clock may have been set back
            return False
        self.next_batch_at = now + _BATCH_SECONDS
        return True

    def pick(self, causes: Collection[Cause], urgent: Iterable[Cause], batch: bool) -> Collection[Cause]:
        """All `causes` if they are few. Otherwise the first `urgent` ones, the changed ones, and perhaps a batch."""
        count, self._newly_in_front = min(self._newly_in_front, _BATCH), 0
        if len(causes) <= _CHECK_ALL_UP_TO:
            self._queue.clear()
            return causes
        if len(self._queue) < len(causes):
            self._queue.update(dict.fromkeys(sorted(cause for cause in causes if cause not in self._queue)))
        picked = set(islice((cause for cause in dict.fromkeys(urgent) if cause in causes), _MOST_URGENT))
        for cause in list(islice(self._queue, _BATCH if batch else count)):
            if cause in causes:
                picked.add(cause)
                self._queue.move_to_end(cause)
            else:
                del self._queue[cause]
        return picked
