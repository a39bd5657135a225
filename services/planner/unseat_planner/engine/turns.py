"""With steering, lets only a few scopes of a strategy have intents at a time.

The evictor serves one intent, and then needs plans that know of that move. It does so several times a second, so
choosing targets for every workload of a large drain each time would be work in vain. The other scopes are *parked*:
they report their pods as queued, and read nothing about room until their turn comes.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field, replace

from unseat.limits import DISRUPTION, slot_of
from unseat.messages import Finding
from unseat.reasons import Reason
from unseat_planner.victims.blockers import blocker, is_held_back
from unseat_planner.view.view import View

Findings = tuple[Finding, ...]
_TURNS, _STALL_SECONDS = 2, 3


@dataclass
class Turns:
    """The turns of one strategy's scopes."""

    serving: set[Hashable] = field(default_factory=set)
    passed_over: set[Hashable] = field(default_factory=set)  # the evictor holds them back, so they take no turn
    parked: set[Hashable] = field(default_factory=set)
    waiting: dict[Hashable, tuple[bool, float, str]] = field(default_factory=dict)  # cordons, then large pods, go first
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
            self._unpark(scope)
        self.serving.update(woken)
        return woken

    def solve(self, view: View, scope: Hashable, solve: Callable[[bool], Findings]) -> Findings:
        """The scope's findings, and its turn or lack of one. `solve` takes whether the scope is parked."""
        had_turn = scope in self.serving
        self.serving.discard(scope)
        if scope in self.parked and (findings := self._park(view, scope, solve)):
            return findings
        findings = solve(False)
        first = next((view.cluster.pods[each.uid] for each in findings if each.verdict == "evict"), None)
        if first is None:
            self.passed_over.discard(scope)
        if first is None or scope in self.passed_over or is_held_back(view, first):  # the evictor reports why it waits
            return findings
        has_turn = had_turn or len(self.serving) < self.most
        if has_turn and not blocker(view, first):
            self.serving.add(scope)
            return findings
        if (findings := self._park(view, scope, solve)) and not (has_turn and scope in self.waiting):
            return findings
        # Parked, it would not see what it waits for, and would be woken again at once.
        self._unpark(scope)
        self.passed_over.add(scope)
        return solve(False)

    def _park(self, view: View, scope: Hashable, solve: Callable[[bool], Findings]) -> Findings:
        """The scope's findings while it is parked. Without a queued pod it is not parked, and there are none."""
        self._unpark(scope)
        findings = solve(True)
        if not (first := next((each for each in findings if each.reason == Reason.QUEUED), None)):
            return ()
        self.parked.add(scope)
        pod = view.cluster.pods[first.uid]
        if not blocker(view, pod) or is_held_back(view, pod):  # otherwise it waits for our own moves
            self.waiting[scope] = not first.cordon, -pod.template.demand.scored_cpu, first.pod
        return findings

    def _unpark(self, scope: Hashable) -> None:
        self.parked.discard(scope)
        self.waiting.pop(scope, None)


def _slots_are_full(view: View) -> bool:
    """Whether the evictor is at `maxInFlight`, so that other intents would fare no better."""
    slots = [slot_of(view.cluster, view.policy, move, view.now) for move in view.moves.values()]
    return slots.count(DISRUPTION) >= view.policy.settings.most_in_flight(len(view.cluster.nodes))
