"""Picks the next intent to serve, and reports why the others wait.

Moves begin one at a time. An intent is served only if its planner has evaluated past every change to every move, so
every eviction was planned knowing of all the others.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from unseat.messages import Cause, Decision, MovePhase, Plan
from unseat.model import Node, Pod
from unseat.reasons import PACING, Reason, Refusal
from unseat_evictor.checks.checks import Blocked, Checks
from unseat_evictor.checks.rate import TokenBucket
from unseat_evictor.core.fairness import PlannerFairness
from unseat_evictor.core.journal import Journal
from unseat_evictor.core.plan_queue import PlanQueue
from unseat_evictor.moves.decisions import ReportedVerdicts, about_finding
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent, intents_of
from unseat_evictor.state.planners import Planners

_SCHEDULER_LAG = 0.25  # the scheduler learns of a hold by a watch of its own


@dataclass(frozen=True)
class _Passed:
    """The log position since which an intent has passed every check, for this version of its pod and node."""

    position: int
    pod: Pod
    node: Node


class IntentSelector:
    """Lasts for one connection to NATS."""

    def __init__(
        self,
        context: Context,
        planners: Planners,
        journal: Journal,
        tokens: TokenBucket,
        reported: ReportedVerdicts,
    ) -> None:
        self._context, self._planners, self._journal = context, planners, journal
        self._tokens, self._reported = tokens, reported
        self._queue, self._fairness = PlanQueue(), PlannerFairness()
        self._passed: dict[tuple[Cause, str], _Passed] = {}
        self._paced: list[Cause] = []  # with an intent that waits only for its turn
        self._unreported: set[Cause] = set()
        self._held_since: dict[str, float] = {}
        self.next_deadline = math.inf  # when time alone may unblock an intent

    @property
    def awaits_planner(self) -> bool:
        """Whether an intent has passed the checks, and goes as soon as its planner confirms it."""
        return bool(self._passed)

    def is_up_to_date(self, cause: Cause) -> bool:
        """Whether the cause's planner knows of every move. Until then its plan may count a replacement twice."""
        planner = self._planners.planner_for(cause)
        return planner is not None and self._journal.covers_all_moves(planner.position)

    def select(self, position: int, held: frozenset[str]) -> Intent | None:
        """The first intent that may go now. The log has been read to `position`, and shows our hold on `held`."""
        context, now, moves = self._context, self._context.now, self._context.records.moves.rows
        self.next_deadline = math.inf
        self._held_since = {name: self._held_since.get(name, now) for name in held}
        self._fairness.keep({e.heartbeat.planner for e in self._planners.live if e.heartbeat and e.with_intents})
        checks, chosen = Checks(context), None
        passed, paced, overtaken = {}, [], []
        waiting: defaultdict[Cause, list[Decision]] = defaultdict(list)
        for intent in intents_of(self._plans_to_check(), context.config.policy):
            cause, uid = key = intent.plan.cause, intent.finding.uid
            if uid in moves and moves[uid].state is not MovePhase.RETRY:
                continue
            own_checks = Checks(context, without=uid) if uid in moves else checks
            if blocked := own_checks.check(intent) or self._delay(intent, ahead=bool(chosen)):
                waiting[cause].append(about_finding(cause, intent.finding, now, blocked))
                paced += [cause] if blocked[1].reason in PACING else []
                self.next_deadline = min(self.next_deadline, blocked[1].until)
                continue
            passed[key] = self._passed_since(key, position)
            if chosen is None and self._is_confirmed(intent, passed[key].position):
                chosen = intent
            elif chosen is None:
                overtaken.append(intent.plan)
        if chosen:
            self._fairness.note_served(chosen.plan, overtaken, now)
        self._passed, self._paced = passed, paced
        self._report(waiting)
        return chosen

    def _plans_to_check(self) -> list[Plan]:
        """All plans with intents, or in a flood those that the queue picks."""
        planners, now = self._planners, self._context.now
        changed, causes = planners.pop_changed(), planners.causes(with_intents=True)
        self._unreported |= {*planners.causes(), *filter(None, self._reported.by_cause)} if changed is None else changed
        self._queue.move_to_front(changed & causes if changed else ())
        passed, moving = (cause for cause, _ in self._passed), (move.cause for move in self._context.records.moves)
        urgent = (*self._fairness.urgent_causes(now), *passed, *self._paced, *moving)
        # Until a planner knows of every move, nothing could be begun or reported.
        any_up_to_date = any(self._journal.covers_all_moves(planner.position) for planner in planners.live)
        picked = self._queue.pick(causes, urgent, any_up_to_date and self._queue.start_batch(now))
        if any_up_to_date and len(picked) < len(causes):
            self.next_deadline = self._queue.next_batch_at
        self._unreported -= causes
        self._unreported.update(picked)
        return list(filter(None, map(planners.plan_for, picked)))

    def _delay(self, intent: Intent, ahead: int) -> Blocked | None:
        """What keeps back an intent that has passed the checks: its hold, another planner or the rate."""
        cluster, now = self._context.cluster, self._context.now
        pod = cluster.pods[intent.finding.uid]
        if intent.finding.hold and pod.node in self._context.records.groups.rows:
            until = self._held_since.get(pod.node, math.inf) + _SCHEDULER_LAG
            if now < until:
                return "wait", Refusal(Reason.HOLDING, f"the hold on node {pod.node} has to take effect first", until)
        refusal = self._fairness.refusal(intent.plan, now) or self._tokens.refusal(now, ahead)
        return ("wait", refusal) if refusal else None

    def _passed_since(self, key: tuple[Cause, str], position: int) -> _Passed:
        pod = self._context.cluster.pods[key[1]]
        node, earlier = self._context.cluster.nodes[pod.node], self._passed.get(key)
        return earlier if earlier and earlier.pod is pod and earlier.node is node else _Passed(position, pod, node)

    def _is_confirmed(self, intent: Intent, passed_at: int) -> bool:
        """Whether its planner has seen every move, and the change that unblocked it, which may make it pointless."""
        planner = self._planners.planner_for(intent.plan.cause)
        planned_at = planner.position_of(intent.plan) if planner else -1
        return planned_at >= passed_at and self._journal.covers_all_moves(planned_at)

    def _report(self, waiting: dict[Cause, list[Decision]]) -> None:
        """Makes a decision of each verdict that has changed. Pods that are about to go are left to their moves."""
        context = self._context
        going = {uid for _, uid in self._passed} | context.records.moves.rows.keys()
        for cause in sorted(filter(self.is_up_to_date, self._unreported)):
            self._unreported.remove(cause)
            plan = self._planners.plan_for(cause)
            findings = [e for e in (plan.findings if plan else ()) if e.verdict != "evict" and e.uid not in going]
            verdicts = [about_finding(cause, each, context.now) for each in findings] + waiting.get(cause, [])
            context.decisions += self._reported.update(cause, verdicts, context.now, going)

    def waiting(self) -> Counter[str]:
        """The waiting pods, by reason. In a flood many intents have not been checked yet, and count as `unchecked`."""
        moves, reported = self._context.records.moves.rows, list(self._reported)
        reasons = Counter(each.reason for each in reported if each.verdict == "wait" and each.uid not in moves)
        plans = (plan for planner in self._planners.live for plan in planner.with_intents.values())
        wanted = {each.uid for plan in plans for each in plan.findings if each.verdict == "evict"}
        return reasons + Counter(unchecked=len(wanted - {each.uid for each in reported} - moves.keys()))
