"""The evictor's Prometheus metrics. Those named `descheduler_` are kubernetes-sigs/descheduler's, with its labels."""

import time
from collections import OrderedDict
from collections.abc import Iterator

from prometheus_client import REGISTRY, Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, UnknownMetricFamily
from prometheus_client.registry import Collector

from unseat.messages import Decision, EvictorStatus
from unseat.reasons import API_REFUSALS, BRAKES, Reason
from unseat.text import plain

MOST_SERIES = 2000
_STATUS_SECONDS = 15
_LIMITS = {"Total": "a descheduling cycle", "PerNode": "node", "PerNamespace": "namespace"}


class _BoundedCounter(Collector):
    """A counter whose labels name nodes or workloads, which come and go.

    Beyond MOST_SERIES the oldest are dropped. `without_total` also exports it without that suffix, as upstream does.
    """

    def __init__(self, name: str, purpose: str, labels: tuple[str, ...], without_total: bool = False) -> None:
        self._name, self._purpose, self._labels, self._without_total = name, purpose, labels, without_total
        self._counts: OrderedDict[tuple[str, ...], int] = OrderedDict()
        REGISTRY.register(self)

    def add(self, *values: str) -> None:
        key = tuple(map(plain, values))
        self._counts[key] = self._counts.pop(key, 0) + 1
        if len(self._counts) > MOST_SERIES:
            self._counts.popitem(last=False)

    def collect(self) -> Iterator[Metric]:
        for kind in (CounterMetricFamily, UnknownMetricFamily)[
            : 1 + self._without_total
        ]:  # only a counter gets `_total`
            family = kind(self._name, self._purpose, labels=self._labels)
            for key, count in self._counts.items():
                family.add_metric(key, count)
            yield family


class _Status(Collector):
    """Gauges from the latest status. They lapse, so that a former leader does not go on reporting them."""

    def __init__(self) -> None:
        self.latest: EvictorStatus | None = None
        REGISTRY.register(self)

    def collect(self) -> Iterator[Metric]:
        status = self.latest if self.latest and time.time() - self.latest.time < _STATUS_SECONDS else None
        moves = status.moves if status else 0
        yield GaugeMetricFamily("unseat_open_moves", "Moves whose replacement is not ready yet", moves)
        brakes = GaugeMetricFamily("unseat_brake", "1 while a brake is on", labels=["brake"])
        for name in BRAKES:
            brakes.add_metric([name.removeprefix("brake-")], status is not None and name in status.brakes)
        yield brakes
        if status is None:
            return
        yield GaugeMetricFamily("unseat_lag_seconds", "From the watcher's seeing an event to our reading", status.lag)
        yield GaugeMetricFamily("unseat_planners", "Planners that are heard", len(status.planners))
        yield GaugeMetricFamily("unseat_held_nodes", "Nodes that bear our hold taint", len(status.held))
        yield GaugeMetricFamily("unseat_paused", "1 while evictions are paused", status.paused)
        yield GaugeMetricFamily("unseat_steering_failed", "1 while steering does not work", status.steering_failed)
        yield GaugeMetricFamily(
            "unseat_oldest_gate_seconds", "The age of our oldest scheduling gate", status.oldest_gate
        )
        waiting = GaugeMetricFamily("unseat_waiting_intents", "Pods that wait to be evicted", labels=["reason"])
        for reason, pods in status.waiting.items():
            waiting.add_metric([plain(reason)], pods)
        yield waiting


_EVICTED = _BoundedCounter(
    "descheduler_pods_evicted",
    "Evictions and failures to evict",
    ("result", "strategy", "profile", "namespace", "node"),
    without_total=True,
)
_OUTCOMES = _BoundedCounter("unseat_outcomes", "Finished moves", ("namespace", "workload", "outcome"))
_DECISIONS = _BoundedCounter(
    "unseat_decisions",
    "Changed verdicts, evictions and outcomes",
    ("verdict", "reason", "profile", "strategy", "dry_run"),
)
_LANDINGS = Counter(
    "unseat_landings", "Finished moves, by whether the replacement went to the likeliest node", ["predicted"]
)
_REACTION = Histogram(
    "unseat_reaction_seconds",
    "From what caused an eviction to the eviction, with any settling and waiting",
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 11, 15, 30, 60, 130, 310, 900, 3600),
)
_STEERED = Counter("unseat_steered_landings", "Finished steered moves, by whether they landed on target", ["on_target"])
for _value in ("true", "false"):  # rate() would miss the first count of a new series
    _STEERED.labels(_value)
WEBHOOK_SECONDS = Histogram(
    "unseat_webhook_seconds",
    "The time in which the steering webhook answers",
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 1),
)
_STATUS = _Status()


def count(decision: Decision) -> None:
    """Adds a decision to the counters and histograms."""
    namespace, dry_run = decision.pod.partition("/")[0], str(decision.dry_run).lower()
    _DECISIONS.add(decision.verdict, decision.reason, decision.profile, decision.strategy, dry_run)
    if decision.dry_run:
        return
    if result := _result(decision):
        _EVICTED.add(result, decision.strategy, decision.profile, namespace, decision.node)
    if decision.verdict == "evict" and decision.trigger:
        _REACTION.observe(max(0, decision.time - decision.trigger.time))  # the clocks are two machines'
    if decision.verdict in ("moved", "futile"):
        _OUTCOMES.add(namespace, decision.workload, decision.verdict)
        if decision.target and decision.landed:
            (_STEERED if decision.steered else _LANDINGS).labels(str(decision.target == decision.landed).lower()).inc()


def _result(decision: Decision) -> str | None:
    """Upstream's `result` label, or None for a decision that upstream would not count."""
    if decision.verdict not in ("evict", "wait"):
        return None
    if decision.reason == Reason.BACKGROUND:
        return "background"
    if decision.verdict == "evict":
        return "success"
    if decision.reason == Reason.LIMIT:
        per = next((per for name, per in _LIMITS.items() if f"maxNoOfPodsToEvict{name}" in decision.detail), "node")
        return f"maximum number of evicted pods per {per} reached"
    return "error" if decision.reason in (*API_REFUSALS, Reason.API_ERROR) else None


def observe(status: EvictorStatus) -> None:
    _STATUS.latest = status
