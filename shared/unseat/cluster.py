"""The cluster's objects, with the indexes that keep a question's cost near the size of its answer.

The order within an index depends on history. Whatever decides by order sorts first.
"""

from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from unseat import model
from unseat.model import AnyObject, HostPort, Node, Object, Owner, Pod, PodDisruptionBudget, PodTerm
from unseat.node_index import NodeIndexes
from unseat.selectors import Selector
from unseat.spread import SpreadRule, spread_rules

K = TypeVar("K")
V = TypeVar("V", bound=Object)
_ANY_NAMESPACE = "*"


class Index(Generic[K, V]):
    def __init__(self) -> None:
        self.groups: dict[K, dict[str, V]] = {}

    def __getitem__(self, key: K) -> Collection[V]:
        group = self.groups.get(key)
        return group.values() if group else ()

    def file(self, key: K, item: V, present: bool) -> None:
        if present:
            self.groups.setdefault(key, {})[item.uid] = item
        elif (group := self.groups.get(key)) is not None:
            group.pop(item.uid, None)
            if not group:
                del self.groups[key]


def _file_within(indexes: dict[str, Index[K, Pod]], namespace: str, key: K, pod: Pod, present: bool) -> None:
    index = indexes.get(namespace) or indexes.setdefault(namespace, Index())
    index.file(key, pod, present)
    if not index.groups:
        del indexes[namespace]


def _keep(pods: dict[str, Pod], pod: Pod, present: bool) -> None:
    if present:
        pods[pod.uid] = pod
    else:
        pods.pop(pod.uid, None)


@dataclass(slots=True)
class Usage:
    """What the pods on one node hold."""

    pods: int = 0
    scored_cpu: int = 0
    scored_memory: int = 0
    requests: dict[str, int] = field(default_factory=dict)
    ports: list[HostPort] = field(default_factory=list)

    @classmethod
    def of(cls, pods: Iterable[Pod]) -> "Usage":
        usage = cls()
        for pod in pods:
            if not pod.finished:
                demand = pod.resized or pod.template.demand
                usage.pods += 1
                usage.scored_cpu += demand.scored_cpu
                usage.scored_memory += demand.scored_memory
                usage.ports += pod.template.ports
                for name, amount in demand.requests:
                    usage.requests[name] = usage.requests.get(name, 0) + amount
        return usage


