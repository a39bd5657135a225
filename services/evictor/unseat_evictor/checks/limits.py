"""The policy's limits on the number of evictions, over a sliding window."""

from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from functools import cached_property

from unseat.messages import Cause, Move
from unseat.model import Pod
from unseat.reasons import Reason, Refusal
from unseat.units import format_duration
from unseat.wellknown import REQUEST_EVICT_ONLY
from unseat_evictor.state.context import Context
from unseat_evictor.state.intents import Intent
from unseat_evictor.state.records import Eviction

_TOTAL, _PER_NODE = "maxNoOfPodsToEvictTotal", "maxNoOfPodsToEvictPerNode"
_PER_NAMESPACE, _STRATEGY_PER_NODE = "maxNoOfPodsToEvictPerNamespace", "evictionLimits.node"
_Place = tuple[str, str, Cause | None]  # an eviction's node, namespace and cause


def _count(places: Iterable[_Place]) -> Counter[tuple[str, Hashable]]:
    """Counts evictions by the name of a limit, and the node or namespace that it applies to."""
    return Counter(
        key
        for node, namespace, cause in places
        for key in ((_TOTAL, ""), (_PER_NODE, node), (_PER_NAMESPACE, namespace), (_STRATEGY_PER_NODE, (node, cause)))
    )


def _is_plain_denial(move: Move) -> bool:
    """A `request-evict-only` pod is different: its controller denies the eviction in order to migrate it."""
    return move.is_denied and REQUEST_EVICT_ONLY not in move.pod.annotations


class Limits:
    """What is left of the limits at one moment. The `unconfirmed` moves count, since they may yet be evictions.

    A denied one may be too, if an operator restarts the pod. It counts only for its own workload, or pods that are
    always denied would use up the limits of all others.
    """

    def __init__(self, context: Context, unconfirmed: Sequence[Move]) -> None:
        self._context = context
        self._unconfirmed = [move for move in unconfirmed if not _is_plain_denial(move)]
        self._denied = [move for move in unconfirmed if _is_plain_denial(move)]

    @cached_property
    def _in_window(self) -> list[Eviction]:
        context = self._context
        return [each for each in context.records.evictions if each.time > context.now - context.config.window]

    @cached_property
    def _used(self) -> Counter[tuple[str, Hashable]]:
        context = self._context
        migrating = context.cluster.evacuating.values() if context.config.background else ()
        places: dict[str, _Place] = {pod.uid: (pod.node, pod.namespace, None) for pod in migrating}
        places |= {each.uid: (each.node, each.namespace, each.cause) for each in self._in_window}
        places |= {move.pod.uid: (move.pod.node, move.pod.namespace, move.cause) for move in self._unconfirmed}
        return _count(places.values())

    @cached_property
    def _next_expiry(self) -> float:
        return min((each.time for each in self._in_window), default=float("inf")) + self._context.config.window

    def refusal(self, intent: Intent, pods: Sequence[Pod], reserved: Sequence[Pod] = ()) -> Refusal | None:
        """None if all of `pods` may go, after the `reserved` ones, which open groups have yet to move."""
        config = self._context.config
        limits = {
            _TOTAL: config.policy.document.max_no_of_pods_to_evict_total,
            _PER_NODE: config.policy.document.max_no_of_pods_to_evict_per_node,
            _PER_NAMESPACE: config.policy.document.max_no_of_pods_to_evict_per_namespace,
            _STRATEGY_PER_NODE: intent.rule.limit_per_node if intent.rule else None,
        }
        if all(limit is None for limit in limits.values()):
            return None
        cause = intent.plan.cause
        needed, taken = (_count((pod.node, pod.namespace, cause) for pod in each) for each in (pods, reserved))
        owners = {pod.owner_uid for pod in pods}
        taken += _count((e.pod.node, e.pod.namespace, e.cause) for e in self._denied if e.pod.owner_uid in owners)
        for key, count in needed.items():
            if (limit := limits[key[0]]) is not None and self._used[key] + taken[key] + count > limit:
                how = "is used up" if count == 1 else f"does not leave the {count} that have to go together"
                detail = f"{key[0]}, {limit} in {format_duration(config.window)}, {how}"
                return Refusal(Reason.LIMIT, detail, self._next_expiry)
        return None
