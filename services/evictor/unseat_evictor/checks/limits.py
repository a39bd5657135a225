"""The policy's limits on the number of evictions, over a sliding window."""

from collections.abc import Sequence
from functools import cached_property

from unseat.base.units import format_duration
from unseat.base.wellknown import REQUEST_EVICT_ONLY
from unseat.cluster.moves import OpenMoves
from unseat.model import Pod
from unseat.protocol.messages import Move, MovePhase
from unseat.protocol.reasons import Reason, Refusal
from unseat.rules.limits import Counts, Place, count_evictions, limits_of
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent
from unseat_evictor.state.records import Eviction

# In these phases the API server has not been seen to accept the eviction.
UNCONFIRMED = (MovePhase.OPENED, MovePhase.UNSURE, MovePhase.RETRY, MovePhase.RELEASING, MovePhase.SURGING)


def _is_plain_denial(move: Move) -> bool:
    """A `request-evict-only` pod is different: its controller denies the eviction in order to migrate it."""
    return move.is_denied and REQUEST_EVICT_ONLY not in move.pod.annotations


class Limits:
    """What is left of the limits at one moment. Unconfirmed moves count, since they may yet be evictions.

    A denied one may be too, if an operator restarts the pod. It counts only for its own workload, or pods that are
    always denied would use up the limits of all others. Evictions that other tools asked for do not count.
    """

    def __init__(self, context: Context, moves: OpenMoves) -> None:
        self._context, self._moves = context, moves

    @cached_property
    def _in_window(self) -> list[Eviction]:
        context = self._context
        recent = (each for each in context.records.evictions if each.time > context.now - context.config.window)
        return [each for each in recent if not (each.cause and each.cause.is_requested)]

    @cached_property
    def _used(self) -> Counts:
        context = self._context
        migrating = context.cluster.evacuating.values() if context.config.background else ()
        places: dict[str, Place] = {pod.uid: (pod.node, pod.namespace, None) for pod in migrating}
        places |= {each.uid: (each.node, each.namespace, each.cause) for each in self._in_window}
        for move in self._moves.in_phase(*UNCONFIRMED, MovePhase.DENIED):
            if not (_is_plain_denial(move) or move.cause.is_requested):
                places[move.pod.uid] = move.pod.node, move.pod.namespace, move.cause
        return count_evictions(places.values())

    @cached_property
    def _next_expiry(self) -> float:
        return min((each.time for each in self._in_window), default=float("inf")) + self._context.config.window

    def refusal(self, intent: Intent, pods: Sequence[Pod], reserved: Sequence[Pod] = ()) -> Refusal | None:
        """None if all of `pods` may go, after the `reserved` ones, which open groups have yet to move."""
        config = self._context.config
        if not (limits := limits_of(config.policy, intent.rule)):
            return None
        cause, owners = intent.plan.cause, {pod.owner_uid for pod in pods}
        needed = count_evictions((pod.node, pod.namespace, cause) for pod in pods)
        taken = count_evictions((pod.node, pod.namespace, cause) for pod in reserved)
        denied = (move for owner in owners for move in self._moves.of_owner(owner) if _is_plain_denial(move))
        taken += count_evictions((move.pod.node, move.pod.namespace, move.cause) for move in denied)
        for key, count in needed.items():
            name = key[0]
            if name in limits and self._used[key] + taken[key] + count > limits[name]:
                how = "is used up" if count == 1 else f"does not leave the {count} that have to go together"
                detail = f"{name}, {limits[name]} in {format_duration(config.window)}, {how}"
                return Refusal(Reason.LIMIT, detail, self._next_expiry, limit=name)
        return None
