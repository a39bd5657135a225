"""Whether evicting one pod is worth it, given where its replacement would land."""

from collections import Counter
from collections.abc import Container, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import islice
from typing import Any

from msgspec.structs import replace

from unseat.cluster.workloads import needs_a_node
from unseat.model import Node, Pod
from unseat.reasons import Rank, Reason, Refusal
from unseat.scheduling.fit import accepts_pods
from unseat.scheduling.forecast import Arrival, Forecast
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import by_room, rooms
from unseat_planner.solvers.base import Group, Step
from unseat_planner.solvers.scarcity import is_crowded, is_drain_tight
from unseat_planner.solvers.targets import Targets
from unseat_planner.strategies.base import Precondition, Strategy, Violation
from unseat_planner.strategies.landings import landing_keys
from unseat_planner.view.view import NODES_NAMED, View

_CONFIDENCE = {Precondition.LIKELY_FIXED: 0.5, Precondition.LOWERS_EXCESS: 0.9}
_RANK_NAMES = {
    Rank.MUST_LEAVE: "must leave",
    Rank.MUST_RUN: "must run",
    Rank.HARD_SPREAD: "hard spread",
    Rank.WORKLOAD_WISH: "wishes of the workload",
    Rank.CLUSTER_WISH: "wishes of the cluster",
}
_TARGETS_TRIED, _TARGETS_COMPARED = 48, 6
_SINGULAR = {"are": "is", "do": "does", "have": "has", "lack": "lacks", "suit": "suits"}


@dataclass(frozen=True, slots=True)
class Placement:
    """Where an evicted pod's replacement is expected to land."""

    layout: Layout  # after the move
    target: str | None = None
    room: tuple[str, ...] = ()  # a few nodes that would do
    gain: float = 0  # the excess it is expected to remove, over all strategies
    steer: bool = False  # `target` is chosen


