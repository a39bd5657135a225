"""Replacements go where they are sent, under the real scheduler and controllers."""

import json

import pytest

from tests.live.shell import unseat
from tests.support.build import HIGH, UNPACED
from unseat.wellknown import STEERING_LABEL
from unseat_cli.lab.processes import wait_for
from unseat_cli.lab.webhook import CONFIGURATION, register_webhook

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


def test_a_webhook_that_is_not_called_costs_one_eviction_and_is_reported(site, nats, flags):
    site.client.call("PATCH", REGISTRATION, {"webhooks": []})
    start(site, nats, flags)

    def evictor():
        return json.loads(ask(site, nats, "status", "-o", "json"))["evictors"]

    wait_for("the status", lambda: any(each.get("steeringFailed") and each["planned"] for each in evictor()))
    assert "Steering does not work" in ask(site, nats, "status")
    assert len(site.evicted()) == 1
