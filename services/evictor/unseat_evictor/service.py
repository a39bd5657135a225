"""The evictor process. It feeds the core, and carries out the core's effects."""

import logging
import math
import time
from contextlib import nullcontext

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from unseat.bus import Bus, Connect, send
from unseat.kube.api import Api
from unseat.kube.lease import Lease
from unseat.protocol.messages import EvictionAnswered, EvictionAsked, PlansWanted
from unseat.protocol.progress import Progress
from unseat.protocol.status import EvictorStatus
from unseat.protocol.updates import Update
from unseat.rules.outlook import Outlook
from unseat.runtime.edits import policy_errors
from unseat.runtime.follower import Follower, Following
from unseat.runtime.supervision import Readiness, Wakeup, retry_forever
from unseat_evictor.adapters import calls, gates, giving_back, hints, surges
from unseat_evictor.adapters.events import has_event, post_brake_event, post_events
from unseat_evictor.adapters.holds import HoldTaints
from unseat_evictor.adapters.reporting import Reporter
from unseat_evictor.adapters.status import StatusPublisher
from unseat_evictor.adapters.steering_check import check_steering
from unseat_evictor.adapters.stopping import remove_marks_unless_replaced
from unseat_evictor.adapters.storage import Storage, load_records
from unseat_evictor.adapters.warnings import Warnings
from unseat_evictor.adapters.webhook import Webhook
from unseat_evictor.core.core import Core
from unseat_evictor.core.status import progress_of
from unseat_evictor.state import effects
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.effects import Effect, EffectResult
from unseat_evictor.state.replies import EvictionResult

_STATUS_SECONDS = 0.5
_HINTS_PAUSE = 0.002  # between two steps of a millisecond, so that hints take at most a third of the time
_LONGEST_SLEEP = 2.5  # the watcher's heartbeats wake it, and this notices their absence
log = logging.getLogger(__name__)


class Evictor:
    """Competes for the Lease, and evicts while it holds it."""

    def __init__(
        self, config: EvictorConfig, api: Api, connect: Connect, lease: Lease, webhook: Webhook | None = None
    ) -> None:
        self.config, self.api, self.lease, self._connect = config, api, lease, connect
        self.webhook = webhook
        if config.policy.settings.surge_on_eviction and not webhook:  # an edit of the policy has turned it on
            log.warning("unseat.surgeOnEviction has no effect without --webhook-address and --webhook-cert-dir")
        self.readiness = Readiness("connecting to the bus")
        self.reporter, self.status_publisher = Reporter(), StatusPublisher()
        self.warnings = Warnings(config.policy)
        self._core: Core | None = None  # of the present or the last term
        lease.progress = Progress(lease.identity, config.ending_command, "it is starting")

    @property
    def status(self) -> EvictorStatus | None:
        return self.status_publisher.latest if self.lease.held else None

    def outlook(self) -> Outlook | None:
        """When each pod will go, while it leads and its view is current."""
        return self._core.outlook(self.lease.pause) if self._core and self.status and not self.not_ready() else None

    def not_ready(self) -> str | None:
        return self.readiness.reason if self.lease.held else self.lease.readiness.reason

    async def run(self) -> None:
        await self.lease.lead(self._lead)

    async def stop(self) -> None:
        """To be called after `run`, when the process ends."""
        nominations = self._core.nominations if self._core else []
        await remove_marks_unless_replaced(
            self.api, self.lease, self.config.cluster, self._steers, self._has_surges, nominations
        )

    @property
    def _steers(self) -> bool:
        return bool(self.config.policy.settings.steering or self.webhook)

    @property
    def _has_surges(self) -> bool:
        """Some may be open from before surge was turned off. With none, we may lack the right to list pods."""
        return self.config.policy.settings.surge or bool(self._core and self._core.has_surges)

    async def _lead(self) -> None:
        """One term as leader. The core and the holds outlast connections to NATS."""
        self.readiness.reason, self._core = "connecting to the bus", None
        following = Following(self.readiness)
        holds = HoldTaints(self.api, self.config.cluster, lambda: self.lease.held)

        async def connection() -> None:
            async with self._connect() as bus:
                core = self._core = self._core or Core(self.config, await load_records(bus), time.time())
                async with following.follow(bus) as follower, anyio.create_task_group() as tasks:
                    await _Connection(self, core, holds, bus, follower, tasks).run()

        def sees_pods() -> bool:
            return not self.readiness.reason

        def has_unseen_surges() -> bool:
            return self._has_surges and not sees_pods()

        async with anyio.create_task_group() as term:
            if self.config.policy.settings.hold_nodes:
                term.start_soon(holds.run)
            if self._steers:
                term.start_soon(gates.sweep_gates, self.api, self.config.cluster, sees_pods)
            term.start_soon(giving_back.sweep_releases, self.api, self.config, has_unseen_surges)
            await retry_forever(connection, self.readiness)


