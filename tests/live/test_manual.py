"""The manual's commands, as they stand in its pages, with the real kubectl."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.manual import ROOT, blocks, is_excerpt
from tests.support.tools import tool
from unseat_lab.processes import free_port

END = "--- end of block ---\n"


@pytest.fixture
def shell(control_plane, tmp_path):
    """Runs blocks of commands in one shell, which stops at the first that fails. Returns each block's output."""
    kubectl = tool("kubectl")
    path = os.pathsep.join([str(Path(sys.executable).parent), str(Path(kubectl).parent), os.environ["PATH"]])
    env = os.environ | {"PATH": path, "KUBECONFIG": str(control_plane.kubeconfig), "HOME": str(tmp_path)}

    def run(*commands):
        script = "exec 2>&1\n" + "".join(f"{each}\necho {END}" for each in commands)
        done = subprocess.run(["bash", "-ec", script], cwd=tmp_path, env=env, capture_output=True, text=True)
        print(done.stdout)  # pytest shows this if the test failed
        assert done.returncode == 0
        return done.stdout.split(END)[:-1]

    return run


def test_the_tutorial(site, shell):
    site.nodes("a1", "a2")
    site.namespaces.append("tutorial")
    page = blocks("docs/tutorial.md", "sh", "text")
    outputs = shell(*(text for language, text in page if language == "sh"))

    block = -1
    for language, text in page:
        if language == "sh":
            block += 1
        else:
            assert is_excerpt(text, outputs[block])

    *_, dry_run, live, events, _ = outputs
    node = re.search(r" evict .* node=(\S+) .*reason=cordon", dry_run)[1]
    assert len(re.findall(rf"^web-.* Running .* {node} ", dry_run, re.MULTILINE)) == 2
    assert (live.count(" evict pod="), live.count(" moved pod="), len(site.evicted())) == (2, 2, 2)
    assert len(re.findall(r"^web-.* Running ", live, re.MULTILINE)) == 4
    assert not re.search(rf"^web-.* {node} ", live, re.MULTILINE)
    assert events.count(f"node {node} is cordoned") == 2


def test_the_recipe_that_packs_with_a_webhook_and_no_chart(site, shell, tmp_path):
    site.nodes("a1", "a2", "a3")
    site.deploy("web", 3, cpu="1")
    assert len(site.per_node("web")) == 3
    (tmp_path / "register-webhook.sh").symlink_to(ROOT / "examples/register-webhook.sh")
    (tmp_path / "advised.yaml").write_text((ROOT / "examples/pack.yaml").read_text() + "  balanceSettle: 1s\n")
    [commands] = (text for _, text in blocks("docs/recipes.md", "sh") if "register-webhook.sh" in text)
    try:
        shell(f"{commands.replace('8443', str(free_port())).strip()} --once --cluster={site.name}")
    finally:
        shell("kubectl delete mutatingwebhookconfiguration unseat-steering")
    assert len(site.evicted()) == 1
    assert sorted(site.per_node("web").values()) == [1, 2]
