"""The chart's admission policy on the real API server, as the evictor's account."""

import json

import anyio
import msgspec
import pytest

from tests.deploy.chart import CHART, Rendered, helm
from tests.live.release import POLICIES
from tests.support import build
from unseat.base.wellknown import (
    DELETION_COST,
    HINT,
    HOLD,
    RELEASE,
    RELEASED_LABEL,
    STEERING_GATE,
    STEERING_LABEL,
    TEMPLATE_HASH,
)
from unseat.kube.api import connect
from unseat.model import OwnerRef, Release
from unseat.protocol.messages import Cause, Move
from unseat_evictor.adapters import gates, giving_back, hints, holds, surges
from unseat_evictor.state.effects import Ungate, WriteHint
from unseat_lab import manifests
from unseat_lab.client import Client, Refused, collection_of
from unseat_lab.processes import wait_for

COST = "controller.kubernetes.io/pod-deletion-cost"
OTHER_TAINT = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}
VALUES = {
    "dryRun": False,
    "steering": {"enabled": True},
    "surge": {"enabled": True},
    "deschedulerPolicy": {"unseat": {"holdNodes": True}},
    "admissionPolicy": {"ignoredKeys": ["example.com/stamp"]},
}


class Evictor:
    """The account, with the roles and the policy that the chart gives it."""

    def __init__(self, plane):
        self._admin, namespace = plane.client, "confined"
        flags = f"--namespace={namespace}", "--kube-version=1.34.0", "--no-hooks"
        chart = Rendered(helm("template", "unseat", CHART, *flags, values=VALUES))
        self._admin.create(manifests.manifest("v1", "Namespace", namespace))
        self._admin.create(*chart.all("ServiceAccount", "ClusterRole", "ClusterRoleBinding"))
        self._admin.call("POST", POLICIES, *chart.all("ValidatingAdmissionPolicy"))
        [self.binding] = self._admin.create(*chart.all("ValidatingAdmissionPolicyBinding"))
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/unseat-evictor/token"
        token = self._admin.call("POST", path, {})["status"]["token"]
        self.client = Client(plane.url, plane.authority, token)
        self._kubeconfig = plane.write_kubeconfig("confined", {"token": token})
        [probe] = self._admin.create(manifests.node("probe"))
        wait_for("the policy", lambda: "its own marks" in self.refusal(f"{path_of(probe)}?dryRun=All", labels(a="b")))
        self._admin.call("DELETE", path_of(probe))

    def refusal(self, path, body, method="PATCH"):
        """The policy's words, or "" if it lets the request pass."""
        try:
            self.client.call(method, path, body)
        except Refused as refused:
            return str(refused).partition("denied request: ")[2] or f"not by the policy: {refused}"
        return ""

    def run(self, adapter, *args):
        async def call():
            async with connect(str(self._kubeconfig)) as api:
                return await adapter(api, *args)

        return anyio.run(call)


@pytest.fixture(scope="module")
def evictor(control_plane):
    account = Evictor(control_plane)
    yield account
    control_plane.client.call("DELETE", path_of(account.binding))


def path_of(item):
    return f"{collection_of(item)}/{item['metadata']['name']}"


def labels(**changes):
    return {"metadata": {"labels": changes}}


def annotations(**changes):
    return {"metadata": {"annotations": changes}}


def wrongly_judged(evictor, cases):
    """Each case is a path, a patch, and words of the refusal. Returns those that pass, or fail in other words."""
    answers = ((patch, evictor.refusal(path, patch), words) for path, patch, words in cases)
    return [(patch, answer) for patch, answer, words in answers if words not in answer or "not by the" in answer]


def gated_pod(site, name, gate_names, **metadata):
    spec = manifests.pod_spec(schedulingGates=[{"name": each} for each in gate_names])
    return site.create(manifests.manifest("v1", "Pod", name, metadata, spec=spec))[0]


