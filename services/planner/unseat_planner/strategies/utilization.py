"""What LowNodeUtilization and HighNodeUtilization have in common: one scope, which is all of the policy's nodes."""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from typing import Any, ClassVar, TypeVar

from unseat.cluster.state import Cluster
from unseat.model import METRIC_RESOURCE, SAMPLE_SECONDS, Pod
from unseat.policy.plugins import Utilization
from unseat.policy.rules import Rule
from unseat.protocol.messages import ALL_NODES
from unseat.scheduling.forecast import Arrival
from unseat.scheduling.layout import Layout
from unseat.scheduling.overlay import Difference
from unseat_planner.strategies.base import Columns, Strategy, Violation
from unseat_planner.strategies.meter import Amounts, Meter, Percents, add
from unseat_planner.strategies.node_usage import NodeUsage
from unseat_planner.view import dependencies
from unseat_planner.view.view import View

U = TypeVar("U", bound=Utilization)
_RESOURCE_NAMES = {"pods": "pod slots", METRIC_RESOURCE: "capacity by the Prometheus query"}


class UtilizationStrategy(Strategy[U]):
    """A strategy that compares each node's usage with thresholds."""

    predictive = True
    searches_nodes = True
    aim: ClassVar[str]  # what the policy wants, for sentences; {} stands for its percentages

    def __init__(self, rule: Rule, all_strategies: Sequence[Strategy[Any]]) -> None:
        super().__init__(rule, all_strategies)
        self.meter = Meter.of(self.args)
        self._usage: NodeUsage | None = None

    def scopes(self, cluster: Cluster, pod: Pod) -> Iterable[Hashable]:
        return ()  # its one scope depends on POD_PLACEMENT instead

    def all_scopes(self, cluster: Cluster) -> set[Hashable]:
        return {ALL_NODES}

    def violations_on(self, view: View, layout: Layout, node: str) -> list[Violation]:
        """The node's pods whose leaving would lower the excess."""
        raise NotImplementedError

    def new_usage(self, cluster: Cluster) -> NodeUsage:
        """A NodeUsage with this strategy's thresholds."""
        raise NotImplementedError

    def ordered(self, percents: dict[str, float]) -> Percents:
        """The policy's percentages, in the order of the meter's resources."""
        return tuple(percents[name] for name in self.meter.resources)

    def usage(self, view: View) -> NodeUsage:
        """The nodes' current usage, without any move. Those whose sample is missing or stale are left out."""
        view.record.dependencies.add(dependencies.POD_PLACEMENT)
        self._usage = self._usage or self.new_usage(view.cluster)
        self._usage.refresh()
        if self.meter.source:
            self._usage.leave_out(view.cached((self, "stale"), partial(_with_stale_sample, view, self._usage)))
        return self._usage

    def planned_changes(self, layout: Layout) -> dict[str, Amounts]:
        """What the layout's moves add to, or take from, each node whose usage they change."""

        def update(changes: dict[str, Amounts], difference: Difference) -> dict[str, Amounts]:
            changes, nothing = dict(changes), (0,) * len(self.meter.resources)
            leaving = ((pod, -sign) for pod, sign in difference.leaving if pod.active)
            for pod, sign in (*leaving, *difference.booked):
                amounts = add(changes.pop(pod.node, nothing), [self.meter.replacement(layout.cluster, pod)], sign)
                if any(amounts):
                    changes[pod.node] = amounts
            return changes

        return layout.tally(self, {}, update)

    def landing_keys(self, view: View, layout: Layout, pod: Pod, forecast: Arrival, names: list[str]) -> Columns:
        capacities = view.cluster.node_indexes.get(self.meter, self.meter.capacity).values
        return [map(each.get, names) for each in (self.usage(view).used, self.planned_changes(layout), capacities)]

    def used(self, view: View, layout: Layout, node: str) -> Amounts | None:
        """The node's usage after the layout's moves. None if it is not ready, not selected or not sampled."""
        used, change = self.usage(view).used.get(node), self.planned_changes(layout).get(node)
        return add(used, [change]) if used and change else used

    def percents(self, view: View, layout: Layout, node: str) -> Percents | None:
        used = self.used(view, layout, node)
        return used and self.meter.percents(view.cluster.nodes[node], used)

    def is_under(self, view: View, layout: Layout, node: str) -> bool:
        percents = self.percents(view, layout, node)
        return percents is not None and self.usage(view).is_under(percents)

    def describe(self, view: View, node: str, percents: Percents, bounds: Percents, indexes: Sequence[int]) -> str:
        """Words such as "its pods request 80% of its cpu (the policy aims for at most 50%)", for these resources.

        `percents` are those after some moves. The node's present ones are given instead, so that it has the same
        figure in every sentence, unless they are on the other side of a bound.
        """
        present = self.meter.percents(view.cluster.nodes[node], self.usage(view).used[node])
        holds_now = all((present[index] > bounds[index]) == (percents[index] > bounds[index]) for index in indexes)
        shown = [_rounded((present if holds_now else percents)[index], bounds[index]) for index in indexes]
        names = [self.meter.resources[index] for index in indexes]
        shares = [
            f"{percent} of its {_RESOURCE_NAMES.get(name, name)}"
            for name, (percent, _) in zip(names, shown, strict=True)
        ]
        limits = [limit for _, limit in shown]
        aim = self.aim.format(_listed(limits if len(set(limits)) > 1 else limits[:1]))
        subject = "its pods" if holds_now else "after other moves its pods will"
        return f"{subject} {'use' if self.meter.source else 'request'} {_listed(shares)} ({aim})"


def _rounded(percent: float, bound: float) -> tuple[str, str]:
    """Whole numbers, unless it takes more digits to show that the percentage is above the bound."""
    digits = next((each for each in range(3) if percent <= bound or round(percent, each) > round(bound, each)), 3)
    return f"{round(percent, digits):g}%", f"{round(bound, digits):g}%"


def _listed(words: Sequence[str]) -> str:
    return " and ".join(filter(None, (", ".join(words[:-1]), words[-1])))


def _with_stale_sample(view: View, usage: NodeUsage) -> frozenset[str]:
    return frozenset(name for name, time in usage.sampled_at.items() if view.has_reached(time + SAMPLE_SECONDS))
