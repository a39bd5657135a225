"""The cluster as the log's readers last saw it, which a new epoch starts from."""

import logging

from msgspec.json import Decoder

from unseat.base.errors import Unavailable
from unseat.bus import Bus
from unseat.model import AnyObject
from unseat.protocol.messages import Event, SnapshotPointer, UnknownVersion, decode
from unseat.runtime import snapshots
from unseat_watcher.changes import Mirror

_EVENT = Decoder(Event)
log = logging.getLogger(__name__)


async def published(bus: Bus, current: Mirror) -> Mirror | None:
    """Objects that have not changed since are `current`'s own, so this is no second copy."""
    earlier, loaded = Mirror(), False

    def keep(item: AnyObject) -> None:
        kind, key = type(item).__name__, item.key
        ours = current.tables[kind].get(key)
        item = ours if ours is not None and ours == item else item
        earlier.tables[kind][item.key] = item

    async def replay(pointer: SnapshotPointer) -> None:
        position, serial, (_, head) = pointer.sequence, pointer.serial, await bus.bounds()
        async with bus.read(position) as reader:
            while position < head:
                entries = await reader.receive()
                position = entries[-1].sequence
                for event in (decode(each.data, _EVENT) for each in entries if each.subject.startswith("event.")):
                    if (event.epoch, event.serial) == (pointer.epoch, serial + 1):
                        serial += 1
                        if event.what == "removed":
                            earlier.tables[type(event.object).__name__].pop(event.object.key, None)
                        else:
                            keep(event.object)

    try:
        if pointer := await snapshots.latest(bus):
            async for part in snapshots.parts(bus, pointer):
                for item in part:
                    keep(item)
            loaded = True
            await replay(pointer)
    except (Unavailable, ValueError, UnknownVersion) as error:
        log.warning("the earlier log cannot be read to its end: %s", error)
    return earlier if loaded else None
