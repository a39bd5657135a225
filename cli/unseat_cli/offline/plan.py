"""One evaluation of a cluster from rest, for `plan` and `explain`."""

from unseat.cluster.state import Cluster
from unseat.messages import Decision
from unseat_evictor.core.preview import preview
from unseat_evictor.state.config import EvictorConfig
from unseat_planner.engine.engine import Engine


def decide(config: EvictorConfig, cluster: Cluster, now: float) -> list[Decision]:
    engine = Engine(config.policy, cluster, explain=True)
    engine.finish(now)
    return preview(config, cluster, engine.plans.values(), now)
