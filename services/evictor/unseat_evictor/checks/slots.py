"""`maxInFlight`, which limits the disruptions that are under way, and the allowances for moves that are none.

Each allowance is as large as `maxInFlight`, and is counted apart, so that stuck moves of one kind hold up no other.
"""

from collections import Counter
from collections.abc import Iterable
from enum import Enum

from unseat.disruption import loses_work
from unseat.messages import Move, MovePhase
from unseat.model import Pod
from unseat.reasons import Rank, Reason, Refusal, rank_of
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent

# The replacement of a broken pod is often broken too, and a migration may never begin. Neither keeps its slot longer.
_START_SECONDS = 60
_OWNER_SECONDS = 2  # an owner that means to replace a pod has usually done so by then


class _Kind(Enum):
    """What a slot is for. The value ends the sentence of a refusal."""

    DISRUPTION = "moves at a time"
    NOT_READY = "moves of unready pods at a time"
    FINISHED = "evictions of finished pods at a time"
    TERMINATING = "evicted pods are stuck terminating on its node"
    SLOW_SURGE = "surges whose replacements are slow to start"
    DENIED = "denied evictions before a refused pod is tried again"


_Slot = tuple[_Kind, Rank | str | None]  # some kinds are counted for each rank or node


def _slot_for(pod: Pod, rank: Rank) -> _Slot:
    if pod.serving:
        return _Kind.DISRUPTION, None
    return (_Kind.FINISHED, None) if pod.finished else (_Kind.NOT_READY, rank)


def is_stuck_terminating(context: Context, move: Move) -> bool:
    """Whether the evicted pod has outlasted its grace period or its move, and no replacement goes on without it."""
    grace = context.config.policy.document.grace_period_seconds or move.pod.template.grace_seconds
    allowed = min(grace + _OWNER_SECONDS, context.settings.move_timeout)
    overdue = move.state is MovePhase.EVICTED and context.now >= move.opened + allowed
    return overdue and not move.replacement and move.pod.uid in context.cluster.terminating


def _slot_of(context: Context, move: Move) -> _Slot | None:
    """The slot that an open move takes, if any."""
    now, age = context.now, context.now - move.opened
    if move.is_denied or (move.state is MovePhase.DENIED and move.background == "requested" and age >= _START_SECONDS):
        return _Kind.DENIED, None
    if move.state in (MovePhase.VANISHED, MovePhase.RETRY) or (not move.pod.serving and age >= _START_SECONDS):
        return None
    if move.state in (MovePhase.SURGING, MovePhase.RESTORING) and age >= _START_SECONDS:
        return _Kind.SLOW_SURGE, None
    if is_stuck_terminating(context, move):
        return _Kind.TERMINATING, move.pod.node
    if move.state is MovePhase.EVICTED and not move.replacement:  # nothing is under way, unless its owner is just slow
        since = move.opened if loses_work(move.pod) else move.unreplaced_since
        if since and now >= since + _OWNER_SECONDS:
            return None
    return _slot_for(move.pod, rank_of(move.reason))


class Slots:
    """The slots that open moves take at one moment."""

    def __init__(self, context: Context, moves: Iterable[Move]) -> None:
        self._context = context
        self._taken = Counter(_slot_of(context, move) for move in moves)
        self._most = context.settings.most_in_flight(len(context.cluster.nodes))

    def refusal(self, intent: Intent, pod: Pod, surged: bool) -> Refusal | None:
        if self._taken[_Kind.TERMINATING, pod.node] >= self._most and pod.owner_kind == "StatefulSet":
            # Its replacement would have to wait for it, and the node's kubelet may be at fault.
            return Refusal(Reason.QUEUED, f"{self._most} {_Kind.TERMINATING.value}")
        needed = [_slot_for(pod, rank_of(intent.finding.reason))]
        if pod.uid in self._context.cooldowns.refused:
            needed.append((_Kind.DENIED, None))
        if surged:
            needed.append((_Kind.SLOW_SURGE, None))
        full = next((slot[0] for slot in needed if self._taken[slot] >= self._most), None)
        return Refusal(Reason.IN_FLIGHT, f"maxInFlight allows only {self._most} {full.value}") if full else None
