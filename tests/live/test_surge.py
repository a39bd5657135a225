"""A workload's only pod moves without a gap, under the real controllers."""

import json
import time
from datetime import datetime

import pytest

from tests.live.shell import unseat
from tests.support.build import MAINTENANCE, TAINTS, policy_file
from unseat_cli.lab import manifests
from unseat_cli.lab.processes import wait_for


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


def marks(pod):
    return {key: pod["metadata"].get(key) for key in ("uid", "labels", "annotations", "ownerReferences")}


def wait_until_given_back(site, pod):
    wait_for("the pod to be as it was", lambda: list(map(marks, list(site.kubelet.pods.values()))) == [marks(pod)])
    assert (site.evicted(), site.fewest_ready("web")) == ([], 1)


def test_a_new_evictor_finishes_a_surge_from_the_mark_alone(site):
    pod = surge(site)
    stop(site)  # its bus was in memory, so its records are lost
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
    result = unseat("lift-holds", f"--kubeconfig={site.plane.kubeconfig}", f"--cluster={site.name}", "-o", "json")

    assert json.loads(result.out)["givenBack"] == [f"{site.name}/{pod['metadata']['name']}"]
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


@pytest.mark.parametrize("still_on", [True, False])
def test_a_single_run_gives_its_released_pods_back_before_it_exits(site, still_on):
    pod = surge(site)
    stop(site)
    site.fleet.policy_file.write_text(json.dumps(policy_file({TAINTS: {}}, {"surge": still_on})))
    site.fleet.start("run", "--once")
    wait_for("the run to follow the surge", lambda: "\nunseat_released_pods 1" in site.fleet.get("run", "/metrics")[1])
    stop(site)

    wait_until_given_back(site, pod)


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
    site.fleet.policy_file.write_text(json.dumps(policy_file({TAINTS: {}}, {"surge": True, "paused": True})))
    site.fleet.start("run", "--once")
    wait_for("the run to follow the surge", lambda: "\nunseat_released_pods 1" in site.fleet.get("run", "/metrics")[1])
    stop(site)
    assert "may be the last ready pod" in site.processes.log("run")

    site.fleet.start("run")
    site.fleet.wait_until_ready()
    site.start_waiting_pods()
    wait_for("the pod to go", lambda: pod["metadata"]["uid"] not in site.kubelet.pods)
    assert site.fewest_ready("web") == 1
