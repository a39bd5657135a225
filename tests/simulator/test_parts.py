"""Outages of a part of a workload, and nodes that stay although they are empty."""

import pytest

from tests.simulator.snapshots import app, nodes
from tests.support.build import HIGH, HIGH_CPU, TAINTS
from unseat_lab.manifests import manifest

CORDONED = nodes("a1", unschedulable=True) + nodes("b1")
DRAIN = {TAINTS: {}}


def revision(name, homes):
    owner, *pods = items = app(name, homes)
    owner["metadata"]["ownerReferences"] = [{"kind": "Rollout", "name": "web", "uid": "web", "controller": True}]
    for pod in pods:
        pod["metadata"]["labels"] = {"app": "web", "rollouts-pod-template-hash": name}
    return items


@pytest.mark.parametrize(
    ("selector", "expected"),
    [({"app": "web"}, []), ({"rollouts-pod-template-hash": "new"}, [("Rollout/web", "behind Service preview", 10)])],
)
def test_a_revision_with_its_own_service_has_its_own_outage(simulate, selector, expected):
    service = manifest("v1", "Service", "preview", {"namespace": "default"}, spec={"selector": selector})
    items = [*CORDONED, *revision("old", "b1 b1"), *revision("new", "a1"), service]
    outcome = simulate(items, DRAIN).json
    assert outcome["evictions"] == 1
    assert [(each["workload"], each["part"], each["seconds"]) for each in outcome["outages"]] == expected
    assert ("Rollout/web behind Service preview" in simulate(items, DRAIN, "-o=wide").out) == bool(expected)


def test_workers_do_not_hide_the_outage_of_their_head(simulate):
    _, *pods = app("ml", "a1 b1 b1", "RayCluster")
    for pod, role in zip(pods, ("head", "worker", "worker"), strict=True):
        pod["metadata"]["labels"] = {"ray.io/node-type": role}
    (outage,) = simulate(CORDONED + pods, DRAIN).json["outages"]
    assert (outage["workload"], outage["part"]) == ("RayCluster/ml", "in the role head")


@pytest.mark.parametrize(("role", "freed"), [("worker", ["a1"]), ("control-plane", []), ("master", [])])
def test_a_drained_control_plane_node_is_neither_freed_nor_removed(simulate, role, freed):
    drained = nodes("a1", unschedulable=True, labels={f"node-role.kubernetes.io/{role}": ""})
    items = drained + nodes("b1") + app("web", "a1 b1", cpu="1") + app("agent", "a1 b1", "DaemonSet")[1:]
    outcome = simulate(items, DRAIN | {HIGH: HIGH_CPU}, "--scale-down-time=1s").json
    assert (outcome["evictions"], outcome["freed"]["nodes"]) == (1, freed)
    assert bool(outcome["nodes"][0]["after"]) != bool(freed)
