"""What can be checked of the image, its workflow and compose.yaml without a container engine."""

import os
import shutil
import subprocess
import sys
import tomllib

import pytest
import yaml

from tests.deploy.chart import CHART, ROOT, compose, parse
from tests.support.tools import tool


def test_compose_is_a_dry_run_unless_told_otherwise(monkeypatch):
    config = compose()
    services = config["services"]
    monkeypatch.setenv("UNSEAT_NATS_URL", services["evictor"]["environment"]["UNSEAT_NATS_URL"])

    def source_of(path, service):
        [source] = [
            each["source"] + path.removeprefix(each["target"])
            for each in service["volumes"]
            if path.startswith(each["target"])
        ]
        return source

    for name in ("watcher", "planner", "evictor"):
        flags = parse(services[name]["command"])
        assert (flags.command, flags.nats_url) == (name, "nats://nats:4222")
        assert source_of(flags.policy_config_file, services[name]) == str(ROOT / "examples/policy.yaml")
        if name != "planner":
            assert source_of(flags.kubeconfig.path, services[name]) == "/home/user/.kube/config"
    assert parse(services["evictor"]["command"]).dry_run
    assert not parse(compose(UNSEAT_DRY_RUN="false")["services"]["evictor"]["command"]).dry_run
    assert len(services["planner"]["volumes"]) == 1
    # Either would collide under --scale, and a port would open a NATS that has no password.
    assert not any(key in service for service in services.values() for key in ("ports", "container_name"))
    assert all(config["networks"][name]["internal"] for name in services["nats"]["networks"])
    assert services["nats"]["image"] == yaml.safe_load((CHART / "values.yaml").read_text())["nats"]["image"]


def test_the_workflows_pass_actionlint():
    workflows = list((ROOT / ".github/workflows").iterdir())
    done = subprocess.run([tool("actionlint"), *workflows], cwd=ROOT, capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")


def test_the_build_context_holds_all_that_the_wheel_is_built_from():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())
    packages = project["tool"]["hatch"]["build"]["targets"]["wheel"]["packages"]
    needed = {"pyproject.toml", "requirements.lock", project["project"]["readme"]}
    admitted = {line[1:] for line in (ROOT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert admitted == needed | {package.partition("/")[0] for package in packages}


@pytest.mark.parametrize(("cache", "message"), [("", "pip install '.[demo]'"), ("file", "set XDG_CACHE_HOME")])
def test_the_demo_says_why_it_cannot_run_in_the_image(tmp_path, cache, message):
    """The image has no py-rattler, and its user has no home."""
    (tmp_path / "file").touch()
    (tmp_path / "sh").symlink_to(shutil.which("sh"))
    script = "import sys; sys.modules['rattler'] = None; from unseat_cli.main import main; sys.exit(main(['demo']))"
    env = os.environ | {"PATH": str(tmp_path), "XDG_CACHE_HOME": str(tmp_path / cache)}
    done = subprocess.run([sys.executable, "-c", script], env=env, capture_output=True, text=True)
    [line] = done.stderr.splitlines()
    assert done.returncode == 1
    assert line.startswith("error: ")
    assert message in line
