from collections import Counter

import pytest

from tests.simulator.snapshots import app, budget, nodes
from tests.support.build import DUPLICATES, HIGH, HIGH_CPU, HOLDS, TAINTS, spread

CLUSTER = nodes("a1 a2", labels={"pool": "old"}) + nodes("b1 b2") + app("web", "a1 a2 b1 b2", cpu="1")
DRAIN = {TAINTS: {}}


def cpu(outcome, side="after"):
    return {node["name"]: node[side].get("cpu") for node in outcome["nodes"]}


@pytest.mark.parametrize("flags", [["a1,a2"], ["a1", "node/a2"], ["pool=old"], ["pool"], ["pool in (old, older)"]])
def test_cordon(simulate, flags):
    outcome = simulate(CLUSTER, DRAIN, *(f"--cordon={each}" for each in flags)).json
    assert outcome["freed"]["nodes"] == ["a1", "a2"]


def test_a_cordon_that_no_strategy_answers_gets_a_warning(simulate):
    assert f"does not enable {TAINTS}" in simulate(CLUSTER, {DUPLICATES: {}}, "--cordon=a1").err


def test_a_lost_zone_takes_its_pods_along_and_is_not_counted_as_freed(simulate):
    outcome = simulate(
        CLUSTER + app("solo", "a1", cpu="3") + app("agent", "a1", "DaemonSet"), DRAIN, "--lose-zone=a"
    ).json
    assert set(cpu(outcome)) == {"b1", "b2"}
    assert (outcome["evictions"], outcome["freed"]["nodes"]) == (0, [])
    assert [each["workload"] for each in outcome["outages"]] == ["Deployment/solo"]


@pytest.mark.parametrize(
    ("rule", "warned"), [({}, True), ({"hard": False}, False), ({"nodeTaintsPolicy": "Honor"}, False)]
)
def test_losing_a_zone_warns_of_a_spread_that_failed_nodes_would_block(simulate, rule, warned):
    cart = app("cart", "a1 b1", topologySpreadConstraints=[spread("cart", **rule)])
    assert ("such as default/Deployment/cart" in simulate(CLUSTER + cart, DRAIN, "--lose-zone=a").err) == warned


def test_a_lost_node_takes_its_pods_along(simulate):
    outcome = simulate(CLUSTER, DRAIN, "--lose-node=a1", "--lose-node=node/b1").json
    assert (cpu(outcome), outcome["loss"]) == ({"a2": 50, "b2": 50}, None)


# Packing empties b2, which is the room that the loss of a1 would need.
TIGHT = nodes("a1 b1 b2") + app("big", "a1 b1", cpu="3") + app("web", "b2")
PACKING = {"steering": True}


def test_a_loss_afterwards_meets_the_cluster_as_the_policy_and_the_autoscaler_leave_it(simulate):
    arguments = TIGHT, {HIGH: HIGH_CPU}, "--lose-zone=a", "--fail-on=new-pending"
    assert simulate(*arguments, settings=PACKING).code == 0
    assert simulate(*arguments, "--lose-afterwards", "--remove-empty-nodes=false", settings=PACKING).code == 0
    result = simulate(*arguments, "--lose-afterwards", settings=PACKING)
    loss = result.json["loss"]
    assert (result.code, result.json["pending"], loss["nodes"]) == (3, [], ["a1"])
    assert [each["workload"] for each in loss["pending"]] == ["Deployment/big"]
    text = " ".join(simulate(*arguments, "--lose-afterwards", "-o=table", settings=PACKING).out.split())
    assert "After the loss of 1 node, 1 pod would find no node." in text
    assert f"Pending 1 pod: {loss['pending'][0]['pod']}" in text


def test_a_node_that_the_autoscaler_has_removed_cannot_be_lost(simulate):
    loss = simulate(TIGHT, {HIGH: HIGH_CPU}, "--lose-node=b2", "--lose-afterwards", settings=PACKING).json["loss"]
    assert (loss["nodes"], loss["alreadyRemoved"], loss["pending"]) == ([], ["b2"], [])


def test_a_loss_afterwards_is_blamed_only_for_its_own_harm(simulate):
    items = CLUSTER + app("huge", "-", cpu="9") + app("agent", "a1", "DaemonSet") + app("db", "a1", "StatefulSet")
    flags = "--lose-node=a1", "--lose-afterwards"
    assert "every pod would find a node" in " ".join(simulate(items, DRAIN, *flags, "-o=table").out.split())
    outcome = simulate(items + app("bare", "a1", None), DRAIN, *flags).json
    loss = outcome["loss"]
    assert (loss["pods"], loss["pending"], loss["notReplaced"], outcome["outages"]) == (3, [], ["default/bare-0"], [])
    assert "StatefulSet/db" in [each["workload"] for each in loss["outages"]]


def test_a_wave_that_a_brake_stops_says_so_first(simulate):
    items = nodes("a1 a2 a3 a4 b1") + app("web", "a1 a2 a3 a4")
    out = simulate(items, DRAIN, "--cordon=a1,a2,a3,a4", "-o=table").out
    assert out.startswith("No pod would be evicted. A brake holds back 4 pods.")


