"""What volumes allow: the nodes that each reaches, how many attach to a node, and who shares a ReadWriteOnce one."""

from collections.abc import Iterable, Iterator
from functools import partial

from unseat.base.wellknown import BETA_TOPOLOGY
from unseat.cluster.state import Cluster
from unseat.model import Node, PersistentVolume, PersistentVolumeClaim, Pod, Reach
from unseat.scheduling.layout import Layout

NOWHERE = Reach(terms=())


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


def _attachments(cluster: Cluster, pods: Iterable[Pod]) -> dict[str, set[str]]:
    """The distinct volumes of these pods, by driver."""
    handles: dict[str, set[str]] = {}
    for pod in pods:
        # A replacement gets ephemeral volumes of its own, like those of the pod that it replaces.
        ephemeral = cluster.ephemeral_claims[pod.replaces or pod.uid]
        if pod.finished or not (pod.claims or ephemeral):
            continue
        volumes = [volume for _, volume in bound_volumes(cluster, pod)]
        for volume in volumes:
            handles.setdefault(volume.driver, set()).add(volume.handle or volume.name)
        for claim in ephemeral:
            if (own := cluster.volumes.get(claim.volume)) and own not in volumes:
                handles.setdefault(own.driver, set()).add(f"{pod.uid}/{claim.name}")
    return handles


def _limit(cluster: Cluster, node: str, driver: str) -> int | None:
    csi_node = cluster.csi_nodes.get(node)
    return csi_node.limits.get(driver) if csi_node else None


def _free_slots(cluster: Cluster, driver: str, node: Node) -> int | None:
    limit = _limit(cluster, node.name, driver)
    return None if limit is None else limit - len(_attachments(cluster, cluster.on_node[node.name]).get(driver, ()))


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
        for driver, handles in self._wanted.items():
            index = cluster.node_indexes.get(("attach", driver), partial(_free_slots, cluster, driver), of_pods=True)
            names.update(*(group for free, group in index.groups.items() if free < len(handles)))
        return names

    def refusal(self, node: str) -> str | None:
        if not self._wanted:
            return None
        attached = _attachments(self._layout.cluster, self._layout.present_on(node))
        for driver, handles in sorted(self._wanted.items()):
            limit, there = _limit(self._layout.cluster, node, driver), attached.get(driver, set())
            if limit is not None and not handles <= there and len(there | handles) > limit:
                return f"cannot attach another volume of {driver}"
        return None
