"""The planners and their plans, as far as the log has been read.

A scope's plan is taken from the planner whose shard holds the scope. While shards change two may claim it, and the one
that has read further counts. Planners with another policy than the evictor's count only if there is no other, and are
never obeyed.
"""

import math
from dataclasses import dataclass, field
from itertools import chain

from unseat.policy.rules import Policy
from unseat.protocol.messages import NEXT_NODES, Cause, LogMessage, Plan, PlannerHeartbeat, PlansReset
from unseat.protocol.reasons import Rank, rank_of
from unseat.protocol.sharding import owner_of
from unseat.protocol.status import PlannerStatus

PLANNER_SILENCE_SECONDS = 10
_ASK_AGAIN_SECONDS = 3


@dataclass(eq=False)
class Planner:
    """One planner's current plans, and how far along the log it has evaluated them."""

    last_heard: float
    plans: dict[Cause, Plan] = field(default_factory=dict)
    with_intents: dict[Cause, Plan] = field(default_factory=dict)
    by_rank: dict[Rank, set[Cause]] = field(default_factory=lambda: {rank: set() for rank in Rank})  # of those
    next_nodes: dict[Cause, tuple[str, ...]] = field(default_factory=dict)
    heartbeat: PlannerHeartbeat | None = None  # None while its plans are still arriving
    _all_evaluated_to: int = -1
    _evaluated_to: dict[Cause, int] = field(default_factory=dict)  # predicted plans that have got further than that

    @property
    def position(self) -> int:
        """The sequence of the last log entry that it has read."""
        return self.heartbeat.sequence if self.heartbeat else -1

    def position_of(self, plan: Plan) -> int:
        """The last log entry that the plan takes into account. One that rests on a forecast may lag behind."""
        return self._evaluated_to.get(plan.cause, self._all_evaluated_to) if plan.predicted else self.position

    def claims(self, cause: Cause) -> bool:
        """Whether the scope is in its shard. Of a shard that it is still evaluating, only sent plans count."""
        beat = self.heartbeat
        if beat is None:
            return False
        if beat.adopting and cause in self.plans and owner_of(cause.scope, beat.adopting) == beat.planner:
            return True
        return bool(beat.peers) and owner_of(cause.scope, beat.peers) == beat.planner

    def take_heartbeat(self, heartbeat: PlannerHeartbeat) -> None:
        self.heartbeat = heartbeat
        if heartbeat.current is None:
            self._all_evaluated_to, self._evaluated_to = heartbeat.sequence, {}
        else:
            self._evaluated_to.update(dict.fromkeys(heartbeat.current, heartbeat.sequence))

    def take_plan(self, plan: Plan) -> None:
        if plan.cause.scope == NEXT_NODES:
            self.next_nodes[plan.cause] = plan.next_nodes
            return
        for table in (self.plans, self.with_intents, self._evaluated_to):
            table.pop(plan.cause, None)
        if plan.findings:
            self.plans[plan.cause] = plan
        for causes in self.by_rank.values():
            causes.discard(plan.cause)
        if ranks := [rank_of(each.reason, each.soft_spread) for each in plan.findings if each.verdict == "evict"]:
            self.with_intents[plan.cause] = plan
            self.by_rank[min(ranks)].add(plan.cause)


