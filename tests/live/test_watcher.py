import json
import sys
from itertools import cycle
from threading import Event

import anyio
import pytest

from tests.live.proxy import status
from tests.support import build
from unseat.decode import KINDS, SURGE_KINDS
from unseat.kube.api import connect
from unseat_lab import manifests
from unseat_lab.processes import wait_for
from unseat_watcher import batching, listing


def node_events(site, nats):
    events = site.tap(nats, "log", type="Event")
    return [(each["what"], each["object"]["name"]) for each in events if each["object"]["kind"] == "Node"]


def relabel(site, name, **labels):
    site.client.call("PATCH", f"/api/v1/nodes/{name}", {"metadata": {"labels": labels}})


def test_all_kinds_are_published_and_changes_that_do_not_matter_are_not(site, nats):
    site.start({}, nats, ["watcher"], settings={"surge": True})
    site.nodes("a1")
    site.add_namespace()
    site.create(manifests.budget("web", maxUnavailable=1), *build.bound_claim("data", "a", site.name))
    site.client.create(manifests.manifest("scheduling.k8s.io/v1", "PriorityClass", site.name, value=1))
    site.client.create(manifests.manifest("storage.k8s.io/v1", "CSINode", site.name, spec={"drivers": []}))
    site.create(manifests.manifest("v1", "Service", "web", spec={"clusterIP": "None", "selector": {"app": "web"}}))
    site.deploy("web", 1)
    site.deploy("db", 1, kind="StatefulSet")
    site.create(manifests.manifest("v1", "ResourceQuota", "pods", spec={"hard": {"pods": "9"}}))
    site.client.call("PATCH", "/api/v1/nodes/a1", {"metadata": {"annotations": {"note": "unused"}}})
    site.client.call("DELETE", "/api/v1/nodes/a1")

    wait_for(
        "every kind", lambda: {each["object"]["kind"] for each in site.tap(nats, "log", what="added")} == set(KINDS)
    )
    wait_for("the removal", lambda: ("removed", "a1") in node_events(site, nats))
    assert node_events(site, nats) == [("added", "a1"), ("removed", "a1")]


def test_the_kinds_for_surge_are_published_once_an_edit_turns_it_on(site, nats):
    site.nodes("a1")
    site.deploy("web", 1)
    site.create(manifests.manifest("v1", "ResourceQuota", "pods", spec={"hard": {"pods": "9"}}))
    fleet = site.start({}, nats, ["watcher"])

    def kinds():
        return {each["object"]["kind"] for each in site.tap(nats, "log", what="added")}

    fleet.policy_file.write_text(json.dumps(build.policy_file({}, {"burst": 3})))
    wait_for("the first edit", lambda: "the policy is now" in site.processes.log("watcher"))
    assert kinds().isdisjoint(SURGE_KINDS)
    fleet.policy_file.write_text(json.dumps(build.policy_file({}, {"surge": True})))
    wait_for("the kinds", lambda: kinds().issuperset(SURGE_KINDS))


def test_the_last_of_a_steady_stream_of_pod_changes_is_not_left_in_its_batch(site, nats):
    site.nodes("a1")
    [pod] = site.deploy("web", 1)
    site.start({}, nats, ["watcher"])
    steps = [str(step) for step in range(4 * batching.BURST)]

    for step in steps:
        site.client.call(
            "PATCH", f"/api/v1/namespaces/{site.name}/pods/{pod}", {"metadata": {"labels": {"step": step}}}
        )

    def published():
        return [
            each["object"]["labels"]["step"]
            for each in site.tap(nats, "log", what="changed")
            if each["object"]["name"] == pod
        ]

    wait_for("every change", lambda: published() == steps, 20)  # sooner than the watch's next bookmark


def test_after_a_restart_it_publishes_what_it_missed_and_nothing_else(site, nats):
    site.nodes("a1", "a2", "a3", "a4")
    fleet = site.start({}, nats, ["watcher"])
    relabel(site, "a4", seen="yes")
    wait_for("the change", lambda: node_events(site, nats))
    stopped = fleet.running.pop("watcher")
    stopped.terminate()
    stopped.wait()
    site.client.call("DELETE", "/api/v1/nodes/a1")
    site.client.change_node("a2", unschedulable=True)
    site.nodes("a5")

    fleet.start("watcher")

    wait_for("the new node", lambda: ("added", "a5") in node_events(site, nats))
    assert node_events(site, nats) == [("changed", "a4"), ("removed", "a1"), ("cordoned", "a2"), ("added", "a5")]


