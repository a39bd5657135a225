"""The pools that nodes belong to, and the minimum sizes that keep an autoscaler from removing their empty nodes."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Literal, NamedTuple

from unseat.base import wellknown
from unseat.base.selectors import Selector
from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster
from unseat.model import Node
from unseat.policy.rules import Policy
from unseat.rules import group_names


class Minimum(NamedTuple):
    """Some nodes, of which an autoscaler keeps at least `size`."""

    pool: str  # a selector, or empty for nodes that have no label of a pool
    nodes: Collection[str]
    size: int
    source: Literal["policy", "autoscaler", "learned"]


def is_karpenters(node: Node) -> bool:
    return "karpenter.sh/nodepool" in node.labels


def has_autoscaler(cluster: Cluster) -> bool:
    """Whether Cluster Autoscaler or Karpenter is known to be there, and would add a node for a Pending pod."""
    karpenters = cluster.node_indexes.get("of Karpenter", lambda node: is_karpenters(node) or None)
    return bool(cluster.node_groups or karpenters.values)


def pool_of(node: Node) -> str:
    """The label that names its pool, as `key=value`. Its instance type stands in for that. Empty without either."""
    return next((f"{key}={node.labels[key]}" for key in wellknown.POOL_KEYS if key in node.labels), "")


def pools(cluster: Cluster) -> NodeIndex:
    """The nodes by `pool_of`, without those that are being removed."""
    return cluster.node_indexes.get("pool", lambda node: None if node.draining else pool_of(node))


def minimums(cluster: Cluster, policy: Policy, learned: Mapping[str, int]) -> list[Minimum]:
    """The policy's `minNodes`. For nodes that those leave out, Cluster Autoscaler's, or else the `learned` ones.

    A node may be under several, and then each of them holds.
    """
    stated = [(pool.node_selector, pool.min_nodes) for pool in policy.settings.pools if pool.min_nodes is not None]
    found = [Minimum(str(selector), _selected(cluster, selector).values, size, "policy") for selector, size in stated]
    if not (cluster.node_groups or learned):
        return found
    groups = _groups(cluster, tuple(selector for selector, _ in stated))
    reported = _reported(cluster, groups)
    found += [
        Minimum(group.selector, groups.members[group], size, "autoscaler")
        for group, size in sorted(reported.items())
        if group in groups.unstated
    ]
    unknown = {group.pool for group in groups.unstated if group not in reported}
    found += [
        Minimum(pool, groups.of_pool[pool], size, "learned")
        for pool, size in sorted(learned.items())
        if pool in unknown
    ]
    return found


def _selected(cluster: Cluster, selector: Selector) -> NodeIndex:
    def value(node: Node) -> bool | None:
        return (not node.draining and selector.matches(node.labels)) or None

    return cluster.node_indexes.get(("pool", selector), value)


class _Groups:
    """The nodes as Cluster Autoscaler would group them. It is made anew only when a node joins or leaves a group."""

    def __init__(self, index: NodeIndex) -> None:
        self.members: dict[group_names.Group, dict[str, None]] = defaultdict(dict)
        self.of_pool: dict[str, dict[str, None]] = defaultdict(dict)
        self.unstated: set[group_names.Group] = set()  # those with a node that no `minNodes` applies to
        for (group, is_stated), names in sorted(index.groups.items()):
            self.members[group] |= dict.fromkeys(names)
            self.of_pool[group.pool] |= dict.fromkeys(names)
            if not is_stated:
                self.unstated.add(group)
        self.names = group_names.Matcher(self.members)


def _groups(cluster: Cluster, stated: tuple[Selector, ...]) -> _Groups:
    def value(node: Node) -> tuple[group_names.Group, bool] | None:
        if node.draining:
            return None
        return group_names.group_of(node, pool_of(node)), any(each.matches(node.labels) for each in stated)

    return cluster.node_indexes.get(("node groups", stated), value).derived(_Groups)


def _reported(cluster: Cluster, groups: _Groups) -> Counter[group_names.Group]:
    """Where several names in the status stand for the same nodes, each keeps its own minimum, so they add up."""
    sizes: Counter[group_names.Group] = Counter()
    for name, reported in cluster.node_groups.items():
        if group := groups.names.find(name):
            sizes[group] += reported.min_nodes
    return sizes
