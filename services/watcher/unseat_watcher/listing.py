"""Lists a collection, with only a small part of the answer in memory at a time."""

import logging
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing

import aiohttp
import anyio
import msgspec
from anyio.lowlevel import checkpoint

from unseat.base.errors import Unavailable
from unseat.decode import KINDS, Kind, Malformed
from unseat.kube.api import Api, ApiError, Query, Reply
from unseat.model import AnyObject

PAGE = 500
FEW_ENOUGH_TO_PAGE = 10_000  # pages come from etcd, which is much slower than the API server's cache
_LARGEST_OBJECT = 900_000  # NATS takes 1 MiB a message
_SEAM = b'},{"metadata":'
_PART_BYTES = 2**17
_THROTTLED_TRIES = 6
log = logging.getLogger(__name__)


class _ListMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    remaining_item_count: int = 0
    next_page: str = msgspec.field(default="", name="continue")


class Part(msgspec.Struct):
    metadata: _ListMeta | None = None
    items: list[msgspec.Raw] | None = None


_PART = msgspec.json.Decoder(Part)


class Splitter:
    """Cuts a list's JSON between two items. A cut within an item leaves brackets open, so the decoder refuses it."""

    def __init__(self) -> None:
        self._rest = bytearray()
        self._enough = _PART_BYTES

    def feed(self, chunk: bytes) -> Part | None:
        self._rest += chunk
        if len(self._rest) < self._enough:
            return None
        seam = len(self._rest)
        for _ in range(8):
            if (seam := self._rest.rfind(_SEAM, 0, seam)) < 0:
                break
            try:
                part = _PART.decode(self._rest[: seam + 1] + b"]}")
            except ValueError:
                continue
            self._rest[: seam + 2] = b'{"items":['
            self._enough = _PART_BYTES
            return part
        self._enough = 2 * len(self._rest)  # or JSON that is laid out differently would take quadratic time
        return None

    def finish(self) -> Part:
        return _PART.decode(self._rest)


async def parts(
    api: Api, path: str, resource: str, query: Query = None, gzip: bool = True
) -> AsyncGenerator[Part, None]:
    timeout = aiohttp.ClientTimeout(total=None, connect=30, sock_read=70)
    async with api.stream("GET", path, None, query, timeout, gzip) as response:
        if response.status != 200:
            reply = Reply(response.status, await response.read(), response.headers.get("Retry-After", ""))
            raise api.refusal(reply, "list", resource)
        splitter = Splitter()
        async for chunk in response.content.iter_chunked(_PART_BYTES):
            if part := splitter.feed(chunk):
                yield part
                await checkpoint()
        try:
            last = splitter.finish()
        except ValueError as error:
            raise _no_list(api, resource, error) from error
    yield last


def _no_list(api: Api, resource: str, cause: object) -> Unavailable:
    return Unavailable(f"{api.address} did not answer with a list of {resource}: {cause}")


def decode(kind: Kind, raw: msgspec.Raw) -> AnyObject:
    item = kind.decode(raw)
    if len(raw) > _LARGEST_OBJECT // 4 and len(msgspec.json.encode(item)) > _LARGEST_OBJECT:
        raise Malformed(f"{kind.name} {item.path}: too large for the bus")
    return item


def missing_right(kind: Kind) -> str:
    return f"going on without knowing {kind.optional_for}: grant list and watch on {kind.resource}"


async def list_all(
    api: Api,
    kind: Kind,
    malformed: Callable[[str], None],
    known: Mapping[str, AnyObject] | None = None,
    first_view: Callable[[], bool] = lambda: False,
    warn: Callable[[str], None] = log.warning,
) -> tuple[list[AnyObject], str]:
    """The objects, and the version from which to watch. Those that equal a `known` one take no more memory.

    The result is no older than the call, unless `first_view` says that there is no earlier view to fall behind.
    An optional kind that may not be listed gives a warning, no objects and no version.
    """
    try:
        return await _list_pages(api, kind, malformed, known, first_view)
    except ApiError as refusal:
        if not (kind.optional_for and refusal.code in (403, 404)):
            raise
    warn(missing_right(kind))
    return [], ""


