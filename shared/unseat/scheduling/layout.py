"""The cluster with moves laid over it."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, TypeVar

from msgspec.structs import replace

from unseat.cluster.node_index import NodeIndex
from unseat.cluster.spread import Domains, SpreadRule
from unseat.cluster.state import Cluster, Usage
from unseat.cluster.workloads import successor
from unseat.messages import Move
from unseat.model import FINISHED, Pod, PodTerm
from unseat.wellknown import TEMPLATE_HASH

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class Layout:
    """It caches, so it must not outlive a change to the cluster."""

    cluster: Cluster
    leaving: frozenset[str] = frozenset()  # as good as terminating: they hold their room, but count for no spread
    gone: frozenset[str] = frozenset()  # of those, the ones that hold nothing any more
    booked: tuple[Pod, ...] = ()  # pods that are expected on a node
    held: frozenset[str] | None = None  # by default, the nodes that are held now
    _of_cluster: dict[Hashable, list[Pod]] = field(default_factory=dict)  # shared with derived layouts
    _memo: dict[Hashable, Any] = field(default_factory=dict)

    @classmethod
    def with_moves(cls, cluster: Cluster, moves: Iterable[Move]) -> "Layout":
        moves = sorted((move for move in moves if move.displaces), key=lambda move: move.pod.uid)
        # A replacement is bound a moment before its move says so, and must not take its room twice.
        bound = {pod.uid for move in moves if (pod := cluster.pods.get(move.replacement)) and pod.node}
        awaited = (move for move in moves if move.needs_room and move.replacement not in bound)
        booked = tuple(successor(cluster, move.pod, move.target) for move in awaited if move.target)
        return cls(cluster, frozenset(move.pod.uid for move in moves), booked=booked)

    def leave(self, pod: Pod, at_once: bool = False) -> "Layout":
        gone = self.gone | {pod.uid} if at_once else self.gone
        return Layout(self.cluster, self.leaving | {pod.uid}, gone, self.booked, self.held, self._of_cluster)

    def book(self, pod: Pod) -> "Layout":
        return Layout(self.cluster, self.leaving, self.gone, (*self.booked, pod), self.held, self._of_cluster)

    def move(self, pod: Pod, replacement: Pod) -> "Layout":
        """`leave` and `book` in one step, which takes over the usage that is already known."""
        leaving, booked = self.leaving | {pod.uid}, (*self.booked, replacement)
        usage = self.usage(replacement.node).copy()
        usage.add(replacement, 1)
        memo: dict[Hashable, Any] = {"usage": self.altered_usage() | {replacement.node: usage}}
        return Layout(self.cluster, leaving, self.gone, booked, self.held, self._of_cluster, memo)

    def release(self, pod: Pod) -> "Layout":
        """What a surged pod's replacement meets. The pod runs on without its owner, and still counts for spread."""
        if not (pod.template.spread or pod.template.terms):
            return self.leave(pod)
        labels = {key: value for key, value in pod.labels.items() if key != TEMPLATE_HASH}
        return self.leave(pod, at_once=True).book(replace(pod, uid=f"{pod.uid}-", labels=labels, owner=None))

    def without(self, uids: Iterable[str]) -> "Layout":
        """Once these pods have gone altogether."""
        gone = self.gone | {uid for uid in uids if uid in self.cluster.pods}
        return Layout(self.cluster, self.leaving | gone, gone, self.booked, self.held, self._of_cluster)

    def vacated(self) -> "Layout":
        """What a pending pod meets in the end: no hold, and no pod that is on its way out."""
        nodes, terminating = self.cluster.nodes, self.cluster.terminating.values()
        going = [pod.uid for pod in terminating if pod.node in nodes and nodes[pod.node].ready]
        return (self.without([*going, *self.leaving]) if going or self.leaving else self).holding(())

    def holding(self, nodes: Iterable[str]) -> "Layout":
        """With these nodes held, and no others."""
        held = frozenset(nodes)
        if held == self.held_nodes:
            return self
        return self.remember(
            ("holding", held),
            lambda: Layout(self.cluster, self.leaving, self.gone, self.booked, held, self._of_cluster),
        )

    @property
    def held_nodes(self) -> frozenset[str]:
        return self.cluster.held if self.held is None else self.held

    def held_against(self, pod: Pod) -> frozenset[str]:
        """The held nodes that the pod cannot be placed on."""
        cluster = self.cluster

        def value(name: str) -> str:
            node = cluster.nodes.get(name)
            return cluster.installation if node is None or node.held_by is None else node.held_by

        return frozenset(name for name in self.held_nodes if not pod.template.rules.tolerates_hold(value(name)))

    def staying_on(self, node: str) -> list[Pod]:
        booked = (pod for pod in self.booked if pod.node == node)
        return [pod for pod in (*self.cluster.on_node[node], *booked) if self.stays(pod)]

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        if key not in self._memo:
            self._memo[key] = compute()
        result: T = self._memo[key]
        return result

    def holds_room(self, pod: Pod) -> bool:
        return pod.node in self.cluster.nodes and not pod.finished and pod.uid not in self.gone

    def stays(self, pod: Pod) -> bool:
        going = pod.terminating or pod.phase in FINISHED or pod.uid in self.leaving
        return not going and pod.node in self.cluster.nodes

    def altered_nodes(self) -> set[str]:
        """Those whose usage differs from the cluster's."""
        return {pod.node for pod in self.booked} | {self.cluster.pods[uid].node for uid in self.gone}

    def usage(self, node: str) -> Usage:
        return self.altered_usage().get(node) or self.cluster.usage(node)

    def altered_usage(self) -> dict[str, Usage]:
        """The usage of each of the `altered_nodes`."""
        if "usage" not in self._memo:
            altered = self._memo["usage"] = {name: self.cluster.usage(name).copy() for name in self.altered_nodes()}
            for sign, pods in ((-1, map(self.cluster.pods.__getitem__, self.gone)), (1, self.booked)):
                for pod in pods:
                    altered[pod.node].add(pod, sign)
        usage: dict[str, Usage] = self._memo["usage"]
        return usage

    def present_on(self, node: str) -> list[Pod]:
        present = (pod for pod in self.cluster.on_node[node] if pod.uid not in self.gone)
        return [*present, *(pod for pod in self.booked if pod.node == node)]

    def preempted_by(self, pod: Pod) -> "Layout | None":
        """Without the placeholders, pods of negative priority, that this pod may preempt. None if there are none."""
        priority = min(pod.template.priority or 0, 0)
        placeholders = self.cluster.placeholders.values() if pod.template.preempts else ()
        uids = [each.uid for each in placeholders if (each.template.priority or 0) < priority and self.holds_room(each)]
        return self.remember(("preempted", priority), lambda: self.without(uids)) if uids else None

    def _with_booked(self, key: Hashable, find: Callable[[], list[Pod]], matches: Callable[[Pod], bool]) -> list[Pod]:
        if key not in self._of_cluster:
            self._of_cluster[key] = find()
        return self._of_cluster[key] + [pod for pod in self.booked if matches(pod)]

    def siblings(self, pod: Pod) -> list[Pod]:
        """The staying pods of the same owner, itself included."""
        booked = (each for each in self.booked if each.owner_uid == pod.owner_uid)
        return [each for each in (*self.cluster.owned_by[pod.owner_uid], *booked) if self.stays(each)]

    def counted_by(self, rule: SpreadRule) -> list[Pod]:
        if not (rule.selector and rule.selector.requirements):  # the scheduler counts nothing for `{}`
            return []
        key = (rule.namespace, rule.selector)
        pods = self._with_booked(key, lambda: self.cluster.select(*key), rule.counts)
        return [pod for pod in pods if self.stays(pod)]

    def domains(self, domains: Domains) -> NodeIndex:
        return self.cluster.node_indexes.get(domains, domains.value)

    def per_domain(self, pods: Iterable[Pod], domains: Domains) -> Counter[str]:
        values = self.domains(domains).values
        return Counter(values[pod.node] for pod in pods if pod.node in values)

    def selected_by(self, term: PodTerm) -> list[Pod]:
        """Terminating pods included, as for the scheduler."""
        cluster = self.cluster
        pods = self._with_booked(term, lambda: cluster.selected_by(term), lambda pod: cluster.term_selects(term, pod))
        return [pod for pod in pods if self.holds_room(pod)]

    def pods_whose_terms_select(self, pod: Pod) -> Iterator[tuple[PodTerm, Pod]]:
        """Each placed pod with an affinity term that selects this one, once for each such term that it has."""
        for term, bearers in self.cluster.terms_selecting(pod):
            for bearer in filter(self.holds_room, bearers.values()):
                yield from ((term, bearer) for each in bearer.template.terms if each == term)
        for bearer in filter(self.holds_room, self.booked):
            yield from ((term, bearer) for term in bearer.template.terms if self.cluster.term_selects(term, pod))
