"""What is kept from one move to the next must equal what would be worked out anew."""

from random import Random

from msgspec.structs import replace

from tests.support.world import World
from unseat.base.selectors import Selector
from unseat.cluster.census import Census
from unseat.cluster.moves import OpenMoves
from unseat.model import PodDisruptionBudget
from unseat.protocol.messages import Cause, Move, MovePhase, SteeringPhase


def world_with_pods():
    world = World("a1", "a2")
    return world, [pod for app in ("web", "db") for pod in world.deploy(app, ["a1", "a1", "a2"])]


def uids(moves):
    return {move.pod.uid for move in moves}


def test_the_indexes_of_open_moves_follow_every_change_and_a_copy_leaves_them_alone():
    (_, pods), random, moves = world_with_pods(), Random(0), OpenMoves()
    for _ in range(500):
        pod, cause = random.choice(pods), Cause("default", "RemoveDuplicates", random.choice("xy"))
        fields = {
            "state": random.choice(list(MovePhase)),
            "steering": random.choice(list(SteeringPhase)),
            "landed": random.choice(("", "a2")),
            "replacement": random.choice(("", f"new {pod.uid}")),
        }
        if random.random() < 0.2:
            moves.pop(pod.uid)
        else:
            moves[pod.uid] = Move(pod, "", cause, "", "", 0, **fields)
        for each in (moves.without(random.choice(pods).uid), moves):
            rows = list(each.values())
            assert each.leaving == uids(move for move in rows if move.displaces)
            assert uids(each.needing_room) == uids(move for move in rows if move.needs_room)
            assert uids(each.in_phase(fields["state"])) == uids(e for e in rows if e.state is fields["state"])
            assert uids(each.of_cause(cause)) == uids(move for move in rows if move.cause == cause)
            assert uids(each.of_owner(pod.owner_uid)) == uids(e for e in rows if e.pod.owner == pod.owner)
            assert each.replaced_by(f"new {pod.uid}") == next((e for e in rows if pod.uid in e.replacement), None)


def test_an_owners_census_follows_its_pods():
    (world, pods), random = world_with_pods(), Random(0)
    cluster, changes = world.cluster, {"ready": (True, False), "node": ("", "a1", "a2"), "terminating": (True, False)}
    for _ in range(500):
        pod, field = random.choice(pods), random.choice(list(changes))
        changed = replace(cluster.pods.get(pod.uid, pod), **{field: random.choice(changes[field])})
        cluster.apply(changed, removed=random.random() < 0.2)
        kept, fresh = cluster.census(pod.owner_uid), Census(cluster.owned_by[pod.owner_uid])
        assert [getattr(kept, name) for name in Census.__slots__] == [getattr(fresh, name) for name in Census.__slots__]


def test_a_pods_budgets_follow_their_status_their_selector_and_their_removal():
    world, (pod, *_) = world_with_pods()
    budget = PodDisruptionBudget("uid", "web", pod.namespace, selector=Selector.of(pod.labels))
    other_pods = replace(budget, selector=Selector.of({"app": "none"}))
    assert not world.cluster.budgets_of(pod)
    for version in (budget, replace(budget, allowed=7), other_pods, budget):
        world.cluster.apply(version)
        assert world.cluster.budgets_of(pod) == ([] if version is other_pods else [version])
    world.cluster.apply(budget, removed=True)
    assert not world.cluster.budgets_of(pod)
