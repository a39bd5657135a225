"""The search for the node that seats one pod at the least cost, and the check of a choice that was made earlier."""

from collections.abc import Callable, Collection, Iterator
from itertools import islice
from typing import NamedTuple

from msgspec.structs import replace

from unseat.model import Pod
from unseat.policy.rules import Rule
from unseat.scheduling.fit import accepts_pods
from unseat_planner.solvers.atomic import exceeds_limits
from unseat_planner.solvers.chains import Chain, ChainSearch, Relocation
from unseat_planner.solvers.draft import Draft, covers, plus, requests_of, rooms, share_of
from unseat_planner.solvers.seat import Seat, Shape
from unseat_planner.solvers.victim_selection import beyond_budget, priority
from unseat_planner.victims.blockers import is_stuck
from unseat_planner.victims.order import prefers_no_eviction
from unseat_planner.view.view import View

_NODES_COMPARED = 30


class Cost(NamedTuple):
    """Of all the moves that seat one pod. The cheaper sorts first."""

    exceeds_limits: bool
    refused_until: float
    has_stuck_pod: bool
    is_new: bool  # no pod has been moved off the node yet
    beyond_budget: int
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


class Clearing(NamedTuple):
    """The moves that seat one pod on one node."""

    node: str
    moves: tuple[Relocation, ...]


class OutOfWork(Exception):
    """The search has to go on in a later evaluation. Its Ranking has what it found so far."""


def _cheapest(costs: dict[str, Cost]) -> str:
    return min(zip(costs.values(), costs, strict=True))[1] if costs else ""


