"""How much of a node is in use: by requests, or by a sample of real usage."""

import operator
from collections.abc import Iterable
from dataclasses import dataclass
from functools import lru_cache

from unseat.cluster.state import Cluster
from unseat.cluster.workloads import replacement_demand
from unseat.model import KUBERNETES_METRICS, METRIC_RESOURCE, Demand, Node, Pod, Sample
from unseat.policy.plugins import LowNodeUtilization, Utilization

Amounts = tuple[int, ...]
Percents = tuple[float, ...]
_SAMPLED = ("cpu", "memory", METRIC_RESOURCE)


@dataclass(frozen=True)
class Meter:
    """Every tuple that it gives is in the order of `resources`."""

    resources: tuple[str, ...]
    source: str | None = None  # of samples

    @classmethod
    def of(cls, args: Utilization) -> "Meter":
        source = args.metrics_utilization.sampled if isinstance(args, LowNodeUtilization) else None
        return cls(tuple(sorted(args.thresholds)), source)

    def sample(self, cluster: Cluster, node: str) -> Sample | None:
        return cluster.samples.get(f"{node} {self.source}")

    def capacity(self, node: Node) -> Amounts:
        return tuple([100 if name == METRIC_RESOURCE else node.allocatable.get(name, 0) for name in self.resources])

    def percents(self, node: Node, used: Amounts) -> Percents:
        return tuple(map(percent, used, self.capacity(node)))

    def node(self, cluster: Cluster, name: str) -> Amounts | None:
        """None if a sample is missing. Terminating pods are as good as gone."""
        usage = cluster.usage(name)
        totals = [usage.pods if each == "pods" else usage.requests.get(each, 0) for each in self.resources]
        if uids := cluster.terminating.keys() & cluster.on_node.groups.get(name, {}).keys():
            going = (pod for uid in uids if not (pod := cluster.pods[uid]).finished)
            totals = list(add(tuple(totals), map(self._requests, going), -1))
        if self.source is None:
            return tuple(totals)
        if (sample := self.sample(cluster, name)) is None:
            return None
        return tuple(sample.used.get(each, total) for each, total in zip(self.resources, totals, strict=True))

    def pod(self, cluster: Cluster, pod: Pod) -> Amounts | None:
        """What it takes from the node that it is on. None if its sample is missing."""
        requests = self._requests(pod)
        if self.source is None:
            return requests
        if (sample := self.sample(cluster, pod.node)) is None:
            return None
        if self.source != KUBERNETES_METRICS:  # a query gives only the node's total, so each pod gets an even part
            return (-(-sample.used.get(METRIC_RESOURCE, 0) // max(1, cluster.usage(pod.node).pods)),)
        if pod.uid not in sample.pods:
            return None
        used = dict(zip(_SAMPLED, sample.pods[pod.uid], strict=False))
        return tuple(used.get(name, amount) for name, amount in zip(self.resources, requests, strict=True))

    def _requests(self, pod: Pod) -> Amounts:
        return _amounts(self.resources, pod.resized or pod.template.demand)

    def replacement(self, cluster: Cluster, pod: Pod) -> Amounts:
        """What a pod that is booked, or about to leave, is taken to use."""
        original = cluster.pods.get(pod.replaces or pod.uid) if self.source else None
        return (original and self.pod(cluster, original)) or _amounts(self.resources, replacement_demand(cluster, pod))


@lru_cache(maxsize=16384)
def _amounts(resources: tuple[str, ...], demand: Demand) -> Amounts:
    requests = dict(demand.requests, pods=1)
    return tuple([requests.get(name, 0) for name in resources])


def percent(used: float, capacity: float) -> float:
    return 100 * used / capacity if capacity else 0


def add(total: Amounts, parts: Iterable[Amounts], sign: int = 1) -> Amounts:
    """A `sign` of -1 subtracts the parts, and 0 leaves them out."""
    for part in parts if sign else ():
        total = tuple(map(operator.add if sign > 0 else operator.sub, total, part))
    return total
