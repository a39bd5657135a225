"""Follows a surge from the release of its pod until that may be evicted, or has been given back."""

import math

from unseat.base.units import format_duration
from unseat.cluster.workloads import health
from unseat.model import Pod
from unseat.protocol.messages import Move, MovePhase
from unseat.protocol.reasons import Reason
from unseat_evictor.checks.giving_back import forecast_give_back
from unseat_evictor.checks.surges import (
    eviction_refusal,
    is_covered,
    is_requested,
    needs_its_replacement,
    reason_it_is_over,
    reason_to_undo,
    takes_over_at,
)
from unseat_evictor.moves.decisions import about_move
from unseat_evictor.moves.ledger import (
    apply,
    follow_replacement,
    lost_its_steering,
    note_gone_without_reply,
    recover_surge,
)
from unseat_evictor.moves.transitions import MoveEvent
from unseat_evictor.state.context import Context
from unseat_evictor.state.replies import Cooldown

PHASES = (MovePhase.RELEASING, MovePhase.SURGING, MovePhase.RESTORING)
_MARK_SECONDS = 10  # a release that takes effect later is found by its mark
_REFUSED_SECONDS = 15  # a PodDisruptionBudget's status takes a moment to count the replacement
_SURPLUS_SECONDS = 30


def our_released_pods(context: Context) -> list[Pod]:
    pods = context.cluster.released.values()
    return [pod for pod in pods if pod.released and pod.released.cluster == context.config.cluster]


class SurgeTracker:
    """It works whether or not the policy has surge on, so that turning it off leaves no pod behind."""

    def __init__(self, context: Context) -> None:
        self._context, self._moves = context, context.records.moves.rows
        self._refused_since: dict[str, float] = {}
        self._staying: set[str] = set()  # the pods of which it has reported that they cannot be given back

    def recover(self) -> None:
        """Gives each released pod a move."""
        for pod in our_released_pods(self._context):
            if pod.released and pod.uid not in self._moves:
                recover_surge(self._context, pod, pod.released)
        if self._refused_since or self._staying:
            self._refused_since = {uid: since for uid, since in self._refused_since.items() if uid in self._moves}
            self._staying &= self._moves.keys()

    def advance(self, move: Move, no_gain: bool) -> None:
        """For a move in one of the PHASES. `no_gain` says that a planner found its replacement's node useless."""
        context, uid = self._context, move.pod.uid
        pod = context.cluster.pods.get(uid)
        if move.state is MovePhase.RESTORING:
            self._close_if_restored(move, pod)
            return
        if pod and pod.released and not move.released:
            note = "and it goes on serving until its replacement is available"
            apply(context, move, MoveEvent.RELEASED, note, released=True)
        if self._moves[uid].released:
            follow_replacement(context, self._moves[uid])
        if move.state is not MovePhase.SURGING:
            return
        if (pod is None or pod.terminating) and move.attempt > 1:  # an earlier eviction may have taken effect
            note_gone_without_reply(context, self._moves[uid], pod, opened=context.now)
        elif ending := self._ending(self._moves[uid], pod, no_gain):
            apply(context, self._moves[uid], *ending, opened=context.now)

    def _ending(self, move: Move, pod: Pod | None, no_gain: bool) -> tuple[MoveEvent, str] | None:
        """What ends the surge other than its eviction, with the sentence for that."""
        assert move.surge
        context, age = self._context, self._context.now - move.surge.since
        if pod is None or pod.terminating:
            return MoveEvent.POD_GONE, "something else deleted the pod"
        if not pod.released:
            return (MoveEvent.GIVEN_BACK, "the pod was given back") if move.released or age > _MARK_SECONDS else None
        is_late, forecast = self._is_late(move, age), forecast_give_back(context.cluster, pod, context.now)
        if forecast.harm:
            self._refused_since.pop(pod.uid, None)
            if is_late:
                self._report_staying(move, forecast.harm)
            return None
        ending = self._reason_to_give_back(move, pod, no_gain, is_late)
        if ending and forecast.deletes is pod:
            return MoveEvent.GIVEN_UP, "its workload no longer needs it, so its ReplicaSet deletes it"
        return ending

    def _reason_to_give_back(self, move: Move, pod: Pod, no_gain: bool, is_late: bool) -> tuple[MoveEvent, str] | None:
        context = self._context
        if why := reason_it_is_over(context, move, pod):
            return MoveEvent.GIVEN_UP, why
        if not is_late and needs_its_replacement(context, move, pod):
            self._refused_since.pop(pod.uid, None)
            return None
        if why := reason_to_undo(context, move, pod):
            return MoveEvent.GIVEN_UP, why
        if no_gain and not is_requested(context, move):
            event = MoveEvent.GIVEN_UP if lost_its_steering(context, move) else MoveEvent.LANDED_WITHOUT_GAIN
            return event, f"a replacement landed on {move.landed}, where it does not help"
        if is_covered(context, move, pod):
            return self._lasting_refusal(move, pod, is_late)
        if is_late:
            timeout = format_duration(context.settings.move_timeout)
            return MoveEvent.TIMED_OUT, f"a replacement was not available within {timeout}"
        return None

    def _report_staying(self, move: Move, harm: str) -> None:
        if move.pod.uid not in self._staying:
            self._staying.add(move.pod.uid)
            detail = f"it serves on outside its ReplicaSet, and is not given back yet, since {harm}"
            self._context.decisions.append(about_move(move, self._context.now, "wait", Reason.STAYS_RELEASED, detail))

    def _is_late(self, move: Move, age: float) -> bool:
        """minReadySeconds and the overlap may outlast the timeout, and a budget's status follows a moment later."""
        context = self._context
        about_to_finish = context.now < takes_over_at(context, move) + _REFUSED_SECONDS < math.inf
        return age > context.settings.move_timeout and not about_to_finish

    def _lasting_refusal(self, move: Move, pod: Pod, is_late: bool) -> tuple[MoveEvent, str] | None:
        context, now = self._context, self._context.now
        if (refusal := eviction_refusal(context, pod)) is None:
            self._refused_since.pop(pod.uid, None)
            return None
        if not context.cooldowns.is_refused_for_now(pod, now):
            is_brief = now < self._refused_since.setdefault(pod.uid, now) + _REFUSED_SECONDS
            if not is_late and (is_brief or is_requested(context, move)):  # the other tool would have to wait as well
                return None
            if refusal.until > now + _REFUSED_SECONDS or not is_late:  # a brief wait at the timeout is mere chance
                context.cooldowns.start(Cooldown(refusal.reason, refusal.detail, pass_over=True), move.pod, [], now)
        return MoveEvent.GIVEN_UP, refusal.detail

    def _close_if_restored(self, move: Move, pod: Pod | None) -> None:
        """Until the ReplicaSet has deleted its surplus pod, the workload looks healthier than it is."""
        context = self._context
        if pod is None or pod.terminating:
            apply(context, move, MoveEvent.POD_GONE)
        elif pod.released:
            if harm := forecast_give_back(context.cluster, pod, context.now).harm:
                self._report_staying(move, harm)
        else:
            state = health(context.cluster, pod, set())
            if state.active <= state.size or context.now > move.opened + _SURPLUS_SECONDS:
                apply(context, move, MoveEvent.GIVEN_BACK)