class Planners:
    """All planners that follow the same watcher epoch as the evictor."""

    def __init__(self, epoch: str, policy: Policy) -> None:
        self._epoch, self._policy = epoch, policy
        self._by_name: dict[str, Planner] = {}
        self._plans_missing, self._asked_at = True, -math.inf
        self._changed: set[Cause] | None = None
        self.live: list[Planner] = []  # as of the last `refresh`

    def take(self, message: LogMessage, now: float) -> None:
        """Takes any message of the log, and ignores those that are not from a planner."""
        if isinstance(message, PlansReset):
            self._forget(message.planner)
            self._by_name[message.planner] = Planner(now)
        elif isinstance(message, PlannerHeartbeat) and message.leaving:
            self._forget(message.planner)
        elif isinstance(message, PlannerHeartbeat) and (planner := self._by_name.get(message.planner)):
            planner.last_heard = now
            if message.epoch == self._epoch:
                planner.take_heartbeat(message)
        elif isinstance(message, PlannerHeartbeat):
            self._plans_missing |= abs(now - self._asked_at) > _ASK_AGAIN_SECONDS
        elif isinstance(message, Plan) and (planner := self._by_name.get(message.planner)):
            planner.take_plan(message)
            if self._changed is not None:
                self._changed.add(message.cause)

    def should_ask_for_plans(self, now: float) -> bool:
        """True once at the start, and after hearing an unknown planner, since planners publish only changes."""
        missing, self._plans_missing = self._plans_missing, False
        if missing:
            self._asked_at = now
        return missing

    def pop_changed(self) -> set[Cause] | None:
        """The causes whose plans changed since the last call. None stands for all."""
        changed, self._changed = self._changed, set()
        return changed

    def _forget(self, name: str) -> None:
        if (planner := self._by_name.pop(name, None)) in self.live:
            self.live, self._changed = [each for each in self.live if each is not planner], None

    def refresh(self, now: float) -> None:
        """Drops silent planners, and brings `live` up to date."""
        self._by_name = {
            name: each for name, each in self._by_name.items() if now - each.last_heard < PLANNER_SILENCE_SECONDS
        }
        live = [planner for planner in self._by_name.values() if planner.heartbeat]
        live = list(filter(self._has_our_policy, live)) or live
        if live != self.live:
            self.live, self._changed = live, None

    def _has_our_policy(self, planner: Planner) -> bool:
        return planner.heartbeat is not None and planner.heartbeat.policy_hash == self._policy.hash

    @property
    def policy_differs(self) -> bool:
        """Whether the plans that count were made under another policy than the evictor's."""
        return not all(map(self._has_our_policy, self.live))

    @property
    def heartbeats(self) -> list[PlannerHeartbeat]:
        return [planner.heartbeat for planner in self.live if planner.heartbeat]

    def planner_for(self, cause: Cause) -> Planner | None:
        if len(self.live) == 1:
            return self.live[0] if self.live[0].claims(cause) else None
        claiming = (planner for planner in self.live if planner.claims(cause))
        return max(claiming, key=lambda planner: (planner.position, planner.last_heard), default=None)

    def plan_for(self, cause: Cause) -> Plan | None:
        """The plan that counts."""
        planner = self.planner_for(cause)
        return planner.plans.get(cause) if planner else None

    def causes(self) -> set[Cause]:
        return set().union(*(planner.plans for planner in self.live))

    def causes_by_rank(self) -> dict[Rank, set[Cause]]:
        """Those with intents, by the rank of their plan's most important one."""
        found: dict[Rank, set[Cause]] = {}
        for planner in self.live:
            for rank, causes in planner.by_rank.items():
                if causes:
                    found[rank] = found[rank] | causes if rank in found else causes
        return found

    @property
    def position(self) -> int:
        """How far the planner that is furthest along has read the log."""
        return max([planner.position for planner in self.live], default=-1)

    @property
    def cover_all_scopes(self) -> bool:
        """Whether the planners agree on their shards, so that every scope has one."""
        beats = {beat.planner: beat for beat in self.heartbeats}
        return any(
            beat.peers and all(name in beats and beats[name].peers == beat.peers for name in beat.peers)
            for beat in beats.values()
        )

    @property
    def idle(self) -> bool:
        """Whether they cover all scopes, and have none left to evaluate."""
        return self.cover_all_scopes and not any(beat.busy for beat in self.heartbeats)

    def next_nodes(self) -> tuple[str, ...] | None:
        """The nodes that would be emptied next, in order. None while the planners may not have said it all."""
        if self.policy_differs or not self.cover_all_scopes:
            return None
        orders = {
            cause: nodes
            for planner in self.live
            for cause, nodes in planner.next_nodes.items()
            if planner is self.planner_for(cause)
        }
        if not orders:
            return None if any(rule.empties_nodes for rule in self._policy.rules) and not self.idle else ()
        first, *others = (orders[cause] for cause in sorted(orders))
        return tuple(dict.fromkeys(chain(first, *others))) if others else first

    def describe(self, now: float) -> tuple[PlannerStatus, ...]:
        return tuple(
            PlannerStatus(
                name,
                1 / len(beat.peers) if beat.peers else 0,
                len(planner.plans),
                beat.policy_hash,
                now - planner.last_heard,
            )
            for name, planner in sorted(self._by_name.items())
            if (beat := planner.heartbeat)
        )
