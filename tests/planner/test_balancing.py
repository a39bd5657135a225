"""Spread, duplicates and node affinity."""

import pytest

from tests.support import build
from tests.support.build import DUPLICATES, NODE_AFFINITY, SPREAD, TAINTS, policy, spread
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.wellknown import HOSTNAME, PREFER_NO_EVICTION, REVISION, SCALE_DOWN_CANDIDATE, ZONE
from unseat.model import Taint
from unseat_planner.strategies.duplicates import even_share
from unseat_planner.strategies.skew import fewest_moves


def victims(world, plugins):
    return sorted(name for name, each in world.plan(policy(plugins)).items() if each.verdict != "spare")


def run(world, plugins, **settings):
    return Simulation(world, policy(plugins, settings)).run()


@pytest.mark.parametrize(
    ("sizes", "max_skew", "moves"),
    [({6: 2, 0: 1}, 1, 4), ({6: 1, 5: 1, 1: 1}, 1, 3), ({3: 1, 1: 1, 0: 1}, 2, 1), ({1: 3, 0: 9}, 1, 0), ({}, 1, 0)],
)
def test_excess_is_the_fewest_moves(sizes, max_skew, moves):
    assert fewest_moves(sizes, max_skew, floor_is_zero=False) == moves


@pytest.mark.parametrize(
    ("third_node", "constraint", "spec", "zones"),
    [
        ({}, {}, {}, {"a": 2, "b": 2, "c": 2}),
        ({"cpu": 0.1}, {}, {}, {"a": 2, "b": 3, "c": 1}),
        ({"taints": build.MAINTENANCE}, {}, {}, {"a": 3, "b": 3}),
        ({"taints": build.MAINTENANCE}, {}, {"tolerations": [{"key": "maintenance"}]}, {"a": 2, "b": 2, "c": 2}),
        ({}, {"maxSkew": 3}, {}, {"a": 3, "b": 3}),
        ({}, {"whenUnsatisfiable": "ScheduleAnyway"}, {}, {"a": 3, "b": 3}),
        ({}, {"labelSelector": {}}, {}, {"a": 3, "b": 3}),
        ({}, {}, {"schedulerName": "unknown"}, {"a": 2, "b": 2, "c": 2}),
    ],
)
def test_a_new_zone(third_node, constraint, spec, zones):
    world = World("a1", "b1")
    world.node("c1", **third_node)
    world.deploy("web", "a1 a1 a1 b1 b1 b1", topologySpreadConstraints=[spread("web", **constraint)], **spec)

    assert len(run(world, {SPREAD: {}})) == zones.get("c", 0)
    assert world.per_zone("web") == zones


@pytest.mark.parametrize(
    ("constraint", "spec", "reported"),
    [
        ({}, {}, True),
        ({"nodeTaintsPolicy": "Honor"}, {}, False),
        ({}, {"affinity": build.requires(ZONE, "a", "b")}, False),
        ({"nodeAffinityPolicy": "Ignore"}, {"affinity": build.requires(ZONE, "a", "b")}, True),
        ({"nodeTaintsPolicy": "Honor", "minDomains": 3}, {}, True),
    ],
)
def test_which_nodes_form_domains(constraint, spec, reported):
    world = World("a1", "b1")
    world.node("c1", taints=build.MAINTENANCE)
    world.deploy("web", "a1 a1 b1 b1", topologySpreadConstraints=[spread("web", **constraint)], **spec)

    assert [each.verdict for each in world.plan(policy({SPREAD: {}})).values()] == ["spare"] * reported


def test_match_label_keys_split_a_selector():
    world = World("a1", "b1")
    for track, nodes in (("blue", "a1 a1"), ("green", "b1 b1")):
        constraints = [spread("web", matchLabelKeys=["track"])]
        world.deploy(track, nodes, labels={"app": "web", "track": track}, topologySpreadConstraints=constraints)

    assert victims(world, {SPREAD: {}}) == ["blue-0", "green-0"]


def test_one_move_serves_two_constraints():
    world = World("a1", "a2", "b1", "b2")
    world.deploy("web", "a1 a2 a2 b1", topologySpreadConstraints=[spread("web"), spread("web", HOSTNAME)])

    assert run(world, {SPREAD: {}, DUPLICATES: {}}) == ["web-1"]


def test_zone_moves_leave_the_hosts_even_too():
    world = World("a1", "a2", "b1", "c1")
    world.deploy(
        "web", "a1 a1 a2 a2 a2", topologySpreadConstraints=[spread("web"), spread("web", HOSTNAME, hard=False)]
    )

    assert len(run(world, {SPREAD: build.BOTH_KINDS})) == 3


