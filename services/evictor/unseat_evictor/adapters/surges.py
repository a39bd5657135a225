"""Takes a pod from its ReplicaSet for a surge. That is one patch, so no pod is left half-way."""

from typing import Any

import msgspec

from unseat.base.errors import Unavailable
from unseat.base.wellknown import RELEASE, RELEASED_LABEL, TEMPLATE_HASH
from unseat.kube.api import Api, StrategicPatch
from unseat.model import OwnerRef
from unseat.protocol.messages import Move
from unseat_evictor.adapters.calls import pod_path
from unseat_evictor.state.effects import EvictionReply
from unseat_evictor.state.replies import EvictionResult, interpret_release


def owner_reference(owner: OwnerRef) -> dict[str, Any]:
    return {"apiVersion": "apps/v1", "kind": owner.kind, "name": owner.name, "uid": owner.uid}


async def release(api: Api, move: Move, version: str) -> EvictionReply:
    """The Deployment becomes an owner, though no controller, so that the garbage collector deletes the pod with it."""
    assert move.surge
    pod, mark = move.pod, move.surge
    metadata = {
        "resourceVersion": version,
        "labels": {TEMPLATE_HASH: None, RELEASED_LABEL: mark.cluster},
        "annotations": {RELEASE: msgspec.json.encode(mark).decode()},
        "ownerReferences": [{"$patch": "delete", "uid": mark.replica_set.uid}, owner_reference(mark.deployment)],
    }
    try:
        reply = await api.call("PATCH", pod_path(pod), StrategicPatch(metadata=metadata), resend=False)
    except Unavailable as error:
        return EvictionReply(pod.uid, EvictionResult.NO_REPLY, str(error))
    message = "" if reply.code == 200 else reply.status.message
    return EvictionReply(pod.uid, interpret_release(reply.code, message), message)
