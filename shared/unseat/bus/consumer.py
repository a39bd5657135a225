"""Reading a stream through a pull consumer, so that the server sends no more than the reader has room for.

No consumer has a subject filter. To serve one, NATS loads the stream's blocks faster than it releases them, and on a
full log it needs gigabytes. So readers skip what they do not want.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Mapping
from contextlib import asynccontextmanager, suppress
from typing import Any, NamedTuple

import anyio

from unseat.base.errors import Unavailable
from unseat.bus import Entry
from unseat.bus.client import CLIENT_ERRORS, Headers
from unseat.bus.inbox import Inbox
from unseat.bus.link import Link, Unanswered

_BATCH = 1000  # at most two are asked for, on their way or queued
_SILENCE_SECONDS = 3  # longer than between heartbeats, so that a reader at rest asks nothing
_LINGER_SECONDS = 30  # the server drops a consumer that has asked for nothing for this long
_MOST_FAILURES = 3  # consumers in a row that send a scan nothing


class Source(NamedTuple):
    link: Link
    stream: str
    prefix: str

    async def bounds(self) -> tuple[int, int]:
        state = (await self.link.call(f"STREAM.INFO.{self.stream}"))["state"]
        return state["first_seq"], state["last_seq"]


class _Consumer:
    def __init__(self, source: Source, deliver: Callable[[Entry, int], None], fail: Callable[[str], None]) -> None:
        self._source, self._link, self._deliver, self._fail = source, source.link, deliver, fail
        self._inbox = source.link.new_inbox()
        self._next, self._batch = "", _BATCH
        self.credit = 0  # asked for, and not yet here
        self.stored = 0  # how many there were to read at the start

    @asynccontextmanager
    async def open(self, after: int) -> AsyncIterator[None]:
        link, stream, _ = self._source
        config = {
            "deliver_policy": "by_start_sequence",
            "opt_start_seq": after + 1,
            "ack_policy": "none",
            "mem_storage": True,
            "num_replicas": 1,
            "inactive_threshold": _LINGER_SECONDS * 10**9,
        }
        with link.failing_as_unavailable():
            subscription = await link.client.listen(self._inbox, self._on_message)
        link.on_failure.add(self._fail)
        try:
            info = await self._create(config)
            self._next, self.stored = f"$JS.API.CONSUMER.MSG.NEXT.{stream}.{info['name']}", info["num_pending"]
            self._batch = min(_BATCH, info["config"].get("max_batch") or _BATCH)  # the server's max_request_batch
            await self.ask()
            yield
        finally:
            link.on_failure.remove(self._fail)
            with anyio.move_on_after(2, shield=True), suppress(*CLIENT_ERRORS):
                await link.client.stop_listening(subscription)

    async def _create(self, config: Mapping[str, object]) -> dict[str, Any]:
        """A cluster may give the consumer to a server that has just died, and then nobody answers."""
        stream = self._source.stream
        create = f"CONSUMER.CREATE.{stream}"
        for patience in (1, 1, 1, 2, 2):
            with suppress(Unanswered):
                return await self._link.call_once(create, patience, stream_name=stream, config=config)
        return await self._link.call(create, stream_name=stream, config=config)

    async def ask(self, queued: int = 0) -> None:
        while self.credit + queued <= self._batch:
            self.credit += self._batch
            with suppress(*CLIENT_ERRORS):  # a lost connection fails the reader by itself
                await self._link.client.publish(self._next, b'{"batch":%d}' % self._batch, self._inbox)

    def _on_message(self, subject: str, reply: str, data: bytes, headers: Headers) -> None:
        if not reply:
            why = (headers or {}).get("Description", "Consumer Deleted").lower()
            return self._fail(f"{self._link.where}: reading {self._source.stream} ended: {why}")
        self.credit -= 1
        # $JS.ACK.<stream>.<consumer>.<deliveries>.<sequence>.<consumer's sequence>.<time>.<remaining>, or with
        # a domain and an account after ACK
        tokens = reply.split(".")
        at = 5 if len(tokens) == 9 else 7
        entry = Entry(int(tokens[at]), subject.removeprefix(self._source.prefix), data)
        return self._deliver(entry, int(tokens[at + 3]))


class _Reader:
    def __init__(self, inbox: Inbox, consumer: _Consumer) -> None:
        self._inbox, self._consumer = inbox, consumer

    async def receive(self) -> list[Entry]:
        await self._consumer.ask(len(self._inbox.entries))
        return await self._inbox.receive()


@asynccontextmanager
async def read(source: Source, after: int) -> AsyncIterator[_Reader]:
    inbox = Inbox(after)
    consumer = _Consumer(source, inbox.deliver, inbox.fail)
    async with consumer.open(after):
        sentinel = asyncio.create_task(_notice_silence(source, inbox, consumer))
        try:
            yield _Reader(inbox, consumer)
        finally:
            sentinel.cancel()


async def _notice_silence(source: Source, inbox: Inbox, consumer: _Consumer) -> None:
    """A consumer whose server has died, or whose stream was replaced or cut back, just goes quiet."""
    behind = False
    while True:
        before = inbox.last
        await asyncio.sleep(_SILENCE_SECONDS)
        if inbox.last != before or not consumer.credit:
            behind = False
            continue
        try:
            _, newest = await source.bounds()
        except Unavailable as error:
            return inbox.fail(str(error))
        if newest < before or (behind and inbox.last == before):
            return inbox.fail(f"{source.link.where}: the stream ends at {newest}, and its reader at {before}")
        behind = newest > before


class _Scan:
    """Unlike an Inbox it allows gaps, which trimming or a deleted message leaves."""

    def __init__(self, end: int) -> None:
        self.entries: list[Entry] = []
        self.done, self.failure = False, ""
        self.arrival = asyncio.Event()
        self._end = end

    def deliver(self, entry: Entry, remaining: int) -> None:
        if entry.sequence <= self._end:
            self.entries.append(entry)
        self.done = self.done or not remaining or entry.sequence >= self._end
        self.arrival.set()

    def fail(self, reason: str) -> None:
        self.failure = reason
        self.arrival.set()


async def scan(source: Source, after: int) -> AsyncIterator[list[Entry]]:
    _, end = await source.bounds()
    failures = 0
    while after < end:
        began, state = after, _Scan(end)
        consumer = _Consumer(source, state.deliver, state.fail)
        async with consumer.open(after):
            while consumer.stored and not state.failure:
                with anyio.move_on_after(2 * _SILENCE_SECONDS):
                    await state.arrival.wait()
                if not state.arrival.is_set():
                    state.fail(f"{source.link.where}: {source.stream} has stopped sending")
                state.arrival.clear()
                entries, state.entries, done = state.entries, [], state.done
                await consumer.ask()
                if entries:
                    after = entries[-1].sequence
                    yield entries
                if done:
                    return
        if not consumer.stored:
            return
        # The consumer's server may have died, or the caller may have paused for longer than a consumer lingers.
        failures = failures + 1 if after == began else 0
        if failures == _MOST_FAILURES:
            raise Unavailable(state.failure)
