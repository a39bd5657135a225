"""`unseat audit` with `-o json`, `--follow` or `--durable`: each decision, as it is read."""

import json
import sys

import anyio
from msgspec import to_builtins

from unseat.base.errors import Unavailable
from unseat.bus import Archive, Connect, Entry
from unseat_cli.commands.audit import cells
from unseat_cli.output.terminal import Table, count, warn
from unseat_cli.readers.history import DECISION, Selection, archive, readable, start_of

_RETRY_SECONDS = 1


class Listing:
    def __init__(self, selection: Selection, output: str, durable: str | None) -> None:
        self._selection, self._output, self._durable = selection, output, durable
        self._after: int | None = None
        self._table, self._printed = Table(cells.HEADING), False

    async def run(self, connect: Connect, follow: bool) -> None:
        trouble = ""
        while True:
            try:
                async with connect() as bus:
                    await self._catch_up(archive(bus))
                    trouble = ""
                    if not follow:
                        break
                    async with bus.read(self._after or 0, "decisions") as reader:
                        while True:
                            await self._take(archive(bus), await reader.receive())
            except Unavailable as error:
                if not follow or self._after is None:
                    raise
                if str(error) != trouble:
                    warn(f"{error}; trying again")
                trouble = str(error)
                await anyio.sleep(_RETRY_SECONDS)
        if self._output != "json" and not self._printed:
            print("No decisions match.", file=sys.stderr)

    async def _catch_up(self, bus: Archive) -> None:
        oldest, newest = await bus.bounds("decisions")
        if self._after is None and self._durable and (place := await bus.bookmark(self._durable) or "").isdecimal():
            self._after = int(place)
        if self._after is None:
            self._after = max(await start_of(bus, self._selection.since, "decisions"), oldest - 1)
            if self._durable:
                warn(f"no place is stored under the name {self._durable}; starting afresh")
        if self._after > newest:
            warn("NATS has lost decisions since the last one was read; starting again from the oldest that it has")
            self._after = max(oldest - 1, 0)
        self._skip_to(oldest)
        await self._remember(bus)
        async for entries in bus.scan(self._after, "decisions"):
            if not await self._take(bus, entries):
                break

    def _skip_to(self, sequence: int) -> None:
        if (lost := sequence - 1 - (self._after or 0)) > 0:
            warn(f"the log was trimmed: {count(lost, 'decision')} went unread")
            self._after = sequence - 1

    async def _take(self, bus: Archive, entries: list[Entry]) -> bool:
        """Whether to go on. A place is stored only once what lies before it has been written out."""
        shown, going_on = [], True
        for entry in entries:
            self._skip_to(entry.sequence)
            found = list(readable([entry], DECISION))
            if self._durable and any(decision.time > self._selection.until for _, decision in found):
                going_on = False
                break
            shown += [(sequence, decision) for sequence, decision in found if self._selection.matches(decision)]
            self._after = entry.sequence
        if self._output == "json":
            for sequence, decision in shown:
                print(json.dumps({"sequence": sequence} | to_builtins(decision)))
        elif shown:
            print(self._table.render(cells.row(decision) for _, decision in shown))
            self._printed = True
        sys.stdout.flush()
        await self._remember(bus)
        return going_on

    async def _remember(self, bus: Archive) -> None:
        if self._durable:
            await bus.set_bookmark(self._durable, str(self._after))
