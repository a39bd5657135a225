"""Chooses the nodes that stay: those that must, and then the cheapest for what the pods need, until all pods fit.

It goes by the sums of cpu, memory and pod slots. Whether each pod really finds a node is for the solver to see.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from itertools import accumulate, filterfalse
from operator import itemgetter, le, sub
from typing import Any, NamedTuple

from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster
from unseat.model import Node
from unseat.policy.rules import Policy
from unseat.rules.cordons import occupies_node
from unseat.rules.disruption import may_be_removed
from unseat.rules.occupancy import pods_to_move, usable_amounts
from unseat.rules.prices import node_prices
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import Amounts, plus

Size = tuple[int, ...]  # cpu, memory and pod slots
_RESOURCES = ("cpu", "memory", "pods")
# So that the node with fewer pods goes if prices are close: twice the evictions count like a price 1.4% lower.
_WEIGHT_OF_EVICTIONS = 0.02
_FEWEST = 0.1  # stands for the pods, or the places for pods, of a node that has none, since 0 has no logarithm
_SIZE_STEP = 1.2  # the average pod is rounded to such steps, since each change of it sorts all nodes anew
_LAST_CHOSEN = 32  # what the last of the chosen nodes leaves free can only replace a few small ones
_FEW_STAYING = 32  # among more, one node that is too large is a small share of the bill
_FEW_EMPTIED, _SMALL_CHANGE = 32, 0.005  # nodes, and a share of all requested cpu: 25 of 5,000 nodes
_PRICE_STEP = 0.03  # a smaller difference is not worth more evictions


class _Load(NamedTuple):
    """What a node has for pods that could run elsewhere, and what those request of it."""

    usable: Size
    requested: Size

    def terms(self) -> Iterable[tuple[int, int]]:
        return enumerate(self.requested)

    def size_in_use(self) -> Iterable[tuple[Size, int]]:
        return [(self.usable, 1)] if self.requested[-1] else []


class Choice(NamedTuple):
    fixed: set[str]  # the nodes that would stay however few pods there were
    staying: set[str]  # those, and the ones that are needed
    surplus: list[str]  # the nodes to empty, in order


class NodeRanking:
    """The policy's nodes by their price for one average pod."""

    def __init__(self, cluster: Cluster, policy: Policy) -> None:
        self._cluster, self._policy = cluster, policy
        prices = node_prices(cluster, policy)
        self.prices, self._price_edits = prices.values, prices.tick
        self._loads = self._index("loads", self._load)
        self._requested = tuple(self._loads.totals(_Load.terms)[place] for place in range(len(_RESOURCES)))
        self._average_pod = tuple(_rounded(amount / max(1, self._requested[-1])) for amount in self._requested)
        # The dearest are first, and of those the ones that take the fewest evictions for their price.
        self.occupied = self._index(("occupied", self._average_pod), lambda node: self._rank(node, occupied=True))
        self._empty = self._index(("empty", self._average_pod), lambda node: self._rank(node, occupied=False))
        self.never_emptied = self._index("never emptied", lambda node: self._is_never_emptied(node) or None).values

    def _index(self, name: Hashable, value: Callable[[Node], Hashable | None]) -> NodeIndex:
        return self._cluster.node_indexes.get((name, self._policy.hash), value, of_pods=True)

    def _load(self, node: Node) -> _Load | None:
        if not self._policy.document.node_selector.matches(node.labels):
            return None
        usable, headroom = _size(usable_amounts(self._cluster, node)), self._policy.settings.packing_headroom
        if headroom:
            free = (node.allocatable.get(name, 0) * headroom // 100 for name in ("cpu", "memory"))
            usable = tuple(max(0, each) for each in map(sub, usable, (*free, 0)))
        return _Load(usable, _size(plus({}, pods_to_move(self._cluster, node.name))))

    def _is_never_emptied(self, node: Node) -> bool:
        return node.name in self._loads.values and not (may_be_removed(node) and self.prices[node.name].per_hour)

    def _rank(self, node: Node, occupied: bool) -> tuple[float, float] | None:
        load = self._loads.values.get(node.name)
        if not load or bool(load.requested[-1]) != occupied or not node.ready or self._is_never_emptied(node):
            return None
        price = self.prices[node.name].per_hour
        sizes = zip(load.usable, self._average_pod, strict=True)
        places = min((room / size for room, size in sizes if size), default=1)
        cheapness, evictions = (math.log(max(each, _FEWEST) / price) for each in (places, load.requested[-1]))
        return cheapness + _WEIGHT_OF_EVICTIONS * evictions, cheapness

    def cheapness(self, node: str) -> float:
        """Of an occupied node, in the unit in which twice the evictions add log(2) to its place in the order."""
        return float(self.occupied.values[node][1] / _WEIGHT_OF_EVICTIONS)

    def steps_cheaper(self, node: str, other: str) -> int:
        """By how many steps of 3% the node is cheaper than the other for an average pod. Negative if it is dearer."""
        ranks = [self.occupied.values.get(each) or self._empty.values.get(each) for each in (node, other)]
        return int((ranks[0][1] - ranks[1][1]) / _PRICE_STEP) if ranks[0] and ranks[1] else 0

    def choose(self, layout: Layout, fixed: set[str], leaving: frozenset[str], hinted: Collection[str]) -> Choice:
        """The `fixed` nodes stay in any case, and the `leaving` ones do not. The `hinted` ones are chosen last."""
        fixed = (fixed & self._loads.values.keys() | self.never_emptied.keys()) - leaving
        cheapest_first = list(filterfalse((fixed | leaving).__contains__, self._cheapest_first()))
        if hinted:
            cheapest_first.sort(key=hinted.__contains__)
        lacking = tuple(map(sub, self._needed(layout), self._usable(fixed)))
        sizes = list(map(itemgetter(0), map(self._loads.values.__getitem__, cheapest_first)))
        sums = [list(accumulate(map(itemgetter(place), sizes), initial=0)) for place in range(len(_RESOURCES))]
        count = min(len(sizes), max(map(bisect_left, sums, lacking)))
        needed, surplus = cheapest_first[:count], cheapest_first[count:]
        spare = tuple(map(sub, (each[count] for each in sums), lacking))
        # What is spare is needed for gaps until the dearer nodes are empty, and a cheap node is lost for good.
        is_last_step = not (leaving or any(map(self.occupied.values.__contains__, surplus)))
        for name in reversed(needed[-_LAST_CHOSEN:]) if is_last_step else ():
            if all(map(le, usable := self._loads.values[name].usable, spare)):
                spare = tuple(map(sub, spare, usable))
                needed.remove(name)
                surplus.insert(0, name)
        is_small = needed and len(fixed) + len(needed) <= _FEW_STAYING
        if is_small and (smaller := self._cheaper_in_place_of(needed[-1], spare, surplus)):
            needed, surplus = needed[:-1] + smaller, [*filterfalse(smaller.__contains__, surplus), needed[-1]]
        return Choice(fixed, fixed.union(needed), list(filter(self.occupied.values.__contains__, reversed(surplus))))

    @property
    def outline(self) -> Hashable:
        """It changes with any node or price, and with more than a few nodes emptied or pods added or removed."""
        in_use, requested = len(self.occupied.values), round(math.log1p(self._requested[0]) / _SMALL_CHANGE)
        return self._price_edits, self._average_pod, in_use // _FEW_EMPTIED, requested

    def after_moves(self, earlier: Choice, leaving: frozenset[str]) -> Choice:
        """An earlier choice, without the nodes that have been emptied since, or are `leaving`."""
        surplus = filterfalse(leaving.__contains__, filter(self.occupied.values.__contains__, earlier.surplus))
        return earlier._replace(surplus=list(surplus))

    def _cheaper_in_place_of(self, last: str, spare: Size, surplus: list[str]) -> list[str]:
        """If little of the last chosen node is needed, nodes in use that hold as much for less. Otherwise none."""
        lacking = tuple(map(sub, self._loads.values[last].usable, spare))
        budget, found = self.prices[last].per_hour * (1 - _PRICE_STEP), []
        for name in filter(self.occupied.values.__contains__, surplus):
            if (price := self.prices[name].per_hour) < budget:
                found.append(name)
                budget, lacking = budget - price, tuple(map(sub, lacking, self._loads.values[name].usable))
                if max(lacking) <= 0:
                    return found
        return []

    def could_spare(self, names: Iterable[str], kept: Iterable[str]) -> Iterator[str]:
        """Those of the nodes whose pods the other nodes in use have the room for, in all."""
        spare = self._spare(kept)
        return (name for name in names if all(map(le, self._loads.values[name].usable, spare)))

    def needs_every_node(self, kept: Iterable[str]) -> bool:
        """Whether `choose` could find no surplus. Unlike that, it does not look at each node."""
        spare, sizes = self._spare(kept), self._loads.totals(_Load.size_in_use)
        return not (self._cheaper_empty() or any(all(map(le, size, spare)) for size, count in sizes.items() if count))

    def _spare(self, kept: Iterable[str]) -> Size:
        """The free room of the nodes in use, and of the empty ones that are `kept` or never removed."""
        sizes = self._loads.totals(_Load.size_in_use).items()
        in_use = [tuple(amount * count for amount in size) for size, count in sizes if count]
        loads = filter(None, map(self._loads.values.get, {*kept, *self.never_emptied}))
        idle = [each.usable for each in loads if not each.requested[-1]]
        return tuple(map(sub, _total(in_use + idle), self._requested))

    def _cheaper_empty(self) -> list[tuple[Any, str]]:
        """An empty node is on its way out, so it is worth keeping only in place of a dearer one."""
        occupied, empty = self.occupied.ordered(), self._empty.ordered()
        return empty[bisect_left(empty, occupied[0]) :] if occupied else []

    def _cheapest_first(self) -> Iterator[str]:
        ranked, empty = self.occupied.ordered(), self._cheaper_empty()
        return map(itemgetter(1), reversed(sorted(ranked + empty) if empty else ranked))

    def _needed(self, layout: Layout) -> Size:
        """What all pods request once the layout's moves are made."""
        pods, nodes = self._cluster.pods, self._loads.values
        leaving = (pod for uid in layout.leaving if (pod := pods.get(uid)) and pod.active and pod.node in nodes)
        booked = (pod for pod in layout.booked if pod.node in nodes)
        change = plus(plus({}, filter(occupies_node, booked)), filter(occupies_node, leaving), -1)
        return _total([self._requested, _size(change)])

    def _usable(self, names: Iterable[str]) -> Size:
        return _total(list(map(itemgetter(0), map(self._loads.values.__getitem__, names))))


def _size(amounts: Amounts) -> Size:
    return tuple(amounts.get(name, 0) for name in _RESOURCES)


def _total(sizes: Sequence[Size]) -> Size:
    return tuple(sum(map(itemgetter(place), sizes)) for place in range(len(_RESOURCES)))


def _rounded(amount: float) -> float:
    return _SIZE_STEP ** round(math.log(amount, _SIZE_STEP)) if amount > 0 else 0
