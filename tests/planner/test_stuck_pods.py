"""A pod that cannot go is passed over for one that can, and is tried again when it is the only choice."""

import pytest
from msgspec.structs import replace

from tests.support import build
from tests.support.build import (
    ANTI_AFFINITY,
    DUPLICATES,
    HIGH,
    HIGH_CPU,
    HOLDS,
    LOW,
    LOW_CPU,
    MAKE_ROOM,
    PACKING,
    SPREAD,
    TAINTS,
    policy,
    sized,
)
from tests.support.world import World
from unseat.protocol.messages import Move, MovesChanged
from unseat_planner.engine.engine import Engine
from unseat_planner.engine.shard_worker import ShardWorker

REFUSED_FOR = 600


class Planner:
    def __init__(self, world, plugins, settings=None):
        self.world, self.engine = world, Engine(policy(plugins, settings), world.cluster)
        world.listeners.append(self.engine.observe)

    def findings(self):
        self.world.now += 10
        self.engine.finish(self.world.now)
        return [each for plan in self.engine.plans.values() for each in plan.findings]

    def intents(self):
        return [each.pod.split("/")[1] for each in self.findings() if each.verdict == "evict"]

    def refuse(self, *names):
        for name in names:
            self.engine.feedback.set_refused(self.world.pod(name).uid, self.world.now + REFUSED_FOR)

    def deny(self, name, target=None):
        pod, (cause,) = self.world.pod(name), self.engine.plans
        self.engine.feedback.set_move(pod.uid, Move(pod, "", cause, "", "", self.world.now, "denied", target))
        self.refuse(name)


def crowded(strategy):
    world = World("a1", "b1")
    world.deploy("web", "a1 a1", topologySpreadConstraints=[build.spread("web")])
    return Planner(world, {strategy: {}})


@pytest.mark.parametrize("strategy", [DUPLICATES, SPREAD])
def test_a_sibling_goes_until_the_refusal_lapses(strategy):
    planner = crowded(strategy)
    assert planner.intents() == ["web-0"]
    until = planner.world.now + REFUSED_FOR
    planner.refuse("web-0")
    assert planner.intents() == ["web-1"]
    assert planner.engine.next_deadline == until
    planner.world.now = until
    assert planner.intents() == ["web-0"]


def test_when_all_are_refused_they_are_tried_in_rotation():
    planner = crowded(DUPLICATES)
    for refused, tried in (("web-1", "web-0"), ("web-0", "web-1"), ("web-1", "web-0")):
        planner.refuse(refused)
        assert planner.intents() == [tried]


def test_refusals_come_from_the_log_and_outlast_a_reconnect():
    planner = crowded(DUPLICATES)
    world, uid = planner.world, planner.world.pod("web-0").uid

    def take(**fields):
        ShardWorker("p", "epoch", planner.engine).take(MovesChanged("token", **fields), None, world.now)
        return planner.intents()

    assert take(refused={uid: world.now + REFUSED_FOR}) == take(refused={"other": world.now + 60}) == ["web-1"]
    earlier, planner.engine = planner.engine, Engine(planner.engine.policy, world.cluster)
    planner.engine.inherit_state(earlier)
    assert planner.intents() == ["web-1"]
    assert take(complete=True) == ["web-0"]


@pytest.mark.one_mode
def test_the_other_side_of_a_conflict_goes_even_if_it_is_more_pods():
    world = World("a1", "a2")
    world.deploy("loner", "a1", affinity=build.repels("web"))
    world.deploy("web", "a1 a1")
    planner = Planner(world, {ANTI_AFFINITY: {}})
    assert planner.intents() == ["loner-0"]
    planner.refuse("loner-0")
    assert planner.intents() == ["web-0", "web-1"]
    planner.refuse("web-0", "web-1")
    assert planner.intents() == ["loner-0"]


def test_refused_pods_do_not_fill_the_look_ahead_of_a_drain():
    world = World("a1", "a2")
    world.deploy("web", ["a1"] * 12, cpu="10m")
    world.node("a1", unschedulable=True)
    planner = Planner(world, {TAINTS: {}})
    first = planner.intents()
    planner.refuse(*first)
    others = sorted({pod.name for pod in world.pods("web")} - set(first))
    assert planner.intents()[:2] == others[: min(2, len(first))]


def test_a_refused_pod_does_not_book_the_last_room():
    world = World("a1", "a2")
    world.deploy("web", "a1 a1", cpu="1500m")
    world.deploy("big", "a2", cpu="2")
    world.node("a1", unschedulable=True)
    planner = Planner(world, {TAINTS: {}})
    assert planner.intents() == ["web-0"]
    planner.refuse("web-0")
    assert planner.intents() == ["web-1"]


