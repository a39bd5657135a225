"""What `unseat plan` shows: on a terminal, with filters, and without a policy."""

import os
import subprocess
import sys

import pytest
import yaml

from tests.simulator.snapshots import app, nodes
from tests.support.build import TAINTS, policy_file
from tests.support.terminal import on_terminal, widest
from unseat.base.wellknown import PRICE
from unseat_cli.readers.policy import DEFAULT_POLICY

LONG = "a-10-0-142-17.eu-central-1.compute.internal"
DRAIN = {
    "kind": "List",
    "items": [
        *nodes(LONG, unschedulable=True),
        *nodes("b-10-0-142-18.eu-central-1.compute.internal"),
        *app("web", f"{LONG} " * 4, namespace="shop"),
        *app("mail", LONG, namespace="office"),
    ],
}


@pytest.fixture
def drain(plan):
    return lambda *flags: plan(DRAIN, policy_file({TAINTS: {}}), flags)


def test_a_terminal_gets_the_totals_first_and_like_pods_in_one_row(drain, monkeypatch):
    on_terminal(monkeypatch, 200)
    lines = drain().out.split("\n")
    assert lines[0] == "Of 5 pods on 2 nodes: 2 to evict now, 3 waiting, 0 spared."
    assert [line.split()[:4] for line in lines if "Deployment/" in line] == [
        ["evict", "1", "office/Deployment/mail", "cordon"],
        ["evict", "1", "shop/Deployment/web", "cordon"],
        ["wait", "3", "shop/Deployment/web", "unavailable"],
    ]


@pytest.mark.parametrize("flags", [(), ("-o", "wide")])
def test_long_names_fit_80_columns_and_stay_whole(drain, monkeypatch, flags):
    on_terminal(monkeypatch)
    out = drain(*flags).out
    assert widest(out) <= 80
    assert [f"shop/web-{index}" in out for index in range(4)] == [bool(flags)] * 4
    assert [line.split() for line in out.split("\n") if line.startswith(LONG)] == [
        [LONG, "cpu", "requested", "12%", "0%"],
        [LONG, "memory", "requested", "2%", "0%"],
    ]


def test_a_pipe_gets_every_pod_on_one_line_as_with_o_wide(drain):
    out = drain().out
    assert out == drain("-o", "wide").out
    assert "0 spared.\n\nVERDICT  POD            NODE" in out and out != drain("-o", "table").out
    assert sum("is cordoned" in line for line in out.split("\n")) == 5


@pytest.mark.parametrize(
    ("flags", "shown"),
    [
        (("-n", "office"), 1),
        (("-l", "app in (web)"), 4),
        (("-n", "office", "-l", "app=web"), 0),
        (("--node", LONG), 5),
        (("--node", "node/b-10-0-142-18.eu-central-1.compute.internal"), 5),
    ],
)
def test_filters_change_what_is_shown_and_not_what_is_planned(drain, flags, shown):
    whole, part = drain("-o=json").json["decisions"], drain("-o=json", *flags).json["decisions"]
    assert len(part) == shown and all(each in whole for each in part)


def test_a_selector_that_matches_nothing_does_not_read_as_all_being_well(drain):
    assert drain("-l", "app=nope").out == "No pod matches the filters.\n"


def test_a_filtered_plan_counts_its_own_pods_and_draws_every_move(drain):
    out = drain("-n", "office").out
    assert out.startswith("Of 1 selected pod: 1 to evict now, 0 waiting, 0 spared.\n")
    assert out.split("\n\n")[3] == drain().out.split("\n\n")[3]


@pytest.mark.parametrize(
    ("flag", "says"),
    [
        ("--namespace=shpo", "no namespace 'shpo'"),
        ("--node=b1", "no node 'b1'"),
        ("--selector=app in web", "--selector"),
        ("--selector=", "it is empty"),
        ("--context=prod", "does not go with --snapshot"),
    ],
)
def test_a_flag_that_names_nothing_is_an_error(drain, flag, says):
    result = drain(flag)
    assert (result.code, result.out) == (2, "") and says in result.err


def test_the_default_policy_is_the_charts(examples):
    chart = yaml.safe_load((examples.parent / "deploy/helm/unseat/values.yaml").read_text())["deschedulerPolicy"]
    header = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy"}
    assert yaml.safe_load(DEFAULT_POLICY.read_text()) == header | chart


@pytest.mark.parametrize(("command", "rows"), [("plan", "decisions"), ("simulate", "moves")])
def test_without_a_policy_the_default_is_used_and_named(unseat, examples, command, rows):
    flags = command, "--snapshot", examples / "cluster.yaml", "-o=json", "--now=2026-06-01T12:00:00Z"
    without, named = unseat(*flags), unseat(*flags, "--policy-config-file", DEFAULT_POLICY)
    assert without.json[rows] == named.json[rows] != []
    assert ["chart's default policy" in each.err for each in (without, named)] == [True, False]


@pytest.mark.parametrize("encoding", ["ascii", "cp1252"])
def test_bars_are_drawn_in_ascii_where_the_output_is_not_unicode(examples, encoding):
    files = "--policy-config-file", examples / "policy.yaml", "--snapshot", examples / "cluster.yaml"
    out = subprocess.check_output(
        [sys.executable, "-m", "unseat_cli", "plan", *files], env=os.environ | {"PYTHONIOENCODING": encoding}
    )
    assert b"node-1  cpu requested     ########............  38%  ##..................  12%" in out


@pytest.mark.parametrize(
    ("others", "saving"),
    [("b1", "2.00 USD an hour, or 1,460 USD a month."), ("", "1.50 USD an hour, or 1,095 USD a month.")],
)
def test_a_plan_that_empties_a_node_says_what_that_saves_less_the_empty_node_that_it_takes(plan, others, saving):
    items = [*nodes("a1", labels={PRICE: "2"}), *nodes("b1", labels={PRICE: "0.5"}), *app("web", "a1 a1")]
    items += app("big", others, cpu="2")
    out = plan({"kind": "List", "items": items}, policy_file({"ConsolidateNodes": {}}, {"steering": True}), ()).out
    assert f"These moves would empty 1 node, whose removal saves {saving}" in out


def test_a_drain_promises_no_saving(drain):
    assert "saves" not in drain().out
