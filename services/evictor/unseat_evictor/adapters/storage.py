"""Reads and writes the evictor's records in NATS."""

import secrets
from collections.abc import Callable

import anyio

from unseat.base.errors import Unavailable
from unseat.bus import Bus, send
from unseat.protocol.messages import Message, encode
from unseat.runtime.records import read_records
from unseat_evictor.state.effects import ReadRecords, RecordsRead, Store, Stored
from unseat_evictor.state.records import Records

_CHECK_SECONDS = 5
_MARKER = "evictor"


class Marker(Message, frozen=True):
    """A record that only shows that the others are still there."""

    token: str


async def load_records(bus: Bus) -> Records:
    """What the former leader stored."""
    records = Records()
    for table in records.tables:
        table.restore(await read_records(bus, table.key_prefix, table.decoder, table.kind))
    return records


class Storage:
    """Lasts for one connection. It writes only while `leading` says that the Lease is ours."""

    def __init__(self, bus: Bus, leading: Callable[[], bool]) -> None:
        self._bus, self._leading = bus, leading
        self.connection_id = secrets.token_hex(8)
        self._marker = encode(Marker(self.connection_id))

    async def write_marker(self) -> None:
        await self._write(_MARKER, self._marker)

    async def watch_marker(self) -> None:
        """Raises Unavailable once NATS has lost the records, so that a new connection stores them again."""
        while await self._bus.record(_MARKER) == self._marker:
            await anyio.sleep(_CHECK_SECONDS)
        raise Unavailable("the bus has lost the evictor's records")

    async def read(self, effect: ReadRecords) -> RecordsRead:
        return RecordsRead({group: await self._bus.records(group) for group in effect.groups})

    async def store(self, effect: Store) -> Stored:
        for key, value in effect.records:
            await self._write(key, value)
        if effect.announcements:
            self._check_lease()
            await send(self._bus, effect.announcements)
        return Stored()

    async def _write(self, key: str, value: bytes | None) -> None:
        self._check_lease()
        await self._bus.set_record(key, value)

    def _check_lease(self) -> None:
        if not self._leading():
            raise Unavailable("the Lease has run out")
