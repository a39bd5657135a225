"""One connection to NATS, and requests over it.

The JetStream API is called directly. The client library's own layer waits out a refusal, buffers without bound, and
needs wider permissions than these few calls do.
"""

import asyncio
import itertools
import random
import re
import secrets
import time
from base64 import b64decode
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple, TypeVar

import anyio
from anyio.lowlevel import checkpoint_if_cancelled
from msgspec import json

from unseat.base.errors import InputError, Unavailable
from unseat.bus.client import CLIENT_ERRORS, Client, Headers
from unseat.bus.settings import Access

STREAM_NOT_FOUND, CONSUMER_NOT_FOUND, MESSAGE_NOT_FOUND = 10059, 10014, 10037
_PATIENCE_SECONDS = 5
_ELECTION_SECONDS = 30
_IN_FLIGHT = 500
_NO_LEADER = 10008
# The limits of the server, of the account and of a bucket, and the disk itself.
_FULL = re.compile("insufficient resources|resource limits exceeded|maximum bytes exceeded|no space left")
_NO_JETSTREAM = "JetStream is not enabled; start nats-server with -js, or see whether a full disk has turned it off"
T = TypeVar("T")


class Refused(Unavailable):
    """JetStream answered with an error."""

    def __init__(self, text: str, code: int) -> None:
        super().__init__(text)
        self.code = code


class Forbidden(Unavailable):
    """The user's permissions do not allow it."""


class Unanswered(Unavailable):
    """As when a stream is electing a new leader."""


class Request(NamedTuple):
    subject: str
    data: bytes
    headers: dict[str, str] | None = None


class Stored(NamedTuple):
    sequence: int
    time: float
    data: bytes
    headers: bytes


class _Exchange:
    def __init__(self, subjects: list[str]) -> None:
        self.subjects, self.missing = subjects, len(subjects)
        self.replies = [b""] * len(subjects)
        self.outcome: asyncio.Future[Unavailable | None] = asyncio.get_running_loop().create_future()
        self.timer: asyncio.TimerHandle | None = None

    def end(self, failure: Unavailable | None = None) -> None:
        if not self.outcome.done():
            self.outcome.set_result(failure)


