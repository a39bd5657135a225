"""Surges in `simulate` and `plan`, and what `simulate` says of them while they are off."""

import json

import pytest

from tests.simulator.snapshots import app, budget, nodes
from tests.support.build import TAINTS
from tests.support.command import run_command
from tests.support.terminal import on_terminal
from unseat.base.wellknown import TEMPLATE_HASH
from unseat_lab.manifests import manifest

ON = "--set=surge=true"


def deployment(name, homes, **spec):
    owner, *pods = app(name, homes)
    for item in (owner, *pods):
        item["metadata"]["labels"] = {"app": name, TEMPLATE_HASH: "abc"}
    metadata = {"namespace": "default", "uid": f"{name}-deployment"}
    return [manifest("apps/v1", "Deployment", name, metadata, spec=spec), owner, *pods]


NODES = nodes("a1", unschedulable=True) + nodes("b1")
DRAIN = [
    *NODES,
    *deployment("alone", "a1"),
    *deployment("recreated", "a1", strategy={"type": "Recreate"}),
    *app("db", "a1", kind="StatefulSet"),
    *deployment("guarded", "a1 b1"),
    *budget("guarded", healthy=2, desired=2),
]


def outages(outcome):
    return {each["workload"].partition("/")[2]: each["surgeWouldAvoid"] for each in outcome["outages"]}


def test_what_surge_is_said_to_gain_is_what_it_gains(simulate):
    off, on = simulate(DRAIN, {TAINTS: {}}).json, simulate(DRAIN, {TAINTS: {}}, ON).json
    assert (outages(off), off["surgeWouldFree"]) == (
        {"alone": True, "recreated": False, "db": False},
        ["default/guarded-0"],
    )
    assert (outages(on), on["surgeWouldFree"], on["stays"]) == ({"recreated": False, "db": False}, [], [])
    assert sorted((each["pod"], each["to"], each["reason"], each["surged"]) for each in on["moves"]) == [
        ("default/alone-0", "b1", "cordon", True),
        ("default/db-0", "b1", "cordon", False),
        ("default/guarded-0", "b1", "cordon", True),
        ("default/recreated-0", "b1", "cordon", False),
    ]
    assert (off["evictions"], on["evictions"]) == (3, 4)


@pytest.mark.parametrize("output", ["-otable", "-ohtml"])
def test_the_report_names_the_gain_or_the_surges(simulate, output):
    off, on = (" ".join(simulate(DRAIN, {TAINTS: {}}, output, *flags).out.split()) for flags in ([], [ON]))
    assert "Surge would avoid 1 of 3 outages and remove what holds back 1 pod." in off
    assert "; 2 surged" in on and "Surge would" not in on


def test_an_outage_from_a_lost_zone_is_not_one_that_surge_avoids(simulate):
    outcome = simulate([*nodes("a1 b1"), *deployment("alone", "a1")], {TAINTS: {}}, "--lose-zone=a").json
    assert outages(outcome) == {"alone": False}


def test_a_surge_that_is_undone_is_no_move_and_no_outage(simulate):
    flags = ON, "--start-time=20m", "--horizon=11m"
    outcome = simulate([*NODES, *deployment("alone", "a1")], {TAINTS: {}}, *flags).json
    assert [outcome[key] for key in ("surgesUndone", "evictions", "moves", "outages")] == [1, 0, [], []]


def test_surge_without_the_deployments_gets_a_warning(simulate):
    assert "no Deployment was read" in simulate([*NODES, *deployment("alone", "a1")[1:]], {TAINTS: {}}, ON).err
    assert "no Deployment was read" not in simulate(DRAIN, {TAINTS: {}}, ON).err


def test_plan_marks_the_surges_and_those_that_wait(capsys, monkeypatch, policy, tmp_path):
    (tmp_path / "drain.json").write_text(json.dumps([*DRAIN, *deployment("second", "a1")]))
    file = policy({TAINTS: {}}, {"surge": True, "burst": 4})
    plan = "plan", "--snapshot", tmp_path / "drain.json", "--policy-config-file", file
    decisions = run_command(capsys, *plan, "-o=json").json["decisions"]
    assert [(each["pod"], each["verdict"]) for each in decisions if each["surged"]] == [
        ("default/alone-0", "evict"),
        ("default/guarded-0", "evict"),
        ("default/second-0", "wait"),
    ]
    assert run_command(capsys, *plan).out.count("b1 (surged)") == 3
    on_terminal(monkeypatch)
    out = run_command(capsys, *plan).out
    assert "4 to evict now (2 by a surge" in out and out.count("b1 (surged)") == 3


@pytest.mark.parametrize(("minimum", "freed"), [(2, 1), (3, 0)])
def test_surge_frees_a_pod_from_min_replicas_only_if_one_more_is_enough(simulate, minimum, freed):
    arguments = [*NODES, *deployment("alone", "a1")], {TAINTS: {}, "DefaultEvictor": {"minReplicas": minimum}}
    assert len(simulate(*arguments).json["surgeWouldFree"]) == simulate(*arguments, ON).json["evictions"] == freed
