"""The nodes to which a pod's replacement may be steered.

Steering overrules the scheduler's scores, but not the pod's own wishes. A target passes every filter, is healthy, is
not being emptied, suits the pod's preferences as well as its present node, and does not gather its workload.
"""

from functools import cached_property, partial
from itertools import chain
from typing import ClassVar

from unseat.base.wellknown import REQUEST_EVICT_ONLY, STEERING, ZONE
from unseat.cluster.workloads import named_node, needs_a_node, owner_uids, successor
from unseat.model import Node, Pod
from unseat.rules import annotations
from unseat.scheduling.filters import HOME, Filters
from unseat.scheduling.fit import preference
from unseat.scheduling.forecast import NodeClass, forecast, met_by_replacement
from unseat.scheduling.layout import Layout
from unseat.scheduling.topology import Topology
from unseat_planner.view import dependencies
from unseat_planner.view.effort import FORECAST_WORK
from unseat_planner.view.history import origin
from unseat_planner.view.protections import would_surge
from unseat_planner.view.view import View


def is_steerable(view: View, pod: Pod) -> bool:
    """Whether the pod's owner makes a replacement and leaves its node to the scheduler, and its team agrees."""
    view.depend_on_replicas(pod)
    view.depend_on(dependencies.NamespaceObject(pod.namespace))
    if annotations.opted_out(view.cluster, pod, STEERING):
        return False
    return needs_a_node(pod) and REQUEST_EVICT_ONLY not in pod.annotations and not named_node(view.cluster, pod)


class Targets:
    """Judges nodes as targets for one pod. A refusal is the end of a sentence such as "3 nodes ...".

    It is an Arrival: `pod` is the replacement, and `layout` is what that meets.
    """

    steered: ClassVar[bool] = True

    def __init__(self, view: View, layout: Layout, pod: Pod) -> None:
        view.depend_on_landing(pod)
        cluster = view.cluster
        self._view, self._original, self._home = view, pod, cluster.nodes[pod.node]
        surges = would_surge(view, pod)
        met = met_by_replacement(layout, pod, surges, view.policy.document.grace_period_seconds)
        self._filters = Filters.of_replacement(met, pod)
        self.pod, self.layout = self._filters.pod, layout.leave(pod) if surges else met
        self._lasting_topology = self._filters.topology
        if self._lasting_topology.has_preferences:  # these are judged once the pods that are leaving have gone
            self._lasting_topology = Topology(self.layout.vacated(), self.pod, default_spread=False)
        self._gathering = Gathering(view, self.layout, pod)

    @cached_property
    def classes(self) -> list[NodeClass]:
        """The nodes that pass the scheduler's filters, its favourites first. This costs a forecast."""
        self._view.work += FORECAST_WORK
        return forecast(self.layout, self.pod, self._view.policy.settings.scheduler_scoring, self._home.name).classes

    @cached_property
    def _soft_taints(self) -> int:
        return sum(each.effect == "PreferNoSchedule" for each in self.pod.template.rules.untolerated(self._home))

    def booked_on(self, node: str) -> Layout:
        """The layout after a move to the node."""
        return self.layout.book(successor(self.layout.cluster, self._original, node))

    def refusal(self, node: Node) -> str | None:
        """Why the node is no target, or None."""
        if refusal := self._filters.scheduler_refusal(node):
            return refusal
        if node.name == self._home.name:
            return HOME
        if objection := self._filters.objection(node):
            return objection
        if node.cordoned:
            return "are not ready, or marked for scale-down"
        if node.name in self.layout.held_nodes or node.name in self._view.being_emptied:
            return "are being emptied"
        return self.lost_wish(node)

    @property
    def minds_other_pods(self) -> bool:
        """Whether `lost_wish` reads where other pods are, and not only the node's taints and labels."""
        return self._lasting_topology.has_preferences or self._gathering.applies

    def lost_wish(self, node: Node) -> str | None:
        """What the pod or its workload would lose on a node that passes the filters, or None."""
        if node.taints and len(self.pod.template.rules.untolerated(node)) > self._soft_taints:
            return "have a PreferNoSchedule taint"
        if (terms := self.pod.template.preferences) and preference(terms, node) < preference(terms, self._home):
            return "suit its preferred node affinity less"
        return self._lasting_topology.lowered_preference(self._home, node) or self._gathering.refusal(node)


class Gathering:
    """The node and the zone in which one more replica would put a pod and all its peers, which were apart before."""

    def __init__(self, view: View, layout: Layout, pod: Pod) -> None:
        """In `layout` the pod has left."""
        cluster, owners = view.cluster, owner_uids(view.cluster, pod)
        self._node: str | None = None
        self._zone: str | None = None
        booked = (each for owner in owners for each in layout.bookings.owned_by.get(owner, ()))
        one_zone = len(cluster.nodes_by_label(ZONE).groups) < 2
        others, nodes, zones = [], set(), set()
        staying = filter(layout.stays, chain(*map(cluster.owned_by.__getitem__, owners), booked))
        for other in filter(view.peers(pod).include, staying):
            others.append(other)
            nodes.add(other.node)
            zones.add(cluster.domain(other, ZONE))
            if len(zones) > 1 or (one_zone and len(nodes) > 1):
                return
        origins = {pod.node, *map(partial(origin, view), others)}
        if len(nodes) == 1 and len(origins) > 1:
            self._node = nodes.pop()
        if zones and len({cluster.nodes[name].labels.get(ZONE) for name in origins if name in cluster.nodes}) > 1:
            self._zone = zones.pop()

    @property
    def applies(self) -> bool:
        return self._node is not None or self._zone is not None

    def refusal(self, node: Node) -> str | None:
        if node.name == self._node:
            return "would run all its replicas"
        if self._zone is not None and node.labels.get(ZONE) == self._zone:
            return "would put all its replicas in one zone"
        return None
