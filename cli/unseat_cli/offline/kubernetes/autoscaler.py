"""Removes nodes that stay empty."""

from collections.abc import Callable
from functools import partial

from unseat.cluster.state import Cluster
from unseat.model import AnyObject, Pod
from unseat_cli.offline.kubernetes.store import Store

_CONTROL_PLANE = "node-role.kubernetes.io/control-plane"


def belongs_to_node(pod: Pod) -> bool:
    return pod.owner_kind in ("DaemonSet", "Node") or pod.mirrored


def is_empty(cluster: Cluster, node: str) -> bool:
    """It runs nothing but its own DaemonSet and static pods."""
    return all(pod.finished or belongs_to_node(pod) for pod in cluster.on_node[node])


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
            node = store.cluster.nodes.get(name)
            if node is None or _CONTROL_PLANE in node.labels or not is_empty(store.cluster, name):
                self._empty_since.pop(name, None)
            elif name not in self._empty_since:
                self._empty_since[name] = store.now
                store.after(self._delay, partial(self._remove_if_still_empty, name, store.now))

    def _remove_if_still_empty(self, name: str, since: float) -> None:
        if self._empty_since.get(name) == since and is_empty(self._store.cluster, name):
            self._remove(name)
