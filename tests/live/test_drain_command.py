"""`unseat drain` on a real control plane."""

import json
import signal
import sys

import pytest

from tests.live.shell import unseat
from tests.support.build import DEFAULTS, TAINTS
from unseat_lab import manifests
from unseat_lab.processes import wait_for

LEASES = "/apis/coordination.k8s.io/v1/leases?labelSelector=unseat/evictor-of"
RBAC = "rbac.authorization.k8s.io/v1"


@pytest.fixture
def drain(site):
    """Starts the command. Other tests' evictors were killed, and their Leases would pass for held."""
    for lease in site.client.items(LEASES):
        path = "/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases/{name}".format(**lease["metadata"])
        site.client.call("DELETE", path)

    def start(name, *words, kubeconfig=site.plane.kubeconfig):
        command = sys.executable, "-m", "unseat_cli", "drain", f"--kubeconfig={kubeconfig}", *words
        return site.processes.start(name, *command)

    return start


def released(site):
    return site.client.items("/api/v1/pods?labelSelector=unseat/released-by")


def cordoned(site):
    return [
        each["metadata"]["name"] for each in site.client.items("/api/v1/nodes") if each["spec"].get("unschedulable")
    ]


def test_two_drains_at_once_take_turns_and_leave_only_their_cordons(site, drain):
    site.nodes("a1", "a2")
    site.deploy("web", 2)
    site.deploy("lone", 1)
    site.nodes("a3")
    access = f"--kubeconfig={site.plane.kubeconfig}"
    assert "there is no node a9" in unseat("drain", "a1", "a9", access, code=2).err
    assert json.loads(unseat("drain", "a1", "a2", "--dry-run", "-ojson", access).out)["result"] == "drained"
    assert not cordoned(site)

    both = [drain(node, node, "a9", "--ignore-not-found") for node in ("a1", "a2")]

    assert [each.wait(90) for each in both] == [0, 0]
    site.wait_for_placement("web", a3=2)
    assert (site.per_node("lone"), site.fewest_ready("lone"), site.fewest_ready("web")) == ({"a3": 1}, 1, 1)
    assert "node/a1 cordoned" in site.processes.log("a1") and "node/a1 drained" in site.processes.log("a1")
    assert (cordoned(site), released(site), site.client.items(LEASES)) == (["a1", "a2"], [], [])


def test_it_follows_an_installation_takes_over_from_it_and_undoes_its_surge_when_stopped(site, drain):
    site.nodes("a1")
    web, [lone] = site.deploy("web", 2), site.deploy("lone", 1)
    site.nodes("a2")
    fleet = site.start({TAINTS: {}}, settings=DEFAULTS)

    assert drain("follows", "a1").wait(90) == 3
    said = site.processes.log("follows")
    assert "follows its progress" in said and f"{lone} on a1 is stuck (last-pod)" in said
    assert sorted(site.evicted()) == web and site.processes.log("run").count(" evict pod=") == 2

    site.kubelet.start_seconds = None
    second = drain("takes-over", "a1")
    wait_for("it to follow", lambda: "follows its progress" in site.processes.log("takes-over"))
    fleet.running["run"].terminate()
    wait_for("its own surge", lambda: released(site))
    second.send_signal(signal.SIGTERM)
    assert second.wait(60) == 130
    assert "moves the pods itself" in site.processes.log("takes-over")
    assert (released(site), site.per_node("lone"), len(site.client.items(LEASES))) == ([], {"a1": 1}, 1)


def test_with_rights_missing_it_names_them_and_does_what_it_can(site, drain):
    site.nodes("a1")
    web, [lone] = site.deploy("web", 2), site.deploy("lone", 1)
    site.nodes("a2")
    kubeconfig = site.plane.write_kubeconfig("drainer", {"token": site.plane.token, "as": site.name})
    refused = unseat("drain", "a1", f"--kubeconfig={kubeconfig}", code=1).err
    assert "list on pods" in refused and "watch on replicasets.apps" in refused and not cordoned(site)

    read = ["namespaces", "nodes", "pods", "deployments", "replicasets", "statefulsets", "poddisruptionbudgets"]
    rules = [
        {"apiGroups": ["", "apps", "policy"], "resources": read, "verbs": ["get", "list", "watch"]},
        {"apiGroups": [""], "resources": ["nodes"], "verbs": ["patch"]},
        {"apiGroups": [""], "resources": ["pods/eviction"], "verbs": ["create"]},
    ]
    bound = {"roleRef": {"kind": "ClusterRole", "name": site.name}, "subjects": [{"kind": "User", "name": site.name}]}
    site.client.create(
        manifests.manifest(RBAC, "ClusterRole", site.name, rules=rules),
        manifests.manifest(RBAC, "ClusterRoleBinding", site.name, **bound),
    )
    assert drain("drain", "a1", kubeconfig=kubeconfig).wait(90) == 3
    said = site.processes.log("drain")
    assert "takes no Lease" in said and "does not allow patch on pods" in said
    assert f"{lone} on a1 is stuck (forbidden)" in said and sorted(site.evicted()) == web
