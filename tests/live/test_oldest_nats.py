from tests.live.shell import unseat
from tests.support.build import TAINTS
from unseat_lab import programs
from unseat_lab.nats import NatsServer


def test_the_services_and_the_readers_work_on_nats_2_9(site):
    nats = NatsServer(site.processes, programs.nats_server("2.9"))
    site.nodes("a1")
    [web] = site.deploy("web", 1)
    site.nodes("a2")

    site.start({TAINTS: {}}, nats)
    site.client.change_node("a1", unschedulable=True)

    site.wait_for_decision(nats, verdict="moved")
    assert "Version:  2.9." in site.processes.log("nats")
    for words in (["audit"], ["explain", f"{site.name}/{web}"]):
        assert web in unseat(*words, f"--nats-url={nats.url}", f"--cluster={site.name}").out
