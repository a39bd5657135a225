"""Pods seen as replicas: whose they are, how many there should be, and what replaces them."""

import math
from collections import defaultdict
from collections.abc import Collection, Hashable, Set
from operator import attrgetter

from msgspec import Struct
from msgspec.structs import replace

from unseat.base.selectors import Value
from unseat.base.wellknown import REVISION, REVISION_KEYS, ROLE_KEYS
from unseat.cluster.census import Census
from unseat.cluster.state import Cluster
from unseat.model import FINISHED, Demand, Owner, OwnerRef, Pod, ReplicaSet, Resources, Service, StatefulSet

RECENTLY_READY_SECONDS = 120  # enough for a few failed probes, or a restart
_UID = attrgetter("uid")
_SUCCESSORS_KEPT = 5000  # each move asks for the same few many times; this only bounds the memory
# Owners whose pods all come from one template, so that they have no roles. "" stands for no owner.
_ONE_TEMPLATE = frozenset({"", "ReplicaSet", "StatefulSet", "DaemonSet", "Job", "ReplicationController"})


def workload_of(cluster: Cluster, pod: Pod) -> OwnerRef:
    owner = cluster.owners.get(pod.owner.uid) if pod.owner else None
    if owner is None and pod.released:  # it outlives its ReplicaSet
        return pod.released.deployment
    return (owner and owner.controller) or pod.owner or OwnerRef("Pod", pod.name, pod.uid)


def workload_name(cluster: Cluster, pod: Pod) -> str:
    workload = workload_of(cluster, pod)
    return f"{workload.kind}/{workload.name}"


def _owners(cluster: Cluster, pod: Pod) -> Collection[Owner]:
    owner = cluster.owners.get(pod.owner.uid) if pod.owner else None
    if owner is None:
        return cluster.replica_sets_of[pod.released.deployment.uid] if pod.released else ()
    return cluster.replica_sets_of[owner.controller.uid] if owner.controller else (owner,)


def owner_uids(cluster: Cluster, pod: Pod) -> list[str]:
    """The owners of all pods of the pod's workload, such as a Deployment's ReplicaSets."""
    return list(map(_UID, _owners(cluster, pod))) or [pod.owner_uid]


def role_of(pod: Pod) -> str | None:
    """What it does among its owner's pods, such as `head`, or "" if no label says. None if they are all alike."""
    if pod.owner is None or pod.owner.kind in _ONE_TEMPLATE:
        return None
    return next((pod.labels[key] for key in ROLE_KEYS if key in pod.labels), "")


def replicas_of(cluster: Cluster, pod: Pod) -> Collection[Pod]:
    """The pods of its own owner that have its role."""
    pods = cluster.owned_by[pod.owner_uid]
    return pods if (role := role_of(pod)) is None else [each for each in pods if role_of(each) == role]


def _revision_of(pod: Pod) -> str:
    if pod.owner_kind == "ReplicaSet":
        return pod.owner_uid
    return "" if pod.owner_kind == "DaemonSet" else pod.labels.get(REVISION, "")


class Peers(Value, frozen=True):
    """Which pods of a workload can stand in for one of them. Usually all can.

    Those with another role cannot. Nor can those of another revision, if a Service of the pod's leaves that out.
    """

    role: str | None = None  # None unless the owner's pods differ in it
    service: str = ""  # the Service that selects only `revisions`
    revisions: frozenset[str] = frozenset()
    reads_services: bool = False  # the workload has several revisions, so that a Service could narrow it

    @property
    def narrowed(self) -> bool:
        return self.role is not None or bool(self.service)

    def include(self, pod: Pod) -> bool:
        """For a pod of the same workload."""
        has_role = self.role is None or role_of(pod) == self.role
        return has_role and (not self.service or _revision_of(pod) in self.revisions)

    @property
    def noun(self) -> str:
        """For a sentence such as "its workload has 1 of 2 replicas unavailable"."""
        return "revision" if self.service else "workload" if self.role is None else "role"

    @property
    def qualifier(self) -> str:
        """Words that follow the workload's name, if they are only a part of it."""
        if self.service:
            return f"behind Service {self.service}"
        return "" if self.role is None else f"in the role {self.role}" if self.role else "without a role"


