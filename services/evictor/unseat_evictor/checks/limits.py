"""The policy's limits on the number of evictions, over a sliding window."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

from unseat.messages import Cause, Move
from unseat.model import Pod
from unseat.policy.document import Document
from unseat.reasons import Reason, Refusal
from unseat.units import format_duration
from unseat_evictor.state.intents import Intent
from unseat_evictor.state.records import Eviction

_TOTAL, _PER_NODE = "maxNoOfPodsToEvictTotal", "maxNoOfPodsToEvictPerNode"
_PER_NAMESPACE, _OWN_PER_NODE = "maxNoOfPodsToEvictPerNamespace", "evictionLimits.node"
_Place = tuple[str, str, Cause | None]


def _tally(places: Iterable[_Place]) -> Counter[tuple[str, Hashable]]:
    return Counter(
        key
        for node, namespace, cause in places
        for key in ((_TOTAL, ""), (_PER_NODE, node), (_PER_NAMESPACE, namespace), (_OWN_PER_NODE, (node, cause)))
    )


class Limits:
    def __init__(
        self,
        document: Document,
        window: float,
        made: Iterable[Eviction],
        pending: Iterable[Move],
        others: Iterable[Pod],
    ) -> None:
        """`pending` may yet become evictions, and `others` are being moved by their controllers."""
        self._document, self._window = document, window
        self._made, self._pending, self._others = made, pending, others

    @cached_property
    def _spent(self) -> Counter[tuple[str, Hashable]]:
        places: dict[str, _Place] = {pod.uid: (pod.node, pod.namespace, None) for pod in self._others}
        places |= {each.uid: (each.node, each.namespace, each.cause) for each in self._made}
        places |= {move.pod.uid: (move.pod.node, move.pod.namespace, move.cause) for move in self._pending}
        return _tally(places.values())

    def refusal(self, intent: Intent, pods: Sequence[Pod], promised: Sequence[Pod] = ()) -> Refusal | None:
        """`promised` are those that plans under way have yet to move."""
        limits = {
            _TOTAL: self._document.max_no_of_pods_to_evict_total,
            _PER_NODE: self._document.max_no_of_pods_to_evict_per_node,
            _PER_NAMESPACE: self._document.max_no_of_pods_to_evict_per_namespace,
            _OWN_PER_NODE: intent.rule.limit_per_node if intent.rule else None,
        }
        if all(limit is None for limit in limits.values()):
            return None
        cause = intent.plan.cause
        needed, reserved = (_tally((pod.node, pod.namespace, cause) for pod in each) for each in (pods, promised))
        for key, count in needed.items():
            if (limit := limits[key[0]]) is not None and self._spent[key] + reserved[key] + count > limit:
                how = "is used up" if count == 1 else f"does not leave the {count} that have to go together"
                return Refusal(Reason.LIMIT, f"{key[0]}, {limit} in {format_duration(self._window)}, {how}")
        return None
