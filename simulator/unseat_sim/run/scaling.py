"""Changes the replicas of workloads, always by a factor of what they had in the snapshot."""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from unseat.base.errors import InputError
from unseat.cluster.deletion_order import members
from unseat.cluster.workloads import workload_name
from unseat.model import Pod
from unseat_sim.kubernetes.model import Kubernetes

_SCALABLE = ("ReplicaSet", "StatefulSet", "ReplicationController")
_MOST_PODS = 1_000_000


@dataclass(frozen=True)
class Scaling:
    text: str  # as it was typed
    covers: Callable[[str, str], bool]  # takes a namespace, and a workload such as Deployment/web
    factor: float
    fewest: int = 1  # a workload that had this many replicas keeps them, unless the factor is 0
    stateful_sets: bool = True  # whether it covers them

    def replicas(self, in_snapshot: int) -> int:
        rounded = math.floor(in_snapshot * self.factor + 0.5)
        return max(min(self.fewest, in_snapshot), rounded) if self.factor else 0


class Scaler:
    def __init__(self, kubernetes: Kubernetes) -> None:
        """The cluster is as in the snapshot."""
        self._kubernetes, cluster = kubernetes, kubernetes.cluster
        self._newest: dict[str, Pod] = {}  # by owner; new pods are made like it
        self._in_snapshot: dict[str, int] = {}
        for owner in sorted(cluster.owned_by.groups):
            if (pods := members(cluster, owner)) and pods[0].owner_kind in _SCALABLE:
                self._newest[owner] = max(pods, key=lambda pod: (pod.created, pod.uid))
                self._in_snapshot[owner] = len(pods)
        self._current = dict(self._in_snapshot)

    def replicas(self, scalings: Sequence[Scaling]) -> dict[str, int]:
        """By owner. Where several scalings cover a workload, the last one counts."""
        wanted: dict[str, int] = {}
        for scaling in scalings:
            if not (owners := list(self._covered(scaling))):
                kinds = "Deployment, ReplicaSet or StatefulSet" if scaling.stateful_sets else "Deployment or ReplicaSet"
                raise InputError(f"--scale {scaling.text}: no {kinds} with pods matches")
            wanted |= {owner: scaling.replicas(self._in_snapshot[owner]) for owner in owners}
        if sum(wanted.values()) > _MOST_PODS:
            raise InputError(f"--scale: that would make more than {_MOST_PODS:,} pods")
        return dict(sorted(wanted.items()))

    def _covered(self, scaling: Scaling) -> Iterable[str]:
        for owner, pod in self._newest.items():
            has_the_kind = scaling.stateful_sets or pod.owner_kind != "StatefulSet"
            if has_the_kind and scaling.covers(pod.namespace, workload_name(self._kubernetes.cluster, pod)):
                yield owner

    def scale(self, replicas: dict[str, int]) -> None:
        kubernetes = self._kubernetes
        for owner, wanted in replicas.items():
            example, change = self._newest[owner], wanted - self._current[owner]
            self._current[owner] = wanted
            for new in kubernetes.controllers.scale(example, wanted):
                kubernetes.metrics.copy_pod(example, new)
            for budget in kubernetes.cluster.budgets_of(example) if change else ():
                kubernetes.budgets.resize(budget, change)
