"""The parts of Kubernetes objects that decisions use. These are also the objects on the bus."""

from functools import lru_cache
from sys import intern
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from unseat.interning import shared, shared_labels, shared_time
from unseat.selectors import EVERYTHING, Requirement, Selector, Value
from unseat.wellknown import (
    CONFIG_SOURCE,
    CORDON,
    DRAIN_TAINTS,
    EVICTION_IN_PROGRESS,
    HOLD,
    HOLD_KEYS,
    MIRROR,
    REQUEST_EVICT_ONLY,
)

FINISHED = ("Succeeded", "Failed")
Resources = tuple[tuple[str, int], ...]


class Object(Struct, frozen=True, omit_defaults=True, rename="camel", tag_field="kind", tag=True, gc=False):
    uid: str
    name: str
    namespace: str = ""

    @property
    def path(self) -> str:
        return f"{self.namespace}/{self.name}" if self.namespace else self.name

    @property
    def key(self) -> str:
        """Its identity among objects of its kind."""
        return self.path


class Taint(Value, frozen=True):
    key: str
    effect: str
    value: str = ""

    def named_in(self, names: list[str] | tuple[str, ...]) -> bool:
        return self.key in names or (bool(self.value) and f"{self.key}={self.value}" in names)

    def __str__(self) -> str:
        return f"{self.key}={self.value}:{self.effect}" if self.value else f"{self.key}:{self.effect}"


CORDON_TAINT = Taint(CORDON, "NoSchedule")
HOLD_TAINT = Taint(HOLD, "NoSchedule")


class Toleration(Value, frozen=True):
    key: str = ""
    operator: str = ""
    value: str = ""
    effect: str = ""

    def tolerates(self, taint: Taint) -> bool:
        if self.effect not in ("", taint.effect) or self.key not in ("", taint.key):
            return False
        if self.operator in ("Gt", "Lt"):
            return Requirement(taint.key, self.operator, (self.value,)).matches({taint.key: taint.value})
        return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == taint.value)


class Node(Object, frozen=True):
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    taints: tuple[Taint, ...] = ()
    allocatable: dict[str, int] = {}
    created: float = 0
    ready: bool = True
    cordoned: bool = False
    deleting: bool = False
    held_by: str | None = None  # the value of a hold, which is kept out of `taints` since it is no fault of the node
    images: dict[str, int] = {}  # bytes by name, of those that are large enough to sway the scheduler
    minor_version: int = 0  # its kubelet's: 34 for v1.34.1

    def __post_init__(self) -> None:
        force_setattr(self, "labels", {intern(key): intern(value) for key, value in self.labels.items()})
        if self.images:
            force_setattr(self, "images", {intern(name): size for name, size in self.images.items()})

    @property
    def drain_taints(self) -> list[Taint]:
        return [taint for taint in self.taints if taint.key in DRAIN_TAINTS]

    @property
    def draining(self) -> bool:
        """Another controller is emptying it."""
        return self.deleting or bool(self.drain_taints)


class NodeTerm(Value, frozen=True):
    labels: Selector = EVERYTHING
    fields: Selector = EVERYTHING
    weight: int = 0

    def matches(self, node: Node) -> bool:
        if not (self.labels.requirements or self.fields.requirements):
            return False
        return self.labels.matches(node.labels) and self.fields.matches({"metadata.name": node.name})


class NodeRules(Value, frozen=True):
    """Which nodes a pod may run on, whatever else is there."""

    selector: Selector = EVERYTHING
    terms: tuple[NodeTerm, ...] | None = None
    tolerations: tuple[Toleration, ...] = ()

    def selects(self, node: Node) -> bool:
        return self.selector.matches(node.labels) and (
            self.terms is None or any(term.matches(node) for term in self.terms)
        )

    def untolerated(self, node: Node) -> list[Taint]:
        return [taint for taint in node.taints if not any(each.tolerates(taint) for each in self.tolerations)]

    def barred_by(self, node: Node) -> Taint | None:
        return next((taint for taint in self.untolerated(node) if taint.effect != "PreferNoSchedule"), None)

    def tolerates_hold(self, installation: str) -> bool:
        """A hold's value is the name of the installation that set it. A toleration of either key opts out of holds."""
        taints = [Taint(key, HOLD_TAINT.effect, installation) for key in HOLD_KEYS]
        return any(each.tolerates(taint) for each in self.tolerations for taint in taints)

    def admits(self, node: Node) -> bool:
        return self.selects(node) and not self.barred_by(node)


