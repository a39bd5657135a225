import os
import re
import subprocess
import sys

import psutil
import pytest

from unseat_lab.processes import wait_for

WITHOUT_NATS = "from unseat_lab import programs; programs.nats_server = lambda: None; "
DEMO = "import sys; from unseat_cli.main import main; sys.exit(main(['demo']))"


def survivors(session):
    def is_member(process):
        try:
            return os.getsid(process.pid) == session and process.status() != psutil.STATUS_ZOMBIE
        except (OSError, psutil.Error):
            return False

    return list(filter(is_member, psutil.process_iter()))


def start(code, folder):
    environment = os.environ | {"TMPDIR": str(folder)}
    return subprocess.Popen(
        [sys.executable, "-c", code], stdout=subprocess.PIPE, text=True, env=environment, start_new_session=True
    )


@pytest.mark.parametrize(
    ("prelude", "bus"), [("", "three processes"), (WITHOUT_NATS, "in-process bus")], ids=["nats", "memory"]
)
def test_the_demo_moves_the_pods_and_leaves_nothing_behind(prelude, bus, tmp_path):
    demo = start(prelude + DEMO, tmp_path)
    output, _, night = demo.communicate()[0].partition("\nnode-4 and node-5 were added")

    assert demo.returncode == 0
    assert bus in output
    assert re.search(r"\d+ ms +watcher +event +node-1 is cordoned", output)
    evicted = re.findall(r"\d+ ms +evictor +evict +(\w+)-", output)
    assert (
        sorted(evicted) == sorted(re.findall(r"\d+ ms +planner +intent +(\w+)-", output)) == ["api"] * 2 + ["web"] * 3
    )
    assert output.endswith("cache: 1 on node-1\n")
    assert len(re.findall(r"evictor +moved +queue-", night)) == 2
    assert night.endswith("to remove: node-4, node-5. Now:\n  queue: 1 on node-2, 1 on node-3\n")
    assert (survivors(demo.pid), list(tmp_path.glob("unseat-lab-*"))) == ([], [])


def test_the_lab_dies_with_a_demo_that_is_killed(tmp_path):
    with start(DEMO, tmp_path) as demo:
        wait_for("etcd and the API server", lambda: list(tmp_path.glob("unseat-lab-*/apiserver.crt")), 200)
        assert len(survivors(demo.pid)) >= 4
        demo.kill()

    wait_for("them to end", lambda: not survivors(demo.pid))
