"""Maps a change, by its old and its new value, to the scopes that it can affect."""

from collections.abc import Hashable, Iterable, Sequence
from typing import Any

from msgspec.structs import replace

from unseat.base.selectors import EVERYTHING
from unseat.base.wellknown import ROLE_KEYS
from unseat.cluster.moves import OpenMoves
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import successor, workload_of
from unseat.model import (
    AnyObject,
    CSINode,
    Deployment,
    Namespace,
    Node,
    NodeGroup,
    NodePrice,
    Owner,
    PersistentVolume,
    PersistentVolumeClaim,
    Pod,
    PodDisruptionBudget,
    PriorityClass,
    ResourceQuota,
    Sample,
    Service,
)
from unseat.protocol.messages import Move, Trigger
from unseat.rules.protections import UsableNodes
from unseat.scheduling.platforms import has_several_platforms
from unseat.scheduling.preemption import lowest_priority
from unseat.scheduling.waiting import waiting_pods
from unseat_planner.engine.work_queue import Key
from unseat_planner.strategies.base import Strategy
from unseat_planner.strategies.packing import PackingStrategy
from unseat_planner.strategies.utilization import UtilizationStrategy
from unseat_planner.view import dependencies
from unseat_planner.view.answers import KeptAnswers
from unseat_planner.view.view import View


