"""The moves that have closed lately, which strategies that search the nodes must not undo or repeat."""

import math
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator

from unseat.protocol.messages import Cause, Move

RECENT_SECONDS = 900  # longer than the 10 minutes after which Cluster Autoscaler removes an emptied node


class RecentMoves:
    """Closed moves with the time at which each ended. Packing makes thousands, so their nodes are kept tallied."""

    def __init__(self) -> None:
        self._moves: OrderedDict[str, tuple[Move, float]] = OrderedDict()  # oldest first
        self._new: dict[str, Move] = {}  # they get their time at the next `advance`
        self.sources: defaultdict[Cause, Counter[str]] = defaultdict(Counter)
        self.targets: defaultdict[Cause, Counter[str]] = defaultdict(Counter)  # but for futile or missed ones
        self.origins: dict[str, tuple[str, float]] = {}  # by each replacement's UID, the old node and the time

    def __iter__(self) -> Iterator[tuple[Move, float]]:
        return iter(self._moves.values())

    def get(self, uid: str) -> tuple[Move, float] | None:
        return self._moves.get(uid)

    def copy(self) -> "RecentMoves":
        other = RecentMoves()
        other._new = dict(self._new)
        for move, ended in self:
            other._remember(move, ended)
        return other

    def add(self, move: Move) -> None:
        self.discard(move.pod.uid)
        self._new[move.pod.uid] = move

    def discard(self, uid: str) -> None:
        self._new.pop(uid, None)
        if uid in self._moves:
            move, _ = self._moves.pop(uid)
            self.origins.pop(move.replacement, None)
            self._tally(move, -1)

    def advance(self, now: float) -> None:
        """Dates the moves that were added, and forgets the old ones."""
        for move in self._new.values():
            self._remember(move, now)
        self._new.clear()
        while self.next_expiry <= now:
            self.discard(next(iter(self._moves)))

    @property
    def next_expiry(self) -> float:
        return next((ended + RECENT_SECONDS for _, ended in self), math.inf)

    def _remember(self, move: Move, ended: float) -> None:
        self._moves[move.pod.uid], self.origins[move.replacement] = (move, ended), (move.pod.node, ended)
        self._tally(move, 1)

    def _tally(self, move: Move, step: int) -> None:
        astray = move.futile or (move.steering and move.landed != move.target)
        ends = [(self.sources, move.pod.node), *([] if astray else [(self.targets, move.landed)])]
        for by_cause, node in ends:
            counts = by_cause[move.cause]
            counts[node] += step
            if not counts[node]:
                del counts[node]
                if not counts:
                    del by_cause[move.cause]
