"""From a strategy's objections to a plan: who is protected, who goes first, and who has to wait.

A plan is a sequence of moves, each booked before the next is chosen. The evictor may skip any of them, so a move is an
intent only if it would also help alone.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from unseat.cluster.workloads import in_rollout, workload_name, workload_pods
from unseat.messages import Finding, Verdict
from unseat.model import Pod
from unseat.reasons import Reason, Refusal
from unseat.scheduling.fit import volumes_of
from unseat.scheduling.layout import Layout
from unseat.units import format_time
from unseat_planner.solvers.placement import Placement, PlacementEvaluator
from unseat_planner.strategies.base import Precondition, Strategy, Violation
from unseat_planner.view import dependencies
from unseat_planner.view.preference import importance, is_only_ready_pod, upstream_order
from unseat_planner.view.view import View

# Moves that one plan predicts. Later ones are planned as earlier ones are made.
_LOOKAHEAD = 10
_BALANCING_LOOKAHEAD = 3
_LOOKAHEAD_WHEN_ASKED = 200
_TRIES_PER_KIND = 8
QUEUED = Refusal(Reason.QUEUED, "it is judged once the moves before it are made")


@dataclass(frozen=True, slots=True)
class Attempt:
    findings: list[Finding]
    layout: Layout | None = None  # after its moves, if it has any


@dataclass(frozen=True)
class Planning:
    view: View
    strategy: Strategy[Any]
    scope: Hashable

    def evaluator(self, seats: Pod | None = None) -> PlacementEvaluator:
        return PlacementEvaluator(self.view, self.strategy, self.scope, seats)

    @property
    def lookahead(self) -> int:
        if self.view.explain:
            return _LOOKAHEAD_WHEN_ASKED
        return _BALANCING_LOOKAHEAD if self.strategy.rule.balances else _LOOKAHEAD

    def findings(self) -> tuple[Finding, ...]:
        view, strategy = self.view, self.strategy
        violations = strategy.violations(view, view.layout, self.scope)
        if not strategy.counts_pods:
            return tuple(self._each(list(violations)))
        if any(move.cause == strategy.cause(self.scope) for move in view.moves.values()):
            self.start_balancing_clock()  # a pause between paced moves is no fresh start
        if not next(violations, None):
            return ()
        attempt = self.some(
            view.layout_with_pending(), lambda layout: strategy.violations(view, layout, self.scope), self.lookahead
        )
        return tuple(attempt.findings)

    def _each(self, violations: list[Violation]) -> Iterator[Finding]:
        """Every pod that is objected to has to go."""
        view, evaluator = self.view, self.evaluator()
        free = []
        for violation in sorted(violations, key=lambda each: upstream_order(each.pod)):
            if refusal := view.protection(self.strategy.rule, violation.pod):
                yield self.finding(violation, "spare", refusal)
            else:
                free.append(violation)
        if len(free) > 1:
            free.sort(
                key=lambda each: (
                    not view.has_budget(each.pod, view.layout),
                    is_only_ready_pod(view, each.pod),
                    each.order,
                )
            )
        layout, moves = None, 0
        for violation in free:
            settles_at = violation.settles_at
            if settles_at is None:
                settles_at = view.settles_at(violation.pod.uid, view.policy.settings.settle)
            needs_forecast = evaluator.needs_forecast(violation)
            if not needs_forecast and (not view.explain or moves >= self.lookahead):
                yield self._intent(violation, None, settles_at)
                continue
            layout = layout or view.layout_with_pending()
            if moves >= self.lookahead:
                yield self.finding(violation, "wait", QUEUED)
            elif placement := evaluator.evaluate(layout, violation):
                yield self._intent(violation, placement, settles_at)
                layout, moves = placement.layout, moves + 1
            else:
                verdict: Verdict = (
                    "wait"
                    if violation.precondition in (Precondition.FITS_ELSEWHERE, Precondition.LIKELY_FIXED)
                    else "spare"
                )
                yield self.finding(violation, verdict, evaluator.explain(layout, violation))

    def some(self, layout: Layout, objecting: Callable[[Layout], Iterable[Violation]], steps: int) -> Attempt:
        """Only as many go as lower the excess. What remains of it is reported once."""
        findings, after = [], None
        for _ in range(steps):
            if not (violations := sorted(objecting(layout), key=lambda each: upstream_order(each.pod))):
                break
            refusals = {each.pod.uid: self.balancing_refusal(each.pod) for each in violations}
            if not (free := [each for each in violations if not refusals[each.pod.uid]]):
                findings.append(self.finding(violations[0], "spare", refusals[violations[0].pod.uid]))
                break
            if not (best := self._best(layout, free)):
                findings.append(self.finding(free[0], "spare", self.evaluator().explain(layout, free[0])))
                break
            violation, placement = best
            findings.append(self._intent(violation, placement, self.start_balancing_clock()))
            layout = after = placement.layout
            if placement.target is None:
                break
        return Attempt(findings, after)

    def start_balancing_clock(self) -> float:
        """It runs only while something can be done, so that a new node does not set off moves at once."""
        return self.view.settles_at("improvable", self.view.policy.settings.balance_settle)

    def balancing_refusal(self, pod: Pod) -> Refusal | None:
        view = self.view

        def of_workload() -> Refusal | None:
            if pod.owner_kind == "Job":
                return Refusal(Reason.RUNNING_JOB, "balancing leaves running Jobs alone")
            if in_rollout(view.cluster, pod):
                return Refusal(Reason.ROLLOUT, "its workload is in a rollout, and is judged when that ends")
            nodes = (
                view.cluster.nodes.get(each.node) for each in workload_pods(view.cluster, pod) if not each.finished
            )
            if draining := min((node.name for node in nodes if node and node.draining), default=None):
                return Refusal(
                    Reason.WORKLOAD_DRAINING, f"another controller is draining its workload from node {draining}"
                )
            return None

        view.depend_on_replicas(pod)
        protected = view.cached((self.strategy.rule, pod.uid), lambda: view.protection(self.strategy.rule, pod))
        return protected or view.cached(("balancing", pod.owner_uid), of_workload)

    def _best(self, layout: Layout, violations: list[Violation]) -> tuple[Violation, Placement] | None:
        view = self.view
        candidates = [
            (
                (not view.has_budget(each.pod, layout), is_only_ready_pod(view, each.pod)),
                sum(strategy.max_gain(view, layout, each.pod) for strategy in self.strategy.all_strategies),
                each,
            )
            for each in violations
        ]
        candidates.sort(key=lambda each: (each[0], -each[1], importance(each[2].pod), *_fit_order(layout, each[2])))
        best, best_harm = None, None
        tried: set[Hashable] = set()
        tries: Counter[Hashable] = Counter()
        for harm, max_gain, violation in candidates:
            if best and (harm != best_harm or max_gain <= best[1].gain):
                break
            pod = violation.pod
            # Pods of one kind on one node fare alike, and a few nodes of a kind speak for the rest.
            kind = (pod.owner_uid, pod.template, volumes_of(view.cluster, pod), _fit_order(layout, violation), max_gain)
            if (kind, pod.node) in tried or tries[kind] == _TRIES_PER_KIND:
                continue
            tried.add((kind, pod.node))
            tries[kind] += 1
            placement = self.evaluator().evaluate(layout, violation)
            if placement and (not best or placement.gain > best[1].gain):
                best, best_harm = (violation, placement), harm
        return best

    def settling(self, until: float) -> Refusal | None:
        return (
            None
            if self.view.has_reached(until)
            else Refusal(Reason.SETTLING, f"it has to last until {format_time(until)}")
        )

    def _intent(self, violation: Violation, placement: Placement | None, settles_at: float) -> Finding:
        target = placement.target if placement else None
        if settling := self.settling(settles_at):
            return self.finding(violation, "wait", settling, target)
        if not (placement and self.evaluator().needs_forecast(violation)):
            return self.finding(violation, "evict", None, target)
        if alone := self.evaluator().evaluate(
            self.view.layout_with_pending().holding(placement.layout.held_nodes), violation
        ):
            return self.finding(violation, "evict", None, target, alone.room)
        return self.finding(violation, "wait", QUEUED, target)

    def finding(
        self,
        violation: Violation,
        verdict: Verdict,
        refusal: Refusal | None,
        target: str | None = None,
        room: tuple[str, ...] = (),
    ) -> Finding:
        pod = violation.pod
        if pod.owner_kind == "ReplicaSet":  # its workload's name comes from a ReplicaSet
            self.view.depend_on(dependencies.Replicas(pod.owner_uid))
        return Finding(
            pod.uid,
            pod.path,
            pod.node,
            workload_name(self.view.cluster, pod),
            verdict,
            refusal.reason if refusal else violation.reason,
            f"{violation.detail}, but {refusal.detail}" if refusal else violation.detail,
            target,
            room,
            violation.cordon,
            violation.order,
        )


def _fit_order(layout: Layout, violation: Violation) -> tuple[float, ...]:
    """From the most crowded domain and node, and then the smallest, which leaves the most room for the next."""
    pod, demand = violation.pod, violation.pod.template.demand
    siblings = layout.remember(("per node", pod.owner_uid), lambda: Counter(each.node for each in layout.siblings(pod)))
    return violation.order, -siblings[pod.node], demand.scored_cpu, demand.scored_memory
