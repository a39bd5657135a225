"""Nodes grouped by some value, and kept up to date by looking only at those that changed."""

from bisect import bisect_left, insort
from collections import Counter, OrderedDict
from collections.abc import Callable, Hashable, Iterable, Mapping
from itertools import takewhile
from typing import Any, TypeVar

from unseat.model import Node

T = TypeVar("T")
Terms = Callable[[Any], Iterable[tuple[Any, int]]]  # from a value to amounts, each with its key
_MAX_INDEXES = 256


class NodeIndex:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.groups: dict[Any, list[str]] = {}  # names are sorted, so that no result depends on history
        self.tick = 0
        self._derived: dict[Hashable, Any] = {}
        self._ordered: list[tuple[Any, str]] | None = None
        self._totals: dict[Terms, Counter[Any]] = {}

    def totals(self, terms: Terms) -> Counter[Any]:
        """The sums of all values' terms, by key. From the first call on, they are kept up to date."""
        if terms not in self._totals:
            self._totals[terms] = Counter()
            for value in self.values.values():
                self._add(terms, value, 1)
        return self._totals[terms]

    def _add(self, terms: Terms, value: Hashable | None, sign: int) -> None:
        totals = self._totals[terms]
        for key, amount in () if value is None else terms(value):
            totals[key] += sign * amount

    def ordered(self) -> list[tuple[Any, str]]:
        """Each node's value and name, sorted. From the first call on, the list is kept up to date."""
        if self._ordered is None:
            self._ordered = sorted((value, name) for name, value in self.values.items())
        return self._ordered

    def derived(self, compute: Callable[["NodeIndex"], T]) -> T:
        """Kept until a node's value changes."""
        if compute not in self._derived:
            self._derived[compute] = compute(self)
        result: T = self._derived[compute]
        return result

    def place(self, name: str, value: Hashable | None) -> None:
        before = self.values.get(name)
        if before == value:
            return
        self._derived.clear()
        for terms in self._totals:
            self._add(terms, before, -1)
            self._add(terms, value, 1)
        if before is not None:
            names = self.groups[before]
            del names[bisect_left(names, name)], self.values[name]
            if not names:
                del self.groups[before]
            if self._ordered is not None:
                del self._ordered[bisect_left(self._ordered, (before, name))]
        if value is not None:
            self.values[name] = value
            insort(self.groups.setdefault(value, []), name)
            if self._ordered is not None:
                insort(self._ordered, (value, name))


class _Changes:
    def __init__(self) -> None:
        self.tick = self._forgotten = 0
        self._changed_at: dict[str, int] = {}  # oldest first

    def add(self, name: str, nodes: int) -> None:
        if len(self._changed_at) > 2 * nodes + 1000:  # mostly names of nodes that are long gone
            self._changed_at.clear()
            self._forgotten = self.tick
        self.tick += 1
        self._changed_at.pop(name, None)
        self._changed_at[name] = self.tick

    def since(self, tick: int) -> list[str] | None:
        """None if that is too long ago to tell."""
        if tick < self._forgotten:
            return None
        return list(takewhile(lambda name: self._changed_at[name] > tick, reversed(self._changed_at)))


class NodeIndexes:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self.changes, self._own_changes = _Changes(), _Changes()
        self._indexes: OrderedDict[Hashable, NodeIndex] = OrderedDict()

    def touch(self, name: str, itself: bool = False) -> None:
        """The node itself has changed, or else what is on it."""
        self.changes.add(name, len(self._nodes))
        if itself:
            self._own_changes.add(name, len(self._nodes))

    def get(self, key: Hashable, value: Callable[[Node], Hashable | None], of_pods: bool = False) -> NodeIndex:
        """`key` stands for `value`, which reads the node and, with `of_pods`, what is on it. None leaves a node out."""
        changes, index = self.changes if of_pods else self._own_changes, self._indexes.get(key)
        if index is not None:
            self._indexes.move_to_end(key)
            if index.tick == changes.tick:
                return index
        stale = changes.since(index.tick) if index else None
        if index is None or stale is None:
            index, stale = self._keep(key, NodeIndex()), sorted(self._nodes)
        for name in stale:
            node = self._nodes.get(name)
            index.place(name, value(node) if node else None)
        index.tick = changes.tick
        return index

    def get_in_bulk(
        self, key: Hashable, value: Callable[[Node], Hashable], groups: Callable[[], Mapping[Any, list[str]]]
    ) -> NodeIndex:
        """Like `get` with `of_pods`. A new index is made from `groups`, which gives all the nodes by their value."""
        if key in self._indexes:
            return self.get(key, value, of_pods=True)
        index = NodeIndex()
        index.groups = {each: sorted(names) for each, names in groups().items()}
        index.values = {name: each for each, names in index.groups.items() for name in names}
        index.tick = self.changes.tick
        return self._keep(key, index)

    def _keep(self, key: Hashable, index: NodeIndex) -> NodeIndex:
        self._indexes[key] = index
        if len(self._indexes) > _MAX_INDEXES:
            self._indexes.popitem(last=False)
        return index
