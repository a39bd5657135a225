"""Each plugin's arguments."""

from collections import Counter
from typing import Annotated, Literal

from msgspec import field

from unseat.base.selectors import EVERYTHING
from unseat.model import KUBERNETES_METRICS
from unseat.policy.fields import (
    Between,
    Count,
    Duration,
    Int32,
    LabelSelector,
    Money,
    Names,
    Percent,
    Positive,
    Remarks,
    Section,
    SelectorString,
)

SYSTEM_CRITICAL_PRIORITY = 2_000_000_000


class Args(Section):
    api_version: str = ""
    kind: str = ""


class PriorityThreshold(Section):
    name: str = ""
    value: Annotated[int, Between(-(2**31), SYSTEM_CRITICAL_PRIORITY)] | None = None

    def errors(self) -> Remarks:
        if self.name and self.value is not None:
            yield "", "name and value cannot both be set; keep one"


class StorageClass(Section):
    name: str = ""


class ClaimProtection(Section):
    protected_storage_classes: list[StorageClass] = []


class ProtectionConfig(Section):
    claims: ClaimProtection = field(default_factory=ClaimProtection, name="PodsWithPVC")


class PodProtections(Section):
    default_disabled: list[
        Literal["FailedBarePods", "SystemCriticalPods", "PodsWithLocalStorage", "DaemonSetPods"]
    ] = []
    extra_enabled: list[Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"]] = []
    config: ProtectionConfig = field(default_factory=ProtectionConfig)

    def errors(self) -> Remarks:
        for key, names in (("defaultDisabled", self.default_disabled), ("extraEnabled", self.extra_enabled)):
            for name in Counter(names) - Counter(set(names)):
                yield key, f"{name} is listed twice"
        if "PodsWithPVC" in self.extra_enabled and not all(
            c.name for c in self.config.claims.protected_storage_classes
        ):
            yield "config.PodsWithPVC.protectedStorageClasses", "a storage class needs a name"

    def warnings(self) -> Remarks:
        if self.config.claims.protected_storage_classes and "PodsWithPVC" not in self.extra_enabled:
            yield "config.PodsWithPVC", "has no effect unless extraEnabled lists PodsWithPVC"


class DefaultEvictor(Args):
    node_selector: SelectorString = EVERYTHING
    node_fit: bool = False
    label_selector: LabelSelector = field(default_factory=LabelSelector)
    namespace_label_selector: LabelSelector = field(default_factory=LabelSelector)
    priority_threshold: PriorityThreshold = field(default_factory=PriorityThreshold)
    min_replicas: Count = 0
    min_pod_age: Duration | None = None
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = ""
    pod_protections: PodProtections = field(default_factory=PodProtections)
    evict_failed_bare_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_local_storage_pods: bool = False
    evict_daemon_set_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = field(default=False, name="ignorePodsWithoutPDB")

    def _flipped_by_flags(self) -> set[str]:
        flags = {
            "FailedBarePods": self.evict_failed_bare_pods,
            "SystemCriticalPods": self.evict_system_critical_pods,
            "PodsWithLocalStorage": self.evict_local_storage_pods,
            "DaemonSetPods": self.evict_daemon_set_pods,
            "PodsWithPVC": self.ignore_pvc_pods,
            "PodsWithoutPDB": self.ignore_pods_without_pdb,
        }
        return {name for name, flipped in flags.items() if flipped}

    def protections(self) -> frozenset[str]:
        defaults = frozenset({"FailedBarePods", "SystemCriticalPods", "PodsWithLocalStorage", "DaemonSetPods"})
        listed = {*self.pod_protections.default_disabled, *self.pod_protections.extra_enabled}
        return defaults ^ (listed | self._flipped_by_flags())

    def errors(self) -> Remarks:
        flipped = self._flipped_by_flags()
        if flipped and (self.pod_protections.default_disabled or self.pod_protections.extra_enabled):
            yield (
                "podProtections",
                f"cannot be combined with the older evict* and ignore* flags; list {', '.join(sorted(flipped))} here",
            )

    def warnings(self) -> Remarks:
        if self.min_replicas == 1:
            yield "minReplicas", "1 does nothing; 2 is the least that protects a single replica"
        if self.priority_threshold != PriorityThreshold() and "SystemCriticalPods" not in self.protections():
            yield "priorityThreshold", "has no effect while system-critical pods may be evicted"


class PodFilter(Args):
    namespaces: Names = field(default_factory=Names)
    label_selector: LabelSelector = field(default_factory=LabelSelector)


class ConditionFilter(Section):
    type: str = ""
    status: str = ""
    reason: str = ""
    min_time_since_last_transition_seconds: Count | None = None

    def errors(self) -> Remarks:
        if self == ConditionFilter():
            yield "", "an empty entry matches every condition; give a type, status, reason or time"


# fmt: off
PodState = Literal[
    "Running", "Pending", "Succeeded", "Failed", "Unknown",
    "NodeAffinity", "NodeLost", "Shutdown", "UnexpectedAdmissionError",
    "PodInitializing", "ContainerCreating", "ImagePullBackOff", "CrashLoopBackOff", "CreateContainerConfigError",
    "ErrImagePull", "CreateContainerError", "InvalidImageName",
    "OOMKilled", "Error", "Completed", "DeadlineExceeded", "Evicted", "ContainerCannotRun", "StartError",
]
# fmt: on


class PodLifeTime(PodFilter):
    max_pod_life_time_seconds: Count | None = None
    states: list[PodState] = []
    conditions: list[ConditionFilter] = []
    exit_codes: list[Int32] = []
    owner_kinds: Names = field(default_factory=Names)
    including_init_containers: bool = False
    including_ephemeral_containers: bool = False

    def errors(self) -> Remarks:
        if self.max_pod_life_time_seconds is None and not (self.states or self.conditions or self.exit_codes):
            yield "", "set at least one of maxPodLifeTimeSeconds, states, conditions and exitCodes"


class RemoveFailedPods(PodFilter):
    min_pod_lifetime_seconds: Count = 3600
    exclude_owner_kinds: list[str] = []
    reasons: list[str] = []
    exit_codes: list[Int32] = []
    including_init_containers: bool = False


class RemovePodsHavingTooManyRestarts(PodFilter):
    pod_restart_threshold: Positive = 0
    states: list[Literal["Running", "CrashLoopBackOff"]] = []
    including_init_containers: bool = False

    def errors(self) -> Remarks:
        if not self.pod_restart_threshold:
            yield "podRestartThreshold", "is missing; set it to 1 or more"


class RemovePodsViolatingNodeTaints(PodFilter):
    include_prefer_no_schedule: bool = False
    excluded_taints: list[str] = []
    included_taints: list[str] | None = None

    def errors(self) -> Remarks:
        if self.included_taints and self.excluded_taints:
            yield "", "includedTaints and excludedTaints cannot both be set; keep one"

    def warnings(self) -> Remarks:
        if self.included_taints == []:
            yield "includedTaints", "an empty list includes no taint, so nothing is evicted; leave it out to mean all"
        for key, names in (("includedTaints", self.included_taints or []), ("excludedTaints", self.excluded_taints)):
            for name in names:
                if ":" in name:
                    yield key, f"{name!r} matches no taint; write key or key=value, without the effect"


REQUIRED_AFFINITY = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED_AFFINITY = "preferredDuringSchedulingIgnoredDuringExecution"


class RemovePodsViolatingNodeAffinity(PodFilter):
    node_affinity_type: list[str] = []

    def errors(self) -> Remarks:
        if not self.node_affinity_type:
            yield "nodeAffinityType", f"is missing; list {REQUIRED_AFFINITY}, {PREFERRED_AFFINITY} or both"

    def warnings(self) -> Remarks:
        for name in self.node_affinity_type:
            if name not in (REQUIRED_AFFINITY, PREFERRED_AFFINITY):
                yield "nodeAffinityType", f"{name!r} has no effect; use {REQUIRED_AFFINITY} or {PREFERRED_AFFINITY}"


class RemovePodsViolatingInterPodAntiAffinity(PodFilter):
    pass


class RemoveDuplicates(PodFilter):
    exclude_owner_kinds: list[str] = []


class RemovePodsViolatingTopologySpreadConstraint(PodFilter):
    constraints: list[Literal["DoNotSchedule", "ScheduleAnyway"]] = []
    topology_balance_node_fit: bool = True


class MakeRoomForPendingPods(PodFilter):
    pass


class NodeBalancing(Args):
    """A strategy that weighs nodes against each other."""

    evictable_namespaces: Names = field(default_factory=Names)

    def errors(self) -> Remarks:
        if self.evictable_namespaces.include:
            yield "evictableNamespaces.include", "only exclude is supported here"


class ConsolidateNodes(NodeBalancing):
    min_savings_per_eviction: Money = 0
    spot: Literal["never", "replicated", "always"] = "replicated"


class Utilization(NodeBalancing):
    thresholds: dict[str, Percent] = {}
    number_of_nodes: int = 0

    def errors(self) -> Remarks:
        if not self.thresholds:
            yield "thresholds", "is missing; give a percentage for a resource, such as cpu: 20"
        yield from super().errors()


class HighNodeUtilization(Utilization):
    eviction_modes: list[Literal["OnlyThresholdingResources"]] = []


class PrometheusQuery(Section):
    query: str = ""


class MetricsUtilization(Section):
    source: str = ""
    metrics_server: bool = False
    prometheus: PrometheusQuery | None = None

    def errors(self) -> Remarks:
        if self.source == "KubernetesMetrics" and (self.metrics_server or self.prometheus):
            yield "source", "KubernetesMetrics cannot be combined with metricsServer or prometheus"
        if self.source == "Prometheus" and not (self.prometheus and self.prometheus.query):
            yield "prometheus.query", "is missing, and the source Prometheus needs it"

    @property
    def sampled(self) -> str | None:
        """The `source` of the samples to judge by, or None for requests."""
        if self.source == "Prometheus" and self.prometheus:
            return self.prometheus.query
        return KUBERNETES_METRICS if self.metrics_server or self.source == KUBERNETES_METRICS else None


class EvictionLimits(Section):
    node: Count | None = None


class LowNodeUtilization(Utilization):
    target_thresholds: dict[str, Percent] = {}
    use_deviation_thresholds: bool = False
    metrics_utilization: MetricsUtilization = field(default_factory=MetricsUtilization)
    eviction_limits: EvictionLimits = field(default_factory=EvictionLimits)

    def errors(self) -> Remarks:
        yield from super().errors()
        if self.thresholds.keys() != self.target_thresholds.keys():
            yield "targetThresholds", f"must name the same resources as thresholds: {', '.join(self.thresholds)}"
        elif not self.use_deviation_thresholds:
            for name, percent in self.thresholds.items():
                if percent > self.target_thresholds[name]:
                    yield f"thresholds.{name}", f"{percent:g} is above its target, {self.target_thresholds[name]:g}"


DESCHEDULE: tuple[type[Args], ...] = (
    RemovePodsViolatingNodeTaints,
    PodLifeTime,
    RemoveFailedPods,
    RemovePodsHavingTooManyRestarts,
    RemovePodsViolatingNodeAffinity,
    RemovePodsViolatingInterPodAntiAffinity,
)
BALANCE: tuple[type[Args], ...] = (
    RemoveDuplicates,
    RemovePodsViolatingTopologySpreadConstraint,
    LowNodeUtilization,
    HighNodeUtilization,
    MakeRoomForPendingPods,
    ConsolidateNodes,
)
PLUGINS: dict[str, type[Args]] = {"DefaultEvictor": DefaultEvictor} | {
    args.__name__: args for args in DESCHEDULE + BALANCE
}
