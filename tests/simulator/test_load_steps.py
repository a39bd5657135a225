"""`--scale FACTOR@TIME`: a day's load, the autoscaler that adds nodes, and the day's figures."""

import pytest

from tests.simulator.snapshots import app, budget, nodes
from tests.support.build import HIGH, TAINTS, decoded, spread
from tests.support.terminal import widest
from unseat.base.wellknown import DELETION_COST, PRICE
from unseat.cluster.state import Cluster
from unseat_sim.driver import Driver
from unseat_sim.kubernetes.model import Kubernetes
from unseat_sim.run.scaling import Scaler

IDLE = {TAINTS: {}}
PACKING = {HIGH: {"thresholds": {"cpu": 60}}}
PRICED = {"labels": {PRICE: "1"}}
# Three full nodes at 1 an hour each. The run starts at 12:00 UTC.
FULL = nodes("a1 b1 c1", **PRICED) + app("web", "a1 b1 c1 " * 4, cpu="1")


def steps(*texts):
    return [f"--scale={each}" for each in texts]


def column(outcome, key):
    return [step[key] for step in outcome["day"]["steps"]]


def test_each_factor_is_of_the_snapshot_and_a_scale_in_is_no_eviction_and_no_outage(simulate):
    outcome = simulate(FULL, IDLE, *steps("0.5@18:00", "0.25@23:00", "0@2:00", "1@07:00")).json
    assert column(outcome, "pods") == [6, 3, 0, 12]
    assert column(outcome, "time") == ["18:00", "23:00", "02:00", "07:00"]
    assert (outcome["evictions"], outcome["outages"], outcome["pending"], outcome["atRest"]) == (0, [], [], True)


@pytest.mark.parametrize(
    ("now", "times", "hours", "days"),
    [
        ("12:00:00Z", ("18:00", "07:00"), [6, 19], 1),
        ("14:00:00+02:00", ("18:00", "07:00"), [4, 17], 1),
        ("12:00:00Z", ("12:00", "11:00"), [0, 23], 1),
        ("12:00:00Z", ("11:00", "10:00", "13:00"), [23, 46, 49], 2),
    ],
)
def test_a_step_is_at_the_next_such_time_in_the_zone_of_now(simulate, now, times, hours, days):
    outcome = simulate(FULL, IDLE, f"--now=2026-06-01T{now}", "--horizon=1h", *steps(*(f"1@{t}" for t in times))).json
    assert [at / 3600 for at in column(outcome, "at")] == hours
    assert (outcome["day"]["seconds"], outcome["day"]["cost"]) == (days * 86400, days * 24 * 3)


def test_the_day_costs_each_node_for_as_long_as_it_is_there(simulate):
    flags = "--scale-down-time=1h", "--scale-up-time=1790s"  # and the autoscaler's scan takes 10 s
    outcome = simulate(FULL, IDLE, *flags, *steps("0@18:00", "2@08:00")).json
    assert (column(outcome, "nodes"), column(outcome, "nodesAdded")) == ([0, 6], [0, 6])
    assert column(outcome, "cost") == [3 * 1, 6 * 9.5]
    assert (outcome["day"]["cost"], outcome["day"]["before"]["cost"], outcome["cost"]["after"]) == (60, 18, 6)


def test_steps_keep_two_replicas_and_leave_stateful_sets_unless_they_are_named(simulate):
    items = nodes("a1") + app("one", "a1") + app("three", "a1 a1 a1") + app("db", "a1 a1 a1 a1", "StatefulSet")
    flags = steps("0.1@18:00", "sts/db=0.5@20:00", "1@07:00", "sts/db=1@07:00")
    outcome = simulate(items, IDLE, *flags).json
    assert column(outcome, "pods") == [1 + 2 + 4, 1 + 2 + 2, 1 + 3 + 4]
    assert column(outcome, "scale")[2] == ["1", "sts/db=1"]
    assert {"default/db-2", "default/db-3"} < {move["pod"] for move in outcome["moves"]}


