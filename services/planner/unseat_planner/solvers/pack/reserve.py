"""Keeps packing from using up the room that the policy's `reserve` sets aside for the loss of nodes or of a zone."""

from collections import defaultdict
from collections.abc import Collection
from heapq import nlargest
from itertools import chain

from msgspec.structs import replace

from unseat.cluster.workloads import needs_a_node, successor
from unseat.model import Node, Pod
from unseat.protocol.reasons import Reason, Refusal
from unseat.rules.cordons import occupies_node
from unseat.rules.occupancy import nodes_in_use
from unseat.rules.reserve import Headroom, Loss, taints_of
from unseat.scheduling.filters import Filters
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import by_room, covers, plus, requests_of, room_for, rooms
from unseat_planner.view.history import origin
from unseat_planner.view.view import View

_MOST_TRIED = 60  # of one loss's pods; so many take about 10 ms to place
_MOST_NODES = 200  # finding the largest pods of a greater loss would take as long again
_WORK_PER_POD = 15


class ReserveCheck:
    """Judges the emptying of one node."""

    def __init__(self, view: View, node: Node, sources: Collection[str], kept: Collection[str]) -> None:
        """`sources` are being emptied, this node among them. The `kept` nodes stay even if they are empty."""
        self._view, self._node, self._sources, self._kept = view, node, sources, kept
        self._headroom = Headroom(view.cluster, view.policy, node, sources, kept)

    def by_sums(self) -> Refusal | None:
        """Refuses if the other nodes' free room is too little in all."""
        for loss in self._headroom.losses():
            if lacking := self._headroom.shortfall(loss, self._unusable(loss)):
                return self._refusal(loss, f"the pods would lack {_quantity(*lacking)}")
        return None

    def on_other_taints(self, layout: Layout) -> Refusal | None:
        """Refuses if the node's pods, where `layout` has booked them, use up the reserve of nodes with other taints."""
        view, nodes = self._view, layout.cluster.nodes
        arriving = defaultdict(list)
        for pod in (each for each in layout.booked if each.node in nodes):
            source = nodes.get(origin(view, pod))
            if source and taints_of(source) != (taints := taints_of(nodes[pod.node])):
                arriving[taints].append(pod)
        for pods in (each for each in arriving.values() if any(origin(view, pod) == self._node.name for pod in each)):
            kept = {*self._kept, *(pod.node for pod in pods)}
            headroom = Headroom(view.cluster, view.policy, nodes[pods[0].node], self._sources, kept)
            for loss in headroom.losses():
                if lacking := headroom.shortfall(loss, plus({}, pods)):
                    return self._refusal(loss, f"the pods would lack {_quantity(*lacking)}")
        return None

    def _unusable(self, loss: Loss) -> dict[str, int]:
        """Where not every pod is tried, each other node is taken to keep a gap of half an average pod."""
        requested, in_use = self._headroom.requested, len(nodes_in_use(self._view.cluster))
        if requested["pods"] * len(loss.nodes) <= _MOST_TRIED * in_use:
            return {}
        others = max(0, self._headroom.nodes - len(loss.nodes))
        return {
            name: amount * others // (2 * requested["pods"]) for name, amount in requested.items() if name != "pods"
        }

    def by_placing(self, layout: Layout) -> Refusal | None:
        """Refuses if one of the largest pods would find no node. In `layout` the node's own pods have moved."""
        layout = layout.vacated()
        for loss in self._headroom.losses():
            if len(loss.nodes) <= _MOST_NODES and (pod := self._first_without_node(layout, set(loss.nodes))):
                return self._refusal(loss, f"no node would take {pod.path}")
        return None

    def _first_without_node(self, layout: Layout, lost: set[str]) -> Pod | None:
        cluster, in_use = layout.cluster, nodes_in_use(layout.cluster)
        pods = (
            pod for name in sorted(lost) for pod in layout.staying_on(name) if occupies_node(pod) and needs_a_node(pod)
        )
        for pod in nlargest(_MOST_TRIED, pods, key=lambda pod: (room_for(pod.template.demand), pod.uid)):
            self._view.work += _WORK_PER_POD
            # What a spread constraint allows after a loss depends on whether the lost nodes are deleted.
            newcomer = successor(cluster, replace(pod, template=replace(pod.template, spread=())))
            filters = Filters(layout, newcomer)
            names = (name for name in by_room(layout, rooms(cluster), newcomer.template.demand) if name not in lost)
            staying = (name for name in names if name not in self._sources and (name in in_use or name in self._kept))
            if target := next((name for name in staying if not filters.refusal(cluster.nodes[name])), None):
                layout = layout.book(replace(newcomer, node=target))
            elif not self._is_tied(filters, lost):
                return pod
        return None

    def _is_tied(self, filters: Filters, lost: set[str]) -> bool:
        """Whether no other node would take the pod, however much room it had."""
        cluster, wanted = self._view.cluster, requests_of(filters.pod)
        others = (cluster.nodes[name] for name in chain(self._sources, nodes_in_use(cluster)) if name not in lost)
        return bool(filters.blanket_refusal) or not any(
            covers(node.allocatable, wanted)
            and filters.of_node.allows_if_empty(cluster, node)
            and not filters.layout_refusal(node)
            for node in others
        )

    def _refusal(self, loss: Loss, outcome: str) -> Refusal:
        detail = f"the reserve needs node {self._node.name}: without it, and after the loss of {loss.name}, {outcome}"
        return Refusal(Reason.RESERVE, detail)


def _quantity(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount / 1000:g} cores"
    if resource == "pods":
        return f"{amount} pod slots"
    return (
        f"{amount / 2**30:.3g} GiB of {resource}"
        if resource in ("memory", "ephemeral-storage")
        else f"{amount} {resource}"
    )
