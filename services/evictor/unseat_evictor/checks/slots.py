"""`maxInFlight`, which limits the disruptions that are under way, and the allowances for moves that are none."""

from collections import Counter
from collections.abc import Iterable

from unseat.model import Pod
from unseat.protocol.messages import Move
from unseat.protocol.reasons import Reason, Refusal, rank_of
from unseat.rules.limits import SlotKind, slot_for, slot_of
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent


class Slots:
    """The slots that open moves take at one moment."""

    def __init__(self, context: Context, moves: Iterable[Move]) -> None:
        self._context = context
        self._taken = Counter(slot_of(context.cluster, context.config.policy, move, context.now) for move in moves)
        self._most = context.settings.most_in_flight(len(context.cluster.nodes))

    def refusal(self, intent: Intent, pod: Pod, surged: bool) -> Refusal | None:
        if self._taken[SlotKind.TERMINATING, pod.node] >= self._most and pod.owner_kind == "StatefulSet":
            # Its replacement would have to wait for it, and the node's kubelet may be at fault.
            return Refusal(Reason.QUEUED, f"{self._most} {SlotKind.TERMINATING.value}")
        needed = [slot_for(pod, rank_of(intent.finding.reason))]
        if pod.uid in self._context.cooldowns.refused:
            needed.append((SlotKind.DENIED, None))
        if surged:
            needed.append((SlotKind.SLOW_SURGE, None))
        full = next((slot[0] for slot in needed if self._taken[slot] >= self._most), None)
        return Refusal(Reason.IN_FLIGHT, f"maxInFlight allows only {self._most} {full.value}") if full else None
