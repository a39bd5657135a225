"""The cluster with moves laid over it."""

from collections import Counter
from collections.abc import Callable, Container, Hashable, Iterable, Iterator
from itertools import filterfalse
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import replace

from unseat.base.wellknown import TEMPLATE_HASH
from unseat.cluster.census import count_down
from unseat.cluster.moves import OpenMoves
from unseat.cluster.node_index import NodeIndex
from unseat.cluster.spread import Domains, SpreadRule
from unseat.cluster.state import Cluster, Usage
from unseat.cluster.workloads import is_placeholder, successor
from unseat.model import FINISHED, Pod, PodTerm
from unseat.scheduling.overlay import Bookings, Difference, Overlay, UsageTally

T = TypeVar("T")
_SHORT = 4  # so few moves are added up faster than they are compared with others
_MANY = 32
_NO_BOOKINGS = Bookings()
_UNKNOWN: Any = object()


class Layout(Struct, frozen=True, eq=False):
    """The cluster with open and planned moves applied. Invalid once the cluster changes."""

    cluster: Cluster
    leaving: frozenset[str] = frozenset()  # as good as terminating: they hold their room, but count for no spread
    gone: frozenset[str] = frozenset()  # of those, the ones that hold nothing any more
    booked: tuple[Pod, ...] = ()  # pods that are expected on a node
    held: frozenset[str] | None = None  # by default, the nodes that are held now
    _of_cluster: dict[Hashable, Any] = {}  # shared with derived layouts
    # `altered_usage` once it is known, shared with derived layouts in which the same pods hold room.
    _usage: list[dict[str, Usage]] = []
    _memo: dict[Hashable, Any] = {}

    @classmethod
    def with_moves(cls, cluster: Cluster, moves: OpenMoves) -> "Layout":
        booked = []
        for move in sorted(moves.needing_room, key=lambda move: move.pod.uid):
            # A replacement is bound a moment before its move says so, and must not take its room twice.
            replacement = cluster.pods.get(move.replacement)
            if move.target and not (replacement and replacement.node):
                booked.append(successor(cluster, move.pod, move.target))
        return cls(cluster, moves.leaving, booked=tuple(booked))

    def leave(self, pod: Pod, at_once: bool = False) -> "Layout":
        gone, usage = (self.gone | {pod.uid}, []) if at_once else (self.gone, self._usage)
        leaving = self.leaving | {pod.uid}
        return Layout(self.cluster, leaving, gone, self.booked, self.held, self._of_cluster, usage)

    def book(self, pod: Pod) -> "Layout":
        usage = []
        if self._usage:  # then it is likely to be asked for again, and this is quicker than a `tally`
            (on_node := self.usage(pod.node).copy()).add(pod, 1)
            usage.append(self._usage[0] | {pod.node: on_node})
        return Layout(self.cluster, self.leaving, self.gone, (*self.booked, pod), self.held, self._of_cluster, usage)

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

    def without_booked(self, uids: Container[str]) -> "Layout":
        booked = tuple(pod for pod in self.booked if pod.uid not in uids)
        return Layout(self.cluster, self.leaving, self.gone, booked, self.held, self._of_cluster)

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
        if not self.held_nodes:
            return self.held_nodes

        def value(name: str) -> str:
            node = cluster.nodes.get(name)
            return cluster.installation if node is None or node.held_by is None else node.held_by

        return frozenset(name for name in self.held_nodes if not pod.template.rules.tolerates_hold(value(name)))

    def staying_on(self, node: str) -> list[Pod]:
        return [pod for pod in (*self.cluster.on_node[node], *self.bookings.on_node.get(node, ())) if self.stays(pod)]

    def remember(self, key: Hashable, compute: Callable[[], T]) -> T:
        result: T = self._memo.get(key, _UNKNOWN)
        if result is _UNKNOWN:
            result = self._memo[key] = compute()
        return result

    def tally(self, key: Hashable, empty: T, update: Callable[[T, Difference], T]) -> T:
        """A sum over the moves. `update` returns a new sum, and leaves the old one as it is.

        A long plan has a layout for each move. So the sum is derived from that of the last related layout that had one.
        """
        if key not in self._memo:
            own = Overlay(self.leaving, self.gone, self.booked)
            is_long, slot = len(self.leaving) + len(self.booked) > _SHORT, (key, self.has_many_moves)
            earlier, value = self._of_cluster.get(slot, (Overlay(), empty)) if is_long else (Overlay(), empty)
            self._memo[key] = update(value, Difference(self.cluster, earlier, own))
            if is_long:
                self._of_cluster[slot] = own, self._memo[key]
        result: T = self._memo[key]
        return result

    @property
    def has_many_moves(self) -> bool:
        """A long plan also judges each group by itself. Sums for the two are carried apart, as they differ by much."""
        return len(self.leaving) > _MANY

    @property
    def bookings(self) -> Bookings:
        return self.tally(Bookings, _NO_BOOKINGS, Bookings.updated) if self.booked else _NO_BOOKINGS

    def shared(self, key: Hashable, compute: Callable[[], T]) -> T:
        """Like `remember`, for what is the same in all layouts that are derived from one."""
        if key not in self._of_cluster:
            self._of_cluster[key] = compute()
        result: T = self._of_cluster[key]
        return result

    def holds_room(self, pod: Pod) -> bool:
        return pod.node in self.cluster.nodes and not pod.finished and pod.uid not in self.gone

    def stays(self, pod: Pod) -> bool:
        going = pod.terminating or pod.phase in FINISHED or pod.uid in self.leaving
        return not going and pod.node in self.cluster.nodes

    def usage(self, node: str) -> Usage:
        return self.altered_usage.get(node) or self.cluster.usage(node)

    @property
    def altered_usage(self) -> dict[str, Usage]:
        """For each node on which pods are booked or gone. A node's Usage is the same object until it changes."""
        if not (self.booked or self.gone):
            return {}
        if not self._usage:
            self._usage.append(self.tally(UsageTally, UsageTally(self.cluster, {}, {}), UsageTally.updated).usage)
        return self._usage[0]

    def present_on(self, node: str) -> list[Pod]:
        present = (pod for pod in self.cluster.on_node[node] if pod.uid not in self.gone)
        return [*present, *self.bookings.on_node.get(node, ())]

    def preempted_by(self, pod: Pod) -> "Layout | None":
        """Without the placeholders that this pod may preempt. None if there are none."""
        if not self.cluster.placeholders:
            return None
        priority = min(pod.template.priority or 0, 0)
        placeholders = self.cluster.placeholders.values() if pod.template.preempts else ()
        lower = (each for each in placeholders if (each.template.priority or 0) < priority and self.holds_room(each))
        uids = [each.uid for each in lower if is_placeholder(self.cluster, each)]
        return self.remember(("preempted", priority), lambda: self.without(uids)) if uids else None

    def _with_booked(self, key: Hashable, find: Callable[[], list[Pod]], matches: Callable[[Pod], bool]) -> list[Pod]:
        return self.shared(key, find) + list(filter(matches, self.booked))

    def siblings(self, pod: Pod) -> list[Pod]:
        """The staying pods of the same owner, itself included."""
        booked = self.bookings.owned_by.get(pod.owner_uid, ())
        return [each for each in (*self.cluster.owned_by[pod.owner_uid], *booked) if self.stays(each)]

    def siblings_per_node(self, pod: Pod) -> Counter[str]:
        """How many of the `siblings` are on each node."""
        owner, cluster, leaving = pod.owner_uid, self.cluster, self.leaving

        def count() -> Counter[str]:
            census = cluster.census(owner)
            counts = census.per_node.copy()
            for uid in census.active & leaving:
                count_down(counts, cluster.pods[uid].node)
            for name in list(filterfalse(cluster.nodes.__contains__, counts)):
                del counts[name]
            for each in filter(self.stays, self.bookings.owned_by.get(owner, ())):
                counts[each.node] += 1
            return counts

        return self.remember(("per node", owner), count)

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

    def domains_selected_by(self, term: PodTerm) -> Counter[str]:
        """How many of the `selected_by` pods are in each of the term's domains."""
        cluster = self.cluster
        return self._per_domain(
            "selected", term, lambda: cluster.selected_by(term), lambda pod: cluster.term_selects(term, pod)
        )

    def terms_selecting(self, pod: Pod) -> Iterator[tuple[PodTerm, Counter[str]]]:
        """Each affinity term that selects the pod, with how often placed pods bear it in each of its domains."""
        cluster = self.cluster
        if not (cluster.has_terms or (self.booked and self.bookings.terms)):
            return
        bearers = dict(cluster.terms_selecting(pod))
        booked = (term for term in self.bookings.terms if term not in bearers and cluster.term_selects(term, pod))
        for term in (*bearers, *booked):
            if domains := self._domains_bearing(term, bearers.get(term, {})):
                yield term, domains

    def _domains_bearing(self, term: PodTerm, bearers: dict[str, Pod]) -> Counter[str]:
        return self._per_domain("bearing", term, bearers.values, lambda pod: pod.template.terms.count(term))

    def _per_domain(
        self, role: str, term: PodTerm, find: Callable[[], Iterable[Pod]], weight: Callable[[Pod], int]
    ) -> Counter[str]:
        """Sums the weights of the pods that hold room. `find` gives the cluster's pods that have any weight."""
        cluster = self.cluster

        def add(earlier: Counter[str], pods: Iterable[tuple[Pod, int]]) -> Counter[str]:
            counts = earlier.copy()
            for pod, sign in pods:
                amount = 0 if pod.finished else weight(pod)
                if amount and (domain := cluster.domain(pod, term.key)) is not None:
                    counts[domain] += sign * amount
                    if not counts[domain]:
                        del counts[domain]
            return counts

        placed = self.shared((role, term, "placed"), lambda: add(Counter(), ((pod, 1) for pod in find())))
        return self.tally((role, term), placed, lambda counts, change: add(counts, change.present))
