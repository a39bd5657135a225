"""The Deployment controller's rolling update. A released pod belongs to no ReplicaSet, so it does not count."""

from msgspec.structs import replace

from tests.support.build import decoded
from unseat.base.wellknown import TEMPLATE_HASH
from unseat.model import OwnerRef
from unseat_lab import manifests


class Rollout:
    """One Deployment's spec, and its revisions."""

    def __init__(self, world, first, max_surge=1, max_unavailable=0):
        self._world, self.uid, self.app = world, first.controller.uid, first.controller.name
        self.replicas, self.max_surge, self.max_unavailable = first.replicas, max_surge, max_unavailable
        self.revisions = [first.uid]  # its ReplicaSets, oldest first
        self.broken = set()  # those whose image never starts
        self.generation = self.observed = 1
        self.on_cleanup = lambda uid, count: None  # told before unavailable replicas are scaled away
        self._image_is_good = True

    @property
    def strategy(self):
        return self.max_surge, self.max_unavailable

    @property
    def min_available(self):
        return max(0, self.replicas - self.max_unavailable)

    def push(self, good):
        """Changes the template. Nothing follows until the controller observes that."""
        self.generation, self._image_is_good = self.generation + 1, good
        self._update_status()

    def observe(self):
        if self.observed < self.generation:
            self.observed = self.generation
            self._add_revision()
            self.reconcile()
            self._update_status()

    def _update_status(self):
        self._world.change(self._world.cluster.deployments[self.uid], stale=self.observed < self.generation)

    def _add_revision(self):
        world, suffix = self._world, f"v{self.generation}"
        first, example = world.cluster.owners[self.revisions[0]], world.controllers.examples[self.revisions[0]]
        labels = first.pod_labels | {TEMPLATE_HASH: suffix}
        owner = world.change(
            first, uid=f"{first.uid}-{suffix}", name=f"{first.name}-{suffix}", replicas=0, pod_labels=labels
        )
        spec = world.specs[example.template]
        spec = spec | {"containers": [spec["containers"][0] | {"image": f"app:{suffix}"}]}
        template = decoded(manifests.manifest("v1", "Pod", self.app, spec=spec)).template
        world.specs[template] = spec
        reference = OwnerRef("ReplicaSet", owner.name, owner.uid)
        world.controllers.examples[owner.uid] = replace(example, owner=reference, template=template)
        self.revisions.append(owner.uid)
        if not self._image_is_good:
            self.broken.add(owner.uid)
            world.kubelet.broken.add(owner.uid)

    def reconcile(self):
        """While the spec is not observed, the controller is taken to be busy."""
        while len(self.revisions) > 1 and self.observed == self.generation and (self._grow() or self._shrink()):
            pass

    def size(self, uid):
        return self._world.cluster.owners[uid].replicas

    def unavailable(self, uid):
        return self.size(uid) - sum(pod.serving and not pod.released for pod in self._world.cluster.owned_by[uid])

    def _scale(self, uid, by):
        if by:
            self._world.change(self._world.cluster.owners[uid], replicas=self.size(uid) + by)
            self._world.controllers.sync(uid)
        return abs(by)

    def _grow(self):
        headroom = self.replicas + self.max_surge - sum(map(self.size, self.revisions))
        return self._scale(self.revisions[-1], max(0, min(headroom, self.replicas - self.size(self.revisions[-1]))))

    def _shrink(self):
        """Broken old replicas add to the allowance, so a second push can remove those of a good revision."""
        *old, new = self.revisions
        allowance = sum(map(self.size, self.revisions)) - self.min_available - self.unavailable(new)
        if allowance <= 0:
            return 0
        removed = 0
        for uid in old:
            if count := min(allowance - removed, self.unavailable(uid)):
                self.on_cleanup(uid, count)
                removed += self._scale(uid, -count)
        for uid in old:
            spare = sum(self.size(each) - self.unavailable(each) for each in self.revisions) - self.min_available
            removed += self._scale(uid, -max(0, min(spare, self.size(uid))))
        return removed
