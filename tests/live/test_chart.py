import asyncio

import nats
import pytest

from tests.deploy import alerts
from tests.deploy.chart import helm
from tests.live.release import POLICIES, SERVICES, WEBHOOKS, Release, values
from tests.support.build import HIGH, TAINTS, policy_file
from unseat.base.wellknown import HOSTNAME
from unseat_lab import manifests
from unseat_lab.client import Refused
from unseat_lab.processes import wait_for

HOLD = {"key": "unseat/hold", "value": "lab", "effect": "NoSchedule"}
OTHER = {"key": "dedicated", "effect": "PreferNoSchedule"}
RELABEL = {"metadata": {"labels": {"app": "other"}}}


def is_forbidden(client, method, path, body=None):
    try:
        client.call(method, path, body)
    except Refused as refusal:
        return refusal.code == 403
    return False


async def may_publish(release, user, subjects):
    errors = []

    async def note(error):
        errors.append(str(error))

    password = release.data("secrets", "unseat-nats")[user]
    async with await nats.connect(release.nats_url, user=user, password=password, error_cb=note) as client:
        for subject in subjects:
            await client.publish(subject, b"")
        await client.publish("forbidden", b"")  # the server answers in order
        async with asyncio.timeout(30):
            while not any('"forbidden"' in error for error in errors):
                await asyncio.sleep(0.01)
    return [subject for subject in subjects if not any(f'"{subject}"'.lower() in error.lower() for error in errors)]


def taints(site, node):
    return site.client.call("GET", f"/api/v1/nodes/{node}")["spec"].get("taints", [])


def test_from_a_dry_run_to_an_eviction_to_uninstalling(site, tmp_path):
    site.nodes("a1")
    [web] = site.deploy("web", 1)
    site.nodes("a2")
    release = Release(site)
    lax = manifests.manifest("v1", "Pod", "lax", spec=manifests.pod_spec())
    assert is_forbidden(site.client, "POST", f"/api/v1/namespaces/{release.namespace}/pods", lax)
    extras = {"planner": {"autoscaling": {"enabled": True}}, "service": {"enabled": True}, "ports": [{}]}

    notes = release.apply(values(dry_run=True, **extras))
    assert "is in a dry run" in notes and "no effect here: ports." in notes and "about 15 hours" in notes
    passwords = release.data("secrets", "unseat-nats")
    release.run("nats", *SERVICES)
    site.client.change_node("a1", unschedulable=True)
    wait_for("the dry run's verdict", lambda: "dry run: evict" in site.processes.log("evictor"))
    assert site.evicted() == []

    release.apply(values(dry_run=False, hold_nodes=True, **extras))
    assert release.data("secrets", "unseat-nats") == passwords
    release.run("nats", *SERVICES)
    site.wait_for_placement("web", a2=1)
    assert site.evicted() == [web]
    wait_for("the outcome", lambda: release.audit("moved") == [web])
    wait_for(
        "the Event", lambda: site.client.items(f"/api/v1/namespaces/{site.name}/events?fieldSelector=reason={TAINTS}")
    )
    # The planner left to read the new policy, and the gauges may be half a second behind the outcome.
    wait_for("the planner to be counted again", lambda: release.metric("evictor", "unseat_planners"))
    assert web in release.ask("explain", f"{site.name}/{web}")
    assert "evictor" in release.ask("status").lower()
    pages = {name: release.metrics(name) for name in SERVICES}
    alerts.check(tmp_path, [alerts.case("a healthy run", alerts.steady(pages), ".*", 0)])
    logs = "".join(map(site.processes.log, ("nats", *SERVICES)))
    assert not any(password in logs for password in passwords.values())
    # A service that starts before the watcher tries to create the streams, and then waits.
    assert [line for line in logs.splitlines() if "Violation" in line and ".STREAM.CREATE." not in line] == []

    watcher, evictor = release.client_of("watcher"), release.client_of("evictor")
    name = site.kubelet.ready("web")[0]["metadata"]["name"]
    pod, lease = f"/api/v1/namespaces/{site.name}/pods/{name}", "/apis/coordination.k8s.io/v1/namespaces/{}/leases/{}"
    assert is_forbidden(watcher, "POST", f"{pod}/eviction", manifests.manifest("policy/v1", "Eviction", name))
    assert is_forbidden(watcher, "PATCH", "/api/v1/nodes/a1", {})
    assert is_forbidden(watcher, "PUT", lease.format(release.namespace, "unseat-lab-evictor"), {})
    assert is_forbidden(evictor, "DELETE", pod)
    assert is_forbidden(evictor, "GET", "/api/v1/pods")
    assert not is_forbidden(evictor, "PATCH", "/api/v1/nodes/a1", {})
    for client in (watcher, evictor):
        assert is_forbidden(client, "GET", f"/api/v1/namespaces/{release.namespace}/secrets/unseat-nats")

    release.kill(*SERVICES)
    subjects = {
        "watcher": ["unseat.lab.event.pod.added.x"],
        "planner": ["unseat.lab.plan.x"],
        "evictor": ["unseat.lab.decision.evict.x", "$KV.unseat-lab.move.x"],
        "auditor": [],
    }
    nobodys = ["unseat.other.event.pod.added.x", "$JS.API.STREAM.DELETE.unseat-lab-decisions"]
    tried = [subject for own in subjects.values() for subject in own] + nobodys
    assert {user: asyncio.run(may_publish(release, user, tried)) for user in subjects} == subjects

    site.client.change_node("a2", taints=[OTHER, HOLD])  # as a crashed evictor leaves it
    site.nodes("a3")
    release.with_hooks(lambda: helm("uninstall", *release.target))
    assert taints(site, "a2") == [OTHER]
    roles = site.client.items("/apis/rbac.authorization.k8s.io/v1/clusterroles")
    assert [role for role in roles if role["metadata"]["name"].startswith(release.namespace)] == []


