"""LowNodeUtilization. The excess is the amount by which nodes are over their targets."""

import operator
from bisect import insort
from collections.abc import Hashable, Iterator
from itertools import compress

from unseat.base.units import format_time
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import needs_a_node
from unseat.model import METRIC_RESOURCE, Node, Pod
from unseat.policy.plugins import LowNodeUtilization
from unseat.protocol.messages import ALL_NODES, Move
from unseat.protocol.reasons import Rank, Reason, Refusal
from unseat.scheduling.forecast import Arrival
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import Columns, Precondition, SolverKind, Violation
from unseat_planner.strategies.meter import Amounts, add, percent
from unseat_planner.strategies.node_usage import NodeUsage
from unseat_planner.strategies.utilization import UtilizationStrategy
from unseat_planner.view.history import destinations_of, moves_of, sources_of
from unseat_planner.view.view import View

_REASON = Reason.OVERLOADED
_UNSAMPLED_REPORTED = 20  # nodes; when the source fails, more would only repeat the news
_UNITS = {"cpu": ("cores", 1000), "memory": ("GiB", 2**30), METRIC_RESOURCE: ("percentage points", 1)}
_path = operator.attrgetter("path")


class Low(UtilizationStrategy[LowNodeUtilization]):
    """Moves pods from nodes that are over a target to underused ones."""

    arguments = LowNodeUtilization
    solver = SolverKind.RELIEVE
    excess_label = "over target"
    aim = "the policy aims for at most {}"

    def new_usage(self, cluster: Cluster) -> NodeUsage:
        args = self.args
        low, high = self.ordered(args.thresholds), self.ordered(args.target_thresholds)
        return NodeUsage(cluster, self.meter, self.rule.nodes, low, high, args.use_deviation_thresholds)

    def source_nodes(self, view: View) -> list[str]:
        """The overloaded nodes, the worst first. None while too few nodes are underused."""
        usage = self.usage(view)
        if not usage.over or self._lacks_mean(view) or not self._has_destinations(view):
            return []
        changed, awaiting = usage.over & self.planned_changes(view.layout).keys(), self._nodes_awaiting_sample(view)
        ranked = [each for each in usage.worst_first() if each[1] not in changed]
        for name in changed:
            insort(ranked, (-self._overshoot(view, name), name))
        return [name for overshoot, name in ranked if overshoot < 0 and name not in awaiting]

    def _overshoot(self, view: View, node: str) -> float:
        """How far the node will be over its targets once the open moves are done."""
        return self.usage(view).overshoot(self.percents(view, view.layout, node) or ())

    def _has_destinations(self, view: View) -> bool:
        """Whether more than `numberOfNodes` nodes may take pods."""
        found, wanted = 0, max(0, self.args.number_of_nodes)
        for names in (self.usage(view).under, self._recent_targets(view) - self.usage(view).under):
            for name in names:
                found += self._is_destination(view, name)
                if found > wanted:
                    return True
        return False

    def _recent_targets(self, view: View) -> set[str]:
        """The nodes that our recent moves went to. They take pods up to the target, as in upstream's single pass.

        Otherwise paced moves would stop as soon as such a node is no longer underused.
        """
        return view.cached((self, "filling"), lambda: destinations_of(view, self.cause(ALL_NODES)))

    def likely_targets(self, view: View, layout: Layout, pod: Pod, names: Iterator[str]) -> Iterator[str]:
        likely = view.cached((self, "targets"), lambda: self._likely_destinations(view))
        usage, changed, size = self.usage(view), self.planned_changes(layout), self.meter.replacement(view.cluster, pod)
        names = filter(likely.__contains__, names)
        return (name for name in names if name in changed or usage.has_headroom(name, size, margin=-1))

    def _likely_destinations(self, view: View) -> set[str]:
        return self.usage(view).under | self._recent_targets(view) | self.planned_changes(view.layout).keys()

    def _is_destination(self, view: View, name: str) -> bool:
        if name not in self.usage(view).used or view.cluster.nodes[name].cordoned:
            return False
        return name in self._recent_targets(view) or self.is_under(view, view.layout, name)

    def _lacks_mean(self, view: View) -> bool:
        """Whether the thresholds follow the mean, and most nodes are missing from it, as when the source fails."""
        usage = self.usage(view)
        return self.args.use_deviation_thresholds and 2 * len(usage.used) < len(usage.sampled_at)

    def _is_unsampled(self, view: View, name: str) -> bool:
        usage = self.usage(view)
        return name in usage.sampled_at and name not in usage.used

    def _nodes_awaiting_sample(self, view: View) -> set[str]:
        """Nodes whose sample does not show our last move from or to them yet."""

        def find() -> set[str]:
            sampled_at = self.usage(view).sampled_at
            moves = (each for each in moves_of(view, self.cause(ALL_NODES)) if each[0].pod.uid not in view.denied)
            ends = ((name, ended) for move, ended in moves for name in (move.pod.node, move.landed or move.target))
            return {name for name, ended in ends if name in sampled_at and sampled_at[name] < ended}

        return view.cached((self, "unsettled"), find) if self.meter.source else set()

    def missing_samples(self, view: View) -> Iterator[tuple[Violation, Refusal]]:
        """A pod and a reason to report for each case in which usage samples are missing or out of date."""
        usage, awaiting = self.usage(view), self._nodes_awaiting_sample(view)
        if unsampled := sorted(usage.sampled_at.keys() - usage.used.keys()):
            yield from self._report_unsampled(view, unsampled)
        if awaiting:
            view.keep_balance_timer()  # until the sample comes
            for node in sorted(awaiting & usage.over):
                for violation in sorted(self.violations_on(view, view.layout, node), key=lambda e: e.pod.path)[:1]:
                    yield violation, Refusal(Reason.NO_SAMPLE, "its node has not been sampled since the last move")

    def _report_unsampled(self, view: View, names: list[str]) -> Iterator[tuple[Violation, Refusal]]:
        """A finding needs a pod. For an empty node it is one of another node, which has no finding of its own."""
        usage, nodes = self.usage(view), view.cluster.on_node
        outcome = "no node is judged, as most lack one" if self._lacks_mean(view) else "no pod is moved from or to it"
        busy = {*self.source_nodes(view), *self._nodes_awaiting_sample(view), *sources_of(view, self.cause(ALL_NODES))}
        idle = sorted(usage.used.keys() - busy, key=lambda name: (name not in usage.over, name))
        others = (pod for name in idle for pod in sorted(nodes[name], key=_path) if view.layout.stays(pod))
        for name in names[:_UNSAMPLED_REPORTED]:
            time = usage.sampled_at[name]
            why = f"was last sampled at {format_time(time)}" if time else "has no sample of its usage"
            if pod := min(filter(view.layout.stays, nodes[name]), key=_path, default=None) or next(others, None):
                violation = Violation(pod, _REASON, "its node may be too full")
                yield violation, Refusal(Reason.NO_SAMPLE, f"node {name} {why}, so {outcome}")

    def violations_on(self, view: View, layout: Layout, node: str) -> list[Violation]:
        percents, high = self.percents(view, layout, node), self.usage(view).high
        if not percents or not (over := [index for index, each in enumerate(percents) if each > high[index]]):
            return []
        detail = f"node {node} is too full: {self.describe(view, node, percents, high, over)}"
        violations, capacity = [], self.meter.capacity(view.cluster.nodes[node])
        for pod in view.cluster.on_node[node]:
            size = (layout.stays(pod) and needs_a_node(pod) and self.meter.pod(view.cluster, pod)) or ()
            # Among equals the one that relieves the most goes first, so that fewer have to.
            relief = 0.0
            for index in over if size else ():
                relief += min(percent(size[index], capacity[index]), percents[index] - high[index])
            if relief:
                violations.append(Violation(pod, _REASON, detail, Precondition.LOWERS_EXCESS, order=-round(relief, 6)))
        return violations

    def reject_target(self, view: View, layout: Layout, pod: Pod, node: Node) -> str | None:
        if self._is_unsampled(view, node.name):
            return "have no fresh sample of usage"
        if not self._is_destination(view, node.name):
            return "are too full to be given more pods"
        if node.name in self._nodes_awaiting_sample(view):
            return "have not been sampled since the last move"
        used, size = self.used(view, layout, node.name), self.meter.replacement(view.cluster, pod)
        if any(self._excess(view, node.name, used and add(used, [size]))):
            return "would go over the target with it"
        return None

    def _excess(self, view: View, name: str, used: Amounts | None) -> list[float]:
        """How far the node is over its target for each resource, if it holds so much."""
        if used is None:
            return [0] * len(self.meter.resources)
        return [round(over, 3) if over > 0 else 0 for over in map(operator.sub, used, self.usage(view).targets(name))]

    def _excess_in(self, view: View, layout: Layout, name: str) -> list[float]:
        return self._excess(view, name, self.used(view, layout, name))

    def _change_on(self, view: View, layout: Layout, name: str, size: Amounts, sign: int) -> list[float]:
        """What adding a pod of this size, or taking it away, does to the node's excess."""
        used = self.used(view, layout, name)
        before, after = self._excess(view, name, used), self._excess(view, name, used and add(used, [size], sign))
        return list(map(operator.sub, after, before))

    def max_gain(self, view: View, layout: Layout, pod: Pod) -> int:
        size = self.meter.pod(view.cluster, pod) or ()
        excess = view.cached_for(layout, (self, "excess", pod.node), lambda: self._excess_in(view, layout, pod.node))
        return int(any(compress(size, excess)))

    def excess_change(
        self, view: View, layout: Layout, pod: Pod, forecast: Arrival, node: Node, scope: Hashable = None
    ) -> dict[Rank, int]:
        def at_source() -> tuple[Amounts, list[float]] | None:
            if self._lacks_mean(view) or self._is_unsampled(view, pod.node):
                return None
            size = self.meter.replacement(view.cluster, pod)
            return size, self._change_on(view, layout, pod.node, size, -1)

        source = view.cached_for(layout, (self, "leaving", pod.uid), at_source)  # the same for any target
        if source is None or node.name == pod.node or self._is_unsampled(view, node.name):
            return {}
        size, relief = source
        changes = list(map(operator.add, relief, self._change_on(view, layout, node.name, size, 1)))
        return {Rank.CLUSTER_WISH: 1 if round(max(changes), 2) > 0 else -1 if round(min(changes), 2) < 0 else 0}

    def excess(self, view: View) -> dict[str, float]:
        usage, over_target = self.usage(view), {}
        for place, resource in enumerate(self.meter.resources):
            total = 0.0
            for name in sorted(usage.over):
                target = self.meter.capacity(view.cluster.nodes[name])[place] * usage.high[place] / 100
                total += max(0, usage.used[name][place] - target)
            unit, size = _UNITS.get(resource, (resource, 1))
            over_target[unit] = round(total / size, 2)
        return over_target

    def landing_keys(self, view: View, layout: Layout, pod: Pod, forecast: Arrival, names: list[str]) -> Columns:
        usage, size = self.usage(view), self.meter.replacement(view.cluster, pod)
        changed, moving = self.planned_changes(layout), self.planned_changes(view.layout)

        def load(name: str, amounts: Hashable) -> Hashable:
            """How full a node is matters only where the pod would take it over its target, or nearly."""
            is_plain = name not in changed and name not in moving and usage.has_headroom(name, size, margin=1)
            return name in usage.under if is_plain else (amounts, moving.get(name))

        return [
            map(load, names, zip(*super().landing_keys(view, layout, pod, forecast, names), strict=True)),
            map(self._recent_targets(view).__contains__, names),
            map(self.usage(view).sampled_at.__contains__, names),
            map(self._nodes_awaiting_sample(view).__contains__, names),
        ]

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        return replacement.node != move.pod.node and not any(self._excess_in(view, view.layout, replacement.node))
