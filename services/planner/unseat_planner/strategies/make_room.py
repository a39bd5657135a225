"""MakeRoomForPendingPods.

Without steering, a scope is the owner of pods for which the scheduler has found no node. With steering, the one scope
POOL has all those pods, and those that must leave their node. `unseat plan` uses POOL in either case.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

from unseat.cluster.state import Cluster
from unseat.cluster.workloads import named_node, needs_a_node, successor
from unseat.model import Node, Pod
from unseat.policy import plugins
from unseat.policy.rules import Rule
from unseat.protocol.messages import Move
from unseat.protocol.reasons import Rank, Reason, rank_of
from unseat.scheduling.forecast import Arrival
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import (
    Columns,
    Precondition,
    SolverKind,
    Strategy,
    Violation,
    owner_scope,
    pods_in_scope,
)
from unseat_planner.view.forecasts import other_nodes, replacement_forecast
from unseat_planner.view.protections import protection_of
from unseat_planner.view.view import View

POOL = "pending"
_MUST_LEAVE = (
    plugins.RemovePodsViolatingNodeTaints,
    plugins.RemovePodsViolatingNodeAffinity,
    plugins.RemovePodsViolatingInterPodAntiAffinity,
)


class Need(NamedTuple):
    """A pod that needs room: it is Pending, or else `strategy` would evict it for `violation` if it had some."""

    pod: Pod
    newcomer: Pod  # what the scheduler has to place: the pod itself, or its replacement
    violation: Violation | None = None
    strategy: Strategy[Any] | None = None
    was_evicted: bool = False  # it is Pending in place of a pod that had to leave
    conflicting_owners: frozenset[Hashable] = frozenset()  # for anti-affinity, those of both sides


class MakeRoom(Strategy[plugins.MakeRoomForPendingPods]):
    """Moves running pods so that an unschedulable pod fits, or one that must leave its node."""

    arguments = plugins.MakeRoomForPendingPods
    solver = SolverKind.MAKE_ROOM
    excess_label = "without a node"
    predictive = True
    searches_nodes = True
    reads_node_state = True

    def __init__(self, rule: Rule, all_strategies: Sequence[Strategy[Any]]) -> None:
        super().__init__(rule, all_strategies)
        # The UIDs of all pods that must leave, and of some that no longer must. It saves a scan of the cluster.
        self._leavers: set[str] = set()
        self._owners_in_conflict: set[Hashable] = set()  # whose pods have yet to be added to those

    @cached_property
    def _evicting(self) -> list[Strategy[Any]]:
        """The enabled strategies under which a pod must leave."""
        return [each for each in self.all_strategies if isinstance(each.args, _MUST_LEAVE)]

    def _conflicting_owners(self, layout: Layout, pod: Pod) -> set[Hashable]:
        """Without `nodeFit`, a conflict is ended whether or not there is room, so it is of no concern here."""
        waiting = (each for each in self._evicting if each.rule.evictor.node_fit)
        return {scope for strategy in waiting for scope in strategy.conflicting_scopes(layout, pod)}

    def _is_misplaced(self, cluster: Cluster, pod: Pod) -> bool:
        for strategy in self._evicting:
            if strategy.may_violate(cluster, pod):
                node = cluster.nodes.get(pod.node)
                return bool(node and needs_a_node(pod) and not pod.template.rules.admits(node))
        return False

    def may_violate(self, cluster: Cluster, pod: Pod) -> bool:
        return pod.unschedulable or self._is_misplaced(cluster, pod)

    def scopes(self, cluster: Cluster, pod: Pod) -> Iterable[Hashable]:
        if pod.unschedulable:
            return owner_scope(pod), POOL
        if not self._is_misplaced(cluster, pod):
            return ()
        self._leavers.add(pod.uid)
        return (POOL,)

    def conflicting_scopes(self, layout: Layout, pod: Pod) -> Iterable[Hashable]:
        owners = self._conflicting_owners(layout, pod)
        self._owners_in_conflict |= owners
        return (POOL,) if owners else ()

    def all_scopes(self, cluster: Cluster) -> set[Hashable]:
        self._leavers, self._owners_in_conflict = set(), set()
        layout, scopes = Layout(cluster), set[Hashable]()
        for pod in cluster.pods.values() if self._evicting else cluster.on_node[""]:
            scopes.update(self.scopes(cluster, pod))
            if pod.template.terms:
                scopes.update(self.conflicting_scopes(layout, pod))
        return scopes

    def state_of(self, scope: Hashable) -> Any:
        """What the solver kept from the scope's last evaluation, or None."""
        return self.memory.get(scope) if isinstance(self.memory, dict) else None

    def keep_state(self, scope: Hashable, state: object) -> None:
        if state is not self.state_of(scope):
            states = self.memory if isinstance(self.memory, dict) else {}
            self.memory = {key: each for key, each in (states | {scope: state}).items() if each is not None}

    def pending(self, view: View, scope: Hashable) -> list[Need]:
        """The unschedulable pods of an owner, or of POOL, in the scheduler's order.

        Our own replacements are left out, or evictions would cascade.
        """
        pods = view.cluster.on_node[""] if scope == POOL else pods_in_scope(view.cluster, scope)
        waiting = (pod for pod in pods if _waits_for_room(pod) and not view.moves.replaced_by(pod.uid))
        return [Need(pod, pod) for pod in sorted(waiting, key=_queue_order)]

    def all_pending(self, view: View) -> list[Need]:
        """All unschedulable pods, in the scheduler's order.

        Of our own replacements, only those count whose pod had to leave.
        """
        needs = []
        for pod in filter(_waits_for_room, view.cluster.on_node[""]):
            move = view.moves.replaced_by(pod.uid)
            if move is None or rank_of(move.reason) is Rank.MUST_LEAVE:
                needs.append(Need(pod, pod, was_evicted=move is not None))
        return sorted(needs, key=lambda need: _queue_order(need.pod))

    def may_have_to_leave(self, view: View) -> list[str]:
        """The UIDs of the pods that `departure` has to be asked about."""
        while self._owners_in_conflict:
            self._leavers.update(pod.uid for pod in pods_in_scope(view.cluster, self._owners_in_conflict.pop()))
        self._leavers = {uid for uid in self._leavers if uid in view.cluster.pods}
        return sorted(self._leavers - view.layout.leaving)

    def departure(self, view: View, uid: str) -> Need | None:
        """The pod's Need, if it must leave and its strategy waits for room before evicting it."""
        cluster, pod = view.cluster, view.cluster.pods.get(uid)
        if pod is None or not (self._is_misplaced(cluster, pod) or self._conflicting_owners(Layout(cluster), pod)):
            self._leavers.discard(uid)
            return None
        view.depend_on_replicas(pod)
        if not needs_a_node(pod) or named_node(cluster, pod) or pod.template.resource_claims:
            return None
        node = cluster.nodes.get(pod.node)
        for strategy in self._evicting:
            if not (node and strategy.applies(pod, node)) or protection_of(view, strategy.rule, pod):
                continue
            owners, violation = frozenset(strategy.conflicting_scopes(view.layout, pod)), None
            if strategy.may_violate(cluster, pod):
                violation = strategy.violation(view, pod, node)
            elif owners and strategy.rule.evictor.node_fit and not self._can_end_a_conflict(view, strategy, owners):
                violation = Violation(pod, Reason.ANTI_AFFINITY, "it breaks an anti-affinity")
            waits = violation and (violation.precondition is not Precondition.NONE or strategy.rule.evictor.node_fit)
            if violation and waits and violation.rank is Rank.MUST_LEAVE:
                return Need(pod, successor(cluster, pod), violation, strategy, conflicting_owners=owners)
        return None

    @staticmethod
    def _can_end_a_conflict(view: View, strategy: Strategy[Any], owners: frozenset[Hashable]) -> bool:
        """Whether the strategy has chosen a pod of these owners that has room already."""

        def has_room(pod: Pod) -> bool:
            if protection_of(view, strategy.rule, pod):
                return False
            return bool(other_nodes(view, strategy.rule, pod, replacement_forecast(view, view.layout, pod)))

        violations = (each for owner in owners for each in strategy.violations(view, view.layout, owner))
        return view.cached((MakeRoom, strategy, owners), lambda: any(has_room(each.pod) for each in violations))

    def settles_at(self, view: View, need: Need) -> float:
        """When room may be made. A pod that must leave does not wait for `balanceSettle`."""
        settings = view.policy.settings
        if need.violation and need.violation.settles_at is not None:
            return need.violation.settles_at
        is_urgent = need.violation or need.was_evicted
        return view.settles_at(need.pod.uid, settings.settle if is_urgent else settings.balance_settle)

    def violation_for(self, need: Need, victim: Pod, successor_of: str = "") -> Violation:
        """Why the victim moves. In a chain, `successor_of` is the path of the pod that takes its room."""
        pod = need.pod
        who = f"{pod.path}, which must leave node {pod.node}," if need.violation else f"the pending pod {pod.path}"
        if successor_of:
            detail = f"{successor_of} needs its room on node {victim.node}, so that {who} can be placed"
        else:
            detail = f"{who} needs its room on node {victim.node}"
        pending_uid = "" if need.violation else pod.uid
        return Violation(victim, Reason.MAKE_ROOM, detail, Precondition.LOWERS_EXCESS, pending_uid=pending_uid)

    def excess_change(
        self, view: View, layout: Layout, pod: Pod, forecast: Arrival, node: Node, scope: Hashable = None
    ) -> dict[Rank, int]:
        return {} if scope is None else {Rank.MUST_RUN: -1}

    def excess(self, view: View) -> dict[str, float]:
        return {"pods": sum(pod.unschedulable for pod in view.cluster.on_node[""])}

    def landing_keys(self, view: View, layout: Layout, pod: Pod, forecast: Arrival, names: list[str]) -> Columns:
        return []

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        return replacement.node != move.pod.node


def _queue_order(pod: Pod) -> tuple[int, float, str]:
    return -(pod.template.priority or 0), pod.created, pod.uid


def _waits_for_room(pod: Pod) -> bool:
    return pod.unschedulable and not (pod.gated or pod.nominated)
