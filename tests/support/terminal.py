"""Lets the command that a test runs in its own process believe that it prints to a terminal."""

import sys

from rich.cells import cell_len


def on_terminal(monkeypatch, columns=80):
    """Call it in the test itself, since `capsys` replaces standard output after the fixtures have run."""
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", str(columns))


def widest(text):
    return max(map(cell_len, text.split("\n")))
