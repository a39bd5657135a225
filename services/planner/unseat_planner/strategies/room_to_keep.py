"""The room that pods with spread or anti-affinity will need, so that other pods do not take it first."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

from unseat.base.wellknown import ZONE
from unseat.cluster.state import Cluster
from unseat.model import Pod
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import free_room, room_for

_LARGEST_GAP = 0.04  # of a node's cpu; a larger one on every node would leave no room for large pods


def is_constrained(pod: Pod) -> bool:
    return pod.template.has_hard_spread or _repels(pod)


def _repels(pod: Pod) -> bool:
    return bool(pod.template.terms) and any(term.role == "repel" for term in pod.template.terms)


class Needs(NamedTuple):
    """What the constrained pods on nodes that are to go will ask for, by their UID. It goes by cpu alone."""

    in_zone: dict[str, tuple[str | None, int]]  # pods with a hard spread, which can seldom leave their zone
    gaps: dict[str, int]  # pods with anti-affinity, which need the choice among many nodes

    @classmethod
    def of(cls, cluster: Cluster, pods: Iterable[Pod]) -> "Needs":
        needs = cls({}, {})
        for pod in filter(is_constrained, pods):
            cpu, _ = room_for(pod.template.demand)
            if pod.template.has_hard_spread:
                needs.in_zone[pod.uid] = cluster.domain(pod, ZONE), cpu
            if _repels(pod):
                needs.gaps[pod.uid] = cpu
        return needs


class RoomToKeep:
    """For one layout."""

    def __init__(self, layout: Layout, staying: Collection[str], needs: Needs) -> None:
        self._nodes, leaving = layout.cluster.nodes, layout.leaving
        self._free = {name: (free_room(self._nodes[name], layout.usage(name)) or (0, 0))[0] for name in staying}
        self._gap = max([cpu for uid, cpu in needs.gaps.items() if uid not in leaving], default=0)
        self._spare_in_zone: defaultdict[str | None, int] = defaultdict(int)
        for name, free in self._free.items():
            self._spare_in_zone[self._nodes[name].labels.get(ZONE)] += free
        for uid, (zone, cpu) in needs.in_zone.items():
            if uid not in leaving:
                self._spare_in_zone[zone] -= cpu

    def is_taken(self, cpu: int, name: str) -> tuple[bool, bool]:
        """Whether a pod on this node would take room that is needed in its zone, and the node's last gap."""
        node = self._nodes[name]
        gap = min(self._gap, _LARGEST_GAP * node.allocatable.get("cpu", 0))
        return self._spare_in_zone[node.labels.get(ZONE)] < cpu, self._free.get(name, 0) - cpu < gap
