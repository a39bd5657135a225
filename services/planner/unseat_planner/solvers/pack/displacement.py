"""Makes room on a node that stays, for a pod that fits nowhere, by moving one pod from there to another node.

A few pods that are tied to a full zone, or one large pod, would otherwise keep a nearly empty node.
"""

from collections.abc import Iterator
from functools import cached_property
from itertools import chain, islice
from typing import Any, NamedTuple

from unseat.cluster.workloads import owner_uids, replacement_demand
from unseat.model import Node, Pod
from unseat.protocol.reasons import Reason
from unseat.rules.occupancy import nodes_in_use, pods_to_move
from unseat.scheduling.filters import Filters
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import covers, requests_of, room_for, rooms
from unseat_planner.placement.choice import can_steer
from unseat_planner.placement.gain import Goal
from unseat_planner.placement.landing import Placement
from unseat_planner.placement.steered import Steered
from unseat_planner.solvers.balancing import balancing_refusal
from unseat_planner.strategies.base import Precondition, Violation
from unseat_planner.strategies.packing import PackingStrategy
from unseat_planner.strategies.room_to_keep import is_constrained
from unseat_planner.victims.blockers import is_held_back
from unseat_planner.victims.order import prefers_no_eviction, victim_key
from unseat_planner.view.history import moves_of
from unseat_planner.view.terminating import keeping_room, may_not_stop

# These bound the search, which is made for every node that fails, to about the cost of planning one node.
_NODES_SEEN, _NODES_TRIED, _VICTIMS_TRIED = 64, 6, 2
_WORK_PER_NODE = 10


class Room(NamedTuple):
    """A pod's placement, in a layout from which the pods that make room for it have gone."""

    placement: Placement
    extra: tuple[Violation, Placement] | None = None  # the move of such a pod, unless it is on its way out already


