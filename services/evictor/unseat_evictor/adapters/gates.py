"""Nominates nodes for gated pods, and removes our scheduling gate."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import anyio

from unseat.base.errors import Unavailable
from unseat.base.wellknown import STEERING_GATE, STEERING_LABEL
from unseat.kube.api import Api, Forbidden, Refused, StrategicPatch
from unseat.model import Pod
from unseat_evictor.adapters.calls import get_again, list_pods, pod_path, post_eviction, try_each
from unseat_evictor.state.admission import bears_gate_of
from unseat_evictor.state.effects import Ungate, Ungated, WithdrawNomination

_SWEEP_SECONDS = 2
_GATING_ENDS_SECONDS = 15  # well beyond the time for which a webhook goes on gating without word from the leader
log = logging.getLogger(__name__)


async def ungate(api: Api, effect: Ungate) -> Ungated:
    """Carries out the effect. The gate is removed even if the nomination fails."""
    pod, result = effect.pod, Ungated(effect.pod.uid)
    try:
        if effect.node:
            await _nominate(api, pod, effect.node, {"uid": pod.uid})
    except Unavailable as error:
        result = Ungated(pod.uid, str(error), forbidden=isinstance(error, Forbidden))
    try:
        await _remove_gate(api, pod)
    except Unavailable as error:
        log.warning("%s still has our scheduling gate: %s", pod.path, error)
        result = Ungated(pod.uid, str(error), isinstance(error, Forbidden), refused=isinstance(error, Refused))
    return result


async def withdraw_nomination(api: Api, effect: WithdrawNomination) -> None:
    """Carries out the effect, unless the scheduler has bound the pod or nominated another node. The core asks again."""
    try:
        pod, version = await get_again(api, effect.pod)
        if pod and not pod.node and pod.nominated == effect.node:
            await _nominate(api, pod, None, {"resourceVersion": version})
    except Unavailable as error:
        log.warning("%s is still nominated for %s: %s", effect.pod.path, effect.node, error)


async def evict_gated(api: Api, gated: Pod) -> Ungated:
    """Carries out the effect EvictGated, unless the gate has gone after all."""
    try:
        pod, version = await get_again(api, gated)
        if pod and pod.steering_gate:
            why = "its scheduling gate cannot be removed, so it could never run"
            reply = await post_eviction(api, pod, why, None, version)
            if reply.code not in (200, 201, 404):
                raise api.refusal(reply, "create", "pods/eviction")
            log.warning("evicted %s: %s", pod.path, why)
    except Unavailable as error:
        log.warning("%s still has our scheduling gate: %s", gated.path, error)
        return await ungate(api, Ungate(gated, None))
    return Ungated(gated.uid)


async def _nominate(api: Api, pod: Pod, node: str | None, precondition: dict[str, str]) -> None:
    await _patch(api, pod, "/status", {"metadata": precondition, "status": {"nominatedNodeName": node}})


async def _remove_gate(api: Api, pod: Pod) -> None:
    """Other controllers' gates stay. The UID keeps the patch from a later pod of the same name."""
    spec = {"schedulingGates": [{"name": STEERING_GATE, "$patch": "delete"}]}
    try:
        await _patch(
            api, pod, "", StrategicPatch(metadata={"uid": pod.uid, "labels": {STEERING_LABEL: None}}, spec=spec)
        )
    except Refused:  # a policy may keep labels from changing, and the label alone stops nothing
        await _patch(api, pod, "", StrategicPatch(metadata={"uid": pod.uid}, spec=spec))


async def _patch(api: Api, pod: Pod, subresource: str, patch: dict[str, Any]) -> None:
    reply = await api.call("PATCH", pod_path(pod) + subresource, patch, seconds=5)
    if reply.code not in (200, 404) and "metadata.uid" not in reply.status.message:  # or the pod has gone
        raise api.refusal(reply, "patch", f"pods{subresource}")


async def remove_all_gates(api: Api, cluster: str) -> list[str]:
    """Removes this installation's gates, and returns the pods that had one."""
    unscheduled = await list_pods(api, fieldSelector="spec.nodeName=")
    pods = [pod for pod in unscheduled if bears_gate_of(pod, cluster)]
    await try_each(partial(_remove_marks, api, pod) for pod in pods)
    return [pod.path for pod in pods]


async def _remove_marks(api: Api, pod: Pod) -> None:
    """The scheduler nominates no gated pod, so a nomination is from an evictor that stopped half-way."""
    if pod.nominated:
        await withdraw_nomination(api, WithdrawNomination(pod, pod.nominated))
    await _remove_gate(api, pod)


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
