"""Prices and pool minimums in a policy, in labels and in a snapshot."""

import json
from pathlib import Path

import pytest
import yaml

from tests.support import build
from tests.support.autoscaler import status_config_map
from unseat.base.units import format_time
from unseat.base.wellknown import PRICE
from unseat_cli.flags.commands import build_parser
from unseat_cli.readers.cluster import load_cluster
from unseat_lab import manifests

NOON = 1767268800
HEAD = "apiVersion: descheduler/v1alpha2\nprofiles: []\nunseat:\n  "


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("pools: [{pricePerHour: -1}]", "pools[0].pricePerHour: -1 is out of range; it must be at least 0"),
        ("pools: [{pricePerHour: $0.38}]", "found '$0.38'; leave out the currency"),
        ("pools: [{pricePerHour: '0.38 EUR'}]", "found '0.38 EUR'; leave out the currency"),
        ("pools: [{pricePerHour: '0,384'}]", "found '0,384'; write decimals with a point"),
        ("pools: [{pricePerHour: 0,384}]", "pools[0].384: unknown key; a comma within {} ends a value"),
        ("pools: [{pricePerHour: nan}]", "expected a number, found 'nan'"),
        ("pools: [{pricePerHour: inf}]", "inf is out of range"),
        ("pools: [{nodeSelecter: a=b, minNodes: 1}]", "unknown key; did you mean nodeSelector?"),
        ("pools: [{nodeSelector: a=b}]", "pools[0]: says nothing about its nodes; give minNodes, pricePerHour or both"),
        ("prices: {perCoreHour: -0.1}", "prices.perCoreHour: -0.1 is out of range"),
        ("prices: {currency: ' '}", "prices.currency: is empty"),
    ],
)
def test_a_bad_price_or_pool_is_refused(validate, text, message):
    result = validate(HEAD + text)
    assert result.code == 2 and message in result.err


def test_another_currency_needs_its_own_rates(validate):
    assert "the default rates are in USD" in validate(HEAD + "prices: {currency: EUR}").err
    assert "USD" not in validate(HEAD + "prices: {currency: EUR, perCoreHour: 0.03}").err


def test_a_selector_and_labels_that_do_nothing_are_pointed_out(plan):
    labels = [{"pool": "general", PRICE: price} for price in ("0.384", "-1", "cheap", "cheap")]
    nodes = [manifests.node(f"a{number}", "a", labels=each) for number, each in enumerate(labels)]
    pools = [{"nodeSelector": f"pool={name}", "minNodes": 1} for name in ("general", "genral")]
    result = plan({"kind": "List", "items": nodes}, build.policy_file({build.TAINTS: {}}, {"pools": pools}))
    selector, negative, unreadable = result.err.splitlines()
    assert "unseat.pools[1].nodeSelector: 'pool=genral' matches no node (the label pool is 'general')" in selector
    assert f"{PRICE}=-1 is ignored" in negative and f"{PRICE}=cheap is ignored" in unreadable


@pytest.fixture
def groups(write, tmp_path, capsys):
    """The minimums that a snapshot gives, and the warnings."""

    def groups(*items, flags=(), dump=json.dumps, created=NOON, heartbeat=None):
        node = manifests.node("a1", "a")
        node["metadata"]["creationTimestamp"] = format_time(created)
        beat = {"lastHeartbeatTime": format_time(heartbeat)} if heartbeat else {}
        node["status"]["conditions"] = [{"type": "Ready", "status": "True"} | beat]
        path = tmp_path / write("dump", dump({"kind": "List", "items": [node, *items]}))
        args = build_parser().parse_args(["plan", "--snapshot", str(path), *map(str, flags)])
        cluster = load_cluster(args, build.policy({build.HIGH: build.HIGH_CPU}))
        return {name: each.min_nodes for name, each in cluster.node_groups.items()}, capsys.readouterr().err

    return groups


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
@pytest.mark.parametrize("prose", [False, True])
def test_a_snapshot_carries_the_status_and_no_other_config_map(groups, dump, prose):
    others = [{"kind": "ConfigMap"}, {"kind": "ConfigMap", "metadata": {"name": 5}, "data": {"status": [1]}}]
    assert groups(status_config_map({"web": 2}, NOON, prose), *others, dump=dump) == ({"web": 2}, "")


@pytest.mark.parametrize(
    ("given", "clock"),
    [
        ({"created": NOON - 9000}, None),
        ({"created": NOON + 601}, "the snapshot's time"),
        ({"heartbeat": NOON + 601}, "the snapshot's time"),
        ({"flags": ["--now", format_time(NOON + 601)]}, "--now"),
        ({"flags": ["--now", format_time(NOON + 600)], "heartbeat": NOON + 9000}, None),
    ],
)
def test_its_age_is_measured_at_the_snapshots_time_or_at_now(groups, given, clock):
    found, warnings = groups(status_config_map({"web": 2}, NOON), **given)
    assert found == ({} if clock else {"web": 2})
    assert f"over 10m ago at {clock}" in warnings if clock else not warnings


def test_the_newest_status_counts_unless_a_namespace_is_named(groups):
    both = status_config_map({"web": 2}, NOON, namespace="scaling"), status_config_map({"web": 1}, NOON - 60)
    assert groups(*both)[0] == {"web": 2}
    assert groups(*both, flags=["--cluster-autoscaler-namespace=kube-system"])[0] == {"web": 1}
    found, warnings = groups(*both, flags=["--cluster-autoscaler-namespace=typo"])
    assert not found and "no readable ConfigMap typo/cluster-autoscaler-status" in warnings


def test_an_unreadable_status_is_named_and_gives_no_minimum(groups):
    found, warnings = groups(status_config_map({"web": -2}, NOON))
    assert not found and "cluster-autoscaler-status" in warnings and "minSize" in warnings


def test_a_bundles_config_maps_are_searched_for_it(groups, tmp_path):
    folder = Path(tmp_path, "bundle/cluster-resources/configmaps")
    folder.mkdir(parents=True)
    status = status_config_map({"web": 2}, NOON)
    (folder / "kube-system.json").write_text(json.dumps({"items": [status | {"kind": None}]}))
    (folder / "shop.json").write_text("not read")
    assert groups(flags=["--snapshot", tmp_path / "bundle"])[0] == {"web": 2}
