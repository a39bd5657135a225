"""An event loop on a virtual clock, whose tasks belong to processes that can be frozen and killed."""

import asyncio
import contextvars
import heapq
from itertools import count

_PROCESS = contextvars.ContextVar("process", default=None)
_TURN_SECONDS = 1e-5  # so that no two turns see the same time
SURROUNDINGS = contextvars.Context()  # of whatever is no service's own doing


class Loop(asyncio.BaseEventLoop):
    def __init__(self):
        super().__init__()
        self.now = 0.0
        self._timers, self._order = [], count()

    def time(self):
        return self.now

    def call_at(self, when, callback, *args, context=None):
        timer = asyncio.TimerHandle(when, callback, args, self, context)
        heapq.heappush(self._timers, (when, next(self._order), timer))
        return timer

    def after(self, seconds, callback, *args):
        """It happens whatever becomes of the caller."""
        self.call_at(self.now + seconds, callback, *args, context=SURROUNDINGS)

    def _run_once(self):
        ready, timers = self._ready, self._timers
        self.now = self.now + _TURN_SECONDS if ready else max(self.now + _TURN_SECONDS, timers[0][0])
        while timers and timers[0][0] <= self.now:
            ready.append(heapq.heappop(timers)[2])
        for _ in range(len(ready)):
            handle = ready.popleft()
            if handle._cancelled:
                continue
            process = handle._context.get(_PROCESS)
            if process and process.frozen:
                process.backlog.append(handle)
            else:
                handle._run()

    def _write_to_self(self):
        """There is no other thread to wake."""


class Process:
    def __init__(self, loop, name):
        self.loop, self.name = loop, name
        self.frozen = self.dead = self.stopped = False
        self.backlog = []
        self._context = contextvars.Context()
        self._context.run(_PROCESS.set, self)

    def start(self, work):
        self.task = self.spawn(work)

    def spawn(self, work):
        return self.loop.create_task(work, context=self._context)

    def thaw(self):
        self.frozen = False
        self.loop._ready.extend(self.backlog)
        self.backlog.clear()

    def stop(self):
        """As SIGTERM does."""
        if not self.stopped:
            self.stopped = True
            self.loop.call_soon(self.task.cancel, context=self._context)

    def kill(self):
        """Its tasks unwind, but the bus and the API server take nothing more from it."""
        self.dead = True
        self.thaw()
        self.stop()


def resolve(future, outcome):
    if not future.done():
        future.set_exception(outcome) if isinstance(outcome, Exception) else future.set_result(outcome)