class Link:
    def __init__(self, url: str, name: str, access: Access, outlast_elections: bool = False) -> None:
        """With `outlast_elections`, a call or a read is repeated while its stream has no leader."""
        self.full = ""  # NATS's words, once it has refused a write for lack of room
        self._outlast_elections = outlast_elections
        self.client = Client()
        self.on_failure: set[Callable[[str], None]] = set()
        self._urls = [each.strip() for each in url.split(",")]
        self.where = "NATS at " + ",".join(re.sub(r"^(\w+://)?.*@", r"\1", each) for each in self._urls)
        self._name, self._access = name, access
        self._inbox = f"_INBOX.{name}.{access.role}"
        self._replies = self.new_inbox()
        self._exchanges: dict[str, _Exchange] = {}
        self._numbers = itertools.count()
        self._last_error = ""

    def new_inbox(self) -> str:
        return f"{self._inbox}.{secrets.token_hex(8)}"

    @contextmanager
    def failing_as_unavailable(self) -> Iterator[None]:
        try:
            yield
        except CLIENT_ERRORS as error:
            cause = self._last_error or str(error) or type(error).__name__
            if self.client.is_connecting and (isinstance(error, TimeoutError) or "expecting INFO" in cause):
                cause = "it sends no greeting; the server hangs, or it has handshake_first and needs --nats-tls-first"
            raise Unavailable(f"{self.where}: {cause}") from error

    async def open(self) -> None:
        try:
            options = self._access.client_options()
        except InputError as error:  # it was readable at the start, so it may be again
            raise Unavailable(str(error)) from error
        # The library would give up at the first server that takes the connection and then says nothing.
        *others, last = random.sample(self._urls, len(self._urls))
        for url in others:
            with suppress(Unavailable):
                return await self._connect(url, options)
            await self.close()
            self.client, self._last_error = Client(), ""
        return await self._connect(last, options)

    async def _connect(self, url: str, options: Mapping[str, Any]) -> None:
        with self.failing_as_unavailable():
            await self.client.connect(
                url,
                name=f"{self._name}-{self._access.role}",
                inbox_prefix=self._inbox,
                allow_reconnect=False,
                max_reconnect_attempts=1,
                reconnect_time_wait=0,
                ping_interval=5,
                error_cb=self._on_error,
                closed_cb=self._on_close,
                **options,
            )
            self._last_error = ""
            await self.client.listen(f"{self._replies}.>", self._on_reply)

    async def close(self) -> None:
        with anyio.move_on_after(2, shield=True), suppress(*CLIENT_ERRORS):
            await self.client.close()

    async def _on_error(self, error: Exception) -> None:
        denial = re.search(r'permissions violation for (publish|subscription) to "(.*?)"', str(error))
        if not denial:
            self._last_error = str(error)
            return
        # The server names the subject, which the client has put in lower case, and not the request.
        for exchange in self._exchanges.values():
            if denial[1] == "subscription":
                exchange.end(Unavailable(f"{self.where}: this user may not subscribe to {self._inbox}.>"))
            elif subject := next((each for each in exchange.subjects if each.lower() == denial[2]), None):
                exchange.end(Forbidden(f"{self.where}: this user may not publish to {subject}"))
        if ".consumer.msg.next." in denial[2]:
            self._fail_readers(f"{self.where}: this user may not publish to $JS.API.CONSUMER.MSG.NEXT.>")

    async def _on_close(self) -> None:
        reason = f"{self.where}: the connection was lost"
        for exchange in self._exchanges.values():
            exchange.end(Unavailable(reason))
        self._fail_readers(reason)

    def _fail_readers(self, reason: str) -> None:
        for fail in self.on_failure:
            fail(reason)

    def _on_reply(self, inbox: str, _: str, data: bytes, headers: Headers) -> None:
        _, number, index = inbox.rsplit(".", 2)
        if not (exchange := self._exchanges.get(number)):
            return
        if headers and not data:
            subject = exchange.subjects[int(index)]
            cause = _NO_JETSTREAM if subject.startswith("$JS.") else f"no stream takes {subject}"
            exchange.end(Unavailable(f"{self.where}: {cause}"))
        exchange.missing -= not exchange.replies[int(index)]
        exchange.replies[int(index)] = data
        if not exchange.missing:
            exchange.end()

    def _count_down(self, exchange: _Exchange, seconds: int) -> None:
        """By single seconds, so that a stall of this process does not pass for the server's."""
        if seconds:
            exchange.timer = asyncio.get_running_loop().call_later(1, self._count_down, exchange, seconds - 1)
        else:
            exchange.end(Unanswered(f"{self.where}: no answer on {exchange.subjects[-1]}"))

    async def _exchange(self, requests: Sequence[Request], patience: int = _PATIENCE_SECONDS) -> list[bytes]:
        number, exchange = str(next(self._numbers)), _Exchange([request.subject for request in requests])
        self._exchanges[number] = exchange
        self._count_down(exchange, patience)
        try:
            with self.failing_as_unavailable():
                for index, (subject, data, headers) in enumerate(requests):
                    await self.client.publish(subject, data, f"{self._replies}.{number}.{index}", headers)
            await checkpoint_if_cancelled()  # the client swallows a cancellation that finds its buffer full
            if failure := await exchange.outcome:
                raise failure
            return exchange.replies
        finally:
            del self._exchanges[number]
            if exchange.timer:
                exchange.timer.cancel()

    def _answer(self, reply: bytes) -> dict[str, Any]:
        try:
            answer: dict[str, Any] = json.decode(reply, type=dict)
        except ValueError:
            raise Unavailable(f"{self.where}: something other than JetStream has answered") from None
        if error := answer.get("error"):
            text, code = f"{self.where}: {error.get('description')}", error.get("err_code", 0)
            raise Unanswered(text) if code == _NO_LEADER else Refused(text, code)
        return answer

    async def store(self, messages: Sequence[Request]) -> None:
        """Returns once a stream has acknowledged each."""
        for start in range(0, len(messages), _IN_FLIGHT):
            for reply in await self._exchange(messages[start : start + _IN_FLIGHT]):
                if not reply.startswith(b'{"stream"'):
                    self._check_stored(reply)

    def _check_stored(self, reply: bytes) -> None:
        try:
            self._answer(reply)
        except Refused as error:
            if not (words := _FULL.search(str(error))):
                raise
            self.full = words[0]
            raise Refused(f"{self.where}: its store is full ({self.full})", error.code) from None

    async def _through_elections(self, request: Callable[[], Awaitable[T]]) -> T:
        give_up = time.monotonic() + _ELECTION_SECONDS
        while self._outlast_elections and time.monotonic() < give_up:
            try:
                return await request()
            except Unanswered:
                await anyio.sleep(0.2)
        return await request()

    async def call(self, method: str, /, **request: object) -> dict[str, Any]:
        return await self._through_elections(partial(self.call_once, method, _PATIENCE_SECONDS, **request))

    async def call_once(self, method: str, patience: int, /, **request: object) -> dict[str, Any]:
        body = json.encode(request) if request else b""
        (reply,) = await self._exchange([Request(f"$JS.API.{method}", body)], patience)
        return self._answer(reply)

    async def subjects(self, stream: str, pattern: str) -> list[str]:
        info = await self.call(f"STREAM.INFO.{stream}", subjects_filter=pattern)
        return list(info["state"].get("subjects") or ())

    async def get(self, stream: str, *queries: Mapping[str, object]) -> list[Stored | None]:
        """The stream's leader answers, so this is never behind a write, as a replica's answer may be."""
        requests = [Request(f"$JS.API.STREAM.MSG.GET.{stream}", json.encode(query)) for query in queries]
        found: list[Stored | None] = []
        for start in range(0, len(requests), _IN_FLIGHT):
            found += await self._through_elections(partial(self._get, requests[start : start + _IN_FLIGHT]))
        return found

    async def _get(self, requests: Sequence[Request]) -> list[Stored | None]:
        return list(map(self._stored, await self._exchange(requests)))

    def _stored(self, reply: bytes) -> Stored | None:
        try:
            message = self._answer(reply)["message"]
        except Refused as error:
            if error.code == MESSAGE_NOT_FOUND:
                return None
            raise
        data, headers = (b64decode(message.get(part) or "") for part in ("data", "hdrs"))
        return Stored(message["seq"], datetime.fromisoformat(message["time"]).timestamp(), data, headers)
