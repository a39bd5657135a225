"""Leader election on a Lease.

No clocks are compared. A candidate takes the Lease when it has seen it unchanged for its whole duration, and the holder
stops believing in it well before that, counted from when it sent its last renewal.
"""

import logging
import math
import secrets
import socket
import time
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import anyio
import msgspec

from unseat.base.errors import Unavailable
from unseat.kube.api import Api
from unseat.protocol.pauses import Pause, read_pause
from unseat.protocol.progress import Progress
from unseat.runtime.supervision import Readiness

PAUSED = "unseat/paused"
PROGRESS = "unseat/progress"
EVICTOR_OF = "unseat/evictor-of"  # a label, by which the Lease is found whatever it is called
_LONGEST_SLEEP = 2  # the holder learns that a pause has ended when it renews
_REPLY_SECONDS = 0.5  # for a standby to read the Lease and write it
_OWN_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")
log = logging.getLogger(__name__)


def default_namespace() -> str:
    return _OWN_NAMESPACE.read_text().strip() if _OWN_NAMESPACE.exists() else "kube-system"


def lease_name(cluster: str, service: str) -> str:
    return f"unseat-{cluster}-{service}"


def leases_path(namespace: str | None) -> str:
    return f"/apis/coordination.k8s.io/v1/{f'namespaces/{namespace}/' if namespace else ''}leases"


def pause_of(lease: dict[str, Any]) -> Pause | None:
    return read_pause(lease["metadata"].get("annotations", {}).get(PAUSED, "false"), time.time())


def is_paused(lease: dict[str, Any]) -> bool:
    return pause_of(lease) is not None


class Lease:
    def __init__(
        self, api: Api, name: str, seconds: int = 15, namespace: str | None = None, labels: dict[str, str] | None = None
    ) -> None:
        self._api, self.name, self._seconds, self._labels = api, name, seconds, labels or {}
        self.namespace = namespace or default_namespace()
        self._collection = leases_path(self.namespace)
        self.identity = f"{socket.gethostname()}-{secrets.token_hex(4)}"
        self._valid_until = -math.inf
        self._renewal = ("", "")  # the holder and the time that the Lease last showed
        self._renewal_seen = 0.0
        self._written: dict[str, Any] = {}
        self.readiness = Readiness("the Lease has not been read yet")
        self.pause: Pause | None = None  # as last seen
        self.progress: Progress | None = None  # written with each renewal

    @property
    def paused(self) -> bool:
        return self.pause is not None

    @property
    def held(self) -> bool:
        return time.monotonic() < self._valid_until

    @property
    def uid(self) -> str:
        return str(self._written.get("metadata", {}).get("uid", ""))

    @property
    def holder(self) -> str:
        """As last seen."""
        return self._renewal[0]

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        """Runs `work` anew each time the Lease is won, and cancels it when the Lease is lost."""
        try:
            while True:
                await self._contend()
                if self.held:
                    log.info("holding the Lease %s", self.name)
                    async with anyio.create_task_group() as tasks:
                        tasks.start_soon(work)
                        while self.held:
                            await anyio.sleep(min(self._seconds / 7.5, _LONGEST_SLEEP))
                            await self._contend(renewing=True)
                        tasks.cancel_scope.cancel()
                    log.warning("lost the Lease %s", self.name)
                await anyio.sleep(self._polling_seconds)
        finally:
            with anyio.move_on_after(2, shield=True), suppress(Unavailable):
                await self._release()

    @property
    def _polling_seconds(self) -> float:
        """How often a standby tries for the Lease."""
        return min(self._seconds / 15, _LONGEST_SLEEP)

    async def is_taken(self, wait: bool) -> bool:
        """Whether another process holds it. With `wait`, a standby gets the time to notice that it is free."""
        deadline = time.monotonic() + (2 * self._polling_seconds + _REPLY_SECONDS if wait else 0)
        while True:
            lease = await self.read()
            if lease and lease["spec"].get("holderIdentity", "") not in ("", self.identity):
                return True
            if time.monotonic() >= deadline:
                return False
            await anyio.sleep(self._polling_seconds / 4)

    async def read(self) -> dict[str, Any] | None:
        """Also brings `held` and `paused` up to date."""
        reply = await self._api.call("GET", f"{self._collection}/{self.name}", seconds=self._seconds / 3)
        if reply.code not in (200, 404):
            raise self._api.refusal(reply, "get", "leases.coordination.k8s.io")
        if reply.code == 404:
            self._valid_until = -math.inf
            return None
        lease: dict[str, Any] = msgspec.json.decode(reply.body)
        self.pause = pause_of(lease)
        if lease.setdefault("spec", {}).get("holderIdentity") != self.identity:
            self._valid_until = -math.inf
        return lease

    async def _contend(self, renewing: bool = False) -> None:
        """A Lease that has been another's is never just renewed: what the work remembers is out of date."""
        try:
            # The API server refuses the write if the Lease has changed at all, so only then is it read.
            if renewing and self.held and await self._write(self._written, self.identity):
                return self.readiness.clear()
            lease = await self.read()
            ours = lease is not None and lease["spec"].get("holderIdentity") == self.identity
            if self._is_free(lease) and (ours or not renewing):
                await self._write(lease, self.identity)
            self.readiness.clear()
        except Unavailable as error:
            self.readiness.report(error)

    def _is_free(self, lease: dict[str, Any] | None) -> bool:
        spec = lease["spec"] if lease else {}
        if lease:  # one that was deleted under its holder stays that holder's until it must have noticed
            self._note_renewal(spec)
        expired = time.monotonic() - self._renewal_seen > spec.get("leaseDurationSeconds", self._seconds)
        return expired or self._renewal[0] in ("", self.identity)

    def _note_renewal(self, spec: dict[str, Any]) -> None:
        if (renewal := (spec.get("holderIdentity", ""), spec.get("renewTime", ""))) != self._renewal:
            self._renewal, self._renewal_seen = renewal, time.monotonic()

    async def _write(self, lease: dict[str, Any] | None, holder: str) -> bool:
        sent, stamp = time.monotonic(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = lease["spec"] if lease else {}
        if spec.get("holderIdentity") != holder:
            spec = spec | {"acquireTime": stamp, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        spec = spec | {"holderIdentity": holder, "renewTime": stamp, "leaseDurationSeconds": self._seconds}
        metadata: dict[str, Any] = lease["metadata"] if lease else {"name": self.name}
        notes = {key: value for key, value in metadata.get("annotations", {}).items() if key != PROGRESS}
        notes |= {PROGRESS: self.progress.annotation} if holder and self.progress else {}
        labels = metadata.get("labels", {}) | self._labels
        body = {"metadata": metadata | {"labels": labels, "annotations": notes}, "spec": spec}
        method, path = ("PUT", f"{self._collection}/{self.name}") if lease else ("POST", self._collection)
        reply = await self._api.call(method, path, body, seconds=self._seconds / 3)
        if reply.code in (200, 201):
            self._valid_until = sent + self._seconds * 2 / 3 if holder else -math.inf
            self._written = msgspec.json.decode(reply.body)
            self.pause = pause_of(self._written)
            self._note_renewal(self._written["spec"])
        elif reply.code != 409:
            raise self._api.refusal(reply, "update" if lease else "create", "leases.coordination.k8s.io")
        return reply.code != 409

    async def _release(self) -> None:
        if self.held and (lease := await self.read()) and self.held:
            await self._write(lease, "")
