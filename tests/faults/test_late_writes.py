"""Faults that the simulation found, which only a rare seed shows."""

from contextlib import asynccontextmanager

import anyio
import pytest
from msgspec.json import Decoder

from tests.support.build import TAINTS, policy
from tests.support.world import World
from unseat.base.errors import Unavailable
from unseat.bus import send
from unseat.bus.memory import MemoryBus
from unseat.protocol.messages import Event, LogMessage, SnapshotPointer
from unseat.runtime import snapshots
from unseat_evictor.state.planners import Planners
from unseat_planner.service import Planner

pytestmark = pytest.mark.anyio
POLICY = policy({TAINTS: {}})


@pytest.fixture
def anyio_backend():
    return "asyncio"


@pytest.fixture
def world():
    world = World("a1", "a2")
    world.deploy("web", "a1")
    world.taint("a1")
    return world


class Bus(MemoryBus):
    def log(self):
        return [Decoder(LogMessage).decode(entry.data) for entry in self._streams["log"]]


async def until(condition):
    with anyio.fail_after(30):
        while not condition():
            await anyio.sleep(0.01)


@asynccontextmanager
async def running(work):
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(work)
        yield
        tasks.cancel_scope.cancel()


async def test_plans_that_arrive_after_newer_ones_replace_nothing(world):
    bus, late = Bus(), []
    await snapshots.store(bus, SnapshotPointer("epoch", 0, 0, "first"), list(world.cluster.objects()))

    async def stall(messages):
        late.extend(each for each in messages if each[0] != "control.PlansReset")
        del bus.publish
        await send(bus, [Event("epoch", 1, 0, "changed", world.change(world.cluster.nodes["a1"], taints=()))])
        raise Unavailable("no answer")

    bus.publish, planner, planners = stall, Planner(POLICY, bus.connect), Planners("epoch", POLICY)
    async with running(planner.run):
        await until(lambda: not planner.not_ready())
        await bus.publish(late)
        for message in bus.log():
            planners.take(message, 0)
    planners.refresh(0)
    assert (len(late), len(planners.live), planners.causes()) == (1, 1, set())
