"""The checks that an intent must pass at one moment. Throughout, a pod with an open move counts as gone."""

import math
from functools import cached_property

from unseat.base.units import format_time
from unseat.cluster.moves import STEERING_UNDER_WAY
from unseat.model import Pod
from unseat.policy.rules import Rule
from unseat.policy.windows import window_refusal
from unseat.protocol.messages import Cause, Finding, MovePhase, Verdict
from unseat.protocol.reasons import Rank, Reason, Refusal
from unseat.rules.budgets import budget_refusal
from unseat.rules.cordons import tolerates_cordon
from unseat.rules.limits import grace_seconds
from unseat.rules.move_cooldown import cooldown_refusal
from unseat.rules.protections import protection
from unseat.rules.surge import SurgeRules
from unseat.scheduling.filters import can_book
from unseat.scheduling.layout import Layout
from unseat.scheduling.preemption import contested_room_refusal, may_preempt, preemption_refusal
from unseat.scheduling.waiting import with_waiting_pods
from unseat_evictor.checks.brakes import applies_to, brakes
from unseat_evictor.checks.limits import UNCONFIRMED, Limits
from unseat_evictor.checks.slots import Slots
from unseat_evictor.checks.steering import spread_refusal, steering_refusal
from unseat_evictor.checks.workloads import WorkloadChecks
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent

Blocked = tuple[Verdict, Refusal]
MOST_HOLDS = 3
_BINDING_SECONDS = 1
_SAME_CAUSE_SECONDS = 15  # beyond the grace period. One workload's stuck replacement must not stop all of Low or High


