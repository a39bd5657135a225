"""Clears room on one node by steering its victims elsewhere, and makes room for a victim that has none in turn."""

import sys
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from unseat.cluster.workloads import successor
from unseat.model import Pod
from unseat.policy.rules import Rule
from unseat.selectors import EVERYTHING
from unseat_planner.placement.targets import Targets
from unseat_planner.solvers.draft import Amounts, Draft, Room, Size, covers, plus, requests_of, rooms
from unseat_planner.solvers.seat import Seat, Shape
from unseat_planner.solvers.victim_selection import may_go, priority
from unseat_planner.victims.blockers import blocker
from unseat_planner.victims.order import upstream_order, victim_key
from unseat_planner.view.view import View

MAX_DEPTH = 3
_NO_CHAIN = 100  # the length that stands for a chain that was not found
_TARGETS_COMPARED = 16
_ROOMIEST_NODES = 300  # among which a chain looks for a node to clear
_CHAINS_COMPARED = (0, 3, 8)  # by how many more levels of moves may follow
_VICTIM_SETS_TRIED = 3


class Relocation(NamedTuple):
    """One steered move."""

    uid: str
    source: str
    target: str
    beneficiary: str  # the path of the pod that needs its room


class Chain(NamedTuple):
    """Moves, each after those that free its room, and the draft that has them."""

    draft: Draft
    moves: tuple[Relocation, ...] = ()

    def pods_leaving(self, node: str) -> list[Pod]:
        pods = self.draft.layout.cluster.pods
        return [pods[move.uid] for move in self.moves if move.source == node and move.uid in pods]

    def then(self, pod: Pod, target: str, beneficiary: str) -> "Chain":
        draft = self.draft.leave(pod).book(successor(self.draft.layout.cluster, pod, target))
        return Chain(draft, (*self.moves, Relocation(pod.uid, pod.node, target, beneficiary)))


