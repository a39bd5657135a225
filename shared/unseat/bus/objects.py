"""Snapshots in a JetStream object store, laid out as any NATS client expects."""

import secrets
from base64 import urlsafe_b64encode
from collections.abc import Iterable
from contextlib import suppress
from datetime import UTC, datetime
from hashlib import sha256

from msgspec import Struct, json

from unseat.base.errors import Unavailable
from unseat.bus import StoredSnapshot
from unseat.bus.link import Link, Request
from unseat.protocol.messages import SnapshotPointer, UnknownVersion, decode, encode

_CHUNK = 128 * 1024
_MOST_OLDER = 16


class _Meta(Struct):
    name: str
    bucket: str
    nuid: str
    mtime: datetime
    size: int = 0
    chunks: int = 0
    digest: str | None = None
    description: str | None = None
    deleted: bool | None = None

    @property
    def stored(self) -> StoredSnapshot:
        pointer = None
        with suppress(ValueError, UnknownVersion):
            pointer = decode((self.description or "").encode(), json.Decoder(SnapshotPointer))
        return StoredSnapshot(self.name, self.mtime.timestamp(), pointer)


def starting_points(sequences: Iterable[int], oldest: int, newest: int) -> set[int]:
    """Of the snapshots at these places, a few that are spread over the log, for a replay to start from.

    The log is cut into stretches, and the first of each stays. Their width is a power of two, so that as the log grows
    they merge, and a snapshot that is wanted later has not been dropped earlier.
    """
    shift = ((newest - oldest) // (_MOST_OLDER - 2)).bit_length()
    usable = sorted((each for each in sequences if oldest - 1 <= each <= newest), reverse=True)
    return set({each >> shift: each for each in usable}.values())


class Objects:
    def __init__(self, link: Link, bucket: str) -> None:
        self._link, self._bucket, self._stream = link, bucket, f"OBJ_{bucket}"

    def _meta_subject(self, name: str) -> str:
        return f"$O.{self._bucket}.M.{urlsafe_b64encode(name.encode()).decode()}"

    def _chunk_subject(self, nuid: str) -> str:
        return f"$O.{self._bucket}.C.{nuid}"

    async def _metas(self, *subjects: str) -> list[_Meta]:
        messages = await self._link.get(self._stream, *({"last_by_subj": subject} for subject in subjects))
        metas = []
        for message in sorted(filter(None, messages)):
            with suppress(ValueError):
                metas.append(json.decode(message.data, type=_Meta))
        return [meta for meta in metas if not meta.deleted]

    async def _all(self) -> list[_Meta]:
        return await self._metas(*await self._link.subjects(self._stream, f"$O.{self._bucket}.M.>"))

    async def listing(self) -> list[StoredSnapshot]:
        return [meta.stored for meta in await self._all()]

    async def has(self, name: str) -> bool:
        for meta in await self._metas(self._meta_subject(name)):
            info = await self._link.call(f"STREAM.INFO.{self._stream}", subjects_filter=self._chunk_subject(meta.nuid))
            return sum((info["state"].get("subjects") or {}).values()) == meta.chunks
        return False

    async def get(self, name: str) -> bytes:
        for meta in await self._metas(self._meta_subject(name)):
            chunks: list[bytes] = []
            query: dict[str, object] = {"seq": 1, "next_by_subj": self._chunk_subject(meta.nuid)}
            while len(chunks) < meta.chunks and (chunk := (await self._link.get(self._stream, query))[0]):
                chunks.append(chunk.data)
                query["seq"] = chunk.sequence + 1
            if len(data := b"".join(chunks)) == meta.size:
                return data
        raise Unavailable(f"{self._link.where}: the snapshot {name} is gone")

    async def put(self, name: str, data: bytes, pointer: SnapshotPointer | None) -> None:
        nuid, digest = secrets.token_hex(11), sha256()
        starts = range(0, len(data), _CHUNK)
        for start in starts:  # one at a time, so that events on the same connection never wait for long
            digest.update(chunk := data[start : start + _CHUNK])
            await self._link.store([Request(self._chunk_subject(nuid), chunk)])
        meta = _Meta(name, self._bucket, nuid, datetime.now(UTC), len(data), len(starts))
        meta.digest = f"SHA-256={urlsafe_b64encode(digest.digest()).decode()}"
        meta.description = encode(pointer).decode() if pointer else None
        await self._link.store([Request(self._meta_subject(name), json.encode(meta))])

    async def prune(self, oldest: int, newest: int) -> None:
        """Also drops what an interrupted upload has left, and the markers that other clients leave for a deletion."""
        subjects = set(await self._link.subjects(self._stream, f"$O.{self._bucket}.>"))
        metas = await self._all()
        places = {pointer.sequence: meta for meta in metas if (pointer := meta.stored.pointer)}
        for meta in [*metas[-2:], *(places[each] for each in starting_points(places, oldest, newest))]:
            subjects -= {self._meta_subject(meta.name), self._chunk_subject(meta.nuid)}
        for subject in sorted(subjects, reverse=True):  # descriptions first, so that none is left without its chunks
            await self._link.call(f"STREAM.PURGE.{self._stream}", filter=subject)
