"""Compares each open move with the cluster and the clock, and raises the events that it finds."""

from collections.abc import Set
from itertools import filterfalse

from unseat.base.units import format_duration
from unseat.base.wellknown import REQUEST_EVICT_ONLY
from unseat.model import AnyObject, Pod
from unseat.protocol.messages import Move, MovePhase
from unseat.rules.limits import grace_seconds
from unseat_evictor.moves import surges
from unseat_evictor.moves.ledger import apply, follow_replacement, note_gone_without_reply
from unseat_evictor.moves.replacements import expects_replacement, replacement_is_uncertain
from unseat_evictor.moves.transitions import MoveEvent
from unseat_evictor.state.context import Context

# How long the API server may still act on a request whose sender has died. Until then no sibling goes instead.
RETRY_SECONDS = 35
_STAYED = "a webhook denied the eviction, and the pod stayed"
_DENIED_SECONDS = (
    180  # an operator that restarts the pod itself does so at its next reconcile; Strimzi's are 2 min apart
)
MOST_DENIED = 100  # beyond that many, the oldest denied moves are closed early
_WAITING = (MovePhase.EVICTED, MovePhase.SURGING)  # for a replacement to get ready
_MIGRATION_START_SECONDS = 600
_UNREPLACED_SECONDS = 30  # the Job controller waits 10 s after a first failure, and 20 s after a second


