"""Which pods are alike to a search for room, and the nodes that could take such a pod."""

import math
from collections.abc import Container, Hashable
from typing import NamedTuple

from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster
from unseat.model import Node, Pod, Resources
from unseat.scheduling.filters import Filters, NodeFilters
from unseat.scheduling.layout import Layout
from unseat.scheduling.preemption import priority_of
from unseat_planner.strategies.make_room import Need


class Kind(NamedTuple):
    """Equal for pods whose searches for room would have the same result."""

    filters: NodeFilters
    requests: Resources
    priority: int
    own: Hashable  # None for a Pending pod that needs only room

    @classmethod
    def of(cls, layout: Layout, need: Need) -> "Kind":
        pod, filters = need.pod, Filters(layout, need.newcomer)
        is_plain = filters.needs_only_room and not need.violation
        own = None if is_plain else (pod.owner_uid, pod.template, pod.claims, bool(need.violation))
        return cls(filters.of_node, need.newcomer.template.demand.requests, priority_of(pod), own)


def allowed_nodes(layout: Layout, pod: Pod) -> Container[str]:
    """The nodes that would be a place for the pod if they had the room, leaving other pods' affinity aside."""
    cluster, filters = layout.cluster, NodeFilters.of(layout, pod)

    def value(node: Node) -> bool | None:
        return filters.allows_if_empty(cluster, node) or None

    return cluster.node_indexes.get(("if empty", filters), value, of_pods=True).values


def nodes_by_victims(layout: Layout, pod: Pod) -> NodeIndex:
    """Those of the `allowed_nodes` that are large enough, by how many of their average pods would have to leave."""
    cluster, allowed, requests = layout.cluster, allowed_nodes(layout, pod), pod.template.demand.requests

    def value(node: Node) -> int | None:
        return _estimate_victims(cluster, node, requests) if node.name in allowed else None

    return cluster.node_indexes.get(("victims", NodeFilters.of(layout, pod), requests), value, of_pods=True)


def _estimate_victims(cluster: Cluster, node: Node, requests: Resources) -> int | None:
    usage = cluster.usage(node.name)
    victims = max(0, usage.pods + 1 - node.allocatable.get("pods", 0))
    for name, amount in requests:
        total, taken = node.allocatable.get(name, 0), usage.requests.get(name, 0)
        if amount > total:
            return None
        if taken + amount > total:
            victims = max(victims, math.ceil(usage.pods * (taken + amount - total) / taken))
    return victims
