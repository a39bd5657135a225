"""Many planners, and many changes at once."""

import asyncio
import json
import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from nats import connect
from nats.js.errors import NotFoundError

from tests.live.site import Site
from tests.support.build import MAINTENANCE, TAINTS
from unseat_lab import manifests
from unseat_lab.control_plane import ControlPlane
from unseat_lab.kubelet import Kubelet
from unseat_lab.processes import wait_for


def loner(name, node):
    """A pod that is a scope of its own, and that nothing replaces."""
    metadata = {"annotations": {"descheduler.alpha.kubernetes.io/evict": "true"}}
    return manifests.manifest("v1", "Pod", name, metadata, spec=manifests.pod_spec("10m", nodeName=node))


def evictor_status(site, nats):
    async def read():
        async with await connect(nats.url) as client:
            try:
                bucket = await client.jetstream().key_value(f"unseat-{site.name}")
                return json.loads((await bucket.get("status.evictor")).value)
            except NotFoundError:
                return {"planners": []}

    return asyncio.run(read())


def test_planners_share_the_scopes_and_take_over_from_one_that_stops_dies_or_freezes(site, nats, proxy):
    names = sorted(f"pod-{index}" for index in range(60))
    services = ["watcher", "evictor", *(f"planner-{index}" for index in range(4))]
    fleet = site.start({TAINTS: {}}, nats, services, {"evictionsPerSecond": 100}, proxy.kubeconfig, wait=False)
    site.nodes("a1", "a2")
    site.create(*(loner(name, "a1") for name in names))
    fleet.wait_until_ready()
    lease = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/unseat-{site.name}-evictor"
    site.client.call("PATCH", lease, {"metadata": {"annotations": {"unseat/paused": "true"}}})
    site.client.change_node("a1", taints=MAINTENANCE)

    def shares_of(count):
        """The number of plans by planner, once that many have each pod planned exactly once."""

        def settled():
            planners = evictor_status(site, nats)["planners"]
            plans = {each["name"]: each["plans"] for each in planners if each["share"] == 1 / count}
            return len(plans) == len(planners) == count and sum(plans.values()) == len(names) and plans

        return wait_for(f"{count} planners to share the plans", settled)

    four = shares_of(4)
    assert min(four.values()) > 0
    fleet.running.pop("planner-0").terminate()
    three = shares_of(3)
    assert all(three[name] >= four[name] for name in three)
    assert [each["planner"] for each in site.tap(nats, "log", leaving=True)] == [*four.keys() - three.keys()]

    # Their intents still stand when evictions resume.
    fleet.kill("planner-1")
    fleet.running["planner-2"].send_signal(signal.SIGSTOP)
    site.client.call("PATCH", lease, {"metadata": {"annotations": None}})
    wait_for("the evictions", lambda: len(site.evicted()) == len(names))
    fleet.running["planner-2"].send_signal(signal.SIGCONT)
    wait_for("its return", lambda: [each["share"] for each in evictor_status(site, nats)["planners"]] == [0.5, 0.5])
    assert sorted(body["metadata"]["name"] for body, _ in proxy.evictions()) == names


@pytest.mark.control_plane
def test_a_thousand_tainted_nodes_are_drained_at_the_set_rate_by_services_that_stay_ready(processes, nats):
    # A control plane of its own, since the shared one is slow to empty and then to schedule again.
    plane = ControlPlane(processes, bare=True)
    plane.kubelet = Kubelet(plane.client)
    site = Site(plane, processes)
    rate, burst, nodes = 5, 10, [f"a{index}" for index in range(1000)]
    site.kubelet.start_seconds = None
    fleet = site.start({TAINTS: {}}, nats, settings={"evictionsPerSecond": rate, "burst": burst}, wait=False)
    with ThreadPoolExecutor(6) as pool:
        list(pool.map(site.nodes, nodes))
        pods = list(pool.map(lambda node: site.create(loner(node, node)), nodes[::3]))
        fleet.wait_until_ready()
        earlier = {name: len(site.processes.log(name)) for name in fleet.running}
        began, unready = time.monotonic(), []
        tainting = [pool.submit(site.client.change_node, node, taints=MAINTENANCE) for node in nodes]

        def well_under_way():
            time.sleep(0.2)  # between samples, which would otherwise take a core
            unready.extend(answer for name in fleet.running if (answer := fleet.get(name, "/readyz"))[0] != 200)
            evicted = len(site.evicted())
            assert evicted <= burst + rate * (time.monotonic() - began)
            planned = sum(each["plans"] for each in evictor_status(site, nats)["planners"])
            return all(each.done() for each in tainting) and evicted >= 30 and evicted + planned > 0.9 * len(pods)

        wait_for("the flood to be planned, and evictions to go on", well_under_way, 180)
    assert unready == []
    assert [name for name, start in earlier.items() if "trying again" in site.processes.log(name)[start:]] == []
    assert len(evictor_status(site, nats)["planners"]) == 1
