"""Which ReplicaSets and pods get scale-in hints, and the writes that bring one ReplicaSet's hints up to date."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from unseat.cluster.workloads import in_rollout, workload_pods
from unseat.model import Pod, ReplicaSet
from unseat.policy.plugins import ConsolidateNodes, RemoveDuplicates, RemovePodsViolatingTopologySpreadConstraint
from unseat.policy.rules import Rule
from unseat.protocol.reasons import Reason
from unseat.rules.prices import is_spot
from unseat.rules.protections import protection
from unseat.rules.scale_in import NOT_NEXT, constraints_of, deletion_costs, scale_in_order
from unseat_evictor.state.context import Context

_ABOUT_TIMING = (Reason.WINDOW, Reason.MIN_POD_AGE)  # they say when we may disturb a pod, and a hint disturbs none
_REMOVAL = -1  # as a position, before every node


class HintWrite(NamedTuple):
    position: int  # of the earliest next node whose hints depend on it
    uid: str
    cost: int  # 0 removes the hint


def hint_writes(context: Context, owner_uid: str, positions: Mapping[str, int]) -> list[HintWrite]:
    """The writes that the owner's pods need, in the order in which to make them."""
    ours = context.config.cluster
    pods = [pod for pod in context.cluster.owned_by[owner_uid] if pod.active]
    order = _order(context, pods, positions) if pods and context.settings.scale_in_hints else []
    if order is None:
        return []
    costs, writes, position = deletion_costs(order, positions), [], NOT_NEXT
    for pod in reversed([pod for group in order for pod in group]):
        position = min(position, positions.get(pod.node, NOT_NEXT))
        if costs[pod.uid] != pod.deletion_cost:
            writes.append(HintWrite(position, pod.uid, costs[pod.uid]))
    stale = [pod for pod in pods if pod.hinted_by(ours) and pod.uid not in costs]
    return [HintWrite(_REMOVAL, pod.uid, 0) for pod in stale] + writes[::-1]


def _order(context: Context, pods: list[Pod], positions: Mapping[str, int]) -> list[list[Pod]] | None:
    """None leaves the hints as they are, while the pods are about to change."""
    cluster = context.cluster
    owner = cluster.owners.get(pods[0].owner_uid)
    if not isinstance(owner, ReplicaSet) or owner.sets_deletion_cost:
        return []
    # Also, the end of a surge gives a pod the lowest cost, which would look like somebody else's.
    if len(pods) > owner.replicas or any(pod.released for pod in pods):
        return None
    if any(pod.active and pod.has_foreign_cost(context.config.cluster) for pod in workload_pods(cluster, pods[0])):
        return []
    if in_rollout(cluster, pods[0]):
        return None
    bound = [pod for pod in pods if pod.node]
    rules = [rule for rule in context.config.policy.rules if rule.empties_nodes or _spreads(rule)]
    acting = {pod.uid: [rule for rule in rules if _may_move(context, rule, pod)] for pod in bound}
    rules = [rule for rule in rules if any(rule in each for each in acting.values())]
    if len(bound) < 2 or not any(_calls_for_hints(rule, bound, positions) for rule in rules):
        return []
    protected = {uid for uid, each in acting.items() if not each} | _kept_on_demand(context, rules, bound, positions)
    even_over_nodes = any(map(_evens_nodes, rules))
    return scale_in_order(cluster, bound, positions, protected, even_over_nodes)


def _kept_on_demand(context: Context, rules: list[Rule], pods: list[Pod], positions: Mapping[str, int]) -> set[str]:
    """On-demand nodes are the dear ones, so hints would otherwise leave a workload with only its spot pods."""
    if not any(isinstance(rule.args, ConsolidateNodes) and rule.args.spot != "always" for rule in rules):
        return set()
    nodes = context.cluster.nodes
    on_demand = [pod for pod in pods if pod.node in nodes and not is_spot(nodes[pod.node])]
    if not 0 < len(on_demand) < len(pods):
        return set()
    return {max(on_demand, key=lambda pod: (positions.get(pod.node, NOT_NEXT), pod.deletion_cost, pod.uid)).uid}


def _spreads(rule: Rule) -> bool:
    return isinstance(rule.args, RemovePodsViolatingTopologySpreadConstraint) or _evens_nodes(rule)


def _evens_nodes(rule: Rule) -> bool:
    return isinstance(rule.args, RemoveDuplicates) and "ReplicaSet" not in rule.args.exclude_owner_kinds


def _may_move(context: Context, rule: Rule, pod: Pod) -> bool:
    """A pod that we may not evict is not put forward for deletion either. A scale-in may go below `minReplicas`."""
    cluster = context.cluster
    refusal = protection(cluster, rule, pod, context.now, lambda: rule.evictor.min_replicas, despite_node=True)
    return refusal is None or (
        refusal.reason in _ABOUT_TIMING and rule.namespace_labels.matches(cluster.namespace_labels(pod.namespace))
    )


def _calls_for_hints(rule: Rule, pods: Sequence[Pod], positions: Mapping[str, int]) -> bool:
    """Whether the order of a scale-in can spare the strategy an eviction."""
    kinds = {"DoNotSchedule" if each.hard else "ScheduleAnyway" for each in constraints_of(pods[0])}
    if isinstance(rule.args, RemovePodsViolatingTopologySpreadConstraint):
        return not kinds.isdisjoint(rule.args.constraints or ["DoNotSchedule"])
    if isinstance(rule.args, RemoveDuplicates):
        return len({pod.node for pod in pods}) < len(pods)
    return "DoNotSchedule" in kinds or any(pod.node in positions for pod in pods)
