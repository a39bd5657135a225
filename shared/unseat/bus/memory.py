"""The bus of `unseat run` without NATS. It lasts as long as the process."""

from collections import defaultdict, deque
from collections.abc import AsyncIterator, Sequence
from contextlib import asynccontextmanager

from anyio.lowlevel import checkpoint

from unseat.base.errors import Unavailable
from unseat.bus import Bus, Entry, Reader, Stream, stream_of
from unseat.bus.inbox import Inbox
from unseat.protocol.messages import SnapshotPointer


class MemoryBus:
    def __init__(self, keep: int = 30_000) -> None:
        self._streams: dict[Stream, deque[Entry]] = defaultdict(lambda: deque(maxlen=keep))
        self._inboxes: dict[Stream, set[Inbox]] = defaultdict(set)
        self._records: dict[str, bytes] = {}
        self._snapshots: deque[tuple[str, bytes]] = deque(maxlen=2)

    @asynccontextmanager
    async def connect(self) -> AsyncIterator[Bus]:
        yield self

    async def publish(self, messages: Sequence[tuple[str, bytes]], ids: Sequence[str] = ()) -> None:
        """It ignores `ids`, since nothing here fails and has to be sent again."""
        for subject, data in messages:
            stream = stream_of(subject)
            entries = self._streams[stream]
            entries.append(Entry(entries[-1].sequence + 1 if entries else 1, subject, data))
            for inbox in self._inboxes[stream]:
                inbox.deliver(entries[-1])
        await checkpoint()

    async def bounds(self, stream: Stream = "log") -> tuple[int, int]:
        entries = self._streams[stream]
        return (entries[0].sequence, entries[-1].sequence) if entries else (0, 0)

    @asynccontextmanager
    async def read(self, after: int, stream: Stream = "log") -> AsyncIterator[Reader]:
        inbox = Inbox(after)
        for entry in self._streams[stream]:
            if entry.sequence > after:
                inbox.deliver(entry)
        self._inboxes[stream].add(inbox)
        try:
            yield inbox
        finally:
            self._inboxes[stream].remove(inbox)

    async def scan(self, after: int, stream: Stream = "log") -> AsyncIterator[list[Entry]]:
        if entries := [entry for entry in self._streams[stream] if entry.sequence > after]:
            yield entries

    async def record(self, key: str) -> bytes | None:
        return self._records.get(key)

    async def records(self, group: str) -> dict[str, bytes]:
        prefix = f"{group}."
        return {key.removeprefix(prefix): value for key, value in self._records.items() if key.startswith(prefix)}

    async def set_record(self, key: str, value: bytes | None) -> None:
        if value is None:
            self._records.pop(key, None)
        else:
            self._records[key] = value

    async def snapshot(self, name: str) -> bytes:
        if (data := dict(self._snapshots).get(name)) is None:
            raise Unavailable(f"the snapshot {name} is gone")
        return data

    async def has_snapshot(self, name: str) -> bool:
        return name in dict(self._snapshots)

    async def add_snapshot(self, name: str, data: bytes, pointer: SnapshotPointer | None = None) -> None:
        self._snapshots.append((name, data))
