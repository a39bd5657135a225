"""Plans that go node by node: relieving a node, or moving several of its pods that help only together."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from unseat.messages import Finding
from unseat.model import Pod
from unseat.reasons import Refusal
from unseat.scheduling.layout import Layout
from unseat_planner.solvers.search import NodeSearch
from unseat_planner.solvers.victims import QUEUED, Attempt, Planning
from unseat_planner.strategies.base import Violation
from unseat_planner.strategies.utilization import UtilizationStrategy
from unseat_planner.view import dependencies
from unseat_planner.view.preference import upstream_order

_NODES_AT_ONCE, _NODES_WHEN_ASKED = 4, 200


@dataclass(frozen=True)
class NodePlanning(Planning):
    def under_way(self) -> set[str]:
        return {move.pod.node for move, _ in self.view.moves_of(self.strategy.cause(self.scope))}

    def keep_clock_running(self) -> None:
        """A pause between paced moves is no fresh start."""
        for move, _ in self.view.moves_of(self.strategy.cause(self.scope)):
            if move.pod.uid in self.view.moves or move.pod.uid in self.view.cluster.pods:
                self.start_balancing_clock()

    def with_hold(self, layout: Layout, node: str) -> Layout:
        """Other holds are left out: they may lift at any moment."""
        return layout.holding([node] if self.view.policy.settings.hold_nodes else [])

    def together(self, layout: Layout, violations: list[Violation], seats: Pod | None = None) -> Attempt:
        """All go, the largest first, or none does. Then the one finding names the pod that cannot."""
        violations = sorted(violations, key=_largest_first)
        for violation in violations:
            if refusal := self.balancing_refusal(violation.pod):
                return Attempt([self._hindrance(violation, refusal, len(violations))])
        held, evaluator = self.with_hold(layout, violations[0].pod.node), self.evaluator(seats)
        findings = []
        for violation in violations:
            if not (placement := evaluator.evaluate(held, violation)):
                return Attempt([self._hindrance(violation, evaluator.explain(held, violation), len(violations))])
            finding = self.finding(violation, "evict", None, placement.target, placement.room)
            findings.append(replace(finding, whole=True, seats=seats.uid if seats else ""))
            held = placement.layout.leave(violation.pod, at_once=True)
        return Attempt(findings, held.holding(layout.held_nodes))

    def _hindrance(self, violation: Violation, refusal: Refusal, pods: int) -> Finding:
        rest = f", so none of the {pods} pods that would have to go is moved" if pods > 1 else ""
        return self.finding(violation, "spare", Refusal(refusal.reason, refusal.detail + rest))

    def when_ripe(self, findings: list[Finding], settles_at: float, queued: bool = False) -> list[Finding]:
        """A whole plan's findings, as they stand now."""
        if refusal := self.settling(settles_at) or (QUEUED if queued else None):
            detail = f", but {refusal.detail}"
            return [
                replace(e, verdict="wait", reason=refusal.reason, detail=e.detail + detail, room=()) for e in findings
            ]
        return findings

    def is_held_up(self, attempt: Attempt) -> bool:
        """Whether the evictor would have to wait for a budget, a workload or a higher limit."""
        pods = [self.view.cluster.pods[each.uid] for each in attempt.findings if each.verdict != "spare"]
        waits = list(map(self.must_wait, pods))
        return any(waits) or self.exceeds_limits(pods) if attempt.findings[0].whole else all(waits)

    def must_wait(self, pod: Pod) -> bool:
        return not self.view.has_budget(pod, self.view.layout) or self.view.at_max_unavailable(pod)

    def exceeds_limits(self, pods: list[Pod]) -> bool:
        """Whether these pods of one node are more than may ever go together."""
        document = self.view.policy.document
        needs = (
            (len(pods), document.max_no_of_pods_to_evict_total),
            (len(pods), document.max_no_of_pods_to_evict_per_node),
            (max(Counter(pod.namespace for pod in pods).values()), document.max_no_of_pods_to_evict_per_namespace),
        )
        return any(limit is not None and needed > limit for needed, limit in needs)

    def marked(self, findings: Iterator[Finding]) -> tuple[Finding, ...]:
        hold = self.view.policy.settings.hold_nodes
        return tuple(replace(each, hold=True) if hold and each.verdict == "evict" else each for each in findings)


