"""The incremental engine: keeps every scope's plan up to date as the cluster changes.

Once its work queue is empty, its plans equal those of a new engine with the same moves and settling times. Each
`reconcile` does a bounded amount of work. After it, every intent that needs no forecast is up to date, and `behind`
says whether the others are.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator
from copy import copy, deepcopy
from itertools import islice
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from unseat.cluster.moves import OpenMoves
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import successor
from unseat.model import AnyObject
from unseat.policy.rules import Policy, Rule
from unseat.protocol.messages import ALL_NODES, NEXT_NODES, Cause, Move, Plan, Trigger
from unseat.scheduling.room import rooms
from unseat_planner.engine.active_scopes import ActiveScopes
from unseat_planner.engine.feedback import Feedback
from unseat_planner.engine.invalidator import Invalidator
from unseat_planner.engine.peers import Shard
from unseat_planner.engine.triggers import Triggers
from unseat_planner.engine.work_queue import Key, WorkQueue, in_order
from unseat_planner.placement.choice import configured_landing
from unseat_planner.solvers import Solution, solve
from unseat_planner.strategies import strategies_for
from unseat_planner.strategies.base import Strategy
from unseat_planner.view import dependencies
from unseat_planner.view.effort import FORECAST_WORK, SERVICE, Effort
from unseat_planner.view.view import View

SWEEP_SECONDS = 3600
_SCOPES_PER_RECONCILE = 100  # for each strategy; so many that need no forecast take about as long as `reconcile_work`
_FEW_INTENTS = 50  # so many plans can be renewed after every change, and named in every heartbeat
# A search that finds nothing to do now pauses, so that it takes a few percent of a core.
_LONG_SEARCH, _PAUSE_PER_WORK = 50 * FORECAST_WORK, 0.04 / FORECAST_WORK
_LONGER_BESIDE_MOVES = 4  # each such search delays the next of other causes' moves, which soon outdate its result
# After any long search the strategy rests briefly, or the searches of its many scopes would delay a drain.
_REST_PER_WORK, _FEW_SEARCHES = 0.004 / FORECAST_WORK, 3


class _ScopeState(Struct, frozen=True):
    """What a scope's last evaluation read, and when it first saw each violation."""

    dependencies: frozenset[Hashable]
    first_seen: dict[Hashable, float]
    cursor: int
    targets: dict[str, str]


_NO_STATE = _ScopeState(frozenset(), {}, 0, {})


