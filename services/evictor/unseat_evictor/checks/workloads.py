"""The checks that keep a workload up. A pod counts as gone if it has an open move, or another tool is evicting it."""

from collections.abc import Hashable

from unseat.cluster.moves import OpenMoves
from unseat.cluster.workloads import WHOLE, Health, Peers, health, replicas_of, role_of
from unseat.model import Pod
from unseat.policy.rules import Rule
from unseat.protocol.reasons import Reason, Refusal
from unseat.rules.availability import joined_refusal, ordered_refusal
from unseat.rules.disruption import forces_eviction
from unseat.rules.surge import SurgeRules
from unseat_evictor.state.context import Context


class WorkloadChecks:
    """For one moment, since it caches each workload's counts."""

    def __init__(self, context: Context, moves: OpenMoves, surge: SurgeRules) -> None:
        self._context, self._cluster, self._moves, self._surge = context, context.cluster, moves, surge
        self._gone = {*moves, *context.admitted}
        self._health: dict[tuple[str, Peers], Health] = {}
        self._replicas: dict[tuple[str, str | None], tuple[int, int]] = {}
        self._joined: dict[Hashable, Refusal | None] = {}

    def refusal(self, rule: Rule, pod: Pod) -> Refusal | None:
        """Why the pod's workload cannot spare it now."""
        if self._surge.applies(pod):  # that makes no replica unavailable
            return self._surge.delay(pod) or self._min_replicas(rule, pod, extra=1)
        return (
            self._min_replicas(rule, pod)
            or self._max_unavailable(pod)
            or self._last_for_now(pod)
            or ordered_refusal(self._cluster, pod, self._moves, self._context.now)
            or self._max_unavailable_together(pod)
        )

    def health(self, pod: Pod, peers: Peers = WHOLE) -> Health:
        """How many pods its workload, or that part of it, should have, has, and has available."""
        if (key := (pod.owner_uid, peers)) not in self._health:
            self._health[key] = health(self._cluster, pod, self._gone, self._context.now, peers)
        return self._health[key]

    def _min_replicas(self, rule: Rule, pod: Pod, extra: int = 0) -> Refusal | None:
        floor, uid = rule.evictor.min_replicas, pod.owner_uid
        if floor < 2 or pod.owner is None:
            return None
        if (key := (uid, role_of(pod))) not in self._replicas:
            pods = [each for each in replicas_of(self._cluster, pod) if each.active and each.uid not in self._gone]
            self._replicas[key] = len(pods), sum(each.ready for each in pods)
        active, ready = self._replicas[key]
        if forces_eviction(pod):  # the annotation lets a small workload move, but still one pod at a time
            owner = self._cluster.owners.get(uid)
            floor = min(floor, owner.replicas if owner else active)
        if active + extra < floor or (pod.serving and ready + extra < floor):
            detail = f"its controller has {ready} of {active} pods ready, and minReplicas is {floor}"
            return Refusal(Reason.MIN_REPLICAS, detail)
        return None

    def _last_for_now(self, pod: Pod) -> Refusal | None:
        """A generous maxUnavailablePerWorkload does not take a workload down either."""
        settings = self._context.settings
        spared = settings.last_pod == "spare" and not forces_eviction(pod)
        if (settings.surge or spared) and self._surge.is_last_for_now(pod):
            whose = self._surge.peers.of(pod).noun
            return Refusal(Reason.UNAVAILABLE, f"it is its {whose}'s only ready pod until the others have moved")
        return None

    def _max_unavailable(self, pod: Pod) -> Refusal | None:
        """Enforces maxUnavailablePerWorkload. An owner of unknown size moves one pod at a time."""
        if pod.finished:
            return None
        peers = self._surge.peers.of(pod)
        state = self.health(pod, peers)
        if state.desired is None:
            if any(not move.pod.finished for move in self._moves.of_owner(pod.owner_uid)):
                return Refusal(Reason.UNAVAILABLE, "pods of this kind of owner move one at a time, and one is moving")
            if pod.ready and (deficit := self._context.records.deficits.rows.get(pod.owner_uid)):
                detail = f"its workload is not yet back to {deficit.ready} ready pods"
                return Refusal(Reason.UNAVAILABLE, detail, deficit.until)
        allowed = self._context.settings.max_unavailable_per_workload.of(state.size)
        if pod.ready and state.unavailable >= allowed:
            detail = (
                f"its {peers.noun} has {state.unavailable} of {state.size} replicas unavailable, "
                f"and maxUnavailablePerWorkload allows {allowed}"
            )
            return Refusal(Reason.UNAVAILABLE, detail, state.changes_at)
        return None

    def _max_unavailable_together(self, pod: Pod) -> Refusal | None:
        """Enforces the same for workloads that one Service or PodDisruptionBudget joins."""
        context, key = self._context, (pod.owner_uid, id(pod.labels), pod.serving)  # siblings share their labels
        if key not in self._joined:
            self._joined[key] = joined_refusal(self._cluster, pod, self._moves, context.settings, context.now)
        return self._joined[key]
