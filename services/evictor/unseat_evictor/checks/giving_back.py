"""When a released pod must not be given back yet.

Its ReplicaSet then deletes a surplus pod, and asks no budget: an unready pod if there is one, and else the newest.
"""

from unseat.cluster.state import Cluster
from unseat.cluster.workloads import health, workload_of
from unseat.messages import Move
from unseat.model import Pod
from unseat_evictor.checks.surges import is_covered, is_losing_its_node
from unseat_evictor.state.context import Context


def would_do_harm(context: Context, move: Move, pod: Pod, is_late: bool) -> bool:
    """Only an outage keeps a surge open once it `is_late`."""
    if _would_end_the_last_pod(context.cluster, pod):
        return True
    return not is_late and (_would_keep_a_lost_pod(context, move, pod) or _would_break_a_budget(context.cluster, pod))


def _would_end_the_last_pod(cluster: Cluster, pod: Pod) -> bool:
    """A rollout scales an old ReplicaSet with no ready pod to zero, even if the new revision has none either."""
    owner, deployment = cluster.owners.get(pod.owner_uid), cluster.deployments.get(workload_of(cluster, pod).uid)
    if deployment and (deployment.recreate or deployment.no_max_surge):  # its owner prefers the gap
        return False
    return pod.serving and owner is not None and not owner.replicas and not health(cluster, pod, {pod.uid}).ready


def _would_keep_a_lost_pod(context: Context, move: Move, pod: Pod) -> bool:
    """The ReplicaSet would delete the replacement, which is the one that can take over."""
    return is_losing_its_node(context.cluster, pod) if pod.ready else not is_covered(context, move, pod)


def _would_break_a_budget(cluster: Cluster, pod: Pod) -> bool:
    """Somebody else may have used the disruption that the extra pod allowed. The budget then has yet to recover."""
    owner = cluster.owners.get(pod.owner_uid)
    if owner is None or sum(each.serving for each in cluster.owned_by[owner.uid]) <= owner.replicas:
        return False  # no ready pod would go
    for budget in cluster.budgets_of(pod):
        selected = [each for each in cluster.select(budget.namespace, budget.selector) if not each.finished]
        if sum(each.serving for each in selected) <= budget.desired_healthy < len(selected):
            return True
    return False
