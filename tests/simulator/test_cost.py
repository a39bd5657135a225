"""What a run says that the nodes cost, and which of them its autoscaler removes."""

import pytest

from tests.simulator.snapshots import app, nodes
from tests.support.build import HIGH, HIGH_CPU, TAINTS
from unseat.base.wellknown import PRICE

PACK, DRAIN, STEERING = {HIGH: HIGH_CPU}, {TAINTS: {}}, {"steering": True}


def priced(names, price, **labels):
    return nodes(names, labels={PRICE: str(price), **labels})


# b1 is emptied, and c1 is empty already.
CLUSTER = priced("a1", 4) + priced("b1", 2) + priced("c1", 1) + app("big", "a1", cpu="2") + app("web", "b1")


def figures(result):
    cost = result.json["cost"]
    return cost["before"], cost["withoutUnseat"], cost["after"]


def words(result):
    return " ".join(result.out.split())


def test_the_saving_is_split_between_the_policy_and_the_autoscaler(simulate):
    assert simulate(CLUSTER, PACK, settings=STEERING).json["cost"] == {
        "before": 7,
        "withoutUnseat": 6,
        "after": 4,
        "added": 0,
        "currency": "USD",
        "estimated": False,
        "removedNodes": ["b1", "c1"],
    }
    text = words(simulate(CLUSTER, PACK, "-o=table", settings=STEERING))
    assert "would free 1 of 3 nodes, saving 1,460 USD a month." in text
    assert "Cost 7.00 -> 4.00 USD an hour, 5,110 -> 2,920 USD a month Saving" in text
    assert "1,460 USD a month by the policy; 730.00 USD by the autoscaler alone, unless it also drains" in text


def test_one_node_without_a_price_makes_the_cost_an_estimate(simulate):
    text = words(simulate(CLUSTER + nodes("d1"), PACK, "-o=table", "--set=prices={currency: EUR}", settings=STEERING))
    assert "saving about 1,460 EUR a month" in text
    assert "EUR a month (estimated)" in text


def test_a_drained_node_saves_money_only_if_it_is_removed(simulate):
    drain = CLUSTER, DRAIN, "--cordon=b1,c1"
    assert figures(simulate(*drain)) == (7, 7, 7)
    assert "Saving none while empty nodes stay" in words(simulate(*drain, "-o=table"))
    assert figures(simulate(*drain, "--remove-empty-nodes")) == (7, 6, 4)
    kept = *drain, "--remove-empty-nodes", f"--set=pools=[{{nodeSelector: {PRICE}=2, minNodes: 1}}]"
    assert figures(simulate(*kept)) == (7, 6, 6)
    assert "a pool's minimum keeps 1 freed node" in words(simulate(*kept, "-o=table"))


def test_a_policy_that_fills_a_node_which_would_have_gone_costs_money(simulate):
    items = priced("a1", 1) + priced("b1", 3) + app("web", "a1")
    result = simulate(items, DRAIN, "--cordon=a1", "--remove-empty-nodes", "-o=table")
    assert "the policy costs 1,460 USD a month" in words(result)


@pytest.mark.parametrize("flags", [(), ("--lose-afterwards",)])
def test_a_lost_node_is_no_saving(simulate, flags):
    assert figures(simulate(CLUSTER, DRAIN, "--lose-node=b1", *flags)) == (7, 7, 7)


def test_added_nodes_cost_money_until_they_are_removed(simulate):
    assert figures(simulate(CLUSTER, DRAIN, "--add-nodes=a1=2")) == (7, 15, 15)
    assert figures(simulate(CLUSTER, DRAIN, "--add-nodes=a1=2", "--remove-empty-nodes")) == (7, 6, 6)


def test_every_minimum_that_selects_a_node_keeps_it(simulate):
    items = priced("a1 a2 a3", 1, pool="x") + priced("b1 b2", 1, pool="x") + app("web", "b2")
    pools = [
        {"nodeSelector": "pool=x", "minNodes": 3},
        {"nodeSelector": "topology.kubernetes.io/zone=a", "minNodes": 2},
    ]
    cost = simulate(items, DRAIN, "--remove-empty-nodes", settings={"pools": pools}).json["cost"]
    assert (cost["removedNodes"], cost["withoutUnseat"], cost["after"]) == (["a1", "b1"], 3, 3)


def test_two_policies_are_compared_by_cost(simulate, policy):
    other = policy(DRAIN, name="other.json")
    text = words(simulate(CLUSTER, PACK, "--against", other, "-o=table", settings=STEERING))
    assert "Cost an hour, after 4.00 USD 7.00 USD Saved a month by the policy 1,460 USD 0.00 USD" in text


def test_the_waits_are_each_autoscalers_own_unless_the_flag_says_otherwise(simulate):
    items = CLUSTER + priced("k1", 1, **{"karpenter.sh/nodepool": "default"})
    flags = "--remove-empty-nodes", "--horizon=5m"
    assert simulate(items, DRAIN, *flags).json["cost"]["removedNodes"] == ["k1"]
    assert "go after 10m (Karpenter's after 30s)" in words(simulate(items, DRAIN, *flags, "-o=table"))
    assert simulate(items, DRAIN, *flags, "--scale-down-time=1m").json["cost"]["removedNodes"] == ["c1", "k1"]
    assert simulate(items, DRAIN, *flags, "--scale-down-time=6m").json["cost"]["removedNodes"] == []
