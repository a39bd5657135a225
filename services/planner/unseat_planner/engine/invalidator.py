"""Maps a change, by its old and its new value, to the scopes that it can affect."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.cluster.workloads import successor, workload_of
from unseat.messages import Move, Trigger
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
    Sample,
)
from unseat.protections import UsableNodes
from unseat_planner.engine.work_queue import Key
from unseat_planner.strategies.base import Strategy
from unseat_planner.strategies.utilization import ByUtilization
from unseat_planner.view import dependencies
from unseat_planner.view.view import View, waiting_pods


class Invalidator:
    def __init__(self, cluster: Cluster, moves: Mapping[str, Move], strategies: Sequence[Strategy[Any]]) -> None:
        self._cluster, self._moves, self._strategies = cluster, moves, strategies
        self._readers: dict[Hashable, set[Key]] = {}
        self._node_topics: set[dependencies.Nodes] = set()
        self._watched: set[str] = set()  # the UIDs of the Replicas dependencies that are read
        self._displaced: dict[str, Trigger | None] = {}  # their new neighbours are looked up after the batch
        self._counting = [each for each in strategies if each.interchangeable]
        self._judging = [each for each in strategies if not (each.interchangeable or isinstance(each, ByUtilization))]
        self._weighs_nodes = len(self._counting) + len(self._judging) < len(strategies)
        self.trigger: Trigger | None = None  # the change that is being taken
        self.scopes: dict[Key, Trigger | None] = {}
        self.room_changed = False
        self.room_trigger: Trigger | None = None

    def subscribe(self, key: Key, before: frozenset[Hashable], after: frozenset[Hashable]) -> None:
        for topic in before - after:
            self._readers[topic].remove(key)
            if not self._readers[topic]:
                del self._readers[topic]
                self._node_topics.discard(topic)
                if isinstance(topic, dependencies.Replicas):
                    self._watched.remove(topic.uid)
        for topic in after - before:
            self._readers.setdefault(topic, set()).add(key)
            if isinstance(topic, dependencies.Nodes):
                self._node_topics.add(topic)
            elif isinstance(topic, dependencies.Replicas):
                self._watched.add(topic.uid)

    def readers(self, topic: Hashable) -> Iterable[Key]:
        return self._readers.get(topic, ())

    def _wake(self, *touched: Hashable) -> None:
        for topic in touched:
            for key in self._readers.get(topic, ()):
                self.scopes.setdefault(key, self.trigger)

    @property
    def pending(self) -> bool:
        return bool(self.scopes or self._displaced or self.room_changed)

    def _change_room(self) -> None:
        self.room_changed, self.room_trigger = True, self.trigger

    def drain(self, view: View) -> dict[Key, Trigger | None]:
        for uid, trigger in self._displaced.items():
            if pod := self._cluster.pods.get(uid):
                for key in ((each, scope) for each in self._judging for scope in each.upset(view.layout, pod)):
                    self.scopes.setdefault(key, trigger)
        self._displaced.clear()
        scopes, self.scopes = self.scopes, {}
        return scopes

    def changed(self, old: AnyObject | None, new: AnyObject | None) -> None:
        """Called after the cluster has taken the change."""
        item = new or old
        if isinstance(old, Pod) and isinstance(new, Pod) and not self._moved(old, new):
            self._pod(new, False)
        elif isinstance(old, Pod | None) and isinstance(new, Pod | None):
            if old and new and old.owner == new.owner:  # only a count cares where it was
                self._scopes_of(old, self._counting)
            elif old:
                self._pod(old, True)
            if new:
                self._pod(new, True)
        elif isinstance(old, Node | None) and isinstance(new, Node | None):
            self._node(old, new)
        elif isinstance(item, Owner):
            self._owner(item.uid, [each for each in (old, new) if isinstance(each, Owner)])
        elif isinstance(item, PodDisruptionBudget):
            self._wake(dependencies.Budgets(item.namespace))
        elif isinstance(item, PriorityClass):
            self._wake(dependencies.PROTECTIONS)
        elif isinstance(item, Namespace):
            self._wake(dependencies.Surroundings(item.name))
            self._displaced.update((pod.uid, self.trigger) for pod in self._cluster.in_namespace(item.name))
            self._change_room()
        elif isinstance(item, PersistentVolumeClaim | PersistentVolume):
            self._wake(dependencies.Surroundings(item.namespace))
            self._change_room()
        elif isinstance(item, Sample):
            self._change_room()

    def _moved(self, old: Pod, new: Pod) -> bool:
        """Whether any other pod, or any count, can tell the difference."""
        if not (new.node and new.stands_like(old)):
            return True
        before, after = old.labels, new.labels
        return before is not after and any(
            key in self._cluster.selector_keys for key, _ in before.items() ^ after.items()
        )

    def move_changed(self, move: Move) -> None:
        for pod in (
            move.pod,
            successor(self._cluster, move.pod, move.target or ""),
            self._cluster.pods.get(move.pod.uid),
        ):
            if pod:
                self._pod(pod, True)
        # No room is made for a replacement while its move is open.
        if (waiting := self._cluster.pods.get(move.replacement)) and waiting.unschedulable:
            self._pod(waiting, True)

    def _pod(self, pod: Pod, moved: bool) -> None:
        self._replicas(pod)
        self._scopes_of(pod, self._judging)
        if moved:
            self._scopes_of(pod, self._counting)
            if pod.node and not pod.terminating:
                self._displaced[pod.uid] = self.trigger
        # A budget is shared by pods of any owner, and is spent by their readiness.
        if moved or self._moves:
            self._change_room()

    def _replicas(self, pod: Pod) -> None:
        """A scope with anything to say reads this topic, so only new suspects have to be looked for."""
        if self._watched:
            uids = (pod.owner_uid, pod.uid, workload_of(self._cluster, pod).uid)
            self._wake(*map(dependencies.Replicas, self._watched.intersection(uids)))

    def _scopes_of(self, pod: Pod, strategies: Iterable[Strategy[Any]]) -> None:
        for strategy in strategies:
            if strategy.suspects(self._cluster, pod):
                for scope in strategy.scopes(self._cluster, pod):
                    self.scopes.setdefault((strategy, scope), self.trigger)

    def _owner(self, uid: str, versions: list[Owner]) -> None:
        self._wake(
            dependencies.Replicas(uid),
            *(dependencies.Replicas(each.controller.uid) for each in versions if each.controller),
        )
        for move in self._moves.values():
            if move.pod.owner_uid == uid:  # its replacement's labels come from the owner
                for labels in (move.pod.labels, *(each.pod_labels for each in versions)):
                    self._pod(replace(move.pod, labels=labels, node=move.target or "", terminating=False), True)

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
        booked = [
            successor(self._cluster, move.pod, node.name) for move in self._moves.values() if move.target == node.name
        ]
        affected = [each for each in self._strategies if each.reads_own_node or relabelled or regrouped]
        for pod in (*self._cluster.on_node[node.name], *booked):
            self._replicas(pod)
            self._scopes_of(pod, affected)
            if relabelled:
                self._displaced[pod.uid] = self.trigger
                self._change_room()
        self._wake(dependencies.ANY_NODE, dependencies.Host(node.name))
        if (
            old is None
            or new is None
            or old.held_by != new.held_by
            or self._weighs_nodes
            or waiting_pods(self._cluster, self._moves)
        ):
            self._change_room()
        for usable in {UsableNodes(strategy.rule.nodes) for strategy in self._strategies}:
            before, after = (bool(each and usable.value(each)) for each in (old, new))
            count = len(self._cluster.node_indexes.get(usable, usable.value).values)
            if before != after and count + before == 2:
                self._wake(dependencies.PROTECTIONS)

    def _values_changed(self, aspect: dependencies.NodeAspect, before: Hashable, after: Hashable) -> bool:
        groups = self._cluster.node_indexes.get(aspect, aspect.value).groups
        return (before is not None and before not in groups) or (after is not None and len(groups[after]) == 1)
