"""The watcher process."""

import anyio

from unseat.bus import Connect
from unseat.decode import KINDS
from unseat.kube.api import Api
from unseat.kube.lease import Lease
from unseat.runtime.supervision import Trouble, persist
from unseat_watcher.changes import Mirror
from unseat_watcher.publisher import Publisher
from unseat_watcher.reflector import Reflector, revision

_PROBE_SECONDS = 2
_PROBE_PATIENCE = 3


class Watcher:
    def __init__(self, api: Api, connect: Connect, lease: Lease | None) -> None:
        """Without a Lease it must be the only watcher on its bus."""
        self._api, self._connect, self._lease = api, connect, lease
        self._reflectors: list[Reflector] = []
        self._revision = 0
        self._api_trouble = Trouble("connecting to the API server")
        self._bus_trouble = Trouble("starting")

    def not_ready(self) -> str | None:
        if self._lease and not self._lease.held:
            return self._lease.trouble.reason
        return self._out_of_touch() or self._bus_trouble.reason

    def _out_of_touch(self) -> str | None:
        troubles = (*(reflector.trouble for reflector in self._reflectors), self._api_trouble)
        return next((trouble.reason for trouble in troubles if trouble.reason), None)

    async def run(self) -> None:
        await (self._lease.lead(self._watch) if self._lease else self._watch())

    async def _watch(self) -> None:
        mirror = Mirror()
        self._reflectors = [Reflector(self._api, kind, mirror) for kind in KINDS.values()]
        self._bus_trouble.reason = "connecting to the bus"

        async def publish() -> None:
            async with self._connect() as bus:
                while self._out_of_touch():
                    await anyio.sleep(0.02)
                leading = lambda: not self._lease or self._lease.held  # noqa: E731
                await Publisher(bus, mirror, lambda: not self._out_of_touch(), leading).run(self._bus_trouble.clear)

        async with anyio.create_task_group() as tasks:
            for reflector in self._reflectors:
                tasks.start_soon(reflector.run)
            tasks.start_soon(persist, self._probe, self._api_trouble)
            await persist(publish, self._bus_trouble)

    async def _probe(self) -> None:
        """A watch on a frozen server, or on one restored from a backup, looks just like one on a quiet cluster."""
        while True:
            before, self._revision = self._revision, await revision(self._api, _PROBE_PATIENCE)
            for reflector in self._reflectors if self._revision < before else ():
                reflector.start_over()
            self._api_trouble.clear()
            await anyio.sleep(_PROBE_SECONDS)
