"""The planners' plans, as far as the log has been read.

Planners each plan every scope, so one of them leads, and the others' plans are kept for when it fails or falls behind.
A planner with another policy than the evictor's leads only if there is no other.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from unseat.messages import Cause, Finding, LogMessage, Plan, PlannerHeartbeat, PlansReset
from unseat.policy.rules import Policy, Rule

PLANNER_SILENCE_SECONDS = 10
_LAG_SECONDS = 1


@dataclass(frozen=True, slots=True)
class Intent:
    plan: Plan
    finding: Finding
    rule: Rule | None  # in the evictor's own policy


def intents_of(plans: Iterable[Plan], policy: Policy) -> list[Intent]:
    """In the order in which they are served: the policy's, then each strategy's own."""
    rules = {(rule.profile, rule.strategy): (place, rule) for place, rule in enumerate(policy.rules)}
    ranked = []
    for plan in plans:
        place, rule = rules.get((plan.cause.profile, plan.cause.strategy), (len(rules), None))
        rank = -math.inf
        for step, finding in enumerate(plan.findings):
            if finding.verdict == "evict":
                rank = max(rank, finding.rank)  # a plan's own order stands
                ranked.append(((place, rank, plan.cause, step), Intent(plan, finding, rule)))
    return [intent for _, intent in sorted(ranked, key=lambda each: each[0])]


@dataclass(eq=False)
class Source:
    seen: float
    plans: dict[Cause, Plan] = field(default_factory=dict)
    with_intents: dict[Cause, Plan] = field(default_factory=dict)
    heartbeat: PlannerHeartbeat | None = None  # none while its plans are still arriving
    all_current_at: int = -1
    current_at: dict[Cause, int] = field(default_factory=dict)  # predicted plans that have got further than that

    @property
    def position(self) -> int:
        return self.heartbeat.sequence if self.heartbeat else -1

    def position_of(self, plan: Plan) -> int:
        return self.current_at.get(plan.cause, self.all_current_at) if plan.predicted else self.position

    def hear(self, heartbeat: PlannerHeartbeat) -> None:
        self.heartbeat = heartbeat
        if heartbeat.current is None:
            self.all_current_at, self.current_at = heartbeat.sequence, {}
        else:
            self.current_at.update(dict.fromkeys(heartbeat.current, heartbeat.sequence))


class Planners:
    def __init__(self, epoch: str, policy: Policy) -> None:
        self._epoch, self._policy = epoch, policy.digest
        self._sources: dict[str, Source] = {}
        self._lag: tuple[int, float] | None = None  # a position that another planner had reached, and when
        self.lead: Source | None = None
        self.changed: set[Cause] | None = None  # among the lead's plans; None is all

    def take(self, message: LogMessage, now: float) -> None:
        if isinstance(message, PlansReset):
            self._sources[message.planner] = Source(now)
        elif isinstance(message, PlannerHeartbeat) and (source := self._sources.get(message.planner)):
            source.seen = now
            if message.epoch == self._epoch:
                source.hear(message)
        elif isinstance(message, Plan) and (source := self._sources.get(message.planner)):
            source.plans.pop(message.cause, None)
            source.with_intents.pop(message.cause, None)
            source.current_at.pop(message.cause, None)
            if message.findings:
                source.plans[message.cause] = message
            if any(finding.verdict == "evict" for finding in message.findings):
                source.with_intents[message.cause] = message
            if source is self.lead and self.changed is not None:
                self.changed.add(message.cause)

    def knows(self, planner: str) -> bool:
        return planner in self._sources

    def choose(self, now: float) -> Source | None:
        self._sources = {
            name: each for name, each in self._sources.items() if now - each.seen < PLANNER_SILENCE_SECONDS
        }
        live = [source for source in self._sources.values() if source.heartbeat]
        live = [source for source in live if source.heartbeat and source.heartbeat.policy == self._policy] or live
        best, lead = max(live, key=lambda source: source.position, default=None), self.lead
        if best and lead in live and lead:
            if self._lag is None or lead.position >= self._lag[0]:
                self._lag = (best.position, now) if best.position > lead.position else None
            if self._lag is None or now - self._lag[1] < _LAG_SECONDS:
                return lead
        self.lead, self._lag, self.changed = best, None, None
        return best
