"""Which nodes the scheduler looks at, in a cluster of more than 100.

It walks a ring of the nodes, from wherever it last stopped, until it has found enough feasible ones. The ring takes a
node of each zone in turn, and within a zone they are in the order in which the scheduler met them: by name if they were
there when it started, and otherwise by age. So nodes that joined together are all seen, or all missed.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise, zip_longest
from typing import Any

from unseat.cluster import Cluster
from unseat.model import Node
from unseat.wellknown import REGION, ZONE


def sample_size(nodes: int) -> int:
    """How many feasible nodes the scheduler finds before it stops looking."""
    return max(100, nodes * max(5, 50 - nodes // 125) // 100)


def _ring(nodes: Iterable[Node], order: Callable[[Node], Any]) -> dict[str, int]:
    zones = defaultdict(list)
    for node in sorted(nodes, key=order):
        zones[node.labels.get(REGION), node.labels.get(ZONE)].append(node.name)
    names = (name for turn in zip_longest(*zones.values()) for name in turn if name)
    return {name: place for place, name in enumerate(names)}


def chance_of_seeing(cluster: Cluster, names: list[str], share: float) -> float:
    """That a walk over this share of the ring meets one of the nodes, in the less favourable of the two orders."""

    def rings() -> list[dict[str, int]]:
        nodes = cluster.nodes.values()
        return [_ring(nodes, lambda node: node.name), _ring(nodes, lambda node: (node.created, node.name))]

    def chance(ring: dict[str, int]) -> float:
        places, walk = sorted(map(ring.__getitem__, names)), share * len(ring)
        return sum(min(walk, end - start) for start, end in pairwise([*places, places[0] + len(ring)])) / len(ring)

    return min(map(chance, cluster.node_indexes.derived("rings", rings)))
