"""What `kubectl drain`, a managed upgrade or an autoscaler's drain would meet today."""

from collections import defaultdict
from collections.abc import Iterator

from unseat.cluster.state import Cluster
from unseat.cluster.workloads import Peers, health, is_placeholder, workload_name, workload_of
from unseat.model import Pod, PodDisruptionBudget
from unseat.policy.drain import drain_policy
from unseat.policy.rules import Drain
from unseat.rules.budgets import budget_refusal
from unseat.rules.cordons import occupies_node
from unseat.rules.disruption import loses_work
from unseat.rules.surge import SurgeRules
from unseat_cli.commands.advise.report import Downtime, Risks, StuckBudget


def find_risks(cluster: Cluster, now: float, namespace: str | None) -> Risks:
    pods = cluster.in_namespace(namespace) if namespace else cluster.pods.values()
    serving = [pod for pod in pods if pod.serving and pod.node in cluster.nodes and occupies_node(pod)]
    return Risks(
        sorted(_outages(cluster, serving, now), key=lambda each: (each.unseat_avoids, each.namespace, each.workload)),
        sorted(_stuck_budgets(cluster, serving), key=lambda each: (-len(each.nodes), each.namespace, each.name)),
    )


def _outages(cluster: Cluster, serving: list[Pod], now: float) -> Iterator[Downtime]:
    """The workloads whose ready pods are all on one node, and that no budget keeps from being evicted together."""
    surge = SurgeRules(cluster, drain_policy(Drain(frozenset())), {}, now)
    parts: defaultdict[tuple[str, Peers], list[Pod]] = defaultdict(list)
    for pod in serving:
        if not (loses_work(pod) or is_placeholder(cluster, pod)):
            parts[workload_of(cluster, pod).uid, surge.peers.of(pod)].append(pod)
    for (uid, peers), (last, *others) in parts.items():
        gone = {each.uid for each in others}
        if all(each.node == last.node for each in others) and not budget_refusal(cluster, last, gone, gone):
            name, part = workload_name(cluster, last), peers.qualifier or None
            avoids = bool(others) or (uid in cluster.deployments and not surge.exclusion(last))
            yield Downtime(last.namespace, name, part, last.node, 1 + len(others), avoids)


def _stuck_budgets(cluster: Cluster, serving: list[Pod]) -> Iterator[StuckBudget]:
    covered: defaultdict[str, list[Pod]] = defaultdict(list)
    for pod in serving:
        for budget in cluster.budgets_of(pod):
            covered[budget.key].append(pod)
    for key, pods in covered.items():
        budget = cluster.budgets[key]
        if why := _never_met(cluster, budget, pods):
            workloads = sorted({workload_name(cluster, pod) for pod in pods})
            yield StuckBudget(budget.namespace, budget.name, workloads, sorted({pod.node for pod in pods}), why)


def _never_met(cluster: Cluster, budget: PodDisruptionBudget, pods: list[Pod]) -> str | None:
    if budget.allows_none:
        return "it is written to allow no eviction"
    if other := next((each for pod in pods for each in cluster.budgets_of(pod) if each.key != budget.key), None):
        return f"{other.name} covers a pod of it too, and the API refuses to evict such a pod"
    workloads = {workload_of(cluster, pod).uid: pod for pod in cluster.select(budget.namespace, budget.selector)}
    replicas = max(budget.healthy, sum(health(cluster, pod, frozenset()).size for pod in workloads.values()))
    if budget.desired_healthy >= replicas:
        return f"it wants {budget.desired_healthy} ready, of {replicas} in all"
    return None
