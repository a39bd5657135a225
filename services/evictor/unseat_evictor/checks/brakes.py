"""Reasons to stop evicting across the whole cluster."""

from unseat.cluster.state import Cluster
from unseat.reasons import BRAKES, Refusal
from unseat_evictor.state.records import Timeouts

NOT_READY, STALLED, CORDONS = BRAKES
STALLS = 5
_STALL_SECONDS = 1800


def brakes(cluster: Cluster, stalls: Timeouts | None, now: float) -> list[Refusal]:
    states = cluster.node_indexes.get("brakes", lambda node: (node.ready, node.cordoned)).groups
    nodes = len(cluster.nodes)
    down = sum(len(names) for (ready, _), names in states.items() if not ready)
    cordoned = sum(len(names) for (_, cordon), names in states.items() if cordon)
    engaged = []
    if down > max(1, nodes / 5):
        engaged.append(Refusal(NOT_READY, f"the brake is on: {down} of {nodes} nodes are not ready"))
    if stalls and len(stalls.replacements) >= STALLS and now < (until := stalls.last + _STALL_SECONDS):
        engaged.append(
            Refusal(STALLED, f"the brake is on: {STALLS} replacements in a row were not ready in time", until)
        )
    if cordoned > max(3, nodes / 10):
        engaged.append(Refusal(CORDONS, f"the brake is on: {cordoned} of {nodes} nodes are cordoned"))
    return engaged
