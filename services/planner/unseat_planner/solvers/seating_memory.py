"""What one evaluation of the plan for all Pending pods leaves for the next."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import NamedTuple

from unseat_planner.solvers.clearing import Clearing, Ranking

ROUND_SECONDS = 120
_LITTLE_WORK = 500  # in the units of ChainSearch.work


class KeptGroup(NamedTuple):
    """A group that stays in the plan while it works."""

    clearing: Clearing
    remaining: int  # how many of its moves have not begun
    is_held_up: bool
    since: float  # when either of those last changed


@dataclass
class Round:
    """What the searches have learned. It goes out of date, so they start over when that is cheap, or after a while."""

    began: float
    edits: int  # of the cluster, at that time
    rankings: dict[Hashable, Ranking] = field(default_factory=dict)  # by the kind of pod
    hopeless: set[Hashable] = field(default_factory=set)  # the kinds and UIDs for which no node can be cleared
    unsteered: set[Hashable] = field(default_factory=set)  # kinds with possible victims that cannot be steered
    indexed: set[Hashable] = field(default_factory=set)  # the Shapes whose index of nodes has been paid for
    work: int = 0

    @property
    def is_cheap(self) -> bool:
        return self.work < _LITTLE_WORK


@dataclass
class Memory:
    """Losing it costs only time, since a node that is partly cleared is the cheapest to clear."""

    round: Round
    groups: dict[str, KeptGroup] = field(default_factory=dict)  # by the UID of the pod that each seats
    unseated: dict[str, bool] = field(default_factory=dict)  # by UID: whether a predicted move might still help
    checked: set[str] = field(default_factory=set)  # pods that may have to leave, until all have been looked at
    is_unfinished: bool = False  # a search ran out of work
    is_moving: bool = False  # some group is under way, or can start

    def following(self, now: float, edits: int) -> "Memory":
        """An empty one for the next evaluation, in the same round if that still holds."""
        is_recent = self.is_moving and now < self.round.began + ROUND_SECONDS and not self.round.is_cheap
        if not (self.is_unfinished or is_recent):
            return Memory(Round(now, edits))
        return Memory(self.round)
