"""`moveCooldown` on the real services, through a restart of all of them and of NATS."""

from tests.live.shell import unseat
from tests.support.build import HIGH, HIGH_CPU, HOLDS, TAINTS
from unseat_lab.processes import wait_for


def test_a_drained_pod_waits_for_packing_after_every_process_has_restarted(site, nats):
    site.nodes("a1")
    [old] = site.deploy("web", 1)
    site.nodes("a2")
    site.client.change_node("a1", unschedulable=True)
    fleet = site.start({TAINTS: {}}, nats, services=("run",))
    site.wait_for_decision(nats, verdict="moved")
    fleet.running["run"].terminate()  # which gives up the Leases at once
    fleet.running.pop("run").wait()
    nats.kill()
    nats.start()

    site.client.change_node("a2", unschedulable=True)
    site.nodes("a3")
    site.deploy("big", 1, cpu="2")
    site.client.change_node("a2", unschedulable=False)
    site.start({HIGH: HIGH_CPU}, nats, settings=HOLDS, services=("run",))
    site.wait_for_decision(nats, verdict="wait", reason="move-cooldown")
    bus = f"--nats-url={nats.url}", f"--cluster={site.name}"
    assert "unseat has just placed it on node a2" in " ".join(unseat("explain", "node/a2", *bus).out.split())
    wait_for("the status", lambda: "move-cooldown" in unseat("status", *bus).out)
    assert site.evicted() == [old]
