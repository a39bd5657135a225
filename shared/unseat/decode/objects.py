"""Every kind but the pod."""

from typing import Any

from unseat import model
from unseat.decode.common import (
    Meta,
    Quantities,
    RawCondition,
    RawNodeSelector,
    RawSelector,
    Wire,
    amounts,
    node_terms,
    seconds,
    selector,
)
from unseat.wellknown import BETA_TOPOLOGY, CORDON, HOLD, REGION, ZONE


class _NodeSpec(Wire, frozen=True):
    unschedulable: bool = False
    taints: tuple[model.Taint, ...] | None = None


class _NodeStatus(Wire, frozen=True):
    allocatable: Quantities = None
    capacity: Quantities = None
    conditions: list[RawCondition] | None = None


class RawNode(Wire, frozen=True):
    metadata: Meta
    spec: _NodeSpec = _NodeSpec()
    status: _NodeStatus = _NodeStatus()


def node(raw: RawNode) -> model.Node:
    meta, taints = raw.metadata, raw.spec.taints or ()
    # A controller adds this taint a moment after a cordon; there is no need to wait for it.
    if raw.spec.unschedulable and all(taint.key != CORDON for taint in taints):
        taints += (model.CORDON_TAINT,)
    return model.Node(
        *meta.identity("Node", namespaced=False),
        labels=meta.labels or {},
        annotations=meta.used_annotations(),
        taints=tuple(taint for taint in taints if taint.key != HOLD),
        held_by=next((taint.value for taint in taints if taint.key == HOLD), None),
        allocatable=amounts(raw.status.allocatable or raw.status.capacity),
        created=seconds(meta.creation_timestamp) or 0,
        ready=all(each.status == "True" for each in raw.status.conditions or () if each.type == "Ready"),
        cordoned=raw.spec.unschedulable,
        deleting=meta.deletion_timestamp is not None,
    )


class RawNamespace(Wire, frozen=True):
    metadata: Meta


def namespace(raw: RawNamespace) -> model.Namespace:
    meta = raw.metadata
    return model.Namespace(
        *meta.identity("Namespace", namespaced=False),
        labels=meta.labels or {},
        deleting=meta.deletion_timestamp is not None,
    )


class RawClass(Wire, frozen=True):
    metadata: Meta
    value: int = 0


def priority(raw: RawClass) -> model.PriorityClass:
    return model.PriorityClass(*raw.metadata.identity("PriorityClass", namespaced=False), value=raw.value)


class _TemplateSpec(Wire, frozen=True):
    node_name: str = ""


class _PodTemplate(Wire, frozen=True):
    metadata: Meta = Meta()
    spec: _TemplateSpec = _TemplateSpec()


class _OwnerSpec(Wire, frozen=True):
    replicas: int = 1
    template: _PodTemplate = _PodTemplate()


class _OwnerStatus(Wire, frozen=True):
    update_revision: str = ""


class RawOwner(Wire, frozen=True):
    metadata: Meta
    spec: _OwnerSpec = _OwnerSpec()
    status: _OwnerStatus = _OwnerStatus()


def replica_set(raw: RawOwner) -> model.ReplicaSet:
    return model.ReplicaSet(
        *raw.metadata.identity("ReplicaSet"),
        replicas=raw.spec.replicas,
        controller=raw.metadata.owner(),
        pod_labels=raw.spec.template.metadata.labels or {},
        pinned_to=raw.spec.template.spec.node_name,
    )


def stateful_set(raw: RawOwner) -> model.StatefulSet:
    return model.StatefulSet(
        *raw.metadata.identity("StatefulSet"),
        replicas=raw.spec.replicas,
        pinned_to=raw.spec.template.spec.node_name,
        revision=raw.status.update_revision,
    )


class _BudgetSpec(Wire, frozen=True):
    selector: RawSelector | None = None
    unhealthy_pod_eviction_policy: str = ""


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
    )


class _ClaimSpec(Wire, frozen=True):
    volume_name: str = ""
    storage_class_name: str | None = None
    access_modes: tuple[str, ...] | None = None


class RawClaim(Wire, frozen=True):
    metadata: Meta
    spec: _ClaimSpec = _ClaimSpec()


def claim(raw: RawClaim) -> model.PersistentVolumeClaim:
    return model.PersistentVolumeClaim(
        *raw.metadata.identity("PersistentVolumeClaim"),
        volume=raw.spec.volume_name,
        storage_class=raw.spec.storage_class_name,
        single_pod="ReadWriteOncePod" in (raw.spec.access_modes or ()),
        deleting=raw.metadata.deletion_timestamp is not None,
    )


class _VolumeAffinity(Wire, frozen=True):
    required: RawNodeSelector | None = None


class _VolumeSpec(Wire, frozen=True):
    node_affinity: _VolumeAffinity = _VolumeAffinity()


class RawVolume(Wire, frozen=True):
    metadata: Meta
    spec: _VolumeSpec = _VolumeSpec()


def volume(raw: RawVolume) -> model.PersistentVolume:
    labels = raw.metadata.labels or {}
    zones = tuple((key, tuple(labels[key].split("__"))) for key in (ZONE, REGION, *BETA_TOPOLOGY) if key in labels)
    return model.PersistentVolume(
        *raw.metadata.identity("PersistentVolume", namespaced=False),
        reach=model.Reach(node_terms(raw.spec.node_affinity.required), zones),
    )
