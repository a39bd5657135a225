"""Which pods move by a surge, in which the replacement is available before the pod is evicted.

Planners ask so that they count the extra pod. The evictor asks again for itself, and has the last word.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Container, Mapping
from itertools import filterfalse

from unseat.base.wellknown import EVICT, SURGE
from unseat.cluster.census import Census
from unseat.cluster.moves import OpenMoves
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import (
    WHOLE,
    PeerFinder,
    Peers,
    censuses,
    counts_as_ready,
    desired_replicas,
    in_rollout,
    is_placeholder,
    owner_uids,
    successor,
    workload_of,
    workload_pods,
)
from unseat.model import Pod, PodDisruptionBudget, ResourceQuota
from unseat.policy.rules import Policy
from unseat.protocol.messages import Move
from unseat.protocol.reasons import Reason, Refusal
from unseat.rules import annotations
from unseat.rules.disruption import forces_eviction, loses_work
from unseat.rules.protections import ready_nodes
from unseat.rules.surge import quotas
from unseat.rules.surge.exclusions import exclusion


class SurgeRules:
    """It caches, so it must not outlive a change to the cluster, to the open `moves` or to the time.

    A pod that was ready a moment ago is protected like a ready one, but does not stand in for its siblings.
    """

    def __init__(
        self,
        cluster: Cluster,
        policy: Policy,
        moves: Mapping[str, Move],
        now: float,
        requested: Container[str] = (),
        admitted: Collection[str] = (),
    ) -> None:
        """Other tools are waiting to evict the pods with the `requested` UIDs, and are evicting the `admitted` ones."""
        self._now, self._requested, self._admitted = now, requested, admitted
        self._cluster, self._policy, self._settings = cluster, policy, policy.settings
        self._moves = OpenMoves.of(moves)
        self.peers = PeerFinder(cluster)
        self._ready: dict[tuple[str, Peers], int] = {}
        self._at_minimum: dict[str, bool] = {}
        self._exclusions: dict[str, str | None] = {}
        self._lasting_usage: dict[str, Counter[str]] = {}

    def applies(self, pod: Pod) -> bool:
        """Whether the pod, if it moves, does so by a surge."""
        return self._settings.surge and self.is_needed(pod) and not self.exclusion(pod)

    def is_needed(self, pod: Pod) -> bool:
        """Whether a plain eviction would take its workload down, or break minReplicas or a minAvailable."""
        if self.is_last(pod):
            return True
        budgets = self._cluster.budgets_of(pod)
        if not ((budgets or self._policy.min_replicas) and pod.serving and self._is_missed(pod)):
            return False
        if self.ready_replicas(pod) + 1 in self._policy.min_replicas:
            return True
        return any(budget.min_available and self._is_at_minimum(budget) for budget in budgets)

    def _is_at_minimum(self, budget: PodDisruptionBudget) -> bool:
        """Once the open moves are done. Its status would lag behind them."""
        if budget.key not in self._at_minimum:
            selected = [Census(self._cluster.select(budget.namespace, budget.selector))]
            moves = [move for move in self._moves.values() if budget in self._cluster.budgets_of(move.pod)]
            self._at_minimum[budget.key] = self._ready_after(selected, moves) <= budget.desired_healthy
        return self._at_minimum[budget.key]

    def is_last(self, pod: Pod) -> bool:
        """Whether it is the only ready pod among its peers, for any other reason than our own moves."""
        return self.ready_replicas(pod) <= int(pod.serving) and self._is_missed(pod)

    def is_last_for_now(self, pod: Pod) -> bool:
        """Whether it has ready peers once the open moves are done, and none until then."""
        peers = self.peers.of(pod)
        if not (self._moves_of_workload(pod, peers) and self._is_missed(pod)) or self.is_last(pod):
            return False
        return not self._up(censuses(self._cluster, pod, peers), {pod.uid, *self._moves})

    def _is_missed(self, pod: Pod) -> bool:
        """Whether the pod serves something."""
        return counts_as_ready(pod, self._now) and not loses_work(pod) and not is_placeholder(self._cluster, pod)

    def ready_replicas(self, pod: Pod) -> int:
        """Among its peers, once the open moves are done. A pod beyond `replicas` is about to be deleted."""
        cluster, peers = self._cluster, self.peers.of(pod)
        if (ready := self._ready.get(key := (pod.owner_uid, peers))) is None:
            ready = self._ready_after(censuses(cluster, pod, peers), self._moves_of_workload(pod, peers))
            desired = desired_replicas(cluster, pod, peers)
            ready = self._ready[key] = ready if desired is None else min(ready, desired)
        return ready

    def _ready_after(self, pods: list[Census], moves: list[Move]) -> int:
        """Each move counts as the one pod that it began with."""
        moving: set[str] = set()
        serving = 0
        for move in moves:
            moving.update((move.pod.uid, move.replacement))
            serving += move.pod.serving
        return self._up(pods, moving) + serving

    def _up(self, pods: list[Census], but: set[str]) -> int:
        """How many are ready. A pod still shows Ready for a while after its node has died or been deleted."""
        cluster, count = self._cluster, 0
        ready = ready_nodes(cluster)
        for census in pods:
            down = but.union(self._admitted)
            for node in filterfalse(ready.__contains__, census.per_node):
                down.update(cluster.on_node.groups[node])
            count += len(census.ready) - len(census.ready & down)
        return count

    def _moves_of_workload(self, pod: Pod, peers: Peers = WHOLE) -> list[Move]:
        moves: list[Move] = []
        for uid in owner_uids(self._cluster, pod) if self._moves else ():
            moves += self._moves.of_owner(uid)
        return [move for move in moves if not move.pod.finished and peers.include(move.pod)] if moves else moves

    def exclusion(self, pod: Pod) -> str | None:
        """Why the pod cannot surge, as a clause."""
        if pod.uid not in self._exclusions:
            found = exclusion(self._cluster, pod, pod.uid in self._requested or self._policy.drain is not None)
            self._exclusions[pod.uid] = found or self._full_quota(pod)
        return self._exclusions[pod.uid]

    def _full_quota(self, pod: Pod) -> str | None:
        for quota in sorted(self._cluster.quotas_in[pod.namespace], key=lambda quota: quota.name):
            if resource := quotas.lacking(quota, self._usage_at_rest(quota), successor(self._cluster, pod)):
                return f"ResourceQuota {quota.name} has too little {resource} left for a second pod"
        return None

    def _usage_at_rest(self, quota: ResourceQuota) -> Counter[str]:
        """Without the pods that are on their way out, and those that a ReplicaSet or a rollout has too many."""
        if quota.key not in self._lasting_usage:
            cluster, by_workload = self._cluster, defaultdict(list)
            for pod in cluster.in_namespace(quota.namespace):
                if not (pod.terminating or pod.released):
                    by_workload[workload_of(cluster, pod).uid].append(pod)
            lasting: list[Pod] = []
            for uid, pods in by_workload.items():
                size = max((owner.replicas for owner in cluster.replica_sets_of[uid]), default=None)
                lasting += sorted(pods, key=lambda pod: (pod.finished, pod.created, pod.uid))[:size]
            self._lasting_usage[quota.key] = quotas.usage(quota, lasting)
        return self._lasting_usage[quota.key]

    def why_not(self, pod: Pod) -> str:
        """For a pod that needs a surge and gets none: the end of a sentence about it."""
        if found := self.exclusion(pod):
            return f"; it cannot surge, since {found}" if self._settings.surge else ""
        is_known = workload_of(self._cluster, pod).uid in self._cluster.deployments
        return f"; with unseat.surge it {'would' if is_known else 'might'} move without a gap"

    def unreadable(self, pod: Pod) -> Refusal | None:
        """A mistyped annotation on the Deployment protects its pods, as one on the pod would."""
        cluster = self._cluster
        deployment = cluster.deployments.get(workload_of(cluster, pod).uid) if self._settings.surge else None
        if deployment and (problem := annotations.problem_of(SURGE, deployment.annotations.get(SURGE, "true"))):
            detail = f"its Deployment has an annotation {SURGE} that cannot be read: {problem}"
            return Refusal(Reason.BAD_ANNOTATION, detail)
        return None

    def last_pod_refusal(self, pod: Pod) -> Refusal | None:
        """Enforces `lastPod: spare`."""
        if self._settings.last_pod == "evict" or not self.is_last(pod) or forces_eviction(pod) or self.applies(pod):
            return None
        if pod.owner is None and (drain := self._policy.drain) and drain.force:
            return None
        what = "is" if pod.serving else "was until a moment ago"
        surge = self.why_not(pod) or f"; it could not surge, since {self.exclusion(pod)}"
        remedy = f"a second ready replica would let it go, as would unseat.lastPod: evict or the annotation {EVICT}"
        only = f"only ready pod {self.peers.of(pod).qualifier}".rstrip()
        detail = f"it {what} its workload's {only}{surge}"
        return Refusal(Reason.LAST_POD, detail if self._policy.drain else f"{detail}; {remedy}")

    def delay(self, pod: Pod) -> Refusal | None:
        """Why a surge of the pod cannot begin yet."""
        return self.workload_delay(pod) or self._quota_delay(pod)

    def workload_delay(self, pod: Pod) -> Refusal | None:
        cluster = self._cluster
        if workload_of(cluster, pod).uid not in cluster.deployments:
            how = "the watcher must be allowed to list deployments, and a snapshot must hold them"
            return Refusal(Reason.UNKNOWN_DEPLOYMENT, f"it needs a surge, and its Deployment is not known; {how}")
        busy = [move.pod.name for move in self._moves_of_workload(pod)]
        if busy := busy or [each.name for each in workload_pods(cluster, pod) if each.released and each.active]:
            return Refusal(Reason.UNAVAILABLE, f"its workload surges one pod at a time, and {min(busy)} is moving")
        if in_rollout(cluster, pod):
            return Refusal(Reason.ROLLOUT, "its workload is in a rollout, and it can surge when that ends")
        return None

    def _quota_delay(self, pod: Pod) -> Refusal | None:
        cluster = self._cluster
        for quota in sorted(cluster.quotas_in[pod.namespace], key=lambda quota: quota.name):
            surges = (move for move in self._moves.values() if move.surge and not move.replacement)
            coming = (move.pod for move in surges if move.pod.namespace == pod.namespace)
            used = quotas.usage(quota, (*cluster.in_namespace(pod.namespace), *coming))
            if quotas.lacking(quota, used, successor(cluster, pod)):
                return Refusal(Reason.QUEUED, f"other pods have to go first to make room in ResourceQuota {quota.name}")
        return None
