"""The watcher process."""

from collections.abc import Mapping

import anyio

from unseat.bus import Connect
from unseat.decode import KINDS, SURGE_KINDS, Kind
from unseat.kube.api import Api
from unseat.kube.lease import Lease
from unseat.policy.rules import Policy
from unseat.protocol.messages import SNAPSHOT_RECORD
from unseat.runtime.supervision import Readiness, retry_forever
from unseat_watcher.changes import Mirror
from unseat_watcher.listing import revision
from unseat_watcher.node_groups import NodeGroupPoller
from unseat_watcher.polling import Polling
from unseat_watcher.prices import PricePoller
from unseat_watcher.publisher import Publisher
from unseat_watcher.reflector import Reflector
from unseat_watcher.usage import Poller

_PROBE_SECONDS = 2
_PROBE_PATIENCE = 3
_POLL_PATIENCE = 5


class Watcher:
    def __init__(
        self,
        api: Api,
        connect: Connect,
        lease: Lease | None,
        policy: Policy | None = None,
        autoscaler_namespace: str | None = None,
        kinds: Mapping[str, Kind] = KINDS,
    ) -> None:
        """Without a Lease it must be the only watcher on its bus."""
        self._api, self._connect, self._lease = api, connect, lease
        self._policy, self._policy_changed = policy, anyio.Event()
        self._autoscaler_namespace, self._kinds = autoscaler_namespace, kinds
        self._publisher: Publisher | None = None
        self._first_view = False  # nothing has been published that a list could fall behind
        self._reflectors: list[Reflector] = []
        self._revision = 0
        self._api_readiness = Readiness("connecting to the API server")
        self._bus_readiness = Readiness("starting")

    def set_policy(self, policy: Policy) -> None:
        """The policy says what is polled, and whether surge is on."""
        changed, self._policy, self._policy_changed = self._policy_changed, policy, anyio.Event()
        changed.set()

    def not_ready(self) -> str | None:
        if self._lease and not self._lease.held:
            return self._lease.readiness.reason
        return self._out_of_touch() or self._bus_readiness.reason

    def _out_of_touch(self) -> str | None:
        parts = (*(reflector.readiness for reflector in self._reflectors), self._api_readiness)
        return next((each.reason for each in parts if each.reason), None)

    async def run(self) -> None:
        await (self._lease.lead(self._watch) if self._lease else self._watch())

    async def _watch(self) -> None:
        mirror, self._first_view = Mirror(), False
        reflectors = {
            name: Reflector(self._api, kind, mirror, lambda: self._first_view, self._room)
            for name, kind in self._kinds.items()
        }
        later = [reflectors.pop(name) for name in SURGE_KINDS if not self._surges()]
        self._reflectors = list(reflectors.values())
        pollers = (
            Poller(self._api, mirror, lambda: self._policy),
            PricePoller(self._api, mirror, lambda: self._policy),
            NodeGroupPoller(self._api, mirror, lambda: self._policy, self._autoscaler_namespace),
        )
        self._bus_readiness.reason = "connecting to the bus"

        async def poll(poller: Polling) -> None:
            await self._in_touch_again()
            await poller.run()

        async def publish() -> None:
            async with self._connect() as bus:
                self._first_view = not self._publisher and not await bus.record(SNAPSHOT_RECORD)
                await self._in_touch_again()
                self._first_view = False
                # What is polled belongs in the first snapshot, or a handover would interrupt whatever rests on it.
                with anyio.move_on_after(_POLL_PATIENCE):
                    for poller in pollers:
                        await poller.tried.wait()
                leading = lambda: not self._lease or self._lease.held  # noqa: E731
                self._publisher = Publisher(bus, mirror, lambda: not self._out_of_touch(), leading)
                await self._publisher.run(self._bus_readiness.clear)

        try:
            async with anyio.create_task_group() as tasks:
                for reflector in self._reflectors:
                    tasks.start_soon(reflector.run)
                for reflector in later:
                    tasks.start_soon(self._run_once_surge_is_on, reflector)
                tasks.start_soon(retry_forever, self._probe, self._api_readiness)
                for poller in pollers:
                    tasks.start_soon(poll, poller)
                await retry_forever(publish, self._bus_readiness)
        finally:
            self._reflectors, self._publisher = [], None  # a standby keeps no copy of the cluster

    def _surges(self) -> bool:
        """Without a policy it cannot know, and publishes what it may read."""
        return self._policy is None or self._policy.settings.surge

    async def _run_once_surge_is_on(self, reflector: Reflector) -> None:
        while not self._surges():
            await self._policy_changed.wait()
        self._reflectors.append(reflector)
        await reflector.run()

    async def _in_touch_again(self) -> None:
        while self._out_of_touch():
            await anyio.sleep(0.05)

    async def _room(self) -> None:
        while self._publisher and self._publisher.backed_up:
            await anyio.sleep(0.01)

    async def _probe(self) -> None:
        """A watch on a frozen server, or on one restored from a backup, looks just like one on a quiet cluster."""
        while True:
            before, self._revision = self._revision, await revision(self._api, _PROBE_PATIENCE)
            for reflector in self._reflectors if self._revision < before else ():
                reflector.start_over()
            self._api_readiness.clear()
            await anyio.sleep(_PROBE_SECONDS)
