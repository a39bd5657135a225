"""Replacements go where they are sent, under the real scheduler and controllers."""

import json

import pytest

from tests.live.shell import unseat
from tests.support.build import CONSOLIDATE, HIGH, UNPACED
from unseat.base.wellknown import PRICE, STEERING_LABEL
from unseat_lab.client import Refused
from unseat_lab.processes import wait_for
from unseat_lab.webhook import CONFIGURATION, register_webhook

PACK = {HIGH: {"thresholds": {"cpu": 20}}}
STEERING = UNPACED | {"steering": True, "balanceSettle": "0s"}
REGISTRATION = f"/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/{CONFIGURATION}"


@pytest.fixture
def flags(site):
    yield register_webhook(site.client, site.processes.folder)
    site.client.call("DELETE", REGISTRATION)


def start(site, nats, flags, kind="Deployment"):
    """`small` should join `big` on a1. The scheduler would send it to the empty a3."""
    site.nodes("a1")
    site.deploy("big", 2, cpu="1500m")
    site.nodes("a2")
    site.client.change_node("a1", unschedulable=True)
    site.deploy("small", 2, kind=kind, cpu="200m")
    site.client.change_node("a1", unschedulable=False)
    site.nodes("a3")
    fleet = site.start(PACK, nats, ("watcher", "planner"), STEERING, wait=False)
    fleet.start("evictor", *flags)
    fleet.wait_until_ready()


def ask(site, nats, *words):
    return unseat(*words, f"--nats-url={nats.url}", f"--cluster={site.name}").out


@pytest.mark.parametrize("kind", ["Deployment", "StatefulSet"])
def test_a_node_is_emptied_against_the_schedulers_taste(site, nats, flags, kind):
    start(site, nats, flags, kind)

    site.wait_for_placement("small", a1=2)
    wait_for("both outcomes", lambda: len(site.tap(nats, "decisions", verdict="moved", steered=True, group="a2")) == 2)
    assert len(site.evicted()) == 2
    for pod in site.kubelet.ready("small"):
        assert not {"schedulingGates", "affinity", "nodeSelector"} & pod["spec"].keys()
        assert STEERING_LABEL not in pod["metadata"]["labels"]
    assert ask(site, nats, "audit", "--verdict=evict").count("a1 (steered, group a2)") == 2
    assert "Its replacement was to be steered to a1." in ask(site, nats, "explain", f"{kind}/small")
    wait_for("the status", lambda: "Steering works" in ask(site, nats, "status"))


def wait_until_it_has_failed(site, nats):
    def evictor():
        return json.loads(ask(site, nats, "status", "-o", "json"))["evictors"]

    wait_for("the status", lambda: any(each.get("steeringFailed") and each["planned"] for each in evictor()))
    return " ".join(ask(site, nats, "status").split())


def test_a_webhook_that_is_not_called_is_found_before_any_eviction(site, nats, flags):
    site.client.call("PATCH", REGISTRATION, {"webhooks": []})
    start(site, nats, flags)

    assert "the webhook does not gate its new pods" in wait_until_it_has_failed(site, nats)
    assert site.evicted() == []


@pytest.fixture
def require(site):
    """Puts a ValidatingAdmissionPolicy on the site's pods."""
    group = "admissionregistration.k8s.io/v1"

    def put(operation, expression):
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": [operation], "resources": ["pods"]}
        canary = "!has(object.metadata.name) || object.metadata.name != 'canary'"
        canary_rule = rule | {"operations": ["CREATE"], "resources": ["configmaps"]}
        checks = [{"expression": f"object.kind != 'Pod' || ({expression})"}, {"expression": canary}]
        spec = {"matchConstraints": {"resourceRules": [rule, canary_rule]}, "validations": checks}
        site.client.call("POST", f"/apis/{group}/validatingadmissionpolicies", {"metadata": name, "spec": spec})
        binding = {"policyName": site.name, "validationActions": ["Deny"]}
        site.client.call(
            "POST", f"/apis/{group}/validatingadmissionpolicybindings", {"metadata": name, "spec": binding}
        )
        wait_for("the policy to be in force", is_in_force)

    def is_in_force():
        try:
            path = f"/api/v1/namespaces/{site.name}/configmaps?dryRun=All"
            site.client.call("POST", path, {"metadata": {"name": "canary"}})
        except Refused:
            return True
        return False

    name = {"name": site.name}
    yield put
    for kind in ("validatingadmissionpolicybindings", "validatingadmissionpolicies"):
        site.client.call("DELETE", f"/apis/{group}/{kind}/{site.name}")


def in_site(site, expression):
    """The policy outlasts its deletion by a moment, and must not reach the next test."""
    return f"request.namespace != '{site.name}' || {expression}"


@pytest.mark.parametrize(
    ("operation", "expression", "found"),
    [
        ("CREATE", "!has(object.spec.schedulingGates)", "admission refuses its new pods with our gate"),
        ("UPDATE", "object.metadata.labels == oldObject.metadata.labels", "our gate could not be removed"),
    ],
)
def test_a_policy_against_our_marks_is_found_before_any_eviction(
    site, nats, flags, require, operation, expression, found
):
    require(operation, in_site(site, expression))
    start(site, nats, flags)

    assert found in wait_until_it_has_failed(site, nats)
    assert site.evicted() == []


@pytest.mark.parametrize(
    ("operation", "expression"),
    [
        ("CREATE", "request.dryRun || !has(object.spec.schedulingGates)"),
        ("UPDATE", "has(object.spec.schedulingGates) == has(oldObject.spec.schedulingGates)"),
    ],
)
def test_a_policy_that_no_dry_run_reveals_does_not_keep_the_replacement_from_running(
    site, nats, flags, require, operation, expression
):
    require(operation, in_site(site, expression))
    start(site, nats, flags)

    assert f"does not work for {site.name}/Deployment/small" in wait_until_it_has_failed(site, nats)
    wait_for("the replacement", lambda: len(site.kubelet.ready("small")) == 2)
    assert site.fewest_ready("small") == 1


def test_the_dearer_node_is_emptied_and_the_reason_says_what_that_saves(site, nats, flags):
    for name, app, price in (("a1", "web", "3"), ("a2", "api", "1")):
        site.nodes(name, labels={PRICE: price})
        site.deploy(app, 2, cpu="1500m" if app == "web" else "200m")
        site.client.change_node(name, unschedulable=True)
    for name in ("a1", "a2"):
        site.client.change_node(name, unschedulable=False)
    fleet = site.start({CONSOLIDATE: {}}, nats, ("watcher", "planner"), STEERING, wait=False)
    fleet.start("evictor", *flags)

    site.wait_for_placement("web", a2=2)
    assert len(site.evicted()) == 2
    assert "emptying node a1 would save 3.00 USD an hour" in ask(site, nats, "audit", "--verdict=evict", "-o", "json")
