"""One module for each strategy."""

from typing import Any

from unseat.policy import plugins
from unseat.policy.rules import Policy
from unseat_planner.strategies.anti_affinity import AntiAffinity
from unseat_planner.strategies.base import Strategy
from unseat_planner.strategies.duplicates import Duplicates
from unseat_planner.strategies.failed import Failed
from unseat_planner.strategies.high import High
from unseat_planner.strategies.lifetime import Lifetime
from unseat_planner.strategies.low import Low
from unseat_planner.strategies.make_room import MakeRoom
from unseat_planner.strategies.node_affinity import NodeAffinity
from unseat_planner.strategies.restarts import Restarts
from unseat_planner.strategies.spread import TopologySpread
from unseat_planner.strategies.taints import Taints

_BY_ARGS: dict[type, type[Strategy[Any]]] = {
    plugins.RemovePodsViolatingNodeTaints: Taints,
    plugins.PodLifeTime: Lifetime,
    plugins.RemoveFailedPods: Failed,
    plugins.RemovePodsHavingTooManyRestarts: Restarts,
    plugins.RemovePodsViolatingNodeAffinity: NodeAffinity,
    plugins.RemovePodsViolatingInterPodAntiAffinity: AntiAffinity,
    plugins.RemoveDuplicates: Duplicates,
    plugins.RemovePodsViolatingTopologySpreadConstraint: TopologySpread,
    plugins.LowNodeUtilization: Low,
    plugins.HighNodeUtilization: High,
    plugins.MakeRoomForPendingPods: MakeRoom,
}


def strategies_for(policy: Policy) -> list[Strategy[Any]]:
    """One strategy for each plugin that each profile enables."""
    strategies: list[Strategy[Any]] = []
    for rule in policy.rules:
        strategies.append(_BY_ARGS[type(rule.args)](rule, strategies))
    return strategies
