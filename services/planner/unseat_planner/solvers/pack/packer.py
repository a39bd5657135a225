"""Plans the group that empties one node, the largest pod first.

Steered pods get their targets by best fit, and keep them once the group has begun.
"""

from collections.abc import Iterator, Sequence
from typing import Any

from unseat.base.wellknown import is_gpu
from unseat.cluster.workloads import replacement_demand, successor
from unseat.model import Demand
from unseat.model.pods import Pod
from unseat.protocol.reasons import Reason, Refusal
from unseat.scheduling.filters import Filters
from unseat.scheduling.layout import Layout
from unseat_planner.placement.choice import landing_for
from unseat_planner.placement.gain import Goal
from unseat_planner.placement.landing import Placement
from unseat_planner.placement.steered import Steered
from unseat_planner.solvers.atomic import blocked_by, in_group_order, move_all
from unseat_planner.solvers.balancing import balancing_refusal
from unseat_planner.solvers.base import Attempt, Group, Skipped, Step
from unseat_planner.solvers.pack.displacement import Displacer
from unseat_planner.solvers.pack.reserve import ReserveCheck
from unseat_planner.strategies.base import Violation
from unseat_planner.strategies.packing import PackingStrategy
from unseat_planner.victims.blockers import blocker
from unseat_planner.view.effort import FORECAST_WORK
from unseat_planner.view.forecasts import layout_with_pending
from unseat_planner.view.history import targets_of
from unseat_planner.view.protections import protection_of
from unseat_planner.view.view import View

_WORK_PER_POD = FORECAST_WORK // 4  # best fit looks at few nodes
_PASSING = (Reason.ROLLOUT, Reason.WORKLOAD_DRAINING, Reason.TERMINATING, Reason.SURGING)