WHOLE = Peers()


class PeerFinder:
    """Finds a pod's `Peers`, once for all its like. It must not outlive a change to the cluster."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster
        self._found: dict[Hashable, Peers] = {}

    def of(self, pod: Pod) -> Peers:
        owner = pod.owner  # a ReplicaSet's pods have one role and one revision
        key = owner.uid if owner and owner.kind == "ReplicaSet" else (pod.owner_uid, role_of(pod), _revision_of(pod))
        return self._found.get(key) or self._found.setdefault(key, self._find(pod))

    def _find(self, pod: Pod) -> Peers:
        cluster, role = self._cluster, role_of(pod)
        if role is not None and all(role_of(each) == role for each in cluster.owned_by[pod.owner_uid]):
            role = None
        peers = WHOLE if role is None else Peers(role)
        if not _has_several_revisions(cluster, pod):
            return peers
        by_revision = defaultdict(list)
        for each in workload_pods(cluster, pod, peers):
            if not each.finished:
                by_revision[_revision_of(each)].append(each)
        narrowest, name = frozenset(by_revision), ""
        for service in _services_of_revision(cluster, by_revision.get(_revision_of(pod), [])):
            selected = [key for key, pods in by_revision.items() if any(_selects(service, each) for each in pods)]
            if len(selected) < len(narrowest):
                narrowest, name = frozenset(selected), service.name
        return Peers(role, name, narrowest if name else frozenset(), reads_services=True)


def _has_several_revisions(cluster: Cluster, pod: Pod) -> bool:
    if pod.owner_kind == "ReplicaSet":
        owners = _owners(cluster, pod)
        return len(owners) > 1 and sum(owner.uid in cluster.owned_by.groups for owner in owners) > 1
    own = _revision_of(pod)
    return bool(own) and any(each.labels.get(REVISION) != own for each in cluster.owned_by[pod.owner_uid])


def _selects(service: Service, pod: Pod) -> bool:
    return service.selector is not None and service.selector.matches(pod.labels)


def _services_of_revision(cluster: Cluster, pods: list[Pod]) -> list[Service]:
    """Those that select a revision's pods as such, by name. One for a single member or for the leader does not."""

    def is_for_revision(service: Service) -> bool:
        if service.selector and any(each.key in REVISION_KEYS for each in service.selector.requirements):
            return True
        return pods[0].owner_kind == "ReplicaSet" and all(_selects(service, pod) for pod in pods)

    unlike = {id(pod.labels): pod for pod in pods}.values()  # siblings share one copy of their labels
    services = {service.name: service for pod in unlike for service in cluster.services_of(pod)}
    return [service for _, service in sorted(services.items()) if is_for_revision(service)]


def workload_pods(cluster: Cluster, pod: Pod, peers: Peers = WHOLE) -> list[Pod]:
    pods = [each for uid in owner_uids(cluster, pod) for each in cluster.owned_by[uid]]
    return list(filter(peers.include, pods)) if peers.narrowed else pods


class Health(Struct, frozen=True):
    desired: int | None  # None where the owner is not watched
    active: int
    ready: int
    warming: int = 0  # of the ready ones, those that have not been so for minReadySeconds
    changes_at: float = math.inf  # when the first of those becomes available

    @property
    def size(self) -> int:
        return self.active if self.desired is None else self.desired

    @property
    def unavailable(self) -> int:
        return self.size - self.ready + self.warming


def available_at(cluster: Cluster, pod: Pod) -> float:
    """When the pod has been ready for its owner's minReadySeconds. Infinite if it is not serving."""
    if not pod.serving:
        return math.inf
    owner = cluster.owners.get(pod.owner_uid)
    return pod.readiness_changed + owner.min_ready_seconds if owner and owner.min_ready_seconds else -math.inf


