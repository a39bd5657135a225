"""Which plans are checked in one step. In a flood there are thousands, and a step must stay short."""

from collections import OrderedDict
from collections.abc import Collection, Iterable
from itertools import islice

from unseat.messages import Cause

_FAVOURED, _IN_TURN = 60, 60


class Rota:
    def __init__(self) -> None:
        self._queue: OrderedDict[Cause, None] = OrderedDict()

    def promote(self, causes: Iterable[Cause]) -> None:
        for cause in causes:
            self._queue[cause] = None
            self._queue.move_to_end(cause, last=False)

    def pick(self, causes: Collection[Cause], favoured: Iterable[Cause]) -> Collection[Cause]:
        """All of them if they are few. Otherwise some of the favoured, and the others in turn."""
        if len(causes) <= _FAVOURED + _IN_TURN:
            self._queue.clear()
            return causes
        if len(self._queue) < len(causes):
            self._queue.update(dict.fromkeys(sorted(cause for cause in causes if cause not in self._queue)))
        picked = set(islice((cause for cause in dict.fromkeys(favoured) if cause in causes), _FAVOURED))
        for cause in list(islice(self._queue, _IN_TURN)):
            if cause in causes:
                picked.add(cause)
                self._queue.move_to_end(cause)
            else:
                del self._queue[cause]
        return picked