def test_a_run_that_ends_before_a_window_opens_says_what_is_left(simulate):
    window = '--set=windows=[{cron: "0 22 * * *", duration: 1h}]'
    out = simulate(CLUSTER, DRAIN, "--cordon=a1", window, "--now=2026-06-02T12:00:00Z", "--horizon=2h", "-o=table").out
    assert "A closed window holds back 1 pod; a longer --horizon shows more." in " ".join(out.split())


def test_added_nodes_are_open_and_run_the_daemons_of_their_original(simulate):
    items = CLUSTER + app("agent", "a1", "DaemonSet", cpu="400m")
    outcome = simulate(items, DRAIN, "--cordon=pool=old", "--add-nodes=a1=2").json
    assert cpu(outcome, "before")["a1-new2"] == 10
    assert {move["to"] for move in outcome["moves"]} == {"a1-new1", "a1-new2"}


@pytest.mark.parametrize(
    ("flags", "web", "db"),
    [(["2"], 8, 4), (["0.5"], 2, 1), (["0.01"], 1, 1), (["deploy/web=0"], 0, 2), (["2", "data/*=1.5"], 8, 3)],
)
def test_scale(simulate, flags, web, db):
    items = CLUSTER + app("db", "a1 b1", "StatefulSet", namespace="data", cpu="200m")
    outcome = simulate(items, DRAIN, *(f"--scale={each}" for each in flags)).json
    assert sum(cpu(outcome).values()) == 25 * web + 5 * db
    assert outcome["outages"] == outcome["pending"] == []


def test_scaling_beyond_the_cluster_leaves_pods_pending(simulate):
    outcome = simulate(CLUSTER, DRAIN, "--scale=5").json
    assert len(outcome["pending"]) == 4
    assert Counter(move["to"] for move in outcome["moves"]) == dict.fromkeys(("a1", "a2", "b1", "b2"), 3)


def test_a_budget_is_scaled_with_its_workload(simulate):
    outcome = simulate(CLUSTER + budget("web", 4, 3), DRAIN, "--scale=0.5", "--cordon=b1,b2").json
    assert (outcome["evictions"], outcome["stays"]) == (2, [])


def test_set(simulate):
    assert simulate(CLUSTER, DRAIN, "--cordon=a1", "--set=settle=90s").json["moves"][0]["at"] == 90
    windows = "--set=windows=[{cron: 5 12 * * *, duration: 1h}]"
    assert simulate(CLUSTER, DRAIN, "--cordon=a1", windows).json["moves"][0]["at"] == pytest.approx(300, abs=2)
    paused = simulate(CLUSTER, DRAIN, "--cordon=a1", "--set", "unseat.paused=true").json
    assert [each["reason"] for each in paused["stays"]] == ["paused"]


def test_empty_nodes_are_removed_under_high_utilization_unless_told_otherwise(simulate):
    items = nodes("a1 b1") + app("web", "a1") + app("big", "b1", cpu="2")
    assert cpu(simulate(items, {HIGH: HIGH_CPU}, settings=HOLDS).json)["a1"] is None
    assert cpu(simulate(items, {HIGH: HIGH_CPU}, "--remove-empty-nodes=false", settings=HOLDS).json)["a1"] == 0


@pytest.mark.parametrize(
    ("flag", "message"),
    [
        ("--cordon=a1,a9", "--cordon a1,a9: there is no node 'a9'"),
        ("--cordon=pool=new", "--cordon pool=new: no node has such labels"),
        ("--cordon=pool in (", "is not a selector"),
        ("--cordon=", "it is empty"),
        ("--lose-zone=c", "--lose-zone c: no node is in that zone; the zones are a, b"),
        ("--lose-node=a9", "--lose-node a9: there is no node 'a9'"),
        ("--lose-afterwards", "--lose-afterwards needs --lose-zone or --lose-node"),
        ("--add-nodes=a9=2", "--add-nodes a9=2: there is no node 'a9'"),
        ("--add-nodes=3", "is not NODE=COUNT"),
        ("--scale=shop/*=2", "--scale shop/*=2: no Deployment"),
        ("--scale=-1", "is not [WORKLOAD=]FACTOR"),
        ("--scale=999999", "more than 1,000,000 pods"),
        ("--set=burts=2", "--set burts=2: unseat.burts: unknown key; did you mean burst?"),
        ("--set=burst=many", "--set burst=many: unseat.burst: expected a whole number, found 'many'"),
        ("--set=evictionsPerSecond=0", "must be above 0"),
        ("--set=windows=[", "--set windows=[: not valid YAML"),
        ("--set=burst", "is not KEY=VALUE"),
        ("--fail-on=smoke", "'smoke' is not one of"),
        ("--against=missing.yaml", "missing.yaml: No such file"),
    ],
)
def test_a_wrong_flag_is_an_error_that_names_it(simulate, flag, message):
    result = simulate(CLUSTER, DRAIN, flag)
    assert (result.code, result.out) == (2, "")
    assert message in result.err
