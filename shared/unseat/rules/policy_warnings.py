"""Finds the parts of a valid policy that can do nothing in a given cluster.

The text has no counts or pod names, so that a service can log each warning once.
"""

from collections.abc import Callable, Iterator
from difflib import get_close_matches
from functools import cache

from unseat.base.selectors import Selector
from unseat.base.units import parse_price
from unseat.base.wellknown import PRICE
from unseat.cluster.state import Cluster
from unseat.model import METRIC_RESOURCE, Node
from unseat.policy.fields import Remarks
from unseat.policy.plugins import (
    ConditionFilter,
    LowNodeUtilization,
    PodFilter,
    PodLifeTime,
    Utilization,
)
from unseat.policy.rules import Policy, Rule
from unseat.rules.reserve import unmet_reserve

_VALUES_NAMED = 5
_TYPO = 0.85  # how alike two names must be; team-a and team-b are less so


def policy_warnings(policy: Policy, cluster: Cluster) -> list[str]:
    """Sentences, each of which names the setting that it is about."""
    selector, warnings = policy.document.node_selector, []
    nodes = [node for node in cluster.nodes.values() if selector.matches(node.labels)]
    if selector.requirements and not nodes:
        warnings.append(f"nodeSelector: {_no_node(selector, cluster)}, so nothing is evicted")
    warnings += [f"unseat.{key}: {text}" for key, text in _of_pools(policy, cluster)]
    if unmet := unmet_reserve(cluster, policy):
        warnings.append(f"unseat.reserve: {unmet}, so add nodes or lower it")
    warnings += _of_price_labels(cluster)
    namespaces = {*cluster.namespaces, *(pod.namespace for pod in cluster.pods.values())}

    @cache
    def selects_no_pod(labels: Selector) -> bool:
        return bool(cluster.pods) and not any(labels.matches(pod.labels) for pod in cluster.pods.values())

    for rule in policy.rules:
        of_evictor = _of_evictor(rule, cluster, namespaces, selects_no_pod)
        of_strategy = [
            *_of_namespaces(rule, cluster, namespaces),
            *_of_labels(rule, selects_no_pod),
            *_of_thresholds(rule, nodes),
            *_of_unscheduled(rule, cluster),
        ]
        for plugin, remarks in (("DefaultEvictor", of_evictor), (rule.strategy, of_strategy)):
            warnings += [f"profile {rule.profile!r}: {plugin}.{key}: {text}" for key, text in remarks]
    return list(dict.fromkeys(warnings))


def _no_node(selector: Selector, cluster: Cluster) -> str:
    """Says which values the nodes do have, where one requirement alone rules them all out."""
    labels = [node.labels for node in cluster.nodes.values()]
    hint = ""
    if unmet := next((each for each in selector.requirements if not any(map(each.matches, labels))), None):
        values = sorted({each[unmet.key] for each in labels if unmet.key in each})
        listed = ", ".join(map(repr, values[:_VALUES_NAMED])) + (", ..." if len(values) > _VALUES_NAMED else "")
        hint = f" (the label {unmet.key} is {listed})" if values else f" (none has the label {unmet.key})"
    return f"'{selector}' matches no node{hint}"


def _of_pools(policy: Policy, cluster: Cluster) -> Remarks:
    for index, pool in enumerate(policy.settings.pools):
        selector = pool.node_selector
        if selector.requirements and not any(selector.matches(node.labels) for node in cluster.nodes.values()):
            yield f"pools[{index}].nodeSelector", f"{_no_node(selector, cluster)}, so the entry has no effect"


def _of_price_labels(cluster: Cluster) -> Iterator[str]:
    """By value, since a pool's nodes share it, and come and go."""
    values = {node.labels[PRICE] for node in cluster.nodes.values() if PRICE in node.labels}
    for value in sorted(each for each in values if parse_price(each) is None)[:_VALUES_NAMED]:
        yield f"the node label {PRICE}={value} is ignored, since a price must be a number from 0, such as 0.384"


