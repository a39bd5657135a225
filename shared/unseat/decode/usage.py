"""From metrics.k8s.io's objects and Prometheus' answers to samples and prices."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from decimal import Decimal, InvalidOperation

import msgspec

from unseat.base.units import parse_price
from unseat.decode import read
from unseat.decode.common import Meta, Quantities, Wire, amounts, seconds
from unseat.model import KUBERNETES_METRICS, METRIC_RESOURCE, NodePrice, Pod, Sample

METRICS_KINDS = {"NodeMetrics": "nodes", "PodMetrics": "pods"}  # with their resources
PRICE_METRIC = "node_total_hourly_cost"
_PRICE_DIGITS = 6  # it is a sum of floats, whose last digits vary


class _Container(Wire, frozen=True):
    usage: Quantities = None


class _Metrics(Wire, frozen=True):
    metadata: Meta
    timestamp: datetime
    usage: Quantities = None
    containers: list[_Container] | None = None


class _Reading(msgspec.Struct, frozen=True, gc=False):
    time: float
    cpu: int
    memory: int


def _reading(raw: _Metrics) -> tuple[str, str, _Reading]:
    cpu = memory = 0
    for usage in (raw.usage,) if raw.containers is None else (each.usage for each in raw.containers):
        used = amounts(usage)
        if min(used.get("cpu", -1), used.get("memory", -1)) < 0:
            raise ValueError("usage must give cpu and memory, and neither may be negative")
        cpu, memory = cpu + used["cpu"], memory + used["memory"]
    _, name, namespace = raw.metadata.identity("Metrics")
    return namespace, name, _Reading(seconds(raw.timestamp) or 0, cpu, memory)


class Readings:
    """NodeMetrics and PodMetrics name their subjects, and samples know pods by UID."""

    def __init__(self) -> None:
        self._nodes: dict[str, _Reading] = {}
        self._pods: dict[str, dict[str, _Reading]] = defaultdict(dict)
        self._on_node: dict[str, dict[str, tuple[int, int]]] = defaultdict(dict)

    def add(self, kind: str, source: object) -> None:
        """Raises Malformed."""
        namespace, name, reading = read(kind, source, _Metrics, _reading)
        (self._nodes if kind == "NodeMetrics" else self._pods[namespace])[name] = reading

    def match(self, pods: Iterable[Pod]) -> None:
        for pod in pods:
            reading = self._pods[pod.namespace].get(pod.name)
            # A reading from before the pod is of an earlier one with its name, as in a StatefulSet.
            if reading and reading.time >= pod.created and not pod.finished:
                self._on_node[pod.node][pod.uid] = (reading.cpu, reading.memory)

    def samples(self) -> list[Sample]:
        return [
            _sample(name, KUBERNETES_METRICS, each.time, {"cpu": each.cpu, "memory": each.memory}, self._on_node[name])
            for name, each in self._nodes.items()
        ]


def _sample(node: str, source: str, time: float, used: dict[str, int], pods: dict[str, tuple[int, int]]) -> Sample:
    return Sample(f"/Sample/{node}", node, source=source, time=time, used=used, pods=pods)


class _Series(msgspec.Struct):
    metric: dict[str, str] = {}
    value: tuple[float, str] = (0, "a histogram")


class _Result(msgspec.Struct, rename="camel"):
    result_type: str
    result: msgspec.Raw


class _Answer(msgspec.Struct):
    data: _Result


def _vector(answer: bytes) -> list[_Series]:
    data = msgspec.json.decode(answer, type=_Answer).data
    if data.result_type != "vector":
        raise ValueError(f"the query must give an instant vector, not a {data.result_type!r}")
    return msgspec.json.decode(data.result, type=list[_Series])


def prometheus_prices(answer: bytes, warn: Callable[[str], None]) -> list[NodePrice]:
    """Raises ValueError unless the answer is an instant vector."""
    reported: dict[str, set[float]] = defaultdict(set)  # each replica of OpenCost has a series
    for series in _vector(answer):
        # Without honor_labels, a scrape's own label `node` pushes OpenCost's aside.
        node = series.metric.get("exported_node") or series.metric.get("node")
        if not node:
            warn("ignored a series without the label `node`")
        elif price := parse_price(series.value[1]):  # a node whose price is missing must not pass for a free one
            reported[node].add(round(price, _PRICE_DIGITS))
        else:
            warn(f"ignored {series.value[1]} for {node!r}, since a price must be a number above 0")
    for node in (node for node, prices in reported.items() if len(prices) > 1):
        warn(f"{node!r} has series with different prices, of which the highest counts")
    return [NodePrice(f"/NodePrice/{node}", node, per_hour=max(prices)) for node, prices in reported.items()]


def prometheus_samples(query: str, answer: bytes, warn: Callable[[str], None]) -> list[Sample]:
    """Raises ValueError unless the answer is an instant vector."""
    vector = _vector(answer)
    mentions = Counter(series.metric.get("instance") for series in vector)
    samples = []
    for series in vector:
        node, (time, value) = series.metric.get("instance"), series.value
        if not node:
            warn("a series has no label `instance`, which must be the node's name")
        elif mentions[node] > 1:
            warn(f"{node!r} has {mentions[node]} series; aggregate them `by (instance)`")
        elif (percent := _percent(value)) is None:
            warn(f"the value for {node!r} is not between 0 and 1")
        else:
            samples.append(_sample(node, query, time, {METRIC_RESOURCE: percent}, {}))
    return samples


def _percent(share: str) -> int | None:
    """In decimal, since 0.29 * 100 is under 29 in binary."""
    try:
        return int(Decimal(share) * 100) if 0 <= Decimal(share) <= 1 else None
    except InvalidOperation:
        return None
