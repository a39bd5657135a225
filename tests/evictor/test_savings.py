"""The records of the nodes that packing empties, what they count as saved, and the minimums that they show."""

import pytest
from msgspec.structs import replace

from tests.support.build import HIGH, HIGH_CPU, PACKING, TAINTS, policy, sized
from tests.support.simulation import DENIED, Simulation
from tests.support.world import World
from unseat.base.wellknown import PRICE, SCALE_DOWN_CANDIDATE
from unseat.model import NodeGroup, Taint
from unseat.protocol.messages import PlansReset
from unseat.protocol.status import ClusterCost
from unseat_evictor.moves import emptied_nodes
from unseat_evictor.state.savings import sum_up
from unseat_sim.run.what_if import cordoned

KEY = "eks.amazonaws.com/nodegroup"
POOL, HOUR = f"{KEY}=general", 3600


def add_node(world, name, pool="general", price="2"):
    world.node(name, labels={KEY: pool} | ({PRICE: price} if price else {}))


def packed(settings=None, price="2"):
    """Of four nodes, a3 and a4 have just been emptied, by three evictions."""
    world = World()
    world.scoring = "MostAllocated"
    for name in ("a1", "a2", "a3", "a4"):
        add_node(world, name, price=price)
    world.deploy("agent", "a1 a2 a3 a4", "DaemonSet", **sized(10))
    world.deploy("big", "a1 a1 a2 a2", **sized(1000))
    for app, node in (("cron", "a3"), ("mail", "a3"), ("chat", "a4")):
        world.deploy(app, node, **sized(300))
    simulation = Simulation(world, policy({HIGH: HIGH_CPU}, PACKING | (settings or {})))
    assert len(simulation.run(120, 5)) == 3
    return world, simulation


def wait(simulation, seconds):
    simulation.run(seconds, min(seconds, 600))


def savings(simulation):
    return simulation.core.status().savings


def learned(simulation):
    return simulation.core.status().learned_minimums


def test_a_node_saves_its_price_from_its_removal():
    world, simulation = packed()
    assert {each.node: (each.pool, each.evictions) for each in simulation.core.records.emptied} == {
        "a3": (POOL, 2),
        "a4": (POOL, 1),
    }
    before = savings(simulation)
    assert (before.emptied, before.evictions, before.waiting, before.freed, before.saved) == (2, 3, 2, 0, 0)
    world.remove_node("a3")
    wait(simulation, 2 * HOUR)
    after = savings(simulation)
    assert (after.waiting, after.removed, after.freed, after.per_hour, after.saved) == (1, 1, 1, 2, 4)
    assert (after.estimated, simulation.core.status().cost) == (False, ClusterCost(3, 6, "USD", False))


def test_a_price_from_the_rates_is_marked():
    world, simulation = packed(price=None)
    world.remove_node("a3")
    simulation.react()
    assert savings(simulation).estimated and simulation.core.status().cost.estimated


def test_a_node_that_is_used_again_saves_nothing_when_it_goes():
    world, simulation = packed()
    world.deploy("bare", "a3", kind=None)
    simulation.react()
    world.remove_node("a3")
    wait(simulation, HOUR)
    assert (savings(simulation).reused, savings(simulation).removed, savings(simulation).saved) == (1, 0, 0)


def test_each_node_that_the_pool_regains_ends_one_saving():
    world, simulation = packed()
    world.remove_node("a3")
    world.remove_node("a4")
    freed = []
    for name, pool in (("b1", "other"), ("a3", "general"), ("a6", "general"), ("a7", "general")):
        wait(simulation, HOUR)
        add_node(world, name, pool)
        simulation.react()
        freed.append(savings(simulation).freed)
    assert (freed, savings(simulation).saved) == ([2, 1, 0, 0], 2 * 2 + 3 * 2)


def test_replacing_a_lost_node_ends_no_saving():
    world, simulation = packed()
    add_node(world, "a5")
    world.remove_node("a3")
    world.remove_node("a4")
    simulation.react()
    world.remove_node("a5")
    simulation.react()
    add_node(world, "a6")
    simulation.react()
    assert savings(simulation).freed == 1


def test_a_node_that_is_added_for_a_cordoned_one_ends_no_saving_unless_that_stays():
    world, simulation = packed()
    world.remove_node("a3")
    world.put(cordoned(uncordoned := world.cluster.nodes["a1"]))
    add_node(world, "a5")
    simulation.react()
    assert savings(simulation).freed == 1
    world.put(uncordoned)
    simulation.react()
    assert savings(simulation).freed == 0


def test_nothing_is_saved_if_the_pool_grew_before_the_removal():
    world, simulation = packed()
    add_node(world, "a5")
    simulation.react()
    world.remove_node("a3")
    wait(simulation, HOUR)
    assert (savings(simulation).removed, savings(simulation).freed, savings(simulation).saved) == (1, 0, 0)


