"""Which nodes the scheduler looks at, in a cluster of more than 100.

It walks a ring of the nodes, from wherever it last stopped, until it has found enough feasible ones. The ring takes a
node of each zone in turn, and within a zone they are in the order in which the scheduler met them: by name if they were
there when it started, and otherwise by age. So nodes that joined together are all seen, or all missed.
"""

from bisect import bisect_left
from collections import defaultdict
from itertools import chain, zip_longest
from operator import sub
from typing import NamedTuple

from unseat.base.wellknown import REGION, ZONE
from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster
from unseat.model import Node


def sample_size(nodes: int) -> int:
    """How many feasible nodes the scheduler finds before it stops looking."""
    return max(100, nodes * max(5, 50 - nodes // 125) // 100)


class _Arrival(NamedTuple):
    created: float
    zone: tuple[str | None, str | None]


def _arrival(node: Node) -> _Arrival:
    return _Arrival(node.created, (node.labels.get(REGION), node.labels.get(ZONE)))


def _rings(index: NodeIndex) -> list[dict[str, int]]:
    arrivals: dict[str, _Arrival] = index.values

    def ring(names: list[str]) -> dict[str, int]:
        zones = defaultdict(list)
        for name in names:
            zones[arrivals[name].zone].append(name)
        return {name: place for place, name in enumerate(filter(None, chain(*zip_longest(*zones.values()))))}

    by_name = sorted(arrivals)
    return [ring(by_name), ring(sorted(by_name, key=lambda name: arrivals[name].created))]


def chance_of_seeing(cluster: Cluster, names: list[str], share: float) -> float:
    """That a walk over this share of the ring meets one of the nodes, in the less favourable of the two orders."""

    def chance(ring: dict[str, int]) -> float:
        places, walk = sorted(map(ring.__getitem__, names)), share * len(ring)
        gaps = sorted(map(sub, [*places[1:], places[0] + len(ring)], places))
        short = bisect_left(gaps, walk)
        return (sum(gaps[:short]) + walk * (len(gaps) - short)) / len(ring)

    return min(map(chance, cluster.node_indexes.get(_arrival, _arrival).derived(_rings)))
