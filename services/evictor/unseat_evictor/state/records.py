"""What a new leader needs to know. Each change is noted, so that the journal can write it to NATS.

The tags, key prefixes and field names are the stored format, so they differ from the class names in places.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Generic, TypeVar

from msgspec import field
from msgspec.json import Decoder
from msgspec.structs import replace

from unseat.cluster.moves import OpenMoves
from unseat.model import Pod
from unseat.policy.settings import Settings
from unseat.protocol.messages import MOVE_RECORDS, Cause, Decision, Message, Move
from unseat.rules.move_cooldown import cooldown_ends
from unseat_evictor.state.savings import EmptiedNode, PoolRecord

FIRST_BACKOFF, LONGEST_BACKOFF = 300, 6 * 3600
R = TypeVar("R", bound=Message)


class Eviction(Message, frozen=True):
    """An accepted eviction. It counts against the policy's limits for as long as it is in their window."""

    uid: str
    node: str
    namespace: str
    time: float
    cause: Cause | None = None
    # Set when its move closes: for `moveCooldown`, and so that the owner's other moves do not take that pod for theirs.
    replacement: str = ""


class Backoff(Message, tag="History", frozen=True):
    """A cause's back-off after futile moves, and the signs that it is flapping."""

    cause: Cause
    updated: float
    backoff: float = 0  # the length of the last one, which the next doubles
    until: float = 0
    why: str = ""
    cured: bool = False  # its violation has ended since its last move
    relapses: tuple[float, ...] = ()  # when the violation came back
    nodes: tuple[str, ...] = ()  # for a cause that spans all nodes, those that it lately moved pods from


class ReadyDeficit(Message, tag="Debt", frozen=True):
    """An owner of unknown size that has fewer ready pods than the `ready` that it had before a move."""

    owner: str
    ready: int
    until: float


class Timeouts(Message, tag="Stalls", frozen=True):
    """The replacements that were not ready in time, in a row. One that never appeared is an empty string."""

    replacements: tuple[str, ...]
    last: float


class MoveGroup(Message, tag="Clearing", frozen=True):
    """One cause's moves that clear one node, which need a hold or help only if all of them are made."""

    node: str
    cause: Cause
    progress: float  # when it began, or last evicted
    hold: bool = False
    atomic: bool = field(default=False, name="whole")  # all of its pods have to go
    pending_uid: str = field(default="", name="seats")  # the UID of the pending pod that it makes room for
    waiting: tuple[str, ...] = ()  # with `pending_uid`, the pods that were pending when it began
    planned: tuple[str, ...] = ()  # if it is `atomic`, the pods that were to go when it began
    victims: tuple[str, ...] = ()  # the pods that it has evicted, or released for a surge
    ended: float = 0  # from then on it evicts no more, and its hold is lifted
    judged: bool = False  # `failure` is final
    failure: str = ""
    outcomes: tuple[Decision, ...] = ()  # of its moves, kept back until it is judged
    refused: str = ""  # the name of a pod of its that could not be evicted, or did not stop

    def covers(self, move: Move) -> bool:
        return (move.group_node, move.cause) == (self.node, self.cause)


class Delay(Message, frozen=True):
    """Another tool's eviction of a pod, which the webhook has denied so that the pod can surge."""

    uid: str
    pod: str  # namespace/name
    node: str
    workload: str
    user: str
    since: float  # the first denial
    ended: bool = False  # the pod's eviction is admitted from now on


class EvictionRows(dict[str, Eviction]):
    """By their pod's UID. Change it only by assignment and `pop`, which keep the index."""

    def __init__(self) -> None:
        self.by_replacement: dict[str, Eviction] = {}

    def __setitem__(self, uid: str, eviction: Eviction) -> None:
        self.pop(uid)
        super().__setitem__(uid, eviction)
        if eviction.replacement:
            self.by_replacement[eviction.replacement] = eviction

    def pop(self, uid: str, default: Any = None) -> Any:
        if uid in self:
            self.by_replacement.pop(self[uid].replacement, None)
        return super().pop(uid, default)


