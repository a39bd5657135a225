"""Whether a pod fits on a node once some pods have left it, and the fewest pods that have to."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Mapping, Sequence
from functools import cached_property, partial
from typing import Any, NamedTuple

from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster
from unseat.model import Node, Pod
from unseat.scheduling.filters import Filters, NodeFilters
from unseat.scheduling.fit import NodeConstraints, accepts_pods
from unseat.scheduling.layout import Layout
from unseat_planner.solvers.draft import Amounts, covers, plus, requests_of, share_of


class Shape(NamedTuple):
    """What a pod asks of one node, leaving other pods' affinity aside."""

    constraints: NodeConstraints
    requests: tuple[tuple[str, int], ...]

    @classmethod
    def of(cls, cluster: Cluster, pod: Pod) -> "Shape":
        return cls(NodeConstraints(NodeFilters.of(Layout(cluster), pod), (), ()), pod.template.demand.requests)

    def standings(self, cluster: Cluster) -> Mapping[str, Any]:
        """By node name: a refusal, which is a string, if the pod's selectors, tolerations or volumes rule it out."""
        return cluster.node_indexes.get(self.constraints, self.constraints.value).values

    def nodes_by_victims(self, cluster: Cluster) -> NodeIndex:
        """The nodes that could take the pod, by how many of their average pods would have to leave."""
        return cluster.node_indexes.get(self, partial(self._victims, cluster, self.standings(cluster)), of_pods=True)

    def _victims(self, cluster: Cluster, standings: Mapping[str, Any], node: Node) -> int | None:
        if isinstance(standings[node.name], str) or not accepts_pods(node):
            return None
        usage = cluster.usage(node.name)
        victims = max(0, usage.pods + 1 - node.allocatable.get("pods", 0))
        for name, amount in self.requests:
            total, taken = node.allocatable.get(name, 0), usage.requests.get(name, 0)
            if amount > total:
                return None
            if taken + amount > total:
                victims = max(victims, math.ceil(usage.pods * (taken + amount - total) / taken))
        return victims


class Kind(NamedTuple):
    """Equal for pods whose searches for room would have the same result."""

    shape: Shape
    priority: int
    own: Hashable  # None for a pod that needs only room

    @classmethod
    def of(cls, layout: Layout, pod: Pod) -> "Kind":
        is_plain = Seat(layout, pod).needs_only_room and not pod.template.resource_claims
        own = None if is_plain else (pod.owner_uid, pod.template, pod.claims)
        return cls(Shape.of(layout.cluster, pod), pod.template.priority or 0, own)

    def sizeless(self) -> Hashable:
        """Equal for kinds that differ only in their requests."""
        return self.shape.constraints, self.priority, self.own


class Seat:
    """Judges nodes for one pod that is to be placed, among those that its Shape allows."""

    def __init__(self, layout: Layout, pod: Pod, meets: Callable[[Layout], Layout] = lambda layout: layout) -> None:
        """`meets` takes out of the layout the pods that will have gone before this one arrives."""
        self._layout, self._pod, self._meets = layout, pod, meets
        self.wanted, self.needs_only_room = requests_of(pod), Filters(layout, pod).needs_only_room
        self.checks = 0  # how often the slower filters were run

    @cached_property
    def _met(self) -> Layout:
        return self._meets(self._layout)

    @cached_property
    def _filters(self) -> Filters:
        return Filters(self._met, self._pod)

    def fits(self, node: Node, free: Amounts, victims: Collection[Pod] = ()) -> bool:
        """Whether the pod fits on the node, which has `free` left, once the victims have gone too."""
        if not covers(plus(free, victims) if victims else free, self.wanted):
            return False
        if self.needs_only_room:
            return True
        self.checks += bool(victims)
        filters = Filters(self._met.without(pod.uid for pod in victims), self._pod) if victims else self._filters
        return not filters.refusal(node)

    def fewest_victims(
        self, node: Node, free: Amounts, candidates: Sequence[Pod], reluctance: Callable[[Pod], tuple[object, ...]]
    ) -> list[Pod] | None:
        """Few and small candidates whose leaving makes the pod fit, the largest first. None if all are too few.

        It removes them all, and puts back those that it is most reluctant to move, and among equals the smallest, while
        the pod still fits. Then each victim gives way to the smallest pod that does as well. Ties go to earlier pods.
        """
        if not self.fits(node, free, candidates):
            return None
        room = plus(free, candidates)
        if not any(covers(plus(room, [pod], -1), self.wanted) for pod in candidates):
            return _largest_first(candidates, node)  # as for a pod that needs a whole node
        lacking = {name for name, amount in self.wanted.items() if amount > free.get(name, 0)}
        ranks = {pod.uid: reluctance(pod) for pod in candidates}
        sizes = {
            pod.uid: share_of({name: n for name, n in requests_of(pod).items() if name in lacking}, node)
            for pod in candidates
        }
        victims = {pod.uid: pod for pod in candidates}

        def exchange(stays: Pod, *goes: Pod) -> bool:
            nonlocal room, victims
            if not covers(left := plus(plus(room, goes), [stays], -1), self.wanted):
                return False
            others = {pod.uid: pod for pod in (*victims.values(), *goes) if pod is not stays}
            if not (self.needs_only_room or self.fits(node, free, others.values())):
                return False
            room, victims = left, others
            return True

        for pod in sorted(candidates, key=lambda pod: (ranks[pod.uid], -sizes[pod.uid]))[::-1]:
            exchange(pod)
        smallest_first = sorted(candidates, key=lambda pod: sizes[pod.uid])
        for victim in list(victims.values()):
            for pod in smallest_first:
                is_better = sizes[pod.uid] < sizes[victim.uid] and ranks[pod.uid] <= ranks[victim.uid]
                if is_better and pod.uid not in victims and exchange(victim, pod):
                    break
        for victim in list(victims.values()):
            exchange(victim)
        return _largest_first(victims.values(), node)


def _largest_first(pods: Iterable[Pod], node: Node) -> list[Pod]:
    return sorted(pods, key=lambda pod: (-share_of(requests_of(pod), node), pod.path))
