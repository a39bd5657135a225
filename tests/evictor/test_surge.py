"""Surge, with the real planner and evictor on the model of Kubernetes."""

import pytest
from msgspec.structs import replace

from tests.support import build
from tests.support.build import DUPLICATES, HIGH, MAKE_ROOM, SPREAD, TAINTS, policy
from tests.support.simulation import DENIED, NO_REPLY, Simulation
from tests.support.world import World
from unseat.base.wellknown import EVICT, TEMPLATE_HASH
from unseat.model import Deployment, Taint
from unseat_evictor.state.effects import Evict, GiveBack, ReleasePod, Store, Ungate
from unseat_evictor.state.records import Records
from unseat_evictor.state.replies import interpret

ON, BOTH = {"surge": True}, {"surge": True, "steering": True}
DEPLOYMENT = Deployment("deployment/default/web", "web", "default")
TWO_AT_LEAST = {TAINTS: {}, "DefaultEvictor": {"minReplicas": 2}}


class Watched(Simulation):
    """Notes the fewest ready pods that each app has had."""

    def __init__(self, world, plugins=None, settings=ON, **top_level):
        super().__init__(world, policy(plugins or {TAINTS: {}}, settings, **top_level))
        self.fewest = {}
        world.listeners.append(self._count)

    def _count(self, *_):
        for owner in self.world.cluster.owners.values():
            ready = sum(pod.ready for pod in self.world.pods(owner.name))
            self.fewest[owner.name] = min(ready, self.fewest.get(owner.name, ready))


def tainted(nodes="a1", *more_nodes, **spec):
    world = World("a1", "a2", *more_nodes)
    world.deployment("web", nodes, **spec)
    world.taint("a1")
    return world


def surging(settings=ON):
    """The pod is released, and its replacement takes a minute to start."""
    world = tainted()
    world.start_seconds = 60
    simulation = Watched(world, settings=settings)
    simulation.run(3)
    assert [pod.name for pod in world.cluster.released.values()] == ["web-0"]
    return world, simulation


def assert_given_back(world, simulation):
    (pod,) = world.pods("web")
    assert (pod.name, pod.released, pod.labels) == ("web-0", None, {"app": "web", TEMPLATE_HASH: "abc"})
    assert (simulation.evicted, simulation.fewest["web"], simulation.core.records.moves.rows) == ([], 1, {})


@pytest.mark.parametrize("settings", [ON, BOTH])
def test_an_only_pod_is_evicted_once_its_replacement_is_ready(settings):
    world = tainted()
    simulation = Watched(world, settings=settings)
    assert simulation.run(10) == ["web-0"]
    assert (world.per_node("web"), simulation.fewest) == ({"a2": 1}, {"web": 1})
    said = [(each.verdict, each.reason, each.surged) for each in simulation.decisions]
    assert said == [("wait", "surging", True), ("evict", "taint", True), ("moved", "ready", True)]


def test_min_ready_seconds_count_and_may_outlast_the_timeout():
    world = tainted()
    world.change(world.cluster.owners["default/web"], min_ready_seconds=20)
    simulation = Watched(world, settings=ON | {"moveTimeout": "10s"})
    assert simulation.run(20) == []
    assert simulation.run(5) == ["web-0"]


def test_a_workload_that_can_spare_a_pod_is_not_surged():
    simulation = Watched(tainted("a1 a1"), settings=ON | build.UNPACED)
    assert len(simulation.run(20)) == 2
    assert simulation.fewest == {"web": 1} and ReleasePod not in simulation.last


@pytest.mark.parametrize(("least", "moved"), [(3, 2), (4, 0)])
def test_the_extra_pod_counts_towards_min_replicas(least, moved):
    simulation = Watched(tainted("a1 a1"), {TAINTS: {}, "DefaultEvictor": {"minReplicas": least}})
    assert (len(simulation.run(30)), simulation.fewest.get("web", 2)) == (moved, 2)


@pytest.mark.parametrize(("least", "moved"), [(3, 3), (4, 0)])
def test_the_extra_pod_counts_towards_min_available(least, moved):
    world = tainted("a1 a1 a1")
    world.min_available("web", least)
    simulation = Watched(world)
    assert (len(simulation.run(30)), simulation.fewest.get("web", 3)) == (moved, 3)
    assert moved or ReleasePod not in simulation.last


def test_workloads_under_one_budget_take_turns():
    world = World("a1", "a2")
    for app in ("cron", "mail"):
        world.deployment(app, "a1", labels={"team": "ops"})
    world.min_available("ops", 2, team="ops")
    world.taint("a1")
    simulation = Watched(world)
    assert len(simulation.run(30)) == 2 and simulation.fewest == {"cron": 1, "mail": 1}


