"""Every kind but pods and storage."""

import re
from typing import Any

from unseat import model
from unseat.base.selectors import Selector
from unseat.base.wellknown import CORDON, DECLARED_FEATURES, DELETION_COST, HOLD_KEYS, warns_of_node
from unseat.decode.common import (
    Meta,
    Quantities,
    RawCondition,
    RawSelector,
    Wire,
    amounts,
    seconds,
    selector,
)
from unseat.decode.demand import requested
from unseat.decode.pod_shapes import Container, Requirements, Spec

_SMALLEST_IMAGE = 23 * 2**20  # the scheduler gives no points for less


class _NodeSpec(Wire, frozen=True):
    unschedulable: bool = False
    taints: tuple[model.Taint, ...] | None = None


class _Image(Wire, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: int = 0


class _NodeInfo(Wire, frozen=True):
    kubelet_version: str = ""


class _NodeStatus(Wire, frozen=True):
    images: list[_Image] | None = None
    node_info: _NodeInfo = _NodeInfo()
    allocatable: Quantities = None
    capacity: Quantities = None
    conditions: list[RawCondition] | None = None
    declared_features: tuple[str, ...] | None = None


class RawNode(Wire, frozen=True):
    metadata: Meta
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()


def node(raw: RawNode) -> model.Node:
    meta, taints = raw.metadata, raw.spec.taints or ()
    # A controller adds this taint a moment after a cordon; there is no need to wait for it.
    if raw.spec.unschedulable and all(taint.key != CORDON for taint in taints):
        taints += (model.CORDON_TAINT,)
    images = (each for each in raw.status.images or () if each.size_bytes >= _SMALLEST_IMAGE)
    version = re.match(r"v?1\.([0-9]{1,3})", raw.status.node_info.kubelet_version)
    conditions = raw.status.conditions or ()
    allocatable, capacity = amounts(raw.status.allocatable or raw.status.capacity), amounts(raw.status.capacity)
    return model.Node(
        *meta.identity("Node", namespaced=False),
        labels=meta.labels or {},
        annotations=meta.used_annotations(),
        taints=tuple(taint for taint in taints if taint.key not in HOLD_KEYS),
        held_by=next((taint.value for taint in taints if taint.key in HOLD_KEYS), None),
        allocatable=allocatable,
        capacity={
            name: capacity[name] for name in ("cpu", "memory") if capacity.get(name, 0) > allocatable.get(name, 0)
        },
        created=seconds(meta.creation_timestamp) or 0,
        ready=all(each.status == "True" for each in conditions if each.type == "Ready"),
        cordoned=raw.spec.unschedulable,
        deleting=meta.deletion_timestamp is not None,
        images={name: each.size_bytes for each in images for name in each.names or () if "<none>" not in name},
        minor_version=int(version[1]) if version else 0,
        warnings=tuple(sorted(each.type for each in conditions if warns_of_node(each.type, each.status))),
        features=tuple(each for each in DECLARED_FEATURES if each in (raw.status.declared_features or ())),
    )


class RawNamespace(Wire, frozen=True):
    metadata: Meta


def namespace(raw: RawNamespace) -> model.Namespace:
    meta = raw.metadata
    return model.Namespace(
        *meta.identity("Namespace", namespaced=False),
        labels=meta.labels or {},
        deleting=meta.deletion_timestamp is not None,
        annotations=meta.used_annotations(),
    )


class RawClass(Wire, frozen=True):
    metadata: Meta
    value: int = 0


def priority(raw: RawClass) -> model.PriorityClass:
    return model.PriorityClass(*raw.metadata.identity("PriorityClass", namespaced=False), value=raw.value)


class _TemplateSpec(Wire, frozen=True):
    node_name: str = ""
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: Requirements = Requirements()


class _PodTemplate(Wire, frozen=True):
    metadata: Meta = Meta()
    spec: _TemplateSpec = _TemplateSpec()


class _Ordinals(Wire, frozen=True):
    start: int = 0


class _OwnerSpec(Wire, frozen=True):
    replicas: int = 1
    min_ready_seconds: int = 0
    pod_management_policy: str = ""
    ordinals: _Ordinals = _Ordinals()
    template: _PodTemplate = _PodTemplate()


class _OwnerStatus(Wire, frozen=True):
    update_revision: str = ""


class RawOwner(Wire, frozen=True):
    metadata: Meta
    spec: _OwnerSpec = _OwnerSpec()
    status: _OwnerStatus = _OwnerStatus()


def _owner_fields(spec: _OwnerSpec) -> dict[str, Any]:
    pod = spec.template.spec
    fields = {"replicas": spec.replicas, "pinned_to": pod.node_name, "min_ready_seconds": spec.min_ready_seconds}
    if not (spec.replicas and pod.containers):  # most ReplicaSets are old revisions, which make no pods
        return fields
    demand = requested(Spec(containers=pod.containers, init_containers=pod.init_containers, resources=pod.resources))
    return fields | {"demand": demand, "containers": len(pod.containers) + len(pod.init_containers or ())}


def replica_set(raw: RawOwner) -> model.ReplicaSet:
    return model.ReplicaSet(
        *raw.metadata.identity("ReplicaSet"),
        **_owner_fields(raw.spec),
        controller=raw.metadata.owner(),
        pod_labels=raw.spec.template.metadata.labels or {},
        sets_deletion_cost=DELETION_COST in (raw.spec.template.metadata.annotations or ()),
    )


def stateful_set(raw: RawOwner) -> model.StatefulSet:
    return model.StatefulSet(
        *raw.metadata.identity("StatefulSet"),
        **_owner_fields(raw.spec),
        revision=raw.status.update_revision,
        ordered=raw.spec.pod_management_policy != "Parallel",
        first_ordinal=raw.spec.ordinals.start,
    )


class _BudgetSpec(Wire, frozen=True):
    selector: RawSelector | None = None
    unhealthy_pod_eviction_policy: str = ""
    min_available: int | str | None = None
    max_unavailable: int | str | None = None


class _BudgetStatus(Wire, frozen=True):
    observed_generation: int = 0
    disruptions_allowed: int = 0
    current_healthy: int = 0
    desired_healthy: int = 0
    disrupted_pods: dict[str, Any] | None = None


class RawBudget(Wire, frozen=True):
    metadata: Meta
    spec: _BudgetSpec = _BudgetSpec()
    status: _BudgetStatus = _BudgetStatus()


def budget(raw: RawBudget) -> model.PodDisruptionBudget:
    return model.PodDisruptionBudget(
        *raw.metadata.identity("PodDisruptionBudget"),
        selector=selector(raw.spec.selector),
        allowed=raw.status.disruptions_allowed,
        healthy=raw.status.current_healthy,
        desired_healthy=raw.status.desired_healthy,
        disrupted=tuple(sorted(raw.status.disrupted_pods or ())),
        always_allow_unhealthy=raw.spec.unhealthy_pod_eviction_policy == "AlwaysAllow",
        stale=raw.status.observed_generation < raw.metadata.generation,
        min_available=raw.spec.min_available is not None,
        allows_none=_is_zero(raw.spec.max_unavailable) or raw.spec.min_available == "100%",
    )


def _is_zero(number_or_percent: int | str | None) -> bool:
    return number_or_percent in (0, "0", "0%")


class _RollingUpdate(Wire, frozen=True):
    max_surge: int | str | None = None


class _Strategy(Wire, frozen=True):
    type: str = ""
    rolling_update: _RollingUpdate = _RollingUpdate()


class _DeploymentSpec(Wire, frozen=True):
    strategy: _Strategy = _Strategy()


class _DeploymentStatus(Wire, frozen=True):
    observed_generation: int | None = None


class RawDeployment(Wire, frozen=True):
    metadata: Meta
    spec: _DeploymentSpec = _DeploymentSpec()
    status: _DeploymentStatus = _DeploymentStatus()


def deployment(raw: RawDeployment) -> model.Deployment:
    observed = raw.status.observed_generation
    return model.Deployment(
        *raw.metadata.identity("Deployment"),
        annotations=raw.metadata.used_annotations(),
        recreate=raw.spec.strategy.type == "Recreate",
        no_max_surge=_is_zero(raw.spec.strategy.rolling_update.max_surge),
        stale=observed is not None and observed < raw.metadata.generation,
    )


class _ServiceSpec(Wire, frozen=True):
    selector: dict[str, str] | None = None


class RawService(Wire, frozen=True):
    metadata: Meta
    spec: _ServiceSpec = _ServiceSpec()


def service(raw: RawService) -> model.Service:
    labels = raw.spec.selector
    return model.Service(*raw.metadata.identity("Service"), selector=Selector.of(labels) if labels else None)
