import random
from itertools import combinations

import pytest

from tests.support import build
from tests.support.build import ANTI_AFFINITY, policy, repels
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import ZONE
from unseat.model import Namespace
from unseat_planner.strategies.vertex_cover import cheapest_cover

LOCAL = {"volumes": [{"name": "scratch", "emptyDir": {}}]}


def verdicts(world, args=None, **evictor):
    plan = world.plan(policy({ANTI_AFFINITY: args or {}, "DefaultEvictor": evictor}, build.UNPACED))
    return {name: each.verdict for name, each in plan.items()}


def test_all_but_one_of_a_self_repelling_group_leave_a_zone():
    world = World("a1", "a2", "a3", "b1", "c1")
    world.deploy("db", "a1 a2 a3", affinity=repels("db", ZONE))

    assert len(Simulation(world, policy({ANTI_AFFINITY: {}})).run()) == 2
    assert world.per_zone("db") == {"a": 1, "b": 1, "c": 1}


@pytest.mark.parametrize("bearer", ["hub", "web"])
def test_one_goes_rather_than_three_whichever_bears_the_term(bearer):
    world = World("a1", "a2", "b1")
    for app, nodes, other in (("hub", "a1", "web"), ("web", "a1 a2 a2", "hub")):
        world.deploy(app, nodes, affinity=repels(other, ZONE) if app == bearer else None)

    assert verdicts(world) == {"hub-0": "evict"}


@pytest.mark.parametrize(
    ("cache", "web", "args", "expected"),
    [
        ({"priority": 1}, {"priority": 2}, {}, {"cache-0": "evict"}),
        ({"priority": 1} | LOCAL, {"priority": 2}, {}, {"web-0": "evict"}),
        ({"priority": 1, "nodeSelector": {ZONE: "a"}}, {"priority": 2}, {}, {"web-0": "evict"}),
        ({"priority": 1}, {"priority": 2}, {"labelSelector": build.selector(app="web")}, {"web-0": "evict"}),
        (LOCAL, LOCAL, {"labelSelector": build.selector(app="web")}, {"web-0": "spare"}),
    ],
)
def test_the_choice_between_two_parties(cache, web, args, expected):
    world = World("a1", "b1")
    world.deploy("cache", "a1", affinity=repels("web"), **cache)
    world.deploy("web", "a1", affinity=repels("cache"), **web)

    assert verdicts(world, args) == expected


def test_budgets_are_spent_across_conflicts():
    world = World("a1", "a2", "a3", "a4")
    world.deploy("db", "a1 a2", priority=0, affinity=repels("web"))
    world.deploy("web", "a1 a2", priority=9)
    world.budget("db", unavailable=1)

    assert verdicts(world) == {"db-0": "evict", "web-1": "evict"}


def test_a_budget_that_our_own_move_has_spent_is_waited_for():
    world = World("a1", "a2", "a3", "a4")
    world.deploy("db", "a1 a2", affinity=repels("web"))
    world.deploy("web", "a1 a1 a1 a2 a2 a2")
    world.budget("db", unavailable=1)

    assert Simulation(world, policy({ANTI_AFFINITY: {}})).run() == ["db-0", "db-1"]


@pytest.mark.parametrize(
    ("reach", "conflict"),
    [
        ({}, False),
        ({"namespaces": ["shop"]}, True),
        ({"namespaceSelector": {}}, True),
        ({"namespaceSelector": build.selector(team="x")}, True),
        ({"namespaceSelector": build.selector(team="y")}, False),
    ],
)
def test_which_namespaces_a_term_reaches(reach, conflict):
    world = World("a1", "b1")
    world.put(Namespace("shop", "shop", labels={"team": "x"}))
    world.deploy("web", "a1", namespace="shop", **LOCAL)
    world.deploy("web", "a1", affinity=repels("web", **reach))

    assert verdicts(world) == ({"web-0": "evict"} if conflict else {})


def test_no_conflict_with_a_terminating_pod_or_without_the_key():
    world = World("a1", "b1")
    world.change(world.deploy("db", "a1 a1", affinity=repels("db"))[0], terminating=True)
    world.deploy("web", "a1 a1", affinity=repels("web", "rack"))

    assert verdicts(world) == {}


def test_with_nowhere_to_go_only_node_fit_holds_a_pod_back():
    world = World("a1", "a2")
    world.deploy("db", "a1 a2", affinity=repels("db", ZONE))

    assert verdicts(world) == {"db-0": "evict"}
    (decision,) = world.plan(policy({ANTI_AFFINITY: {}, "DefaultEvictor": {"nodeFit": True}})).values()
    assert decision.verdict == "spare"
    assert decision.detail.endswith("take its replacement: 2 are ruled out by pod anti-affinity")


def test_victims_must_fit_together():
    world = World()
    world.node("a1", cpu=8)
    world.node("b1", cpu=2.5)
    world.deploy("big", "a1 a1", cpu="2", affinity=repels("small", ZONE))
    world.deploy("small", "a1 a1 a1")

    assert Simulation(world, policy({ANTI_AFFINITY: {}})).run() == ["small-0", "small-1", "small-2"]


def test_the_victim_with_the_fewest_places_to_go_goes_first():
    world = World("a1", "b1", "c1")
    world.deploy("api", "a1 c1", affinity=repels("web"))
    world.deploy("web", "a1 a1", affinity=repels("web"))

    assert Simulation(world, policy({ANTI_AFFINITY: {}})).run() == ["web-0", "api-0"]
    assert (world.per_node("api"), world.per_node("web")) == ({"c1": 2}, {"a1": 1, "b1": 1})


def test_profiles_share_one_answer():
    world = World("a1", "b1")
    world.deploy("web", "a1 a1 a1", affinity=repels("db", ZONE))
    world.deploy("db", "a1")
    files = [build.policy_file({ANTI_AFFINITY: {"labelSelector": build.selector(app=app)}}) for app in ("web", "db")]

    assert list(world.plan(policy({}, profiles=[each["profiles"][0] for each in files]))) == ["db-0"]


@pytest.mark.parametrize("seed", range(20))
def test_the_cover_is_the_cheapest(seed):
    draw, vertices = random.Random(seed), list("abcdefghij")
    edges = [edge for edge in combinations(vertices, 2) if draw.random() < 0.3]
    graph = {vertex: {other for edge in edges if vertex in edge for other in edge} - {vertex} for vertex in vertices}
    cost = {vertex: draw.randint(1, 9) for vertex in vertices}
    covers = [
        set(each)
        for size in range(11)
        for each in combinations(vertices, size)
        if all({*each} & {*edge} for edge in edges)
    ]

    cover = cheapest_cover(graph, cost)
    assert cover in covers
    assert sum(map(cost.get, cover)) == min(sum(map(cost.get, each)) for each in covers)
