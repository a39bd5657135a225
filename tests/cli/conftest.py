from functools import partial
from pathlib import Path

import pytest
import yaml

from tests.support.command import run_command

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture
def examples():
    return EXAMPLES


@pytest.fixture
def unseat(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder, with no cluster to find."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))

    return partial(run_command, capsys)


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        text = content if isinstance(content, str | bytes) else yaml.safe_dump(content, sort_keys=False)
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return name

    return write


@pytest.fixture
def validate(unseat, write):
    """Without the warnings about defaults, which most policies get, and which have tests of their own."""

    def validate(policy):
        result = unseat("validate", write("policy.yaml", policy))
        result.err = "".join(line for line in result.err.splitlines(True) if "so unlike upstream" not in line)
        return result

    return validate


@pytest.fixture
def plan(unseat, write):
    """The example policy and cluster, unless others are given."""

    def plan(snapshot=None, policy=None, flags=("-o", "json")):
        policy_file = EXAMPLES / "policy.yaml" if policy is None else write("policy.yaml", policy)
        snapshot_file = EXAMPLES / "cluster.yaml" if snapshot is None else write("snapshot", snapshot)
        return unseat("plan", "--policy-config-file", policy_file, "--snapshot", snapshot_file, *flags)

    return plan
