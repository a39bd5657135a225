"""How far and how often the planner looks. `unseat plan` looks further, but begins with the same move."""

from tests.support import build, random_worlds
from tests.support.build import LOW, MAKE_ROOM, TAINTS, policy
from tests.support.world import World
from unseat.protocol.messages import Cause, Move
from unseat_planner.engine.engine import Engine
from unseat_planner.view.effort import ONE_OFF, SERVICE


def first_intents(rules, world, effort):
    """By cause, the first pod and its target if that is chosen."""
    engine = Engine(rules, world.cluster, effort=effort)
    engine.finish(world.now)
    firsts = {}
    for cause, plan in engine.plans.items():
        if first := next((each for each in plan.findings if each.verdict == "evict"), None):
            firsts[cause] = first.pod, first.target if first.steer else None
    return firsts, engine.plans


def test_each_scopes_first_intent_is_the_same_under_both_efforts():
    compared = 0
    for seed in range(120):
        world = random_worlds.random_world(seed, nodes=(4, 9), apps=(3, 4), replicas=(2, 8))
        random = world.random
        plugins = random_worlds.placement_plugins(random) | random_worlds.utilization_plugins(world) | {TAINTS: {}}
        if random.random() < 0.4:
            world.taint(random.choice(sorted(world.cluster.nodes)))
        if random.random() < 0.4:
            world.budget(random_worlds.APPS[0], unavailable=0)
        rules = policy(plugins, random_worlds.utilization_settings(world) | {"settle": "0s", "balanceSettle": "0s"})
        (served, plans), (planned, _) = (first_intents(rules, world, effort) for effort in (SERVICE, ONE_OFF))
        for cause in served.keys() | planned.keys():
            if cause.strategy == MAKE_ROOM and not rules.settings.steering:
                # A service gives each owner of Pending pods a scope, and `plan` has one for them all.
                assert cause in served or planned[cause] in served.values(), seed
                continue
            if cause in served:
                assert served[cause] == planned.get(cause), (seed, cause)
                compared += 1
            else:
                assert "queued" in {each.reason for each in plans[cause].findings}, (seed, cause)
    assert compared > 200


def searches_in_a_minute(beside_a_move):
    """Low has pods to move from 30 nodes, and each is too large for the only underused one."""
    world = World("spare", *(f"a{i}" for i in range(30)))
    for i in range(30):
        world.deploy(f"app{i}", f"a{i} a{(i + 1) % 30}", **build.sized(1500))
    world.deploy("small", "spare", **build.sized(600))
    moves = [Move(world.pod("app0-0"), "", Cause("", TAINTS, ""), "taint", "", world.now)] if beside_a_move else []
    engine, searches = Engine(policy({LOW: build.LOW_CPU}), world.cluster, moves), 0
    world.listeners.append(engine.observe)
    for second in range(60):
        world.change(world.cluster.nodes["spare"], labels={"second": str(second)})
        engine.reconcile(world.now + second)
        searches += len(engine.evaluated)
    assert not engine.has_intents
    return searches


def test_a_search_in_vain_is_repeated_less_often_while_other_moves_are_made():
    assert 1 < searches_in_a_minute(beside_a_move=True) < searches_in_a_minute(beside_a_move=False) / 2
