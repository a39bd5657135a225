"""What the evictor must not forget. Each change is noted, so that the service can write it to the bus."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, Generic, TypeVar

from msgspec.json import Decoder
from msgspec.structs import replace

from unseat.messages import MOVE_RECORDS, Cause, Decision, Message, Move

FIRST_BACKOFF, LONGEST_BACKOFF = 300, 6 * 3600
R = TypeVar("R", bound=Message)


class Eviction(Message, frozen=True):
    """Counts against the policy's limits for as long as it is in their window."""

    uid: str
    node: str
    namespace: str
    time: float
    cause: Cause | None = None


class Backoff(Message, tag="History", frozen=True):
    """How a cause's moves have gone."""

    cause: Cause
    updated: float
    backoff: float = 0
    until: float = 0
    why: str = ""
    cured: bool = False
    relapses: tuple[float, ...] = ()
    nodes: tuple[str, ...] = ()  # for a cause that spans all nodes, those that it lately moved pods from


class ReadyDeficit(Message, tag="Debt", frozen=True):
    """An inferred workload that has not got its ready count back."""

    owner: str
    ready: int
    until: float


class Timeouts(Message, tag="Stalls", frozen=True):
    """The replacements that have timed out in a row; one that never appeared is an empty string."""

    replacements: tuple[str, ...]
    last: float


class MoveGroup(Message, tag="Clearing", frozen=True):
    """A plan under way on one node, which needs a hold or helps only as a whole."""

    node: str
    cause: Cause
    progress: float  # when it began, or last evicted
    hold: bool = False
    whole: bool = False
    seats: str = ""
    waiting: tuple[str, ...] = ()  # with `seats`, the pods that were pending when it began
    planned: tuple[str, ...] = ()  # with `whole`, the pods that were to go when it began
    victims: tuple[str, ...] = ()
    ended: float = 0  # and the hold is lifted
    judged: bool = False
    failure: str = ""
    outcomes: tuple[Decision, ...] = ()  # of its moves, kept back until it is judged

    def covers(self, move: Move) -> bool:
        return (move.pod.node, move.cause) == (self.node, self.cause)


class Table(Generic[R]):
    def __init__(self, group: str, shape: type[R], identify: Callable[[R], Any]) -> None:
        self.group, self.decoder, self._identify = group, Decoder(shape), identify
        self.rows: dict[Any, R] = {}
        self.changed: set[Any] = set()

    def __iter__(self) -> Iterator[R]:
        return iter(list(self.rows.values()))

    def put(self, row: R) -> None:
        identity = self._identify(row)
        if self.rows.get(identity) != row:
            self.rows[identity] = row
            self.changed.add(identity)

    def drop(self, identity: Any) -> None:
        if self.rows.pop(identity, None):
            self.changed.add(identity)

    def restore(self, rows: Iterable[R]) -> None:
        self.rows.update((self._identify(row), row) for row in rows)


class Records:
    def __init__(self) -> None:
        self.moves = Table(MOVE_RECORDS, Move, lambda move: move.pod.uid)
        self.evictions = Table("eviction", Eviction, lambda eviction: eviction.uid)
        self.histories = Table("history", Backoff, lambda history: history.cause)
        self.debts = Table("debt", ReadyDeficit, lambda debt: debt.owner)
        self.stalls = Table("stalls", Timeouts, lambda _: None)
        self.clearings = Table("clearing", MoveGroup, lambda clearing: clearing.node)
        self.tables: tuple[Table[Any], ...] = (
            self.moves,
            self.evictions,
            self.histories,
            self.debts,
            self.stalls,
            self.clearings,
        )

    def history(self, cause: Cause, now: float) -> Backoff:
        return self.histories.rows.get(cause) or Backoff(cause, now)

    def clearing_of(self, move: Move) -> MoveGroup | None:
        clearing = self.clearings.rows.get(move.pod.node)
        return clearing if clearing and clearing.covers(move) else None

    def back_off(self, cause: Cause, now: float, why: str) -> None:
        history = self.history(cause, now)
        if now >= history.until:  # moves that were made together fail together, and count once
            backoff = min(max(FIRST_BACKOFF, 2 * history.backoff), LONGEST_BACKOFF)
            self.histories.put(
                replace(history, updated=now, backoff=backoff, until=now + backoff, why=why, relapses=())
            )

    def expire(self, now: float, window: float) -> None:
        for eviction in self.evictions:
            if eviction.time <= now - window:
                self.evictions.drop(eviction.uid)
        for history in self.histories:
            if now > max(history.until, history.updated) + (LONGEST_BACKOFF if history.backoff else 3600):
                self.histories.drop(history.cause)
