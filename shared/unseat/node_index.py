"""Nodes grouped by some value, and kept up to date by looking only at those that changed."""

from bisect import bisect_left, insort
from collections import OrderedDict
from collections.abc import Callable, Hashable, Mapping
from itertools import takewhile
from typing import Any

from unseat.model import Node

_MAX_INDEXES = 256


class NodeIndex:
    def __init__(self) -> None:
        self.values: dict[str, Any] = {}
        self.groups: dict[Any, list[str]] = {}  # names are sorted, so that no result depends on history
        self.tick = 0

    def place(self, name: str, value: Hashable | None) -> None:
        before = self.values.get(name)
        if before == value:
            return
        if before is not None:
            names = self.groups[before]
            del names[bisect_left(names, name)], self.values[name]
            if not names:
                del self.groups[before]
        if value is not None:
            self.values[name] = value
            insort(self.groups.setdefault(value, []), name)


class NodeIndexes:
    def __init__(self, nodes: Mapping[str, Node]) -> None:
        self._nodes = nodes
        self.tick = 0
        self._changed_at: dict[str, int] = {}  # oldest first
        self._forgotten = 0
        self._indexes: OrderedDict[Hashable, NodeIndex] = OrderedDict()

    def touch(self, name: str) -> None:
        """The node, or a pod on it, has changed."""
        if len(self._changed_at) > 2 * len(self._nodes) + 1000:  # mostly names of nodes that are long gone
            self._changed_at.clear()
            self._indexes.clear()
            self._forgotten = self.tick
        self.tick += 1
        self._changed_at.pop(name, None)
        self._changed_at[name] = self.tick

    def changed_since(self, tick: int) -> list[str] | None:
        """None if that is too long ago to tell."""
        if tick < self._forgotten:
            return None
        return list(takewhile(lambda name: self._changed_at[name] > tick, reversed(self._changed_at)))

    def get(self, key: Hashable, value: Callable[[Node], Hashable | None]) -> NodeIndex:
        """`key` stands for `value`, which may read only the node and the pods on it. None leaves a node out."""
        index = self._indexes.get(key)
        if index is None:
            index = self._indexes[key] = NodeIndex()
            stale = sorted(self._nodes)
            if len(self._indexes) > _MAX_INDEXES:
                self._indexes.popitem(last=False)
        else:
            self._indexes.move_to_end(key)
            if index.tick == self.tick:
                return index
            stale = self.changed_since(index.tick) or []
        for name in stale:
            node = self._nodes.get(name)
            index.place(name, value(node) if node else None)
        index.tick = self.tick
        return index