def test_a_small_zone_is_filled_with_small_pods():
    world = World("a1", "b1")
    world.node("c1", cpu=1)
    constraints = [spread("", labelSelector=build.selector(tier="front"))]
    for app, nodes, cpu in (("big", "a1 b1", "1"), ("small", "a1 a1 b1 b1", "500m")):
        world.deploy(app, nodes, labels={"tier": "front"}, cpu=cpu, topologySpreadConstraints=constraints)

    assert run(world, {SPREAD: {}}) == ["small-0", "small-2"]


def test_plan_lets_independent_workloads_go_together_but_not_into_the_same_room():
    world = World("a1")
    world.node("b1", cpu=2)
    for app in ("api", "db", "web"):
        world.deploy(app, "a1", cpu="1", affinity=build.prefers(ZONE, "b"))

    plan = world.plan(policy({NODE_AFFINITY: build.BOTH_TYPES}))
    assert {name: each.verdict for name, each in plan.items()} == {"api-0": "evict", "db-0": "evict", "web-0": "spare"}


def test_a_hard_constraint_is_mended_at_the_cost_of_a_soft_one_and_of_duplicates():
    world = World("a1", "a2", "a3", "b1")
    world.deploy("web", "a1 a2 a3 b1", topologySpreadConstraints=[spread("web"), spread("web", HOSTNAME, hard=False)])

    assert len(run(world, {SPREAD: build.BOTH_KINDS, DUPLICATES: {}})) == 1
    assert world.per_zone("web") == {"a": 2, "b": 2}


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ({"priority": 9}, {"priority": 1}, ["api-0", "api-1"]),
        ({"priority": 1}, {"priority": 9, "cpu": "50m"}, ["web-0", "web-1"]),
        ({"priority": 1, "nodeSelector": {HOSTNAME: "a1"}}, {"priority": 9}, ["api-0", "api-1"]),
    ],
)
def test_a_selector_over_two_workloads_gets_one_plan_with_the_lowest_priority_first(first, second, expected):
    world = World("a1", "b1")
    constraints = [spread("", labelSelector=build.selector(tier="front"), nodeAffinityPolicy="Ignore")]
    for app, spec in (("web", first), ("api", second)):
        world.deploy(app, "a1 a1", labels={"tier": "front"}, topologySpreadConstraints=constraints, **spec)

    assert victims(world, {SPREAD: {}}) == expected


def test_each_budget_is_spent_as_victims_are_chosen():
    world = World("a1", "b1")
    constraints = [spread("", labelSelector=build.selector(tier="front"))]
    for app, priority, unavailable in (("closed", 0, 0), ("tight", 1, 1), ("loose", 2, 2)):
        world.deploy(app, "a1 a1", labels={"tier": "front"}, priority=priority, topologySpreadConstraints=constraints)
        world.budget(app, unavailable)

    assert victims(world, {SPREAD: {}}) == ["loose-0", "loose-1", "tight-0"]


def test_the_only_ready_pod_and_one_that_would_rather_stay_come_last():
    world = World("a1", "b1")
    constraints = [spread("", labelSelector=build.selector(tier="front"))]
    world.deploy("single", "a1", labels={"tier": "front"}, priority=0, topologySpreadConstraints=constraints)
    first, _ = world.deploy("web", "a1 a1", labels={"tier": "front"}, priority=5, topologySpreadConstraints=constraints)
    world.change(first, annotations={PREFER_NO_EVICTION: ""})

    assert victims(world, {SPREAD: {}}) == ["web-1"]


def test_zonal_volumes_pin_their_pods_and_the_reason_says_so():
    world = World("a1", "a2", "b1", "b2", "b3")
    for pod in world.deploy("db", "a1 a2", "StatefulSet", topologySpreadConstraints=[spread("db", hard=False)]):
        world.add(*build.bound_claim(pod.name, "a"))
        world.change(pod, claims=(pod.name,))

    for args in (build.BOTH_KINDS, build.BOTH_KINDS | {"topologyBalanceNodeFit": False}):
        (decision,) = world.plan(policy({SPREAD: args})).values()
        assert decision.verdict == "spare"
        assert "for it: 3 are outside the volume's zone" in decision.detail


def test_a_pending_pod_takes_the_new_room_first():
    world = World()
    world.node("a1", cpu=2)
    world.node("a2", cpu=1)
    world.deploy("web", "a1 a1", cpu="1")
    assert victims(world, {DUPLICATES: {}}) == ["web-0"]

    world.change(world.deploy("waiting", [""], cpu="1")[0], phase="Pending", ready=False)
    assert victims(world, {DUPLICATES: {}}) == []


