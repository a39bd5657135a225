"""Nothing waits for the room of a pod that is stuck terminating, and no strategy backs off for it."""

import pytest

from tests.support.build import HIGH, HIGH_CPU, HOLDS, LOW, LOW_CPU, MAKE_ROOM, TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World

STEERING = {"steering": True}
EITHER = pytest.mark.parametrize("settings", [HOLDS, STEERING, STEERING | HOLDS])
KINDS = pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet"])
BEFORE, AFTER = 55, 25  # seconds on either side of the default grace period and the 30 s that follow it


def never_stop(world, *apps):
    """Without `apps`, only the first pod that is deleted stays terminating."""
    stop, stuck = world.kubelet.stop_later, []

    def stop_later(pod):
        if pod.labels["app"] in apps or not (apps or stuck):
            stuck.append(world.change(pod, grace_ends=world.now + pod.template.grace_seconds))
        else:
            stop(pod)

    world.kubelet.stop_later = stop_later


def pool(*apps, kind="ReplicaSet", **spec):
    """Each app has a pod on a node of its own, and the Pending pod needs one of those nodes whole."""
    world = World()
    world.node("b1", cpu=64)
    for index in range(1, len(apps) + 1):
        world.node(f"a{index}", labels={"pool": "a"})
    for app in dict.fromkeys(apps):
        world.deploy(app, [f"a{i}" for i, each in enumerate(apps, 1) if each == app], kind, cpu="3", **spec)
    world.pending("big", cpu="4", nodeSelector={"pool": "a"})
    return world


def backs_off(simulation):
    return "backoff" in (each.reason for each in simulation.decisions)


def outcomes(simulation, name):
    ends = (each for each in simulation.decisions if each.verdict in ("moved", "futile"))
    return [(each.verdict, each.detail) for each in ends if each.pod == f"default/{name}"]


@pytest.mark.one_mode
@EITHER
@KINDS
@pytest.mark.parametrize("timeout", ["10m", "40s"])
def test_another_node_is_cleared_and_the_audit_names_the_stuck_victim(settings, kind, timeout):
    world = pool("x", "y", "z", kind=kind)
    never_stop(world)
    simulation = Simulation(world, policy({MAKE_ROOM: {}}, settings | {"moveTimeout": timeout}))
    [first] = simulation.run(BEFORE)
    assert len(simulation.run(AFTER)) == 2 and world.pod("big-0").ready and not world.cluster.held
    assert len(simulation.run(700, step=20)) == 2 and not backs_off(simulation)
    [(verdict, detail)] = outcomes(simulation, first)
    assert verdict == "futile" and "terminating" in detail and "was made" not in detail


@pytest.mark.one_mode
@EITHER
def test_a_victim_within_a_long_grace_period_is_waited_for_and_its_room_is_not_called_made(settings):
    world = pool("x", "y", terminationGracePeriodSeconds=900)
    world.stop_seconds = 800
    simulation = Simulation(world, policy({MAKE_ROOM: {}}, settings))
    [victim] = simulation.run(820, step=10)
    assert world.pod("big-0").ready
    [(_, detail)] = outcomes(simulation, victim)
    assert detail.startswith(f"default/{victim} is still terminating")


@pytest.mark.one_mode
@EITHER
def test_the_siblings_of_a_stuck_pod_are_taken_last(settings):
    world = pool("x", "x", "x", "y")
    world.deploy("y", "a4", cpu="3500m")  # larger, and so the worse victim otherwise
    never_stop(world, "x")
    world.delete(world.pod("x-0").uid)
    simulation = Simulation(world, policy({MAKE_ROOM: {}}, settings))
    assert simulation.run(BEFORE) == []
    assert simulation.run(AFTER) == ["y-0"] and world.pod("big-0").ready


@pytest.mark.one_mode
@EITHER
def test_a_pod_with_no_other_node_is_told_which_pod_is_stuck(settings):
    world = pool("x")
    never_stop(world)
    simulation = Simulation(world, policy({MAKE_ROOM: {}}, settings))
    assert simulation.run(BEFORE + AFTER) == ["x-0"]
    assert simulation.last_word("big-0").detail.endswith("room on node a1 is taken by default/x-0, stuck terminating")


@pytest.mark.one_mode
@EITHER
def test_a_stuck_pod_that_another_deleted_is_not_blamed_on_the_plan(settings):
    world = pool("x", "y")
    [old] = world.deploy("old", "a1", cpu="1")
    world.deploy("more", "a2", cpu="1")
    never_stop(world, "old")
    world.delete(old.uid)
    simulation = Simulation(world, policy({MAKE_ROOM: {}}, settings))
    assert simulation.run(BEFORE) == ["x-0"]
    simulation.run(60)
    assert world.pod("big-0").node == "a2" and not backs_off(simulation)
    assert outcomes(simulation, "x-0") == [
        ("futile", "default/old-0 is still terminating, so its room on node a1 is not free")
    ]


def test_a_chain_whose_far_end_is_stuck_gives_way_to_another():
    world = World()
    world.node("a1", cpu=6)
    world.deploy("mid", "a1", cpu="4")
    for index in (2, 3):
        world.node(f"a{index}", cpu=4)
        world.deploy(f"tiny{index}", f"a{index}", cpu="3")
        world.node(f"b{index}", cpu=3)
    world.pending("big", cpu="6")
    never_stop(world)
    simulation = Simulation(world, policy({MAKE_ROOM: {}}, STEERING))
    assert len(simulation.run(BEFORE)) == 1
    assert sorted(simulation.run(AFTER)) == ["mid-0", "tiny2-0", "tiny3-0"] and world.pod("big-0").ready


def test_a_pod_that_must_leave_gets_room_on_another_node():
    world = pool("x", "y")
    world.put(world.pod("big-0"), removed=True)
    world.node("a3", labels={"pool": "a"})
    world.deploy("big", "a3", cpu="4", nodeSelector={"pool": "a"})
    world.taint("a3")
    never_stop(world)
    simulation = Simulation(world, policy({MAKE_ROOM: {}, TAINTS: {}, "DefaultEvictor": {"nodeFit": True}}, STEERING))
    assert len(simulation.run(BEFORE)) == 1
    assert sorted(simulation.run(AFTER)) == ["big-0", "x-0", "y-0"]


@pytest.mark.one_mode
@EITHER
@KINDS
@pytest.mark.parametrize("strategy", [{HIGH: HIGH_CPU}, {LOW: LOW_CPU}], ids=["high", "low"])
def test_high_and_low_go_on_and_do_not_back_off(strategy, kind, settings):
    world = World("a1", "a2")

    def fill(node):
        for index in range(2 if HIGH in strategy else 3):
            world.deploy(f"{node}x{index}", node, kind, cpu="100m" if HIGH in strategy else "900m")

    if HIGH in strategy:
        world.deploy("base", "a2", cpu="2")
    fill("a1")
    never_stop(world)
    simulation = Simulation(world, policy(strategy, settings))
    assert len(simulation.run(120)) == (2 if HIGH in strategy else 1) and not world.cluster.held
    simulation.run(520, step=20)
    world.taint("a1")  # or the scheduler would prefer it
    world.node("a3")
    if LOW in strategy:
        world.node("a4")
    fill("a3")
    assert any(name.startswith("a3") for name in simulation.run(60)) and not backs_off(simulation)
