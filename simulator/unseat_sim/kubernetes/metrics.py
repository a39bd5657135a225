"""Goes on sampling real usage, if the snapshot has samples. A pod uses what it did, and so does its replacement."""

import math

from unseat.model import KUBERNETES_METRICS, METRIC_RESOURCE, Pod, Sample
from unseat_sim.kubernetes.store import Store

_INTERVAL = 60
Amounts = dict[str, float]


class Metrics:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._of_pod: dict[str, dict[str, Amounts]] = {}  # by source, then by UID
        self._overhead: dict[str, dict[str, Amounts]] = {}  # what no pod accounts for, by node and source
        self.next_sample = store.now if store.cluster.samples else math.inf
        for sample in store.cluster.samples.values():
            shares = self._shares(sample)
            self._of_pod.setdefault(sample.source, {}).update(shares)
            self._overhead.setdefault(sample.name, {})[sample.source] = {
                name: total - sum(each.get(name, 0) for each in shares.values()) for name, total in sample.used.items()
            }

    def _running(self, node: str) -> list[Pod]:
        return [pod for pod in self._store.cluster.on_node[node] if not pod.finished]

    def _shares(self, sample: Sample) -> dict[str, Amounts]:
        pods = self._running(sample.name)
        if sample.source != KUBERNETES_METRICS:  # a query gives only the node's total
            return {pod.uid: {METRIC_RESOURCE: sample.used.get(METRIC_RESOURCE, 0) / len(pods)} for pod in pods}
        used = ((pod.uid, sample.pods[pod.uid]) for pod in pods if pod.uid in sample.pods)
        return {uid: {"cpu": cpu, "memory": memory} for uid, (cpu, memory) in used}

    def copy_pod(self, original: Pod, new: Pod) -> None:
        for usage in self._of_pod.values():
            if original.uid in usage:
                usage[new.uid] = usage[original.uid]

    def copy_node(self, original: str, new: str) -> None:
        self._overhead[new] = self._overhead.get(original, {})

    def reconcile(self) -> None:
        store = self._store
        if store.now < self.next_sample:
            return
        self.next_sample = store.now + _INTERVAL
        for node in store.cluster.nodes:
            for source in self._overhead.get(node, ()):
                store.put(self._sample(node, source))

    def _sample(self, node: str, source: str) -> Sample:
        known = self._of_pod[source]
        shares = {pod.uid: known[pod.uid] for pod in self._running(node) if pod.uid in known}
        overhead = self._overhead[node][source]
        used = {
            name: round(rest + sum(each.get(name, 0) for each in shares.values())) for name, rest in overhead.items()
        }
        pods = {uid: (int(each["cpu"]), int(each["memory"])) for uid, each in shares.items() if "cpu" in each}
        return Sample(node, node, source=source, time=self._store.now, used=used, pods=pods)
