"""With steering, lets only a few scopes of a strategy have intents at a time.

The evictor serves one intent, and then needs plans that know of that move. It does so several times a second, so
choosing targets for every workload of a large drain each time would be work in vain. The other scopes are *parked*:
they report their pods as queued, and read nothing about room until their turn comes.
"""

import math
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace

from unseat.messages import Finding
from unseat.reasons import Reason
from unseat_planner.view.view import View

_TURNS, _STALL_SECONDS = 2, 3


@dataclass
class Turns:
    """The turns of one strategy's scopes."""

    serving: set[Hashable] = field(default_factory=set)
    passed_over: set[Hashable] = field(default_factory=set)  # the evictor holds them back, so they take no turn
    parked: set[Hashable] = field(default_factory=set)
    waiting: dict[Hashable, tuple[bool, float, str]] = field(default_factory=dict)  # the parked that could go, in order
    most: int = _TURNS
    progress: float | None = None  # when a move last changed; None stands for the next reconcile

    def copy(self) -> "Turns":
        sets = set(self.serving), set(self.passed_over), set(self.parked)
        return replace(self, serving=sets[0], passed_over=sets[1], parked=sets[2], waiting=dict(self.waiting))

    def note_move(self) -> None:
        self.most, self.progress = _TURNS, None

    @property
    def next_deadline(self) -> float:
        """When `wake` has something to do."""
        if not self.waiting:
            return math.inf
        return -math.inf if self.progress is None or len(self.serving) < self.most else self.progress + _STALL_SECONDS

    def wake(self, view: View) -> list[Hashable]:
        """Gives out the free turns. If the evictor has served none of the scopes for a while, twice as many follow."""
        now = view.now
        if self.progress is None or not self.waiting or _slots_are_full(view):
            self.progress = now
        elif now >= self.progress + _STALL_SECONDS:
            self.passed_over |= self.serving
            self.serving, self.most, self.progress = set(), 2 * self.most, now
        free = self.most - len(self.serving)
        woken = sorted(self.waiting, key=self.waiting.__getitem__)[:free] if free > 0 else []
        for scope in woken:
            self.parked.remove(scope)
            del self.waiting[scope]
        self.serving.update(woken)
        return woken

    def accepts(self, view: View, scope: Hashable, findings: Sequence[Finding]) -> bool:
        """Takes an evaluation's result. False if that parks or unparks the scope, which must be evaluated again."""
        had_turn = scope in self.serving
        self.serving.discard(scope)
        self.waiting.pop(scope, None)
        is_parked = scope in self.parked
        first = next((e for e in findings if (e.reason == Reason.QUEUED if is_parked else e.verdict == "evict")), None)
        if first is None:
            self.passed_over.discard(scope)
            self.parked.discard(scope)
            return not is_parked
        pod = view.cluster.pods[first.uid]
        held_back = view.is_held_back(pod)  # the evictor reports why
        awaits_our_moves = not held_back and view.must_wait(pod)
        if is_parked:
            if not awaits_our_moves:
                self.waiting[scope] = not first.cordon, first.rank, first.pod
            return True
        if held_back or (scope in self.passed_over and not awaits_our_moves):
            return True
        self.passed_over.discard(scope)
        has_turn = not awaits_our_moves and (had_turn or len(self.serving) < self.most)
        (self.serving if has_turn else self.parked).add(scope)
        return has_turn


def _slots_are_full(view: View) -> bool:
    """Whether the evictor is at `maxInFlight`, so that other intents would fare no better."""
    disruptions = sum(move.pod.serving and not move.is_denied for move in view.moves.values())
    return disruptions >= view.policy.settings.most_in_flight(len(view.cluster.nodes))
