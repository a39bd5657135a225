"""Small clusters in which deschedulers are known to go wrong, played out with the planner and the evictor."""

import pytest

from tests.support import build
from tests.support.build import DUPLICATES, NODE_AFFINITY, SPREAD, TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import DO_NOT_DISRUPT, EVICT, HOSTNAME, SAFE_TO_EVICT
from unseat.model import CORDON_TAINT, Taint

OLD = {"PodLifeTime": {"maxPodLifeTimeSeconds": 3600}}
BY_ZONE = {"topologySpreadConstraints": [build.spread("web")]}


def cordon(world, *names):
    for name in names:
        world.change(world.cluster.nodes[name], cordoned=True, taints=(CORDON_TAINT,))


def test_a_preferred_node_that_is_full_attracts_nothing_until_it_has_room():
    world = World("a1", "a2")
    world.node("a3", labels={"pool": "spot"})
    (filler,) = world.deploy("filler", "a3", cpu="4")
    world.deploy("web", "a1", affinity=build.prefers("pool", "spot"))
    simulation = Simulation(world, policy({NODE_AFFINITY: build.BOTH_TYPES}))

    assert simulation.run() == []
    assert simulation.said("spare") == [("web-0", "no-gain")]
    assert simulation.last_word("web-0").detail.endswith(
        "no node would be a better place for it: 1 is where it runs now, 1 lacks cpu, 1 would be no better"
    )
    world.put(filler, removed=True)
    assert (simulation.run(), world.per_node("web")) == (["web-0"], {"a3": 1})


def test_a_soft_spread_that_a_hard_one_forbids_is_reported_once():
    world = World("a1", "a2", "a3", "b1")
    constraints = [build.spread("web"), build.spread("web", HOSTNAME, hard=False)]
    world.deploy("web", "a1 a2 b1 b1", topologySpreadConstraints=constraints)
    simulation = Simulation(world, policy({SPREAD: build.BOTH_KINDS}))

    assert simulation.run() == []
    assert [(each.verdict, each.pod) for each in simulation.decisions] == [("spare", "default/web-2")]
    assert "3 would break its spread over topology.kubernetes.io/zone" in simulation.decisions[0].detail


def test_duplicates_stay_until_the_empty_node_has_room():
    world = World("a1", "a2", "a3")
    (filler,) = world.deploy("filler", "a3", cpu="4")
    world.deploy("web", "a1 a1 a2")
    simulation = Simulation(world, policy({DUPLICATES: {}}))

    assert simulation.run() == []
    world.put(filler, removed=True)
    assert (simulation.run(), world.per_node("web")) == (["web-0"], {"a1": 1, "a2": 1, "a3": 1})


def test_more_replicas_than_nodes_with_some_cordoned_come_to_rest():
    names = [f"a{i:02}" for i in range(20)]
    world = World(*names)
    cordon(world, *names[16:])
    world.deploy("web", names[:8] * 4)
    simulation = Simulation(world, policy({DUPLICATES: {}}))

    assert len(simulation.run()) == 16
    assert len(simulation.run(7200, step=60)) == 16
    assert world.per_node("web") == dict.fromkeys(names[:16], 2)


def test_pods_younger_than_min_pod_age_still_count():
    world = World("a1", "b1")
    for pod in world.deploy("web", "a1 a1 b1 b1", **BY_ZONE)[2:]:
        world.change(pod, started=world.now)

    assert world.plan(policy({"DefaultEvictor": {"minPodAge": "1h"}, SPREAD: {}})) == {}


@pytest.mark.parametrize(("carrier_on", "evicted"), [("a1", ["web-0"]), ("a2", [])])
def test_pods_without_the_constraint_are_counted_and_never_evicted(carrier_on, evicted):
    world = World("a1", "a2")
    world.deploy("batch", "a1 a1 a1", kind="Job", labels={"app": "web"})
    world.deploy("web", carrier_on, topologySpreadConstraints=[build.spread("web", HOSTNAME)])

    assert Simulation(world, policy({SPREAD: {}})).run() == evicted


def test_old_replicas_without_a_budget_go_one_at_a_time():
    world = World("a1", "a2")
    world.deploy("web", "a1 a1 a2")
    simulation = Simulation(world, policy(OLD))

    assert simulation.run() == ["web-0", "web-1", "web-2"]
    assert [time - simulation.times[0] for time in simulation.times] == [0, 2, 4]


@pytest.mark.parametrize(("cordoned", "evictions"), [(3, 4), (4, 0)])
def test_cordoned_nodes_give_up_only_what_fits_and_too_many_set_the_brake(cordoned, evictions):
    names = [f"a{i}" for i in range(cordoned)]
    world = World(*names, "b1")
    for app in ("web", "api", "db"):
        world.deploy(app, names, cpu="1")
    cordon(world, *names)
    simulation = Simulation(world, policy({TAINTS: {}}))

    assert len(simulation.run()) == evictions
    assert not world.cluster.on_node[""]
    waiting = {simulation.last_word(pod.name).reason for name in names for pod in world.cluster.on_node[name]}
    assert "no-room" in waiting if evictions else waiting == {"brake-cordons"}


