"""The planners' plans, as far as the log has been read.

A scope's plan is taken from the planner that claims the scope. While shares change two may, and the one that has got
further counts. A planner that is still evaluating a new share claims of it only the scopes that it has sent a plan for.
Planners with another policy than the evictor's count only if there is no other, and are never obeyed.
"""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

from msgspec.structs import replace

from unseat.messages import Cause, Finding, LogMessage, Plan, PlannerHeartbeat, PlannerStatus, PlansReset
from unseat.policy.rules import Policy, Rule
from unseat.sharding import owner_of

PLANNER_SILENCE_SECONDS = 10
_OTHER_POLICY = -1  # no rule has this digest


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

    def claims(self, cause: Cause) -> bool:
        beat = self.heartbeat
        if beat is None:
            return False
        if beat.adopting and cause in self.plans and owner_of(cause.scope, beat.adopting) == beat.planner:
            return True
        return owner_of(cause.scope, beat.peers) == beat.planner if beat.peers else not beat.starting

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
        self._epoch, self._policy = epoch, policy
        self._sources: dict[str, Source] = {}
        self.live: list[Source] = []
        self.changed: set[Cause] | None = None  # since it was last taken; None is all

    def take(self, message: LogMessage, now: float) -> None:
        if isinstance(message, PlansReset):
            self._forget(message.planner)
            self._sources[message.planner] = Source(now)
        elif isinstance(message, PlannerHeartbeat) and message.leaving:
            self._forget(message.planner)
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
            if self.changed is not None:
                self.changed.add(message.cause)

    def _forget(self, planner: str) -> None:
        if (source := self._sources.pop(planner, None)) in self.live:
            self.live, self.changed = [each for each in self.live if each is not source], None

    def knows(self, planner: str) -> bool:
        return planner in self._sources

    def refresh(self, now: float) -> None:
        """Brings `live` up to date."""
        self._sources = {
            name: each for name, each in self._sources.items() if now - each.seen < PLANNER_SILENCE_SECONDS
        }
        live = [source for source in self._sources.values() if source.heartbeat]
        live = list(filter(self._agrees, live)) or live
        if live != self.live:
            self.live, self.changed = live, None

    def _agrees(self, source: Source) -> bool:
        beat = source.heartbeat
        return beat is not None and beat.policy_hash == self._policy.hash

    def source_for(self, cause: Cause) -> Source | None:
        claiming = (source for source in self.live if source.claims(cause))
        return max(claiming, key=lambda source: (source.position, source.seen), default=None)

    def plan_for(self, cause: Cause) -> Plan | None:
        source = self.source_for(cause)
        plan = source.plans.get(cause) if source else None
        return replace(plan, digest=_OTHER_POLICY) if source and plan and not self._agrees(source) else plan

    def causes(self, with_intents: bool = False) -> set[Cause]:
        return set().union(*(source.with_intents if with_intents else source.plans for source in self.live))

    @property
    def shared_out(self) -> bool:
        """Whether every scope has a planner."""
        beats = {source.heartbeat.planner: source.heartbeat for source in self.live if source.heartbeat}
        return any(
            not beat.starting and all(name in beats and beats[name].peers == beat.peers for name in beat.peers)
            for beat in beats.values()
        )

    @property
    def complete(self) -> bool:
        """Whether they have also evaluated all that they know of."""
        return self.shared_out and not any(source.heartbeat and source.heartbeat.busy for source in self.live)

    def describe(self, now: float) -> tuple[PlannerStatus, ...]:
        return tuple(
            PlannerStatus(
                name,
                0 if beat.starting else 1 / (len(beat.peers) or 1),
                len(source.plans),
                beat.policy_hash,
                now - source.seen,
            )
            for name, source in sorted(self._sources.items())
            if (beat := source.heartbeat)
        )
