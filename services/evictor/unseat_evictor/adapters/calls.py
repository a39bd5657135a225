"""The evictor's requests to the API server."""

from unseat.decode import KINDS, Malformed
from unseat.errors import Unavailable
from unseat.kube.api import Api
from unseat.messages import Move
from unseat.model import Pod
from unseat_evictor.state.replies import Result, interpret


def _path(pod: Pod) -> str:
    return f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}"


async def read_pod(api: Api, pod: Pod) -> Pod | None:
    """Whatever bears the pod's name now."""
    reply = await api.call("GET", _path(pod), seconds=5)
    if reply.code == 404:
        return None
    if reply.code != 200:
        raise api.refusal(reply, "get", "pods")
    try:
        fresh = KINDS["Pod"].decode(reply.body)
    except Malformed as error:
        raise Unavailable(str(error)) from error
    assert isinstance(fresh, Pod)
    return fresh


async def evict(api: Api, move: Move, grace_seconds: int | None) -> tuple[Result, str]:
    """The result, and the API server's own words."""
    pod = move.pod
    options: dict[str, object] = {"preconditions": {"uid": pod.uid}}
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
        reply = await api.call("POST", f"{_path(pod)}/eviction", body, resend=False)
    except Unavailable as error:
        return "unsure", str(error)
    status = reply.status
    causes = [cause.reason for cause in status.details.causes]
    return interpret(reply.code, status.message, causes, reply.retry_after), status.message
