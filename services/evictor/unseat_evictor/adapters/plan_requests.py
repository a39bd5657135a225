"""Planners publish only changes, so a reader that lacks a planner's earlier plans has to ask for them."""

import time

from unseat.bus import Bus, send
from unseat.messages import LogMessage, PlannerHeartbeat, PlansWanted
from unseat_evictor.state.intents import Planners

_PATIENCE_SECONDS = 3


class PlanRequests:
    def __init__(self, bus: Bus) -> None:
        self._bus = bus
        self._asked = 0.0
        self._needed = False

    def feed(self, planners: Planners, message: LogMessage) -> None:
        planners.take(message, time.time())
        if isinstance(message, PlannerHeartbeat) and not (message.leaving or planners.knows(message.planner)):
            self._needed = time.monotonic() - self._asked > _PATIENCE_SECONDS

    async def ask(self) -> None:
        self._asked, self._needed = time.monotonic(), False
        await send(self._bus, [PlansWanted()])

    async def ask_if_needed(self) -> None:
        if self._needed:
            await self.ask()