@pytest.mark.parametrize("fields", [{"ready": False}, {"taints": (Taint("karpenter.sh/disrupted", "NoSchedule"),)}])
def test_a_surge_goes_on_when_the_pods_node_fails_or_is_drained(fields):
    world, simulation = surging()
    world.change(world.cluster.nodes["a1"], **fields)
    world.node("a3")
    assert simulation.run(70) == ["web-0"] and world.per_node("web") == {"a2": 1}


def test_a_replacement_that_lost_its_target_in_a_crash_is_made_anew_at_once():
    world = World("a1", "a2", "a3")
    world.deploy("big", "a1 a1 a1 a1", **build.sized(600))
    world.deployment("web", "a2", **build.sized(200))
    simulation = Watched(world, {HIGH: build.HIGH_CPU}, BOTH)
    simulation.lost = (Ungate,)
    simulation.run(1)
    simulation.lost = ()
    (gated,) = world.cluster.on_node[""]
    world.change(gated, gated=False, labels={"app": "web"}, node="a3")
    simulation.restart_evictor()
    assert simulation.run(15) == ["web-0"]
    assert (world.per_node("web"), simulation.fewest["web"]) == ({"a1": 1}, 1)


def test_with_surge_off_a_decision_says_what_it_would_do():
    world, hint = tainted(), "with unseat.surge it would move without a gap"
    assert hint in world.plan(policy({TAINTS: {}}))["web-0"].detail
    assert hint in world.plan(policy(TWO_AT_LEAST))["web-0"].detail
    world.min_available("web", 1)
    assert hint in world.plan(policy({TAINTS: {}}))["web-0"].detail
    world.put(replace(DEPLOYMENT, recreate=True))
    assert "surge" not in world.plan(policy({TAINTS: {}}))["web-0"].detail


def test_last_pod_spare_rules_out_outages():
    world = tainted("a1 a1")
    world.deploy("db", "a1", kind="StatefulSet")
    simulation = Watched(world, settings={"lastPod": "spare"} | build.UNPACED)
    assert len(simulation.run(30)) == 2 and simulation.fewest == {"web": 1, "db": 1}
    assert simulation.said("spare") == [("db-0", "last-pod")]


def test_a_timeout_gives_the_pod_back_and_it_is_not_tried_again_at_once():
    world, simulation = surging(ON | {"moveTimeout": "30s"})
    simulation.run(120)
    assert_given_back(world, simulation)
    assert simulation.said("futile") == [("web-0", "timeout")] and len(simulation.opened) == 1


@pytest.mark.parametrize(
    "change",
    [
        lambda world, simulation: setattr(simulation, "paused", True),
        lambda world, simulation: world.change(world.cluster.nodes["a1"], taints=()),
        lambda world, simulation: world.change(world.pod("web-0"), annotations={EVICT: "false"}),
    ],
    ids=["pause", "taint removed", "opted out"],
)
def test_a_surge_is_undone_when_the_pod_is_to_stay(change):
    world, simulation = surging()
    change(world, simulation)
    simulation.run(5)
    assert_given_back(world, simulation)
    assert ("web-0", "surge-undone") in simulation.said("withdrawn")


@pytest.mark.parametrize(
    "reply", [DENIED, NO_REPLY, interpret(429, "", ["DisruptionBudget"], ""), interpret(400, "", [], "")]
)
def test_a_pod_that_cannot_be_evicted_is_given_back(reply):
    world, simulation = surging()
    simulation.stuck["web-0"] = reply
    simulation.run(120)
    assert_given_back(world, simulation)


def test_a_refused_surge_is_tried_again_after_five_minutes():
    _, simulation = surging()
    simulation.replies = [interpret(400, "", [], "")]
    assert simulation.run(350, step=5) == []
    assert simulation.run(100, step=5) == ["web-0"]


def test_an_eviction_without_a_reply_is_tried_again():
    _, simulation = surging()
    simulation.replies = [NO_REPLY]
    assert simulation.run(70) == ["web-0"] and simulation.fewest == {"web": 1}


def test_brief_refusals_do_not_add_up_to_a_lasting_one():
    _, simulation = surging()
    simulation.replies = [interpret(429, "", [], "10")] * 3
    assert simulation.run(95) == ["web-0"] and not simulation.said("withdrawn")


def test_the_pod_stays_if_its_replacement_fails_at_the_last_moment():
    world, simulation = surging()
    simulation.run(56)
    simulation.before(Store, lambda: world.change(world.pods("web")[-1], ready=False))
    simulation.run(20)
    assert Evict not in simulation.last and simulation.fewest == {"web": 1}


@pytest.mark.parametrize("removed", [False, True], ids=["scaled to zero", "deleted"])
def test_the_pod_goes_with_its_workload(removed):
    world, simulation = surging()
    owner = world.change(world.cluster.owners["default/web"], replicas=0)
    world.delete(world.pods("web")[-1].uid)
    world.put(owner, removed)
    simulation.run(5)
    assert (world.cluster.pods, simulation.evicted) == ({}, [])


