"""Gets changed records stored in NATS, and changed moves announced to the planners after that."""

import math
from collections.abc import Hashable
from functools import lru_cache
from hashlib import sha256
from itertools import count
from operator import attrgetter
from typing import Any

import msgspec
from msgspec.structs import replace

from unseat.protocol.messages import Move, MovesChanged, encode, records_of_kind
from unseat_evictor.state.context import Context
from unseat_evictor.state.effects import Effect, ReadRecords, RecordsRead, Store
from unseat_evictor.state.records import Table

_MESSAGE_BYTES = 2**18  # a quarter of what NATS takes by default
_MOST_REFUSED = 5000  # in one message, which takes about as many bytes again
_MOST_PLACED = 5000  # likewise; the rest follow in more messages
_REPAIR_SECONDS = 30
_REPEAT_SECONDS = 1
_CHANGED = attrgetter("changed")
_SAID_ONCE: dict[str, Any] = {"closed": (), "complete": False, "refused": {}}  # in an announcement of several parts


class Journal:
    """Lasts for one connection to NATS, and has one Store or ReadRecords under way at a time.

    The records in memory are the truth. So it begins by repairing the stored ones, and does so again now and then,
    since a write from a lost connection or a former leader may arrive after a newer one.
    """

    def __init__(self, context: Context, connection_id: str) -> None:
        self._context, self._records = context, context.records
        self._tokens = (f"{connection_id}-{number}" for number in count())
        self._busy = False
        self._repaired_at: float | None = None
        self._repairs: dict[Table[Any], dict[str, bytes | None]] = {}
        self._announce_all = True
        self._repeat_placed = False
        self._minimums: dict[str, int] | None = {}  # the learned ones as announced; None if a planner may lack them
        self._to_repeat: set[str] = set()
        self._repeated_at = -math.inf
        self._unread: set[str] = set()  # the tokens of our announcements that the log has yet to show
        self._announced_at = math.inf  # the position of the last announcement; infinite while one is on its way

    def covers_all_moves(self, position: int) -> bool:
        """Whether a reader of the log that has reached `position` knows of every move and minimum as it is now."""
        return not (self._records.moves.changed or self._minimums_changed) and position >= self._announced_at

    @property
    def _minimums_changed(self) -> bool:
        return self._minimums != self._records.learned_minimums

    def repeat_minimums(self) -> None:
        """For a planner that may be new."""
        if self._records.learned_minimums:
            self._minimums = None

    def flush(self) -> list[Effect]:
        """The next read or write, if one is due and none is under way."""
        if self._busy:
            return []
        records, now = self._records, self._context.now
        if self._repaired_at is None or abs(now - self._repaired_at) >= _REPAIR_SECONDS:
            # Evictions are many, and a late write does no harm to them, so they are repaired only at the start.
            left_out = () if self._repaired_at is None else (records.evictions.key_prefix,)
            groups = dict.fromkeys(table.key_prefix for table in records.tables if table.key_prefix not in left_out)
            self._busy, self._repaired_at = True, now
            return [ReadRecords(list(groups))]
        announcements = self._announcements() if self._has_news() else []
        if not (announcements or self._repairs or any(map(_CHANGED, records.tables))):
            return []
        writes = [
            (f"{table.key_prefix}.{name}", value)
            for table in records.tables
            if table.changed or table in self._repairs
            for name, value in (self._repairs.pop(table, {}) | _pop_changes(table)).items()
        ]
        self._busy = True
        return [Store(writes, announcements)]

    def repeat_expected(self) -> None:
        """Announces anew the moves that await a gated pod. A webhook that hears no more of them stops gating."""
        now = self._context.now
        if abs(now - self._repeated_at) >= _REPEAT_SECONDS:
            moves = (move for move in self._records.open_moves.being_steered if move.awaits_gated_pod)
            self._repeated_at = now
            self._to_repeat = {move.pod.uid for move in moves if now - move.opened >= _REPEAT_SECONDS}

    def repeat_placed(self) -> None:
        """Announces anew the pods that closed moves have placed, for a planner that may be new."""
        self._repeat_placed = True

    def stored(self) -> None:
        self._busy = False

    def compare(self, read: RecordsRead) -> None:
        """Notes what NATS has wrong, for the next Store."""
        self._busy = False
        for table in self._records.tables:
            if table.key_prefix in read.records and (repairs := _repairs(table, read.records[table.key_prefix])):
                self._repairs[table] = repairs
                self._announce_all |= table is self._records.moves  # a planner that started may have read them

    def read_back(self, message: MovesChanged, sequence: int) -> bool:
        """Whether the announcement is ours. Another evictor's may have misled the planners, so all are sent again."""
        ours = message.token in self._unread
        self._unread.discard(message.token)
        self._announce_all |= not ours
        self._announced_at = math.inf if self._unread or self._announce_all else sequence
        return ours

    def _has_news(self) -> bool:
        """Whether there may be something to announce. It is asked after every entry of the log."""
        context, records = self._context, self._records
        is_repeated = self._announce_all or self._to_repeat or self._repeat_placed
        is_new = records.moves.changed or records.evictions.changed or self._minimums_changed
        return bool(is_repeated or is_new or context.cooldowns.unannounced or context.steering.unannounced)

    def _announcements(self) -> list[MovesChanged]:
        moves, cooldowns, steering = self._records.moves, self._context.cooldowns, self._context.steering
        complete, self._announce_all = self._announce_all, False
        placed = self._placed_to_announce(complete)
        news = placed or cooldowns.unannounced or steering.unannounced or self._minimums_changed
        if not (complete or moves.changed or news or self._to_repeat):
            return []
        due = moves.rows if complete else moves.changed | self._to_repeat
        changed = [moves.rows[uid] for uid in filter(due.__contains__, moves.rows)]
        closed = tuple(sorted(moves.changed.difference(moves.rows)))
        refused = [(uid, e.until) for uid, e in cooldowns.refused.items() if complete or uid in cooldowns.unannounced]
        cooldowns.unannounced, steering.unannounced, self._to_repeat = set(), False, set()
        self._minimums = self._records.learned_minimums
        first, *rest = _batches(changed)
        first_message = MovesChanged(
            next(self._tokens),
            first,
            closed,
            complete,
            dict(refused[-_MOST_REFUSED:]),
            steering.schedulers_off_until(),
            steering.owners_off_until(self._context.now),
            learned_minimums=self._minimums,
        )
        messages = [replace(first_message, placed=placed[:_MOST_PLACED])]
        parts: list[dict[str, Any]] = [{"open": batch} for batch in rest]
        starts = range(_MOST_PLACED, len(placed), _MOST_PLACED)
        parts += ({"open": (), "placed": placed[start : start + _MOST_PLACED]} for start in starts)
        messages += (replace(first_message, token=next(self._tokens), **part, **_SAID_ONCE) for part in parts)
        self._unread.update(message.token for message in messages)
        self._announced_at = math.inf
        return messages

    def _placed_to_announce(self, complete: bool) -> tuple[str, ...]:
        rows, changed = self._records.evictions.rows, self._records.evictions.changed
        uids = rows if complete or self._repeat_placed else sorted(rows.keys() & changed)
        self._repeat_placed = False
        return tuple(rows[uid].replacement for uid in uids if rows[uid].replacement)


