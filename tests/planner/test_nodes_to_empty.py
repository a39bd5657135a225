"""Which nodes packing empties first or never, and which pods keep a node."""

import pytest

from tests.support.build import GPU, HIGH, HIGH_CPU, HOLDS, PACKING, policy, requesting, sized
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import DAEMONSET_POD, NO_REMOVAL
from unseat.model import Taint
from unseat_planner.engine.engine import Engine

ROLE = "node-role.kubernetes.io/"
PACK = {HIGH: HIGH_CPU}


def verdicts(world, settings=HOLDS):
    return {name: (each.verdict, each.reason) for name, each in world.plan(policy(PACK, settings)).items()}


def in_use_afterwards(world, settings=HOLDS):
    Simulation(world, policy(PACK, settings)).run(180)
    return {pod.node for pod in world.cluster.pods.values()}


def one_pod_and_two(**spec):
    """Packing would empty a1, which has the fewest pods and the least load."""
    world = World("a1", "a2")
    world.deploy("api", "a1", **sized(100), **spec)
    world.deploy("cron", "a2", **sized(150), **spec)
    world.deploy("mail", "a2", **sized(150), **spec)
    return world


def give_gpus(world, name, resource=GPU):
    node = world.cluster.nodes[name]
    world.change(node, allocatable=node.allocatable | {resource: 4})


@pytest.mark.parametrize(
    ("labels", "taints", "left"),
    [
        ({ROLE + "worker": ""}, (), "a2"),
        ({ROLE + "control-plane": ""}, (), "a1"),
        ({ROLE + "master": "true"}, (), "a1"),
        ({}, (Taint(ROLE + "control-plane", "NoSchedule"),), "a1"),
    ],
)
def test_a_control_plane_node_is_filled_and_not_emptied(labels, taints, left):
    world = one_pod_and_two(tolerations=[{"key": ROLE + "control-plane", "operator": "Exists"}])
    node = world.cluster.nodes["a1"]
    world.change(node, labels=node.labels | labels, taints=taints)
    assert (verdicts(world).get("api-0") == ("spare", "control-plane")) == (left == "a1")
    assert in_use_afterwards(world) == {left}


@pytest.mark.parametrize("resource", [GPU, "nvidia.com/mig-1g.5gb", "google.com/tpu", "aws.amazon.com/neuroncore"])
def test_a_node_with_idle_gpus_is_emptied_first(resource):
    world = one_pod_and_two()
    give_gpus(world, "a2", resource)
    assert in_use_afterwards(world) == {"a1"}


def test_a_node_with_idle_gpus_is_not_filled_while_it_cannot_be_emptied():
    world = one_pod_and_two()
    world.scoring = "MostAllocated"
    give_gpus(world, "a2")
    world.deploy("bare", "a2", None, **sized(50))
    assert "idle GPUs" in world.plan(policy(PACK, PACKING))["api-0"].detail
    assert in_use_afterwards(world, PACKING) == {"a1", "a2"}


@pytest.mark.parametrize("spec", [requesting(cpu="100m", gpu=1), sized(2000)], ids=["gpu in use", "well used"])
def test_a_gpu_node_that_stays_anyway_takes_pods(spec):
    world = one_pod_and_two()
    give_gpus(world, "a2")
    world.deploy("model", "a2", **spec)
    assert in_use_afterwards(world) == {"a2"}


def test_of_two_nodes_with_idle_gpus_one_is_emptied():
    world = one_pod_and_two()
    give_gpus(world, "a1")
    give_gpus(world, "a2")
    assert len(in_use_afterwards(world)) == 1


def beside_a_busy_node():
    world = World("a1", "a2")
    world.deploy("big", "a1", **sized(2000))
    return world, world.deploy("cron", "a2", **sized(300))[0]


@pytest.mark.parametrize("key", NO_REMOVAL)
@pytest.mark.parametrize("field", ["labels", "annotations"])
@pytest.mark.parametrize(("value", "expected"), [("true", ("spare", "opted-out")), ("false", ("evict", "underused"))])
def test_spots_and_cast_ais_opt_outs_on_a_pod(key, field, value, expected):
    world, pod = beside_a_busy_node()
    world.change(pod, **{field: getattr(pod, field) | {key: value}})
    assert verdicts(world) == {"cron-0": expected}


def test_a_pod_that_is_marked_as_a_daemon_stops_keeping_its_node():
    world, _ = beside_a_busy_node()
    (agent,) = world.deploy("agent", "a2", None, **sized(50))
    engine = Engine(policy(PACK, HOLDS), world.cluster)
    world.listeners.append(engine.observe)
    for value, expected in (("false", (agent.uid, "spare")), ("true", ("default/cron-0", "evict"))):
        world.change(agent, annotations={DAEMONSET_POD: value})
        world.now += 20
        engine.finish(world.now)
        assert [(each.uid, each.verdict) for plan in engine.plans.values() for each in plan.findings] == [expected]


@pytest.mark.parametrize("settings", [HOLDS, PACKING, PACKING | HOLDS])
@pytest.mark.parametrize("nodes", ["a1 a2", "a1 a2 a3", "a1 a2 b1", "a1 a2 b1 b2"])
def test_packing_ends_with_replicas_as_far_apart_as_they_were(settings, nodes):
    world = World(*nodes.split())
    world.scoring = settings.get("schedulerScoring", "LeastAllocated")
    world.deploy("web", nodes, **sized(150))
    zones = set(world.per_zone("web"))
    assert len(in_use_afterwards(world, settings)) >= 2
    assert set(world.per_zone("web")) == zones
