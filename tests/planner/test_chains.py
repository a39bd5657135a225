"""MakeRoomForPendingPods with steering: one plan for all Pending pods, and chains of moves."""

from collections import Counter

import pytest

from tests.support import build
from tests.support.build import ANTI_AFFINITY, GPU, HOLDS, MAKE_ROOM, NODE_AFFINITY, TAINTS, policy
from tests.support.simulation import DENIED, Simulation
from tests.support.world import World
from unseat.model import CORDON_TAINT
from unseat_planner.engine.engine import Engine
from unseat_planner.view.effort import ONE_OFF

pytestmark = pytest.mark.one_mode

STEERING = {"steering": True}
ROOM = policy({MAKE_ROOM: {}}, STEERING)
NODE_FIT = {"DefaultEvictor": {"nodeFit": True}}


def intents(world, room=ROOM):
    """By pod name, from a planner that has just started."""
    engine = Engine(room, world.cluster, effort=ONE_OFF)
    findings = (each for plan in engine.finish(world.now) for each in plan.findings)
    return {each.pod.split("/")[1]: each for each in findings if each.verdict == "evict"}


def targets(world, room=ROOM):
    return {name: each.target for name, each in intents(world, room).items()}


def ladder(depth, **first):
    """Each node has one core free. The pod on a<i> fits only where the next, which is one core smaller, is now."""
    world = World()
    for index in range(depth):
        cpu = depth - index
        world.node(f"a{index}", cpu=cpu + 1, labels={"rung": str(index)})
        world.deploy(f"app{index}", f"a{index}", cpu=str(cpu), **({} if index else first))
    world.node(f"a{depth}", cpu=1)
    return world


def ladder_with_pending(depth):
    world = ladder(depth)
    world.pending("big", cpu=str(depth + 1))
    return world


def cordon(world, name):
    world.change(world.cluster.nodes[name], cordoned=True, taints=(CORDON_TAINT,))


def all_ready(world):
    return all(pod.ready for pod in world.cluster.pods.values())


@pytest.mark.parametrize("settings", [STEERING, STEERING | HOLDS])
@pytest.mark.parametrize("depth", [1, 2, 3])
def test_a_chain_seats_a_pending_pod_from_its_far_end(depth, settings):
    world = ladder_with_pending(depth)
    world.stop_seconds = 20
    simulation = Simulation(world, policy({MAKE_ROOM: {}}, settings))
    assert simulation.run(200) == [f"app{index}-0" for index in reversed(range(depth))]
    assert (world.pod("big-0").node, all_ready(world), simulation.said("futile")) == ("a0", True, [])


def test_a_chain_names_its_order_and_the_node_that_it_clears():
    plan = intents(ladder_with_pending(2))
    assert {name: (each.target, each.after, each.group_node, each.pending_uid) for name, each in plan.items()} == {
        "app1-0": ("a2", (), "a0", "default/big-0"),
        "app0-0": ("a1", ("default/app1-0",), "a0", "default/big-0"),
    }
    assert plan["app1-0"].detail == (
        "default/app0-0 needs its room on node a1, so that the pending pod default/big-0 can be placed"
    )


def test_no_chain_is_four_deep():
    (decision,) = ladder_with_pending(4).plan(ROOM).values()
    assert (decision.pod, decision.verdict, decision.reason) == ("default/big-0", "spare", "no-room")


@pytest.mark.parametrize("app", ["app0", "app1"])
def test_a_chain_waits_until_all_of_it_can_go(app):
    world = ladder_with_pending(2)
    world.budget(app, 0)
    simulation = Simulation(world, ROOM)
    assert simulation.run() == []
    world.budget(app, 1)
    assert simulation.run() == ["app1-0", "app0-0"]


def test_a_chain_moves_no_pod_of_a_higher_priority_than_the_one_that_it_seats():
    world = ladder_with_pending(2)
    world.deploy("app1", "a1", cpu="1", priority=1)
    assert targets(world) == {}


def test_a_chain_moves_no_protected_pod():
    world = ladder_with_pending(2)
    world.deploy("app1", "a1", kind=None, cpu="1")
    assert targets(world) == {}


def test_a_victim_goes_to_the_node_that_it_fills_best():
    world = World("a1", "a2", "a3")
    world.deploy("web", "a1", cpu="1")
    world.deploy("light", "a2", kind=None, cpu="1")
    world.deploy("heavy", "a3", kind=None, cpu="3")
    world.pending("big", cpu="4")
    assert targets(world) == {"web-0": "a3"}


def test_a_chain_clears_the_node_that_the_victim_then_fills_best():
    world = ladder_with_pending(2)
    world.node("b1", cpu=2.5)
    world.deploy("other", "b1", cpu="600m")
    assert targets(world) == {"app1-0": "a2", "app0-0": "a1"}