class Cluster:
    def __init__(self, objects: Iterable[AnyObject] = ()) -> None:
        self.pods: dict[str, Pod] = {}
        self.nodes: dict[str, Node] = {}
        self.owners: dict[str, Owner] = {}
        self.namespaces: dict[str, model.Namespace] = {}
        self.claims: dict[str, model.PersistentVolumeClaim] = {}
        self.volumes: dict[str, model.PersistentVolume] = {}
        self.priority_classes: dict[str, model.PriorityClass] = {}
        self.budgets: dict[str, PodDisruptionBudget] = {}
        self.samples: dict[str, model.Sample] = {}
        self._tables: dict[type, dict[str, Any]] = {
            Pod: self.pods,
            Node: self.nodes,
            model.ReplicaSet: self.owners,
            model.StatefulSet: self.owners,
            model.Namespace: self.namespaces,
            model.PersistentVolumeClaim: self.claims,
            model.PersistentVolume: self.volumes,
            model.PriorityClass: self.priority_classes,
            PodDisruptionBudget: self.budgets,
            model.Sample: self.samples,
        }
        self.on_node: Index[str, Pod] = Index()  # unscheduled pods are under ""
        self.owned_by: Index[str, Pod] = Index()
        self.replica_sets_of: Index[str, Owner] = Index()
        self.node_indexes = NodeIndexes(self.nodes)
        self.held: frozenset[str] = frozenset()
        self.terminating: dict[str, Pod] = {}
        self.evacuating: dict[str, Pod] = {}  # another controller is moving them in the background
        self.selector_keys: set[str] = set()  # every label that a term, a constraint or a budget has looked at
        self._in_namespace: Index[str, Pod] = Index()
        self._budgets_in: Index[str, PodDisruptionBudget] = Index()
        self._by_label: dict[str, dict[str, Index[str, Pod]]] = {}  # built for a key when a selector first uses it
        self._term_bearers: dict[str, Index[PodTerm, Pod]] = {}  # by the namespace that the term looks at
        self._spread_carriers: dict[str, Index[SpreadRule, Pod]] = {}
        self._usage: dict[str, Usage] = {}
        for each in objects:
            self.apply(each)

    def objects(self) -> Iterator[AnyObject]:
        for table in {id(table): table for table in self._tables.values()}.values():
            yield from table.values()

    def apply(self, item: AnyObject, removed: bool = False) -> AnyObject | None:
        """Stores or removes an object, and returns what was there."""
        table = self._tables[type(item)]
        old: AnyObject | None = table.get(item.key)
        if not removed and isinstance(item, Pod) and isinstance(old, Pod) and item.stands_like(old):
            self._swap(old, item)
            return old
        if old:
            del table[item.key]
            self._file(old, False)
        if not removed:
            table[item.key] = item
            self._file(item, True)
        return old

    def _swap(self, old: Pod, pod: Pod) -> None:
        """Most changes leave a pod in the same groups, and its node's totals as they were."""
        uid = pod.uid
        self.pods[uid] = self.on_node.groups[pod.node][uid] = self.owned_by.groups[pod.owner_uid][uid] = pod
        self._in_namespace.groups[pod.namespace][uid] = pod
        if old.labels is not pod.labels:
            self._file_labels(old, False)
        self._file_labels(pod, True)
        self._file_traits(pod, True)

    def _file(self, item: AnyObject, present: bool) -> None:
        if isinstance(item, Pod):
            self._file_pod(item, present)
        elif isinstance(item, Node | model.Sample):
            self.node_indexes.touch(item.name)
            if isinstance(item, Node) and item.held_by is not None:
                self.held = self.held | {item.name} if present else self.held - {item.name}
        elif isinstance(item, PodDisruptionBudget):
            self._budgets_in.file(item.namespace, item, present)
            self._note_keys(item.selector)
        elif isinstance(item, Owner) and item.controller:
            self.replica_sets_of.file(item.controller.uid, item, present)

    def _file_pod(self, pod: Pod, present: bool) -> None:
        self.on_node.file(pod.node, pod, present)
        self.owned_by.file(pod.owner_uid, pod, present)
        self._in_namespace.file(pod.namespace, pod, present)
        self._usage.pop(pod.node, None)
        self.node_indexes.touch(pod.node)
        self._file_labels(pod, present)
        if pod.namespace not in self._in_namespace.groups:
            self._by_label.pop(pod.namespace, None)
        self._file_traits(pod, present)

    def _file_labels(self, pod: Pod, present: bool) -> None:
        if indexes := self._by_label.get(pod.namespace):
            for key, index in indexes.items():
                if key in pod.labels:
                    index.file(pod.labels[key], pod, present)

    def _file_traits(self, pod: Pod, present: bool) -> None:
        if pod.terminating:
            _keep(self.terminating, pod, present)
        if pod.annotations or self.evacuating:
            _keep(self.evacuating, pod, present and pod.evacuating)
        for term in pod.template.terms:
            self._note_keys(term.selector)
            for namespace in (_ANY_NAMESPACE,) if term.namespace_selector else term.namespaces:
                _file_within(self._term_bearers, namespace, term, pod, present)
        if pod.template.spread:
            for rule in spread_rules(pod.namespace, pod.template):
                self._note_keys(rule.selector)
                _file_within(self._spread_carriers, pod.namespace, rule, pod, present and pod.active)

    def _note_keys(self, selector: Selector | None) -> None:
        for requirement in selector.requirements if selector else ():
            self.selector_keys.add(requirement.key)

    def usage(self, node: str) -> Usage:
        return self._usage.get(node) or self._usage.setdefault(node, Usage.of(self.on_node[node]))

    def domain(self, pod: Pod, key: str) -> str | None:
        node = self.nodes.get(pod.node)
        return node.labels.get(key) if node else None

    def in_namespace(self, namespace: str) -> Collection[Pod]:
        return self._in_namespace[namespace]

    def select(self, namespace: str, selector: Selector | None) -> list[Pod]:
        candidates = self._in_namespace[namespace]
        if selector is None or not candidates:
            return []
        for requirement in selector.requirements:
            if requirement.operator == "In":
                index = self._label_index(namespace, requirement.key)
                groups = [index[value] for value in set(requirement.values)]
                if sum(map(len, groups)) < len(candidates):
                    candidates = groups[0] if len(groups) == 1 else [pod for group in groups for pod in group]
        return [pod for pod in candidates if selector.matches(pod.labels)]

    def _label_index(self, namespace: str, key: str) -> Index[str, Pod]:
        indexes = self._by_label.setdefault(namespace, {})
        if key not in indexes:
            indexes[key] = Index()
            for pod in self._in_namespace[namespace]:
                if key in pod.labels:
                    indexes[key].file(pod.labels[key], pod, True)
        return indexes[key]

    def namespace_labels(self, name: str) -> dict[str, str]:
        namespace = self.namespaces.get(name)
        return namespace.labels if namespace else {"kubernetes.io/metadata.name": name}

    def term_selects(self, term: PodTerm, pod: Pod) -> bool:
        return term.selector is not None and term.selector.matches(pod.labels) and self._looks_at(term, pod.namespace)

    def _looks_at(self, term: PodTerm, namespace: str) -> bool:
        by_label = term.namespace_selector
        return namespace in term.namespaces or bool(by_label and by_label.matches(self.namespace_labels(namespace)))

    def selected_by(self, term: PodTerm) -> list[Pod]:
        namespaces = self._in_namespace.groups if term.namespace_selector else term.namespaces
        return [pod for name in namespaces if self._looks_at(term, name) for pod in self.select(name, term.selector)]

    def terms_selecting(self, pod: Pod) -> Iterator[tuple[PodTerm, Collection[Pod]]]:
        """Each affinity term that selects the pod, with the pods that bear it."""
        for namespace in (pod.namespace, _ANY_NAMESPACE):
            if index := self._term_bearers.get(namespace):
                yield from ((term, index[term]) for term in index.groups if self.term_selects(term, pod))

    def spread_rules_in(self, namespace: str) -> dict[SpreadRule, dict[str, Pod]]:
        """The constraints that active pods carry, with those pods."""
        index = self._spread_carriers.get(namespace)
        return index.groups if index else {}

    def all_spread_rules(self) -> list[SpreadRule]:
        return [rule for index in self._spread_carriers.values() for rule in index.groups]

    def budgets_of(self, pod: Pod) -> list[PodDisruptionBudget]:
        covering = (
            each for each in self._budgets_in[pod.namespace] if each.selector and each.selector.matches(pod.labels)
        )
        return sorted(covering, key=lambda budget: budget.name)