class Packer:
    """Plans one node after another, each in the room that the earlier ones have left."""

    def __init__(self, goal: Goal, strategy: PackingStrategy[Any], side_by_side: bool) -> None:
        self._view = view = goal.view
        self._goal, self._strategy, self._side_by_side = goal, strategy, side_by_side
        self._steered = Steered(goal)
        self._start = self.layout = layout_with_pending(view)
        self._underused = strategy.cost_of_emptying(view).values.keys()
        self._violations: dict[str, list[Violation]] = {}
        self._allowed: set[str] = set()  # the nodes for which `refusal` found nothing
        self.stuck_victims: set[str] = set()  # each node that fails would try the same few again
        self.sources: set[str] = set()  # the nodes that are being emptied
        self.failed: dict[str, Skipped] = {}  # those that cannot go as long as the cluster stays as it is
        self.candidates: Sequence[str] = ()  # nodes that could go, of which the last take pods if no other node can
        # Underused nodes that stay, so that no pod moves twice. The scheduler scatters pods over too many for that.
        self.filled = targets_of(view, strategy.cause(goal.scope)) & self._underused if side_by_side else set()

    def violations(self, node: str) -> list[Violation]:
        """One for each pod that has yet to leave the node."""
        if node not in self._violations:
            found = self._strategy.violations_on(self._view, self._start, node)
            self._violations[node] = in_group_order(self._view, found)
        return self._violations[node]

    def refusal(self, node: str, begun: bool = False) -> Attempt | None:
        """The report on a node that may not be emptied, wherever its pods would go."""
        view, rule, violations = self._view, self._strategy.rule, self.violations(node)
        if refusal := self._strategy.node_refusal(view, view.cluster.nodes[node]) or _denial(view, node):
            return _about_node(violations, refusal)
        judge, waiting = protection_of if begun else balancing_refusal, None
        for each in violations:
            if refusal := judge(view, rule, each.pod):
                if is_lasting(refusal):
                    return blocked_by(each, refusal, len(violations))
                waiting = waiting or blocked_by(each, refusal, len(violations))
        if waiting:
            return waiting
        self._allowed.add(node)
        return None

    def minimum_refusal(self, node: str) -> Attempt | None:
        """The report on a node that its pool's minimum would keep, after the groups that are planned so far."""
        refusal = self._strategy.minimum_refusal(self._view, node, self._going)
        return _about_node(self.violations(node), refusal) if refusal else None

    @property
    def _going(self) -> set[str]:
        return self.sources | self._view.being_emptied

    def empty(self, node: str, begun: bool = False) -> Attempt:
        """The node's group, whose room is then reserved. If it cannot be emptied, it takes other nodes' pods."""
        view = self._view
        if not (violations := self.violations(node)):
            return Attempt()
        view.keep_timers([node])
        self.sources.add(node)
        attempt = self._attempt(node, violations, begun)
        if attempt.layout is None:
            self.sources.remove(node)
            if all(is_lasting(each.refusal) for each in attempt.skipped):
                self.filled.add(node)
                self.failed[node] = attempt.skipped[0]
            return attempt
        (group,), self.layout = attempt.groups, attempt.layout
        targets = {step.violation.pod.uid: step.target for step in group.steps if step.target}
        view.record.targets.update(targets)
        self.filled.update(name for name in targets.values() if name in self._underused)
        settles_at = max(view.balance_settles_at(), view.settles_at(node, view.policy.settings.balance_settle))
        return attempt._replace(groups=(group._replace(settles_at=settles_at),))

    def _attempt(self, node: str, violations: list[Violation], begun: bool) -> Attempt:
        if refused := (node not in self._allowed and self.refusal(node, begun)) or self.minimum_refusal(node):
            return refused
        view, reserve = self._view, None
        if view.policy.settings.reserve.is_set:
            reserve = ReserveCheck(view, view.cluster.nodes[node], self._going, self._strategy.kept_nodes(view))
            if refusal := reserve.by_sums():
                return _about_node(violations, refusal)
        if delay := self._strategy.node_delay(view, view.cluster.nodes[node]):
            return _about_node(violations, delay)
        steered = all(landing_for(self._goal, each).side_by_side for each in violations)
        attempt = self._steer(violations, begun) if steered else self._predict(violations)
        if not (reserve and attempt.layout) or begun:
            return attempt
        refusal = reserve.on_other_taints(attempt.layout) or reserve.by_placing(attempt.layout)
        return _about_node(violations, refusal) if refusal else attempt

    def _predict(self, violations: list[Violation]) -> Attempt:
        """For a node with a pod that is not steered. Its forecasts hold only if no other group goes first."""
        attempt = move_all(self._goal, self.layout, violations)
        if not attempt.groups:
            return attempt
        (group,) = attempt.groups
        if self.layout is not self._start:
            # The evictor may skip the earlier groups, unless they run side by side and have reserved their room.
            alone = () if self._side_by_side else move_all(self._goal, self._start, violations).groups
            return attempt._replace(groups=alone or (group._replace(queued=True),))
        steps = tuple(step._replace(queued=step.steer and place > 0) for place, step in enumerate(group.steps))
        lands_on_source = self._side_by_side and any(step.target in self.sources for step in steps)
        return attempt._replace(groups=(group._replace(steps=steps, queued=lands_on_source),))

    def _steer(self, violations: list[Violation], begun: bool) -> Attempt:
        view, layout, steps = self._view, self.layout, list[Step]()
        node, ready = view.cluster.nodes[violations[0].pod.node], self._ready(violations, begun)
        view.work += len(ready) * _WORK_PER_POD
        filled = set(self.filled)
        displacer = Displacer(self._goal, self._strategy, node, layout, self.sources, begun, self.stuck_victims)
        for violation in violations:
            pod = violation.pod
            earlier, is_ready = view.previous_targets.get(pod.uid) if begun else None, pod.uid in ready
            if is_ready and begun and (refusal := balancing_refusal(view, self._strategy.rule, pod)):
                return blocked_by(violation, refusal, len(violations))
            placement = self._keep(layout, violation, earlier) if earlier and not is_ready else None
            placement = placement or self._place(layout, violation, earlier, filled)
            if not placement and (room := displacer.make_room(layout, violation)):
                steps += [self._step(layout, *room.extra, is_ready=True)] if room.extra else []
                placement = room.placement
            if not placement:
                return blocked_by(violation, self._why_not(layout, violation), len(violations))
            steps.append(self._step(layout, violation, placement, is_ready))
            layout = placement.layout
            filled.update(self._underused & set(placement.room))
        return Attempt((Group(tuple(steps), atomic=True, node=node.name),), layout=layout)

    def _step(self, layout: Layout, violation: Violation, placement: Placement, is_ready: bool) -> Step:
        """It waits for the pods on its target whose room it takes."""
        (target,), pods = placement.room, self._view.cluster.pods
        after = tuple(sorted(uid for uid in placement.layout.gone - self._start.gone if pods[uid].node == target))
        queued = not (is_ready and self._helps_alone(layout, violation, target))
        return Step(violation, target, placement.room, steer=True, after=after, queued=queued)

    def _ready(self, violations: list[Violation], begun: bool) -> set[str]:
        """The UIDs of the pods that may go next. A new group needs all, so that the evictor checks them together."""
        view, pods = self._view, [each.pod for each in violations]
        if pods[0].uid in view.refused:
            return {pods[0].uid}
        if not begun:
            return {pod.uid for pod in pods}
        # The first is always among them, since the others may depend on it for their spread.
        return {pods[0].uid, next((pod.uid for pod in pods if not blocker(view, pod)), pods[0].uid)}

    def _keep(self, layout: Layout, violation: Violation, target: str) -> Placement | None:
        """The placement on the pod's earlier target, if that still has the room."""
        pod, node = violation.pod, self._view.cluster.nodes.get(target)
        filters = Filters.of_replacement(layout, pod)
        if node is None or node.cordoned or target in self.sources or filters.booking_refusal(node):
            return None
        replacement = successor(layout.cluster, pod, target)
        return Placement(layout.leave(pod).book(replacement), target, (target,), steer=True)

    def _place(self, layout: Layout, violation: Violation, earlier: str | None, filled: set[str]) -> Placement | None:
        def candidates() -> Iterator[str]:
            for name in self._receivers(layout, violation.pod, earlier, filled):
                self._view.work += 1  # so that a long search ends the evaluation in time
                if name not in self.sources:
                    yield name

        return self._steered.place_on(layout, violation, candidates())

    def _receivers(self, layout: Layout, pod: Pod, earlier: str | None, filled: set[str]) -> Iterator[str]:
        """The earlier target, then the nodes that stay from the fullest, then those that are least worth emptying."""
        view = self._view
        if earlier and earlier in view.cluster.nodes:
            yield earlier
        demand, gpu_nodes = replacement_demand(view.cluster, pod), []
        names = self._strategy.staying_by_room(view, layout, demand, filled)
        for name in self._strategy.in_filling_order(view, layout, pod, names):
            if _strands_gpus(layout, name, demand):
                gpu_nodes.append(name)
            else:
                yield name
        yield from reversed(gpu_nodes)  # the emptiest first
        costs = self._strategy.cost_of_emptying(view)
        yield from reversed(self.candidates) if self.candidates else (name for _, name in reversed(costs.ordered()))

    def _why_not(self, layout: Layout, violation: Violation) -> Refusal:
        others = self.sources - {violation.pod.node}
        return self._steered.why_not(layout.holding(layout.held_nodes | others), violation)

    def _helps_alone(self, layout: Layout, violation: Violation, target: str) -> bool:
        """Whether the move is allowed before those planned ahead of it. They only take room, unless topology counts."""
        template = violation.pod.template
        ahead = layout.booked[len(self._start.booked) :]
        sibling_ahead = any(each.owner_uid == violation.pod.owner_uid for each in ahead)
        topology_counts = sibling_ahead or template.terms or template.spread or self._goal.other_strategies
        if layout is self._start or not topology_counts:
            return True
        return bool(self._steered.place_on(self._start, violation, [target]))