def test_in_a_rollout_the_pod_serves_until_the_new_revision_does():
    world, simulation = surging()
    (new,) = world.deploy("web-next", "a2", workload="web")
    world.change(new, ready=False)
    world.change(world.cluster.owners["default/web"], replicas=0)
    world.delete(next(pod.uid for pod in world.pods("web") if pod.name.startswith("web-new")))
    simulation.run(20)
    assert world.pod("web-0").serving
    world.start(new.uid)
    simulation.run(5)
    assert [pod.uid for pod in world.cluster.pods.values()] == [new.uid]


@pytest.mark.parametrize("settings", [ON, {}], ids=["still on", "turned off"])
@pytest.mark.parametrize("timeout", ["30s", "10m"])
def test_a_new_evictor_needs_only_the_mark(settings, timeout):
    world, simulation = surging()
    world.listeners.clear()
    simulation = Watched(world, settings=settings | {"moveTimeout": timeout})
    simulation.run(70)
    if timeout == "30s":
        assert_given_back(world, simulation)
    else:
        assert (simulation.evicted, simulation.fewest, world.per_node("web")) == (["web-0"], {"web": 1}, {"a2": 1})


def test_a_lost_release_is_tried_again_and_so_is_a_lost_undoing():
    world = tainted()
    world.start_seconds, simulation = 60, Watched(world)
    simulation.lost = (ReleasePod,)
    simulation.run(2)
    simulation.lost = (GiveBack,)
    simulation.restart_evictor()
    simulation.run(15)
    simulation.paused = True
    simulation.run(5)
    assert world.pod("web-0").released
    simulation.lost = ()
    simulation.run(5)
    assert_given_back(world, simulation)


def test_another_installations_released_pod_is_left_alone():
    world, simulation = surging()
    world.change(world.pod("web-0"), released=replace(world.pod("web-0").released, cluster="other"))
    simulation.start_evictor(Records())
    assert simulation.run(70) == [] and world.pod("web-0").released
    assert world.plan(policy({TAINTS: {}}))["web-0"].reason == "surging"


def test_evictions_that_end_surges_keep_to_the_rate():
    world = World("a1", "a2")
    for index in range(4):
        world.deployment(f"app{index}", "a1")
    world.taint("a1")
    simulation = Watched(world, settings=ON | {"evictionsPerSecond": 0.2, "burst": 1})
    assert len(simulation.run(40)) == 4
    assert all(later - earlier >= 5 for earlier, later in zip(simulation.times, simulation.times[1:], strict=False))


def test_surges_that_never_become_ready_hold_up_no_other_move():
    world = tainted()
    world.kubelet.broken.add("default/web")
    simulation = Watched(world, settings=ON | {"maxInFlight": 1})
    simulation.run(5)
    world.deploy("shop", "a1 a2")
    assert simulation.run(70) == ["shop-0"]


@pytest.mark.parametrize("settings", [BOTH, ON | build.HOLDS])
def test_a_node_is_emptied_without_an_outage(settings):
    world = World("a1", "a2")
    world.start_seconds = 45
    world.deploy("big", "a1 a1 a1 a1", **build.sized(600))
    for app in ("cron", "mail"):
        world.deployment(app, "a2", **build.sized(200))
    simulation = Watched(world, {HIGH: build.HIGH_CPU}, settings)
    assert len(simulation.run(120)) == 2 and not simulation.said("futile")
    assert [(world.per_node(app), simulation.fewest[app]) for app in ("cron", "mail")] == [({"a1": 1}, 1)] * 2


def test_room_is_made_for_a_pending_pod_without_an_outage():
    world = World("a1", "a2")
    cpu = world.cluster.nodes["a1"].allocatable["cpu"]
    for app, node in (("cron", "a1"), ("mail", "a2")):
        world.deployment(app, node, **build.requesting(cpu=f"{cpu // 3}m"))
    world.pending("big", **build.requesting(cpu=f"{cpu}m"))
    simulation = Watched(world, {MAKE_ROOM: {}}, BOTH)
    assert len(simulation.run(30)) == 1
    assert world.pod("big-0").ready and (simulation.fewest["cron"], simulation.fewest["mail"]) == (1, 1)


@pytest.mark.parametrize("settings", [ON, BOTH])
@pytest.mark.parametrize("strategy", [DUPLICATES, SPREAD])
def test_a_workload_at_its_min_available_is_balanced(strategy, settings):
    world = World("a1", "b1", "c1")
    world.deployment("web", "a1 a1 a1", topologySpreadConstraints=[build.spread("web")])
    world.min_available("web", 3)
    simulation = Watched(world, {strategy: {}}, settings)
    assert len(simulation.run(60)) == 2
    assert (world.per_zone("web"), simulation.fewest) == ({"a": 1, "b": 1, "c": 1}, {"web": 3})
