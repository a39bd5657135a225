"""No move makes the scheduler preempt a pod, other than a placeholder."""

import pytest

from tests.support import build
from tests.support.build import TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.selectors import Selector
from unseat.base.wellknown import HOSTNAME
from unseat.model import Service
from unseat_evictor.core.preview import preview
from unseat_evictor.state.config import EvictorConfig
from unseat_planner.engine.engine import Engine

TOP = {"priority": 1000, "cpu": "3"}
LIFETIME = {"PodLifeTime": {"maxPodLifeTimeSeconds": 60, "labelSelector": build.selector(app="web")}}


def crowded(web=TOP, db=None):
    """`web` has to leave a1, and `db` fills the only other node."""
    world = World("a1", "a2")
    world.deployment("web", "a1", **web)
    world.deploy("db", "a2", cpu="3", **db or {})
    world.taint("a1")
    return world


def outcome(world, plugins=None, settings=None):
    decision = world.plan(policy(plugins or {TAINTS: {}}, settings))["web-0"]
    return "evict" if decision.verdict == "evict" else decision.reason


@pytest.mark.parametrize("steering", [False, True])
@pytest.mark.parametrize("surge", [False, True])
@pytest.mark.parametrize(
    ("web", "db", "expected"),
    [
        (TOP, {}, "would-preempt"),
        (TOP | {"cpu": "500m"}, {}, "evict"),
        (TOP | {"cpu": "500m", "affinity": build.repels("db")}, {}, "would-preempt"),
        (TOP | {"preemptionPolicy": "Never"}, {}, "evict"),
        (TOP | {"nodeSelector": {HOSTNAME: "a1"}}, {}, "evict"),
        (TOP | {"cpu": "5"}, {}, "evict"),
        (TOP, {"priority": 1000}, "evict"),
        (TOP, {"priority": -1}, "evict"),
    ],
    ids=["no room", "room", "anti-affinity", "never", "another pool", "too large", "equal priority", "placeholder"],
)
def test_a_taint_moves_no_pod_whose_replacement_would_preempt(web, db, expected, surge, steering):
    assert outcome(crowded(web, db), settings={"surge": surge, "steering": steering}) == expected


def test_a_pod_of_negative_priority_that_serves_is_no_placeholder():
    world = crowded({"cpu": "3"}, {"priority": -1})
    simulation = Simulation(world, policy({TAINTS: {}}))
    service = world.put(Service("db", "db", "default", Selector.of({"app": "db"})))

    assert simulation.run(5) == []
    world.put(service, removed=True)
    assert simulation.run(5) == ["web-0"]


@pytest.mark.parametrize(("priority", "expected"), [(-10, "evict"), (-1, "would-preempt")])
def test_the_scheduler_takes_a_placeholder_only_if_its_priority_is_the_lowest(priority, expected):
    world = crowded(db={"priority": -5})
    world.put(Service("db", "db", "default", Selector.of({"app": "db"})))
    world.node("a3")
    world.deploy("spare", "a3", cpu="3", priority=priority)

    assert outcome(world) == expected


@pytest.mark.parametrize(("kind", "expected"), [("ReplicaSet", "would-preempt"), ("StatefulSet", "evict")])
def test_housekeeping_counts_on_the_pods_own_room_only_if_the_replacement_comes_after_it(kind, expected):
    world = World("a1", "a2")
    world.deploy("web", "a1", kind, **TOP)
    world.deploy("db", "a2", cpu="3")

    assert outcome(world, LIFETIME) == expected


def test_the_evictor_checks_it_again():
    world = crowded(db={"priority": 1000})
    plans = Engine(policy({TAINTS: {}}), world.cluster).finish(world.now)
    world.deploy("db", "a2", cpu="3")

    (decision,) = preview(EvictorConfig(policy({TAINTS: {}}), 300), world.cluster, plans, world.now)
    assert (decision.verdict, decision.reason) == ("spare", "would-preempt") and "default/db-0" in decision.detail


def test_a_planner_notices_the_first_pod_of_lower_priority_and_the_room_that_ends_it():
    world = crowded(db={"priority": 1000})
    engine = Engine(policy({TAINTS: {}}), world.cluster)
    world.listeners.append(engine.observe)

    def reasons():
        world.now += 20
        engine.finish(world.now)
        return [each.reason for plan in engine.plans.values() for each in plan.findings]

    assert reasons() == ["taint"]
    world.deploy("db", "a2", cpu="3")
    assert reasons() == ["would-preempt"]
    world.node("a3")
    assert reasons() == ["taint"]


@pytest.mark.parametrize("settings", [{}, {"surge": True}, {"steering": True}], ids=str)
@pytest.mark.parametrize("priorities", [(1000, 1000), (1000, 0), (0, 1000)], ids=str)
def test_of_two_moves_that_need_the_same_room_one_waits(priorities, settings):
    world = World("a1", "a2", "b1", "b2", "b3", "b4", "b5", "b6")
    for name in ("b2", "b3", "b4", "b5", "b6"):
        world.deploy(f"db-{name}", name, cpu="3")
    for app, node, priority in zip(("one", "two"), ("a1", "a2"), priorities, strict=True):
        world.deployment(app, node, cpu="3", priority=priority)
        world.taint(node)

    verdicts = [each.verdict for each in world.plan(policy({TAINTS: {}}, settings)).values()]
    assert verdicts.count("evict") == 1


def test_a_move_waits_for_a_replacement_that_may_land_on_its_only_node():
    world = World("a1", "a2", "a3", "a4")
    world.deploy("small", "a1", "StatefulSet", cpu="1500m", affinity=build.prefers(HOSTNAME, "a3"))
    world.deploy("web", "a1", **TOP | {"cpu": "2750m"})
    world.deploy("db", "a3", cpu="1500m")
    world.deploy("cache", "a4", cpu="3500m")
    world.taint("a1")

    plan = world.plan(policy({TAINTS: {}}))
    assert sorted(each.reason for each in plan.values()) == ["landing", "taint"]
