"""The watcher's own Lease, mirror and publisher, fed from the true cluster in place of its watches."""

import math
from collections import deque

import anyio

from unseat.runtime.supervision import Readiness, Wakeup, retry_forever
from unseat_watcher.changes import Mirror
from unseat_watcher.publisher import Publisher

_DOUBT_SECONDS = 5  # the longest that its probe takes to find the API server gone


class Watcher:
    def __init__(self, world, api_server, connect, lease):
        self._world, self._server, self._connect, self._lease = world, api_server, connect, lease
        self.cut_off = (math.inf, math.inf)  # its watches are silent between these times

    async def run(self):
        await self._lease.lead(self._watch)

    def _in_touch(self):
        since, until = self.cut_off
        return not since + _DOUBT_SECONDS < self._world.loop.now < until + 0.5

    async def _watch(self):
        mirror = Mirror(self._world.cluster.objects())
        # Each kind has a watch of its own, so their changes overtake each other.
        watches, wakeup = {kind: deque() for kind in mirror.tables}, Wakeup()

        def arrive(old, new):
            watches[type(old or new).__name__].append((old, new))
            wakeup.set()

        async def publish():
            async with self._connect() as bus:
                await Publisher(bus, mirror, self._in_touch, lambda: self._lease.held).run(lambda: None)

        self._world.listeners.append(arrive)
        try:
            async with anyio.create_task_group() as tasks:
                tasks.start_soon(retry_forever, publish, Readiness(""))
                while True:
                    await wakeup.wait()
                    await self._drain(watches, mirror)
        finally:
            self._world.listeners.remove(arrive)

    async def _drain(self, watches, mirror):
        random, loop = self._server.weather.random, self._world.loop
        while waiting := [kind for kind, changes in watches.items() if changes]:
            await anyio.sleep(random.choice((0.002, 0.002, 0.1)))
            if self.cut_off[0] < loop.now < self.cut_off[1]:
                await anyio.sleep(self.cut_off[1] - loop.now)
            changes = watches[kind := random.choice(waiting)]
            while changes:
                old, new = changes.popleft()
                mirror.put(kind, new) if new else mirror.remove(kind, old.key)
