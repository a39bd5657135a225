"""The incremental engine.

Given the same moves and clocks, its plans equal those of a new engine once its agenda is empty. It works in short
turns. After each, every intent that rests on no prediction is up to date, and `behind` says whether the others are.
"""

import math
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from itertools import islice

from unseat.cluster import Cluster
from unseat.messages import Cause, Move, Plan
from unseat.model import AnyObject
from unseat.policy.rules import Policy
from unseat_planner import topics
from unseat_planner.agenda import Agenda, Key
from unseat_planner.strategies import strategies_for
from unseat_planner.victims import Planning
from unseat_planner.view import View
from unseat_planner.wakes import Wakes

SWEEP_SECONDS = 3600
# One turn's work for each strategy.
_SCOPES, _FORECASTS = 100, 12
_FEW_INTENTS = 50


@dataclass(frozen=True, slots=True)
class _State:
    topics: frozenset[Hashable]
    clocks: dict[Hashable, float]


_BLANK = _State(frozenset(), {})


class Engine:
    def __init__(self, policy: Policy, cluster: Cluster, moves: Iterable[Move] = (), explain: bool = False) -> None:
        self.policy, self.cluster, self.explain = policy, cluster, explain
        self.moves = {move.pod.uid: move for move in moves}
        self.plans: dict[Cause, Plan] = {}
        self.futile: set[str] = set()
        self.evaluated: list[Cause] = []  # in the latest turn
        self.drift = 0
        self._strategies = strategies_for(policy)
        self._wakes = Wakes(cluster, self.moves, self._strategies)
        self._agenda = Agenda(self._strategies)
        self._agenda.last(self._all_scopes())
        self._states: dict[Key, _State] = {}
        self._with_intents: set[Key] = set()
        self._moves_changed = False
        self._sweep: set[Key] = set()
        self._next_sweep = math.inf
        self._judged: dict[str, str] = {}

    def _all_scopes(self) -> set[Key]:
        pods = self.cluster.pods.values()
        return {(each, scope) for each in self._strategies for scope in each.all_scopes(self.cluster, pods)}

    def inherit_clocks(self, earlier: "Engine") -> None:
        """Violations that the earlier engine saw have lasted since then."""
        strategies = dict(zip(earlier._strategies, self._strategies, strict=True))
        for (strategy, scope), state in earlier._states.items():
            if state.clocks:
                self._states[strategies[strategy], scope] = _State(frozenset(), state.clocks)
                self._agenda.last([(strategies[strategy], scope)])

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
        self._moves_changed = True
        for each in filter(None, (old, move)):
            self._wakes.move_changed(each)

    @property
    def has_intents(self) -> bool:
        return bool(self._with_intents)

    @property
    def behind(self) -> bool:
        return any(key in self._agenda for key in self._with_intents)

    @property
    def next_deadline(self) -> float:
        return -math.inf if self._agenda.busy or self._sweep else min(self._agenda.next_deadline, self._next_sweep)

    def finish(self, now: float) -> list[Plan]:
        """Takes turns until nothing is due, and returns the plans that changed."""
        changed = self.turn(now)
        while self.next_deadline <= now:
            changed += self.turn(now)
        return changed

    def turn(self, now: float) -> list[Plan]:
        """Returns the plans that changed. An empty one is a withdrawal."""
        view = View(self.policy, self.cluster, self.moves, now, self.explain)
        self._judge_landings(view)
        self.evaluated = []
        changed = [self._evaluate(view, key) for key in self._take_in_changes(view)]
        for strategy in self._strategies:
            enough = view.forecasts + _FORECASTS
            for key in islice(self._agenda.queued(strategy), _SCOPES):
                changed.append(self._evaluate(view, key))
                if view.forecasts >= enough:
                    break
        return [*filter(None, changed), *self._sweep_some(view)]

    def _take_in_changes(self, view: View) -> list[Key]:
        """Returns the scopes that cannot wait."""
        woken = self._wakes.drain(view.layout)
        self._agenda.first(woken)
        if self._wakes.room_changed:
            readers = set(self._wakes.readers(topics.ROOM))
            # The evictor is waiting for these. If they are many and nothing moves, it is blocked for another reason.
            awaited = self._moves_changed or len(self._with_intents) <= _FEW_INTENTS
            self._agenda.last(readers & self._with_intents if awaited else ())
            self._agenda.together(readers)
        self._wakes.room_changed = self._moves_changed = False
        self._agenda.advance(view.now)
        return [key for key in woken & self._with_intents if topics.ROOM not in self._states.get(key, _BLANK).topics]

    def _sweep_some(self, view: View) -> list[Plan]:
        if not view.now < self._next_sweep < math.inf:
            self._sweep = self._all_scopes() | self._states.keys() if self._next_sweep < math.inf else set()
            self._next_sweep = view.now + SWEEP_SECONDS
        repaired: list[Plan] = []
        enough = view.forecasts + _FORECASTS
        for _ in range(min(_SCOPES, len(self._sweep))):
            if view.forecasts < enough and (key := self._sweep.pop()) not in self._agenda:
                repaired += filter(None, [self._evaluate(view, key)])
        self.drift += len(repaired)
        return repaired

    def _evaluate(self, view: View, key: Key) -> Plan | None:
        strategy, scope = key
        cause, before = strategy.cause(scope), self._states.pop(key, _BLANK)
        self.evaluated.append(cause)
        trace = view.begin(before.clocks)
        planning = Planning(view, strategy, scope)
        objections = list(strategy.objections(view, view.layout, scope))
        findings = planning.findings(objections) if objections else ()
        if strategy.interchangeable and any(move.cause == cause for move in self.moves.values()):
            planning.start_balancing_clock()  # a pause between paced moves is no fresh start

        read = frozenset(trace.topics)
        self._wakes.subscribe(key, before.topics, read)
        self._agenda.done(key, trace.deadline)
        if read or trace.clocks:
            self._states[key] = _State(read, trace.clocks)
        self._with_intents.discard(key)
        if any(finding.verdict == "evict" for finding in findings):
            self._with_intents.add(key)

        plan, earlier = (
            Plan(cause, findings, strategy.rule.digest, strategy.predictive, topics.ROOM in read),
            self.plans.pop(cause, None),
        )
        if findings:
            self.plans[cause] = plan
        return plan if self.plans.get(cause) != earlier else None

    def _judge_landings(self, view: View) -> None:
        for uid, move in self.moves.items():
            pod = self.cluster.pods.get(move.replacement)
            if move.landed and pod and view.layout.stays(pod) and self._judged.get(uid) != pod.uid:
                self._judged[uid] = pod.uid
                for strategy in self._strategies:
                    if strategy.cause(move.cause.scope) == move.cause and not strategy.helped(view, move, pod):
                        self.futile.add(uid)