def _batches(moves: list[Move]) -> list[tuple[Move, ...]]:
    """The moves, split into at least one part that each fit a message."""
    if len(moves) < 2:
        return [tuple(moves)]
    batches: list[list[Move]] = [[]]
    size = 0
    for move in moves:
        length = len(encode(move))
        if size and size + length > _MESSAGE_BYTES:
            batches.append([])
            size = 0
        batches[-1].append(move)
        size += length
    return list(map(tuple, batches))


@lru_cache(maxsize=1024)  # a move is stored several times
def _record_name(kind: str, key: Hashable) -> str:
    """A hash, since NATS allows few characters in a key."""
    digest = sha256(msgspec.json.encode(key)).hexdigest()[:24]
    return f"{kind}_{digest}" if kind else digest


def _pop_changes(table: Table[Any]) -> dict[str, bytes | None]:
    changed, table.changed = table.changed, set()
    return {_record_name(table.kind, key): encode(table.rows[key]) if key in table.rows else None for key in changed}


def _repairs(table: Table[Any], stored: dict[str, bytes]) -> dict[str, bytes | None]:
    stored = records_of_kind(stored, table.kind)
    right = {_record_name(table.kind, key): encode(row) for key, row in table.rows.items()}
    names = (right.keys() | stored.keys()) - {_record_name(table.kind, key) for key in table.changed}
    return {name: right.get(name) for name in names if right.get(name) != stored.get(name)}
