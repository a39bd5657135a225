"""The evictor's decisions, with no I/O.

Moves begin one at a time. Each change to a move is announced on the log, and nothing more begins until the scope's
planner has evaluated past that announcement, so every intent that is served was planned knowing of every move.
The announcement of a new move is also read back before the eviction is sent. All that came before it on the log has
been seen by then, and the checks run once more just before the call.
"""

import math
from collections import Counter, defaultdict
from dataclasses import dataclass

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.messages import Cause, Decision, Move, Plan
from unseat.model import Node, Pod
from unseat.reasons import Reason, Refusal
from unseat.wellknown import REQUEST_EVICT_ONLY
from unseat_evictor.checks.checks import PACING, Blocked, Checks, Rate
from unseat_evictor.checks.cooldowns import Budgets, Cooldowns
from unseat_evictor.core.fairness import PlannerFairness
from unseat_evictor.core.plan_queue import PlanQueue
from unseat_evictor.moves.decisions import Published, about_finding, about_move
from unseat_evictor.moves.flapping import note_relapse
from unseat_evictor.moves.groups import Clearings, expires, new_clearing
from unseat_evictor.moves.tracker import Tracker, new_move
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.intents import Intent, Planners, intents_of
from unseat_evictor.state.records import Records
from unseat_evictor.state.replies import EVACUATION, Cooldown, Result

_ATTEMPTS = 3
_SCHEDULER_LAG = 0.25  # the scheduler learns of a hold by a watch of its own
_RESEND = Cooldown(Reason.UNCONFIRMED, "the last eviction did not take effect, and is tried again", 2)
_FAILING = Cooldown(Reason.API_ERROR, f"{_ATTEMPTS} evictions in a row had no effect", 300)


@dataclass(frozen=True)
class _Opening:
    """What a move that is being carried out was decided on."""

    intent: Intent
    node: Node
    budgets: Budgets
    retried: Move | None


@dataclass(frozen=True)
class _Clearance:
    """Since when an intent has passed every check, for this pod on this node."""

    position: int
    pod: Pod
    node: Node


