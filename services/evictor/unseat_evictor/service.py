"""The evictor process."""

import asyncio
import time
from dataclasses import dataclass, field

import anyio
from anyio.abc import TaskGroup
from msgspec.structs import replace

from unseat.bus import Bus, Connect
from unseat.errors import Unavailable
from unseat.kube.api import Api
from unseat.kube.lease import Lease, is_paused
from unseat.messages import Event, EvictorStatus, LogMessage, Move, MovesChanged
from unseat.model import Pod
from unseat.reasons import Reason
from unseat.runtime.follower import Follower, Following
from unseat.runtime.supervision import Readiness, Wakeup, retry_forever
from unseat_evictor.adapters import calls
from unseat_evictor.adapters.events import post_events
from unseat_evictor.adapters.holds import NodeTaints
from unseat_evictor.adapters.journal import Journal, restore
from unseat_evictor.adapters.plan_requests import PlanRequests
from unseat_evictor.adapters.reporting import Reporter
from unseat_evictor.adapters.status import StatusBoard
from unseat_evictor.checks.brakes import brakes
from unseat_evictor.core.core import Core
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.replies import Cooldown, Result

_FRESH_SECONDS = 5  # a check that is older than this no longer justifies an eviction
_STATUS_SECONDS = 0.5
_FAILURES = ("limit", "denied", "forbidden", "refused", "throttled", "pdb-refused")


class Evictor:
    def __init__(self, terms: EvictorConfig, api: Api, connect: Connect, lease: Lease) -> None:
        self._terms, self._api, self._connect, self._lease = terms, api, connect, lease
        self._trouble = Readiness("connecting to the bus")
        self._reporter = Reporter()
        self._board = StatusBoard(terms, self._reporter)

    @property
    def status(self) -> EvictorStatus | None:
        return self._board.latest if self._lease.held else None

    def not_ready(self) -> str | None:
        return self._trouble.reason if self._lease.held else self._lease.trouble.reason

    async def run(self) -> None:
        await self._lease.lead(self._term)

    async def _term(self) -> None:
        core, following = Core(self._terms), Following(self._trouble)
        self._trouble.reason = "connecting to the bus"
        taints, restored = NodeTaints(self._api, core, lambda: self._lease.held), False
        outlets = _Outlets(self._reporter, self._board, taints)

        async def session() -> None:
            nonlocal restored
            async with self._connect() as bus:
                if not restored:
                    await restore(bus, core.records)
                    core.take_over(time.time())
                    restored = True
                async with following.follow(bus) as follower, anyio.create_task_group() as tasks:
                    core.attach(follower.cluster, follower.epoch)
                    tasks.start_soon(self._reporter.publish, bus)
                    tasks.start_soon(self._board.publish, bus)
                    await _Session(self._api, bus, self._lease, follower, core, tasks, outlets).run(self._trouble)

        async with anyio.create_task_group() as term:
            if self._terms.policy.settings.hold_nodes:
                term.start_soon(taints.run)
            await retry_forever(session, self._trouble)


@dataclass(frozen=True)
class _Outlets:
    reporter: Reporter
    board: StatusBoard
    taints: NodeTaints


@dataclass
class _Confirmation:
    move: Move
    done: anyio.Event = field(default_factory=anyio.Event)
    wanted: bool = False


