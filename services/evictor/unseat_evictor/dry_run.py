"""The evictor with --dry-run. It has no Lease and no records, and cannot reach the API server."""

import time

import anyio
from msgspec.structs import replace

from unseat.bus import Connect
from unseat.runtime.follower import Following
from unseat.runtime.supervision import Trouble, persist
from unseat_evictor.decisions import Published
from unseat_evictor.gate import Terms
from unseat_evictor.intents import Planners
from unseat_evictor.plan_requests import PlanRequests
from unseat_evictor.preview import preview
from unseat_evictor.reporting import Reporter


class DryRun:
    def __init__(self, terms: Terms, connect: Connect) -> None:
        self._terms, self._connect = terms, connect
        self._trouble = Trouble("connecting to the bus")
        self._following = Following(self._trouble)
        self._published, self._reporter = Published(), Reporter()

    def not_ready(self) -> str | None:
        return self._trouble.reason

    async def run(self) -> None:
        await persist(self._session, self._trouble)

    async def _session(self) -> None:
        async with self._connect() as bus, self._following.follow(bus) as follower, anyio.create_task_group() as tasks:
            tasks.start_soon(self._reporter.publish, bus)
            planners, requests = Planners(follower.epoch, self._terms.policy), PlanRequests(bus)
            await requests.ask()
            while True:
                entries = []
                with anyio.move_on_after(1):
                    entries = await follower.receive()
                for update in follower.apply(entries):
                    if update.live:
                        requests.feed(planners, update.message)
                await requests.ask_if_needed()
                self._trouble.reason = follower.not_current()
                began = time.time()
                if not self._trouble.reason and (lead := planners.choose(began)):
                    verdicts = preview(self._terms, follower.cluster, lead.plans.values(), began)
                    news = self._published.update(None, verdicts, began)
                    self._reporter.report(replace(decision, dry_run=True) for decision in news)
                await anyio.sleep(
                    4 * (time.time() - began)
                )  # a preview covers everything, so it gets a fifth of the time