class Engine:
    """Holds the plans for one shard. Report changes with `observe` and to `feedback`, then call `reconcile`."""

    def __init__(self, policy: Policy, cluster: Cluster, moves: Iterable[Move] = (), effort: Effort = SERVICE) -> None:
        self.shard = Shard()
        self.policy, self.cluster, self.effort = policy, cluster, effort
        self.moves = OpenMoves(moves)
        self.plans: dict[Cause, Plan] = {}
        self.evaluated: list[Cause] = []  # in the latest reconcile
        self.work = 0  # of all its evaluations, in the unit of `Effort`
        self.drift = 0  # plans that the sweep had to correct
        self.after_strategy: Callable[[Rule], None] = lambda _: None  # for timing
        self.strategies = strategies_for(policy)
        self._invalidator = Invalidator(cluster, self.moves, self.strategies, policy.settings.surge)
        self.feedback = Feedback(policy, cluster, self.moves, self.strategies, self._invalidator)
        self._queue = WorkQueue(self.strategies)
        self._unevaluated = self._all_scopes()  # scopes of its shard that it has never evaluated
        self._queue.add_last(in_order(self._unevaluated))
        self.triggers = Triggers()
        self._states: dict[Key, _ScopeState] = {}
        self._with_intents: set[Key] = set()
        taking_turns = configured_landing(policy).side_by_side and not effort.reports_all
        self._active = {each: ActiveScopes() for each in self.strategies if taking_turns and each.takes_turns}
        self._rests_until: dict[Strategy[Any], float] = {}
        self._handed_over: set[Key] = set()
        self._sweep: set[Key] = set()
        self._next_sweep = self._next_stall = math.inf

    def prepare(self, now: float) -> None:
        """Measures every node. Otherwise the first reconcile would, and a drain would wait for that."""
        for node in self.cluster.nodes:
            self.cluster.usage(node)
        rooms(self.cluster).ordered()
        for strategy in self.strategies:
            strategy.prepare(View(self.policy, self.cluster, self.moves, {}, now))

    def _all_scopes(self) -> set[Key]:
        """Every scope of this shard that may have a violation."""
        keys = {(each, scope) for each in self.strategies for scope in each.all_scopes(self.cluster)}
        # Room that a move has booked counts too.
        booked = (successor(self.cluster, move.pod) for move in self.moves.values())
        keys |= {
            (each, scope) for pod in booked for each in self.strategies for scope in each.scopes(self.cluster, pod)
        }
        return set(filter(self.shard.has, keys))

    def set_shard(self, shard: Shard) -> None:
        """Changes the shard. Plans of scopes that it loses are withdrawn at the next reconcile."""
        before, self.shard = self.shard, shard
        self._unevaluated = set(filter(shard.has, self._unevaluated))
        if len(before.peers) > 1:  # or it had them all
            self._unevaluated.update(key for key in self._all_scopes() if not before.has(key))
        self._queue.add_last(in_order(self._unevaluated))
        self._handed_over.update(key for key in self._states if not self.shard.has(key))

    @property
    def adopting(self) -> bool:
        """Whether some scopes of its shard have yet to be evaluated for the first time."""
        return bool(self._unevaluated)

    def inherit_state(self, earlier: "Engine") -> None:
        """Takes over an earlier engine's settling times, targets, recent moves and refusals, for a reconnect."""
        strategies = dict(zip(earlier.strategies, self.strategies, strict=True))
        for (strategy, scope), state in earlier._states.items():
            if state.first_seen or state.cursor or state.targets:
                self._states[strategies[strategy], scope] = replace(state, dependencies=frozenset())
                self._queue.add_last([(strategies[strategy], scope)])
        for before, strategy in strategies.items():
            strategy.inherit(before)
        self._active = {strategies[each]: deepcopy(scopes) for each, scopes in earlier._active.items()}
        for strategy, scopes in self._active.items():
            self._queue.add_last((strategy, scope) for scope in scopes.active | scopes.passed_over | scopes.deferred)
        self.triggers = copy(earlier.triggers)
        self.feedback.inherit(earlier.feedback)

    def observe(self, old: AnyObject | None, new: AnyObject | None, trigger: Trigger | None = None) -> None:
        """Invalidates the scopes that a change affects. The cluster must already have the change."""
        if old != new:
            self._invalidator.trigger = trigger
            self._invalidator.changed(old, new)

    @property
    def has_intents(self) -> bool:
        return bool(self._with_intents)

    @property
    def busy(self) -> bool:
        """Whether any scope is in the work queue."""
        return self._queue.busy

    @property
    def has_stale_intents(self) -> bool:
        """Whether any plan with intents is out of date."""
        return any(key in self._queue for key in self._with_intents)

    def current_causes(self) -> tuple[Cause, ...]:
        """The plans with intents that are up to date. If there are very many, only those of the latest reconcile."""
        if len(self._with_intents) > _FEW_INTENTS:
            return tuple(cause for cause in self.evaluated if cause in self.plans)
        return tuple(sorted(key[0].cause(key[1]) for key in self._with_intents if key not in self._queue))

    @property
    def next_deadline(self) -> float:
        """When to reconcile again if nothing changes."""
        return (
            -math.inf
            if self._queue.busy or self._sweep or self._handed_over
            else min(
                self._queue.next_deadline,
                self._next_sweep,
                self._next_stall,
                *(each.next_deadline for each in self._active.values()),
            )
        )

    def _has_work(self, now: float) -> bool:
        return self._invalidator.pending or self._next_sweep == math.inf or self.next_deadline <= now

    def finish(self, now: float) -> list[Plan]:
        """Reconciles until nothing is due, and returns the plans that changed."""
        changed = self.reconcile(now)
        while self.next_deadline <= now:
            changed += self.reconcile(now)
        return changed

    def reconcile(self, now: float) -> list[Plan]:
        """Evaluates some queued scopes of each strategy, and returns the plans that changed.

        An empty one is a withdrawal.
        """
        self.evaluated = []
        self._invalidator.advance(now)
        self._next_stall = self.cluster.stalls.next_at
        if not self._has_work(now):
            return []
        view = self.feedback.view(now, self.effort)
        self.feedback.judge_landings(view)
        changed = [self._evaluate(view, key) for key in self._enqueue_changes(view)]
        for strategy in self.strategies:
            enough, evaluated = view.work + self.effort.reconcile_work, len(self.evaluated)
            if strategy in self._active:
                self._queue.add_first((strategy, scope) for scope in self._active[strategy].wake(view))
            for key in islice(self._queue.queued(strategy), _SCOPES_PER_RECONCILE):
                if now < self._rests_until.get(strategy, now) and not self._is_awaited(key):
                    self._queue.postpone(key, self._rests_until[strategy])
                    continue
                changed.append(self._evaluate(view, key))
                if view.work >= enough:
                    break
            if len(self.evaluated) > evaluated:
                self.after_strategy(strategy.rule)
        return [*filter(None, changed), *self._sweep_some(view), *self._next_nodes()]

    def _next_nodes(self) -> Iterator[Plan]:
        """The lists of next nodes that have changed. Each is a plan of its own, since it changes far less often."""
        for strategy in self.strategies:
            if strategy.next_nodes is not None:
                cause, names = strategy.cause(NEXT_NODES), strategy.next_nodes
                plan = Plan(cause, (), next_nodes=names if self.shard.has((strategy, ALL_NODES)) else ())
                earlier = self.plans.pop(cause, Plan(cause, ()))
                if not plan.is_withdrawal:
                    self.plans[cause] = plan
                if plan != earlier:
                    yield plan

    def _is_awaited(self, key: Key) -> bool:
        """Whether the scope is evaluated even while its strategy rests. The evictor needs only one plan of many."""
        if not self.effort.follows_changes or key in self._unevaluated:
            return True
        return key in self._with_intents and sum(each[0] is key[0] for each in self._with_intents) <= _FEW_SEARCHES

    def _enqueue_changes(self, view: View) -> list[Key]:
        """Queues the invalidated scopes.

        Returns those that must be evaluated now, because their intents may be wrong.
        """
        self._queue.advance(view.now)
        while self.feedback.served:
            if scopes := self._active.get(self.feedback.served.pop()):
                scopes.note_move()
        invalidated = {key: trigger for key, trigger in self._invalidator.drain(view).items() if self.shard.has(key)}
        self.triggers.note_changes(invalidated, self._invalidator.pod_triggers)
        self._invalidator.pod_triggers = {}
        self._queue.add_first(reversed(in_order(invalidated)))
        if self._invalidator.placement_changed:
            readers = set(self._invalidator.readers(dependencies.POD_PLACEMENT))
            # The evictor is waiting for these. If they are many and nothing moves, it is blocked for another reason.
            awaited = self.feedback.has_news or len(self._with_intents) <= _FEW_INTENTS
            self._queue.add_last(in_order(readers & self._with_intents) if awaited else ())
            self._queue.add_batched(readers)
            self.triggers.note_changes(dict.fromkeys(readers, self._invalidator.placement_trigger), {})
        self._invalidator.placement_changed = self.feedback.has_news = False
        self._queue.advance(view.now)
        self._queue.resume()
        handed_over, self._handed_over = self._handed_over, set()
        urgent = in_order(invalidated.keys() & self._with_intents)
        return [
            *handed_over,
            *(key for key in urgent if dependencies.POD_PLACEMENT not in self._states.get(key, _NO_STATE).dependencies),
        ]

    def _sweep_some(self, view: View) -> list[Plan]:
        """Continues the hourly evaluation of all scopes.

        A plan that it changes is a missed invalidation, counted as `drift`.
        """
        if not view.now < self._next_sweep < math.inf:
            self._sweep = self._all_scopes() | self._states.keys() if self._next_sweep < math.inf else set()
            self._next_sweep = view.now + SWEEP_SECONDS
            if self._sweep:
                self._invalidator.answers.clear()
            self.feedback.recent.placed &= self.cluster.pods.keys()
        repaired: list[Plan] = []
        enough = view.work + self.effort.reconcile_work
        for _ in range(min(_SCOPES_PER_RECONCILE, len(self._sweep))):
            if view.work < enough and (key := self._sweep.pop()) not in self._queue:
                repaired += filter(None, [self._evaluate(view, key)])
        self.drift += len(repaired)
        return repaired

    def _evaluate(self, view: View, key: Key) -> Plan | None:
        """Evaluates one scope and subscribes it to what it read. Returns its plan if that changed."""
        strategy, scope = key
        cause, before = strategy.cause(scope), self._states.pop(key, _NO_STATE)
        began, was_awaited = view.work, strategy.searches_nodes and self._is_awaited(key)
        findings, is_blocked = self._solve(view, key, before)
        record = view.record
        if self.shard.has(key):
            self.evaluated.append(cause)
        if isinstance(scope, str) and (findings or record.first_seen):
            view.depend_on(dependencies.Replicas(scope))
        self.triggers.assign(key, cause, findings, view.now, first=key in self._unevaluated)
        self._unevaluated.discard(key)

        read = frozenset(record.dependencies if self.effort.follows_changes else ())
        self._invalidator.subscribe(key, before.dependencies, read)
        work, no_intents = view.work - began, all(finding.verdict != "evict" for finding in findings)
        self.work += work
        throttle = strategy.searches_nodes and (work > _LONG_SEARCH if no_intents else is_blocked)
        self._queue.done(key, record.deadline, _pause_after(view, cause, work) if throttle else 0)
        if strategy.searches_nodes and work > _LONG_SEARCH and not was_awaited:
            self._rests_until[strategy] = view.now + work * _REST_PER_WORK
        if read or record.first_seen:
            self._states[key] = _ScopeState(read, record.first_seen, record.cursor, record.targets)
        self._with_intents.discard(key)
        if not no_intents:
            self._with_intents.add(key)

        predicted = dependencies.POD_PLACEMENT in record.dependencies
        plan = Plan(cause, findings, balancing=strategy.predictive, predicted=predicted)
        earlier = self.plans.pop(cause, None)
        if findings:
            self.plans[cause] = plan
        return plan if self.plans.get(cause) != earlier else None

    def _solve(self, view: View, key: Key, before: _ScopeState) -> Solution:
        """The scope's findings. The view's record then has what they depend on."""
        strategy, scope = key

        def evaluate(deferred: bool) -> Solution:
            view.begin(before.first_seen, before.cursor, before.targets)
            return solve(view, strategy, scope, deferred) if self.shard.has(key) else Solution(())

        if strategy in self._active:
            return Solution(self._active[strategy].solve(view, scope, lambda deferred: evaluate(deferred).findings))
        return evaluate(deferred=False)


def _pause_after(view: View, cause: Cause, work: int) -> float:
    """How long a scope is not evaluated after a search in vain."""
    only_others_move = view.moves and not view.moves.of_cause(cause)
    return work * _PAUSE_PER_WORK * (_LONGER_BESIDE_MOVES if only_others_move else 1)
