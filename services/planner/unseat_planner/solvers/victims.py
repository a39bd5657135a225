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
from unseat_planner.strategies.base import Need, Strategy, Violation
from unseat_planner.view import dependencies
from unseat_planner.view.preference import importance, is_sole_ready, upstream_order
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

    def assessor(self, seats: Pod | None = None) -> PlacementEvaluator:
        return PlacementEvaluator(self.view, self.strategy, self.scope, seats)

    @property
    def lookahead(self) -> int:
        if self.view.explain:
            return _LOOKAHEAD_WHEN_ASKED
        return _BALANCING_LOOKAHEAD if self.strategy.rule.balances else _LOOKAHEAD

    def findings(self) -> tuple[Finding, ...]:
        view, strategy = self.view, self.strategy
        objections = strategy.objections(view, view.layout, self.scope)
        if not strategy.interchangeable:
            return tuple(self._each(list(objections)))
        if any(move.cause == strategy.cause(self.scope) for move in view.moves.values()):
            self.start_balancing_clock()  # a pause between paced moves is no fresh start
        if not next(objections, None):
            return ()
        attempt = self.some(view.queued(), lambda layout: strategy.objections(view, layout, self.scope), self.lookahead)
        return tuple(attempt.findings)

    def _each(self, objections: list[Violation]) -> Iterator[Finding]:
        """Every pod that is objected to has to go."""
        view, assessor = self.view, self.assessor()
        free = []
        for objection in sorted(objections, key=lambda each: upstream_order(each.pod)):
            if refusal := view.protection(self.strategy.rule, objection.pod):
                yield self.finding(objection, "spare", refusal)
            else:
                free.append(objection)
        if len(free) > 1:
            free.sort(
                key=lambda each: (not view.has_budget(each.pod, view.layout), is_sole_ready(view, each.pod), each.rank)
            )
        layout, moves = None, 0
        for objection in free:
            settles_at = objection.settles_at
            if settles_at is None:
                settles_at = view.settles_at(objection.pod.uid, view.policy.settings.settle)
            decides = assessor.decides(objection)
            if not decides and (not view.explain or moves >= self.lookahead):
                yield self._intent(objection, None, settles_at)
                continue
            layout = layout or view.queued()
            if moves >= self.lookahead:
                yield self.finding(objection, "wait", QUEUED)
            elif prospect := assessor.assess(layout, objection):
                yield self._intent(objection, prospect, settles_at)
                layout, moves = prospect.layout, moves + 1
            else:
                verdict: Verdict = "wait" if objection.need in (Need.ROOM, Need.RELIEF) else "spare"
                yield self.finding(objection, verdict, assessor.explain(layout, objection))

    def some(self, layout: Layout, objecting: Callable[[Layout], Iterable[Violation]], steps: int) -> Attempt:
        """Only as many go as lower the excess. What remains of it is reported once."""
        findings, after = [], None
        for _ in range(steps):
            if not (objections := sorted(objecting(layout), key=lambda each: upstream_order(each.pod))):
                break
            refusals = {each.pod.uid: self.balancing_refusal(each.pod) for each in objections}
            if not (free := [each for each in objections if not refusals[each.pod.uid]]):
                findings.append(self.finding(objections[0], "spare", refusals[objections[0].pod.uid]))
                break
            if not (best := self._best(layout, free)):
                findings.append(self.finding(free[0], "spare", self.assessor().explain(layout, free[0])))
                break
            objection, prospect = best
            findings.append(self._intent(objection, prospect, self.start_balancing_clock()))
            layout = after = prospect.layout
            if prospect.target is None:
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

        view.note_replicas(pod)
        protected = view.shared((self.strategy.rule, pod.uid), lambda: view.protection(self.strategy.rule, pod))
        return protected or view.shared(("balancing", pod.owner_uid), of_workload)

    def _best(self, layout: Layout, objections: list[Violation]) -> tuple[Violation, Placement] | None:
        view = self.view
        candidates = [
            (
                (not view.has_budget(each.pod, layout), is_sole_ready(view, each.pod)),
                sum(strategy.pressure(view, layout, each.pod) for strategy in self.strategy.enabled),
                each,
            )
            for each in objections
        ]
        candidates.sort(key=lambda each: (each[0], -each[1], importance(each[2].pod), *_fit_order(layout, each[2])))
        best, best_harm = None, None
        tried: set[Hashable] = set()
        tries: Counter[Hashable] = Counter()
        for harm, pressure, objection in candidates:
            if best and (harm != best_harm or pressure <= best[1].gain):
                break
            pod = objection.pod
            # Pods of one kind on one node fare alike, and a few nodes of a kind speak for the rest.
            kind = (pod.owner_uid, pod.template, volumes_of(view.cluster, pod), _fit_order(layout, objection), pressure)
            if (kind, pod.node) in tried or tries[kind] == _TRIES_PER_KIND:
                continue
            tried.add((kind, pod.node))
            tries[kind] += 1
            prospect = self.assessor().assess(layout, objection)
            if prospect and (not best or prospect.gain > best[1].gain):
                best, best_harm = (objection, prospect), harm
        return best

    def settling(self, until: float) -> Refusal | None:
        return (
            None if self.view.reached(until) else Refusal(Reason.SETTLING, f"it has to last until {format_time(until)}")
        )

    def _intent(self, objection: Violation, prospect: Placement | None, settles_at: float) -> Finding:
        target = prospect.target if prospect else None
        if settling := self.settling(settles_at):
            return self.finding(objection, "wait", settling, target)
        if not (prospect and self.assessor().decides(objection)):
            return self.finding(objection, "evict", None, target)
        if alone := self.assessor().assess(self.view.queued().holding(prospect.layout.held_nodes), objection):
            return self.finding(objection, "evict", None, target, alone.room)
        return self.finding(objection, "wait", QUEUED, target)

    def finding(
        self,
        objection: Violation,
        verdict: Verdict,
        refusal: Refusal | None,
        target: str | None = None,
        room: tuple[str, ...] = (),
    ) -> Finding:
        pod = objection.pod
        if pod.owner_kind == "ReplicaSet":  # its workload's name comes from a ReplicaSet
            self.view.note(dependencies.Replicas(pod.owner_uid))
        return Finding(
            pod.uid,
            pod.path,
            pod.node,
            workload_name(self.view.cluster, pod),
            verdict,
            refusal.reason if refusal else objection.reason,
            f"{objection.detail}, but {refusal.detail}" if refusal else objection.detail,
            target,
            room,
            objection.cordon,
            objection.rank,
        )


def _fit_order(layout: Layout, objection: Violation) -> tuple[float, ...]:
    """From the most crowded domain and node, and then the smallest, which leaves the most room for the next."""
    pod, demand = objection.pod, objection.pod.template.demand
    siblings = layout.remember(("per node", pod.owner_uid), lambda: Counter(each.node for each in layout.siblings(pod)))
    return objection.rank, -siblings[pod.node], demand.scored_cpu, demand.scored_memory
