"""The evictor's promises, checked against the true cluster with none of its own reasoning.

No watch is instant, so an eviction is justified if it was right at some moment of the last STALE_SECONDS. What we have
evicted ourselves is never excused that way: those pods are gone from every such moment.
"""

import json
import math
from collections import Counter
from typing import NamedTuple

from msgspec.structs import replace

from tests.faults.cluster import HIGH_THRESHOLD, LIMITS, LOW_TARGET, app_of
from tests.faults.preemption import priority
from tests.support.build import ANTI_AFFINITY, CONSOLIDATE, DUPLICATES, HIGH, LOW, MAKE_ROOM, SPREAD, TAINTS
from tests.support.world import START
from unseat.base.wellknown import TEMPLATE_HASH
from unseat.model import Pod

STALE_SECONDS = 15  # 5 each for the watcher to doubt the API server, the evictor the watcher, and a check to age
WINDOW_SECONDS = 300
_MOST_HOLDS = 3
REQUESTED = "SurgeOnEviction"
_SERVING = ("ReplicaSet", "StatefulSet")
_CHECK_SECONDS = 5
_GATE_SECONDS = 5
_RELEASE_SECONDS = 60 + 30  # moveTimeout, and then an eviction that is refused


class Eviction(NamedTuple):
    time: float
    pod: Pod
    strategy: str
    term: float  # when its evictor last won the Lease


def _load(pods, node):
    cpu = sum(dict(pod.template.demand.requests)["cpu"] for pod in pods if pod.node == node.name)
    return 100 * cpu / node.allocatable["cpu"]


def _has_reason(strategy, pod, pods, nodes):
    siblings = [each for each in pods if app_of(each) == app_of(pod) and each.node]
    if strategy == TAINTS:
        return bool(nodes[pod.node].taints)
    if strategy in (DUPLICATES, ANTI_AFFINITY):
        return sum(each.node == pod.node for each in siblings) > 1
    if strategy == SPREAD:
        zones = Counter(each.node[0] for each in siblings)
        return zones[pod.node[0]] - min(zones[name[0]] for name in nodes) > 1
    if strategy == LOW:
        return _load(pods, nodes[pod.node]) > LOW_TARGET
    if strategy == HIGH:
        return _load(pods, nodes[pod.node]) <= HIGH_THRESHOLD
    if strategy == CONSOLIDATE:
        loads = [load for node in nodes.values() if (load := _load(pods, node))]
        return sum(loads) <= 100 * (len(loads) - 1)
    assert strategy == MAKE_ROOM
    return any(not each.node for each in pods)


