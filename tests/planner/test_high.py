"""HighNodeUtilization empties whole nodes, or leaves them alone."""

import pytest

from tests.support import build
from tests.support.build import GPU, HIGH, HIGH_CPU, HOLDS, PACKING, policy, sized
from tests.support.simulation import Simulation
from tests.support.world import World


def packing_world(*nodes):
    world = World(*nodes)
    world.scoring = "MostAllocated"
    return world


def busy_and_idle():
    world = packing_world("a1", "a2")
    world.deploy("big", "a1 a1", **sized(1000))
    world.deploy("cron", "a2", **sized(300))
    world.deploy("mail", "a2", **sized(400))
    return world


def occupied(world):
    return {pod.node for pod in world.cluster.pods.values() if pod.owner_kind != "DaemonSet"}


def test_a_node_is_emptied_of_all_but_its_daemonset_pods_the_largest_first():
    world = busy_and_idle()
    world.deploy("agent", "a1 a2", "DaemonSet", **sized(10))
    assert Simulation(world, policy({HIGH: HIGH_CPU}, PACKING)).run() == ["mail-0", "cron-0"]
    assert occupied(world) == {"a1"}


@pytest.mark.parametrize(("settings", "sizes"), [(PACKING, (380, 400, 420)), (PACKING | HOLDS, (400, 400, 400))])
def test_of_three_nodes_at_a_tenth_two_are_emptied(settings, sizes):
    world = packing_world("a1", "a2", "a3")
    for index, size in enumerate(sizes, 1):
        world.deploy(f"app{index}", f"a{index}", **sized(size))
    assert len(Simulation(world, policy({HIGH: HIGH_CPU}, settings)).run(120)) == 2
    assert len(occupied(world)) == 1


@pytest.mark.one_mode
@pytest.mark.parametrize(("settings", "left"), [({}, {"a1", "a2"}), (HOLDS, {"a1"})])
def test_under_a_spreading_scheduler_it_takes_a_hold(settings, left):
    world = busy_and_idle()
    world.scoring = "LeastAllocated"
    simulation = Simulation(world, policy({HIGH: HIGH_CPU}, settings))
    assert (len(simulation.run()), occupied(world)) == (2 * (2 - len(left)), left)


@pytest.mark.one_mode
def test_pods_are_not_sent_to_an_empty_node():
    world = busy_and_idle()
    world.scoring = "LeastAllocated"
    world.node("a3")
    assert "1 is empty" in world.plan(policy({HIGH: HIGH_CPU}, HOLDS))["mail-0"].detail


def test_one_protected_pod_keeps_them_all():
    world = busy_and_idle()
    world.deploy("bare", "a2", kind=None, **sized(10))
    (only,) = world.plan(policy({HIGH: HIGH_CPU}, PACKING)).values()
    assert (only.pod, only.verdict, only.reason) == ("default/bare-0", "spare", "bare-pod")
    assert only.detail.endswith("3 pods would have to go together, so none is moved")


def test_pods_that_each_fit_elsewhere_but_not_together_stay():
    world = busy_and_idle()
    world.deploy("filler", "a1", **sized(1500))
    assert Simulation(world, policy({HIGH: HIGH_CPU}, PACKING | HOLDS)).run() == []


def test_it_does_not_begin_while_one_victim_is_blocked_and_begins_when_none_is():
    world = busy_and_idle()
    world.budget("cron", 0)
    simulation = Simulation(world, policy({HIGH: HIGH_CPU}, PACKING))
    assert simulation.run() == []
    assert sorted(simulation.said("wait")) == [("cron-0", "pdb"), ("mail-0", "whole-plan")]
    world.budget("cron", 1)
    assert simulation.run() == ["mail-0", "cron-0"]


def test_it_does_not_begin_what_a_limit_would_cut_short():
    simulation = Simulation(busy_and_idle(), policy({HIGH: HIGH_CPU}, PACKING, maxNoOfPodsToEvictPerNode=1))
    assert simulation.run() == []
    assert "does not leave the 2 that have to go together" in simulation.last_word("mail-0").detail


def test_a_blocked_node_does_not_hold_up_another():
    world = busy_and_idle()
    world.node("a3")
    world.deploy("db", "a3", **sized(100))
    world.budget("db", 0)
    Simulation(world, policy({HIGH: HIGH_CPU}, PACKING)).run()
    assert occupied(world) == {"a1", "a3"}