def _of_evictor(
    rule: Rule, cluster: Cluster, namespaces: set[str], selects_no_pod: Callable[[Selector], bool]
) -> Remarks:
    targets = rule.evictor.node_selector
    if targets.requirements and not rule.evictor.node_fit:
        yield "nodeSelector", "has no effect without nodeFit; to limit which nodes lose pods, set it at the top level"
    elif targets.requirements and not any(targets.matches(node.labels) for node in cluster.nodes.values()):
        yield "nodeSelector", f"{_no_node(targets, cluster)}, so nodeFit finds room for no pod"
    if namespaces and not any(rule.namespace_labels.matches(cluster.namespace_labels(name)) for name in namespaces):
        yield "namespaceLabelSelector", f"'{rule.namespace_labels}' matches no namespace, so the profile evicts nothing"
    if selects_no_pod(rule.evictor_labels):
        yield "labelSelector", f"'{rule.evictor_labels}' matches no pod"


def _of_labels(rule: Rule, selects_no_pod: Callable[[Selector], bool]) -> Remarks:
    if isinstance(rule.args, PodFilter) and selects_no_pod(selector := rule.args.label_selector.selector()):
        yield "labelSelector", f"'{selector}' matches no pod"


def _of_namespaces(rule: Rule, cluster: Cluster, namespaces: set[str]) -> Remarks:
    args = rule.args
    key, names = (
        ("namespaces", args.namespaces)
        if isinstance(args, PodFilter)
        else ("evictableNamespaces", args.evictable_namespaces)
    )

    def missing(listed: list[str]) -> Iterator[tuple[str, str]]:
        for name in sorted(set(listed) - namespaces):
            guess = get_close_matches(name.lower(), namespaces - set(listed), 1, _TYPO)
            yield name, f"; did you mean {guess[0]}?" if guess else ""

    # A snapshot may lack Namespace objects, and then one without pods cannot be told from one that does not exist.
    if cluster.namespaces or namespaces.isdisjoint(names.include):
        for name, hint in missing(names.include):
            yield f"{key}.include", f"no namespace {name!r} was found{hint}"
    # Lists of exclusions are shared among clusters, so only a likely typo is worth a warning.
    for name, hint in missing(names.exclude):
        if hint:
            yield f"{key}.exclude", f"no namespace {name!r} was found{hint}"


def _of_thresholds(rule: Rule, nodes: list[Node]) -> Remarks:
    args = rule.args
    if not (isinstance(args, Utilization) and nodes):
        return
    queried = isinstance(args, LowNodeUtilization) and args.metrics_utilization.source == "Prometheus"
    for name in args.thresholds:
        if not ((queried and name == METRIC_RESOURCE) or any(node.allocatable.get(name) for node in nodes)):
            known = sorted({each for node in nodes for each, amount in node.allocatable.items() if amount})
            yield "thresholds", f"no node has the resource {name!r}, so it counts as 0%; they have {', '.join(known)}"
    if args.number_of_nodes >= len(nodes):
        yield "numberOfNodes", f"the policy selects no more than {args.number_of_nodes} nodes, so nothing is evicted"


def _of_unscheduled(rule: Rule, cluster: Cluster) -> Remarks:
    args = rule.args
    if not isinstance(args, PodLifeTime):
        return
    limit = "only pods that are on a node are evicted"
    if any(map(_means_unscheduled, args.conditions)):
        yield "conditions", f"a condition of unscheduled pods never applies, since {limit}"
        return
    pending = "Pending" in args.states
    if (pending or any(each.type == "PodScheduled" and not each.status for each in args.conditions)) and any(
        pod.active and rule.covers(pod) and args.owner_kinds.allows(*pod.owner_kinds) for pod in cluster.on_node[""]
    ):
        yield "states" if pending else "conditions", f"some Pending pods are unscheduled, and stay, since {limit}"


def _means_unscheduled(wanted: ConditionFilter) -> bool:
    reasons = ("Unschedulable", "SchedulingGated", "SchedulerError")
    return wanted.reason in reasons or (wanted.type, wanted.status) == ("PodScheduled", "False")