def test_the_fewest_and_then_the_smallest_pods_move():
    world = World()
    world.node("a1", cpu=11, labels={"pool": "a"})
    world.node("b1", cpu=64)
    for app, cpu in {"one": 1, "uno": 1, "three": 3, "six": 6}.items():
        world.deploy(app, "a1", cpu=str(cpu))
    world.pending("big", cpu="2", nodeSelector={"pool": "a"})
    assert list(targets(world)) == ["three-0"]


def scattered_gpus(nodes, pending):
    """Each node has two of its four GPUs taken, and each pending pod needs four."""
    world = World(*(f"a{index}" for index in range(nodes)))
    for index, node in enumerate(list(world.cluster.nodes.values())):
        world.change(node, allocatable=node.allocatable | {GPU: 4})
        for app in (f"left{index}", f"right{index}"):
            world.deploy(app, node.name, **build.requesting(gpu=1))
    for index in range(pending):
        world.pending(f"train{index}", **build.requesting(gpu=4))
    return world


def test_pods_of_different_owners_get_their_own_nodes_and_room():
    plan = intents(scattered_gpus(6, 3)).values()
    cleared, filled = Counter((each.node, each.pending_uid) for each in plan), Counter(each.target for each in plan)
    assert (sorted(cleared.values()), sorted(filled.values())) == ([2, 2, 2], [2, 2, 2])
    assert len({node for node, _ in cleared} | set(filled)) == 6


def test_a_pod_for_which_no_room_is_left_is_reported():
    decisions = scattered_gpus(6, 4).plan(ROOM)
    assert [each.reason for name, each in decisions.items() if "train" in name] == [*["make-room"] * 3, "no-room"]


def test_groups_run_side_by_side():
    world = scattered_gpus(24, 12)
    world.stop_seconds = 30
    simulation = Simulation(world, policy({MAKE_ROOM: {}}, STEERING | {"maxInFlight": 50}))
    assert (len(simulation.run(50)), all_ready(world), simulation.said("futile")) == (24, True, [])


def test_one_victim_makes_room_for_several_pods():
    world = World("a1", "b1")
    world.change(world.cluster.nodes["a1"], labels={"pool": "a"})
    world.deploy("web", "a1", cpu="4")
    for app in ("x", "y", "z"):
        world.pending(app, cpu="1", nodeSelector={"pool": "a"})
    verdicts = {name: each.verdict for name, each in world.plan(ROOM).items()}
    assert verdicts == {"web-0": "evict", "x-0": "spare", "y-0": "spare", "z-0": "spare"}


def test_the_pod_of_the_highest_priority_gets_the_only_room():
    world = scattered_gpus(2, 1)
    world.pending("urgent", priority=5, **build.requesting(gpu=4))
    assert {each.pending_uid for each in intents(world).values()} == {"default/urgent-0"}


def test_another_node_is_cleared_once_an_eviction_is_denied():
    world = scattered_gpus(4, 1)
    simulation = Simulation(world, ROOM)
    simulation.stuck = {"left0-0": DENIED}
    simulation.run(120)
    assert world.pod("train0-0").ready
    assert len(simulation.evicted) <= 3


def test_a_pod_that_waits_for_a_budget_holds_up_no_other():
    world = scattered_gpus(2, 1)
    world.node("b1", labels={"pool": "b"})
    world.deploy("web", "b1", cpu="3")
    world.budget("web", 0)
    world.pending("first", cpu="2", priority=5, nodeSelector={"pool": "b"})
    assert (len(Simulation(world, ROOM).run()), world.pod("train0-0").ready) == (2, True)


def test_no_chain_frees_room_that_another_pending_pod_would_take_first():
    world = ladder_with_pending(2)
    world.pending("small", cpu="2", priority=-1, nodeSelector={"rung": "1"})
    assert targets(world) == {}


def test_a_new_pending_pod_waits_for_its_own_settling_time():
    world = scattered_gpus(4, 1)
    simulation = Simulation(world, policy({MAKE_ROOM: {}}, STEERING | {"balanceSettle": "30s"}))
    assert simulation.run(20) == []
    world.pending("late", **build.requesting(gpu=4))
    assert len(simulation.run(20)) == 2
    assert len(simulation.run(20)) == 4


def test_a_victim_that_cannot_be_steered_is_predicted():
    world = World("a1", "a2")
    world.deploy("web", "a1", cpu="1500m")
    world.deploy("bare", "a2", kind=None, cpu="1500m")
    world.pending("big", cpu="3")
    room = policy({MAKE_ROOM: {}}, STEERING | HOLDS | {"unsteeredNamespaces": ["default"]})
    assert [(name, each.steer) for name, each in intents(world, room).items()] == [("web-0", False)]
    assert (Simulation(world, room).run(), all_ready(world)) == (["web-0"], True)


@pytest.mark.parametrize(("depth", "is_hinted"), [(2, True), (4, False)])
def test_without_steering_the_refusal_says_if_that_would_help(depth, is_hinted):
    decision = ladder_with_pending(depth).plan(policy({MAKE_ROOM: {}}))["app0-0"]
    assert decision.detail.endswith("with unseat.steering, room could be made on node a0") == is_hinted


