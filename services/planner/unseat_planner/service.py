"""The planner process: connects the engine to the bus and the clock."""

import logging
import secrets
import socket
import time
from contextlib import suppress

import anyio
from anyio.lowlevel import checkpoint
from msgspec.json import Decoder
from prometheus_client import Counter, Histogram

from unseat.base.errors import Unavailable
from unseat.bus import Bus, Connect, Entry, send
from unseat.cluster.state import Cluster
from unseat.policy.rules import Policy, Rule
from unseat.protocol.messages import MOVE_RECORDS, LogMessage, Move
from unseat.runtime.follower import Follower, Following
from unseat.runtime.records import read_records
from unseat.runtime.supervision import Readiness, retry_forever
from unseat_planner.engine.engine import Engine
from unseat_planner.engine.shard_worker import ShardWorker

_OTHER_PLANNERS = ("plan.", "control.PlansReset")
_BUCKETS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 25, 50, 100)
_EVALUATED = Counter("unseat_scopes_evaluated", "Evaluations of a scope")
_DRIFT = Counter("unseat_plan_drift", "Plans that the hourly sweep found to be out of date")
_SECONDS = Histogram("unseat_planning_seconds", "Time to evaluate one batch of changes")
_LOOP = Histogram("descheduler_loop_duration_seconds", "Time of one reconcile", buckets=(*_BUCKETS, 250, 500))
_STRATEGY = Histogram(
    "descheduler_strategy_duration_seconds",
    "A strategy's time in one reconcile",
    ["strategy", "profile"],
    buckets=_BUCKETS,
)
log = logging.getLogger(__name__)


class Planner:
    """Follows the log and publishes plans, and starts over from a snapshot whenever the connection ends."""

    def __init__(self, policy: Policy, connect: Connect, installation: str = "default") -> None:
        self._policy, self._connect, self._installation = policy, connect, installation
        self._name = _new_name()
        self._unacknowledged: ShardWorker | None = None  # the last connection ended while this one was publishing
        self._readiness = Readiness("connecting to the bus")
        self._following = Following(self._readiness)
        self._engine: Engine | None = None

    def not_ready(self) -> str | None:
        return self._readiness.reason

    @property
    def cluster(self) -> Cluster | None:
        """Its copy, once it has loaded one."""
        return self._engine.cluster if self._engine else None

    async def run(self) -> None:
        await retry_forever(self._session, self._readiness)

    async def _session(self) -> None:
        """Serves one connection: loads the cluster and the open moves, catches up with the log, then plans."""
        async with self._connect() as bus, self._following.follow(bus) as follower:
            if self._unacknowledged:
                # Those plans may yet arrive, after newer ones. Under a name that has left they replace nothing.
                await send(bus, [self._unacknowledged.leaving_heartbeat()])
                self._name, self._unacknowledged = _new_name(), None
            follower.cluster.installation = self._installation
            # A move is recorded before it is announced, so the records hold whatever the log before the snapshot did.
            engine = Engine(self._policy, follower.cluster, await read_records(bus, MOVE_RECORDS, Decoder(Move)))
            if self._engine:
                engine.inherit_state(self._engine)
            self._engine, worker = engine, ShardWorker(self._name, follower.epoch, engine)
            while not follower.caught_up:
                _feed(worker, follower, await follower.receive())
            engine.prepare(time.time())
            log.info("planning on epoch %s as %s", follower.epoch, self._name)
            try:
                await self._plan(bus, follower, worker)
            except anyio.get_cancelled_exc_class():
                with anyio.move_on_after(1, shield=True), suppress(Unavailable):
                    await send(bus, [worker.leaving_heartbeat()])
                raise

    async def _plan(self, bus: Bus, follower: Follower, worker: ShardWorker) -> None:
        """Reconciles, publishes, and waits for the next log entry or deadline, for ever."""
        engine, stopwatch = worker.engine, _Stopwatch()
        engine.after_strategy = stopwatch.lap
        while True:
            drift, began = engine.drift, stopwatch.start()
            messages = worker.reconcile(time.time(), follower.position)
            if engine.evaluated:
                for histogram in (_SECONDS, _LOOP):
                    histogram.observe(time.perf_counter() - began)
                _EVALUATED.inc(len(engine.evaluated))
                _DRIFT.inc(engine.drift - drift)
            if messages:
                self._unacknowledged = worker
                await _publish(bus, messages)
                self._unacknowledged = None
            if worker.ready:
                self._readiness.clear()
            entries = []
            await checkpoint()
            with anyio.move_on_after(min(max(0.001, worker.next_deadline - time.time()), 2)):
                entries = await follower.receive()
            _feed(worker, follower, entries)


async def _publish(bus: Bus, messages: list[LogMessage]) -> None:
    """The heartbeat, which comes last, vouches for the plans. NATS may drop one and still store what follows."""
    *plans, heartbeat = messages
    if plans:
        await send(bus, plans)
    await send(bus, [heartbeat])


def _new_name() -> str:
    return f"{socket.gethostname()}-{secrets.token_hex(4)}"


def _feed(worker: ShardWorker, follower: Follower, entries: list[Entry]) -> None:
    """Applies log entries to the cluster, and passes them on to the worker."""
    now = time.time()
    for update in follower.apply(entries, _OTHER_PLANNERS):
        worker.take(update.message, update.old, now, update.live)


class _Stopwatch:
    """Times each strategy's part of a reconcile, for the metrics."""

    def start(self) -> float:
        self._since = time.perf_counter()
        return self._since

    def lap(self, rule: Rule) -> None:
        since = self._since
        _STRATEGY.labels(rule.strategy, rule.profile).observe(self.start() - since)
