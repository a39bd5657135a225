"""The room that a plan in the making has reserved, and the moves by which it clears a node."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

from unseat.cluster.workloads import successor
from unseat.model import Pod
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import Amounts, free_amounts, plus
from unseat_planner.view.terminating import keeping_room
from unseat_planner.view.view import View


class Reservations(Struct, frozen=True):
    """A layout with quick sums of each node's free room. The sums narrow a search; the filters have the last word."""

    layout: Layout  # in which the pods that are going still hold their room
    booked: Mapping[str, Amounts]  # `free`, for the nodes on which pods are booked
    going: Mapping[str, Amounts]  # `free_later`, for the nodes that pods are leaving
    closed: frozenset[str] = frozenset()  # nodes that are being cleared, or are kept for a pod
    receiving: frozenset[str] = frozenset()  # the targets of planned groups, which no other group may clear

    @classmethod
    def of(cls, view: View, layout: Layout) -> "Reservations":
        cluster, booked, going = view.cluster, dict[str, Amounts](), dict[str, Amounts]()
        reserved = cls(layout, booked, going)
        for pod in filter(layout.holds_room, layout.booked):
            booked[pod.node] = plus(reserved.free(pod.node), [pod], -1)
        for uid in (layout.leaving | cluster.terminating.keys()) - keeping_room(view):
            if (leaver := cluster.pods.get(uid)) and layout.holds_room(leaver):
                going[leaver.node] = plus(reserved.free_later(leaver.node), [leaver])
        return reserved

    def free(self, node: str) -> Amounts:
        """What is left on the node while the pods that are going are still there. Do not modify it."""
        return self.booked.get(node) or free_amounts(self.layout.cluster, node)

    def free_later(self, node: str) -> Amounts:
        """What is left on the node once those pods have gone. Do not modify it."""
        return self.going.get(node) or self.free(node)

    def book(self, pod: Pod, node: str) -> "Reservations":
        """With room booked for the pod on the node."""
        booked, going = self.booked, self.going
        if node in self.layout.cluster.nodes:
            booked = {**booked, node: plus(self.free(node), [pod], -1)}
        if node in going:
            going = {**going, node: plus(going[node], [pod], -1)}
        layout = self.layout.book(replace(pod, node=node))
        return Reservations(layout, booked, going, self.closed, self.receiving)

    def leave(self, pod: Pod) -> "Reservations":
        going = {**self.going, pod.node: plus(self.free_later(pod.node), [pod])}
        return Reservations(self.layout.leave(pod), self.booked, going, self.closed, self.receiving)

    def close(self, *nodes: str) -> "Reservations":
        return replace(self, closed=self.closed.union(nodes))

    def reopen(self, node: str) -> "Reservations":
        return replace(self, closed=self.closed - {node})

    def expect(self, targets: Iterable[str]) -> "Reservations":
        return replace(self, receiving=self.receiving.union(targets))


class Relocation(NamedTuple):
    """One planned move."""

    uid: str
    source: str
    target: str
    beneficiary: str  # the path of the pod that needs its room
    steer: bool = True
    room: tuple[str, ...] = ()  # see Step


class Chain(NamedTuple):
    """The moves that clear a node, each after those that free its room, and the reservations that have them."""

    node: str
    reserved: Reservations
    moves: tuple[Relocation, ...] = ()

    def pods_leaving(self, node: str) -> list[Pod]:
        pods = self.reserved.layout.cluster.pods
        return [pods[move.uid] for move in self.moves if move.source == node and move.uid in pods]

    def then(self, move: Relocation) -> "Chain":
        cluster = self.reserved.layout.cluster
        pod = cluster.pods[move.uid]
        reserved = self.reserved.leave(pod).book(successor(cluster, pod), move.target)
        return Chain(self.node, reserved, (*self.moves, move))
