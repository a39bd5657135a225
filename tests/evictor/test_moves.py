"""What follows an eviction: replies, outcomes and back-offs."""

from itertools import pairwise
from unittest.mock import patch

import pytest

from tests.support.build import DUPLICATES, TAINTS, UNPACED, policy
from tests.support.simulation import DENIED, NO_REPLY, Simulation
from tests.support.world import World
from unseat.model import Condition
from unseat.protocol.messages import Cause
from unseat_evictor.moves.tracker import Tracker
from unseat_evictor.state.effects import Evict
from unseat_evictor.state.replies import interpret


def drain(replicas=2, settings=UNPACED):
    world = World("a1", "a2")
    world.deploy("web", ["a1"] * replicas)
    world.taint("a1")
    return world, Simulation(world, policy({TAINTS: {}}, settings))


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ((429, "Too many requests", [], "7"), ("throttled", 7, "all")),
        ((429, "still being processed", ["DisruptionBudget"], "10"), ("pdb-refused", 300, "budget")),
        ((403, "DisruptedPods map too big - too many evictions", [], ""), ("pdb-refused", 300, "budget")),
        ((500, 'Internal error occurred: failed calling webhook "x"', [], ""), ("refused", 300, "pod")),
        ((422, "ValidatingAdmissionPolicy denied request", [], ""), ("refused", 300, "pod")),
    ],
)
def test_replies_that_a_lab_cannot_provoke(reply, expected):
    rebuff = interpret(*reply)
    assert (rebuff.reason, rebuff.seconds, rebuff.extent) == expected


def test_a_refusal_by_the_budget_is_not_retried_until_the_budget_changes():
    world, simulation = drain()
    world.budget("web", unavailable=2)
    simulation.replies = [interpret(429, "", ["DisruptionBudget"], "")]

    assert (simulation.run(), simulation.attempts) == ([], ["web-0"])
    world.change(world.cluster.budgets["default/web"])
    assert simulation.run() == ["web-0", "web-1"]


def test_throttling_holds_everything_for_as_long_as_it_asks():
    world, simulation = drain()
    began, simulation.replies = world.now, [interpret(429, "", [], "7")]

    assert simulation.run() == ["web-0", "web-1"]
    assert simulation.times == [began + 7] * 2


def test_a_webhooks_denial_leaves_the_move_open_for_the_operator_to_finish():
    world, simulation = drain(settings={})
    simulation.replies = [DENIED]

    assert (simulation.run(170), simulation.attempts) == ([], ["web-0"])
    world.evict(world.pod("web-0").uid)
    assert simulation.run() == ["web-1"]
    assert simulation.said("moved") == [("web-0", "ready"), ("web-1", "ready")]


def test_an_unconfirmed_eviction_that_is_no_longer_wanted_is_dropped_and_is_not_futile():
    world, simulation = drain()
    simulation.lost = Evict
    simulation.react()
    simulation.lost = ()
    world.change(world.cluster.nodes["a1"], taints=())
    simulation.restart_evictor()

    assert simulation.run(900, step=5) == []
    assert (simulation.core.records.moves.rows, simulation.said("futile")) == ({}, [])


def test_pods_whose_evictions_keep_failing_give_way_to_others():
    world = World("a1", "a2")
    for app in "abcdef":
        world.deploy(app, "a1")
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.stuck = {f"{app}-0": NO_REPLY for app in "abcde"}

    assert simulation.run(200) == ["f-0"]
    assert simulation.attempts.count("a-0") == 3
    simulation.stuck = {}
    assert len(simulation.run(200)) == 6


def test_no_sibling_goes_while_a_lost_request_may_yet_arrive_even_if_its_retry_is_called_off():
    _, simulation = drain()
    simulation.replies = [NO_REPLY, interpret(422, "", [], "")]

    assert (list(simulation.run(35)), simulation.run(5)) == ([], ["web-1"])


