"""Chooses which pods leave, so that a set of anti-affinity conflicts ends."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from unseat.cluster.workloads import needs_a_node
from unseat.model import Pod
from unseat.policy.rules import Rule
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import Strategy
from unseat_planner.strategies.vertex_cover import Graph, cheapest_cover, components
from unseat_planner.victims.blockers import Blocker, blocker
from unseat_planner.victims.order import Reluctance, reluctance, upstream_order
from unseat_planner.view.forecasts import layout_with_pending, other_nodes, replacement_forecast
from unseat_planner.view.protections import protection_of
from unseat_planner.view.view import View

_MOST_FORECASTS = 100  # further pods are presumed to have somewhere to go, until they are chosen
_COVERS_TRIED = 4  # each costs a forecast for every victim


@dataclass(frozen=True, slots=True)
class _Candidate:
    """A pod that some profile may evict."""

    pod: Pod
    rule: Rule
    other_nodes: int | None  # how many other nodes would take it, up to a few; None if that is not asked
    excess_change: int  # over all strategies, at the likeliest landing
    reluctance: Reluctance  # after the victims chosen so far
    blocked: bool  # by a budget or an unavailable replica, and not just until our own moves are done


class ConflictResolver:
    """Gives each evictable pod a cost, and finds the cheapest set of pods that includes one side of every conflict."""

    def __init__(self, view: View, strategies: Sequence[Strategy[Any]]) -> None:
        """`strategies` are anti-affinity's, one for each profile. They share one answer."""
        self._view, self._strategies = view, strategies
        self._forecasts = 0

    def resolve(self, graph: Graph) -> list[str]:
        """The UIDs of the victims in the order in which they should go, and of one pod of each conflict that cannot be
        ended.
        """
        reported: list[str] = []
        layout = layout_with_pending(self._view)
        for part in components(graph):
            pods = [self._view.cluster.pods[uid] for uid in sorted(part)]
            candidates = {pod.uid: candidate for pod in pods if (candidate := self._candidate(layout, pod))}
            victims, layout = self._choose(layout, part, candidates)
            # A pod that every profile's arguments leave out is never reported, so prefer the other.
            report_cost = {pod.uid: 1 if self._is_reportable(pod) else len(part) for pod in pods}
            reported += [*victims, *sorted(cheapest_cover(_within(part, part.keys() - candidates.keys()), report_cost))]
        return reported

    def _is_reportable(self, pod: Pod) -> bool:
        return any(each.applies(pod, self._view.cluster.nodes[pod.node]) for each in self._strategies)

    def _candidate(self, layout: Layout, pod: Pod) -> _Candidate | None:
        """What evicting the pod would involve, or None if no profile may evict it."""
        view, queued = self._view, layout_with_pending(self._view)
        view.depend_on_replicas(pod)
        rule = next((each.rule for each in self._strategies if not protection_of(view, each.rule, pod)), None)
        if rule is None:
            return None
        nodes, excess_change = None, 0
        if needs_a_node(pod) and self._forecasts < _MOST_FORECASTS:
            self._forecasts += 1
            forecast = replacement_forecast(view, queued, pod)
            nodes = len(other_nodes(view, rule, pod, forecast))
            for node_class in forecast.classes[:1]:
                changes = (
                    each.excess_change(view, queued, pod, forecast, node_class.node)
                    for each in self._strategies[0].all_strategies
                )
                excess_change = sum(sum(each.values()) for each in changes)
        if rule.evictor.node_fit and nodes == 0:
            return None
        blocked = blocker(view, pod) in (Blocker.DEGRADED, Blocker.BUDGET)
        return _Candidate(pod, rule, nodes, excess_change, reluctance(view, layout, pod), blocked)

    def _choose(self, layout: Layout, graph: Graph, candidates: dict[str, _Candidate]) -> tuple[list[str], Layout]:
        """The victims for one connected graph, and the layout after their moves.

        Victims that each fit alone may not fit together. Then it tries again, with those left over counted as having no
        node.
        """
        forced = {uid for uid in candidates if not graph[uid] <= candidates.keys()}
        choices, tries, adjusted = _within(graph, candidates.keys() - forced), [], candidates
        for _ in range(_COVERS_TRIED):
            cover = forced | cheapest_cover(choices, self._costs(adjusted))
            victims = sorted(
                cover, key=lambda uid: (candidates[uid].other_nodes or 0, upstream_order(candidates[uid].pod))
            )
            after, stranded = self._place(layout, [candidates[uid] for uid in victims])
            tries.append((len(stranded), victims, after))
            if all(adjusted[uid].other_nodes == 0 for uid in stranded):
                break
            adjusted = adjusted | {uid: replace(candidates[uid], other_nodes=0) for uid in stranded}
        return min(tries, key=lambda each: each[0])[1:]

    def _place(self, layout: Layout, victims: list[_Candidate]) -> tuple[Layout, list[str]]:
        """Books each victim's replacement. Returns the layout after that, and the victims that found no other node."""
        stranded = []
        for candidate in victims:
            if candidate.other_nodes is None:
                layout = layout.leave(candidate.pod)
                continue
            forecast = replacement_forecast(self._view, layout, candidate.pod)
            layout = forecast.landed_on(forecast.likeliest)
            if not other_nodes(self._view, candidate.rule, candidate.pod, forecast):
                stranded.append(candidate.pod.uid)
        return layout, stranded

    def _costs(self, candidates: dict[str, _Candidate]) -> dict[str, int]:
        """Each candidate's cost. Each concern outweighs all that follow it, summed over all pods."""
        excess_changes = sorted({each.excess_change for each in candidates.values()})
        base = (len(candidates) + 1) ** 2
        costs = {}
        for place, each in enumerate(sorted(candidates.values(), key=lambda each: upstream_order(each.pod))):
            concerns = (
                each.other_nodes == 0,  # it has nowhere to go
                bool(each.reluctance.refused_until),
                each.blocked,
                1,  # the number of evictions
                each.reluctance.namespace_prefers_no_eviction,
                each.reluctance.is_only_ready_pod,
                each.reluctance.lacks_budget,
                excess_changes.index(each.excess_change),
                place,
            )
            costs[each.pod.uid] = sum(concern * base**power for power, concern in enumerate(reversed(concerns)))
        return costs


def _within(graph: Graph, vertices: set[str]) -> Graph:
    """The subgraph of these vertices."""
    return {vertex: graph[vertex] & vertices for vertex in vertices}
