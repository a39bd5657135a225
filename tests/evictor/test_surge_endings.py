"""A surge ends, by an eviction or by giving its pod back, only when that takes nothing down."""

import pytest
from msgspec.structs import replace

from tests.evictor.test_surge import BOTH, DEPLOYMENT, ON, Watched, assert_given_back, surging, tainted
from tests.support import build
from tests.support.build import HIGH, TAINTS
from tests.support.world import World
from unseat.base.selectors import Selector
from unseat.base.wellknown import EVICT, SURGE
from unseat.model import Service, Taint
from unseat_evictor.state.effects import Ungate
from unseat_sim.kubernetes.model import Kubernetes

DRAINING = Taint("karpenter.sh/disrupted", "NoSchedule")
NODE_LOSSES = {
    "drained": lambda world, name: world.taint(name, DRAINING),
    "down": lambda world, name: world.change(world.cluster.nodes[name], ready=False),
    "deleted": lambda world, name: world.put(world.cluster.nodes[name], removed=True),
}


def roll_out(world):
    """Leaves the old ReplicaSet scaled to zero, and returns the new revision's pod, which is not ready."""
    (replacement,) = (pod for pod in world.pods("web") if not pod.released)
    (new,) = world.deploy("web-next", "a2", workload="web")
    world.change(new, ready=False)
    world.change(world.cluster.owners["default/web"], replicas=0)
    world.delete(replacement.uid)
    return new


@pytest.mark.parametrize("paused", [True, False], ids=["pause", "timeout"])
def test_the_last_ready_pod_outlasts_a_rollout_that_is_stuck(paused):
    world, simulation = surging(ON | {"moveTimeout": "30s"})
    new = roll_out(world)
    simulation.paused = paused
    simulation.run(100)
    assert world.pod("web-0").serving
    world.start(new.uid)
    simulation.run(5)
    assert list(world.cluster.pods) == [new.uid]


@pytest.mark.parametrize("strategy", ["recreate", "no_max_surge"])
def test_it_does_not_outlast_a_rollout_that_wants_no_extra_pod(strategy):
    world, simulation = surging()
    world.put(replace(DEPLOYMENT, **{strategy: True}))
    new = roll_out(world)
    simulation.run(5)
    assert list(world.cluster.pods) == [new.uid]


def test_opting_out_undoes_an_open_surge():
    world, simulation = surging(ON | {"lastPod": "spare"})
    world.put(replace(DEPLOYMENT, annotations={SURGE: "false"}))
    simulation.run(5)
    assert_given_back(world, simulation)


def surge_under_a_shared_budget():
    """Somebody else evicts `mail` with the disruption that cron's replacement allows."""
    world = World("a1", "a2", "a3")
    world.start_seconds = 60
    for app, node in (("cron", "a1"), ("mail", "a3")):
        world.deployment(app, node, labels={"team": "ops"})
    world.change(world.cluster.owners["default/cron"], min_ready_seconds=10)
    world.min_available("ops", 2, team="ops")
    world.taint("a1")
    simulation = Watched(world, settings=ON | {"moveTimeout": "3m"})
    simulation.run(65)
    assert Kubernetes.evict(world, "default/mail-0") is None
    return world, simulation


@pytest.mark.parametrize("paused", [False, True])
def test_both_pods_stay_until_a_shared_budget_has_recovered(paused):
    world, simulation = surge_under_a_shared_budget()
    simulation.paused, healthy = paused, []
    simulation.run(80, each=lambda: healthy.append(sum(pod.serving for pod in world.cluster.pods.values())))
    assert (min(healthy), world.per_node("cron").keys()) == (2, {"a1" if paused else "a2"})
    assert not world.cluster.released


def test_both_pods_stay_past_the_timeout_while_a_shared_budget_needs_them():
    world, simulation = surge_under_a_shared_budget()
    world.kubelet.broken.add("default/mail")
    simulation.run(130)
    assert world.per_node("cron") == {"a1": 1, "a2": 1}
    assert "PodDisruptionBudget ops needs" in simulation.last_word("cron-0").detail


def test_a_budget_that_asks_for_more_pods_than_there_are_undoes_the_surge():
    world, simulation = surging()
    world.min_available("web", 2)
    simulation.run(80)
    assert_given_back(world, simulation)


@pytest.mark.parametrize("loss", NODE_LOSSES)
def test_a_pause_keeps_the_replacement_of_a_pod_that_is_losing_its_node(loss):
    world, simulation = surging()
    NODE_LOSSES[loss](world, "a1")
    simulation.paused = True
    assert simulation.run(90) == []
    assert [pod.node for pod in world.pods("web") if pod.serving and not pod.released] == ["a2"]


def test_a_protected_pod_on_a_draining_node_is_not_evicted_and_is_given_back_in_the_end():
    world, simulation = surging(ON | {"moveTimeout": "2m"})
    world.node("a3")
    world.taint("a1", DRAINING)
    world.change(world.pod("web-0"), annotations={EVICT: "false"})
    simulation.run(130)
    assert_given_back(world, simulation)


def packing():
    """The pod is released, and its replacement is still gated."""
    world = World("a1", "a2", "a3")
    world.start_seconds = 60
    world.deploy("big", "a1 a1 a1 a1", **build.sized(600))
    world.deployment("web", "a2", **build.sized(200))
    simulation = Watched(world, {HIGH: build.HIGH_CPU, TAINTS: {}}, BOTH)
    simulation.lost = (Ungate,)
    simulation.run(1)
    simulation.lost = ()
    (gated,) = world.cluster.on_node[""]
    return world, simulation, gated


def test_a_surge_that_did_not_help_packing_does_not_delay_a_drain():
    world, simulation, gated = packing()
    world.change(gated, gated=False, steering_gate=False, labels={"app": "web"}, node="a3")
    assert simulation.run(100) == [] and simulation.said("futile") == [("web-0", "no-gain")]
    assert len(simulation.opened) == 1
    world.taint("a2")
    assert simulation.run(80) == ["web-0"]


def test_the_replacement_of_a_pod_that_has_failed_stays_wherever_it_lands():
    world, simulation, gated = packing()
    world.change(world.pod("web-0"), ready=False)
    world.change(gated, gated=False, steering_gate=False, labels={"app": "web"}, node="a3")
    simulation.run(5)
    assert world.cluster.pods[gated.uid].active


@pytest.mark.parametrize("loss", NODE_LOSSES)
def test_a_replacement_that_is_losing_its_node_takes_over_from_nobody(loss):
    world, simulation = surging()
    world.node("a3")
    simulation.run(50)
    NODE_LOSSES[loss](world, "a2")
    assert simulation.run(30) == [] and world.pod("web-0").serving


@pytest.mark.parametrize(("behind_a_service", "fewest"), [(True, 1), (False, 0)])
@pytest.mark.parametrize("settings", [ON, {"lastPod": "spare"}])
def test_a_pod_of_negative_priority_is_a_placeholder_unless_a_service_selects_it(settings, behind_a_service, fewest):
    world = tainted(priority=-1)
    if behind_a_service:
        world.put(Service("s", "s", "default", Selector.of({"app": "web"})))
    simulation = Watched(world, settings=settings)
    simulation.run(20)
    assert simulation.fewest.get("web", 1) == fewest


def test_a_spared_pod_becomes_a_placeholder_when_its_service_goes():
    world = tainted(priority=-1)
    service = world.put(Service("s", "s", "default", Selector.of({"app": "web"})))
    simulation = Watched(world, settings={"lastPod": "spare"})
    assert simulation.run(5) == []
    world.put(service, removed=True)
    assert simulation.run(5) == ["web-0"]
