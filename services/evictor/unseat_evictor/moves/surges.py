"""Follows a surge from the release of its pod until that may be evicted, or has been given back."""

import math

from unseat.cluster.workloads import available_at, health
from unseat.messages import Move, MovePhase
from unseat.model import Pod
from unseat.units import format_duration
from unseat_evictor.checks import giving_back
from unseat_evictor.checks.surges import eviction_refusal, is_covered, reason_it_is_over, reason_to_undo
from unseat_evictor.moves.ledger import apply, follow_replacement, lost_its_steering, recover_surge
from unseat_evictor.moves.transitions import MoveEvent
from unseat_evictor.state.context import Context
from unseat_evictor.state.replies import LOST_REPLY, Cooldown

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

    def recover(self) -> None:
        """Gives each released pod a move."""
        for pod in our_released_pods(self._context):
            if pod.released and pod.uid not in self._moves:
                recover_surge(self._context, pod, pod.released)
        self._refused_since = {uid: since for uid, since in self._refused_since.items() if uid in self._moves}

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
        if move.state is MovePhase.SURGING and (ending := self._ending(self._moves[uid], pod, no_gain)):
            apply(context, self._moves[uid], *ending, opened=context.now)

    def _ending(self, move: Move, pod: Pod | None, no_gain: bool) -> tuple[MoveEvent, str] | None:
        """What ends the surge other than its eviction, with the sentence for that."""
        assert move.surge
        context, age = self._context, self._context.now - move.surge.since
        if pod is None or pod.terminating:
            return MoveEvent.POD_GONE, LOST_REPLY if move.attempt > 1 else "something else deleted the pod"
        if not pod.released:
            return (MoveEvent.GIVEN_BACK, "the pod was given back") if move.released or age > _MARK_SECONDS else None
        if why := reason_it_is_over(context, move, pod):
            return MoveEvent.GIVEN_UP, why
        is_late = self._is_late(move, age)
        if giving_back.would_do_harm(context, move, pod, is_late):
            self._refused_since.pop(pod.uid, None)
            return None
        if why := reason_to_undo(context, move, pod):
            return MoveEvent.GIVEN_UP, why
        if no_gain:
            event = MoveEvent.GIVEN_UP if lost_its_steering(context, move) else MoveEvent.LANDED_WITHOUT_GAIN
            return event, f"a replacement landed on {move.landed}, where it does not help"
        if is_covered(context, move, pod):
            return self._lasting_refusal(move, pod, is_late)
        if is_late:
            timeout = format_duration(context.settings.move_timeout)
            return MoveEvent.TIMED_OUT, f"a replacement was not available within {timeout}"
        return None

    def _is_late(self, move: Move, age: float) -> bool:
        """minReadySeconds may be longer than the timeout, and a budget's status follows a moment later."""
        context, replacement = self._context, self._context.cluster.pods.get(move.replacement)
        available = available_at(context.cluster, replacement) if replacement else math.inf
        return age > context.settings.move_timeout and not context.now < available + _REFUSED_SECONDS < math.inf

    def _lasting_refusal(self, move: Move, pod: Pod, is_late: bool) -> tuple[MoveEvent, str] | None:
        context, now = self._context, self._context.now
        if (refusal := eviction_refusal(context, pod)) is None:
            self._refused_since.pop(pod.uid, None)
            return None
        if not context.cooldowns.is_refused_for_now(pod, now):
            if not is_late and now < self._refused_since.setdefault(pod.uid, now) + _REFUSED_SECONDS:
                return None
            context.cooldowns.start(Cooldown(refusal.reason, refusal.detail, pass_over=True), move.pod, [], now)
        return MoveEvent.GIVEN_UP, refusal.detail

    def _close_if_restored(self, move: Move, pod: Pod | None) -> None:
        """Until the ReplicaSet has deleted its surplus pod, the workload looks healthier than it is."""
        context = self._context
        if pod is None or pod.terminating:
            apply(context, move, MoveEvent.POD_GONE)
        elif not pod.released:
            state = health(context.cluster, pod, ())
            if state.active <= state.size or context.now > move.opened + _SURPLUS_SECONDS:
                apply(context, move, MoveEvent.GIVEN_BACK)
