import subprocess
import sys
from pathlib import Path

from tests.support.build import TAINTS

ROOT = Path(__file__).parents[2]


def test_a_wheel_brings_all_that_run_needs(site, tmp_path):
    subprocess.run([sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path], cwd=ROOT, check=True)
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    programs = tmp_path / "venv" / "bin"
    pinned = ["--constraint", ROOT / "requirements.lock"]
    install = [sys.executable, "-m", "pip", "--python", programs / "python", "install", "--quiet", "--no-compile"]
    subprocess.run([*install, *pinned, *tmp_path.glob("*.whl")], check=True)
    assert subprocess.check_output([programs / "kubectl-unseat", "--version"]).startswith(b"unseat ")
    assert not list((tmp_path / "venv").glob("lib/*/site-packages/rattler")), "only the extra `demo` brings it"
    site.nodes("a1")
    web = site.deploy("web", 1)
    site.nodes("a2")

    site.start({TAINTS: {}}, program=[programs / "unseat"])
    site.client.change_node("a1", unschedulable=True)

    site.wait_for_placement("web", a2=1)
    assert site.evicted() == web
