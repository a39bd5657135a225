"""Chooses the victims on a node. Its subclasses find them places, one for each way in which a replacement lands."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, ClassVar, NamedTuple

from unseat.cluster.workloads import needs_a_node
from unseat.model import Pod
from unseat.protocol.reasons import Refusal
from unseat.scheduling.preemption import priority_of
from unseat.scheduling.room import Amounts, has_room_anywhere
from unseat_planner.solvers.balancing import balancing_refusal
from unseat_planner.solvers.make_room.reservations import Chain, Relocation, Reservations
from unseat_planner.solvers.make_room.victim_sets import Newcomer
from unseat_planner.strategies.make_room import MakeRoom, Need
from unseat_planner.victims.order import prefers_no_eviction, reluctance, upstream_order
from unseat_planner.view.terminating import may_not_stop, vacated
from unseat_planner.view.view import View


@dataclass
class Context:
    """What the searches of one evaluation share."""

    view: View
    strategy: MakeRoom
    scope: Hashable
    waiting_owners: Collection[str]  # whose replacements would only compete with a Pending sibling
    rivals: dict[str, Pod] = field(default_factory=dict)  # by UID; the scheduler places them as soon as they fit
    unserved: set[str] = field(default_factory=set)  # the UIDs of the Pending pods that have no room in the plan yet
    last_resorts: Collection[str] = ()  # nodes that later groups may want to clear
    chain_lengths: dict[Hashable, int] = field(default_factory=dict)  # further moves that each kind of victim needed


class Obstacle(NamedTuple):
    """A victim that has nowhere to go."""

    victim: Pod
    refusal: Refusal | None = None


class Mover(ABC):
    """Plans the moves that make room for one pod. `work` counts its steps in the unit of `Effort`."""

    side_by_side: ClassVar[bool]  # its groups may start while others are under way

    def __init__(self, context: Context, need: Need) -> None:
        self.context, self.need, self.view, self.cluster = context, need, context.view, context.view.cluster
        self.work = 0
        self.obstacle: Obstacle | None = None  # in the way of the first choice of victims
        self.passed_over_a_pod = False  # that could have been a victim, but for `can_move`
        self._movable: dict[str, bool] = {}

    @staticmethod
    @abstractmethod
    def allowance(view: View, spent: int) -> int:
        """How much work the next search may take, after this evaluation has spent so much on such searches."""

    @abstractmethod
    def clear(self, reserved: Reservations, node: str) -> Chain | None:
        """Moves after which the pod fits on the node. Only `replay` gives reservations to go on with."""

    @abstractmethod
    def replay(self, chain: Chain, moves: list[Relocation]) -> Chain | None:
        """The chain with these moves added, if they can still be made."""

    def can_move(self, pod: Pod) -> bool:
        return True

    def expected_moves(self, victims: list[Pod]) -> int:
        return len(victims)

    def is_worthwhile(self, chain: Chain) -> bool:
        """Whether the pod would get the room that the chain makes."""
        return True

    def may_move(self, pod: Pod) -> bool:
        """Whether the pod may be a victim."""
        if pod.uid not in self._movable:
            self.work += 8
            is_allowed = self._may_displace(pod)
            self._movable[pod.uid] = is_allowed and self.can_move(pod)
            self.passed_over_a_pod |= is_allowed and not self._movable[pod.uid]
        return self._movable[pod.uid]

    def _may_displace(self, pod: Pod) -> bool:
        newcomer = self.need.newcomer
        if pod.owner_uid in self.context.waiting_owners or not needs_a_node(pod):
            return False
        if priority_of(pod) > priority_of(newcomer):
            return False
        if any(term.role == "attract" and self.cluster.term_selects(term, pod) for term in newcomer.template.terms):
            return False
        return not balancing_refusal(self.view, self.context.strategy.rule, pod)

    def victims(self, reserved: Reservations, node: str, kept: Collection[str] = ()) -> list[Pod] | None:
        """The pods that have to leave the node, if those in `kept` stay. Whether they have anywhere to go is open."""
        newcomer = Newcomer(reserved.layout, self.need.newcomer, partial(vacated, self.view))
        return self.victims_for(newcomer, reserved, node, reserved.free_later(node), kept)

    def victims_for(
        self, newcomer: Newcomer, reserved: Reservations, node: str, free: Amounts, kept: Collection[str]
    ) -> list[Pod] | None:
        """The same for any pod, such as a victim's replacement."""
        present = [pod for pod in self.cluster.on_node[node] if reserved.layout.stays(pod) and pod.uid not in kept]
        candidates = sorted(filter(self.may_move, present), key=upstream_order)
        victims = newcomer.fewest_victims(self.cluster.nodes[node], free, candidates, self._reluctance)
        self.work += 3 + len(present) + (4 * len(candidates) if victims else 0) + 15 * newcomer.checks
        return victims

    def _reluctance(self, pod: Pod) -> tuple[Any, ...]:
        """The part of the order of victims that comes before size, which is the gain here."""
        view = self.view
        against = reluctance(view, view.layout, pod)
        if may_not_stop(view, pod):
            against = against._replace(is_degraded=True)
        return against, priority_of(pod), prefers_no_eviction(view, pod), self.fits_nowhere(pod)

    def fits_nowhere(self, pod: Pod) -> bool:
        return not has_room_anywhere(self.view.layout, pod)
