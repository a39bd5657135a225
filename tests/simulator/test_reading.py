"""What helps to read an outcome, in every format: why pods stay, luck, crowding and a comparison's verdict."""

import pytest

from tests.simulator.snapshots import EXAMPLE, app, nodes
from tests.support.build import DUPLICATES, HIGH, HIGH_CPU, LOW, LOW_CPU, MAKE_ROOM, TAINTS
from unseat.protocol.reasons import Kind, Reason
from unseat_cli.commands.simulate.remedies import REMEDIES

STEERING = {"steering": True}
CLUSTER = nodes("a1 a2 b1")
BUSY = app("big", "a2 b1", cpu="2")
SPARE = CLUSTER + app("web", "a1 a2 b1") + BUSY  # packing empties a1


def words(result):
    return " ".join(result.out.split())


@pytest.mark.parametrize(
    ("plugins", "items", "detail"),
    [
        ({LOW: LOW_CPU}, app("web", "a1 a1 b1 b1", cpu="1500m"), "no node is under the thresholds"),
        (
            {HIGH: HIGH_CPU | {"numberOfNodes": 1}},
            app("web", "a1") + app("big", "b1", cpu="2"),
            "no more nodes than numberOfNodes (1) are underused",
        ),
    ],
)
def test_an_excess_that_the_thresholds_leave_alone_has_a_reason(simulate, plugins, items, detail):
    outcome = simulate(nodes("a1 b1") + items, plugins).json
    (obstacle,) = outcome["stays"]
    assert (outcome["evictions"], obstacle["reason"]) == (0, "too-few-underused")
    assert detail in obstacle["detail"] and "thresholds" in obstacle["remedy"]
    assert obstacle["byPod"][0]["workload"] == "Deployment/web"
    assert f"REMEDY too-few-underused {obstacle['remedy']}" in words(
        simulate(nodes("a1 b1") + items, plugins, "-o=wide")
    )


def test_a_pending_pod_that_the_planner_passes_over_is_named(simulate):
    items = nodes("a1 b1") + app("huge", "-", cpu="9", schedulingGates=[{"name": "quota"}])
    (obstacle,) = simulate(items, {MAKE_ROOM: {}}).json["stays"]
    assert (obstacle["reason"], obstacle["pods"]) == ("no-plan", ["default/huge-0"])


def test_each_reason_that_can_last_has_a_remedy():
    lasting = (Kind.PROTECTION, Kind.PLACEMENT, Kind.BUDGET, Kind.BRAKE)
    assert {each for each in Reason if each.kind in lasting} - REMEDIES.keys() == {Reason.NEW_POD}  # of `run --once`


def test_a_setting_is_offered_only_while_it_is_off(simulate):
    items = nodes("a1 b1 b2") + app("web", "a1") + app("big", "b1", cpu="2")
    (obstacle,) = simulate(items, {HIGH: HIGH_CPU}).json["stays"]
    assert obstacle["remedy"].startswith("Try --set steering=true.")
    assert simulate(items, {HIGH: HIGH_CPU}, "--set=steering=true").json["stays"] == []


def test_other_seeds_are_real_runs_and_the_worst_is_named(simulate):
    """The drained pod lands by lot on b1, which has only a DaemonSet's pod, or on b2."""
    items = nodes("a1 b1 b2") + app("web", "a1") + app("other", "b2") + app("agent", "b1", "DaemonSet")
    arguments = items, {TAINTS: {}}, "--cordon=a1"
    taken = [len(simulate(*arguments, f"--seed={seed}").json["taken"]["nodes"]) for seed in range(6)]
    outcome = simulate(*arguments, "--seeds=6").json
    assert [(each["seed"], each["nodesTaken"]) for each in outcome["otherSeeds"]] == list(enumerate(taken))[1:]
    lucky = next(seed for seed in range(5) if taken[seed : seed + 2] == [0, 1])
    text = words(simulate(*arguments, f"--seed={lucky}", "--seeds=2", "-o=table"))
    assert f"Luck matters: of 2 seeds tried, seed {lucky + 1} ends with 1 more node in use." in text
    assert "Another seed may gain less" in words(simulate(*arguments, "--seeds=1", "-o=table"))


def test_json_has_the_warnings_and_tries_one_seed(simulate, unseat):
    result = simulate(SPARE, {TAINTS: {}}, "--cordon=a1")
    assert [f"warning: {each}" for each in result.json["warnings"]] == result.err.splitlines() != []
    assert (result.json["drewLots"], result.json["otherSeeds"]) == (True, [])
    assert "is not a count" in unseat(*EXAMPLE, "--seeds=0").err


def test_nodes_that_end_nearly_full_are_named(simulate):
    items = nodes("a1 b1") + app("web", "a1", cpu="500m") + app("big", "b1", cpu="3400m")
    (full,) = simulate(items, {HIGH: HIGH_CPU}, settings=STEERING).json["nearlyFull"]
    assert (full["name"], full["before"]["cpu"], full["after"]["cpu"]) == ("b1", 85, 97.5)
    text = words(simulate(items, {HIGH: HIGH_CPU}, "-o=table", settings=STEERING))
    assert "Crowding 1 of 1 node in use would end 97% full (before: 0)" in text
    day = words(simulate(nodes("a1") + app("web", "a1", cpu="4"), {TAINTS: {}}, "--scale=2@13:00", "-o=table"))
    assert "2 of 2 nodes in use would end 100% full (before: 1)" in day  # the autoscaler has added one
    assert "Crowding" not in simulate(SPARE, {HIGH: HIGH_CPU}, "-o=table", settings=STEERING).out


@pytest.mark.parametrize(
    ("items", "other", "better", "text"),
    [
        (SPARE, {TAINTS: {}}, "policy", "policy.json does better. policy.json frees 1 more node, with 1 more"),
        (SPARE, {HIGH: HIGH_CPU}, None, "Neither policy is better: they gain the same, with as many evictions."),
        (SPARE, {DUPLICATES: {}}, None, f"It does not enable {DUPLICATES}, and raises the pods above the even share"),
        (CLUSTER + app("solo", "a1") + BUSY, {TAINTS: {}}, None, "other.json is safer, but not better in every"),
    ],
)
def test_the_verdict(simulate, policy, items, other, better, text):
    flags = "--against", policy(other, STEERING, name="other.json"), "--remove-empty-nodes=false"
    verdict = simulate(items, {HIGH: HIGH_CPU}, *flags, settings=STEERING).json["verdict"]
    assert verdict["better"] == better and text in verdict["text"]


def test_a_strategy_with_other_thresholds_is_measured_both_ways_and_long_names_stay(simulate, policy):
    name = "production-eu-central-1-lenient.json"
    other = policy({LOW: {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 90}}}, name=name)
    items = nodes("a1 b1") + app("web", "a1 a1 a1", cpu="1")
    text = words(simulate(items, {LOW: LOW_CPU}, "--against", other, "-o=table"))
    assert f"{LOW} 1 -> 0 cores 1 -> 1 cores {LOW} (as in against) 0 -> 0 cores 0 -> 0 cores" in text
    assert f"{name} (against): No pod would be evicted." in text
