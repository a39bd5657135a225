"""The evictor with --dry-run. It has no Lease and no moves, and cannot reach the API server."""

import time
from collections import Counter

import anyio
from msgspec.structs import replace

from unseat.bus import Connect
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import needs_a_node
from unseat.messages import Decision, EvictorStatus
from unseat.runtime.follower import Following
from unseat.runtime.supervision import Readiness, retry_forever
from unseat.scheduling.layout import Layout
from unseat_evictor.adapters.plan_requests import PlanRequests
from unseat_evictor.adapters.reporting import Reporter
from unseat_evictor.adapters.status import StatusBoard
from unseat_evictor.checks.brakes import brakes
from unseat_evictor.core.preview import preview
from unseat_evictor.moves.decisions import Published
from unseat_evictor.moves.tracker import likeliest_node
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.intents import Planners


class DryRun:
    def __init__(self, terms: EvictorConfig, connect: Connect) -> None:
        self._terms, self._connect = terms, connect
        self._trouble = Readiness("connecting to the bus")
        self._following = Following(self._trouble)
        self._published, self._reporter = Published(), Reporter()
        self._board = StatusBoard(terms, self._reporter, dry_run=True)

    @property
    def status(self) -> EvictorStatus | None:
        return self._board.latest

    def not_ready(self) -> str | None:
        return self._trouble.reason

    async def run(self) -> None:
        await retry_forever(self._session, self._trouble)

    async def _session(self) -> None:
        async with self._connect() as bus, self._following.follow(bus) as follower, anyio.create_task_group() as tasks:
            tasks.start_soon(self._reporter.publish, bus)
            tasks.start_soon(self._board.publish, bus)
            planners, requests = Planners(follower.epoch, self._terms.policy), PlanRequests(bus)
            await requests.ask()
            while True:
                entries = []
                with anyio.move_on_after(1):
                    entries = await follower.receive()
                for update in follower.apply(entries):
                    if update.live:
                        requests.feed(planners, update.message)
                        self._board.see(update.message)
                await requests.ask_if_needed()
                self._trouble.reason = follower.not_current()
                began = time.time()
                self._judge(follower.cluster, planners, began)
                # A preview covers everything, so it gets a fifth of the time.
                await anyio.sleep(4 * (time.time() - began))

    def _with_target(self, cluster: Cluster, decision: Decision) -> Decision:
        if decision.verdict != "evict" or decision.target or not needs_a_node(pod := cluster.pods[decision.uid]):
            return decision
        return replace(decision, target=likeliest_node(self._terms.policy, Layout(cluster), pod))

    def _judge(self, cluster: Cluster, planners: Planners, now: float) -> None:
        planners.refresh(now)
        # While shares change, a scope may be without its plan for a moment, which is no withdrawal.
        if judged := not self._trouble.reason and planners.shared_out:
            plans = list(filter(None, map(planners.plan_for, planners.causes())))
            news = self._published.update(None, preview(self._terms, cluster, plans, now), now)
            self._reporter.report(replace(self._with_target(cluster, each), dry_run=True) for each in news)
        waiting = Counter(each.reason for each in self._published if each.verdict == "wait")
        status = self._board.draft(planners, waiting, self._trouble.reason, brakes(cluster, None, now))
        self._board.post(replace(status, planned=judged and planners.complete))