class PodTerm(Value, frozen=True):
    """One term of pod affinity or anti-affinity. A preferred one that repels has a negative weight."""

    role: Literal["attract", "repel", "prefer"]
    key: str
    selector: Selector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: Selector | None = None
    weight: int = 0


class Spread(Value, frozen=True):
    """A topology spread constraint, with `matchLabelKeys` folded into its selector."""

    key: str
    selector: Selector | None = None
    max_skew: int = 1
    hard: bool = True
    min_domains: int = 1
    honor_affinity: bool = True
    honor_taints: bool = False


class HostPort(Value, frozen=True):
    port: int
    protocol: str = "TCP"
    address: str = ""

    def clashes(self, other: "HostPort") -> bool:
        same_address = self.address == other.address or not self.address or not other.address
        return self.port == other.port and self.protocol == other.protocol and same_address


class Demand(Value, frozen=True):
    """What a pod takes from a node. Scoring puts a stand-in where a container requests no cpu or memory."""

    requests: Resources = ()
    scored_cpu: int = 0
    scored_memory: int = 0
    scored_on_arrival: tuple[int, int] | None = None  # scoring overlooks a newcomer's pod-level requests


class Template(Value, frozen=True):
    """What a pod has in common with its siblings."""

    demand: Demand = Demand()
    rules: NodeRules = NodeRules()
    preferences: tuple[NodeTerm, ...] = ()
    terms: tuple[PodTerm, ...] = ()
    spread: tuple[Spread, ...] = ()
    ports: tuple[HostPort, ...] = ()
    images: tuple[str, ...] = ()
    priority: int | None = None
    qos: str = "Burstable"
    scheduler: str = "default-scheduler"
    grace_seconds: int = 30
    local_storage: bool = False
    resource_claims: bool = False
    restart_policy: str = "Always"
    init_images: tuple[str, ...] = ()
    preempts: bool = True  # its preemptionPolicy is not Never
    scheduling_group: bool = False  # it has spec.schedulingGroup or spec.workloadRef


class OwnerRef(Value, frozen=True):
    kind: str
    name: str
    uid: str
    api_version: str = ""


class Condition(Struct, frozen=True, omit_defaults=True, gc=False):
    """Lighter than a Value, since each pod has several of its own."""

    type: str
    status: str
    reason: str = ""
    since: float | None = None


class ContainerState(Value, frozen=True):
    """Kept only for a container that is waiting, has ended or has restarted."""

    role: Literal["main", "init", "ephemeral"]
    restarts: int = 0
    waiting: str = ""
    terminated: str = ""
    exit_code: int | None = None


