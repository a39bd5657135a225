"""Another tool drains a node under surgeOnEviction, and each denial that it gets is checked."""

import asyncio
import json
from random import Random

from tests.faults.cluster import app_of
from tests.support.build import eviction_review
from unseat.model import Taint

NODE = "b8"
_WEBHOOK_SECONDS = 2  # then the API server goes on without an answer
_VOUCHED_SECONDS = 10


class Drain:
    def __init__(self, seed):
        self._random, self._pods, self.tasks = Random(f"drain {seed}"), [], []
        self._stored = {}  # when each pod's delay was first written to NATS
        self.asked = set()

    def prepare(self, world, settings, stuck):
        """Adds the node and its Deployments, in half of the seeds that have surge on."""
        random = self._random
        if random.random() < 0.5:
            return
        settings |= {"surgeOnEviction": True, "moveTimeout": random.choice(("12s", "60s"))}
        world.node(NODE, cpu=1)
        for index in range(random.randint(1, 3)):
            app, replicas = f"drained{index}", random.choice((1, 2, 2))
            self._pods += world.deploy(app, [NODE] * replicas, cpu="10m")
            if random.random() < 0.4:  # its pods outlast a delay, and are asked for again and again
                world.floors[app] = replicas
                world.min_available(app, replicas)
            if random.random() < 0.4:  # its replacement never becomes ready
                world.kubelet.broken.add(f"default/{app}")
                stuck.owners.add(f"default/{app}")
        world.taint(NODE, Taint("karpenter.sh/disrupted", "", "NoSchedule"))

    def begin(self, story):
        self._story, self._loop, self._world, self._oracle = story, story.loop, story.world, story.oracle
        self._timeout = story.policy.settings.move_timeout
        start, pause = self._random.uniform(1, 8), self._random.choice((1, 5))
        self.tasks = [self._loop.create_task(self._evict(pod, start, pause)) for pod in self._pods]

    def note_stored(self, name, data):
        if name.startswith("debt.delay_") and data:
            self._stored.setdefault(json.loads(data)["uid"], self._loop.now)

    async def _evict(self, pod, start, pause):
        """It retries until the pod has gone, or until well after any denial should have ended."""
        await asyncio.sleep(start)
        if (
            not self._is_there(pod) and app_of(pod) not in self._world.floors
        ):  # without unseat, this tool would evict it
            self._story.harm.note_eviction_by_others(pod)
        first = None  # the time and the leader of the denial from which moveTimeout counts
        while self._loop.now < start + self._timeout + 15 and self._is_there(pod):
            self._story.last_for(pause + _WEBHOOK_SECONDS)
            self.asked.add(pod.uid)
            began = self._loop.now
            denied, leader = await self._ask(pod)
            self._story.tell("DRAIN", pod.name, "denied" if denied else "admitted")
            self._story.faults[f"another tool's eviction {'denied' if denied else 'admitted'}"] += 1
            if denied:
                self._oracle.expect(leader, "leader", f"{pod.name} is denied while no leader is at work")
                first = first if first and self._can_know(pod, first, leader) else (self._loop.now, leader)
                self._oracle.expect(began - first[0] <= self._timeout, "delay", f"{pod.name} is still denied")
            elif self._is_there(pod) and self._world.budget_allows(current := self._world.cluster.pods[pod.uid]):
                self._story.harm.note_eviction_by_others(current)
                self._world.evict(pod.uid)
            await asyncio.sleep(pause)

    def _is_there(self, pod):
        return pod.uid in self._world.cluster.pods and self._world.cluster.pods[pod.uid].active

    def _can_know(self, pod, first, leader):
        """A new leader cannot know of a denial that was never stored, or whose record NATS has lost."""
        if leader is None or leader == first[1]:
            return True
        return self._stored.get(pod.uid, leader[1]) < leader[1] and not self._story.faults["lose_storage"]

    async def _ask(self, pod):
        """Whether one replica's webhook denied it, and which leader was at work at any moment meanwhile."""
        replicas = [each for each in self._story.processes if each.role == "evictor" and not each.stopped]
        if not replicas:
            return False, None
        process, leader = self._random.choice(replicas), self._leader()
        body, deadline = json.dumps(eviction_review(pod.path)).encode(), self._loop.now + _WEBHOOK_SECONDS
        answer = process.spawn(process.service.webhook.review_eviction(body))
        while not answer.done() and self._loop.now < deadline:
            await asyncio.wait([answer], timeout=0.05)
            leader = self._leader() or leader
        if not answer.done():
            self.tasks.append(answer)
        return answer.done() and bool(answer.result()) and not process.dead, leader

    def _leader(self):
        """The name of the evictor that holds the Lease, runs and sees the cluster, and when its term began."""
        if self._loop.now - self._oracle.vouched > _VOUCHED_SECONDS:
            return None
        running = (each for each in self._story.processes if each.role == "evictor" and not (each.dead or each.frozen))
        return next(((e.name, e.term_began) for e in running if e.lease.identity == self._oracle.leader()), None)
