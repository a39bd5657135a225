"""A pod, split into what is its own and the template that it shares with its siblings."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import lru_cache
from sys import intern
from typing import Literal

from msgspec import DecodeError, convert, json, msgpack
from msgspec.structs import replace

from unseat.base.selectors import Selector
from unseat.base.wellknown import (
    DELETION_COST,
    HINT,
    HOST_NETWORK_IN_USER_NAMESPACE,
    RELEASE,
    RELEASED_LABEL,
    RESTART_ALL_CONTAINERS,
    STEERING_GATE,
    TEMPLATE_HASH,
)
from unseat.decode import demand, local_volumes
from unseat.decode.common import Quantities, RawCondition, node_terms, ownership, seconds, selector
from unseat.decode.pod_shapes import Affinity, Constraint, ContainerStatus, ManagedFields, RawPod, Spec, Status, Term
from unseat.model import (
    Condition,
    ContainerState,
    Demand,
    Hint,
    HostPort,
    NodeRules,
    Pod,
    PodTerm,
    Release,
    Spread,
    Template,
)

__all__ = ["RawPod", "hint_mark", "pod", "release_mark"]
Pairs = tuple[tuple[str, str], ...]
_INTEGER = re.compile(r"-?[0-9]{1,10}")
_DISKS = {
    "aws_elastic_block_store": "awsElasticBlockStore",
    "azure_disk": "azureDisk",
    "cinder": "cinder",
    "fc": "fc",
    "gce_persistent_disk": "gcePersistentDisk",
    "iscsi": "iscsi",
    "portworx_volume": "portworxVolume",
    "rbd": "rbd",
    "vsphere_volume": "vsphereVolume",
}
_pack = msgpack.Encoder().encode


def pod(raw: RawPod) -> Pod:
    meta, spec, status = raw.metadata, raw.spec, raw.status
    uid, name, namespace = meta.identity("Pod")
    labels = meta.labels or {}
    released = release_mark(labels, meta.annotations) if RELEASED_LABEL in labels else None
    template_labels = labels | {TEMPLATE_HASH: released.hash} if released else labels
    # Siblings differ in their node and in fields that are not read, so the rest is a key to what they share.
    alike = _pack(replace(spec, node_name=""))
    template, claims = _shared_parts(alike, namespace, _spread_labels(spec, template_labels), status.qos_class)
    if status.extended_resource_claim_status:
        template = replace(template, device_claim=True)
    held = _held(alike, status, bool(spec.resources.requests))
    conditions, ready = _conditions(status.conditions)
    owner, owner_kinds = ownership(meta.owner_references, namespace)
    if released:
        owner, owner_kinds = released.replica_set, ("ReplicaSet",)
    prebound, resized_by_hand = _written_by_clients(meta.managed_fields)
    deletion_cost = _deletion_cost(meta.annotations) if meta.annotations else 0
    return Pod(
        uid,
        name,
        namespace,
        node=spec.node_name,
        labels=labels,
        annotations=meta.used_annotations(),
        owner=owner,
        owner_kinds=owner_kinds,
        template=template,
        claims=claims,
        resized=None if held is None or held == template.demand else held,
        created=seconds(meta.creation_timestamp) or 0,
        started=seconds(status.start_time),
        phase=status.phase,
        reason=status.reason,
        ready=ready,
        terminating=meta.deletion_timestamp is not None,
        grace_ends=seconds(meta.deletion_timestamp),
        gated=bool(spec.scheduling_gates),
        nominated=status.nominated_node_name,
        conditions=conditions,
        containers=_container_states(status),
        prebound=prebound,
        resized_by_hand=resized_by_hand,
        released=released,
        steering_gate=bool(spec.scheduling_gates) and any(e.name == STEERING_GATE for e in spec.scheduling_gates or ()),
        deletion_cost=deletion_cost,
        states_zero_cost=not deletion_cost and DELETION_COST in (meta.annotations or ()),
        hint=hint_mark(meta.annotations) if meta.annotations else None,
    )


def _deletion_cost(annotations: dict[str, str]) -> int:
    """The ReplicaSet takes a value that it cannot read as 0."""
    text = annotations.get(DELETION_COST)
    return int(text) if text and _INTEGER.fullmatch(text) else 0


def hint_mark(annotations: dict[str, str]) -> Hint | None:
    cluster, _, cost = annotations.get(HINT, "").rpartition(":")
    return Hint(intern(cluster), int(cost)) if cluster and _INTEGER.fullmatch(cost) else None


def release_mark(labels: dict[str, str], annotations: dict[str, str] | None) -> Release | None:
    """None unless the pod has both the label and the annotation of a surge, and they agree."""
    try:
        mark = json.decode((annotations or {}).get(RELEASE, ""), type=Release)
    except DecodeError:
        return None
    return mark if mark.cluster == labels.get(RELEASED_LABEL) else None


def _written_by_clients(entries: list[ManagedFields] | None) -> tuple[bool, bool]:
    """Whether a client set nodeName (a scheduler's binding leaves no entry), and whether one resized the pod."""
    prebound = resized = False
    for entry in entries or ():
        if not entry.subresource:
            prebound = prebound or entry.fields_v1.spec.node_name is not None
        elif entry.subresource == "resize":
            resized = not any(word in entry.manager for word in ("vpa", "updater", "autoscaler"))
    return prebound, resized


def _spread_labels(spec: Spec, labels: dict[str, str]) -> Pairs:
    if not spec.topology_spread_constraints:
        return ()
    keys = (key for each in spec.topology_spread_constraints for key in each.match_label_keys or ())
    return tuple((key, labels[key]) for key in keys if key in labels)


@lru_cache(maxsize=16384)  # enough for the workloads of a cluster of 5,000 nodes
def _shared_parts(packed: bytes, namespace: str, labels: Pairs, qos: str) -> tuple[Template, tuple[str, ...]]:
    spec = msgpack.decode(packed, type=Spec)
    claims = (each.persistent_volume_claim.claim_name for each in spec.volumes or () if each.persistent_volume_claim)
    return _template(spec, namespace, dict(labels), qos), tuple(claims)


def _held(spec: bytes, status: Status, has_pod_level_requests: bool) -> Demand | None:
    statuses = (*(status.container_statuses or ()), *(status.init_container_statuses or ()))
    granted: list[tuple[str | None, Quantities, Quantities]] = [
        (each.name, each.resources.requests, each.allocated_resources) for each in statuses if each.resources
    ]
    if has_pod_level_requests and (status.resources or status.allocated_resources):
        granted.append((None, status.resources.requests if status.resources else None, status.allocated_resources))
    if not granted:
        return None
    refused = any(each.type == "PodResizePending" and each.reason == "Infeasible" for each in status.conditions or ())
    return _shared_held(spec, _pack(granted), refused)


@lru_cache(maxsize=2048)
def _shared_held(spec: bytes, granted: bytes, refused: bool) -> Demand:
    return demand.held(msgpack.decode(spec, type=Spec), msgpack.decode(granted), refused)


def _conditions(raw: list[RawCondition] | None) -> tuple[tuple[Condition, ...], bool]:
    """And whether the pod is ready."""
    conditions = tuple(map(_condition, raw or ()))
    for each in conditions:
        if each.type == "Ready" and each.status == "True":
            return conditions, True
    return conditions, False


@lru_cache(maxsize=4096)
def _condition(raw: RawCondition) -> Condition:
    since = None if raw.last_transition_time is None else seconds(convert(raw.last_transition_time, datetime))
    return Condition(intern(raw.type), intern(raw.status), intern(raw.reason), since)


def _template(spec: Spec, namespace: str, labels: dict[str, str], qos: str) -> Template:
    affinity = spec.affinity or Affinity()
    nodes = affinity.node_affinity
    containers = spec.containers or []
    running = [*containers, *filter(demand.is_sidecar, spec.init_containers or ())]
    requested = demand.requested(spec)
    on_disk = local_volumes.names_on_disk(spec)
    return Template(
        demand=requested,
        rules=NodeRules(Selector.of(spec.node_selector or {}), node_terms(nodes.required), spec.tolerations or ()),
        preferences=tuple(each.preference.term(each.weight) for each in nodes.preferred or ()),
        terms=tuple(_terms(affinity, namespace)),
        spread=tuple(_spread(each, labels) for each in spec.topology_spread_constraints or ()),
        ports=tuple(
            HostPort(port.host_port, port.protocol, "" if port.host_ip == "0.0.0.0" else port.host_ip)
            for container in running
            for port in container.ports or ()
            if port.host_port > 0
        ),
        images=tuple(sorted(container.image for container in containers)),
        priority=spec.priority,
        qos=qos or ("Burstable" if requested.requests else "BestEffort"),
        scheduler=spec.scheduler_name or "default-scheduler",
        grace_seconds=spec.termination_grace_period_seconds,
        local_storage=on_disk is not None,
        local_volumes=on_disk,
        empty_dir=on_disk is not None and any(each.empty_dir for each in spec.volumes or ()),
        resource_claims=bool(spec.resource_claims),
        restart_policy=spec.restart_policy or "Always",
        init_images=tuple(sorted(container.image for container in spec.init_containers or ())),
        preempts=spec.preemption_policy != "Never",
        scheduling_group=bool(spec.scheduling_group or spec.workload_ref),
        limits=demand.limits(spec),
        priority_class=spec.priority_class_name,
        host_data=local_volumes.written_path(spec),
        os=spec.os.name if spec.os else "",
        features=tuple(_needed_features(spec)),
        inline_drivers=tuple(sorted({each.csi.driver for each in spec.volumes or () if each.csi})),
        ephemeral_volumes=sum(each.ephemeral is not None for each in spec.volumes or ()),
        inline_disk=_inline_disk(spec),
        eviction_responders=bool(spec.eviction_responders),
    )


def _inline_disk(spec: Spec) -> str:
    """The type of the first disk that the spec names directly, and that a pod on another node could not mount too."""
    for volume in spec.volumes or ():
        for field, name in _DISKS.items():
            if (disk := getattr(volume, field)) and not getattr(disk, "read_only", False):
                return name
    return ""


def _needed_features(spec: Spec) -> Iterator[str]:
    containers = (*(spec.containers or ()), *(spec.init_containers or ()))
    if any(rule.action == "RestartAllContainers" for each in containers for rule in each.restart_policy_rules or ()):
        yield RESTART_ALL_CONTAINERS
    if spec.host_network and spec.host_users is False:
        yield HOST_NETWORK_IN_USER_NAMESPACE


def _terms(affinity: Affinity, namespace: str) -> Iterator[PodTerm]:
    def term(role: Literal["attract", "repel", "prefer"], raw: Term, weight: int = 0) -> PodTerm:
        by_label = selector(raw.namespace_selector)
        namespaces = tuple(sorted(set(raw.namespaces or ()))) or (() if by_label else (namespace,))
        return PodTerm(role, raw.topology_key, selector(raw.label_selector), namespaces, by_label, weight)

    yield from (term("attract", raw) for raw in affinity.pod_affinity.required or ())
    yield from (term("repel", raw) for raw in affinity.pod_anti_affinity.required or ())
    for sign, side in ((1, affinity.pod_affinity), (-1, affinity.pod_anti_affinity)):
        yield from (term("prefer", each.pod_affinity_term, sign * each.weight) for each in side.preferred or ())


def _spread(raw: Constraint, labels: dict[str, str]) -> Spread:
    stated = selector(raw.label_selector)
    own = {key: labels[key] for key in raw.match_label_keys or () if key in labels}
    return Spread(
        key=raw.topology_key,
        selector=stated and Selector.of(own, *stated.requirements),
        max_skew=max(raw.max_skew, 1),
        hard=raw.when_unsatisfiable == "DoNotSchedule",
        min_domains=raw.min_domains,
        honor_affinity=raw.node_affinity_policy != "Ignore",
        honor_taints=raw.node_taints_policy == "Honor",
    )


def _container_states(status: Status) -> tuple[ContainerState, ...]:
    states = _unsettled("main", status.container_statuses)
    if status.init_container_statuses or status.ephemeral_container_statuses:
        states += _unsettled("init", status.init_container_statuses)
        states += _unsettled("ephemeral", status.ephemeral_container_statuses)
    return states


def _unsettled(
    role: Literal["main", "init", "ephemeral"], statuses: list[ContainerStatus] | None
) -> tuple[ContainerState, ...]:
    states: tuple[ContainerState, ...] = ()
    for each in statuses or ():
        waiting, ended = each.state.waiting, each.state.terminated
        if waiting or ended or each.restart_count:
            reasons = (intern(waiting.reason) if waiting else "", intern(ended.reason) if ended else "")
            states += (ContainerState(role, each.restart_count, *reasons, ended.exit_code if ended else None),)
    return states
