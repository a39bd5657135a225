"""Finds an installation's Leases, in whatever namespace it keeps them."""

import re
import time
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

import msgspec

from unseat.base.errors import InputError
from unseat.kube.api import Api
from unseat.kube.lease import EVICTOR_OF, PROGRESS, default_namespace, lease_name, leases_path, pause_of
from unseat.protocol.pauses import Pause
from unseat.protocol.progress import Progress, read_progress

RESOURCE = "leases.coordination.k8s.io"


@dataclass(frozen=True)
class SeenLease:
    namespace: str
    name: str
    holder: str | None  # only while it is being renewed
    pause: Pause | None = None
    progress: Progress | None = field(default=None, compare=False)  # what an evictor that holds it says there

    @property
    def paused(self) -> bool:
        return bool(self.pause)

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}"


def seen(lease: dict[str, Any]) -> SeenLease:
    spec, meta = lease.get("spec", {}), lease["metadata"]
    renewed = datetime.fromisoformat(spec["renewTime"]).timestamp() if spec.get("renewTime") else 0
    alive = time.time() - renewed < 2 * spec.get("leaseDurationSeconds", 0)  # our clock may be ahead of the holder's
    holder = (alive and spec.get("holderIdentity")) or None
    progress = read_progress(meta.get("annotations", {}).get(PROGRESS, ""), holder or "")
    return SeenLease(meta["namespace"], meta["name"], holder, pause_of(lease), progress)


def evictor_name(holder: str) -> str:
    """As `status` calls it: its pod's or host's name, without what makes each process's identity unique."""
    return re.sub(r"-[0-9a-f]{8}$", "", holder)


async def find(api: Api, cluster: str, service: str, namespace: str | None, name: str | None = None) -> list[SeenLease]:
    """Looks everywhere if it may, even when a `namespace` is given, so that a wrong one can be noticed."""
    searches = [{"fieldSelector": f"metadata.name={name or lease_name(cluster, service)}"}]
    searches += [{"labelSelector": f"{EVICTOR_OF}={cluster}"}] if service == "evictor" else []
    found: set[SeenLease] = set()
    for search in searches:
        reply = await api.call("GET", leases_path(None), query=search)
        if reply.code == 403 and namespace:
            reply = await api.call("GET", leases_path(namespace), query=search)
        if reply.code == 403:
            return await _get(api, namespace, name or lease_name(cluster, service))
        if reply.code != 200:
            raise api.refusal(reply, "list", RESOURCE)
        found |= set(map(seen, msgspec.json.decode(reply.body)["items"]))
    return sorted({each.path: each for each in found}.values(), key=lambda each: each.path)


async def find_evictors(api: Api) -> dict[SeenLease, str]:
    """The evictors' Leases of every installation, each with its --cluster."""
    reply = await api.call("GET", leases_path(None), query={"labelSelector": EVICTOR_OF})
    if reply.code != 200:
        raise api.refusal(reply, "list", RESOURCE)
    return {seen(each): each["metadata"]["labels"][EVICTOR_OF] for each in msgspec.json.decode(reply.body)["items"]}


async def _get(api: Api, namespace: str | None, name: str) -> list[SeenLease]:
    reply = await api.call("GET", f"{leases_path(namespace or default_namespace())}/{name}")
    if reply.code == 200:
        return [seen(msgspec.json.decode(reply.body))]
    if reply.code == 404 and namespace:
        return []
    if namespace:
        raise api.refusal(reply, "get", RESOURCE)
    raise InputError("you may not list Leases in every namespace, so give the evictor's with --namespace")
