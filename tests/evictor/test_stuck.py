"""Whatever is stuck, the rest of the work goes on."""

from itertools import pairwise

import pytest

from tests.support.build import DUPLICATES, HIGH, HIGH_CPU, HOLDS, LOW, LOW_CPU, MAKE_ROOM, TAINTS, UNPACED, policy
from tests.support.simulation import DENIED, NO_REPLY, Simulation
from tests.support.world import START, World
from unseat.model import CORDON_TAINT, ContainerState
from unseat.protocol.messages import PlansReset
from unseat_evictor.moves.tracker import MOST_DENIED
from unseat_evictor.state.replies import interpret

REFUSED = interpret(422, "ValidatingAdmissionPolicy denied request", [], "")
CLEAN_UP = {"PodLifeTime": {"maxPodLifeTimeSeconds": 5, "states": ["Succeeded", "ImagePullBackOff"]}}
BROKEN = {"phase": "Pending", "ready": False, "containers": (ContainerState("main", waiting="ImagePullBackOff"),)}


def cluster(others=0, node="a3", fields=None, **spec):
    """Two pods of `web` on a1, and other workloads of one pod each."""
    world = World("a1", "a2", "a3")
    world.deploy("web", "a1 a1")
    for index in range(others):
        world.change(world.deploy(f"other{index:03}", node, cpu="1m", **spec)[0], **fields or {})
    return world


def drains_within(seconds, simulation):
    world = simulation.world
    world.change(world.cluster.nodes["a1"], cordoned=True, taints=(CORDON_TAINT,))
    simulation.run(seconds, step=0.25)
    return "a1" not in world.per_node("web") and all(pod.ready for pod in world.pods("web"))


def without_replacements(world):
    """For all but `web`."""
    world.controllers.pod_deleted = lambda pod, replace=world.controllers.pod_deleted: (
        "web" in pod.name and replace(pod)
    )


@pytest.mark.parametrize("reply", [DENIED, REFUSED])
def test_pods_that_cannot_be_evicted_use_up_no_slot_or_token(reply):
    world = cluster(60)
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.stuck = {f"other{index:03}-0": reply for index in range(60)}
    world.taint("a3")
    simulation.run(2)
    assert drains_within(5, simulation)
    simulation.run(200, step=2)
    assert sorted(simulation.attempts) == [*simulation.stuck, "web-0", "web-1"]


def test_denied_moves_do_not_use_up_the_limits_of_other_workloads():
    world = cluster(20)
    simulation = Simulation(world, policy({TAINTS: {}}, maxNoOfPodsToEvictTotal=2))
    simulation.stuck = {pod.name: DENIED for pod in world.cluster.on_node["a3"]}
    world.taint("a3")
    simulation.run(10)
    assert drains_within(5, simulation)


@pytest.mark.parametrize(("limit", "attempts"), [(1, 1), (2, 2)])
def test_a_denied_move_counts_against_its_own_workloads_limits_since_an_operator_may_restart_the_pod(limit, attempts):
    world = World("a1", "a2")
    pods = world.deploy("kafka", "a1 a1 a1")
    settings = {"maxUnavailablePerWorkload": "100%"}
    simulation = Simulation(world, policy({TAINTS: {}}, settings, maxNoOfPodsToEvictTotal=limit))
    simulation.stuck = {pod.name: DENIED for pod in pods}
    world.taint("a1")
    simulation.run(60)
    assert len(simulation.attempts) == attempts


def test_requests_without_a_reply_give_their_slots_to_others():
    world = cluster(20)
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.stuck = {pod.name: NO_REPLY for pod in world.cluster.on_node["a3"]}
    world.taint("a3")
    simulation.run(3)
    assert drains_within(5, simulation)


def never_stop(world):
    """All pods but those of `web` stay terminating, as under a finalizer."""
    world.kubelet.stop_later = lambda pod, stop=world.kubelet.stop_later: "web" in pod.name and stop(pod)


