"""The part of an evictor's status that follows from its state."""

import re
from collections import Counter
from collections.abc import Iterable

from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_name
from unseat.protocol.messages import Decision
from unseat.protocol.pauses import Pause
from unseat.protocol.progress import Progress
from unseat.protocol.reasons import Ends
from unseat.protocol.status import EvictorStatus
from unseat.rules.cordons import drain_refusal
from unseat_evictor.checks.brakes import brakes
from unseat_evictor.core.held_back import MOST_GROUPS, MOST_NODES, held_back
from unseat_evictor.core.savings import cluster_cost
from unseat_evictor.moves.groups import hold_expiries
from unseat_evictor.moves.surges import our_released_pods
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.context import Context
from unseat_evictor.state.planners import Planners

_MOST_NEXT_NODES = 100  # of thousands, in a record that is written every few seconds
_UID = re.compile(r"[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")


def status_of(
    context: Context,
    planners: Planners,
    waiting: Counter[str],
    planned: bool,
    verdicts: Iterable[Decision] = (),
    pause: Pause | None = None,
) -> EvictorStatus:
    """`waiting` counts pods by reason, and `planned` says that nothing more happens without a change."""
    details: dict[str, str] = {each.reason: each.detail for each in brakes(context)}
    released = [pod.released.since for pod in our_released_pods(context) if pod.released]
    outlook = context.outlook(verdicts, pause)
    spared, groups = held_back(context, verdicts, outlook)
    next_nodes = (planners.next_nodes() if context.settings.scale_in_hints else None) or ()
    return EvictorStatus(
        time=context.now,
        evictor="",
        policy=context.config.policy.hash,
        paused=context.paused or context.settings.paused,
        paused_by_policy=context.settings.paused,
        brakes=tuple(details),
        brake_details=details,
        steering=context.steering.describe(context.now) if context.settings.steering else "",
        steering_failed=context.steering.has_failed(context.now),
        planners=planners.describe(context.now),
        planned=planned,
        waiting=dict(waiting),
        spared=spared,
        held_back=groups,
        must_leave=dict(Counter(each.ends.value for each in outlook.of_pods_that_must_leave())),
        pause=pause,
        workloads=_workloads_backing_off(context),
        moves=len(context.records.moves.rows),
        released=len(released),
        oldest_release=max(0, context.now - min(released, default=context.now)),
        clearing=tuple(sorted(context.records.groups.rows)),
        held=tuple(sorted(name for name, until in hold_expiries(context).items() if context.now < until)),
        next_nodes=next_nodes[:_MOST_NEXT_NODES],
        next_node_count=len(next_nodes),
        cost=cluster_cost(context),
        learned_minimums=context.records.learned_minimums,
    )


def progress_of(status: EvictorStatus, cluster: Cluster, holder: str, config: EvictorConfig) -> Progress:
    """The part of the status that a drain needs. It names no pods unless one is held up on a cordoned node."""

    def may_be_cordoned(names: tuple[str, ...]) -> bool:
        return len(names) == MOST_NODES or any(cluster.nodes[each].cordoned for each in names if each in cluster.nodes)

    groups = tuple(each for each in status.held_back if each.ends != Ends.SOON.value and may_be_cordoned(each.nodes))
    complete, refusal = len(status.held_back) < MOST_GROUPS, drain_refusal(config.policy)
    return Progress(holder, config.ending_command, status.halted, groups, complete, refusal.detail if refusal else "")


def _workloads_backing_off(context: Context) -> dict[str, str]:
    """A scope is often the UID of an owner, or of a DaemonSet's pod."""
    cluster, names = context.cluster, {}
    for scope in (each.cause.scope for each in context.records.backoffs if context.now < each.until):
        if pod := next(iter(cluster.owned_by[scope]), None) or cluster.pods.get(scope):
            names[scope] = f"{pod.namespace}/{workload_name(cluster, pod)}"
        elif owner := cluster.owners.get(scope):
            kind, name = (
                (owner.controller.kind, owner.controller.name)
                if owner.controller
                else (type(owner).__name__, owner.name)
            )
            names[scope] = f"{owner.namespace}/{kind}/{name}"
        elif _UID.fullmatch(scope):
            names[scope] = "a workload that has gone"
    return names
