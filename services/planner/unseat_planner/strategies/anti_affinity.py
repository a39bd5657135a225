"""RemovePodsViolatingInterPodAntiAffinity.

Conflicts form a graph, and the fewest evictions that end them are a vertex cover. A scope is an owner, but the cover is
found for all the owners that conflicts connect, so that each of their plans takes its part of one answer.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass

from unseat.messages import Move
from unseat.model import Pod, PodTerm
from unseat.policy.plugins import RemovePodsViolatingInterPodAntiAffinity
from unseat.scheduling.layout import Layout
from unseat.workloads import needs_a_node
from unseat_planner import topics
from unseat_planner.cover import Graph, cheapest_cover, components
from unseat_planner.preference import is_sole_ready, upstream_order
from unseat_planner.strategies.base import Objection, Strategy, family, members
from unseat_planner.view import View

_Conflict = tuple[Pod, str]  # the opponent, and the topology key


def opponents(layout: Layout, pod: Pod) -> list[_Conflict]:
    """In both directions. Pods that are terminating or moving are nobody's opponent."""
    if not layout.stays(pod):
        return []
    cluster = layout.cluster

    def near(term: PodTerm, bearers: Iterable[Pod] | None) -> list[_Conflict]:
        def by_domain() -> defaultdict[str | None, list[Pod]]:
            domains = defaultdict(list)
            for other in filter(layout.stays, cluster.selected_by(term) if bearers is None else bearers):
                domains[cluster.domain(other, term.key)].append(other)
            return domains

        domain = cluster.domain(pod, term.key)
        if term.role != "repel" or domain is None:
            return []
        others = layout.remember(("repelled", term, bearers is None), by_domain).get(domain, ())
        return [(other, term.key) for other in others if other.uid != pod.uid]

    found = [conflict for term in pod.template.terms for conflict in near(term, None)]
    return found + [conflict for term, bearers in cluster.terms_selecting(pod) for conflict in near(term, bearers)]


@dataclass(frozen=True, slots=True)
class _Options:
    has_node: bool
    has_budget: bool  # now, after the victims chosen so far
    budget_will_return: bool
    shift: int  # in the excess of all strategies, at the likeliest landing


class AntiAffinity(Strategy[RemovePodsViolatingInterPodAntiAffinity]):
    def upset(self, layout: Layout, pod: Pod) -> Iterable[Hashable]:
        return {family(party) for other, _ in opponents(layout, pod) for party in (pod, other)}

    def objections(self, view: View, layout: Layout, scope: Hashable) -> Iterator[Objection]:
        own = {pod.uid: conflicts for pod in members(view.cluster, scope) if (conflicts := opponents(layout, pod))}
        if not own:
            return
        view.note(topics.ROOM, topics.ANY_NODE)
        graph = self._connected(layout, scope)
        reported = view.shared((self, min(graph)), lambda: self._resolve(view, graph))
        for uid, conflicts in own.items():
            pod = view.cluster.pods[uid]
            # Every party's clock runs, so that a change of victim does not start settling anew.
            settles_at = view.settles_at(uid, view.policy.settings.settle)
            if uid in reported and self.applies(pod, view.cluster.nodes[pod.node]):
                other, key = min(conflicts, key=lambda each: (each[0].uid in reported, each[0].path, each[1]))
                detail = f"it shares {key}={view.cluster.domain(pod, key)} with {other.path}, against anti-affinity"
                yield Objection(pod, "anti-affinity", detail, settles_at=settles_at)

    def _connected(self, layout: Layout, scope: Hashable) -> Graph:
        graph: Graph = {}
        seen, frontier = {scope}, [scope]
        while frontier:
            for pod in members(layout.cluster, frontier.pop()):
                if conflicts := opponents(layout, pod):
                    graph[pod.uid] = {other.uid for other, _ in conflicts}
                    fresh = {family(other) for other, _ in conflicts} - seen
                    seen |= fresh
                    frontier += fresh
        return graph

    def _resolve(self, view: View, graph: Graph) -> set[str]:
        """The victims, and one party of each conflict that cannot be ended."""
        reported: set[str] = set()
        layout = view.queued()
        for part in components(graph):
            pods = {uid: view.cluster.pods[uid] for uid in part}
            options = {uid: self._options(view, layout, pod) for uid, pod in pods.items()}
            movable = {uid: each for uid, each in options.items() if each}
            cost = _costs(view, pods, movable)
            forced = {uid for uid in movable if not part[uid] <= movable.keys()}
            victims = forced | cheapest_cover(_within(part, movable.keys() - forced), cost)
            stuck = _within(part, part.keys() - movable.keys())
            # A party that the strategy's arguments leave out is never reported, so prefer the other.
            silence = {
                uid: 1 if self.applies(pods[uid], view.cluster.nodes[pods[uid].node]) else len(part) for uid in stuck
            }
            reported |= victims | cheapest_cover(stuck, silence)
            for uid in sorted(victims):
                layout = layout.leave(pods[uid])
        return reported

    def _options(self, view: View, layout: Layout, pod: Pod) -> _Options | None:
        view.note_replicas(pod)
        if view.protection(self.rule, pod):
            return None
        has_node, shift = True, 0
        if needs_a_node(pod):
            forecast = view.forecast(view.queued(), pod)
            has_node = bool(view.other_nodes(self.rule, pod, forecast))
            for site in forecast.sites[:1]:
                shift = sum(each.shift(view, view.queued(), pod, forecast, site.node) for each in self.enabled)
        if self.rule.evictor.node_fit and not has_node:
            return None
        has_budget = view.has_budget(pod, layout)
        spent_by_us = any(
            budget in view.cluster.budgets_of(move.pod)
            for budget in view.cluster.budgets_of(pod)
            for move in view.moves.values()
        )
        return _Options(has_node, has_budget, has_budget or spent_by_us or view.has_budget(pod, view.layout), shift)

    def pressure(self, view: View, layout: Layout, pod: Pod) -> int:
        return int(self.rule.covers(pod) and bool(opponents(layout, pod)))

    def helped(self, view: View, move: Move, replacement: Pod) -> bool:
        return not opponents(view.layout, replacement)


def _within(graph: Graph, vertices: set[str]) -> Graph:
    return {vertex: graph[vertex] & vertices for vertex in vertices}


def _costs(view: View, pods: dict[str, Pod], options: dict[str, _Options]) -> dict[str, int]:
    """Each concern outweighs all that follow it, summed over all pods."""
    shifts = sorted({each.shift for each in options.values()})
    base = (len(options) + 1) ** 2
    costs = {}
    for place, uid in enumerate(sorted(options, key=lambda uid: upstream_order(pods[uid]))):
        each = options[uid]
        concerns = (
            not each.has_node,
            not each.budget_will_return,
            1,
            is_sole_ready(view, pods[uid]),
            not each.has_budget,
            shifts.index(each.shift),
            place,
        )
        costs[uid] = sum(concern * base**power for power, concern in enumerate(reversed(concerns)))
    return costs
