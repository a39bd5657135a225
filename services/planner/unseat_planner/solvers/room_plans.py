"""Plans that seat pending pods."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from unseat.cluster.workloads import needs_a_node
from unseat.messages import Finding
from unseat.model import Pod
from unseat.reasons import Reason, Refusal
from unseat.scheduling.forecast import forecast
from unseat.scheduling.layout import Layout
from unseat_planner.solvers.node_plans import NodePlanning
from unseat_planner.solvers.preemption import Choice, Preemption, priority
from unseat_planner.solvers.search import NodeSearch
from unseat_planner.solvers.victims import Attempt
from unseat_planner.strategies.base import Violation
from unseat_planner.strategies.make_room import MakeRoom
from unseat_planner.view import dependencies

_FORECASTS, _FORECASTS_WHEN_EXPLAINING = 200, 3000


@dataclass(frozen=True)
class RoomPlanning(NodePlanning):
    strategy: MakeRoom

    def findings(self) -> tuple[Finding, ...]:
        findings = self.marked(self._findings())
        # A victim for one pod may be none for another.
        named = {each.uid for each in findings if each.verdict != "spare"}
        return tuple({each.uid: each for each in findings if each.verdict != "spare" or each.uid not in named}.values())

    def _findings(self) -> Iterator[Finding]:
        view = self.view
        if not (pending := self.strategy.pending(view, self.scope)):
            return
        view.depend_on(dependencies.ANY_NODE)
        self.keep_clock_running()
        layout, first = view.layout_with_pending(), True
        placed = {pod.uid: pod.node for pod in layout.booked}
        hopeless, tries = set[object](), self.lookahead
        for pod in pending:
            if pod.uid in placed:
                yield from self._awaiting(pod, placed[pod.uid])
                continue
            if (pod.template, pod.claims) in hopeless or (tries := tries - 1) < 0:
                continue
            vacated = layout.vacated()
            if node := forecast(vacated, pod, view.policy.settings.scheduler_scoring).likeliest:
                layout = layout.book(replace(pod, node=node))
                yield from self._awaiting(pod, node)
            elif (attempt := self._seat(layout, vacated, pod)).layout:
                yield from self.when_ripe(attempt.findings, self.start_balancing_clock(), queued=not first)
                view.record.blocked |= first and self.is_held_up(attempt)
                layout, first = attempt.layout.book(replace(pod, node=attempt.findings[0].node)), False
            else:
                hopeless.add((pod.template, pod.claims))
                yield from attempt.findings

    def _awaiting(self, pending: Pod, node: str) -> Iterator[Finding]:
        """It needs no move. A pod may be stuck terminating, so those that are not our own victims are named."""
        view = self.view
        ours = {*view.moves, *(move.pod.uid for move, _ in view.moves_of(self.strategy.cause(self.scope)))}
        going = sorted(pod.path for pod in view.cluster.on_node[node] if pod.terminating and pod.uid not in ours)
        if going and not forecast(view.layout, pending, view.policy.settings.scheduler_scoring).sites:
            yield self._unseated(pending, f"node {node} will take it after the termination of {', '.join(going)}")

    def _unseated(self, pending: Pod, why: str) -> Finding:
        violation = Violation(pending, Reason.MAKE_ROOM, "the scheduler has found no node for it")
        return self.finding(violation, "spare", Refusal(Reason.NO_ROOM, why))

    def _seat(self, layout: Layout, vacated: Layout, pending: Pod) -> Attempt:
        view, begun = self.view, self.under_way()
        preemption, stuck = Preemption(view, vacated, pending), set[str]()

        def choose(node: str) -> list[tuple[bool, bool, Choice]]:
            candidates = [
                pod for pod in vacated.staying_on(node) if pod.uid not in stuck and self._may_go(pod, pending)
            ]
            choice = preemption.choose(node, candidates)
            if choice is None:
                return []
            beyond_limits = self.exceeds_limits([view.cluster.pods[uid] for uid in choice.uids])
            return [(beyond_limits, node not in begun or choice.budget_violations > 0, choice)]

        names = [] if pending.template.resource_claims else preemption.nodes()
        search = NodeSearch(view, sorted(names, key=lambda name: name not in begun))
        choices = sorted(choice for name in search for choice in choose(name))
        enough, hindrance = view.forecasts + (_FORECASTS_WHEN_EXPLAINING if view.explain else _FORECASTS), None
        # Predicting is the costly part, so it is done only for the best choice, and then for the next best.
        while choices and view.forecasts < enough:
            best = heapq.heappop(choices)[2]
            violations = self.strategy.violations_for(pending, map(view.cluster.pods.__getitem__, best.uids))
            attempt = self.together(layout, violations, pending)
            if attempt.layout:
                return attempt
            hindrance = hindrance or attempt.findings[0]
            stuck.add(attempt.findings[0].uid)
            for choice in choose(best.node):
                heapq.heappush(choices, choice)
        search.save_cursor()
        if hindrance:
            return Attempt([hindrance])
        return Attempt([self._unseated(pending, "no node would take it, whichever of the pods that may be moved left")])

    def _may_go(self, pod: Pod, pending: Pod) -> bool:
        cluster = self.view.cluster
        if cluster.pods.get(pod.uid) is not pod or not needs_a_node(pod) or priority(pod) > priority(pending):
            return False  # the first is one that is only booked
        sought = any(term.role == "attract" and cluster.term_selects(term, pod) for term in pending.template.terms)
        return not (sought or self.balancing_refusal(pod))