class Displacer:
    """For one attempt to empty a node."""

    def __init__(
        self,
        goal: Goal,
        strategy: PackingStrategy[Any],
        node: Node,
        start: Layout,
        sources: set[str],
        begun: bool,
        stuck: set[str],
    ) -> None:
        """The `sources` are being emptied, and take no pods.

        It adds to `stuck` the victims that have nowhere to go even at the `start`, before this attempt takes any room.
        """
        self._view, self._goal, self._strategy, self._steered = goal.view, goal, strategy, Steered(goal)
        self._node, self._sources, self._begun, self._stuck = node, sources, begun, stuck
        self._start, self._planned = start, 0

    @cached_property
    def _allowed_moves(self) -> int:
        """Earlier ones count, or pods that keep taking the room that is made could cause moves without end."""
        earlier = moves_of(self._view, self._strategy.cause(self._goal.scope)) if self._begun else []
        made = sum(move.group == self._node.name != move.pod.node for move, _ in earlier)
        return self._strategy.extra_evictions(self._view, self._node) - made

    def make_room(self, layout: Layout, violation: Violation) -> Room | None:
        """Room that pods on their way out are about to free, or else that one more move would."""
        view = self._view
        if not self._strategy.extra_evictions(view, self._node):
            return None
        nodes = self._nodes_for(layout, violation.pod)
        for node in nodes:
            if (going := self._going(layout, node)) and (room := self._after(layout, violation, node, going)):
                return room
        for node in nodes[:_NODES_TRIED] if self._planned < self._allowed_moves else ():
            view.work += _WORK_PER_NODE
            for victim in islice(self._victims(layout, violation.pod, node), _VICTIMS_TRIED):
                if room := self._displace(layout, violation, victim):
                    self._planned += 1
                    return room
        return None

    def _nodes_for(self, layout: Layout, pod: Pod) -> list[str]:
        """The staying nodes in use that the pod's rules allow, its earlier target first, and then the roomiest."""
        view, cluster = self._view, self._view.cluster
        staying, in_use = self._strategy.staying_nodes(view), nodes_in_use(cluster)
        names = (view.previous_targets.get(pod.uid, ""), *sorted({cluster.pods[uid].node for uid in self._displaced()}))
        roomiest = (name for _, name in reversed(rooms(cluster).ordered()))
        usable = (
            name for name in chain(names, roomiest) if name in staying and name in in_use and name not in self._sources
        )
        filters = Filters.of_replacement(layout.leave(pod), pod)
        nodes = map(cluster.nodes.__getitem__, dict.fromkeys(islice(usable, _NODES_SEEN)))
        return [
            each.name for each in nodes if not (filters.of_node.static_refusal(each) or filters.layout_refusal(each))
        ]

    def _displaced(self) -> list[str]:
        """The UIDs of the pods that open moves take off a node in order to empty another."""
        moves, pods = self._view.moves.items(), self._view.cluster.pods
        return [uid for uid, move in moves if uid in pods and move.group_node != move.pod.node]

    def _going(self, layout: Layout, node: str) -> tuple[str, ...]:
        """The UIDs of the node's pods that are on their way out, and whose room can be counted on."""
        cluster, kept = self._view.cluster, keeping_room(self._view)
        present = cluster.on_node.groups.get(node, {})
        going = (present.keys() & layout.leaving) | (present.keys() & cluster.terminating.keys())
        return tuple(sorted(uid for uid in going if not (present[uid].finished or uid in kept)))

    def _after(self, layout: Layout, violation: Violation, node: str, going: tuple[str, ...]) -> Room | None:
        placement = self._steered.place_on(layout.without(going), violation, [node])
        return Room(placement) if placement else None

    def _victims(self, layout: Layout, pod: Pod, node: str) -> Iterator[Pod]:
        """The node's pods that could go at once, and would leave enough. The largest leaves room for further pods."""
        view, cluster = self._view, self._view.cluster
        used = layout.without(self._going(layout, node)).usage(node).requests
        total, own = cluster.nodes[node].allocatable, owner_uids(cluster, pod)
        wanted = replacement_demand(cluster, pod).requests
        lacking = {name: amount + used.get(name, 0) - total.get(name, 0) for name, amount in wanted}
        if self._goal.objector and max(lacking.values(), default=0) <= 0:
            return iter(())  # the room is there, and another strategy is what keeps the pod out
        candidates = [
            each
            for each in pods_to_move(cluster, node)
            if covers(requests_of(each), lacking) and layout.stays(each) and each.owner_uid not in own
        ]

        def order(each: Pod) -> tuple[object, ...]:
            cpu, _ = room_for(each.template.demand)
            return each.uid not in view.previous_targets, victim_key(view, each, gain=cpu), each.path

        return (each for each in sorted(candidates, key=order) if self._has_a_gap(layout, each) and self._may_go(each))

    def _has_a_gap(self, layout: Layout, pod: Pod) -> bool:
        return next(self._receivers(layout, pod), None) is not None

    def _may_go(self, pod: Pod) -> bool:
        """Nothing is wrong with where this pod runs, so any doubt spares it."""
        view = self._view
        if not pod.ready or is_constrained(pod) or prefers_no_eviction(view, pod) or may_not_stop(view, pod):
            return False
        refusal = balancing_refusal(view, self._strategy.rule, pod)
        return not (refusal or is_held_back(view, pod)) and can_steer(view, pod)

    def _receivers(self, layout: Layout, pod: Pod) -> Iterator[str]:
        view, in_use = self._view, nodes_in_use(self._view.cluster)
        names = self._strategy.staying_by_room(view, layout, replacement_demand(view.cluster, pod), set())
        return (name for name in names if name in in_use and name != pod.node and name not in self._sources)

    def _displace(self, layout: Layout, violation: Violation, victim: Pod) -> Room | None:
        if victim.uid in self._stuck:
            return None
        pod, node = violation.pod, victim.node
        detail = f"moving it makes room on node {node} for {pod.path}, so that node {pod.node} can be emptied"
        extra = Violation(victim, Reason.UNDERUSED, detail, Precondition.LOWERS_EXCESS)
        if not (moved := self._place(layout, extra)):
            if layout is self._start or not self._place(self._start, extra):
                self._stuck.add(victim.uid)
            return None
        room = self._after(moved.layout, violation, node, self._going(moved.layout, node))
        return room and room._replace(extra=(extra, moved))

    def _place(self, layout: Layout, extra: Violation) -> Placement | None:
        names = self._strategy.in_filling_order(self._view, layout, extra.pod, self._receivers(layout, extra.pod))
        return self._steered.place_on(layout, extra, islice(names, _NODES_SEEN))
