"""Finds a target for every pod of a node that High empties: best fit, the largest pod first."""

from collections.abc import Hashable, Iterator, Sequence

from unseat.cluster.workloads import successor
from unseat.model import Demand
from unseat.reasons import Refusal
from unseat.scheduling.filters import Filters
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import by_room
from unseat.wellknown import is_gpu
from unseat_planner.placement.choice import can_steer
from unseat_planner.placement.gain import Goal
from unseat_planner.placement.landing import Placement
from unseat_planner.placement.steered import Steered
from unseat_planner.solvers.atomic import blocked_by, denial, in_group_order, move_all
from unseat_planner.solvers.balancing import balancing_refusal
from unseat_planner.solvers.base import Attempt, Group, Skipped, Step
from unseat_planner.strategies.base import Violation
from unseat_planner.strategies.high import High
from unseat_planner.victims.blockers import blocker
from unseat_planner.view.effort import FORECAST_WORK
from unseat_planner.view.view import View


class Packer:
    """Plans one node after another, each in the room that the earlier ones have left."""

    def __init__(self, view: View, strategy: High, scope: Hashable) -> None:
        self._view, self._strategy, self._evaluator = view, strategy, Steered(Goal(view, strategy, scope))
        self._start = self.layout = view.layout_with_pending()
        self._underused = strategy.cost_of_emptying(view).values.keys()
        self._violations: dict[str, list[Violation]] = {}
        self._allowed: set[str] = set()  # the nodes for which `refusal` found nothing
        self.sources: set[str] = set()  # the nodes that are being emptied
        self.filled = view.targets_of(strategy.cause(scope)) & self._underused  # underused nodes that stay
        self.reserve: Sequence[str] = ()  # underused nodes, of which the last take pods if no other node can

    def violations(self, node: str) -> list[Violation]:
        """One for each pod that has yet to leave the node."""
        if node not in self._violations:
            found = self._strategy.violations_on(self._view, self._start, node)
            self._violations[node] = in_group_order(self._view, found)
        return self._violations[node]

    def refusal(self, node: str, begun: bool = False) -> Attempt | None:
        """The report on a node that may not be emptied, wherever its pods would go."""
        view, rule, violations = self._view, self._strategy.rule, self.violations(node)
        if refusal := self._strategy.node_refusal(view.cluster.nodes[node]) or denial(view, node):
            return Attempt(skipped=(Skipped(min(violations, key=lambda each: each.pod.path), refusal),))
        for each in violations:
            if refusal := view.protection(rule, each.pod) if begun else balancing_refusal(view, rule, each.pod):
                return blocked_by(each, refusal, len(violations))
        self._allowed.add(node)
        return None

    def empty(self, node: str, begun: bool = False) -> Attempt:
        """The node's group, whose room is then reserved. If it cannot be emptied, it takes other nodes' pods."""
        view = self._view
        if not (violations := self.violations(node)):
            return Attempt()
        self.sources.add(node)
        attempt = (None if node in self._allowed else self.refusal(node, begun)) or self._assign(violations, begun)
        if attempt.layout is None:
            self.sources.remove(node)
            self.filled.add(node)
            return attempt
        (group,), self.layout = attempt.groups, attempt.layout
        targets = {step.violation.pod.uid: step.target for step in group.steps if step.target}
        view.record.targets.update(targets)
        self.filled.update(name for name in targets.values() if name in self._underused)
        settles_at = max(view.balance_settles_at(), view.settles_at(node, view.policy.settings.balance_settle))
        return attempt._replace(groups=(group._replace(settles_at=settles_at),))

    def _assign(self, violations: list[Violation], begun: bool) -> Attempt:
        view, layout, steps = self._view, self.layout, []
        if not all(can_steer(view, each.pod) for each in violations):
            return self._predict(violations)
        ready = self._ready(violations, begun)
        view.work += len(ready) * FORECAST_WORK // 4
        filled = set(self.filled)
        for violation in violations:
            pod = violation.pod
            earlier, is_ready = view.previous_targets.get(pod.uid) if begun else None, pod.uid in ready
            if is_ready and begun and (refusal := balancing_refusal(view, self._strategy.rule, pod)):
                return blocked_by(violation, refusal, len(violations))
            placement = self._keep(layout, violation, earlier) if earlier and not is_ready else None
            if not (placement := placement or self._place(layout, violation, earlier, filled)):
                return blocked_by(violation, self._explain(layout, violation), len(violations))
            (target,) = placement.room
            queued = not (is_ready and self._helps_alone(layout, violation, target))
            steps.append(Step(violation, target, placement.room, steer=True, queued=queued))
            layout = placement.layout
            filled.update(self._underused & {target})
        return Attempt((Group(tuple(steps), atomic=True),), layout=layout)

    def _ready(self, violations: list[Violation], begun: bool) -> set[str]:
        """The UIDs of the pods that may go next. A new group needs all, so that the evictor checks them together."""
        view, pods = self._view, [each.pod for each in violations]
        if pods[0].uid in view.refused:
            return {pods[0].uid}
        if view.effort.reports_all or not begun:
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
        """On the earlier target, or the fullest node that stays, or else the node that is least worth emptying."""
        view, evaluator, sources = self._view, self._evaluator, self.sources

        def candidates() -> Iterator[str]:
            if earlier and earlier in view.cluster.nodes:
                yield earlier
            demand, gpu_nodes = successor(view.cluster, violation.pod).template.demand, []
            for name in by_room(layout, self._strategy.staying_nodes(view), demand, also=filled):
                if _strands_gpus(layout, name, demand):
                    gpu_nodes.append(name)
                else:
                    yield name
            yield from reversed(gpu_nodes)  # the emptiest first
            costs = self._strategy.cost_of_emptying(view)
            yield from reversed(self.reserve) if self.reserve else (name for _, name in reversed(costs.ordered()))

        names = (name for name in self._counted(candidates()) if name not in sources)
        return evaluator.place_on(layout, violation, names)

    def _counted(self, names: Iterator[str]) -> Iterator[str]:
        """Counts a long search as work, so that the evaluation ends in time."""
        for name in names:
            self._view.work += 1
            yield name

    def _explain(self, layout: Layout, violation: Violation) -> Refusal:
        return self._evaluator.why_not(
            layout.holding(layout.held_nodes | self.sources - {violation.pod.node}), violation
        )

    def _helps_alone(self, layout: Layout, violation: Violation, target: str) -> bool:
        """Whether the move is allowed before those planned ahead of it. They only take room, unless topology counts."""
        template = violation.pod.template
        ahead = layout.booked[len(self._start.booked) :]
        sibling_ahead = any(each.owner_uid == violation.pod.owner_uid for each in ahead)
        topology_counts = sibling_ahead or template.terms or template.spread or self._evaluator.goal.other_strategies
        if layout is self._start or not topology_counts:
            return True
        return bool(self._evaluator.place_on(self._start, violation, [target]))

    def _predict(self, violations: list[Violation]) -> Attempt:
        """For a node with a pod that cannot be steered. A forecast holds only if no other plan is ahead of it."""
        attempt = move_all(self._evaluator.goal, self.layout, violations)
        if not attempt.groups:
            return attempt
        (group,) = attempt.groups
        if self.sources.intersection(step.target for step in group.steps) or self.layout is not self._start:
            return attempt._replace(groups=(group._replace(queued=True),))
        steps = tuple(step._replace(queued=step.steer and place > 0) for place, step in enumerate(group.steps))
        return attempt._replace(groups=(group._replace(steps=steps),))


def _strands_gpus(layout: Layout, name: str, demand: Demand) -> bool:
    """Whether a pod that uses no GPU would leave the node's free GPUs less than their share of its cpu."""
    total = layout.cluster.nodes[name].allocatable
    gpus = [each for each in total if is_gpu(each) and total[each]]
    if not gpus or any(is_gpu(each) for each, _ in demand.requests):
        return False
    used = layout.usage(name).requests
    cpu_share = (used.get("cpu", 0) + dict(demand.requests).get("cpu", 0)) / max(1, total.get("cpu", 0))
    return any(used.get(each, 0) / total[each] < min(1, cpu_share) for each in gpus)
