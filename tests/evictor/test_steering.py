"""Gates, nominations, and what the evictor learns from them."""

import pytest
from msgspec.structs import replace

from tests.support.build import HIGH, UNPACED, policy, spread
from tests.support.simulation import DENIED, Simulation
from tests.support.world import World
from unseat.base.wellknown import STEERING_LABEL
from unseat_evictor.state.effects import CheckSteering, Evict, EvictGated, SteeringChecked, Store, Ungate, Ungated

PACK = {HIGH: {"thresholds": {"cpu": 30}}}


def packing(settings=None, kind="ReplicaSet", replicas=2, **spec):
    """`small` should join `big` on a1, and a spreading scheduler would send it to the empty a3."""
    world = World("a1", "a2", "a3")
    world.deploy("big", "a1 a1", cpu="1")
    world.deploy("small", ["a2"] * replicas, kind, cpu="200m", **spec)
    return world, Simulation(world, policy(PACK, {"steering": True} | (settings or {})))


def marked(world):
    pods = world.cluster.pods.values()
    return [pod.name for pod in pods if pod.gated or pod.nominated or STEERING_LABEL in pod.labels]


@pytest.mark.parametrize("kind", ["ReplicaSet", "StatefulSet", "Operator"])
def test_replacements_land_on_their_target_and_keep_no_mark(kind):
    world, simulation = packing(kind=kind)
    world.stop_seconds = 20  # longer than the webhook remembers a move that is not announced again
    assert len(simulation.run(120)) == 2
    assert (world.per_node("small"), marked(world), simulation.core.status().steering) == ({"a1": 2}, [], "works")
    assert {(e.steered, e.group, e.landed) for e in simulation.decisions if e.verdict == "moved"} == {
        (True, "a2", "a1")
    }


def test_one_move_shows_that_steering_works_and_then_they_run_side_by_side():
    world, simulation = packing({"maxUnavailablePerWorkload": "100%"}, replicas=4)
    simulation.react()
    assert len(simulation.evicted) == 1
    world.tick(0.1)
    simulation.react()
    assert len(simulation.evicted) == 4
    simulation.run(10)
    assert (world.per_node("small"), len(simulation.said("moved"))) == ({"a1": 4}, 4)


@pytest.mark.parametrize("moment", ["before the webhook knows", "just before the eviction"])
def test_a_pod_from_a_scale_up_is_not_taken_for_the_replacement(moment):
    world, simulation = packing(replicas=1)

    def scale_up():
        admit = world.admit
        world.admit = admit if moment == "just before the eviction" else lambda pod: pod
        world.change(world.cluster.owners["default/small"], replicas=2)
        world.controllers.create_like(world.pod("small-0"), "small-extra")
        world.admit = admit

    simulation.before(Evict, scale_up)
    simulation.run(4)
    first = next(each for each in simulation.decisions if each.verdict in ("moved", "futile"))
    assert (first.verdict, first.landed, simulation.core.status().steering_failed) == ("moved", "a1", False)
    assert (marked(world), len(world.pods("small"))) == ([], 2)


def test_without_its_webhook_one_move_shows_it_and_one_tries_again_after_a_back_off():
    world, simulation = packing()
    admit, world.admit = world.admit, lambda pod: pod
    assert len(simulation.run(290, step=2)) == 1
    assert "the webhook did not gate default/small-" in simulation.core.status().steering
    world.admit = admit
    simulation.run(100, step=2)
    assert (len(simulation.evicted), simulation.core.status().steering) == (2, "works")


def intercept(simulation, kind, handle):
    """`handle` gets each effect of that kind, and returns the one to carry out instead, if any."""
    carry_out = simulation.carry_out

    def instead(effect):
        if effect := handle(effect) if isinstance(effect, kind) else effect:
            carry_out(effect)

    simulation.carry_out = instead


def several(count, **spec):
    """Workloads of one pod, each on its own node, that should all join `big`."""
    world = World("a1", "b9", *(f"b{i}" for i in range(count)))
    world.deploy("big", "a1 a1", cpu="1")
    for i in range(count):
        world.deploy(f"w{i}", f"b{i}", cpu="200m", **spec)
    return world, Simulation(world, policy(PACK, {"steering": True, "lastPod": "evict"}))


def test_a_miss_backs_off_its_own_workload_and_packing_goes_on():
    world, simulation = several(3)
    intercept(simulation, Ungate, lambda e: Ungate(e.pod, "b9") if e.pod.name.startswith("w0") else e)
    simulation.run(30)
    assert [world.per_node(app) for app in ("w0", "w1", "w2")] == [{"b9": 1}, {"a1": 1}, {"a1": 1}]
    status = simulation.core.status()
    assert status.steering.startswith("works, but does not work for default/Deployment/w0: default/w0-")
    assert (status.steering_failed, list(simulation.engine.feedback.unsteered)) == (False, ["default/w0"])