@pytest.mark.parametrize(("number", "evictions"), [(0, 2), (1, 0)])
def test_number_of_nodes(number, evictions):
    packing = policy({HIGH: HIGH_CPU | {"numberOfNodes": number}}, PACKING)
    assert len(Simulation(busy_and_idle(), packing).run()) == evictions


def test_scattered_gpus_are_gathered_and_other_pods_stay():
    world = World("a1", "a2", "a3")
    for node in list(world.cluster.nodes.values()):
        world.change(node, allocatable=node.allocatable | {GPU: 4})
    world.deploy("train", "a1 a1 a2 a3", **build.requesting(gpu=1, cpu="100m"))
    world.deploy("web", "a2 a3")
    world.scoring = "MostAllocated"
    gpus = {"thresholds": {GPU: 25}, "evictionModes": ["OnlyThresholdingResources"]}
    Simulation(world, policy({HIGH: gpus}, PACKING | HOLDS)).run()
    assert len(world.per_node("train")) < 3
    assert world.per_node("web") == {"a2": 1, "a3": 1}


def test_the_settling_time_is_waited_once_for_the_whole_node():
    world = busy_and_idle()
    simulation = Simulation(world, policy({HIGH: HIGH_CPU}, PACKING | {"balanceSettle": "100s"}))
    assert len(simulation.run(115)) == 2
    assert simulation.times[0] - simulation.decisions[0].time == 100


@pytest.mark.one_mode
def test_a_node_that_was_begun_is_finished_though_too_few_are_underused_by_then():
    world = packing_world("a1", "a2")
    world.deploy("web", "a1 a1", **sized(300))
    world.deploy("api", "a2", **sized(700))
    Simulation(world, policy({HIGH: HIGH_CPU | {"numberOfNodes": 1}}, PACKING | HOLDS)).run()
    assert occupied(world) == {"a2"}


def crowd(pods_on):
    world = packing_world(*pods_on)
    world.node("b1", cpu=16)
    world.deploy("big", "b1", **sized(4000))
    for node, count in pods_on.items():
        world.deploy(f"on-{node}", [node] * count, **sized(150 if count > 1 else 700))
    return world


def test_two_nodes_do_not_begin_on_a_limit_that_is_enough_for_one():
    world = crowd({"a1": 3, "a2": 3})
    simulation = Simulation(world, policy({HIGH: HIGH_CPU}, PACKING | HOLDS, maxNoOfPodsToEvictTotal=4))
    assert (len(simulation.run(200)), len(occupied(world))) == (3, 2)


def test_nodes_that_a_limit_can_never_allow_leave_their_place_to_one_that_it_can():
    world = crowd({"a1": 3, "a2": 3, "a3": 3, "a4": 3, "a5": 1})
    assert Simulation(world, policy({HIGH: HIGH_CPU}, PACKING | HOLDS, maxNoOfPodsToEvictPerNode=2)).run() == [
        "on-a5-0"
    ]


def test_many_nodes_settle_together():
    world = crowd({f"a{index}": 1 for index in range(10)})
    simulation = Simulation(world, policy({HIGH: HIGH_CPU}, PACKING | HOLDS | {"balanceSettle": "2m"}))
    simulation.run(200)
    assert simulation.times[6] - simulation.times[0] < 60


def test_a_node_that_keeps_filling_up_backs_off_though_another_can_never_be_emptied():
    world = crowd({"a1": 1})
    world.node("a2")
    world.deploy("bare", "a2", kind=None)
    simulation = Simulation(world, policy({HIGH: HIGH_CPU}, PACKING | HOLDS))
    for index in range(6):
        simulation.run(20)
        world.deploy(f"new{index}", "a1", **sized(100))
    assert len(simulation.evicted) == 3


@pytest.mark.parametrize(("room_in_own_zone", "evictions"), [(False, 0), (True, 1)])
def test_replicas_that_were_apart_stay_apart(room_in_own_zone, evictions):
    world = packing_world("a1", "b1", *["b2"] * room_in_own_zone)
    world.deploy("big", sorted(world.cluster.nodes.keys() - {"b1"}), kind=None, **sized(2000))
    world.deploy("web", "a1 b1", **sized(300))
    if room_in_own_zone:
        world.deploy("more", "b2", kind=None, **sized(1000))
    assert len(Simulation(world, policy({HIGH: HIGH_CPU}, PACKING | HOLDS)).run()) == evictions
    assert world.per_zone("web") == {"a": 1, "b": 1}
