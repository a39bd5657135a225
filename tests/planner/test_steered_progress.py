"""With steering, what cannot go holds up nothing else, and what goes out of turn does no harm."""

import pytest

from tests.support.build import GPU, HIGH, LOW, LOW_CPU, TAINTS, policy, requesting
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.model import CORDON_TAINT, Taint
from unseat_evictor.state.records import ReadyDeficit

pytestmark = pytest.mark.one_mode

PACK = {HIGH: {"thresholds": {"cpu": 30}}}
STEERING = {"steering": True}


def cluster(nodes):
    return World(*(f"a{index}" for index in range(nodes)))


def cordon(world, *names):
    for name in names:
        world.change(world.cluster.nodes[name], cordoned=True, taints=(CORDON_TAINT,))


def hold_back(simulation, *apps):
    """For a reason that the evictor knows and the planner does not."""
    for app in apps:
        simulation.core.records.deficits.put(ReadyDeficit(f"default/{app}", 2, simulation.world.now + 86400))


@pytest.mark.parametrize(("grace", "evicted"), [(300, ["db-0"]), (600, [])])
def test_a_stateful_set_that_may_outlast_its_move_is_not_steered(grace, evicted):
    world = cluster(4)
    world.deploy("big", "a0 a0", cpu="1")
    world.deploy("db", "a1", "StatefulSet", cpu="200m", terminationGracePeriodSeconds=grace)
    assert Simulation(world, policy(PACK, STEERING)).run(10) == evicted


def test_a_cordon_does_not_wait_for_a_slow_trial():
    world = cluster(4)
    world.stop_seconds = 280
    world.deploy("big", "a0 a0", cpu="1")
    world.deploy("db", "a1", "StatefulSet", cpu="200m", terminationGracePeriodSeconds=300)
    world.deploy("web", "a2 a2", cpu="700m")
    simulation = Simulation(world, policy(PACK | {TAINTS: {}}, STEERING))
    assert simulation.run(5) == ["db-0"]
    cordon(world, "a2")
    assert "web-0" in simulation.run(5)


def test_a_cordon_does_not_wait_for_a_sibling_that_is_settling():
    world = cluster(4)
    world.deploy("web", "a0 a1 a2 a3")
    world.taint("a0", Taint("node.kubernetes.io/disk-pressure", "NoSchedule"))
    cordon(world, "a1")
    assert Simulation(world, policy({TAINTS: {}}, STEERING)).run(5) == ["web-1"]


def test_a_cordon_does_not_wait_for_another_nodes_limit():
    world = cluster(6)
    world.deploy("web", "a0 a0 a0 a1")
    cordon(world, "a0", "a1")
    simulation = Simulation(world, policy({TAINTS: {}}, STEERING, maxNoOfPodsToEvictPerNode=1))
    assert simulation.run(20) == ["web-0", "web-3"]


def test_turns_go_on_beside_pods_that_are_stuck_terminating():
    world = cluster(30)
    for index in range(5):
        world.deploy(f"db{index}", f"a{index}", "StatefulSet")
        world.taint(f"a{index}", Taint(f"key{index}", "NoSchedule"))
    world.deploy("held1", "a5", "Operator")
    world.deploy("held2", "a5", "Operator")
    world.deploy("web", "a6")
    world.kubelet.stop_later = lambda pod: None
    simulation = Simulation(world, policy({TAINTS: {}}, STEERING))
    assert len(simulation.run(60)) == 5
    hold_back(simulation, "held1", "held2")
    cordon(world, "a5")
    simulation.run(4)
    cordon(world, "a6")
    assert simulation.run(10)[5:] == ["web-0"]


def test_high_gets_past_nodes_that_only_the_evictor_holds_back():
    world = cluster(4)
    world.deploy("big", "a0 a0", cpu="1")
    world.deploy("held1", "a1", "Operator")
    world.deploy("held2", "a2", "Operator")
    world.deploy("web", "a3 a3")
    simulation = Simulation(world, policy(PACK, STEERING))
    hold_back(simulation, "held1", "held2")
    assert simulation.run(60) == ["web-0", "web-1"]


def test_low_gets_past_nodes_that_only_the_evictor_holds_back():
    world = cluster(9)
    world.deploy("held1", "a0 a0 a0", "Operator", cpu="1200m")
    world.deploy("held2", "a1 a1 a1", "Operator", cpu="1200m")
    world.deploy("web", "a2 a2 a2", cpu="800m")
    simulation = Simulation(world, policy({LOW: LOW_CPU}, STEERING))
    for app in ("held1", "held2"):
        simulation.core.records.deficits.put(ReadyDeficit(f"default/{app}", 9, world.now + 86400))
    assert simulation.run(60) == ["web-0"]


def test_a_group_that_goes_before_an_earlier_one_does_not_gather_a_workload_in_one_zone():
    world = World("a1", "a2", "b1", "c1")
    world.deploy("web", "a1 b1", cpu="500m")
    world.deploy("full", "c1", cpu="3400m")
    world.deploy("half", "a2", cpu="2")
    world.deploy("held", "a1", "Operator")
    world.deploy("small", "b1 b1")
    simulation = Simulation(world, policy(PACK, STEERING))
    hold_back(simulation, "held")
    simulation.run(120)
    assert len({name[0] for name in world.per_node("web")}) == 2


def test_high_leaves_cpu_beside_free_gpus():
    world = World()
    gpus, *_ = (world.node(name, cpu=8) for name in ("a1", "a2", "a3"))
    world.change(gpus, allocatable=gpus.allocatable | {GPU: 4})
    world.deploy("train", "a1", **requesting(cpu=6, gpu=1))
    world.deploy("big", "a2", cpu="3500m")
    world.deploy("web", "a3 a3", cpu="1")
    Simulation(world, policy(PACK, STEERING)).run(60)
    assert world.per_node("web") == {"a2": 2}
