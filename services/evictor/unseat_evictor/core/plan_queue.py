"""Which plans are checked in one step. In a flood there are thousands, and a step must stay short."""

from collections import OrderedDict
from collections.abc import Collection, Iterable
from itertools import islice

from unseat.messages import Cause

_FEW, _FAVOURED, _IN_TURN = 120, 10, 60
_TURN_SECONDS = 0.2


class PlanQueue:
    def __init__(self) -> None:
        self._queue: OrderedDict[Cause, None] = OrderedDict()
        self._promoted = 0
        self.next_turn = 0.0

    def promote(self, causes: Iterable[Cause]) -> None:
        for cause in causes:
            self._promoted += 1
            self._queue[cause] = None
            self._queue.move_to_end(cause, last=False)

    def take_turn(self, now: float) -> bool:
        """Whether one is due. They go by time, since each eviction takes about nine steps."""
        if self.next_turn - 2 * _TURN_SECONDS < now < self.next_turn:  # the clock may have been set back
            return False
        self.next_turn = now + _TURN_SECONDS
        return True

    def pick(self, causes: Collection[Cause], favoured: Iterable[Cause], turn: bool) -> Collection[Cause]:
        """All of them if they are few. Otherwise some of the favoured, the promoted, and in a turn some others."""
        count, self._promoted = min(self._promoted, _IN_TURN), 0
        if len(causes) <= _FEW:
            self._queue.clear()
            return causes
        if len(self._queue) < len(causes):
            self._queue.update(dict.fromkeys(sorted(cause for cause in causes if cause not in self._queue)))
        picked = set(islice((cause for cause in dict.fromkeys(favoured) if cause in causes), _FAVOURED))
        for cause in list(islice(self._queue, _IN_TURN if turn else count)):
            if cause in causes:
                picked.add(cause)
                self._queue.move_to_end(cause)
            else:
                del self._queue[cause]
        return picked