@dataclass(frozen=True)
class PlacementEvaluator:
    """Checks a violation's precondition for a target that it chooses, or else against the scheduler's forecast."""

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
        if self.may_steer(violation) and not self._unschedulable_sibling(pod):
            steered = self._steer(layout, violation)
            # Otherwise the scheduler may still do well by itself, as it can wait for the old pod to go.
            if steered or violation.rank is Rank.CLUSTER_WISH:
                return steered
        if self.view.preemption(layout, pod):
            return None
        forecast = self.view.forecast(layout, pod)
        if not self.needs_forecast(violation):
            return _placement(forecast, forecast.likeliest)
        if self._unschedulable_sibling(pod):
            return None
        if not (others := self.view.other_nodes(self.strategy.rule, pod, forecast)):
            return _placement(forecast, None) if self.strategy.may_leave_pending(self.view, pod, forecast) else None
        if violation.precondition not in _CONFIDENCE:
            return _placement(forecast, forecast.likeliest, others)
        helpful = self._helpful_landings(layout, violation, forecast)
        if round(sum(chance for _, chance, _ in helpful), 6) < _CONFIDENCE[violation.precondition]:
            return None
        names = [name for name, _, _ in helpful[:NODES_NAMED]]
        return _placement(forecast, names[0], names, round(sum(chance * gain for _, chance, gain in helpful), 2))

    def _helpful_landings(
        self, layout: Layout, violation: Violation, forecast: Forecast
    ) -> list[tuple[str, float, int]]:
        """Each likely node on which the move helps, with its chance and the gain."""
        landings, gains, helpful = forecast.landings(), dict[Hashable, int | str](), []
        nodes, strategies = [node for node, _ in landings], self.strategy.all_strategies
        keys = landing_keys(
            self.view, strategies, self._with_pending(layout, violation.pod), violation.pod, forecast, nodes
        )
        for (node, chance), key in zip(landings, keys, strict=True):
            if (gain := gains.get(key)) is None:
                gain = gains[key] = self._gain(layout, violation, forecast, node)
            if isinstance(gain, int):
                helpful.append((node.name, chance, gain))
        return helpful

    def _with_pending(self, layout: Layout, victim: Pod) -> Layout:
        """With the Pending pod, if there is one, on the victim's node."""
        if not self.pending:
            return layout
        book = partial(layout.book, replace(self.pending, node=victim.node))
        return layout.remember(("with pending", self.pending.uid, victim.node), book)

    def may_steer(self, violation: Violation) -> bool:
        """Whether a target may be chosen for the pod. Housekeeping does not care where pods land."""
        return violation.rank is not Rank.HOUSEKEEPING and self.view.can_steer(violation.pod)

    def _steer(self, layout: Layout, violation: Violation) -> Placement | None:
        """The placement on the best target. None if there is none, or if the scheduler's choice is as good."""
        view, pod = self.view, violation.pod
        must_leave = violation.precondition not in _CONFIDENCE and not self.pending
        tight = violation.rank is Rank.MUST_LEAVE and is_drain_tight(view, pod)
        if must_leave and not (tight or self.other_strategies):
            return None
        view.forecasts += 1
        targets = Targets(view, layout, pod)
        best_fit = tight or bool(self.pending) or self.strategy.empties_nodes or is_crowded(view)
        candidates = self._candidates(layout, pod, targets, best_fit)
        if not must_leave:
            return self.choose(layout, violation, targets, candidates)

        def harm(node: Node) -> list[int]:
            changes = self._changes(layout, pod, targets, node, self.other_strategies)
            return [sum(change for of, _, change in changes if of == rank) for rank in Rank]

        best = min(islice(candidates, None if self.other_strategies else 1), key=harm, default=None)
        if best and (tight or any(harm(node) > harm(best) for node, _ in view.forecast(layout, pod).landings()[:8])):
            return Placement(targets.booked_on(best.name), best.name, (best.name,), steer=True)
        return None

    def _candidates(self, layout: Layout, pod: Pod, targets: Targets, best_fit: bool) -> Iterator[Node]:
        """The first allowed targets in the order of their room, and then one of every other kind of node."""
        view, wanted = self.view, self.strategy.target_nodes(self.view)
        names = by_room(layout, rooms(view.cluster), targets.pod.template.demand, best_fit)
        names = _last(names, self.strategy.poor_targets(view, layout, pod))
        nodes = self.allowed(layout, pod, targets, names if wanted is None else filter(wanted.__contains__, names))
        yield from islice(nodes, _TARGETS_TRIED)
        for site in targets.sites if next(nodes, None) else ():
            yield from islice(self.allowed(layout, pod, targets, site.names), 1)

    def allowed(self, layout: Layout, pod: Pod, targets: Targets, names: Iterable[str]) -> Iterator[Node]:
        """Those of the nodes that the pod, the strategy and DefaultEvictor all accept as a target."""
        view, evictor = self.view, self.strategy.rule.evictor
        for node in map(view.cluster.nodes.__getitem__, names):
            selected = not evictor.node_fit or evictor.node_selector.matches(node.labels)
            if selected and not (targets.refusal(node) or self.strategy.reject_target(view, layout, pod, node)):
                yield node

    def choose(self, layout: Layout, violation: Violation, targets: Targets, nodes: Iterable[Node]) -> Placement | None:
        """The first of the allowed nodes that helps, or one soon after it that helps other strategies too."""
        needs_gain = violation.precondition in _CONFIDENCE
        gains = ((self._gain(layout, violation, targets, node) if needs_gain else 0, node.name) for node in nodes)
        helpful = ((gain, name) for gain, name in gains if isinstance(gain, int))
        compared = _TARGETS_COMPARED if self.other_strategies and not self.strategy.empties_nodes else 1
        if not (best := max(islice(helpful, compared), key=lambda each: each[0], default=None)):
            return None
        gain, name = best
        return Placement(targets.booked_on(name), name, (name,), gain, steer=True)

    @cached_property
    def other_strategies(self) -> list[Strategy[Any]]:
        """The other strategies that care on which of its allowed nodes a pod lands."""
        return [each for each in self._in_force if each is not self.strategy and each.predictive]

    @cached_property
    def _in_force(self) -> list[Strategy[Any]]:
        """A profile whose windows are closed has no say, or none could pack by night what another spreads by day."""
        return [each for each in self.strategy.all_strategies if each is self.strategy or self.view.is_open(each.rule)]

    def single_move(self, violation: Violation, placement: Placement | None, settles_at: float) -> Group:
        """A group of one eviction. The evictor may skip earlier groups, so it is queued unless it also helps alone."""
        step = Step(violation, placement.target, steer=placement.steer) if placement else Step(violation)
        if not (
            placement and (placement.steer or self.needs_forecast(violation)) and self.view.has_reached(settles_at)
        ):
            return Group((step,), settles_at)
        start = self.view.layout_with_pending().holding(placement.layout.held_nodes)
        if placement.steer:
            is_first = len(placement.layout.booked) == len(start.booked) + 1
            helps = is_first or self.helps_on(start, violation, placement.room[0])
            return Group((step._replace(room=placement.room),), settles_at, queued=not helps)
        alone = self.evaluate(start, violation)
        if alone and alone.steer:
            step = Step(violation, alone.target, steer=True)
        return Group((step._replace(room=alone.room if alone else ()),), settles_at, queued=not alone)

    def helps_on(self, layout: Layout, violation: Violation, node: str) -> bool:
        """Whether the node is an allowed target on which the move is worth making."""
        targets = Targets(self.view, layout, violation.pod)
        return bool(self.choose(layout, violation, targets, self.allowed(layout, violation.pod, targets, [node])))

    def _changes(
        self, layout: Layout, pod: Pod, arrival: Arrival, node: Node, strategies: Iterable[Strategy[Any]]
    ) -> list[tuple[Rank, str, int]]:
        """What a landing on the node does to the excess of each strategy, by rank."""
        return [
            (rank, strategy.rule.strategy, change)
            for strategy in strategies
            for rank, change in strategy.excess_change(self.view, layout, pod, arrival, node).items()
        ]

    def _gain(self, layout: Layout, violation: Violation, forecast: Arrival, node: Node) -> int | str:
        """How much excess a landing on this node removes, or else why it does not help, as the end of "3 nodes ..."."""
        view, pod = self.view, violation.pod
        if node.name == pod.node:
            return "are where it runs now"
        if not accepts_pods(node):
            return "are not ready, or marked for scale-down"
        if refusal := self.strategy.reject_target(view, layout, pod, node):
            return refusal
        layout = self._with_pending(layout, pod)
        if self.strategy.excess_change(view, layout, pod, forecast, node, self.scope).get(violation.rank, 0) >= 0:
            return "would be no better"
        # Emptying a whole node is a gain, whatever each of its moves does to that strategy's own excess.
        skipped = self.strategy if self.strategy.empties_nodes and forecast.steered else None
        changes = self._changes(layout, pod, forecast, node, (e for e in self._in_force if e is not skipped))
        # A move may raise only a lower rank's excess, so no two strategies can undo each other for ever.
        if worsened := [(rank, name) for rank, name, change in changes if change > 0 and rank <= violation.rank]:
            rank, name = min(worsened)
            return f"would make things worse for {name} (rank {rank}: {_RANK_NAMES[rank]})"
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
        lacks_room = not others and self.needs_forecast(violation)  # that is reason enough, and says more
        if not lacks_room and (preemption := self.view.preemption(layout, pod)):
            return preemption
        if others and (sibling := self._unschedulable_sibling(pod)):
            return Refusal(Reason.NO_ROOM, f"the scheduler has found no node for its sibling {sibling.name}")
        tally, helpful = Counter(forecast.refusals), 0
        steered = self.may_steer(violation)
        targets = Targets(self.view, layout, pod) if others and self.view.is_steerable(pod) else None
        has_target = False
        for site in forecast.sites:
            if not others and site.accepting and site.node.name != pod.node:
                outcome: int | str = "are outside DefaultEvictor's nodeSelector"
            else:
                outcome = self._gain(layout, violation, forecast, site.node)
            if isinstance(outcome, int) and targets and (steered or not has_target):
                refusal = targets.refusal(site.node)
                has_target, outcome = not refusal, refusal if refusal and steered else outcome
            if isinstance(outcome, int):
                helpful += len(site.names)
            else:
                tally[outcome] += len(site.names)
        counted = ", ".join(_count(times, what) for what, times in sorted(tally.items(), key=lambda e: (-e[1], e[0])))
        head = "no node would be a better place for it" if others else "no other node would take its replacement"
        if helpful:
            head = f"only {helpful} of {len(self.view.cluster.nodes)} nodes would be a better place for it"
            head += ", and the scheduler might pick another"
        detail = f"{head}{'; of the rest,' if helpful else ':'} {counted}" if counted else head
        settings = self.view.policy.settings
        if has_target and not settings.steering and replace(settings, steering=True).steers(pod.namespace):
            detail += "; steering would allow the move"
        return Refusal(Reason.NO_GAIN if others else Reason.NO_ROOM, detail)


def _last(names: Iterable[str], late: Container[str]) -> Iterator[str]:
    """The names in their order, but with the `late` ones at the end."""
    postponed = []
    for name in names:
        if name in late:
            postponed.append(name)
        else:
            yield name
    yield from postponed


def _placement(forecast: Forecast, target: str | None, room: Sequence[str] = (), gain: float = 0) -> Placement:
    return Placement(forecast.landed_on(target), target, tuple(room), gain)


def _count(times: int, predicate: str) -> str:
    verb, _, rest = predicate.partition(" ")
    return f"{times} {_SINGULAR.get(verb, verb) if times == 1 else verb} {rest}"
