"""The evictor's decisions, with no I/O.

Moves begin one at a time. Each change to a move is announced on the log, and nothing more begins until the leading
planner has evaluated past that announcement, so every intent that is served was planned knowing of every move.
The announcement of a new move is also read back before the eviction is sent. All that came before it on the log has
been seen by then, and the checks run once more.
"""

import math
from collections import defaultdict
from dataclasses import dataclass

from msgspec.structs import replace

from unseat.cluster import Cluster
from unseat.messages import Cause, Decision, Move
from unseat.model import Pod, PodDisruptionBudget
from unseat.protections import Refusal
from unseat_evictor.decisions import Published, about_finding, about_move
from unseat_evictor.gate import Blocked, Gate, Rate, Terms
from unseat_evictor.intents import Intent, Planners, Source, intents_of
from unseat_evictor.moves import Tracker, new_move
from unseat_evictor.records import Records
from unseat_evictor.replies import Rebuff, Result

_RELAPSES, _RELAPSE_SECONDS = 3, 3600
RESEND_SECONDS = 3


@dataclass(frozen=True)
class _Hold:
    rebuff: Rebuff
    until: float
    budgets: list[PodDisruptionBudget]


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
        self._holds: dict[tuple[str, str], _Hold] = {}
        self._budgets_at_opening: dict[str, list[PodDisruptionBudget]] = {}
        self.attach(Cluster(), "")

    def attach(self, cluster: Cluster, epoch: str) -> None:
        self.cluster, self.planners = cluster, Planners(epoch)
        self.announced: float = math.inf  # the position of the last announcement; infinite while one is on its way
        self._cleared_at: dict[tuple[Cause, str], int] = {}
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
        self._holds = {key: hold for key, hold in self._holds.items() if now < hold.until}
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
            if blocked := own_gate.check(intent) or self._held(intent) or self._rate.refusal(now):
                waiting[cause].append(about_finding(cause, intent.finding, now, blocked))
                self.wake_at = min(self.wake_at, blocked[1].until)
            else:
                # Whatever unblocked it may also have made it pointless, and only the planner can tell.
                cleared_at[key] = self._cleared_at.get(key, position)
                planned_at = lead.position_of(intent.plan)
                if ready is None and planned_at >= cleared_at[key] and self._knows_of_all_moves(planned_at):
                    ready = intent
        self._cleared_at = cleared_at
        if self._knows_of_all_moves(lead.position):  # until then its plans may count a replacement twice
            self._report(lead, waiting, now)
        return ready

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

    def _hold_keys(self, pod: Pod, budgets: list[PodDisruptionBudget]) -> dict[str, tuple[str, str]]:
        budget = budgets[0].path if budgets else pod.uid
        names = {"pod": pod.uid, "budget": budget, "namespace": pod.namespace, "all": ""}
        return {extent: (extent, name) for extent, name in names.items()}

    def _held(self, intent: Intent) -> Blocked | None:
        if not self._holds:
            return None
        pod = self.cluster.pods[intent.finding.uid]
        budgets = self.cluster.budgets_of(pod)
        for extent, key in self._hold_keys(pod, budgets).items():
            # Identity, not equality: a budget that was spent and has come back looks as it did.
            if (hold := self._holds.get(key)) and (
                extent != "budget" or [*map(id, budgets)] == [*map(id, hold.budgets)]
            ):
                return hold.rebuff.verdict, Refusal(hold.rebuff.reason, hold.rebuff.detail, hold.until)
        return None

    def _open(self, intent: Intent, now: float) -> Move:
        move = new_move(self._gate(now, without=intent.finding.uid), intent)
        self.records.moves.put(move)
        self._budgets_at_opening[move.pod.uid] = self.cluster.budgets_of(move.pod)
        self._rate.spend(now)
        return move

    def still_wanted(self, move: Move, now: float) -> bool:
        """To be asked when the log has been read exactly up to the move's announcement."""
        lead = self.planners.lead
        plans = [lead.with_intents[move.cause]] if lead and move.cause in lead.with_intents else []
        gate = self._gate(now, without=move.pod.uid)
        intents = intents_of(plans, self.terms.policy)
        return any(intent.finding.uid == move.pod.uid and not gate.check(intent) for intent in intents)

    def conclude(self, uid: str, result: Result | None, now: float, note: str = "") -> None:
        """Takes the result of carrying out a move. None means that it was called off."""
        budgets = self._budgets_at_opening.pop(uid, [])
        if (move := self.records.moves.rows.get(uid)) is None:
            return
        if result == "evicted":
            self._tracker(now).accept(move)
        elif isinstance(result, str):
            self.records.moves.put(replace(move, state=result))
            if result == "denied":
                self.decisions.append(about_move(move, now, "wait", "denied", f"{move.detail}, but {note}"))
        else:
            self.records.moves.drop(uid)
            if result:
                self._holds[self._hold_keys(move.pod, budgets)[result.extent]] = _Hold(
                    result, now + result.seconds, budgets
                )
        if isinstance(result, str):
            self._published.forget(uid)

    def settle(self, uid: str, fresh: Pod | None, now: float) -> None:
        """Takes a fresh reading of a pod whose eviction may or may not have happened."""
        move = self.records.moves.rows.get(uid)
        if move is None or move.state != "unsure":
            return
        if fresh and fresh.uid == uid and not fresh.terminating:
            self.records.moves.put(replace(move, state="retry"))
            rebuff = Rebuff("unconfirmed", "the last eviction did not take effect, and is tried again", RESEND_SECONDS)
            self._holds["pod", uid] = _Hold(rebuff, move.opened + RESEND_SECONDS, [])
        else:
            self._tracker(now).accept(move, " (the reply was lost, but the pod has gone)")
