"""The model of Kubernetes, with ways to build a cluster in a few lines and to step its clock."""

from collections import Counter

from msgspec.structs import replace

from tests.support.build import decoded
from unseat.base.selectors import Selector
from unseat.base.wellknown import TEMPLATE_HASH
from unseat.cluster.state import Cluster
from unseat.model import Condition, Deployment, Namespace, OwnerRef, PodDisruptionBudget, ReplicaSet, StatefulSet, Taint
from unseat_evictor.state.config import EvictorConfig
from unseat_lab import manifests
from unseat_sim.kubernetes.model import Kubernetes
from unseat_sim.plan import decide

START = 1_800_000_000.0
MAINTENANCE = Taint("maintenance", "NoSchedule")


class World(Kubernetes):
    def __init__(self, *nodes, seed=0):
        """A node's name starts with its zone."""
        super().__init__(Cluster(), START, seed)
        self.put(Namespace("default", "default"))
        for name in nodes:
            self.node(name)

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

    def deployment(self, app, nodes, namespace="default", labels=None, **spec):
        """As `deploy`, with all that its pods need in order to surge."""
        self.put(Deployment(f"deployment/{namespace}/{app}", app, namespace))
        return self.deploy(app, nodes, namespace=namespace, labels={TEMPLATE_HASH: "abc"} | (labels or {}), **spec)

    def pending(self, app, replicas=1, **spec):
        """Pods that the scheduler has found no node for."""
        refused = (Condition("PodScheduled", "False", "Unschedulable"),)
        pods = self.deploy(app, [""] * replicas, **spec)
        return [self.change(pod, phase="Pending", ready=False, started=None, conditions=refused) for pod in pods]

    def budget(self, app, unavailable, name=None):
        """A PDB with maxUnavailable, whose status is kept up to date."""
        budget = PodDisruptionBudget(name or app, name or app, "default", Selector.of({"app": app}))
        self.budgets.add(replace(budget, desired_healthy=len(self.pods(app)) - unavailable))

    def min_available(self, name, least, **labels):
        selector = Selector.of(labels or {"app": name})
        self.budgets.add(
            PodDisruptionBudget(name, name, "default", selector, desired_healthy=least, min_available=True)
        )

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
        """Whatever its budget says, and the budget's status lags until the next `schedule`."""
        self.delete(uid)

    def tick(self, seconds):
        self.schedule()
        self.now += seconds
        self.run_timers()
        self.schedule()

    def schedule(self):
        for reconcile in self.reconcilers:
            reconcile()

    def start(self, uid):
        self.kubelet.start(uid)
