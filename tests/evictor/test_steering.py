"""Gates, nominations, and what the evictor learns from them."""

import pytest

from tests.support.build import HIGH, policy
from tests.support.simulation import DENIED, Simulation
from tests.support.world import World
from unseat.wellknown import STEERING_LABEL
from unseat_evictor.state.effects import Evict, Ungate, Ungated

PACK = {HIGH: {"thresholds": {"cpu": 30}}}


def packing(settings=None, kind="ReplicaSet", replicas=2, **spec):
    """`small` should join `big` on a1, and a spreading scheduler would send it to the empty a3."""
    world = World("a1", "a2", "a3")
    world.deploy("big", "a1 a1", cpu="1")
    world.deploy("small", ["a2"] * replicas, kind, cpu="200m", **spec)
    return world, Simulation(world, policy(PACK, {"steering": True} | (settings or {})))


def marked(world):
    return [pod.name for pod in world.cluster.pods.values() if pod.gated or STEERING_LABEL in pod.labels]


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


def test_a_scheduler_that_ignores_nominations_loses_steering_alone():
    world, simulation = packing(schedulerName="deaf")
    world.deploy("other", "a3", cpu="1100m")
    carry_out = simulation.carry_out
    simulation.carry_out = lambda e: carry_out(
        Ungate(e.pod, "a3") if isinstance(e, Ungate) and "small" in e.pod.name else e
    )
    simulation.run(10)
    assert simulation.core.status().steering.startswith("does not work for deaf: default/small-")
    assert list(simulation.engine.unsteered) == ["deaf"]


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


def test_a_nomination_that_keeps_failing_turns_steering_off():
    _, simulation = packing()
    carry_out = simulation.carry_out

    def refuse(effect):
        if isinstance(effect, Ungate) and effect.node:
            simulation._handle(Ungated(effect.pod.uid, "denied by a policy"))
            effect = Ungate(effect.pod, None)
        carry_out(effect)

    simulation.carry_out = refuse
    assert len(simulation.run(60)) == 1
    assert simulation.core.status().steering.startswith("does not work for any scheduler: denied by a policy")
