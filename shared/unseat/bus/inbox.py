"""A reader's queue, which hands out entries only while they are consecutive and it keeps up."""

import asyncio

from unseat.base.errors import Unavailable
from unseat.bus import Entry

MOST_BEHIND = 100_000  # beyond this a snapshot is the quicker way to the present


class Inbox:
    def __init__(self, after: int) -> None:
        self.last = after
        self.entries: list[Entry] = []
        self._failure: str | None = None
        self._arrival = asyncio.Event()
        self._has_caught_up = False  # until then, a reload would only start from the same place

    def deliver(self, entry: Entry, remaining: int = 0) -> None:
        """The server holds `remaining` more."""
        if entry.sequence != self.last + 1:
            self.fail(f"the stream jumps from {self.last} to {entry.sequence}")
        elif self._has_caught_up and len(self.entries) + remaining >= MOST_BEHIND:
            self.entries = []
            self.fail(f"this reader is more than {MOST_BEHIND} messages behind")
        if not self._failure:
            self._has_caught_up = self._has_caught_up or not remaining
            self.last = entry.sequence
            self.entries.append(entry)
            self._arrival.set()

    def fail(self, reason: str) -> None:
        self._failure = self._failure or reason
        self._arrival.set()

    async def receive(self) -> list[Entry]:
        while not (self.entries or self._failure):
            self._arrival.clear()
            await self._arrival.wait()
        if not self.entries:
            raise Unavailable(self._failure)
        entries, self.entries = self.entries, []
        return entries
