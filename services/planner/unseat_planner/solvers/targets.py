"""The nodes to which a pod's replacement may be steered.

Steering overrules the scheduler's scores, but not the pod's own wishes. A target passes every filter, is healthy, is
not being emptied, suits the pod's preferences as well as its present node, and does not gather its workload.
"""

from functools import cached_property
from itertools import chain
from typing import ClassVar

from msgspec.structs import replace

from unseat.cluster.workloads import owner_uids, successor
from unseat.model import Node, Pod
from unseat.scheduling.fit import NodeConstraints, preference, shortage, volumes_of
from unseat.scheduling.forecast import Site, forecast, meets_its_replacement
from unseat.scheduling.layout import Layout
from unseat.scheduling.topology import Topology
from unseat.scheduling.volumes import AttachLimits, shared_volume
from unseat.wellknown import ZONE
from unseat_planner.view.view import View


def allowed_targets(view: View, layout: Layout, pod: Pod) -> list[str]:
    """The names of all nodes to which the replacement may be steered, those that the scheduler likes best first.

    In `layout` the pod has not left yet. Pods that are leaving still hold their room, unless they are `gone`.
    """
    targets, nodes = Targets(view, layout, pod), view.cluster.nodes
    return [name for site in targets.sites for name in site.names if not targets.refusal_of_feasible(nodes[name])]


def is_allowed_target(view: View, layout: Layout, pod: Pod, node: str) -> bool:
    """Whether `allowed_targets` includes the node. To ask about several nodes, make one `Targets`."""
    return node in view.cluster.nodes and not Targets(view, layout, pod).refusal(view.cluster.nodes[node])


class Targets:
    """Judges nodes as targets for one pod. A refusal is the end of a sentence such as "3 nodes ...".

    It is an Arrival: `pod` is the replacement, and `layout` is what that meets.
    """

    steered: ClassVar[bool] = True

    def __init__(self, view: View, layout: Layout, pod: Pod) -> None:
        view.depend_on_landing(pod)
        cluster, template = view.cluster, pod.template
        self._view, self._home = view, cluster.nodes[pod.node]
        self.pod = successor(cluster, pod)
        surges = view.surges(pod)
        meets = surges or meets_its_replacement(cluster, pod, view.policy.document.grace_period_seconds)
        self.layout = layout.leave(pod, at_once=not meets)
        self._room = layout if meets else self.layout  # the same usage, which `layout` has often added up already
        self._constraints = NodeConstraints(template.rules, template.preferences, volumes_of(cluster, pod), ())
        self._topology = self._lasting_topology = Topology(
            layout.release(pod) if surges else self.layout, self.pod, default_spread=False
        )
        if self._topology.has_preferences:  # these are judged once the pods that are leaving have gone
            self._lasting_topology = Topology(self.layout.vacated(), self.pod, default_spread=False)
        self._attach_limits = AttachLimits(self.layout, self.pod)
        self._is_tied = bool(template.resource_claims or (pod.claims and shared_volume(layout, pod)))
        self._soft_taints = sum(each.effect == "PreferNoSchedule" for each in template.rules.untolerated(self._home))
        self._preference = preference(template.preferences, self._home)
        self._gathering = Gathering(view, self.layout, pod)

    @cached_property
    def sites(self) -> list[Site]:
        """The nodes that pass the scheduler's filters, its favourites first. This costs a forecast."""
        self._view.forecasts += 1
        return forecast(self.layout, self.pod, self._view.policy.settings.scheduler_scoring, self._home.name).sites

    def booked_on(self, node: str) -> Layout:
        """The layout after a move to the node."""
        return self.layout.book(replace(self.pod, node=node))

    def refusal(self, node: Node) -> str | None:
        """Why the node is no target, or None."""
        template = self.pod.template
        return (
            shortage(template.demand, template.ports, node, self._room.usage(node.name))
            or self._topology.refusal(node)
            or self._attach_limits.refusal(node.name)
            or self.refusal_of_feasible(node)
        )

    def refusal_of_feasible(self, node: Node) -> str | None:
        """The same, for a node that is known to have room and to pass the topology filters."""
        if node.name == self._home.name:
            return "are where it runs now"
        if self._is_tied:
            return "cannot take over its claims"
        standing = self._constraints.value(node)
        if isinstance(standing, str):
            return standing
        if not standing.accepting or node.cordoned:
            return "are not ready, or marked for scale-down"
        if node.name in self.layout.held_nodes or node.name in self._view.being_emptied:
            return "are being emptied"
        if standing.soft_taints > self._soft_taints:
            return "have a PreferNoSchedule taint"
        if standing.preference < self._preference:
            return "suit its preferred node affinity less"
        return self._lasting_topology.lowered_preference(self._home, node) or self._gathering.refusal(node)


class Gathering:
    """The node and the zone in which one more replica would put all of a workload, which was apart before."""

    def __init__(self, view: View, layout: Layout, pod: Pod) -> None:
        """In `layout` the pod has left."""
        cluster, owners = view.cluster, owner_uids(view.cluster, pod)
        self._node: str | None = None
        self._zone: str | None = None
        booked = (each for each in layout.booked if each.owner_uid in owners)
        one_zone = len(cluster.node_indexes.get(("label", ZONE), lambda node: node.labels.get(ZONE)).groups) < 2
        others, nodes, zones = [], set(), set()
        for other in filter(layout.stays, chain(*map(cluster.owned_by.__getitem__, owners), booked)):
            others.append(other)
            nodes.add(other.node)
            zones.add(cluster.domain(other, ZONE))
            if len(zones) > 1 or (one_zone and len(nodes) > 1):
                return
        origins = {pod.node, *map(view.origin, others)}
        if len(nodes) == 1 and len(origins) > 1:
            self._node = nodes.pop()
        if zones and len({cluster.nodes[name].labels.get(ZONE) for name in origins if name in cluster.nodes}) > 1:
            self._zone = zones.pop()

    def refusal(self, node: Node) -> str | None:
        if node.name == self._node:
            return "would run all its replicas"
        if self._zone is not None and node.labels.get(ZONE) == self._zone:
            return "would put all its replicas in one zone"
        return None