def test_a_dropped_watch_resumes_and_an_expired_one_lists_again(site, nats, proxy):
    site.nodes("a1", "a2")
    site.start({}, nats, ["watcher"], kubeconfig=proxy.kubeconfig)

    def lists():
        return sum(path.startswith("/api/v1/nodes?limit") for _, path, _, _ in proxy.forwarded)

    proxy.drop_watches()
    relabel(site, "a1", step="1")
    wait_for("the change", lambda: node_events(site, nats))
    assert lists() == 1

    def expire(request):
        if not request.path.startswith("/api/v1/nodes?watch"):
            return False
        proxy.fault = lambda request: False
        site.client.call("DELETE", "/api/v1/nodes/a2")
        return request.answer(200, b'{"type": "ERROR", "object": ' + status(410, "too old") + b"}\n")

    proxy.fault = expire
    proxy.drop_watches()
    wait_for("the removal", lambda: len(node_events(site, nats)) > 1)
    assert (node_events(site, nats), lists()) == ([("changed", "a1"), ("removed", "a2")], 2)


def test_it_lists_again_when_the_clusters_revision_goes_back(site, nats, proxy):
    site.nodes("a1")
    site.start({}, nats, ["watcher"], kubeconfig=proxy.kubeconfig)
    proxy.forwarded.clear()

    restored = b'{"metadata": {"resourceVersion": "1"}}'
    proxy.fault = lambda request: request.path.endswith("namespaces?limit=1") and request.answer(200, restored)

    watched = KINDS.keys() - SURGE_KINDS
    wait_for("the lists", lambda: sum("limit=500" in path for _, path, _, _ in proxy.forwarded) == len(watched))
    site.nodes("a2")
    assert wait_for("the node", lambda: node_events(site, nats)) == [("added", "a2")]


@pytest.mark.parametrize("verb", ["limit=", "watch="])
def test_it_goes_on_without_the_right_to_a_newer_kind(site, nats, proxy, verb):
    def forbid(request):
        path, _, query = request.path.partition("?")
        return path.endswith(("/csinodes", "/services")) and verb in query and request.answer(403, b"{}")

    proxy.fault = forbid
    site.start({}, nats, ["watcher"], kubeconfig=proxy.kubeconfig)
    site.nodes("a1")

    assert wait_for("the node", lambda: node_events(site, nats)) == [("added", "a1")]
    wait_for("a heartbeat that vouches for the view", lambda: site.tap(nats, "log", inTouch=True))
    assert site.fleet.processes.log("watcher").count("grant list and watch on csinodes") == 1


def test_a_malformed_object_is_counted_and_the_watch_goes_on(site, nats, proxy):
    def inject(request):
        if not request.path.startswith("/api/v1/nodes?watch"):
            return False
        proxy.fault = lambda request: False
        broken = manifests.node("broken", cpu="lots")
        huge = manifests.node("huge") | {"padding": "x" * 5_000_000}
        lines = [json.dumps({"type": "ADDED", "object": each}).encode() for each in (broken, huge)]
        return request.answer(200, b"\n".join([b"not json", *lines, b""]))

    proxy.fault = inject
    fleet = site.start({}, nats, ["watcher"], kubeconfig=proxy.kubeconfig)
    site.nodes("a1")

    wait_for("the good node", lambda: ("added", "a1") in node_events(site, nats))
    assert 'unseat_malformed_total{what="object"} 2.0' in fleet.get("watcher", "/metrics")[1]
    assert "Node broken: 'lots' is not a quantity of cpu" in site.processes.log("watcher")


