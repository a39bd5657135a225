"""Whether a pod's wait can end by itself. `drain`, `run --once`, `status` and `explain` all ask here.

A reason code alone often cannot tell: `pdb` is said of a budget that awaits a replacement, and of one of zero.
"""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from unseat.base.wellknown import TRANSIENT_TAINT
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import available_at, workload_pods
from unseat.model import Node, Pod, PodDisruptionBudget, Service
from unseat.policy.plugins import (
    RemovePodsViolatingInterPodAntiAffinity,
    RemovePodsViolatingNodeAffinity,
    RemovePodsViolatingNodeTaints,
)
from unseat.policy.rules import Policy
from unseat.protocol.messages import Decision, Move
from unseat.protocol.pauses import Pause
from unseat.protocol.reasons import Ends, Kind, Reason, kind_of
from unseat.rules.cordons import cordon_refusal, occupies_node
from unseat.rules.disruption import loses_work
from unseat.rules.pools import has_autoscaler
from unseat.rules.protections import protection

_BY_REASON: dict[str, Ends] = {
    **{reason: reason.ends for reason in Reason if reason.ends},
    **dict.fromkeys((Reason.LANDING, Reason.IN_FLIGHT, Reason.UNCONFIRMED, Reason.HOLDS_BUSY), Ends.SOON),
    **dict.fromkeys((Reason.SURGING, Reason.MAKE_ROOM, Reason.API_ERROR, Reason.NAMESPACE_TERMINATING), Ends.SOON),
    **dict.fromkeys((Reason.BACKGROUND, Reason.NODE_DRAINING, Reason.WORKLOAD_DRAINING, Reason.NEW_POD), Ends.IN_TIME),
    **dict.fromkeys((Reason.NO_SAMPLE, Reason.POLICY_DIFFERS), Ends.IN_TIME),
}
_FOR_BUDGET = (Reason.PDB, Reason.PDB_REFUSED)
_FOR_REPLICAS = (Reason.UNAVAILABLE, Reason.MIN_REPLICAS, Reason.ORDERED, Reason.ROLLOUT, Reason.LAST_POD)
_FOR_ROOM = (Reason.NO_ROOM, Reason.WOULD_PREEMPT)
LEFT_OUT = (Reason.NOT_SELECTED, Reason.NAMESPACE_NOT_SELECTED, Reason.NODE_NOT_SELECTED)
_SOONEST_FIRST = list(Ends)
_GIVING_BACK_SECONDS = 60  # after moveTimeout; a pod that is still released then cannot be given back


class Wait(NamedTuple):
    """Why a pod is still on its node, and when that ends."""

    pod: Pod
    reason: str
    detail: str
    ends: Ends


