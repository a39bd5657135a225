"""Keeps one kind of the mirror up to date: a list, then a watch."""

import asyncio
import logging
import math
import random
from collections.abc import Awaitable, Callable

import aiohttp
import anyio
import msgspec
from anyio.lowlevel import checkpoint

from unseat.base.errors import Unavailable
from unseat.decode import Kind
from unseat.kube.api import Api, Reply
from unseat.runtime.supervision import Readiness, retry_forever, skip
from unseat_watcher.batching import batching
from unseat_watcher.changes import Mirror
from unseat_watcher.listing import decode, list_all, missing_right

__all__ = ["Reflector", "list_all"]

# A watch's length is also the longest that a dead connection can pass for a quiet one.
_WATCH_SECONDS, _VITAL_WATCH_SECONDS = (60, 90), (15, 20)
_VITAL = ("Pod", "Node")
_DOUBT_SECONDS, _ANSWER_SECONDS = 3, 20  # priority and fairness may queue a request for 15 s
_CHUNK = 2**17
_MISSING_RIGHT_SECONDS = 60  # between tries, so that a right which is granted later needs no restart
log = logging.getLogger(__name__)


class _Meta(msgspec.Struct, rename="camel"):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    resource_version: str = ""


class _Head(msgspec.Struct):
    metadata: _Meta


class _WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


class Reflector:
    def __init__(
        self, api: Api, kind: Kind, mirror: Mirror, first_view: Callable[[], bool], room: Callable[[], Awaitable[None]]
    ) -> None:
        """`room` returns once the bus can take more changes."""
        self._api, self._kind, self._mirror = api, kind, mirror
        self._first_view, self._room = first_view, room
        self._version = ""
        self._warned = False
        self._attempt = anyio.CancelScope()
        self.readiness = Readiness(f"listing {kind.resource}")

    async def run(self) -> None:
        while True:
            with anyio.CancelScope() as self._attempt:
                await retry_forever(self._keep_up, self.readiness)

    def start_over(self) -> None:
        self._version = ""
        self.readiness.reason = f"listing {self._kind.resource}"
        self._attempt.cancel()

    async def _keep_up(self) -> None:
        while True:
            if not self._version:
                await self._list()
            began = anyio.current_time()
            if self._version or not self._kind.optional_for:
                with anyio.move_on_after(_ANSWER_SECONDS) as patience:
                    await self._watch(patience)
            if self._kind.optional_for and not self._version:
                self.readiness.clear()
                await anyio.sleep(_MISSING_RIGHT_SECONDS)
            elif anyio.current_time() - began < 1:
                raise Unavailable(f"the API server at {self._api.address} ended the watch of {self._kind.resource}")

    async def _list(self) -> None:
        await self._room()
        known = self._mirror.tables[self._kind.name]
        items, version = await list_all(
            self._api,
            self._kind,
            lambda error: skip("object", error),
            known,
            lambda: self._first_view() and not known,
            self._warn_once,
        )
        self._mirror.replace(self._kind.name, items)
        self._version = version

    def _warn_once(self, text: str) -> None:
        if not self._warned:
            log.warning("%s", text)
        self._warned = True

    async def _watch(self, patience: anyio.CancelScope) -> None:
        seconds = random.randint(*(_VITAL_WATCH_SECONDS if self._kind.name in _VITAL else _WATCH_SECONDS))
        query: dict[str, str | int] = {
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=seconds + 5)
        silence = f"the API server at {self._api.address} has not answered the watch of {self._kind.resource}"
        doubt = asyncio.get_running_loop().call_later(_DOUBT_SECONDS, self.readiness.report, silence)
        try:
            async with self._api.stream("GET", self._kind.path, None, query, timeout) as response:
                if response.status == 403 and self._kind.optional_for:
                    self._warn_once(missing_right(self._kind))
                    self._version = ""
                    return
                if response.status != 200:
                    raise self._failure(Reply(response.status, await response.read()))
                doubt.cancel()
                patience.deadline = math.inf
                self.readiness.clear()
                await self._read(response)
        finally:
            doubt.cancel()

    async def _read(self, response: aiohttp.ClientResponse) -> None:
        with batching(response) as after_read:
            # aiohttp's own splitting refuses a long line, and one such object would block the watch for good.
            rest = b""
            async for chunk in response.content.iter_chunked(_CHUNK):
                *lines, rest = (rest + chunk).split(b"\n")
                for line in filter(None, lines):
                    self._take(line)
                if len(chunk) == _CHUNK:  # more is buffered, and reading it would give no other task a turn
                    await checkpoint()
                elif lines and self._kind.name == "Pod":
                    after_read()
                await self._room()

    def _failure(self, reply: Reply) -> Unavailable:
        if reply.code not in (401, 403, 429):  # 410 above all: the version is too old
            self._version = ""
        return self._api.refusal(reply, "watch", self._kind.resource)

    def _take(self, line: bytes) -> None:
        try:
            event = msgspec.json.decode(line, type=_WatchEvent)
            if event.type == "ERROR":
                body = bytes(event.object)
                raise self._failure(Reply(Reply(0, body).status.code, body))
            meta = msgspec.json.decode(event.object, type=_Head).metadata
            self._version = meta.resource_version or self._version
            if event.type == "DELETED":
                self._mirror.remove(self._kind.name, meta.uid, "/".join(filter(None, (meta.namespace, meta.name))))
            elif event.type != "BOOKMARK":
                self._mirror.put(self._kind.name, decode(self._kind, event.object))
        except ValueError as error:
            skip("object", error)
