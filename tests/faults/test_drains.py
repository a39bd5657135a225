"""Two replicas of the webhook, with the real services on the virtual clock."""

import asyncio
import json

from tests.faults.stage import play
from tests.faults.surge import add_deployments
from tests.faults.test_scripts import SETTINGS
from tests.support.build import TAINTS, eviction_review


def populate(world):
    world.node("a1")
    world.node("b1")
    world.deploy("web", "a1 a1")
    add_deployments(world)
    return {"DefaultEvictor": {"minReplicas": 0}, TAINTS: {}}, SETTINGS | {"surge": True, "surgeOnEviction": True}, {}


def test_a_pair_is_counted_together_by_two_replicas_and_a_standby_alone_denies_nothing():
    def ask(process, pod):
        return process.spawn(process.service.webhook.review_eviction(json.dumps(eviction_review(pod.path)).encode()))

    async def script(story):
        story.drain.begin(story)
        story.weather.clear()
        story.weather.delay = lambda *_: 0.002
        for role in ("watcher", "planner", "evictor", "evictor"):
            story.start(role)
        await asyncio.sleep(5)
        standby, leader = sorted(story.processes[2:], key=lambda each: each.lease.held)
        first, second = story.world.pods("web")
        story.drain.asked.add(second.uid)
        denials = await asyncio.gather(ask(leader, first), ask(standby, second))
        assert list(map(bool, denials)) == [False, True]
        leader.kill()
        assert not await ask(standby, second)
        await story.end()

    assert play(0, script=script, populate=populate, extras=False).oracle.breaches == []
