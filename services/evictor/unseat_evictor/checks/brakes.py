"""Brakes: signs of trouble that stop evictions across the whole cluster."""

from unseat.reasons import Reason, Refusal
from unseat_evictor.state.context import Context

TIMEOUTS_IN_A_ROW = 5
_TIMEOUT_BRAKE_SECONDS = 1800


def brakes(context: Context) -> list[Refusal]:
    """The brakes that are on."""
    cluster, timeouts = context.cluster, context.records.timeouts.rows.get(None)
    states = cluster.node_indexes.get("brakes", lambda node: (node.ready, node.cordoned)).groups
    nodes = len(cluster.nodes)
    down = sum(len(names) for (ready, _), names in states.items() if not ready)
    cordoned = sum(len(names) for (_, cordon), names in states.items() if cordon)
    on = []
    if down > max(1, nodes / 5):
        on.append(Refusal(Reason.BRAKE_NOT_READY, f"the brake is on: {down} of {nodes} nodes are not ready"))
    if timeouts and len(timeouts.replacements) >= TIMEOUTS_IN_A_ROW:
        detail = f"the brake is on: {TIMEOUTS_IN_A_ROW} replacements in a row were not ready in time"
        if context.now < (until := timeouts.last + _TIMEOUT_BRAKE_SECONDS):
            on.append(Refusal(Reason.BRAKE_STALLED, detail, until))
    if cordoned > max(3, nodes / 10):
        on.append(Refusal(Reason.BRAKE_CORDONS, f"the brake is on: {cordoned} of {nodes} nodes are cordoned"))
    return on