def test_two_unconfirmed_siblings_are_both_tried_again():
    _, simulation = drain()
    simulation.lost = Evict
    simulation.react()
    assert len(simulation.stored["move"]) == 2
    simulation.lost = ()
    simulation.restart_evictor()

    assert simulation.run(5) == ["web-0", "web-1"]


def test_each_move_gets_its_own_replacement():
    world, simulation = drain(replicas=3)
    simulation.run()

    details = {each.detail for each in simulation.decisions if each.verdict == "moved"}
    assert details == {f"its replacement {pod.name} is ready on a2" for pod in world.pods("web")}
    assert len(details) == 3


@pytest.mark.parametrize("removed", [False, True])
def test_a_move_ends_when_its_workload_is_scaled_down_or_deleted(removed):
    world, simulation = drain(replicas=1)
    simulation.react()
    world.put(world.pods("web")[0], removed=True)
    world.put(world.change(world.cluster.owners["default/web"], replicas=0), removed)
    simulation.run(1)

    assert simulation.said("moved") == [("web-0", "not-replaced")]


def test_five_timeouts_in_a_row_set_the_brake_until_one_of_them_comes_good():
    world = World("a1", "a2")
    for app in "abcdef":
        world.deploy(app, "a1")
    world.taint("a1")
    world.kubelet.broken.update(world.cluster.owners)  # they start, so the node is not to blame, but never get ready
    simulation = Simulation(world, policy({TAINTS: {}}))

    assert len(simulation.run(1200, step=20)) == 5
    assert [reason for _, reason in simulation.said("futile")] == ["timeout"] * 5
    assert simulation.last_word("f-0").reason == "brake-stalled"
    world.kubelet.broken.clear()
    world.start(world.pods("a")[0].uid)
    assert simulation.run(1)[5:] == ["f-0"]


def surprised():
    """The scheduler packs, and the policy does not say so."""
    world = World("a1", "a2")
    world.scoring = "MostAllocated"
    world.deploy("web", "a1 a1 a1 a1", "Operator", cpu="500m")
    return world, Simulation(world, policy({DUPLICATES: {}}, UNPACED))


