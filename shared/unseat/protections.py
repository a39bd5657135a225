"""Why a pod must stay: DefaultEvictor's filters, and other controllers' wishes."""

import math
from collections.abc import Callable

from unseat import wellknown
from unseat.cluster.state import Cluster
from unseat.disruption import own_node_refusal
from unseat.model import Node, Pod
from unseat.policy.plugins import SYSTEM_CRITICAL_PRIORITY
from unseat.policy.rules import Rule
from unseat.reasons import Reason, Refusal
from unseat.selectors import EVERYTHING, Selector, Value
from unseat.units import format_duration, format_time, parse_duration


class UsableNodes(Value, frozen=True):
    selector: Selector

    def value(self, node: Node) -> bool | None:
        return (node.ready and self.selector.matches(node.labels)) or None


def has_second_node(cluster: Cluster) -> bool:
    usable = UsableNodes(EVERYTHING)
    return len(cluster.node_indexes.get(usable, usable.value).values) > 1


def forces_eviction(pod: Pod) -> bool:
    return pod.annotations.get(wellknown.EVICT, "false").lower() != "false"


def protection(
    cluster: Cluster, rule: Rule, pod: Pod, now: float, active_replicas: Callable[[], int]
) -> Refusal | None:
    """`active_replicas` counts the active pods of the pod's controller."""
    node = cluster.nodes.get(pod.node)
    if node is None or not rule.nodes.matches(node.labels):
        return Refusal(Reason.NODE_NOT_SELECTED, "its node is unknown, or outside the policy's nodeSelector")
    if not rule.covers(pod):
        return Refusal(Reason.NOT_SELECTED, "the strategy's namespaces or labelSelector leave it out")
    refusal = _of_node(cluster, rule, pod, node) or _of_pod(pod, node, now)
    if not refusal and not forces_eviction(pod):
        refusal = _of_kind(cluster, rule, pod) or _of_standing(cluster, rule, pod, now, active_replicas)
    if not refusal and not rule.namespace_labels.matches(cluster.namespace_labels(pod.namespace)):
        return Refusal(Reason.NAMESPACE_NOT_SELECTED, "its namespace does not match namespaceLabelSelector")
    return refusal


def _of_node(cluster: Cluster, rule: Rule, pod: Pod, node: Node) -> Refusal | None:
    if node.draining and not any(taint.named_in(rule.included_taints) for taint in node.drain_taints):
        how = f"has the taint {node.drain_taints[0].key}" if node.drain_taints else "is being deleted"
        return Refusal(Reason.NODE_DRAINING, f"node {node.name} {how}, so it is another controller's to drain")
    if not node.ready:
        return Refusal(Reason.NODE_NOT_READY, f"node {node.name} is not ready")
    if (pod.serving or not rule.cleans_up) and not has_second_node(cluster):
        return Refusal(Reason.SINGLE_NODE, "the cluster has only one ready node")
    return None if rule.cleans_up else own_node_refusal(node)


def _of_pod(pod: Pod, node: Node, now: float) -> Refusal | None:
    """What even the `evict` annotation does not override."""
    notes = pod.annotations
    if pod.terminating:
        return Refusal(Reason.TERMINATING, "it is terminating already")
    if pod.released:
        return Refusal(Reason.SURGING, "a surge is replacing it already")
    if pod.mirrored:
        return Refusal(Reason.STATIC_POD, "it is a static pod, which only its kubelet can remove")
    if wellknown.EVICT in notes and not forces_eviction(pod):
        return Refusal(Reason.OPTED_OUT, f'it is annotated {wellknown.EVICT}: "false"')
    if pod.finished:
        return None
    if (safe := notes.get(wellknown.SAFE_TO_EVICT, "")).lower() in ("false", "on-completion"):
        return Refusal(Reason.OPTED_OUT, f'it is annotated {wellknown.SAFE_TO_EVICT}: "{safe}"')
    if (value := notes.get(wellknown.DO_NOT_EVICT)) is not None and value.lower() != "false":
        return Refusal(Reason.OPTED_OUT, f'it is annotated {wellknown.DO_NOT_EVICT}: "{value}"')
    for who, annotations, since in (("it", notes, pod.started), (f"node {node.name}", node.annotations, node.created)):
        value = annotations.get(wellknown.DO_NOT_DISRUPT)
        if value is not None and now < (until := _undisturbed_until(value, since)):
            return Refusal(Reason.OPTED_OUT, f'{who} is annotated {wellknown.DO_NOT_DISRUPT}: "{value}"', until)
    return None


