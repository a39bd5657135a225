import json
from dataclasses import dataclass
from pathlib import Path

import pytest
import yaml

from unseat_cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def verdicts(self):
        return {each["pod"]: each["verdict"] for each in json.loads(self.out)["decisions"]}


@pytest.fixture
def examples():
    return EXAMPLES


@pytest.fixture
def unseat(capsys, tmp_path, monkeypatch):
    """Runs the command in this process, in an empty folder, with no cluster to find."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("KUBECONFIG", str(tmp_path / "no-kubeconfig"))

    def run(*argv):
        try:
            code = main(list(map(str, argv)))
        except SystemExit as stop:
            code = stop.code
        return Result(code, *capsys.readouterr())

    return run


@pytest.fixture
def write(tmp_path):
    def write(name, content):
        text = content if isinstance(content, str | bytes) else yaml.safe_dump(content, sort_keys=False)
        (tmp_path / name).write_bytes(text.encode() if isinstance(text, str) else text)
        return name

    return write


@pytest.fixture
def validate(unseat, write):
    return lambda policy: unseat("validate", write("policy.yaml", policy))


@pytest.fixture
def plan(unseat, write):
    """The example policy and cluster, unless others are given."""

    def plan(snapshot=None, policy=None, flags=("-o", "json")):
        policy_file = EXAMPLES / "policy.yaml" if policy is None else write("policy.yaml", policy)
        snapshot_file = EXAMPLES / "cluster.yaml" if snapshot is None else write("snapshot", snapshot)
        return unseat("plan", "--policy-config-file", policy_file, "--snapshot", snapshot_file, *flags)

    return plan
