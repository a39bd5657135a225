"""A move may raise the excess of a lower rank, and never that of its own or a higher one."""

from collections import Counter

import pytest

from tests.support import build
from tests.support.build import (
    DUPLICATES,
    HIGH,
    HIGH_CPU,
    LOW,
    LOW_CPU,
    MAKE_ROOM,
    NODE_AFFINITY,
    SPREAD,
    TAINTS,
    policy,
)
from tests.support.random_worlds import PLACEMENT, random_world, utilization_plugins, utilization_settings
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import HOSTNAME
from unseat.protocol.reasons import Rank, rank_of
from unseat_planner.engine.engine import Engine
from unseat_planner.placement.gain import Goal
from unseat_planner.view.effort import ONE_OFF

SOFT_SPREAD = {SPREAD: build.BOTH_KINDS}


def evicted(world, plugins, settings=None):
    return [name for name, each in world.plan(policy(plugins, settings)).items() if each.verdict == "evict"]


def test_hard_spread_refills_a_zone_that_high_would_keep_empty():
    world = World("a1", "b1")
    world.deploy("big", "a1", None, cpu="2")
    world.deploy("web", "a1 a1", topologySpreadConstraints=[build.spread("web")])
    assert evicted(world, {SPREAD: {}, HIGH: HIGH_CPU}) == ["web-0"]


def test_a_node_just_above_highs_threshold_is_no_better_target_than_one_that_the_pod_would_lift_above_it():
    world = World("a1", "a2", "a3")
    world.deploy("big", "a1", None, cpu="2")
    world.deploy("other", "a2", cpu="500m")
    world.deploy("web", "a1", cpu="500m")
    world.taint("a1")
    decision = world.plan(policy({TAINTS: {}, HIGH: {"thresholds": {"cpu": 10}}}))["web-0"]
    assert (decision.verdict, decision.steered) == ("evict", False)


def test_required_affinity_may_overload_a_node_and_make_a_duplicate():
    world = World("a1")
    world.node("a2", labels={"pool": "secure"})
    world.deploy("vault", "a1 a2", cpu="1500m", affinity=build.requires("pool", "secure"))
    assert evicted(world, {NODE_AFFINITY: build.BOTH_TYPES, DUPLICATES: {}, LOW: LOW_CPU}) == ["vault-0"]


@pytest.mark.one_mode
def test_low_is_bound_by_a_workloads_wish_and_the_plan_names_its_rank():
    world = World("a1", "a2")
    world.deploy("big", "a1", None, cpu="2")
    world.deploy("web", "a1 a2", cpu="300m")
    assert evicted(world, {LOW: LOW_CPU}) == ["web-0"]
    decision = world.plan(policy({LOW: LOW_CPU, SPREAD: {}, DUPLICATES: {}}))["web-0"]
    assert "1 would make things worse for RemoveDuplicates (rank 4: wishes of the workload)" in decision.detail


def test_a_soft_taint_is_not_escaped_at_the_cost_of_another_wish():
    world = World("a2")
    world.node("a1", taints=[{"key": "spot", "effect": "PreferNoSchedule"}])
    world.deploy("web", "a1 a2")
    taints = {TAINTS: {"includePreferNoSchedule": True}}
    assert (evicted(world, taints), evicted(world, taints | {DUPLICATES: {}})) == (["web-0"], [])


UNUSABLE = {
    "tainted": lambda world: world.node("a4", taints=build.MAINTENANCE),
    "cordoned": lambda world: world.node("a4", unschedulable=True),
    "full": lambda world: (world.node("a4"), world.deploy("big", "a4", None, cpu="4")),
}


@pytest.mark.parametrize("why", UNUSABLE)
def test_soft_spread_ignores_a_domain_that_the_pod_cannot_use(why):
    world = World("a1", "a2", "a3")
    UNUSABLE[why](world)
    world.deploy("web", "a1 a1 a1 a2 a2 a3", topologySpreadConstraints=[build.spread("web", HOSTNAME, hard=False)])
    simulation = Simulation(world, policy(SOFT_SPREAD))
    assert simulation.run() == ["web-0"]
    assert (world.per_node("web"), simulation.said("futile")) == ({"a1": 2, "a2": 2, "a3": 2}, [])


def intents(world, plugins, settings):
    """The rank of each plan's most important intent."""
    engine = Engine(policy(plugins, settings), world.cluster, effort=ONE_OFF)
    engine.finish(world.now)
    found = (
        (plan.cause, rank_of(each.reason, each.soft_spread))
        for plan in engine.plans.values()
        for each in plan.findings
        if each.verdict == "evict"
    )
    best = {}
    for cause, rank in found:
        best[cause] = min(rank, best.get(cause, rank))
    return best


def down_to(rank, plugins):
    """The policy without anything of a lower rank."""
    if rank >= Rank.WORKLOAD_WISH:
        return {name: args for name, args in plugins.items() if name not in (LOW, HIGH)}
    kept = {TAINTS: {}, NODE_AFFINITY: {"nodeAffinityType": [build.REQUIRED]}, build.ANTI_AFFINITY: {}}
    kept |= {MAKE_ROOM: {}} if rank >= Rank.MUST_RUN else {}
    kept |= {SPREAD: {}} if rank >= Rank.HARD_SPREAD else {}
    return {name: args for name, args in kept.items() if name in plugins}


def test_no_lower_rank_ever_blocks_a_higher_one(steering):
    seen = Counter()
    for seed in range(100 if steering else 150):
        world = random_world(seed, replicas=(1, 8))
        plugins, settings = PLACEMENT | utilization_plugins(world), utilization_settings(world)
        del plugins[build.ANTI_AFFINITY]  # lower ranks may choose which owner's pod ends a conflict
        together = intents(world, plugins | {"PodLifeTime": {"maxPodLifeTimeSeconds": 1}}, settings)
        for rank in (Rank.MUST_LEAVE, Rank.MUST_RUN, Rank.HARD_SPREAD, Rank.WORKLOAD_WISH):
            for cause, found in intents(world, down_to(rank, plugins), settings).items():
                if found == rank:
                    assert together.get(cause) == rank, f"seed {seed}, {cause}"
                    seen[rank] += 1
    assert len(seen) == 4 and min(seen.values()) > 10, seen


@pytest.mark.one_mode
def test_asking_the_last_objector_first_rules_out_only_targets_that_help_nobody(monkeypatch):
    ask, verdicts = Goal.meets_the_same_objection, Counter()

    def checked(goal, layout, violation, arrival, name):
        is_ruled_out = ask(goal, layout, violation, arrival, name)
        gain = goal.gain(layout, violation, arrival, layout.cluster.nodes[name])
        verdicts[is_ruled_out, isinstance(gain, int)] += 1
        return is_ruled_out

    monkeypatch.setattr(Goal, "meets_the_same_objection", checked)
    for seed in range(60):
        world = random_world(seed, replicas=(1, 8))
        intents(world, PLACEMENT | utilization_plugins(world), utilization_settings(world) | {"steering": True})
    assert verdicts[True, False] > 10 and verdicts[False, True] > 10 and not verdicts[True, True], verdicts
