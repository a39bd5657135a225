"""The landing on a node that unseat chooses. A move is made if one allowed target helps."""

from collections.abc import Container, Iterable, Iterator
from functools import partial
from itertools import filterfalse, islice

from unseat.model import Node, Pod
from unseat.protocol.reasons import Rank
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import by_room, rooms
from unseat_planner.placement.landing import Landing, Placement
from unseat_planner.placement.predicted import CONFIDENCE, Predicted
from unseat_planner.placement.scarcity import is_crowded, is_drain_tight
from unseat_planner.placement.targets import Targets
from unseat_planner.strategies.base import Violation
from unseat_planner.view.effort import FORECAST_WORK
from unseat_planner.view.forecasts import NODES_NAMED, replacement_forecast

_TARGETS_TRIED = 48  # trying so many costs about as much as the forecast that finds every other kind of node
_TARGETS_COMPARED = 6  # for other strategies' sake; more would stray from the order of room


class Steered(Landing):
    """Chooses a target. Where none is needed or found, it may leave the pod to the scheduler."""

    needs_hold = False
    side_by_side = True  # each target's room is reserved

    def place(self, layout: Layout, violation: Violation) -> Placement | None:
        if not (violation.rank is Rank.HOUSEKEEPING or self._unschedulable_sibling(violation.pod)):
            needs_gain = violation.precondition in CONFIDENCE or self.goal.pending
            placement = self._best_target(layout, violation) if needs_gain else self._safer_target(layout, violation)
            if placement or violation.rank is Rank.CLUSTER_WISH:
                return placement
        # The scheduler may still do well by itself, as it can wait for the old pod to go.
        placement = Predicted(self.goal).place(layout, violation)
        if placement is None and replacement_forecast(self.view, layout, violation.pod).may_not_start:
            return self._best_target(layout, violation)
        return placement

    def place_on(self, layout: Layout, violation: Violation, names: Iterable[str]) -> Placement | None:
        """The placement on the first of these nodes that is an allowed target and helps."""
        targets = Targets(self.view, layout, violation.pod)
        if violation.precondition in CONFIDENCE and self.goal.other_strategies:
            names = filterfalse(partial(self.goal.meets_the_same_objection, layout, violation, targets), names)
        return self._choose(layout, violation, targets, self._allowed(layout, violation.pod, targets, names))

    def _best_target(self, layout: Layout, violation: Violation) -> Placement | None:
        pod = violation.pod
        tight = violation.rank is Rank.MUST_LEAVE and is_drain_tight(self.view, pod)
        targets = Targets(self.view, layout, pod)
        return self._choose(layout, violation, targets, self._candidates(layout, pod, targets, tight))

    def _safer_target(self, layout: Layout, violation: Violation) -> Placement | None:
        """For a pod that only has to leave: a target if room is tight, or if the scheduler's choice may do harm."""
        view, pod, others = self.view, violation.pod, self.goal.other_strategies
        tight = violation.rank is Rank.MUST_LEAVE and is_drain_tight(view, pod)
        if not (tight or others):
            return None
        targets = Targets(view, layout, pod)

        def harm(node: Node) -> list[int]:
            changes = self.goal.changes(layout, pod, targets, node, others)
            return [sum(change for of, _, change in changes if of == rank) for rank in Rank]

        candidates = self._candidates(layout, pod, targets, tight)
        best = min(candidates, key=harm, default=None) if others else next(candidates, None)
        if best is None:
            return None
        if tight or any(
            harm(node) > harm(best) for node, _ in replacement_forecast(view, layout, pod).landings()[:NODES_NAMED]
        ):
            return Placement(targets.booked_on(best.name), best.name, (best.name,), steer=True)
        return None

    def _candidates(self, layout: Layout, pod: Pod, targets: Targets, tight: bool) -> Iterator[Node]:
        """The first allowed targets in the order of their room, and then one of every other kind of node."""
        view = self.view
        view.work += FORECAST_WORK
        best_fit = tight or bool(self.goal.pending) or self.strategy.empties_nodes or is_crowded(view)
        names = by_room(layout, rooms(view.cluster), targets.pod.template.demand, best_fit)
        names = self.strategy.likely_targets(view, layout, pod, names)
        late = self.strategy.poor_targets(view, layout, pod)
        nodes = self._allowed(layout, pod, targets, _last(names, late) if late else names)
        yield from islice(nodes, _TARGETS_TRIED)
        if next(nodes, None):
            for node_class in targets.classes:
                yield from islice(self._allowed(layout, pod, targets, node_class.names), 1)

    def _allowed(self, layout: Layout, pod: Pod, targets: Targets, names: Iterable[str]) -> Iterator[Node]:
        """Those of the nodes that the pod, the strategy and DefaultEvictor all accept as a target."""
        view, evictor = self.view, self.strategy.rule.evictor
        for node in map(view.cluster.nodes.__getitem__, names):
            selected = not evictor.node_fit or evictor.node_selector.matches(node.labels)
            if selected and not (targets.refusal(node) or self.strategy.reject_target(view, layout, pod, node)):
                yield node

    def _choose(
        self, layout: Layout, violation: Violation, targets: Targets, nodes: Iterable[Node]
    ) -> Placement | None:
        """The first of the allowed nodes that helps, or one soon after it that helps other strategies too."""
        goal, needs_gain = self.goal, violation.precondition in CONFIDENCE
        gains = ((goal.gain(layout, violation, targets, node) if needs_gain else 0, node.name) for node in nodes)
        helpful = ((gain, name) for gain, name in gains if isinstance(gain, int))
        compared = _TARGETS_COMPARED if goal.other_strategies and not self.strategy.empties_nodes else 1
        if not (best := max(islice(helpful, compared), key=lambda each: each[0], default=None)):
            return None
        gain, name = best
        return Placement(targets.booked_on(name), name, (name,), gain, steer=True)

    def _own_refusal(self, layout: Layout, pod: Pod, node: Node) -> str | None:
        return self._targets(layout, pod).refusal(node)


def _last(names: Iterable[str], late: Container[str]) -> Iterator[str]:
    """The names in their order, but with the `late` ones at the end."""
    postponed = []
    for name in names:
        if name in late:
            postponed.append(name)
        else:
            yield name
    yield from postponed
