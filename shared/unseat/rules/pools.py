"""The pools that nodes belong to, and the minimum sizes that keep an autoscaler from removing their empty nodes."""

from collections.abc import Collection, Iterator, Mapping
from typing import Literal, NamedTuple

from unseat.base import wellknown
from unseat.base.selectors import Selector
from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster
from unseat.model import Node
from unseat.policy.rules import Policy


class Minimum(NamedTuple):
    """Some nodes, of which an autoscaler keeps at least `size`."""

    pool: str  # a selector, or empty for nodes that have no label of a pool
    nodes: Collection[str]
    size: int
    source: Literal["policy", "autoscaler", "learned"]


def pool_of(node: Node) -> str:
    """The label that names its pool, as `key=value`. Its instance type stands in for that. Empty without either."""
    return next((f"{key}={node.labels[key]}" for key in wellknown.POOL_KEYS if key in node.labels), "")


def pools(cluster: Cluster) -> NodeIndex:
    """The nodes by `pool_of`, without those that are being removed."""
    return cluster.node_indexes.get("pool", lambda node: None if node.draining else pool_of(node))


def minimums(cluster: Cluster, policy: Policy, learned: Mapping[str, int]) -> list[Minimum]:
    """The policy's `minNodes`. For pools that those leave out, Cluster Autoscaler's, or else the `learned` ones."""
    found = [
        Minimum(str(pool.node_selector), _selected(cluster, pool.node_selector).values, pool.min_nodes, "policy")
        for pool in policy.settings.pools
        if pool.min_nodes is not None
    ]

    def add_if_unknown(minimum: Minimum) -> None:
        if minimum.nodes and not any(next(iter(minimum.nodes)) in each.nodes for each in found):
            found.append(minimum)

    for minimum in _of_autoscaler(cluster):
        add_if_unknown(minimum)
    for pool, size in sorted(learned.items()):
        add_if_unknown(Minimum(pool, _members(cluster, pool), size, "learned"))
    return found


def _members(cluster: Cluster, pool: str) -> Collection[str]:
    return pools(cluster).derived(_as_sets).get(pool, {})


def _as_sets(index: NodeIndex) -> dict[str, dict[str, None]]:
    return {pool: dict.fromkeys(names) for pool, names in index.groups.items()}


def _selected(cluster: Cluster, selector: Selector) -> NodeIndex:
    def value(node: Node) -> bool | None:
        return (not node.draining and selector.matches(node.labels)) or None

    return cluster.node_indexes.get(("pool", selector), value)


def _of_autoscaler(cluster: Cluster) -> Iterator[Minimum]:
    """Its status names groups, not nodes. A name that fits no pool, or several, tells nothing."""
    for _, group in sorted(cluster.node_groups.items()):
        named = [pool for pool in pools(cluster).groups if pool and pool.partition("=")[2] in group.name]
        if len(named) == 1:
            yield Minimum(named[0], _members(cluster, named[0]), group.min_nodes, "autoscaler")