def test_a_futile_cause_backs_off_for_ever_longer_across_restarts():
    _, simulation = surprised()
    for _ in range(24):
        simulation.run(3600, step=20)
        simulation.restart_evictor()

    pauses = [(later - earlier) // 60 for earlier, later in pairwise(simulation.times)]
    assert pauses == [5, 10, 20, 40, 80, 160, 320, 360, 360]
    assert {(each.target, each.landed) for each in simulation.decisions if each.verdict == "futile"} == {("a2", "a1")}


def test_balancing_sees_one_move_land_and_then_makes_several():
    world = World("a1", "a2")
    world.deploy("web", ["a1"] * 6)
    world.start_seconds = 100
    simulation = Simulation(world, policy({DUPLICATES: {}}, UNPACED))

    simulation.react()
    assert simulation.evicted == ["web-0"]
    assert simulation.run(5) == ["web-0", "web-1", "web-2"]


def test_a_cause_that_is_cured_and_comes_back_three_times_backs_off():
    world = World("a1", "a2")
    world.deploy("web", "a1 a1")
    simulation = Simulation(world, policy({DUPLICATES: {}}))
    for _ in range(4):
        simulation.run(30)
        for pod in world.pods("web"):  # as when an autoscaler keeps undoing it
            world.change(pod, node="a1")

    assert len(simulation.evicted) == 3
    assert "came back 3 times" in simulation.decisions[-1].detail


def test_a_back_off_counts_as_cured_although_no_plan_or_move_follows_it():
    world = World("a1", "a2")
    simulation, cause = Simulation(world, policy({DUPLICATES: {}})), Cause("main", DUPLICATES, "gone")
    simulation.react()
    simulation.core.records.back_off(cause, world.now, "its plan was withdrawn")
    simulation.core.step(world.now)
    assert simulation.core.records.backoffs.rows[cause].cured


def test_steps_in_quick_succession_leave_open_moves_alone_until_the_cluster_changes():
    world, simulation = drain(replicas=1)
    simulation.react()
    simulation.react()
    (move,) = simulation.core.records.moves
    with patch.object(Tracker, "_advance", autospec=True, side_effect=Tracker._advance) as advance:
        simulation.core.step(world.now)
        assert advance.call_count == 0
        world.change(world.cluster.owners[move.pod.owner_uid], replicas=0)
        simulation.core.step(world.now)
        assert advance.call_count == 1


def test_a_move_ends_when_its_replacement_is_ready_although_that_has_lost_its_owner():
    world, simulation = drain(replicas=1)
    world.start_seconds = 10**6
    simulation.run(5)
    (replacement,) = world.pods("web")
    world.change(replacement, owner=None)  # as by `kubectl delete --cascade=orphan`
    simulation.run(2)
    world.start(replacement.uid)
    simulation.react()
    assert simulation.said("moved") == [("web-0", "ready")]


def test_only_pods_that_a_move_or_an_intent_may_depend_on_call_for_a_step():
    world = World("a1", "a2")
    world.deploy("web", "a1")
    (near,), (far,) = world.deploy("db", "a2"), world.deploy("api", "a2", namespace="other")
    simulation = Simulation(world, policy({TAINTS: {}}, UNPACED))

    def calls_for_a_step(pod):
        simulation.react()
        world.put(pod)
        return simulation.core.next_deadline <= world.now

    assert not calls_for_a_step(near)
    world.taint("a1")
    simulation.paused = True
    assert calls_for_a_step(far)
    simulation.paused = False
    assert (calls_for_a_step(near), calls_for_a_step(far), simulation.evicted) == (True, False, ["web-0"])


@pytest.mark.parametrize(
    ("message", "credited"),
    [
        ("Precondition failed: UID in precondition: a, UID in object meta: b", []),
        ("the UID in the precondition (a) does not match the UID in record (b)", []),
        ('Operation cannot be fulfilled on poddisruptionbudgets "web": please try again', [("web-0", "taint")]),
    ],
)
def test_a_conflict_over_the_uid_is_somebody_elses_deletion_and_any_other_may_be_ours(message, credited):
    world, simulation = drain(replicas=1)
    simulation.replies = [interpret(409, message, [], "")]
    simulation.before(Evict, lambda: world.evict("default/web-0"))
    simulation.run()
    assert (simulation.said("evict"), len(simulation.stored["eviction"])) == (credited, len(credited))


def test_a_move_does_not_take_the_replacement_of_one_that_has_closed_even_under_a_new_leader():
    world, simulation = drain()
    world.start_seconds = 10**6
    simulation.run(400, step=100)  # longer than the limits remember an eviction
    first, second = sorted(world.pods("web"), key=lambda pod: pod.name)
    world.start(first.uid)
    simulation.run(1)
    simulation.restart_evictor()
    world.put(second, removed=True)
    simulation.run(5)
    assert (len(simulation.said("moved")), len(simulation.stored["move"])) == (1, 1)


@pytest.mark.parametrize("marked_as_evicted", [False, True])
def test_a_pod_that_goes_after_a_lost_reply_is_our_eviction_only_if_it_shows_that(marked_as_evicted):
    world = World("a1", "a2")
    world.deploy("web", "a1 a2 a2")
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.replies = [NO_REPLY]
    simulation.react()
    if marked_as_evicted:
        world.change(world.pod("web-0"), conditions=(Condition("DisruptionTarget", "True", "EvictionByEvictionAPI"),))
    world.change(world.cluster.owners["default/web"], replicas=2)
    world.delete("default/web-0")
    simulation.run(1)
    (eviction,) = (each for each in simulation.decisions if each.verdict == "evict")
    assert (eviction.unconfirmed, "it is unknown" in eviction.detail) == (not marked_as_evicted,) * 2
