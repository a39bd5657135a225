"""A plan in the making, with quick sums of the room that it leaves on each node.

The sums only narrow a search. `Targets` and `Seat` have the last word on whether a pod fits.
"""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster
from unseat.model import Node, Pod
from unseat.scheduling.fit import accepts_pods
from unseat.scheduling.layout import Layout
from unseat_planner.view.view import View

Amounts = dict[str, int]  # by resource name, with "pods" for pod slots


def requests_of(pod: Pod) -> Amounts:
    return dict((pod.resized or pod.template.demand).requests, pods=1)


def covers(free: Amounts, wanted: Amounts) -> bool:
    for name, amount in wanted.items():  # noqa: SIM110 (a generator would double the cost of a hot path)
        if amount > free.get(name, 0):
            return False
    return True


def plus(amounts: Amounts, pods: Iterable[Pod], sign: int = 1) -> Amounts:
    """The amounts with the pods' requests added, or subtracted if `sign` is -1."""
    total = dict(amounts)
    for pod in pods:
        total["pods"] = total.get("pods", 0) + sign
        for name, amount in (pod.resized or pod.template.demand).requests:
            total[name] = total.get(name, 0) + sign * amount
    return total


def share_of(amounts: Amounts, node: Node) -> float:
    """The amounts as fractions of what the node has, summed."""
    return sum(amount / total for name, amount in amounts.items() if (total := node.allocatable.get(name)))


def free_now(cluster: Cluster, node: Node) -> Amounts:
    usage = cluster.usage(node.name)
    free = {name: total - usage.requests.get(name, 0) for name, total in node.allocatable.items()}
    free["pods"] = node.allocatable.get("pods", 0) - usage.pods
    return free


class Size(NamedTuple):
    """The three amounts that rule out most nodes."""

    cpu: int
    memory: int
    devices: int  # all extended resources, such as GPUs

    @classmethod
    def of(cls, amounts: Amounts) -> "Size":
        devices = sum(amount for name, amount in amounts.items() if "/" in name and amount > 0)
        return cls(max(0, amounts.get("cpu", 0)), max(0, amounts.get("memory", 0)), devices)


Room = tuple[float, int, int, int, str]  # a node's free share, its free Size, and its name


def rooms(cluster: Cluster) -> list[Room]:
    """What is free now on each node that takes pods, the fullest first."""
    return cluster.node_indexes.get("rooms", partial(_room, cluster), of_pods=True).derived(_fullest_first)


def _room(cluster: Cluster, node: Node) -> Room | None:
    if node.cordoned or not accepts_pods(node):
        return None
    free = free_now(cluster, node)
    return share_of(free, node), *Size.of(free), node.name


def _fullest_first(index: NodeIndex) -> list[Room]:
    return sorted(index.groups)


@dataclass(frozen=True)
class Draft:
    """The cluster with the open moves and the planned ones. Like a Layout, it must not outlive a change."""

    layout: Layout  # in which the pods that are going still hold their room
    booked: Mapping[str, Amounts]  # `free`, for the nodes on which pods are booked
    going: Mapping[str, Amounts]  # `free_later`, for the nodes that pods are leaving
    closed: frozenset[str] = frozenset()  # nodes that are being cleared, or are kept for a pod
    receiving: frozenset[str] = frozenset()  # the targets of planned groups, which no other group may clear
    _free_now: dict[str, Amounts] = field(default_factory=dict)

    @classmethod
    def of(cls, view: View, unplaced: Container[str] = ()) -> "Draft":
        """`unplaced` are the UIDs of pods to find room for. If one is a replacement, its move's booking is void."""
        cluster, layout = view.cluster, view.layout
        awaited = (move for move in view.moves.values() if move.needs_room)
        if void := {move.pod.successor_uid() for move in awaited if move.replacement in unplaced}:
            layout = layout.without_booked(void)
        booked: dict[str, Amounts] = {}
        going: dict[str, Amounts] = {}
        draft = cls(layout, booked, going)
        for pod in filter(layout.holds_room, layout.booked):
            booked[pod.node] = plus(draft.free(pod.node), [pod], -1)
        for uid in (layout.leaving | cluster.terminating.keys()) - view.keeping_room:
            if (leaver := cluster.pods.get(uid)) and layout.holds_room(leaver):
                going[leaver.node] = plus(draft.free_later(leaver.node), [leaver])
        return draft

    def free(self, node: str) -> Amounts:
        """What is left on the node while the pods that are going are still there. Do not modify it."""
        if not (free := self.booked.get(node) or self._free_now.get(node)):
            cluster = self.layout.cluster
            free = self._free_now[node] = free_now(cluster, cluster.nodes[node])
        return free

    def free_later(self, node: str) -> Amounts:
        """What is left on the node once those pods have gone. Do not modify it."""
        return self.going.get(node) or self.free(node)

    def book(self, pod: Pod) -> "Draft":
        """With room booked for the pod on the node that it names."""
        booked, going = self.booked, self.going
        if pod.node in self.layout.cluster.nodes:
            booked = {**booked, pod.node: plus(self.free(pod.node), [pod], -1)}
        if pod.node in going:
            going = {**going, pod.node: plus(going[pod.node], [pod], -1)}
        return Draft(self.layout.book(pod), booked, going, self.closed, self.receiving, self._free_now)

    def leave(self, pod: Pod) -> "Draft":
        going = {**self.going, pod.node: plus(self.free_later(pod.node), [pod])}
        return Draft(self.layout.leave(pod), self.booked, going, self.closed, self.receiving, self._free_now)

    def close(self, *nodes: str) -> "Draft":
        return replace(self, closed=self.closed.union(nodes))

    def expect(self, targets: Iterable[str]) -> "Draft":
        return replace(self, receiving=self.receiving.union(targets))

    def reopen(self, node: str) -> "Draft":
        return replace(self, closed=self.closed - {node})
