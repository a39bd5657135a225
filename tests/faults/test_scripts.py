"""The real services on the virtual clock, through one chosen fault each."""

import asyncio

import pytest

from tests.faults.stage import play
from tests.faults.surge import add_deployments
from tests.support.build import TAINTS
from unseat.kube.lease import PAUSED
from unseat_evictor.checks import slots
from unseat_evictor.moves.surges import SurgeTracker

SETTINGS = {"settle": "0s", "maxUnavailablePerWorkload": "100%", "evictionsPerSecond": 5, "burst": 10}


def evictions(script, workloads=1, planners=1):
    """Each workload has a pod on the node a1. The script begins once the services are at work."""

    def populate(world):
        world.node("a1", cpu=64)
        world.node("b1", cpu=64)
        for index in range(workloads):
            world.deploy(f"app{index}", "a1", cpu="10m")
        world.start_seconds = world.stop_seconds = 1
        return {"DefaultEvictor": {"minReplicas": 0}, TAINTS: {}}, SETTINGS | {"maxInFlight": 100}, {}

    async def run(story):
        story.weather.clear()
        story.weather.delay = lambda *_: 0.002
        for role in ("watcher", "evictor", *["planner"] * planners):
            story.start(role)
        await asyncio.sleep(5)
        await script(story, *story.processes)
        await story.end()

    story = play(0, script=run, populate=populate, extras=False)
    assert story.oracle.breaches == []
    return story.oracle.evictions


def test_a_heartbeat_that_waited_out_a_freeze_does_not_vouch_for_a_dead_watcher():
    async def script(story, watcher, evictor, _):
        evictor.frozen = True
        story.world.taint("a1")
        await asyncio.sleep(2.1)
        watcher.kill()
        await asyncio.sleep(5.5)
        evictor.thaw()
        await asyncio.sleep(5)
        assert story.oracle.evictions == []
        story.start("watcher")
        await asyncio.sleep(25)

    assert len(evictions(script)) == 1


def test_the_late_reply_to_a_renewal_does_not_undo_a_pause():
    async def script(story, _, evictor, __):
        api, renewed = evictor.lease._api, asyncio.Event()

        async def slow(method, path, *args, call=api.call, **options):
            reply = await call(method, path, *args, **options)
            if method == "PUT":
                renewed.set()
            await asyncio.sleep(0.3 if method == "PUT" else 0.4 if "/pods/" in path else 0)
            return reply

        api.call = slow
        await renewed.wait()
        metadata = story.api.leases["evictor"]["metadata"]
        metadata |= {"annotations": {PAUSED: "true"}, "resourceVersion": metadata["resourceVersion"] + 1}
        story.world.taint("a1")
        await asyncio.sleep(4)

    assert evictions(script) == []


def test_a_planner_that_lags_is_served_while_another_still_has_work():
    lagging = set()

    async def script(story, *processes):
        slow = processes[-1]
        story.weather.delay = lambda *asked: 0.4 if asked == ("read", slow) else 0.002
        story.world.taint("a1")
        await asyncio.sleep(1)
        lagging.update(each.uid for plan in slow.service._engine.plans.values() for each in plan.findings)
        await asyncio.sleep(8)

    served = [each.pod.uid in lagging for each in evictions(script, workloads=140, planners=2)]
    assert served.count(True) >= 2
    assert 20 < served.count(False) < 140 - len(lagging)


@pytest.mark.parametrize("delay", [0, 0.5, 1, 1.5])
def test_the_status_shows_a_change_that_comes_right_after_another(delay):
    async def script(story, _, evictor, planner):
        await asyncio.sleep(0.3 + delay)  # at different points between heartbeats
        planner.stop()
        await asyncio.sleep(0.6)
        assert evictor.service.status.planners == ()
        story.start("planner")
        await asyncio.sleep(0.6)
        assert len(evictor.service.status.planners) == 1

    assert evictions(script) == []


def test_no_heartbeat_vouches_for_a_plan_that_was_not_stored():
    async def script(story, *_):
        log, losses = story.nats.log, ["lose a message"]

        def lose_the_plan(mishap):
            return mishap in losses and log[-1].subject.startswith("event.node.") and bool(losses.pop())

        story.weather.strikes = lose_the_plan
        start = len(log)
        story.world.taint("a1")
        await asyncio.sleep(1)
        subjects = [entry.subject for entry in log[start:]]
        assert not losses
        assert not any(each.startswith(("plan.", "control.PlannerHeartbeat")) for each in subjects)
        await asyncio.sleep(25)

    assert len(evictions(script)) == 1


def test_a_lost_snapshot_is_written_again():
    async def script(story, _, __, planner):
        story.nats.snapshots.clear()
        planner.stop()
        story.start("planner")
        story.world.taint("a1")
        await asyncio.sleep(15)

    assert len(evictions(script)) == 1


@pytest.mark.parametrize(("allowances", "breaches"), [(True, []), (False, ["progress"])])
def test_the_check_of_progress_fails_if_denied_pods_may_take_every_slot(allowances, breaches, monkeypatch):
    denied = [f"denied{index}" for index in range(24)]

    def populate(world):
        world.node("a1")
        world.node("b1")
        for app in (*denied, "web"):
            world.deploy(app, "a1", cpu="10m")
        world.taint("a1")
        return (
            {"DefaultEvictor": {"minReplicas": 0}, TAINTS: {}},
            SETTINGS | {"moveTimeout": "60s", "maxInFlight": 2},
            {},
        )

    async def script(story):
        for app in denied:
            story.stuck.owners.add(f"default/{app}")
            story.stuck.replies[f"default/{app}-0"] = 429, 'admission webhook "guard" denied the request'
        story._plan_faults = lambda *_: None
        await story.run()

    if not allowances:
        monkeypatch.setattr(slots, "slot_of", lambda *_: (slots.SlotKind.DISRUPTION, None))
    story = play(0, script=script, populate=populate, extras=False)
    assert [each.partition(":")[0] for each in story.oracle.breaches] == breaches


@pytest.mark.parametrize(("recovery", "breaches"), [(True, []), (False, ["orphan"])])
def test_the_check_for_orphans_fails_if_a_new_evictor_ignores_released_pods(recovery, breaches, monkeypatch):
    def populate(world):
        world.node("a1")
        world.node("b1")
        world.deploy("solo", "a1", cpu="10m")
        add_deployments(world)
        world.taint("a1")
        return {"DefaultEvictor": {"minReplicas": 0}, TAINTS: {}}, SETTINGS | {"surge": True}, {}

    async def script(story):
        def forget_everything(evictor):
            evictor.kill()
            story.lose_storage(None)
            story.start("evictor")

        story._plan_faults = lambda *_: None
        story.weather.clear()
        story.weather.traps = [("pod released", forget_everything)]
        await story.run()

    if not recovery:
        monkeypatch.setattr(SurgeTracker, "recover", lambda *_: None)
    story = play(0, script=script, populate=populate, extras=False)
    assert story.weather.struck["a fault when pod released"] == 1
    assert [each.partition(":")[0] for each in story.oracle.breaches] == breaches
