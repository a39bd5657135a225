"""Errors and the list of moves, on a terminal of 80 columns."""

import sys

from msgspec.structs import replace

from tests.support.command import run_command
from tests.support.terminal import on_terminal, widest
from unseat.protocol.messages import Decision
from unseat_cli.commands.audit.moves import RecordedMove, as_text


def test_an_error_wraps_between_words_only_on_a_terminal(capsys, monkeypatch):
    path = "a-folder-that-is-not-there/" * 2 + "policy.yaml"
    [piped] = run_command(capsys, "validate", path).err.splitlines()
    assert len(piped) > 80
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    monkeypatch.setenv("COLUMNS", "80")
    shown = run_command(capsys, "validate", path).err.removeprefix("\r\x1b[K")
    assert widest(shown) <= 80
    assert shown.split() == piped.split()


def test_a_steered_move_takes_one_line(capsys, monkeypatch):
    pod = "shop/checkout-api-ccd94f56-2s4x7"
    evict = Decision(0, "evict", pod, "u1", "n2", "Deployment/checkout-api", "night", "Packing", "underused", "")
    evict = replace(evict, target="n9", steered=True, group="n2")
    moves = [RecordedMove(evict, evict, replace(evict, verdict="moved", landed="n9"))]
    assert "n9 (steered, group n2)" in as_text(moves, wide=True)
    on_terminal(monkeypatch)
    totals, _, _, row = as_text(moves, wide=False).splitlines()
    assert totals == "1 move, with 1 eviction (1 steered): 1 moved."
    assert row.split()[1:] == [pod, "moved", "underused", "n2", "n9"]
