"""The order in which a scale-in should take a ReplicaSet's pods, and the deletion costs that bring it about."""

import sys
from bisect import bisect_right
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from typing import Any

from unseat.base.wellknown import HOSTNAME, LOWEST_DELETION_COST, ZONE
from unseat.cluster.spread import SpreadRule, spread_rules
from unseat.cluster.state import Cluster
from unseat.model import Pod

NOT_NEXT = sys.maxsize  # the position of a node that is not among the next ones
_GAP = 10_000  # between new costs where there is room; enough for 13 insertions at one place
_NODE_GAP = 10 * _GAP  # between the costs of two next nodes; 20,000 of them fit
_NOT_NEXT_COST = -10_000 * _GAP  # a spread constraint may put thousands of pods after the first one on another node


@dataclass
class _Domains:
    """The pods that are left in each domain of one topology."""

    of: dict[str, str]  # by the UID of each pod that counts

    def __post_init__(self) -> None:
        self.counts = Counter(self.of.values())
        self.total, self.fullest = len(self.of), max(self.counts.values(), default=0)
        self._sizes = Counter(self.counts.values())  # how many domains have each count

    def remove(self, pod: Pod) -> None:
        if (domain := self.of.get(pod.uid)) is None:
            return
        count = self.counts.pop(domain)
        if count > 1:
            self.counts[domain] = count - 1
        self._sizes[count] -= 1
        self._sizes[count - 1] += 1
        self.total -= 1
        self.fullest -= not self._sizes[self.fullest]


@dataclass
class _Spread(_Domains):
    max_skew: int = 1
    by_node: bool = False

    def objects_to(self, pod: Pod) -> bool:
        """Whether the pod's going would leave its domain more than `max_skew` behind the fullest."""
        return pod.uid in self.of and self.fullest - self.counts[self.of[pod.uid]] >= self.max_skew

    @property
    def holds_in_any_order(self) -> bool:
        return self.fullest <= self.max_skew


class _Apart(_Domains):
    """Replicas that are in several domains must not end up together in one."""

    def objects_to(self, pod: Pod) -> bool:
        return len(self.counts) == 2 < self.total and pod.uid in self.of and self.counts[self.of[pod.uid]] == 1

    @property
    def holds_in_any_order(self) -> bool:
        return self.fullest <= 1 or len(self.counts) == 1


def constraints_of(pod: Pod) -> list[SpreadRule]:
    """The pod's constraints that count it. Where they conflict, the earlier wins: hard ones, and then wider ones."""
    rules = spread_rules(pod.namespace, pod.template) if pod.template.spread else ()
    counting = [rule for rule in rules if rule.selector and rule.selector.requirements and rule.counts(pod)]
    return sorted(counting, key=lambda rule: (not rule.hard, rule.domains.key == HOSTNAME))


def _spreads(cluster: Cluster, pods: Sequence[Pod], even_over_nodes: bool) -> list[_Spread]:
    spreads = []
    for rule in constraints_of(pods[0]):
        counted = (pod for pod in cluster.select(rule.namespace, rule.selector) if pod.active and not pod.released)
        nodes = ((pod.uid, cluster.nodes.get(pod.node)) for pod in counted)
        domains = {uid: domain for uid, node in nodes if node and (domain := rule.domains.value(node)) is not None}
        spreads.append(_Spread(domains, rule.max_skew, by_node=rule.domains.key == HOSTNAME))
    if even_over_nodes:
        spreads.append(_Spread({pod.uid: pod.node for pod in pods}, by_node=True))
    return spreads


def _apart(cluster: Cluster, pods: Sequence[Pod]) -> _Apart:
    """Pods in different zones are on different nodes too, so one topology is enough."""
    zones = {pod.uid: cluster.domain(pod, ZONE) or "" for pod in pods}
    return _Apart(zones if len(set(zones.values())) > 1 else {pod.uid: pod.node for pod in pods})