def test_new_leaders_count_nothing_twice_and_catch_up():
    world, simulation = packed()
    world.remove_node("a3")
    simulation.restart_evictor()
    wait(simulation, HOUR)
    simulation.restart_evictor()
    wait(simulation, HOUR)
    assert (savings(simulation).evictions, savings(simulation).removed, savings(simulation).saved) == (3, 1, 4)

    add_node(world, "a5")
    world.change(world.cluster.nodes["a5"], created=world.now + HOUR)
    world.tick(10 * HOUR)  # with no evictor
    simulation.restart_evictor()
    simulation.react()
    assert (savings(simulation).freed, savings(simulation).saved) == (0, 6)


def test_a_span_has_only_its_part_and_ended_records_expire():
    world, simulation = packed()
    world.remove_node("a3")
    removed = world.now
    wait(simulation, 3 * HOUR)
    add_node(world, "a5")
    simulation.react()
    part = sum_up(list(simulation.core.records.emptied), "USD", removed + HOUR, removed + 2 * HOUR)
    assert (part.emptied, part.removed, part.freed, part.saved) == (0, 0, 1, 2)
    simulation.run(36 * 86400, 18 * 86400)
    assert [each.node for each in simulation.core.records.emptied] == ["a4"]


def test_a_node_that_was_left_with_pods_is_forgotten():
    world, simulation = packed()
    world.deploy("late", "a4", **sized(300))
    world.deploy("slow", "a4", **sized(200))
    simulation.stuck["slow-0"] = DENIED
    simulation.run(600, 10)
    assert simulation.evicted[3:] == ["late-0"]
    assert len(simulation.core.records.emptied.rows) == 3
    wait(simulation, 2 * HOUR)
    assert len(simulation.core.records.emptied.rows) == 2


def test_a_drain_is_not_packing():
    world = World("a1", "a2")
    world.deploy("web", "a1")
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}}))
    assert (simulation.run(5), simulation.core.records.emptied.rows, savings(simulation)) == (["web-0"], {}, None)


def test_a_change_of_a_pod_looks_at_its_own_node_only(monkeypatch):
    world, simulation = packed()
    looked, followed = [], emptied_nodes._followed
    monkeypatch.setattr(emptied_nodes, "_followed", lambda *given: looked.append(given[1].node) or followed(*given))
    monkeypatch.setattr(emptied_nodes, "follow_minimum", lambda *_: looked.append("the pool"))
    for node in ("a1", "a3"):
        world.deploy(f"bare-{node}", node, kind=None)
        simulation.react()
    assert looked == ["a3"]


def test_a_node_that_stays_for_half_an_hour_shows_the_minimum_to_every_planner():
    _, simulation = packed()
    wait(simulation, 1200)
    simulation.restart_evictor()
    simulation.run(420, 60)
    assert learned(simulation) == {}
    simulation.run(180, 60)
    assert learned(simulation) == {POOL: 4}
    for start in (simulation.restart_evictor, lambda: simulation.publish(PlansReset("planner"))):
        simulation.stores.clear()
        start()
        simulation.react()
        announced = [each.learned_minimums for store in simulation.stores for each in store.announcements]
        assert announced and all(each == {POOL: 4} for each in announced)


@pytest.mark.parametrize("why", ["policy", "autoscaler", "marked", "draining", "reused", "terminating"])
def test_no_minimum_is_learned_if_it_is_known_or_the_node_stays_for_another_reason(why):
    world, simulation = packed({"pools": [{"nodeSelector": POOL, "minNodes": 1}]} if why == "policy" else None)
    if why == "autoscaler":
        world.put(NodeGroup("general", "general", min_nodes=1))
    for name in ("a3", "a4"):
        if why == "marked":
            world.taint(name, Taint(SCALE_DOWN_CANDIDATE, "PreferNoSchedule"))
        elif why == "draining":
            world.taint(name, Taint("karpenter.sh/disrupted", "NoSchedule"))
        elif why == "reused":
            world.deploy(f"bare-{name}", name, kind=None)
        elif why == "terminating":
            world.put(replace(world.pod("big-0"), uid=name, name=name, owner=None, node=name, terminating=True))
    wait(simulation, HOUR)
    assert learned(simulation) == {}


def test_a_slow_autoscaler_shows_no_minimum_and_one_that_returns_disproves_it():
    world, simulation = packed()
    wait(simulation, 1200)
    world.remove_node("a3")
    wait(simulation, 1200)
    assert learned(simulation) == {}
    wait(simulation, 1200)
    assert learned(simulation) == {POOL: 3}
    world.remove_node("a4")
    simulation.react()
    assert learned(simulation) == {}


def test_a_minimum_falls_by_one_node_every_six_hours():
    _, simulation = packed()
    wait(simulation, HOUR)
    seen = []
    for _ in range(5):
        seen.append(learned(simulation).get(POOL))
        simulation.run(6 * HOUR, HOUR)
    assert seen == [4, 3, 2, 1, None]
