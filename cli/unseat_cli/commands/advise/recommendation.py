"""The recommended policy: the given one, or an empty one, with what it takes to pack nodes without an outage."""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.policy.document import API_VERSION, Document, PluginConfig, Profile
from unseat.policy.fields import Names
from unseat.policy.plugins import ConsolidateNodes
from unseat.policy.rules import Policy, Rule
from unseat.rules.pools import is_karpenters
from unseat_cli.commands.advise.report import Choice, Need
from unseat_cli.commands.explain.changes import with_arguments

CONSOLIDATE = ConsolidateNodes.__name__
_ORIGIN = "recommended policy"
_EMPTY = Document(api_version=API_VERSION)
_WHY = {
    CONSOLIDATE: "Empties every node that the cluster can do without, the dearest first, for an autoscaler to remove.",
    "HighNodeUtilization": "Empties the nodes under its thresholds, and ConsolidateNodes would compete with it.",
    "steering": "Sends each replacement to a node that stays, where the scheduler would choose the emptiest. "
    "It needs the webhook.",
    "surge": "Starts the replacement of a Deployment's only pod before the eviction. It needs the right to patch pods.",
    "lastPod": "An only pod that cannot surge, such as a StatefulSet's, stays where it is. So no workload goes down.",
    "runOncePods": "A running Job is left to finish.",
    "evictableNamespaces": "An only pod in these namespaces is annotated to allow its eviction, and would go down.",
}


class Recommendation(NamedTuple):
    policy: Policy
    choices: list[Choice]


def packing_rule(policy: Policy) -> Rule:
    """Of a policy that has one. ConsolidateNodes goes furthest, so it is preferred."""
    return min((rule for rule in policy.rules if rule.empties_nodes), key=lambda rule: rule.strategy != CONSOLIDATE)


def recommend(given: Policy | None) -> Recommendation:
    """Prices, pools, the reserve, limits, protections and all strategies of the given policy are kept."""
    before = given.document if given else _EMPTY
    packs = given is not None and any(rule.empties_nodes for rule in given.rules)
    document, old = before if packs else _with_consolidation(before), before.unseat
    settings = replace(old, steering=True, surge=True, stated_last_pod="spare", stated_run_once_pods=old.run_once_pods)
    policy = Policy(replace(document, unseat=settings), _ORIGIN)
    changed = {
        packing_rule(policy).strategy: not packs,
        "steering": not old.steering,
        "surge": not old.surge,
        "lastPod": old.last_pod != "spare",
    } | ({"runOncePods": False} if old.run_once_pods == "wait" else {})
    return Recommendation(policy, [Choice(key, _WHY[key], is_new) for key, is_new in changed.items()])


def _with_consolidation(document: Document) -> Document:
    """It joins the first profile that balances, or else the first of all, and so obeys that one's DefaultEvictor."""
    profiles = list(document.profiles) or [Profile("bill")]
    place = next((index for index, each in enumerate(profiles) if each.plugins.balance.enabled), 0)
    profiles[place] = consolidating(profiles[place])
    return replace(document, profiles=profiles)


def consolidating(profile: Profile) -> Profile:
    config = [] if profile.args(CONSOLIDATE) else [PluginConfig(CONSOLIDATE, ConsolidateNodes())]
    balance = replace(profile.plugins.balance, enabled=[*profile.plugins.balance.enabled, CONSOLIDATE])
    plugins = replace(profile.plugins, balance=balance)
    return replace(profile, plugin_config=[*profile.plugin_config, *config], plugins=plugins)


def sparing(recommended: Recommendation, namespaces: Collection[str]) -> Recommendation:
    """The same, with packing kept out of these namespaces too."""
    rule, key = packing_rule(recommended.policy), "evictableNamespaces"
    document = with_arguments(
        recommended.policy.document,
        rule,
        rule.strategy,
        lambda args: replace(
            args, evictable_namespaces=Names(exclude=sorted({*args.evictable_namespaces.exclude, *namespaces}))
        ),
    )
    choices = [*(each for each in recommended.choices if each.key != key), Choice(key, _WHY[key], True)]
    return Recommendation(Policy(document, _ORIGIN), choices)


def needs(cluster: Cluster) -> list[Need]:
    """Of any recommended policy."""
    return [
        Need("webhook", "The webhook, for steering: the chart's steering.enabled=true"),
        Need("right", "The right to patch pods, for surge: the chart's surge.enabled=true"),
        *(Need("autoscaler", text) for text in _autoscaler_settings(cluster)),
    ]


def _autoscaler_settings(cluster: Cluster) -> Iterator[str]:
    """Those under which it removes empty nodes, and evicts nothing beside unseat."""
    flags = "--scale-down-utilization-threshold=0.001 --ignore-daemonsets-utilization=true"
    has_karpenter = any(map(is_karpenters, cluster.nodes.values()))
    if has_karpenter:
        yield "Karpenter to remove only empty nodes: consolidationPolicy: WhenEmpty and consolidateAfter: 30s"
    if cluster.node_groups:
        yield f"Cluster Autoscaler to remove only empty nodes: {flags}"
    elif not has_karpenter:
        yield f"An autoscaler that removes empty nodes; none was seen. For Cluster Autoscaler: {flags}"
