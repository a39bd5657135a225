"""Maps a change, by its old and its new value, to the scopes that it can affect."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from unseat.cluster import Cluster
from unseat.messages import Move
from unseat.model import (
    AnyObject,
    Namespace,
    Node,
    Owner,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodDisruptionBudget,
    PriorityClass,
)
from unseat.protections import UsableNodes
from unseat.scheduling.layout import Layout
from unseat.workloads import successor, workload_of
from unseat_planner import topics
from unseat_planner.agenda import Key
from unseat_planner.strategies.base import Strategy
from unseat_planner.view import waiting_pods


def _placement(pod: Pod | None) -> tuple[object, ...] | None:
    if pod is None:
        return None
    return (pod.node, pod.labels, pod.template, pod.resized, pod.owner, pod.owner_kinds, pod.terminating, pod.finished)


class Wakes:
    def __init__(self, cluster: Cluster, moves: Mapping[str, Move], strategies: Sequence[Strategy[Any]]) -> None:
        self._cluster, self._moves, self._strategies = cluster, moves, strategies
        self._readers: dict[Hashable, set[Key]] = {}
        self._node_topics: set[topics.Nodes] = set()
        self._displaced: set[str] = set()  # pods whose new neighbours are looked up once the batch is complete
        self.scopes: set[Key] = set()
        self.room_changed = False

    def subscribe(self, key: Key, before: frozenset[Hashable], after: frozenset[Hashable]) -> None:
        for topic in before - after:
            self._readers[topic].remove(key)
            if not self._readers[topic]:
                del self._readers[topic]
                self._node_topics.discard(topic)
        for topic in after - before:
            self._readers.setdefault(topic, set()).add(key)
            if isinstance(topic, topics.Nodes):
                self._node_topics.add(topic)

    def readers(self, topic: Hashable) -> Iterable[Key]:
        return self._readers.get(topic, ())

    def _wake(self, *touched: Hashable) -> None:
        for topic in touched:
            self.scopes.update(self.readers(topic))

    def drain(self, layout: Layout) -> set[Key]:
        for pod in filter(None, map(self._cluster.pods.get, self._displaced)):
            self.scopes.update((each, scope) for each in self._strategies for scope in each.upset(layout, pod))
        self._displaced.clear()
        scopes, self.scopes = self.scopes, set()
        return scopes

    def changed(self, old: AnyObject | None, new: AnyObject | None) -> None:
        """Called after the cluster has taken the change."""
        item = new or old
        if isinstance(old, Pod | None) and isinstance(new, Pod | None):
            moved = _placement(old) != _placement(new)
            for pod in filter(None, (old, new)):
                self._pod(pod, moved or not pod.node)
        elif isinstance(old, Node | None) and isinstance(new, Node | None):
            self._node(old, new)
        elif isinstance(item, Owner):
            self._owner(item.uid, [each for each in (old, new) if isinstance(each, Owner)])
        elif isinstance(item, PodDisruptionBudget):
            self._wake(topics.Budgets(item.namespace))
        elif isinstance(item, PriorityClass):
            self._wake(topics.PROTECTIONS)
        elif isinstance(item, Namespace):
            self._wake(topics.Surroundings(item.name))
            self._displaced.update(pod.uid for pod in self._cluster.in_namespace(item.name))
            self.room_changed = True
        elif isinstance(item, PersistentVolumeClaim | PersistentVolume):
            self._wake(topics.Surroundings(item.namespace))
            self.room_changed = True

    def move_changed(self, move: Move) -> None:
        for pod in (move.pod, successor(self._cluster, move.pod), self._cluster.pods.get(move.pod.uid)):
            if pod:
                self._pod(pod, True)

    def _pod(self, pod: Pod, moved: bool) -> None:
        self._replicas(pod)
        self._scopes_of(pod, self._strategies)
        if moved:
            self._displaced.add(pod.uid)
        # A budget is shared by pods of any owner, and is spent by their readiness.
        self.room_changed |= moved or bool(self._moves)

    def _replicas(self, pod: Pod) -> None:
        self._wake(topics.Replicas(pod.owner_uid), topics.Replicas(workload_of(self._cluster, pod).uid))

    def _scopes_of(self, pod: Pod, strategies: Iterable[Strategy[Any]]) -> None:
        self.scopes.update((each, scope) for each in strategies for scope in each.scopes(self._cluster, pod))

    def _owner(self, uid: str, versions: list[Owner]) -> None:
        self._wake(
            topics.Replicas(uid), *(topics.Replicas(each.controller.uid) for each in versions if each.controller)
        )
        for move in self._moves.values():
            if move.pod.owner_uid == uid:  # its replacement's labels come from the owner
                for labels in (move.pod.labels, *(each.pod_labels for each in versions)):
                    self._pod(replace(move.pod, labels=labels), True)

    def _node(self, old: Node | None, new: Node | None) -> None:
        node = new or old
        assert node
        relabelled = old is None or new is None or old.labels != new.labels
        regrouped = False
        for topic in self._node_topics:
            before, after = (topic.aspect.value(each) if each else None for each in (old, new))
            if before != after:
                regrouped = regrouped or not topic.each
                if topic.each or self._values_changed(topic.aspect, before, after):
                    self._wake(topic)
        booked = [successor(self._cluster, move.pod) for move in self._moves.values() if move.target == node.name]
        affected = [each for each in self._strategies if each.reads_own_node or relabelled or regrouped]
        for pod in (*self._cluster.on_node[node.name], *booked):
            self._replicas(pod)
            self._scopes_of(pod, affected)
            if relabelled:
                self._displaced.add(pod.uid)
                self.room_changed = True
        self._wake(topics.ANY_NODE, topics.Host(node.name))
        if old is None or new is None or waiting_pods(self._cluster, self._moves):
            self.room_changed = True
        for usable in {UsableNodes(strategy.rule.nodes) for strategy in self._strategies}:
            before, after = (bool(each and usable.value(each)) for each in (old, new))
            count = len(self._cluster.node_indexes.get(usable, usable.value).values)
            if before != after and count + before == 2:
                self._wake(topics.PROTECTIONS)

    def _values_changed(self, aspect: topics.NodeAspect, before: Hashable, after: Hashable) -> bool:
        groups = self._cluster.node_indexes.get(aspect, aspect.value).groups
        return (before is not None and before not in groups) or (after is not None and len(groups[after]) == 1)
