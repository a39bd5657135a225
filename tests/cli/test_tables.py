import random
import subprocess
import sys

import pytest

from tests.support.terminal import on_terminal, widest
from unseat_cli.output.terminal import Table, paragraph, table

POD = "payments/checkout-worker-7d9c8b6f54-x2x9q"
NODE = "ip-10-0-142-17.eu-central-1.compute.internal"
SENTENCE = "its node is cordoned, and no other node has room for the 4 cores that it requests"


def test_a_piped_row_is_one_line(capsys):
    assert table([("POD", "TO", "WHY"), (POD, None, SENTENCE)]).split("\n") == [
        f"{'POD':41}  TO  WHY",
        f"{POD}  -   {SENTENCE}",
    ]
    assert paragraph(SENTENCE * 3, indent=2) == f"  {SENTENCE * 3}"


def test_a_table_that_fits_looks_the_same_on_a_terminal(capsys, monkeypatch):
    rows = [("NODE", "PODS", "WHY"), ("a1", 0, ""), ("a22", 12, "it is cordoned")]
    piped = table(rows)
    on_terminal(monkeypatch)
    assert table(rows) == piped


def test_a_sentence_wraps_in_its_column(capsys, monkeypatch):
    on_terminal(monkeypatch)
    assert table([("POD", "WHY"), (POD, SENTENCE)]).split("\n") == [
        f"{'POD':41}  WHY",
        f"{POD}  its node is cordoned, and no other",
        f"{'':41}  node has room for the 4 cores that it",
        f"{'':41}  requests",
    ]


def test_columns_without_room_go_under_their_row_and_names_stay_whole(capsys, monkeypatch):
    on_terminal(monkeypatch)
    rows = [("POD", "NODE", "TO", "AGE", "WHY"), (POD, NODE, None, "5s", SENTENCE)]
    assert table(rows).split("\n") == [
        "POD",
        POD,
        f"    Node: {NODE}  Age: 5s",
        "    Why: its node is cordoned, and no other node has room for the 4 cores that",
        "      it requests",
    ]


@pytest.mark.parametrize("columns", [80, 81, 100, 200])
def test_any_table_fits_and_loses_nothing(capsys, monkeypatch, columns):
    on_terminal(monkeypatch, columns)
    draw = random.Random(columns)

    def cell():
        return " ".join(
            draw.choice("x漢") * draw.choice([1, 3, 8, 20, 45, 253]) for _ in range(draw.choice([1, 1, 1, 6]))
        )

    for size in list(range(1, 11)) * 3:
        rows = [[cell() for _ in range(size)] for _ in range(2)]
        text = table([["HEAD"] * size, *rows])
        assert widest(text) <= columns
        assert [text.count(each) for each in "x漢"] == [str(rows).count(each) for each in "x漢"]
        assert widest(paragraph(cell(), indent=2, hanging=4)) <= columns


def test_markup_and_escapes_in_a_cell_stay_text(capsys, monkeypatch):
    on_terminal(monkeypatch)
    text = "[red]a[/blue] :smile: \x1b[2J"
    assert table([("WHY",), (text,)]) == "WHY\n[red]a[/blue] :smile: \\x1b[2J"
    assert paragraph(f"{text} {SENTENCE}").startswith("[red]a[/blue] :smile: \\x1b[2J its")


@pytest.mark.parametrize("terminal", [False, True])
def test_a_table_in_parts_has_one_heading_and_widens(capsys, monkeypatch, terminal):
    if terminal:
        on_terminal(monkeypatch)
    parts = Table(("POD", "NODE"))
    assert parts.render([("a", "n1")]) == "POD  NODE\na    n1"
    assert parts.render([("longer", "n2")]) == "longer  n2"
    assert parts.render([("b", "n3")]) == "b       n3"


def test_rich_is_not_loaded_for_a_pipe():
    code = "import sys, unseat_cli.main, unseat_cli.output.terminal as t; t.table(['a']); print('rich' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "False\n"
