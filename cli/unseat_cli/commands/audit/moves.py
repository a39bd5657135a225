"""`unseat audit --moves`: one line for each move, with its outcome."""

import json
import sys
from collections import Counter
from dataclasses import dataclass

from unseat.base.units import format_duration, format_time
from unseat.bus import Connect
from unseat.protocol.messages import Decision
from unseat_cli.commands.audit.cells import age
from unseat_cli.output.targets import target_cell
from unseat_cli.output.terminal import count, paragraph, progress, table
from unseat_cli.readers.history import Selection, each_decision
from unseat_sim.comparison import is_attempt

_HEADING = ("TIME", "POD", "OUTCOME", "WORKLOAD", "FROM", "TO", "TOOK", "STRATEGY", "REASON", "DETAIL")
_SHORT_HEADING = ("AGE", "POD", "OUTCOME", "REASON", "FROM", "TO")
_OUTCOMES = {
    "moved": "moved",
    "futile": "futile",
    "withdrawn": "undone",
    "open": "without an outcome yet",
    "dry-run": "only in a dry run",
}


@dataclass
class RecordedMove:
    """A move begins with its eviction, or before that with a surge or with a webhook's denial."""

    first: Decision
    eviction: Decision | None = None
    end: Decision | None = None

    @property
    def last(self) -> Decision:
        return self.end or self.eviction or self.first

    @property
    def cause(self) -> Decision:
        return self.eviction or self.first

    @property
    def evicted(self) -> bool:
        """Its `evict` may have been trimmed from the stream."""
        return not self.first.dry_run and (self.eviction is not None or self.last.verdict == "moved")

    @property
    def outcome(self) -> str:
        return "dry-run" if self.first.dry_run else self.end.verdict if self.end else "open"

    def is_selected(self, selection: Selection) -> bool:
        first, verdicts = self.first, {self.first.verdict, self.cause.verdict, self.last.verdict}
        return (
            first.time <= selection.until
            and self.last.time >= selection.since
            and selection.covers(first.pod, first.workload, first.node)
            and not verdicts.isdisjoint(selection.verdicts or verdicts)
        )


class Moves:
    """Joins decisions, in the order of the stream, into moves."""

    def __init__(self) -> None:
        self.all: list[RecordedMove] = []
        self._latest: dict[tuple[str, bool], RecordedMove] = {}

    def add(self, decision: Decision) -> None:
        ends = decision.verdict in ("moved", "futile") or (decision.verdict == "withdrawn" and decision.surged)
        if not (ends or is_attempt(decision)):
            return
        move = self._latest.get((decision.uid, decision.dry_run))
        # A pod that stayed may be tried again. One that was evicted may not, though older releases repeated lines.
        if move is None or (move.end and not move.evicted):
            move = self._latest[decision.uid, decision.dry_run] = RecordedMove(decision)
            self.all.append(move)
        if ends:
            move.end = move.end or decision
        elif decision.verdict == "evict":
            move.eviction = move.eviction or decision


async def show(connect: Connect, selection: Selection, output: str) -> None:
    recorded = Moves()
    with progress("Reading decisions"):
        async with connect() as bus:
            async for decision in each_decision(bus, namespace=selection.namespace):
                recorded.add(decision)
    moves = [move for move in recorded.all if move.is_selected(selection)]
    if output == "json":
        for move in moves:
            print(json.dumps(_json(move)))
    elif not moves:
        print("No moves match.", file=sys.stderr)
    else:
        print(as_text(moves, wide=output == "wide"))


def as_text(moves: list[RecordedMove], wide: bool) -> str:
    rows = [_HEADING, *map(_row, moves)] if wide else [_SHORT_HEADING, *map(_short_row, moves)]
    return f"{paragraph(_totals(moves))}\n\n{table(rows)}"


def _totals(moves: list[RecordedMove]) -> str:
    tally, evictions = Counter(move.outcome for move in moves), [move for move in moves if move.evicted]
    outcomes = ", ".join(f"{tally[name]} {words}" for name, words in _OUTCOMES.items() if tally[name])
    ways = {"steered": sum(e.cause.steered for e in evictions), "by surge": sum(e.last.surged for e in evictions)}
    how = ", ".join(f"{number} {way}" for way, number in ways.items() if number)
    remark = f" ({how})" if how else ""
    return f"{count(len(moves), 'move')}, with {count(len(evictions), 'eviction')}{remark}: {outcomes}."


def _outcome_cell(move: RecordedMove) -> str:
    if move.first.dry_run:
        return "dry run"
    if move.end is None:
        return "evicted" if move.evicted else move.first.reason
    if move.outcome == "futile":
        return f"futile ({move.end.reason})"
    return "undone" if move.outcome == "withdrawn" else "moved (surge)" if move.end.surged else "moved"


def _destination(move: RecordedMove) -> str:
    """Where the replacement landed, or else where it was expected."""
    last = move.last
    if last.landed:
        return target_cell(last.landed, last.steered and last.landed == last.target, last.group)
    return "" if move.end or not last.target else f"{last.target}?"


def _row(move: RecordedMove) -> tuple[str, ...]:
    cause, end = move.cause, move.end
    timed = end is not None and end is not move.first
    return (
        format_time(move.first.time),
        cause.pod,
        _outcome_cell(move),
        cause.workload,
        cause.node,
        _destination(move),
        format_duration(round(max(move.last.time - move.first.time, 0), 1)) if timed else "",
        cause.strategy,
        cause.reason,
        f"{cause.detail}; {move.last.detail}" if timed else cause.detail,
    )


def _short_row(move: RecordedMove) -> tuple[str, ...]:
    cause = move.cause
    to = move.last.landed or _destination(move)  # without its remarks, for which 80 columns have no room
    return age(move.first.time), cause.pod, _outcome_cell(move), cause.reason, cause.node, to


def _json(move: RecordedMove) -> dict[str, object]:
    cause, last, end = move.cause, move.last, move.end
    return (
        {"time": move.first.time}
        | {name: getattr(cause, name) for name in ("pod", "uid", "node", "workload", "profile", "strategy")}
        | {"reason": cause.reason, "detail": cause.detail, "evicted": move.evicted}
        | {name: getattr(last, name) for name in ("target", "landed", "steered", "surged")}
        | {"outcome": move.outcome, "ended": end and end.time}
        | {"outcomeReason": end and end.reason, "outcomeDetail": end and end.detail}
    )
