"""The planner process."""

import logging
import secrets
import socket
import time

import anyio
from anyio.lowlevel import checkpoint
from msgspec.json import Decoder
from msgspec.structs import replace
from prometheus_client import Counter, Histogram

from unseat.bus import Bus, Connect, send
from unseat.errors import Unavailable
from unseat.messages import (
    MOVE_RECORDS,
    Event,
    Message,
    Move,
    MovesChanged,
    Plan,
    PlannerHeartbeat,
    PlansReset,
    PlansWanted,
    UnknownVersion,
    decode,
)
from unseat.policy.rules import Policy
from unseat.runtime.follower import Follower, Following, Update
from unseat.runtime.supervision import Trouble, persist, skip
from unseat_planner.engine import Engine

HEARTBEAT_SECONDS = 2
_MOST_FINDINGS = 500  # in one message; the rest follow as these go
_OTHER_PLANNERS = ("plan.", "control.PlannerHeartbeat", "control.PlansReset")
_EVALUATED = Counter("unseat_scopes_evaluated", "Evaluations of a scope")
_DRIFT = Counter("unseat_plan_drift", "Plans that the hourly sweep found to be out of date")
_SECONDS = Histogram("unseat_planning_seconds", "Time to evaluate one batch of changes")
log = logging.getLogger(__name__)


class Planner:
    def __init__(self, policy: Policy, connect: Connect) -> None:
        self._policy, self._connect = policy, connect
        self._name = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._trouble = Trouble("connecting to the bus")
        self._following = Following(self._trouble)
        self._engine: Engine | None = None

    def not_ready(self) -> str | None:
        return self._trouble.reason

    async def run(self) -> None:
        await persist(self._session, self._trouble)

    async def _session(self) -> None:
        async with self._connect() as bus, self._following.follow(bus) as follower:
            # A move is recorded before it is announced, so the records hold whatever the log before the snapshot did.
            engine = Engine(self._policy, follower.cluster, await _recorded_moves(bus))
            if self._engine:
                engine.inherit_clocks(self._engine)
            self._engine = engine
            while not follower.caught_up:
                for update in follower.apply(await follower.receive(), _OTHER_PLANNERS):
                    _observe(engine, update)
            for node in follower.cluster.nodes:  # or the first forecast would have to add up every pod
                follower.cluster.usage(node)
            began = time.time()
            while engine.next_deadline <= began:
                engine.turn(began)
                await checkpoint()
            log.info("planning on epoch %s as %s", follower.epoch, self._name)
            await self._plan(bus, follower, engine)

    async def _plan(self, bus: Bus, follower: Follower, engine: Engine) -> None:
        send_all, was_behind, reported, beat_due = True, False, 0, 0.0
        while True:
            drift = engine.drift
            with _SECONDS.time():
                plans = engine.turn(time.time())
            _EVALUATED.inc(len(engine.evaluated))
            _DRIFT.inc(engine.drift - drift)
            messages: list[Message] = [PlansReset(self._name)] if send_all else []
            messages += map(self._for_the_bus, engine.plans.values() if send_all else plans)
            # Only an evictor with something to do is waiting for our position.
            awaited = (follower.position > reported or was_behind) and (engine.has_intents or engine.moves)
            if messages or awaited or time.monotonic() >= beat_due:
                reported, beat_due = follower.position, time.monotonic() + HEARTBEAT_SECONDS
                was_behind = engine.behind
                current = tuple(cause for cause in engine.evaluated if cause in engine.plans) if was_behind else None
                futile = tuple(sorted(engine.futile))
                messages.append(
                    PlannerHeartbeat(self._name, follower.epoch, reported, futile, current, self._policy.digest)
                )
                await send(bus, messages)
            self._trouble.clear()
            send_all, entries = False, []
            await checkpoint()
            with anyio.move_on_after(max(0.001, min(engine.next_deadline - time.time(), beat_due - time.monotonic()))):
                entries = await follower.receive()
            for update in follower.apply(entries, _OTHER_PLANNERS):
                _observe(engine, update)
                send_all |= isinstance(update.message, PlansWanted)

    def _for_the_bus(self, plan: Plan) -> Plan:
        findings = plan.findings
        if len(findings) > _MOST_FINDINGS:
            findings = tuple(sorted(findings, key=lambda finding: finding.verdict != "evict")[:_MOST_FINDINGS])
        return replace(plan, planner=self._name, findings=findings)


def _observe(engine: Engine, update: Update) -> None:
    match update.message:
        case Event(what=what, object=item):
            engine.observe(update.old, None if what == "removed" else item)
        case MovesChanged() as changed:
            for uid in [*engine.moves] if changed.complete else changed.closed:
                engine.set_move(uid, None)
            for move in changed.open:
                engine.set_move(move.pod.uid, move)


async def _recorded_moves(bus: Bus) -> list[Move]:
    moves = []
    for name, data in (await bus.records(MOVE_RECORDS)).items():
        try:
            moves.append(decode(data, Decoder(Move)))
        except ValueError as error:
            skip("record", f"{MOVE_RECORDS}.{name}: {error}")
        except UnknownVersion as error:
            raise Unavailable(f"the record {MOVE_RECORDS}.{name}: {error}") from error
    return moves
