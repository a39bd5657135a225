"""Reads a group of the evictor's records."""

from typing import TypeVar

from msgspec.json import Decoder

from unseat.base.errors import Unavailable
from unseat.bus import Bus
from unseat.protocol.messages import UnknownVersion, decode
from unseat.runtime.supervision import skip

R = TypeVar("R")


async def read_records(bus: Bus, group: str, decoder: "Decoder[R]") -> list[R]:
    rows = []
    for name, data in (await bus.records(group)).items():
        try:
            rows.append(decode(data, decoder))
        except ValueError as error:
            skip("record", f"{group}.{name}: {error}")
        except UnknownVersion as error:
            raise Unavailable(f"the record {group}.{name}: {error}") from error
    return rows
