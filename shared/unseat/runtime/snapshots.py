"""A snapshot is gzipped JSON lines, so that it is written and read in parts, between which other tasks run."""

import gzip
import io
import zlib
from collections.abc import AsyncIterator, Iterator, Sequence
from typing import Any

from anyio.lowlevel import checkpoint
from msgspec.json import Decoder

from unseat.base.errors import Unavailable
from unseat.bus import Bus
from unseat.cluster.state import Cluster
from unseat.model import AnyObject, Pod
from unseat.protocol.messages import SNAPSHOT_RECORD, SnapshotPart, SnapshotPointer, UnknownVersion, decode, encode
from unseat.runtime.pod_columns import SnapshotPods, pack, unpack
from unseat.runtime.reading import read

_PART = 300
_LINE: Decoder[Any] = Decoder(SnapshotPart | SnapshotPods)


def _lines(objects: Sequence[AnyObject]) -> Iterator[bytes]:
    if others := [item for item in objects if not isinstance(item, Pod)]:
        yield encode(SnapshotPart([*others]))
    if pods := [item for item in objects if isinstance(item, Pod)]:
        yield encode(pack(pods))


async def store(bus: Bus, pointer: SnapshotPointer, objects: Sequence[AnyObject]) -> None:
    data = io.BytesIO()
    with gzip.GzipFile(fileobj=data, mode="wb", compresslevel=1) as file:
        for start in range(0, len(objects), _PART):
            for line in _lines(objects[start : start + _PART]):
                await checkpoint()
                file.write(line + b"\n")
                await checkpoint()
    await bus.add_snapshot(pointer.name, data.getvalue(), pointer)
    await bus.set_record(SNAPSHOT_RECORD, encode(pointer))


async def latest(bus: Bus) -> SnapshotPointer | None:
    data = await bus.record(SNAPSHOT_RECORD)
    try:
        return decode(data, Decoder(SnapshotPointer)) if data else None
    except (ValueError, UnknownVersion) as error:
        raise Unavailable(f"the pointer to the snapshot cannot be read: {error}") from error


async def parts(bus: Bus, pointer: SnapshotPointer) -> AsyncIterator[list[AnyObject]]:
    data = io.BytesIO(await bus.snapshot(pointer.name))
    try:
        for line in io.BufferedReader(gzip.GzipFile(fileobj=data), 2**18):
            part = read(line, _LINE)
            yield part.objects if isinstance(part, SnapshotPart) else [*unpack(part)]
            await checkpoint()
    except (ValueError, IndexError, OSError, EOFError, zlib.error, UnknownVersion) as error:
        raise Unavailable(f"the snapshot {pointer.name} cannot be read: {error}") from error


async def load(bus: Bus, pointer: SnapshotPointer) -> Cluster:
    cluster = Cluster()
    async for objects in parts(bus, pointer):
        for item in objects:
            cluster.apply(item)
    return cluster
