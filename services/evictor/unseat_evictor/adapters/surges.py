"""Takes a pod from its ReplicaSet for a surge, and gives it back. Each is one patch, so no pod is left half-way."""

import logging
import math
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import anyio
import msgspec

from unseat.decode import KINDS
from unseat.decode.pods import release_mark
from unseat.errors import Unavailable
from unseat.kube.api import Api, StrategicPatch
from unseat.messages import Move
from unseat.model import OwnerRef, Release
from unseat.wellknown import RELEASE, RELEASED_LABEL, TEMPLATE_HASH
from unseat_evictor.adapters.calls import pod_path, try_each
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.effects import EvictionReply, GiveBack
from unseat_evictor.state.replies import EvictionResult, interpret_release

_CONFLICTS = 5
_SWEEP_SECONDS = 15
log = logging.getLogger(__name__)


def _reference(owner: OwnerRef) -> dict[str, Any]:
    return {"apiVersion": "apps/v1", "kind": owner.kind, "name": owner.name, "uid": owner.uid}


async def release(api: Api, move: Move, version: str) -> EvictionReply:
    """The Deployment becomes an owner, though no controller, so that the garbage collector deletes the pod with it."""
    assert move.surge
    pod, mark = move.pod, move.surge
    metadata = {
        "resourceVersion": version,
        "labels": {TEMPLATE_HASH: None, RELEASED_LABEL: mark.cluster},
        "annotations": {RELEASE: msgspec.json.encode(mark).decode()},
        "ownerReferences": [{"$patch": "delete", "uid": mark.replica_set.uid}, _reference(mark.deployment)],
    }
    try:
        reply = await api.call("PATCH", pod_path(pod), StrategicPatch(metadata=metadata), resend=False)
    except Unavailable as error:
        return EvictionReply(pod.uid, EvictionResult.NO_REPLY, str(error))
    message = "" if reply.code == 200 else reply.status.message
    return EvictionReply(pod.uid, interpret_release(reply.code, message), message)


async def give_back(api: Api, effect: GiveBack) -> None:
    """Carries out the effect. The core asks again if that fails."""
    try:
        await _restore(api, effect.pod.namespace, effect.pod.name)
    except Unavailable as error:
        log.warning("%s is still released: %s", effect.pod.path, error)


async def _restore(api: Api, namespace: str, name: str) -> None:
    """The ReplicaSet becomes the controller again. If it has been deleted, the garbage collector takes the pod."""
    path = f"/api/v1/namespaces/{namespace}/pods/{name}"
    for _ in range(_CONFLICTS):
        reply = await api.call("GET", path, seconds=5)
        if reply.code == 404:
            return
        if reply.code != 200:
            raise api.refusal(reply, "get", "pods")
        found = msgspec.json.decode(reply.body)["metadata"]
        if (mark := release_mark(found.get("labels", {}), found.get("annotations"))) is None:
            return
        owners = found.get("ownerReferences", [])
        others = [each for each in owners if not each.get("controller") and each["uid"] != mark.deployment.uid]
        controller = _reference(mark.replica_set) | {"controller": True, "blockOwnerDeletion": True}
        metadata = {
            "resourceVersion": found["resourceVersion"],
            "labels": {TEMPLATE_HASH: mark.hash, RELEASED_LABEL: None},
            "annotations": {RELEASE: None},
            "ownerReferences": [controller, *others],
        }
        reply = await api.call("PATCH", path, {"metadata": metadata}, seconds=5)
        if reply.code in (200, 404):
            return
        if reply.code != 409:
            break
    raise api.refusal(reply, "patch", "pods")


async def _list_pods(api: Api, path: str, selector: str) -> list[dict[str, Any]]:
    """The metadata of those that are not terminating."""
    reply = await api.call("GET", path, query={"labelSelector": selector})
    if reply.code != 200:
        raise api.refusal(reply, "list", "pods")
    pods = (item["metadata"] for item in msgspec.json.decode(reply.body)["items"])
    return [pod for pod in pods if "deletionTimestamp" not in pod]


async def _find_released(api: Api, cluster: str) -> dict[tuple[str, str], Release]:
    """This installation's released pods, by namespace and name."""
    found = {}
    for pod in await _list_pods(api, KINDS["Pod"].path, f"{RELEASED_LABEL}={cluster}"):
        if mark := release_mark(pod["labels"], pod.get("annotations")):
            found[pod["namespace"], pod["name"]] = mark
        else:
            log.warning(
                "%s/%s cannot be given back: its annotation %s was changed", pod["namespace"], pod["name"], RELEASE
            )
    return found


async def give_all_back(api: Api, cluster: str) -> list[str]:
    """Gives this installation's released pods back, and returns them."""
    pods = await _find_released(api, cluster)
    await try_each(partial(_restore, api, *pod) for pod in pods)
    return ["/".join(pod) for pod in pods]


async def sweep_releases(
    api: Api, config: EvictorConfig, sees_pods: Callable[[], bool], has_surges: Callable[[], bool]
) -> None:
    """Undoes surges that have timed out while the core has lost sight of the cluster, as when NATS is down.

    At the end of `run --once` it undoes all, since no other evictor follows.
    """
    try:
        while True:
            await anyio.sleep(_SWEEP_SECONDS)
            if not sees_pods() and has_surges():
                await _sweep(api, config.cluster, time.time() - config.policy.settings.move_timeout)
    finally:
        if config.created_by < math.inf and has_surges():
            with anyio.move_on_after(_SWEEP_SECONDS, shield=True):
                await _sweep(api, config.cluster, math.inf)


async def _sweep(api: Api, cluster: str, released_before: float) -> None:
    try:
        pods = (await _find_released(api, cluster)).items()
        await try_each(partial(_sweep_one, api, *pod, mark) for pod, mark in pods if mark.since < released_before)
    except Unavailable as error:
        log.warning("released pods may be left: %s", error)


async def _sweep_one(api: Api, namespace: str, name: str, mark: Release) -> None:
    """If only other revisions have pods, the ReplicaSet was scaled to zero, and would delete this one."""
    revisions = {
        pod["labels"][TEMPLATE_HASH]
        for pod in await _list_pods(api, f"/api/v1/namespaces/{namespace}/pods", TEMPLATE_HASH)
        for owner in pod.get("ownerReferences", ())
        if owner["name"] == f"{mark.deployment.name}-{pod['labels'][TEMPLATE_HASH]}"
    }
    if revisions and mark.hash not in revisions:
        log.warning("%s/%s stays released: it may be the last ready pod of a rollout", namespace, name)
        return
    await _restore(api, namespace, name)
    log.info("gave %s/%s back to its ReplicaSet", namespace, name)
