"""The bus on NATS JetStream, 2.9 and later."""

import logging
import re
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import lru_cache
from itertools import zip_longest

import anyio

from unseat.base.errors import Unavailable
from unseat.bus import Archive, Entry, Full, Reader, StoredSnapshot, Stream, Usage, consumer, streams
from unseat.bus.link import CONSUMER_NOT_FOUND, Link, Refused, Request, Stored
from unseat.bus.objects import Objects
from unseat.bus.settings import Access, Storage
from unseat.protocol.messages import SnapshotPointer

_ANONYMOUS, _DEFAULTS = Access(), Storage()
_CHANGE_STREAMS = ("watcher", "run")
log = logging.getLogger(__name__)


@asynccontextmanager
async def connect(
    url: str, cluster: str, access: Access = _ANONYMOUS, storage: Storage | None = _DEFAULTS
) -> AsyncIterator[Archive]:
    """Without `storage` it is for a command that only reads: it changes no stream, and waits for elections."""
    link = Link(url, f"unseat-{cluster}", access, outlast_elections=storage is None)
    try:
        await link.open()
        await (streams.provide(link, cluster, storage) if storage else streams.require(link, cluster))
        yield JetStreamBus(link, cluster)
    finally:
        if link.full and access.role in _CHANGE_STREAMS:
            with anyio.move_on_after(2, shield=True), suppress(Unavailable):
                await streams.note_full(link, cluster)
        await link.close()


@lru_cache(maxsize=4096)
def _subject(prefix: str, name: str) -> str:
    """A wildcard, a space or an empty token would mean something to NATS."""
    return prefix + ".".join(re.sub(r"[^-\w]", "_", token, flags=re.ASCII) or "_" for token in name.split("."))


def _value(message: Stored | None) -> bytes | None:
    """Other clients delete a record by marking it."""
    return message.data if message and b"KV-Operation" not in message.headers else None


class JetStreamBus:
    def __init__(self, link: Link, cluster: str) -> None:
        self.client, self._link, self._cluster = link.client, link, cluster
        self._prefix, self._name = f"unseat.{cluster}.", f"unseat-{cluster}"
        self._records, self._keys = f"KV_{self._name}", f"$KV.{self._name}."
        self._objects = Objects(link, self._name)

    def _source(self, stream: Stream) -> consumer.Source:
        return consumer.Source(self._link, f"{self._name}-{stream}", self._prefix)

    async def publish(self, messages: Sequence[tuple[str, bytes]], ids: Sequence[str] = ()) -> None:
        sendable, largest = [], self.client.max_payload
        for (name, data), message_id in zip_longest(messages, ids):
            if len(data) > largest and name.startswith("event."):
                # Failing would stop every event behind it for good. Readers see the gap, and wait for a snapshot.
                log.warning("left out an event of %d bytes on %s, which is over NATS's max_payload", len(data), name)
            else:
                headers = {"Nats-Msg-Id": message_id} if message_id else None
                sendable.append(Request(_subject(self._prefix, name), data, headers))
        await self._link.store(sendable)

    async def bounds(self, stream: Stream = "log") -> tuple[int, int]:
        return await self._source(stream).bounds()

    def read(self, after: int, stream: Stream = "log") -> AbstractAsyncContextManager[Reader]:
        return consumer.read(self._source(stream), after)

    def scan(self, after: int, stream: Stream = "log") -> AsyncIterator[list[Entry]]:
        return consumer.scan(self._source(stream), after)

    async def sequence_before(self, moment: float, stream: Stream = "log") -> int:
        oldest, high = await self.bounds(stream)
        low = max(oldest - 1, 0)
        while low < high:
            middle = (low + high + 1) // 2
            (message,) = await self._link.get(f"{self._name}-{stream}", {"seq": middle, "next_by_subj": ">"})
            low, high = (middle, high) if message and message.time < moment else (low, middle - 1)
        return low

    async def last_written(self) -> float:
        (message,) = await self._link.get(f"{self._name}-log", {"seq": max((await self.bounds())[1], 1)})
        return message.time if message else 0

    async def usage(self, stream: Stream = "log") -> Usage:
        return await streams.usage(self._link, f"{self._name}-{stream}")

    async def last_full(self) -> Full | None:
        return await streams.last_full(self._link, self._cluster)

    async def record(self, key: str) -> bytes | None:
        (message,) = await self._link.get(self._records, {"last_by_subj": self._keys + key})
        return _value(message)

    async def records(self, group: str) -> dict[str, bytes]:
        subjects = await self._link.subjects(self._records, f"{self._keys}{group}.*")
        messages = await self._link.get(self._records, *({"last_by_subj": subject} for subject in subjects))
        values = zip(subjects, map(_value, messages), strict=True)
        return {subject.rpartition(".")[2]: value for subject, value in values if value is not None}

    async def set_record(self, key: str, value: bytes | None) -> None:
        if value is None:  # a purge, because a deletion leaves a marker for ever
            await self._link.call(f"STREAM.PURGE.{self._records}", filter=self._keys + key)
        else:
            await self._link.store([Request(self._keys + key, value)])

    async def snapshot(self, name: str) -> bytes:
        return await self._objects.get(name)

    async def has_snapshot(self, name: str) -> bool:
        return await self._objects.has(name)

    async def snapshots(self) -> list[StoredSnapshot]:
        return await self._objects.listing()

    async def add_snapshot(self, name: str, data: bytes, pointer: SnapshotPointer | None = None) -> None:
        await self._objects.prune(*await self.bounds())  # or interrupted uploads could fill the store for good
        await self._objects.put(name, data, pointer)
        await self._objects.prune(*await self.bounds())

    # A bookmark is the description of an idle durable consumer. A reader that could write a record could also erase the
    # others, with a rollup header; and a consumer's own position moves on silently when the stream is trimmed.

    async def bookmark(self, name: str) -> str | None:
        try:
            info = await self._link.call(f"CONSUMER.INFO.{self._name}-decisions.audit-{name}")
        except Refused as error:
            if error.code == CONSUMER_NOT_FOUND:
                return None
            raise
        return str(info["config"].get("description", ""))

    async def set_bookmark(self, name: str, place: str) -> None:
        stream, durable = f"{self._name}-decisions", f"audit-{name}"
        config = {"durable_name": durable, "ack_policy": "explicit", "deliver_policy": "new", "description": place}
        await self._link.call(f"CONSUMER.DURABLE.CREATE.{stream}.{durable}", stream_name=stream, config=config)
