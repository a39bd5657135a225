"""The checks that an intent must pass at one moment. Throughout, a pod with an open move counts as gone."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from unseat.budgets import budget_refusal
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import Health, health
from unseat.messages import Finding, Move, Verdict
from unseat.model import Pod
from unseat.policy.rules import Policy, Rule
from unseat.protections import forces_eviction, protection
from unseat.reasons import Reason, Refusal
from unseat.scheduling.fit import shortage
from unseat.scheduling.layout import Layout
from unseat.units import format_time
from unseat_evictor.checks.brakes import CORDONS, brakes
from unseat_evictor.checks.limits import Limits
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.intents import Intent
from unseat_evictor.state.records import Records

Blocked = tuple[Verdict, Refusal]
PACING = ("rate", "in-flight", "landing", "holding")
MOST_HOLDS = 3
_BINDING_SECONDS = 1
_UNSENT = ("opened", "unsure", "retry")


@dataclass
class Checks:
    terms: EvictorConfig
    cluster: Cluster
    records: Records
    moves: Mapping[str, Move]
    now: float
    paused: bool = False
    _health: dict[str, Health] = field(default_factory=dict)
    _replicas: dict[str, tuple[int, int]] = field(default_factory=dict)

    def check(self, intent: Intent) -> Blocked | None:
        """The pod's own reasons come before the cluster's, so that a verdict does not change with every eviction."""
        if blocked := self._check_alone(intent):
            return blocked
        finding = intent.finding
        refusal = self._clearing(intent) or self._turn(intent, self.cluster.pods[finding.uid]) or self._in_flight()
        return (
            ("spare" if refusal.reason == Reason.NO_ROOM and not finding.cordon else "wait", refusal)
            if refusal
            else None
        )

    def _check_alone(self, intent: Intent) -> Blocked | None:
        finding, rule = intent.finding, intent.rule
        pod = self.cluster.pods.get(finding.uid)
        if rule is None or rule.digest != intent.plan.digest:
            return "wait", Refusal(Reason.POLICY_DIFFERS, "the evictor's policy differs from the planner's")
        if pod is None or pod.node != finding.node:
            return "wait", Refusal(Reason.STALE, "the pod has changed since it was judged")
        if refusal := protection(self.cluster, rule, pod, self.now, lambda: rule.evictor.min_replicas):
            return "spare", refusal
        if pod.created > self.terms.created_by:
            return "spare", Refusal(Reason.NEW_POD, "it was created after this run began")
        if self.terms.background and pod.evacuating:
            return "wait", Refusal(Reason.BACKGROUND, "its controller is moving it in the background")
        refusal = (
            budget_refusal(self.cluster, pod, self.moves, self._unsent)
            or self._min_replicas(rule, pod)
            or self._availability(pod)
            or self._backoff(intent)
            or next((each for each in self.halts if finding.cordon or each.reason != CORDONS), None)
            or self._limits.refusal(intent, [pod])
        )
        return ("spare" if refusal.reason == Reason.SEVERAL_PDBS else "wait", refusal) if refusal else None

    def is_stopped(self, intent: Intent) -> bool:
        pod = self.cluster.pods.get(intent.finding.uid)
        return bool(self._backoff(intent) or (pod and self._limits.refusal(intent, [pod])))

    def _clearing(self, intent: Intent) -> Refusal | None:
        finding, cause = intent.finding, intent.plan.cause
        if not (finding.hold or finding.whole):
            return None
        clearing = self.records.clearings.rows.get(finding.node)
        if clearing and (clearing.ended or clearing.cause != cause):
            return Refusal(Reason.HOLDS_BUSY, f"another plan for node {finding.node} has to end first")
        if finding.whole:
            group = [
                each
                for each in intent.plan.findings
                if (each.node, each.verdict) == (finding.node, "evict") and each.uid not in self._displaced
            ]
            if not clearing and (refusal := self._whole(intent, group)):
                return refusal
            if group[0] != finding:  # each landing was predicted after the ones before it
                return Refusal(Reason.QUEUED, f"{group[0].pod} has to go first")
        return None if clearing else self._new_clearing(intent)

    def _whole(self, intent: Intent, group: list[Finding]) -> Refusal | None:
        for other in group:
            if blocked := self._check_alone(Intent(intent.plan, other, intent.rule)):
                refusal = blocked[1]
                return Refusal(
                    Reason.WHOLE_PLAN, f"{other.pod} would have to go too, and {refusal.detail}", refusal.until
                )
        promised = {uid for each in self.records.clearings if not each.ended for uid in each.planned}
        pods = (self.cluster.pods.get(uid) for uid in sorted(promised - self.moves.keys()))
        own = [self.cluster.pods[each.uid] for each in group]
        return self._limits.refusal(intent, own, [pod for pod in pods if pod and pod.active])

    def _new_clearing(self, intent: Intent) -> Refusal | None:
        running = [each for each in self.records.clearings if not each.ended]
        if starting := next((each for each in running if each.cause == intent.plan.cause and not each.victims), None):
            return Refusal(Reason.LANDING, f"the plan for node {starting.node} has to begin first")
        if intent.finding.hold and self.cluster.nodes[intent.finding.node].held_by is not None:
            return Refusal(Reason.HOLDS_BUSY, f"node {intent.finding.node} is still held for something else")
        if intent.finding.hold and sum(each.hold for each in running) >= MOST_HOLDS:
            return Refusal(Reason.HOLDS_BUSY, f"{MOST_HOLDS} nodes are held already")
        return None

    @cached_property
    def _displaced(self) -> set[str]:
        return {uid for uid, move in self.moves.items() if move.displaces}

    @cached_property
    def _unsent(self) -> set[str]:
        return {uid for uid, move in self.moves.items() if move.state in _UNSENT}

    def health(self, pod: Pod) -> Health:
        if pod.owner_uid not in self._health:
            self._health[pod.owner_uid] = health(self.cluster, pod, self.moves)
        return self._health[pod.owner_uid]

    def _min_replicas(self, rule: Rule, pod: Pod) -> Refusal | None:
        floor, uid = rule.evictor.min_replicas, pod.owner_uid
        if floor < 2 or pod.owner is None:
            return None
        if uid not in self._replicas:
            pods = [each for each in self.cluster.owned_by[uid] if each.active and each.uid not in self.moves]
            self._replicas[uid] = len(pods), sum(each.ready for each in pods)
        active, ready = self._replicas[uid]
        if forces_eviction(pod):  # the annotation lets a small workload move, but still one pod at a time
            owner = self.cluster.owners.get(uid)
            floor = min(floor, owner.replicas if owner else active)
        if active < floor or (pod.serving and ready < floor):
            return Refusal(
                Reason.MIN_REPLICAS, f"its controller has {ready} of {active} pods ready, and minReplicas is {floor}"
            )
        return None

    def _availability(self, pod: Pod) -> Refusal | None:
        if pod.finished:
            return None
        state = self.health(pod)
        if state.desired is None:
            if any(move.pod.owner_uid == pod.owner_uid and not move.pod.finished for move in self.moves.values()):
                return Refusal(Reason.UNAVAILABLE, "its owner is not watched, so its pods move one at a time")
            if pod.ready and (debt := self.records.debts.rows.get(pod.owner_uid)):
                return Refusal(
                    Reason.UNAVAILABLE, f"its workload is not yet back to {debt.ready} ready pods", debt.until
                )
        allowed = self.terms.policy.settings.max_unavailable_per_workload.of(state.size)
        if pod.ready and state.unavailable >= allowed:
            detail = (
                f"its workload has {state.unavailable} of {state.size} replicas unavailable, and may have {allowed}"
            )
            return Refusal(Reason.UNAVAILABLE, detail)
        return None

    def _backoff(self, intent: Intent) -> Refusal | None:
        history = self.records.histories.rows.get(intent.plan.cause)
        if history and self.now < history.until:
            return Refusal(
                Reason.BACKOFF, f"{history.why}, so it backs off until {format_time(history.until)}", history.until
            )
        return None

    @cached_property
    def halts(self) -> list[Refusal]:
        settings, halts = self.terms.policy.settings, []
        if settings.paused or self.paused:
            halts.append(
                Refusal(Reason.PAUSED, f"evictions are paused by the {'policy' if settings.paused else 'Lease'}")
            )
        opens = min((window.opens(self.now) for window in settings.windows), default=self.now)
        if opens > self.now:
            when = f"the next opens at {format_time(opens)}" if opens < math.inf else "none will open"
            halts.append(Refusal(Reason.WINDOW, f"no window is open; {when}", opens))
        return halts + brakes(self.cluster, self.records.stalls.rows.get(None), self.now)

    @cached_property
    def _limits(self) -> Limits:
        terms = self.terms
        pending = [move for move in self.moves.values() if move.state in (*_UNSENT, "denied")]
        others = self.cluster.evacuating.values() if terms.background else ()
        return Limits(terms.policy.document, terms.window, self.records.evictions, pending, others)

    def _turn(self, intent: Intent, pod: Pod) -> Refusal | None:
        """What open moves have a prior claim to."""
        if intent.finding.room and not self.target(intent.finding, pod):
            return Refusal(Reason.NO_ROOM, "other moves have claimed the room for its replacement")
        own = self.records.moves.rows.get(pod.uid)
        retrying = own is not None and (own.state == "retry" or own.attempt > 1)
        for move in self.moves.values():
            related = move.cause == intent.plan.cause or move.pod.owner_uid == pod.owner_uid
            if related and move.state in ("unsure", "retry") and not retrying:
                return Refusal(Reason.UNCONFIRMED, f"the eviction of {move.pod.name} has to be settled first")
            # A forecast is surest when no other replacement is on its way to the scheduler.
            until = math.inf if related else move.opened + _BINDING_SECONDS
            if intent.plan.balancing and move.needs_room and self.now < until:
                return Refusal(Reason.LANDING, f"the replacement of {move.pod.name} has to land first", until)
        return None

    @cached_property
    def _layout(self) -> Layout:
        return Layout.with_moves(self.cluster, self.moves.values())

    def target(self, finding: Finding, pod: Pod) -> str | None:
        """The node on which to book the replacement."""
        if not finding.room or finding.target == pod.node:
            return finding.target
        for name in sorted(finding.room, key=lambda name: name != finding.target):
            node = self.cluster.nodes.get(name)
            if node and not shortage(pod.template.demand, pod.template.ports, node, self._layout.usage(name)):
                return name
        return None

    def _in_flight(self) -> Refusal | None:
        most = self.terms.policy.settings.max_in_flight or min(max(len(self.cluster.nodes) // 10, 5), 100)
        if len(self.moves) >= most:
            return Refusal(Reason.IN_FLIGHT, f"maxInFlight allows {most} open moves")
        return None


class Rate:
    """A token bucket."""

    def __init__(self, policy: Policy) -> None:
        self._interval, self._burst = 1 / policy.settings.evictions_per_second, policy.settings.burst
        self._owed, self._at = 0.0, -math.inf

    def _debt(self, now: float) -> float:
        return max(0, self._owed - max(0, now - self._at) / self._interval)

    def refusal(self, now: float, ahead: int = 0) -> Blocked | None:
        """`ahead` evictions are about to take their tokens first."""
        if (short := self._debt(now) + ahead + 1 - self._burst) > 0:
            return "wait", Refusal(
                Reason.RATE, "evictionsPerSecond and burst are used up", now + short * self._interval
            )
        return None

    def spend(self, now: float) -> None:
        self._owed, self._at = self._debt(now) + 1, now
