"""A pod, split into what is its own and the template that it shares with its siblings."""

from collections.abc import Iterator
from typing import Literal

from unseat.decode import demand
from unseat.decode.common import node_terms, seconds, selector
from unseat.decode.pod_shapes import Affinity, Constraint, RawPod, Spec, Status, Term
from unseat.model import Condition, ContainerState, HostPort, NodeRules, Pod, PodTerm, Spread, Template
from unseat.selectors import Selector

__all__ = ["RawPod", "pod"]


def pod(raw: RawPod) -> Pod:
    meta, spec, status = raw.metadata, raw.spec, raw.status
    uid, name, namespace = meta.identity("Pod")
    labels = meta.labels or {}
    template = _template(spec, namespace, labels, status.qos_class)
    held = demand.held(spec, status)
    conditions = tuple(
        Condition(each.type, each.status, each.reason, seconds(each.last_transition_time))
        for each in status.conditions or ()
    )
    return Pod(
        uid,
        name,
        namespace,
        node=spec.node_name,
        labels=labels,
        annotations=meta.used_annotations(),
        owner=meta.owner(),
        owner_kinds=tuple(ref.kind for ref in meta.owner_references or ()),
        template=template,
        claims=tuple(
            each.persistent_volume_claim.claim_name for each in spec.volumes or () if each.persistent_volume_claim
        ),
        resized=None if held == template.demand else held,
        created=seconds(meta.creation_timestamp) or 0,
        started=seconds(status.start_time),
        phase=status.phase,
        reason=status.reason,
        ready=any(each.type == "Ready" and each.status == "True" for each in conditions),
        terminating=meta.deletion_timestamp is not None,
        gated=bool(spec.scheduling_gates),
        nominated=status.nominated_node_name,
        conditions=conditions,
        containers=tuple(_container_states(status)),
    )


def _template(spec: Spec, namespace: str, labels: dict[str, str], qos: str) -> Template:
    affinity = spec.affinity or Affinity()
    nodes = affinity.node_affinity
    containers = spec.containers or []
    running = [*containers, *filter(demand.is_sidecar, spec.init_containers or ())]
    requested = demand.requested(spec)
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
        local_storage=any(each.empty_dir or each.host_path for each in spec.volumes or ()),
        resource_claims=bool(spec.resource_claims),
    )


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


def _container_states(status: Status) -> Iterator[ContainerState]:
    roles: tuple[Literal["main", "init", "ephemeral"], ...] = ("main", "init", "ephemeral")
    groups = (status.container_statuses, status.init_container_statuses, status.ephemeral_container_statuses)
    for role, statuses in zip(roles, groups, strict=True):
        for each in statuses or ():
            waiting, ended = each.state.waiting, each.state.terminated
            if waiting or ended or each.restart_count:
                yield ContainerState(
                    role,
                    each.restart_count,
                    waiting.reason if waiting else "",
                    ended.reason if ended else "",
                    ended.exit_code if ended else None,
                )
