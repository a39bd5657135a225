"""The model of Deployments and ReplicaSets, on which the check against harm rests."""

import pytest

from tests.faults.clock import Loop
from tests.faults.cluster import RunningWorld
from tests.faults.surge import add_deployments
from tests.support.world import World
from unseat.model import Condition, ContainerState


@pytest.fixture
def world():
    world = RunningWorld(Loop(), 0)
    world.node("a1")
    world.deploy("web", ["a1"] * 3)
    add_deployments(world)
    yield world
    world.loop.close()


def sizes_after(world, *pushes):
    rollout = world.rollouts["web"]
    for good in pushes:
        rollout.push(good)
        rollout.observe()
    world.loop.after(30, world.loop.stop)
    world.loop.run_forever()
    return [rollout.size(uid) for uid in rollout.revisions]


@pytest.mark.parametrize(
    ("strategy", "pushes", "sizes"),
    [
        ((1, 0), [True], [0, 3]),
        ((1, 0), [False], [3, 1]),
        ((1, 1), [False], [2, 2]),
        ((1, 0), [False, False], [3, 0, 1]),
        ((2, 0), [False, False, True], [0, 0, 0, 3]),
    ],
)
def test_a_rollout_keeps_its_minimum_and_stays_within_its_surge(world, strategy, pushes, sizes):
    world.rollouts["web"].max_surge, world.rollouts["web"].max_unavailable = strategy
    assert sizes_after(world, *pushes) == sizes
    assert len(world.pods("web")) == sum(sizes)


def test_a_second_broken_push_takes_a_good_replica_that_is_unready_just_then(world):
    world.fail_probe(world.pod("web-1"), 5)
    assert sizes_after(world, False, False) == [2, 1, 1]
    assert [pod.name for pod in world.pods("web") if pod.ready] == ["web-0", "web-2"]


def test_a_replica_set_deletes_its_surplus_in_order():
    world = World()
    kept = world.deploy("web", "a1 a2 a2 a3 a4 a5 a6 a7 a8 a9")
    changes = {
        9: {"node": "", "phase": "Pending", "ready": False},
        8: {"phase": "Pending", "ready": False},
        7: {"ready": False},
        6: {"deletion_cost": -1},
        5: {"conditions": (Condition("Ready", "True", since=world.now - 5),)},
        4: {"containers": (ContainerState("main", restarts=2),)},
        3: {"created": world.now - 60, "conditions": (Condition("Ready", "True", since=kept[0].created),)},
    }
    for index, fields in changes.items():
        world.change(kept[index], **fields)
    owner = world.change(world.cluster.owners["default/web"], replicas=1)
    assert [pod.name[-1] for pod in world.controllers.surplus(owner.uid)] == list("987612543")