class Checks:
    """It caches, so it must not outlive a change to the cluster, the records or the time."""

    def __init__(self, context: Context, without: str = "", requested: str = "") -> None:
        """`without` is the UID of a pod whose own open move is left out, so that it can be checked again.

        `requested` is that of a pod which another tool asks to evict, and which may have no delay yet.
        """
        self._context, self._cluster, self._records = context, context.cluster, context.records
        self.moves = context.records.open_moves.without(without)
        asked_for = {requested, *filter(context.running_delay, context.records.delays.rows)}
        self.surge = SurgeRules(
            context.cluster, context.config.policy, self.moves, context.now, asked_for, context.admitted
        )
        self._windows: dict[str, Refusal | None] = {}
        self._groups: dict[tuple[Cause, str], Refusal | None] = {}
        self.workloads = WorkloadChecks(context, self.moves, self.surge)

    def check(self, intent: Intent) -> Blocked | None:
        """None if the pod may go now. Its own reasons come first, so that a verdict does not change with each move."""
        if intent.finding.reason == Reason.REQUESTED:
            return self._check_requested(intent.finding.uid)
        if blocked := self._check_pod(intent):
            return blocked
        finding, pod = intent.finding, self._cluster.pods[intent.finding.uid]
        if (
            refusal := self._group(intent)
            or self._steering(finding, pod)
            or self._other_moves(intent, pod)
            or self._slots.refusal(intent, pod, self.surge.applies(pod))
            or self._preemption(finding, pod)
        ):
            lacks_room = refusal.reason in (Reason.NO_ROOM, Reason.WOULD_PREEMPT)
            return "spare" if lacks_room and not finding.cordon else "wait", refusal
        return None

    def _check_requested(self, uid: str) -> Blocked | None:
        """For a pod whose eviction by another tool is delayed. It moves only by a surge; see `checks/delays.py`."""
        context, pod = self._context, self._cluster.pods.get(uid)
        if context.paused or context.settings.paused:
            return "wait", Refusal(Reason.PAUSED, "evictions are paused")
        if pod is None or not pod.active or pod.node not in self._cluster.nodes or uid in context.admitted:
            return "wait", Refusal(Reason.STALE, "the pod is on its way out")
        if refusal := self.surge.delay(pod) or self.budget_refusal(pod, surged=True):
            return "wait", refusal
        if not (context.running_delay(uid) and self.surge.applies(pod)):
            return "wait", Refusal(Reason.STALE, "its eviction is admitted when it is asked for again")
        return context.cooldowns.check(pod, self._cluster.budgets_of(pod), context.now)

    def requested_preemption(self, pod: Pod) -> Refusal | None:
        """Refuses if a surge could preempt where the plain eviction, whose room the replacement may take, would not."""
        if pod.template.rules.barred_by(self._cluster.nodes[pod.node]) or not may_preempt(self._layout, pod):
            return None
        return preemption_refusal(self._layout_with_pending, pod, True, None, self.moves.needing_room)

    def _check_pod(self, intent: Intent) -> Blocked | None:
        """The checks that do not depend on the order of moves."""
        finding, rule, config = intent.finding, intent.rule, self._context.config
        pod = self._cluster.pods.get(finding.uid)
        if rule is None or self._context.policy_differs:
            return "wait", Refusal(Reason.POLICY_DIFFERS, "the evictor's policy differs from the planner's")
        if pod is None or pod.node != finding.node or pod.uid in self._context.admitted:
            return "wait", Refusal(Reason.STALE, "the pod has changed since it was judged")
        if refusal := protection(self._cluster, rule, pod, self._context.now, lambda: rule.evictor.min_replicas):
            return "spare", refusal
        if refusal := self.surge.unreadable(pod) or self.surge.last_pod_refusal(pod):
            return "spare", refusal
        if pod.created > config.created_by:
            return "spare", Refusal(Reason.NEW_POD, "it was created after this run began")
        if config.background and pod.evacuating:
            return "wait", Refusal(Reason.BACKGROUND, "its controller is moving it in the background")
        refusal = (
            self._move_cooldown(rule, pod)
            or self._budget(pod)
            or self.workloads.refusal(rule, pod)
            or self._backoff(intent)
            or self.standstill(rule, finding, pod)
            or self._limits.refusal(intent, [pod])
        )
        if refusal:
            return "spare" if refusal.reason == Reason.SEVERAL_PDBS else "wait", refusal
        return self._context.cooldowns.check(pod, self._cluster.budgets_of(pod), self._context.now)

    def _move_cooldown(self, rule: Rule, pod: Pod) -> Refusal | None:
        is_placed = self.moves.replaced_by(pod.uid) or pod.uid in self._records.past_evictions.by_replacement
        return cooldown_refusal(self._context.settings, rule, pod, self._context.now) if is_placed else None

    def _budget(self, pod: Pod) -> Refusal | None:
        """Where the extra pod of a surge would meet the budget, the refusal says why there is none."""
        refusal = self.budget_refusal(pod)
        if refusal is None or not self.surge.is_needed(pod) or self.budget_refusal(pod, surged=True):
            return refusal
        return None if self.surge.applies(pod) else Refusal(refusal.reason, refusal.detail + self.surge.why_not(pod))

    def budget_refusal(self, pod: Pod, surged: bool = False) -> Refusal | None:
        if not self._cluster.budgets:
            return None
        return budget_refusal(self._cluster, pod, self.moves, self._unconfirmed, surged)

    def is_backed_off_or_over_limit(self, intent: Intent) -> bool:
        pod = self._cluster.pods.get(intent.finding.uid)
        return bool(self._backoff(intent) or (pod and self._limits.refusal(intent, [pod])))

    @cached_property
    def _unconfirmed(self) -> set[str]:
        """The moves whose eviction the API server has not been seen to accept."""
        return {move.pod.uid for move in self.moves.in_phase(*UNCONFIRMED)}

    def _backoff(self, intent: Intent) -> Refusal | None:
        """Refuses while the cause backs off, or would only restart a broken pod once more."""
        backoff = self._records.backoffs.rows.get(intent.plan.cause)
        pod = self._cluster.pods.get(intent.finding.uid)
        if backoff and backoff.why and self._context.config.policy.drain and pod and tolerates_cordon(pod):
            return Refusal(Reason.BACKOFF, backoff.why)  # as kubectl does, a drain gives such a pod one try
        if backoff and self._context.now < backoff.until:
            detail = f"{backoff.why}, so unseat does not try again until {format_time(backoff.until)}"
            return Refusal(Reason.BACKOFF, detail, backoff.until)
        earlier = self.moves.replaced_by(intent.finding.uid)
        if earlier and earlier.cause == intent.plan.cause and intent.rank is Rank.HOUSEKEEPING:
            return Refusal(Reason.BACKOFF, f"it replaces {earlier.pod.name}, whose eviction has not helped so far")
        return None

    @cached_property
    def cluster_wide(self) -> list[Refusal]:
        """A pause, a closed window, and the brakes that are on."""
        settings, now, refusals = self._context.settings, self._context.now, []
        if settings.paused or self._context.paused:
            source = "the policy" if settings.paused else "`unseat pause`"
            refusals.append(Refusal(Reason.PAUSED, f"evictions are paused by {source}"))
        if closed := window_refusal(settings.windows, now):
            refusals.append(closed)
        return refusals + brakes(self._context)

    def standstill(self, rule: Rule | None, finding: Finding, pod: Pod) -> Refusal | None:
        """The pause, closed window or brake that stops this eviction, and all that are queued behind it."""
        for refusal in self.cluster_wide:
            if applies_to(refusal, finding, pod):
                return refusal
        return self.profile_window(rule)

    def profile_window(self, rule: Rule | None) -> Refusal | None:
        """Refuses while the windows of the rule's profile are closed."""
        if rule is None or not rule.windows:
            return None
        if rule.profile not in self._windows:
            self._windows[rule.profile] = window_refusal(rule.windows, self._context.now, f"of profile {rule.profile}")
        return self._windows[rule.profile]

    @cached_property
    def _limits(self) -> Limits:
        return Limits(self._context, self.moves)

    def _group(self, intent: Intent) -> Refusal | None:
        """For a move that belongs to a group: refuses unless the group can begin, and it is this pod's turn."""
        finding, cause = intent.finding, intent.plan.cause
        if not (finding.hold or finding.atomic):
            return None
        group = self._records.groups.rows.get(finding.group_node)
        if group and (group.ended or group.cause != cause):
            return Refusal(Reason.HOLDS_BUSY, f"another plan for node {finding.group_node} has to end first")
        if finding.atomic and not group:
            if (key := (cause, finding.group_node)) not in self._groups:
                self._groups[key] = self._all_can_go(intent, self._left_to_go(intent))
            if refusal := self._groups[key]:
                return refusal
        # Each landing was predicted after the ones before it.
        if finding.atomic and not finding.steer and (first := self._left_to_go(intent)[0]) != finding:
            return Refusal(Reason.QUEUED, f"{first.pod} has to go first")
        return None if group else self._group_can_open(intent)

    def _left_to_go(self, intent: Intent) -> list[Finding]:
        """The intents of the same group whose pods are not moving yet."""
        intents = (each for each in intent.plan.findings if each.verdict == "evict")
        node, leaving = intent.finding.group_node, self.moves.leaving
        return [each for each in intents if each.group_node == node and each.uid not in leaving]

    def _all_can_go(self, intent: Intent, findings: list[Finding]) -> Refusal | None:
        for other in findings:
            if blocked := self._check_pod(Intent(intent.plan, other, intent.rule, intent.rank)):
                detail = f"{other.pod} would have to go too, and {blocked[1].detail}"
                return Refusal(Reason.WHOLE_PLAN, detail, blocked[1].until)
        planned = {uid for each in self._records.groups if not each.ended for uid in each.planned}
        reserved = (self._cluster.pods.get(uid) for uid in sorted(planned - self.moves.keys()))
        own = [self._cluster.pods[each.uid] for each in findings]
        return self._limits.refusal(intent, own, [pod for pod in reserved if pod and pod.active])

    def _group_can_open(self, intent: Intent) -> Refusal | None:
        finding, running = intent.finding, [each for each in self._records.groups if not each.ended]
        if starting := next((each for each in running if each.cause == intent.plan.cause and not each.victims), None):
            return Refusal(Reason.LANDING, f"the plan for node {starting.node} has to begin first")
        if finding.hold and self._cluster.nodes[finding.group_node].held_by is not None:
            return Refusal(Reason.HOLDS_BUSY, f"node {finding.group_node} still has another plan's taint")
        if finding.hold and sum(each.hold for each in running) >= MOST_HOLDS:
            return Refusal(Reason.HOLDS_BUSY, f"only {MOST_HOLDS} nodes are tainted for emptying at a time")
        return None

    def _steering(self, finding: Finding, pod: Pod) -> Refusal | None:
        if not finding.steer:
            return None
        refusal = steering_refusal(self._context, finding, pod, self.moves.needing_room)
        return refusal or spread_refusal(self._context, self._layout, finding, pod, self.surge.applies(pod))

    def _other_moves(self, intent: Intent, pod: Pod) -> Refusal | None:
        """Refuses if another move has reserved the room, is unconfirmed, or must see its replacement bound first."""
        if (intent.finding.room or intent.finding.steer) and not self.target(intent.finding, pod):
            return Refusal(Reason.NO_ROOM, "other moves have claimed the room for its replacement")
        own = self._records.moves.rows.get(pod.uid)
        retrying = own is not None and (own.state is MovePhase.RETRY or own.attempt > 1)
        if own and own.state is MovePhase.RETRY and self.surge.applies(pod):
            return Refusal(Reason.UNCONFIRMED, "it can surge once its last eviction is sure to have had no effect")
        for move in (*self.moves.in_phase(MovePhase.UNSURE, MovePhase.RETRY), *self.moves.needing_room):
            related = move.cause == intent.plan.cause or move.pod.owner_uid == pod.owner_uid
            if related and move.state in (MovePhase.UNSURE, MovePhase.RETRY) and not retrying:
                return Refusal(Reason.UNCONFIRMED, f"it is not yet known whether {move.pod.name} was evicted")
            # A forecast is surest when no other replacement is on its way to the scheduler.
            if move.pod.owner_uid == pod.owner_uid:
                until = math.inf
            elif related:
                until = move.opened + grace_seconds(self._context.config.policy, move.pod) + _SAME_CAUSE_SECONDS
            else:
                until = move.opened + _BINDING_SECONDS
            both_chosen = intent.finding.steer and move.steering in STEERING_UNDER_WAY
            if intent.plan.balancing and not both_chosen and move.needs_room and self._context.now < until:
                return Refusal(Reason.LANDING, f"the replacement of {move.pod.name} has to get a node first", until)
        return None

    def binding_ends(self, intent: Intent) -> float:
        """Until when `_other_moves` is sure to refuse the intent, whatever its pod. It is far cheaper than `check`."""
        return self._binding_ends if intent.plan.balancing and not intent.finding.steer else -math.inf

    @cached_property
    def _binding_ends(self) -> float:
        return max((move.opened + _BINDING_SECONDS for move in self.moves.needing_room), default=-math.inf)

    def _preemption(self, finding: Finding, pod: Pod) -> Refusal | None:
        """Refuses if this move's replacement could preempt a pod, or make another move's do so."""
        moves, grace = self.moves.needing_room, self._context.config.policy.document.grace_period_seconds
        refusal = None if finding.steer else contested_room_refusal(self._layout, pod, moves)
        if refusal or not may_preempt(self._layout, pod):
            return refusal
        return preemption_refusal(self._layout_with_pending, pod, self.surge.applies(pod), grace, moves)

    @cached_property
    def _layout_with_pending(self) -> Layout:
        return with_waiting_pods(self._layout, self.moves, self._context.settings.scheduler_scoring)

    @cached_property
    def _layout(self) -> Layout:
        return Layout.with_moves(self._cluster, self.moves)

    def target(self, finding: Finding, pod: Pod) -> str | None:
        """Where to reserve the replacement's room: at the target, or if not steered, at any node that was named."""
        if finding.steer:
            return finding.target if finding.target and can_book(self._layout, pod, finding.target) else None
        if not finding.room or finding.target == pod.node:
            return finding.target
        for name in sorted(finding.room, key=lambda name: name != finding.target):
            if can_book(self._layout, pod, name):
                return name
        return None

    @cached_property
    def _slots(self) -> Slots:
        return Slots(self._context, self.moves)
