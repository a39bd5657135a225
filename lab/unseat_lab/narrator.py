"""Prints what crosses the bus, for `unseat demo`."""

import time
from collections.abc import Callable

import anyio
from anyio.abc import TaskStatus
from anyio.to_thread import run_sync
from msgspec.json import Decoder

from unseat.bus import Bus, Stream
from unseat.model import Node, Pod
from unseat.protocol.messages import Decision, Event, LogMessage, Plan, decode

_PATIENCE_SECONDS = 60


class Narrator:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._said: set[tuple[str, str]] = set()
        self._to_move, self._finished = 0, anyio.Event()
        self._began = self.first_eviction = 0.0

    async def follow(self, change: Callable[[], object], moves: int) -> bool:
        """Makes the change, and narrates until that many pods have moved. Returns False if they do not."""
        self._to_move, self._finished, self._began = moves, anyio.Event(), time.time()
        await run_sync(change)
        with anyio.move_on_after(_PATIENCE_SECONDS):
            await self._finished.wait()
        return self._finished.is_set()

    async def tap(self, stream: Stream, task_status: TaskStatus[None]) -> None:
        decoder: Decoder[LogMessage | Decision] = Decoder(LogMessage | Decision)
        async with self._bus.read((await self._bus.bounds(stream))[1], stream) as reader:
            task_status.started()
            while True:
                for entry in await reader.receive():
                    self._tell(decode(entry.data, decoder))

    def _tell(self, message: LogMessage | Decision) -> None:
        match message:
            case Event(object=Node() as node, what="cordoned"):
                self._say("watcher", "event", f"{node.name} is cordoned")
            case Event(object=Pod() as pod):
                state = (
                    "terminating" if pod.terminating else "ready" if pod.ready else "bound" if pod.node else "pending"
                )
                where = f" on {pod.node}" if pod.node else ""
                self._say("watcher", "event", f"{pod.name} is {'gone' if message.what == 'removed' else state + where}")
            case Plan():
                for finding in message.findings:
                    if finding.verdict == "evict":
                        to = f"; steer it to {finding.target}" if finding.steer else ""
                        self._say("planner", "intent", f"{finding.pod.partition('/')[2]}: {finding.detail}{to}")
            case Decision():
                self._say("evictor", message.verdict, f"{message.pod.partition('/')[2]}: {message.detail}")
                if message.verdict == "evict":
                    self.first_eviction = self.first_eviction or message.time - self._began
                self._to_move -= message.verdict == "moved"
                if not self._to_move:
                    self._finished.set()

    def _say(self, service: str, what: str, text: str) -> None:
        if self._to_move and (what, text) not in self._said:
            self._said.add((what, text))
            print(f"{(time.time() - self._began) * 1000:6.0f} ms  {service:7}  {what:6}  {text}", flush=True)
