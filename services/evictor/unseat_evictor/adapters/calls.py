"""The evictor's requests to the API server."""

import time
from collections.abc import Awaitable, Callable, Iterable

import msgspec

from unseat.decode import KINDS, Malformed
from unseat.errors import Unavailable
from unseat.kube.api import Api
from unseat.kube.lease import Lease, is_paused
from unseat.messages import Move
from unseat.model import Pod
from unseat_evictor.state.effects import EvictionReply, LeaseRead, PodRead
from unseat_evictor.state.replies import EvictionResult, interpret


class _Metadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""


class _Versioned(msgspec.Struct):
    metadata: _Metadata = msgspec.field(default_factory=_Metadata)


_VERSIONED = msgspec.json.Decoder(_Versioned)


def pod_path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


async def read_pod(api: Api, pod: Pod) -> PodRead:
    """Gets whichever pod has this one's name now."""
    asked_at = time.monotonic()
    try:
        reply = await api.call("GET", pod_path(pod), seconds=5)
        if reply.code not in (200, 404):
            raise api.refusal(reply, "get", "pods")
        fresh = KINDS["Pod"].decode(reply.body) if reply.code == 200 else None
    except (Unavailable, Malformed) as error:
        return PodRead(pod.uid, None, asked_at, str(error))
    assert isinstance(fresh, Pod | None)
    version = _VERSIONED.decode(reply.body).metadata.resource_version if fresh else ""
    return PodRead(pod.uid, fresh, asked_at, version=version)


async def read_lease(lease: Lease, uid: str) -> LeaseRead:
    """Gets the Lease. `lease.paused` would not do, since the late reply to a renewal can overwrite it."""
    try:
        found = await lease.read()
    except Unavailable as error:
        return LeaseRead(uid, False, str(error))
    return LeaseRead(uid, found is not None and is_paused(found))


async def evict(api: Api, move: Move, grace_seconds: int | None, version: str = "") -> EvictionReply:
    """Calls the Eviction API, with the pod's UID as a precondition, and its resourceVersion if that is given."""
    pod = move.pod
    options: dict[str, object] = {"preconditions": {"uid": pod.uid} | ({"resourceVersion": version} if version else {})}
    if grace_seconds is not None:
        options["gracePeriodSeconds"] = grace_seconds
    notes = {"requested-by": "unseat", "reason": f"{move.cause.profile}/{move.cause.strategy}: {move.detail}"}
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace, "annotations": notes},
        "deleteOptions": options,
    }
    try:
        # New credentials may take so long that the checks no longer hold.
        reply = await api.call("POST", f"{pod_path(pod)}/eviction", body, resend=False)
    except Unavailable as error:
        return EvictionReply(pod.uid, EvictionResult.NO_REPLY, str(error))
    status = reply.status
    causes = [cause.reason for cause in status.details.causes]
    return EvictionReply(pod.uid, interpret(reply.code, status.message, causes, reply.retry_after), status.message)


async def try_each(requests: Iterable[Callable[[], Awaitable[None]]]) -> None:
    """Makes all the requests even if some fail, and then raises the first failure."""
    failures = []
    for request in requests:
        try:
            await request()
        except Unavailable as error:
            failures.append(error)
    if failures:
        raise failures[0]
