"""Why pods stay on the underused nodes that packing has filled, which the planner passes over without a report."""

from collections.abc import Iterable, Iterator

from msgspec.structs import replace

from unseat.base.units import format_duration
from unseat.cluster.state import Cluster
from unseat.protocol.messages import Decision
from unseat.protocol.reasons import Reason
from unseat_evictor.state.config import EvictorConfig
from unseat_planner.view.recent import RECENT_SECONDS
from unseat_sim.plan import decide
from unseat_sim.run.outcome import PodMove

_PACKING = "HighNodeUtilization"


def left_on_filled_nodes(
    config: EvictorConfig, cluster: Cluster, now: float, moves: Iterable[PodMove]
) -> Iterator[Decision]:
    """What a plan from scratch says of their pods. One that it would move has to wait for its node's turn."""
    filled = {move.target for move in moves if move.strategy == _PACKING}
    for each in decide(config, cluster, now) if filled and config.policy.settings.steering else ():
        if each.strategy != _PACKING or each.node not in filled:
            continue
        if each.verdict == "evict" or each.target:
            detail = f"node {each.node} has just taken pods, and is not emptied for {format_duration(RECENT_SECONDS)}"
            yield replace(each, verdict="wait", reason=Reason.SETTLING, detail=detail)
        else:
            yield each
