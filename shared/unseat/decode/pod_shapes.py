"""The fields of a pod that are read. Environment, commands and Secrets are not among them."""

from datetime import datetime

from msgspec import field
from msgspec.structs import force_setattr

from unseat.decode.common import Meta, Quantities, RawCondition, RawNodeSelector, RawNodeTerm, RawSelector, Wire
from unseat.model import Toleration

_REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
_PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"


class Requirements(Wire, frozen=True):
    requests: Quantities = None
    limits: Quantities = None


class Port(Wire, frozen=True):
    host_port: int = 0
    protocol: str = "TCP"
    host_ip: str = field(default="", name="hostIP")


class Mount(Wire, frozen=True):
    name: str = ""
    read_only: bool = False


class RestartRule(Wire, frozen=True):
    action: str = ""


class Container(Wire, frozen=True):
    name: str = ""
    image: str = ""
    resources: Requirements = Requirements()
    ports: list[Port] | None = None
    restart_policy: str = ""
    restart_policy_rules: list[RestartRule] | None = None
    volume_mounts: list[Mount] | None = None


class Empty(Wire, frozen=True):
    pass


class ClaimSource(Wire, frozen=True):
    claim_name: str


class EmptyDir(Wire, frozen=True):
    medium: str = ""


class HostPath(Wire, frozen=True):
    path: str = ""
    type: str = ""


class Disk(Wire, frozen=True):
    read_only: bool = False


class InlineCSI(Wire, frozen=True):
    driver: str = ""


class Volume(Wire, frozen=True):
    name: str = ""
    empty_dir: EmptyDir | None = None
    host_path: HostPath | None = None
    persistent_volume_claim: ClaimSource | None = None
    ephemeral: Empty | None = None
    csi: InlineCSI | None = None
    # Several nodes can mount these if all only read.
    fc: Disk | None = None
    gce_persistent_disk: Disk | None = None
    iscsi: Disk | None = None
    rbd: Disk | None = None
    # These are attached to one node at a time.
    aws_elastic_block_store: Empty | None = None
    azure_disk: Empty | None = None
    cinder: Empty | None = None
    portworx_volume: Empty | None = None
    vsphere_volume: Empty | None = None


class NodePreference(Wire, frozen=True):
    weight: int
    preference: RawNodeTerm = RawNodeTerm()


class NodeAffinity(Wire, frozen=True):
    required: RawNodeSelector | None = field(default=None, name=_REQUIRED)
    preferred: list[NodePreference] | None = field(default=None, name=_PREFERRED)


class Term(Wire, frozen=True):
    topology_key: str = ""
    label_selector: RawSelector | None = None
    namespaces: tuple[str, ...] | None = None
    namespace_selector: RawSelector | None = None


class WeightedTerm(Wire, frozen=True):
    weight: int
    pod_affinity_term: Term


class PodAffinity(Wire, frozen=True):
    required: list[Term] | None = field(default=None, name=_REQUIRED)
    preferred: list[WeightedTerm] | None = field(default=None, name=_PREFERRED)


class Affinity(Wire, frozen=True):
    node_affinity: NodeAffinity = NodeAffinity()
    pod_affinity: PodAffinity = PodAffinity()
    pod_anti_affinity: PodAffinity = PodAffinity()


class Constraint(Wire, frozen=True):
    topology_key: str
    max_skew: int = 1
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: RawSelector | None = None
    match_label_keys: tuple[str, ...] | None = None
    min_domains: int = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"


class Gate(Wire, frozen=True):
    name: str = ""


class PodOS(Wire, frozen=True):
    name: str = ""


class Spec(Wire, frozen=True):
    node_name: str = ""
    containers: list[Container] | None = None
    init_containers: list[Container] | None = None
    resources: Requirements = Requirements()
    overhead: Quantities = None
    volumes: list[Volume] | None = None
    node_selector: dict[str, str] | None = None
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] | None = None
    topology_spread_constraints: list[Constraint] | None = None
    priority: int | None = None
    priority_class_name: str = ""
    scheduler_name: str = ""
    scheduling_gates: list[Gate] | None = None
    resource_claims: list[Empty] | None = None
    termination_grace_period_seconds: int = 30
    preemption_policy: str = ""
    scheduling_group: Empty | None = None
    workload_ref: Empty | None = None
    os: PodOS | None = None
    host_network: bool = False
    host_users: bool | None = None
    eviction_responders: list[Empty] | None = None
    restart_policy: str = ""

    def __post_init__(self) -> None:
        """Keeps only local volumes' names and hostPaths' mounts. Others, as the token's, differ among siblings."""
        kept = []
        for volume in self.volumes or ():
            if volume.host_path:
                kept.append(volume.name)
            elif not volume.empty_dir:
                force_setattr(volume, "name", "")
        for container in (*(self.containers or ()), *(self.init_containers or ())):
            mounts = kept and [each for each in container.volume_mounts or () if each.name in kept]
            force_setattr(container, "volume_mounts", mounts or None)


class Phase(Wire, frozen=True):
    reason: str = ""
    exit_code: int = 0


class State(Wire, frozen=True):
    waiting: Phase | None = None
    terminated: Phase | None = None


class ContainerStatus(Wire, frozen=True):
    name: str = ""
    restart_count: int = 0
    state: State = State()
    resources: Requirements | None = None
    allocated_resources: Quantities = None


class Status(Wire, frozen=True):
    phase: str = ""
    reason: str = ""
    qos_class: str = ""
    start_time: datetime | None = None
    nominated_node_name: str = ""
    conditions: list[RawCondition] | None = None
    container_statuses: list[ContainerStatus] | None = None
    init_container_statuses: list[ContainerStatus] | None = None
    ephemeral_container_statuses: list[ContainerStatus] | None = None
    resources: Requirements | None = None
    allocated_resources: Quantities = None
    extended_resource_claim_status: Empty | None = None


class ManagedSpec(Wire, frozen=True):
    node_name: Empty | None = field(default=None, name="f:nodeName")


class ManagedSet(Wire, frozen=True):
    spec: ManagedSpec = field(default=ManagedSpec(), name="f:spec")


class ManagedFields(Wire, frozen=True):
    manager: str = ""
    subresource: str = ""
    fields_v1: ManagedSet = ManagedSet()


class PodMeta(Meta, frozen=True):
    managed_fields: list[ManagedFields] | None = None


class RawPod(Wire, frozen=True):
    metadata: PodMeta
    spec: Spec = Spec()
    status: Status = Status()
