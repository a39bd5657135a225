"""What volumes allow: the nodes that each reaches, how many attach to a node, and who shares a ReadWriteOnce one."""

from collections.abc import Iterable, Iterator
from functools import partial

from unseat.base.wellknown import BETA_TOPOLOGY
from unseat.cluster.state import Cluster
from unseat.model import Node, PersistentVolume, PersistentVolumeClaim, Pod, Reach
from unseat.scheduling.layout import Layout

NOWHERE = Reach(terms=())
_ANY_DRIVER = "*"  # of an ephemeral volume that has no PersistentVolume yet, so that it counts against every limit


def volumes_of(cluster: Cluster, pod: Pod) -> tuple[Reach, ...]:
    """For each of the pod's claims, the nodes that can mount it."""

    def reach(name: str) -> Reach:
        claim = cluster.claims.get(f"{pod.namespace}/{name}")
        volume = cluster.volumes.get(claim.volume) if claim and not claim.deleting else None
        return volume.reach if volume else NOWHERE

    return tuple(map(reach, pod.claims))


def reaches(reach: Reach, node: Node) -> bool:
    if reach.terms is not None and not any(term.labels.matches(node.labels) for term in reach.terms):
        return False
    if not reach.zones or not any(key in node.labels for pair in BETA_TOPOLOGY.items() for key in pair):
        return True
    return all(
        node.labels.get(key, node.labels.get(BETA_TOPOLOGY.get(key, key))) in zones for key, zones in reach.zones
    )


def bound_volumes(cluster: Cluster, pod: Pod) -> Iterator[tuple[PersistentVolumeClaim, PersistentVolume]]:
    for name in pod.claims:
        claim = cluster.claims.get(f"{pod.namespace}/{name}")
        if claim and (volume := cluster.volumes.get(claim.volume)):
            yield claim, volume


def shared_volume(layout: Layout, pod: Pod) -> tuple[PersistentVolumeClaim, Pod] | None:
    """A claim of the pod's that stays attached to its node for another pod, with that pod."""
    for claim, volume in bound_volumes(layout.cluster, pod):
        users = layout.cluster.claim_users[claim.path] if volume.single_node else ()
        others = [each for each in users if each.node == pod.node and each.uid != pod.uid and layout.holds_room(each)]
        if others:
            return claim, min(others, key=lambda each: each.name)
    return None


def _ephemeral_volumes(cluster: Cluster, pod: Pod) -> list[PersistentVolume]:
    """A replacement gets ephemeral volumes of its own, like those of the pod that it replaces."""
    claims = cluster.ephemeral_claims[pod.replaces or pod.uid]
    return [volume for claim in claims if (volume := cluster.volumes.get(claim.volume))]


def needed_drivers(cluster: Cluster, pod: Pod) -> tuple[str, ...]:
    """The CSI drivers that mount the pod's volumes."""
    template = pod.template
    if not (cluster.csi_nodes and (pod.claims or template.ephemeral_volumes or template.inline_drivers)):
        return ()
    volumes = [*(volume for _, volume in bound_volumes(cluster, pod)), *_ephemeral_volumes(cluster, pod)]
    # A built-in volume type has no handle. If it does without its driver where the pod is, the kubelet mounts it.
    drivers = {each.driver for each in volumes if each.handle or not lacks_driver(cluster, pod.node, each.driver)}
    return tuple(sorted(drivers.union(template.inline_drivers) - {""}))


def lacks_driver(cluster: Cluster, node: str, driver: str) -> bool:
    """False if the node's drivers are not known."""
    csi_node = cluster.csi_nodes.get(node)
    return csi_node is not None and csi_node.drivers is not None and driver not in csi_node.drivers


def _attachments(cluster: Cluster, pods: Iterable[Pod]) -> dict[str, set[str]]:
    """The distinct volumes of these pods, by driver."""
    handles: dict[str, set[str]] = {}
    for pod in pods:
        ephemeral = _ephemeral_volumes(cluster, pod) if cluster.ephemeral_claims.groups else ()
        if pod.finished or not (pod.claims or ephemeral or pod.template.ephemeral_volumes):
            continue
        volumes = [volume for _, volume in bound_volumes(cluster, pod)]
        for volume in volumes:
            handles.setdefault(volume.driver, set()).add(volume.handle or volume.name)
        for own in ephemeral:
            if own not in volumes:
                handles.setdefault(own.driver, set()).add(f"{pod.uid}/{own.name}")
        for index in range(len(ephemeral), pod.template.ephemeral_volumes):
            handles.setdefault(_ANY_DRIVER, set()).add(f"{pod.uid}/{index}")
    return handles


def _of_driver(handles: dict[str, set[str]], driver: str) -> set[str]:
    """Those of the `_attachments` that count against the driver's limit."""
    return {*handles.get(driver, ()), *handles.get(_ANY_DRIVER, ())}


def _limits(cluster: Cluster, node: str) -> dict[str, int]:
    csi_node = cluster.csi_nodes.get(node)
    return csi_node.limits if csi_node else {}


def _free_slots(cluster: Cluster, driver: str, node: Node) -> int | None:
    limits = {name: limit for name, limit in _limits(cluster, node.name).items() if driver in (name, _ANY_DRIVER)}
    attached = _attachments(cluster, cluster.on_node[node.name]) if limits else {}
    return min((limit - len(_of_driver(attached, name)) for name, limit in limits.items()), default=None)


class AttachLimits:
    """The NodeVolumeLimits filter, for one pod that is to be placed."""

    def __init__(self, layout: Layout, pod: Pod) -> None:
        self._layout = layout
        self._wanted = _attachments(layout.cluster, [pod]) if layout.cluster.csi_nodes else {}

    @property
    def applies(self) -> bool:
        return bool(self._wanted)

    def uncertain(self) -> set[str]:
        """The nodes that `refusal` has to be asked about: those that are nearly full, or that the layout alters."""
        cluster, names = self._layout.cluster, set(self._layout.altered_usage if self._wanted else ())
        most = sum(map(len, self._wanted.values()))
        for driver in self._wanted:
            index = cluster.node_indexes.get(("attach", driver), partial(_free_slots, cluster, driver), of_pods=True)
            names.update(*(group for free, group in index.groups.items() if free < most))
        return names

    def refusal(self, node: str) -> str | None:
        if not self._wanted:
            return None
        attached = _attachments(self._layout.cluster, self._layout.present_on(node))
        for driver, limit in sorted(_limits(self._layout.cluster, node).items()):
            handles, there = _of_driver(self._wanted, driver), _of_driver(attached, driver)
            if not handles <= there and len(there | handles) > limit:
                return f"cannot attach another volume of {driver}"
        return None
