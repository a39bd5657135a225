"""The one interface between the services: two ordered streams, small records, and snapshots.

A connection is never repaired. Any failure raises Unavailable, and the caller starts again from a snapshot, so there is
one way to recover, whatever was lost.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Literal, NamedTuple, Protocol, runtime_checkable

from unseat.protocol.messages import Message, SnapshotPointer, encode, subject

Stream = Literal["log", "decisions"]


class Entry(NamedTuple):
    sequence: int
    subject: str
    data: bytes


class StoredSnapshot(NamedTuple):
    name: str
    time: float
    pointer: SnapshotPointer | None  # the first release stored none


class Usage(NamedTuple):
    """What a stream holds, and its limits. A limit of 0 is none."""

    first_time: float
    last_time: float
    messages: int
    bytes: int
    most_messages: int
    most_bytes: int
    most_seconds: float


class Full(NamedTuple):
    """NATS refused one of the watcher's writes for lack of room."""

    time: float
    refusal: str


class Reader(Protocol):
    async def receive(self) -> list[Entry]:
        """Waits for the next entries. Cancelling loses none; a gap, or falling far behind, raises Unavailable."""


class Bus(Protocol):
    async def publish(self, messages: Sequence[tuple[str, bytes]], ids: Sequence[str] = ()) -> None:
        """Returns once all are stored, in order. Subjects under `decision.` go to the stream of decisions.

        With `ids`, one for each message, NATS drops a message whose id it has stored within its duplicate window.
        """

    async def bounds(self, stream: Stream = "log") -> tuple[int, int]:
        """The sequences of the oldest entry that is kept, and of the newest."""

    def read(self, after: int, stream: Stream = "log") -> AbstractAsyncContextManager[Reader]: ...

    def scan(self, after: int, stream: Stream = "log") -> AsyncIterator[list[Entry]]:
        """What is stored now, at the caller's pace. Unlike `read`, it passes over gaps."""

    async def record(self, key: str) -> bytes | None: ...

    async def records(self, group: str) -> dict[str, bytes]:
        """Those whose key is `<group>.<name>`, by name."""

    async def set_record(self, key: str, value: bytes | None) -> None: ...

    async def snapshot(self, name: str) -> bytes: ...

    async def has_snapshot(self, name: str) -> bool: ...

    async def add_snapshot(self, name: str, data: bytes, pointer: SnapshotPointer | None = None) -> None:
        """The one before it is kept too, for readers that are in the middle of it. An archive keeps a few more."""


@runtime_checkable
class Archive(Bus, Protocol):
    """A bus that outlasts the services, so that others can read its history."""

    async def sequence_before(self, moment: float, stream: Stream = "log") -> int:
        """Whatever was stored at that time or later lies after it."""

    async def last_written(self) -> float:
        """When the log's newest entry was stored, or 0."""

    async def usage(self, stream: Stream = "log") -> Usage: ...

    async def last_full(self) -> Full | None: ...

    async def snapshots(self) -> list[StoredSnapshot]:
        """The oldest first."""

    async def bookmark(self, name: str) -> str | None:
        """A reader's note of its place in the stream of decisions. It goes if the stream does."""

    async def set_bookmark(self, name: str, place: str) -> None: ...


Connect = Callable[[], AbstractAsyncContextManager[Bus]]


def stream_of(name: str) -> Stream:
    return "decisions" if name.startswith("decision.") else "log"


async def send(bus: Bus, messages: Sequence[Message]) -> None:
    await bus.publish([(subject(message), encode(message)) for message in messages])
