"""Checks that no workload has fewer good pods than Kubernetes alone would have left it.

A twin of the cluster goes through the same pushes, failed probes and taints, with no unseat. A workload may fall short
of its twin only by pods that are excused, each for what its policy asks or no descheduler can know in time:

- Without nodeFit, a pod that violates a taint or its anti-affinity is evicted even if it then stays Pending.
- A plain eviction's replacement was still starting when a rollout scaled it away.
- A rollout scaled a ReplicaSet down between the evictor's reading it and the arrival of a give-back.
- Another tool evicted it.
- A pod from outside preempted it, or took the room that there was when a move began.
"""

from collections import Counter, defaultdict
from typing import NamedTuple

from msgspec.structs import replace

from tests.faults.admission import REVEALING, UPDATES_REFUSED
from tests.faults.cluster import app_of
from tests.faults.preemption import priority
from tests.support.build import ANTI_AFFINITY, TAINTS
from unseat.model import Pod

_REFUSED_SECONDS = 12  # a controller's eleventh retry comes after 10.2 s


class _Move(NamedTuple):
    had_room: bool
    may_pend: bool  # the policy asks for it whether or not there is room


def _fits(pod, others, node):
    """Placeholders give way."""
    used = Counter()
    for each in (pod, *(each for each in others if each.node == node.name and priority(each) >= 0)):
        used.update(dict(each.template.demand.requests))
    return not node.taints and all(amount <= node.allocatable.get(name, 0) for name, amount in used.items())


def _kept_by_controllers(world, app):
    """The good pods that a Deployment has or is about to have. It does not depend on how fast they start."""
    rollout = world.rollouts[app]
    good = [uid for uid in rollout.revisions if uid not in rollout.broken]
    released = (pod for pod in world.cluster.released.values() if pod.active and pod.owner_uid in good)
    return sum(map(rollout.size, good)) + len(list(released))