class _Session:
    def __init__(
        self, api: Api, bus: Bus, lease: Lease, follower: Follower, core: Core, tasks: TaskGroup, outlets: _Outlets
    ) -> None:
        self._api, self._lease, self._follower, self._core = api, lease, follower, core
        self._tasks, self._outlets = tasks, outlets
        self._status_due = 0.0
        self._journal = Journal(bus, core, lambda: lease.held)
        self._requests = PlanRequests(bus)
        self._bell = Wakeup()
        self._confirmations: dict[str, _Confirmation] = {}
        self._settling: set[str] = set()

    async def run(self, trouble: Readiness) -> None:
        core, follower = self._core, self._follower
        self._tasks.start_soon(self._journal.run)
        self._tasks.start_soon(self._read)
        while True:
            core.paused = self._lease.paused
            if not self._halted():
                if move := core.step(time.time(), follower.position):
                    self._confirmations[move.pod.uid] = _Confirmation(move)
                    self._tasks.start_soon(self._carry_out, move)
                for unsure in core.records.moves:
                    if unsure.state == "unsure" and unsure.pod.uid not in self._settling:
                        self._settling.add(unsure.pod.uid)
                        self._tasks.start_soon(self._settle, unsure.pod)
            trouble.reason = self._halted()
            self._journal.flush()
            self._outlets.taints.nudge()
            self._report()
            self._post_status(trouble.reason)
            # The watcher's heartbeat wakes it. Without one, the timeout notices the silence.
            await self._bell.wait(min(max(core.wake_at - time.time(), 0.005), 2.5) if not trouble.reason else 1)

    def _halted(self) -> str | None:
        return self._follower.not_current() if self._lease.held else "the Lease has run out"

    async def _read(self) -> None:
        await self._requests.ask()
        while True:
            calls_for_step = False
            for sequence, message, _, live in self._follower.apply(await self._follower.receive_warily()):
                calls_for_step = calls_for_step or self._calls_for_step(message)
                if live:
                    self._requests.feed(self._core.planners, message)
                    self._outlets.board.see(message)
                if live and isinstance(message, MovesChanged) and self._journal.read_back(message, sequence):
                    for move in message.open:
                        pending = self._confirmations.get(move.pod.uid)
                        if pending and pending.move.opened == move.opened and not pending.done.is_set():
                            pending.wanted = self._core.still_wanted(move)
                            pending.done.set()
            if calls_for_step:
                self._bell.ring()
            await self._requests.ask_if_needed()

    def _calls_for_step(self, message: LogMessage) -> bool:
        if isinstance(message, Event) and isinstance(message.object, Pod):
            return self._core.minds(message.object)
        return not isinstance(message, MovesChanged)  # the planners' answer does

    async def _carry_out(self, move: Move) -> None:
        result: Result | None
        try:
            result, note = await self._check_and_evict(move)
        except Unavailable as error:
            result, note = Cooldown(Reason.API_ERROR, str(error), 5, "namespace"), ""
        del self._confirmations[move.pod.uid]
        self._core.conclude(move.pod.uid, result, time.time(), note)
        self._report()
        self._bell.ring()

    async def _check_and_evict(self, move: Move) -> tuple[Result | None, str]:
        began, confirmation = time.monotonic(), self._confirmations[move.pod.uid]
        # The Lease is read too, so that a pause or a takeover holds from the moment it is written.
        fresh, lease = await asyncio.gather(calls.read_pod(self._api, move.pod), self._lease.read())
        await confirmation.done.wait()
        if fresh is None or fresh.uid != move.pod.uid or fresh.terminating:
            return "vanished", ""
        if fresh != move.pod:
            return Cooldown(Reason.STALE, "the pod has changed since it was judged", 0.5), ""
        # The late reply to a renewal may since have brought older news.
        self._core.paused = self._lease.paused or (lease is not None and is_paused(lease))
        in_time = not self._halted() and time.monotonic() - began < _FRESH_SECONDS
        if not (in_time and confirmation.wanted and self._core.still_allowed(move, time.time())):
            return None, ""
        return await calls.evict(self._api, move, self._core.terms.policy.document.grace_period_seconds)

    async def _settle(self, pod: Pod) -> None:
        try:
            self._core.settle(pod.uid, await calls.read_pod(self._api, pod), time.time())
        except Unavailable:
            await anyio.sleep(1)
        self._settling.remove(pod.uid)
        self._bell.ring()

    def _report(self) -> None:
        core = self._core
        decisions, core.decisions = [replace(each, policy=core.terms.policy.hash) for each in core.decisions], []
        self._outlets.reporter.report(decisions)
        failures = _FAILURES if core.terms.policy.document.eviction_failure_event_notification else ()
        if noteworthy := [each for each in decisions if each.verdict == "evict" or each.reason in failures]:
            self._tasks.start_soon(post_events, self._api, noteworthy)

    def _post_status(self, halted: str | None) -> None:
        core, board, now = self._core, self._outlets.board, time.time()
        patience = 2 if self._confirmations else 0  # an eviction that is on its way comes first
        if time.monotonic() < self._status_due + patience:
            return
        self._status_due = time.monotonic() + _STATUS_SECONDS
        braking = brakes(core.cluster, core.records.stalls.rows.get(None), now)
        board.post(
            replace(
                board.draft(core.planners, core.waiting(), halted, braking, core.paused),
                planned=core.planned,
                moves=len(core.records.moves.rows),
                clearing=tuple(sorted(core.records.clearings.rows)),
                held=tuple(sorted(core.held_nodes(now))),
            )
        )
