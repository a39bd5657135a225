"""`maxInFlight`, which limits the disruptions that are under way, and the allowances for moves that are none.

Each allowance is as large as `maxInFlight`, and is counted apart, so that stuck moves of one kind hold up no other.
"""

from collections import Counter
from collections.abc import Iterable
from enum import Enum

from unseat.messages import Move, MovePhase
from unseat.model import Pod
from unseat.reasons import Rank, Reason, Refusal, rank_of
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent

_NOT_READY_SECONDS = (
    60  # the replacement of a broken pod is often broken too, and would keep its slot until it times out
)
_OWNER_SECONDS = 2  # an owner that means to replace a pod has usually done so by then


class _Kind(Enum):
    """What a slot is for. The value ends the sentence of a refusal."""

    DISRUPTION = "open moves"
    NOT_READY = "open moves of pods that were not ready"
    FINISHED = "open moves of finished pods"
    DENIED = "denied evictions before a refused pod is tried again"


_Slot = tuple[_Kind, Rank | None]


def _slot_for(pod: Pod, rank: Rank) -> _Slot:
    if pod.serving:
        return _Kind.DISRUPTION, None
    return (_Kind.FINISHED, None) if pod.finished else (_Kind.NOT_READY, rank)


def _slot_of(move: Move, now: float) -> _Slot | None:
    """The slot that an open move takes, if any."""
    if move.is_denied:
        return _Kind.DENIED, None
    if move.state is MovePhase.VANISHED or (not move.pod.serving and now >= move.opened + _NOT_READY_SECONDS):
        return None
    if move.unreplaced_since and now >= move.unreplaced_since + _OWNER_SECONDS:
        return None
    return _slot_for(move.pod, rank_of(move.reason))


class Slots:
    """The slots that open moves take at one moment."""

    def __init__(self, context: Context, moves: Iterable[Move]) -> None:
        self._context = context
        self._taken = Counter(_slot_of(move, context.now) for move in moves)
        self._most = context.settings.max_in_flight or min(max(len(context.cluster.nodes) // 10, 5), 100)

    def refusal(self, intent: Intent, pod: Pod) -> Refusal | None:
        needed = [_slot_for(pod, rank_of(intent.finding.reason))]
        if pod.uid in self._context.cooldowns.refused:
            needed.append((_Kind.DENIED, None))
        full = next((slot[0] for slot in needed if self._taken[slot] >= self._most), None)
        return Refusal(Reason.IN_FLIGHT, f"maxInFlight allows {self._most} {full.value}") if full else None
