"""Which of a node's pods have to leave for a Pending one, chosen as kube-scheduler's preemption chooses."""

from collections.abc import Collection
from dataclasses import dataclass

from unseat.cluster.state import Usage
from unseat.cluster.workloads import needs_a_node
from unseat.model import Node, Pod
from unseat.policy.rules import Rule
from unseat.scheduling.filters import Filters, NodeFilters, lacking_resource
from unseat.scheduling.layout import Layout
from unseat_planner.solvers.balancing import balancing_refusal
from unseat_planner.victims.blockers import at_max_unavailable, has_budget
from unseat_planner.victims.order import prefers_no_eviction, victim_key
from unseat_planner.view.view import View


def priority(pod: Pod) -> int:
    return pod.template.priority or 0


def may_go(view: View, rule: Rule, pod: Pod, pending: Pod) -> bool:
    """Whether the pod may be a victim: it is movable, of no higher priority, and not needed by the other's affinity."""
    cluster = view.cluster
    only_booked = cluster.pods.get(pod.uid) is not pod
    if only_booked or not needs_a_node(pod) or priority(pod) > priority(pending):
        return False
    needed = any(term.role == "attract" and cluster.term_selects(term, pod) for term in pending.template.terms)
    return not (needed or balancing_refusal(view, rule, pod))


def beyond_budget(view: View, pods: list[Pod]) -> set[str]:
    """The UIDs of the pods that a PodDisruptionBudget would stop, if these were evicted in order."""
    layout, beyond = view.layout, set()
    for pod in pods:
        if not has_budget(view, layout, pod):
            beyond.add(pod.uid)
        elif layout.cluster.budgets_of(pod):
            layout = layout.leave(pod)
    return beyond


@dataclass(frozen=True, order=True)
class VictimSet:
    """The pods to evict from one node. The better set sorts first."""

    budget_violations: int  # victims beyond their budgets
    unavailable: int  # victims whose workloads cannot spare them now
    top_priority: int
    prefer_no_eviction: int
    summed_priority: int
    count: int
    negated_start: float  # younger victims sort first
    node: str
    uids: tuple[str, ...]


class VictimSelector:
    """Finds candidate nodes for one Pending pod, and the victims on each."""

    def __init__(self, view: View, layout: Layout, pending: Pod) -> None:
        self._view, self._layout, self._pending = view, layout, pending
        self._needs_only_room = Filters(layout, pending).needs_only_room

    def nodes(self) -> list[str]:
        """The nodes that could take the pod if they were empty. Those that lack the least come first."""
        cluster, template = self._layout.cluster, self._pending.template
        filters, ranked = NodeFilters.of(self._layout, self._pending), []
        for node in cluster.nodes.values():
            if filters.allows_if_empty(cluster, node) and not lacking_resource(template.demand, node, Usage()):
                ranked.append((self._shortfall(node), node.name))
        return [name for _, name in sorted(ranked)]

    def _shortfall(self, node: Node) -> float:
        """What the node lacks for the pod, as fractions of its allocatable resources, summed."""
        taken = self._layout.usage(node.name).requests
        requests = self._pending.template.demand.requests
        return sum(max(0, (taken.get(name, 0) + amount) / node.allocatable[name] - 1) for name, amount in requests)

    def choose(self, name: str, candidates: list[Pod]) -> VictimSet | None:
        """The candidates that must go for the pod to fit on the node, or None if none must or all are too few.

        It removes them all, then puts back those that a budget protects, then the most important, while the pod still
        fits.
        """
        view, node = self._view, self._layout.cluster.nodes[name]
        victims = {pod.uid: pod for pod in candidates}
        if not victims or not self._fits(node, victims):
            return None
        ranked = sorted(candidates, key=self._importance, reverse=True)
        protected = beyond_budget(view, ranked)
        for pod in sorted(ranked, key=lambda pod: pod.uid not in protected):
            if self._fits(node, victims.keys() - {pod.uid}):
                del victims[pod.uid]
        if not (pods := list(victims.values())):
            return None
        top = max(map(priority, pods))
        return VictimSet(
            len(beyond_budget(view, pods)),
            sum(at_max_unavailable(view, pod) for pod in pods),
            top,
            sum(prefers_no_eviction(view, pod) for pod in pods),
            sum(priority(pod) + 2**31 for pod in pods),  # so that one more victim never lowers the sum
            len(pods),
            -min(pod.started or pod.created for pod in pods if priority(pod) == top),
            name,
            tuple(sorted(victims)),
        )

    def _importance(self, pod: Pod) -> tuple[object, ...]:
        age = -(pod.started or pod.created)
        return victim_key(self._view, pod), age, pod.path

    def _fits(self, node: Node, gone: Collection[str]) -> bool:
        """Whether the Pending pod fits on the node without the pods in `gone`."""
        template, usage = self._pending.template, self._layout.usage(node.name).copy()
        for uid in gone:
            usage.add(self._layout.cluster.pods[uid], -1)
        if lacking_resource(template.demand, node, usage) or usage.pods >= node.allocatable.get("pods", 0):
            return False
        return self._needs_only_room or not Filters(self._layout.without(gone), self._pending).refusal(node)