class Invalidator:
    """Collects the scopes that changes have put out of date.

    A scope is invalidated if its last evaluation depended on what changed, or if a changed pod of its own may violate
    the strategy. Changes in where pods are only set `placement_changed`, since they are frequent and affect many
    scopes.
    """

    def __init__(self, cluster: Cluster, moves: OpenMoves, strategies: Sequence[Strategy[Any]], surges: bool) -> None:
        self._surges = surges
        self._cluster, self._moves, self._strategies = cluster, moves, strategies
        self._readers: dict[Hashable, set[Key]] = {}
        self._node_dependencies: set[dependencies.NodeValues] = set()
        self._watched_owners: set[Hashable] = set()  # the `Replicas` that scopes depend on
        self.answers = KeptAnswers()
        self._relocated: dict[str, Trigger | None] = {}  # pods to check for new conflicts in `drain`
        self._counting_strategies = [each for each in strategies if each.counts_pods]
        self._per_pod_strategies = [
            each
            for each in strategies
            if not (each.counts_pods or isinstance(each, UtilizationStrategy | PackingStrategy))
        ]
        self._pod_strategies = self._per_pod_strategies + self._counting_strategies
        self._reads_utilization = len(self._pod_strategies) < len(strategies)
        self._lowest_priority = lowest_priority(cluster)
        self._stalled, self._several_platforms = cluster.stalls.nodes, has_several_platforms(cluster)
        self.trigger: Trigger | None = None  # the change that is being taken
        self.scopes: dict[Key, Trigger | None] = {}
        self.pod_triggers: dict[Key, list[tuple[str, Trigger]]] = {}  # by UID, the changes to a pod or to its node
        self.placement_changed = False
        self.placement_trigger: Trigger | None = None

    def subscribe(self, key: Key, before: frozenset[Hashable], after: frozenset[Hashable]) -> None:
        """Replaces the scope's dependencies."""
        for dependency in before - after:
            self._readers[dependency].remove(key)
            if not self._readers[dependency]:
                del self._readers[dependency]
                self._node_dependencies.discard(dependency)
                self._watched_owners.discard(dependency)
        for dependency in after - before:
            self._readers.setdefault(dependency, set()).add(key)
            if isinstance(dependency, dependencies.NodeValues):
                self._node_dependencies.add(dependency)
            elif isinstance(dependency, str):
                self._watched_owners.add(dependency)

    def readers(self, dependency: Hashable) -> Iterable[Key]:
        """The scopes whose last evaluation read the dependency."""
        return self._readers.get(dependency, ())

    def _invalidate_readers(self, *touched: Hashable) -> None:
        for dependency in touched:
            self.answers.invalidate(dependency)
            for key in self._readers.get(dependency, ()):
                self.scopes.setdefault(key, self.trigger)

    @property
    def pending(self) -> bool:
        return bool(self.scopes or self._relocated or self.placement_changed)

    def _mark_placement_changed(self) -> None:
        self.placement_changed, self.placement_trigger = True, self.trigger

    def drain(self, view: View) -> dict[Key, Trigger | None]:
        """Returns and forgets the invalidated scopes, each with the first change that affected it."""
        for uid, trigger in self._relocated.items():
            if pod := self._cluster.pods.get(uid):
                for strategy in self._per_pod_strategies:
                    for scope in strategy.conflicting_scopes(view.layout, pod):
                        self.scopes.setdefault((strategy, scope), trigger)
        self._relocated.clear()
        scopes, self.scopes = self.scopes, {}
        return scopes

    def changed(self, old: AnyObject | None, new: AnyObject | None) -> None:
        """Invalidates for any object that was added, changed or removed. The cluster already has the change."""
        item = new or old
        if isinstance(item, Pod):
            self._pod_event(old if isinstance(old, Pod) else None, item if new else None)
        elif isinstance(old, Node | None) and isinstance(new, Node | None):
            self._node_changed(old, new)
        elif isinstance(item, Owner):
            self._owner_changed(item.uid, [each for each in (old, new) if isinstance(each, Owner)])
        elif isinstance(item, PodDisruptionBudget):
            self._invalidate_readers(dependencies.Budget(item.key))
            if not (new and item.selects_like(old)):
                self._invalidate_readers(dependencies.Budgets(item.namespace))
        elif isinstance(item, PriorityClass):
            self._invalidate_readers(dependencies.PROTECTIONS)
        elif isinstance(item, Namespace):
            self._invalidate_readers(dependencies.NamespaceObject(item.name))
            self._relocated.update((pod.uid, self.trigger) for pod in self._cluster.in_namespace(item.name))
            self._mark_placement_changed()
        elif isinstance(item, PersistentVolumeClaim | PersistentVolume | Service):
            self._invalidate_readers(dependencies.NamespaceContents(item.namespace))
            self._mark_placement_changed()
            if isinstance(item, Service):  # it can make a placeholder count
                self._note_lowest_priority()
        elif isinstance(item, Deployment | ResourceQuota):
            self._invalidate_readers(dependencies.NamespaceContents(item.namespace))
        elif isinstance(item, Sample | CSINode | NodePrice | NodeGroup):
            self._mark_placement_changed()

    def _pod_event(self, old: Pod | None, new: Pod | None) -> None:
        pod, lowest = new or old, self._lowest_priority
        assert pod
        priority = pod.template.priority or 0  # a placeholder's labels decide whether it counts as one
        if priority < 0 or priority < lowest or lowest not in self._cluster.priorities:
            self._note_lowest_priority()
        if old and new and not self._affects_others(old, new):
            self.pod_changed(new, False)
            if self._several_platforms and self._shows_its_platform(old, new):
                self._mark_placement_changed()
            return
        if old and new and old.owner == new.owner:  # its old place matters only to those that count pods
            self._invalidate_scopes(old, self._counting_strategies)
            if self.answers and old.labels is not new.labels:
                self._invalidate_budgets(old)
        elif old:
            self.pod_changed(old, True)
        if new:
            self.pod_changed(new, True)

    def _note_lowest_priority(self) -> None:
        """It decides whose replacements may preempt."""
        before, self._lowest_priority = self._lowest_priority, lowest_priority(self._cluster)
        if self._lowest_priority != before:
            self._invalidate_readers(dependencies.PROTECTIONS)

    def _affects_others(self, old: Pod, new: Pod) -> bool:
        """Whether the pod's change matters to other pods' placement or counts, unlike a change of status."""
        if not (new.node and new.stands_like(old)) or old.released != new.released:
            return True
        for key, _ in () if old.labels is new.labels else old.labels.items() ^ new.labels.items():
            if key in self._cluster.selector_keys or key in ROLE_KEYS:
                return True
        return False

    def _shows_its_platform(self, old: Pod, new: Pod) -> bool:
        """Whether a change of status may tell on which operating system or architecture the pod's workload runs."""
        if (old.phase, old.failing) != (new.phase, new.failing):
            return True
        return old.works != new.works and bool(self._cluster.failing[new.owner_uid])

    def advance(self, now: float) -> None:
        """Invalidates if a node has stalled or recovered, which the time alone can bring about."""
        self._cluster.advance(now)
        if self._stalled != self._cluster.stalls.nodes:
            self._stalled = self._cluster.stalls.nodes
            self._start_failures_changed()

    def _start_failures_changed(self) -> None:
        self._invalidate_readers(dependencies.START_FAILURES)
        self._mark_placement_changed()

    def _note_start_failures(self, versions: list[Node]) -> None:
        """Invalidates if pods may fail to start on a node that has changed, or because of it."""
        before, self._several_platforms = self._several_platforms, has_several_platforms(self._cluster)
        suspect = any(each.trouble or each.name in self._stalled for each in versions)
        if suspect or before or self._several_platforms:
            first, *rest = [(each.labels, each.taints, each.trouble) for each in versions]
            if rest != [first]:
                self._start_failures_changed()

    def steering_changed(self) -> None:
        """Invalidates the scopes that asked whether a pod can be steered."""
        self._invalidate_readers(dependencies.STEERING)

    def minimums_changed(self) -> None:
        """Invalidates the scopes that empty nodes, as a change to Cluster Autoscaler's minimums does."""
        self._mark_placement_changed()

    def move_changed(self, versions: list[Move]) -> None:
        """Invalidates for a move's pod, for the room booked for its replacement, and for the replacement."""
        cluster = self._cluster
        pods: list[Pod | None] = []
        for move in versions:
            pods += move.pod, successor(cluster, move.pod, move.target or ""), cluster.pods.get(move.pod.uid)
            # No room is made for a replacement while its move is open.
            if (waiting := cluster.pods.get(move.replacement)) and waiting.unschedulable:
                pods.append(waiting)
        for pod in {id(pod): pod for pod in pods if pod}.values():  # the versions mostly share them
            self.pod_changed(pod, True)

    def pod_changed(self, pod: Pod, moved: bool) -> None:
        """Invalidates the pod's scopes and, if it `moved`, those that count it or predict placements."""
        self._invalidate_replicas(pod)
        self._invalidate_scopes(pod, self._pod_strategies if moved else self._per_pod_strategies)
        if moved and pod.node and not pod.terminating:
            self._relocated[pod.uid] = self.trigger
        # A budget is shared by pods of any owner, and is spent by their readiness.
        if moved or self._moves or (self._surges and self._cluster.budgets_of(pod)):
            self._mark_placement_changed()

    def _invalidate_replicas(self, pod: Pod) -> None:
        """Invalidates the scopes that read the pod's workload, which include its own scopes with findings."""
        answered = self.answers.readers
        if answered:
            self._invalidate_budgets(pod)
        elif not self._watched_owners:
            return
        for uid in (pod.owner_uid, pod.uid, workload_of(self._cluster, pod).uid):  # each stands for its `Replicas`
            if uid in self._watched_owners or uid in answered:
                self._invalidate_readers(uid)

    def _invalidate_budgets(self, pod: Pod) -> None:
        for budget in self._cluster.budgets_of(pod):
            self.answers.invalidate(dependencies.Budget(budget.key))

    def _invalidate_scopes(self, pod: Pod, strategies: Iterable[Strategy[Any]]) -> None:
        """Invalidates the pod's scopes, under each of these strategies that it may violate."""
        for strategy in strategies:
            if strategy.may_violate(self._cluster, pod):
                for scope in strategy.scopes(self._cluster, pod):
                    self.scopes.setdefault((strategy, scope), self.trigger)
                    if self.trigger and self.trigger.kind:
                        self.pod_triggers.setdefault((strategy, scope), []).append((pod.uid, self.trigger))

    def _owner_changed(self, uid: str, versions: list[Owner]) -> None:
        """Invalidates for a ReplicaSet or StatefulSet. `versions` are its old and new value."""
        self._invalidate_readers(
            dependencies.Replicas(uid),
            *(dependencies.Replicas(each.controller.uid) for each in versions if each.controller),
        )
        for move in self._moves.of_owner(uid):  # its replacement's labels come from the owner
            for labels in (move.pod.labels, *(each.pod_labels for each in versions)):
                self.pod_changed(replace(move.pod, labels=labels, node=move.target or "", terminating=False), True)

    def _node_changed(self, old: Node | None, new: Node | None) -> None:
        """Invalidates the scopes of the node's pods, and those that read a property of it that changed."""
        node = new or old
        assert node
        self._note_start_failures([each for each in (old, new) if each])
        relabelled = old is None or new is None or old.labels != new.labels
        regrouped = False
        for dependency in self._node_dependencies:
            before, after = (dependency.node_property.value(each) if each else None for each in (old, new))
            if before != after:
                regrouped = regrouped or not dependency.per_node
                if dependency.per_node or self._values_changed(dependency.node_property, before, after):
                    self._invalidate_readers(dependency)
        booked = [
            successor(self._cluster, move.pod, node.name) for move in self._moves.values() if move.target == node.name
        ]
        affected = [each for each in self._strategies if each.reads_node_state or relabelled or regrouped]
        for pod in (*self._cluster.on_node[node.name], *booked):
            self._invalidate_replicas(pod)
            self._invalidate_scopes(pod, affected)
            if relabelled:
                self._relocated[pod.uid] = self.trigger
                self._mark_placement_changed()
        self._invalidate_readers(dependencies.ANY_NODE, dependencies.NodeObject(node.name))
        if (
            old is None
            or new is None
            # Images and versions affect the scores of all nodes, even for pods that cannot use this one.
            or (old.held_by, old.images, old.minor_version) != (new.held_by, new.images, new.minor_version)
            or old.features != new.features  # a feature is required once any node declares it
            or self._reads_utilization
            or waiting_pods(self._cluster, self._moves)
        ):
            self._mark_placement_changed()
        for usable in map(UsableNodes, {EVERYTHING, *(strategy.rule.nodes for strategy in self._strategies)}):
            before, after = (bool(each and usable.value(each)) for each in (old, new))
            count = len(self._cluster.node_indexes.get(usable, usable.value).values)
            if before != after and count + before == 2:
                self._invalidate_readers(dependencies.PROTECTIONS)

    def _values_changed(self, node_property: dependencies.NodeProperty, before: Hashable, after: Hashable) -> bool:
        """Whether one node's change made a value of the property appear in the cluster, or disappear."""
        groups = self._cluster.node_indexes.get(node_property, node_property.value).groups
        return (before is not None and before not in groups) or (after is not None and len(groups[after]) == 1)