class Outlook:
    """It caches, so it must not outlive a change to the cluster or to the time."""

    def __init__(
        self,
        cluster: Cluster,
        policy: Policy,
        now: float,
        verdicts: Iterable[Decision] = (),
        moves: Mapping[str, Move] | None = None,
        pause: Pause | None = None,
    ) -> None:
        """`verdicts` are those that stand, where `evict` counts as an open move. `pause` is the one on the Lease."""
        self.cluster, self._policy, self._now, self._moves, self._pause = cluster, policy, now, moves or {}, pause
        self._verdicts: dict[str, list[Decision]] = {}
        self._moving = {uid: move.pod for uid, move in self._moves.items() if not move.is_denied}
        for each in verdicts:
            if pod := cluster.pods.get(each.uid):
                self._verdicts.setdefault(each.uid, []).append(each)
                if each.verdict == "evict":
                    self._moving[each.uid] = pod
        self._known: dict[Hashable, Ends] = {}

    def on_node(self, name: str) -> list[Wait]:
        """For each pod that keeps a cordoned node from being empty."""
        return [self.of(pod) for pod in self.cluster.on_node[name] if occupies_node(pod)]

    def of_pods_that_must_leave(self) -> Iterator[Wait]:
        """Those that the policy asks to leave a cordoned or tainted node, or one that breaks their own rules."""
        cluster = self.cluster
        pods = {uid: cluster.pods[uid] for uid, found in self._verdicts.items() if any(map(self.must_leave, found))}
        for name in cluster.node_indexes.get("cordoned", lambda node: node.cordoned or None).values:
            going = (pod for pod in cluster.on_node[name] if pod.terminating or pod.uid in self._moves)
            pods |= {pod.uid: pod for pod in going if not cordon_refusal(self._policy, cluster.nodes[name], pod)}
        return (self.of(pod) for pod in pods.values() if occupies_node(pod))

    def must_leave(self, verdict: Decision) -> bool:
        """Whether the verdict is on a pod that may not stay where it is, and not on a mere wish to move it."""
        pod = self.cluster.pods[verdict.uid]
        if (node := self.cluster.nodes.get(pod.node)) is None or verdict.reason in LEFT_OUT:
            return False
        if not (node.ready or node.cordoned):
            return False  # Kubernetes evicts its pods
        if verdict.strategy == RemovePodsViolatingNodeTaints.__name__:
            return bool(pod.template.rules.barred_by(node))
        if verdict.strategy == RemovePodsViolatingNodeAffinity.__name__:
            return not pod.template.rules.selects(node)
        return verdict.strategy == RemovePodsViolatingInterPodAntiAffinity.__name__

    def of(self, pod: Pod) -> Wait:
        """For a pod that a strategy objects to, or that is on a cordoned node. Of several waits, the shortest."""
        if under_way := self.under_way(pod):
            return under_way
        verdicts = self._verdicts.get(pod.uid, ())
        waits = [Wait(pod, each.reason, each.obstacle or each.detail, self.ends(pod, each.reason)) for each in verdicts]
        if waits:
            return min(waits, key=lambda each: _SOONEST_FIRST.index(each.ends))
        node = self.cluster.nodes.get(pod.node)
        if node and (refusal := cordon_refusal(self._policy, node, pod)):
            return Wait(pod, refusal.reason, refusal.detail, self.ends(pod, refusal.reason))
        return Wait(pod, Reason.QUEUED, "its turn has not come yet", Ends.SOON)

    def under_way(self, pod: Pod) -> Wait | None:
        """For a pod whose move has begun, whoever began it."""
        timeout, move = self._policy.settings.move_timeout, self._moves.get(pod.uid)
        if pod.terminating:
            if self._now < pod.stuck_at(timeout):
                return Wait(pod, Reason.TERMINATING, "it is terminating", Ends.SOON)
            return Wait(pod, Reason.TERMINATING, "it is still terminating, well past its grace period", Ends.NEVER)
        if pod.released:
            if self._now < pod.released.since + timeout + _GIVING_BACK_SECONDS:
                return Wait(pod, Reason.SURGING, "it serves until its replacement is ready", Ends.SOON)
            return Wait(pod, Reason.STAYS_RELEASED, "its surge has timed out, and cannot be undone", Ends.NEVER)
        if move and move.background:
            return Wait(pod, Reason.BACKGROUND, "its controller is moving it in the background", Ends.IN_TIME)
        if move and move.is_denied:
            return Wait(pod, Reason.DENIED, "a webhook denied its eviction, and may move it itself", Ends.IN_TIME)
        return Wait(pod, Reason.QUEUED, "its move has begun", Ends.SOON) if pod.uid in self._moving else None

    def ends(self, pod: Pod, reason: str) -> Ends:
        """When the pod goes, if `reason` is what keeps it now."""
        if reason == Reason.OPTED_OUT:  # each pod's own annotation may name a time
            ends = self._of_opting_out(pod)
        elif reason == Reason.WHOLE_PLAN:
            ends = self._of_group(pod)
        else:
            if (key := (reason, pod.owner_uid, id(pod.labels), pod.serving)) not in self._known:
                self._known[key] = self._judge(pod, reason)
            ends = self._known[key]
        return Ends.IN_TIME if ends is Ends.NEVER and loses_work(pod) else ends  # it finishes

    def _judge(self, pod: Pod, reason: str) -> Ends:
        if reason == Reason.BACKOFF and self._policy.drain:
            return Ends.NEVER  # its move has failed once, and a drain that tried again and again might never end
        if reason in _BY_REASON:
            return _BY_REASON[reason]
        if reason in _FOR_BUDGET:
            return self._of_budget(pod)
        if reason in _FOR_REPLICAS:
            return self._of_replicas(pod, reason)
        if reason in _FOR_ROOM:
            return self._of_room()
        match reason:
            case Reason.QUEUED:
                return self._of_queue(pod)
            case Reason.BRAKE_NOT_READY:
                return Ends.IN_TIME if self._node_is_joining else Ends.NEVER
            case Reason.PAUSED:
                timed = self._pause and self._pause.until and not self._policy.settings.paused
                return Ends.IN_TIME if timed else Ends.NEVER
            case Reason.LIMIT:
                return Ends.NEVER if 0 in self._limits else Ends.IN_TIME
        return Ends.IN_TIME if kind_of(reason) in (None, Kind.OBJECTION) else Ends.NEVER

    def _of_opting_out(self, pod: Pod) -> Ends:
        refusals = (protection(self.cluster, rule, pod, self._now, lambda: 0) for rule in self._policy.rules)
        timed = any(each and each.reason == Reason.OPTED_OUT and each.until < float("inf") for each in refusals)
        return Ends.IN_TIME if timed else Ends.NEVER

    def _of_budget(self, pod: Pod) -> Ends:
        for budget in self.cluster.budgets_of(pod):
            if budget.allows_none:
                return Ends.NEVER
            selected = list(self.cluster.select(budget.namespace, budget.selector))
            status_lags = budget.stale or (budget.healthy < sum(each.serving for each in selected))
            moving = any(budget in self.cluster.budgets_of(each) for each in self._moving.values())
            if status_lags or budget.allowed or moving:
                return Ends.SOON
            return self._recovery(selected)
        return Ends.SOON  # the budget has gone

    def _of_replicas(self, pod: Pod, reason: str) -> Ends:
        cluster, pods = self.cluster, workload_pods(self.cluster, pod)
        if reason == Reason.UNAVAILABLE:  # workloads that serve together count together
            joiners: list[Service | PodDisruptionBudget] = [*cluster.services_of(pod), *cluster.budgets_of(pod)]
            for each in joiners:
                pods += cluster.select(pod.namespace, each.selector)
        owners = {each.owner_uid for each in pods}
        if reason != Reason.LAST_POD and any(each.owner_uid in owners for each in self._moving.values()):
            return Ends.SOON
        ends = self._recovery([each for each in pods if each.uid != pod.uid])
        was_ready = reason == Reason.LAST_POD and not pod.serving  # that protects it only for a while
        size_unknown = reason == Reason.UNAVAILABLE and pod.owner_uid not in cluster.owners  # so that wait has a limit
        return Ends.IN_TIME if ends is Ends.NEVER and (was_ready or size_unknown) else ends

    def _recovery(self, pods: list[Pod]) -> Ends:
        """When one more of these pods will be available."""
        if any(map(self._is_starting, pods)):
            return Ends.SOON
        return Ends.IN_TIME if any(pod.unschedulable for pod in pods) and self._node_is_coming else Ends.NEVER

    def _is_starting(self, pod: Pod) -> bool:
        """A pod gets as long to become ready as a move's replacement does."""
        timeout = self._policy.settings.move_timeout
        if pod.terminating:  # a StatefulSet makes the next only afterwards
            return pod.owner_kind == "StatefulSet" and self._now < pod.stuck_at(timeout)
        if pod.serving:
            return self._now < available_at(self.cluster, pod)
        hopeless = pod.finished or pod.failing or pod.unschedulable
        return not hopeless and self._now < pod.readiness_changed + timeout

    def _of_room(self) -> Ends:
        if self._room_is_changing:
            return Ends.SOON
        return Ends.IN_TIME if self._node_is_coming else Ends.NEVER

    @cached_property
    def _room_is_changing(self) -> bool:
        """A move only books its room, and may land elsewhere. One off a node that stays open also frees some."""
        nodes = self.cluster.nodes
        frees_room = (pod.node in nodes and not nodes[pod.node].cordoned for pod in self._moving.values())
        return any(frees_room) or any(move.needs_room for move in self._moves.values())

    @cached_property
    def _node_is_coming(self) -> bool:
        """An autoscaler adds nodes only for Pending pods. One that has not done so in `moveTimeout` is at its limit."""
        recent = self._now - self._policy.settings.move_timeout
        asked = any(pod.unschedulable and pod.created > recent for pod in self.cluster.on_node[""])
        return self._node_is_joining or (asked and has_autoscaler(self.cluster))

    @cached_property
    def _node_is_joining(self) -> bool:
        def is_joining(node: Node) -> bool:
            is_new = self._now < node.created + self._policy.settings.move_timeout
            starting = not node.ready or any(TRANSIENT_TAINT.fullmatch(taint.key) for taint in node.taints)
            return is_new and starting and not node.cordoned

        return any(map(is_joining, self.cluster.nodes.values()))

    def _of_queue(self, pod: Pod) -> Ends:
        """Planners judge only the first few pods of a workload, and the others fare as those do."""
        return self._behind(self.cluster.owned_by[pod.owner_uid], min)

    def _of_group(self, pod: Pod) -> Ends:
        """It goes with the slowest pod of its node."""
        neighbours = self.cluster.on_node[pod.node]
        spared = (each for other in neighbours for each in self._verdicts.get(other.uid, ()) if each.verdict == "spare")
        return Ends.NEVER if any(spared) else self._behind(neighbours, max)

    def _behind(self, pods: Iterable[Pod], choose: Callable[[list[int]], int]) -> Ends:
        ahead = []
        for pod in pods:
            reasons = {each.reason for each in self._verdicts.get(pod.uid, ()) if each.verdict == "wait"}
            if pod.uid in self._moving:
                ahead.append(Ends.SOON)
            else:
                ahead += (self.ends(pod, reason) for reason in reasons - {Reason.QUEUED, Reason.WHOLE_PLAN})
        return _SOONEST_FIRST[choose([*map(_SOONEST_FIRST.index, ahead)])] if ahead else Ends.SOON

    @property
    def _limits(self) -> tuple[int | None, ...]:
        document = self._policy.document
        return (
            document.max_no_of_pods_to_evict_per_node,
            document.max_no_of_pods_to_evict_per_namespace,
            document.max_no_of_pods_to_evict_total,
        )
