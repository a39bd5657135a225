"""Clears a node by steering its victims elsewhere, and in turn makes room for a victim that has none."""

import sys
from collections.abc import Callable, Collection, Hashable, Iterator
from functools import partial
from itertools import islice

from unseat.cluster.workloads import successor
from unseat.model import Node, Pod
from unseat.scheduling.filters import NodeFilters
from unseat.scheduling.preemption import priority_of
from unseat.scheduling.room import Amounts, covers, plus, requests_of, rooms, with_room
from unseat_planner.placement.choice import can_steer, landing_for
from unseat_planner.placement.gain import Goal
from unseat_planner.placement.targets import Targets
from unseat_planner.solvers.make_room.kinds import allowed_nodes
from unseat_planner.solvers.make_room.mover import Mover, Obstacle
from unseat_planner.solvers.make_room.reservations import Chain, Relocation, Reservations
from unseat_planner.solvers.make_room.victim_sets import Newcomer
from unseat_planner.strategies.base import owner_scope
from unseat_planner.victims.blockers import blocker
from unseat_planner.view.terminating import may_not_stop, vacated
from unseat_planner.view.view import View

_MAX_DEPTH = 3  # each level waits for the one below it to terminate, and all must end within `moveTimeout`
_NO_CHAIN = 100  # the length that stands for a chain that was not found
# The search is greedy. These bound its breadth, so that one node takes a few milliseconds in a cluster of any size.
_TARGETS_COMPARED = 16
_ROOMIEST_NODES = 300  # among which a chain looks for a node to clear
_CHAINS_COMPARED = (0, 3, 8)  # by how many more levels of moves may follow
_VICTIM_SETS_TRIED = 3  # on a node that is cleared for a victim


