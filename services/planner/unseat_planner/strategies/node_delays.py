"""Why ConsolidateNodes waits with a node that it could empty, so as not to undo a scale-up or a deploy."""

import math
from bisect import bisect_right
from collections.abc import Sequence

from unseat.base.units import format_time
from unseat.cluster.state import Cluster
from unseat.model import Node, Pod
from unseat.protocol.messages import Cause
from unseat.protocol.reasons import Reason, Refusal
from unseat_planner.view.recent import RECENT_SECONDS
from unseat_planner.view.view import View

STARTED = "started"  # the timer that runs from the first evaluation
_LONG_WAIT = 4  # in cooldowns, so an hour by default; a load that changes seldom rests for longer
_MOST_KEPT = 0.05  # of the nodes; a larger surplus is no swing of the load, but an autoscaler's overshoot


def newcomer_delay(view: View, node: Node, pods: Sequence[Pod]) -> Refusal | None:
    """A node that was just added, or has just got pods, waits: the scale-up or deploy may go on, or be undone.

    The scheduler keeps giving new pods to the emptiest nodes, so pods hold a node back for one cooldown only.
    """
    newest = max(pods, key=lambda pod: (pod.created, pod.path), default=node)
    if _came_with_the_cluster(view, max(node.created, newest.created)):
        return None
    since = max(node.created, min(newest.created, view.first_seen(node.name)))
    what = f"node {node.name} is new" if since == node.created else f"{newest.path} is new there"
    return _wait(view, what, since + view.policy.settings.move_cooldown)


def _came_with_the_cluster(view: View, created: float) -> bool:
    """In a cluster that was only just made, as for a trial, what unseat found at its start is no scale-up."""
    oldest, _ = _by_age(view.cluster)[0]
    return created <= view.first_seen(STARTED) < oldest + view.policy.settings.move_cooldown


def regrowth_delay(view: View, cause: Cause, node: Node, surplus: Sequence[str]) -> Refusal | None:
    """If nodes had to be added soon after others were emptied, as many of the `surplus` wait, so that this ends."""
    longest, nodes = _LONG_WAIT * view.policy.settings.move_cooldown, _by_age(view.cluster)
    if nodes[-1][0] + longest <= view.now:
        return None
    packed = next((ended for move, ended in view.recent if move.cause == cause), math.inf)
    added = nodes[bisect_right(nodes, max(packed, view.now - longest), key=lambda each: each[0]) :]
    kept = min(len(added), math.ceil(_MOST_KEPT * len(nodes)))
    if not kept or node.name in surplus[:-kept]:
        return None
    created, name = added[0]
    what = f"node {name} had to be added soon after others were emptied"
    return _wait(view, what, min(created + longest, packed + RECENT_SECONDS))


def _by_age(cluster: Cluster) -> list[tuple[float, str]]:
    return cluster.node_indexes.get("created", lambda node: node.created).ordered()


def _wait(view: View, what: str, until: float) -> Refusal | None:
    if view.has_reached(until):
        return None
    return Refusal(Reason.MOVE_COOLDOWN, f"{what}, so unseat waits until {format_time(until)}", until)
