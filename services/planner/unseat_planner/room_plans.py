"""Plans that seat pending pods."""

import heapq
from collections.abc import Iterator
from dataclasses import dataclass

from msgspec.structs import replace

from unseat.messages import Finding
from unseat.model import Pod
from unseat.protections import Refusal
from unseat.scheduling.forecast import forecast
from unseat.scheduling.layout import Layout
from unseat.workloads import needs_a_node
from unseat_planner import topics
from unseat_planner.node_plans import NodePlanning
from unseat_planner.preemption import Choice, Preemption, priority
from unseat_planner.search import Search
from unseat_planner.strategies.base import Objection
from unseat_planner.strategies.make_room import MakeRoom
from unseat_planner.victims import Attempt

_FORECASTS, _FORECASTS_WHEN_ASKED = 200, 3000


@dataclass(frozen=True)
class RoomPlanning(NodePlanning):
    strategy: MakeRoom

    def findings(self) -> tuple[Finding, ...]:
        return self.marked(self._findings())

    def _findings(self) -> Iterator[Finding]:
        view = self.view
        if not (pending := self.strategy.pending(view, self.scope)):
            return
        view.note(topics.ANY_NODE)
        if any(move.pod.uid in view.cluster.pods for move, _ in view.moves_of(self.strategy.cause(self.scope))):
            self.start_balancing_clock()  # a pause between paced moves is no fresh start
        layout, first = view.queued(), True
        placed = {pod.uid for pod in layout.booked}
        for pod in [pod for pod in pending if pod.uid not in placed][: self.lookahead]:
            vacated = self._vacated(layout)
            if node := forecast(vacated, pod, view.policy.settings.scheduler_scoring).likeliest:
                layout = layout.book(replace(pod, node=node))  # it only has to wait for pods that are leaving
                continue
            attempt = self._seat(layout, vacated, pod)
            if attempt.layout is None:
                yield from attempt.findings
                return
            yield from self.when_ripe(attempt.findings, "improvable", queued=not first)
            layout, first = attempt.layout.book(replace(pod, node=attempt.findings[0].node)), False

    def _vacated(self, layout: Layout) -> Layout:
        """What the pending pod meets in the end: no hold, and no pod that is on its way out."""
        cluster = layout.cluster
        going = (
            uid for uid, pod in cluster.terminating.items() if (node := cluster.nodes.get(pod.node)) and node.ready
        )
        return layout.without([*going, *layout.leaving]).holding(())

    def _seat(self, layout: Layout, vacated: Layout, pending: Pod) -> Attempt:
        view, begun = self.view, self.under_way()
        preemption, stuck = Preemption(view, vacated, pending), set[str]()

        def choose(node: str) -> list[tuple[bool, Choice]]:
            candidates = [
                pod for pod in vacated.staying_on(node) if pod.uid not in stuck and self._may_go(pod, pending)
            ]
            choice = preemption.choose(node, candidates)
            return [(node not in begun or choice.conflicts > 0, choice)] if choice else []

        names = [] if pending.template.resource_claims else preemption.nodes()
        search = Search(view, sorted(names, key=lambda name: name not in begun))
        choices = sorted(choice for name in search for choice in choose(name))
        enough, hindrance = view.forecasts + (_FORECASTS_WHEN_ASKED if view.explain else _FORECASTS), None
        # Predicting is the costly part, so it is done only for the best choice, and then for the next best.
        while choices and view.forecasts < enough:
            _, best = heapq.heappop(choices)
            objections = self.strategy.objections_for(pending, map(view.cluster.pods.__getitem__, best.uids))
            attempt = self.together(layout, objections, pending)
            if attempt.layout:
                return attempt
            hindrance = hindrance or attempt.findings[0]
            stuck.add(attempt.findings[0].uid)
            for choice in choose(best.node):
                heapq.heappush(choices, choice)
        search.go_on()
        if hindrance:
            return Attempt([hindrance])
        why = "no node would take it, whichever of the pods that may be moved left"
        objection = Objection(pending, "make-room", "the scheduler has found no node for it")
        return Attempt([self.finding(objection, "spare", Refusal("no-room", why))])

    def _may_go(self, pod: Pod, pending: Pod) -> bool:
        real = self.view.cluster.pods.get(pod.uid) is pod  # and not just booked
        return real and needs_a_node(pod) and priority(pod) <= priority(pending) and not self.balancing_refusal(pod)
