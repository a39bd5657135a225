"""A give-back never costs a workload a good pod."""

import pytest
from msgspec.structs import replace

from tests.evictor.test_surge import DEPLOYMENT, ON, Watched, surging, tainted
from unseat.base.wellknown import EVICT, LOWEST_DELETION_COST
from unseat.model import Condition
from unseat_evictor.checks.giving_back import forecast_give_back
from unseat_evictor.state.effects import GiveBack

TIMEOUT = ON | {"moveTimeout": "30s"}


def surging_pair(settings=TIMEOUT):
    """web-0 is released for a budget's sake, and its replacement never starts by itself."""
    world = tainted("a1 a2", "a3")
    world.min_available("web", 2)
    world.start_seconds = 10_000
    simulation = Watched(world, settings=settings)
    simulation.run(3)
    assert list(world.cluster.released) == ["default/web-0"]
    return world, simulation


def replacement(world):
    (pod,) = (each for each in world.pods("web") if each.created > world.pod("web-0").created)
    return pod


def push_two_broken_images(world):
    """To make room for the second, the Deployment takes the unready replacement from the good ReplicaSet."""
    unready, owner = replacement(world), world.cluster.owners["default/web"]
    world.change(owner, replicas=owner.replicas - 1)
    world.delete(unready.uid)
    for revision in ("web-second", "web-third"):
        (pod,) = world.deploy(revision, "a2", workload="web")
        world.change(pod, ready=False, phase="Pending")


def fail_probe(world, name):
    world.change(world.pod(name), ready=False, conditions=(Condition("Ready", "False", since=world.now),))


def good_pods(world):
    return sorted(pod.name for pod in world.pods("web") if pod.ready)


@pytest.mark.parametrize("paused", [False, True])
def test_it_stays_when_a_rollout_has_scaled_its_replica_set_down_and_goes_when_that_is_repaired(paused):
    world, simulation = surging_pair()
    push_two_broken_images(world)
    simulation.paused = paused
    simulation.run(100)
    assert good_pods(world) == ["web-0", "web-1"]
    assert simulation.said("futile") == [] and simulation.said("wait").count(("web-0", "stays-released")) == 1
    assert "leave 1 of the 2 available pods" in simulation.last_word("web-0").detail

    world.start("default/web-third-0")
    simulation.run(5)
    assert (good_pods(world), world.cluster.released) == (["web-1", "web-third-0"], {})
    assert "its ReplicaSet deletes it" in simulation.last_word("web-0").detail


@pytest.mark.parametrize("seconds", [3, 3000])
def test_a_failed_probe_does_not_end_the_last_good_pod_of_a_stuck_rollout(seconds):
    world, simulation = surging(TIMEOUT)
    push_two_broken_images(world)
    simulation.run(60)
    fail_probe(world, "web-0")
    simulation.run(seconds, step=seconds / 3)
    assert world.pod("web-0").active and GiveBack not in simulation.last


def test_a_pod_that_was_failing_its_probe_when_it_was_released_counts_as_good():
    world = tainted()
    world.start_seconds = 10_000
    fail_probe(world, "web-0")
    simulation = Watched(world, settings=TIMEOUT)
    simulation.run(3)
    world.start("default/web-0")
    push_two_broken_images(world)
    simulation.run(60)
    assert good_pods(world) == ["web-0"]


def test_it_outlives_its_replica_set_until_the_workload_has_another_good_pod():
    world, simulation = surging(TIMEOUT)
    push_two_broken_images(world)
    world.put(world.cluster.owners["default/web"], removed=True)
    simulation.run(60)
    assert good_pods(world) == ["web-0"]
    world.start("default/web-third-0")
    simulation.run(5)
    assert good_pods(world) == ["web-third-0"]


def test_it_waits_for_the_controller_to_act_on_an_edit_of_the_deployment():
    world, simulation = surging()
    world.put(replace(DEPLOYMENT, stale=True))
    simulation.paused = True
    simulation.run(5)
    assert world.pod("web-0").released
    world.put(DEPLOYMENT)
    simulation.run(5)
    assert [pod.name for pod in world.pods("web")] == ["web-0"]


def test_a_rollout_that_comes_between_the_decision_and_the_patch_keeps_it_released():
    world, simulation = surging(TIMEOUT)
    simulation.lost = GiveBack
    simulation.run(35)
    push_two_broken_images(world)
    simulation.lost = ()
    simulation.run(60)
    assert good_pods(world) == ["web-0"] and simulation.last_word("web-0").reason == "stays-released"


@pytest.mark.parametrize("tempting", ["a lower deletion cost", "a crowded node"])
def test_of_ready_pods_the_replacement_goes_and_not_one_that_is_protected(tempting):
    world, simulation = surging_pair()
    if tempting == "a crowded node":
        world.change(world.pod("web-1"), node="a1")
    else:
        world.change(world.pod("web-0"), deletion_cost=-5)
    world.change(world.pod("web-0"), annotations={EVICT: "false"})
    world.start(replacement(world).uid)
    simulation.paused = True  # or web-1 would surge next
    simulation.run(5)
    assert (good_pods(world), world.cluster.released) == (["web-0", "web-1"], {})


def test_it_waits_while_a_sibling_that_fails_a_probe_would_be_deleted():
    world, simulation = surging_pair()
    simulation.paused = True
    fail_probe(world, "web-1")
    world.start(replacement(world).uid)
    simulation.run(5)
    assert len(world.pods("web")) == 3
    world.start("default/web-1")
    simulation.run(5)
    assert (good_pods(world), world.cluster.released) == (["web-0", "web-1"], {})


def test_a_pod_that_has_the_lowest_deletion_cost_already_is_the_one_that_is_judged():
    world, _ = surging_pair()
    world.start(replacement(world).uid)
    marked = world.change(world.pod("web-1"), deletion_cost=LOWEST_DELETION_COST)
    assert forecast_give_back(world.cluster, world.pod("web-0"), world.now).deletes == marked


def test_two_released_pods_of_one_workload_are_both_given_back():
    """A late patch, or a former leader, can release a second."""
    world, simulation = surging_pair()
    world.release("default/web-1", world.pod("web-0").released)
    simulation.paused = True
    simulation.run(10)
    assert (sorted(pod.name for pod in world.pods("web")), world.cluster.released) == (["web-0", "web-1"], {})


def test_both_pods_serve_for_the_overlap_even_past_the_timeout():
    world = tainted()
    world.start_seconds = 20
    simulation = Watched(world, settings=TIMEOUT | {"surgeOverlap": "25s"})
    assert simulation.run(44) == [] and len(good_pods(world)) == 2
    assert simulation.run(5) == ["web-0"]
