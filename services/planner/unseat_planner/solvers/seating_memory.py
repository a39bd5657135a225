"""What one evaluation of the plan for all Pending pods leaves for the next."""

import math
from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from unseat_planner.solvers.clearing import Clearing, Ranking

ROUND_SECONDS = 120
# In the units of ChainSearch.work.
_LITTLE_WORK = 500
_PAUSE_PER_WORK = 2e-4  # so that searches that find nothing take a few percent of a core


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
    settled: set[Hashable] = field(default_factory=set)  # kinds and UIDs for which no node can or need be cleared
    unsteered: set[Hashable] = field(default_factory=set)  # kinds with possible victims that cannot be steered
    indexed: set[Hashable] = field(default_factory=set)  # the Shapes whose index of nodes has been paid for
    chain_lengths: dict[Hashable, int] = field(default_factory=dict)  # see ChainSearch
    work: int = 0

    @property
    def is_cheap(self) -> bool:
        return self.work < _LITTLE_WORK

    def copy(self) -> "Round":
        twin = Round(**{name: copy(value) for name, value in vars(self).items()})
        twin.rankings = {kind: dict(ranking) for kind, ranking in self.rankings.items()}
        return twin


@dataclass
class Memory:
    """It is not changed once its evaluation has ended.

    Losing it costs only time, since a node that is partly cleared is the cheapest to clear.
    """

    round: Round
    groups: dict[str, KeptGroup] = field(default_factory=dict)  # by the UID of the pod that each seats
    unseated: dict[str, bool] = field(default_factory=dict)  # by UID: whether a predicted move might still help
    is_unfinished: bool = False  # a search ran out of work
    is_moving: bool = False  # some group is under way, or can start
    nodes_read: int = 0  # the first reading of a large cluster's nodes takes several evaluations

    @property
    def round_ends_at(self) -> float:
        if self.round.is_cheap:
            return self.round.began
        return self.round.began + min(ROUND_SECONDS, math.inf if self.is_moving else self.round.work * _PAUSE_PER_WORK)

    def following(self, now: float, edits: int) -> "Memory":
        """An empty one for the next evaluation, in the same round if that still holds."""
        holds = self.is_unfinished or now < self.round_ends_at
        return Memory(self.round.copy() if holds else Round(now, edits), nodes_read=self.nodes_read)