def test_on_a_node_only_the_hold_may_change(site, evictor):
    site.nodes("a1", taints=[OTHER_TAINT, {"key": "unseat/hold", "value": "lab", "effect": "NoSchedule"}])
    site.client.create(manifests.manifest("v1", "Node", "bare"))
    path, hold = "/api/v1/nodes/a1", {"key": HOLD, "value": "lab", "effect": "NoSchedule"}

    assert evictor.run(holds.lift_all, "lab") == ["a1"]
    for name in ("a1", "bare"):
        evictor.run(holds.set_hold, name, "lab", True)
    assert site.client.call("GET", path)["spec"]["taints"] == [OTHER_TAINT, hold]
    assert evictor.run(holds.lift_all, "lab") == ["a1", "bare"]

    taints = [None, [OTHER_TAINT | {"value": "web"}], [OTHER_TAINT, {"key": "more", "effect": "NoSchedule"}]]
    taints += [[OTHER_TAINT, hold | change] for change in ({"effect": "NoExecute"}, {"key": "unseat/hold"})]
    cases = [(path, {"spec": {"taints": each}}, "only its own NoSchedule taint") for each in taints]
    owners = [{"apiVersion": "v1", "kind": "Node", "name": "gone", "uid": "gone"}]
    for node in (path, "/api/v1/nodes/bare"):
        cases += [
            (node, {"spec": {"unschedulable": True}}, "spec unschedulable"),
            (node, labels(pool="b"), "labels pool"),
            (node, labels(**{RELEASED_LABEL: "lab"}), f"labels {RELEASED_LABEL}"),
            (node, annotations(note="x"), "annotations note"),
            (node, {"metadata": {"ownerReferences": owners}}, "metadata ownerReferences"),
        ]
    assert wrongly_judged(evictor, cases) == []


def test_steering_may_nominate_ungate_and_try_a_pod(site, evictor):
    ours = {STEERING_LABEL: "lab"}
    both = gated_pod(site, "both", [STEERING_GATE, "other"], labels=ours | {"app": "web"})
    assert evictor.run(gates.ungate, Ungate(build.decoded(both), "a1")).error == ""
    after = site.client.call("GET", path_of(both))
    assert (after["spec"]["schedulingGates"], after["status"]["nominatedNodeName"]) == ([{"name": "other"}], "a1")
    assert evictor.refusal(f"{path_of(both)}/status", {"status": {"nominatedNodeName": None}}) == ""

    for pod in gated_pod(site, "no-label", [STEERING_GATE]), gated_pod(site, "no-gate", ["other"], labels=ours):
        assert evictor.run(gates.ungate, Ungate(build.decoded(pod), "")).error == ""
        assert "unseat/" not in json.dumps(site.client.call("GET", path_of(pod)))

    copy = manifests.manifest("v1", "Pod", "copy", {"labels": ours}, spec=both["spec"])
    for path, body, method in (path_of(both), labels(**ours), "PATCH"), (collection_of(both), copy, "POST"):
        assert evictor.refusal(f"{path}?dryRun=All", body, method) == ""
        assert "only as a dry run" in evictor.refusal(path, body, method)


def test_nothing_else_of_a_pod_may_change(site, evictor):
    full = gated_pod(site, "full", ["other"], labels={"app": "web", TEMPLATE_HASH: "abc"}, annotations={"note": "x"})
    bare = gated_pod(site, "bare", ["other"])
    owners = [{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "any", "uid": "any", "controller": True}]
    cases = [
        (path_of(full), labels(app=None), "labels app"),
        (path_of(full), annotations(note=None), "annotations note"),
        (path_of(full), labels(**{TEMPLATE_HASH: None}), "only to release it"),
    ]
    for pod in (full, bare):
        path, spec = path_of(pod), pod["spec"]
        cases += [
            (path, {"spec": {"containers": [spec["containers"][0] | {"image": "other"}]}}, "spec containers"),
            (f"{path}?dryRun=All", {"spec": {"activeDeadlineSeconds": 1}}, "spec activeDeadlineSeconds"),
            (path, {"spec": {"tolerations": [*spec["tolerations"], {"operator": "Exists"}]}}, "spec tolerations"),
            (path, {"spec": {"nodeSelector": {"pool": "b"}}}, "spec nodeSelector"),
            (path, {"spec": {"schedulingGates": None}}, "only its own scheduling gate"),
            (path, labels(app="other"), "labels app"),
            (path, annotations(note="y"), "annotations note"),
            (path, {"metadata": {"finalizers": ["example.com/keep"]}}, "metadata finalizers"),
            (path, {"metadata": {"ownerReferences": owners}}, "only to release it"),
            (path, labels(**{TEMPLATE_HASH: "other"}), "only to release it"),
            (path, labels(**{RELEASED_LABEL: "lab"}), "only to release it"),
            (path, annotations(**{RELEASE: "{}"}), "only to release it"),
            (f"{path}/status", {"status": {"phase": "Failed"}}, "status phase"),
            (f"{path}/status", {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}, "status conditions"),
            (f"{path}/status", labels(app="other"), "labels app"),
        ]
    assert wrongly_judged(evictor, cases) == []

    for cost in ("-2147483648", "5", None):
        assert evictor.refusal(path_of(bare), annotations(**{COST: cost})) == ""
    assert evictor.refusal(path_of(bare), annotations(**{"example.com/stamp": "now"})) == ""
    assert site.client.call("PATCH", path_of(bare), labels(app="other"))["metadata"]["labels"] == {"app": "other"}


