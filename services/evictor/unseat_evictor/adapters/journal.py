"""Writes the records to the bus, and then announces changed moves to the planners."""

import math
import secrets
from collections.abc import Callable, Iterable
from hashlib import sha256
from typing import Any

import anyio
import msgspec

from unseat.bus import Bus, send
from unseat.errors import Unavailable
from unseat.messages import Message, MovesChanged, encode
from unseat.runtime.records import read_records
from unseat.runtime.supervision import Wakeup
from unseat_evictor.core.core import Core
from unseat_evictor.state.records import Records, Table

_MOVES_PER_MESSAGE = 100
_CHECK_SECONDS = 5
_AUDIT_SECONDS = 30
_MARKER = "evictor"


class Marker(Message, frozen=True):
    """If this record is gone, the others are too."""

    token: str


async def restore(bus: Bus, records: Records) -> None:
    for table in records.tables:
        table.restore(await read_records(bus, table.group, table.decoder))


class Journal:
    """For one connection. The records in memory are the truth, so it begins by putting the stored ones right."""

    def __init__(self, bus: Bus, core: Core, leading: Callable[[], bool]) -> None:
        self._bus, self._core, self._leading = bus, core, leading
        self._bell = Wakeup()
        self._unread: set[str] = set()
        self._announce_all = True
        self._marker = encode(Marker(secrets.token_hex(8)))

    def flush(self) -> None:
        if any(table.changed for table in self._core.records.tables):
            self._bell.ring()

    def read_back(self, message: MovesChanged, sequence: int) -> bool:
        """Whether the message is ours. Another evictor's may have misled the planners, so ours are sent again."""
        ours = message.token in self._unread
        self._unread.discard(message.token)
        if not ours:
            self._announce_all = True
            self._bell.ring()
        self._core.announced = math.inf if self._unread or self._announce_all else sequence
        return ours

    async def run(self) -> None:
        records = self._core.records
        await self._set(_MARKER, self._marker)
        await self._write(records.tables)
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._notice_loss)
            while True:
                audit_due = anyio.current_time() + _AUDIT_SECONDS
                while (left := audit_due - anyio.current_time()) > 0:
                    await self._bell.wait(left)
                    await self._write()
                # A write from a lost connection, or from a deposed leader, may arrive after a newer one.
                # Evictions are many, and each is written only once.
                await self._write([table for table in records.tables if table is not records.evictions])

    async def _write(self, audited: Iterable[Table[Any]] = ()) -> None:
        """Writes what has changed, and whatever else the bus has wrong in the audited tables."""
        records = self._core.records
        stored = {table: await self._bus.records(table.group) for table in audited}
        repairs = {table: _repairs(table, found) for table, found in stored.items()}
        self._announce_all |= bool(repairs.get(records.moves))  # a planner that started may have read them
        announcements = self._announcements()
        # Moves go last. A successor repeats a step that a move does not show yet, but never one that it does,
        # so the eviction, debt or back-off that came of that step must be stored by then.
        writes = [
            (f"{table.group}.{name}", value)
            for table in sorted(records.tables, key=lambda table: table is records.moves)
            for name, value in (repairs.get(table, {}) | _changes(table)).items()
        ]
        for key, value in writes:
            await self._set(key, value)
        if announcements:
            self._check_lease()
            await send(self._bus, announcements)

    def _announcements(self) -> list[MovesChanged]:
        moves = self._core.records.moves
        complete, self._announce_all = self._announce_all, False
        if not (complete or moves.changed):
            return []
        open_moves = [move for uid, move in moves.rows.items() if complete or uid in moves.changed]
        closed = tuple(sorted(moves.changed - moves.rows.keys()))
        messages = [
            MovesChanged(
                secrets.token_hex(8),
                tuple(open_moves[start : start + _MOVES_PER_MESSAGE]),
                closed,
                complete and not start,
            )
            for start in range(0, len(open_moves) or 1, _MOVES_PER_MESSAGE)
        ]
        self._unread.update(message.token for message in messages)
        self._core.announced = math.inf
        return messages

    def _check_lease(self) -> None:
        if not self._leading():
            raise Unavailable("the Lease has run out")

    async def _set(self, key: str, value: bytes | None) -> None:
        self._check_lease()
        await self._bus.set_record(key, value)

    async def _notice_loss(self) -> None:
        while await self._bus.record(_MARKER) == self._marker:
            await anyio.sleep(_CHECK_SECONDS)
        raise Unavailable("the bus has lost the evictor's records")


def _name(identity: object) -> str:
    """Keys on the bus allow few characters."""
    return sha256(msgspec.json.encode(identity)).hexdigest()[:24]


def _changes(table: Table[Any]) -> dict[str, bytes | None]:
    changed, table.changed = table.changed, set()
    return {_name(key): encode(table.rows[key]) if key in table.rows else None for key in changed}


def _repairs(table: Table[Any], stored: dict[str, bytes]) -> dict[str, bytes | None]:
    right = {_name(key): encode(row) for key, row in table.rows.items()}
    names = (right.keys() | stored.keys()) - set(map(_name, table.changed))
    return {name: right.get(name) for name in names if right.get(name) != stored.get(name)}
