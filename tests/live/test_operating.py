"""The commands and flags of an operator, against the real API server."""

import json
import ssl

import pytest
import urllib3
import yaml

from tests.live.shell import unseat
from tests.support.build import MAINTENANCE, TAINTS, UNPACED, policy_file
from unseat_lab.fleet import Fleet
from unseat_lab.manifests import manifest
from unseat_lab.processes import free_port, wait_for


@pytest.mark.filterwarnings("ignore::urllib3.exceptions.InsecureRequestWarning")
def test_an_evictor_starts_paused_and_an_edited_policy_takes_over(site, nats):
    site.nodes("a1")
    (web,), (db,) = site.deploy("web", 1), site.deploy("db", 1)
    site.nodes("a2")
    site.client.change_node("a1", unschedulable=True)
    cluster = [f"--kubeconfig={site.plane.kubeconfig}", f"--cluster={site.name}"]
    only = {"labelSelector": {"matchLabels": {"app": "web"}}}
    site.fleet = fleet = Fleet(site.processes, site.plane.kubeconfig, nats.url, policy_file({TAINTS: only}), site.name)
    port = free_port()

    def status():
        return json.loads(unseat("status", *cluster, f"--nats-url={nats.url}", "-o", "json").out)

    def metrics():
        with urllib3.PoolManager(cert_reqs=ssl.CERT_NONE) as pool:
            return pool.request("GET", f"https://127.0.0.1:{port}/metrics").data.decode().splitlines()

    early = unseat("pause", *cluster, "-n", site.name, "--lease=descheduler")
    assert f"holds the Lease {site.name}/descheduler. One that takes it will start paused." in early.out
    upstream = "--leader-elect=true --leader-elect-resource-name=descheduler --v=3 --logging-format=json --vmodule=a=1"
    https = f"--bind-address=127.0.0.1 --secure-port={port}"
    fleet.start("run", *upstream.split(), *https.split(), f"--leader-elect-resource-namespace={site.name}")
    fleet.wait_until_ready()
    expected = {'unseat_waiting_intents{reason="paused"} 1.0', "unseat_paused 1.0", "unseat_policy_valid 1.0"}
    wait_for("the pod to wait", lambda: expected <= set(metrics()))
    seen = wait_for("the status", lambda: (now := status())["evictors"] and now["evictors"][0]["waiting"] and now)
    assert seen["evictors"][0]["waiting"] == {"paused": 1}
    assert (seen["watcher"]["inTouch"], len(seen["planners"])) == (True, 1)
    assert [(each["service"], each["paused"]) for each in seen["leases"] if each["holder"]] == [
        ("watcher", False),
        ("evictor", True),
    ]

    elsewhere = unseat("resume", *cluster, "-n", "kube-system", code=2)
    assert f"the running evictor's Lease is {site.name}/descheduler" in elsewhere.err
    fleet.policy_file.write_text(json.dumps(policy_file({TAINTS: {"noSuchArgument": 1}})))
    wait_for("the alert", lambda: "unseat_policy_valid 0.0" in metrics())
    assert site.evicted() == []

    assert unseat("resume", *cluster).out.startswith("Resumed: the evictor ")
    site.wait_for_placement("web", a2=1)
    assert site.evicted() == [web]

    fleet.policy_file.write_text(json.dumps(policy_file({TAINTS: {}})))
    site.wait_for_placement("db", a2=1)
    assert site.evicted() == [web, db]
    assert "unseat_policy_valid 1.0" in metrics()
    assert unseat("pause", *cluster).out.startswith("Paused: the evictor ")
    lines = list(map(json.loads, site.processes.log("run").splitlines()))
    assert lines[0]["msg"].startswith("--vmodule has no effect")
    assert any("noSuchArgument" in line["msg"] for line in lines if line["level"] == "error")
    assert len({line["policy"] for line in lines if line["msg"] == "evict"}) == 2
    assert sum(line["msg"].startswith("publishing epoch") for line in lines) == 1


def test_a_single_run_finishes_its_moves_and_does_not_chase_their_replacements(site):
    site.nodes("a1", "a2")
    web = site.deploy("web", 2)
    every_pod = policy_file({"PodLifeTime": {"maxPodLifeTimeSeconds": 0}}, UNPACED | {"settle": "1s"})
    site.fleet = fleet = Fleet(site.processes, site.plane.kubeconfig, None, every_pod, site.name)

    fleet.start("run-dry", "--once", "--dry-run")
    fleet.start("run", "--descheduling-interval=0")

    assert [process.wait(120) for process in fleet.running.values()] == [0, 0]
    assert (sorted(site.evicted()), len(site.kubelet.ready("web"))) == (web, 2)
    assert site.processes.log("run").count(" moved pod=") == 2
    assert all("nothing more can be done now" in site.processes.log(name) for name in fleet.running)
    lease = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/unseat-{site.name}-evictor"
    assert site.client.call("GET", lease)["spec"]["holderIdentity"] == ""


def test_a_user_who_may_touch_one_lease_can_pause(site, tmp_path):
    name, rbac = f"unseat-{site.name}-evictor", "rbac.authorization.k8s.io"
    rule = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "resourceNames": [name]}
    binding = {"roleRef": {"kind": "Role", "name": "user"}, "subjects": [{"kind": "ServiceAccount", "name": "user"}]}
    site.create(
        manifest("v1", "ServiceAccount", "user"),
        manifest(f"{rbac}/v1", "Role", "user", rules=[rule | {"verbs": ["get", "patch"]}]),
        manifest(f"{rbac}/v1", "RoleBinding", "user", **binding),
        manifest("coordination.k8s.io/v1", "Lease", name),
    )
    granted = site.client.call("POST", f"/api/v1/namespaces/{site.name}/serviceaccounts/user/token", {"spec": {}})
    config = yaml.safe_load(site.plane.kubeconfig.read_text())
    config["users"][0]["user"] = {"token": granted["status"]["token"]}
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    flags = [f"--kubeconfig={tmp_path / 'kubeconfig'}", f"--cluster={site.name}"]

    assert "give the evictor's with --namespace" in unseat("pause", *flags, code=2).err
    paused = json.loads(unseat("pause", *flags, "-n", site.name, "-o", "json").out)
    assert paused.pop("pause")["by"] == f"system:serviceaccount:{site.name}:user"
    assert paused == {"paused": True, "lease": f"{site.name}/{name}", "evictor": None}
    assert unseat("status", *flags, "-n", site.name).out.splitlines()[1].split()[1:] == ["evictor", "nobody", "paused"]


def test_lift_holds_leaves_other_taints(site):
    ours, theirs = ({"key": "unseat/hold", "value": name, "effect": "NoSchedule"} for name in (site.name, "other"))
    site.nodes("a1", taints=[*MAINTENANCE, ours])
    site.nodes("a2", taints=[theirs])

    result = unseat("lift-holds", f"--kubeconfig={site.plane.kubeconfig}", f"--cluster={site.name}")

    assert result.out == "Lifted the hold on 1 node: a1.\n"
    assert [node["spec"]["taints"] for node in site.client.items("/api/v1/nodes")] == [MAINTENANCE, [theirs]]
