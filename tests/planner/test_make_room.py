"""MakeRoomForPendingPods."""

import pytest

from tests.shared.objects import attach_limit, disk
from tests.support import build
from tests.support.build import GPU, HOLDS, MAKE_ROOM, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import PREFER_NO_EVICTION
from unseat.model import Namespace
from unseat_planner.engine.engine import Engine
from unseat_planner.solvers.make_room.candidates import CandidateSearch
from unseat_planner.view.effort import ONE_OFF, SERVICE

ROOM = policy({MAKE_ROOM: {}}, HOLDS)


def victims(world, room=ROOM):
    return sorted(name for name, each in world.plan(room).items() if each.verdict != "spare")


def split_world():
    world = World("a1", "a2")
    world.deploy("web", "a1", cpu="1500m")
    world.deploy("api", "a2", cpu="1500m")
    world.pending("big", cpu="3")
    return world


def test_one_move_seats_the_pod():
    world = split_world()
    simulation = Simulation(world, ROOM)
    assert len(simulation.run()) == 1
    assert world.pod("big-0").ready
    assert [verdict for verdict in ("moved", "futile") if simulation.said(verdict)] == ["moved"]


def test_a_plan_that_needs_two_victims():
    world = World("a1", "a2", "a3")
    world.deploy("web", "a1 a1", cpu="1")
    world.deploy("db", "a2 a3", kind=None, cpu="3")
    world.pending("big", cpu="4")
    simulation = Simulation(world, ROOM)
    assert (len(simulation.run()), world.pod("big-0").node, world.per_node("web")) == (2, "a1", {"a2": 1, "a3": 1})
    assert simulation.holds == [("a1", True), ("a1", False)]


def test_free_gpus_that_are_scattered_are_gathered_for_a_job_that_needs_four():
    world = World("a1", "a2", "a3")
    for node in list(world.cluster.nodes.values()):
        world.change(node, allocatable=node.allocatable | {GPU: 4})
    world.deploy("serve", "a1 a1 a2 a2 a2 a3 a3 a3", **build.requesting(gpu=1))
    world.deploy("web", "a1 a1")
    world.pending("train", **build.requesting(gpu=4))
    assert Simulation(world, ROOM).run() == ["serve-0", "serve-1"]
    assert world.pod("train-0").node == "a1"


@pytest.mark.one_mode
def test_without_holds_it_acts_only_where_the_victim_would_not_return():
    world = World("a1", "a2")
    world.deploy("web", "a1", "StatefulSet", cpu="1")
    world.deploy("db", "a2", kind=None, cpu="2")
    world.pending("big", cpu="4")
    assert (victims(world, policy({MAKE_ROOM: {}})), victims(world)) == ([], ["web-0"])
    world.deploy("web", "a1", "StatefulSet", cpu="1", affinity=build.prefers("kubernetes.io/hostname", "a2"))
    assert victims(world, policy({MAKE_ROOM: {}})) == ["web-0"]


def roomy_world(**pods):
    """Every node is full, but for one that the pending pod may not use. Each pod is (node, cpu, priority)."""
    world = World()
    world.node("b1", cpu=64)
    for app, (node, cpu, priority) in pods.items():
        world.node(node, labels={"pool": "a"})
        world.deploy(app, node, cpu=str(cpu), priority=priority)
    world.pending("big", cpu="2", priority=10, nodeSelector={"pool": "a"})
    return world


@pytest.mark.parametrize(
    ("pods", "expected"),
    [
        ({"x": ("a1", 2, 5), "y": ("a1", 2, 1)}, ["y-0"]),  # the most important is put back
        ({"x": ("a1", 4, 10)}, ["x-0"]),  # equal priority may go
        ({"x": ("a1", 4, 11)}, []),
        ({"x": ("a1", 4, 5), "y": ("a2", 1, 1), "z": ("a2", 1, 2), "k": ("a2", 2, 11)}, ["y-0", "z-0"]),  # top priority
        ({"x": ("a1", 4, 2), "y": ("a2", 1, 1), "z": ("a2", 1, 2), "k": ("a2", 2, 11)}, ["x-0"]),  # the fewest
    ],
)
def test_victims_and_nodes_are_ranked_as_in_preemption(pods, expected):
    assert victims(roomy_world(**pods)) == expected


def test_a_pod_that_a_budget_protects_is_put_back_first():
    world = roomy_world(x=("a1", 2, 5), y=("a1", 2, 1))
    world.budget("y", 0)
    assert victims(world) == ["x-0"]


def test_a_node_without_a_budget_conflict_ranks_first():
    world = roomy_world(x=("a1", 4, 1), y=("a2", 4, 9))
    world.budget("x", 0)
    assert victims(world) == ["y-0"]


def test_it_waits_for_a_budget_and_holds_nothing_meanwhile():
    world = roomy_world(x=("a1", 4, 1))
    world.budget("x", 0)
    simulation = Simulation(world, ROOM)
    assert (simulation.run(), simulation.said("wait"), simulation.holds) == ([], [("x-0", "pdb")], [])
    world.budget("x", 1)
    assert simulation.run() == ["x-0"]