@dataclass(frozen=True)
class UtilizationPlanning(NodePlanning):
    strategy: UtilizationStrategy[Any]

    def findings(self) -> tuple[Finding, ...]:
        return self.marked(self._findings())

    def _findings(self) -> Iterator[Finding]:
        view, strategy = self.view, self.strategy
        view.depend_on(dependencies.POD_PLACEMENT)
        for violation, refusal in strategy.missing_samples(view):
            yield self.finding(violation, "wait", refusal)
        self.keep_clock_running()
        if not (names := strategy.source_nodes(view)):
            return
        for name in names if strategy.empties_nodes else ():
            view.settles_at(name, 0)  # a node must also have been underused for long enough
        begun, layout = self.under_way(), view.layout_with_pending()
        # What was begun is finished first, unless the strategy's limit makes the nodes take turns.
        in_turns = strategy.rule.limit_per_node is not None
        names.sort(key=lambda name: (name not in layout.held_nodes, (name in begun) == in_turns))
        committed = view.cluster.held | (begun if strategy.empties_nodes else set())
        search, blocked = NodeSearch(view, names), list[str]()
        places = most = _NODES_WHEN_ASKED if view.explain else _NODES_AT_ONCE
        for name in search:
            if len(blocked) >= places and name not in committed and self._all_wait(layout, name):
                continue
            attempt = self._attempt(layout, name)
            if attempt.layout is None:
                yield from attempt.findings if search.in_head else ()
            elif (waits := self.is_held_up(attempt)) and name not in committed:
                blocked.append(name)  # it must not take the room from a node that can start now
            else:
                yield from self._ripe(attempt, layout, name)
                layout, places = attempt.layout, places - (not waits)
                if not places:
                    return
        if places == most:
            search.save_cursor()
            view.record.blocked = True
        for name in blocked[:places]:
            attempt = self._attempt(layout, name)
            yield from self._ripe(attempt, layout, name) if attempt.layout else attempt.findings
            layout = attempt.layout or layout

    def _all_wait(self, layout: Layout, node: str) -> bool:
        waits = (self.must_wait(each.pod) for each in self.strategy.violations_on(self.view, layout, node))
        return any(waits) if self.strategy.empties_nodes else all(waits)

    def _attempt(self, layout: Layout, node: str) -> Attempt:
        view, strategy = self.view, self.strategy
        if strategy.empties_nodes:
            violations = strategy.violations_on(view, layout, node)
            return self.together(layout, violations) if violations else Attempt([])
        # Other nodes' holds stay, since each of these moves is judged again just before it is made.
        held = layout.held_nodes | {node} if view.policy.settings.hold_nodes else layout.held_nodes
        steps = min(self.lookahead, max(1, strategy.rule.limit_per_node or self.lookahead))
        attempt = self.some(layout.holding(held), lambda each: strategy.violations_on(view, each, node), steps)
        return Attempt(attempt.findings, attempt.layout and attempt.layout.holding(layout.held_nodes))

    def _ripe(self, attempt: Attempt, layout: Layout, node: str) -> list[Finding]:
        if not self.strategy.empties_nodes:
            return attempt.findings
        alone = (
            attempt
            if layout is self.view.layout_with_pending()
            else self._attempt(self.view.layout_with_pending(), node)
        )
        settles_at = max(
            self.start_balancing_clock(), self.view.settles_at(node, self.view.policy.settings.balance_settle)
        )
        return self.when_ripe(alone.findings if alone.layout else attempt.findings, settles_at, queued=not alone.layout)


def _largest_first(violation: Violation) -> tuple[object, ...]:
    demand = violation.pod.template.demand
    scarce = sum(amount for name, amount in demand.requests if "/" in name)
    return -scarce, -demand.scored_cpu, -demand.scored_memory, upstream_order(violation.pod)
