import json
from functools import partial

import pytest

from tests.support import build
from tests.support.command import run_command, with_defaults


@pytest.fixture
def unseat(capsys):
    return partial(run_command, capsys, "simulate")


@pytest.fixture
def policy(tmp_path):
    def write(plugins, settings=None, name="policy.json", **top_level):
        (tmp_path / name).write_text(json.dumps(build.policy_file(plugins, settings, **top_level)))
        return tmp_path / name

    return write


@pytest.fixture
def simulate(unseat, policy, tmp_path):
    """Runs the command on manifests. The output is JSON unless the flags say otherwise."""

    def run(items, plugins, *flags, settings=None, **top_level):
        snapshot = tmp_path / "cluster.json"
        snapshot.write_text(json.dumps({"kind": "List", "items": items}))
        file = policy(plugins, settings, **top_level)
        flags = with_defaults(flags, "--now=2026-06-01T12:00:00Z", "-o=json")
        return unseat("--snapshot", snapshot, "--policy-config-file", file, *flags)

    return run