@lru_cache(maxsize=256)
def _shared_conditions(conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
    return tuple(
        [Condition(intern(c.type), intern(c.status), intern(c.reason), shared_time(c.since)) for c in conditions]
    )


_NO_ANNOTATIONS: dict[str, str] = {}


class Pod(Object, frozen=True):
    node: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner: OwnerRef | None = None
    owner_kinds: tuple[str, ...] = ()
    template: Template = Template()
    claims: tuple[str, ...] = ()
    resized: Demand | None = None  # what it holds during an in-place resize
    created: float = 0
    started: float | None = None
    phase: str = "Running"
    reason: str = ""
    ready: bool = False
    terminating: bool = False
    gated: bool = False
    nominated: str = ""
    conditions: tuple[Condition, ...] = ()
    containers: tuple[ContainerState, ...] = ()
    prebound: bool = False  # its creator set nodeName, so no scheduler placed it
    resized_by_hand: bool = False  # resized in place, and not by an autoscaler that would size its replacement too

    def __post_init__(self) -> None:
        force_setattr(self, "template", shared(self.template))
        force_setattr(self, "owner", shared(self.owner))
        force_setattr(self, "owner_kinds", shared(self.owner_kinds))
        force_setattr(self, "namespace", intern(self.namespace))
        force_setattr(self, "node", intern(self.node))
        force_setattr(self, "phase", intern(self.phase))
        force_setattr(self, "created", shared_time(self.created))
        force_setattr(self, "started", shared_time(self.started))
        force_setattr(self, "conditions", _shared_conditions(self.conditions))
        force_setattr(self, "labels", shared_labels(tuple(self.labels.items())))
        force_setattr(self, "annotations", self.annotations or _NO_ANNOTATIONS)

    @property
    def key(self) -> str:
        return self.uid

    @property
    def finished(self) -> bool:
        return self.phase in FINISHED

    @property
    def active(self) -> bool:
        return not (self.terminating or self.phase in FINISHED)

    @property
    def serving(self) -> bool:
        return self.ready and self.active

    @property
    def readiness_changed(self) -> float:
        """When it last became ready or unready."""
        return next((each.since for each in self.conditions if each.type == "Ready"), None) or self.created

    @property
    def mirrored(self) -> bool:
        """A static pod, which belongs to its node's kubelet."""
        return MIRROR in self.annotations or self.annotations.get(CONFIG_SOURCE, "api") != "api"

    @property
    def unschedulable(self) -> bool:
        """The scheduler has tried, and found no node."""
        return not self.node and self.active and any(each.reason == "Unschedulable" for each in self.conditions)

    @property
    def evacuating(self) -> bool:
        return self.active and REQUEST_EVICT_ONLY in self.annotations and EVICTION_IN_PROGRESS in self.annotations

    def stands_like(self, other: "Pod") -> bool:
        """Whether two versions of a pod take the same room in the same place."""
        return (
            self.node == other.node
            and self.terminating == other.terminating
            and (self.phase == other.phase or self.finished == other.finished)
            and (self.template is other.template or self.template == other.template)
            and (self.owner is other.owner or self.owner == other.owner)
            and self.owner_kinds == other.owner_kinds
            and self.resized == other.resized
            and self.namespace == other.namespace
            and self.claims == other.claims
        )

    @property
    def owner_kind(self) -> str:
        return self.owner.kind if self.owner else ""

    @property
    def owner_uid(self) -> str:
        """A pod with no owner stands for itself."""
        return self.owner.uid if self.owner else self.uid


class Owner(Object, frozen=True):
    replicas: int = 1
    controller: OwnerRef | None = None
    pod_labels: dict[str, str] = {}
    pinned_to: str = ""  # a template with `nodeName` bypasses the scheduler
    revision: str = ""
    min_ready_seconds: int = 0
    demand: Demand | None = None  # what its template asks for
    containers: int = 0  # in its template, init containers included

    @property
    def key(self) -> str:
        return self.uid


class ReplicaSet(Owner, frozen=True):
    pass


class StatefulSet(Owner, frozen=True):
    ordered: bool = False  # its podManagementPolicy is OrderedReady
    first_ordinal: int = 0


class Service(Object, frozen=True):
    selector: Selector | None = None


class Namespace(Object, frozen=True):
    labels: dict[str, str] = {}
    deleting: bool = False


class PodDisruptionBudget(Object, frozen=True):
    selector: Selector | None = None
    allowed: int = 0
    healthy: int = 0
    desired_healthy: int = 0
    disrupted: tuple[str, ...] = ()
    always_allow_unhealthy: bool = False
    stale: bool = False  # its status is older than its spec


class PersistentVolumeClaim(Object, frozen=True):
    volume: str = ""
    storage_class: str | None = None
    single_pod: bool = False
    deleting: bool = False
    pod: str = ""  # for a generic ephemeral volume, the UID of its pod


class Reach(Value, frozen=True):
    """The nodes from which a volume can be mounted."""

    terms: tuple[NodeTerm, ...] | None = None
    zones: tuple[tuple[str, tuple[str, ...]], ...] = ()


class PersistentVolume(Object, frozen=True):
    reach: Reach = Reach()
    driver: str = ""  # the CSI driver
    handle: str = ""
    single_node: bool = False  # it can be attached to only one node at a time
    local: bool = False  # it is a disk or a folder of a node


class CSINode(Object, frozen=True):
    limits: dict[str, int] = {}  # by driver, how many volumes the node of this name can attach


class PriorityClass(Object, frozen=True):
    value: int = 0


KUBERNETES_METRICS = "KubernetesMetrics"
METRIC_RESOURCE = "MetricResource"
SAMPLE_SECONDS = 180  # an older sample is stale


class Sample(Object, frozen=True):
    """What the node of this name really used."""

    source: str = KUBERNETES_METRICS  # or else a Prometheus query
    time: float = 0
    used: dict[str, int] = {}  # cpu and memory, or for a query METRIC_RESOURCE in whole percent
    pods: dict[str, tuple[int, int]] = {}  # cpu and memory, by UID

    @property
    def key(self) -> str:
        return f"{self.name} {self.source}"


AnyObject = (
    Pod
    | Node
    | Namespace
    | PodDisruptionBudget
    | ReplicaSet
    | StatefulSet
    | PersistentVolumeClaim
    | PersistentVolume
    | PriorityClass
    | Sample
    | Service
    | CSINode
)
