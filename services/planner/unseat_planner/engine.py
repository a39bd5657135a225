"""The incremental engine.

Given the same moves and clocks, its plans equal those of a new engine, except that scopes without an intent may lag:
when room changes they are woken together, a while later. They cannot cause an eviction in the meantime.
"""

import heapq
import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import count

from unseat.cluster import Cluster
from unseat.messages import Cause, Move, Plan
from unseat.model import AnyObject
from unseat.policy.rules import Policy
from unseat_planner import topics
from unseat_planner.strategies import strategies_for
from unseat_planner.victims import Planning
from unseat_planner.view import View
from unseat_planner.wakes import Key, Wakes

SWEEP_SECONDS = 3600
_SLICE = 50  # scopes that can wait are evaluated this many at a time, so that urgent ones get their turn
_REST_SECONDS = 1
_REST_SECONDS_PER_SCOPE = 0.02


@dataclass(frozen=True, slots=True)
class _State:
    topics: frozenset[Hashable]
    deadline: float
    clocks: dict[Hashable, float]


_BLANK = _State(frozenset(), math.inf, {})


class Engine:
    def __init__(self, policy: Policy, cluster: Cluster, moves: Iterable[Move] = (), explain: bool = False) -> None:
        self.policy, self.cluster, self.explain = policy, cluster, explain
        self.moves = {move.pod.uid: move for move in moves}
        self.plans: dict[Cause, Plan] = {}
        self.futile: set[str] = set()
        self.evaluated: list[Cause] = []  # by the latest call
        self.drift = 0
        self._strategies = strategies_for(policy)
        self._wakes = Wakes(cluster, self.moves, self._strategies)
        self._wakes.scopes = self._all_scopes()
        self._states: dict[Key, _State] = {}
        self._with_intents: set[Key] = set()
        self._deadlines: list[tuple[float, int, Key]] = []
        self._tiebreak = count()
        self._blocked: set[Key] = set()  # woken by room, and waiting for the next round
        self._round: set[Key] = set()
        self._next_round = -math.inf
        self._sweep: set[Key] = set()
        self._next_sweep: float | None = None
        self._judged: dict[str, str] = {}

    def _all_scopes(self) -> set[Key]:
        pods = self.cluster.pods.values()
        return {(each, scope) for each in self._strategies for pod in pods for scope in each.scopes(self.cluster, pod)}

    def inherit_clocks(self, earlier: "Engine") -> None:
        """Violations that the earlier engine saw have lasted since then."""
        strategies = dict(zip(earlier._strategies, self._strategies, strict=True))
        for (strategy, scope), state in earlier._states.items():
            if state.clocks:
                key = (strategies[strategy], scope)
                self._states[key] = _State(frozenset(), math.inf, state.clocks)
                self._wakes.scopes.add(key)

    def observe(self, old: AnyObject | None, new: AnyObject | None) -> None:
        """The cluster has just taken this change."""
        if old != new:
            self._wakes.changed(old, new)

    def set_move(self, uid: str, move: Move | None) -> None:
        old = self.moves.pop(uid, None)
        if move:
            self.moves[uid] = move
        else:
            self.futile.discard(uid)
            self._judged.pop(uid, None)
        for each in filter(None, (old, move)):
            self._wakes.move_changed(each)

    @property
    def has_intents(self) -> bool:
        return bool(self._with_intents)

    @property
    def next_deadline(self) -> float:
        if self._round or self._sweep:
            return -math.inf
        while self._deadlines and self._states.get(self._deadlines[0][2], _BLANK).deadline != self._deadlines[0][0]:
            heapq.heappop(self._deadlines)
        return min(
            self._deadlines[0][0] if self._deadlines else math.inf,
            self._next_round if self._blocked else math.inf,
            self._next_sweep or math.inf,
        )

    def evaluate(self, now: float) -> list[Plan]:
        """Evaluates what is due, and returns the plans that changed. An empty one is a withdrawal."""
        view = View(self.policy, self.cluster, self.moves, now, self.explain)
        self._judge_landings(view)
        self.evaluated = []
        changed = [plan for key in self._due(view) if (plan := self._evaluate(view, key))]
        if self._next_sweep is None or now >= self._next_sweep:
            self._sweep = set() if self._next_sweep is None else self._all_scopes() | self._states.keys()
            self._next_sweep = now + SWEEP_SECONDS
        for key in _take(self._sweep, _SLICE):
            stale = key in self._blocked or key in self._round
            if plan := self._evaluate(view, key):
                changed.append(plan)
                self.drift += not stale
        return changed

    def _due(self, view: View) -> set[Key]:
        due = self._wakes.drain(view.layout)
        if self._wakes.room_changed:
            self._wakes.room_changed = False
            for key in self._wakes.readers(topics.ROOM):
                (due if key in self._with_intents else self._blocked).add(key)
        while self._deadlines and self._deadlines[0][0] <= view.now:
            deadline, _, key = heapq.heappop(self._deadlines)
            if self._states.get(key, _BLANK).deadline == deadline:
                due.add(key)
        if self._blocked and not self._round and view.now >= self._next_round:
            self._round, self._blocked = self._blocked, set()
            self._next_round = view.now + _REST_SECONDS + _REST_SECONDS_PER_SCOPE * len(self._round)
        return due | _take(self._round, _SLICE)

    def _evaluate(self, view: View, key: Key) -> Plan | None:
        strategy, scope = key
        cause, before = strategy.cause(scope), self._states.pop(key, _BLANK)
        self.evaluated.append(cause)
        self._blocked.discard(key)
        self._round.discard(key)
        trace = view.begin(before.clocks)
        planning = Planning(view, strategy, scope)
        objections = list(strategy.objections(view, view.layout, scope))
        findings = planning.findings(objections) if objections else ()
        if strategy.interchangeable and any(move.cause == cause for move in self.moves.values()):
            planning.start_balancing_clock()  # a pause between paced moves is no fresh start

        read = frozenset(trace.topics)
        self._wakes.subscribe(key, before.topics, read)
        if read or trace.clocks or trace.deadline < math.inf:
            self._states[key] = _State(read, trace.deadline, trace.clocks)
        self._with_intents.discard(key)
        if any(finding.verdict == "evict" for finding in findings):
            self._with_intents.add(key)
        if trace.deadline not in (before.deadline, math.inf):
            heapq.heappush(self._deadlines, (trace.deadline, next(self._tiebreak), key))

        earlier = self.plans.get(cause)
        if findings == (earlier.findings if earlier else ()):
            return None
        plan = self.plans[cause] = Plan(cause, findings, strategy.rule.digest, strategy.predictive)
        if not findings:
            del self.plans[cause]
        return plan

    def _judge_landings(self, view: View) -> None:
        for uid, move in self.moves.items():
            pod = self.cluster.pods.get(move.replacement)
            if move.landed and pod and view.layout.stays(pod) and self._judged.get(uid) != pod.uid:
                self._judged[uid] = pod.uid
                for strategy in self._strategies:
                    if strategy.cause(move.cause.scope) == move.cause and not strategy.helped(view, move, pod):
                        self.futile.add(uid)


def _take(keys: set[Key], most: int) -> set[Key]:
    return {keys.pop() for _ in range(min(most, len(keys)))}
