"""NATS freezes in the middle of a drain, and `unseat audit` still shows each decision once."""

import asyncio
import json
import signal
from collections import Counter

from nats import connect

from tests.support.build import MAINTENANCE, TAINTS, UNPACED
from tests.support.recording import Recording
from unseat_lab.processes import wait_for


async def shorten_duplicate_window(url, cluster):
    async with await connect(url) as client:
        admin = client.jetstream()
        await admin.update_stream((await admin.stream_info(f"unseat-{cluster}-decisions")).config, duplicate_window=0.1)


def test_a_freeze_that_outlasts_the_duplicate_window_repeats_no_decision(site, nats, proxy, capsys):
    site.nodes("a1")
    web = site.deploy("web", 4)
    site.nodes("a2")
    fleet = site.start({TAINTS: {}}, nats, settings=UNPACED, kubeconfig=proxy.kubeconfig)
    asyncio.run(shorten_duplicate_window(nats.url, site.name))

    def freeze(request):
        """The decision about this eviction is sent to a server that reads it only after its sender has given up."""
        if request.path.endswith("/eviction"):
            proxy.fault = lambda _: None
            nats._process.send_signal(signal.SIGSTOP)

    proxy.fault = freeze
    site.client.change_node("a1", taints=MAINTENANCE)
    wait_for("the evictor to give up", lambda: nats.url in fleet.get("evictor", "/readyz")[1])
    nats._process.send_signal(signal.SIGCONT)
    wait_for("the outcomes", lambda: len({each["pod"] for each in site.tap(nats, "decisions", verdict="moved")}) == 4)

    def run(*argv):
        return Recording(nats, capsys).run(*argv, "--cluster", site.name)

    decisions = [json.loads(line) for line in run("audit", "-o", "json", "--verdict", "evict,moved").splitlines()]
    assert sorted(site.evicted()) == web
    assert Counter((each["pod"], each["verdict"]) for each in decisions) == {
        (f"{site.name}/{name}", verdict): 1 for name in web for verdict in ("evict", "moved")
    }
    assert "To evict: 4 as recorded, 4 under this policy" in run("replay", "--policy-config-file", fleet.policy_file)