def test_a_pod_with_nowhere_else_to_go_gives_way_to_one_that_has():
    world = roomy_world(x=("a1", 2, 5))
    world.deploy("tied", "a1", cpu="2", priority=1, nodeSelector={"pool": "a"})
    assert victims(world) == ["x-0"]


def test_the_selectors_narrow_the_victims():
    world = roomy_world(x=("a1", 2, 5), y=("a1", 2, 1))
    assert victims(world, policy({MAKE_ROOM: {"labelSelector": build.selector(app="x")}}, HOLDS)) == ["x-0"]
    assert victims(world, policy({MAKE_ROOM: {"namespaces": {"exclude": ["default"]}}}, HOLDS)) == []


@pytest.mark.parametrize("change", [{"gated": True}, {"nominated": "a1"}, {"conditions": ()}])
def test_a_pod_that_is_gated_nominated_or_not_yet_refused_is_left_alone(change):
    world = split_world()
    world.change(world.pod("big-0"), **change)
    assert world.plan(ROOM) == {}


def test_nothing_moves_if_a_pod_that_is_terminating_will_leave_the_room():
    world = split_world()
    world.change(world.deploy("old", "a1", cpu="1")[0], terminating=True)
    world.put(world.pod("web-0"), removed=True)
    world.deploy("rest", "a1", cpu="500m")
    (decision,) = world.plan(ROOM).values()
    assert (decision.pod, decision.verdict, decision.reason) == ("default/big-0", "spare", "no-room")
    assert decision.detail.endswith("node a1 will take it after the termination of default/old-0")
    world.node("a3")
    (decision,) = world.plan(ROOM).values()
    assert (decision.verdict, decision.reason) == ("spare", "make-room")
    assert decision.detail.endswith("node a3 is expected to take it, with no move of its own")


def test_a_pod_that_bars_the_newcomer_is_moved_though_there_is_room():
    world = World("a1")
    world.node("b1", labels={"pool": "b"})
    world.deploy("web", "b1")
    world.deploy("other", "b1", priority=-1)
    world.pending("loner", nodeSelector={"pool": "b"}, affinity=build.repels("web"))
    assert victims(world) == ["web-0"]


def test_a_pod_that_no_move_could_seat_is_reported():
    world = World("a1", "a2")
    world.deploy("web", "a1")
    world.pending("huge", cpu="5")
    assert [(each.pod, each.verdict, each.reason) for each in world.plan(ROOM).values()] == [
        ("default/huge-0", "spare", "no-room")
    ]


def test_each_of_two_pending_replicas_gets_its_own_room():
    world = World("a1", "a2", "a3", "a4")
    for index in range(1, 5):
        world.deploy(f"app{index}", f"a{index}", cpu="1500m")
    world.pending("big", 2, cpu="3")
    assert len(Simulation(world, ROOM).run(120)) == 2
    assert all(pod.ready for pod in world.pods("big"))


def test_a_victim_is_not_sent_to_the_room_that_was_just_made_for_another_pod():
    world = World("a1", "a2")
    world.stop_seconds = 30
    for app, node in (("web", "a1"), ("api", "a2")):
        world.deploy(app, node, cpu="1500m")
        world.pending(f"for-{node}", cpu="3", nodeSelector={"kubernetes.io/hostname": node})
    assert len(Simulation(world, ROOM).run(100)) == 1
    assert all(pod.ready for app in ("web", "api") for pod in world.pods(app))


def test_a_pod_that_the_pending_one_must_be_near_stays():
    world = World("a1", "a2")
    world.deploy("cache", "a1", cpu="1")
    world.deploy("filler", "a1", cpu="2")
    world.pending("web", cpu="2", affinity={"podAffinity": {build.REQUIRED: [build.term("cache")]}})
    assert victims(world) == ["filler-0"]


def test_a_replica_that_cannot_be_seated_does_not_hide_one_with_another_volume():
    world = World("a1", "b1", "c1")
    world.deploy("bare", "a1", kind=None, cpu="3")
    world.deploy("web", "b1", cpu="3")
    for pod, zone in zip(world.pending("db", 2, kind="StatefulSet", cpu="2"), "ab", strict=True):
        world.add(*build.bound_claim(zone, zone))
        world.change(pod, claims=(zone,))
    assert victims(world) == ["web-0"]


def test_a_node_with_more_victims_than_a_limit_allows_ranks_last():
    world = roomy_world(x=("a1", 4, 5), y=("a2", 1, 1), z=("a2", 1, 2), k=("a2", 2, 11))
    assert victims(world, policy({MAKE_ROOM: {}}, HOLDS, maxNoOfPodsToEvictPerNode=1)) == ["x-0"]


def test_a_seated_replica_is_a_success_though_its_sibling_finds_no_room():
    world = World("a1", "a2")
    world.deploy("web", "a1", cpu="1500m")
    world.deploy("tied", "a1", cpu="500m", nodeSelector={"kubernetes.io/hostname": "a1"})
    world.deploy("bare", "a2", kind=None, cpu="2500m")
    world.pending("big", 2, cpu="2000m")
    world.change(world.cluster.nodes["a1"], allocatable=world.cluster.nodes["a1"].allocatable | {"cpu": 3900})
    simulation = Simulation(world, ROOM)
    assert (simulation.run(), simulation.said("futile")) == (["web-0"], [])


