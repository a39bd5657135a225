"""An engine for simulations, which re-evaluates a plan with intents only when the evictor is about to serve it.

A live planner re-evaluates all such plans after every move, since it cannot know which one the evictor will take next.
Nearly all of that work is overtaken by the next move, and in virtual time it can be left out.
"""

import math

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.policy.rules import Policy
from unseat.protocol.messages import Cause, Plan
from unseat_planner.engine.engine import Engine
from unseat_planner.engine.work_queue import Key
from unseat_planner.view import dependencies
from unseat_planner.view.view import View

_FEW_PLANS = 2  # as many as one strategy has active with steering


class OnDemandEngine(Engine):
    """Plans with intents that rest on a forecast are *deferred*. All other scopes are kept up to date as usual."""

    def __init__(self, policy: Policy, cluster: Cluster) -> None:
        super().__init__(policy, cluster)
        self._deferred: dict[Cause, Key] = {}
        self._up_to_date: set[Cause] = set()  # of the deferred plans
        self._requested: set[Key] = set()
        self._renews_few = False

    def request(self, causes: set[Cause] | None = None) -> bool:
        """Queues those of the plans, by default all, that are out of date. Returns whether there were any."""
        outdated = sorted(set(self._deferred if causes is None else causes & self._deferred.keys()) - self._up_to_date)
        keys = [key for cause in outdated if (key := self._deferred[cause]) not in self._requested]
        self._requested.update(keys)
        self._queue.add_last(keys)
        return bool(keys)

    def request_if_few(self) -> None:
        """Has the next reconcile renew the deferred plans if they are few. That costs less than asking for one."""
        self._renews_few = True

    @property
    def has_stale_intents(self) -> bool:
        return len(self._up_to_date) < len(self._deferred)

    def current_causes(self) -> tuple[Cause, ...]:
        return tuple(sorted(self._up_to_date))

    def _enqueue_changes(self, view: View) -> list[Key]:
        if self._invalidator.placement_changed:
            self._up_to_date.clear()
        if self._renews_few and len(self._deferred) <= _FEW_PLANS:
            self.request()
        self._renews_few = False
        return super()._enqueue_changes(view)

    def _evaluate(self, view: View, key: Key) -> Plan | None:
        cause = key[0].cause(key[1])
        self._up_to_date.discard(cause)
        if cause in self._deferred and key not in self._requested:
            self._queue.done(key, math.inf)
            return None
        self._requested.discard(key)
        self._deferred.pop(cause, None)
        changed = super()._evaluate(view, key)
        if key in self._with_intents and self.plans[cause].predicted:
            self._defer(cause, key)
        return changed

    def _defer(self, cause: Cause, key: Key) -> None:
        """Any change of placement now outdates the plan, without its scope being queued."""
        self._deferred[cause] = key
        self._up_to_date.add(cause)
        state = self._states[key]
        others = state.dependencies - {dependencies.POD_PLACEMENT}
        self._invalidator.subscribe(key, state.dependencies, others)
        self._states[key] = replace(state, dependencies=others)