class SteeredMover(Mover):
    """Chooses a target for each victim, which the evictor then reserves."""

    side_by_side = True
    _work_limit = 0  # for the node that is being cleared

    @staticmethod
    def allowance(view: View, spent: int) -> int:
        return view.effort.room_work - spent

    def can_move(self, pod: Pod) -> bool:
        return can_steer(self.view, pod)

    def expected_moves(self, victims: list[Pod]) -> int:
        """How many moves it takes, if each victim needs as long a chain as the last of its kind."""
        return sum(1 + self.context.chain_lengths.get(self._kind(pod), 0) for pod in victims)

    def _kind(self, victim: Pod) -> Hashable:
        template = victim.template
        owner = victim.owner_uid if template.terms or template.spread or template.preferences else ""
        filters = NodeFilters.of(self.view.layout, victim)
        return filters, template.demand.requests, owner, priority_of(self.need.pod)

    def clear(self, reserved: Reservations, node: str) -> Chain | None:
        self._work_limit = self.work + self.view.effort.chain_work
        pod = self.need.newcomer
        start = Chain(node, reserved.book(pod, node).close(node))
        return self._move_some(start, pod, lambda kept: self.victims(reserved, node, kept), _MAX_DEPTH, sys.maxsize)

    def replay(self, chain: Chain, moves: list[Relocation]) -> Chain | None:
        for move in moves:
            pod = self.cluster.pods[move.uid]
            if move.target in chain.reserved.closed or not self._allows(chain, pod, move.target):
                return None
            chain = chain.then(move)
        return chain

    def is_worthwhile(self, chain: Chain) -> bool:
        """For a pod that must leave, its own strategy has to evict it once the chain is done."""
        view, need = self.view, self.need
        if not (need.violation and need.strategy):
            return True
        if self._is_contested(chain.reserved, chain.node):
            return False
        landing = landing_for(Goal(view, need.strategy, owner_scope(need.pod)), need.violation)
        placement = landing.place(vacated(view, chain.reserved.layout), need.violation)
        return bool(placement and placement.target)

    def _allows(self, before: Chain, pod: Pod, target: str) -> bool:
        """Whether the pod may be sent to the target, once the chain's pods have left that."""
        self.work += 20
        node, layout = self.cluster.nodes.get(target), before.reserved.layout
        if node is None or not self._is_selected(node):
            return False
        if leaving := before.pods_leaving(target):
            layout = layout.without(each.uid for each in leaving)
        return not Targets(self.view, layout, pod).refusal(node)

    def _is_selected(self, node: Node) -> bool:
        evictor = self.context.strategy.rule.evictor
        return not evictor.node_fit or evictor.node_selector.matches(node.labels)

    def _is_contested(self, reserved: Reservations, name: str) -> bool:
        """Whether a Pending pod would take the room on the node, before the pod that it is made for can be evicted."""
        node, free, layout = self.cluster.nodes[name], reserved.free_later(name), reserved.layout
        self.work += len(self.context.rivals) // 5
        small_enough = (pod for pod in self.context.rivals.values() if covers(free, requests_of(pod)))
        allowed = (pod for pod in small_enough if name in allowed_nodes(layout, pod))
        return any(Newcomer(layout, pod, partial(vacated, self.view)).fits(node, free) for pod in allowed)

    def _move_some(
        self, start: Chain, beneficiary: Pod, choose: Callable[[set[str]], list[Pod] | None], depth: int, most: int
    ) -> Chain | None:
        """Moves the victims that `choose` names, in at most `most` moves. If one cannot go, it asks for others."""
        kept: set[str] = set()
        is_top = depth == _MAX_DEPTH
        for _ in range(sys.maxsize if is_top else _VICTIM_SETS_TRIED):
            victims = choose(kept)
            if victims is None or len(victims) > most or self.work > self._work_limit:
                return None
            done = start
            for index, victim in enumerate(victims):
                spare = most - (len(done.moves) - len(start.moves)) - (len(victims) - index)
                longer = self._move(done, victim, beneficiary.path, depth, spare)
                if is_top and not done.moves:
                    self.context.chain_lengths[self._kind(victim)] = len(longer.moves) - 1 if longer else _NO_CHAIN
                if not longer:
                    if is_top:
                        self.obstacle = self.obstacle or Obstacle(victim)
                    kept.add(victim.uid)
                    break
                done = longer
            else:
                return done
        return None

    def _move(self, before: Chain, pod: Pod, beneficiary: str, depth: int, spare: int) -> Chain | None:
        """Sends the pod to the node that fits it best, or else clears one with at most `spare` further moves."""
        self.work += 20 + len(self.cluster.nodes) // 200
        targets = None
        for name in self._best_fitting(before.reserved, pod):
            targets, node = targets or Targets(self.view, before.reserved.layout, pod), self.cluster.nodes[name]
            self.work += 1
            if self._is_selected(node) and not targets.refusal(node):
                return before.then(Relocation(pod.uid, pod.node, name, beneficiary))
        if depth == 1:
            return None
        best = None
        for name in self._nodes_to_clear(before, pod, _CHAINS_COMPARED[depth - 1], spare):
            if cleared := self._clear_for(before, pod, name, depth - 1, spare):
                best = cleared.then(Relocation(pod.uid, pod.node, name, beneficiary))
                if (spare := len(cleared.moves) - len(before.moves) - 1) < 0:
                    break
        return best

    def _clear_for(self, before: Chain, pod: Pod, node: str, depth: int, most: int) -> Chain | None:
        """Moves pods off the node until it is a target for this one."""
        start = before._replace(reserved=before.reserved.close(node))
        cleared = self._move_some(start, pod, lambda kept: self._in_the_way(before, pod, node, kept), depth, most)
        if not (cleared and self._allows(cleared, pod, node)) or self._is_contested(cleared.reserved, node):
            return None
        return cleared._replace(reserved=cleared.reserved.reopen(node))

    def _in_the_way(self, before: Chain, pod: Pod, node: str, kept: Collection[str] = ()) -> list[Pod] | None:
        """The pods that have to leave the node for this victim's replacement."""
        reserved, leaving = before.reserved, before.pods_leaving(node)
        newcomer = Newcomer(
            reserved.layout.leave(pod),
            successor(self.cluster, pod),
            lambda layout: layout.without(each.uid for each in leaving),
        )
        return self.victims_for(newcomer, reserved, node, plus(reserved.free(node), leaving), kept)

    def _open_to(self, reserved: Reservations, pod: Pod) -> Callable[[str], bool]:
        allowed = allowed_nodes(reserved.layout, pod)
        barred = reserved.closed | reserved.layout.held_nodes | self.view.being_emptied | {pod.node}
        return lambda name: name not in barred and name in allowed

    def _best_fitting(self, reserved: Reservations, pod: Pod) -> Iterator[str]:
        """The nodes that have room for the pod's replacement, those that it would fill best first."""
        wanted, is_open = requests_of(successor(self.cluster, pod)), self._open_to(reserved, pod)
        last_resorts: list[str] = []

        def fits(name: str) -> bool:
            return is_open(name) and covers(reserved.free(name), wanted)

        def first_resorts() -> Iterator[str]:
            for name in with_room(self.cluster, wanted):
                if name in self.context.last_resorts:
                    last_resorts.append(name)
                elif fits(name):
                    yield name

        def waste(name: str) -> tuple[float, str]:
            return _waste(self.cluster.nodes[name], reserved.free(name), wanted), name

        rest = first_resorts()
        self.work += _TARGETS_COMPARED
        yield from sorted(islice(rest, _TARGETS_COMPARED), key=waste)
        yield from rest
        yield from filter(fits, last_resorts)

    def _nodes_to_clear(self, before: Chain, pod: Pod, count: int, most: int) -> list[str]:
        """A few nodes that would take the pod's replacement after the fewest further moves, the best fit first."""
        reserved, view, wanted = before.reserved, self.view, requests_of(pod)
        is_open = self._open_to(reserved, pod)

        def lack(name: str) -> tuple[float, str]:
            free = reserved.free(name)
            return max([1 - free.get(each, 0) / n for each, n in wanted.items() if n]), name

        by_room = (name for _, name in reversed(rooms(self.cluster, wanted).ordered()) if is_open(name))
        roomiest = sorted(islice(by_room, _ROOMIEST_NODES), key=lack) if most else []
        self.work += len(roomiest) // 10
        sources = sorted({move.source for move in before.moves if is_open(move.source)})
        found: list[tuple[bool, int, bool, float, int, str]] = []
        for name in dict.fromkeys([*sources, *roomiest]):
            if len(found) >= count + count // 2 or self.work > self._work_limit:
                break
            if name in reserved.receiving or not covers(self.cluster.nodes[name].allocatable, wanted):
                continue
            if (pods := self._in_the_way(before, pod, name)) is not None:
                waits = any(blocker(view, each) or may_not_stop(view, each) for each in pods)
                moves = len(pods) + sum(map(self.fits_nowhere, pods))
                free = plus(reserved.free(name), [*pods, *before.pods_leaving(name)])
                waste = _waste(self.cluster.nodes[name], free, wanted)
                found.append((waits, moves, name in self.context.last_resorts, waste, len(found), name))
        return [each[-1] for each in sorted(found)[:count]]


def _waste(node: Node, free: Amounts, wanted: Amounts) -> float:
    """What a pod would leave of the `free` resources that it requests, as shares of the node, summed."""
    return sum([(free[name] - n) / node.allocatable[name] for name, n in wanted.items() if n and name != "pods"])
