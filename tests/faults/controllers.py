"""What only the simulation needs of the controllers: ReplicaSets that are scaled, and retries of refused pods."""

from collections import Counter
from functools import partial

from tests.faults.admission import Refused
from unseat.cluster.deletion_order import members
from unseat.model import Pod
from unseat_sim.kubernetes.controllers import Controllers

_FIRST_RETRY, _LONGEST_RETRY = 0.005, 1000  # a work queue's back-off, which doubles


class RetryingControllers(Controllers):
    def __init__(self, world):
        super().__init__(world)
        self.examples = {}  # a pod as each owner makes them
        self.refused_since = {}  # by owner, for as long as it waits to try again
        self._failures = Counter()

    def _observe(self, old, new):
        super()._observe(old, new)
        if isinstance(new, Pod):
            self.examples.setdefault(new.owner_uid, new)

    def pod_deleted(self, pod):
        if pod.owner_kind == "ReplicaSet":
            self.sync(pod.owner_uid)
        else:
            super().pod_deleted(pod)

    def sync(self, uid):
        """Brings a ReplicaSet to its number of replicas."""
        world = self._store
        for pod in self.surplus(uid):
            world.kubelet.stop_later(world.change(pod, terminating=True))
        self._attempt(uid, partial(self._fill, uid))

    def _fill(self, uid):
        while len(members(self._store.cluster, uid)) < self._store.cluster.owners[uid].replicas:
            self.create_like(self.examples[uid])

    def _replace(self, pod):
        self._attempt(pod.owner_uid, partial(super()._replace, pod))

    def _attempt(self, owner, create):
        world = self._store
        try:
            create()
        except Refused:
            self.refused_since.setdefault(owner, world.loop.now)
            delay = min(_FIRST_RETRY * 2 ** self._failures[owner], _LONGEST_RETRY)
            self._failures[owner] += 1
            world.loop.after(delay, self._attempt, owner, create)
        else:
            self.refused_since.pop(owner, None)
            del self._failures[owner]
