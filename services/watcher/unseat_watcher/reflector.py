"""Keeps one kind of the mirror up to date: a paged list, then a watch."""

import random
from collections.abc import AsyncIterator, Callable

import aiohttp
import anyio
import msgspec

from unseat.decode import KINDS, Kind, Malformed
from unseat.errors import Unavailable
from unseat.kube.api import Api, Reply
from unseat.model import AnyObject
from unseat.runtime.supervision import Trouble, persist, skip
from unseat_watcher.changes import Mirror

PAGE = 500
_WATCH_SECONDS = (60, 90)  # also the longest that a dead connection can pass for a quiet one
_LARGEST_OBJECT = 900_000  # NATS takes 1 MiB a message


class _Meta(msgspec.Struct, rename="camel"):
    uid: str = ""
    name: str = ""
    namespace: str = ""
    resource_version: str = ""
    next_page: str = msgspec.field(default="", name="continue")


class _Head(msgspec.Struct):
    metadata: _Meta


class _Page(_Head):
    items: list[msgspec.Raw] | None = None


class _WatchEvent(msgspec.Struct):
    type: str
    object: msgspec.Raw


def _decode(kind: Kind, raw: msgspec.Raw) -> AnyObject:
    item = kind.decode(raw)
    if len(raw) > _LARGEST_OBJECT // 4 and len(msgspec.json.encode(item)) > _LARGEST_OBJECT:
        raise Malformed(f"{kind.name} {item.path}: too large for the bus")
    return item


def _page(api: Api, kind: Kind, reply: Reply) -> _Page:
    if reply.code != 200:
        raise api.refusal(reply, "list", kind.resource)
    try:
        return msgspec.json.decode(reply.body, type=_Page)
    except ValueError as error:
        raise Unavailable(f"{api.address} did not answer with a list of {kind.resource}: {error}") from error


async def list_all(api: Api, kind: Kind, malformed: Callable[[str], None]) -> tuple[list[AnyObject], str]:
    """The objects, and the version from which to watch."""
    items: list[AnyObject] = []
    token = ""
    while True:
        reply = await api.call("GET", kind.path, query={"limit": PAGE, "continue": token}, seconds=70)
        if reply.code == 410 and token:  # going on with the token that it offers would mix two moments
            items, token = [], ""
            continue
        page = _page(api, kind, reply)
        for raw in page.items or ():
            try:
                items.append(_decode(kind, raw))
            except Malformed as error:
                malformed(str(error))
        if not (token := page.metadata.next_page):
            return items, page.metadata.resource_version


async def revision(api: Api, seconds: float) -> int:
    """The cluster's latest resourceVersion, or 0 if it is no number."""
    kind = KINDS["Namespace"]
    reply = await api.call("GET", kind.path, query={"limit": 1}, seconds=seconds)
    version = _page(api, kind, reply).metadata.resource_version
    return int(version) if version.isdecimal() else 0


class Reflector:
    def __init__(self, api: Api, kind: Kind, mirror: Mirror) -> None:
        self._api, self._kind, self._mirror = api, kind, mirror
        self._version = ""
        self._attempt = anyio.CancelScope()
        self.trouble = Trouble(f"listing {kind.resource}")

    async def run(self) -> None:
        while True:
            with anyio.CancelScope() as self._attempt:
                await persist(self._keep_up, self.trouble)

    def start_over(self) -> None:
        self._version = ""
        self.trouble.reason = f"listing {self._kind.resource}"
        self._attempt.cancel()

    async def _keep_up(self) -> None:
        while True:
            if not self._version:
                items, version = await list_all(self._api, self._kind, lambda error: skip("object", error))
                self._mirror.replace(self._kind.name, items)
                self._version = version
            began = anyio.current_time()
            await self._watch()
            if anyio.current_time() - began < 1:
                raise Unavailable(f"the API server at {self._api.address} ended the watch of {self._kind.resource}")

    async def _watch(self) -> None:
        seconds = random.randint(*_WATCH_SECONDS)
        query: dict[str, str | int] = {
            "watch": "true",
            "resourceVersion": self._version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": seconds,
        }
        timeout = aiohttp.ClientTimeout(total=None, sock_connect=10, sock_read=seconds + 10)
        async with self._api.stream("GET", self._kind.path, None, query, timeout) as response:
            if response.status != 200:
                raise self._failure(Reply(response.status, await response.read()))
            self.trouble.clear()
            async for line in _lines(response):
                self._take(line)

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
                self._mirror.put(self._kind.name, _decode(self._kind, event.object))
        except ValueError as error:
            skip("object", error)


async def _lines(response: aiohttp.ClientResponse) -> AsyncIterator[bytes]:
    """aiohttp's own splitting refuses a long line, and one such object would block the watch for good."""
    rest = b""
    async for chunk in response.content.iter_any():
        *lines, rest = (rest + chunk).split(b"\n")
        for line in filter(None, lines):
            yield line
