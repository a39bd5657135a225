"""The nodes to which a replacement may be steered."""

import pytest

from tests.support.build import PREFERRED, TAINTS, policy, prefers, repels, spread, term
from tests.support.world import World
from unseat.base.wellknown import HOSTNAME, ZONE
from unseat.model import Taint
from unseat_planner.placement.choice import can_steer
from unseat_planner.placement.targets import Targets
from unseat_planner.view.view import View

pytestmark = pytest.mark.one_mode

STEERING = {"steering": True}


def view_of(world, settings=STEERING, unsteered=None):
    return View(policy({TAINTS: {}}, settings), world.cluster, {}, {}, world.now, unsteered=unsteered)


def targets(world, pod):
    view = view_of(world)
    judged = Targets(view, view.layout, pod)
    return sorted(name for name, node in world.cluster.nodes.items() if not judged.refusal(node))


def test_a_target_has_room_and_is_healthy():
    world = World("a1", "a2", "a3", "a4", "a5", "a6")
    (pod,) = world.deploy("web", "a1", cpu="2")
    world.deploy("big", "a2", cpu="7")
    world.change(world.cluster.nodes["a3"], ready=False)
    world.change(world.cluster.nodes["a4"], held_by="default")
    world.taint("a5", Taint("busy", "PreferNoSchedule"))
    assert targets(world, pod) == ["a6"]


@pytest.mark.parametrize(
    ("nodes", "spec", "expected"),
    [
        ("a1 a2", {}, ["a3", "b1", "b2"]),
        ("a1 b1", {}, ["a2", "a3"]),
        ("a1 a1", {}, ["a2", "a3", "b1", "b2"]),
        ("a1", {"affinity": prefers(ZONE, "a")}, ["a2", "a3"]),
        ("a1", {"affinity": repels("web", ZONE)}, ["b1", "b2"]),  # the old pod is still there
        ("a1 a2 b1", {"topologySpreadConstraints": [spread("web", HOSTNAME, hard=False)]}, ["a3", "b2"]),
        (
            "a1 a2 b1",
            {"affinity": {"podAntiAffinity": {PREFERRED: [{"weight": 1, "podAffinityTerm": term("web")}]}}},
            ["a3", "b2"],
        ),
    ],
)
def test_a_target_keeps_the_pods_own_wishes(nodes, spec, expected):
    world = World("a1", "a2", "a3", "b1", "b2")
    assert targets(world, world.deploy("web", nodes, **spec)[0]) == expected


def test_which_pods_can_be_steered():
    world = World("a1")
    (web,), (dns,) = world.deploy("web", "a1"), world.deploy("dns", "a1", namespace="kube-system")
    (agent,) = world.deploy("agent", "a1", kind="DaemonSet")
    assert [can_steer(view_of(world), pod) for pod in (web, dns, agent)] == [True, False, False]
    assert not can_steer(view_of(world, {}), web)
    assert can_steer(view_of(world, unsteered={"other": world.now + 5, "": world.now}), web)
    view = view_of(world, unsteered={"default-scheduler": world.now + 5})
    assert not can_steer(view, web)
    assert view.record.deadline == world.now + 5
