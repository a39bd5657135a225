"""Brakes: signs of trouble that stop evictions across the cluster. Each counts only the policy's nodes."""

from collections.abc import Iterator

from unseat.base.selectors import Selector, Value
from unseat.base.units import format_time
from unseat.cluster.workloads import needs_a_node
from unseat.model import CORDON_TAINT, Node, Pod
from unseat.policy.plugins import RemovePodsViolatingNodeTaints
from unseat.protocol.messages import Finding
from unseat.protocol.reasons import Kind, Reason, Refusal
from unseat.rules.protections import protection
from unseat.rules.surge import SurgeRules
from unseat_evictor.state.context import Context

_TIMEOUT_BRAKE_SECONDS = 1800


class _NodeState(Value, frozen=True):
    """Indexes the policy's nodes by whether they are ready, and whether they are cordoned."""

    nodes: Selector

    def value(self, node: Node) -> tuple[bool, bool] | None:
        return (node.ready, node.cordoned) if self.nodes.matches(node.labels) else None


def brakes(context: Context) -> list[Refusal]:
    """The brakes that are on, each with how to lift it."""
    return [Refusal(reason, f"a safety brake is on: {why}", until) for reason, why, until in _engaged(context)]


def applies_to(refusal: Refusal, finding: Finding, pod: Pod) -> bool:
    """Whether a refusal for the whole cluster stops this eviction. Removing a finished pod disrupts nothing."""
    if refusal.reason.kind is Kind.BRAKE and pod.finished:
        return False
    return finding.cordon or refusal.reason != Reason.BRAKE_CORDONS


def _engaged(context: Context) -> Iterator[tuple[Reason, str, float]]:
    limits, state = context.settings.brakes, _NodeState(context.config.policy.document.node_selector)
    index, never = context.cluster.node_indexes.get(state, state.value), float("inf")
    nodes = len(index.values)

    down = sum(len(names) for (ready, _), names in index.groups.items() if not ready)
    if limits.too_many_not_ready(down, nodes):
        lift = "mend or delete them, or raise unseat.brakes.notReadyNodes"
        yield Reason.BRAKE_NOT_READY, f"{down} of {nodes} nodes are not ready; {lift}", never

    timeouts = context.records.timeouts.rows.get(None)
    if timeouts and len(timeouts.replacements) >= limits.timeouts:
        until = timeouts.last + _TIMEOUT_BRAKE_SECONDS
        lift = f"it ends when one gets ready, at {format_time(until)}, or with a higher unseat.brakes.timeouts"
        if context.now < until:
            yield Reason.BRAKE_STALLED, f"{limits.timeouts} replacements in a row were not ready in time; {lift}", until

    cordoned = [name for (_, is_cordoned), names in index.groups.items() if is_cordoned for name in names]
    if limits.too_many_cordoned(len(cordoned), nodes):
        draining = _count_draining(context)
        lift = "uncordon some, or raise unseat.brakes.cordonedNodes"
        if limits.too_many_cordoned(draining, nodes):
            yield Reason.BRAKE_CORDONS, f"{draining} of {nodes} nodes are cordoned with pods to move; {lift}", never


def _count_draining(context: Context) -> int:
    """The cordoned nodes with a pod that we would move. Protected and refused pods may stay for ever."""
    cluster, policy = context.cluster, context.config.policy
    rules = [rule for rule in policy.rules if isinstance(rule.args, RemovePodsViolatingNodeTaints)]
    surge = SurgeRules(cluster, policy, context.records.moves.rows, context.now)

    def is_occupied(node: Node) -> bool | None:
        return (node.cordoned and any(map(needs_a_node, cluster.on_node[node.name]))) or None

    def has_to_move(pod: Pod) -> bool:
        if not needs_a_node(pod) or pod.uid in context.cooldowns.refused:
            return False
        if any(each.tolerates(CORDON_TAINT) for each in pod.template.rules.tolerations):
            return False
        replicas = len(cluster.owned_by[pod.owner_uid])
        unprotected = any(not protection(cluster, rule, pod, context.now, lambda: replicas) for rule in rules)
        return unprotected and not surge.last_pod_refusal(pod)

    # The index spares a look at each of the nodes that are drained already.
    occupied = cluster.node_indexes.get("cordoned and occupied", is_occupied, of_pods=True).values
    return sum(any(map(has_to_move, cluster.on_node[name])) for name in occupied)
