"""When a workload can spare a pod."""

import pytest

from tests.shared.objects import owner
from tests.support.build import policy
from tests.support.world import World
from unseat.cluster.workloads import health
from unseat.model import Condition
from unseat.protocol.messages import Cause, Move
from unseat.rules.availability import joined_refusal, ordered_refusal
from unseat_lab.manifests import manifest

SERVICE = manifest("v1", "Service", "shop", spec={"selector": {"part-of": "shop"}})


def budget(selector):
    return manifest("policy/v1", "PodDisruptionBudget", "shop", spec={"selector": selector})


def moving(*pods):
    return {pod.uid: Move(pod, "", Cause("", "", ""), "taint", "", 0) for pod in pods}


def set_ready(world, pod, ready):
    return world.change(pod, ready=ready, conditions=(Condition("Ready", str(ready), since=world.now),))


def stateful_set(**spec):
    world = World("a1")
    pods = world.deploy("db", "a1 a1 a1", "StatefulSet")
    world.add(owner("StatefulSet", "db", 3, **spec))
    return world, pods


def may_go(world, moves=None):
    return [pod.name for pod in world.pods("db") if not ordered_refusal(world.cluster, pod, moves or {}, world.now)]


@pytest.mark.parametrize(("management", "expected"), [("", ["db-0", "db-1"]), ("Parallel", ["db-0", "db-1", "db-2"])])
def test_no_ordinal_above_a_broken_one_goes(management, expected):
    world, pods = stateful_set(podManagementPolicy=management)
    set_ready(world, pods[1], False)

    assert may_go(world) == expected


@pytest.mark.parametrize(("start", "expected"), [(0, []), (1, ["db-1", "db-2"])])
def test_no_ordinal_above_a_missing_one_goes(start, expected):
    world, pods = stateful_set(ordinals={"start": start})
    world.put(pods[0], removed=True)

    assert may_go(world) == expected


def test_an_ordered_set_moves_one_pod_at_a_time_except_for_its_lowest_broken_one():
    world, pods = stateful_set()
    world.put(pods[2], removed=True)
    assert may_go(world, moving(pods[2])) == []

    set_ready(world, pods[0], False)
    assert may_go(world, moving(pods[2])) == ["db-0"]


def test_a_pod_is_available_after_min_ready_seconds():
    world, pods = stateful_set(minReadySeconds=30)
    set_ready(world, pods[0], True)
    state = health(world.cluster, pods[0], set(), world.now + 29)

    assert (state.unavailable, state.changes_at) == (1, world.now + 30)
    assert ordered_refusal(world.cluster, pods[1], {}, world.now).until == world.now + 30
    assert health(world.cluster, pods[0], set(), world.now + 30).unavailable == 0


def shop(joiner):
    world = World("a1")
    world.add(joiner)
    return world, *(world.deploy(app, "a1", labels={"part-of": "shop"})[0] for app in ("stable", "canary"))


def refusal(world, pod, moves):
    return joined_refusal(world.cluster, pod, moves, policy({}).settings, world.now)


@pytest.mark.parametrize(
    ("joiner", "waits"),
    [
        (SERVICE, True),
        (budget({"matchLabels": {"part-of": "shop"}}), True),
        (budget({}), False),
        (manifest("v1", "Service", "shop", spec={"selector": {"app": "stable"}}), False),
        (manifest("v1", "Service", "external", spec={}), False),
    ],
)
def test_joined_workloads_go_one_at_a_time(joiner, waits):
    world, stable, canary = shop(joiner)
    assert refusal(world, stable, {}) is None

    assert bool(refusal(world, stable, moving(canary))) is waits
    world.put(canary, removed=True)
    assert bool(refusal(world, stable, moving(canary))) is waits


def test_a_broken_workload_holds_up_a_joined_one_only_for_move_timeout():
    world, stable, canary = shop(SERVICE)
    set_ready(world, canary, False)
    assert refusal(world, stable, {}).until == world.now + 600

    world.now += 600
    assert refusal(world, stable, {}) is None
