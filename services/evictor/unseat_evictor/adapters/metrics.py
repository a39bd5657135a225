"""The evictor's Prometheus metrics. Those named `descheduler_` are kubernetes-sigs/descheduler's, with its labels."""

import time
from collections import OrderedDict
from collections.abc import Iterator, Sequence
from itertools import product

from prometheus_client import REGISTRY, Counter, Histogram, Metric
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, UnknownMetricFamily
from prometheus_client.registry import Collector

from unseat.base.text import plain
from unseat.policy.plugins import BALANCE, DESCHEDULE
from unseat.protocol.messages import Decision
from unseat.protocol.reasons import Kind, Reason, kind_of
from unseat.protocol.status import ClusterCost, EvictorStatus, Savings

MOST_SERIES = 2000
_STATUS_SECONDS = 15
_BOOLEANS = ("true", "false")
_LIMIT_SCOPES = {"maxNoOfPodsToEvictTotal": "a descheduling cycle", "maxNoOfPodsToEvictPerNamespace": "namespace"}


def _counter_from_zero(name: str, purpose: str, **labels: Sequence[str]) -> Counter:
    """A counter whose series all exist from the start, since rate() misses the counts that a series appears with."""
    counter = Counter(name, purpose, list(labels))
    for values in product(*labels.values()):
        counter.labels(*values)
    return counter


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
        # Only a counter gets `_total`.
        for kind in (CounterMetricFamily, UnknownMetricFamily) if self._without_total else (CounterMetricFamily,):
            family = kind(self._name, self._purpose, labels=self._labels)
            for key, count in self._counts.items():
                family.add_metric(key, count)
            yield family


class _Status(Collector):
    """Gauges from the latest status. They lapse, so that a former leader does not go on reporting them."""

    def __init__(self) -> None:
        self.latest: EvictorStatus | None = None
        self.heartbeat_at = time.monotonic()
        REGISTRY.register(self)

    def current(self) -> EvictorStatus | None:
        return self.latest if self.latest and time.time() - self.latest.time < _STATUS_SECONDS else None

    def collect(self) -> Iterator[Metric]:
        status = self.current()
        moves = status.moves if status else 0
        yield GaugeMetricFamily("unseat_open_moves", "Moves whose replacement is not ready yet", moves)
        brakes = GaugeMetricFamily("unseat_brake", "1 while a brake is on", labels=["brake"])
        for name in (reason for reason in Reason if reason.kind is Kind.BRAKE):
            brakes.add_metric([name.removeprefix("brake-")], status is not None and name in status.brakes)
        yield brakes
        if status is None:
            return
        yield GaugeMetricFamily("unseat_lag_seconds", "From the watcher's seeing an event to our reading", status.lag)
        yield GaugeMetricFamily(
            "unseat_watcher_heartbeat_age_seconds",
            "Since the last heartbeat of a watcher that is in touch with the API server",
            time.monotonic() - self.heartbeat_at,
        )
        yield GaugeMetricFamily("unseat_planners", "Planners that are heard", len(status.planners))
        yield GaugeMetricFamily("unseat_held_nodes", "Nodes that bear our hold taint", len(status.held))
        yield GaugeMetricFamily("unseat_paused", "1 while evictions are paused", status.paused)
        yield GaugeMetricFamily("unseat_steering_failed", "1 while steering does not work", status.steering_failed)
        yield GaugeMetricFamily(
            "unseat_oldest_gate_seconds", "The age of our oldest scheduling gate", status.oldest_gate
        )
        yield GaugeMetricFamily(
            "unseat_released_pods", "Pods that a surge took from their ReplicaSets", status.released
        )
        yield GaugeMetricFamily(
            "unseat_oldest_release_seconds", "How long the first of those has been released", status.oldest_release
        )
        if status.hints:
            yield GaugeMetricFamily("unseat_next_nodes", "Nodes that would be emptied next", status.next_node_count)
            yield GaugeMetricFamily("unseat_hinted_pods", "Pods that have a scale-in hint", status.hints.pods)
            yield GaugeMetricFamily("unseat_waiting_hints", "Hints that wait to be written", status.hints.waiting)
        waiting = GaugeMetricFamily("unseat_waiting_intents", "Pods that wait to be evicted", labels=["reason"])
        for reason, pods in status.waiting.items():
            waiting.add_metric([plain(reason)], pods)
        yield waiting
        yield from _money(status)


