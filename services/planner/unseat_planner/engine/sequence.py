"""Makes the plans of all scopes agree with each other.

Each scope is planned as if no other scope moved a pod. That is enough live, where everything is planned again after
each move. Listed together, two plans may claim the same room, or one may fill a node that the other empties. So the
moves are placed here one after another, in the evictor's order, each on the cluster as the earlier ones leave it.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from msgspec.structs import replace

from unseat.cluster.workloads import needs_a_node, successor
from unseat.protocol.messages import Cause, Decision, Finding, Plan
from unseat.protocol.reasons import Reason, rank_of
from unseat.scheduling.filters import Filters
from unseat.scheduling.layout import Layout
from unseat_planner.engine.engine import Engine
from unseat_planner.placement.choice import landing_for
from unseat_planner.placement.gain import Goal
from unseat_planner.placement.landing import Placement
from unseat_planner.placement.steered import Steered
from unseat_planner.solvers.base import QUEUED
from unseat_planner.strategies.base import Precondition, Strategy, Violation
from unseat_planner.strategies.make_room import MakeRoom
from unseat_planner.strategies.packing import PackingStrategy
from unseat_planner.strategies.utilization import UtilizationStrategy
from unseat_planner.view.effort import ONE_OFF
from unseat_planner.view.forecasts import layout_with_pending
from unseat_planner.view.view import View

MOST_MOVES = 1000  # each costs more than the one before; the moves after these get no target


class _Group(NamedTuple):
    """Moves that are placed together or not at all. Most groups are a single move."""

    cause: Cause
    findings: list[Finding]


class _Placed(NamedTuple):
    layout: Layout
    targets: dict[str, tuple[str | None, bool]]  # by UID: the node, and whether the pod is steered there


class MoveSequence:
    """The moves that `unseat plan` lists, placed one after another."""

    def __init__(self, engine: Engine, now: float, decisions: Iterable[Decision]) -> None:
        policy, cluster = engine.policy, engine.cluster
        self.decisions = {each.uid: each for each in decisions}
        self.placed_pending: dict[str, str] = {}
        self._view, self._cluster = View(policy, cluster, {}, {}, now, effort=ONE_OFF), cluster
        self._strategies = {(each.rule.profile, each.rule.strategy): each for each in engine.strategies}
        self._scopes: dict[Strategy[Any], dict[Cause, Hashable]] = {}
        self._moved: set[str] = set()
        self._emptied: set[str] = set()

    def place_all(self, plans: Collection[Plan], served: Sequence[tuple[Cause, str]]) -> None:
        """Corrects the targets in `decisions`. A move that the earlier ones make useless waits, without a target.

        `served` has the cause and the pod's UID of each intent, in the order in which the evictor serves them.
        """
        groups = self._groups(plans, {intent: turn for turn, intent in enumerate(served)})
        layout = layout_with_pending(self._view) if groups else self._view.layout
        for group in groups:
            group = group._replace(findings=[each for each in group.findings if each.uid not in self._moved])
            if not group.findings or len(self._moved) >= MOST_MOVES:
                continue
            strategy = self._strategy(group)
            makes_room = isinstance(strategy, MakeRoom) or any(each.after for each in group.findings)
            place = self._make_room if makes_room else self._place
            if placed := place(layout, group):
                layout = placed.layout
                self._moved.update(placed.targets)
                if strategy.empties_nodes:
                    self._emptied.add(group.findings[0].group_node)
                for uid, (target, steered) in placed.targets.items():
                    self.decisions[uid] = replace(self.decisions[uid], target=target, steered=steered)
            else:
                self._postpone(group)
        for uid, decision in self.decisions.items():
            if decision.target and uid not in self._moved and needs_a_node(self._cluster.pods[uid]):
                self.decisions[uid] = replace(decision, target=None, steered=False)

    def _groups(self, plans: Collection[Plan], turns: dict[tuple[Cause, str], int]) -> list[_Group]:
        """The moves that the decisions show. Those that can be made now are first, and those outside a window last."""
        found: defaultdict[tuple[Cause, Hashable], list[Finding]] = defaultdict(list)
        for plan in sorted(plans, key=lambda plan: plan.cause):
            for each in plan.findings:
                if (each.target or each.verdict == "evict") and needs_a_node(self._cluster.pods[each.uid]):
                    found[plan.cause, (each.group_node, each.pending_uid) if each.atomic else each.uid].append(each)

        def order(group: _Group) -> tuple[float, ...]:
            first, waits = group.findings[0], all(each.verdict == "wait" for each in self._shown(group))
            closed = any(each.reason == Reason.WINDOW for each in self._shown(group))
            turn = turns.get((group.cause, first.uid), math.inf)
            return waits, closed, rank_of(first.reason, first.soft_spread), turn

        def moves(group: _Group) -> bool:
            spared = any(self.decisions[each.uid].verdict == "spare" for each in group.findings)
            return not spared and any(each.target or each.verdict == "evict" for each in self._shown(group))

        return sorted(filter(moves, (_Group(cause, each) for (cause, _), each in found.items())), key=order)

    def _strategy(self, group: _Group) -> Strategy[Any]:
        return self._strategies[group.cause.profile, group.cause.strategy]

    def _shown(self, group: _Group) -> list[Decision]:
        """The decisions about the group's pods, except where another strategy got further with a pod."""
        decisions = (self.decisions[each.uid] for each in group.findings)
        strategy = group.cause.profile, group.cause.strategy
        return [each for each in decisions if (each.profile, each.strategy) == strategy]

    def _postpone(self, group: _Group) -> None:
        details = {each.uid: each.detail for each in group.findings}
        for each in self._shown(group):
            if each.verdict == "evict":
                detail = f"{details[each.uid]}, but {QUEUED.detail}"
                self.decisions[each.uid] = replace(each, verdict="wait", reason=Reason.QUEUED, detail=detail)

    def _place(self, layout: Layout, group: _Group) -> _Placed | None:
        view, first, strategy = self._view, group.findings[0], self._strategy(group)
        if strategy not in self._scopes:
            self._scopes[strategy] = {strategy.cause(each): each for each in strategy.all_scopes(self._cluster)}
        scope, held = self._scopes[strategy][group.cause], set(self._emptied)
        if isinstance(strategy, UtilizationStrategy | PackingStrategy):
            found: Iterable[Violation] = strategy.violations_on(view, layout, first.node)
            held.update(each.node for each in group.findings if not each.steer)
        elif strategy.predictive:
            found = strategy.violations(view, layout, scope)
        else:  # the pod has to go wherever the others do
            found = view.layout.remember(group.cause, lambda: list(strategy.violations(view, view.layout, scope)))
        violations = {each.pod.uid: each for each in found}
        layout = layout.holding(self._cluster.held | held if view.policy.settings.hold_nodes else self._cluster.held)
        goal, targets = Goal(view, strategy, scope), dict[str, tuple[str | None, bool]]()
        for finding in group.findings:
            violation = violations.get(finding.uid)
            if not (violation and (placement := self._placement(goal, layout, violation, finding))):
                return None
            layout = placement.layout.leave(violation.pod, at_once=True) if finding.atomic else placement.layout
            targets[finding.uid] = placement.target, placement.steer
        return _Placed(layout, targets)

    def _placement(self, goal: Goal, layout: Layout, violation: Violation, finding: Finding) -> Placement | None:
        """A chosen target is kept if it still does. A predicted one is predicted again."""
        pod, target = violation.pod, finding.target
        if finding.steer and target and target not in self._emptied:
            # The moves of an atomic group help only together.
            judged = replace(violation, precondition=Precondition.NONE) if finding.atomic else violation
            if kept := Steered(goal).place_on(layout, judged, [target]):
                return kept
        placement = landing_for(goal, violation).place(layout, violation)
        if placement and placement.target in self._emptied:
            # Whether it lands there depends on how soon an autoscaler removes the node.
            return None if goal.strategy.predictive else Placement(layout.leave(pod))
        return placement

    def _make_room(self, layout: Layout, group: _Group) -> _Placed | None:
        """These moves depend on each other, so they are only checked, and not placed anew."""
        cluster, first = self._cluster, group.findings[0]
        arrivals = [successor(cluster, cluster.pods[each.uid], each.target) for each in group.findings if each.target]
        pending = (
            {first.pending_uid: first.group_node}
            if first.pending_uid and first.pending_uid not in self.placed_pending
            else {}
        )
        arrivals += [replace(cluster.pods[uid], node=node) for uid, node in pending.items()]
        layout = layout.without(each.uid for each in group.findings)
        # Which of the other Pending pods gets what room is for this strategy to decide.
        certain = tuple(pod for pod in layout.booked if pod.uid not in cluster.pods or pod.uid in self.placed_pending)
        room = Layout(cluster, layout.leaving, layout.gone, certain).vacated()
        for pod in arrivals:
            if Filters(room, pod).booking_refusal(cluster.nodes[pod.node]) or pod.node in self._emptied:
                return None
            layout, room = layout.book(pod), room.book(pod)
        self.placed_pending |= pending
        return _Placed(layout, {each.uid: (each.target, each.steer) for each in group.findings})
