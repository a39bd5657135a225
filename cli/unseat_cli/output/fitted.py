"""Fits tables and sentences to a terminal's width. Only imported on a terminal, since rich takes long to load."""

import sys
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

_GAP = 2
_INDENT = 4  # of the cells that go under their row
_PHRASE_WIDTH, _SENTENCE_WIDTH = 16, 30  # these are hard to read in narrower columns
_CONSOLE = Console(color_system=None)


class FittedTable:
    """Cells wrap between words only, so that a name can be copied, unless the name is wider than the terminal."""

    def __init__(self, heading: Sequence[str]) -> None:
        self._heading = heading
        self._full = [0] * len(heading)  # each column's width without wrapping
        self._longest_word = [0] * len(heading)
        self._headed = 0  # how many columns the last heading had

    def render(self, rows: Sequence[Sequence[str]], width: int) -> str:
        rows = [[_printable(cell) for cell in row] for row in rows]
        for row in (self._heading, *rows):
            for place, cell in enumerate(row):
                self._full[place] = max(self._full[place], cell_len(cell))
                self._longest_word[place] = max(self._longest_word[place], *map(cell_len, cell.split(" ")))
        widths = self._widths(width)
        lines = [] if self._headed == len(widths) else _side_by_side(self._heading, widths)
        self._headed = len(widths)
        for row in rows:
            lines += _side_by_side(row, widths)
            lines += self._underneath(row, len(widths), width)
        return "\n".join(lines)

    def _widths(self, width: int) -> list[int]:
        """For as many of the first columns as fit."""
        widths = list(map(_narrowest, self._full, self._longest_word))
        while len(widths) > 1 and _total(widths) > width:
            widths.pop()
        for place in sorted(range(len(widths)), key=lambda place: self._full[place] - widths[place]):
            widths[place] = min(self._full[place], widths[place] + width - _total(widths))
        return widths

    def _underneath(self, row: Sequence[str], first: int, width: int) -> Iterator[str]:
        """The cells that have no column, each after its heading. Short ones share a line."""
        lines: list[str] = []
        for name, cell in zip(self._heading[first:], row[first:], strict=True):
            if cell == "-":
                continue
            entry = f"{name.capitalize()}: {cell}"
            if lines and _INDENT + cell_len(lines[-1]) + _GAP + cell_len(entry) <= width:
                lines[-1] += " " * _GAP + entry
            else:
                lines.append(entry)
        for line in lines:
            yield from wrap(line, width, _INDENT, _GAP)


def _narrowest(full: int, longest_word: int) -> int:
    """A column may wrap to half its width, or further if it holds sentences."""
    return max(longest_word, min(full, _PHRASE_WIDTH), min(full // 2, _SENTENCE_WIDTH))


def wrap(text: str, width: int, indent: int = 0, hanging: int = 0) -> list[str]:
    text = _printable(text)
    if indent + cell_len(text) <= width:
        return [" " * indent + text]
    first, *others = Text(text).wrap(_CONSOLE, width - indent - hanging, overflow="fold")
    return [" " * indent + first.plain.rstrip(), *(" " * (indent + hanging) + each.plain.rstrip() for each in others)]


def _side_by_side(row: Sequence[str], widths: list[int]) -> list[str]:
    grid = Table.grid(*(Column(width=width, overflow="fold") for width in widths), padding=(0, _GAP, 0, 0))
    grid.add_row(*map(Text, row[: len(widths)]))  # as Text, a cell is not searched for markup or emoji codes
    lines = _CONSOLE.render_lines(grid, _CONSOLE.options.update(width=_total(widths)), pad=False)
    return ["".join(segment.text for segment in line).rstrip() for line in lines]


def _total(widths: list[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _printable(text: str) -> str:
    """With the escapes that standard output would write for what it cannot encode, since they take room too."""
    return text.encode(sys.stdout.encoding, "backslashreplace").decode(sys.stdout.encoding)