def break_affinity(world):
    world.deploy("app0", "a0", cpu="3", affinity=build.requires("rung", "1", "2"))


def add_conflict(world):
    world.deploy("loner", "a0", kind=None, cpu="1", affinity=build.repels("app0"))


@pytest.mark.parametrize(
    ("plugins", "force_out"),
    [
        ({TAINTS: {}}, lambda world: cordon(world, "a0")),
        ({TAINTS: {}} | NODE_FIT, lambda world: world.taint("a0")),
        ({NODE_AFFINITY: build.BOTH_TYPES}, break_affinity),
        ({ANTI_AFFINITY: {}} | NODE_FIT, add_conflict),
    ],
)
def test_a_chain_makes_room_for_a_pod_that_must_leave(plugins, force_out):
    world = ladder(3)
    world.stop_seconds = 20
    simulation = Simulation(world, policy({MAKE_ROOM: {}} | plugins, STEERING | {"balanceSettle": "1h"}))
    assert simulation.run(5) == []
    force_out(world)
    assert simulation.run(200) == ["app2-0", "app1-0", "app0-0"]
    assert (world.per_node("app0"), all_ready(world), simulation.said("futile")) == ({"a1": 1}, True, [])
    assert simulation.said("evict")[-1][1] != "make-room"


def test_room_is_made_at_once_for_a_pod_that_a_taint_has_left_pending():
    world = ladder(2)
    world.taint("a0")
    simulation = Simulation(world, policy({MAKE_ROOM: {}, TAINTS: {}}, STEERING | {"balanceSettle": "1h"}))
    assert (simulation.run(), world.per_node("app0"), all_ready(world)) == (["app0-0", "app1-0"], {"a1": 1}, True)


@pytest.mark.parametrize("obstacle", ["no strategy", "protected", "budget", "has room"])
def test_nothing_moves_for_a_pod_that_would_not_follow_or_needs_no_help(obstacle):
    world = ladder(2, kind=None if obstacle == "protected" else "ReplicaSet")
    cordon(world, "a0")
    if obstacle == "budget":
        world.budget("app0", 0)
    elif obstacle == "has room":
        world.node("b1")
    plugins = {MAKE_ROOM: {}} | ({} if obstacle == "no strategy" else {TAINTS: {}})
    assert "app1-0" not in Simulation(world, policy(plugins, STEERING)).run()


def test_room_is_made_for_only_one_side_of_a_conflict():
    world = World("a1", "a2", "a3", "a4")
    world.deploy("db", "a1 a1", cpu="2", affinity=build.repels("db"))
    world.deploy("web", "a2 a3 a4", cpu="1")
    world.deploy("bare", "a2 a3 a4", kind=None, cpu="1500m")
    world.node("b1", cpu=1)
    world.node("b2", cpu=1)
    simulation = Simulation(world, policy({MAKE_ROOM: {}, ANTI_AFFINITY: {}} | NODE_FIT, STEERING | build.UNPACED))
    assert [name.partition("-")[0] for name in simulation.run()] == ["web", "db"]


def crowded_world(seed):
    """Small nodes that are nearly full, some pods that wait, and perhaps a cordon."""
    world = World(seed=seed)
    random = world.random
    world.stop_seconds = random.choice((0, 5))
    for index in range(random.randint(4, 8)):
        name, free = f"a{index}", random.choice((6, 8, 10))
        world.node(name, cpu=free)
        for serial in range(4):
            if (cpu := random.choice((1, 2, 2, 3, 4, 5))) < free:
                kind = random.choice(("ReplicaSet", "ReplicaSet", "ReplicaSet", "StatefulSet", None))
                world.deploy(f"app{index}x{serial}", name, kind, cpu=str(cpu))
                free -= cpu
    for index in range(random.randint(1, 3)):
        world.pending(f"big{index}", cpu=str(random.randint(4, 7)))
    if seed % 2:
        cordon(world, "a0")
    return world


def test_chains_come_to_rest_overfill_no_node_and_strand_no_pod():
    seated = chained = 0
    for seed in range(60):
        world = crowded_world(seed)
        world.schedule()
        waiting = {pod.uid for pod in world.cluster.on_node[""]}
        room = policy({MAKE_ROOM: {}, TAINTS: {}}, STEERING)
        chained += any(each.after for each in intents(world, room).values())

        def check_room(cluster=world.cluster, seed=seed):
            for name, node in cluster.nodes.items():
                assert cluster.usage(name).requests.get("cpu", 0) <= node.allocatable["cpu"], seed

        simulation = Simulation(world, room)
        evictions = len(simulation.run(200, 2, check_room))
        assert (len(simulation.run(1000, 50)), simulation.said("futile")) == (evictions, []), seed
        left = {pod.uid for pod in world.cluster.on_node[""]}
        assert left <= waiting, seed
        seated += len(waiting - left)
    assert (seated > 20, chained > 5) == (True, True), (seated, chained)
