"""Whether evicting one pod is worth it, given where its replacement would land."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from msgspec.structs import replace

from unseat.cluster.workloads import needs_a_node
from unseat.model import Node, Pod
from unseat.reasons import Rank, Reason, Refusal
from unseat.scheduling.fit import is_welcoming
from unseat.scheduling.forecast import Forecast
from unseat.scheduling.layout import Layout
from unseat_planner.solvers.base import Group, Step
from unseat_planner.strategies.base import Precondition, Strategy, Violation
from unseat_planner.view.view import NODES_NAMED, View

_CONFIDENCE = {Precondition.LIKELY_FIXED: 0.5, Precondition.LOWERS_EXCESS: 0.9}
_RANK_NAMES = {
    Rank.MUST_LEAVE: "must leave",
    Rank.MUST_RUN: "must run",
    Rank.HARD_SPREAD: "hard spread",
    Rank.WORKLOAD_WISH: "wishes of the workload",
    Rank.CLUSTER_WISH: "wishes of the cluster",
}
_SINGULAR = {"are": "is", "do": "does", "have": "has", "lack": "lacks"}


@dataclass(frozen=True, slots=True)
class Placement:
    """Where an evicted pod's replacement is expected to land."""

    layout: Layout  # after the move
    target: str | None = None
    room: tuple[str, ...] = ()  # a few nodes that would do
    gain: float = 0  # the excess it is expected to remove, over all strategies


@dataclass(frozen=True)
class PlacementEvaluator:
    """Checks a violation's precondition against the forecast for the pod's replacement."""

    view: View
    strategy: Strategy[Any]
    scope: Hashable
    pending: Pod | None = None  # the Pending pod that the eviction makes room for

    def needs_forecast(self, violation: Violation) -> bool:
        """Whether the verdict depends on where the replacement lands."""
        wants_room = violation.precondition is not Precondition.NONE or self.strategy.rule.evictor.node_fit
        return violation.precondition is Precondition.LOWERS_EXCESS or (wants_room and needs_a_node(violation.pod))

    def evaluate(self, layout: Layout, violation: Violation) -> Placement | None:
        """The expected placement, or None if the eviction is not worth making."""
        pod = violation.pod
        if not needs_a_node(pod):
            return None if violation.precondition is Precondition.LOWERS_EXCESS else Placement(layout.leave(pod))
        forecast = self.view.forecast(layout, pod)
        if not self.needs_forecast(violation):
            return _placement(forecast, forecast.likeliest)
        if self._unschedulable_sibling(pod):
            return None
        if not (others := self.view.other_nodes(self.strategy.rule, pod, forecast)):
            return _placement(forecast, None) if self.strategy.may_leave_pending(self.view, pod, forecast) else None
        if violation.precondition not in _CONFIDENCE:
            return _placement(forecast, forecast.likeliest, others)
        outcomes = [
            (node, chance, self._gain(layout, violation, forecast, node)) for node, chance in forecast.landings()
        ]
        helpful = [(node.name, chance, gain) for node, chance, gain in outcomes if isinstance(gain, int)]
        if round(sum(chance for _, chance, _ in helpful), 6) < _CONFIDENCE[violation.precondition]:
            return None
        names = [name for name, _, _ in helpful[:NODES_NAMED]]
        return _placement(forecast, names[0], names, round(sum(chance * gain for _, chance, gain in helpful), 2))

    def single_move(self, violation: Violation, placement: Placement | None, settles_at: float) -> Group:
        """A group of one eviction. The evictor may skip earlier groups, so it is queued unless it also helps alone."""
        step = Step(violation, placement.target if placement else None)
        if not (placement and self.needs_forecast(violation) and self.view.has_reached(settles_at)):
            return Group((step,), settles_at)
        alone = self.evaluate(self.view.layout_with_pending().holding(placement.layout.held_nodes), violation)
        return Group((step._replace(room=alone.room if alone else ()),), settles_at, queued=not alone)

    def _gain(self, layout: Layout, violation: Violation, forecast: Forecast, node: Node) -> int | str:
        """How much excess a landing on this node removes, or else why it does not help, as the end of "3 nodes ..."."""
        view, pod = self.view, violation.pod
        if node.name == pod.node:
            return "are where it runs now"
        if not is_welcoming(node):
            return "are not ready, or marked for scale-down"
        if refusal := self.strategy.reject_target(view, layout, pod, node):
            return refusal
        if self.pending:
            layout = layout.remember(
                ("with pending", self.pending.uid, pod.node), partial(layout.book, replace(self.pending, node=pod.node))
            )
        if self.strategy.excess_change(view, layout, pod, forecast, node, self.scope).get(violation.rank, 0) >= 0:
            return "would be no better"
        changes = [
            (rank, strategy.rule.strategy, change)
            for strategy in self.strategy.all_strategies
            for rank, change in strategy.excess_change(view, layout, pod, forecast, node).items()
        ]
        # A move may raise only a lower rank's excess, so no two strategies can undo each other for ever.
        if worsened := [(rank, name) for rank, name, change in changes if change > 0 and rank <= violation.rank]:
            rank, name = min(worsened)
            return f"would upset {name} (rank {rank}: {_RANK_NAMES[rank]})"
        return -sum(change for _, _, change in changes)

    def _unschedulable_sibling(self, pod: Pod) -> Pod | None:
        """A pod just like the replacement that the scheduler could not place. That outweighs our forecast."""
        stuck = (
            other
            for other in self.view.cluster.on_node[""]
            if (other.owner_uid, other.template, other.claims) == (pod.owner_uid, pod.template, pod.claims)
            and other.unschedulable
        )
        return min(stuck, key=lambda other: other.name, default=None)

    def explain(self, layout: Layout, violation: Violation) -> Refusal:
        """Why `evaluate` found no placement, with nodes counted by reason as in a FailedScheduling event."""
        pod = violation.pod
        if not needs_a_node(pod):
            return Refusal(Reason.NO_GAIN, "it would not be replaced on another node")
        forecast = self.view.forecast(layout, pod)
        others = self.view.other_nodes(self.strategy.rule, pod, forecast)
        if others and (sibling := self._unschedulable_sibling(pod)):
            return Refusal(Reason.NO_ROOM, f"the scheduler has found no node for its sibling {sibling.name}")
        tally, helpful = Counter(forecast.refusals), 0
        for site in forecast.sites:
            if not others and site.welcoming and site.node.name != pod.node:
                outcome: int | str = "are outside DefaultEvictor's nodeSelector"
            else:
                outcome = self._gain(layout, violation, forecast, site.node)
            if isinstance(outcome, int):
                helpful += len(site.names)
            else:
                tally[outcome] += len(site.names)
        counted = ", ".join(_count(times, what) for what, times in sorted(tally.items(), key=lambda e: (-e[1], e[0])))
        head = f"{helpful} of {len(self.view.cluster.nodes)} nodes help{'s' if helpful == 1 else ''}"
        if helpful:
            head += ", and the scheduler is too likely to pick another"
        return Refusal(Reason.NO_GAIN if others else Reason.NO_ROOM, f"{head}: {counted}" if counted else head)


def _placement(forecast: Forecast, target: str | None, room: Sequence[str] = (), gain: float = 0) -> Placement:
    return Placement(forecast.landed_on(target), target, tuple(room), gain)


def _count(times: int, predicate: str) -> str:
    verb, _, rest = predicate.partition(" ")
    return f"{times} {_SINGULAR.get(verb, verb) if times == 1 else verb} {rest}"