class Table(Generic[R]):
    """The records of one type, by key. `changed` holds the keys that have yet to be stored."""

    def __init__(self, key_prefix: str, shape: type[R], key_of: Callable[[R], Any], kind: str = "") -> None:
        """A table with a `kind` shares its key prefix, since a new prefix would need a new permission in NATS."""
        self.key_prefix, self.kind, self.decoder, self._key_of = key_prefix, kind, Decoder(shape), key_of
        self.edits = 0
        self.rows: dict[Any, R] = {}
        self.changed: set[Any] = set()

    def __iter__(self) -> Iterator[R]:
        """Over a copy, so that the table may change meanwhile."""
        return iter(list(self.rows.values()) if self.rows else ())

    def put(self, row: R) -> None:
        key = self._key_of(row)
        if self.rows.get(key) != row:
            self.rows[key] = row
            self.changed.add(key)
            self.edits += 1

    def drop(self, key: Any) -> None:
        if self.rows.pop(key, None):
            self.changed.add(key)
            self.edits += 1

    def restore(self, rows: Iterable[R]) -> None:
        """Takes rows that are stored already."""
        for row in rows:
            self.rows[self._key_of(row)] = row
            self.edits += 1


class Records:
    """All of the evictor's tables."""

    def __init__(self) -> None:
        self.moves = Table(MOVE_RECORDS, Move, lambda move: move.pod.uid)
        self.evictions = Table("eviction", Eviction, lambda eviction: eviction.uid)
        # The same rows, with their indexes.
        self.open_moves = self.moves.rows = OpenMoves()
        self.past_evictions = self.evictions.rows = EvictionRows()
        self.backoffs = Table("history", Backoff, lambda backoff: backoff.cause)
        self.deficits = Table("debt", ReadyDeficit, lambda deficit: deficit.owner)
        self.timeouts = Table("stalls", Timeouts, lambda _: None)  # at most one row
        self.groups = Table("clearing", MoveGroup, lambda group: group.node)
        self.emptied = Table("eviction", EmptiedNode, lambda node: node.key, kind="node")
        self.pools = Table("eviction", PoolRecord, lambda record: record.pool, kind="pool")
        self.delays = Table("debt", Delay, lambda delay: delay.uid, kind="delay")
        # In the order in which they are stored. A new leader repeats a step that a move does not show yet, but never
        # one that it does, so whatever came of that step must be stored before the move.
        self.tables: tuple[Table[Any], ...] = (
            self.evictions,
            self.backoffs,
            self.deficits,
            self.timeouts,
            self.groups,
            self.pools,
            self.emptied,
            self.delays,
            self.moves,
        )
        self._minimums: tuple[int, dict[str, int]] = 0, {}

    @property
    def learned_minimums(self) -> dict[str, int]:
        if self._minimums[0] != self.pools.edits:  # it is asked for with every entry of the log
            pools = self.pools.rows.items()
            self._minimums = self.pools.edits, {pool: record.minimum for pool, record in pools if record.minimum}
        return self._minimums[1]

    def backoff_of(self, cause: Cause, now: float) -> Backoff:
        return self.backoffs.rows.get(cause) or Backoff(cause, now)

    def group_of(self, move: Move) -> MoveGroup | None:
        group = self.groups.rows.get(move.group_node)
        return group if group and group.covers(move) else None

    def back_off(self, cause: Cause, now: float, why: str) -> None:
        """Stops the cause's moves, for twice as long as the last time."""
        record = self.backoff_of(cause, now)
        if now >= record.until:  # moves that were made together fail together, and count once
            seconds = min(max(FIRST_BACKOFF, 2 * record.backoff), LONGEST_BACKOFF)
            self.backoffs.put(replace(record, updated=now, backoff=seconds, until=now + seconds, why=why, relapses=()))

    def expire_evictions(self, now: float, window: float, pods: Mapping[str, Pod], settings: Settings) -> None:
        """Drops the evictions that no limit, open move or `moveCooldown` needs."""
        old = now - max(window, settings.move_cooldown)
        for eviction in [each for each in self.evictions.rows.values() if each.time <= old]:
            placed = pods.get(eviction.replacement)
            if placed is None or (
                not self.open_moves.of_owner(placed.owner_uid) and now >= cooldown_ends(settings, placed)
            ):
                self.evictions.drop(eviction.uid)

    def expire_backoffs(self, now: float) -> None:
        """Drops those that are long over."""
        for record in self.backoffs:
            if now > max(record.until, record.updated) + (LONGEST_BACKOFF if record.backoff else 3600):
                self.backoffs.drop(record.cause)
