"""The chart's own NATS server."""

import subprocess

import pytest

from tests.deploy.chart import Refused, render
from unseat_lab import programs


def version_of(program):
    return subprocess.run([program, "--version"], capture_output=True, text=True).stdout.split(" v")[-1]


def test_the_tests_run_on_the_series_that_the_chart_ships():
    assert render().pods()["nats"]["containers"][0]["image"].startswith(f"nats:{programs.NATS_SERIES}.")
    assert version_of(programs.nats_server()).startswith(f"{programs.NATS_SERIES}."), (
        "Debian's suite has moved on, or PATH has another series: see docs/contributing.md#the-lab"
    )


@pytest.mark.parametrize(
    ("limit", "expected"), [("1Gi", "858993459"), ("1.5G", "1200000000"), (2_000_000_000, "1600000000"), (None, None)]
)
def test_the_collector_is_told_of_the_memory_limit(limit, expected):
    [container] = render({"nats": {"resources": {"limits": {"memory": limit}}}}).pods()["nats"]["containers"]
    assert {each["name"]: each.get("value") for each in container["env"]}.get("GOMEMLIMIT") == expected


def test_a_memory_limit_in_thousandths_of_a_byte_is_refused():
    with pytest.raises(Refused, match="512m is not a size"):
        render({"nats": {"resources": {"limits": {"memory": "512m"}}}})


def test_a_render_with_new_passwords_restarts_the_server():
    first, second = render(), render()
    assert first.one("Secret", "nats")["data"] != second.one("Secret", "nats")["data"]
    assert first.one("StatefulSet", "nats")["spec"]["template"] != second.one("StatefulSet", "nats")["spec"]["template"]
