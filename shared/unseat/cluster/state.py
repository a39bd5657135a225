"""The cluster's objects, with the indexes that keep a question's cost near the size of its answer.

The order within an index depends on history. Whatever decides by order sorts first.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from typing import Any, Generic, TypeVar

from msgspec import Struct

from unseat import model
from unseat.base.selectors import Selector
from unseat.cluster.census import Census
from unseat.cluster.node_index import NodeIndex, NodeIndexes
from unseat.cluster.selector_index import SelectingIndex
from unseat.cluster.spread import SpreadRule, spread_rules
from unseat.cluster.stalls import Stalls
from unseat.model import AnyObject, HostPort, Node, Object, Owner, Pod, PodDisruptionBudget, PodTerm

K = TypeVar("K")
V = TypeVar("V", bound=Object)
_ANY_NAMESPACE = "*"
_MOST_LABEL_SETS = 20_000  # whose budgets are remembered; this only bounds the memory
_NONE: dict[str, Any] = {}


class Index(Generic[K, V]):
    def __init__(self) -> None:
        self.groups: dict[K, dict[str, V]] = {}

    def __getitem__(self, key: K) -> Collection[V]:
        group = self.groups.get(key)
        return group.values() if group else ()

    def file(self, key: K, item: V, present: bool) -> None:
        group = self.groups.get(key)
        if present and group:
            group[item.uid] = item
        elif present:
            self.groups[key] = {item.uid: item}
        elif group:
            group.pop(item.uid, None)
            if not group:
                del self.groups[key]


def _keep(pods: dict[str, Pod], pod: Pod, present: bool) -> None:
    if present:
        pods[pod.uid] = pod
    else:
        pods.pop(pod.uid, None)


class Usage(Struct):
    """What the pods on one node hold."""

    pods: int = 0
    scored_cpu: int = 0
    scored_memory: int = 0
    requests: dict[str, int] = {}
    ports: list[HostPort] = []
    free: tuple[dict[str, int], dict[str, int]] | None = None  # the last `free_amounts`, after the node's allocatable

    @classmethod
    def of(cls, pods: Iterable[Pod]) -> "Usage":
        usage = cls()
        for pod in pods:
            usage.add(pod, 1)
        return usage

    def copy(self) -> "Usage":
        return Usage(self.pods, self.scored_cpu, self.scored_memory, dict(self.requests), list(self.ports))

    def add(self, pod: Pod, sign: int) -> None:
        if pod.finished:
            return
        template, requests = pod.template, self.requests
        demand = pod.resized or template.demand
        self.pods += sign
        self.free = None
        self.scored_cpu += sign * demand.scored_cpu
        self.scored_memory += sign * demand.scored_memory
        for name, amount in demand.requests:
            requests[name] = requests.get(name, 0) + sign * amount
        for port in template.ports:
            (self.ports.append if sign > 0 else self.ports.remove)(port)


class Cluster:
    def __init__(self, objects: Iterable[AnyObject] = ()) -> None:
        self.installation = "default"  # our --cluster, which is the value of the hold taints that we set
        self.edits = 0
        self.pods: dict[str, Pod] = {}
        self.nodes: dict[str, Node] = {}
        self.owners: dict[str, Owner] = {}
        self.namespaces: dict[str, model.Namespace] = {}
        self.claims: dict[str, model.PersistentVolumeClaim] = {}
        self.volumes: dict[str, model.PersistentVolume] = {}
        self.priority_classes: dict[str, model.PriorityClass] = {}
        self.budgets: dict[str, PodDisruptionBudget] = {}
        self.samples: dict[str, model.Sample] = {}
        self.services: dict[str, model.Service] = {}
        self.csi_nodes: dict[str, model.CSINode] = {}
        self.deployments: dict[str, model.Deployment] = {}  # by UID
        self.quotas: dict[str, model.ResourceQuota] = {}
        self.prices: dict[str, model.NodePrice] = {}
        self.node_groups: dict[str, model.NodeGroup] = {}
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
            model.Service: self.services,
            model.CSINode: self.csi_nodes,
            model.Deployment: self.deployments,
            model.ResourceQuota: self.quotas,
            model.NodePrice: self.prices,
            model.NodeGroup: self.node_groups,
        }
        self.on_node: Index[str, Pod] = Index()  # unscheduled pods are under ""
        self.owned_by: Index[str, Pod] = Index()
        self.replica_sets_of: Index[str, Owner] = Index()
        self.node_indexes = NodeIndexes(self.nodes)
        self.held: frozenset[str] = frozenset()
        self.stalls = Stalls(self.on_node.__getitem__)  # see `advance`
        self.failing: Index[str, Pod] = Index()  # by owner
        self.terminating: dict[str, Pod] = {}
        self.evacuating: dict[str, Pod] = {}  # another controller is moving them in the background
        self.released: dict[str, Pod] = {}  # taken from their ReplicaSets by a surge, and not terminating
        self.quotas_in: Index[str, model.ResourceQuota] = Index()
        self.placeholders: dict[str, Pod] = {}  # those of negative priority
        self.priorities: dict[int, int] = {}  # how many unfinished pods have each
        self.claim_users: Index[str, Pod] = Index()  # by the claim's namespace/name
        self.ephemeral_claims: Index[str, model.PersistentVolumeClaim] = Index()  # by their pod's UID
        self.image_bytes: Counter[str] = Counter()  # by name, summed over the nodes that hold it
        self.selector_keys: set[str] = set()  # every label that a term, a constraint or a budget has looked at
        self._in_namespace: Index[str, Pod] = Index()
        self._budgets: SelectingIndex[str, PodDisruptionBudget] = SelectingIndex()  # by name
        self._budget_keys: dict[tuple[str, int], tuple[list[str], object]] = {}  # siblings share their labels
        self._services: SelectingIndex[str, model.Service] = SelectingIndex()
        self._claims_of_volume: Index[str, model.PersistentVolumeClaim] = Index()
        self._by_label: dict[str, dict[str, Index[str, Pod]]] = {}  # built for a key when a selector first uses it
        self._by_label_anywhere: dict[str, Index[str, Pod]] = {}  # the same, for terms with a namespaceSelector
        self._term_bearers: SelectingIndex[PodTerm, Pod] = SelectingIndex()  # in each namespace that it looks at
        self._spread_carriers: SelectingIndex[SpreadRule, Pod] = SelectingIndex()
        self._usage: dict[str, Usage] = {}  # like the next, it has only those that were asked for
        self._censuses: dict[str, Census] = {}
        self.successors: dict[tuple[str, str], tuple[Pod, Owner | None, Node | None, Pod]] = {}  # see `successor`
        for each in objects:
            self.apply(each)

    def objects(self) -> Iterator[AnyObject]:
        for table in {id(table): table for table in self._tables.values()}.values():
            yield from table.values()

    def apply(self, item: AnyObject, removed: bool = False) -> AnyObject | None:
        """Stores or removes an object, and returns what was there."""
        self.edits += 1
        if isinstance(item, Pod):
            return self._apply_pod(item, removed)
        table, key = self._tables[type(item)], item.key
        old: AnyObject | None = table.get(key)
        if isinstance(item, PodDisruptionBudget) and (removed or not item.selects_like(old)):
            self._budget_keys.clear()
        if old:
            del table[key]
            self._file(old, False)
        if not removed:
            table[key] = item
            self._file(item, True)
        return old

    def _apply_pod(self, pod: Pod, removed: bool) -> Pod | None:
        old = self.pods.get(pod.uid)
        if old and not removed and pod.stands_like(old):
            self._swap(old, pod)
            return old
        if old:
            del self.pods[pod.uid]
            self._file_pod(old, False)
        if not removed:
            self.pods[pod.uid] = pod
            self._file_pod(pod, True)
        return old

    def advance(self, now: float) -> None:
        """Brings `stalls` up to date. Call it before making a Layout, when objects have changed or time has passed."""
        for name in self.stalls.advance(now):
            self.edits += 1
            self.node_indexes.touch(name)

    def _swap(self, old: Pod, pod: Pod) -> None:
        """Most changes leave a pod in the same groups, and its node's totals as they were."""
        uid, owner = pod.uid, pod.owner_uid
        self.pods[uid] = self.on_node.groups[pod.node][uid] = self.owned_by.groups[owner][uid] = pod
        self._in_namespace.groups[pod.namespace][uid] = pod
        if old.ready != pod.ready and (census := self._censuses.get(owner)):
            census.remove(old)
            census.add(pod)
        for key, index in self._label_indexes_of(pod):
            before, after = old.labels.get(key), pod.labels.get(key)
            if before == after and after is not None:
                index.groups[after][uid] = pod
                continue
            if before is not None:
                index.file(before, old, False)
            if after is not None:
                index.file(after, pod, True)
        self._file_traits(pod, True)

    def _file(self, item: AnyObject, present: bool) -> None:
        if isinstance(item, Node):
            self._file_node(item, present)
        elif isinstance(item, model.Sample | model.CSINode):
            self.node_indexes.touch(item.name)
        elif isinstance(item, model.NodePrice):
            self.node_indexes.touch(item.name, itself=True)
        elif isinstance(item, model.PersistentVolumeClaim):
            self._claims_of_volume.file(item.volume, item, present)
            if item.pod:
                self.ephemeral_claims.file(item.pod, item, present)
            self._touch_users(item)
        elif isinstance(item, model.PersistentVolume):
            for claim in self._claims_of_volume[item.name]:
                self._touch_users(claim)
        elif isinstance(item, model.Service):
            self._services.file(item.namespace, item.selector, item.name, item, present)
        elif isinstance(item, model.ResourceQuota):
            self.quotas_in.file(item.namespace, item, present)
        elif isinstance(item, PodDisruptionBudget):
            self._budgets.file(item.namespace, item.selector, item.name, item, present)
            self._note_keys(item.selector)
        elif isinstance(item, Owner) and item.controller:
            self.replica_sets_of.file(item.controller.uid, item, present)

    def _file_node(self, node: Node, present: bool) -> None:
        self.node_indexes.touch(node.name, itself=True)
        if node.held_by is not None:
            self.held = self.held | {node.name} if present else self.held - {node.name}
        for name, size in node.images.items():
            self.image_bytes[name] += size if present else -size
            if not self.image_bytes[name]:
                del self.image_bytes[name]

    def _touch_users(self, claim: model.PersistentVolumeClaim) -> None:
        """What is attached to their nodes may have changed."""
        for pod in (*self.claim_users[claim.path], self.pods.get(claim.pod)):
            if pod:
                self.node_indexes.touch(pod.node)

    def _file_pod(self, pod: Pod, present: bool) -> None:
        self.on_node.file(pod.node, pod, present)
        self.owned_by.file(owner := pod.owner_uid, pod, present)
        if census := self._censuses.get(owner):
            (census.add if present else census.remove)(pod)
            if not census.active:
                del self._censuses[owner]
        self._in_namespace.file(pod.namespace, pod, present)
        if pod.phase not in model.FINISHED:
            priority = pod.template.priority or 0
            if count := self.priorities.pop(priority, 0) + (1 if present else -1):
                self.priorities[priority] = count
        if usage := self._usage.get(pod.node):
            usage.add(pod, 1 if present else -1)
            if not usage.pods:
                del self._usage[pod.node]
        self.node_indexes.touch(pod.node)
        for key, index in self._label_indexes_of(pod):
            if key in pod.labels:
                index.file(pod.labels[key], pod, present)
        if pod.namespace not in self._in_namespace.groups:
            self._by_label.pop(pod.namespace, None)
        self._file_traits(pod, present)

    def _label_indexes_of(self, pod: Pod) -> Iterable[tuple[str, Index[str, Pod]]]:
        indexes = self._by_label.get(pod.namespace, _NONE).items()
        return (*indexes, *self._by_label_anywhere.items()) if self._by_label_anywhere else indexes

    def _file_traits(self, pod: Pod, present: bool) -> None:
        template = pod.template
        if pod.phase == "Pending" or pod.node in self.stalls.pending:
            self.stalls.file(pod, present)
        if pod.containers or self.failing.groups:
            self.failing.file(pod.owner_uid, pod, present and pod.failing)
        if pod.terminating:
            _keep(self.terminating, pod, present)
        if pod.annotations or self.evacuating:
            _keep(self.evacuating, pod, present and pod.evacuating)
        if pod.released or self.released:
            _keep(self.released, pod, present and bool(pod.released) and not pod.terminating)
        if template.priority and template.priority < 0:
            _keep(self.placeholders, pod, present)
        for name in pod.claims:
            self.claim_users.file(f"{pod.namespace}/{name}", pod, present)
        for term in template.terms:
            self._note_keys(term.selector)
            for namespace in (_ANY_NAMESPACE,) if term.namespace_selector else term.namespaces:
                self._term_bearers.file(namespace, term.selector, term, pod, present)
        if template.spread:
            for rule in spread_rules(pod.namespace, template):
                self._note_keys(rule.selector)
                self._spread_carriers.file(pod.namespace, rule.selector, rule, pod, present and pod.active)

    def _note_keys(self, selector: Selector | None) -> None:
        for requirement in selector.requirements if selector else ():
            self.selector_keys.add(requirement.key)

    def usage(self, node: str) -> Usage:
        return self._usage.get(node) or self._usage.setdefault(node, Usage.of(self.on_node[node]))

    def census(self, owner_uid: str) -> Census:
        if (census := self._censuses.get(owner_uid)) is None:
            census = Census(self.owned_by[owner_uid])
            if census.active:
                self._censuses[owner_uid] = census
        return census

    def has_sibling_on_its_node(self, pod: Pod) -> bool:
        if not pod.node:
            return False
        uids = self.owned_by.groups.get(pod.owner_uid, _NONE).keys() & self.on_node.groups.get(pod.node, _NONE).keys()
        uids.discard(pod.uid)
        return bool(uids) and any(self.pods[uid].active for uid in uids)

    def domain(self, pod: Pod, key: str) -> str | None:
        node = self.nodes.get(pod.node)
        return node.labels.get(key) if node else None

    def nodes_by_label(self, key: str) -> NodeIndex:
        """The nodes that have the label, by its value."""
        return self.node_indexes.get(("label", key), lambda node: node.labels.get(key))

    def is_a_domain(self, node: str, key: str) -> bool:
        """Whether no other node has its value for the key."""
        index = self.nodes_by_label(key)
        return len(index.groups.get(index.values.get(node), ())) == 1

    def in_namespace(self, namespace: str) -> Collection[Pod]:
        return self._in_namespace[namespace]

    def select(self, namespace: str, selector: Selector | None, node: str | None = None) -> list[Pod]:
        """With `node`, only those that are on it."""
        candidates = self.pods if namespace == _ANY_NAMESPACE else self._in_namespace.groups.get(namespace)
        if selector is None or not candidates:
            return []
        for requirement in selector.requirements:
            if requirement.operator == "In":
                index = self._label_index(namespace, requirement.key)
                groups = [index.groups.get(value, _NONE) for value in set(requirement.values)]
                if sum(map(len, groups)) <= len(candidates):
                    candidates = groups[0] if len(groups) == 1 else {u: p for group in groups for u, p in group.items()}
        pods = candidates.values() if node is None else self.among(candidates, node)
        # Siblings share one copy of their labels, and come in runs.
        selected, labels, matches = [], None, False
        for pod in pods:
            if pod.labels is not labels:
                labels, matches = pod.labels, selector.matches(pod.labels)
            if matches:
                selected.append(pod)
        return selected

    def among(self, pods: dict[str, Pod], node: str) -> list[Pod]:
        """Those of the pods that are on the node."""
        return [pods[uid] for uid in sorted(pods.keys() & self.on_node.groups.get(node, _NONE).keys())]

    def _label_index(self, namespace: str, key: str) -> Index[str, Pod]:
        anywhere = namespace == _ANY_NAMESPACE
        indexes = self._by_label_anywhere if anywhere else self._by_label.setdefault(namespace, {})
        if key not in indexes:
            indexes[key] = Index()
            for pod in self.pods.values() if anywhere else self._in_namespace[namespace]:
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

    def selected_by(self, term: PodTerm, node: str | None = None) -> list[Pod]:
        if term.namespace_selector:
            pods = self.select(_ANY_NAMESPACE, term.selector, node)
            namespaces = {name for name in {pod.namespace for pod in pods} if self._looks_at(term, name)}
            return [pod for pod in pods if pod.namespace in namespaces]
        return [pod for name in term.namespaces for pod in self.select(name, term.selector, node)]

    @property
    def has_terms(self) -> bool:
        """Whether any pod has pod affinity or anti-affinity."""
        return bool(self._term_bearers)

    def terms_selecting(self, pod: Pod) -> Iterator[tuple[PodTerm, dict[str, Pod]]]:
        """Each affinity term that selects the pod, with the pods that bear it."""
        for namespace in (pod.namespace, _ANY_NAMESPACE):
            for term, bearers in self._term_bearers.selecting(namespace, pod.labels):
                if self._looks_at(term, pod.namespace):
                    yield term, bearers

    def spread_rules_counting(self, pod: Pod) -> list[SpreadRule]:
        """Of the constraints that active pods carry, those that count this pod."""
        return [rule for rule, _ in self._spread_carriers.selecting(pod.namespace, pod.labels)]

    def spread_rules_over(self, namespace: str, selector: Selector | None) -> dict[SpreadRule, dict[str, Pod]]:
        """The constraints with this selector that active pods carry, with those pods."""
        return self._spread_carriers.with_selector(namespace, selector)

    def all_spread_rules(self) -> list[SpreadRule]:
        return list(self._spread_carriers.all_keys())

    def budgets_of(self, pod: Pod) -> list[PodDisruptionBudget]:
        if not self.budgets:
            return []
        if (known := self._budget_keys.get(key := (pod.namespace, id(pod.labels)))) is None:
            if len(self._budget_keys) >= _MOST_LABEL_SETS:
                self._budget_keys.clear()
            selecting = sorted(self._budgets.selecting(pod.namespace, pod.labels))
            keys = [each.key for _, named in selecting for each in named.values()]
            known = self._budget_keys[key] = keys, pod.labels  # which must live on, to keep its id
        return [self.budgets[key] for key in known[0]] if known[0] else []

    def services_of(self, pod: Pod) -> list[model.Service]:
        selecting = self.services and self._services.selecting(pod.namespace, pod.labels)
        return [each for _, named in sorted(selecting) for each in named.values()] if selecting else []