class _Connection:
    """The work on one connection to NATS. Each effect is a task, and all are cancelled when the connection fails."""

    def __init__(
        self, evictor: Evictor, core: Core, holds: HoldTaints, bus: Bus, follower: Follower, tasks: TaskGroup
    ) -> None:
        self._evictor, self._core, self._holds = evictor, core, holds
        self._bus, self._follower, self._tasks = bus, follower, tasks
        self._storage = Storage(bus, lambda: evictor.lease.held)
        self._wakeup, self._hints_wakeup = Wakeup(), Wakeup()
        self._status_due = self._hints_due = 0.0

    async def run(self) -> None:
        evictor, core, follower = self._evictor, self._core, self._follower
        await self._storage.write_marker()
        core.connect(follower.cluster, follower.epoch, follower.position, self._storage.connection_id)
        self._tasks.start_soon(self._storage.watch_marker)
        self._tasks.start_soon(evictor.reporter.run, self._bus)
        self._tasks.start_soon(evictor.status_publisher.run, self._bus)
        self._tasks.start_soon(self._read_log)
        self._tasks.start_soon(self._keep_hints)
        with evictor.webhook.relay.answered_by(self._answer) if evictor.webhook else nullcontext():
            await self._keep_stepping()

    async def _keep_stepping(self) -> None:
        evictor, core = self._evictor, self._core
        while True:
            halted = evictor.readiness.reason = self._halted()
            self._start(core.step(time.time(), view_is_current=not halted, paused=evictor.lease.paused))
            self._wake_hints()
            longest_sleep = 1 if halted else _LONGEST_SLEEP
            # An eviction that is on its way comes before the status.
            until_status = self._status_due + (2 if core.evicting else 0) - time.monotonic()
            if until_status > 0:  # nothing else may wake us to publish what this step has changed
                longest_sleep = min(longest_sleep, until_status)
            else:
                self._status_due = time.monotonic() + _STATUS_SECONDS
                self._publish_status(halted)
            await self._wakeup.wait(min(max(core.next_deadline - time.time(), 0.005), longest_sleep))

    async def _keep_hints(self) -> None:
        """Pauses after each step, so that all other work goes first."""
        while True:
            self._hints_due = self._core.hints_deadline
            await self._hints_wakeup.wait(min(self._hints_due - time.time(), _LONGEST_SLEEP))
            self._hints_due = -math.inf
            while self._core.hints_deadline <= time.time() and not self._halted():
                self._start(self._core.step_hints(time.time()))
                await anyio.sleep(_HINTS_PAUSE)
            await anyio.sleep(_HINTS_PAUSE)

    def _wake_hints(self) -> None:
        if self._core.hints_deadline < self._hints_due:
            self._hints_wakeup.set()

    def _publish_status(self, halted: str | None) -> None:
        evictor, status = self._evictor, self._core.status(self._evictor.lease.pause)
        status = replace(status, halted=halted, policy_errors=tuple(policy_errors))
        evictor.status_publisher.update(status, halted)
        lease, cluster = evictor.lease, self._follower.cluster
        lease.progress = progress_of(status, cluster, lease.identity, evictor.config)
        for sentence in () if halted else evictor.warnings.check(status, self._follower.cluster):
            self._tasks.start_soon(post_brake_event, evictor.api, evictor.lease, sentence, status.time)

    def _halted(self) -> str | None:
        return self._follower.not_current() if self._evictor.lease.held else "the Lease has run out"

    async def _read_log(self) -> None:
        while True:
            for update in self._follower.apply(await self._follower.receive_warily()):
                if update.live:
                    self._evictor.status_publisher.measure_lag(update.message)
                self._handle(update)
                if update.live and isinstance(asked := update.message, EvictionAsked):
                    self._tasks.start_soon(send, self._bus, [EvictionAnswered(asked.token, self._answer(asked))])

    def _answer(self, asked: EvictionAsked) -> str:
        now = time.time()
        denial = self._core.answer(asked, now, not self._halted(), self._evictor.lease.paused)
        if self._core.next_deadline <= now:
            self._wakeup.set()
        return denial

    def _handle(self, event: Update | EffectResult) -> None:
        now = time.time()
        self._start(self._core.handle(event, now))
        if self._core.next_deadline <= now:
            self._wakeup.set()
        self._wake_hints()

    def _start(self, todo: list[Effect]) -> None:
        evictor = self._evictor
        for effect in todo:
            if isinstance(effect, effects.SetHolds):
                self._holds.update(effect)
            elif isinstance(effect, effects.Report):
                evictor.reporter.report(effect.decisions)
                if noteworthy := [each for each in effect.decisions if has_event(each, evictor.config.policy)]:
                    self._tasks.start_soon(post_events, evictor.api, noteworthy)
            else:
                self._tasks.start_soon(self._carry_out, effect)

    async def _carry_out(self, effect: Effect) -> None:
        evictor = self._evictor
        match effect:
            case effects.Store():
                if evictor.webhook:
                    evictor.webhook.take_own(effect.announcements, self._storage.connection_id)
                await evictor.reporter.flush_moves(self._bus)
                self._handle(await self._storage.store(effect))
            case effects.ReadRecords():
                self._handle(await self._storage.read(effect))
            case effects.AskForPlans():
                await send(self._bus, [PlansWanted()])
            case effects.ReadPod(pod):
                self._handle(await calls.read_pod(evictor.api, pod))
            case effects.ReadLease(uid):
                self._handle(await calls.read_lease(evictor.lease, uid))
            case effects.Ungate():
                self._handle(await gates.ungate(evictor.api, effect))
            case effects.EvictGated(pod):
                self._handle(await gates.evict_gated(evictor.api, pod))
            case effects.WithdrawNomination():
                await gates.withdraw_nomination(evictor.api, effect)
            case effects.CheckSteering():
                self._handle(await check_steering(evictor.api, effect, evictor.config.cluster))
            case effects.WriteHint():
                self._handle(await hints.write_hint(evictor.api, effect, evictor.config.cluster))
            case effects.GiveBack(pod):
                await giving_back.give_back(evictor.api, pod)
            case effects.Evict() | effects.ReleasePod() if self._halted() or time.monotonic() >= effect.deadline:
                self._handle(effects.EvictionReply(effect.move.pod.uid, EvictionResult.NOT_SENT))
            case effects.ReleasePod(move, _, version):
                self._handle(await surges.release(evictor.api, move, version))
            case effects.Evict(move, _, version):
                grace = evictor.config.policy.document.grace_period_seconds
                self._handle(await calls.evict(evictor.api, move, grace, version))