def counts_as_ready(pod: Pod, now: float) -> bool:
    """Whether the pod is serving, or was a moment ago. The answer changes by itself at `counts_as_ready_until`."""
    return now < counts_as_ready_until(pod)


def counts_as_ready_until(pod: Pod) -> float:
    """Infinite while it is serving, and minus infinity if it never has, or never will again."""
    if pod.serving:
        return math.inf
    if pod.active and pod.phase == "Running" and _has_been_ready(pod):
        return pod.readiness_changed + RECENTLY_READY_SECONDS
    return -math.inf


def _has_been_ready(pod: Pod) -> bool:
    """For a pod that is not ready. The kubelet first writes `Ready: False` together with the start time."""
    conditions = {each.type: each for each in pod.conditions}
    ready, containers = conditions.get("Ready"), conditions.get("ContainersReady")
    if ready is None or ready.since is None:
        return False
    # Ready containers make a ready pod, but for a readiness gate. So another controller has withdrawn the condition.
    withdrawn = containers is not None and containers.status == "True" and ready.reason != "ReadinessGatesNotReady"
    return withdrawn or (pod.started is not None and ready.since > pod.started)


def _desired(cluster: Cluster, owner: Owner, peers: Peers) -> int:
    """How many of the owner's replicas are among the peers. A StatefulSet's missing pod may be of any revision."""
    if not peers.service:
        return owner.replicas
    if isinstance(owner, ReplicaSet):
        return owner.replicas if owner.uid in peers.revisions else 0
    pods = [each for each in cluster.owned_by[owner.uid] if not each.finished]
    return sum(map(peers.include, pods)) + max(0, owner.replicas - len(pods))


def censuses(cluster: Cluster, pod: Pod, peers: Peers = WHOLE) -> list[Census]:
    """Together they count the active ones among `workload_pods`."""
    if peers.narrowed:
        return [Census(workload_pods(cluster, pod, peers))]
    return list(map(cluster.census, owner_uids(cluster, pod)))


def desired_replicas(cluster: Cluster, pod: Pod, peers: Peers = WHOLE) -> int | None:
    """None where the owner is not watched."""
    desired = None
    for owner in _owners(cluster, pod):
        desired = (desired or 0) + _desired(cluster, owner, peers)
    return desired


def health(cluster: Cluster, pod: Pod, gone: Set[str], now: float | None = None, peers: Peers = WHOLE) -> Health:
    """Of the pod's workload, or only of `peers`.

    With `now`, minReadySeconds counts, and the caller must look again at `changes_at`.
    """
    active = ready = 0
    for census in censuses(cluster, pod, peers):
        active += len(census.active) - len(gone & census.active)
        ready += len(census.ready) - len(gone & census.ready)
    desired = desired_replicas(cluster, pod, peers)
    if now is None or not any(owner.min_ready_seconds for owner in _owners(cluster, pod)):
        return Health(desired, active, ready)
    serving = (each for each in workload_pods(cluster, pod, peers) if each.serving and each.uid not in gone)
    warming = [moment for each in serving if (moment := available_at(cluster, each)) > now]
    return Health(desired, active, ready, len(warming), min(warming, default=math.inf))


def in_rollout(cluster: Cluster, pod: Pod) -> bool:
    owners = list(_owners(cluster, pod))
    if owners and isinstance(owners[0], StatefulSet):
        revisions = {each.labels.get(REVISION) for each in cluster.owned_by[pod.owner_uid] if each.active}
        return len((revisions | {owners[0].revision}) - {None, ""}) > 1
    return len(owners) > 1 and sum(1 for owner in owners if owner.replicas or cluster.census(owner.uid).active) > 1


def is_placeholder(cluster: Cluster, pod: Pod) -> bool:
    """A pod of negative priority only keeps room, unless a Service selects it."""
    return (pod.template.priority or 0) < 0 and not cluster.services_of(pod)