def test_misses_of_three_workloads_turn_steering_off_for_their_scheduler_alone():
    _, simulation = several(5, schedulerName="deaf")
    intercept(simulation, Ungate, lambda effect: Ungate(effect.pod, "b9"))
    assert len(simulation.run(60)) == 3
    assert simulation.core.status().steering.startswith("does not work for deaf: default/w")
    assert "deaf" in simulation.engine.feedback.unsteered and "" not in simulation.engine.feedback.unsteered


def test_a_failed_dry_run_costs_no_eviction_and_holds_up_no_other_workload():
    _, simulation = several(5)

    def refuse(effect):
        if effect.pod.name == "w4-0":
            return effect
        return simulation._handle(SteeringChecked(effect.pod.uid, "no gates here"))

    intercept(simulation, CheckSteering, refuse)
    assert simulation.run(30) == ["w4-0"]
    assert "w0: no gates here" in simulation.core.status().steering


def test_the_webhook_stops_gating_when_admission_refuses_gated_pods():
    world, simulation = packing(replicas=1)
    world.controllers.pod_deleted = lambda _: None  # the test plays the ReplicaSet
    old = world.pod("small-0")
    simulation.react()
    answers = []
    for _ in range(4):
        answers.append(world.admit(replace(old, node="")).gated)
        simulation.run(1)
    assert (simulation.evicted, answers) == (["small-0"], [True, True, False, False])


def test_a_gate_is_found_without_its_label():
    world, simulation = packing()
    admit = world.admit
    world.admit = lambda pod: replace(admit(pod), labels=pod.labels)
    simulation.run(10)
    assert (world.per_node("small"), marked(world)) == ({"a1": 2}, [])


def test_a_pod_whose_gate_cannot_be_removed_is_replaced_by_one_without():
    world, simulation = packing(replicas=1)
    intercept(simulation, Ungate, lambda e: simulation._handle(Ungated(e.pod.uid, "immutable", refused=True)))
    simulation.run(10)
    assert EvictGated in simulation.last
    assert ([pod.ready for pod in world.pods("small")], marked(world)) == ([True], [])


def test_a_nomination_is_sent_once_however_late_the_watch_is():
    _, simulation = packing(replicas=1)
    sent = []
    intercept(simulation, Ungate, lambda e: sent.append(e.node) or simulation._handle(Ungated(e.pod.uid)))
    simulation.run(3)
    assert sent == ["a1", None, None, None]


def test_the_nomination_of_a_pod_that_fits_nowhere_is_withdrawn():
    world, simulation = packing(replicas=1, preemptionPolicy="Never")
    simulation.before(Ungate, lambda: [world.taint(name) for name in ("a1", "a2", "a3")])
    simulation.run(3)
    (pod,) = world.pods("small")
    assert (simulation.last[Ungate].node, pod.unschedulable, pod.nominated) == ("a1", True, "")


@pytest.mark.parametrize("still_gated", [False, True])
def test_a_new_leader_withdraws_a_nomination_that_the_last_did_not_live_to_record(still_gated):
    world, simulation = packing(replicas=1, preemptionPolicy="Never")
    simulation.before(Evict, lambda: setattr(simulation, "lost", (Store, Ungate)))
    simulation.react()
    (pod,) = world.pods("small")
    for name in world.cluster.nodes:
        world.taint(name)
    world.change(pod, nominated="a1", gated=still_gated, steering_gate=still_gated, labels={"app": "small"})
    simulation.lost = ()
    simulation.restart_evictor()
    simulation.run(3)
    assert marked(world) == []


def queue_behind_another_gate(world, simulation, app):
    def ungate(effect):
        simulation._ungate(world.cluster.pods[effect.pod.uid], effect.node)
        world.change(world.cluster.pods[effect.pod.uid], gated=effect.pod.name.startswith(app))

    intercept(simulation, Ungate, ungate)


def test_a_first_move_behind_another_controllers_gate_holds_up_no_other_and_loses_its_nomination_in_the_end():
    world, simulation = several(3)
    queue_behind_another_gate(world, simulation, "w0")
    assert simulation.run(10) == ["w0-0", "w1-0", "w2-0"]
    assert [pod.nominated for pod in world.pods("w0")] == ["a1"]
    simulation.run(600, step=10)
    assert [pod.nominated for pod in world.pods("w0")] == [""]
    assert "another controller's scheduling gate" in simulation.last_word("w0-0").detail
    assert not any(each.until for each in simulation.core.records.backoffs)


