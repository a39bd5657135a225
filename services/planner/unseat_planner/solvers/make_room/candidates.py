"""The search for the node that takes one pod at the least cost, and the check of a choice that was made earlier."""

from collections.abc import Collection, Iterable, Iterator
from functools import partial
from itertools import islice
from typing import NamedTuple

from unseat.model import Pod
from unseat.rules.limits import exceeds_limits
from unseat.scheduling.preemption import priority_of
from unseat.scheduling.room import covers, free_amounts, plus, requests_of, rooms, share_of
from unseat_planner.solvers.make_room.kinds import allowed_nodes, nodes_by_victims
from unseat_planner.solvers.make_room.mover import Mover
from unseat_planner.solvers.make_room.reservations import Chain, Relocation, Reservations
from unseat_planner.solvers.make_room.victim_sets import Newcomer
from unseat_planner.victims.blockers import at_max_unavailable, has_budget, is_stuck
from unseat_planner.victims.order import prefers_no_eviction
from unseat_planner.view.terminating import keeping_room, may_not_stop, vacated
from unseat_planner.view.view import View

_NODES_COMPARED = 30  # they come in the order of an estimate, so the best is seldom further down


class Cost(NamedTuple):
    """What it takes to clear one node, with all moves counted. The cheaper sorts first."""

    exceeds_limits: bool
    refused_until: float
    has_stuck_pod: bool
    is_new: bool  # no pod has been moved off the node yet
    beyond_budget: int
    cannot_be_spared: int  # by their workloads, at the moment
    top_priority: int
    prefer_no_eviction: int
    moves: int
    summed_priority: int
    size: float

    @property
    def is_blocked(self) -> bool:
        return bool(self.exceeds_limits or self.refused_until or self.has_stuck_pod or self.beyond_budget)


# By node, the least that it can cost, as far as it has been examined. None if it cannot be cleared.
Ranking = dict[str, Cost | None]


class OutOfWork(Exception):
    """The search has to go on in a later evaluation. Its Ranking has what it found so far."""


