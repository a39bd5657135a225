"""Why a pod must stay: DefaultEvictor's filters, and other controllers' wishes."""

import math
from collections.abc import Callable, Collection, Iterator, Mapping

from unseat.base import wellknown
from unseat.base.selectors import EVERYTHING, Selector, Value
from unseat.base.units import format_duration, format_time, parse_duration
from unseat.cluster.state import Cluster
from unseat.model import Node, Pod
from unseat.policy.plugins import SYSTEM_CRITICAL_PRIORITY
from unseat.policy.rules import Rule
from unseat.protocol.reasons import Reason, Refusal
from unseat.rules import annotations
from unseat.rules.cordons import tolerates_cordon
from unseat.rules.disruption import forces_eviction, loses_work, lost_work_refusal, own_node_refusal
from unseat.rules.local_storage import local_storage_refusal


class UsableNodes(Value, frozen=True):
    selector: Selector

    def value(self, node: Node) -> bool | None:
        return (node.ready and self.selector.matches(node.labels)) or None


_READY_NODES = UsableNodes(EVERYTHING)


def ready_nodes(cluster: Cluster) -> Collection[str]:
    return cluster.node_indexes.get(_READY_NODES, _READY_NODES.value).values


def protection(
    cluster: Cluster, rule: Rule, pod: Pod, now: float, active_replicas: Callable[[], int], despite_node: bool = False
) -> Refusal | None:
    """`active_replicas` counts the active pods of the pod's controller. `despite_node` ignores the node's state."""
    node = cluster.nodes.get(pod.node)
    if node is None or not rule.nodes.matches(node.labels):
        return Refusal(Reason.NODE_NOT_SELECTED, "its node is unknown, or outside the policy's nodeSelector")
    if rule.drain and node.name not in rule.drain.nodes:
        return Refusal(Reason.NODE_NOT_SELECTED, "its node is not one of this drain's")
    if not rule.covers(pod):
        return Refusal(Reason.NOT_SELECTED, "the strategy's namespaces or labelSelector leave it out")
    refusal = (None if despite_node else _of_node(cluster, rule, pod, node)) or _of_pod(cluster, pod, node, now)
    if not refusal and not forces_eviction(pod):
        refusal = _of_kind(cluster, rule, pod) or _of_standing(cluster, rule, pod, now, active_replicas)
    if not refusal and not rule.namespace_labels.matches(cluster.namespace_labels(pod.namespace)):
        return Refusal(Reason.NAMESPACE_NOT_SELECTED, "its namespace does not match namespaceLabelSelector")
    return refusal or _of_work(rule, pod) or _of_team_windows(cluster, rule, pod, node, now)


def _of_work(rule: Rule, pod: Pod) -> Refusal | None:
    """Enforces `runOncePods: wait`. Housekeeping is how a stuck Job's pod is removed, so it is exempt."""
    if rule.cleans_up or not (rule.waits_for_run_once_pods and loses_work(pod)) or forces_eviction(pod):
        return None
    remedy = f"; it is left to finish, unless unseat.runOncePods is evict or it is annotated {wellknown.EVICT}"
    return lost_work_refusal(pod, "" if rule.balances or rule.drain else remedy)  # the setting is not theirs


def _of_team_windows(cluster: Cluster, rule: Rule, pod: Pod, node: Node, now: float) -> Refusal | None:
    return None if cordon_overrides_windows(rule, pod, node) else annotations.closed_window(cluster, pod, now)


def cordon_overrides_windows(rule: Rule, pod: Pod, node: Node) -> bool:
    """Whether the pod's team has no say in when it leaves."""
    overridden = rule.cordon_overrides_team_windows and node.cordoned
    return overridden and (rule.drain is not None or not tolerates_cordon(pod))


def _of_node(cluster: Cluster, rule: Rule, pod: Pod, node: Node) -> Refusal | None:
    if node.draining and not (rule.drain or any(taint.named_in(rule.included_taints) for taint in node.drain_taints)):
        return Refusal(
            Reason.NODE_DRAINING, f"node {node.name} {node.drain_sign}, so it is another controller's to drain"
        )
    if not node.ready:
        return Refusal(Reason.NODE_NOT_READY, f"node {node.name} is not ready")
    if (pod.serving or not rule.cleans_up) and len(ready_nodes(cluster)) < 2:
        return Refusal(Reason.SINGLE_NODE, "the cluster has only one ready node")
    return None if rule.cleans_up else own_node_refusal(node)