def test_pods_under_one_hard_spread_land_one_after_another():
    """a2's pod can only go to zone b, which the skew forbids while c2's pod has gone and is not yet replaced."""
    world = World("a1", "a2", "b1", "b9", "c1", "c2")
    world.deploy("web", "a1 a2 b1 c2", topologySpreadConstraints=[spread("web")])
    world.deploy("full", "a1", cpu="3900m")
    world.deploy("big", "b1 c1", cpu="2")
    simulation = Simulation(world, policy(PACK, {"steering": True} | UNPACED))
    simulation.core._context.steering.proven.add("default-scheduler")
    assert len(simulation.run(10)) == 2
    assert world.per_node("web") == {"a1": 1, "b1": 2, "c1": 1}


def test_a_scale_up_does_not_take_the_place_that_a_hard_spread_leaves():
    world = World("a1", "a2", "a3", "b1")
    world.deploy("big", "a1 a1 b1 b1", cpu="1")
    world.deploy("web", "a2 b1", cpu="200m", topologySpreadConstraints=[spread("web")])
    simulation = Simulation(world, policy(PACK, {"steering": True}))

    def scale_up():
        world.change(world.cluster.owners["default/web"], replicas=3)
        world.controllers.create_like(world.pod("web-1"), "a-first-in-the-queue")

    simulation.before(Ungate, scale_up)
    simulation.run(5)
    first = next(each for each in simulation.decisions if each.verdict in ("moved", "futile"))
    assert (first.verdict, first.landed, marked(world), len(world.pods("web"))) == ("moved", "a1", [], 3)


def test_a_lost_target_is_planned_anew_once_and_then_backs_off_its_workload():
    world, simulation = packing({"moveCooldown": "0s"}, replicas=1)
    crowd = []

    def fill(effect):
        crowd.extend(world.deploy("late", "a1", cpu="1900m"))
        return effect

    intercept(simulation, Evict, fill)
    for _ in range(30):
        simulation.run(1)
        while crowd:
            world.put(crowd.pop(), removed=True)
    assert [reason for _, reason in simulation.said("futile")] == ["no-gain"] * 2
    assert list(simulation.engine.feedback.unsteered) == ["default/small"]
    assert not any(each.until for each in simulation.core.records.backoffs)


def test_a_target_that_has_filled_up_meanwhile_is_not_nominated_and_is_no_failure():
    world, simulation = packing(replicas=1)
    simulation.before(Evict, lambda: world.deploy("late", "a1", cpu="1900m"))
    simulation.run(4)
    assert (simulation.last[Ungate].node, marked(world), simulation.core.status().steering_failed) == (None, [], False)


def test_a_gate_without_a_move_is_removed_at_once_and_another_installations_is_not():
    world, simulation = packing({"paused": True})
    pod = world.pod("big-0")
    for name in ("default", "another"):
        world.controllers.create_like(pod, name, gated=True, labels=pod.labels | {STEERING_LABEL: name})
    simulation.react()
    assert marked(world) == ["another"]


def test_a_gate_that_could_not_be_removed_is_tried_again_and_shows_in_the_status():
    world, simulation = packing(replicas=1)
    simulation.lost = Ungate
    simulation.run(30)
    assert simulation.core.status().oldest_gate == 30
    simulation.lost = ()
    simulation.restart_evictor()
    simulation.run(5)
    assert (world.per_node("small"), marked(world)) == ({"a1": 1}, [])


def test_a_pod_that_its_operator_restarts_after_a_denial_is_not_gated_and_is_no_failure():
    world, simulation = packing(replicas=1)
    simulation.replies = [DENIED]
    simulation.run(10)
    world.evict("default/small-0")
    assert marked(world) == []
    simulation.run(10)
    assert not simulation.core.status().steering_failed


@pytest.mark.parametrize(("forbidden", "subject"), [(False, "default/Deployment/small"), (True, "any scheduler")])
def test_a_nomination_that_fails_turns_steering_off(forbidden, subject):
    _, simulation = packing()

    def refuse(effect):
        if effect.node:
            simulation._handle(Ungated(effect.pod.uid, "denied", forbidden))
        return Ungate(effect.pod, None)

    intercept(simulation, Ungate, refuse)
    assert len(simulation.run(60)) == 1
    assert simulation.core.status().steering.startswith(f"does not work for {subject}: denied")
