"""Adds nodes for Pending pods, as Cluster Autoscaler does with node groups that it keeps balanced."""

from collections import Counter
from collections.abc import Callable, Hashable
from functools import partial
from itertools import count

from msgspec.structs import replace

from unseat.base.wellknown import HOSTNAME, ZONE, is_gpu
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import named_node
from unseat.model import AnyObject, Node, Pod
from unseat.rules.disruption import may_be_removed
from unseat.scheduling.filters import Filters
from unseat.scheduling.forecast import fitting_nodes
from unseat.scheduling.layout import Layout
from unseat_sim.kubernetes.autoscaler import SCAN_SECONDS
from unseat_sim.kubernetes.new_nodes import NodeTemplate, node_like
from unseat_sim.kubernetes.store import Store

_LOWEST_PRIORITY = -10  # Cluster Autoscaler's --expendable-pods-priority-cutoff


def _size(node: Node) -> Hashable:
    """Memory is left out, since it differs a little among machines of one type."""
    return node.allocatable.get("cpu"), sum(amount for name, amount in node.allocatable.items() if is_gpu(name))


def _kind(node: Node) -> Hashable:
    fresh = node_like(node, "", 0)
    return _size(node), fresh.taints, frozenset(item for item in fresh.labels.items() if item[0] != HOSTNAME)


def _hardest_first(pod: Pod) -> tuple[bool, int, str]:
    """Pods that may go anywhere come last. They would fill the zone that another needs, and so cost a node more."""
    template = pod.template
    return not (template.spread or template.terms or pod.claims), -template.demand.scored_cpu, pod.uid


class ScaleUp:
    def __init__(self, store: Store, seconds: float, add: Callable[[NodeTemplate, str], None]) -> None:
        """It can add the kinds of node that the cluster has now. One is ready `seconds` after it was asked for."""
        self._store, self._seconds, self._add = store, seconds, add
        cluster = store.cluster
        nodes = [node for _, node in sorted(cluster.nodes.items()) if may_be_removed(node) and not node.cordoned]
        one_of_each = {_kind(node): node.name for node in reversed(nodes)}
        self._templates = [NodeTemplate.of(cluster, name) for name in sorted(one_of_each.values())]
        self._sizes = Counter(map(_size, nodes))
        self._taken_names, self._serial = set(cluster.nodes), count(1)
        self._busy = False  # a scan is due, or nodes are on their way
        self._stopped = False
        store.parts.append(self._observe)
        self._scan_soon()

    def stop(self) -> None:
        self._stopped = True

    def _observe(self, _: AnyObject | None, new: AnyObject | None) -> None:
        if isinstance(new, Pod) and new.unschedulable:
            self._scan_soon()

    def _scan_soon(self) -> None:
        if not self._busy:
            self._busy = True
            self._store.after(SCAN_SECONDS, self._scan)

    def _scan(self) -> None:
        pods = filter(self._wants_a_node, self._store.cluster.on_node[""])
        if ordered := self._estimate(sorted(pods, key=_hardest_first)):
            self._store.after(self._seconds, partial(self._deliver, ordered))
        else:
            self._busy = False

    def _wants_a_node(self, pod: Pod) -> bool:
        has_one = pod.nominated or pod.owner_kind == "DaemonSet" or named_node(self._store.cluster, pod)
        return pod.unschedulable and not has_one and (pod.template.priority or 0) >= _LOWEST_PRIORITY

    def _deliver(self, ordered: dict[str, NodeTemplate]) -> None:
        """The scheduler may fill them otherwise than the estimate did, so another scan follows."""
        self._busy = False
        if not self._stopped:
            for name, template in ordered.items():
                self._add(template, name)
            self._scan_soon()

    def _estimate(self, pods: list[Pod]) -> dict[str, NodeTemplate]:
        """The nodes to add, by name. In a copy of the cluster, each pod takes the first of them that it fits on."""
        ordered: dict[str, NodeTemplate] = {}
        if not pods:
            return ordered
        trial, hopeless = Cluster(self._store.cluster.objects()), set[Hashable]()
        for pod in pods:
            if (alike := (pod.owner_uid, pod.template, pod.claims)) in hopeless:
                continue
            if fitting := fitting_nodes(Layout(trial), pod):
                name = next((name for name in ordered if name in fitting), None) or min(fitting)
            elif found := self._new_node_for(trial, pod):
                name, ordered[name] = found
            else:
                hopeless.add(alike)
                continue
            trial.apply(replace(pod, node=name))
        return ordered

    def _new_node_for(self, trial: Cluster, pod: Pod) -> tuple[str, NodeTemplate] | None:
        """Adds a node that it fits on to `trial`: of the most common size, in the zone that has the fewest."""
        in_zone = Counter(node.labels.get(ZONE) for node in trial.nodes.values())

        def preference(template: NodeTemplate) -> tuple[int, int]:
            return -self._sizes[_size(template.node)], in_zone[template.node.labels.get(ZONE)]

        serial = next(self._serial)
        for template in sorted(self._templates, key=preference):
            name = f"{template.node.name}-new{serial}"
            while name in self._taken_names:  # by --add-nodes
                name += "a"
            node = node_like(template.node, name, self._store.now)
            if not pod.template.rules.admits(node):
                continue
            added: list[AnyObject] = [node]
            added += [replace(each, uid=f"{each.uid}-{name}", node=name) for each in template.daemons]
            for item in added:
                trial.apply(item)
            if not Filters(Layout(trial), pod).scheduler_refusal(node):
                return name, template
            for item in reversed(added):
                trial.apply(item, removed=True)
        return None