async def _list_pages(
    api: Api,
    kind: Kind,
    malformed: Callable[[str], None],
    known: Mapping[str, AnyObject] | None,
    first_view: Callable[[], bool],
) -> tuple[list[AnyObject], str]:
    async def fetch(query: Query, gzip: bool = True) -> _Answer:
        """Giving up at once on a throttled page would throw away all the pages before it."""
        for _ in range(_THROTTLED_TRIES):
            try:
                return await fetch_once(query, gzip)
            except ApiError as refusal:
                if refusal.code != 429:
                    raise
                await anyio.sleep(min(int(refusal.retry_after), 30) if refusal.retry_after.isdecimal() else 1)
        return await fetch_once(query, gzip)

    async def fetch_once(query: Query, gzip: bool) -> _Answer:
        answer = _Answer()
        async with aclosing(parts(api, kind.path, kind.resource, query, gzip)) as stream:
            async for part in stream:
                answer.take(kind, part, known or {})
        if not answer.is_list:
            raise _no_list(api, kind.resource, "it has no metadata")
        return answer

    async def from_cache(first: _Answer) -> _Answer | None:
        fresh = {"resourceVersion": first.meta.resource_version, "resourceVersionMatch": "NotOlderThan"}
        try:
            try:
                return await fetch(fresh, gzip=False)
            except ApiError as refusal:
                # Before etcd 3.4.31, the cache of a kind in which nothing changes cannot tell that it is up to date.
                if refusal.code != 504 or not first_view():
                    raise
            cached = await fetch({"resourceVersion": "0"}, gzip=False)
            if cached.count != first.count + first.meta.remaining_item_count:
                raise Unavailable("the cache differs from etcd")
            return cached
        except Unavailable as error:
            log.info("listing %s page by page: %s", kind.resource, error)
            return None

    while True:
        answers = [await fetch({"limit": PAGE})]
        if answers[0].meta.remaining_item_count > FEW_ENOUGH_TO_PAGE:
            answers = [await from_cache(answers[0]) or answers[0]]
        try:
            while token := answers[-1].meta.next_page:
                answers.append(await fetch({"limit": PAGE, "continue": token}))
        except ApiError as refusal:
            if refusal.code != 410:
                raise
            continue  # going on with the token that it offers would mix two moments
        for problem in (problem for answer in answers for problem in answer.problems):
            malformed(problem)
        return [item for answer in answers for item in answer.objects], answers[-1].meta.resource_version


class _Answer:
    def __init__(self) -> None:
        self.meta, self.is_list = _ListMeta(), False
        self.objects: list[AnyObject] = []
        self.problems: list[str] = []

    @property
    def count(self) -> int:
        return len(self.objects) + len(self.problems)

    def take(self, kind: Kind, part: Part, known: Mapping[str, AnyObject]) -> None:
        if part.metadata:
            self.meta, self.is_list = part.metadata, True
        for raw in part.items or ():
            try:
                item = decode(kind, raw)
            except Malformed as error:
                self.problems.append(str(error))
                continue
            old = known.get(item.key) if known else None
            self.objects.append(old if old is not None and old == item else item)


async def revision(api: Api, seconds: float) -> int:
    """The cluster's latest resourceVersion, or 0 if it is no number."""
    kind = KINDS["Namespace"]
    reply = await api.call("GET", kind.path, query={"limit": 1}, seconds=seconds)
    if reply.code != 200:
        raise api.refusal(reply, "list", kind.resource)
    try:
        meta = _PART.decode(reply.body).metadata
    except ValueError as error:
        raise _no_list(api, kind.resource, error) from error
    if not meta:
        raise _no_list(api, kind.resource, "it has no metadata")
    return int(meta.resource_version) if meta.resource_version.isdecimal() else 0
