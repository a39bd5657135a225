"""The nodes to which a pod's replacement may be steered.

Steering overrules the scheduler's scores, but not the pod's own wishes. A target passes every filter, is healthy, is
not being emptied, suits the pod's preferences as well as its present node, and does not gather its workload.
"""

from collections.abc import Collection

from unseat.cluster.workloads import successor, workload_of, workload_pods
from unseat.model import Node, Pod
from unseat.scheduling.fit import Habitat, preference, shortage, volumes_of
from unseat.scheduling.forecast import forecast, meets_its_replacement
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
    view.forecasts += 1
    sites = forecast(targets.layout, targets.replacement, view.policy.settings.scheduler_scoring, pod.node).sites
    return [name for site in sites for name in site.names if not targets.refusal_of_feasible(nodes[name])]


def is_allowed_target(view: View, layout: Layout, pod: Pod, node: str) -> bool:
    """Whether `allowed_targets` includes the node. To ask about several nodes, make one `Targets`."""
    return node in view.cluster.nodes and not Targets(view, layout, pod).refusal(view.cluster.nodes[node])


class Targets:
    """Judges nodes as targets for one pod. A refusal is the end of a sentence such as "3 nodes ..."."""

    def __init__(self, view: View, layout: Layout, pod: Pod) -> None:
        view.depend_on_landing(pod)
        cluster, template = view.cluster, pod.template
        self._view, self._home = view, cluster.nodes[pod.node]
        self.replacement = successor(cluster, pod)
        meets = meets_its_replacement(cluster, pod, view.policy.document.grace_period_seconds)
        self.layout = layout.leave(pod, at_once=not meets)  # what the replacement meets
        self._habitat = Habitat(template.rules, template.preferences, volumes_of(cluster, pod), ())
        self._topology = self._lasting_topology = Topology(self.layout, self.replacement, default_spread=False)
        if self._topology.has_preferences:  # these are judged once the pods that are leaving have gone
            self._lasting_topology = Topology(self.layout.vacated(), self.replacement, default_spread=False)
        self._attach_limits = AttachLimits(self.layout, self.replacement)
        self._is_tied = bool(template.resource_claims or (pod.claims and shared_volume(layout, pod)))
        self._soft_taints = sum(each.effect == "PreferNoSchedule" for each in template.rules.untolerated(self._home))
        self._preference = preference(template.preferences, self._home)
        workload = workload_of(cluster, pod).uid
        booked = (each for each in layout.booked if workload_of(cluster, each).uid == workload)
        others = [each for each in (*workload_pods(cluster, pod), *booked) if self.layout.stays(each)]
        self._gathering = Gathering(view, {each.node for each in others}, {pod.node, *map(view.origin, others)})

    def refusal(self, node: Node) -> str | None:
        """Why the node is no target, or None."""
        template = self.replacement.template
        return (
            shortage(template.demand, template.ports, node, self.layout.usage(node.name))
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
        standing = self._habitat.value(node)
        if isinstance(standing, str):
            return standing
        if not standing.welcoming or node.cordoned:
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

    def __init__(self, view: View, others: Collection[str], origins: Collection[str]) -> None:
        """`others` are the distinct nodes of the other replicas. `origins` are those that all replicas came from."""
        nodes = view.cluster.nodes

        def zones(names: Collection[str]) -> set[str | None]:
            return {nodes[name].labels.get(ZONE) for name in names if name in nodes}

        self._node = next(iter(others)) if len(others) == 1 and len(origins) > 1 else None
        zones_of_others = zones(others)
        self._zone = zones_of_others.pop() if len(zones_of_others) == 1 and len(zones(origins)) > 1 else None

    def refusal(self, node: Node) -> str | None:
        if node.name == self._node:
            return "would run all its replicas"
        if self._zone is not None and node.labels.get(ZONE) == self._zone:
            return "would put all its replicas in one zone"
        return None
