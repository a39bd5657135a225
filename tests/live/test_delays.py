"""surgeOnEviction under the real kubectl drain."""

import subprocess

import pytest

from tests.live.shell import unseat
from tests.live.test_steering import REGISTRATION
from tests.support.tools import tool
from unseat_lab.processes import free_port
from unseat_lab.webhook import register_webhook


@pytest.fixture
def flags(site):
    yield register_webhook(site.client, site.processes.folder, "pods/eviction")
    site.client.call("DELETE", REGISTRATION)


def test_kubectl_drains_a_lone_pod_and_a_pair_without_an_outage_through_a_standby(site, nats, flags):
    site.nodes("a1")
    (lone,) = site.deploy("lone", 1)
    site.deploy("pair", 2)
    site.nodes("a2")
    settings = {"surge": True, "surgeOnEviction": True}
    fleet = site.start({"RemoveFailedPods": {}}, nats, ("watcher", "planner"), settings, wait=False)
    _, certificate = flags  # the API server calls only the standby
    fleet.start("evictor", certificate, f"--webhook-address=127.0.0.1:{free_port()}")
    fleet.wait_until_ready()
    fleet.start("evictor-standby", *flags)
    fleet.wait_until_ready()
    drain = [tool("kubectl"), f"--kubeconfig={site.plane.kubeconfig}", "drain", "a1", "--timeout=60s"]

    dry_run = subprocess.run([*drain, "--dry-run=server"], capture_output=True, text=True, check=True)
    assert "denied" not in dry_run.stderr and not site.tap(nats, "log", type="EvictionAsked")
    done = subprocess.run(drain, capture_output=True, text=True, check=True)

    assert "unseat is starting a replacement first" in done.stderr
    site.wait_for_placement("pair", a2=2)
    assert (site.per_node("lone"), site.fewest_ready("lone"), site.fewest_ready("pair")) == ({"a2": 1}, 1, 1)
    (eviction,) = site.wait_for_decision(nats, verdict="evict", pod=f"{site.name}/{lone}")
    site.wait_for_decision(nats, verdict="moved", pod=eviction["pod"])
    for view in ((), ("--moves", "-o", "wide")):
        audit = unseat("audit", *view, f"--nats-url={nats.url}", f"--cluster={site.name}").out
        assert f"{eviction['requestedBy']} has asked for its eviction; that was delayed by" in " ".join(audit.split())