class Tracker:
    """Follows the open moves on one copy of the cluster."""

    def __init__(self, context: Context) -> None:
        self._context, self._moves = context, context.records.open_moves
        # An eviction takes several steps within milliseconds. Moves that only the cluster or the clock can advance
        # are looked at after each change that concerns them, and once a second.
        self._idle: set[str] = set()
        self._idle_as_of = (0, False, 0)
        self._surges = surges.SurgeTracker(context)

    def observe(self, old: AnyObject | None, new: AnyObject) -> None:
        """Takes an object that has changed. Of the pods, a move depends on its own two and on those of its owner."""
        if not isinstance(new, Pod) or (isinstance(old, Pod) and old.owner_uid != new.owner_uid):
            self._idle.clear()
            return
        self._idle.discard(new.uid)
        self._idle.difference_update([move.pod.uid for move in self._moves.of_owner(new.owner_uid)])
        if move := self._moves.replaced_by(new.uid):  # it may have been orphaned
            self._idle.discard(move.pod.uid)

    def advance(self, no_gain: Set[str], landings_judged: bool) -> None:
        """`no_gain` are the moves whose landing a planner found useless; `landings_judged`, that it has seen all."""
        context = self._context
        if (moment := (int(context.now), context.paused, context.records.delays.edits)) != self._idle_as_of:
            self._idle, self._idle_as_of = self._idle & self._awaiting_only_readiness(), moment
        self._surges.recover()
        self._idle -= no_gain
        due = [self._moves[uid] for uid in filterfalse(self._idle.__contains__, self._moves)]
        for move in sorted(due, key=lambda move: move.opened):
            uid = move.pod.uid
            if move.state in surges.PHASES:
                self._surges.advance(move, uid in no_gain)
            else:
                self._advance(move, uid in no_gain, landings_judged)
            if self._moves.get(uid) is move and move.state in _WAITING and not self._ready_replacement(move):
                self._idle.add(uid)
        if len(self._moves) > MOST_DENIED:
            self._close_oldest_denied()
        self._drop_recovered()

    def _awaiting_only_readiness(self) -> set[str]:
        """The evicted pods that have a replacement. The clock does nothing to their moves before `moveTimeout`."""
        overdue = self._context.now - self._context.settings.move_timeout
        moves = self._moves.in_phase(MovePhase.EVICTED)
        return {move.pod.uid for move in moves if move.replacement and move.opened > overdue}

    def _close_oldest_denied(self) -> None:
        denied = [move for move in self._moves.in_phase(MovePhase.DENIED) if move.is_denied]
        for move in sorted(denied, key=lambda move: move.opened)[:-MOST_DENIED]:
            apply(self._context, move, MoveEvent.TIMED_OUT, _STAYED)

    def _advance(self, move: Move, no_gain: bool, landings_judged: bool) -> None:
        uid, pod = move.pod.uid, self._context.cluster.pods.get(move.pod.uid)
        gone = pod is None or pod.terminating or bool(move.background and pod.finished)
        if gone and move.state not in (MovePhase.OPENED, MovePhase.EVICTED):
            self._note_gone(move, pod)
        elif pod and not gone:
            self._check_remaining_pod(move, pod)
        if uid not in self._moves:
            return
        if gone and move.replaced:
            follow_replacement(self._context, self._moves[uid])
        if self._moves[uid].state is MovePhase.EVICTED:
            if no_gain and not move.futile:
                note = f"a replacement landed on {self._moves[uid].landed}, where it does not help"
                apply(self._context, self._moves[uid], MoveEvent.LANDED_WITHOUT_GAIN, note, futile=True)
            # A planner has yet to judge a landing that we have only just seen.
            self._close_if_done(self._moves[uid], gone, landings_judged and self._moves[uid].landed == move.landed)

    def _note_gone(self, move: Move, pod: Pod | None) -> None:
        """The pod has gone although no eviction of it was seen to be accepted."""
        context = self._context
        if move.state is not MovePhase.DENIED:
            note_gone_without_reply(context, move, pod)
            return
        denied = "a webhook denied the eviction, but the pod has gone; it is unknown whether because of that request"
        note = "its controller moved it in the background" if move.background else denied
        # The time for its replacement starts now.
        apply(context, move, MoveEvent.POD_GONE, note, opened=context.now, unconfirmed=not move.background)

    def _check_remaining_pod(self, move: Move, pod: Pod) -> None:
        """Gives up on a move whose pod stays."""
        context, age = self._context, self._context.now - move.opened
        if move.state in (MovePhase.VANISHED, MovePhase.RETRY) and age > RETRY_SECONDS:
            apply(context, move, MoveEvent.TIMED_OUT)
        elif move.state is MovePhase.DENIED and move.background:
            self._follow_migration(move, pod)
        elif move.state is MovePhase.DENIED and age > min(context.settings.move_timeout, _DENIED_SECONDS):
            apply(context, move, MoveEvent.TIMED_OUT, _STAYED)

    def _follow_migration(self, move: Move, pod: Pod) -> None:
        """A migration has no time limit, once the pod's controller has said that it is under way."""
        context = self._context
        if pod.evacuating:
            apply(context, move, MoveEvent.MIGRATION_BEGAN, background="in-progress")
        elif move.background == "in-progress" or REQUEST_EVICT_ONLY not in pod.annotations:
            apply(context, move, MoveEvent.MIGRATION_ABANDONED, "its controller gave up moving it in the background")
        elif context.now - move.opened > _MIGRATION_START_SECONDS:
            apply(context, move, MoveEvent.TIMED_OUT, "its controller did not begin to move it in the background")

    def _ready_replacement(self, move: Move) -> Pod | None:
        pod = self._context.cluster.pods.get(move.replacement)
        return pod if pod and (pod.ready or pod.phase == "Succeeded") else None

    def _close_if_done(self, move: Move, gone: bool, landing_judged: bool) -> None:
        context, timeout = self._context, self._context.settings.move_timeout
        if pod := self._ready_replacement(move):
            if landing_judged and (gone or not move.surge):  # or the mark that the watch still shows would reopen it
                apply(context, move, MoveEvent.REPLACEMENT_READY, f"its replacement {pod.name} is ready on {pod.node}")
        elif gone and not move.replacement and not expects_replacement(context, move):
            apply(context, move, MoveEvent.NOT_REPLACED, "no replacement is expected")
        elif not move.replacement and replacement_is_uncertain(move):
            self._wait_for_unwatched_owner(move)
        elif context.now - move.opened > timeout:
            apply(context, move, MoveEvent.TIMED_OUT, f"a replacement was not ready within {format_duration(timeout)}")

    def _wait_for_unwatched_owner(self, move: Move) -> None:
        """Some owners replace a pod only once it has terminated, and some never: a Job out of retries, a CI runner."""
        context, pod = self._context, self._context.cluster.pods.get(move.pod.uid)
        age, grace = context.now - move.opened, grace_seconds(context.config.policy, move.pod)
        waited = move.unreplaced_since and context.now - move.unreplaced_since > _UNREPLACED_SECONDS
        if waited or age > context.settings.move_timeout:
            apply(context, move, MoveEvent.NOT_REPLACED, "its owner has not replaced it")
        elif not move.unreplaced_since and (pod is None or pod.finished or age > grace):
            apply(context, move, MoveEvent.POD_GONE, unreplaced_since=context.now)

    def _drop_recovered(self) -> None:
        """Forgets the ready deficits and the timeouts whose pods have become ready after all."""
        cluster, records = self._context.cluster, self._context.records
        for deficit in records.deficits:
            pods = cluster.owned_by[deficit.owner]
            ready = sum(pod.serving and pod.uid not in self._moves for pod in pods)
            if ready >= deficit.ready or not pods or self._context.now > deficit.until:
                records.deficits.drop(deficit.owner)
        for timeouts in records.timeouts:
            if any(pod.serving for uid in timeouts.replacements if (pod := cluster.pods.get(uid))):
                records.timeouts.drop(None)
