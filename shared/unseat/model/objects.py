"""Every kind but nodes and pods."""

from sys import intern

from msgspec.structs import force_setattr

from unseat.base.interning import shared, shared_labels
from unseat.base.selectors import EVERYTHING, Selector, Value
from unseat.model.base import Object
from unseat.model.nodes import NodeTerm
from unseat.model.pods import Demand, OwnerRef


class Owner(Object, frozen=True):
    replicas: int = 1
    controller: OwnerRef | None = None
    pod_labels: dict[str, str] = {}
    pinned_to: str = ""  # a template with `nodeName` bypasses the scheduler
    revision: str = ""
    min_ready_seconds: int = 0
    demand: Demand | None = None  # what its template asks for
    containers: int = 0  # in its template, init containers included

    def __post_init__(self) -> None:
        force_setattr(self, "namespace", intern(self.namespace))
        force_setattr(self, "pod_labels", shared_labels(tuple(self.pod_labels.items())))
        force_setattr(self, "demand", shared(self.demand))

    @property
    def key(self) -> str:
        return self.uid


class ReplicaSet(Owner, frozen=True):
    sets_deletion_cost: bool = False  # in its template


class StatefulSet(Owner, frozen=True):
    ordered: bool = False  # its podManagementPolicy is OrderedReady
    first_ordinal: int = 0


class Deployment(Object, frozen=True):
    """Only what decides whether its pods may surge, and be given back."""

    annotations: dict[str, str] = {}
    recreate: bool = False  # its strategy is Recreate
    no_max_surge: bool = False  # its maxSurge is 0
    stale: bool = False  # its controller has yet to act on its spec

    @property
    def key(self) -> str:
        return self.uid


class ResourceQuota(Object, frozen=True):
    hard: dict[str, int] = {}  # the limits on pods, named `pods`, `count/pods`, `requests.cpu`, `limits.cpu` and so on
    scopes: Selector = EVERYTHING  # with each scope's name as a key


class Service(Object, frozen=True):
    selector: Selector | None = None


class Namespace(Object, frozen=True):
    labels: dict[str, str] = {}
    deleting: bool = False
    annotations: dict[str, str] = {}


class PodDisruptionBudget(Object, frozen=True):
    selector: Selector | None = None
    allowed: int = 0
    healthy: int = 0
    desired_healthy: int = 0
    disrupted: tuple[str, ...] = ()
    always_allow_unhealthy: bool = False
    stale: bool = False  # its status is older than its spec
    min_available: bool = False  # its spec has that, and not maxUnavailable
    allows_none: bool = False  # it has maxUnavailable 0 or minAvailable 100%, which no number of pods can meet

    def selects_like(self, other: object) -> bool:
        """Whether `other` is a version of it that selects the same pods. Mostly only the status changes."""
        return isinstance(other, PodDisruptionBudget) and other.selector == self.selector


class PersistentVolumeClaim(Object, frozen=True):
    volume: str = ""
    storage_class: str | None = None
    single_pod: bool = False
    deleting: bool = False
    pod: str = ""  # for a generic ephemeral volume, the UID of its pod
    many_nodes: bool = False  # it is ReadWriteMany or ReadOnlyMany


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
    drivers: tuple[str, ...] | None = None  # all that are registered there; None if unknown

    def __post_init__(self) -> None:
        force_setattr(self, "drivers", shared(self.drivers))


class PriorityClass(Object, frozen=True):
    value: int = 0


class NodePrice(Object, frozen=True):
    """What OpenCost says that the node of this name costs."""

    per_hour: float = 0


class NodeGroup(Object, frozen=True):
    """A group in Cluster Autoscaler's status. It exists only while that status is fresh."""

    min_nodes: int = 0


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
