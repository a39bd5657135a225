"""What strategies and solvers see of the cluster at one moment."""

import math
from collections.abc import Collection, Mapping
from functools import cached_property

from unseat.cluster.node_index import NodeIndex
from unseat.cluster.spread import spread_rules
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import Health, Peers, health, workload_of
from unseat.model import Pod
from unseat.policy.rules import Policy
from unseat.protocol.messages import Move
from unseat.protocol.reasons import Reason
from unseat.rules.surge import SurgeRules
from unseat.scheduling.layout import Layout
from unseat_planner.view import dependencies
from unseat_planner.view.effort import SERVICE, Effort
from unseat_planner.view.recent import RecentMoves
from unseat_planner.view.recording import EvaluationRecorder

_IMPROVABLE = "improvable"  # the timer of a scope in which some move would help


class View(EvaluationRecorder):
    """The cluster, the open moves and the time, for one reconcile.

    Its methods, and the functions of this package, add what they read to `record`. The scope is evaluated again when
    that changes.
    """

    def __init__(
        self,
        policy: Policy,
        cluster: Cluster,
        moves: Mapping[str, Move],
        refused: Mapping[str, float],
        now: float,
        effort: Effort = SERVICE,
        recent: RecentMoves | None = None,
        unsteered: Mapping[str, float] | None = None,
    ) -> None:
        """`refused` is the engine's, lapsed entries included."""
        super().__init__(now, effort)
        cluster.advance(now)
        self.recent, self.refused, self.unsteered = recent or RecentMoves(), refused, unsteered or {}
        self.learned_minimums: Mapping[str, int] = {}  # by `pool_of`; only an engine that hears an evictor has any
        self.policy, self.cluster, self.moves = policy, cluster, moves
        self.surge_rules = SurgeRules(cluster, policy, moves, now)
        self._replicas_read: dict[str, tuple[dependencies.Replicas, ...]] = {}  # by UID; it is asked for very often

    @cached_property
    def layout(self) -> Layout:
        """The cluster as it will be once the open moves are done."""
        return Layout.with_moves(self.cluster, self.moves.values())

    def balance_settles_at(self) -> float:
        """When balancing may start. Ask only while a move is possible, so that a new node is not filled at once."""
        return self.settles_at(_IMPROVABLE, self.policy.settings.balance_settle)

    def keep_balance_timer(self) -> None:
        """Keeps the timer of `balance_settles_at` running, although no move is planned now."""
        self.keep_timers([_IMPROVABLE])

    def nodes_by(self, node_property: dependencies.NodeProperty, per_node: bool) -> NodeIndex:
        """The nodes, grouped by a property. See NodeValues for `per_node`."""
        self.depend_on(dependencies.NodeValues(node_property, per_node))
        return self.cluster.node_indexes.get(node_property, node_property.value)

    def depend_on_replicas(self, pod: Pod) -> None:
        if not (read := self._replicas_read.get(pod.uid)):
            uids = pod.owner_uid, workload_of(self.cluster, pod).uid
            read = self._replicas_read[pod.uid] = tuple(map(dependencies.Replicas, uids))
        self.record.dependencies.update(read)

    def owner_kinds(self, pod: Pod) -> tuple[str, ...]:
        """The kinds of the pod's owners and, for a ReplicaSet's pod, of its controller, such as Deployment."""
        if pod.owner_kind != "ReplicaSet":
            return pod.owner_kinds
        self.depend_on(dependencies.Replicas(pod.owner_uid))
        return (*pod.owner_kinds, workload_of(self.cluster, pod).kind)

    def is_owned_by(self, pod: Pod, kinds: Collection[str]) -> bool:
        return bool(kinds) and any(kind in kinds for kind in self.owner_kinds(pod))

    def peers(self, pod: Pod) -> Peers:
        """Which pods of its workload can stand in for the pod."""
        self.depend_on_replicas(pod)
        peers = self.surge_rules.peers.of(pod)
        if peers.reads_services:
            self.depend_on(dependencies.NamespaceContents(pod.namespace))
        return peers

    def health(self, pod: Pod) -> Health:
        """The replica counts of the pod's peers, without the pods that are being moved."""
        peers = self.peers(pod)
        state = self.layout.remember(
            ("health", pod.owner_uid, peers), lambda: health(self.cluster, pod, self.layout.leaving, self.now, peers)
        )
        self.requeue_at(state.changes_at)
        return state

    def refused_until(self, pod: Pod) -> float:
        """Until when the pod is passed over because its eviction failed, or 0. Sorts the latest failure last."""
        until = self.refused.get(pod.uid, 0)
        return 0 if not until or self.has_reached(until) else until

    @cached_property
    def denied(self) -> frozenset[str]:
        """The UIDs of pods that count as gone for their open move, but may stay, since a webhook denied it."""
        moves = (move for move in self.moves.values() if move.state == "denied" and not move.background)
        pods = (self.cluster.pods.get(move.pod.uid) for move in moves)
        return frozenset(pod.uid for pod in pods if pod and pod.active)

    @cached_property
    def being_emptied(self) -> frozenset[str]:
        """The nodes that open moves are clearing."""
        moves = (move for move in self.moves.values() if move.reason in (Reason.UNDERUSED, Reason.MAKE_ROOM))
        return frozenset(move.group or move.pod.node for move in moves)

    @cached_property
    def steered_replacements(self) -> frozenset[str]:
        """The UIDs of the replacements of open steered moves."""
        return frozenset(move.replacement for move in self.moves.values() if move.steering)

    @cached_property
    def origins(self) -> dict[str, tuple[str, float]]:
        """As `RecentMoves.origins`, for the open moves."""
        return {move.replacement: (move.pod.node, math.inf) for move in self.moves.values()}

    def depend_on_landing(self, pod: Pod) -> None:
        """Depends on all that decides where the pod's replacement can go."""
        self.depend_on(
            dependencies.POD_PLACEMENT, dependencies.NodeValues(dependencies.SelectedNodes(pod.template.rules), True)
        )
        self.depend_on(
            *(dependencies.NodeValues(rule.domains, True) for rule in spread_rules(pod.namespace, pod.template))
        )
        self.depend_on_replicas(pod)
