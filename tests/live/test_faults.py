"""A part fails in the middle of a paced drain. The drain must still end exactly, and never break its floor."""

import asyncio
import signal
from threading import Event

import pytest
from nats import connect

from tests.live.proxy import status
from tests.support.build import MAINTENANCE, TAINTS, UNPACED
from unseat_lab.processes import wait_for

PACED = {"DefaultEvictor": {"minReplicas": 3}, TAINTS: {}}
SHORT_LEASE = "--leader-elect-lease-duration=5s"


@pytest.fixture
def web(site):
    site.nodes("a1")
    names = site.deploy("web", 3)
    site.nodes("a2")
    return names


def begin_drain(site, nats, *flags, **options):
    """It halts after the first eviction, since no replacement starts."""
    site.kubelet.start_seconds = None
    fleet = site.start(PACED, nats, ["planner"], UNPACED, wait=False, **options)
    for name in ("watcher", "evictor"):
        fleet.start(name, *flags)
    fleet.wait_until_ready()
    site.client.change_node("a1", taints=MAINTENANCE)
    site.wait_for_decision(nats, verdict="evict")
    return fleet


def finish_drain(site, web):
    wait_for("the drain", lambda: site.start_waiting_pods() or site.per_node("web") == {"a2": 3})
    assert (sorted(site.evicted()), site.fewest_ready("web")) == (web, 2)


def publish(nats, subject, data):
    async def send():
        async with await connect(nats.url) as client:
            await client.jetstream().publish(subject, data)

    asyncio.run(send())


def test_all_three_services_are_killed(site, nats, web):
    fleet = begin_drain(site, nats, SHORT_LEASE)
    for name in list(fleet.running):
        fleet.kill(name)
        fleet.start(name)
    finish_drain(site, web)
    wait_for(
        "the first move's outcome", lambda: site.tap(nats, "decisions", verdict="moved", pod=f"{site.name}/{web[0]}")
    )


@pytest.mark.parametrize("lose_storage", [False, True])
def test_nats_is_killed(site, nats, web, lose_storage):
    fleet = begin_drain(site, nats, maxNoOfPodsToEvictTotal=3)
    nats.kill(lose_storage)
    wait_for("the reason", lambda: nats.url in fleet.get("evictor", "/readyz")[1])
    nats.start()
    finish_drain(site, web)

    # The limit's records have been written again, for the next evictor to find.
    site.wait_for_decision(nats, verdict="moved", pod=f"{site.name}/{web[2]}")
    fleet.running.pop("evictor").terminate()
    fleet.start("evictor-2")
    wait_for("the takeover", lambda: "holding the Lease" in site.processes.log("evictor-2"))
    site.client.change_node("a1", taints=None)
    site.client.change_node("a2", taints=MAINTENANCE)
    site.wait_for_decision(nats, reason="limit")
    assert len(site.evicted()) == 3


def test_a_frozen_evictor_is_replaced_and_does_nothing_when_it_wakes(site, nats, proxy, web):
    fleet = begin_drain(site, nats, SHORT_LEASE, kubeconfig=proxy.kubeconfig)
    fleet.running["evictor"].send_signal(signal.SIGSTOP)
    fleet.kubeconfig = site.plane.kubeconfig
    fleet.start("evictor-2")
    wait_for("the takeover", lambda: "holding the Lease" in site.processes.log("evictor-2"))
    site.start_waiting_pods()
    fleet.running["evictor"].send_signal(signal.SIGCONT)
    finish_drain(site, web)
    assert len(proxy.evictions()) == 1
    wait_for("it to stand by", lambda: "lost the Lease" in site.processes.log("evictor"))
    assert fleet.get("evictor", "/readyz")[0] == 200


def test_nothing_is_evicted_while_the_watcher_is_out_of_touch(site, nats, proxy, web):
    site.kubelet.start_seconds = None
    fleet = site.start(PACED, nats, ["watcher"], UNPACED, proxy.kubeconfig)
    fleet.kubeconfig = site.plane.kubeconfig
    fleet.start("planner")
    fleet.start("evictor")
    site.client.change_node("a1", taints=MAINTENANCE)
    site.wait_for_decision(nats, verdict="evict")

    proxy.fault = lambda request: "namespaces?limit=1" in request.path and request.answer(503, status(503))
    wait_for("the halt", lambda: "out of touch" in fleet.get("evictor", "/readyz")[1])
    wait_for("the replacement", lambda: site.start_waiting_pods() or site.per_node("web").get("a2"))
    beats = len(site.tap(nats, "log", inTouch=False))
    wait_for("further heartbeats", lambda: len(site.tap(nats, "log", inTouch=False)) > beats + 1)
    assert site.evicted() == web[:1]

    proxy.fault = lambda request: False
    finish_drain(site, web)


def test_a_malformed_message_is_skipped_and_an_unknown_version_stops_evictions(site, nats, web):
    fleet = begin_drain(site, nats)
    for junk in (b"\xff not json", b'{"version": 1, "type": "Event"}'):
        publish(nats, f"unseat.{site.name}.event.pod.changed.default", junk)
    for name in ("planner", "evictor"):
        wait_for("the count", lambda name=name: 'malformed_total{what="message"} 2.0' in fleet.get(name, "/metrics")[1])
    wait_for("the second eviction", lambda: len(site.evicted()) >= 2 or site.start_waiting_pods())

    publish(nats, f"unseat.{site.name}.event.pod.changed.default", b'{"version": 2}')
    wait_for("the halt", lambda: "format version 2 is unknown" in fleet.get("evictor", "/readyz")[1])

    fleet.running.pop("watcher").terminate()
    fleet.start("watcher-2")  # its first snapshot lies beyond the message
    finish_drain(site, web)


@pytest.mark.parametrize("took_effect", [False, True])
def test_a_lost_reply_is_settled_by_reading_the_pod(site, nats, proxy, web, took_effect):
    asked = []

    def lose_first_reply(request):
        if request.path.endswith("/eviction"):
            asked.append(request.path.split("/")[-2])
            return len(asked) == 1 and (not took_effect or request.forward())
        return False

    proxy.fault = lose_first_reply
    begin_drain(site, nats, kubeconfig=proxy.kubeconfig)
    finish_drain(site, web)
    assert asked == (web if took_effect else [web[0], *web])


def test_a_new_leader_sends_an_unconfirmed_eviction_again_before_any_sibling(site, nats, proxy, web):
    reached, release = Event(), Event()
    proxy.fault = lambda request: request.path.endswith("/eviction") and (reached.set() or release.wait())
    fleet = site.start(PACED, nats, settings=UNPACED, kubeconfig=proxy.kubeconfig)
    site.client.change_node("a1", taints=MAINTENANCE)
    assert reached.wait(60)
    stopped = fleet.running.pop("evictor")
    stopped.terminate()
    stopped.wait()
    proxy.fault = lambda request: False
    release.set()

    fleet.start("evictor-2")

    finish_drain(site, web)
    assert site.evicted() == web
    assert site.tap(nats, "decisions", verdict="futile") == []


def test_the_lease_annotation_pauses_and_resumes(site, nats, web):
    site.start(PACED, nats, settings=UNPACED)
    lease = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/unseat-{site.name}-evictor"
    site.client.call("PATCH", lease, {"metadata": {"annotations": {"unseat/paused": "true"}}})
    site.client.change_node("a1", taints=MAINTENANCE)
    site.wait_for_decision(nats, reason="paused", pod=f"{site.name}/{web[0]}")
    assert site.evicted() == []

    site.client.call("PATCH", lease, {"metadata": {"annotations": None}})
    finish_drain(site, web)
