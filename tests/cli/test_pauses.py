"""What the annotation on the evictor's Lease means, and the flags of `pause`."""

from datetime import UTC, datetime

import pytest

from tests.support.command import run_command
from unseat.protocol.pauses import Pause, read_pause

PAUSE = Pause("ops", datetime.fromtimestamp(0, UTC), "an incident", datetime.fromtimestamp(60, UTC))


def test_a_pause_ends_at_its_time():
    assert [read_pause(PAUSE.annotation, now) for now in (59.9, 60)] == [PAUSE, None]
    assert str(PAUSE) == "by ops at 1970-01-01T00:00:00Z, until 1970-01-01T00:01:00Z: an incident"


@pytest.mark.parametrize(
    "value", ["true", "", "yes", "null", "{", '{"until": "noon"}', '{"until": "1970-01-01T00:00:01"}', '{"until": 1}']
)
def test_a_plain_or_unreadable_mark_pauses_without_an_end(value):
    assert str(read_pause(value, 100)) == "until `unseat resume`"


@pytest.mark.parametrize("value", ["false", "False"])
def test_false_is_no_pause(value):
    assert read_pause(value, 100) is None


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--for=0", "at least 1s"),
        ("--for=-5m", "at least 1s"),
        ("--for=30", "not a duration"),
        ("--reason=" + "x" * 1001, "at most"),
    ],
)
def test_bad_flags(capsys, flag, message):
    result = run_command(capsys, "pause", flag, "--kubeconfig=/nonexistent")
    assert (result.code, message in result.err) == (2, True)