def test_expired_credentials_are_fetched_again(site, nats, proxy, tmp_path):
    credential, version = tmp_path / "credential", "client.authentication.k8s.io/v1"

    def issue(token):
        credential.write_text(json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": token}}))
        proxy.fault = lambda request: (
            request.headers["Authorization"] != f"Bearer {token}" and request.answer(401, status(401))
        )

    issue("first")
    plugin = {
        "apiVersion": version,
        "command": sys.executable,
        "args": ["-c", f"print(open({str(credential)!r}).read())"],
    }
    site.start({}, nats, ["watcher"], kubeconfig=proxy.kubeconfig_for({"exec": plugin}))
    issue("second")
    proxy.drop_watches()
    site.nodes("a1")

    assert wait_for("the node", lambda: node_events(site, nats)) == [("added", "a1")]


def test_a_credential_plugin_that_failed_is_run_again(site, proxy, tmp_path):
    credential, version = tmp_path / "credential", "client.authentication.k8s.io/v1"
    anonymous = status(403, 'User "system:anonymous" cannot list')
    proxy.fault = lambda request: not request.headers["Authorization"] and request.answer(403, anonymous)
    plugin = {"apiVersion": version, "command": "cat", "args": [str(credential)]}

    async def codes():
        async with connect(str(proxy.kubeconfig_for({"exec": plugin}))) as api:
            refused = await api.call("GET", "/api/v1/nodes")
            assert "the credentials are not accepted" in str(api.refusal(refused, "list", "nodes"))
            credential.write_text(
                json.dumps({"apiVersion": version, "kind": "ExecCredential", "status": {"token": "t"}})
            )
            return [(await api.call("GET", "/api/v1/nodes", resend=resend)).code for resend in (False, True)]

    assert anyio.run(codes) == [403, 200]


def test_a_watch_that_gets_no_answer_puts_the_watcher_out_of_touch(site, nats, proxy):
    fleet, answering = site.start({}, nats, ["watcher"], kubeconfig=proxy.kubeconfig), Event()
    proxy.fault = lambda request: "/nodes?watch" in request.path and not answering.wait(60)
    proxy.drop_watches()
    wait_for("the doubt", lambda: "has not answered the watch of nodes" in fleet.get("watcher", "/readyz")[1])
    answering.set()
    fleet.wait_until_ready()


def test_a_throttled_page_is_asked_for_again(site, proxy, monkeypatch):
    site.nodes("a1", "a2", "a3", "a4", "a5")
    monkeypatch.setattr(listing, "PAGE", 2)
    throttled = cycle((True, False))
    proxy.fault = lambda request: next(throttled) and request.answer(429, status(429), Retry_After="0")

    async def names():
        async with connect(str(proxy.kubeconfig)) as api:
            return [node.name for node in (await listing.list_all(api, KINDS["Node"], pytest.fail))[0]]

    assert (anyio.run(names), len(proxy.forwarded)) == (["a1", "a2", "a3", "a4", "a5"], 3)


def test_a_list_is_paged_and_starts_over_when_its_token_expires(site, proxy, monkeypatch):
    site.nodes("a1", "a2", "a3", "a4", "a5")
    monkeypatch.setattr(listing, "PAGE", 2)

    def expire_second_page(request):
        if len(proxy.forwarded) != 1:
            return False
        proxy.fault = lambda request: False
        return request.answer(410, status(410, metadata={"continue": "inconsistent"}))

    async def names():
        async with connect(str(proxy.kubeconfig)) as api:
            return [node.name for node in (await listing.list_all(api, KINDS["Node"], print))[0]]

    proxy.fault = expire_second_page
    assert anyio.run(names) == ["a1", "a2", "a3", "a4", "a5"]
    assert len(proxy.forwarded) == 4


@pytest.mark.parametrize(
    ("cache", "first_view", "versions", "pages"),
    [
        ("current", False, ["latest"], 1),
        ("unsure", True, ["latest", "0"], 1),
        ("unsure", False, ["latest"], 3),
        ("behind", True, ["latest", "0"], 3),
        ("cut short", True, ["latest"], 3),
    ],
)
def test_a_long_list_comes_from_the_cache_unless_that_may_be_stale(
    site, proxy, monkeypatch, cache, first_view, versions, pages
):
    site.nodes("a1", "a2", "a3", "a4", "a5")
    wait_for("the cache", lambda: len(site.client.items("/api/v1/nodes?resourceVersion=0")) == 5)
    monkeypatch.setattr(listing, "PAGE", 2)
    monkeypatch.setattr(listing, "FEW_ENOUGH_TO_PAGE", 2)
    asked = []

    def fault(request):
        if "NotOlderThan" in request.path:
            asked.append("latest")
            if cache == "current":
                relabel(site, "a5", step="1")  # an old etcd tells the cache nothing unless a node changes
                return False
            if cache == "cut short":
                return request.answer(200, b'{"metadata": {"resourceVersion": "9"}, "items": [')
            return request.answer(504, status(504, "Too large resource version"))
        if "resourceVersion=0" in request.path:
            asked.append("0")
            return cache == "behind" and request.answer(200, b'{"metadata": {"resourceVersion": "9"}, "items": []}')
        return False

    async def names():
        async with connect(str(proxy.kubeconfig)) as api:
            nodes, _ = await listing.list_all(api, KINDS["Node"], pytest.fail, first_view=lambda: first_view)
            return sorted(node.name for node in nodes)

    proxy.fault = fault
    assert anyio.run(names) == ["a1", "a2", "a3", "a4", "a5"]
    assert (asked, sum("limit=2" in path for _, path, _, _ in proxy.forwarded)) == (versions, pages)
