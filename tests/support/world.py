"""A cluster in memory, on a virtual clock, with just enough of the controllers to replace an evicted pod."""

import random
from collections import Counter
from itertools import count

from msgspec.structs import replace

from tests.support.build import decoded
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import is_replaced
from unseat.model import Condition, Namespace, OwnerRef, PodDisruptionBudget, ReplicaSet, StatefulSet, Taint
from unseat.scheduling.forecast import forecast
from unseat.scheduling.layout import Layout
from unseat.selectors import Selector
from unseat_cli.lab import manifests
from unseat_cli.offline.plan import decide
from unseat_evictor.state.config import EvictorConfig

START = 1_800_000_000.0
MAINTENANCE = Taint("maintenance", "NoSchedule")


class World:
    def __init__(self, *nodes, seed=0):
        """A node's name starts with its zone."""
        self.cluster, self.now, self.random = Cluster(), START, random.Random(seed)
        self.listeners = []
        self.start_seconds, self.stop_seconds = 2, 1
        self.scoring = "LeastAllocated"
        self._timers, self._serial, self._allowances = [], count(), {}
        self.put(Namespace("default", "default"))
        for name in nodes:
            self.node(name)

    def put(self, item, removed=False):
        old = self.cluster.apply(item, removed)
        for listener in self.listeners:
            listener(old, None if removed else item)
        return item

    def change(self, item, **fields):
        return self.put(replace(item, **fields))

    def add(self, *items):
        for item in items:
            self.put(decoded(item))

    def node(self, name, **more):
        return self.put(decoded(manifests.node(name, **{"zone": name[0]} | more)))

    def taint(self, name, *taints):
        self.change(self.cluster.nodes[name], taints=taints or (MAINTENANCE,))

    def deploy(self, app, nodes, kind="ReplicaSet", namespace="default", labels=None, workload=None, **spec):
        """One ready pod on each of `nodes`, named app-0, app-1 and so on. A kind of None makes bare pods."""
        nodes = nodes.split() if isinstance(nodes, str) else nodes
        labels, uid = {"app": workload or app} | (labels or {}), f"{namespace}/{app}"
        if kind == "ReplicaSet":
            controller = OwnerRef("Deployment", workload or app, f"deployment/{namespace}/{workload or app}")
            self.put(ReplicaSet(uid, app, namespace, len(nodes), controller, labels))
        elif kind == "StatefulSet":
            self.put(StatefulSet(uid, app, namespace, len(nodes)))
        owners = [{"kind": kind, "name": app, "uid": uid, "controller": True}] if kind else []
        metadata = {"namespace": namespace, "labels": labels, "ownerReferences": owners}
        pod = decoded(manifests.manifest("v1", "Pod", app, metadata, spec=manifests.pod_spec(**spec)))
        born = {"created": self.now - 86400, "started": self.now - 86400}
        return [
            self.change(pod, uid=f"{uid}-{i}", name=f"{app}-{i}", node=node, phase="Running", ready=True, **born)
            for i, node in enumerate(nodes)
        ]

    def pending(self, app, replicas=1, **spec):
        """Pods that the scheduler has found no node for."""
        refused = (Condition("PodScheduled", "False", "Unschedulable"),)
        pods = self.deploy(app, [""] * replicas, **spec)
        return [self.change(pod, phase="Pending", ready=False, started=None, conditions=refused) for pod in pods]

    def budget(self, app, unavailable, name=None):
        """A PDB with maxUnavailable, whose status is kept up to date."""
        budget = PodDisruptionBudget(name or app, name or app, "default", Selector.of({"app": app}))
        self._allowances[budget] = len(self.pods(app)) - unavailable
        self._update_budgets()

    def _update_budgets(self):
        for budget, desired in self._allowances.items():
            healthy = sum(pod.serving for pod in self.cluster.select("default", budget.selector))
            fresh = replace(budget, healthy=healthy, desired_healthy=desired, allowed=max(0, healthy - desired))
            if self.cluster.budgets.get(budget.key) != fresh:
                self.put(fresh)

    def pods(self, app):
        return [pod for pod in self.cluster.pods.values() if pod.labels.get("app") == app and pod.active]

    def pod(self, name):
        return next(pod for pod in self.cluster.pods.values() if pod.name == name)

    def per_node(self, app):
        return dict(Counter(pod.node for pod in self.pods(app)))

    def per_zone(self, app):
        return dict(Counter(pod.node[:1] for pod in self.pods(app)))

    def plan(self, policy):
        """What `unseat plan` would say, by pod name."""
        return {each.pod.split("/")[1]: each for each in decide(EvictorConfig(policy, 300), self.cluster, self.now)}

    def evict(self, uid):
        pod = self.cluster.pods[uid]
        replaced = is_replaced(self.cluster, pod)
        self.change(pod, terminating=True)
        if replaced and pod.owner_kind != "StatefulSet":
            self._create_like(pod, f"{pod.owner.name}-new{next(self._serial)}")

        def stop():
            self.put(self.cluster.pods[uid], removed=True)
            if replaced and pod.owner_kind == "StatefulSet":
                self._create_like(pod, pod.name)

        self._timers.append((self.now + self.stop_seconds, stop))

    def _create_like(self, pod, name):
        owner = self.cluster.owners.get(pod.owner_uid)
        labels = (owner and owner.pod_labels) or pod.labels
        fresh = {"node": "", "phase": "Pending", "ready": False, "created": self.now, "started": None, "containers": ()}
        self.change(pod, uid=f"{next(self._serial):05}", name=name, labels=labels, **fresh)

    def tick(self, seconds):
        self.schedule()
        self.now += seconds
        due = [act for moment, act in self._timers if moment <= self.now]
        self._timers = [timer for timer in self._timers if timer[0] > self.now]
        for act in due:
            act()
        self.schedule()

    def schedule(self):
        for pod in sorted(self.cluster.on_node[""], key=lambda pod: (pod.created, pod.uid)):
            if landings := forecast(Layout(self.cluster), pod, self.scoring).landings():
                self.change(pod, node=self.random.choice(landings)[0].name, conditions=())
                self._timers.append((self.now + self.start_seconds, lambda uid=pod.uid: self.start(uid)))
            elif not pod.conditions:
                self.change(pod, conditions=(Condition("PodScheduled", "False", "Unschedulable"),))
        self._update_budgets()

    def start(self, uid):
        if pod := self.cluster.pods.get(uid):
            self.change(pod, phase="Running", ready=True, started=self.now)
