"""The `unseat:` block."""

import re
from typing import Annotated, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from unseat.base.selectors import EVERYTHING
from unseat.policy.fields import Between, Count, Duration, Money, Parsed, Positive, Remarks, Section, SelectorString
from unseat.policy.windows import Window

ScoringType = Literal["LeastAllocated", "MostAllocated"]
Scoring = ScoringType | dict[str, ScoringType] | None  # for every scheduler, by schedulerName, or not stated


class Share(Struct, frozen=True):
    amount: int
    percent: bool

    def __str__(self) -> str:
        return f"{self.amount}{'%' * self.percent}"

    def of(self, replicas: int) -> int:
        return max(1, replicas * self.amount // 100 if self.percent else self.amount)

    def exceeded(self, count: int, total: int, always_allowed: int) -> bool:
        """A percentage of a small total is next to nothing, so a percentage allows at least `always_allowed`."""
        return count > (max(always_allowed, total * self.amount / 100) if self.percent else self.amount)


def _share(text: str) -> Share:
    parts = re.fullmatch(r"([0-9]+) ?(%?)", text)
    if not parts or int(parts[1]) < 1 or (parts[2] and int(parts[1]) > 100):
        raise ValueError(f"{text!r} is neither a number from 1 nor a percentage from 1% to 100%")
    return Share(int(parts[1]), bool(parts[2]))


NumberOrPercent = Annotated[Share, Parsed(_share, "a number or a percentage")]


def _percent(text: str) -> int:
    parts = re.fullmatch(r"([0-9]{1,2}) ?%?", text)
    if not parts:
        raise ValueError(f"{text!r} is not a whole percentage from 0% to 99%")
    return int(parts[1])


class Brakes(Section, frozen=True):  # type: ignore[misc]  # frozen, so that it can be a default that the hash omits
    """How much trouble stops evictions."""

    not_ready_nodes: NumberOrPercent = Share(20, True)
    cordoned_nodes: NumberOrPercent = Share(10, True)
    tainted_nodes: NumberOrPercent = Share(25, True)
    timeouts: Positive = 5

    def too_many_not_ready(self, count: int, nodes: int) -> bool:
        return self.not_ready_nodes.exceeded(count, nodes, always_allowed=1)

    def too_many_cordoned(self, count: int, nodes: int) -> bool:
        return self.cordoned_nodes.exceeded(count, nodes, always_allowed=3)

    def too_many_tainted(self, count: int, nodes: int) -> bool:
        return self.tainted_nodes.exceeded(count, nodes, always_allowed=1)


class Rates(Section, frozen=True):  # type: ignore[misc]
    """For estimating the price of a node that has none. The defaults are OpenCost's."""

    currency: str = "USD"
    per_core_hour: Money = 0.031611
    per_gib_hour: Money = field(default=0.004237, name="perGiBHour")
    per_gpu_hour: Money = field(default=0.95, name="perGPUHour")

    def errors(self) -> Remarks:
        if not self.currency.strip():
            yield "currency", "is empty; name one, such as USD"

    def warnings(self) -> Remarks:
        usual = Rates()
        if (
            self.currency.strip().upper() not in (usual.currency, "$", "")
            and replace(self, currency=usual.currency) == usual
        ):
            yield "currency", "converts nothing, and the default rates are in USD; state perCoreHour and perGiBHour too"


class Pool(Section):
    """What is known of the nodes that it selects."""

    node_selector: SelectorString = EVERYTHING
    min_nodes: Count | None = None
    price_per_hour: Money | None = None

    def errors(self) -> Remarks:
        if self.min_nodes is None and self.price_per_hour is None:
            yield "", "says nothing about its nodes; give minNodes, pricePerHour or both"


class Reserve(Section, frozen=True):  # type: ignore[misc]
    """The loss that the nodes in use must be able to make up for."""

    nodes: Count = 0
    zones: Annotated[int, Between(0, 1)] = 0

    @property
    def is_set(self) -> bool:
        return bool(self.nodes or self.zones)


class ProfileSettings(Section):
    windows: list[Window] = []  # they narrow those of the whole policy


class Settings(Section):
    settle: Duration = 10.0
    balance_settle: Duration = 120.0
    transient_taint_settle: Duration = 300.0
    evictions_per_second: Annotated[float, Between(0, 1e6)] = 5
    burst: Positive = 10
    max_in_flight: Positive | None = None
    max_unavailable_per_workload: NumberOrPercent = Share(25, True)
    move_timeout: Duration = 600
    scheduler_scoring: Scoring = None
    hold_nodes: bool = False
    steering: bool = False
    unsteered_namespaces: list[str] = []  # those that the webhook skips, besides kube-system
    surge: bool = False
    surge_overlap: Duration = 0.0  # the least time for which a surged pod and its replacement are both ready
    surge_on_eviction: bool = False
    # These two are None unless the file states them, since `validate` points out the defaults.
    stated_last_pod: Literal["evict", "spare"] | None = field(default=None, name="lastPod")
    stated_run_once_pods: Literal["evict", "wait"] | None = field(default=None, name="runOncePods")
    packing_headroom: Annotated[int, Parsed(_percent, "a percentage")] = 0
    windows: list[Window] = []
    profiles: dict[str, ProfileSettings] = {}  # by name
    cordon_overrides_team_windows: bool = False
    paused: bool = False
    brakes: Brakes = Brakes()
    prices: Rates = Rates()
    pools: list[Pool] = []
    reserve: Reserve = Reserve()
    move_cooldown: Duration = 900.0
    scale_in_hints: bool = False

    @property
    def last_pod(self) -> Literal["evict", "spare"]:
        """For a workload's only ready pod, if it does not surge."""
        return self.stated_last_pod or "spare"

    @property
    def run_once_pods(self) -> Literal["evict", "wait"]:
        """For a pod that runs to completion, and is on a node that it should leave."""
        return self.stated_run_once_pods or "wait"

    def most_in_flight(self, nodes: int) -> int:
        """`maxInFlight`, which by default is a tenth of the nodes, from 5 to 100."""
        return self.max_in_flight or min(max(nodes // 10, 5), 100)

    def steers(self, namespace: str) -> bool:
        return self.steering and namespace != "kube-system" and namespace not in self.unsteered_namespaces

    def errors(self) -> Remarks:
        if not self.evictions_per_second:
            yield "evictionsPerSecond", "must be above 0; to stop evictions, set paused: true"
        if self.surge_on_eviction and not self.surge:
            yield "surgeOnEviction", "needs surge: true, since it delays an eviction only for a surge"
        if not self.move_timeout:
            yield "moveTimeout", "must be above 0, or every move would count as futile"
        elif self.surge_overlap >= self.move_timeout:
            yield "surgeOverlap", "must be shorter than moveTimeout, in which a move has to end"