def scale_in_order(
    cluster: Cluster,
    pods: Sequence[Pod],
    positions: Mapping[str, int],
    protected: Collection[str] = (),
    even_over_nodes: bool = False,
) -> list[list[Pod]]:
    """The pods that are to go first, in groups within which the order does not matter.

    `pods` are one ReplicaSet's bound pods, and `positions` has the next nodes. Each turn takes the pod on the earliest
    node that the workload's spread allows. The order ends once the rest may go in any order, or at a protected pod.
    """
    spreads, apart = _spreads(cluster, pods, even_over_nodes), _apart(cluster, pods)
    limits: list[_Spread | _Apart] = [*spreads, apart]
    by_node = [each for each in spreads if each.by_node]
    siblings = Counter(pod.node for pod in pods)
    # The present costs break ties, so that they stay. The rest is as the ReplicaSet itself would choose.
    preferences = {
        pod.uid: (
            pod.uid in protected,
            positions.get(pod.node, NOT_NEXT),
            pod.deletion_cost,
            -siblings[pod.node],
            -pod.created,
            pod.uid,
        )
        for pod in pods
    }
    queues = defaultdict(list)  # pods that only their node tells apart, the preferred one last
    for pod in sorted(pods, key=lambda pod: preferences[pod.uid], reverse=True):
        queues[tuple(each.of.get(pod.uid) for each in spreads if not each.by_node)].append(pod)

    def best_of(queue: list[Pod]) -> tuple[Any, ...]:
        """Its objections and preference, and then where it is."""
        indexes = range(len(queue) - 1, -1, -1)
        even = (i for i in indexes if not any(each.objects_to(queue[i]) for each in by_node))
        index = next(even, indexes[0])
        if apart.objects_to(queue[index]):
            index = next((i for i in even if not apart.objects_to(queue[i])), index)
        return [each.objects_to(queue[index]) for each in limits], preferences[queue[index].uid], queue, index

    order: list[Pod] = []
    wanted = {pod.uid for pod in pods if (pod.node in positions or pod.hint) and pod.uid not in protected}
    while len(order) < len(pods) - 1 and (wanted or not all(each.holds_in_any_order for each in limits)):
        *_, queue, index = min(map(best_of, filter(None, queues.values())))
        if (pod := queue.pop(index)).uid in protected:
            break
        order.append(pod)
        wanted.discard(pod.uid)
        for each in limits:
            each.remove(pod)
    if spreads:
        return [[pod] for pod in order]
    return [list(group) for _, group in groupby(order, lambda pod: positions.get(pod.node))]


def deletion_costs(groups: Sequence[Sequence[Pod]], positions: Mapping[str, int]) -> dict[str, int]:
    """Negative costs by UID that rise from group to group. As many pods as possible keep the one that they have."""
    hinted = [
        (pod.deletion_cost, -number, pod.uid)  # of equal costs, only those of one group count as rising
        for number, group in enumerate(groups)
        for pod in sorted(group, key=lambda pod: (pod.deletion_cost, pod.uid))
        if pod.deletion_cost < 0
    ]
    kept = {hinted[index][2] for index in longest_rising(hinted)}
    costs = _fill_gaps(groups, kept, positions)
    return costs if costs is not None else _fill_gaps(groups, set(), positions) or {}


def _cost_of_node(name: str, positions: Mapping[str, int]) -> int:
    """A new cost is as near to this as the order allows, so that a planner that starts can read the nodes' order."""
    return _NOT_NEXT_COST - _NODE_GAP * (len(positions) - positions.get(name, len(positions)))


def _fill_gaps(groups: Sequence[Sequence[Pod]], kept: set[str], positions: Mapping[str, int]) -> dict[str, int] | None:
    """Gives all other pods a cost between those that are kept. None if there is no room somewhere."""
    costs: dict[str, int] = {}
    below, waiting = LOWEST_DELETION_COST, list[Sequence[Pod]]()  # that cost is a surge's, and comes before any hint
    for group in (*groups, None):
        own = {pod.uid: pod.deletion_cost for pod in group or () if pod.uid in kept}
        if group and not own:
            waiting.append(group)
            continue
        above = min(own.values(), default=0)
        step = min(_GAP, (above - below) // (len(waiting) + 1))
        if not step:
            return None
        for index, each in enumerate(waiting):
            highest = above - (len(waiting) - index) * step
            below = min(max(_cost_of_node(each[0].node, positions), below + step), highest)
            costs |= {pod.uid: below for pod in each}
        below, waiting = max(own.values(), default=0), []
        costs |= {pod.uid: own.get(pod.uid, below) for pod in group or ()}
    return costs


def longest_rising(values: Iterable[Any]) -> list[int]:
    """The indexes of a longest subsequence that never falls, from the last to the first."""
    ends: list[Any] = []  # the lowest value at which a subsequence of each length ends
    end_indexes: list[int] = [-1]
    previous: list[int] = []
    for index, value in enumerate(values):
        length = bisect_right(ends, value)
        previous.append(end_indexes[length])
        ends[length : length + 1], end_indexes[length + 1 : length + 2] = [value], [index]
    indexes, index = [], end_indexes[-1]
    while index >= 0:
        indexes.append(index)
        index = previous[index]
    return indexes