def is_lasting(refusal: Refusal) -> bool:
    """Whether it is likely to hold still in some minutes."""
    return not (refusal.reason.ends or refusal.reason in _PASSING)


def _about_node(violations: list[Violation], refusal: Refusal) -> Attempt:
    """Reports on one pod what is so for its whole node."""
    return blocked_by(min(violations, key=lambda each: each.pod.path), refusal, size=1)


def _denial(view: View, node: str) -> Refusal | None:
    """A denied pod counts as gone but may well stay, and then its neighbours would be evicted in vain."""
    if view.denied and (denied := [pod.path for pod in view.cluster.on_node[node] if pod.uid in view.denied]):
        return Refusal(Reason.WHOLE_PLAN, f"it cannot be emptied while the eviction of {min(denied)} is denied")
    return None


def _strands_gpus(layout: Layout, name: str, demand: Demand) -> bool:
    """Whether a pod that uses no GPU would leave the node's free GPUs less than their share of its cpu."""
    total = layout.cluster.nodes[name].allocatable
    gpus = [each for each in total if is_gpu(each) and total[each]]
    if not gpus or any(is_gpu(each) for each, _ in demand.requests):
        return False
    used = layout.usage(name).requests
    cpu_share = (used.get("cpu", 0) + dict(demand.requests).get("cpu", 0)) / max(1, total.get("cpu", 0))
    return any(used.get(each, 0) / total[each] < min(1, cpu_share) for each in gpus)
