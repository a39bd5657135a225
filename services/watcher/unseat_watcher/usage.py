"""Real usage, from the sources that the policy's strategies ask for."""

import time
from collections.abc import Callable, Container, Iterable, Sequence
from contextlib import aclosing

import anyio
from anyio.lowlevel import checkpoint
from prometheus_client import Counter

from unseat.base.errors import Unavailable
from unseat.decode import Malformed
from unseat.decode.usage import METRICS_KINDS, Readings, prometheus_samples
from unseat.kube.api import Api
from unseat.model import KUBERNETES_METRICS, SAMPLE_SECONDS, AnyObject, Node, Pod, Sample
from unseat.policy.document import Document
from unseat.policy.plugins import LowNodeUtilization
from unseat.policy.rules import Policy
from unseat_watcher import listing, prometheus
from unseat_watcher.polling import Polling, first_of

POLL_SECONDS = 15  # metrics-server's own resolution
_SLOWEST_POLL = _KEEP_ALIVE = SAMPLE_SECONDS / 4
_MATERIAL = 0.01  # of the node's allocatable
_FAILURES = Counter("unseat_usage_failures", "Polls of real usage that failed, or gave no usable sample", ["source"])


def sources(policy: Policy | None) -> list[str]:
    """As in `Sample.source`."""
    found = []
    for rule in policy.rules if policy else ():
        if isinstance(rule.args, LowNodeUtilization):
            wish = rule.args.metrics_utilization
            if wish.source == KUBERNETES_METRICS or wish.metrics_server:
                found.append(KUBERNETES_METRICS)
            elif wish.source == "Prometheus" and wish.prometheus:
                found.append(wish.prometheus.query)
    return list(dict.fromkeys(found))


async def poll_once(
    api: Api, policy: Policy, objects: Sequence[AnyObject], warn: Callable[[str], None]
) -> list[Sample]:
    """A source that fails gives a warning, and no samples."""
    samples = []
    for source in sources(policy):
        try:
            samples += await _poll(api, policy.document, source, objects, warn)
        except Unavailable as error:
            warn(f"no usage from {_provider(source)}: {error}")
    return samples


def _provider(source: str) -> str:
    return source if source == KUBERNETES_METRICS else "Prometheus"


async def _poll(
    api: Api, document: Document, source: str, objects: Sequence[AnyObject], warn: Callable[[str], None]
) -> list[Sample]:
    problems: list[str] = []
    provider = next((each for each in document.metrics_providers if each.source == _provider(source)), None)
    if source == KUBERNETES_METRICS and (provider or document.metrics_collector.enabled):
        samples = await _from_metrics_api(api, objects, problems.append)
    elif provider and provider.prometheus:
        try:
            samples = prometheus_samples(
                source, await prometheus.ask(api, provider.prometheus, source), problems.append
            )
        except ValueError as error:
            raise Unavailable(f"the answer to {source!r} is of no use: {error}") from error
    else:
        raise Unavailable("the policy does not list it under metricsProviders")

    nodes, latest, usable = {item.name for item in objects if type(item) is Node}, time.time() + _KEEP_ALIVE, []
    for sample in samples:
        if sample.name not in nodes:
            problems.append(_no_such_node(sample.name, nodes))
        elif sample.time > latest:  # it would pass for fresh long after the source has stopped
            problems.append(f"the sample for {sample.name!r} is dated in the future")
        else:
            usable.append(sample)
    if problems:
        warn(f"ignored a sample from {_provider(source)}: {first_of(problems)}")
    elif not samples:
        warn(f"{_provider(source)} has no samples for any node")
    return usable


def _no_such_node(name: str, nodes: Container[str]) -> str:
    """node-exporter's `instance` usually has a port, and often an address in place of the name."""
    host, _, port = name.rpartition(":")
    if not (host and port.isdigit()):
        return f"there is no node {name!r}"
    advice = "drop the port" if host in nodes else "put the node's name there"
    return f"there is no node {name!r}; `instance` must be a node's name, so {advice} with label_replace()"


async def _from_metrics_api(api: Api, objects: Sequence[AnyObject], warn: Callable[[str], None]) -> list[Sample]:
    readings = Readings()
    for kind, resource in METRICS_KINDS.items():
        path = f"/apis/metrics.k8s.io/v1beta1/{resource}"
        async with aclosing(listing.parts(api, path, f"{resource}.metrics.k8s.io")) as parts:
            async for part in parts:
                for raw in part.items or ():
                    try:
                        readings.add(kind, raw)
                    except Malformed as error:
                        warn(str(error))
    for start in range(0, len(objects), 2000):
        readings.match(item for item in objects[start : start + 2000] if isinstance(item, Pod))
        await checkpoint()
    return readings.samples()


def is_news(old: Sample, new: Sample, node: Node) -> bool:
    """Usage never stands still, and each event has every planner judge the node again."""
    if new.time - old.time >= _KEEP_ALIVE or old.pods.keys() != new.pods.keys():
        return True
    if new.source != KUBERNETES_METRICS:
        return old.used != new.used
    for index, resource in enumerate(("cpu", "memory")):
        changes = (abs(used[index] - old.pods[uid][index]) for uid, used in new.pods.items())
        most = max(abs(new.used[resource] - old.used[resource]), *changes, 0)
        if most and most >= _MATERIAL * node.allocatable.get(resource, 0):
            return True
    return False


class Poller(Polling):
    """Keeps the mirror's samples up to date. Those of a failing source stay, and readers see them grow stale."""

    def _pause(self, took: float) -> float:
        """The pods of a large cluster take seconds to read, which must not become most of the watcher's work."""
        return min(max(POLL_SECONDS, 10 * took), _SLOWEST_POLL)

    async def poll(self) -> None:
        policy = self._policy()
        wanted = sources(policy)
        self._drop(sample for sample in self._samples() if sample.source not in wanted)
        async with anyio.create_task_group() as tasks:
            for source in wanted:
                assert policy
                tasks.start_soon(self._refresh, policy.document, source)

    async def _refresh(self, document: Document, source: str) -> None:
        warnings: list[str] = []
        failures = _FAILURES.labels(_provider(source))
        try:
            samples = await _poll(self._api, document, source, self._mirror.objects(), warnings.append)
        except Unavailable as error:
            failures.inc()
            warnings.append(f"no usage from {_provider(source)}: {error}")
        else:
            self._take(source, samples)
            if not samples and self._mirror.tables["Node"]:  # an answer that is of no use stops balancing just the same
                failures.inc()
        self._log_once(source, warnings)

    def _take(self, source: str, samples: list[Sample]) -> None:
        old = {sample.name: sample for sample in self._samples() if sample.source == source}
        for sample in samples:
            before, node = old.pop(sample.name, None), self._mirror.tables["Node"].get(sample.name)
            if isinstance(node, Node) and (not before or is_news(before, sample, node)):
                self._mirror.put("Sample", sample)
        self._drop(old.values())

    def _samples(self) -> list[Sample]:
        return [item for item in self._mirror.tables["Sample"].values() if isinstance(item, Sample)]

    def _drop(self, samples: Iterable[Sample]) -> None:
        self._mirror.remove("Sample", *(sample.key for sample in samples))