def test_a_pod_may_be_released_to_its_deployment_and_given_back_to_its_replica_set_only(site, evictor):
    site.nodes("a1")
    site.deploy("web", 1)
    site.kubelet.start_seconds = None
    path = path_of(site.kubelet.ready("web")[0])
    other = {"apiVersion": "v1", "kind": "ConfigMap", "name": "other", "uid": "other"}
    [replica_set] = site.client.call("GET", path)["metadata"]["ownerReferences"]
    before = site.client.call("PATCH", path, {"metadata": {"ownerReferences": [replica_set, other]}})
    uid = site.client.call("GET", f"/apis/apps/v1/namespaces/{site.name}/deployments/web")["metadata"]["uid"]
    deployment = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": uid}
    pod, hash_ = build.decoded(before), before["metadata"]["labels"][TEMPLATE_HASH]
    mark = Release("lab", hash_, pod.owner, OwnerRef("Deployment", "web", uid), 0, 1, 0, ("", "", ""), "", '"hash":')
    move = Move(pod, "", Cause("", "", ""), "", "", 0, surge=mark)
    text = msgspec.json.encode(mark).decode()

    def patch(owners, hash_, text):
        marks = labels(**{TEMPLATE_HASH: hash_, RELEASED_LABEL: text and "lab"})["metadata"]
        return {"metadata": marks | {"annotations": {RELEASE: text}, "ownerReferences": owners}}

    def wrongly_allowed(*patches):
        return wrongly_judged(evictor, [(path, each, "only to release it") for each in patches])

    assert evictor.refusal(f"{path}?dryRun=All", patch([deployment, other], None, text)) == ""
    assert not wrongly_allowed(
        patch([deployment], None, text),
        patch([other], None, text),
        patch([deployment | {"name": "api"}, other], None, text),
        patch([deployment | {"controller": True}, other], None, text),
        patch([deployment, other], "other", text),
        patch([deployment, other], None, text.replace(replica_set["uid"], "other")),
        patch([deployment, other], None, text + text.replace(replica_set["uid"], "other")),
    )
    assert evictor.run(surges.release, move, before["metadata"]["resourceVersion"]).result == "accepted"

    deleted = patch([replica_set, other], hash_, None)
    deleted["metadata"]["annotations"][COST] = "-2147483648"
    assert evictor.refusal(f"{path}?dryRun=All", deleted) == ""
    assert not wrongly_allowed(
        patch([replica_set | {"uid": "another"}, other], hash_, None),
        patch([replica_set | {"name": "another"}, other], hash_, None),
        patch([replica_set], hash_, None),
        patch([other], hash_, None),
        patch([replica_set, other], "other", None),
        annotations(**{RELEASE: text.replace(replica_set["uid"], "other")}),
    )
    evictor.run(giving_back.give_all_back, "lab")
    after = site.client.call("GET", path)["metadata"]
    assert all(after[key] == before["metadata"][key] for key in ("labels", "ownerReferences"))


def test_the_admission_policy_lets_hints_pass_and_a_cost_of_somebody_else_stays(site, evictor):
    [pod] = site.create(manifests.manifest("v1", "Pod", "web", spec=manifests.pod_spec()))

    def write(cost):
        assert evictor.run(hints.write_hint, WriteHint(build.decoded(pod), cost), "lab").error == ""
        return site.client.call("GET", path_of(pod))["metadata"].get("annotations", {})

    assert write(-5) == {DELETION_COST: "-5", HINT: "lab:-5"}
    assert evictor.run(hints.remove_all_hints, "other") == []
    assert write(0) == {}
    write(-5)
    site.client.call("PATCH", path_of(pod), {"metadata": {"annotations": {DELETION_COST: "0"}}})
    assert write(-9)[DELETION_COST] == "0"
    assert evictor.run(hints.remove_all_hints, "lab") == [f"{site.name}/web"]
    assert write(-9) == {DELETION_COST: "0"}
