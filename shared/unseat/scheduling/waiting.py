"""The pods that the scheduler places before any new replacement."""

from collections.abc import Callable

from msgspec.structs import replace

from unseat.cluster.moves import OpenMoves
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import successor
from unseat.model import Pod
from unseat.policy.settings import Scoring
from unseat.scheduling.forecast import forecast
from unseat.scheduling.layout import Layout

_MOST_WAITING_PODS = 50


def waiting_pods(cluster: Cluster, moves: OpenMoves) -> list[Pod]:
    """Unscheduled pods, and replacements for which no node is booked, in the scheduler's order."""
    pods = [pod for pod in cluster.on_node[""] if pod.active and not pod.gated and not moves.replaced_by(pod.uid)]
    pods += [successor(cluster, move.pod) for move in moves.needing_room if not move.target]
    return sorted(pods, key=lambda pod: (-(pod.template.priority or 0), pod.created, pod.uid))[:_MOST_WAITING_PODS]


def with_waiting_pods(
    layout: Layout, moves: OpenMoves, scoring: Scoring, vacated: Callable[[Layout], Layout] = Layout.vacated
) -> Layout:
    """With room booked for each of the `waiting_pods` that fits now, or will in the `vacated` layout."""
    unplaceable = set()
    for pod in waiting_pods(layout.cluster, moves):
        kind = (pod.owner_uid, pod.template, pod.claims)
        if kind not in unplaceable:
            node = pod.nominated or forecast(layout, pod, scoring).likeliest
            if not node and (later := vacated(layout)) is not layout:  # no replacement may take that room
                node = forecast(later, pod, scoring).likeliest
            if node:
                layout = layout.book(replace(pod, node=node))
            else:
                unplaceable.add(kind)
    return layout
