"""`moveCooldown`: who waits for it, who does not, and that it outlasts restarts."""

import pytest
from msgspec.structs import replace

from tests.support.build import HIGH, HIGH_CPU, HOLDS, LOW, LOW_CPU, TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.protocol.messages import encode
from unseat_evictor.core import journal
from unseat_planner.engine.engine import Engine
from unseat_planner.engine.shard_worker import ShardWorker

WISHES = {HIGH: HIGH_CPU, LOW: LOW_CPU, "ConsolidateNodes": {}}


def drained(strategy=HIGH, settings=None):
    """A drain has placed the pod of `web` on a2. Then a3 has opened, where the strategy would rather have it."""
    world = World("a1", "a2", "a3")
    world.deploy("web", "a1", cpu="500m")
    world.deploy("bare", "a2" if strategy == LOW else "a3", kind=None, cpu="1800m")
    world.taint("a1")
    world.taint("a3")
    plugins = {TAINTS: {}, strategy: WISHES[strategy]}
    simulation = Simulation(world, policy(plugins, HOLDS | (settings or {})), window=60)
    assert simulation.run(20) == ["web-0"] and world.per_node("web") == {"a2": 1}
    world.change(world.cluster.nodes["a3"], taints=())
    return world, simulation


def restart_planner(simulation):
    simulation.engine = Engine(simulation.config.policy, simulation.world.cluster)
    simulation._planner = ShardWorker("planner", "simulation", simulation.engine)


def verdicts(simulation, uid):
    findings = (each for plan in simulation.engine.plans.values() for each in plan.findings)
    return [(each.verdict, each.reason) for each in findings if each.uid == uid]


@pytest.mark.parametrize("strategy", WISHES)
def test_a_wish_of_the_cluster_waits_for_a_pod_that_a_drain_has_placed(strategy):
    world, simulation = drained(strategy)
    (placed,) = world.pods("web")
    assert simulation.run(840, 60) == ["web-0"]
    assert verdicts(simulation, placed.uid) == [("wait", "move-cooldown")]
    assert simulation.core.status().waiting == {"move-cooldown": 1}
    assert simulation.run(60, 5) == ["web-0", placed.name]
    assert simulation.times[1] >= placed.created + 900


def test_zero_turns_it_off():
    world, simulation = drained(settings={"moveCooldown": "0s"})
    assert len(simulation.run(20)) == 2 and world.per_node("web") == {"a3": 1}


def test_a_drain_does_not_wait():
    world, simulation = drained()
    world.taint("a2")
    assert len(simulation.run(20)) == 2 and world.per_node("web") == {"a3": 1}


def test_a_new_pod_that_unseat_has_not_placed_does_not_wait():
    world, simulation = drained()
    world.delete(world.pods("web")[0].uid)
    world.taint("a3")
    simulation.run(20)
    world.change(world.cluster.nodes["a3"], taints=())
    assert len(simulation.run(20)) == 2


@pytest.mark.parametrize("lost", ["planner", "evictor", "planner evictor", "records planner"])
def test_it_outlasts_restarts(lost):
    world, simulation = drained()
    (placed,) = world.pods("web")
    simulation.run(300, 60)  # past the window of the limits, for which evictions are recorded anyway
    if "records" in lost:
        simulation.stored.clear()
        simulation.core.connect(world.cluster, "simulation", simulation._position, "again")
    if "planner" in lost:
        restart_planner(simulation)
    if "evictor" in lost:
        simulation.restart_evictor()
    assert simulation.run(500, 50) == ["web-0"]
    assert verdicts(simulation, placed.uid) == [("wait", "move-cooldown")]
    assert simulation.run(100, 5) == ["web-0", placed.name]


def test_the_evictor_refuses_a_planner_that_does_not_know():
    world, simulation = drained()
    (placed,) = world.pods("web")
    restart_planner(simulation)
    simulation.engine.feedback.add_placed = lambda _: None
    assert simulation.run(60, 5) == ["web-0"]
    assert verdicts(simulation, placed.uid) == [("evict", "underused")]
    assert simulation.last_word(placed.name).reason == "move-cooldown"


def test_the_record_goes_when_the_cooldown_ends():
    _, simulation = drained(settings={"moveCooldown": "5m"})
    simulation.paused = True
    simulation.run(240, 60)
    assert len(simulation.stored["eviction"]) == 1
    simulation.run(120, 60)
    assert simulation.stored["eviction"] == {}


def test_many_placed_pods_are_announced_in_parts(monkeypatch):
    world = World("a1", "a2")
    for app in "abcde":
        world.deploy(app, "a1")
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}}))
    assert len(simulation.run(30)) == 5
    monkeypatch.setattr(journal, "_MOST_PLACED", 2)
    simulation.stores.clear()
    restart_planner(simulation)
    simulation.react()
    parts = [each.placed for store in simulation.stores for each in store.announcements]
    assert list(map(len, parts)) == [2, 2, 1]
    assert set(sum(parts, ())) == {pod.uid for pod in world.cluster.on_node["a2"]}


@pytest.mark.parametrize("cooldown", [300, 1800])
def test_a_node_that_packing_has_filled_says_that_it_waits_and_is_then_emptied(cooldown):
    world = World("a1", "a2")
    world.deploy("one", "a1", cpu="200m")
    world.deploy("two", "a2", cpu="400m")
    simulation = Simulation(world, policy({HIGH: HIGH_CPU}, HOLDS | {"moveCooldown": f"{cooldown}s"}))
    assert simulation.run(20) == ["one-0"]
    world.remove_node("a1")
    world.node("a3")
    world.deploy("bare", "a3", kind=None, cpu="2")
    assert simulation.run(cooldown - 60, 60) == ["one-0"]
    (finding,) = (each for plan in simulation.engine.plans.values() for each in plan.findings)
    assert (finding.node, finding.verdict, finding.reason) == ("a2", "wait", "move-cooldown")
    assert len(simulation.run(90, 5)) == 3 and not world.cluster.on_node["a2"]


def test_low_takes_another_pod_and_does_not_hold_the_node_for_the_one_that_waits():
    world, simulation = drained(LOW)
    world.deploy("other", "a2", cpu="100m")
    assert simulation.run(20) == ["web-0", "other-0"]
    assert verdicts(simulation, world.pods("web")[0].uid) == [("wait", "move-cooldown")]
    assert not world.cluster.held and not simulation.core.records.groups.rows


def test_a_move_whose_closing_was_stored_only_in_part_still_finds_its_replacement():
    world = World("a1", "a2")
    (old,) = world.deploy("web", "a1")
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}}))
    simulation.react()
    (name,), (move,) = simulation.stored["move"], simulation.core.records.moves
    simulation.run(20)
    assert simulation.core.records.evictions.rows[old.uid].replacement
    simulation.stored["move"][name] = encode(replace(move, replacement="", landed=""))
    simulation.restart_evictor()
    simulation.run(5)
    assert simulation.said("moved") == [("web-0", "ready")] * 2
