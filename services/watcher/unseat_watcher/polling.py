"""What the watcher's polls share: their loop, and logging a lasting problem only once."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable

import anyio

from unseat.kube.api import Api
from unseat.policy.rules import Policy
from unseat_watcher.changes import Mirror

log = logging.getLogger(__name__)


class Polling(ABC):
    """Keeps one kind of the mirror up to date, from a source that cannot be watched."""

    def __init__(self, api: Api, mirror: Mirror, policy: Callable[[], Policy | None]) -> None:
        self._api, self._mirror, self._policy = api, mirror, policy
        self._logged: dict[str, list[str]] = {}
        self.tried = anyio.Event()

    async def run(self) -> None:
        while True:
            began = anyio.current_time()
            await self.poll()
            self.tried.set()
            await anyio.sleep(self._pause(anyio.current_time() - began))

    @abstractmethod
    async def poll(self) -> None: ...

    @abstractmethod
    def _pause(self, took: float) -> float:
        """The seconds until the next poll, after one that took so long."""

    def _log_once(self, source: str, lines: list[str], level: int = logging.WARNING) -> None:
        """Logs them unless the last poll of that source had the same."""
        for line in lines if lines != self._logged.get(source) else ():
            log.log(level, "%s", line)
        self._logged[source] = lines


def first_of(problems: list[str]) -> str:
    return min(problems) + (f" (and {len(problems) - 1} more)" if problems[1:] else "")
