"""A drain's progress: on a terminal a row for each node, drawn in place, and in a pipe a line for each event."""

import os
import shutil
import sys
from collections import Counter
from typing import TextIO

from unseat.base.text import plain
from unseat.protocol.reasons import Ends, Kind, Reason, kind_of
from unseat.rules.outlook import Wait
from unseat_cli.commands.drain.report import NodeProgress, Report
from unseat_cli.output.terminal import paragraph

_BAR = 10
_VERBS = {Ends.SOON: "waits", Ends.IN_TIME: "waits", Ends.NEVER: "is stuck"}
_UNDER_WAY: dict[str, str] = {
    Reason.SURGING: "surging: its replacement starts first",
    Reason.TERMINATING: "terminating",
}


def write(text: str, stream: TextIO | None = None) -> None:
    """A reader that has gone, as under `| head`, neither stops a drain half-way nor changes its exit code."""
    stream = stream or sys.stdout
    try:
        stream.write(text)
        stream.flush()
    except OSError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class Lines:
    """For a pipe."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream
        self._told: dict[str, tuple[str, Ends]] = {}  # by UID
        self._gone: Counter[str] = Counter()  # by node, how many of its pods' leaving has been told
        self._drained: set[str] = set()

    def event(self, text: str) -> None:
        write(f"{plain(text)}\n", self._stream)

    def notice(self, text: str) -> None:
        self.event(text)

    def warning(self, text: str) -> None:
        write(f"{plain(text)}\n", sys.stderr)

    def show(self, report: Report) -> None:
        for name, node in report.nodes.items():
            for path in node.gone[self._gone[name] :]:
                self.event(f"pod {path} has left {name}")
            self._gone[name] = len(node.gone)
            for wait in node.left or ():
                if not _is_brief(wait) and self._told.get(wait.pod.uid) != (wait.reason, wait.ends):
                    self._told[wait.pod.uid] = wait.reason, wait.ends
                    self.event(f"pod {wait.pod.path} on {name} {_state(wait)}")
            if node.left == [] and name not in self._drained:
                self._drained.add(name)
                self.event(f"node/{name} drained")

    def close(self) -> None:
        """Each line is complete."""


class Board(Lines):
    """For a terminal."""

    _rows = 0

    def event(self, text: str) -> None:
        """The rows show it."""

    def notice(self, text: str) -> None:
        self._draw([])
        write(f"{paragraph(text)}\n", self._stream)

    def warning(self, text: str) -> None:
        self._draw([])
        super().warning(text)

    def show(self, report: Report) -> None:
        """Only what is on the screen can be drawn again, so rows are cut to its width, and drained nodes give way."""
        columns, height = shutil.get_terminal_size()
        names, room = list(report.nodes), max(height - 3, 1)
        if len(names) > room:
            names = sorted(names, key=lambda name: report.nodes[name].left == [])[:room]
        width = max(map(len, names))
        rows = [f"{name:{width}}  {_row(report.nodes[name])}" for name in names]
        rows += [f"and {len(report.nodes) - room} more nodes"] if len(report.nodes) > room else []
        self._draw([row if len(row) < columns else f"{row[: columns - 4]}..." for row in map(plain, rows)])

    def _draw(self, rows: list[str]) -> None:
        back = f"\x1b[{self._rows}F" if self._rows else ""
        write(back + "".join(f"{row}\x1b[K\n" for row in rows) + "\x1b[J", self._stream)
        self._rows = len(rows)

    def close(self) -> None:
        write("\n" if self._rows else "", self._stream)
        self._rows = 0


def display_for(output: str) -> Lines:
    """With `-o json`, standard output is kept for that."""
    stream = sys.stderr if output == "json" else sys.stdout
    return Board(stream) if stream.isatty() and os.environ.get("TERM") != "dumb" else Lines(stream)


def _is_brief(wait: Wait) -> bool:
    """Every pod passes through these waits, so they are no news."""
    return wait.ends is Ends.SOON and (wait.reason == Reason.QUEUED or kind_of(wait.reason) is Kind.PACING)


def _state(wait: Wait) -> str:
    if wait.reason in _UNDER_WAY and wait.ends is Ends.SOON:
        return f"is {_UNDER_WAY[wait.reason]}"
    return f"{_VERBS[wait.ends]} ({wait.reason}): {wait.detail}"


def _row(node: NodeProgress) -> str:
    if node.left is None:
        return "cordoned; reading the cluster"
    gone, total = len(node.gone), len(node.gone) + len(node.left)
    filled = _BAR * gone // total if total else _BAR
    head = f"[{'#' * filled:.<{_BAR}}] {f'{gone}/{total}':>7}"
    if not node.left:
        return f"{head}  drained"
    waits = sorted(node.left, key=lambda each: (_is_brief(each), list(Ends).index(each.ends), each.pod.path))
    if len(waits) == 1:
        return f"{head}  {waits[0].pod.name} {_state(waits[0])}"
    return f"{head}  " + ", ".join(f"{number} {what}" for what, number in Counter(map(_word, waits)).items())


def _word(wait: Wait) -> str:
    if _is_brief(wait):
        return "queued"
    if wait.reason in _UNDER_WAY and wait.ends is Ends.SOON:
        return str(wait.reason)
    return f"{'stuck' if wait.ends is Ends.NEVER else 'waiting'} ({wait.reason})"
