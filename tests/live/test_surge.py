"""A workload's only pod moves without a gap, under the real controllers."""

import json
import time
from datetime import datetime

import pytest

from tests.live.shell import unseat
from tests.support.build import MAINTENANCE, TAINTS, policy_file
from unseat.base.wellknown import DELETION_COST
from unseat_lab import manifests
from unseat_lab.processes import wait_for


def surge(site, nats=None, **settings):
    """Returns the pod as it was. It has been released, and its replacement is waiting to be started."""
    site.nodes("a1")
    site.deploy("web", 1)
    site.create(manifests.budget("web", minAvailable=1))
    site.nodes("a2")
    (pod,) = site.kubelet.ready("web")
    site.kubelet.start_seconds = None
    site.start({TAINTS: {}}, nats, settings={"surge": True} | settings)
    site.client.change_node("a1", taints=MAINTENANCE)
    wait_for("a replacement", lambda: any(e["spec"].get("nodeName") == "a2" for e in list(site.kubelet.pods.values())))
    return pod


def stop(site):
    process = site.fleet.running.pop("run")
    process.terminate()
    process.wait(60)


def free_the_lease(site):
    """A killed evictor's Lease would otherwise have to run out."""
    lease = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/unseat-{site.name}-evictor"
    site.client.call("PATCH", lease, {"spec": {"holderIdentity": ""}})


def lift_holds(site, code=0):
    flags = f"--kubeconfig={site.plane.kubeconfig}", f"--cluster={site.name}", "-o", "json"
    return json.loads(unseat("lift-holds", *flags, code=code).out)


def marks(pod):
    return {key: pod["metadata"].get(key) for key in ("uid", "labels", "annotations", "ownerReferences")}


def wait_until_given_back(site, pod):
    wait_for("the pod to be as it was", lambda: list(map(marks, list(site.kubelet.pods.values()))) == [marks(pod)])
    assert (site.evicted(), site.fewest_ready("web")) == ([], 1)


def test_a_new_evictor_finishes_a_surge_from_the_mark_alone(site):
    pod = surge(site)
    site.fleet.kill("run")  # its bus was in memory, so its records are lost
    free_the_lease(site)
    site.fleet.start("run")
    site.start_waiting_pods()

    site.wait_for_placement("web", a2=1)
    assert (site.evicted(), site.fewest_ready("web")) == ([pod["metadata"]["name"]], 1)


def test_a_surge_is_shown_and_a_pause_undoes_it(site, nats):
    pod = surge(site, nats)
    site.wait_for_decision(nats, verdict="wait", reason="surging", surged=True)
    unseat("pause", f"--kubeconfig={site.plane.kubeconfig}", f"--cluster={site.name}")

    wait_until_given_back(site, pod)
    site.wait_for_decision(nats, verdict="withdrawn", reason="surge-undone")


def test_lift_holds_gives_a_released_pod_back(site):
    pod = surge(site)
    site.fleet.kill("run")

    assert lift_holds(site)["givenBack"] == [f"{site.name}/{pod['metadata']['name']}"]
    wait_until_given_back(site, pod)


@pytest.mark.parametrize("change", ["deleted", "scaled to zero", "rolled out"])
def test_a_released_pod_goes_with_its_workload(site, change):
    pod, path = surge(site), f"/apis/apps/v1/namespaces/{site.name}/deployments/web"
    if change == "deleted":
        site.fleet.kill("run")  # the garbage collector needs no help
        flags = ("--controllers=garbagecollector", "--leader-elect=false", "--secure-port=0")
        program = site.plane.programs["kube-controller-manager"]
        site.processes.start("garbage-collector", program, f"--kubeconfig={site.plane.kubeconfig}", *flags)
        site.client.call("DELETE", path)
    elif change == "scaled to zero":
        site.client.call("PATCH", path, {"spec": {"replicas": 0}})
    else:
        site.kubelet.start_seconds = 0.05
        site.client.call("PATCH", path, {"spec": {"template": {"metadata": {"annotations": {"version": "2"}}}}})

    wait_for("the pod to go", lambda: pod["metadata"]["uid"] not in site.kubelet.pods)
    assert change != "rolled out" or site.fewest_ready("web") == 1


def test_an_evictor_that_stops_with_no_standby_gives_its_pods_back(site):
    pod = surge(site)
    stop(site)
    wait_until_given_back(site, pod)


def test_an_evictor_that_stops_leaves_its_surges_to_a_standby(site):
    pod = surge(site)
    site.fleet.start("run-standby")
    site.fleet.wait_until_ready()
    stop(site)
    assert "back to its ReplicaSet" not in site.processes.log("run")

    site.start_waiting_pods()
    site.wait_for_placement("web", a2=1)
    assert (site.evicted(), site.fewest_ready("web")) == ([pod["metadata"]["name"]], 1)


def test_a_single_run_gives_released_pods_back_although_surge_is_off_by_then(site):
    pod = surge(site)
    site.fleet.kill("run")
    free_the_lease(site)
    site.fleet.policy_file.write_text(json.dumps(policy_file({TAINTS: {}})))
    site.fleet.start("run", "--once")
    wait_for("the run to follow the surge", lambda: "\nunseat_released_pods 1" in site.fleet.get("run", "/metrics")[1])
    stop(site)

    wait_until_given_back(site, pod)


def test_of_two_ready_pods_a_give_back_deletes_the_replacement(site):
    pod = surge(site)
    site.fleet.kill("run")
    site.start_waiting_pods()
    site.wait_for_placement("web", a1=1, a2=1)
    path = f"/api/v1/namespaces/{site.name}/pods/{pod['metadata']['name']}"
    site.client.call("PATCH", path, {"metadata": {"annotations": {DELETION_COST: "-10"}}})

    lift_holds(site)
    site.wait_for_placement("web", a1=1)


def test_the_last_ready_pod_of_a_stuck_rollout_is_not_given_back(site):
    pod, apps = surge(site), f"/apis/apps/v1/namespaces/{site.name}"
    replica_set = f"{apps}/replicasets/{pod['metadata']['ownerReferences'][0]['name']}"
    # The Deployment orders its ReplicaSets by the second of their creation, and within one second by name.
    created = datetime.fromisoformat(site.client.call("GET", replica_set)["metadata"]["creationTimestamp"])
    wait_for("the next second", lambda: time.time() >= created.timestamp() + 1)
    for revision in (2, 3):  # to make room for the third, the Deployment scales down the first
        template = {"metadata": {"annotations": {"version": str(revision)}}}
        site.client.call("PATCH", f"{apps}/deployments/web", {"spec": {"template": template}})
        wait_for("its ReplicaSet", lambda count=revision: len(site.client.items(f"{apps}/replicasets")) == count)
    wait_for("the first to have no pod", lambda: not site.client.call("GET", replica_set)["status"]["replicas"])
    stop(site)
    name = f"{site.name}/{pod['metadata']['name']}"
    assert f"{name} stays released: its ReplicaSet would delete it" in site.processes.log("run")
    assert list(lift_holds(site, code=1)["stillReleased"]) == [name]

    site.fleet.start("run")
    site.fleet.wait_until_ready()
    site.start_waiting_pods()
    wait_for("the pod to go", lambda: pod["metadata"]["uid"] not in site.kubelet.pods)
    assert site.fewest_ready("web") == 1
