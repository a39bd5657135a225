"""What a move gains if its replacement lands on a given node. It is the same for predicted and steered landings."""

from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

from msgspec.structs import replace

from unseat.model import Node, Pod
from unseat.protocol.reasons import Rank
from unseat.scheduling.filters import HOME, accepts_pods
from unseat.scheduling.forecast import Arrival
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import Strategy, Violation
from unseat_planner.view.protections import is_open
from unseat_planner.view.view import View

_RANK_NAMES = {
    Rank.MUST_LEAVE: "must leave",
    Rank.MUST_RUN: "must run",
    Rank.HARD_SPREAD: "hard spread",
    Rank.WORKLOAD_WISH: "wishes of the workload",
    Rank.CLUSTER_WISH: "wishes of the cluster",
}


@dataclass
class Goal:
    """What moves are made for: one scope of a strategy. It weighs each landing against the other strategies."""

    view: View
    strategy: Strategy[Any]
    scope: Hashable
    pending: Pod | None = None  # the Pending pod that the moves make room for
    objector: Strategy[Any] | None = None  # the last other strategy for which a landing would have made things worse

    @cached_property
    def other_strategies(self) -> list[Strategy[Any]]:
        """The other strategies that care on which of its allowed nodes a pod lands."""
        return [each for each in self._in_force if each is not self.strategy and each.predictive]

    @cached_property
    def _in_force(self) -> list[Strategy[Any]]:
        """A profile whose windows are closed has no say, or none could pack by night what another spreads by day."""
        return [each for each in self.strategy.all_strategies if each is self.strategy or is_open(self.view, each.rule)]

    def gain(self, layout: Layout, violation: Violation, arrival: Arrival, node: Node) -> int | str:
        """How much excess a landing on this node removes, or else why it does not help, as the end of "3 nodes ..."."""
        view, strategy, pod = self.view, self.strategy, violation.pod
        if node.name == pod.node:
            return HOME
        if not accepts_pods(node):
            return "are not ready, or marked for scale-down"
        if refusal := strategy.reject_target(view, layout, pod, node):
            return refusal
        layout = self.with_pending(layout, pod)
        if strategy.excess_change(view, layout, pod, arrival, node, self.scope).get(violation.rank, 0) >= 0:
            return "would be no better"
        # Emptying a whole node is a gain, whatever each of its moves does to that strategy's own excess.
        skipped = strategy if strategy.empties_nodes and arrival.steered else None
        changes = self.changes(layout, pod, arrival, node, (each for each in self._in_force if each is not skipped))
        if harms := [(rank, each) for rank, each, change in changes if _is_harm(rank, change, violation)]:
            rank, harmed = min(harms, key=lambda each: (each[0], each[1].rule.strategy))
            self.objector = self.objector if harmed is strategy else harmed
            return f"would make things worse for {harmed.rule.strategy} (rank {rank}: {_RANK_NAMES[rank]})"
        return -sum(change for _, _, change in changes)

    def meets_the_same_objection(self, layout: Layout, violation: Violation, arrival: Arrival, name: str) -> bool:
        """Whether the `objector` rules out this node too. It mostly does, and then no other check is needed."""
        if self.objector is None:
            return False
        pod, node = violation.pod, self.view.cluster.nodes[name]
        changes = self.changes(self.with_pending(layout, pod), pod, arrival, node, [self.objector])
        return any(_is_harm(rank, change, violation) for rank, _, change in changes)

    def changes(
        self, layout: Layout, pod: Pod, arrival: Arrival, node: Node, strategies: Iterable[Strategy[Any]]
    ) -> list[tuple[Rank, Strategy[Any], int]]:
        """What a landing on the node does to the excess of each strategy, by rank."""
        found = []
        for strategy in strategies:
            self.view.work += strategy is not self.strategy and strategy.predictive
            changes = strategy.excess_change(self.view, layout, pod, arrival, node)
            found += [(rank, strategy, change) for rank, change in changes.items()]
        return found

    def with_pending(self, layout: Layout, victim: Pod) -> Layout:
        """The layout with the Pending pod, if there is one, on the victim's node."""
        if not self.pending:
            return layout
        book = partial(layout.book, replace(self.pending, node=victim.node))
        return layout.remember(("with pending", self.pending.uid, victim.node), book)


def _is_harm(rank: Rank, change: int, violation: Violation) -> bool:
    """A move may raise only a lower rank's excess, so no two strategies can undo each other for ever."""
    return change > 0 and rank <= violation.rank
