"""One planner's side of the log protocol, without I/O."""

import math
from itertools import groupby

from msgspec.structs import replace

from unseat.model import AnyObject
from unseat.protocol.messages import (
    Event,
    Finding,
    LogMessage,
    MovesChanged,
    Plan,
    PlannerHeartbeat,
    PlansReset,
    PlansWanted,
    Trigger,
)
from unseat_planner.engine.engine import Engine
from unseat_planner.engine.peers import Peers

HEARTBEAT_SECONDS = 2
_MOST_FINDINGS = 500  # in one message; the rest follow as these go


class ShardWorker:
    """Feeds log messages to an engine, and says which plans and heartbeats to publish."""

    def __init__(self, name: str, epoch: str, engine: Engine) -> None:
        self.name, self.engine, self._epoch = name, engine, epoch
        self._peers = Peers(name, epoch, engine.policy.hash)
        self._claimed: tuple[str, ...] = ()  # the peers of the last shard that it evaluated in full
        self._send_all, self._was_behind, self._was_busy = True, False, False
        self._reported_position, self._heartbeat_due = 0, -math.inf
        self._moves_changed = False
        self._reported_futile: set[str] = set()

    def take(self, message: LogMessage, old: AnyObject | None, now: float, live: bool = True) -> None:
        """Takes one log message. The cluster already has an event's object, and `old` is what that replaced.

        `live` is false while catching up with the log.
        """
        if isinstance(message, Event):
            item = message.object
            trigger = Trigger(message.what, message.time, type(item).__name__, item.path, message.epoch, message.serial)
            self.engine.observe(old, None if message.what == "removed" else item, trigger)
        elif isinstance(message, MovesChanged):
            self._take_moves(message)
        elif isinstance(message, PlannerHeartbeat):
            # The sender's clock is trusted only for old heartbeats. If it is wrong, sharding takes a little longer.
            self._peers.observe(message, now if live else min(now, message.time))
        elif isinstance(message, PlansWanted):
            self._send_all = True

    def _take_moves(self, message: MovesChanged) -> None:
        feedback, self._moves_changed = self.engine.feedback, True
        for uid in [*self.engine.moves] if message.complete else message.closed:
            feedback.set_move(uid, None)
        for move in message.open:
            feedback.set_move(move.pod.uid, move)
        for uid in {*message.refused, *(feedback.refused if message.complete else ())}:
            feedback.set_refused(uid, message.refused.get(uid))
        feedback.add_placed(message.placed)
        feedback.set_unsteered(message.unsteered | message.unsteered_owners)
        feedback.set_learned_minimums(message.learned_minimums)

    @property
    def ready(self) -> bool:
        """Whether it has evaluated a whole shard."""
        return bool(self._claimed)

    @property
    def next_deadline(self) -> float:
        return min(self.engine.next_deadline, self._heartbeat_due, self._peers.next_expiry)

    def reconcile(self, now: float, position: int) -> list[LogMessage]:
        """Reconciles the engine, and returns the messages to publish. If there are any, the last is a heartbeat.

        `position` is that of the last event or move taken.
        """
        engine = self.engine
        if (shard := self._peers.shard(now)) != engine.shard:
            engine.set_shard(shard)
        plans = engine.reconcile(now)
        if self._claimed != shard.peers and not engine.adopting:
            self._claimed, self._send_all = shard.peers, True
        messages: list[LogMessage] = [PlansReset(self.name)] if self._send_all else []
        messages += map(self._to_publish, engine.plans.values() if self._send_all else plans)
        # The evictor waits for our position only to serve an intent, or to go on after a change to a move.
        advanced = position > self._reported_position or self._was_behind
        judged = engine.feedback.futile != self._reported_futile
        awaited = (advanced and engine.has_intents) or self._moves_changed or judged
        early = now < self._heartbeat_due - HEARTBEAT_SECONDS  # the clock was set back
        if messages or awaited or early or now >= self._heartbeat_due or (self._was_busy and not engine.busy):
            messages.append(self._heartbeat(now, position))
        self._send_all = False
        return messages

    def _heartbeat(self, now: float, position: int) -> PlannerHeartbeat:
        """Tells the evictor how far the plans are up to date, and other planners that this one is alive."""
        engine = self.engine
        self._reported_position, self._heartbeat_due = position, now + HEARTBEAT_SECONDS
        self._was_behind, self._was_busy = engine.has_stale_intents, engine.busy
        self._moves_changed, self._reported_futile = False, set(engine.feedback.futile)
        return PlannerHeartbeat(
            self.name,
            self._epoch,
            position,
            tuple(sorted(engine.feedback.futile)),
            engine.current_causes() if engine.has_stale_intents else None,
            policy_hash=engine.policy.hash,
            peers=self._claimed,
            busy=engine.busy,
            time=now,
            adopting=() if self._claimed == engine.shard.peers else engine.shard.peers,
        )

    def leaving_heartbeat(self) -> PlannerHeartbeat:
        """Lets the other planners take over its shard at once."""
        return PlannerHeartbeat(self.name, self._epoch, self._reported_position, leaving=True)

    def _to_publish(self, plan: Plan) -> Plan:
        return replace(plan, planner=self.name, findings=truncate(self.engine.triggers.attach(plan), _MOST_FINDINGS))


def truncate(findings: tuple[Finding, ...], limit: int) -> tuple[Finding, ...]:
    """Keeps up to `limit` findings, intents first, and never part of an atomic group.

    The first group is kept even if it is longer than that, or it could never start.
    """
    if len(findings) <= limit:
        return findings
    kept: list[Finding] = []
    intents_first = sorted(findings, key=lambda finding: finding.verdict != "evict")
    for _, run in groupby(intents_first, lambda each: (each.group_node, each.pending_uid) if each.atomic else each.uid):
        group = list(run)
        if kept and len(kept) + len(group) > limit:
            break
        kept += group
    return tuple(kept)
