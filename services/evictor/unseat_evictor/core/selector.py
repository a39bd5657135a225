"""Picks the next intent to serve, and reports why the others wait.

Moves begin one at a time. An intent is served only if its planner has evaluated past every change to every move, so
every eviction was planned knowing of all the others.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import islice

from unseat.messages import Cause, Decision, MovePhase, Plan
from unseat.model import Node, Pod
from unseat.reasons import PACING, Rank, Reason, Refusal
from unseat_evictor.checks.checks import Blocked, Checks
from unseat_evictor.checks.rate import TokenBucket
from unseat_evictor.core.fairness import PlannerFairness, RankFairness
from unseat_evictor.core.journal import Journal
from unseat_evictor.core.plan_queue import PlanQueue
from unseat_evictor.moves.decisions import ReportedVerdicts, about_finding
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent, intents_of
from unseat_evictor.state.planners import Planners

_SCHEDULER_LAG = 0.25  # the scheduler learns of a hold by a watch of its own
_CONFIRMATION_SECONDS = 1
_SHORTEST_WAIT = 1e-4  # rounding can put the end of a wait at this very moment


@dataclass(frozen=True)
class _Passed:
    """An intent has passed every check."""

    since: float
    position: int  # of the log, since which it has done so for this version of its pod and node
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
        self._queues = {rank: PlanQueue() for rank in Rank}  # so that a flood of one rank hides no other
        self._planner_fairness, self._rank_fairness = PlannerFairness(), RankFairness()
        self._passed: dict[tuple[Cause, str], _Passed] = {}
        self._paced: list[Cause] = []  # with an intent that waits only for its turn
        self._at_capacity = False
        self._unreported: set[Cause] = set()
        self._held_since: dict[str, float] = {}
        self.next_deadline = math.inf  # when time alone may unblock an intent

    @property
    def awaits_planner(self) -> bool:
        """Whether an intent has passed the checks, and goes as soon as its planner confirms it."""
        return bool(self._passed)

    def awaited_plans(self) -> set[Cause] | None:
        """The cause of the intent that is next; none while it lacks a token or a slot; None if no intent can go."""
        return {cause for cause, _ in islice(self._passed, 1)} if self._passed or self._at_capacity else None

    def is_up_to_date(self, cause: Cause) -> bool:
        """Whether the cause's planner knows of every move. Until then its plan may count a replacement twice."""
        planner = self._planners.planner_for(cause)
        return planner is not None and self._journal.covers_all_moves(planner.position)

    def select(self, position: int, held: frozenset[str]) -> Intent | None:
        """The first intent that may go now. The log has been read to `position`, and shows our hold on `held`."""
        context, now, moves = self._context, self._context.now, self._context.records.moves.rows
        self.next_deadline = math.inf
        self._held_since = {name: self._held_since.get(name, now) for name in held}
        checks, earlier, self._passed = Checks(context), self._passed, {}
        passed: list[Intent] = []
        paced: list[Intent] = []
        waiting: defaultdict[Cause, list[Decision]] = defaultdict(list)
        chosen = None
        for intent in self._in_order(self._plans_to_check(earlier)):
            cause, uid = key = intent.plan.cause, intent.finding.uid
            if uid in moves and moves[uid].state is not MovePhase.RETRY:
                continue
            own_checks = Checks(context, without=uid) if uid in moves else checks
            if blocked := own_checks.check(intent) or self._delay(intent, ahead=bool(chosen)):
                waiting[cause].append(about_finding(cause, intent.finding, now, blocked))
                paced += [intent] if blocked[1].reason in PACING else []
                self.next_deadline = min(self.next_deadline, max(blocked[1].until, now + _SHORTEST_WAIT))
                continue
            self._passed[key] = self._note_passed(uid, earlier.get(key), position)
            if chosen is None and self._is_confirmed(intent) and not self._yields_to(passed, intent):
                chosen = intent
                self._planner_fairness.note_served(intent.plan, [each.plan for each in passed], now)
            passed.append(intent)
        if chosen:
            self._rank_fairness.note_served(chosen.rank, {each.rank for each in (*passed, *paced)})
        self._planner_fairness.keep(
            {e.heartbeat.planner for e in self._planners.live if e.heartbeat and e.with_intents}
        )
        self._paced = [each.plan.cause for each in paced]
        reasons = (each.reason for decisions in waiting.values() for each in decisions)
        self._at_capacity = any(reason in (Reason.RATE, Reason.IN_FLIGHT) for reason in reasons)
        self._report(waiting)
        return chosen

    def _plans_to_check(self, passed: Iterable[tuple[Cause, str]]) -> list[Plan]:
        """All plans with intents, or in a flood those that the queues pick."""
        planners, now, changed = self._planners, self._context.now, self._planners.pop_changed()
        self._unreported |= {*planners.causes(), *filter(None, self._reported.by_cause)} if changed is None else changed
        moving = (move.cause for move in self._context.records.moves)
        urgent = (*self._planner_fairness.urgent_causes(now), *(cause for cause, _ in passed), *self._paced, *moving)
        # Until a planner knows of every move, nothing could be begun or reported.
        any_up_to_date = any(self._journal.covers_all_moves(planner.position) for planner in planners.live)
        picked: set[Cause] = set()
        for rank, queue in self._queues.items():
            causes = planners.causes_of_rank(rank)
            queue.move_to_front(sorted(changed & causes) if changed else ())
            some = queue.pick(causes, urgent, any_up_to_date and queue.start_batch(now))
            if any_up_to_date and len(some) < len(causes):
                self.next_deadline = min(self.next_deadline, queue.next_batch_at)
            self._unreported -= causes
            picked.update(some)
        self._unreported |= picked
        return list(filter(None, map(planners.plan_for, picked)))

    def _in_order(self, plans: list[Plan]) -> list[Intent]:
        """By rank. Within one, pods that are likely to be refused come last, so that they use up no tokens."""
        refused = self._context.cooldowns.refused
        nodes = {each.pod.node for each in refused.values()}
        return sorted(
            intents_of(plans, self._context.config.policy),
            key=lambda e: (self._rank_fairness.precedence(e.rank), e.finding.uid in refused, e.finding.node in nodes),
        )

    def _delay(self, intent: Intent, ahead: int) -> Blocked | None:
        """What keeps back an intent that has passed the checks: its hold, another planner or the rate."""
        now, node = self._context.now, intent.finding.group_node
        if intent.finding.hold and node in self._context.records.groups.rows:
            until = self._held_since.get(node, math.inf) + _SCHEDULER_LAG
            if now < until:
                return "wait", Refusal(Reason.HOLDING, f"the hold on node {node} has to take effect first", until)
        refusal = self._planner_fairness.refusal(intent.plan, now) or self._tokens.refusal(now, ahead)
        return ("wait", refusal) if refusal else None

    def _note_passed(self, uid: str, earlier: _Passed | None, position: int) -> _Passed:
        pod = self._context.cluster.pods[uid]
        node = self._context.cluster.nodes[pod.node]
        if earlier and earlier.pod is pod and earlier.node is node:
            return earlier
        return _Passed(earlier.since if earlier else self._context.now, position, pod, node)

    def _is_confirmed(self, intent: Intent) -> bool:
        """Whether its planner has seen every move, and the change that unblocked it, which may make it pointless."""
        planner = self._planners.planner_for(intent.plan.cause)
        planned_at = planner.position_of(intent.plan) if planner else -1
        passed_at = self._passed[intent.plan.cause, intent.finding.uid].position
        return planned_at >= passed_at and self._journal.covers_all_moves(planned_at)

    def _yields_to(self, ahead: list[Intent], intent: Intent) -> bool:
        """Whether an intent of another rank is ahead, and gets a moment more for its planner to confirm it."""
        since = [self._passed[each.plan.cause, each.finding.uid].since for each in ahead if each.rank != intent.rank]
        until = min(since, default=-math.inf) + _CONFIRMATION_SECONDS
        if self._context.now < until:
            self.next_deadline = min(self.next_deadline, until)
        return self._context.now < until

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
