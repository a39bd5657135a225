"""Nominates nodes for gated pods, and removes our scheduling gate."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import anyio
import msgspec

from unseat.decode import KINDS
from unseat.errors import Unavailable
from unseat.kube.api import Api, StrategicPatch
from unseat.wellknown import STEERING_GATE, STEERING_LABEL
from unseat_evictor.adapters.calls import try_each
from unseat_evictor.state.effects import Ungate, Ungated

_SWEEP_SECONDS = 2
_GATING_ENDS_SECONDS = 15  # well beyond the time for which a webhook goes on gating without word from the leader
log = logging.getLogger(__name__)


async def ungate(api: Api, effect: Ungate) -> Ungated:
    """Carries out the effect. The gate is removed even if the nomination fails."""
    pod, error = effect.pod, ""
    try:
        try:
            if effect.node:
                patch = {"metadata": {"uid": pod.uid}, "status": {"nominatedNodeName": effect.node}}
                await _patch(api, pod.namespace, f"{pod.name}/status", "pods/status", patch)
        except Unavailable as failure:
            error = str(failure)
        await _remove_gate(api, pod.namespace, pod.name, pod.uid)
    except Unavailable as failure:
        error = str(failure)
        log.warning("%s still has our scheduling gate: %s", pod.path, error)
    return Ungated(pod.uid, error, forbidden="RBAC must allow" in error)


async def _remove_gate(api: Api, namespace: str, name: str, uid: str) -> None:
    """Other controllers' gates stay. The UID keeps the patch from a later pod of the same name."""
    metadata = {"uid": uid, "labels": {STEERING_LABEL: None}}
    spec = {"schedulingGates": [{"name": STEERING_GATE, "$patch": "delete"}]}
    await _patch(api, namespace, name, "pods", StrategicPatch(metadata=metadata, spec=spec))


async def _patch(api: Api, namespace: str, name: str, resource: str, patch: dict[str, Any]) -> None:
    reply = await api.call("PATCH", f"/api/v1/namespaces/{namespace}/pods/{name}", patch, seconds=5)
    if reply.code not in (200, 404) and "metadata.uid" not in reply.status.message:  # or the pod has gone
        raise api.refusal(reply, "patch", resource)


async def remove_all_gates(api: Api, cluster: str) -> list[str]:
    """Finds this installation's gates by their label, removes them, and returns the pods that had one."""
    query = {"labelSelector": f"{STEERING_LABEL}={cluster}", "fieldSelector": "spec.nodeName="}
    reply = await api.call("GET", KINDS["Pod"].path, query=query)
    if reply.code != 200:
        raise api.refusal(reply, "list", "pods")
    pods = [item["metadata"] for item in msgspec.json.decode(reply.body)["items"]]
    await try_each(partial(_remove_gate, api, pod["namespace"], pod["name"], pod["uid"]) for pod in pods)
    return [f"{pod['namespace']}/{pod['name']}" for pod in pods]


async def sweep_gates(api: Api, cluster: str, sees_pods: Callable[[], bool]) -> None:
    """Removes gates without NATS: at the start of a term, and whenever the core has lost sight of the cluster."""
    swept_until, gating_until = -1.0, time.monotonic() + _GATING_ENDS_SECONDS
    while True:
        if sees_pods():
            gating_until = time.monotonic() + _GATING_ENDS_SECONDS
        elif swept_until < gating_until:
            try:
                began = time.monotonic()
                for pod in await remove_all_gates(api, cluster):
                    log.info("removed the scheduling gate of %s", pod)
                swept_until = began
            except Unavailable as error:
                log.warning("scheduling gates may be left: %s", error)
        await anyio.sleep(_SWEEP_SECONDS)
