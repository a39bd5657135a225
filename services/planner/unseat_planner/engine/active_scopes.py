"""With steering, lets only a few scopes of a strategy have intents at a time.

The evictor serves one intent, and then needs plans that know of that move. It does so several times a second, so
choosing targets for every workload of a large drain each time would be work in vain. The other scopes are *deferred*:
they report their pods as queued, and read nothing about room until their turn comes.
"""

import math
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from heapq import nsmallest

from unseat.protocol.messages import Finding
from unseat.protocol.reasons import Reason
from unseat.rules.limits import DISRUPTION, slot_of
from unseat_planner.victims.blockers import blocker, is_held_back
from unseat_planner.view.view import View

Findings = tuple[Finding, ...]
_MOST_ACTIVE = 2  # one whose intent is being served, and one to follow it
_STALL_SECONDS = 3  # the evictor serves an intent much sooner, unless it holds it back


@dataclass
class ActiveScopes:
    """Which of one strategy's scopes may have intents, and which wait their turn."""

    active: set[Hashable] = field(default_factory=set)
    passed_over: set[Hashable] = field(default_factory=set)  # the evictor holds them back, so they take no turn
    deferred: set[Hashable] = field(default_factory=set)
    waiting: dict[Hashable, tuple[bool, float, str]] = field(default_factory=dict)  # cordons, then large pods, go first
    most: int = _MOST_ACTIVE
    progress: float | None = None  # when a move last changed; None stands for the next reconcile

    def note_move(self) -> None:
        self.most, self.progress = _MOST_ACTIVE, None

    @property
    def next_deadline(self) -> float:
        """When `wake` has something to do."""
        if not self.waiting:
            return math.inf
        return -math.inf if self.progress is None or len(self.active) < self.most else self.progress + _STALL_SECONDS

    def wake(self, view: View) -> list[Hashable]:
        """Gives out the free turns. If the evictor has served none of the scopes for a while, twice as many follow."""
        now = view.now
        if self.progress is None or not self.waiting or _slots_are_full(view):
            self.progress = now
        elif now >= self.progress + _STALL_SECONDS:
            self.passed_over |= self.active
            self.active, self.most, self.progress = set(), 2 * self.most, now
        free = self.most - len(self.active)
        woken = nsmallest(free, self.waiting, key=self.waiting.__getitem__) if free > 0 else []
        for scope in woken:
            self._undefer(scope)
        self.active.update(woken)
        return woken

    def solve(self, view: View, scope: Hashable, solve: Callable[[bool], Findings]) -> Findings:
        """The scope's findings, and its turn or lack of one. `solve` takes whether the scope is deferred."""
        had_turn = scope in self.active
        self.active.discard(scope)
        if scope in self.deferred and (findings := self._defer(view, scope, solve)):
            return findings
        findings = solve(False)
        first = next((view.cluster.pods[each.uid] for each in findings if each.verdict == "evict"), None)
        if first is None:
            self.passed_over.discard(scope)
        if first is None or scope in self.passed_over or is_held_back(view, first):  # the evictor reports why it waits
            return findings
        has_turn = had_turn or len(self.active) < self.most
        if has_turn and not blocker(view, first):
            self.active.add(scope)
            return findings
        if (findings := self._defer(view, scope, solve)) and not (has_turn and scope in self.waiting):
            return findings
        # Deferred, it would not see what it waits for, and would be woken again at once.
        self._undefer(scope)
        self.passed_over.add(scope)
        return solve(False)

    def _defer(self, view: View, scope: Hashable, solve: Callable[[bool], Findings]) -> Findings:
        """The scope's findings while it is deferred. Without a queued pod it is not deferred, and there are none."""
        self._undefer(scope)
        findings = solve(True)
        if not (first := next((each for each in findings if each.reason == Reason.QUEUED), None)):
            return ()
        self.deferred.add(scope)
        pod = view.cluster.pods[first.uid]
        if not blocker(view, pod) or is_held_back(view, pod):  # otherwise it waits for our own moves
            self.waiting[scope] = not first.cordon, -pod.template.demand.scored_cpu, first.pod
        return findings

    def _undefer(self, scope: Hashable) -> None:
        self.deferred.discard(scope)
        self.waiting.pop(scope, None)


def _slots_are_full(view: View) -> bool:
    """Whether the evictor is at `maxInFlight`, so that other intents would fare no better."""
    most = view.policy.settings.most_in_flight(len(view.cluster.nodes))
    slots = (slot_of(view.cluster, view.policy, move, view.now) for move in view.moves.values())
    return len(view.moves) >= most and list(slots).count(DISRUPTION) >= most
