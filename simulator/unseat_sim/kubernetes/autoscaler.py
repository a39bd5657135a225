"""Marks and removes empty nodes, as Karpenter does with its own and Cluster Autoscaler with all others."""

from collections.abc import Callable, Collection, Iterable
from functools import partial
from typing import NamedTuple

from unseat.base.wellknown import SCALE_DOWN_CANDIDATE
from unseat.cluster.state import Cluster
from unseat.model import AnyObject, Node, Pod, Taint
from unseat.policy.rules import Policy
from unseat.rules.cordons import occupies_node
from unseat.rules.disruption import may_be_removed
from unseat.rules.pools import is_karpenters, minimums
from unseat_sim.kubernetes.store import Store

_CANDIDATE = Taint(key=SCALE_DOWN_CANDIDATE, effect="PreferNoSchedule")
_DISRUPTED = Taint(key="karpenter.sh/disrupted", effect="NoSchedule")
SCAN_SECONDS = 10  # Cluster Autoscaler's --scan-interval, within which it marks a node
_TERMINATION_SECONDS = 5  # from Karpenter's mark until the node has gone


class Waits(NamedTuple):
    """The seconds for which a node is empty before it has gone."""

    cluster_autoscaler: float = 600  # its --scale-down-unneeded-time
    karpenter: float = 30  # with `consolidateAfter: 0s`: a poll of 10 s, a check of 15 s, and the termination


def is_empty(cluster: Cluster, node: str) -> bool:
    """It runs nothing but its own DaemonSet and static pods."""
    return not any(map(occupies_node, cluster.on_node[node]))


def is_unneeded(cluster: Cluster, name: str) -> bool:
    return name in cluster.nodes and may_be_removed(cluster.nodes[name]) and is_empty(cluster, name)


def above_minimums(cluster: Cluster, policy: Policy, names: Iterable[str], going: Collection[str] = ()) -> list[str]:
    """Those of the nodes that can go, in their order, besides those that are `going`, with no pool left too small."""
    pools = minimums(cluster, policy, {})
    spare = [len(pool.nodes) - pool.size - sum(name in pool.nodes for name in going) for pool in pools]
    found = []
    for name in names:
        its_pools = [place for place, pool in enumerate(pools) if name in pool.nodes]
        if all(spare[place] > 0 for place in its_pools):
            found.append(name)
            for place in its_pools:
                spare[place] -= 1
    return found


class Autoscaler:
    def __init__(self, store: Store, policy: Policy, waits: Waits, remove: Callable[[str], None]) -> None:
        self._store, self._policy, self._waits, self._remove = store, policy, waits, remove
        self._due = set(store.cluster.nodes)
        self._kept: set[str] = set()  # unneeded nodes that a minimum keeps
        self._going: dict[str, float] = {}  # the other unneeded nodes, and since when
        self._marks: dict[str, Taint] = {}  # without those that the snapshot had
        self._pools_changed = False
        store.parts.append(self._observe)

    def _observe(self, old: AnyObject | None, new: AnyObject | None) -> None:
        item = new or old
        if isinstance(item, Pod):
            self._due.add(item.node)
        elif isinstance(item, Node):
            self._due.add(item.name)
            self._pools_changed = True

    def reconcile(self) -> None:
        cluster, due, self._due = self._store.cluster, self._due, set()
        for name in sorted(due):
            if not is_unneeded(cluster, name):
                self._keep(name)
            elif name not in self._going and name not in self._kept:
                self._kept.add(name)
                self._pools_changed = True
        if self._kept and self._pools_changed:
            for name in above_minimums(cluster, self._policy, sorted(self._kept), self._going):
                self._let_go(name)
        self._pools_changed = False

    def stop(self) -> None:
        """Keeps the nodes that it was about to remove."""
        for name in list(self._going):
            self._keep(name)

    def _keep(self, name: str) -> None:
        """The node is needed again, or has gone."""
        self._kept.discard(name)
        self._pools_changed |= self._going.pop(name, None) is not None
        if (mark := self._marks.pop(name, None)) and (node := self._store.cluster.nodes.get(name)):
            self._store.change(node, taints=tuple(taint for taint in node.taints if taint != mark))

    def _let_go(self, name: str) -> None:
        store = self._store
        self._kept.remove(name)
        self._going[name] = store.now
        if is_karpenters(store.cluster.nodes[name]):
            mark, wait = _DISRUPTED, self._waits.karpenter
            unmarked = max(0, wait - _TERMINATION_SECONDS)
        else:
            mark, wait = _CANDIDATE, self._waits.cluster_autoscaler
            unmarked = min(wait, SCAN_SECONDS)
        store.after(unmarked, partial(self._if_still_going, name, store.now, partial(self._mark, mark)))
        store.after(wait, partial(self._if_still_going, name, store.now, self._remove))

    def _if_still_going(self, name: str, since: float, act: Callable[[str], None]) -> None:
        if self._going.get(name) == since and is_unneeded(self._store.cluster, name):
            act(name)

    def _mark(self, mark: Taint, name: str) -> None:
        node = self._store.cluster.nodes[name]
        if all(taint.key != mark.key for taint in node.taints):
            self._marks[name] = mark
            self._store.change(node, taints=(*node.taints, mark))
