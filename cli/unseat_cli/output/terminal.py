"""Output for people. Whatever comes from a cluster or a bus goes through `plain`, so that it stays text."""

import sys
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from unseat.text import plain

__all__ = ["count", "plain", "progress", "table", "warn"]

_ERASE = "\r\x1b[K"


def table(rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns. The first row is the heading, and a cell that is None or empty shows as a dash."""
    cells = [["-" if cell in (None, "") else plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def warn(text: str) -> None:
    sys.stderr.write(f"{_ERASE if sys.stderr.isatty() else ''}warning: {plain(text)}\n")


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