@pytest.mark.one_mode
@pytest.mark.parametrize(
    ("spec", "settings", "says"),
    [
        (
            {"affinity": build.prefers(HOSTNAME, "a1")},
            {},
            "only 1 of 2 nodes would be a better place for it, and the scheduler",
        ),
        ({"schedulerName": "unknown"}, {}, "only 1 of 2 nodes would be a better place for it, and the scheduler"),
        ({"resourceClaims": [{}]}, {}, "cannot be judged"),
    ],
)
def test_duplicates_stay_if_the_replacement_may_well_come_back(spec, settings, says):
    world = World("a1", "a2")
    world.deploy("web", "a1 a1", **spec)

    (decision,) = world.plan(policy({DUPLICATES: {}}, settings)).values()
    assert decision.verdict == "spare"
    assert says in decision.detail


@pytest.mark.parametrize(("pods", "open_nodes", "closed", "share"), [(6, 3, [], 2), (9, 2, [1], 4), (3, 0, [2], 3)])
def test_the_even_share(pods, open_nodes, closed, share):
    assert even_share(pods, open_nodes, closed) == share


def test_the_even_share_rises_when_nodes_are_full():
    world = World("a1", "a2")
    world.node("a3", cpu=0.1)
    world.deploy("web", ["a1"] * 7 + ["a2", "a3"])

    assert len(run(world, {DUPLICATES: {}})) == 3
    assert world.per_node("web") == {"a1": 4, "a2": 4, "a3": 1}


@pytest.mark.parametrize("plugin", [DUPLICATES, "DefaultEvictor"])
def test_a_label_selector_narrows_the_victims_and_not_the_count(plugin):
    world = World("a1", "a2", "a3")
    for pod in world.deploy("web", "a1 a1 a1 a2 a2 a2")[2::3]:
        world.change(pod, labels=pod.labels | {"movable": "yes"})

    assert run(world, {DUPLICATES: {}, plugin: {"labelSelector": build.selector(movable="yes")}}) == ["web-2", "web-5"]


def test_what_duplicates_leaves_alone():
    world = World("a1", "a2", "a3")
    world.taint("a3", Taint("ToBeDeletedByClusterAutoscaler", "NoSchedule"))
    world.deploy("job", "a1 a1", "Job")
    world.deploy("custom", "a1 a1", "Operator")
    world.deploy("draining", "a1 a1 a1 a3")
    for pod in world.deploy("db", "a1 a1", "StatefulSet"):
        world.change(pod, labels=pod.labels | {REVISION: pod.name})

    plan = world.plan(policy({DUPLICATES: {"excludeOwnerKinds": ["Operator"]}}))
    assert {name: (each.verdict, each.reason) for name, each in plan.items()} == {
        "job-0": ("spare", "running-job"),
        "draining-0": ("spare", "workload-draining"),
        "db-0": ("spare", "rollout"),
    }


def test_balancing_never_aims_at_a_node_marked_for_scale_down():
    world = World("a1", "b1")
    world.taint("b1", Taint(SCALE_DOWN_CANDIDATE, "PreferNoSchedule"))
    world.deploy("web", "a1 a1", topologySpreadConstraints=[spread("web")])

    assert victims(world, {SPREAD: {}, DUPLICATES: {}}) == []


def test_a_move_may_not_raise_another_strategys_excess():
    world = World("a1")
    world.node("a2", labels={"pool": "spot"})
    world.deploy("web", "a1 a2", affinity=build.prefers("pool", "spot"))
    affinity = {NODE_AFFINITY: build.BOTH_TYPES}

    assert victims(world, affinity) == ["web-0"]
    assert "worse for RemoveDuplicates" in world.plan(policy(affinity | {DUPLICATES: {}}))["web-0"].detail


@pytest.mark.parametrize("spec", [{"nodeSelector": {"pool": "x"}}, {"affinity": build.requires("pool", "x")}])
def test_required_affinity_moves_only_as_many_as_fit(spec):
    world = World("a1")
    world.node("a2", labels={"pool": "x"})
    world.deploy("web", "a1 a1 a1", cpu="1500m", **spec)

    assert victims(world, {NODE_AFFINITY: {"nodeAffinityType": [build.PREFERRED]}}) == []
    assert victims(world, {NODE_AFFINITY: build.BOTH_TYPES}) == ["web-0", "web-1"]
    assert run(world, {NODE_AFFINITY: build.BOTH_TYPES}, **build.UNPACED) == ["web-0", "web-1"]


def test_balancing_settles_from_when_it_becomes_possible_and_only_once():
    world = World("a1")
    world.node("a2", cpu=0)
    world.deploy("web", "a1 a1 a1 a1")
    simulation = Simulation(world, policy({DUPLICATES: {}, TAINTS: {}}, {"balanceSettle": "2m"}))
    simulation.run(600, step=10)

    world.node("a2")
    assert simulation.run(119) == []
    assert simulation.run(5) == ["web-0", "web-1"]
