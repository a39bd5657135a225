"""How long a hold lasts, and how its plan is judged."""

import pytest
from msgspec.structs import replace

from tests.support import build
from tests.support.build import HIGH, HIGH_CPU, HOLDS, LOW, LOW_CPU, MAKE_ROOM, TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.model import HOLD_TAINT
from unseat_evictor.checks.checks import MOST_HOLDS
from unseat_evictor.state.effects import SetHolds
from unseat_lab import manifests


def packing(settings=None, **plugins):
    world = World("a1", "a2")
    world.deploy("big", "a1 a1", cpu="1")
    world.deploy("small", "a2 a2", cpu="300m")
    return world, Simulation(world, policy({HIGH: HIGH_CPU} | plugins, HOLDS | (settings or {})))


def run_until_first_eviction(simulation):
    while not simulation.evicted:
        simulation.world.tick(1)
        simulation.react()


def test_one_hold_lasts_for_the_whole_plan_and_outcomes_follow_its_end():
    world, simulation = packing()
    held_at_outcome = []
    simulation.run(each=lambda: held_at_outcome.append(bool(world.cluster.held and simulation.said("moved"))))
    assert simulation.holds == [("a2", True), ("a2", False)]
    assert (len(simulation.said("moved")), any(held_at_outcome)) == (2, False)


def test_nothing_is_evicted_unless_the_hold_shows_and_then_the_cause_backs_off():
    _, simulation = packing()
    simulation.lost = SetHolds
    assert simulation.run(60) == []
    assert "node a2 could not be held" in simulation.last_word("small-0").detail


def test_a_hold_is_no_violation_and_hides_no_other_taint():
    taints = [{"key": "unseat/hold", "value": "default", "effect": "NoSchedule"}]
    world = World("a2")
    world.node("a1", taints=taints)
    world.deploy("web", "a1")
    assert world.plan(policy({TAINTS: {}})) == {}
    node = build.decoded(manifests.node("a1", taints=taints + build.MAINTENANCE))
    assert (node.held_by, [each.key for each in node.taints]) == ("default", ["maintenance"])


def test_a_pod_that_tolerates_every_taint_is_predicted_to_return_in_spite_of_a_hold():
    world = World("a1", "a2")
    world.deploy("big", "a1 a1", cpu="1")
    world.deploy("small", "a2", cpu="300m", tolerations=[{"operator": "Exists"}])
    assert Simulation(world, policy({HIGH: HIGH_CPU}, HOLDS)).run() == []


@pytest.mark.parametrize(("value", "evicted"), [("default", []), ("", ["small-0"]), ("another", ["small-0"])])
def test_a_toleration_of_the_hold_counts_only_with_this_installations_name(value, evicted):
    world = World("a1", "a2")
    world.deploy("big", "a1 a1", cpu="1")
    world.deploy("small", "a2", cpu="300m", tolerations=[{"key": HOLD_TAINT.key, "value": value}])
    assert Simulation(world, policy({HIGH: HIGH_CPU}, HOLDS)).run() == evicted


def test_a_hold_expires_when_its_plan_makes_no_progress():
    world, simulation = packing({"moveTimeout": "100s"})
    run_until_first_eviction(simulation)
    world.budget("small", 0)
    simulation.run(90)
    assert world.cluster.held == {"a2"}
    simulation.run(20)
    assert (world.cluster.held, simulation.said("futile")) == (set(), [("small-0", "no-gain")])


def test_a_hold_expires_even_if_the_evictor_cannot_step():
    world, simulation = packing({"moveTimeout": "100s"})
    run_until_first_eviction(simulation)
    holds = simulation.last[SetHolds]
    assert (holds.wanted(world.now + 99), holds.wanted(world.now + 100)) == ({"a2"}, set())


def test_a_pause_lifts_the_hold_once_the_moving_pod_has_landed():
    world, simulation = packing()
    run_until_first_eviction(simulation)
    simulation.paused = True
    assert (len(simulation.run(10)), world.cluster.held, simulation.said("futile")) == (1, set(), [])


def test_a_hold_that_keeps_a_replacement_from_its_only_node_is_lifted():
    world, simulation = packing()
    run_until_first_eviction(simulation)
    world.taint("a1")
    simulation.run(30)
    assert world.per_node("small") == {"a2": 2}
    assert all(pod.ready for pod in world.pods("small"))


def test_a_successor_lifts_the_hold_and_then_finishes_the_plan():
    world, simulation = packing()
    run_until_first_eviction(simulation)
    world.tick(1)
    simulation.restart_evictor()
    simulation.run()
    assert simulation.holds == [("a2", True), ("a2", False)] * 2
    assert (world.per_node("small"), simulation.said("futile")) == ({"a1": 2}, [])


def test_few_nodes_are_held_at_a_time():
    world = World(*(f"a{i}" for i in range(16)))
    world.start_seconds = 30
    for index in range(8):
        world.deploy(f"app{index}", [f"a{index}"] * 4, cpu="1")
    simulation, most = Simulation(world, policy({LOW: LOW_CPU}, HOLDS | {"maxInFlight": 50})), []
    assert len(simulation.run(300, each=lambda: most.append(len(world.cluster.held)))) == 16
    assert max(most) == MOST_HOLDS


def test_room_that_the_pending_pod_does_not_take_is_futile():
    world = World("a1", "a2")
    world.deploy("web", "a1 a2", cpu="1500m")
    world.pending("big", cpu="3")
    simulation = Simulation(world, policy({MAKE_ROOM: {}}, HOLDS))
    run_until_first_eviction(simulation)
    big = world.pod("big-0")
    world.change(big, template=replace(big.template, resource_claims=True))
    simulation.run(60)
    (outcome,) = (each for each in simulation.decisions if each.verdict in ("moved", "futile"))
    assert outcome.detail.endswith("was made, but the pending pod was not placed")


def test_without_hold_nodes_no_node_is_held():
    world = World("a1", "a2")
    world.deploy("web", "a1 a1 a1 a1", cpu="1")
    simulation = Simulation(world, policy({LOW: LOW_CPU}))
    assert (len(simulation.run()), simulation.holds) == (2, [])


def test_low_lets_go_of_a_node_whose_other_pods_wait_for_a_budget():
    world = World("a1", "a2")
    world.deploy("free", "a1", cpu="200m")
    world.deploy("db", "a1 a1 a1", cpu="1")
    world.budget("db", 0)
    simulation = Simulation(world, policy({LOW: LOW_CPU}, HOLDS))
    assert (simulation.run(40), world.cluster.held, simulation.said("moved")) == (
        ["free-0"],
        set(),
        [("free-0", "ready")],
    )


def test_a_plan_that_is_withdrawn_under_its_hold_backs_off_and_does_not_set_the_hold_again():
    world, simulation = packing()
    simulation.react()
    world.change(world.pod("small-0"), node="a1")
    world.change(world.pod("small-1"), node="a1")
    simulation.run(5)
    (backoff,) = simulation.core.records.backoffs
    assert (simulation.holds, backoff.until > world.now) == ([("a2", True), ("a2", False)], True)
