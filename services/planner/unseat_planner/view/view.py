"""What strategies and solvers see of the cluster at one moment."""

from collections.abc import Callable, Collection, Hashable, Mapping
from functools import cached_property, wraps
from typing import Any, TypeVar, cast

from unseat.cluster.moves import OpenMoves
from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import Health, Peers, health, workload_of
from unseat.model import Pod, PodDisruptionBudget
from unseat.policy.rules import Policy
from unseat.protocol.messages import Move, MovePhase
from unseat.protocol.reasons import Reason
from unseat.rules.surge import SurgeRules
from unseat.scheduling.layout import Layout
from unseat_planner.view import dependencies
from unseat_planner.view.answers import Answer, KeptAnswers
from unseat_planner.view.effort import SERVICE, Effort
from unseat_planner.view.recent import RecentMoves
from unseat_planner.view.recording import EvaluationRecord, EvaluationRecorder

F = TypeVar("F", bound=Callable[..., Any])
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
        answers: KeptAnswers | None = None,
    ) -> None:
        """`refused` is the engine's, lapsed entries included. With `answers`, it goes on from earlier reconciles."""
        super().__init__(now, effort)
        cluster.advance(now)
        self.recent, self.refused, self.unsteered = recent or RecentMoves(), refused, unsteered or {}
        self.learned_minimums: Mapping[str, int] = {}  # by `pool_of`; only an engine that hears an evictor has any
        self.policy, self.cluster, self.moves = policy, cluster, OpenMoves.of(moves)
        self.surge_rules = SurgeRules(cluster, policy, self.moves, now)
        self.answers: dict[Hashable, Answer] = {}  # those that it has used, or worked out
        self.answering = False  # the parts of an answer are not kept, which would cost more than it saves
        self._kept = answers

    @cached_property
    def layout(self) -> Layout:
        """The cluster as it will be once the open moves are done."""
        return Layout.with_moves(self.cluster, self.moves)

    def answer(self, question: Hashable, pod: Pod, compute: Callable[..., Any], args: tuple[Any, ...]) -> Answer:
        """See `kept_per_pod`. One that depends on where pods are is not kept, since the next move would outdate it."""
        kept = self._kept
        if kept and (answer := kept.get(question)) and answer.pod is pod and answer.since <= self.now < answer.deadline:
            return answer
        outer, self.record, self.answering = self.record, EvaluationRecord(), True
        self.depend_on_replicas(pod)
        value = compute(self, *args)
        read, self.record, self.answering = self.record, outer, False
        lasts = dependencies.POD_PLACEMENT not in read.dependencies
        if self.cluster.budgets and dependencies.Budget in map(type, read.dependencies):
            read.dependencies.add(dependencies.POD_PLACEMENT)  # for the scopes that use it; see `budgets_of`
        answer = Answer(value, pod, self.now, read.deadline, tuple(read.dependencies))
        if kept is not None and lasts:
            kept.keep(question, answer)
        return answer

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
        self.record.dependencies.update((pod.owner_uid, workload_of(self.cluster, pod).uid))  # as `Replicas`

    def budgets_of(self, pod: Pod) -> list[PodDisruptionBudget]:
        """Depends on them, and on the pods that spend them.

        For a scope that counts as placement, or each step of a move would evaluate all that share a budget at once.
        """
        self.depend_on(dependencies.Budgets(pod.namespace))
        if budgets := self.cluster.budgets_of(pod):
            self.depend_on(*[dependencies.Budget(each.key) for each in budgets])
            if not self.answering:
                self.depend_on(dependencies.POD_PLACEMENT)
        return budgets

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
        moves = (move for move in self.moves.in_phase(MovePhase.DENIED) if not move.background)
        pods = (self.cluster.pods.get(move.pod.uid) for move in moves)
        return frozenset(pod.uid for pod in pods if pod and pod.active)

    @cached_property
    def being_emptied(self) -> frozenset[str]:
        """The nodes that open moves are clearing."""
        moves = (move for move in self.moves.values() if move.reason in (Reason.UNDERUSED, Reason.MAKE_ROOM))
        return frozenset(move.group_node for move in moves)

    def depend_on_landing(self, pod: Pod) -> None:
        """Depends on all that decides where the pod's replacement can go."""
        self.record.dependencies.update(dependencies.of_landing(pod.namespace, pod.template))
        self.depend_on_replicas(pod)


def kept_per_pod(compute: F) -> F:
    """For a function of the view, perhaps a rule, and a pod. Its result is kept until something that it read changes.

    It must record all that it reads but the pod and its workload, and must neither start timers nor count work.
    """

    @wraps(compute)
    def kept(view: View, *args: Any) -> Any:
        if view.answering:
            return compute(view, *args)
        pod = args[-1]
        question = (compute, pod.uid, args[:-1])
        if (answer := view.answers.get(question)) is None or answer.pod is not pod:
            answer = view.answers[question] = view.answer(question, pod, compute, args)
        record = view.record
        record.dependencies.update(answer.dependencies)
        if answer.deadline < record.deadline:
            record.deadline = answer.deadline
        return answer.value

    return cast(F, kept)
