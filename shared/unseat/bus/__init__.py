"""The one interface between the services: two ordered streams, small records, and snapshots.

A connection is never repaired. Any failure raises Unavailable, and the caller starts again from a snapshot, so there is
one way to recover, whatever was lost.
"""

from collections.abc import Callable, Sequence
from contextlib import AbstractAsyncContextManager
from typing import Literal, NamedTuple, Protocol

from unseat.messages import Message, encode, subject

Stream = Literal["log", "decisions"]


class Entry(NamedTuple):
    sequence: int
    subject: str
    data: bytes


class Reader(Protocol):
    async def receive(self) -> list[Entry]:
        """Waits for the next entries. Cancelling loses none; a gap raises Unavailable."""


class Bus(Protocol):
    async def publish(self, messages: Sequence[tuple[str, bytes]]) -> None:
        """Returns once all are stored, in order. Subjects under `decision.` go to the stream of decisions."""

    async def bounds(self, stream: Stream = "log") -> tuple[int, int]:
        """The sequences of the oldest entry that is kept, and of the newest."""

    def read(self, after: int, stream: Stream = "log") -> AbstractAsyncContextManager[Reader]: ...

    async def record(self, key: str) -> bytes | None: ...

    async def records(self, group: str) -> dict[str, bytes]:
        """Those whose key is `<group>.<name>`, by name."""

    async def set_record(self, key: str, value: bytes | None) -> None: ...

    async def snapshot(self, name: str) -> bytes: ...

    async def add_snapshot(self, name: str, data: bytes) -> None:
        """The one before it is kept too, for readers that are in the middle of it."""


Connect = Callable[[], AbstractAsyncContextManager[Bus]]


def stream_of(name: str) -> Stream:
    return "decisions" if name.startswith("decision.") else "log"


async def send(bus: Bus, messages: Sequence[Message]) -> None:
    await bus.publish([(subject(message), encode(message)) for message in messages])
