"""What turning surge on would gain, in a run that has it off."""

from collections.abc import Iterable

from unseat.cluster.state import Cluster
from unseat.model import Pod
from unseat.policy.rules import Policy
from unseat.protocol.reasons import Reason
from unseat.rules.budgets import budget_refusal
from unseat.rules.surge import SurgeRules
from unseat_sim.run.outcome import Obstacle

LIFTED_BY_SURGE = (Reason.PDB, Reason.MIN_REPLICAS, Reason.LAST_POD)


def would_surge(policy: Policy, cluster: Cluster, pod: Pod, now: float) -> bool:
    """Whether the pod would move by a surge now, and only the setting is missing."""
    if policy.settings.surge:
        return False
    rules = SurgeRules(cluster, policy, {}, now)
    return rules.is_needed(pod) and not rules.exclusion(pod) and not budget_refusal(cluster, pod, surged=True)


def freed_by_surge(policy: Policy, cluster: Cluster, stays: Iterable[Obstacle], now: float) -> list[str]:
    """The pods that stay for a reason that surge would remove."""
    reasons = {path: each.reason for each in stays if each.reason in LIFTED_BY_SURGE for path in each.pods}
    minimum = min((rule.evictor.min_replicas for rule in policy.rules if rule.evictor.min_replicas > 1), default=0)

    def is_freed(pod: Pod) -> bool:
        with_extra_pod = SurgeRules(cluster, policy, {}, now).ready_replicas(pod) + 1
        too_few = reasons[pod.path] == Reason.MIN_REPLICAS and with_extra_pod < minimum
        return not too_few and would_surge(policy, cluster, pod, now)

    return sorted(pod.path for pod in cluster.pods.values() if pod.path in reasons and is_freed(pod))