class Core:
    """Lasts for one term of the Lease. `attach` gives it each new view of the cluster."""

    def __init__(self, terms: EvictorConfig) -> None:
        self.terms = terms
        self.records = Records()
        self.decisions: list[Decision] = []  # for the service to take
        self.paused = False
        self.wake_at = math.inf
        self._rate = Rate(terms.policy)
        self.published = Published()
        self._rebuffs = Cooldowns()
        self.attach(Cluster(), "")

    def attach(self, cluster: Cluster, epoch: str) -> None:
        self.cluster, self.planners = cluster, Planners(epoch, self.terms.policy)
        self._openings: dict[str, _Opening] = {}
        self.announced: float = math.inf  # the position of the last announcement; infinite while one is on its way
        self._cleared_at: dict[tuple[Cause, str], _Clearance] = {}
        self._rota, self._paced = PlanQueue(), list[Cause]()
        self._turns = PlannerFairness()
        self._unreported: set[Cause] = set()
        self._hold_seen: dict[str, float] = {}
        self._resting: dict[str, Move] = {}
        self._moment = (0, 0)
        for move in self.records.moves:
            if move.state == "opened":
                self.records.moves.put(replace(move, state="unsure"))

    def take_over(self, now: float) -> None:
        """After the records are restored. An earlier leader's holds are lifted, and its plans judged anew."""
        for clearing in self.records.clearings:
            if not clearing.ended:
                self.records.clearings.put(replace(clearing, ended=now, seats=""))

    def held_nodes(self, now: float) -> set[str]:
        timeout = self.terms.policy.settings.move_timeout
        return {
            each.node
            for each in self.records.clearings
            if each.hold and not each.ended and now < expires(each, timeout)
        }

    @property
    def planned(self) -> bool:
        """Nothing is about to happen without a further change."""
        knowing = all(self._knows_of_all_moves(source.position) for source in self.planners.live)
        return self.planners.complete and knowing and not self._cleared_at

    def waiting(self) -> Counter[str]:
        """By reason. In a flood, many intents have not had their turn to be checked."""
        moves, told = self.records.moves.rows, list(self.published)
        reasons = Counter(each.reason for each in told if each.verdict == "wait" and each.uid not in moves)
        plans = (plan for source in self.planners.live for plan in source.with_intents.values())
        wanted = {each.uid for plan in plans for each in plan.findings if each.verdict == "evict"}
        return reasons + Counter(unchecked=len(wanted - {each.uid for each in told} - moves.keys()))

    def minds(self, pod: Pod) -> bool:
        """Whether a change to the pod calls for a step."""
        records = self.records
        return (
            any(source.with_intents for source in self.planners.live)
            or bool(records.clearings.rows or records.stalls.rows)
            or pod.owner_uid in records.debts.rows
            or pod.namespace in [move.pod.namespace for move in records.moves.rows.values()]
        )

    def _gate(self, now: float, without: str = "") -> Checks:
        moves = self.records.moves.rows.copy()
        moves.pop(without, None)
        return Checks(self.terms, self.cluster, self.records, moves, now, self.paused)

    def _tracker(self, now: float) -> Tracker:
        return Tracker(self.cluster, self.records, self.decisions, self.terms.policy, now)

    def _knows_of_all_moves(self, position: int) -> bool:
        return not self.records.moves.changed and position >= self.announced

    def _is_known(self, cause: Cause) -> bool:
        """Until then the cause's plan may count a replacement twice."""
        source = self.planners.source_for(cause)
        return source is not None and self._knows_of_all_moves(source.position)

    def step(self, now: float, position: int) -> Move | None:
        """To be called only while the view, which ends at `position`, is current. Returns a move to carry out."""
        self.planners.refresh(now)
        live = self.planners.live
        self._turns.keep({source.heartbeat.planner for source in live if source.heartbeat and source.with_intents})
        futile = {uid for source in live if source.heartbeat for uid in source.heartbeat.futile}
        judged = not live or any(self._knows_of_all_moves(source.position) for source in live)
        # An eviction takes several steps within milliseconds, and the other open moves should not slow each of them.
        moment, self._moment = self._moment, (self.cluster.edits, int(now))
        self._resting = self._tracker(now).advance(futile, judged, self._resting if moment == self._moment else {})
        self.records.expire(now, self.terms.window)
        self.wake_at = math.inf
        self._advance_clearings(now)
        self._count_relapses(now)
        if (ready := self._judge(now, position)) is None:
            return None
        finding = ready.finding
        if (finding.hold or finding.whole) and finding.node not in self.records.clearings.rows:
            self.records.clearings.put(new_clearing(self._gate(now), ready))
            if finding.hold:
                return None
        return self._open(ready, now)

    def _advance_clearings(self, now: float) -> None:
        ours = (name for name in self.cluster.held if self.cluster.nodes[name].held_by == self.terms.cluster)
        self._hold_seen = {name: self._hold_seen.get(name, now) for name in ours}
        for clearing in self.records.clearings:
            source, plan = self.planners.source_for(clearing.cause), self.planners.plan_for(clearing.cause)
            reached = (source.position_of(plan) if plan else source.position) if source else None
            known = None if reached is None else self._knows_of_all_moves(reached)
            Clearings(self._gate(now), self.decisions).advance(clearing, plan, known)
            if self.records.clearings.rows.get(clearing.node) != clearing:
                self.wake_at = now

    def _plans_to_check(self, now: float) -> list[Plan]:
        planners = self.planners
        changed, planners.changed = planners.changed, set()
        causes = planners.causes(with_intents=True)
        self._unreported |= {*planners.causes(), *filter(None, self.published.by_cause)} if changed is None else changed
        self._rota.promote(changed & causes if changed else ())
        cleared = (cause for cause, _ in self._cleared_at)
        favoured = (*self._turns.favoured(now), *cleared, *self._paced, *(move.cause for move in self.records.moves))
        # Until a planner knows of every move, nothing could be begun or reported.
        known = any(self._knows_of_all_moves(source.position) for source in planners.live)
        picked = self._rota.pick(causes, favoured, known and self._rota.take_turn(now))
        if known and len(picked) < len(causes):
            self.wake_at = min(self.wake_at, self._rota.next_turn)
        self._unreported -= causes
        self._unreported.update(picked)
        return list(filter(None, map(planners.plan_for, picked)))

    def _judge(self, now: float, position: int) -> Intent | None:
        gate, moves = self._gate(now), self.records.moves.rows
        ready, cleared_at, paced, overtaken = None, {}, [], []
        waiting: defaultdict[Cause, list[Decision]] = defaultdict(list)
        for intent in intents_of(self._plans_to_check(now), self.terms.policy):
            cause, uid = key = intent.plan.cause, intent.finding.uid
            if uid in moves and moves[uid].state != "retry":
                continue
            own_gate = self._gate(now, without=uid) if uid in moves else gate
            if blocked := own_gate.check(intent) or self._not_yet(intent, now) or self._pace(intent, now, bool(ready)):
                waiting[cause].append(about_finding(cause, intent.finding, now, blocked))
                paced += [cause] if blocked[1].reason in PACING else []
                self.wake_at = min(self.wake_at, blocked[1].until)
            elif source := self.planners.source_for(cause):
                # Whatever unblocked it, or changed its pod or node, may have made it pointless. The planner can tell.
                cleared_at[key] = cleared = self._clearance(key, position)
                planned_at = source.position_of(intent.plan)
                if ready is None and planned_at >= cleared.position and self._knows_of_all_moves(planned_at):
                    ready = intent
                elif ready is None:
                    overtaken.append(intent.plan)
        if ready:
            self._turns.serve(ready.plan, overtaken, now)
        self._cleared_at, self._paced = cleared_at, paced
        self._report(waiting, now)
        return ready

    def _pace(self, intent: Intent, now: float, second: bool) -> Blocked | None:
        return self._turns.refusal(intent.plan, now) or self._rate.refusal(now, second)

    def _clearance(self, key: tuple[Cause, str], position: int) -> _Clearance:
        pod = self.cluster.pods[key[1]]
        node, earlier = self.cluster.nodes[pod.node], self._cleared_at.get(key)
        return earlier if earlier and earlier.pod is pod and earlier.node is node else _Clearance(position, pod, node)

    def _report(self, waiting: dict[Cause, list[Decision]], now: float) -> None:
        quiet = {uid for _, uid in self._cleared_at} | self.records.moves.rows.keys()
        for cause in sorted(filter(self._is_known, self._unreported)):
            self._unreported.remove(cause)
            plan = self.planners.plan_for(cause)
            own = [
                about_finding(cause, each, now)
                for each in (plan.findings if plan else ())
                if each.verdict != "evict" and each.uid not in quiet
            ]
            self.decisions += self.published.update(cause, own + waiting.get(cause, []), now, quiet)

    def _count_relapses(self, now: float) -> None:
        busy = {move.cause for move in self.records.moves} | {each.cause for each in self.records.clearings}
        for history in self.records.histories:
            if history.cause not in busy and self._is_known(history.cause):
                note_relapse(self.records, history, self.planners.plan_for(history.cause), now)

    def _not_yet(self, intent: Intent, now: float) -> Blocked | None:
        pod = self.cluster.pods[intent.finding.uid]
        if intent.finding.hold and pod.node in self.records.clearings.rows:
            until = self._hold_seen.get(pod.node, math.inf) + _SCHEDULER_LAG
            if now < until:
                return "wait", Refusal(Reason.HOLDING, f"the hold on node {pod.node} has to take effect first", until)
        return self._rebuffs.check(pod, self.cluster.budgets_of(pod), now)

    def _open(self, intent: Intent, now: float) -> Move:
        uid = intent.finding.uid
        move, retried = new_move(self._gate(now, without=uid), intent), self.records.moves.rows.get(uid)
        move = replace(move, attempt=retried.attempt + 1) if retried else move
        self.records.moves.put(move)
        pod = move.pod
        self._openings[uid] = _Opening(intent, self.cluster.nodes[pod.node], self.cluster.budgets_of(pod), retried)
        self._rate.spend(now)
        return move

    def still_wanted(self, move: Move) -> bool:
        """To be asked when the log has been read exactly up to the move's announcement, which ends the intent."""
        plan = self.planners.plan_for(move.cause)
        return plan is not None and any((each.uid, each.verdict) == (move.pod.uid, "evict") for each in plan.findings)

    def still_allowed(self, move: Move, now: float) -> bool:
        """To be asked at the last moment before the call."""
        opening = self._openings[move.pod.uid]
        unchanged = self.cluster.nodes.get(move.pod.node) == opening.node
        held = not opening.intent.finding.hold or move.pod.node in self.held_nodes(now)
        return unchanged and held and not self._gate(now, without=move.pod.uid).check(opening.intent)

    def conclude(self, uid: str, result: Result | None, now: float, note: str = "") -> None:
        """Takes the result of carrying out a move. None means that it was called off."""
        opening, move = self._openings.pop(uid), self.records.moves.rows[uid]
        if isinstance(result, Cooldown):
            self._rebuffs.add(result, move.pod, opening.budgets, now)
        if result == "evicted":
            self._tracker(now).accept(move)
        elif result == "vanished" and opening.retried:
            self.records.moves.put(replace(move, state="unsure"))
        elif isinstance(result, str):
            self.records.moves.put(replace(move, state=result))
        elif opening.retried:  # the earlier request may still take effect
            self.records.moves.put(opening.retried)
        else:
            self.records.moves.drop(uid)
        evacuated = self.terms.background and EVACUATION in note and REQUEST_EVICT_ONLY in move.pod.annotations
        if result == "denied" and evacuated:
            self.records.moves.put(replace(move, state="denied", background="requested"))
            detail = f"{move.detail}, and its controller is moving it in the background"
            self.decisions.append(about_move(move, now, "wait", "background", detail))
        elif result == "denied":
            self.decisions.append(about_move(move, now, "wait", "denied", f"{move.detail}, but {note}"))
        if isinstance(result, str):
            self.published.forget(uid)

    def settle(self, uid: str, fresh: Pod | None, now: float) -> None:
        """Takes a fresh reading of a pod whose eviction may or may not have happened."""
        move = self.records.moves.rows.get(uid)
        if move is None or move.state != "unsure":
            return
        if fresh and fresh.uid == uid and not fresh.terminating:
            self.records.moves.put(replace(move, state="retry", opened=now))
            self._rebuffs.add(_RESEND if move.attempt < _ATTEMPTS else _FAILING, move.pod, [], now)
        else:
            self._tracker(now).accept(move, " (the reply was lost, but the pod has gone)")