def test_a_single_pod_evicts_and_turning_holds_off_lifts_them(site):
    site.nodes("a1")
    web = site.deploy("web", 1)
    site.nodes("a2")
    release = Release(site)

    release.apply(values(dry_run=False, hold_nodes=True, mode="single"))
    release.run("run")
    site.client.change_node("a1", unschedulable=True)
    site.wait_for_placement("web", a2=1)
    assert site.evicted() == web

    release.kill("run")
    site.client.change_node("a2", taints=[HOLD])
    site.nodes("a3")
    release.with_hooks(lambda: release.apply(values(dry_run=False, mode="single")))
    assert taints(site, "a2") == []
    assert is_forbidden(release.client_of("run"), "PATCH", "/api/v1/nodes/a1", {})


@pytest.fixture
def steered_release(site):
    yield Release(site)
    site.client.call("DELETE", WEBHOOKS)


def test_a_steered_surge_needs_only_the_charts_rights_and_turning_surge_off_gives_the_pod_back(site, steered_release):
    release, client = steered_release, site.client
    site.nodes("a1")
    site.deploy("web", 1)
    site.nodes("a2", "a3")
    site.nodes("b1", taints=[{"key": "tools", "effect": "NoSchedule"}])
    apart = {"nodeSelector": {HOSTNAME: "b1"}, "tolerations": [{"key": "tools", "operator": "Exists"}]}
    single = values(dry_run=False, mode="single", **apart)
    packing = policy_file({TAINTS: {}, HIGH: {"thresholds": {"cpu": 20}}}, {"balanceSettle": "0s"})
    release.apply(single | {"deschedulerPolicy": packing, "steering": {"enabled": True}, "surge": {"enabled": True}})
    release.run("certificate")
    release.run("run")
    wait_for("the API server to trust the webhook", lambda: release.reaches_webhook(site.name))

    # Now `web` should join this pod, where the scheduler would choose the empty a3.
    site.create(manifests.manifest("v1", "Pod", "big", spec=manifests.pod_spec("3", nodeName="a2")))
    wait_for("the outcome", lambda: release.metric("run", 'unseat_surges_total{outcome="moved"}'))
    assert release.metric("run", 'unseat_steered_landings_total{on_target="true"}') == 1
    site.catch_up()
    assert (site.per_node("web"), site.fewest_ready("web"), len(site.evicted())) == ({"a2": 1}, 1, 1)

    [before] = site.kubelet.ready("web")
    path = f"/api/v1/namespaces/{site.name}/pods/{before['metadata']['name']}"
    site.kubelet.start_seconds = None
    client.change_node("a2", unschedulable=True)
    wait_for("a released pod", lambda: release.metric("run", "unseat_released_pods"))
    evictor = release.client_of("run")
    release.kill("run")

    def before_the_upgrade():
        after = client.call("GET", path)["metadata"]
        assert all(after[key] == before["metadata"][key] for key in ("labels", "ownerReferences"))
        assert not is_forbidden(evictor, "PATCH", path, {})

    release.with_hooks(lambda: release.apply(single), [before_the_upgrade, None])
    assert is_forbidden(evictor, "PATCH", path, {})
    assert is_forbidden(evictor, "GET", "/apis/apps/v1/deployments")


