"""A reader's queue, which hands out entries only while they are consecutive."""

import anyio

from unseat.bus import Entry
from unseat.errors import Unavailable


class Inbox:
    def __init__(self, after: int) -> None:
        self.last = after
        self._entries: list[Entry] = []
        self._failure: str | None = None
        self._arrival = anyio.Event()

    def deliver(self, entry: Entry) -> None:
        if entry.sequence != self.last + 1:
            self.fail(f"the stream jumps from {self.last} to {entry.sequence}")
        if not self._failure:
            self.last = entry.sequence
            self._entries.append(entry)
            self._arrival.set()

    def fail(self, reason: str) -> None:
        self._failure = self._failure or reason
        self._arrival.set()

    async def receive(self) -> list[Entry]:
        if not (self._entries or self._failure):
            self._arrival = anyio.Event()
            await self._arrival.wait()
        if not self._entries:
            raise Unavailable(self._failure)
        entries, self._entries = self._entries, []
        return entries