@pytest.mark.parametrize(
    ("spec", "seconds", "evicted"),
    [
        ({"kind": "StatefulSet"}, 35, 5),
        ({"kind": "Runner", "restartPolicy": "Never", "terminationGracePeriodSeconds": 3600}, 5, 7),
    ],
)
def test_pods_that_are_stuck_terminating_free_their_slots_and_set_no_brake(spec, seconds, evicted):
    world = cluster(7, **spec)
    never_stop(world)
    simulation = Simulation(world, policy({TAINTS: {}}))
    world.taint("a3")
    assert len(simulation.run(seconds)) == evicted
    assert drains_within(5, simulation)
    assert (len(simulation.run(700, step=50)), simulation.core.status().brakes) == (9, ())


def test_one_pod_that_is_stuck_terminating_does_not_stop_low_on_other_nodes():
    world = World("a1", "a2", "a3", "a4", "a5", "a6")
    for index in range(3):
        world.deploy(f"db{index}", "a1", "StatefulSet", cpu="1100m")
        world.deploy(f"web{index}", "a2", cpu="1")
    never_stop(world)
    assert Simulation(world, policy({LOW: LOW_CPU})).run(100) == ["db0-0", "web0-0", "db1-0"]


def test_a_denied_move_reserves_no_room():
    world = World("a1", "a2")
    world.deploy("machine", "a1", cpu="3")
    world.deploy("web", "a1", cpu="1")
    world.deploy("filler", "a2", cpu="1")
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.stuck = {"machine-0": DENIED}
    assert drains_within(5, simulation)
    assert simulation.attempts == ["machine-0", "web-0"]


def test_denied_moves_are_bounded_and_few_are_tried_again_at_a_time():
    world = cluster(MOST_DENIED + 8)
    simulation = Simulation(world, policy({TAINTS: {}}, {"burst": 200}))
    simulation.stuck = {pod.name: DENIED for pod in world.cluster.on_node["a3"]}
    world.taint("a3")
    simulation.run(2)
    assert (len(simulation.attempts), len(simulation.stored["move"])) == (MOST_DENIED + 8, MOST_DENIED)
    simulation.run(400, step=100)
    assert (len(simulation.attempts), len(simulation.stored["move"])) == (MOST_DENIED + 13, 5)


@pytest.mark.parametrize(("reply", "minutes"), [(REFUSED, [5, 10, 20, 40]), (DENIED, [9, 14, 24])])
def test_a_pod_that_stays_stuck_is_asked_for_ever_less_often(reply, minutes):
    world, asked = cluster(1), []
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.stuck = {"other000-0": reply}
    world.taint("a3")
    simulation.run(5400, step=60, each=lambda: asked.extend([world.now] * (len(simulation.attempts) - len(asked))))
    assert [(later - earlier) / 60 for earlier, later in pairwise(asked)] == minutes


def test_broken_pods_have_an_allowance_of_their_own_and_are_not_restarted_over_and_over():
    world = cluster(7, fields=BROKEN | {"started": START})  # or their node would count as one that starts nothing
    world.kubelet.start_later = lambda pod, start=world.kubelet.start_later: (
        start(pod) if "web" in pod.name else world.after(1, lambda: world.change(pod, **BROKEN))
    )
    simulation = Simulation(world, policy({TAINTS: {}} | CLEAN_UP))
    assert len(simulation.run(20)) == 5
    world.change(world.deploy("done", "a2", "Job")[0], phase="Succeeded", ready=False)
    assert drains_within(5, simulation)
    assert "done-0" in simulation.evicted
    assert len(simulation.run(700, step=10)) == 7 + 2 + 1
    assert simulation.core.status().brakes == ()


@pytest.mark.parametrize("timeout", ["4s", "10m"])
def test_pods_that_nobody_replaces_free_their_slots_and_set_no_brake(timeout):
    world = cluster(6, kind="Job", restartPolicy="Never")
    simulation = Simulation(world, policy({TAINTS: {}}, {"moveTimeout": timeout}))
    without_replacements(world)
    world.taint("a3")
    assert len(simulation.run(5)) == 6
    assert drains_within(5, simulation)
    simulation.run(40)
    assert [reason for name, reason in simulation.said("moved") if "other" in name] == ["not-replaced"] * 6
    assert (simulation.said("futile"), simulation.stored["stalls"]) == ([], {})