@pytest.mark.parametrize(("args", "evicted"), [({}, []), ({"includedTaints": ["karpenter.sh/disrupted"]}, ["web-0"])])
def test_another_controllers_drain_is_left_to_it_unless_the_policy_names_its_taint(args, evicted):
    world = World("a1", "a2")
    world.deploy("web", "a1")
    world.taint("a1", Taint("karpenter.sh/disrupted", "NoSchedule"))

    assert Simulation(world, policy({TAINTS: args})).run() == evicted


def test_a_start_up_taint_must_last_longer_than_others():
    world = World("a1", "a2")
    world.deploy("web", "a1 a2")
    simulation = Simulation(world, policy({TAINTS: {}}))
    for name in ("a1", "a2", "a1", "a2"):
        world.taint(name, Taint("node.cilium.io/agent-not-ready", "NoSchedule"))
        assert simulation.run(90) == []
        world.change(world.cluster.nodes[name], taints=())

    world.taint("a1", Taint("node.cilium.io/agent-not-ready", "NoSchedule"))
    assert (list(simulation.run(299)), simulation.run(1)) == ([], ["web-0"])


def test_a_failed_pod_is_no_replica():
    world = World("a1", "a2")
    world.change(world.deploy("web", "a1 a2")[1], phase="Failed", ready=False)
    world.taint("a1")

    (decision,) = world.plan(policy({"DefaultEvictor": {"minReplicas": 2}, TAINTS: {}})).values()
    assert (decision.verdict, decision.reason) == ("spare", "min-replicas")


def test_node_fit_sees_that_a_dead_zone_pins_the_spread():
    world = World("a1", "a2")
    world.node("b1", ready=False, taints=[{"key": "node.kubernetes.io/not-ready", "effect": "NoSchedule"}])
    world.change(world.deploy("web", ["a1", "a2", ""], **BY_ZONE)[2], phase="Pending", ready=False)

    plan = world.plan(policy(OLD | {"DefaultEvictor": {"nodeFit": True}}))
    assert {name: (each.verdict, each.reason) for name, each in plan.items()} == dict.fromkeys(
        ("web-0", "web-1"), ("spare", "no-room")
    )


def test_a_rollout_is_judged_when_it_ends():
    world = World("a1", "b1")
    (old,) = world.deploy("old", "a1", workload="web", **BY_ZONE)
    world.deploy("new", "a1 a1", workload="web", **BY_ZONE)
    simulation = Simulation(world, policy({SPREAD: {}}))

    assert (simulation.run(), simulation.said("spare")) == ([], [("new-0", "rollout")])
    world.change(world.cluster.owners[old.owner_uid], replicas=0)
    world.put(old, removed=True)
    assert simulation.run() == ["new-0"]


def test_each_pod_goes_as_soon_as_the_budget_returns():
    world = World("a1", "a2")
    world.deploy("web", "a1 a1 a1 a1")
    world.budget("web", unavailable=1)
    world.taint("a1")
    simulation = Simulation(world, policy({TAINTS: {}}, build.UNPACED))

    assert simulation.run() == simulation.attempts == ["web-0", "web-1", "web-2", "web-3"]
    assert [time - simulation.times[0] for time in simulation.times] == [0, 2, 4, 6]


def test_plan_names_the_budget_that_a_pod_waits_for():
    world = World("a1", "a2")
    world.deploy("web", "a1")
    world.budget("web", unavailable=0, name="keep-web")
    world.taint("a1")

    decision = world.plan(policy({TAINTS: {}}))["web-0"]
    assert decision.verdict == "wait"
    assert "default/keep-web" in decision.detail


@pytest.mark.parametrize(
    ("annotation", "value"),
    [(EVICT, "false"), (DO_NOT_DISRUPT, "true"), (SAFE_TO_EVICT, "false"), (SAFE_TO_EVICT, "on-completion")],
)
def test_an_opt_out_is_named_and_outweighs_the_evict_annotation(annotation, value):
    world = World("a1", "a2")
    world.change(world.deploy("web", "a1")[0], annotations={EVICT: "true"} | {annotation: value})

    decision = world.plan(policy(OLD))["web-0"]
    assert decision.verdict == "spare"
    assert f'{annotation}: "{value}"' in decision.detail


def test_without_topology_balance_node_fit_one_pod_at_a_time_goes_into_pending():
    world = World("a1", "b1")
    world.deploy("filler", "b1", cpu="4")
    world.deploy("web", "a1 a1 a1 a1", **BY_ZONE)
    assert world.plan(policy({SPREAD: {}}))["web-0"].verdict == "spare"
    simulation = Simulation(world, policy({SPREAD: {"topologyBalanceNodeFit": False}}, build.UNPACED))

    assert (simulation.run(), world.per_zone("web")) == (["web-0"], {"a": 3, "": 1})
    world.node("b2")
    assert (simulation.run(), world.per_zone("web")) == (["web-0", "web-1"], {"a": 2, "b": 2})