def _money(status: EvictorStatus) -> Iterator[Metric]:
    cost, savings = status.cost, status.savings
    yield _hourly("unseat_cluster_cost_per_hour", "What all nodes cost", cost)
    yield _hourly("unseat_saving_per_hour", "What the freed nodes had cost", savings)
    freed = GaugeMetricFamily("unseat_freed_nodes", "Emptied nodes that were removed, while their pools stay smaller")
    emptied = GaugeMetricFamily("unseat_emptied_nodes", "Nodes emptied in the last 30 days", labels=["state"])
    if savings:
        freed.add_metric([], savings.freed)
        for state in ("waiting", "removed", "reused"):
            emptied.add_metric([state], getattr(savings, state))
    minimums = GaugeMetricFamily("unseat_learned_minimum_nodes", "A pool's learned minimum", labels=["pool"])
    for pool, size in status.learned_minimums.items():
        minimums.add_metric([pool], size)
    yield from (freed, emptied, minimums)


def _hourly(name: str, purpose: str, amount: ClusterCost | Savings | None) -> Metric:
    gauge = GaugeMetricFamily(name, purpose, labels=["currency", "estimated"])
    if amount:
        gauge.add_metric([amount.currency, str(amount.estimated).lower()], amount.per_hour)
    return gauge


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
_EVICTIONS = _counter_from_zero(
    "unseat_evictions",
    "Evictions, and those that a dry run would make",
    strategy=[each.__name__ for each in DESCHEDULE + BALANCE],
    dry_run=_BOOLEANS,
)
_MOVES = _counter_from_zero("unseat_moves", "Finished moves", outcome=("moved", "futile"))
_SURGES = _counter_from_zero("unseat_surges", "Finished surges", outcome=("moved", "futile", "undone"))
_LANDINGS = _counter_from_zero(
    "unseat_landings", "Finished moves, by whether the replacement went to the likeliest node", predicted=_BOOLEANS
)
_REACTION = Histogram(
    "unseat_reaction_seconds",
    "From what caused an eviction to the eviction, with any settling and waiting",
    buckets=(0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 11, 15, 30, 60, 130, 310, 900, 3600),
)
_STEERED = _counter_from_zero(
    "unseat_steered_landings", "Finished steered moves, by whether they landed on target", on_target=_BOOLEANS
)
# Each replica counts only the time for which it leads, so that a sum over them counts nothing twice.
_SAVED = _counter_from_zero("unseat_saved", "Money saved, in the policy's currency", estimated=_BOOLEANS)
_SCALED_IN = Counter("unseat_scaled_in_pods", "Pods that scale-ins took from the nodes that would be emptied next")
WEBHOOK_SECONDS = Histogram(
    "unseat_webhook_seconds",
    "The time in which the steering webhook answers",
    buckets=(0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 1),
)
EVICTION_ANSWERS = _counter_from_zero(
    "unseat_eviction_requests", "Other tools' evictions that the webhook has answered", answer=("admitted", "denied")
)
_DELAYS = Histogram(
    "unseat_eviction_delay_seconds",
    "For how long another tool's eviction was delayed, by whether a surge ended the delay",
    ["surged"],
    buckets=(1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800),
)
_STATUS = _Status()


def count(decision: Decision) -> None:
    """Adds a decision to the counters and histograms."""
    namespace, dry_run = decision.namespace, str(decision.dry_run).lower()
    _DECISIONS.add(decision.verdict, decision.reason, decision.profile, decision.strategy, dry_run)
    if decision.verdict == "evict":
        _EVICTIONS.labels(plain(decision.strategy), dry_run).inc()
    if decision.dry_run:
        return
    if result := _result(decision):
        _EVICTED.add(result, decision.strategy, decision.profile, namespace, decision.node)
    if decision.verdict == "evict" and decision.trigger:
        _REACTION.observe(max(0, decision.time - decision.trigger.time))  # the clocks are two machines'
    if decision.delayed is not None:
        _DELAYS.labels(str(decision.surged).lower()).observe(decision.delayed)
    if decision.reason == Reason.SURGE_UNDONE:
        _SURGES.labels("undone").inc()
    elif decision.verdict in ("moved", "futile"):
        if decision.surged:
            _SURGES.labels(decision.verdict).inc()
        _MOVES.labels(decision.verdict).inc()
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
        return f"maximum number of evicted pods per {_LIMIT_SCOPES.get(decision.limit or '', 'node')} reached"
    return "error" if kind_of(decision.reason) is Kind.API_REFUSAL or decision.reason == Reason.API_ERROR else None


def note_heartbeat() -> None:
    _STATUS.heartbeat_at = time.monotonic()


def observe(status: EvictorStatus) -> None:
    if (before := _STATUS.current()) is None:  # a standby was not listening for heartbeats
        note_heartbeat()
    elif before.savings and not before.halted:
        hours = max(0, status.time - before.time) / 3600
        _SAVED.labels(str(before.savings.estimated).lower()).inc(before.savings.per_hour * hours)
    if status.hints:  # its count begins at 0 with each term
        counted = _STATUS.latest.hints.scaled_in if _STATUS.latest and _STATUS.latest.hints else 0
        _SCALED_IN.inc(max(0, status.hints.scaled_in - counted))
    _STATUS.latest = status
