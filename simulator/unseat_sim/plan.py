"""One evaluation of a cluster from rest, for `plan` and `explain`."""

from typing import NamedTuple

from unseat.cluster.state import Cluster
from unseat.protocol.messages import Decision
from unseat_evictor.core.preview import preview
from unseat_evictor.state.config import EvictorConfig
from unseat_evictor.state.intents import intents_of
from unseat_planner.engine.engine import Engine
from unseat_planner.engine.sequence import MoveSequence
from unseat_planner.view.effort import ONE_OFF, Effort

_WORK_PER_POD = 5  # the engine counts only searches and forecasts


class ClusterPlan(NamedTuple):
    decisions: list[Decision]  # all of those that have a target can be carried out together
    placed_pending: dict[str, str]  # the node for each Pending pod that the moves make room for, by UID
    next_nodes: tuple[str, ...]  # with `scaleInHints`, the nodes that would be emptied next
    work: int  # that it took, in the unit of `Effort`


def plan_cluster(config: EvictorConfig, cluster: Cluster, now: float, effort: Effort = ONE_OFF) -> ClusterPlan:
    engine = Engine(config.policy, cluster, effort=effort)
    engine.finish(now)
    plans = engine.plans.values()
    sequence = MoveSequence(engine, now, preview(config, cluster, plans, now))
    sequence.place_all(plans, [(each.plan.cause, each.finding.uid) for each in intents_of(plans, config.policy)])
    verdicts = ("evict", "wait", "spare")
    decisions = sorted(sequence.decisions.values(), key=lambda each: (verdicts.index(each.verdict), each.pod))
    next_nodes = dict.fromkeys(name for plan in sorted(plans, key=lambda each: each.cause) for name in plan.next_nodes)
    work = engine.work + _WORK_PER_POD * len(cluster.pods)
    return ClusterPlan(decisions, sequence.placed_pending, tuple(next_nodes), work)


def decide(config: EvictorConfig, cluster: Cluster, now: float) -> list[Decision]:
    return plan_cluster(config, cluster, now).decisions
