"""What one evaluation of a scope leaves for the next. Losing it costs only time: a partly cleared node is cheapest."""

import math
from collections.abc import Hashable
from copy import copy
from dataclasses import dataclass, field
from typing import NamedTuple

from unseat_planner.solvers.make_room.candidates import Ranking
from unseat_planner.solvers.make_room.kinds import Kind
from unseat_planner.solvers.make_room.mover import Mover, Obstacle
from unseat_planner.solvers.make_room.reservations import Relocation

CACHE_SECONDS = 120  # the longest that a Pending pod waits because a search has missed a change
_LITTLE_WORK = 500  # about 5 ms, which is simply done again
_PAUSE_PER_WORK = 2e-4  # so that searches that find nothing take a few percent of a core


class KeptGroup(NamedTuple):
    """A group that stays in the plan while it works."""

    mover: type[Mover]
    node: str
    moves: tuple[Relocation, ...]
    remaining: int  # how many of its moves have not begun
    is_held_up: bool
    since: float  # when either of those last changed


class Failure(NamedTuple):
    """A search that has found no room."""

    pending_uid: str
    obstacle: Obstacle | None
    after_others: bool  # room was being made for pods that come before this one


@dataclass
class SearchCache:
    """What the searches have learned. It goes out of date, so they start over when that is cheap, or after a while."""

    began: float
    edits: int  # of the cluster, at that time
    rankings: dict[tuple[Kind, type[Mover]], Ranking] = field(default_factory=dict)
    obstacles: dict[Kind, Obstacle] = field(default_factory=dict)
    failures: dict[Kind, Failure] = field(default_factory=dict)
    settled: set[str] = field(default_factory=set)  # the UIDs of pods for which no node can or need be cleared
    unsteered: set[Kind] = field(default_factory=set)  # those with possible victims that cannot be steered
    indexed: set[Hashable] = field(default_factory=set)  # the indexes of nodes that have been paid for
    chain_lengths: dict[Hashable, int] = field(default_factory=dict)  # see Context
    work: int = 0

    @property
    def is_cheap(self) -> bool:
        return self.work < _LITTLE_WORK

    def note(self, kind: Kind, mover: Mover) -> None:
        """Keeps what a search has come across. Of the obstacles it keeps the first, or the first with a refusal."""
        if mover.passed_over_a_pod:
            self.unsteered.add(kind)
        known = self.obstacles.get(kind)
        if mover.obstacle and (known is None or (mover.obstacle.refusal and not known.refusal)):
            self.obstacles[kind] = mover.obstacle

    def copy(self) -> "SearchCache":
        twin = SearchCache(**{name: copy(value) for name, value in vars(self).items()})
        twin.rankings = {key: dict(ranking) for key, ranking in self.rankings.items()}
        return twin


@dataclass
class SearchState:
    """A scope's groups and searches. It is not changed once its evaluation has ended."""

    cache: SearchCache
    groups: dict[str, KeptGroup] = field(default_factory=dict)  # by the UID of the pod that each makes room for
    verdicts: dict[str, Failure] = field(default_factory=dict)  # by UID; each stands until a new search has ended
    is_unfinished: bool = False  # a search ran out of work
    is_moving: bool = False  # some group is under way, or can start
    nodes_read: int = 0  # the first reading of a large cluster's nodes takes several evaluations

    @property
    def cache_expires_at(self) -> float:
        if self.cache.is_cheap:
            return self.cache.began
        pause = math.inf if self.is_moving else self.cache.work * _PAUSE_PER_WORK
        return self.cache.began + min(CACHE_SECONDS, pause)

    def following(self, now: float, edits: int) -> "SearchState":
        """An empty one for the next evaluation, with the same cache if that still holds."""
        holds = self.is_unfinished or now < self.cache_expires_at
        return SearchState(self.cache.copy() if holds else SearchCache(now, edits), nodes_read=self.nodes_read)
