"""Chooses the nodes that would be emptied next, whether or not there is room yet, for `scaleInHints`.

Each change of their order is a write to each of their pods, so an order is kept until it is clearly outdated.
"""

import math
from collections import deque
from collections.abc import Iterator, Mapping, Sequence
from itertools import chain, islice
from statistics import median
from typing import Any

from unseat.cluster.state import Cluster
from unseat_planner.strategies.packing import PackingStrategy
from unseat_planner.strategies.scale_ins import ScaleIns
from unseat_planner.view.view import View

_SHARE = 0.5  # of the nodes; few clusters shrink by more in a night
_TOLERANCE = math.log(1.5)  # a node keeps its place unless another would take a third fewer evictions
_FIRST_NODES = 32  # so many are compared by the workloads that they share, at a cost that grows with its square
_FIRST_TOLERANCE = math.log(1.2)  # that comparison is more exact, and a change among so few costs few writes
_UNFORESEEN = 4  # evictions that are added for each node, so that a difference of one changes no order
_FIRST_SCALE_IN = 0.2  # of each workload; a smaller one would tell nodes apart by little but their number of pods
_LEVERAGE = 1.25  # workloads shrink by more than the cluster does, since about a fifth of it cannot shrink


def update(view: View, strategy: PackingStrategy[Any]) -> None:
    """Sets the strategy's `next_nodes` from its last whole survey."""
    survey, in_use = strategy.survey, strategy.removable_nodes(view)
    previous = _hinted_nodes(view.cluster) if strategy.next_nodes is None else strategy.next_nodes
    if not survey.unseen and (survey.places is not strategy.ordered_places or strategy.next_nodes is None):
        kept = strategy.kept_nodes(view)
        places = {name: place for name, place in survey.places.items() if name in in_use and name not in kept}
        begun = [name for name in previous if name in view.being_emptied]
        count = math.ceil(_SHARE * len(in_use))
        order = _steady_order(previous, places, max(count, _FIRST_NODES))
        first = _by_shared_workloads(view, strategy, previous, order[:_FIRST_NODES], len(in_use))
        previous = (*begun, *islice(chain(first, order[_FIRST_NODES:]), count))
        strategy.ordered_places = survey.places
    strategy.next_nodes = tuple(filter(in_use.__contains__, dict.fromkeys(previous)))


def _steady_order(previous: Sequence[str], places: Mapping[str, float], count: int) -> list[str]:
    """The `count` nodes with about the lowest places, as far as possible in the `previous` order."""
    best = deque(sorted(places, key=lambda name: (places[name], name)))
    old = deque(name for name in previous if name in places)
    order: dict[str, None] = {}
    while best and len(order) < count:
        if best[0] in order:
            best.popleft()
        elif old and old[0] in order:
            old.popleft()
        elif old and places[old[0]] <= places[best[0]] + _TOLERANCE:
            order[old.popleft()] = None
        elif len(old) > 1 and places[old[0]] > places[old[1]] + _TOLERANCE:
            old.popleft()  # it has got worse, and must not hold up the others
        else:
            order[best.popleft()] = None
    return list(order)


def _by_shared_workloads(
    view: View, strategy: PackingStrategy[Any], previous: Sequence[str], names: list[str], nodes_in_use: int
) -> Iterator[str]:
    """Each next node is the one on which scale-ins leave least, after what they have taken from the earlier ones."""
    scale_ins, left = ScaleIns(view.cluster), dict.fromkeys(names)
    for position in range(len(names)):
        share = min(1, max(_FIRST_SCALE_IN, _LEVERAGE * (position + 1) / nodes_in_use))
        places = {name: strategy.place(view, name, scale_ins.evictions(name, share) + _UNFORESEEN) for name in left}
        best = min(left, key=places.__getitem__)
        old = next(filter(left.__contains__, previous), best)
        chosen = old if places[old] <= places[best] + _FIRST_TOLERANCE else best
        scale_ins.take(chosen, share)
        del left[chosen]
        yield chosen


def _hinted_nodes(cluster: Cluster) -> tuple[str, ...]:
    """The order of an earlier planner, as far as the pods' deletion costs show it."""
    costs = {
        name: [pod.deletion_cost for pod in cluster.on_node[name] if pod.deletion_cost < 0] for name in cluster.nodes
    }
    hinted = {name: median(each) for name, each in costs.items() if 3 * len(each) > len(cluster.on_node[name])}
    return tuple(sorted(hinted, key=lambda name: (hinted[name], name)))
