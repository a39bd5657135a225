"""The pods that a policy without settings leaves, on the real control plane."""

from tests.support.build import DEFAULTS, TAINTS, policy_file
from unseat_lab import manifests
from unseat_lab.fleet import Fleet
from unseat_lab.processes import wait_for


def test_an_only_pod_and_a_job_stay_and_are_told_why_once(site):
    site.nodes("a1")
    site.deploy("lone", 1)
    web = site.deploy("web", 2)
    template = manifests.workload("report", 1, restartPolicy="Never")["spec"]["template"]
    site.create(manifests.manifest("batch/v1", "Job", "report", spec={"template": template}))
    wait_for("the Job", lambda: site.kubelet.ready("report"))
    site.nodes("a2")
    site.client.change_node("a1", unschedulable=True)
    site.fleet = Fleet(site.processes, site.plane.kubeconfig, None, policy_file({TAINTS: {}}, DEFAULTS), site.name)

    for name in ("run", "run-again"):
        site.fleet.start(name, "--once")
        assert site.fleet.running[name].wait(120) == 3  # the only pod never leaves
        assert "reason=last-pod" in site.processes.log(name) and "no Event" not in site.processes.log(name)

    assert sorted(site.evicted()) == web
    events = site.client.items(f"/apis/events.k8s.io/v1/namespaces/{site.name}/events")
    notes = sorted((each["reason"], each["note"]) for each in events if each.get("action") == "Spared")
    assert [reason for reason, _ in notes] == ["LastPod", "RunOncePod"]
    assert "unseat.lastPod: evict" in notes[0][1] and "unseat.runOncePods" in notes[1][1]
