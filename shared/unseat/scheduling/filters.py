"""Whether a pod fits on a node. Forecasts, steering, making room and the evictor's checks all ask here.

A refusal is the rest of a sentence about several nodes: "8 lack cpu". A new filter goes where its kind is:

- `NodeFilters.static_refusal`, if it reads only the Node.
- `NodeFilters.state_refusal`, if it also reads the node's CSINode or pods.
- `NodeFilters.start_failure`, if the scheduler does not check it, but the pod would not run. The shortcut in
  `may_fail_to_start` has to know of it too.

What it needs of the pod becomes a field of `NodeFilters`. Answers are then kept for all pods with the same fields, and
renewed, along with the plans, when the Node, its CSINode or one of its pods changes. For a pod, that means a change in
what `Pod.stands_like` compares. What depends on other pods' status or on the time needs more: see `Cluster.advance`,
and the planner's Invalidator.
"""

from functools import cached_property

from msgspec.structs import replace

from unseat.base.selectors import Value
from unseat.base.wellknown import ARCH, CORDON, OS, SCALE_DOWN_CANDIDATE
from unseat.cluster.state import Cluster, Usage
from unseat.cluster.workloads import successor, unlisted_requests
from unseat.model import Demand, HostPort, Node, NodeRules, Pod, Reach, Resources
from unseat.scheduling.layout import Layout
from unseat.scheduling.platforms import failed_architectures, needed_features, needed_os, platform
from unseat.scheduling.topology import Topology
from unseat.scheduling.volumes import (
    NOWHERE,
    AttachLimits,
    lacks_driver,
    needed_drivers,
    reaches,
    shared_volume,
    volumes_of,
)

OUTSIDE_VOLUME = "are outside the volume's zone"
UNBOUND_VOLUME = "cannot mount a claim that is missing or unbound"
UNJUDGED = "cannot be judged for a pod with resource claims"
HELD = "are being kept free of new pods"
HOME = "are where it runs now"
_STALLED = "have long failed to start pods"
_EMPTY = Usage()


class SharedClaim(Value, frozen=True):
    """A ReadWriteOnce claim that another pod keeps attached to its node."""

    name: str
    user: str
    node: str


class NodeFilters(Value, frozen=True):
    """The filters that judge one node by itself, with all that they read of the pod. Many pods have the same."""

    rules: NodeRules
    volumes: tuple[Reach, ...]
    ports: tuple[HostPort, ...]
    shared_claim: SharedClaim | None
    features: tuple[str, ...]
    unlisted: Resources  # these count only on a node that lists them
    os: str
    failed_architectures: tuple[str, ...]
    drivers: tuple[str, ...]

    @classmethod
    def of(cls, layout: Layout, pod: Pod, replaces: Pod | None = None) -> "NodeFilters":
        """For a pod that is to be placed, perhaps instead of a running one."""
        shared_claim = None
        if replaces and replaces.claims and (shared := shared_volume(layout, replaces)):
            claim, user = shared
            shared_claim = SharedClaim(claim.name, user.name, user.node)
        cluster = layout.cluster
        original = replaces or cluster.pods.get(pod.replaces or "", pod)  # its node shows what the pod needs
        return cls(
            pod.template.rules,
            volumes_of(cluster, pod) if pod.claims else (),
            pod.template.ports,
            shared_claim,
            needed_features(cluster, pod),
            unlisted_requests(cluster, original),
            needed_os(cluster, original),
            failed_architectures(layout, original),
            needed_drivers(cluster, original),
        )

    def static_refusal(self, node: Node) -> str | None:
        """Why the scheduler rules the node out, whatever is on it."""
        if not self.rules.selects(node):
            return "do not match its node selector or affinity"
        if taint := self.rules.barred_by(node):
            return "are cordoned" if taint.key == CORDON else f"have the taint {taint.key}"
        for reach in self.volumes:
            if not reaches(reach, node):
                return UNBOUND_VOLUME if reach == NOWHERE else OUTSIDE_VOLUME
        for feature in self.features:
            if node.features is not None and feature not in node.features:
                return f"do not declare the feature {feature}"
        return None

    def state_refusal(self, cluster: Cluster, node: Node, usage: Usage) -> str | None:
        """Why the scheduler rules the node out while its pods hold `usage`, however small the pod is."""
        if self.ports and any(port.clashes(taken) for port in self.ports for taken in usage.ports):
            return "have its host port in use"
        if usage.pods >= node.allocatable.get("pods", 0):
            return "have no pod slot free"
        for name, amount in self.unlisted:
            if name in node.allocatable and amount > node.allocatable[name] - usage.requests.get(name, 0):
                return f"lack {name}"
        return None

    def start_failure(self, cluster: Cluster, node: Node) -> str | None:
        """Why the pod would not run on the node, even though the scheduler may choose it."""
        if (claim := self.shared_claim) and node.name != claim.node:
            return f"cannot attach the claim {claim.name} while {claim.user} uses it"
        if self.os and platform(node, OS) not in (None, self.os):
            return f"do not run {self.os}"
        if self.failed_architectures and (architecture := platform(node, ARCH)) in self.failed_architectures:
            return f"are {architecture}, on which its workload has only failed"
        for driver in self.drivers:
            if lacks_driver(cluster, node.name, driver):
                return f"lack the CSI driver {driver}"
        return node.trouble or (_STALLED if node.name in cluster.stalls.nodes else None)

    def may_fail_to_start(self, cluster: Cluster) -> bool:
        """Whether any node that the pod's rules admit has a `start_failure`. This is far cheaper than a forecast."""
        indexes = cluster.node_indexes
        if not (self.os or self.failed_architectures or self.drivers):
            suspects = (*indexes.get("trouble", lambda node: node.trouble).values, *cluster.stalls.nodes)
            return any(self.rules.admits(cluster.nodes[name]) for name in suspects if name in cluster.nodes)
        general = replace(self, volumes=(), ports=(), shared_claim=None)  # so that many pods share the index

        def failure(node: Node) -> str | None:
            return general.start_failure(cluster, node) if general.rules.admits(node) else None

        return bool(indexes.get(("start failure", general), failure, of_pods=True).values)

    def allows_if_empty(self, cluster: Cluster, node: Node) -> bool:
        """Whether the node is a place for the pod, once enough of its pods have gone."""
        if self.static_refusal(node) or self.state_refusal(cluster, node, _EMPTY):
            return False
        return not self.start_failure(cluster, node) and accepts_pods(node)