class CandidateSearch:
    """Finds a node for the pod that a mover makes room for."""

    def __init__(self, mover: Mover) -> None:
        self.mover, self._view, self._cluster, self._pod = mover, mover.view, mover.cluster, mover.need.newcomer

    def roomy_node(self, reserved: Reservations) -> str | None:
        """One of the emptiest nodes, if that takes the pod now. It spares most pods of a drain a longer search."""
        newcomer, allowed = Newcomer(reserved.layout, self._pod), allowed_nodes(reserved.layout, self._pod)
        names = (name for _, name in reversed(rooms(self._cluster, newcomer.wanted).ordered()) if name in allowed)
        cluster, nodes = self._cluster, self._cluster.nodes
        # By share, since a large node that is half full may be the only one for a large Pending pod.
        shares = {name: share_of(free_amounts(cluster, name), nodes[name]) for name in islice(names, _NODES_COMPARED)}
        emptiest_first = sorted(shares, key=lambda name: (shares[name], name), reverse=True)
        return next((name for name in emptiest_first if newcomer.fits(nodes[name], reserved.free(name))), None)

    def free_node(self, reserved: Reservations) -> str | None:
        """A node that takes the pod without further moves, once the pods that are going have gone."""
        index = nodes_by_victims(reserved.layout, self._pod)
        newcomer = Newcomer(reserved.layout, self._pod, partial(vacated, self._view))
        for name in (*sorted(reserved.going.keys() & index.values.keys()), *index.groups.get(0, ())):
            self.mover.work += 1
            if newcomer.fits(self._cluster.nodes[name], reserved.free_later(name)):
                return name
        return None

    def cheapest(
        self, reserved: Reservations, ranking: Ranking, begun: Collection[str], most_work: float
    ) -> Chain | None:
        """The moves that clear the best node. It adds to `ranking`, so that a search for a like pod can build on it.

        Nodes are examined in the order of an estimate. Finding places is the costly part, so it is done only for the
        node whose victims cost least. If it takes other victims or a chain, the node is ranked again with that.
        """
        index, mover = nodes_by_victims(reserved.layout, self._pod), self.mover
        barred = reserved.closed | reserved.receiving

        def by_estimate() -> Iterator[tuple[int, str]]:
            yield from ((0, name) for name in sorted(begun) if name in index.values and name not in barred)
            for estimate in sorted(index.groups):
                yield from ((estimate, name) for name in index.groups[estimate] if name not in barred)

        waiting = len(mover.context.unserved) + bool(mover.need.violation)
        mover.context.last_resorts = {name for _, name in islice(by_estimate(), waiting)}
        unexamined = (each for each in by_estimate() if each[1] not in ranking)
        costs = {name: cost for name, cost in ranking.items() if cost and name in index.values and name not in barred}
        mover.work += len(ranking) // 20
        found: dict[str, Chain] = {}
        upcoming, best = next(unexamined, None), _cheapest(costs)
        while best not in found:
            if mover.work > most_work:
                raise OutOfWork
            if upcoming and not (best and _has_seen_enough(costs, best, upcoming[0])):
                name, upcoming = upcoming[1], next(unexamined, None)
                cost = self._least_cost(reserved, name, name in begun)
            elif best:
                name, ranked = best, costs.pop(best)
                cost = self._least_cost(reserved, name, name in begun)
                if cost and cost.moves <= ranked.moves:
                    cost = None
                    if chain := self._clear(reserved, name):
                        found[name] = chain
                        cost = self._cost([self._cluster.pods[move.uid] for move in chain.moves], name in begun)
                best = _cheapest(costs)
                mover.work += len(costs) // 50
            else:
                return None
            ranking[name] = cost
            if cost:
                costs[name] = cost
                best = name if not best or (cost, name) < (costs[best], best) else best
        del ranking[best]
        return found[best]

    def _clear(self, reserved: Reservations, node: str) -> Chain | None:
        planned = self.mover.clear(reserved, node)
        chain = self.check(reserved, node, planned.moves) if planned and planned.moves else None
        return chain if chain and self.mover.is_worthwhile(chain) else None

    def _least_cost(self, reserved: Reservations, node: str, has_begun: bool) -> Cost | None:
        """What clearing the node is expected to cost, before any place has been looked for."""
        if not (victims := self.mover.victims(reserved, node)):
            return None
        return self._cost(victims, has_begun)._replace(moves=self.mover.expected_moves(victims))

    def _cost(self, pods: list[Pod], has_begun: bool) -> Cost:
        view = self._view
        # Side by side, some workload is always waiting for our own moves, and avoiding it would cost more evictions.
        unspared = 0 if self.mover.side_by_side else sum(at_max_unavailable(view, pod) for pod in pods)
        return Cost(
            exceeds_limits=exceeds_limits(view.policy, pods),
            refused_until=max(map(view.refused_until, pods)),
            has_stuck_pod=any(is_stuck(view, pod) or may_not_stop(view, pod) for pod in pods),
            is_new=not has_begun,
            beyond_budget=_beyond_budget(view, pods),
            cannot_be_spared=unspared,
            top_priority=max(map(priority_of, pods)),
            prefer_no_eviction=sum(prefers_no_eviction(view, pod) for pod in pods),
            moves=len(pods),
            summed_priority=sum(map(priority_of, pods)),
            size=sum(share_of(requests_of(pod), self._cluster.nodes[pod.node]) for pod in pods),
        )

    def check(self, reserved: Reservations, name: str, moves: tuple[Relocation, ...]) -> Chain | None:
        """The moves laid over the reservations, if all that remain can go, are needed, and let the pod fit."""
        view, pods = self._view, self._cluster.pods
        if name not in allowed_nodes(reserved.layout, self._pod) or any(e.uid in keeping_room(view) for e in moves):
            return None
        remaining = still_to_make(view, moves)
        for move in remaining:
            is_free = reserved.layout.stays(pods[move.uid]) and reserved.closed.isdisjoint((name, move.source))
            if not (is_free and self.mover.may_move(pods[move.uid])):
                return None
        made = tuple(move for move in moves if move not in remaining)
        if not (chain := self.mover.replay(Chain(name, reserved, made), remaining)):
            return None
        newcomer, free = (
            Newcomer(chain.reserved.layout, self._pod, partial(vacated, view)),
            chain.reserved.free_later(name),
        )
        if not newcomer.fits(self._cluster.nodes[name], free):
            return None
        victims = (pods[move.uid] for move in remaining if move.source == name)
        if newcomer.needs_only_room and any(covers(plus(free, [pod], -1), newcomer.wanted) for pod in victims):
            return None
        return chain


def still_to_make(view: View, moves: Iterable[Relocation]) -> list[Relocation]:
    pods = view.cluster.pods
    return [move for move in moves if move.uid in pods and view.layout.stays(pods[move.uid])]


def _cheapest(costs: dict[str, Cost]) -> str:
    return min(zip(costs.values(), costs, strict=True))[1] if costs else ""


def _has_seen_enough(costs: dict[str, Cost], best: str, next_estimate: int) -> bool:
    return len(costs) >= _NODES_COMPARED and costs[best].moves <= next_estimate and not costs[best].is_blocked


def _beyond_budget(view: View, pods: list[Pod]) -> int:
    """How many of the pods a PodDisruptionBudget would stop, if they were evicted in order."""
    layout, beyond = view.layout, 0
    for pod in pods:
        if not has_budget(view, layout, pod):
            beyond += 1
        elif view.cluster.budgets_of(pod):
            layout = layout.leave(pod)
    return beyond