def test_a_budget_protects_the_same_share_after_any_number_of_steps():
    cluster = Cluster(map(decoded, nodes("a1") + app("web", "a1 " * 10) + budget("web", 10, 7)))
    scaler, floors = Scaler(Kubernetes(cluster, 0)), []
    for replicas in (3, 6, 2, 0, 20, 10):
        scaler.scale({"web": replicas})
        floors += [each.desired_healthy for each in cluster.budgets.values()]
    assert floors == [2, 5, 1, 0, 14, 7]


@pytest.mark.parametrize("flag", ["0.5", "0.5@18:00"])
def test_a_scale_in_takes_the_pods_of_the_lowest_deletion_cost(simulate, flag):
    items = nodes("a1 b1") + app("web", "a1 a1 a1 a1 b1 b1")
    for pod in items[-2:]:
        pod["metadata"]["annotations"] = {DELETION_COST: "-1"}
    outcome = simulate(items, IDLE, "--remove-empty-nodes=false", *steps(flag)).json
    assert [node["after"]["cpu"] for node in outcome["nodes"]] == [7.5, 0]


def landings(outcome):
    return sorted({move["to"].partition("-")[0] for move in outcome["moves"] if "-new" in move["to"]})


def test_new_nodes_keep_the_zones_even_and_run_the_daemon_sets(simulate):
    homes = "a1 a2 b1 c1 "
    items = nodes(homes) + app("agent", homes, "DaemonSet", cpu="2") + app("web", homes * 2, cpu="1")
    outcome = simulate(items, IDLE, *steps("1.5@13:00")).json
    assert (column(outcome, "nodesAdded"), landings(outcome)) == ([2], ["b1", "c1"])
    assert {move["at"] for move in outcome["moves"]} == {3600 + 10 + 120}


def test_new_nodes_are_of_a_kind_that_the_pod_fits_on(simulate):
    items = nodes("a1 a2") + nodes("b1", labels={"disk": "ssd"}) + nodes("c1", cpu=16) + app("web", "a1 a2", cpu="4")
    items += app("db", "b1", cpu="4", nodeSelector={"disk": "ssd"}) + app("big", "c1", cpu="15")
    outcome = simulate(items, IDLE, *steps("deploy/db=2@13:00", "deploy/big=2@14:00")).json
    assert (column(outcome, "nodesAdded"), landings(outcome), outcome["pending"]) == ([1, 1], ["b1", "c1"], [])


def test_pods_that_may_go_anywhere_fill_the_nodes_that_a_spread_needs(simulate):
    items = nodes("a1 b1") + app("web", "a1 b1", cpu="1", topologySpreadConstraints=[spread("web")])
    items += app("rest", "a1 b1", cpu="2") + app("small", "a1 b1", cpu="1")
    assert column(simulate(items, IDLE, *steps("2@13:00")).json, "nodesAdded") == [2]


def test_new_nodes_go_where_a_spread_needs_them(simulate):
    items = nodes("a1 b1 b2") + app("rest", "b1 b2 b2", cpu="2")
    items += app("web", "a1 b1", cpu="2", topologySpreadConstraints=[spread("web")])
    outcome = simulate(items, IDLE, *steps("deploy/web=2@13:00")).json
    assert (landings(outcome), outcome["pending"]) == (["b1"], [])


@pytest.mark.parametrize("spec", [{"cpu": "5"}, {"cpu": "4", "priority": -11}, {"nodeSelector": {"no": "such"}}])
def test_no_node_is_added_for_a_pod_that_is_expendable_or_that_none_would_fit(simulate, spec):
    outcome = simulate(FULL + app("odd", "-", **spec), IDLE, *steps("1@13:00")).json
    assert (column(outcome, "nodes"), column(outcome, "pending"), outcome["atRest"]) == ([3], [1], True)


def test_a_zone_that_is_lost_afterwards_takes_the_nodes_that_the_autoscaler_added_there(simulate):
    loss = simulate(FULL, IDLE, "--lose-zone=a", "--lose-afterwards", *steps("2@13:00")).json["loss"]
    assert (loss["nodes"], len(loss["pending"])) == (["a1", "a1-new1"], 8)


