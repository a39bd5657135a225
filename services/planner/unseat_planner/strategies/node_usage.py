"""Which nodes are under and over their thresholds, kept up to date by looking only at those that changed."""

import math
from bisect import bisect_left, insort
from collections.abc import Collection
from operator import gt, le, sub

from unseat.base.selectors import Selector
from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster
from unseat.model import Node
from unseat_planner.strategies.meter import Amounts, Meter, Percents

_PRECISION = 10**9  # percentages are summed as whole numbers, so that the mean does not depend on history


class NodeUsage:
    """Each node's usage, and the sets of nodes that are `under` the low thresholds and `over` a high one."""

    def __init__(
        self, cluster: Cluster, meter: Meter, nodes: Selector, low: Percents, high: Percents, deviation: bool
    ) -> None:
        """With `deviation`, the thresholds are distances from the mean."""
        self.cluster, self.meter, self._nodes = cluster, meter, nodes
        self._configured, self._deviation = (low, high), deviation
        self._left_out: frozenset[str] = frozenset()
        self.measured = 0  # nodes looked at, which is the measure of work done
        self._reset()

    def _reset(self) -> None:
        self.low, self.high = self._configured
        self.used: dict[str, Amounts] = {}
        self.under: set[str] = set()
        self.over: set[str] = set()
        # These two have only what was asked for since the node, or the thresholds, last changed.
        self._overshoots = NodeIndex()
        self._targets: dict[str, tuple[float, ...]] = {}
        self.sampled_at: dict[str, float] = {}  # 0 for a node without a sample
        self._percents: dict[str, Percents] = {}
        self._averaged: dict[str, tuple[int, ...]] = {}  # the indexes of the resources that a node has
        self._sorted: list[list[tuple[float, str]]] = [[] for _ in self.meter.resources]
        self._sums, self._counts = [0] * len(self.low), [0] * len(self.low)
        self._tick = -1

    def refresh(self) -> None:
        """Measures the nodes that changed since the last call."""
        changes = self.cluster.node_indexes.changes
        if self._tick == changes.tick:
            return
        if (stale := changes.since(self._tick)) is None:
            self._reset()
            stale = list(self.cluster.nodes)
        self._tick = changes.tick
        self._measure_anew(stale)

    def leave_out(self, names: frozenset[str]) -> None:
        """From now on these nodes, and no others, are neither judged nor part of the mean."""
        if names is not self._left_out:
            changed, self._left_out = names ^ self._left_out, names
            self._measure_anew(changed)

    def _measure_anew(self, stale: Collection[str]) -> None:
        for name in stale:
            self._measure(name)
        for name in {*stale, *self._follow_mean()}:
            self.measured += 1
            self._overshoots.place(name, None)
            percents = self._percents.get(name)
            under = percents is not None and self.is_under(percents)
            (self.under.add if under else self.under.discard)(name)
            (self.over.add if percents and not under and self.is_over(percents) else self.over.discard)(name)

    def is_under(self, percents: Percents) -> bool:
        return all(map(le, percents, self.low))

    def is_over(self, percents: Percents) -> bool:
        return any(map(gt, percents, self.high))

    def overshoot(self, percents: Percents) -> float:
        """The percentage points above the high thresholds, summed."""
        return sum(max(0, each - bound) for each, bound in zip(percents, self.high, strict=True))

    def worst_first(self) -> list[tuple[float, str]]:
        """The nodes that are `over`, each after its negated overshoot."""
        for name in self.over.difference(self._overshoots.values):
            self._overshoots.place(name, -self.overshoot(self._percents[name]))
        return self._overshoots.ordered()

    def targets(self, name: str) -> tuple[float, ...]:
        """The node's high thresholds as amounts. A resource that it does not have has none."""
        if name not in self._targets:
            pairs = zip(self.meter.capacity(self.cluster.nodes[name]), self.high, strict=True)
            self._targets[name] = tuple(total * bound / 100 if total else math.inf for total, bound in pairs)
        return self._targets[name]

    def has_headroom(self, name: str, amounts: Amounts, margin: int) -> bool:
        """Whether the node would stay below each high threshold by the margin. One unit either way covers rounding."""
        return name in self.used and min(map(sub, map(sub, self.targets(name), self.used[name]), amounts)) >= margin

    def _measure(self, name: str) -> None:
        self._update_mean(name, -1)
        for table in (self.used, self._percents, self._averaged, self.sampled_at, self._targets):
            table.pop(name, None)
        node = self.cluster.nodes.get(name)
        if node and node.ready and self._nodes.matches(node.labels):
            self._add(node)

    def _add(self, node: Node) -> None:
        name, meter = node.name, self.meter
        if meter.source:
            sample = meter.sample(self.cluster, name)
            self.sampled_at[name] = sample.time if sample else 0
        if name not in self._left_out and (used := meter.node(self.cluster, name)) is not None:
            self.used[name], self._percents[name] = used, meter.percents(node, used)
            if self._deviation:
                self._averaged[name] = tuple(index for index, total in enumerate(meter.capacity(node)) if total)
                self._update_mean(name, 1)

    def _update_mean(self, name: str, sign: int) -> None:
        """Adds the node to the mean and the sorted percentages, or with a negative sign takes it out."""
        if name not in self._averaged:
            return
        for index, percent in enumerate(self._percents[name]):
            ranked = self._sorted[index]
            if sign > 0:
                insort(ranked, (percent, name))
            else:
                del ranked[bisect_left(ranked, (percent, name))]
            if index in self._averaged[name]:
                self._sums[index] += sign * round(percent * _PRECISION)
                self._counts[index] += sign

    def _follow_mean(self) -> list[str]:
        """Moves the thresholds, and returns the nodes that one of them has passed."""
        if not self._deviation:
            return []
        means = [total / (count or 1) / _PRECISION for total, count in zip(self._sums, self._counts, strict=True)]
        earlier = self.low, self.high
        self.low, self.high = (
            tuple(
                round(min(100, max(0, mean + sign * distance)), 7) for mean, distance in zip(means, side, strict=True)
            )
            for sign, side in zip((-1, 1), self._configured, strict=True)
        )
        if self.high != earlier[1]:
            self._overshoots, self._targets = NodeIndex(), {}
        passed = []
        for before, after in zip(earlier, (self.low, self.high), strict=True):
            for ranked, *bounds in zip(self._sorted, before, after, strict=True):
                # A node that is exactly on a threshold is below it, and every name sorts before this one.
                first, last = (bisect_left(ranked, (bound, "\U0010ffff")) for bound in sorted(bounds))
                passed += [name for _, name in ranked[first:last]]
        return passed
