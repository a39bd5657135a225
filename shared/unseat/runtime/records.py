"""Reads a group of the evictor's records."""

from typing import TypeVar

from msgspec.json import Decoder

from unseat.base.errors import Unavailable
from unseat.bus import Bus
from unseat.protocol.messages import UnknownVersion, decode, records_of_kind
from unseat.runtime.supervision import skip

R = TypeVar("R")


async def read_records(bus: Bus, group: str, decoder: "Decoder[R]", kind: str = "") -> list[R]:
    rows = []
    for name, data in records_of_kind(await bus.records(group), kind).items():
        try:
            rows.append(decode(data, decoder))
        except ValueError as error:
            skip("record", f"{group}.{name}: {error}")
        except UnknownVersion as error:
            raise Unavailable(f"the record {group}.{name}: {error}") from error
    return rows
