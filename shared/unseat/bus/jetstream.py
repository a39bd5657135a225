"""The bus on NATS JetStream, 2.9 and later."""

import asyncio
import io
import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio
from anyio.lowlevel import checkpoint
from nats import errors as nats_errors
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js import api
from nats.js import errors as js_errors

from unseat.bus import Bus, Entry, Reader, Stream, stream_of
from unseat.bus.inbox import Inbox
from unseat.bus.settings import Access, Storage
from unseat.errors import Unavailable

_SUBJECTS: dict[Stream, tuple[str, ...]] = {"log": ("event", "plan", "control"), "decisions": ("decision",)}
_KEEP_SECONDS: dict[Stream, int] = {"log": 3600, "decisions": 7 * 86400}
_IN_FLIGHT = 500
_SILENCE_SECONDS = 2
_TRANSFER_SECONDS = 120
_ANONYMOUS, _DEFAULTS = Access(), Storage()


@asynccontextmanager
async def connect(
    url: str, cluster: str, access: Access = _ANONYMOUS, storage: Storage | None = _DEFAULTS
) -> AsyncIterator[Bus]:
    bus = JetStreamBus(url, cluster)
    try:
        await bus.open(access)
        yield bus
    finally:
        with anyio.move_on_after(2, shield=True), suppress(nats_errors.Error, OSError):
            await bus.client.close()


class JetStreamBus:
    def __init__(self, url: str, cluster: str) -> None:
        self.client = Client()
        self._urls = [each.strip() for each in url.split(",")]
        self._address = ",".join(
            re.sub(r"(^|(?<=//))[^/]*@", "", each) for each in self._urls
        )  # no credentials in logs
        self._prefix = f"unseat.{cluster}."
        self._name = f"unseat-{cluster}"
        self._js = self.client.jetstream()
        self._inboxes: set[Inbox] = set()
        self._last_error = ""

    @contextmanager
    def _failing_as_unavailable(self) -> Iterator[None]:
        try:
            yield
        except js_errors.ServiceUnavailableError as error:
            cause = error.description or "JetStream is not enabled; start nats-server with -js"
            raise Unavailable(f"NATS at {self._address}: {cause}") from error
        except (nats_errors.Error, OSError) as error:
            cause = self._last_error or str(error) or type(error).__name__
            raise Unavailable(f"NATS at {self._address}: {cause}") from error

    async def open(self, access: Access) -> None:
        async def remember(error: Exception) -> None:
            self._last_error = str(error)

        async def closed() -> None:
            for inbox in self._inboxes:
                inbox.fail(f"NATS at {self._address}: the connection was lost")

        with self._failing_as_unavailable():
            await self.client.connect(
                self._urls,
                name=self._name,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                ping_interval=5,
                error_cb=remember,
                closed_cb=closed,
                **access.client_options(),
            )
            self._last_error = ""
            # Only what is missing is created, so that operators can set replicas and retention beforehand.
            for stream, roots in _SUBJECTS.items():
                try:
                    await self._js.stream_info(f"{self._name}-{stream}")
                except js_errors.NotFoundError:
                    subjects = [f"{self._prefix}{root}.>" for root in roots]
                    await self._js.add_stream(
                        name=f"{self._name}-{stream}", subjects=subjects, max_age=_KEEP_SECONDS[stream]
                    )
            try:
                self._records = await self._js.key_value(self._name)
            except js_errors.NotFoundError:
                self._records = await self._js.create_key_value(bucket=self._name)
            try:
                self._snapshots = await self._js.object_store(self._name)
            except js_errors.NotFoundError:
                self._snapshots = await self._js.create_object_store(self._name)

    async def publish(self, messages: Sequence[tuple[str, bytes]]) -> None:
        with self._failing_as_unavailable():
            for start in range(0, len(messages), _IN_FLIGHT):
                calls = (
                    self._js.publish(self._prefix + subject, data, stream=f"{self._name}-{stream_of(subject)}")
                    for subject, data in messages[start : start + _IN_FLIGHT]
                )
                await asyncio.gather(*calls)
        await checkpoint()  # the client swallows a cancellation that finds its buffer full

    async def bounds(self, stream: Stream = "log") -> tuple[int, int]:
        with self._failing_as_unavailable():
            state = (await self._js.stream_info(f"{self._name}-{stream}")).state
        return state.first_seq, state.last_seq

    @asynccontextmanager
    async def read(self, after: int, stream: Stream = "log") -> AsyncIterator[Reader]:
        inbox = Inbox(after)

        async def deliver(message: Msg) -> None:
            inbox.deliver(
                Entry(message.metadata.sequence.stream, message.subject.removeprefix(self._prefix), message.data)
            )

        with self._failing_as_unavailable():
            subscription = await self._js.subscribe(
                f"{self._prefix}>",
                stream=f"{self._name}-{stream}",
                cb=deliver,
                ordered_consumer=True,
                idle_heartbeat=5,
                config=api.ConsumerConfig(deliver_policy=api.DeliverPolicy.BY_START_SEQUENCE, opt_start_seq=after + 1),
            )
        self._inboxes.add(inbox)
        sentinel = asyncio.create_task(self._notice_silence(inbox, stream))
        try:
            yield inbox
        finally:
            sentinel.cancel()
            self._inboxes.remove(inbox)
            with anyio.move_on_after(2, shield=True), suppress(nats_errors.Error):
                await subscription.unsubscribe()

    async def _notice_silence(self, inbox: Inbox, stream: Stream) -> None:
        """A consumer whose stream was deleted, replaced or cut back just goes quiet."""
        behind = False
        while True:
            before = inbox.last
            await anyio.sleep(_SILENCE_SECONDS)
            if inbox.last != before:
                behind = False
                continue
            try:
                _, newest = await self.bounds(stream)
            except Unavailable as error:
                return inbox.fail(str(error))
            if newest < before or behind:
                return inbox.fail(f"NATS at {self._address}: the stream ends at {newest}, and its reader at {before}")
            behind = newest > before

    async def record(self, key: str) -> bytes | None:
        with self._failing_as_unavailable(), suppress(js_errors.KeyNotFoundError):
            return (await self._records.get(key)).value
        return None

    async def records(self, group: str) -> dict[str, bytes]:
        found = {}
        with self._failing_as_unavailable():
            watcher = await self._records.watch(f"{group}.*", ignore_deletes=True)
            while entry := await watcher.updates():
                found[entry.key.removeprefix(f"{group}.")] = entry.value or b""
            await watcher.stop()
        return found

    async def set_record(self, key: str, value: bytes | None) -> None:
        with self._failing_as_unavailable():
            if value is None:  # a purge, because a deletion leaves a marker for ever
                await self._js.purge_stream(f"KV_{self._name}", subject=f"$KV.{self._name}.{key}")
            else:
                await self._records.put(key, value)

    async def snapshot(self, name: str) -> bytes:
        data = io.BytesIO()
        with self._failing_as_unavailable(), anyio.fail_after(_TRANSFER_SECONDS):
            await self._snapshots.get(name, writeinto=data)
        return data.getvalue()

    async def add_snapshot(self, name: str, data: bytes) -> None:
        with self._failing_as_unavailable(), anyio.fail_after(_TRANSFER_SECONDS):
            await self._snapshots.put(name, data)
            stored = sorted(await self._snapshots.list(ignore_deletes=True), key=lambda each: each.mtime or "")
            for old in [each for each in stored if each.name != name][:-1]:
                await self._snapshots.delete(old.name)
