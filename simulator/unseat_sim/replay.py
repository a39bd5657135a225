"""A policy run over recorded changes, on their clock, with no I/O.

The history stays as it was: a pod that the policy would have evicted remains, as in a dry run, and one that was evicted
goes, whatever the policy says.
"""

import math

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.model import AnyObject, Pod
from unseat.policy.rules import Policy
from unseat.protocol.messages import Cause, Decision, Move, MovesChanged, Plan
from unseat_evictor.core.preview import preview
from unseat_evictor.moves.decisions import about_finding
from unseat_evictor.state.config import EvictorConfig
from unseat_planner.engine.engine import Engine
from unseat_sim.comparison import note_furthest

_BATCH_SECONDS = 1
_RECHECK_SECONDS = 30  # a budget or a window can let an intent through while its plan stays the same
_SECONDS_PER_INTENT = 0.05  # between previews, each of which covers all intents


def longest_settling(policy: Policy) -> float:
    return max(policy.settings.settle, policy.settings.balance_settle, policy.settings.transient_taint_settle)


class Replay:
    def __init__(self, config: EvictorConfig, cluster: Cluster, now: float, since: float) -> None:
        """The cluster is as it was at `now`. Verdicts count from `since`."""
        self.cluster, self.now, self.since = cluster, now, max(since, now)
        self.furthest: dict[str, Decision] = {}  # the first verdict on each pod that got as far as any
        self.pods_at_start: set[str] | None = None
        self.recorded_policies: list[tuple[float, str]] = []  # when planners began to name each hash
        self.policy, self._config, cluster.installation = config.policy, config, config.cluster
        self._engine: Engine | None = None
        self._moves: dict[str, Move] = {}  # until there is an engine
        self._with_intents: dict[Cause, Plan] = {}
        self._undecided: set[str] = set()  # pods with an intent that no preview has let through
        # Settling clocks must be running by `since`. Before that, changes only bring the cluster forward.
        self._turn_due = max(now, since - longest_settling(config.policy))
        self._preview_due, self._rested = math.inf, -math.inf

    def advance(self, moment: float) -> None:
        while (due := self._next_due()) <= moment:
            self.now = max(self.now, due)
            self._plan()
            if self.now >= self._preview_due:
                self._preview()
        self.now = max(self.now, moment)

    def _next_due(self) -> float:
        deadline = self._engine.next_deadline if self._engine else math.inf
        return min(deadline, self._turn_due, self._preview_due, self.since if self.pods_at_start is None else math.inf)

    def change(self, item: AnyObject, removed: bool, moment: float) -> None:
        self.advance(moment)
        if isinstance(item, Pod) and (removed or item.terminating):
            old = self.cluster.pods.get(item.uid)
            if old and not old.terminating:
                self._last_look([item.uid])
        old_item = self.cluster.apply(item, removed)
        if self._engine:
            self._engine.observe(old_item, None if removed else item)
            self._turn_due = min(self._turn_due, self.now + _BATCH_SECONDS)

    def moves_changed(self, message: MovesChanged) -> None:
        for move in message.open:
            self.advance(move.opened)
        self._last_look([move.pod.uid for move in message.open if move.displaces], chosen=True)
        known = self._engine.moves if self._engine else self._moves
        changes: dict[str, Move | None] = dict.fromkeys(known if message.complete else message.closed)
        changes |= {move.pod.uid: move for move in message.open}
        if self._engine:
            for uid, each in changes.items():
                self._engine.feedback.set_move(uid, each)
            self._turn_due = min(self._turn_due, self.now + _BATCH_SECONDS)
        else:
            self._moves = {uid: each for uid, each in (known | changes).items() if each}

    def finish(self, moment: float) -> None:
        self.advance(moment)
        self._plan()
        self._preview()

    def _last_look(self, going: list[str], chosen: bool = False) -> None:
        """An eviction may follow its cause within milliseconds, which a batch would hide."""
        engine = self._engine
        if engine and (going := [uid for uid in going if uid not in engine.moves or not engine.moves[uid].displaces]):
            self._plan()
            if undecided := [uid for uid in going if uid in self._undecided]:
                for uid in undecided if chosen else ():
                    self._preview_first(uid)
                self._preview()

    def _preview_first(self, uid: str) -> None:
        """The evictor gave this pod the next turn. A preview of all plans might give that to a sibling."""
        for plan in self._with_intents.values():
            for finding in (each for each in plan.findings if (each.uid, each.verdict) == (uid, "evict")):
                group = (each for each in plan.findings if each.atomic and each.group_node == finding.group_node)
                first = replace(plan, findings=(finding, *(each for each in group if each is not finding)))
                for decision in preview(self._config, self.cluster, [first], self.now):
                    if decision.uid == uid:
                        note_furthest(self.furthest, decision)

    def _plan(self) -> None:
        engine = self._engine = self._engine or Engine(self._config.policy, self.cluster, self._moves.values())
        self._turn_due = math.inf
        changed = engine.finish(self.now)
        if self.now < self.since:
            return
        if self.pods_at_start is None:
            self.pods_at_start, changed = set(self.cluster.pods), list(engine.plans.values())
        for plan in {plan.cause: plan for plan in changed}.values():
            self._with_intents.pop(plan.cause, None)
            for finding in plan.findings:
                if finding.verdict != "evict":
                    note_furthest(self.furthest, about_finding(plan.cause, finding, self.now))
                    continue
                self._with_intents[plan.cause] = plan
                if not self._let_through(finding.uid):
                    self._undecided.add(finding.uid)
        if changed and self._undecided:
            self._preview_due = min(self._preview_due, max(self.now, self._rested))

    def _let_through(self, uid: str) -> bool:
        return uid in self.furthest and self.furthest[uid].verdict == "evict"

    def _preview(self) -> None:
        plans = self._with_intents.values()
        for decision in preview(self._config, self.cluster, plans, self.now):
            note_furthest(self.furthest, decision)
        wanted = {finding.uid for plan in plans for finding in plan.findings if finding.verdict == "evict"}
        self._undecided = {uid for uid in wanted if not self._let_through(uid)}
        self._rested = self.now + _SECONDS_PER_INTENT * len(wanted)
        self._preview_due = max(self.now + _RECHECK_SECONDS, self._rested) if self._undecided else math.inf
