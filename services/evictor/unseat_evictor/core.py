"""The evictor's decisions, with no I/O.

Moves begin one at a time. Each change to a move is announced on the log, and nothing more begins until the leading
planner has evaluated past that announcement, so every intent that is served was planned knowing of every move.
The announcement of a new move is also read back before the eviction is sent. All that came before it on the log has
been seen by then, and the checks run once more just before the call.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from msgspec.structs import replace

from unseat.cluster import Cluster
from unseat.messages import Cause, Decision, Move
from unseat.model import Node, Pod
from unseat_evictor.decisions import Published, about_finding, about_move
from unseat_evictor.gate import Blocked, Gate, Rate, Terms
from unseat_evictor.holds import Budgets, Holds
from unseat_evictor.intents import Intent, Planners, Source, intents_of
from unseat_evictor.moves import Tracker, new_move
from unseat_evictor.records import Records
from unseat_evictor.replies import Rebuff, Result

_RELAPSES, _RELAPSE_SECONDS = 3, 3600
_ATTEMPTS = 3
_RESEND = Rebuff("unconfirmed", "the last eviction did not take effect, and is tried again", 2)
_FAILING = Rebuff("api-error", f"{_ATTEMPTS} evictions in a row had no effect", 300)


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

    def __init__(self, terms: Terms) -> None:
        self.terms = terms
        self.records = Records()
        self.decisions: list[Decision] = []  # for the service to take
        self.paused = False
        self.wake_at = math.inf
        self._rate = Rate(terms.policy)
        self._published = Published()
        self._holds = Holds()
        self.attach(Cluster(), "")

    def attach(self, cluster: Cluster, epoch: str) -> None:
        self.cluster, self.planners = cluster, Planners(epoch, self.terms.policy)
        self._openings: dict[str, _Opening] = {}
        self.announced: float = math.inf  # the position of the last announcement; infinite while one is on its way
        self._cleared_at: dict[tuple[Cause, str], _Clearance] = {}
        for move in self.records.moves:
            if move.state == "opened":
                self.records.moves.put(replace(move, state="unsure"))

    def _gate(self, now: float, without: str = "") -> Gate:
        moves = {uid: move for uid, move in self.records.moves.rows.items() if uid != without}
        return Gate(self.terms, self.cluster, self.records, moves, now, self.paused)

    def _tracker(self, now: float) -> Tracker:
        return Tracker(self.cluster, self.records, self.decisions, self.terms.policy.settings.move_timeout, now)

    def _knows_of_all_moves(self, position: int) -> bool:
        return not self.records.moves.changed and position >= self.announced

    def step(self, now: float, position: int) -> Move | None:
        """To be called only while the view, which ends at `position`, is current. Returns a move to carry out."""
        lead = self.planners.choose(now)
        futile = lead.heartbeat.futile if lead and lead.heartbeat else ()
        self._tracker(now).advance(futile, judged=lead is None or self._knows_of_all_moves(lead.position))
        self.records.expire(now, self.terms.window)
        self.wake_at = math.inf
        if lead is None:
            return None
        if self._knows_of_all_moves(lead.position):
            self._count_relapses(lead, now)
        ready = self._judge(lead, now, position)
        return self._open(ready, now) if ready else None

    def _judge(self, lead: Source, now: float, position: int) -> Intent | None:
        gate, moves = self._gate(now), self.records.moves.rows
        ready, cleared_at = None, {}
        waiting: defaultdict[Cause, list[Decision]] = defaultdict(list)
        for intent in intents_of(lead.with_intents.values(), self.terms.policy):
            cause, uid = key = intent.plan.cause, intent.finding.uid
            if uid in moves and moves[uid].state != "retry":
                continue
            own_gate = self._gate(now, without=uid) if uid in moves else gate
            if blocked := own_gate.check(intent) or self._held(intent, now) or self._rate.refusal(now):
                waiting[cause].append(about_finding(cause, intent.finding, now, blocked))
                self.wake_at = min(self.wake_at, blocked[1].until)
            else:
                # Whatever unblocked it, or changed its pod or node, may have made it pointless. The planner can tell.
                cleared_at[key] = cleared = self._clearance(key, position)
                planned_at = lead.position_of(intent.plan)
                if ready is None and planned_at >= cleared.position and self._knows_of_all_moves(planned_at):
                    ready = intent
        self._cleared_at = cleared_at
        if self._knows_of_all_moves(lead.position):  # until then its plans may count a replacement twice
            self._report(lead, waiting, now)
        return ready

    def _clearance(self, key: tuple[Cause, str], position: int) -> _Clearance:
        pod = self.cluster.pods[key[1]]
        node, earlier = self.cluster.nodes[pod.node], self._cleared_at.get(key)
        return earlier if earlier and earlier.pod is pod and earlier.node is node else _Clearance(position, pod, node)

    def _report(self, lead: Source, waiting: dict[Cause, list[Decision]], now: float) -> None:
        changed, self.planners.changed = self.planners.changed, set()
        if changed is None:
            changed = {*lead.plans, *filter(None, self._published.by_cause)}
        quiet = {uid for _, uid in self._cleared_at} | self.records.moves.rows.keys()
        for cause in sorted(changed | lead.with_intents.keys()):
            findings = lead.plans[cause].findings if cause in lead.plans else ()
            own = [
                about_finding(cause, each, now)
                for each in findings
                if each.verdict != "evict" and each.uid not in quiet
            ]
            self.decisions += self._published.update(cause, own + waiting.get(cause, []), now, quiet)

    def _count_relapses(self, lead: Source, now: float) -> None:
        moving = {move.cause for move in self.records.moves}
        for history in self.records.histories:
            plan = lead.with_intents.get(history.cause)
            if history.cause not in lead.plans and history.cause not in moving:
                self.records.histories.put(replace(history, cured=True))
            elif history.cured and plan and plan.balancing:
                relapses = (*(time for time in history.relapses if time > now - _RELAPSE_SECONDS), now)
                self.records.histories.put(replace(history, cured=False, relapses=relapses, updated=now))
                if len(relapses) >= _RELAPSES:
                    self.records.back_off(
                        history.cause, now, f"it was cured and came back {_RELAPSES} times in an hour"
                    )

    def _held(self, intent: Intent, now: float) -> Blocked | None:
        pod = self.cluster.pods[intent.finding.uid]
        return self._holds.check(pod, self.cluster.budgets_of(pod), now)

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
        plan = self.planners.lead.with_intents.get(move.cause) if self.planners.lead else None
        return plan is not None and any((each.uid, each.verdict) == (move.pod.uid, "evict") for each in plan.findings)

    def still_allowed(self, move: Move, now: float) -> bool:
        """To be asked at the last moment before the call."""
        opening = self._openings[move.pod.uid]
        unchanged = self.cluster.nodes.get(move.pod.node) == opening.node
        return unchanged and not self._gate(now, without=move.pod.uid).check(opening.intent)

    def conclude(self, uid: str, result: Result | None, now: float, note: str = "") -> None:
        """Takes the result of carrying out a move. None means that it was called off."""
        opening, move = self._openings.pop(uid), self.records.moves.rows[uid]
        if isinstance(result, Rebuff):
            self._holds.add(result, move.pod, opening.budgets, now)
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
        if result == "denied":
            self.decisions.append(about_move(move, now, "wait", "denied", f"{move.detail}, but {note}"))
        if isinstance(result, str):
            self._published.forget(uid)

    def settle(self, uid: str, fresh: Pod | None, now: float) -> None:
        """Takes a fresh reading of a pod whose eviction may or may not have happened."""
        move = self.records.moves.rows.get(uid)
        if move is None or move.state != "unsure":
            return
        if fresh and fresh.uid == uid and not fresh.terminating:
            self.records.moves.put(replace(move, state="retry", opened=now))
            self._holds.add(_RESEND if move.attempt < _ATTEMPTS else _FAILING, move.pod, [], now)
        else:
            self._tracker(now).accept(move, " (the reply was lost, but the pod has gone)")
