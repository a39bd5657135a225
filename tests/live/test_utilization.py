"""Balancing, packing and making room, under the real scheduler."""

import signal

from tests.support.build import HIGH, HIGH_CPU, HOLDS, LOW, LOW_CPU, MAKE_ROOM
from unseat_lab import manifests
from unseat_lab.processes import wait_for

OTHER = {"key": "example.com/other", "value": "x", "effect": "PreferNoSchedule", "timeAdded": "2026-01-01T00:00:00Z"}
HELD = {"key": "status-taint.cluster-autoscaler.kubernetes.io/unseat-hold", "effect": "NoSchedule"}


def node(site, name):
    return site.client.call("GET", f"/api/v1/nodes/{name}")


def taints(site, name):
    return node(site, name)["spec"].get("taints", [])


def fill(site, name, cpu):
    spec = manifests.pod_spec(cpu, nodeName=name)
    site.create(manifests.manifest("v1", "Pod", f"base-{name}", {"labels": {"app": "base"}}, spec=spec))


def test_a_hold_is_lifted_at_shutdown_after_a_crash_and_at_the_end_and_disturbs_no_other_taint(site, nats):
    site.nodes("a2", taints=[OTHER])
    site.deploy("small", 3, cpu="200m", tolerations=[{"key": OTHER["key"], "operator": "Exists"}])
    site.nodes("a1")
    fill(site, "a1", "2")
    wait_for("the base pod", lambda: site.kubelet.ready("base"))
    site.kubelet.start_seconds = None  # the plan stands still after its first move
    fleet = site.start({HIGH: HIGH_CPU}, nats, settings=HOLDS)
    held = [OTHER, HELD | {"value": site.name}]

    site.wait_for_decision(nats, reason="unavailable")
    wait_for("the first move", lambda: site.evicted() and bound(site) == 3)  # the others wait from before its call
    assert (len(site.evicted()), taints(site, "a2")) == (1, held)
    stopped = fleet.running.pop("evictor")
    stopped.send_signal(signal.SIGTERM)
    assert (stopped.wait(30), taints(site, "a2")) == (0, [OTHER])

    site.start_waiting_pods()
    fleet.start("evictor-second")
    wait_for("the second move", lambda: len(site.evicted()) == 2 and bound(site) == 3)
    fleet.kill("evictor-second")
    assert taints(site, "a2") == held
    lease = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/unseat-{site.name}-evictor"
    site.client.call("PATCH", lease, {"spec": {"leaseDurationSeconds": 1}})  # saves waiting for it to run out
    fleet.start("evictor-third")
    wait_for("the successor to lift the hold", lambda: taints(site, "a2") == [OTHER])

    site.kubelet.start_seconds = 0.05
    site.start_waiting_pods()
    site.wait_for_placement("small", a1=3)
    wait_for("the outcomes", lambda: len(site.tap(nats, "decisions", verdict="moved")) == 3)
    assert (len(site.evicted()), taints(site, "a2")) == (3, [OTHER])


def bound(site):
    pods = (pod for pod in list(site.kubelet.pods.values()) if pod["metadata"]["labels"]["app"] == "small")
    return sum("nodeName" in pod["spec"] and "deletionTimestamp" not in pod["metadata"] for pod in pods)


def test_two_victims_make_room_for_a_pending_pod(site):
    site.nodes("a1")
    site.deploy("web", 2, cpu="1")
    site.nodes("a2", "a3")
    for name in ("a2", "a3"):
        fill(site, name, "3")
    site.create(manifests.workload("big", 1, cpu="4"))
    site.start({MAKE_ROOM: {}}, settings=HOLDS)
    site.wait_for_placement("big", a1=1)
    site.wait_for_placement("web", a2=1, a3=1)
    assert (len(site.evicted()), taints(site, "a1")) == (2, [])


def test_among_300_nodes_pods_go_to_idle_ones_though_the_scheduler_sees_only_half(site, nats):
    site.nodes("a-busy")
    site.deploy("web", 8, cpu="500m")
    names = [f"a{index:03}" for index in range(299)]
    idle = set(names[::25])
    site.nodes(*names)
    for name in sorted(set(names) - idle):
        fill(site, name, "1400m")
    wait_for("the base pods", lambda: len(site.kubelet.ready("base")) == len(names) - len(idle))
    version = node(site, "a-busy")["metadata"]["resourceVersion"]
    site.start({LOW: LOW_CPU}, nats)

    wait_for("four outcomes", lambda: len(site.tap(nats, "decisions", verdict="moved")) == 4)
    landed = site.per_node("web")
    assert (landed.pop("a-busy"), len(site.evicted()), landed.keys() <= idle) == (4, 4, True)
    assert node(site, "a-busy")["metadata"]["resourceVersion"] == version  # with holds off nothing writes to it