class Oracle:
    def __init__(self, world, plugins, settings, limits):
        self._world, self._loop = world, world.loop
        self._min_replicas, self._settings, self._limits = plugins["DefaultEvictor"]["minReplicas"], settings, limits
        self._sizes = Counter(map(app_of, world.cluster.pods.values()))
        self._moments = []  # when each began, with its pods and nodes
        self._remember()
        world.listeners.append(self._remember)
        self.breaches, self.evictions, self.surges = [], [], Counter()
        self.nominations, self._first_pods = {}, list(world.cluster.pods.values())
        self.leader, self.asked_for = lambda: "", set()  # the UIDs of the pods that another tool has tried to evict
        self._written, self._opened, self.vouched = {}, {}, -math.inf
        self._placed = set()  # the replacements that an evictor has recorded
        self._surged = set()  # those of surges, whose old pod another tool may evict in the end
        self._storage_lost, self._forgotten = None, -math.inf

    def _remember(self, *_):
        cluster = self._world.cluster
        self._moments.append((self._loop.now, list(cluster.pods.values()), dict(cluster.nodes)))

    def expect(self, kept, promise, detail):
        if not kept:
            self.breaches.append(f"{promise}: {detail} at {self._loop.now:.3f} s")

    def note_stored(self, process, name, data):
        if name.startswith("move.") and data:
            self._written[process, name] = data
            if (move := json.loads(data))["state"] in ("opened", "releasing"):
                self._opened[move["pod"]["uid"]] = move["opened"] - START
            if move.get("surge"):
                self._surged.add(move.get("replacement"))
        elif name.startswith("eviction.") and data:
            self._placed.add(json.loads(data).get("replacement"))
        elif name == "control.WatcherHeartbeat" and b'"inTouch":true' in data:
            self.vouched = self._loop.now

    def note_storage_lost(self):
        self._storage_lost = self._loop.now

    def check_request(self, process, uid, field="uid"):
        """At the moment when it is sent."""
        self.expect(process.lease.identity == self.leader(), "lease", f"{process.name} evicts without it")
        self.expect(self._loop.now - self.vouched < 10, "stale", "no watcher has vouched for the view lately")
        records = (data for key, data in self._written.items() if key[0] is process)
        self.expect(any(f'"{field}":"{uid}"'.encode() in data for data in records), "record", f"none for {uid}")

    def recent(self, pod, sent, evictions):
        gone = {each.pod.uid for each in evictions}
        for began, pods, nodes in reversed(self._moments):
            if any(each.uid == pod.uid and each.node == pod.node for each in pods):
                yield [each for each in pods if not each.terminating and each.uid not in gone], nodes
            if began < sent - STALE_SECONDS:
                return

    def check_reason(self, pod, strategy, sent):
        """For the request that begins a move. Released pods count as gone."""
        if strategy == REQUESTED:
            self.expect(pod.uid in self.asked_for, "reason", f"nobody has asked for {pod.name}")
            return
        # Since its move opened, an eviction for another reason may have overtaken it, rightly counting its pod as gone.
        opened = max(min(self._opened.get(pod.uid, sent), sent), sent - _CHECK_SECONDS)
        moments = self.recent(
            pod, sent, (each for each in self.evictions if each.time < opened or each.strategy == strategy)
        )
        reasons = (_has_reason(strategy, pod, [e for e in pods if not e.released], nodes) for pods, nodes in moments)
        self.expect(any(reasons), "reason", f"{strategy} for {pod.name}")
        # A story is shorter than moveCooldown. Only the loss of the records can excuse a second move.
        if strategy in (LOW, HIGH, CONSOLIDATE) and self._storage_lost is None:
            self.expect(pod.uid not in self._placed, "cooldown", f"{strategy} moves {pod.name} again")

    def check_eviction(self, process, pod, strategy, sent):
        """At the moment when it reaches a pod that is still there, before the API server's own check."""
        if not pod.released:
            self.check_reason(pod, strategy, sent)
        if not pod.ready:
            return
        # A sibling that failed while this request was on its way was not lost through us, though we then evicted it.
        moments = self.recent(pod, sent, (each for each in self.evictions if each.pod.ready or each.time < sent))
        app = app_of(pod)
        left = max(
            sum(each.ready and app_of(each) == app and each.uid != pod.uid for each in pods) for pods, _ in moments
        )
        allowed = self._settings["maxUnavailablePerWorkload"]
        can_surge = self._settings.get("surge") and TEMPLATE_HASH in pod.labels
        can_surge = can_surge and not (pod.template.terms or pod.template.spread)
        serves = pod.owner_kind in _SERVING and priority(pod) >= 0
        floors = {
            "outage": int(bool(pod.released or can_surge)),
            "lastPod": int(serves and self._settings.get("lastPod") == "spare"),
            "minReplicas": 0 if strategy == REQUESTED else self._min_replicas - 1,
            "budget": self._world.floors.get(app, 0),
            "maxUnavailable": 0 if allowed == "100%" else self._sizes[app] - allowed,
        }
        if pod.released:  # it only has to leave its workload as it found it
            floors["maxUnavailable"] = min(pod.released.ready, self._sizes[app])
        for name, floor in floors.items():
            self.expect(left >= floor, name, f"evicting {pod.name} leaves {left} ready, not {floor}")

    def note_eviction(self, process, pod, strategy, sent):
        now = self._loop.now
        self.evictions.append(Eviction(sent, pod, strategy, process.term_began))
        if pod.released and pod.uid in self.asked_for:  # another tool's eviction is not paced or limited
            return
        ours = [each for each in self.evictions if not (each.pod.released and each.pod.uid in self.asked_for)]
        times = [each.time for each in ours if each.term == process.term_began]
        for number, time in enumerate(sorted(times, reverse=True), 1):
            most = self._settings["burst"] + self._settings["evictionsPerSecond"] * (max(times) - time + _CHECK_SECONDS)
            self.expect(number <= most, "rate", f"{number} evictions since {time:.3f} s")
        # If the bus loses its storage and the evictor its memory, nothing is left to count from.
        if self._storage_lost is not None and process.term_began > self._storage_lost - 60:
            self._forgotten = self._storage_lost + 60
        counted = [each for each in ours if each.time > max(now - WINDOW_SECONDS + 35, self._forgotten)]
        on_node = [each for each in counted if each.pod.node == pod.node]
        for name, evictions in zip(LIMITS, (counted, on_node, counted), strict=True):
            self.expect(len(evictions) <= self._limits.get(name, math.inf), "limit", f"{name} is exceeded")

    def check_nomination(self, pod):
        """No room is booked twice. Of pods that the scheduler placed by itself, the evictor may not know the latest."""
        self.nominations[pod.uid] = name = pod.nominated
        then = (pods for began, pods, _ in reversed(self._moments) if began < self._loop.now - STALE_SECONDS)
        known = {each.uid for each in next(then, self._first_pods) if each.node} | self.nominations.keys()
        cluster = self._world.cluster
        there = [each for each in cluster.pods.values() if (each.node or each.nominated) == name and each.active]
        load = _load([replace(each, node=name) for each in there if each.uid in known], cluster.nodes[name])
        self.expect(load <= 100, "room", f"{pod.name} is nominated for {name}, which is then {load:.0f}% full")

    def check_gates(self, leader_since):
        """Once the faults are over, and a leader has had the time to take over."""
        for pod in self._world.cluster.on_node[""]:
            age = self._world.now - max(pod.created, leader_since)
            self.expect(not pod.gated or age < _GATE_SECONDS, "gate", f"{pod.name} is still gated")

    def check_given_back(self, pod):
        """Once the ReplicaSet has deleted its surplus pod."""
        siblings = self._world.pods(app_of(pod))
        self.expect(not pod.ready or any(each.serving for each in siblings), "outage", f"{pod.name} was given back")

    def check_orphans(self, leader_since):
        for pod in self._world.cluster.released.values():
            age = self._world.now - max(pod.released.since, leader_since)
            self.expect(age < _RELEASE_SECONDS, "orphan", f"{pod.name} is still released")

    def cooling_nodes(self):
        """The nodes with a pod that unseat has placed."""
        return {pod.node for pod in self._world.cluster.pods.values() if pod.uid in self._placed | self._surged}

    def check_holds(self):
        held = self._world.cluster.held
        self.expect(len(held) <= _MOST_HOLDS, "holds", f"{sorted(held)} are held at once")
