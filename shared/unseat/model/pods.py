"""Pods."""

import math
from functools import lru_cache
from sys import intern
from typing import Literal

from msgspec import Struct
from msgspec.structs import force_setattr

from unseat.base.interning import shared, shared_labels, shared_time
from unseat.base.selectors import Selector, Value
from unseat.base.wellknown import (
    CONFIG_SOURCE,
    DAEMONSET_POD,
    EVICTION_IN_PROGRESS,
    MIRROR,
    REQUEST_EVICT_ONLY,
)
from unseat.model.base import Object, Resources
from unseat.model.nodes import NodeRules, NodeTerm

FINISHED = ("Succeeded", "Failed")
# Why a container waits if its image has no build for the node's processor, or has the wrong one.
_FAILURES = ("CrashLoopBackOff", "RunContainerError", "CreateContainerError", "ErrImagePull", "ImagePullBackOff")
_CRASH_LOOP_RESTARTS = 3  # between two back-offs, only the count shows a crash loop
_OVERDUE_SECONDS = 30  # after its grace period, a kubelet still needs a moment to kill a pod and report that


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
    limits: Resources = ()  # only quotas read these two
    priority_class: str = ""
    host_data: str = ""  # a hostPath in which it can store data
    os: str = ""  # its spec.os.name
    features: tuple[str, ...] = ()  # those that its node has to declare
    inline_drivers: tuple[str, ...] = ()  # of its inline CSI volumes
    ephemeral_volumes: int = 0  # how many generic ephemeral volumes it has
    device_claim: bool = False  # the scheduler made a resource claim for an extended resource that it requests
    inline_disk: str = ""  # the type of a volume in its spec that only one node can mount, such as iscsi
    eviction_responders: bool = False  # it has spec.evictionResponders
    local_volumes: tuple[str, ...] | None = None  # with `local_storage`, those that may hold data; None if unknown
    empty_dir: bool = False  # it has such a volume

    @property
    def has_hard_spread(self) -> bool:
        return bool(self.spread) and any(each.hard for each in self.spread)


class OwnerRef(Value, frozen=True):
    kind: str
    name: str
    uid: str
    api_version: str = ""


class Release(Value, frozen=True):
    """The mark on a pod that a surge has taken from its ReplicaSet. It is enough to finish the move, or to undo it."""

    cluster: str  # the installation that released it
    hash: str  # the value of the pod-template-hash label that it had
    replica_set: OwnerRef
    deployment: OwnerRef
    since: float
    ready: int  # the workload's ready pods until then, itself included
    newest_sibling: float  # the replacement is no older than this
    cause: tuple[str, str, str]  # profile, strategy and scope
    reason: str
    detail: str
    target: str | None = None


class Hint(Value, frozen=True):
    """The mark beside a deletion cost that we wrote. It repeats the cost, which shows if somebody has changed that."""

    cluster: str  # the installation that wrote it
    cost: int

    def __str__(self) -> str:
        return f"{self.cluster}:{self.cost}"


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

    @property
    def fails(self) -> bool:
        failed = self.waiting in _FAILURES or bool(self.exit_code) or self.restarts >= _CRASH_LOOP_RESTARTS
        return failed and self.role != "ephemeral"


@lru_cache(maxsize=256)
def _shared_conditions(conditions: tuple[Condition, ...]) -> tuple[Condition, ...]:
    return tuple(
        [Condition(intern(c.type), intern(c.status), intern(c.reason), shared_time(c.since)) for c in conditions]
    )


@lru_cache(maxsize=131072)
def _shared_template(template: Template) -> Template:
    """Workloads mostly differ in their images and selectors, so the other parts are shared among them too."""
    for name in ("demand", "rules", "limits", "qos", "scheduler", "restart_policy", "priority_class"):
        force_setattr(template, name, shared(getattr(template, name)))
    return template


