"""Why a pod cannot surge: two of it must not run, or the second would never start."""

from unseat.base.wellknown import REQUEST_EVICT_ONLY, SURGE, TEMPLATE_HASH
from unseat.cluster.spread import spread_rules
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import successor, workload_of
from unseat.model import Pod, PodDisruptionBudget, Service
from unseat.rules import annotations
from unseat.scheduling.forecast import forecast, forecast_surge
from unseat.scheduling.layout import Layout
from unseat.scheduling.topology import Topology


def exclusion(cluster: Cluster, pod: Pod, requested: bool = False) -> str | None:
    """The reason, as a clause. A Deployment that is not known excludes nothing here.

    `requested` says that another tool is trying to evict the pod, or that `unseat drain` was given its node.
    """
    return (
        workload_exclusion(cluster, pod)
        or (None if requested else _of_node(cluster, pod))
        or _of_volumes(cluster, pod)
        or _of_selectors(cluster, pod)
        or _of_room(cluster, pod)
    )


def workload_exclusion(cluster: Cluster, pod: Pod) -> str | None:
    """The reasons that lie in the pod's workload, or in what its owner has asked for."""
    workload = workload_of(cluster, pod)
    if workload.kind == "ReplicaSet" and pod.owner_uid not in cluster.owners:
        return "its ReplicaSet is not known (a snapshot must hold the ReplicaSets and Deployments)"
    if (pod.owner_kind, workload.kind) != ("ReplicaSet", "Deployment"):
        return "only a Deployment's pods can"
    if TEMPLATE_HASH not in pod.labels:
        unknown = "" if workload.uid in cluster.deployments else "its Deployment is not known, and "
        return f"{unknown}it lacks the label {TEMPLATE_HASH}"
    if REQUEST_EVICT_ONLY in pod.annotations:
        return "its own controller migrates it"
    deployment = cluster.deployments.get(workload.uid)
    if clause := annotations.opted_out(cluster, pod, SURGE):
        return clause
    if deployment and annotations.word(deployment.annotations.get(SURGE, "")) == "false":
        return f'its Deployment is annotated {SURGE}: "false"'
    if deployment and deployment.recreate:
        return "its Deployment's strategy is Recreate"
    return "its Deployment's maxSurge is 0" if deployment and deployment.no_max_surge else None


def _of_node(cluster: Cluster, pod: Pod) -> str | None:
    """A drain refuses a node whose pod has no controller. It looks only once, before its first eviction."""
    node = cluster.nodes.get(pod.node)
    return f"node {node.name} is being drained, or is about to be" if node and node.going_away else None


def _of_volumes(cluster: Cluster, pod: Pod) -> str | None:
    if disk := pod.template.inline_disk:
        return f"its {disk} volume cannot be mounted on two nodes"
    for name in pod.claims:
        claim = cluster.claims.get(f"{pod.namespace}/{name}")
        if claim is None or claim.single_pod or not claim.many_nodes:
            return f"its claim {name} cannot be mounted on two nodes"
    return None


def _of_selectors(cluster: Cluster, pod: Pod) -> str | None:
    budgets = cluster.budgets_of(pod)
    selecting: list[Service | PodDisruptionBudget] = [*cluster.services_of(pod), *budgets]
    for each in selecting:
        if each.selector and any(requirement.key == TEMPLATE_HASH for requirement in each.selector.requirements):
            return f"{type(each).__name__} {each.name} selects it by {TEMPLATE_HASH}"
    if budget := next((each for each in budgets if each.allows_none), None):
        return f"PodDisruptionBudget {budget.name} is written to allow no eviction at all"
    return None


def repels_itself(cluster: Cluster, pod: Pod) -> bool:
    """Whether its host ports, anti-affinity or hard spread can keep its replacement off a node."""
    template = pod.template
    return (
        bool(template.ports)
        or any(term.role == "repel" and cluster.term_selects(term, pod) for term in template.terms)
        or any(rule.hard and rule.counts(pod) for rule in spread_rules(pod.namespace, template))
    )


def _of_room(cluster: Cluster, pod: Pod) -> str | None:
    """A mere lack of room excludes nothing: the surge costs no outage, and an autoscaler may add a node for it."""
    if not repels_itself(cluster, pod):
        return None
    layout, newcomer = Layout(cluster).vacated(), successor(cluster, pod)
    if forecast_surge(layout, pod, None).classes:
        return None
    beside_it = Topology(layout.release(pod), newcomer)
    afterwards = forecast(layout.leave(pod, at_once=True), newcomer, None, pod.node).classes
    if any(pod.template.ports or beside_it.refusal(each.node) for each in afterwards):
        return "it keeps its own replacement off every node that has room"
    return None
