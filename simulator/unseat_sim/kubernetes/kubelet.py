"""Starts and stops pods."""

from unseat.model import Condition, Pod
from unseat_sim.kubernetes.store import Store

_STARTING_SECONDS = 300  # a pod that has been unready for longer is taken to be stuck
_STARTING_STATES = ("", "ContainerCreating", "PodInitializing")


class Kubelet:
    def __init__(self, store: Store) -> None:
        """Pods that were starting or stopping in the snapshot finish that. Other unready ones stay unready."""
        self._store = store
        self.broken: set[str] = set()  # owners with a stuck pod and no ready one, whose new pods get stuck too
        cluster = store.cluster
        for pod in cluster.pods.values():
            node = cluster.nodes.get(pod.node)
            if node is None or not node.ready:
                continue
            if pod.terminating:
                self.stop_later(pod)
            elif pod.active and not pod.ready and self._is_starting(pod):
                self.start_later(pod)
            elif pod.active and not pod.ready and not any(each.serving for each in cluster.owned_by[pod.owner_uid]):
                self.broken.add(pod.owner_uid)

    def _is_starting(self, pod: Pod) -> bool:
        untroubled = all(not each.restarts and each.waiting in _STARTING_STATES for each in pod.containers)
        return untroubled and self._store.now - pod.created < _STARTING_SECONDS

    def start_later(self, pod: Pod) -> None:
        self._store.after(self._store.start_seconds, lambda: self.start(pod.uid))

    def start(self, uid: str) -> None:
        store = self._store
        if (pod := store.cluster.pods.get(uid)) is None or not pod.active:
            return
        ready = pod.owner_uid not in self.broken
        conditions = (
            *(each for each in pod.conditions if each.type != "Ready"),
            Condition("Ready", str(ready), "" if ready else "ContainersNotReady", store.now),
        )
        store.change(pod, phase="Running", ready=ready, started=store.now, conditions=conditions, containers=())

    def stop_later(self, pod: Pod) -> None:
        store = self._store

        def remove() -> None:
            if current := store.cluster.pods.get(pod.uid):
                store.put(current, removed=True)

        grace = pod.template.grace_seconds if store.grace_seconds is None else store.grace_seconds
        store.after(min(store.stop_seconds, grace) if pod.node else 0, remove)
