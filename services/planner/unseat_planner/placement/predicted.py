"""The landing that is left to the scheduler. A move is made if the forecast says that it will help."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from unseat.cluster.workloads import needs_a_node
from unseat.model.nodes import Node
from unseat.model.pods import Pod
from unseat.scheduling.filters import NodeFilters
from unseat.scheduling.forecast import Forecast
from unseat.scheduling.layout import Layout
from unseat_planner.placement.landing import Landing, Placement
from unseat_planner.strategies.base import Precondition, Violation
from unseat_planner.strategies.landing_keys import landing_keys
from unseat_planner.view.forecasts import NODES_NAMED, other_nodes, preemption_by, replacement_forecast

# How likely a helpful landing must be: "more likely than not", and "nine times in ten".
CONFIDENCE = {Precondition.LIKELY_FIXED: 0.5, Precondition.LOWERS_EXCESS: 0.9}


class _HelpfulNodes(NamedTuple):
    """The likely nodes on which a move helps, the likeliest first."""

    names: list[str]
    chance: float  # of landing on one of them
    expected_gain: float


class Predicted(Landing):
    """Judges a move by the nodes that the scheduler is likely to pick."""

    needs_hold = True
    side_by_side = False  # each landing changes the scheduler's scores for the next

    def place(self, layout: Layout, violation: Violation) -> Placement | None:
        view, pod = self.view, violation.pod
        if not needs_a_node(pod):
            return None if violation.precondition is Precondition.LOWERS_EXCESS else Placement(layout.leave(pod))
        if preemption_by(view, layout, pod):
            return None
        forecast = replacement_forecast(view, layout, pod)
        if forecast.may_not_start:
            return Placement(layout.leave(pod)) if self._has_nothing_to_lose(layout, violation) else None
        if not self.matters(violation):
            return _placement(forecast, forecast.likeliest)
        if self._unschedulable_sibling(pod):
            return None
        if not (others := other_nodes(view, self.strategy.rule, pod, forecast)):
            return _placement(forecast, None) if self.strategy.may_leave_pending(view, pod, forecast) else None
        if violation.precondition not in CONFIDENCE:
            return _placement(forecast, forecast.likeliest, others)
        helpful = self._helpful_nodes(layout, violation, forecast)
        if round(helpful.chance, 6) < CONFIDENCE[violation.precondition]:
            return None
        return _placement(forecast, helpful.names[0], helpful.names[:NODES_NAMED], round(helpful.expected_gain, 2))

    def _has_nothing_to_lose(self, layout: Layout, violation: Violation) -> bool:
        """Whether it is to be cleaned up from a node on which it cannot run anyway."""
        pod, cluster = violation.pod, layout.cluster
        if pod.ready or self.matters(violation) or pod.node not in cluster.nodes:
            return False
        return bool(NodeFilters.of(layout, pod).start_failure(cluster, cluster.nodes[pod.node]))

    def _helpful_nodes(self, layout: Layout, violation: Violation, forecast: Forecast) -> _HelpfulNodes:
        pod, landings = violation.pod, forecast.landings()
        nodes, strategies = [node for node, _ in landings], self.strategy.all_strategies
        keys = landing_keys(self.view, strategies, self.goal.with_pending(layout, pod), pod, forecast, nodes)
        if self.strategy.empties_nodes and (targets := self._targets(layout, pod)).minds_other_pods:
            keys = zip(keys, map(targets.lost_wish, nodes), strict=True)
        gains, names, total_chance, expected_gain = dict[Hashable, int | str](), [], 0.0, 0.0
        for (node, chance), key in zip(landings, keys, strict=True):
            if (gain := gains.get(key)) is None:
                refusal = self._own_refusal(layout, pod, node)
                gain = gains[key] = refusal or self.goal.gain(layout, violation, forecast, node)
            if isinstance(gain, int):
                names.append(node.name)
                total_chance += chance
                expected_gain += chance * gain
        return _HelpfulNodes(names, total_chance, expected_gain)

    def _own_refusal(self, layout: Layout, pod: Pod, node: Node) -> str | None:
        """Packing takes away the nodes that the scheduler would prefer, so it must keep the pod's wishes itself."""
        return self._targets(layout, pod).lost_wish(node) if self.strategy.empties_nodes else None


def _placement(forecast: Forecast, target: str | None, room: Sequence[str] = (), gain: float = 0) -> Placement:
    return Placement(forecast.landed_on(target), target, tuple(room), gain)