class ClearingSearch:
    """For one pod that has no node."""

    def __init__(self, view: View, rule: Rule, pod: Pod, is_steered: Callable[[Pod], bool]) -> None:
        self._view, self._cluster, self._pod = view, view.cluster, pod
        self.shape = Shape.of(view.cluster, pod)
        self.chains = ChainSearch(view, rule, pod, is_steered)

    def roomy_node(self, draft: Draft) -> str | None:
        """One of the emptiest nodes, if that takes the pod now. It spares most pods of a drain a longer search."""
        seat, standings = Seat(draft.layout, self._pod), self.shape.standings(self._cluster)
        names = (room[-1] for room in reversed(rooms(self._cluster)) if not isinstance(standings[room[-1]], str))
        fitting = (n for n in islice(names, _NODES_COMPARED) if seat.fits(self._cluster.nodes[n], draft.free(n)))
        return next(fitting, None)

    def free_node(self, draft: Draft) -> str | None:
        """A node that takes the pod without further moves, once the pods that are going have gone."""
        index, seat = self.shape.nodes_by_victims(self._cluster), Seat(draft.layout, self._pod, self._view.vacated)
        for name in (*sorted(draft.going.keys() & index.values.keys()), *index.groups.get(0, ())):
            self.chains.work += 1
            if seat.fits(self._cluster.nodes[name], draft.free_later(name)):
                return name
        return None

    def cheapest(
        self,
        draft: Draft,
        ranking: Ranking,
        begun: Collection[str],
        others: int,
        most_work: float,
        accepts: Callable[[Clearing], bool],
    ) -> Clearing | None:
        """The best node to clear, or None. It adds to `ranking`, so that a search for a like pod can build on it.

        Nodes are examined in the order of an estimate. Finding targets is the costly part, so it is done only for the
        node whose victims cost least. If those need a chain, the node is ranked again with that. `others` is how many
        more pods wait, for which the next best nodes are kept free of replacements.
        """
        index, chains = self.shape.nodes_by_victims(self._cluster), self.chains
        barred = draft.closed | draft.receiving

        def by_estimate() -> Iterator[tuple[int, str]]:
            yield from ((0, name) for name in sorted(begun) if name in index.values and name not in barred)
            for estimate in sorted(index.groups):
                yield from ((estimate, name) for name in index.groups[estimate] if name not in barred)

        chains.last_resorts = {name for _, name in islice(by_estimate(), others + 1)}
        unexamined = (each for each in by_estimate() if each[1] not in ranking)
        costs = {name: cost for name, cost in ranking.items() if cost and name in index.values and name not in barred}
        chains.work += len(ranking) // 20
        found: dict[str, Clearing] = {}
        upcoming, best = next(unexamined, None), _cheapest(costs)
        while best not in found:
            if chains.work > most_work:
                raise OutOfWork
            if upcoming and not (best and self._has_seen_enough(costs, best, upcoming[0])):
                name, upcoming = upcoming[1], next(unexamined, None)
                cost = self._least_cost(draft, name, name in begun)
            elif best:
                name, ranked = best, costs.pop(best)
                cost = self._least_cost(draft, name, name in begun)
                if cost and cost.moves <= ranked.moves:
                    chain, cost = chains.clear(draft, name), None
                    if chain and chain.moves and accepts(clearing := Clearing(name, chain.moves)):
                        found[name] = clearing
                        cost = self._cost([self._cluster.pods[move.uid] for move in chain.moves], name in begun)
                best = _cheapest(costs)
                chains.work += len(costs) // 50
            else:
                return None
            ranking[name] = cost
            if cost:
                costs[name] = cost
                best = name if not best or (cost, name) < (costs[best], best) else best
        del ranking[best]
        return found[best]

    def _least_cost(self, draft: Draft, node: str, has_begun: bool) -> Cost | None:
        """What clearing the node is expected to cost, before any target has been looked for."""
        victims = self.chains.victims(draft, node)
        return self._cost(victims, has_begun)._replace(moves=self.chains.expected_moves(victims)) if victims else None

    def _has_seen_enough(self, costs: dict[str, Cost], best: str, next_estimate: int) -> bool:
        return len(costs) >= _NODES_COMPARED and costs[best].moves <= next_estimate and not costs[best].is_blocked

    def _cost(self, pods: list[Pod], has_begun: bool) -> Cost:
        view = self._view
        return Cost(
            exceeds_limits(view, pods),
            max(map(view.refused_until, pods)),
            any(is_stuck(view, pod) or view.may_not_stop(pod) for pod in pods),
            not has_begun,
            len(beyond_budget(view, pods)),
            max(map(priority, pods)),
            sum(prefers_no_eviction(view, pod) for pod in pods),
            len(pods),
            sum(map(priority, pods)),
            sum(share_of(requests_of(pod), self._cluster.nodes[pod.node]) for pod in pods),
        )

    def check(self, draft: Draft, clearing: Clearing) -> Chain | None:
        """The clearing's moves laid over the draft, if all that remain can go, are needed, and seat the pod."""
        view, node = self._view, self._cluster.nodes.get(clearing.node)
        if node is None or not accepts_pods(node) or isinstance(self.shape.constraints.value(node), str):
            return None
        chain, victims = Chain(draft), []
        for move in clearing.moves:
            pod = self._cluster.pods.get(move.uid)
            if move.uid in view.keeping_room:
                return None
            if pod is None or not view.layout.stays(pod):
                chain = chain._replace(moves=(*chain.moves, move))
                continue
            is_free = draft.layout.stays(pod) and draft.closed.isdisjoint((node.name, move.source, move.target))
            if not (is_free and self.chains.may_move(pod) and self.chains.allows(chain, pod, move.target)):
                return None
            chain = chain.then(pod, move.target, move.beneficiary)
            victims += [pod] if pod.node == node.name else []
        seat, free = Seat(chain.draft.layout, self._pod, view.vacated), chain.draft.free_later(node.name)
        if not seat.fits(node, free):
            return None
        if seat.needs_only_room and any(covers(plus(free, [pod], -1), seat.wanted) for pod in victims):
            return None
        return chain

    def commit(self, chain: Chain, node: str) -> Draft:
        """The draft for the groups that follow, which keep off the nodes that this one clears."""
        draft = chain.draft.book(replace(self._pod, node=node)).close(node, *(move.source for move in chain.moves))
        staying = self._view.layout.leaving
        return draft.expect(move.target for move in chain.moves if move.uid in chain.draft.layout.leaving - staying)