_BOOKED = "+"  # it marks the UID of a pod that does not exist yet; no real UID has it
_NO_ANNOTATIONS: dict[str, str] = {}


class Pod(Object, frozen=True):
    node: str = ""
    labels: dict[str, str] = {}
    annotations: dict[str, str] = {}
    owner: OwnerRef | None = None
    owner_kinds: tuple[str, ...] = ()
    template: Template = _shared_template(Template())  # shared first, so that no later pod alters the default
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
    released: Release | None = None  # `owner` is then the ReplicaSet that it was taken from
    grace_ends: float | None = None  # its deletionTimestamp
    steering_gate: bool = False  # one of its scheduling gates is ours
    deletion_cost: int = 0  # a ReplicaSet that scales down deletes the lowest first
    states_zero_cost: bool = False  # it has that annotation, with a value that counts as 0
    hint: Hint | None = None

    def __post_init__(self) -> None:
        force_setattr(self, "template", _shared_template(self.template))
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

    def successor_uid(self, variant: str = "") -> str:
        """The UID of the pod's replacement while it is only booked. `variant` tells several bookings apart."""
        return f"{self.uid}{_BOOKED}{variant}"

    @property
    def replaces(self) -> str | None:
        """For a booked pod, the UID of the pod that it replaces. None for a real one."""
        return self.uid.partition(_BOOKED)[0] if _BOOKED in self.uid else None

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
        return self.ready and not (self.terminating or self.phase in FINISHED)

    @property
    def works(self) -> bool:
        """Its image has been seen to run on its node."""
        return self.ready or self.phase == "Succeeded"

    @property
    def failing(self) -> bool:
        """A container cannot be pulled or crashes. That is not so if the pod was stopped, as by an eviction."""
        return not (self.works or self.terminating or self.reason) and any(each.fails for each in self.containers)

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
        return not self.node and self.active and "Unschedulable" in [each.reason for each in self.conditions]

    @property
    def waits_for_another_gate(self) -> bool:
        """Only other controllers' scheduling gates hold it, as in a job queue."""
        return self.gated and not self.steering_gate

    @property
    def evacuating(self) -> bool:
        return self.active and REQUEST_EVICT_ONLY in self.annotations and EVICTION_IN_PROGRESS in self.annotations

    def hinted_by(self, cluster: str) -> bool:
        """Whether it has this installation's mark, even if somebody has since changed the cost."""
        return self.hint is not None and self.hint.cluster == cluster

    def has_foreign_cost(self, cluster: str) -> bool:
        """Whether it has a deletion cost that is not this installation's hint."""
        return self.states_zero_cost or (bool(self.deletion_cost) and self.hint != Hint(cluster, self.deletion_cost))

    def stuck_at(self, move_timeout: float) -> float:
        """From when it counts as stuck terminating, so that nothing waits for its room any longer."""
        if self.grace_ends is None or not self.terminating or self.finished:
            return math.inf
        return self.grace_ends + min(_OVERDUE_SECONDS, move_timeout)

    def stands_like(self, other: "Pod") -> bool:
        """Whether two versions of a pod take the same room in the same place."""
        return (
            self.node == other.node
            and self.terminating == other.terminating
            and self.grace_ends == other.grace_ends
            and (self.phase == other.phase or self.finished == other.finished)
            and (self.template is other.template or self.template == other.template)
            and (self.owner is other.owner or self.owner == other.owner)
            and self.owner_kinds == other.owner_kinds
            and self.resized == other.resized
            and self.namespace == other.namespace
            and self.claims == other.claims
            and (
                self.annotations is other.annotations
                or self.annotations.get(DAEMONSET_POD) == other.annotations.get(DAEMONSET_POD)
            )
        )

    @property
    def owner_kind(self) -> str:
        return self.owner.kind if self.owner else ""

    @property
    def owner_uid(self) -> str:
        """A pod with no owner stands for itself."""
        return self.owner.uid if self.owner else self.uid