class Filters:
    """Judges nodes for one pod that is to be placed in a layout."""

    def __init__(self, layout: Layout, pod: Pod, replaces: Pod | None = None, for_scores: bool = False) -> None:
        """With `for_scores`, `topology` also counts what only the scheduler's scores read."""
        self.layout, self.pod, self._for_scores = layout, pod, for_scores
        self.of_node = NodeFilters.of(layout, pod, replaces)
        self._held, self._attach_limits = layout.held_against(pod), AttachLimits(layout, pod)

    @classmethod
    def of_replacement(cls, layout: Layout, pod: Pod) -> "Filters":
        """For a running pod's replacement, which meets `layout`."""
        return cls(layout, successor(layout.cluster, pod), pod)

    def refusal(self, node: Node) -> str | None:
        """Why the pod must not be sent to the node, or None."""
        return self.scheduler_refusal(node) or self.objection(node)

    def scheduler_refusal(self, node: Node) -> str | None:
        """Why the scheduler would not put the pod on the node, or None."""
        return self._node_refusal(node) or self.layout_refusal(node) or self.blanket_refusal

    def may_choose(self, node: Node) -> bool:
        """Whether the scheduler might put the pod on the node. A pod that cannot be judged might fit."""
        return self.scheduler_refusal(node) in (None, UNJUDGED)

    def booking_refusal(self, node: Node) -> str | None:
        """As `refusal`, without holds and topology, which change while a plan's moves are made."""
        return self._node_refusal(node) or self._attach_limits.refusal(node.name) or self.objection(node)

    def objection(self, node: Node) -> str | None:
        """Why a node that the scheduler may choose is no place for the pod."""
        if failure := self.of_node.start_failure(self.layout.cluster, node):
            return failure
        return None if accepts_pods(node) else "are not ready, or marked for scale-down"

    @property
    def blanket_refusal(self) -> str | None:
        """A refusal that holds for every node."""
        return UNJUDGED if self.pod.template.resource_claims else None

    def _node_refusal(self, node: Node) -> str | None:
        usage = self.layout.usage(node.name)
        return (
            lacking_resource(self.pod.template.demand, node, usage)
            or self.of_node.state_refusal(self.layout.cluster, node, usage)
            or self.of_node.static_refusal(node)
        )

    def layout_refusal(self, node: Node) -> str | None:
        """The filters that read more of the layout than a node's usage. See `singled_out`."""
        if node.name in self._held:
            return HELD
        return self.topology.refusal(node) or self._attach_limits.refusal(node.name)

    @property
    def reads_layout(self) -> bool:
        """Whether `layout_refusal` may refuse any node."""
        return bool(self._held) or self.topology.has_filters or self._attach_limits.applies

    def singled_out(self) -> set[str]:
        """The nodes that `layout_refusal` may judge otherwise than the rest of their topology domains."""
        return self.topology.hosts() | self._attach_limits.uncertain() | self._held

    @cached_property
    def needs_only_room(self) -> bool:
        """Whether other pods matter to this one only by their number and their requests."""
        template = self.pod.template
        if template.terms or template.spread or template.ports or self.of_node.unlisted or self.blanket_refusal:
            return False
        return not (self._attach_limits.applies or any(self.layout.terms_selecting(self.pod)))

    @cached_property
    def topology(self) -> Topology:
        return Topology(self.layout, self.pod, default_spread=self._for_scores)


def lacking_resource(demand: Demand, node: Node, usage: Usage) -> str | None:
    for name, amount in demand.requests:
        if amount > node.allocatable.get(name, 0) - usage.requests.get(name, 0):
            return f"lack {name}"
    return None


def accepts_pods(node: Node) -> bool:
    """The scheduler may use a node that is down, faulty or about to go, but a pod is no better off there."""
    if not node.ready or node.trouble:
        return False
    return not (node.taints and any(taint.key == SCALE_DOWN_CANDIDATE for taint in node.taints))


def can_book(layout: Layout, pod: Pod, name: str) -> bool:
    """Whether the node still takes a running pod's replacement, if need be in the room of placeholders."""
    node, newcomer = layout.cluster.nodes.get(name), successor(layout.cluster, pod)
    filters = Filters(layout.preempted_by(newcomer) or layout, newcomer, pod)
    return node is not None and not filters.booking_refusal(node)
