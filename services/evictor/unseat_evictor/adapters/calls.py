"""The evictor's requests to the API server."""

import time
from collections.abc import Awaitable, Callable, Iterable
from typing import Any

import msgspec

from unseat.base.errors import Unavailable
from unseat.decode import KINDS, Malformed
from unseat.kube.api import Api, Reply
from unseat.kube.lease import Lease, is_paused
from unseat.model import AnyObject, Pod
from unseat.protocol.messages import Move
from unseat.runtime.supervision import skip
from unseat_evictor.state.effects import EvictionReply, LeaseRead, PodRead
from unseat_evictor.state.replies import EvictionResult, interpret

REQUESTED_BY = "requested-by"  # an annotation of the Eviction, by which our webhook lets it pass


def pod_path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


async def get_object(api: Api, kind: str, namespace: str, name: str) -> dict[str, Any] | None:
    """The object as the API server has it, or None if there is none."""
    reply = await api.call("GET", f"{_collection(kind, namespace)}/{name}", seconds=5)
    if reply.code not in (200, 404):
        raise api.refusal(reply, "get", KINDS[kind].resource)
    return msgspec.json.decode(reply.body) if reply.code == 200 else None


async def list_objects(api: Api, kind: str, namespace: str = "", **query: str) -> list[dict[str, Any]]:
    """The objects as the API server has them, of all namespaces unless one is given."""
    reply = await api.call("GET", _collection(kind, namespace), query=query)
    if reply.code != 200:
        raise api.refusal(reply, "list", KINDS[kind].resource)
    return list(msgspec.json.decode(reply.body)["items"])


def decode_object(kind: str, item: dict[str, Any]) -> AnyObject:
    try:
        return KINDS[kind].decode(item)
    except Malformed as error:
        raise Unavailable(str(error)) from error


def decode_pod(item: dict[str, Any]) -> Pod:
    pod = decode_object("Pod", item)
    assert isinstance(pod, Pod)
    return pod


async def list_pods(api: Api, **query: str) -> list[Pod]:
    """Of all namespaces. One that cannot be read is skipped, so that it does not keep marks on all the others."""
    pods = []
    for item in await list_objects(api, "Pod", **query):
        try:
            pods.append(decode_pod(item))
        except Unavailable as error:
            skip("object", error)
    return pods


def _collection(kind: str, namespace: str) -> str:
    found = KINDS[kind]
    return f"{found.group_path}/namespaces/{namespace}/{found.resource}" if namespace else found.path


async def read_pod(api: Api, pod: Pod) -> PodRead:
    """Gets whichever pod has this one's name now."""
    asked_at = time.monotonic()
    try:
        if (item := await get_object(api, "Pod", pod.namespace, pod.name)) is None:
            return PodRead(pod.uid, None, asked_at)
        return PodRead(pod.uid, decode_pod(item), asked_at, manifest=item)
    except Unavailable as error:
        return PodRead(pod.uid, None, asked_at, str(error))


async def get_again(api: Api, pod: Pod) -> tuple[Pod | None, str]:
    """The pod as it is now, with its resourceVersion. None if it has gone, or another has its name."""
    item = await get_object(api, "Pod", pod.namespace, pod.name)
    if item is None or (current := decode_pod(item)).uid != pod.uid:
        return None, ""
    return current, item["metadata"]["resourceVersion"]


async def read_lease(lease: Lease, uid: str) -> LeaseRead:
    """Gets the Lease. `lease.paused` would not do, since the late reply to a renewal can overwrite it."""
    try:
        found = await lease.read()
    except Unavailable as error:
        return LeaseRead(uid, False, str(error))
    return LeaseRead(uid, found is not None and is_paused(found))


async def post_eviction(api: Api, pod: Pod, why: str, grace_seconds: int | None, version: str) -> Reply:
    """Calls the Eviction API, with the pod's UID as a precondition, and its resourceVersion if that is given."""
    options: dict[str, object] = {"preconditions": {"uid": pod.uid} | ({"resourceVersion": version} if version else {})}
    if grace_seconds is not None:
        options["gracePeriodSeconds"] = grace_seconds
    notes = {REQUESTED_BY: "unseat", "reason": why}
    body = {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": pod.name, "namespace": pod.namespace, "annotations": notes},
        "deleteOptions": options,
    }
    # New credentials may take so long that the checks no longer hold.
    return await api.call("POST", f"{pod_path(pod)}/eviction", body, resend=False)


async def evict(api: Api, move: Move, grace_seconds: int | None, version: str = "") -> EvictionReply:
    """Evicts the move's pod, and says what the reply means."""
    pod, why = move.pod, f"{move.cause.profile}/{move.cause.strategy}: {move.detail}"
    try:
        reply = await post_eviction(api, pod, why, grace_seconds, version)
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