@pytest.mark.parametrize(("restart_policy", "evicted"), [("Never", 3), ("Always", 1)])
def test_an_operator_that_replaces_nothing_loses_only_one_long_running_pod(restart_policy, evicted):
    world = cluster()
    world.deploy("db", "a3 a3 a3", "Operator", restartPolicy=restart_policy)
    simulation = Simulation(world, policy({TAINTS: {}}))
    without_replacements(world)
    world.taint("a3")
    assert len(simulation.run(1000, step=10)) == evicted


def test_finished_pods_never_stand_before_a_cordon():
    world = cluster(300, fields={"phase": "Succeeded", "ready": False}, kind="Workflow")
    simulation = Simulation(world, policy(CLEAN_UP | {TAINTS: {}}))
    assert len(simulation.run(2, step=0.25)) == 20
    assert drains_within(5, simulation)
    assert simulation.evicted[20] == "web-0"


@pytest.mark.parametrize("settings", [{"burst": 1}, {"maxInFlight": 1, "burst": 100}], ids=["tokens", "slots"])
def test_a_low_rank_gets_one_move_in_eleven(settings):
    world = cluster(30)
    world.deploy("twin", "a2 a2")
    world.taint("a3")
    rules = policy(
        {"PodLifeTime": {"maxPodLifeTimeSeconds": 5000, "labelSelector": {"matchLabels": {"app": "twin"}}}, TAINTS: {}},
        UNPACED | settings,
    )
    evicted = Simulation(world, rules).run(80, step=0.5)
    assert [place for place, name in enumerate(evicted) if "twin" in name] == [10, 21]


def first_refused(world, rules, reply, seconds=240):
    """Whichever pod is asked for first is refused for ever."""
    simulation = Simulation(world, rules)
    simulation.replies = [reply]
    simulation.run(seconds, each=lambda: simulation.stuck.update(dict.fromkeys(simulation.attempts[:1], reply)))
    assert simulation.attempts.count(simulation.attempts[0]) == 1
    return simulation


@pytest.mark.parametrize("reply", [DENIED, REFUSED])
class TestARefusedVictimIsPassedOver:
    def test_for_a_duplicate(self, reply):
        world = World("a1", "a2")
        world.deploy("web", "a1 a1")
        first_refused(world, policy({DUPLICATES: {}}), reply)
        assert world.per_node("web") == {"a1": 1, "a2": 1}

    @pytest.mark.parametrize("holds", [{}, HOLDS])
    def test_by_low(self, reply, holds):
        world = World("a1", "a2")
        for app in "abcd":
            world.deploy(app, "a1", cpu="1")
        simulation = first_refused(world, policy({LOW: LOW_CPU}, holds), reply)
        assert (len(world.cluster.on_node["a2"]), len(simulation.evicted), world.cluster.held) == (2, 2, set())

    def test_by_high_which_leaves_the_rest_of_that_node_alone(self, reply):
        world = World("a1", "a2", "a3")
        world.deploy("big", "a1 a1", cpu="1")
        for app, node in (("a", "a2"), ("b", "a2"), ("c", "a3"), ("d", "a3")):
            world.deploy(app, node, cpu="300m" if node == "a2" else "350m")
        simulation = first_refused(world, policy({HIGH: HIGH_CPU}, HOLDS), reply)
        assert (simulation.evicted, world.cluster.held) == (["c-0", "d-0"], set())

    def test_to_make_room(self, reply):
        world = World("a1", "a2")
        for node in ("a1", "a2"):
            world.deploy(f"on-{node}", node, cpu="1500m")
        world.pending("big", cpu="3")
        first_refused(world, policy({MAKE_ROOM: {}}, HOLDS), reply)
        assert world.pod("big-0").ready


def test_a_planner_that_starts_later_is_told_of_refused_pods():
    world = World("a1", "a2")
    world.deploy("web", "a1")
    world.taint("a1")
    simulation = first_refused(world, policy({TAINTS: {}}), REFUSED, 5)
    simulation.stores.clear()
    simulation.publish(PlansReset("another"))
    simulation.react()
    assert [list(each.refused) for store in simulation.stores for each in store.announcements] == [["default/web-0"]]
