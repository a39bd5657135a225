"""A node's price, and the minimum of its pool."""

import pytest
from msgspec.structs import replace

from tests.support import build
from unseat.base.wellknown import PRICE, ZONE
from unseat.cluster.state import Cluster
from unseat.model import Node, NodeGroup, NodePrice
from unseat.rules import pools
from unseat.rules.prices import Price, cost_of, format_money, node_prices

EKS, EKSCTL, GKE = "eks.amazonaws.com/nodegroup", "alpha.eksctl.io/nodegroup-name", "cloud.google.com/gke-nodepool"
AKS, DOKS = "kubernetes.azure.com/agentpool", "doks.digitalocean.com/node-pool-id"
KARPENTER, TYPE = "karpenter.sh/nodepool", "node.kubernetes.io/instance-type"
UUID = "1ac3f0de-77b2-4c1e-9d05-3be81f6a20c4"
SIZE = {"cpu": 4000, "memory": 16 * 2**30}


def node(name, labels, **fields):
    return Node(name, name, labels=labels, **{"allocatable": SIZE} | fields)


def group(name, size):
    return NodeGroup(name, name, min_nodes=size)


def url(zone, name):
    return f"https://www.googleapis.com/compute/v1/projects/shop/zones/{zone}/instanceGroups/{name}-grp"


def policy(*entries, **settings):
    return build.policy({build.HIGH: build.HIGH_CPU}, {"pools": list(entries)} | settings)


def minimums(cluster, *entries, learned=None):
    found = pools.minimums(cluster, policy(*entries), learned or {})
    return [(sorted(each.nodes), each.size, each.source) for each in found]


@pytest.mark.parametrize(
    ("key", "names", "group_name", "expected"),
    [
        (EKS, ["general", "general-a"], f"eks-general-{UUID}", "general"),
        (EKS, ["general", "general-a", "a"], f"eks-general-a-{UUID}", "general-a"),
        (EKS, ["general", "general-a"], "eks-general-a-1ac3f0de", "general-a"),
        (EKS, ["web", "web-20260101"], f"eks-web-20260101-{UUID}", "web-20260101"),
        (EKS, ["general"], f"eks-general-a-{UUID}", None),  # that pool has no nodes now
        (EKS, ["general"], f"eks-generalist-{UUID}", None),
        (EKS, ["eks", "4c1e"], f"eks-{UUID}", None),
        (EKS, ["general", "general-a"], "general-a-1798898400", "general-a"),
        (EKSCTL, ["ng", "ng-1", "shop"], "eksctl-shop-nodegroup-ng-1-NodeGroup-1K7Z0OEBYN6", "ng-1"),
        (EKSCTL, ["my-nodegroup-1"], "eksctl-shop-nodegroup-my-nodegroup-1-NodeGroup-x8Yq", "my-nodegroup-1"),
        (EKSCTL, ["my-nodegroup-1", "1"], "eksctl-shop-nodegroup-my-nodegroup-1-NodeGroup-x8Yq", None),
        (AKS, ["user", "user2"], "aks-user2-38371103-vmss", "user2"),
        (AKS, ["win", "user"], "akswin", "win"),
        (DOKS, [UUID, UUID[::-1]], UUID, UUID),
        (GKE, ["web", "shop"], url("a", "gke-shop-web-9f1c2d3e"), "web"),
        (GKE, ["windows-builders-large", "windows"], url("a", "gke-production-europ-windows-builders-9f1c2d3e"), ...),
        (GKE, ["windows-builders-1", "windows-builders-2"], url("a", "gke-europe-windows-builders-9f1c2d3e"), None),
        (GKE, ["generalist"], url("a", "gke-shop-general-9f1c2d3e"), None),
        (TYPE, ["m5.large"], f"eks-m5.large-{UUID}", None),
        (TYPE, ["large"], "large", None),
        (KARPENTER, ["general"], f"eks-general-{UUID}", None),
    ],
)
def test_a_groups_name_finds_its_pool(key, names, group_name, expected):
    cluster = Cluster([*(node(name, {key: name}) for name in names), group(group_name, 3)])
    expected = names[0] if expected is ... else expected
    assert minimums(cluster) == ([([expected], 3, "autoscaler")] if expected else [])


def test_each_zone_of_a_regional_pool_has_its_own_minimum():
    stem = "gke-production-europ-memory-optimized"  # both pools are cut to this
    first, second, other = (f"{stem}-{digit * 8}" for digit in "123")
    cluster = Cluster(
        [
            *(node(f"{first}-{end}", {GKE: "memory-optimized-1", ZONE: "a"}) for end in ("x1b2", "k9zz")),
            node(f"{second}-p0q1", {GKE: "memory-optimized-1", ZONE: "b"}),
            node(f"{other}-p0q1", {GKE: "memory-optimized-2", ZONE: "a"}),
            *(node(f"gke-f00ba4-{zone}123", {GKE: "win", ZONE: zone}) for zone in "ab"),
            *(
                group(url(zone, name), size)
                for zone, name, size in [("a", first, 2), ("b", second, 1), ("a", other, 5)]
            ),
            group(url("a", f"{stem}-44444444"), 9),  # of a pool with no nodes
            group(url("b", "gke-production-europ-win-55555555"), 4),
        ]
    )
    assert minimums(cluster) == [
        ([f"{first}-k9zz", f"{first}-x1b2"], 2, "autoscaler"),
        ([f"{second}-p0q1"], 1, "autoscaler"),
        ([f"{other}-p0q1"], 5, "autoscaler"),
        (["gke-f00ba4-b123"], 4, "autoscaler"),
    ]
    assert pools.minimums(cluster, policy(), {})[0].pool == f"{GKE}=memory-optimized-1,{ZONE}=a"


