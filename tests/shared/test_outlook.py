"""Whether a wait can end by itself, where the reason code alone does not tell."""

from datetime import UTC, datetime

import pytest

from tests.support.build import DEFAULTS, TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import DO_NOT_DISRUPT
from unseat.model import ContainerState, NodeGroup, Taint
from unseat.protocol.pauses import Pause
from unseat.protocol.reasons import Ends
from unseat.rules.outlook import Outlook
from unseat_sim.run.what_if import cordoned

POLICY = policy({TAINTS: {}}, DEFAULTS)


def ends(world, name, reason, **more):
    return Outlook(world.cluster, POLICY, world.now, **more).ends(world.pod(name), reason)


@pytest.mark.parametrize("reason", ["pdb", "unavailable", "last-pod"])
@pytest.mark.parametrize(
    ("age", "waiting", "wanted"), [(5, "", Ends.SOON), (5, "ImagePullBackOff", Ends.NEVER), (3600, "", Ends.NEVER)]
)
def test_a_wait_for_a_sibling_ends_only_if_that_is_starting(reason, age, waiting, wanted):
    world = World("a1", "a2")
    _, sibling = world.deploy("web", "a1 a2")
    state = {"created": world.now - age, "containers": (ContainerState("main", waiting=waiting),) if waiting else ()}
    world.change(sibling, ready=False, **state)
    world.budget("web", 1)
    for budget in list(world.cluster.budgets.values()):
        world.change(budget, healthy=1, allowed=0)
    assert ends(world, "web-0", reason) is wanted


def test_a_budget_of_zero_never_allows_whatever_is_starting():
    world = World("a1", "a2")
    _, sibling = world.deploy("web", "a1 a2")
    world.change(sibling, ready=False, created=world.now)
    world.budget("web", 0)
    world.change(*world.cluster.budgets.values(), allows_none=True)
    assert ends(world, "web-0", "pdb") is Ends.NEVER


def test_room_comes_only_with_a_node_that_joins_or_that_an_autoscaler_has_been_asked_for():
    world = World("a1", "a2")
    world.deploy("web", "a1")
    world.put(NodeGroup("/NodeGroup/all", "all"))
    assert ends(world, "web-0", "no-room") is Ends.NEVER
    world.change(*world.pending("large"), created=world.now)
    assert ends(world, "web-0", "no-room") is Ends.IN_TIME
    world.now += 3600
    assert ends(world, "web-0", "no-room") is Ends.NEVER
    world.change(world.node("a3", ready=False), created=world.now)
    assert ends(world, "web-0", "no-room") is Ends.IN_TIME
    for key, wanted in (("node.cilium.io/agent-not-ready", Ends.IN_TIME), ("dedicated", Ends.NEVER)):
        world.change(world.cluster.nodes["a3"], ready=True, taints=(Taint(key, "NoSchedule"),))
        assert ends(world, "web-0", "no-room") is wanted


def test_a_pause_and_an_annotation_end_only_if_they_name_a_time():
    world = World("a1", "a2")
    for pod, value in zip(world.deploy("web", "a1 a1"), ("true", "48h"), strict=True):
        world.change(pod, annotations={DO_NOT_DISRUPT: value})
    assert [ends(world, name, "opted-out") for name in ("web-0", "web-1")] == [Ends.NEVER, Ends.IN_TIME]
    pauses = Pause(), Pause(until=datetime.fromtimestamp(world.now + 60, UTC))
    assert [ends(world, "web-0", "paused", pause=each) for each in pauses] == [Ends.NEVER, Ends.IN_TIME]


def test_the_status_counts_the_pods_that_must_leave_until_they_have_gone():
    world = World("a1", "a2")
    world.deploy("web", "a1 a1")
    world.deploy("lone", "a1")
    world.node("a3", ready=False, taints=[{"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}])
    world.deploy("lost", "a3")
    world.deploy("report", "a1", kind="Job")
    world.deploy("agent", "a1", kind="DaemonSet")
    world.deploy("ops", "a1", namespace="ops")
    world.put(cordoned(world.cluster.nodes["a1"]))
    simulation = Simulation(world, policy({TAINTS: {"namespaces": {"exclude": ["ops"]}}}, DEFAULTS))
    simulation.react()
    assert simulation.core.status().must_leave == {"soon": 2, "in-time": 1, "never": 1}
    simulation.run()
    assert simulation.core.status().must_leave == {"in-time": 1, "never": 1}