def is_replaced(cluster: Cluster, pod: Pod) -> bool:
    """Whether evicting the pod makes its owner create another."""
    if pod.finished or pod.owner is None:
        return False
    if pod.owner_kind == "DaemonSet":
        node = cluster.nodes.get(pod.node)
        return node is not None and pod.template.rules.admits(node)
    owner = cluster.owners.get(pod.owner_uid)
    return owner is None or owner.replicas > 0


def needs_a_node(pod: Pod) -> bool:
    """Whether its replacement, if there is one, may run elsewhere."""
    return pod.owner is not None and pod.owner.kind not in ("", "DaemonSet") and pod.phase not in FINISHED


def named_node(cluster: Cluster, pod: Pod) -> str:
    """The node that the pod's owner will name in the replacement's `nodeName`, if it bypasses the scheduler."""
    owner = cluster.owners.get(pod.owner_uid)
    if owner or pod.owner_kind in ("", "ReplicaSet", "StatefulSet"):
        return owner.pinned_to if owner else ""
    return pod.node if pod.prebound else ""


def replacement_demand(cluster: Cluster, pod: Pod) -> Demand:
    """What the replacement will request.

    It is made from the owner's template, which a resize does not change. Admission may make the two differ too, and
    will do so again. So unless a resize is known to be the cause, each resource counts at the larger of the two.
    """
    owner, template = cluster.owners.get(pod.owner_uid), pod.template
    own = template.demand
    if owner is None or owner.demand is None or owner.demand == own:
        return own
    asked, requests = owner.demand, dict(own.requests)
    if pod.resized_by_hand and owner.containers == len(template.images) + len(template.init_images):
        return replace(asked, requests=tuple(sorted((requests | dict(asked.requests)).items())))
    larger = {name: amount for name, amount in asked.requests if amount > requests.get(name, 0)}
    if not larger:
        return own
    return Demand(
        tuple(sorted((requests | larger).items())),
        larger.get("cpu", own.scored_cpu),
        larger.get("memory", own.scored_memory),
    )


def unlisted_requests(cluster: Cluster, pod: Pod) -> Resources:
    """For a pod that must leave its node: the extended resources that it got there though the node does not list them.

    The scheduler leaves such a resource to an extender, so no other node needs to list it either.
    """
    template, node = pod.template, cluster.nodes.get(pod.node)
    if node is None or not node.taints or template.device_claim or not template.rules.barred_by(node):
        return ()
    return tuple(each for each in template.demand.requests if "/" in each[0] and each[0] not in node.allocatable)


def successor(cluster: Cluster, pod: Pod, node: str = "") -> Pod:
    """The replacement, as far as it can be known. Labels that were put on the old pod by hand are not inherited."""
    owner, home = cluster.owners.get(pod.owner_uid), cluster.nodes.get(pod.node)
    known = cluster.successors.get((pod.uid, node))
    if not (known and known[0] is pod and known[1] is owner and known[2] is home):
        if len(cluster.successors) >= _SUCCESSORS_KEPT:
            cluster.successors.clear()
        known = cluster.successors[pod.uid, node] = pod, owner, home, _successor(cluster, pod, owner, node)
    return known[3]


def _successor(cluster: Cluster, pod: Pod, owner: Owner | None, node: str) -> Pod:
    """It reads only the pod, its owner and its node."""
    labels = owner.pod_labels if isinstance(owner, ReplicaSet) and owner.pod_labels else pod.labels
    demand = replacement_demand(cluster, pod)
    if unlisted := dict(unlisted_requests(cluster, pod)):
        demand = replace(demand, requests=tuple(each for each in demand.requests if each[0] not in unlisted))
    template = pod.template if demand is pod.template.demand else replace(pod.template, demand=demand)
    return replace(
        pod,
        uid=pod.successor_uid(),
        node=node,
        labels=labels,
        template=template,
        resized=None,
        terminating=False,
        ready=False,
        released=None,
        gated=False,
        steering_gate=False,
    )
