"""`unseat audit`."""

import json
import sys
from argparse import Namespace
from collections.abc import Sequence

import anyio
from msgspec import to_builtins

from unseat.bus import Archive, Connect, Entry
from unseat.errors import InputError, Unavailable
from unseat.messages import Decision, Trigger
from unseat.units import format_time
from unseat_cli.commands import audit_summary
from unseat_cli.flags.bus import connector
from unseat_cli.output.targets import target_cell
from unseat_cli.output.terminal import count, plain, warn
from unseat_cli.readers.history import DECISION, Selection, archive, readable, start_of

_HEADING = ("TIME", "VERDICT", "POD", "WORKLOAD", "NODE", "TARGET", "STRATEGY", "TRIGGER", "REASON", "DETAIL")
_RETRY_SECONDS = 1


def run(args: Namespace) -> None:
    selection = Selection.of(args)
    if args.follow and args.until is not None:
        raise InputError("--follow has no end, so it does not go with --until")
    if args.summary and args.durable:
        raise InputError("--summary counts over a span of time, so it does not go with --durable")
    if args.summary:
        anyio.run(audit_summary.show, connector(args), selection, args.output)
    else:
        anyio.run(_Audit(selection, args.output, args.durable).run, connector(args), args.follow)


class _Audit:
    def __init__(self, selection: Selection, output: str, durable: str | None) -> None:
        self._selection, self._output, self._durable = selection, output, durable
        self._after: int | None = None
        self._widths: list[int] = []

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
        if self._output == "table" and not self._widths:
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
            self._print_rows([_row(decision) for _, decision in shown])
        sys.stdout.flush()
        await self._remember(bus)
        return going_on

    async def _remember(self, bus: Archive) -> None:
        if self._durable:
            await bus.set_bookmark(self._durable, str(self._after))

    def _print_rows(self, rows: list[Sequence[str]]) -> None:
        """The table has no end, so its columns widen as they need to."""
        rows = [[plain(cell) or "-" for cell in row] for row in (rows if self._widths else [_HEADING, *rows])]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        self._widths = list(map(max, widths, self._widths or widths))
        for row in rows:
            print("  ".join(map(str.ljust, row, self._widths)).rstrip())


def _trigger(trigger: Trigger | None) -> str:
    if trigger is None:
        return ""
    return f"{trigger.kind} {trigger.name} {trigger.what}" if trigger.kind else trigger.what


def _row(decision: Decision) -> Sequence[str]:
    return (
        format_time(decision.time),
        f"{decision.verdict} (dry run)" if decision.dry_run else decision.verdict,
        decision.pod,
        decision.workload,
        decision.node,
        target_cell(decision.target, decision.steered, decision.group),
        decision.strategy,
        _trigger(decision.trigger),
        decision.reason,
        decision.detail,
    )
