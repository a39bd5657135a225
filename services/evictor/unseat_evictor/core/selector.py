"""Picks the next intent to serve, and reports why the others wait.

Moves begin one at a time. An intent is served only if its planner has evaluated past every change to every move, so
every eviction was planned knowing of all the others.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from itertools import islice

from msgspec import Struct, field

from unseat.model import Node, Pod
from unseat.protocol.messages import Cause, Decision, Finding, MovePhase, Plan
from unseat.protocol.reasons import Kind, Rank, Reason, Refusal
from unseat_evictor.checks.checks import Blocked, Checks
from unseat_evictor.checks.draining import critical_pod_refusal, is_critical
from unseat_evictor.checks.rate import TokenBucket
from unseat_evictor.core.fairness import PlannerFairness, RankFairness
from unseat_evictor.core.journal import Journal
from unseat_evictor.core.plan_queue import PlanQueue
from unseat_evictor.moves.decisions import ReportedVerdicts, about_finding
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent, intents_of
from unseat_evictor.state.planners import Planners

_HOLD_PROPAGATION_SECONDS = 0.25  # the scheduler learns of a hold by a watch of its own
_CONFIRMATION_SECONDS = 1
_ENOUGH_ELIGIBLE = 3
_RENEW_SECONDS, _RENEWALS_PER_SECOND = 2, 20
_SHORTEST_WAIT = 1e-4  # rounding can put the end of a wait at this very moment


class _Eligible(Struct, frozen=True):
    """An intent has passed every check."""

    since: float
    position: int  # of the log, since which it has done so for this version of its pod and node
    pod: Pod
    node: Node


class _Pass(Struct):
    """What one pass over the intents has found so far."""

    checks: Checks
    eligible_before: dict[tuple[Cause, str], _Eligible]
    position: int
    is_complete: bool  # it has every plan with intents, and so will the next pass
    chosen: Intent | None = None
    skipped: bool = False
    critical_pods_wait: Refusal | None = None
    eligible: list[Intent] = []
    next_up: list[Intent] = []
    outdated: set[Cause] = set()  # by the chosen move; their verdicts follow after it
    full: set[Hashable] = set()  # the kinds of intent for which there is no token or slot
    waiting: defaultdict[Cause, list[Decision]] = field(default_factory=lambda: defaultdict(list))


def _competes(intent: Intent, chosen: Intent) -> bool:
    """Whether no rule of fairness tells the two apart, so that the later one need not be checked in this pass."""
    return intent.rank == chosen.rank and intent.plan.planner == chosen.plan.planner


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
        self._eligible: dict[tuple[Cause, str], _Eligible] = {}
        self._next_up: list[Cause] = []  # with an intent that waits only for its turn, or may
        self._with_intents: set[Cause] = set()
        self._sorted: tuple[list[Plan], list[Intent]] = [], []  # the last plans, with their intents in order
        self._renewed_at, self._renewed_for = -math.inf, (0, False, 0)
        self._at_capacity = False
        self._unreported: set[Cause] = set()  # whose verdicts are due
        self._unexplained: set[Cause] = set()  # whose intents were about to go, and so got no verdict
        self._held_since: dict[str, float] = {}
        self.next_deadline = math.inf  # when time alone may unblock an intent

    @property
    def awaits_planner(self) -> bool:
        """Whether an intent has passed the checks, and goes as soon as its planner confirms it."""
        return bool(self._eligible)

    def awaited_plans(self) -> set[Cause] | None:
        """The cause of the intent that is next; none while it lacks a token or a slot; None if no intent can go."""
        return {cause for cause, _ in islice(self._eligible, 1)} if self._eligible or self._at_capacity else None

    def is_up_to_date(self, cause: Cause) -> bool:
        """Whether the cause's planner knows of every move. Until then its plan may count a replacement twice."""
        planner = self._planners.planner_for(cause)
        return planner is not None and self._journal.covers_all_moves(planner.position)

    def select(self, position: int, held: frozenset[str]) -> Intent | None:
        """The first intent that may go now. The log has been read to `position`, and shows our hold on `held`."""
        now, planners = self._context.now, self._planners
        self.next_deadline = math.inf
        self._held_since = {name: self._held_since.get(name, now) for name in held}
        earlier, self._eligible = self._eligible, {}
        if not self._journal.covers_all_moves(planners.position):
            return None  # nothing could be begun or reported
        plans = self._plans_to_check(earlier)
        this = _Pass(Checks(self._context), earlier, position, is_complete=len(plans) == len(self._with_intents))
        for intent in self._in_order(plans):
            self._consider(intent, this)
        if this.chosen:
            self._rank_fairness.note_served(this.chosen.rank, {each.rank for each in (*this.eligible, *this.next_up)})
        self._planner_fairness.keep({e.heartbeat.planner for e in planners.live if e.heartbeat and e.with_intents})
        self._next_up = [each.plan.cause for each in (*this.eligible, *this.next_up)]
        self._at_capacity = bool(this.full)
        checked = {plan.cause for plan in plans} - this.outdated
        if not this.skipped:  # then every verdict is known, at no further cost
            self._unreported |= checked
        self._report(checked, this)
        self._unexplained |= {each.plan.cause for each in this.eligible}
        if self._at_capacity and not this.eligible:
            self._unreported, self._unexplained = self._unreported | self._unexplained, set()
        self._schedule_batches(len(plans))
        return this.chosen

    def _consider(self, intent: Intent, this: _Pass) -> None:
        """Checks one intent, unless it could not go now whatever the result, and its verdict is not due."""
        context, moves = self._context, self._context.records.moves.rows
        cause, uid = key = intent.plan.cause, intent.finding.uid
        if uid in moves and moves[uid].state is not MovePhase.RETRY:
            return
        if this.is_complete and this.chosen and _competes(intent, this.chosen):
            this.next_up.append(intent)
            this.outdated.add(cause)
            return
        pod = context.cluster.pods.get(uid)
        queue = (intent.plan.planner, intent.rank, pod and pod.serving, pod and pod.finished)
        hopeless = queue in this.full or (len(this.eligible) >= _ENOUGH_ELIGIBLE and not self._is_current(intent.plan))
        if uid not in moves and context.now < (until := this.checks.binding_ends(intent)):
            hopeless, self.next_deadline = True, min(self.next_deadline, until)
        if hopeless and cause not in self._unreported:
            this.next_up.append(intent)
            this.skipped = True
            return
        checks = Checks(context, without=uid) if uid in moves else this.checks
        if (
            blocked := checks.check(intent)
            or self._goes_last(pod, this)
            or self._delay(intent, ahead=bool(this.chosen))
        ):
            refusal = blocked[1]
            this.waiting[cause].append(about_finding(cause, intent.finding, context.now, blocked))
            this.next_up += [intent] if refusal.reason.kind is Kind.PACING else []
            this.full |= {queue} if refusal.reason in (Reason.RATE, Reason.IN_FLIGHT) else set()
            self.next_deadline = min(self.next_deadline, max(refusal.until, context.now + _SHORTEST_WAIT))
            return
        self._eligible[key] = self._note_eligible(uid, this.eligible_before.get(key), this.position)
        if this.chosen is None and self._is_confirmed(intent) and not self._yields_to(this.eligible, intent):
            this.chosen = intent
            self._planner_fairness.note_served(intent.plan, [each.plan for each in this.eligible], context.now)
        this.eligible.append(intent)

    def _goes_last(self, pod: Pod | None, this: _Pass) -> Blocked | None:
        context = self._context
        if not (context.config.policy.drain and pod and is_critical(pod)):
            return None
        this.critical_pods_wait = this.critical_pods_wait or critical_pod_refusal(
            context, context.outlook(self._reported)
        )
        return ("wait", this.critical_pods_wait) if this.critical_pods_wait else None

    def _plans_to_check(self, eligible: Iterable[tuple[Cause, str]]) -> list[Plan]:
        """All plans with intents, or in a flood those that the queues pick."""
        context, planners, changed = self._context, self._planners, self._planners.pop_changed()
        self._unreported |= {*planners.causes(), *filter(None, self._reported.by_cause)} if changed is None else changed
        moving = [move.cause for move in context.records.moves.rows.values()]
        reserved = self._planner_fairness.urgent_causes(context.now)
        urgent = (*reserved, *(cause for cause, _ in eligible), *self._next_up, *moving)
        picked: set[Cause] = set()
        self._with_intents = set()
        for rank, causes in planners.causes_by_rank().items():
            queue = self._queues[rank]
            queue.move_to_front(sorted(changed & causes) if changed else ())
            picked.update(queue.pick(causes, urgent, queue.start_batch(context.now)))
            self._with_intents |= causes
        self._renew_verdicts()
        return list(filter(None, map(planners.plan_for, picked)))

    def _renew_verdicts(self) -> None:
        """A verdict can change while its plan does not, so all are due again a while after any change."""
        context = self._context
        state = (context.cluster.edits, context.paused, len(context.records.moves.rows))
        if state != self._renewed_for and self._with_intents:
            due = self._renewed_at + max(_RENEW_SECONDS, len(self._with_intents) / _RENEWALS_PER_SECOND)
            if self._renewed_at <= context.now < due:
                self.next_deadline = min(self.next_deadline, due)
            else:
                self._renewed_at, self._renewed_for = context.now, state
                self._unreported |= self._with_intents

    def _schedule_batches(self, checked: int) -> None:
        """In a flood, the other plans follow if their verdicts are due, or if one of them might go."""
        if checked < len(self._with_intents) and (self._unreported or not self._at_capacity):
            upcoming = (queue.next_batch_at for queue in self._queues.values())
            self.next_deadline = min(self.next_deadline, *(each for each in upcoming if each > self._context.now))

    def _in_order(self, plans: list[Plan]) -> list[Intent]:
        """By rank. Within one, pods that are likely to fail come last, so that they use up no tokens or slots."""
        context = self._context
        if {id(plan) for plan in plans} != {id(plan) for plan in self._sorted[0]}:
            self._sorted = plans, intents_of(plans, context.config.policy)
        failing = {uid: each.pod.node for uid, each in context.cooldowns.refused.items()}
        failing |= {move.pod.uid: move.pod.node for move in context.records.open_moves.in_phase(MovePhase.RETRY)}
        if not (failing or self._rank_fairness.has_starved_rank):
            return self._sorted[1]
        nodes, precedence = set(failing.values()), self._rank_fairness.precedence
        return sorted(
            self._sorted[1], key=lambda e: (precedence(e.rank), e.finding.uid in failing, e.finding.node in nodes)
        )

    def _delay(self, intent: Intent, ahead: int) -> Blocked | None:
        """What keeps back an intent that has passed the checks: its hold, another planner or the rate."""
        now, node = self._context.now, intent.finding.group_node
        if intent.finding.hold and node in self._context.records.groups.rows:
            until = self._held_since.get(node, math.inf) + _HOLD_PROPAGATION_SECONDS
            if now < until:
                return "wait", Refusal(Reason.HOLDING, f"node {node} is first tainted, to keep its pods away", until)
        refusal = self._planner_fairness.refusal(intent.plan, now) or self._tokens.refusal(now, ahead)
        return ("wait", refusal) if refusal else None

    def _note_eligible(self, uid: str, earlier: _Eligible | None, position: int) -> _Eligible:
        pod = self._context.cluster.pods[uid]
        node = self._context.cluster.nodes[pod.node]
        if earlier and earlier.pod is pod and earlier.node is node:
            return earlier
        return _Eligible(earlier.since if earlier else self._context.now, position, pod, node)

    def _is_current(self, plan: Plan) -> bool:
        planner = self._planners.planner_for(plan.cause)
        return planner is not None and self._journal.covers_all_moves(planner.position_of(plan))

    def _is_confirmed(self, intent: Intent) -> bool:
        """Whether its planner has seen every move, and the change that unblocked it, which may make it pointless."""
        planner = self._planners.planner_for(intent.plan.cause)
        planned_at = planner.position_of(intent.plan) if planner else -1
        eligible_at = self._eligible[intent.plan.cause, intent.finding.uid].position
        return planned_at >= eligible_at and self._journal.covers_all_moves(planned_at)

    def _yields_to(self, ahead: list[Intent], intent: Intent) -> bool:
        """Whether an intent of another rank is ahead, and gets a moment more for its planner to confirm it."""
        since = [self._eligible[each.plan.cause, each.finding.uid].since for each in ahead if each.rank != intent.rank]
        until = min(since, default=-math.inf) + _CONFIRMATION_SECONDS
        if self._context.now < until:
            self.next_deadline = min(self.next_deadline, until)
        return self._context.now < until

    def _report(self, checked: set[Cause], this: _Pass) -> None:
        """Makes a decision of each verdict that has changed. Pods that are about to go are left to their moves."""
        context = self._context
        if not (due := (self._unreported - self._with_intents) | (self._unreported & checked)):
            return
        going = {uid for _, uid in self._eligible} | context.records.moves.rows.keys()
        for cause in sorted(filter(self.is_up_to_date, due)):
            self._unreported.remove(cause)
            plan = self._planners.plan_for(cause)
            findings = [e for e in (plan.findings if plan else ()) if e.verdict != "evict" and e.uid not in going]
            verdicts = [self._verdict(cause, each, this.checks) for each in findings] + this.waiting.get(cause, [])
            context.decisions += self._reported.update(cause, verdicts, context.now, going)

    def _verdict(self, cause: Cause, finding: Finding, checks: Checks) -> Decision:
        """The planner's, except that a pod which is queued behind stopped intents is told what stops them."""
        context = self._context
        pod, refusal = context.cluster.pods.get(finding.uid), None
        # Only the verdicts of plans with intents are renewed when the standstill ends.
        if pod and finding.reason == Reason.QUEUED and cause in self._with_intents:
            refusal = checks.standstill(context.config.policy.rule(cause.profile, cause.strategy), finding, pod)
        return about_finding(cause, finding, context.now, ("wait", refusal) if refusal else None)

    def waiting(self) -> Counter[str]:
        """The waiting pods, by reason. In a flood many intents have not been checked yet, and count as `unchecked`."""
        moves, reported = self._context.records.moves.rows, list(self._reported)
        reasons = Counter(each.reason for each in reported if each.verdict == "wait" and each.uid not in moves)
        plans = (plan for planner in self._planners.live for plan in planner.with_intents.values())
        wanted = {each.uid for plan in plans for each in plan.findings if each.verdict == "evict"}
        return reasons + Counter(unchecked=len(wanted - {each.uid for each in reported} - moves.keys()))
