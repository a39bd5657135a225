"""What the Eviction API would say about a pod's PodDisruptionBudget."""

from collections.abc import Collection

from unseat.base.wellknown import REQUEST_EVICT_ONLY
from unseat.cluster.state import Cluster
from unseat.model import Pod, PodDisruptionBudget
from unseat.protocol.reasons import Reason, Refusal


def budget_refusal(
    cluster: Cluster, pod: Pod, gone: Collection[str] = (), uncharged: Collection[str] = (), surged: bool = False
) -> Refusal | None:
    """`gone` are the UIDs of pods being moved, and `uncharged` those of them whose eviction is not yet accepted.

    With `surged`, it answers for the time when the pod's replacement is ready beside it.
    """
    if REQUEST_EVICT_ONLY in pod.annotations:
        return None  # the request is what starts its migration, and the API server still enforces the budget
    budgets = cluster.budgets_of(pod) if pod.phase != "Pending" and not pod.finished else []
    if not budgets:
        return None
    if len(budgets) > 1:
        names = " and ".join(budget.name for budget in budgets)
        return Refusal(Reason.SEVERAL_PDBS, f"the PodDisruptionBudgets {names} cover it, and the API refuses such pods")
    budget = budgets[0]
    if not pod.ready and (budget.always_allow_unhealthy or budget.healthy >= budget.desired_healthy > 0):
        return None
    if budget.stale:
        return Refusal(Reason.PDB, f"the status of PodDisruptionBudget {budget.path} is not up to date")
    if _left(cluster, budget, gone, uncharged, surged) < 1:
        return Refusal(Reason.PDB, f"PodDisruptionBudget {budget.path} allows no further disruption")
    return None


def _left(
    cluster: Cluster, budget: PodDisruptionBudget, gone: Collection[str], uncharged: Collection[str], extra: int
) -> int:
    pods = (pod for uid in uncharged if uid in gone and (pod := cluster.pods.get(uid)))
    pending = sum(budget in cluster.budgets_of(pod) and pod.name not in budget.disrupted for pod in pods)
    left = budget.allowed + extra - pending
    if left < 1 or not (gone or extra):
        return left
    # The status comes by another watch than the pods, and may not show an eviction even when the pod has gone.
    healthy = sum(pod.serving and pod.uid not in gone for pod in cluster.select(budget.namespace, budget.selector))
    return min(left, healthy + extra - budget.desired_healthy)