def test_the_policy_comes_before_the_autoscaler_and_that_before_what_was_learned():
    nodes = [node(f"{pool}-{zone}", {EKS: pool, ZONE: zone}) for pool in ("web", "db") for zone in "ab"]
    cluster = Cluster([*nodes, node("k", {KARPENTER: "static"}), group(f"eks-web-{UUID}", 0)])
    learned = {f"{EKS}=web": 2, f"{EKS}=db": 2, f"{EKS}=gone": 1, f"{KARPENTER}=static": 1}
    web, db, static = (["web-a", "web-b"], 0, "autoscaler"), (["db-a", "db-b"], 2, "learned"), (["k"], 1, "learned")

    assert minimums(cluster, {"pricePerHour": 1}, learned=learned) == [web, db, static]
    whole, part = ({"nodeSelector": selector, "minNodes": 1} for selector in (EKS, f"{ZONE}=a"))
    assert minimums(cluster, whole, learned=learned) == [(["db-a", "db-b", "web-a", "web-b"], 1, "policy"), static]
    assert minimums(cluster, part, learned=learned) == [(["db-a", "web-a"], 1, "policy"), web, db, static]


def test_minimums_follow_changes_and_look_only_at_the_node_that_changed(monkeypatch):
    nodes = [node(f"n{number}", {EKS: "web"}) for number in range(3)]
    cluster, looked_at, pool_of = Cluster([*nodes, group(f"eks-web-{UUID}", 1)]), [], pools.pool_of
    assert minimums(cluster) == [(["n0", "n1", "n2"], 1, "autoscaler")]
    members = pools.minimums(cluster, policy(), {})[0].nodes
    monkeypatch.setattr(pools, "pool_of", lambda node: looked_at.append(node.name) or pool_of(node))

    cluster.apply(group(f"eks-web-{UUID}", 2))
    cluster.apply(NodePrice("n0", "n0", per_hour=1))
    [changed] = pools.minimums(cluster, policy(), {})
    assert changed.size == 2 and changed.nodes is members

    cluster.apply(replace(nodes[1], deleting=True))
    assert minimums(cluster) == [(["n0", "n2"], 2, "autoscaler")]
    assert looked_at == ["n0"]
    cluster.apply(group(f"eks-web-{UUID}", 2), removed=True)
    assert minimums(cluster) == []


def test_a_price_comes_from_the_first_source_that_has_one():
    labels = {"labelled": {PRICE: "0.5", EKS: "web"}, "stated": {PRICE: "cheap", EKS: "web"}, "reported": {}}
    cluster = Cluster([*(node(*each) for each in labels.items()), *(NodePrice(n, n, per_hour=3) for n in labels)])
    rules = policy({"minNodes": 1}, *({"nodeSelector": EKS, "pricePerHour": price} for price in (2, 9)))

    found = node_prices(cluster, rules).values
    assert found == {"labelled": (0.5, "label"), "stated": (2, "policy"), "reported": (3, "opencost")}
    assert cost_of(found.values()) == (5.5, False)
    cluster.apply(cluster.prices["reported"], removed=True)
    estimate = pytest.approx(4 * 0.031611 + 16 * 0.004237)
    assert node_prices(cluster, rules).values["reported"] == (estimate, "estimate")
    assert cost_of([Price(1, "label"), Price(1, "estimate")]) == (2, True)


@pytest.mark.parametrize(
    ("labels", "fields", "expected"),
    [
        ({}, {"capacity": {"cpu": 8000}}, 8 + 1.6),
        ({"eks.amazonaws.com/capacityType": "SPOT"}, {}, 5.6 * 0.2105),
        ({"karpenter.sh/capacity-type": "on-demand"}, {}, 5.6),
        ({"cloud.google.com/gke-spot": "true"}, {"allocatable": SIZE | {"nvidia.com/gpu": 2}}, 5.6 * 0.2105 + 20),
        *(({PRICE: value}, {}, 5.6) for value in ("-1", "nan", "inf", "", "0_384")),
    ],
)
def test_an_estimate_is_the_rates_times_the_machine(labels, fields, expected):
    rates = {"perCoreHour": 1, "perGiBHour": 0.1, "perGPUHour": 10}
    prices = node_prices(Cluster([node("a", labels, **fields)]), policy(prices=rates))
    assert prices.values["a"] == (pytest.approx(expected), "estimate")


@pytest.mark.parametrize(("amount", "text"), [(1536.4, "1,536"), (1.536, "1.54"), (0.0384, "0.038"), (0, "0.00")])
def test_money_shows_the_digits_that_matter(amount, text):
    assert format_money(amount, "EUR") == f"{text} EUR"
