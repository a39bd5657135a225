"""The evictor with --dry-run. It has no Lease and no moves, and cannot reach the API server."""

import time
from collections import Counter

import anyio
from msgspec.structs import replace

from unseat.bus import Connect, send
from unseat.cluster.state import Cluster
from unseat.protocol.messages import Decision, PlansWanted
from unseat.protocol.status import EvictorStatus
from unseat.runtime.edits import policy_errors
from unseat.runtime.follower import Following
from unseat.runtime.supervision import Readiness, retry_forever
from unseat_evictor.adapters.reporting import Reporter
from unseat_evictor.adapters.status import StatusPublisher
from unseat_evictor.adapters.warnings import Warnings
from unseat_evictor.core.preview import preview
from unseat_evictor.core.status import status_of
from unseat_evictor.moves.decisions import ReportedVerdicts
from unseat_evictor.moves.replacements import likeliest_node
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.context import Context
from unseat_evictor.state.planners import Planners


class DryRun:
    """Publishes the verdicts of `unseat plan` whenever they change."""

    def __init__(self, config: EvictorConfig, connect: Connect) -> None:
        self._config, self._connect = config, connect
        self._readiness = Readiness("connecting to the bus")
        self._following = Following(self._readiness)
        self._reported, self._reporter = ReportedVerdicts(), Reporter()
        self._status_publisher = StatusPublisher(dry_run=True)
        self._warnings = Warnings(config.policy)

    @property
    def status(self) -> EvictorStatus | None:
        return self._status_publisher.latest

    def not_ready(self) -> str | None:
        return self._readiness.reason

    async def run(self) -> None:
        await retry_forever(self._connection, self._readiness)

    async def stop(self) -> None:
        """A dry run leaves no marks to remove."""

    async def _connection(self) -> None:
        async with self._connect() as bus, self._following.follow(bus) as follower, anyio.create_task_group() as tasks:
            tasks.start_soon(self._reporter.run, bus)
            tasks.start_soon(self._status_publisher.run, bus)
            planners = Planners(follower.epoch, self._config.policy)
            while True:
                if planners.should_ask_for_plans(time.time()):
                    await send(bus, [PlansWanted()])
                entries = []
                with anyio.move_on_after(1):
                    entries = await follower.receive()
                for update in follower.apply(entries):
                    if update.live:
                        planners.take(update.message, time.time())
                        self._status_publisher.measure_lag(update.message)
                self._readiness.reason = follower.not_current()
                began = time.time()
                self._report(follower.cluster, planners, began)
                # A preview covers every plan, so it gets only a fifth of the time.
                await anyio.sleep(4 * (time.time() - began))

    def _report(self, cluster: Cluster, planners: Planners, now: float) -> None:
        planners.refresh(now)
        # While shards change, a scope may be without its plan for a moment, which is no withdrawal.
        if complete := not self._readiness.reason and planners.cover_all_scopes:
            plans = list(filter(None, map(planners.plan_for, planners.causes())))
            verdicts = preview(self._config, cluster, plans, now, planners.policy_differs)
            changed = self._reported.update(None, verdicts, now)
            self._reporter.report(replace(self._with_target(cluster, each), dry_run=True) for each in changed)
        waiting = Counter(each.reason for each in self._reported if each.verdict == "wait")
        context = Context(self._config, cluster, now)
        status = status_of(context, planners, waiting, complete and planners.idle, self._reported)
        self._status_publisher.update(replace(status, policy_errors=tuple(policy_errors)), self._readiness.reason)
        if not self._readiness.reason:
            self._warnings.check(status, cluster)

    def _with_target(self, cluster: Cluster, decision: Decision) -> Decision:
        if decision.verdict != "evict" or decision.target:
            return decision
        return replace(decision, target=likeliest_node(self._config.policy, cluster, cluster.pods[decision.uid]))