def _of_pod(cluster: Cluster, pod: Pod, node: Node, now: float) -> Refusal | None:
    """What even the `evict` annotation does not override."""
    if pod.terminating:
        return Refusal(Reason.TERMINATING, "it is terminating already")
    if pod.released:
        return Refusal(Reason.SURGING, "a surge is replacing it already")
    if pod.mirrored:
        return Refusal(Reason.STATIC_POD, "it is a static pod, which only its kubelet can remove")
    if opt_outs := list(_opt_outs(cluster, pod, node, now)):
        lasting = [each.detail for each in opt_outs if each.until == math.inf]  # all have to be removed
        return Refusal(Reason.OPTED_OUT, ", and ".join(lasting)) if lasting else opt_outs[0]
    return annotations.unreadable(cluster, pod)


def _opt_outs(cluster: Cluster, pod: Pod, node: Node, now: float) -> Iterator[Refusal]:
    for who, notes in annotations.annotations_over(cluster, pod):
        yield from _of_annotations(pod, who, notes, now)
    if not pod.finished:
        yield from _no_removal("it is labelled", pod.labels)
        if wellknown.DO_NOT_DISRUPT in node.annotations:
            yield from _do_not_disrupt(f"node {node.name}", node.annotations, node.created, now)


def _of_annotations(pod: Pod, who: str, notes: Mapping[str, str], now: float) -> Iterator[Refusal]:
    """`notes` are the pod's own, or its namespace's."""
    if annotations.word(notes.get(wellknown.EVICT, "")) == "false":
        yield Refusal(Reason.OPTED_OUT, f'{who} is annotated {wellknown.EVICT}: "false"')
    if pod.finished:
        return
    if annotations.word(safe := notes.get(wellknown.SAFE_TO_EVICT, "")) in ("false", "on-completion"):
        yield Refusal(Reason.OPTED_OUT, f'{who} is annotated {wellknown.SAFE_TO_EVICT}: "{safe}"')
    if (value := notes.get(wellknown.DO_NOT_EVICT)) is not None and value.lower() != "false":
        yield Refusal(Reason.OPTED_OUT, f'{who} is annotated {wellknown.DO_NOT_EVICT}: "{value}"')
    yield from _no_removal(f"{who} is annotated", notes)
    yield from _do_not_disrupt(who, notes, pod.started, now)


def _no_removal(how: str, marks: Mapping[str, str]) -> Iterator[Refusal]:
    for key in wellknown.NO_REMOVAL:
        if key in marks and annotations.word(marks[key]) == "true":
            yield Refusal(Reason.OPTED_OUT, f'{how} {key}: "{marks[key]}"')


def _do_not_disrupt(who: str, notes: Mapping[str, str], since: float | None, now: float) -> Iterator[Refusal]:
    value = notes.get(wellknown.DO_NOT_DISRUPT)
    if value is not None and now < (until := _undisturbed_until(value, since)):
        yield Refusal(Reason.OPTED_OUT, f'{who} is annotated {wellknown.DO_NOT_DISRUPT}: "{value}"', until)


def _undisturbed_until(value: str, since: float | None) -> float:
    if value.lower() == "false":
        return -math.inf
    try:
        return parse_duration(value) + (since or math.inf)
    except ValueError:
        return math.inf  # "true", or a mistyped wish to be left alone


def _of_kind(cluster: Cluster, rule: Rule, pod: Pod) -> Refusal | None:
    on = rule.protections
    if (
        pod.owner is None
        and ("FailedBarePods" in on or pod.phase != "Failed")
        and not (rule.drain and rule.drain.force)
    ):
        return Refusal(Reason.BARE_POD, "it has no owner to replace it")
    if "DaemonSetPods" in on and "DaemonSet" in pod.owner_kinds:
        return Refusal(Reason.DAEMONSET, "it belongs to a DaemonSet")
    if "PodsWithLocalStorage" in on and (refusal := local_storage_refusal(rule, pod)):
        return refusal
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
    for who, notes in annotations.annotations_over(cluster, pod) if args.no_eviction_policy == "Mandatory" else ():
        if wellknown.PREFER_NO_EVICTION in notes:
            return Refusal(Reason.OPTED_OUT, f"{who} is annotated {wellknown.PREFER_NO_EVICTION}")
    if "SystemCriticalPods" in rule.protections:
        threshold = priority_threshold(cluster, rule)
        if threshold is None:
            return Refusal(Reason.PRIORITY, f"priorityThreshold names the missing class {args.priority_threshold.name}")
        if pod.template.priority is not None and pod.template.priority >= threshold:
            detail = f"its priority is {pod.template.priority}, and pods of {threshold} or more are protected"
            return Refusal(Reason.PRIORITY, detail)
    if not rule.evictor_labels.matches(pod.labels):
        return Refusal(Reason.NOT_SELECTED, "it does not match DefaultEvictor's labelSelector")
    if args.min_replicas > 1 and pod.owner and active_replicas() < args.min_replicas:
        return Refusal(Reason.MIN_REPLICAS, f"minReplicas protects workloads with fewer than {args.min_replicas} pods")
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
