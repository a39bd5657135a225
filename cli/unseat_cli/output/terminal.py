"""Output for people. Whatever comes from a cluster or a bus goes through `plain`, so that it stays text."""

import shutil
import sys
import textwrap
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING

from unseat.base.text import plain

if TYPE_CHECKING:
    from unseat_cli.output.fitted import FittedTable

_ERASE = "\r\x1b[K"
_NARROWEST = 40
_collections: list[list[str]] = []  # one for each `collected_warnings` that is open


def terminal_width() -> int | None:
    """None if standard output is a pipe or a file."""
    return max(shutil.get_terminal_size().columns, _NARROWEST) if sys.stdout.isatty() else None


def default_output() -> str:
    """The value of -o if none is given. A terminal gets like rows grouped, and a pipe gets every row."""
    return "table" if sys.stdout.isatty() else "wide"


class Table:
    """A table that may be printed in several parts, as by `audit --follow`. Its columns widen as they need to.

    Piped, each row is one line. On a terminal the table fits the width: sentences wrap, and columns for which there
    is no room go under their row, the last column first. So put what identifies a row first, and sentences last.
    """

    def __init__(self, heading: Sequence[object]) -> None:
        self._heading = _cells(heading)
        self._widths = [0] * len(heading)
        self._fitted: FittedTable | None = None

    def render(self, rows: Iterable[Sequence[object]]) -> str:
        """The first part has the heading. A cell that is None or empty shows as a dash."""
        cells = [_cells(row) for row in rows]
        if width := terminal_width():
            from unseat_cli.output.fitted import FittedTable

            self._fitted = self._fitted or FittedTable(self._heading)
            return self._fitted.render(cells, width)
        cells = cells if any(self._widths) else [self._heading, *cells]
        for row in cells:
            self._widths = [max(width, len(cell)) for width, cell in zip(self._widths, row, strict=True)]
        return "\n".join("  ".join(map(str.ljust, row, self._widths)).rstrip() for row in cells)


def table(rows: Iterable[Sequence[object]]) -> str:
    """A whole `Table`, whose heading is the first row."""
    heading, *body = rows
    return Table(heading).render(body)


def _cells(row: Sequence[object]) -> list[str]:
    return ["-" if cell in (None, "") else plain(str(cell)) for cell in row]


def paragraph(text: str, indent: int = 0, hanging: int = 0) -> str:
    """One line if piped. On a terminal it wraps, and the further lines are indented by `hanging` more."""
    if not (width := terminal_width()):
        return " " * indent + plain(text)
    from unseat_cli.output.fitted import wrap

    return "\n".join(wrap(plain(text), width, indent, hanging))


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def note(text: str) -> None:
    """A remark on standard error, which leaves the output itself fit for a pipe."""
    text = plain(text)
    if sys.stderr.isatty():
        text = _ERASE + _wrapped(text, max(shutil.get_terminal_size().columns, _NARROWEST))
    sys.stderr.write(f"{text}\n")


def _wrapped(text: str, width: int) -> str:
    """Only at spaces, so that a path or a flag can be copied."""
    return textwrap.fill(text, width, subsequent_indent="  ", break_long_words=False, break_on_hyphens=False)


def warn(text: str) -> None:
    note(f"warning: {text}")
    for warnings in _collections:
        warnings.append(text)


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Yields a list that gets each warning too, for a report that is read without standard error."""
    _collections.append([])
    try:
        yield _collections[-1]
    finally:
        _collections.pop()


@contextmanager
def progress(doing: str) -> Iterator[Callable[[str], None]]:
    """Once work has lasted a second, a line on a terminal says what it is. Yields a function that says it anew."""
    began, done = time.monotonic(), threading.Event()

    def tell(now_doing: str) -> None:
        nonlocal doing
        doing = now_doing

    def draw() -> None:
        pause = 1.0
        while sys.stderr.isatty() and not done.wait(pause):
            print(f"{_ERASE}{plain(doing)} ({time.monotonic() - began:.0f} s)", end="", file=sys.stderr, flush=True)
            pause = 0.2
        if pause < 1:
            print(_ERASE, end="", file=sys.stderr, flush=True)

    painter = threading.Thread(target=draw, daemon=True)
    painter.start()
    try:
        yield tell
    finally:
        done.set()
        painter.join()
