"""The moves that have closed lately, which strategies that search the nodes must not undo or repeat."""

import math
from collections import Counter, OrderedDict, defaultdict
from collections.abc import Iterator
from copy import deepcopy

from unseat.protocol.messages import Cause, Move

RECENT_SECONDS = 900  # longer than the 10 minutes after which Cluster Autoscaler removes an emptied node


class NodeTally:
    """One node for each closed move, kept for some seconds and counted by cause, since packing makes thousands."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._entries: OrderedDict[str, tuple[Cause, str, float]] = OrderedDict()  # by the pod's UID, oldest first
        self.by_cause: defaultdict[Cause, Counter[str]] = defaultdict(Counter)
        self.expiries: OrderedDict[tuple[Cause, str], float] = OrderedDict()  # of those nodes, the soonest first

    def add(self, move: Move, node: str, ended: float) -> None:
        self._entries[move.pod.uid] = move.cause, node, ended + self._seconds
        self.by_cause[move.cause][node] += 1
        self.expiries[move.cause, node] = ended + self._seconds
        self.expiries.move_to_end((move.cause, node))

    def discard(self, uid: str) -> None:
        if uid in self._entries:
            cause, node, _ = self._entries.pop(uid)
            counts = self.by_cause[cause]
            counts[node] -= 1
            if not counts[node]:
                del counts[node], self.expiries[cause, node]
            if not counts:
                del self.by_cause[cause]

    def advance(self, now: float) -> None:
        while self._entries and next(iter(self._entries.values()))[2] <= now:
            self.discard(next(iter(self._entries)))

    @property
    def next_expiry(self) -> float:
        """When the next node is forgotten."""
        return next(iter(self.expiries.values()), math.inf)


class RecentMoves:
    """Closed moves with the time at which each ended."""

    def __init__(self, move_cooldown: float = 0) -> None:
        self._moves: OrderedDict[str, tuple[Move, float]] = OrderedDict()  # oldest first
        self._new: dict[str, Move] = {}  # they get their time at the next `advance`
        self.sources = NodeTally(RECENT_SECONDS)
        # Both have the nodes where moves landed, but for futile or missed ones. They differ in how long.
        self.destinations, self.targets = NodeTally(RECENT_SECONDS), NodeTally(move_cooldown)
        self.origins: dict[str, tuple[str, float]] = {}  # by each replacement's UID, the old node and the time
        self.placed: set[str] = set()  # the UIDs of the replacements of all strategies' moves, open ones included

    def __iter__(self) -> Iterator[tuple[Move, float]]:
        return iter(self._moves.values())

    def get(self, uid: str) -> tuple[Move, float] | None:
        return self._moves.get(uid)

    def copy(self) -> "RecentMoves":
        other = RecentMoves()
        other._moves, other._new, other.origins = self._moves.copy(), dict(self._new), dict(self.origins)
        other.sources, other.destinations, other.targets = deepcopy(self._tallies)
        other.placed = set(self.placed)
        return other

    def add(self, move: Move) -> None:
        self.discard(move.pod.uid)
        self._new[move.pod.uid] = move

    def discard(self, uid: str) -> None:
        self._new.pop(uid, None)
        self._forget(uid)
        for tally in self._tallies:
            tally.discard(uid)

    def advance(self, now: float) -> None:
        """Dates the moves that were added, and forgets the old ones."""
        for move in self._new.values():
            self._remember(move, now)
        self._new.clear()
        while (oldest := next(iter(self), None)) and oldest[1] + RECENT_SECONDS <= now:
            self._forget(oldest[0].pod.uid)
        for tally in self._tallies:
            tally.advance(now)

    @property
    def _tallies(self) -> tuple[NodeTally, NodeTally, NodeTally]:
        return self.sources, self.destinations, self.targets

    def _remember(self, move: Move, ended: float) -> None:
        self._moves[move.pod.uid], self.origins[move.replacement] = (move, ended), (move.pod.node, ended)
        self.sources.add(move, move.group_node, ended)
        if not (move.futile or (move.steering and move.landed != move.target)):
            self.destinations.add(move, move.landed, ended)
            self.targets.add(move, move.landed, ended)

    def _forget(self, uid: str) -> None:
        if found := self._moves.pop(uid, None):
            self.origins.pop(found[0].replacement, None)