def test_a_plain_scale_adds_no_node_and_has_no_day(simulate):
    outcome = simulate(FULL, IDLE, *steps("2")).json
    assert (len(outcome["pending"]), outcome["day"]) == (12, None)


def test_the_hours_between_steps_are_skipped(simulate, monkeypatch):
    reactions, react = [], Driver.react
    monkeypatch.setattr(Driver, "react", lambda driver: reactions.append(react(driver)))

    def count(morning):
        reactions.clear()
        simulate(FULL, PACKING, *steps("0.5@13:00", f"1@{morning}"), settings={"steering": True})
        return len(reactions)

    assert count("15:00") == count("11:00") > 0


def test_against_shows_the_evictions_and_the_cost_of_both_days(simulate, policy):
    flags = *steps("0.5@18:00", "1@08:00"), f"--against={policy(IDLE, name='idle.json')}"
    outcome, text, page = (
        simulate(FULL, PACKING, *flags, f"-o={each}", settings={"steering": True}) for each in ("json", "table", "html")
    )
    day, idle = outcome.json["day"], outcome.json["against"]["day"]
    assert (column(outcome.json, "nodes"), column(outcome.json, "evictions")) == ([2, 3], [2, 0])
    assert (idle["evictions"], idle["cost"]) == (0, 72) and 58 < day["cost"] < 58.5
    sentence = f"policy.json costs {72 - day['cost']:.2f} USD less over the day, with 2 more evictions."
    assert sentence in " ".join(text.out.split()) and sentence in page.out and widest(text.out) <= 80
    row = ["18:00", "0.5", "6", "2", "2", "2.00", f"{day['steps'][0]['cost']:.2f}"]
    assert row in [line.split() for line in text.out.splitlines()]
    assert "".join(f"<td>{cell}</td>" for cell in row) in page.out


def test_hints_free_the_same_node_without_an_eviction(simulate, policy):
    homes = {"w": "a1 b1 c1", "x": "b1 c1 a1", "y": "c1 a1 b1", "z": "a1 c1 b1"}  # without hints, each loses its first
    items = nodes("a1 b1 c1") + [item for name in homes for item in app(name, homes[name], cpu="1")]
    plugins, settings = {"ConsolidateNodes": {}}, {"steering": True}
    flags = *steps("0.67@18:00", "1@08:00"), f"--against={policy(plugins, settings, name='plain.json')}"
    hinted = simulate(items, plugins, *flags, settings=settings | {"scaleInHints": True}).json
    assert column(hinted, "nodes") == column(hinted["against"], "nodes") == [2, 3]
    assert hinted["day"]["evictions"] == 0 < hinted["against"]["day"]["evictions"]


def test_a_new_pod_does_not_inherit_a_deletion_cost_that_was_set_on_its_sibling():
    items = nodes("a1") + app("web", "a1 a1")
    items[-2]["metadata"]["annotations"], items[-1]["metadata"]["annotations"] = ({DELETION_COST: c} for c in "50")
    kubernetes = Kubernetes(Cluster(map(decoded, items)), 0)
    new = list(map(kubernetes.controllers.create_like, list(kubernetes.cluster.pods.values())))
    assert [pod.has_foreign_cost("ours") for pod in new] == [False, False]


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["0.5@25:00"], "no time of day from 00:00 to 23:59"),
        (["0.5@18:60"], "no time of day"),
        (["0.5@"], "no time of day"),
        (["-1@18:00"], "a factor of 0 or more"),
        (["0.5@7:00", "0.8@07:00"], "@07:00 is given twice"),
        (["0.5", "1@07:00"], "--scale 0.5 has no time"),
        (["1@18:00", "shop/none=2@07:00"], "--scale shop/none=2@07:00: no Deployment"),
        (["999999@18:00"], "more than 1,000,000 pods"),
    ],
)
def test_bad_steps(simulate, flags, message):
    result = simulate(FULL, IDLE, *steps(*flags))
    assert (result.code, result.out) == (2, "") and message in " ".join(result.err.split())
