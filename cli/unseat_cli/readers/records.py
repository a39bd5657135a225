"""The evictor's records, as a command reads them."""

from typing import TypeVar

from msgspec.json import Decoder

from unseat.bus import Bus
from unseat.protocol.messages import UnknownVersion, decode, records_of_kind
from unseat.protocol.status import STATUS_RECORDS, EvictorStatus
from unseat_cli.output.terminal import warn

STALE_SECONDS = 15
R = TypeVar("R")


async def read(bus: Bus, group: str, shape: type[R], kind: str = "") -> list[R]:
    rows, decoder = [], Decoder(shape)
    for name, data in sorted(records_of_kind(await bus.records(group), kind).items()):
        try:
            rows.append(decode(data, decoder))
        except (ValueError, UnknownVersion) as error:
            warn(f"skipped the record {group}.{name}: {error}")
    return rows


async def statuses(bus: Bus, now: float) -> list[EvictorStatus]:
    """The one that matters most comes first: a fresh one before a stale one, and then a real one before a dry run."""
    rows = await read(bus, STATUS_RECORDS, EvictorStatus)
    return sorted(rows, key=lambda each: (-each.time if is_stale(each, now) else -float("inf"), each.dry_run))


def is_stale(status: EvictorStatus, now: float) -> bool:
    return now - status.time > STALE_SECONDS
