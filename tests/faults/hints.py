"""Scale-in hints, in a share of the seeds. A team sets a deletion cost of its own, just as a hint is being written."""

import asyncio
from random import Random

from tests.faults.cluster import app_of
from tests.support.build import CONSOLIDATE, DUPLICATES, HIGH, SPREAD
from unseat.base.wellknown import LOWEST_DELETION_COST

_TEAM_COST = 7
_REMOVAL_SECONDS = 120  # a Lease, and a write that failed before


class Hints:
    def __init__(self, seed):
        self._random, self.on = Random(f"hints {seed}"), False
        self._team_costs = set()  # UIDs

    def prepare(self, plugins, settings):
        if plugins.keys() & {CONSOLIDATE, DUPLICATES, HIGH, SPREAD} and self._random.random() < 0.3:
            self.on = settings["scaleInHints"] = True

    def begin(self, story):
        self._story = story
        if self.on:
            story.world.listeners.append(self._check_change)
            story.api.before_hint = self._race

    def _race(self, pod):
        """Called between the evictor's reading the pod and its patch."""
        if not self._team_costs and self._random.random() < 0.3:
            self._story.faults["cost set by a team"] += 1
            self._team_costs.add(pod.uid)
            self._story.world.change(pod, deletion_cost=_TEAM_COST)

    def _check_change(self, old, new):
        if old and new and new.uid in self._team_costs and old.deletion_cost == _TEAM_COST:
            kept = new.deletion_cost in (_TEAM_COST, LOWEST_DELETION_COST)  # the end of a surge may delete it
            self._story.oracle.expect(kept, "hints", f"the team's cost on {new.name} became {new.deletion_cost}")
        if old and getattr(new, "hint", None) and new.hint != old.hint:
            self._story.faults["hint written"] += 1

    def unfinished(self):
        pods = self._story.world.cluster.pods
        theirs = {app_of(pods[uid]) for uid in self._team_costs if uid in pods and pods[uid].active}
        theirs -= {app_of(pod) for pod in self._story.world.cluster.released.values()}
        left = [pod.name for app in theirs for pod in self._story.world.pods(app) if pod.hint]
        return f"{left} keep their hints beside a team's own cost" if left else None

    async def turn_off(self):
        """Restarts the evictors without the setting."""
        story = self._story
        if not self._left() or story.oracle.breaches:
            return
        story.policy = story.policy_with(scaleInHints=False)
        for process in [each for each in story.processes if each.role == "evictor" and not each.stopped]:
            process.stop()
        story.start("evictor")
        deadline = story.loop.now + _REMOVAL_SECONDS
        while self._left() and story.loop.now < deadline:
            await asyncio.sleep(1)
        story.oracle.expect(not self._left(), "hints", f"{self._left()} keep their hints with the setting off")
        story.faults["hints turned off"] += 1

    def _left(self):
        return [pod.name for pod in self._story.world.cluster.pods.values() if pod.hint and pod.active]
