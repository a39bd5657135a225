"""The evictor's Lease as a drain uses it: that of an installation if there is one, and otherwise one of its own."""

import time
from argparse import Namespace
from collections.abc import Callable, Coroutine
from contextlib import suppress
from typing import Any

import anyio

from unseat.base.errors import InputError, Unavailable
from unseat.kube.api import Api, Forbidden
from unseat.kube.lease import EVICTOR_OF, PROGRESS, Lease, default_namespace, lease_name, leases_path
from unseat.protocol.progress import Progress, read_progress
from unseat_cli.commands.drain.rights import Right, lacking
from unseat_cli.output.terminal import warn
from unseat_cli.readers.leases import SeenLease, evictor_name, find, find_evictors, seen

_GROUP = "coordination.k8s.io"
_POLL_SECONDS = 1


class DrainLease(Lease):
    """Also keeps what another holder says on it."""

    def __init__(self, api: Api, found: SeenLease, cluster: str, existed: bool) -> None:
        super().__init__(api, found.name, namespace=found.namespace, labels={EVICTOR_OF: cluster})
        self.cluster, self.path = cluster, found.path
        self.other = ""  # the holder, if it is another process
        self.others_progress: Progress | None = None
        self.other_seen_at = 0.0  # when it last renewed, by our monotonic clock
        self._renewed, self._is_for_drains = "", not existed

    async def read(self) -> dict[str, Any] | None:
        lease = await super().read()
        spec, notes = (lease["spec"], lease["metadata"].get("annotations", {})) if lease else ({}, {})
        holder = spec.get("holderIdentity") or ""
        self.other = "" if holder == self.identity else holder
        self.others_progress = read_progress(notes.get(PROGRESS, ""), self.other)
        self._is_for_drains |= bool(self.others_progress and self.others_progress.command == "drain")
        if spec.get("renewTime", "") != self._renewed:
            self._renewed, self.other_seen_at = spec.get("renewTime", ""), time.monotonic()
        return lease

    async def remove(self, others_may_wait: bool) -> None:
        """Deletes a Lease that only drains have used, once it is free. A pause that was set on it keeps it."""
        with suppress(Unavailable):
            if not self._is_for_drains or await self.is_taken(wait=others_may_wait):
                return
            if (lease := await self.read()) and not (self.other or self.paused):
                unchanged = {"preconditions": {"resourceVersion": lease["metadata"]["resourceVersion"]}}
                await self._api.call("DELETE", f"{leases_path(self.namespace)}/{self.name}", unchanged, seconds=5)


class UnwritableLease(DrainLease):
    """For a user who may not hold it. The drain then evicts whenever no other holder is to be seen."""

    _alone = False

    @property
    def held(self) -> bool:
        return self._alone

    async def read(self) -> dict[str, Any] | None:
        try:
            return await super().read()
        except Forbidden:
            return None

    async def lead(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        try:
            while True:
                await self._until(alone=True)
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(work)
                    await self._until(alone=False)
                    tasks.cancel_scope.cancel()
        finally:
            self._alone = False

    async def _until(self, alone: bool) -> None:
        while True:
            try:
                lease = await self.read()
                self._alone = not (lease and seen(lease).holder)
                self.readiness.clear()
            except Unavailable as error:
                self.readiness.report(error)
            if self._alone == alone:
                return
            await anyio.sleep(_POLL_SECONDS)

    async def is_taken(self, wait: bool) -> bool:
        return bool((lease := await self.read()) and seen(lease).holder)

    async def remove(self, others_may_wait: bool) -> None:
        """It has made none."""


async def installed_lease(api: Api, args: Namespace) -> tuple[SeenLease, str] | None:
    """The Lease to compete for, with its --cluster. One that is held comes first, whatever it is called."""
    try:
        found = await find_evictors(api)
        found |= dict.fromkeys(await find(api, args.cluster, "evictor", None), args.cluster)
    except Forbidden:
        namespace = args.lease_namespace or default_namespace()
        if not args.lease_namespace:
            warn(
                f"RBAC does not allow {Right('list', 'leases', _GROUP)}, so an installed evictor is noticed only "
                f"in {namespace}; name its namespace with --lease-namespace"
            )
        try:
            found = dict.fromkeys(await find(api, args.cluster, "evictor", namespace), args.cluster)
        except Forbidden:
            return None
    held = {each.path: each for each in found if each.holder}
    named = [each for each in held.values() if found[each] == args.cluster]
    if len(candidates := named or list(held.values())) > 1:
        candidates = [each for each in candidates if each.namespace == args.lease_namespace]
        if len(candidates) != 1:
            which = ", ".join(f"{each.path} (--cluster {found[each]})" for each in held.values())
            raise InputError(f"several evictors are at work: {which}; choose with --cluster and --lease-namespace")
    free = (each for each in found if found[each] == args.cluster and args.lease_namespace in (None, each.namespace))
    chosen = candidates[0] if candidates else min(free, key=lambda each: (not each.paused, each.path), default=None)
    return (chosen, found[chosen]) if chosen else None


async def choose_lease(api: Api, args: Namespace) -> DrainLease:
    own = SeenLease(args.lease_namespace or default_namespace(), lease_name(args.cluster, "evictor"), None)
    installed = await installed_lease(api, args)
    found, cluster = installed or (own, args.cluster)
    rights = [Right(verb, "leases", _GROUP, found.namespace, found.name) for verb in ("get", "update")]
    rights += [] if installed else [Right("create", "leases", _GROUP, found.namespace)]
    if not (missing := await lacking(api, rights)):
        return DrainLease(api, found, cluster, existed=bool(installed))
    if found.holder and rights[0] in missing:
        name = evictor_name(found.holder)
        raise Unavailable(f"{name} holds the Lease {found.path}; to follow it, RBAC must allow {rights[0]}")
    if not found.holder:
        warn(
            f"RBAC does not allow {', '.join(map(str, missing))}, so this drain takes no Lease; "
            "do not run another drain or evictor beside it"
        )
    return UnwritableLease(api, found, cluster, existed=bool(installed))
