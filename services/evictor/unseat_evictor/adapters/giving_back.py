"""Gives released pods back to their ReplicaSets.

The core, the sweep, a stopping evictor and `lift-holds` all go through `_give_back`. It reads the workload afresh and
asks `forecast_give_back`, since the last three have no copy of the cluster and the core's may be behind.
"""

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import anyio
import msgspec

from unseat.base.errors import Unavailable
from unseat.base.selectors import Selector
from unseat.base.wellknown import DELETION_COST, HINT, LOWEST_DELETION_COST, RELEASE, RELEASED_LABEL, TEMPLATE_HASH
from unseat.cluster.state import Cluster
from unseat.decode.common import RawSelector, selector
from unseat.kube.api import Api
from unseat.model import Pod
from unseat_evictor.adapters.calls import decode_object, decode_pod, get_object, list_objects, list_pods, pod_path
from unseat_evictor.adapters.surges import owner_reference
from unseat_evictor.checks.giving_back import forecast_give_back
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.replies import may_have_taken_effect

_CONFLICTS = 5
_SWEEP_SECONDS = 15
log = logging.getLogger(__name__)


@dataclass
class GivenBack:
    """The result of giving many pods back. Each is named by namespace/name."""

    pods: list[str] = field(default_factory=list)
    left: dict[str, str] = field(default_factory=dict)  # those that are still released, and why


async def give_back(api: Api, pod: Pod) -> None:
    """Carries out the effect GiveBack. The core asks again if the pod stays."""
    if why := await _try_give_back(api, pod.namespace, pod.name):
        log.warning("%s stays released: %s", pod.path, why)


async def find_released(api: Api, cluster: str) -> list[Pod]:
    """This installation's released pods, by their label."""
    pods = await list_pods(api, labelSelector=f"{RELEASED_LABEL}={cluster}")
    return [pod for pod in pods if not pod.terminating]


async def give_all_back(api: Api, cluster: str, released_before: float = math.inf, force: bool = False) -> GivenBack:
    """Gives back this installation's released pods. `force` overrides the rule."""
    result = GivenBack()
    for pod in await find_released(api, cluster):
        if pod.released and pod.released.since >= released_before:
            continue
        if pod.released is None:
            result.left[pod.path] = f"its annotation {RELEASE} was changed; delete the pod once it is not needed"
        elif why := await _try_give_back(api, pod.namespace, pod.name, force):
            result.left[pod.path] = why
        else:
            result.pods.append(pod.path)
    return result


def log_given_back(result: GivenBack) -> None:
    for pod in result.pods:
        log.info("gave %s back to its ReplicaSet", pod)
    for pod, why in result.left.items():
        log.warning("%s stays released: %s", pod, why)


async def sweep_releases(api: Api, config: EvictorConfig, is_needed: Callable[[], bool]) -> None:
    """Undoes surges that have timed out while the core has lost sight of the cluster, as when NATS is down."""
    while True:
        await anyio.sleep(_SWEEP_SECONDS)
        if is_needed():
            try:
                timed_out_before = time.time() - config.policy.settings.move_timeout
                log_given_back(await give_all_back(api, config.cluster, timed_out_before))
            except Unavailable as error:
                log.warning("released pods may be left: %s", error)


async def _try_give_back(api: Api, namespace: str, name: str, force: bool = False) -> str:
    """Returns why the pod is still released, if it is."""
    try:
        return await _give_back(api, namespace, name, force)
    except Unavailable as error:
        return str(error)


async def _give_back(api: Api, namespace: str, name: str, force: bool) -> str:
    for _ in range(_CONFLICTS):
        item = await get_object(api, "Pod", namespace, name)
        if item is None or not (pod := decode_pod(item)).released or pod.terminating:
            return ""
        surplus = None
        if not force:
            forecast = forecast_give_back(await _read_workload(api, pod), pod, time.time())
            if forecast.harm:
                return forecast.harm
            surplus = forecast.deletes
        sibling = surplus if surplus is not pod else None
        if sibling:  # the ReplicaSet's watch shows this before the pod's return
            await _set_deletion_cost(api, sibling, LOWEST_DELETION_COST)
        patch = _patch_that_returns(pod, item["metadata"], deletes_it=surplus is pod)
        reply = await api.call("PATCH", pod_path(pod), patch, seconds=5)
        if reply.code == 200:
            return ""
        # If the pod is back after all, the lowest cost is what keeps its ReplicaSet from deleting another.
        if sibling and not may_have_taken_effect(reply.code, reply.status.message):
            await _set_deletion_cost(api, sibling, sibling.deletion_cost)
        if reply.code not in (404, 409):
            break
    raise api.refusal(reply, "patch", "pods")


def _patch_that_returns(pod: Pod, metadata: dict[str, Any], deletes_it: bool) -> dict[str, Any]:
    """Makes the ReplicaSet the controller again. If that has been deleted, the garbage collector takes the pod."""
    assert pod.released
    mark, owners = pod.released, metadata.get("ownerReferences", [])
    others = [each for each in owners if not each.get("controller") and each["uid"] != mark.deployment.uid]
    controller = owner_reference(mark.replica_set) | {"controller": True, "blockOwnerDeletion": True}
    cost = {DELETION_COST: str(LOWEST_DELETION_COST)} if deletes_it else {}
    return {
        "metadata": {
            "resourceVersion": metadata["resourceVersion"],
            "labels": {TEMPLATE_HASH: mark.hash, RELEASED_LABEL: None},
            "annotations": {RELEASE: None} | cost,
            "ownerReferences": [controller, *others],
        }
    }


async def _set_deletion_cost(api: Api, pod: Pod, cost: int) -> None:
    """A hint that is restored gets its mark again, which the evictor may have dropped on seeing another cost."""
    annotations = {DELETION_COST: str(cost) if cost or pod.states_zero_cost else None}
    annotations |= {HINT: str(pod.hint)} if pod.hint and pod.hint.cost == cost else {}
    patch = {"metadata": {"uid": pod.uid, "annotations": annotations}}
    reply = await api.call("PATCH", pod_path(pod), patch, seconds=5)
    if reply.code not in (200, 404):
        raise api.refusal(reply, "patch", "pods")


async def _read_workload(api: Api, pod: Pod) -> Cluster:
    """What `forecast_give_back` reads. The ReplicaSets come last, since a late scale-down does the most harm."""
    assert pod.released
    cluster, mark = Cluster(), pod.released

    async def add(kind: str, labels: Selector | None = None) -> None:
        query = {"labelSelector": str(labels)} if labels else {}
        for item in await list_objects(api, kind, pod.namespace, **query):
            cluster.apply(decode_object(kind, item))

    labels = Selector.of({TEMPLATE_HASH: mark.hash})
    deployment = await get_object(api, "Deployment", pod.namespace, mark.deployment.name)
    if deployment and deployment["metadata"]["uid"] == mark.deployment.uid:
        cluster.apply(decode_object("Deployment", deployment))
        labels = selector(msgspec.convert(deployment["spec"]["selector"], RawSelector)) or labels
    await add("PodDisruptionBudget")
    for each in dict.fromkeys((labels, *(budget.selector for budget in cluster.budgets_of(pod)))):
        await add("Pod", each)
    await add("ReplicaSet", labels)
    cluster.apply(pod)
    return cluster