@pytest.mark.parametrize(("slots", "expected"), [(1, []), (2, ["x-0"])])
def test_no_pod_moves_for_one_that_would_still_lack_a_slot_for_its_volume(slots, expected):
    world = roomy_world(x=("a1", 3, 0))
    world.add(*disk("old"), *disk("new"), attach_limit("a1", slots))
    world.deploy("bare", "a1", kind=None, volumes=build.mounts("old"))
    world.change(world.pod("big-0"), claims=("new",))
    assert victims(world) == expected


def test_no_room_is_made_for_a_pod_with_resource_claims():
    world = split_world()
    world.pending("big", cpu="3", resourceClaims=[{"name": "gpu", "resourceClaimName": "gpu"}])
    assert victims(world) == []


@pytest.mark.parametrize("marked", ["pod", "namespace"])
@pytest.mark.parametrize("nodes", [("a1", "a1"), ("a1", "a2")])
def test_a_pod_that_prefers_no_eviction_stays_though_it_is_smaller(marked, nodes):
    world = roomy_world(other=(nodes[1], 2.5, 0))
    world.node("a1", labels={"pool": "a"})
    namespace = world.put(Namespace("team", "team"))
    (keep,) = world.deploy("keep", nodes[0], namespace="team", cpu="1", priority=0)
    if nodes[0] != nodes[1]:
        world.deploy("bare", "a1", kind=None, cpu="2")
    world.pending("big", cpu="1500m" if nodes[0] == nodes[1] else "2", priority=10, nodeSelector={"pool": "a"})
    assert victims(world) == ["keep-0"]
    world.change(keep if marked == "pod" else namespace, annotations={PREFER_NO_EVICTION: "true"})
    assert victims(world) == ["other-0"]


def test_a_pod_whose_victims_have_nowhere_to_go_is_told_so():
    world = crowd(1, 1)
    world.node("b1", cpu=1)
    detail = world.plan(ROOM)["big0-0"].detail
    assert detail.endswith("no victims were found that could move; the best choice includes default/app0-0 on node a0")


def crowd(nodes, pending):
    """Two half-full nodes can be made into one full and one empty. Each Pending pod has an owner of its own."""
    world = World(*(f"a{index}" for index in range(nodes)))
    for index in range(nodes):
        world.deploy(f"app{index}", f"a{index}", cpu="2")
    for index in range(pending):
        world.pending(f"big{index}", cpu="4")
    return world


@pytest.mark.one_mode
@pytest.mark.parametrize("settings", [HOLDS, {"steering": True}])
def test_a_plan_gives_each_pending_pod_victims_of_its_own_or_a_reason(settings):
    decisions = crowd(4, 5).plan(policy({MAKE_ROOM: {}}, settings))
    pending = [decisions[f"big{index}-0"] for index in range(5)]
    assert [each.reason for each in pending] == ["make-room"] * 2 + ["no-room"] * 3
    named = [each.detail.rpartition("/")[2] for each in pending[:2]]
    assert sorted(named) == sorted(name for name, each in decisions.items() if each.verdict != "spare")


@pytest.mark.one_mode
@pytest.mark.parametrize(("effort", "searches"), [(ONE_OFF, 1), (SERVICE, 3)])
def test_pods_of_one_kind_do_not_each_repeat_a_hopeless_search(monkeypatch, effort, searches):
    made, cheapest = [], CandidateSearch.cheapest
    monkeypatch.setattr(CandidateSearch, "cheapest", lambda *args: made.append(args[0].mover) or cheapest(*args))
    world = crowd(1, 20)
    engine = Engine(ROOM, world.cluster, effort=effort)
    engine.finish(world.now)
    reported = {each.pod for plan in engine.plans.values() for each in plan.findings if not each.node}
    assert (sum(not mover.side_by_side for mover in made), len(reported)) == (searches, 20)


def test_owners_that_wait_their_turn_get_room_in_the_end():
    world = crowd(12, 6)
    assert len(Simulation(world, ROOM).run(200)) == 6
    assert all(world.pod(f"big{index}-0").ready for index in range(6))


@pytest.mark.one_mode
def test_long_searches_of_many_owners_are_spaced_out_and_none_starves():
    world = crowd(60, 0)
    world.deploy("small", [f"a{index % 60}" for index in range(1200)], cpu="1m")
    engine = Engine(ROOM, world.cluster)
    engine.finish(world.now)
    world.listeners.append(engine.observe)
    for index in range(8):
        world.pending(f"big{index}", cpu=f"{3000 + index}m")
    engine.finish(world.now)
    assert len(engine.plans) == 1
    for step in range(1, 20):
        world.change(world.pod("app0-0"), node=f"a{step % 2}")
        engine.finish(world.now + step)
    assert len(engine.plans) == 8
