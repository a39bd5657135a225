"""What LowNodeUtilization and HighNodeUtilization have in common: one scope, which is all of the policy's nodes."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import Any, ClassVar, TypeVar

from unseat.cluster.state import Cluster
from unseat.messages import ALL_NODES
from unseat.model import Pod
from unseat.policy.plugins import Utilization
from unseat.policy.rules import Rule
from unseat.reasons import Refusal
from unseat.scheduling.layout import Layout
from unseat.utilization import Amounts, Meter, Percents, add
from unseat_planner.strategies.base import Strategy, Violation
from unseat_planner.strategies.node_usage import NodeUsage
from unseat_planner.view import dependencies
from unseat_planner.view.view import View

U = TypeVar("U", bound=Utilization)


class UtilizationStrategy(Strategy[U]):
    predictive = True
    searches_nodes = True
    # A node's objections help only if all of them are met.
    empties_nodes: ClassVar[bool] = False

    def __init__(self, rule: Rule, all_strategies: Sequence[Strategy[Any]]) -> None:
        super().__init__(rule, all_strategies)
        self.meter = Meter.of(self.args)
        self._usage: NodeUsage | None = None

    def scopes(self, cluster: Cluster, pod: Pod) -> Iterable[Hashable]:
        return ()  # it is woken by changes in room, together

    def all_scopes(self, cluster: Cluster) -> set[Hashable]:
        return {ALL_NODES}

    def source_nodes(self, view: View) -> list[str]:
        """The nodes to take pods from, in order."""
        raise NotImplementedError

    def violations_on(self, view: View, layout: Layout, node: str) -> list[Violation]:
        raise NotImplementedError

    def missing_samples(self, view: View) -> Iterator[tuple[Violation, Refusal]]:
        """Why nodes cannot be judged now."""
        return iter(())

    def new_usage(self, cluster: Cluster) -> NodeUsage:
        raise NotImplementedError

    def ordered(self, percents: dict[str, float]) -> Percents:
        return tuple(percents[name] for name in self.meter.resources)

    def usage(self, view: View) -> NodeUsage:
        view.depend_on(dependencies.POD_PLACEMENT)
        self._usage = self._usage or self.new_usage(view.cluster)
        self._usage.refresh()
        return self._usage

    def planned_changes(self, layout: Layout) -> dict[str, Amounts]:
        """What the layout's moves add to, or take from, each node that they touch."""

        def tally() -> dict[str, Amounts]:
            cluster = layout.cluster
            changes: dict[str, Amounts] = defaultdict(lambda: (0,) * len(self.meter.resources))
            leaving = (pod for uid in layout.leaving if (pod := cluster.pods.get(uid)) and pod.active)
            for sign, pods in ((-1, leaving), (1, layout.booked)):
                for pod in pods:
                    changes[pod.node] = add(changes[pod.node], [self.meter.replacement(cluster, pod)], sign)
            return dict(changes)

        return layout.remember(("moved", self.meter), tally)

    def used(self, view: View, layout: Layout, node: str) -> Amounts | None:
        """None for a node that is not judged."""
        used, change = self.usage(view).used.get(node), self.planned_changes(layout).get(node)
        return add(used, [change]) if used and change else used

    def percents(self, view: View, layout: Layout, node: str) -> Percents | None:
        used = self.used(view, layout, node)
        return used and self.meter.percents(view.cluster.nodes[node], used)

    def is_under(self, view: View, layout: Layout, node: str) -> bool:
        percents = self.percents(view, layout, node)
        return percents is not None and self.usage(view).is_under(percents)

    def describe(self, percents: Percents, bounds: Percents, places: Iterable[int], relation: str) -> str:
        return " and ".join(
            f"{percents[place]:.3g}% of its {self.meter.resources[place]}, {relation} {bounds[place]:.3g}%"
            for place in places
        )
