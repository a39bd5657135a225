"""The chart's own NATS server."""

import subprocess

from tests.deploy.chart import render
from unseat_cli.lab import programs


def version_of(program):
    return subprocess.run([program, "--version"], capture_output=True, text=True).stdout.split(" v")[-1]


def test_the_tests_run_on_the_series_that_the_chart_ships():
    assert render().pods()["nats"]["containers"][0]["image"].startswith(f"nats:{programs.NATS_SERIES}.")
    assert version_of(programs.nats_server()).startswith(f"{programs.NATS_SERIES}.")
