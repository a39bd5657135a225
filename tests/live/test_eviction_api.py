"""The real API server's replies, and what the evictor makes of each."""

import base64
import json
import ssl
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread

import anyio
import pytest
import yaml

from tests.support import build
from unseat.kube.api import connect
from unseat.protocol.messages import Cause, Move
from unseat_evictor.adapters import calls
from unseat_lab import manifests
from unseat_lab.client import Refused
from unseat_lab.manifests import manifest
from unseat_lab.processes import free_port, wait_for

RBAC = "rbac.authorization.k8s.io/v1"


def evict(kubeconfig, pod):
    async def call():
        async with connect(str(kubeconfig)) as api:
            result = (await calls.evict(api, Move(build.decoded(pod), "", Cause("", "", ""), "", "", 0), None)).result
        return result if isinstance(result, str) else (result.verdict, result.reason)

    return anyio.run(call)


@pytest.fixture
def pod(site):
    site.nodes("a1")
    site.deploy("web", 1)
    return site.kubelet.ready("web")[0]


def account(site, name, rules=()):
    """A kubeconfig for a new service account with these permissions."""
    role = f"{site.name}-{name}"
    site.create(manifest("v1", "ServiceAccount", name))
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": site.name}]
    site.client.create(
        manifest(RBAC, "ClusterRole", role, rules=list(rules)),
        manifest(RBAC, "ClusterRoleBinding", role, subjects=subjects, roleRef={"kind": "ClusterRole", "name": role}),
    )
    granted = site.client.call("POST", f"/api/v1/namespaces/{site.name}/serviceaccounts/{name}/token", {})
    return site.plane.write_kubeconfig(role, {"token": granted["status"]["token"]})


def test_evicted_and_then_gone(site, pod):
    assert evict(site.plane.kubeconfig, pod) == "accepted"
    wait_for("the pod to go", lambda: pod["metadata"]["uid"] not in site.kubelet.pods)
    assert evict(site.plane.kubeconfig, pod) == "not_found"


def test_a_successor_with_the_same_name_is_left_alone(site, pod):
    assert evict(site.plane.kubeconfig, pod | {"metadata": pod["metadata"] | {"uid": "earlier"}}) == "not_found"
    assert site.evicted() == []


def test_budgets(site, pod):
    site.create(manifests.budget("web", maxUnavailable=0))
    assert evict(site.plane.kubeconfig, pod) == ("wait", "pdb-refused")
    site.create(manifests.budget("web", maxUnavailable=1) | {"metadata": {"name": "second"}})
    assert evict(site.plane.kubeconfig, pod) == ("spare", "several-pdbs")


def test_a_terminating_namespace(site, pod):
    site.client.call("DELETE", f"/api/v1/namespaces/{site.name}")
    probe = manifest("v1", "ConfigMap", "", {"generateName": "probe-"})

    def is_closed():
        try:
            return not site.create(probe)
        except Refused:
            return True

    wait_for("admission to notice", is_closed)
    assert evict(site.plane.kubeconfig, pod) == ("spare", "namespace-terminating")


def test_a_webhook_that_denies(site, pod):
    class Deny(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            review["response"] = {"uid": review.pop("request")["uid"], "allowed": False, "status": {"code": 429}}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review).encode())

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(site.plane.authority, site.plane.authority.with_suffix(".key"))
    with HTTPServer(("127.0.0.1", 0), Deny) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        Thread(target=server.serve_forever, daemon=True).start()
        trust = base64.b64encode(site.plane.authority.read_bytes()).decode()
        hook = {
            "name": "deny.example.com",
            "clientConfig": {"url": f"https://127.0.0.1:{server.server_port}", "caBundle": trust},
            "namespaceSelector": build.selector(**{"kubernetes.io/metadata.name": site.name}),
            "rules": [
                {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods/eviction"]}
            ],
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
        }
        site.client.create(
            manifest("admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration", site.name, webhooks=[hook])
        )
        absent = pod | {"metadata": pod["metadata"] | {"name": "absent"}}
        wait_for("the webhook to be called", lambda: evict(site.plane.kubeconfig, absent) != "not_found")
        assert evict(site.plane.kubeconfig, pod) == "denied"
        server.shutdown()


def test_missing_permissions_are_named(site, pod):
    nobody = account(site, "nobody")
    assert evict(nobody, pod) == ("wait", "forbidden")
    fleet = site.start({build.TAINTS: {}}, kubeconfig=nobody, wait=False)
    needs = ("must allow list on namespaces", "must allow get on leases")
    wait_for("the reasons", lambda: all(each in fleet.get("run", "/readyz")[1] for each in needs))
    assert fleet.get("run", "/healthz")[0] == 200


def test_the_documented_permissions_are_enough(site, nats, pod):
    site.nodes("a2")
    fleet = site.start({build.TAINTS: {}}, nats, ["planner"], wait=False)
    roles = list(yaml.safe_load_all(Path(__file__).parents[2].joinpath("deploy/rbac.yaml").read_text()))
    for name in ("watcher", "evictor"):
        rules = [
            rule
            for role in roles
            if role["metadata"]["name"] in (f"unseat-{name}", "unseat-leases")
            for rule in role.get("rules", ())
        ]
        fleet.kubeconfig = account(site, name, rules)
        fleet.start(name)
    site.client.change_node("a1", unschedulable=True)
    site.wait_for_placement("web", a2=1)
    wait_for(
        "the Event",
        lambda: site.client.items(f"/api/v1/namespaces/{site.name}/events?fieldSelector=reason={build.TAINTS}"),
    )
    assert site.evicted() == [pod["metadata"]["name"]]


def test_an_unreachable_api_server_is_named(site, tmp_path):
    address = f"https://127.0.0.1:{free_port()}"
    kubeconfig = site.plane.write_kubeconfig("nowhere", {"token": "any"}, {"server": address})
    (tmp_path / "policy.json").write_text(json.dumps(build.policy_file({})))
    flags = [f"--policy-config-file={tmp_path / 'policy.json'}", f"--kubeconfig={kubeconfig}"]
    done = subprocess.run([sys.executable, "-m", "unseat_cli", "plan", *flags], capture_output=True, text=True)
    assert done.returncode == 1
    assert done.stderr.startswith(f"error: the API server at {address}: ")
