"""Output for people. Whatever comes from a cluster or a bus goes through `plain`, so that it stays text."""

import sys
from collections.abc import Iterable, Sequence

from unseat.text import plain

__all__ = ["count", "plain", "table", "warn"]


def table(rows: Iterable[Sequence[object]]) -> str:
    """Aligned columns. The first row is the heading, and a cell that is None or empty shows as a dash."""
    cells = [["-" if cell in (None, "") else plain(str(cell)) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def warn(text: str) -> None:
    print(f"warning: {plain(text)}", file=sys.stderr)
