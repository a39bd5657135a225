"""The room that pods with spread or anti-affinity will need, so that other pods do not take it first."""

from collections import Counter
from collections.abc import Collection, Iterable

from unseat.base.wellknown import ZONE
from unseat.model import Demand, Pod
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import free_room, room_for

_LARGEST_GAP = 0.04  # of a node's cpu; a larger one on every node would leave no room for large pods


def is_constrained(pod: Pod) -> bool:
    return pod.template.has_hard_spread or _repels(pod)


def _repels(pod: Pod) -> bool:
    return any(term.role == "repel" for term in pod.template.terms)


class RoomToKeep:
    """For one layout. It goes by cpu alone."""

    def __init__(self, layout: Layout, staying: Collection[str], constrained: Iterable[Pod]) -> None:
        """The `constrained` pods are on nodes that are to go."""
        self._nodes, self._gap = layout.cluster.nodes, 0
        self._free = {name: (free_room(self._nodes[name], layout.usage(name)) or (0, 0))[0] for name in staying}
        self._spare_in_zone: Counter[str | None] = Counter()
        for name, free in self._free.items():
            self._spare_in_zone[self._zone(name)] += free
        for pod in (each for each in constrained if each.uid not in layout.leaving):
            cpu, _ = room_for(pod.template.demand)
            if pod.template.has_hard_spread:  # it can seldom leave its zone
                self._spare_in_zone[self._zone(pod.node)] -= cpu
            if _repels(pod):  # it needs the choice among many nodes
                self._gap = max(self._gap, cpu)

    def _zone(self, name: str) -> str | None:
        return self._nodes[name].labels.get(ZONE)

    def is_taken(self, demand: Demand, name: str) -> tuple[bool, bool]:
        """Whether a pod on this node would take room that is needed in its zone, and the node's last gap."""
        cpu, _ = room_for(demand)
        gap = min(self._gap, _LARGEST_GAP * self._nodes[name].allocatable.get("cpu", 0))
        return self._spare_in_zone[self._zone(name)] < cpu, self._free.get(name, 0) - cpu < gap