def test_low_takes_another_pod_and_then_another_node():
    world = World("a1", "a2", "a3")
    world.deploy("web", "a1 a1", cpu="1500m")
    world.deploy("api", "a2 a2", cpu="1400m")
    planner = Planner(world, {LOW: LOW_CPU})
    for expected in ("web-0", "web-1", "api-0", "api-1", "web-0"):
        assert planner.intents() == [expected]
        planner.refuse(expected)


def test_low_passes_over_a_workload_with_a_replica_that_never_gets_ready():
    world = World("a1", "a2", "a3")
    broken, *_ = world.deploy("web", "a3" + " a1" * 6, cpu="400m")
    world.deploy("api", "a1 a3", cpu="1", priority=10)
    planner = Planner(world, {LOW: LOW_CPU})
    assert planner.intents()[0] == "web-1"
    world.change(broken, ready=False)
    assert planner.intents() == ["api-0"]


def test_room_is_made_with_other_victims_and_then_on_another_node():
    world = World("a1", "a2")
    world.deploy("web", "a1 a1", cpu="1")
    world.deploy("api", "a2 a2", cpu="1", priority=1)
    world.pending("big", cpu="3", priority=10)
    planner, tried = Planner(world, {MAKE_ROOM: {}}, HOLDS), []
    for _ in range(5):
        tried += planner.intents()
        planner.refuse(tried[-1])
    assert tried[:4] == ["web-0", "web-1", "api-0", "api-1"]
    assert len(tried) == 5


def test_a_pending_pod_does_not_wait_for_the_room_of_a_denied_one():
    world = World("a1", "a2")
    world.node("a3", cpu=2)
    world.deploy("web", "a1", cpu="1500m")
    world.deploy("api", "a2", cpu="1100m", priority=1)
    world.pending("big", cpu="3", priority=10)
    planner = Planner(world, {MAKE_ROOM: {}}, HOLDS)
    assert planner.intents() == ["web-0"]
    planner.deny("web-0", "a3")
    assert planner.intents() == ["api-0"]


def two_idle_nodes():
    world = World("a1", "a2", "a3")
    world.deploy("big", "a1 a1", **sized(1000))
    world.deploy("mail", "a2", **sized(300))
    world.deploy("cron", "a2", **sized(200))
    world.deploy("chat", "a3", **sized(600))
    planner = Planner(world, {HIGH: HIGH_CPU}, PACKING)
    assert sorted(planner.intents()) == ["chat-0", "cron-0", "mail-0"]
    return planner


def test_high_empties_other_nodes_first_and_then_begins_with_the_refused_pod(steering):
    planner = two_idle_nodes()
    planner.refuse("cron-0")
    assert planner.intents() == ["chat-0"]
    planner.world.put(planner.world.pod("chat-0"), removed=True)
    expected = ["cron-0"] if steering else ["cron-0", "mail-0"]  # steered intents could be served in any order
    assert planner.intents() == expected
    planner.world.now += REFUSED_FOR
    assert planner.intents() == expected


def test_high_leaves_a_nodes_other_pods_while_a_denied_move_is_open():
    planner = two_idle_nodes()
    planner.deny("mail-0")
    assert planner.intents() == ["chat-0"]
    planner.world.put(planner.world.pod("chat-0"), removed=True)
    (finding,) = planner.findings()
    assert (finding.verdict, finding.reason) == ("spare", "whole-plan")
    assert "the eviction of default/mail-0 is denied" in finding.detail
    planner.world.change(planner.world.pod("mail-0"), terminating=True)
    assert planner.intents() == ["cron-0"]


def test_high_goes_on_beside_a_move_that_another_controller_makes():
    planner = two_idle_nodes()
    planner.deny("mail-0")
    ((uid, move),) = planner.engine.moves.items()
    planner.engine.feedback.set_move(uid, replace(move, background="in-progress"))
    assert "cron-0" in planner.intents()


@pytest.mark.parametrize("hard", [True, False])
def test_a_finding_says_whether_its_spread_constraint_is_soft(hard):
    world = World("a1", "b1")
    world.deploy("web", "a1 a1", topologySpreadConstraints=[build.spread("web", hard=hard)])
    assert [each.soft_spread for each in Planner(world, {SPREAD: build.BOTH_KINDS}).findings()] == [not hard]
