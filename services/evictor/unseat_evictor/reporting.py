"""Decisions on their way out: to the log, to the metrics, and to the bus."""

import json
import logging
from collections import deque
from collections.abc import Iterable

from prometheus_client import Counter, Gauge

from unseat.bus import Bus, send
from unseat.messages import Decision
from unseat.runtime.supervision import Bell

_DECISIONS = Counter(
    "unseat_decisions",
    "Changed verdicts, evictions and outcomes",
    ["verdict", "reason", "profile", "strategy", "dry_run"],
)
_LANDINGS = Counter(
    "unseat_landings", "Finished moves, by whether the replacement went to the likeliest node", ["predicted"]
)
OPEN_MOVES = Gauge("unseat_open_moves", "Moves whose replacement is not ready yet")
BRAKE = Gauge("unseat_brake", "1 while a brake is on", ["brake"])
_LOGGED = ("pod", "uid", "node", "workload", "profile", "strategy", "reason", "target", "landed", "detail")
log = logging.getLogger(__name__)


class Reporter:
    """Outlasts connections, so that an outage of the bus delays decisions and does not lose them."""

    def __init__(self) -> None:
        self._unsent: deque[Decision] = deque(maxlen=100_000)
        self._bell = Bell()

    def report(self, decisions: Iterable[Decision]) -> None:
        for each in decisions:
            _DECISIONS.labels(each.verdict, each.reason, each.profile, each.strategy, str(each.dry_run).lower()).inc()
            if each.verdict in ("moved", "futile") and each.target and each.landed:
                _LANDINGS.labels(str(each.target == each.landed).lower()).inc()
            values = ((name, getattr(each, name)) for name in _LOGGED)
            fields = " ".join(
                f"{name}={json.dumps(value) if ' ' in value else value}" for name, value in values if value
            )
            level = logging.WARNING if each.verdict == "futile" or each.reason == "forbidden" else logging.INFO
            log.log(level, "%s%s %s", "dry run: " if each.dry_run else "", each.verdict, fields)
            self._unsent.append(each)
            self._bell.ring()

    async def publish(self, bus: Bus) -> None:
        while True:
            batch = list(self._unsent)
            await send(bus, batch)
            for _ in batch:
                self._unsent.popleft()
            await self._bell.wait()
