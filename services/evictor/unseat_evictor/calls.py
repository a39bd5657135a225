"""The evictor's requests to the API server."""

import logging
from datetime import UTC, datetime

from unseat.decode import KINDS, Malformed
from unseat.errors import Unavailable
from unseat.kube.api import Api
from unseat.messages import Decision, Move
from unseat.model import Pod
from unseat_evictor.replies import Result, interpret

log = logging.getLogger(__name__)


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
        reply = await api.call("POST", f"{_path(pod)}/eviction", body)
    except Unavailable as error:
        return "unsure", str(error)
    status = reply.status
    causes = [cause.reason for cause in status.details.causes]
    return interpret(reply.code, status.message, causes, reply.retry_after), status.message


async def post_events(api: Api, decisions: list[Decision]) -> None:
    """So that `kubectl events` tells a pod's owners what happened."""
    for decision in decisions:
        await _post_event(api, decision)


async def _post_event(api: Api, decision: Decision) -> None:
    namespace, _, name = decision.pod.partition("/")
    evicted = decision.verdict == "evict"
    body = {
        "metadata": {"generateName": "unseat-"},
        "eventTime": datetime.fromtimestamp(decision.time, UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ"),
        "type": "Normal" if evicted else "Warning",
        "reason": decision.strategy if evicted else "EvictionFailed",
        "action": "Descheduled",
        "note": f"{'Evicted' if evicted else 'Not evicted'} from {decision.node}: {decision.detail}"[:1000],
        "regarding": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": decision.uid},
        "reportingController": "unseat",
        "reportingInstance": "evictor",
    }
    try:
        reply = await api.call("POST", f"/apis/events.k8s.io/v1/namespaces/{namespace}/events", body)
        if reply.code != 201:
            raise api.refusal(reply, "create", "events.events.k8s.io")
    except Unavailable as error:
        log.warning("no Event for %s: %s", decision.pod, error)