def test_steering_gets_a_trusted_webhook_and_its_rights_and_leaves_no_gate(site, steered_release):
    release, client = steered_release, site.client
    site.nodes("a1")
    steering = values(dry_run=False, hold_nodes=True, mode="single", steering={"enabled": True})
    release.apply(steering)
    configuration = f"{WEBHOOKS}/unseat-steering.{release.namespace}"
    release.run("certificate")
    release.run("run")
    files = release.data("secrets", "unseat-webhook")

    def gated_pod(name):
        """Returns its path."""
        spec = manifests.pod_spec(schedulingGates=[{"name": "unseat/steering"}, {"name": "other"}])
        site.create(manifests.manifest("v1", "Pod", name, {"labels": {"unseat/gated-by": "lab"}}, spec=spec))
        return f"/api/v1/namespaces/{site.name}/pods/{name}"

    def is_released(pod):
        return client.call("GET", pod)["spec"]["schedulingGates"] == [{"name": "other"}]

    wait_for("the API server to trust the webhook", lambda: release.reaches_webhook(site.name))
    assert not release.reaches_webhook("kube-system") and not release.reaches_webhook(release.namespace)
    assert not release.reaches_webhook(site.name, owned=False) and release.reaches_webhook(site.name, nodeName="a1")
    stray = gated_pod("stray")
    wait_for("the evictor to remove a gate without a move", lambda: is_released(stray))

    evictor, renewer = release.client_of("run"), release.client_of("certificate")
    secrets = f"/api/v1/namespaces/{release.namespace}/secrets"
    evictor.call("PATCH", f"{stray}/status", {"status": {"nominatedNodeName": "a1"}})
    assert is_forbidden(evictor, "PATCH", stray, RELABEL)
    assert is_forbidden(evictor, "DELETE", stray) and is_forbidden(evictor, "POST", f"{stray}/binding", {})
    assert is_forbidden(evictor, "PATCH", configuration, {}) and is_forbidden(evictor, "GET", secrets)
    assert is_forbidden(renewer, "PATCH", f"{WEBHOOKS}/other", {}) and is_forbidden(renewer, "PATCH", stray, {})
    assert is_forbidden(renewer, "GET", f"{secrets}/other") and is_forbidden(renewer, "POST", secrets, {})

    [webhook] = client.call("GET", configuration)["webhooks"]
    release.apply(steering)
    assert client.call("GET", configuration)["webhooks"] == [webhook]
    reset = webhook | {"clientConfig": {"service": webhook["clientConfig"]["service"]}}
    client.call("PATCH", configuration, {"webhooks": [reset]})
    wait_for("the caBundle to be restored", lambda: client.call("GET", configuration)["webhooks"] == [webhook])
    assert release.data("secrets", "unseat-webhook") == files

    release.kill("run", "certificate")
    left = gated_pod("left")
    client.change_node("a1", taints=[HOLD])
    site.nodes("a2")
    release.with_hooks(lambda: release.apply(values(dry_run=False, hold_nodes=True, mode="single")))
    assert is_released(left) and client.items(WEBHOOKS) == []
    assert taints(site, "a1") == [HOLD]  # holds are still on, and so are the evictor's to lift
    assert is_forbidden(evictor, "PATCH", left, {})

    release.apply(steering)
    last = gated_pod("last")

    def the_hook_is_confined():
        hook = release.client_of("lift-holds")
        wait_for("its policy", lambda: is_forbidden(hook, "PATCH", f"{last}?dryRun=All", RELABEL))
        assert not is_forbidden(hook, "PATCH", last, {})

    release.with_hooks(lambda: helm("uninstall", *release.target), [the_hook_is_confined])
    assert is_released(last) and taints(site, "a1") == []
    assert not any(each["metadata"]["name"].endswith(release.namespace) for each in client.items(POLICIES))
