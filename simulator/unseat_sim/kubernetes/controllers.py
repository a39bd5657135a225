"""The controllers that replace pods, and that scale workloads."""

from collections.abc import Callable
from itertools import count
from typing import Any

from msgspec.structs import replace

from unseat.base.wellknown import EVICTION_IN_PROGRESS
from unseat.cluster.deletion_order import in_deletion_order, members
from unseat.cluster.workloads import is_replaced, named_node, successor
from unseat.model import AnyObject, Pod, ReplicaSet, StatefulSet
from unseat_sim.kubernetes.store import Store

_AFTER_THE_OLD_POD = ("StatefulSet", "DaemonSet")


def ordinal(pod: Pod) -> int:
    """Of a StatefulSet's pod."""
    digits = pod.name.rpartition("-")[2]
    return int(digits) if digits.isdecimal() else 0


class Controllers:
    """They replace what is deleted. An owner that was short of pods in the snapshot, as under a quota, stays short."""

    def __init__(self, store: Store) -> None:
        self._store, self._serial = store, count()
        self.pinned: dict[str, str] = {}  # new pods that can go to one node only, by UID
        self.on_replace: list[Callable[[Pod, Pod], None]] = []  # told of each pod and its replacement
        self._going: set[str] = set()  # replaced once they have gone
        self._missing: dict[str, list[Pod]] = {}  # have gone and are not replaced yet, by owner
        self._due: dict[str, None] = {}  # owners to look at
        store.parts.append(self._observe)
        for pod in store.cluster.terminating.values():
            if pod.owner_kind == "StatefulSet" and self._replaces(pod):
                self._going.add(pod.uid)

    def _observe(self, old: AnyObject | None, new: AnyObject | None) -> None:
        pod = new or old
        if isinstance(pod, Pod):
            if new is None and pod.uid in self._going:
                self._going.remove(pod.uid)
                self._missing.setdefault(pod.owner_uid, []).append(pod)
            if pod.owner_uid in self._missing:
                self._due[pod.owner_uid] = None

    def _replaces(self, pod: Pod) -> bool:
        cluster = self._store.cluster
        runs_once = pod.template.restart_policy != "Always" and pod.owner_kind != "Job"
        if runs_once or pod.mirrored or pod.released or not is_replaced(cluster, pod):
            return False
        owner = cluster.owners.get(pod.owner_uid)
        return owner is None or sum(each.uid != pod.uid for each in members(cluster, owner.uid)) < owner.replicas

    def surplus(self, owner_uid: str) -> list[Pod]:
        """The pods that a ReplicaSet has too many of, in the order in which it deletes them."""
        cluster = self._store.cluster
        pods, owner = members(cluster, owner_uid), cluster.owners.get(owner_uid)
        excess = len(pods) - (owner.replicas if owner else 0)
        return in_deletion_order(cluster, pods, self._store.now)[:excess] if excess > 0 else []

    def scale(self, example: Pod, replicas: int) -> list[Pod]:
        """Sets the replicas of the pod's owner, and returns the new pods. Those that it deletes are gone at once."""
        store, owner = self._store, self._store.cluster.owners.get(example.owner_uid)
        if owner and owner.replicas != replicas:
            store.change(owner, replicas=replicas)  # type: ignore[type-var]
        if example.owner_kind == "StatefulSet":
            return self._scale_stateful_set(example, replicas)
        pods = members(store.cluster, example.owner_uid)
        if len(pods) > replicas:
            for pod in in_deletion_order(store.cluster, pods, store.now)[: len(pods) - replicas]:
                store.put(pod, removed=True)
        return [self.create_like(example) for _ in range(replicas - len(pods))]

    def _scale_stateful_set(self, example: Pod, replicas: int) -> list[Pod]:
        """It drops its last pods, even those that it was about to make again. New volumes are made where pods land."""
        assert example.owner
        store, owner = self._store, example.owner_uid
        present = [pod for pod in store.cluster.owned_by[owner] if pod.active or pod.uid in self._going]
        missing = self._missing.get(owner, [])
        pods = sorted([*present, *missing], key=ordinal)
        for pod in reversed(pods[replicas:]):
            self._going.discard(pod.uid)
            if pod in missing:
                missing.remove(pod)
            else:
                store.put(pod, removed=True)
        known = store.cluster.owners.get(owner)
        first = ordinal(pods[-1]) + 1 if pods else known.first_ordinal if isinstance(known, StatefulSet) else 0
        names = (f"{example.owner.name}-{first + serial}" for serial in range(replicas - len(pods)))
        return [self.create_like(example, name, claims=()) for name in names]

    def pod_deleted(self, pod: Pod) -> None:
        """Takes the pod as it was before it began to terminate, or was released."""
        if not self._replaces(pod):
            return
        if pod.owner_kind in _AFTER_THE_OLD_POD:
            self._going.add(pod.uid)
        else:
            self._replace(pod)

    def reconcile(self) -> None:
        while self._due:
            owner = next(iter(self._due))
            missing = sorted(self._missing.pop(owner, ()), key=ordinal)
            while missing and self._is_its_turn(missing[0]):
                self._replace(missing.pop(0))
            if missing:
                self._missing[owner] = missing
            del self._due[owner]

    def _is_its_turn(self, pod: Pod) -> bool:
        """Under OrderedReady, a StatefulSet creates a pod only while those before it are ready."""
        owner = self._store.cluster.owners.get(pod.owner_uid)
        if not (isinstance(owner, StatefulSet) and owner.ordered):
            return True
        siblings = self._store.cluster.owned_by[pod.owner_uid]
        return all(each.serving for each in siblings if ordinal(each) < ordinal(pod))

    def uncreated(self) -> list[Pod]:
        """Pods that have gone, and whose StatefulSet waits for an earlier pod before it makes them again."""
        return [pod for pods in self._missing.values() for pod in pods]

    def _replace(self, pod: Pod) -> None:
        if pod.owner_kind == "DaemonSet" and pod.node not in self._store.cluster.nodes:
            return
        replacement = self.create_like(pod, pod.name if pod.owner_kind == "StatefulSet" else "")
        if pod.owner_kind == "DaemonSet":
            self.pinned[replacement.uid] = pod.node
        for tell in self.on_replace:
            tell(pod, replacement)

    def create_like(self, pod: Pod, name: str = "", **fields: Any) -> Pod:
        """A new, unscheduled pod of the same owner."""
        store = self._store
        name = name or f"{pod.owner.name if pod.owner else pod.name}-new{next(self._serial)}"
        owner = store.cluster.owners.get(pod.owner_uid)
        cost_is_in_template = isinstance(owner, ReplicaSet) and owner.sets_deletion_cost
        fresh = {
            "uid": f"{next(self._serial):05}",
            "name": name,
            "annotations": {key: value for key, value in pod.annotations.items() if key != EVICTION_IN_PROGRESS},
            "nominated": "",
            "deletion_cost": pod.deletion_cost if cost_is_in_template else 0,
            "states_zero_cost": pod.states_zero_cost and cost_is_in_template,
            "hint": None,
            "phase": "Pending",
            "reason": "",
            "created": store.now,
            "started": None,
            "resized_by_hand": False,
            "conditions": (),
            "containers": (),
        }
        created = store.put(store.admit(replace(successor(store.cluster, pod), **fresh | fields)))
        if node := named_node(store.cluster, pod):
            self.pinned[created.uid] = node
        return created
