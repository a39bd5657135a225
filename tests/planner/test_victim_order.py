"""Every solver takes its victims in one order."""

import pytest
from msgspec.structs import replace

from tests.support.build import DUPLICATES, HOLDS, LOW, LOW_CPU, MAKE_ROOM, SPREAD, policy, repels, spread
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import PREFER_NO_EVICTION
from unseat.model import Namespace
from unseat.protocol.messages import Cause, Move
from unseat_planner.engine.engine import Engine

NOTE = {PREFER_NO_EVICTION: ""}
ANTI_AFFINITY = "RemovePodsViolatingInterPodAntiAffinity"


def deploy_reluctant(world, annotated, nodes, **spec):
    """Pods that sort first by name, of which either they or their Namespace prefer no eviction."""
    world.put(Namespace("aaa", "aaa", annotations=NOTE if annotated == "namespace" else {}))
    for pod in world.deploy("keep", nodes, namespace="aaa", **spec):
        world.change(pod, annotations=NOTE if annotated == "pod" else {})


def first_victims(world, rules):
    """According to `unseat plan`, and to the services."""
    planned = [name for name, each in world.plan(rules).items() if each.verdict == "evict"]
    return planned[:1], Simulation(world, rules).run(10)[:1]


@pytest.fixture(params=["pod", "namespace"])
def annotated(request):
    return request.param


def test_low_takes_a_pod_that_prefers_no_eviction_last(annotated):
    world = World("a1", "a2")
    deploy_reluctant(world, annotated, "a1 a1", cpu="600m")
    world.deploy("web", "a1 a1", cpu="600m")
    assert first_victims(world, policy({LOW: LOW_CPU})) == (["web-0"], ["web-0"])


def test_making_room_takes_a_larger_pod_before_one_that_prefers_no_eviction(annotated):
    world = World("a1", "a2")
    deploy_reluctant(world, annotated, "a1", cpu="1")
    world.deploy("web", "a1", cpu="1200m")
    world.deploy("fixed", "a2", kind=None, cpu="2500m")
    world.pending("big", cpu="2500m")
    assert first_victims(world, policy({MAKE_ROOM: {}}, HOLDS)) == (["web-0"], ["web-0"])


def test_making_room_clears_another_node_before_that_of_a_pod_that_prefers_no_eviction(annotated):
    world = World("a1", "a2")
    deploy_reluctant(world, annotated, "a1", cpu="1")
    world.deploy("web", "a2", cpu="1200m")
    world.pending("big", cpu="3500m")
    assert first_victims(world, policy({MAKE_ROOM: {}}, HOLDS)) == (["web-0"], ["web-0"])


def test_a_conflict_is_ended_by_the_pod_that_does_not_mind(annotated):
    world = World("a1", "a2")
    deploy_reluctant(world, annotated, "a1")
    affinity = repels("keep")
    affinity["podAntiAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"][0]["namespaces"] = ["aaa"]
    world.deploy("web", "a1", affinity=affinity)
    assert first_victims(world, policy({ANTI_AFFINITY: {}})) == (["web-0"], ["web-0"])


@pytest.mark.parametrize("strategy", [SPREAD, DUPLICATES])
def test_plan_names_the_victim_that_the_services_take(strategy):
    world = World("a1", "a2", "b1", "b2")
    world.deploy("web", "a1 a2 a2 b1", topologySpreadConstraints=[spread("web")])
    assert first_victims(world, policy({strategy: {}})) == (["web-1"], ["web-1"])


def test_steered_victims_that_wait_for_our_own_move_are_waited_for(steering):
    world = World("a1", "a2", "a3", "a4")
    _, moving, _ = world.deploy("web", "a1 a3 a4", cpu="1")
    for app in ("api", "cron"):
        world.deploy(app, "a2 a3", cpu="600m")
    world.deploy("fixed", "a3 a4", kind=None, cpu="600m")
    world.pending("big", cpu="3500m")
    move = Move(moving, "Deployment/web", Cause("main", "PodLifeTime", "web"), "lifetime", "", world.now, "evicted")
    engine = Engine(policy({MAKE_ROOM: {}}, HOLDS), world.cluster, [replace(move, target="a4")])
    engine.finish(world.now)
    victims = {each.pod for plan in engine.plans.values() for each in plan.findings if each.verdict == "evict"}
    assert victims == ({"default/web-0"} if steering else {"default/api-0", "default/cron-0"})
