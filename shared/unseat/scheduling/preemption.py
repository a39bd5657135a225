"""The rule that no move may make the scheduler preempt a pod, other than a placeholder."""

import math
from collections.abc import Iterable, Iterator
from itertools import islice

from msgspec.structs import replace

from unseat.cluster.state import Cluster
from unseat.cluster.workloads import is_placeholder, is_replaced, named_node, successor
from unseat.model import Pod
from unseat.protocol.messages import Move, SteeringPhase
from unseat.protocol.reasons import Reason, Refusal
from unseat.scheduling.filters import Filters, NodeFilters
from unseat.scheduling.forecast import fitting_nodes, met_by_replacement
from unseat.scheduling.layout import Layout

_NODES_TRIED_TOGETHER = 64


def priority_of(pod: Pod) -> int:
    return pod.template.priority or 0


def lowest_priority(cluster: Cluster) -> float:
    """Of the unfinished pods that are no placeholders. It looks only at pods of negative priority."""
    served = (pod for pod in cluster.placeholders.values() if not (pod.finished or is_placeholder(cluster, pod)))
    return min((*map(priority_of, served), *(each for each in cluster.priorities if each >= 0)), default=math.inf)


def may_preempt(layout: Layout, pod: Pod) -> bool:
    """Whether the cluster has any pod that this one's replacement could preempt, and must not."""
    cluster = layout.cluster
    if not pod.template.preempts or priority_of(pod) <= layout.shared("lowest", lambda: lowest_priority(cluster)):
        return False
    return is_replaced(cluster, pod) and not named_node(cluster, pod)


def preemption_refusal(
    layout: Layout, pod: Pod, surges: bool, grace_seconds: int | None, moves: Iterable[Move] = ()
) -> Refusal | None:
    """Refuses if the replacement would preempt, or might if those of `moves` do not land where they are expected.

    The scheduler does not wait for a terminating pod, not even the evicted one, to make room.
    """
    if not may_preempt(layout, pod) or pod.template.resource_claims:  # no node can be judged for those
        return None
    met, newcomer = met_by_replacement(layout, pod, surges, grace_seconds), successor(layout.cluster, pod)
    if fitting := fitting_nodes(met, newcomer):
        return _if_others_stray(met, newcomer, fitting, moves)
    if (victim := _victim(met, newcomer)) is None:
        return None
    return Refusal(
        Reason.WOULD_PREEMPT,
        f"its replacement would fit on no node, and so preempt a pod of lower priority, such as {victim.path}; "
        "room on a node would let it go, as would a priority class with preemptionPolicy: Never",
    )


def _if_others_stray(layout: Layout, newcomer: Pod, fitting: set[str], moves: Iterable[Move]) -> Refusal | None:
    """Where a replacement lands is only a forecast, unless it is steered. Each may take one of the `fitting` nodes."""
    cluster = layout.cluster
    others = [move for move in moves if move.needs_room and move.steering is not SteeringPhase.EXPECTED]
    if len(fitting) > len(others):
        return None
    strays = [
        (move.pod, name)
        for move in others
        for name in sorted(fitting - {move.target})
        if _may_take(layout, move.pod, name)
    ]
    # A stray frees the room that was booked for it. Of several, it is not known which does.
    worst = layout.without_booked({strays[0][0].successor_uid()}) if len(strays) == 1 else layout
    for pod, name in strays:
        worst = worst.book(replace(successor(cluster, pod, name), uid=pod.successor_uid(name)))
    if strays and not fitting_nodes(worst, newcomer) and _victim(worst, newcomer):
        return _landing_first(strays[0][0])
    return None


def _may_take(layout: Layout, pod: Pod, node: str) -> bool:
    """Whether the scheduler might put the pod's replacement on the node. A booking does not stand in its own way."""
    newcomer = successor(layout.cluster, pod)
    layout = (layout.preempted_by(newcomer) or layout).without_booked({newcomer.uid}).leave(pod, at_once=True)
    return Filters(layout, newcomer).may_choose(layout.cluster.nodes[node])


def _landing_first(pod: Pod) -> Refusal:
    return Refusal(Reason.LANDING, f"the replacement of {pod.name} has to get a node first")


def _victim(layout: Layout, newcomer: Pod) -> Pod | None:
    """A pod that the scheduler might preempt for a newcomer that fits nowhere, and that would be missed."""
    cluster, below, harmless = layout.cluster, priority_of(newcomer), set[str]()
    if (emptied := layout.preempted_by(newcomer)) and (harmless := fitting_nodes(emptied, newcomer)):
        # The scheduler prefers the node whose victims have the lowest priority.
        below = max(priority_of(cluster.pods[uid]) for uid in emptied.gone - layout.gone) + 1
    candidates = _candidates(layout, newcomer, below, harmless)
    while victims := dict(islice(candidates, _NODES_TRIED_TOGETHER)):
        lower = {pod.uid for node in victims for pod in layout.present_on(node) if priority_of(pod) < below}
        if nodes := victims.keys() & fitting_nodes(layout.without_booked(lower).without(lower), newcomer):
            return victims[min(nodes)]
    return None


def _candidates(layout: Layout, newcomer: Pod, below: int, skipped: set[str]) -> Iterator[tuple[str, Pod]]:
    """Each node that the newcomer may use, with its least important pod of a priority under `below`, if it has one."""
    cluster, filters = layout.cluster, NodeFilters.of(layout, newcomer)
    for name in sorted(cluster.nodes.keys() - skipped):
        pods = () if filters.static_refusal(cluster.nodes[name]) else layout.staying_on(name)
        if lower := [pod for pod in pods if priority_of(pod) < below and not is_placeholder(cluster, pod)]:
            yield name, min(lower, key=lambda pod: (priority_of(pod), pod.path))


def contested_room_refusal(layout: Layout, pod: Pod, moves: Iterable[Move]) -> Refusal | None:
    """Refuses if the replacement could take room that is booked for another, which would then preempt."""
    cluster = layout.cluster
    if not is_replaced(cluster, pod) or named_node(cluster, pod):
        return None
    for move in moves:
        node = cluster.nodes.get(move.target or "") if move.needs_room and may_preempt(layout, move.pod) else None
        if node and not _may_take(layout, pod, node.name):
            booked_here = (each.uid for each in layout.bookings.on_node.get(node.name, ()))
            if _may_take(layout.without_booked(set(booked_here)), pod, node.name):
                return _landing_first(move.pod)
    return None