class ChainSearch:
    """Finds and checks the moves that seat one pod. Every pod that moves must be one that it may displace."""

    def __init__(self, view: View, rule: Rule, pod: Pod, is_steered: Callable[[Pod], bool]) -> None:
        """`pod` has no node yet: it is Pending, or is the replacement of one that must leave."""
        self._view, self._cluster, self._rule, self._pod = view, view.cluster, rule, pod
        self._is_steered = is_steered
        self._target_selector = rule.evictor.node_selector if rule.evictor.node_fit else EVERYTHING
        self._movable: dict[str, bool] = {}
        self._has_room: dict[Size, bool] = {}
        self._work_limit = 0
        self.work = 0
        self.met_unsteered = False  # some pod could have been a victim, had it been possible to steer it
        self.last_resorts: Collection[str] = ()  # nodes that later groups may want to clear
        self.chain_lengths: dict[Hashable, int] = {}  # how many further moves each kind of victim needed last time
        self.waiting_owners: Collection[str] = ()  # whose replacements would only compete with a Pending sibling
        self.rivals: Collection[Pod] = ()  # Pending pods, which the scheduler places as soon as they fit

    def may_move(self, pod: Pod) -> bool:
        if pod.uid not in self._movable:
            self.work += 8
            allowed = pod.owner_uid not in self.waiting_owners and may_go(self._view, self._rule, pod, self._pod)
            self._movable[pod.uid] = allowed and self._is_steered(pod)
            self.met_unsteered |= allowed and not self._movable[pod.uid]
        return self._movable[pod.uid]

    def victims(self, draft: Draft, node: str, kept: Collection[str] = ()) -> list[Pod] | None:
        """The pods that have to leave the node, if those in `kept` stay. Whether they have anywhere to go is open."""
        seat = Seat(draft.layout, self._pod, self._view.vacated)
        return self._choose(draft, seat, node, draft.free_later(node), kept)

    def expected_moves(self, victims: list[Pod]) -> int:
        """How many moves it takes to move these pods, if each needs as long a chain as the last of its kind."""
        return sum(1 + self.chain_lengths.get(self._kind(pod), 0) for pod in victims)

    def _kind(self, victim: Pod) -> Hashable:
        template = victim.template
        owner = victim.owner_uid if template.terms or template.spread or template.preferences else ""
        return Shape.of(self._cluster, victim), owner, priority(self._pod)

    def clear(self, draft: Draft, node: str) -> Chain | None:
        """The moves that seat the pod on the node. The chain's draft is only good for this search."""
        self._work_limit = self.work + self._view.effort.chain_work
        start = Chain(draft.book(replace(self._pod, node=node)).close(node))
        return self._move_some(start, self._pod, lambda kept: self.victims(draft, node, kept), MAX_DEPTH, sys.maxsize)

    def allows(self, before: Chain, pod: Pod, target: str) -> bool:
        """Whether the pod may be sent to the target, once the chain's pods have left that."""
        self.work += 20
        node, layout = self._cluster.nodes.get(target), before.draft.layout
        if node is None or not self._target_selector.matches(node.labels):
            return False
        if leaving := before.pods_leaving(target):
            layout = layout.without(each.uid for each in leaving)
        return not Targets(self._view, layout, pod).refusal(node)

    def is_contested(self, draft: Draft, name: str) -> bool:
        """Whether a Pending pod would take the room on the node, before the pod that it is made for can be evicted."""
        node, free = self._cluster.nodes[name], draft.free_later(name)
        self.work += len(self.rivals) // 5
        return any(
            covers(free, requests_of(pod))
            and not isinstance(Shape.of(self._cluster, pod).constraints.value(node), str)
            and Seat(draft.layout, pod, self._view.vacated).fits(node, free)
            for pod in self.rivals
        )

    def _choose(self, draft: Draft, seat: Seat, node: str, free: Amounts, kept: Collection[str]) -> list[Pod] | None:
        view, checks = self._view, seat.checks
        present = [pod for pod in self._cluster.on_node[node] if draft.layout.stays(pod) and pod.uid not in kept]
        candidates = sorted(filter(self.may_move, present), key=upstream_order)

        def reluctance(pod: Pod) -> tuple[object, ...]:
            key = victim_key(view, pod)
            against = key.reluctance._replace(is_degraded=key.reluctance.is_degraded or view.may_not_stop(pod))
            return against, key.importance, not self._may_have_room(pod)

        victims = seat.fewest_victims(self._cluster.nodes[node], free, candidates, reluctance)
        self.work += 3 + len(present) + (4 * len(candidates) if victims else 0) + 15 * (seat.checks - checks)
        return victims

    def _may_have_room(self, pod: Pod) -> bool:
        size = Size.of(requests_of(pod))
        if size not in self._has_room:
            found = next(self._with_room(size, reversed(rooms(self._cluster))), None)
            self.work += 0 if found else len(self._cluster.nodes) // 200
            self._has_room[size] = found is not None
        return self._has_room[size]

    @staticmethod
    def _with_room(size: Size, among: Iterable[Room]) -> Iterator[str]:
        cpu, memory, devices = size
        return (room[4] for room in among if room[1] >= cpu and room[2] >= memory and room[3] >= devices)

    def _move_some(
        self, start: Chain, beneficiary: Pod, choose: Callable[[set[str]], list[Pod] | None], depth: int, most: int
    ) -> Chain | None:
        """Moves the victims that `choose` names, in at most `most` moves. If one cannot go, it asks for others."""
        kept: set[str] = set()
        for _ in range(_VICTIM_SETS_TRIED if depth < MAX_DEPTH else sys.maxsize):
            victims = choose(kept)
            if victims is None or len(victims) > most or self.work > self._work_limit:
                return None
            done = start
            for index, victim in enumerate(victims):
                spare = most - (len(done.moves) - len(start.moves)) - (len(victims) - index)
                longer = self._move(done, victim, beneficiary.path, depth, spare)
                if depth == MAX_DEPTH and not done.moves:
                    self.chain_lengths[self._kind(victim)] = len(longer.moves) - 1 if longer else _NO_CHAIN
                if not longer:
                    kept.add(victim.uid)
                    break
                done = longer
            else:
                return done
        return None

    def _move(self, before: Chain, pod: Pod, beneficiary: str, depth: int, spare: int) -> Chain | None:
        """Sends the pod to the node that fits it best, or else clears one with at most `spare` further moves."""
        self.work += 20 + len(self._cluster.nodes) // 200
        targets = None
        for name in self._best_fitting(before.draft, pod):
            targets, node = targets or Targets(self._view, before.draft.layout, pod), self._cluster.nodes[name]
            self.work += 1
            if self._target_selector.matches(node.labels) and not targets.refusal(node):
                return before.then(pod, name, beneficiary)
        if depth == 1:
            return None
        best = None
        for name in self._nodes_to_clear(before, pod, _CHAINS_COMPARED[depth - 1], spare):
            if cleared := self._clear_for(before, pod, name, depth - 1, spare):
                best = cleared.then(pod, name, beneficiary)
                if (spare := len(cleared.moves) - len(before.moves) - 1) < 0:
                    break
        return best

    def _clear_for(self, before: Chain, pod: Pod, node: str, depth: int, most: int) -> Chain | None:
        """Moves pods off the node until it is a target for this one."""
        start = before._replace(draft=before.draft.close(node))
        cleared = self._move_some(start, pod, lambda kept: self._blockers(before, pod, node, kept), depth, most)
        if not (cleared and self.allows(cleared, pod, node)) or self.is_contested(cleared.draft, node):
            return None
        return cleared._replace(draft=cleared.draft.reopen(node))

    def _blockers(self, before: Chain, pod: Pod, node: str, kept: Collection[str] = ()) -> list[Pod] | None:
        leaving = before.pods_leaving(node)
        seat = Seat(
            before.draft.layout.leave(pod),
            successor(self._cluster, pod),
            lambda layout: layout.without(each.uid for each in leaving),
        )
        return self._choose(before.draft, seat, node, plus(before.draft.free(node), leaving), kept)

    def _open_to(self, draft: Draft, pod: Pod) -> Callable[[str], bool]:
        standings = Shape.of(self._cluster, pod).standings(self._cluster)
        barred = draft.closed | draft.layout.held_nodes | self._view.being_emptied | {pod.node}
        return lambda name: name not in barred and not isinstance(standings[name], str)

    def _best_fitting(self, draft: Draft, pod: Pod) -> Iterator[str]:
        """The nodes that have room for the pod's replacement, those that it would fill best first."""
        wanted, nodes = requests_of(successor(self._cluster, pod)), self._cluster.nodes
        is_open = self._open_to(draft, pod)
        roomy = self._with_room(Size.of(wanted), rooms(self._cluster))
        last_resorts: list[str] = []

        def fits(name: str) -> bool:
            return is_open(name) and covers(draft.free(name), wanted)

        def first_resorts() -> Iterator[str]:
            for name in roomy:
                if name in self.last_resorts:
                    last_resorts.append(name)
                elif fits(name):
                    yield name

        def waste(name: str) -> tuple[float, str]:
            free, node = draft.free(name), nodes[name]
            left = [(free[each] - n) / node.allocatable[each] for each, n in wanted.items() if n and each != "pods"]
            return sum(left), name

        rest = first_resorts()
        self.work += _TARGETS_COMPARED
        yield from sorted(islice(rest, _TARGETS_COMPARED), key=waste)
        yield from rest
        yield from filter(fits, last_resorts)

    def _nodes_to_clear(self, before: Chain, pod: Pod, count: int, most: int) -> list[str]:
        """A few nodes that would take the pod's replacement after the fewest further moves, up to `most`."""
        draft, nodes, wanted = before.draft, self._cluster.nodes, requests_of(pod)
        is_open, (cpu, memory, devices) = self._open_to(draft, pod), Size.of(wanted)
        roomiest = islice(
            (room for room in reversed(rooms(self._cluster)) if is_open(room[4])), _ROOMIEST_NODES if most else 0
        )
        lacks = sorted(
            (max(1 - c / cpu if cpu else 0, 1 - m / memory if memory else 0, 1 - d / devices if devices else 0), name)
            for _, c, m, d, name in roomiest
        )
        self.work += len(lacks) // 10
        sources = sorted({move.source for move in before.moves if is_open(move.source)})
        found: list[tuple[bool, int, bool, int, str]] = []
        for name in dict.fromkeys([*sources, *(name for _, name in lacks)]):
            if len(found) >= count + count // 2 or self.work > self._work_limit:
                break
            if name in draft.receiving or not covers(nodes[name].allocatable, wanted):
                continue
            if (blockers := self._blockers(before, pod, name)) is not None:
                waits = sum(bool(blocker(self._view, each)) or self._view.may_not_stop(each) for each in blockers)
                homeless = sum(not self._may_have_room(each) for each in blockers)
                found.append((waits > 0, len(blockers) + homeless, name in self.last_resorts, len(found), name))
        return [each[-1] for each in sorted(found)[:count]]
