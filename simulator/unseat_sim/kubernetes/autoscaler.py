"""Removes nodes that stay empty."""

from collections.abc import Callable
from functools import partial

from unseat.cluster.state import Cluster
from unseat.model import AnyObject, Pod
from unseat.rules.cordons import occupies_node
from unseat.rules.disruption import may_be_removed
from unseat_sim.kubernetes.store import Store


def is_empty(cluster: Cluster, node: str) -> bool:
    """It runs nothing but its own DaemonSet and static pods."""
    return not any(map(occupies_node, cluster.on_node[node]))


class Autoscaler:
    def __init__(self, store: Store, delay: float, remove: Callable[[str], None]) -> None:
        self._store, self._delay, self._remove = store, delay, remove
        self._empty_since: dict[str, float] = {}
        self._due = set(store.cluster.nodes)
        store.parts.append(self._observe)

    def _observe(self, old: AnyObject | None, new: AnyObject | None) -> None:
        if item := new or old:
            self._due.add(item.node if isinstance(item, Pod) else item.name)

    def reconcile(self) -> None:
        store, due, self._due = self._store, self._due, set()
        for name in sorted(due):
            if not self._is_unneeded(name):
                self._empty_since.pop(name, None)
            elif name not in self._empty_since:
                self._empty_since[name] = store.now
                store.after(self._delay, partial(self._remove_if_still_empty, name, store.now))

    def _is_unneeded(self, name: str) -> bool:
        node = self._store.cluster.nodes.get(name)
        if node is None or not may_be_removed(node):
            return False
        return is_empty(self._store.cluster, name)

    def _remove_if_still_empty(self, name: str, since: float) -> None:
        if self._empty_since.get(name) == since and self._is_unneeded(name):
            self._remove(name)
