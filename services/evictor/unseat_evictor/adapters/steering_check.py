"""Finds out before an eviction whether its replacement could be steered, by dry runs on the API server."""

from typing import Any

import anyio
import msgspec

from unseat.base.errors import Unavailable
from unseat.base.wellknown import STEERING_CHECK, STEERING_LABEL
from unseat.kube.api import Api, Forbidden, Refused, Reply
from unseat.model import Pod
from unseat_evictor.adapters.calls import decode_pod, pod_path
from unseat_evictor.state.effects import CheckSteering, SteeringChecked

_SECONDS = 3  # the eviction's other reads go stale after five
_DRY_RUN = {"dryRun": "All"}


async def check_steering(api: Api, effect: CheckSteering, cluster: str) -> SteeringChecked:
    """Carries out the effect CheckSteering."""
    pod, problems = effect.pod, ["", ""]

    async def check_update() -> None:
        problems[0] = await _update_problem(api, pod, cluster)

    async def check_creation() -> None:
        problems[1] = await _creation_problem(api, pod.namespace, effect.manifest)

    async with anyio.create_task_group() as tasks:
        tasks.start_soon(check_update)
        tasks.start_soon(check_creation)
    return SteeringChecked(pod.uid, problems[0] or problems[1])


async def _update_problem(api: Api, pod: Pod, cluster: str) -> str:
    """Removing a gate is an update. If that fails the replacement cannot run, so no answer counts as a problem too."""
    patch = {"metadata": {"labels": {STEERING_LABEL: cluster}}}
    try:
        reply = await api.call("PATCH", pod_path(pod), patch, _DRY_RUN, seconds=_SECONDS)
        if reply.code not in (200, 404):
            raise api.refusal(reply, "patch", "pods")
    except Unavailable as error:
        return f"a dry run shows that our gate could not be removed: {error}"
    return ""


async def _creation_problem(api: Api, namespace: str, manifest: dict[str, Any]) -> str:
    """Sends a copy of the pod through admission. Where that tells nothing, the webhook's own time limit has to do."""
    try:
        with anyio.move_on_after(_SECONDS):
            return await _problem_of_copy(api, namespace, _copy_of(manifest))
    except Unavailable:
        pass
    return ""


async def _problem_of_copy(api: Api, namespace: str, copy: dict[str, Any]) -> str:
    async def create(query: dict[str, str]) -> Reply:
        return await api.call("POST", f"/api/v1/namespaces/{namespace}/pods", copy, _DRY_RUN | query)

    reply = await create({"fieldManager": STEERING_CHECK})
    if reply.code == 201:
        admitted = decode_pod(msgspec.json.decode(reply.body))
        if admitted.node:
            return f"a dry run shows that admission puts its new pods on node {admitted.node}"
        return "" if admitted.steering_gate else "a dry run shows that the webhook does not gate its new pods"
    refusal = api.refusal(reply, "create", "pods")
    # A copy can be refused for other reasons, such as a full quota. The gate is to blame if one without it passes.
    if isinstance(refusal, Refused) and not isinstance(refusal, Forbidden) and (await create({})).code == 201:
        return f"a dry run shows that admission refuses its new pods with our gate: {reply.status.message}"
    return ""


def _copy_of(item: dict[str, Any]) -> dict[str, Any]:
    """The pod as its owner would send it, as far as that can be told."""
    metadata = {key: item["metadata"].get(key) for key in ("labels", "annotations", "ownerReferences")}
    # Only an account that may delete the owner may set blockOwnerDeletion, where the API server enforces that.
    metadata["ownerReferences"] = [each | {"blockOwnerDeletion": False} for each in metadata["ownerReferences"] or ()]
    metadata["generateName"] = item["metadata"].get("generateName") or f"{item['metadata']['name']}-"
    spec = {key: value for key, value in item["spec"].items() if key not in ("nodeName", "ephemeralContainers")}
    return {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec}
