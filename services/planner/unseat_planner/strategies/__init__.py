"""One module for each strategy."""

from typing import Any

from unseat.policy.rules import Policy
from unseat_planner.strategies.anti_affinity import AntiAffinity
from unseat_planner.strategies.base import Strategy
from unseat_planner.strategies.consolidate import Consolidate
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

STRATEGIES: list[type[Strategy[Any]]] = [
    Taints,
    Lifetime,
    Failed,
    Restarts,
    NodeAffinity,
    AntiAffinity,
    Duplicates,
    TopologySpread,
    Low,
    High,
    MakeRoom,
    Consolidate,
]


def strategies_for(policy: Policy) -> list[Strategy[Any]]:
    """One strategy for each plugin that each profile enables."""
    by_arguments = {each.arguments: each for each in STRATEGIES}
    strategies: list[Strategy[Any]] = []
    for rule in policy.rules:
        strategies.append(by_arguments[type(rule.args)](rule, strategies))
    return strategies
