"""The parts of the model as one cluster."""

from collections.abc import Callable

from unseat.base.wellknown import RELEASED_LABEL, TEMPLATE_HASH
from unseat.cluster.state import Cluster
from unseat.model import Namespace, Pod, Release
from unseat.policy.rules import Policy
from unseat.protocol.reasons import Refusal
from unseat.rules.budgets import budget_refusal
from unseat_sim.kubernetes.autoscaler import Autoscaler, Waits
from unseat_sim.kubernetes.budgets import Budgets
from unseat_sim.kubernetes.controllers import Controllers
from unseat_sim.kubernetes.kubelet import Kubelet
from unseat_sim.kubernetes.metrics import Metrics
from unseat_sim.kubernetes.new_nodes import NodeTemplate, node_like, tied_to
from unseat_sim.kubernetes.scale_up import ScaleUp
from unseat_sim.kubernetes.scheduler import Scheduler
from unseat_sim.kubernetes.store import Store


class Kubernetes(Store):
    controllers_type, scheduler_type = Controllers, Scheduler  # the fault simulation extends both

    def __init__(
        self, cluster: Cluster, now: float, seed: int = 0, start_seconds: float = 2, stop_seconds: float = 1
    ) -> None:
        """It changes `cluster` in place."""
        super().__init__(cluster, now, seed)
        # A snapshot may leave Namespaces out, and the evictor would take those for deleted.
        for name in sorted({pod.namespace for pod in cluster.pods.values()} - cluster.namespaces.keys()):
            cluster.apply(Namespace(name, name, labels=cluster.namespace_labels(name)))
        self.start_seconds, self.stop_seconds = start_seconds, stop_seconds
        # Told of each pod just before it is evicted, or preempted by the scheduler.
        self.on_evict: list[Callable[[Pod], None]] = []
        self.on_preempt: list[Callable[[Pod], None]] = []
        self.on_release: list[Callable[[Pod], None]] = []  # for a surge, whose replacement is made before the eviction
        self.kubelet, self.controllers = Kubelet(self), self.controllers_type(self)
        self.scheduler = self.scheduler_type(self, self.kubelet, self.controllers.pinned, self._preempt)
        self.budgets, self.metrics = Budgets(self), Metrics(self)
        self.controllers.on_replace.append(self.metrics.copy_pod)
        self._autoscaler: Autoscaler | None = None
        self._scale_up: ScaleUp | None = None
        # In the order in which they act.
        self.reconcilers: list[Callable[[], None]] = [
            self.controllers.reconcile,
            self.scheduler.reconcile,
            self.budgets.reconcile,
            self.metrics.reconcile,
        ]

    def remove_empty_nodes(self, policy: Policy, waits: Waits) -> None:
        """From now on, an autoscaler removes the nodes that stay empty, down to the minimums of their pools."""
        self._autoscaler = Autoscaler(self, policy, waits, self.remove_node)
        self.reconcilers.append(self._autoscaler.reconcile)

    def add_nodes_for_pending_pods(self, seconds: float) -> None:
        """From now on, an autoscaler adds nodes of the kinds that the cluster has now. Each takes `seconds`."""
        self._scale_up = ScaleUp(self, seconds, self.add_node)

    def disconnect(self) -> None:
        """From now on Kubernetes is alone: nothing watches it, no webhook changes pods, and no node comes or goes."""
        self.listeners.clear()
        self.admit = lambda pod: pod
        if self._scale_up:
            self._scale_up.stop()
        if self._autoscaler:
            self.reconcilers.remove(self._autoscaler.reconcile)
            self._autoscaler.stop()

    def evict(self, uid: str) -> Refusal | None:
        """The Eviction API. It returns why a PodDisruptionBudget refuses, if one does."""
        self.budgets.reconcile()
        pod = self.cluster.pods[uid]
        if refusal := budget_refusal(self.cluster, pod):
            return refusal
        for tell in self.on_evict:
            tell(pod)
        self.delete(uid)
        self.budgets.reconcile()
        return None

    def release(self, uid: str, mark: Release) -> None:
        """The patch that begins a surge. The ReplicaSet makes another pod at once."""
        pod = self.cluster.pods[uid]
        for tell in self.on_release:
            tell(pod)
        labels = {key: value for key, value in pod.labels.items() if key != TEMPLATE_HASH}
        self.change(pod, labels=labels | {RELEASED_LABEL: mark.cluster}, released=mark)
        self.controllers.pod_deleted(pod)

    def give_back(self, uid: str) -> None:
        """The patch that undoes it. The ReplicaSet then deletes its surplus pod."""
        pod = self.cluster.pods.get(uid)
        if pod and pod.released:
            labels = {key: value for key, value in pod.labels.items() if key != RELEASED_LABEL}
            self.change(pod, labels=labels | {TEMPLATE_HASH: pod.released.hash}, released=None)
            for surplus in self.controllers.surplus(pod.owner_uid):
                self.kubelet.stop_later(self.change(surplus, terminating=True))

    def delete(self, uid: str) -> None:
        pod = self.cluster.pods[uid]
        if not pod.terminating:
            self.kubelet.stop_later(self.change(pod, terminating=True))
            self.controllers.pod_deleted(pod)

    def _preempt(self, pod: Pod) -> None:
        for tell in self.on_preempt:
            tell(pod)
        self.delete(pod.uid)

    def add_node(self, template: NodeTemplate, name: str) -> None:
        """Its DaemonSet pods take their room before any other pod can."""
        if template.price:
            self.change(template.price, uid=name, name=name)
        self.put(node_like(template.node, name, self.now))
        self.metrics.copy_node(template.node.name, name)
        for pod in template.daemons:
            new = self.controllers.create_like(pod, template=tied_to(pod, name), node=name)
            self.kubelet.start_later(new)
            self.metrics.copy_pod(pod, new)

    def remove_node(self, name: str) -> None:
        """Its pods go with it at once."""
        self.put(self.cluster.nodes[name], removed=True)
        for uid in sorted(pod.uid for pod in self.cluster.on_node[name]):
            self.delete(uid)
            self.put(self.cluster.pods[uid], removed=True)

    def reconcile(self) -> bool:
        """Does all that is due now, and returns whether anything changed."""
        first, last = self.cluster.edits, -1
        while last != self.cluster.edits:
            last = self.cluster.edits
            self.run_timers()
            for reconcile in self.reconcilers:
                reconcile()
        return first != last

    def run_until(self, end: float) -> None:
        """Lets time pass until no timer is left, but not beyond `end`."""
        self.reconcile()
        while self.next_timer <= end:
            self.now = self.next_timer
            self.reconcile()

    @property
    def next_deadline(self) -> float:
        return min(self.next_timer, self.metrics.next_sample)
