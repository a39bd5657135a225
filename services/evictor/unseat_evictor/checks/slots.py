"""`maxInFlight`, which limits the disruptions that are under way, and the allowances for moves that are none."""

from collections import Counter
from functools import cached_property

from unseat.cluster.moves import OpenMoves
from unseat.model import Pod
from unseat.protocol.reasons import Reason, Refusal, rank_of
from unseat.rules.limits import Slot, SlotKind, slot_for, slot_of
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent


class Slots:
    """The slots that open moves take at one moment."""

    def __init__(self, context: Context, moves: OpenMoves) -> None:
        self._context, self._moves = context, moves
        self._most = context.settings.most_in_flight(len(context.cluster.nodes))

    @cached_property
    def _taken(self) -> Counter[Slot | None]:
        cluster, policy, now = self._context.cluster, self._context.config.policy, self._context.now
        return Counter([slot_of(cluster, policy, move, now) for move in self._moves.values()])

    def refusal(self, intent: Intent, pod: Pod, surged: bool) -> Refusal | None:
        if len(self._moves) < self._most:
            return None
        if self._taken[SlotKind.TERMINATING, pod.node] >= self._most and pod.owner_kind == "StatefulSet":
            # Its replacement would have to wait for it, and the node's kubelet may be at fault.
            return Refusal(Reason.QUEUED, f"{self._most} {SlotKind.TERMINATING.value}")
        needed: list[Slot] = [slot_for(pod, rank_of(intent.finding.reason))]
        if pod.uid in self._context.cooldowns.refused:
            needed.append((SlotKind.DENIED, None))
        if surged:
            needed.append((SlotKind.SLOW_SURGE, None))
        full = next((slot[0] for slot in needed if self._taken[slot] >= self._most), None)
        return Refusal(Reason.IN_FLIGHT, f"maxInFlight allows only {self._most} {full.value}") if full else None