class Harm:
    def __init__(self, world, twin, oracle):
        self._world, self.twin, self._oracle = world, twin, oracle
        # Placeholders serve nothing, and a policy that evicts run-once pods has asked for their loss.
        pods = (pod for pod in world.cluster.pods.values() if pod.node and priority(pod) >= 0)
        self._sizes = Counter(app_of(pod) for pod in pods if pod.template.restart_policy == "Always")
        self.excused = Counter()
        self.outsiders = set()  # the apps that arrived later
        self.seen = Counter()
        self._awaited = defaultdict(list)  # the moves that have no replacement yet, by owner
        self._replacements = {}  # the other moves, by their replacement's UID
        self._evicted = Counter()  # by owner: plain evictions that it has not recovered from
        self._sizes_read = {}  # by process and ReplicaSet
        self._gates_stay = False
        world.listeners.append(self._observe)
        world.on_preempt.append(self._check_preemption)
        for rollout in world.rollouts.values():
            rollout.on_cleanup = self._excuse_cleanup

    def _observe(self, old, new):
        if not isinstance(new, Pod):
            return
        if old is None and self._awaited[new.owner_uid]:
            self._replacements[new.uid] = self._awaited[new.owner_uid].pop(0)
        if old is None and new.gated:
            self._oracle.expect(not self._gates_stay, "gate", f"{new.name} is gated though no pod can be updated")
        if new.serving and self._evicted[new.owner_uid] and (rollout := self._world.rollouts.get(app_of(new))):
            self._evicted[new.owner_uid] = min(self._evicted[new.owner_uid], rollout.unavailable(new.owner_uid))

    def note_obstacle(self):
        """Admission has changed. What it did from the start, a dry run would have shown."""
        admission, from_the_start = self._world.admission, not self._world.loop.now
        self._gates_stay = from_the_start and (admission.obstacle, admission.dry_runs) == (UPDATES_REFUSED, REVEALING)

    def note_move(self, pod, strategy, sent, surge):
        """Just before the request that makes the pod's owner replace it."""
        had_room = any(self._has_room(pod, surge, *moment) for moment in self._oracle.recent(pod, sent, ()))
        self._awaited[pod.owner_uid].append(_Move(had_room, not surge and strategy in (TAINTS, ANTI_AFFINITY)))
        self._evicted[pod.owner_uid] += not surge

    def note_eviction_by_others(self, pod):
        self._excuse(app_of(pod), "evicted by another tool")

    def note_eviction_for_gate(self, pod):
        self._oracle.expect(pod.steering_gate, "gate", f"{pod.name} is evicted for a gate that it does not have")
        self.seen["gated pod evicted"] += 1
        if pod.active:
            self._awaited[pod.owner_uid].append(self._move_of(pod))

    def _has_room(self, pod, surge, pods, nodes):
        """At that moment, but with the replacements of our earlier moves where they are now, or will have to be."""
        ours = [each for each in self._world.cluster.pods.values() if each.uid in self._replacements and each.active]
        others = {each.uid: each for each in (*pods, *ours) if surge or each.uid != pod.uid}
        unbound = [each for each in ours if not each.node and each.template == pod.template]
        for each in (*unbound, pod):
            if not (node := next((node for node in nodes.values() if _fits(each, others.values(), node)), None)):
                return False
            others[each.uid] = replace(each, node=node.name)
        return True

    def note_read(self, process, owners):
        self._sizes_read.update(((process, owner.uid), owner.replicas) for owner in owners)

    def was_overtaken(self, process, pod):
        """Just before a give-back: whether its ReplicaSet has shrunk since the process read it. That is excused."""
        owner = self._world.cluster.owners[pod.owner_uid]
        overtaken = owner.replicas < self._sizes_read.get((process, owner.uid), 0)
        self._excuse(app_of(pod), "overtaken give-back", overtaken)
        return overtaken

    def _move_of(self, pod):
        return self._replacements.get(pod.uid, _Move(had_room=True, may_pend=False))

    def _excuse(self, app, why, count=1):
        self.excused[app] += count
        self.seen[f"excused: {why}"] += count

    def _excuse_cleanup(self, owner, count):
        count = min(count, self._evicted[owner])
        self._evicted[owner] -= count
        self._excuse(self._world.cluster.owners[owner].controller.name, "replacement scaled away", count)

    def _check_preemption(self, victim):
        preemptor = self._world.scheduler.preemptor
        self.seen["placeholder preempted" if priority(victim) < 0 else "pod preempted"] += 1
        if priority(victim) >= 0:
            detail = f"{victim.name} is preempted for {preemptor.name}, which had no room when its move began"
            self._oracle.expect(self._move_of(preemptor).had_room, "preemption", detail)
            self._excuse(app_of(victim), "preempted", bool(self.outsiders))

    def _compare(self, app, good, without_us):
        enough = good + self.excused[app] >= without_us
        self._oracle.expect(enough, "harm", f"{app} has {good} good pods, and would have had {without_us}")

    def check_rollouts(self):
        """At any time. How far a rollout is above its minimum is a matter of timing."""
        for app, rollout in self._world.rollouts.items():
            if rollout.generation > 1:
                without_us = min(_kept_by_controllers(self.twin, app), rollout.min_available)
                self._compare(app, _kept_by_controllers(self._world, app), without_us)

    def check_refusals(self, last_start):
        """At any time. An evictor that has just started does not know that its gate was refused before."""
        for owner, since in self._world.controllers.refused_since.items():
            waited = self._world.loop.now - max(since, last_start)
            self._oracle.expect(waited < _REFUSED_SECONDS, "refused", f"{owner} still cannot create its pod")

    def check_end(self):
        """Once both clusters are at rest."""
        for app in self._sizes:
            pods = self._world.pods(app)
            pending = [self._move_of(pod) for pod in pods if pod.unschedulable]
            self._excuse(
                app, "Pending", sum(move.may_pend or bool(move.had_room and self.outsiders) for move in pending)
            )
            without_us = min(sum(pod.ready for pod in self.twin.pods(app)), self._sizes[app])  # less a rollout's surge
            self._compare(app, sum(pod.ready for pod in pods), without_us)