def _undisturbed_until(value: str, since: float | None) -> float:
    if value.lower() == "false":
        return -math.inf
    try:
        return parse_duration(value) + (since or math.inf)
    except ValueError:
        return math.inf  # "true", or a mistyped wish to be left alone


def _of_kind(cluster: Cluster, rule: Rule, pod: Pod) -> Refusal | None:
    on = rule.protections
    if pod.owner is None and ("FailedBarePods" in on or pod.phase != "Failed"):
        return Refusal(Reason.BARE_POD, "it has no owner to replace it")
    if "DaemonSetPods" in on and "DaemonSet" in pod.owner_kinds:
        return Refusal(Reason.DAEMONSET, "it belongs to a DaemonSet")
    if "PodsWithLocalStorage" in on and pod.template.local_storage:
        return Refusal(Reason.LOCAL_STORAGE, "it has an emptyDir or hostPath volume")
    if "PodsWithResourceClaims" in on and pod.template.resource_claims:
        return Refusal(Reason.RESOURCE_CLAIMS, "it has resource claims")
    if "PodsWithPVC" in on:
        protected = {each.name for each in rule.evictor.pod_protections.config.claims.protected_storage_classes}
        for name in pod.claims:
            claim = cluster.claims.get(f"{pod.namespace}/{name}")
            if not protected or claim is None or claim.storage_class is None or claim.storage_class in protected:
                return Refusal(Reason.PVC, f"it uses the claim {name}")
    if "PodsWithoutPDB" in on and not cluster.budgets_of(pod):
        return Refusal(Reason.NO_PDB, "no PodDisruptionBudget covers it")
    return None


def _of_standing(
    cluster: Cluster, rule: Rule, pod: Pod, now: float, active_replicas: Callable[[], int]
) -> Refusal | None:
    args = rule.evictor
    if args.no_eviction_policy == "Mandatory" and wellknown.PREFER_NO_EVICTION in pod.annotations:
        return Refusal(Reason.OPTED_OUT, f"it is annotated {wellknown.PREFER_NO_EVICTION}")
    if "SystemCriticalPods" in rule.protections:
        threshold = priority_threshold(cluster, rule)
        if threshold is None:
            return Refusal(Reason.PRIORITY, f"priorityThreshold names the missing class {args.priority_threshold.name}")
        if pod.template.priority is not None and pod.template.priority >= threshold:
            return Refusal(Reason.PRIORITY, f"its priority, {pod.template.priority}, is not below {threshold}")
    if not rule.evictor_labels.matches(pod.labels):
        return Refusal(Reason.NOT_SELECTED, "it does not match DefaultEvictor's labelSelector")
    if args.min_replicas > 1 and pod.owner and active_replicas() < args.min_replicas:
        return Refusal(
            Reason.MIN_REPLICAS, f"its controller has fewer active pods than minReplicas, {args.min_replicas}"
        )
    if args.min_pod_age is not None:
        if pod.started is None:
            return Refusal(Reason.MIN_POD_AGE, "it has not started, and minPodAge is set")
        if now < (until := pod.started + args.min_pod_age):
            age = format_duration(args.min_pod_age)
            return Refusal(
                Reason.MIN_POD_AGE, f"it is younger than minPodAge, {age}, until {format_time(until)}", until
            )
    return None


def priority_threshold(cluster: Cluster, rule: Rule) -> int | None:
    """None if it names a class that does not exist."""
    stated = rule.evictor.priority_threshold
    if not stated.name:
        return SYSTEM_CRITICAL_PRIORITY if stated.value is None else stated.value
    named = cluster.priority_classes.get(stated.name)
    return min(named.value, SYSTEM_CRITICAL_PRIORITY) if named else None
