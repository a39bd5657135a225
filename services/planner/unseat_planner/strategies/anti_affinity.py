"""RemovePodsViolatingInterPodAntiAffinity.

Conflicts form a graph, and the fewest evictions that end them are a vertex cover. A scope is an owner, but the cover is
found for all the owners that conflicts connect, so that each of their plans takes its part of one answer.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator

from unseat.cluster.state import Cluster
from unseat.model import Node, Pod, PodTerm
from unseat.policy.plugins import RemovePodsViolatingInterPodAntiAffinity
from unseat.protocol.messages import Move
from unseat.protocol.reasons import Rank, Reason
from unseat.scheduling.forecast import Arrival
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import Strategy, Violation, owner_scope, pods_in_scope
from unseat_planner.strategies.conflict_resolver import ConflictResolver
from unseat_planner.strategies.vertex_cover import Graph
from unseat_planner.view import dependencies
from unseat_planner.view.view import View

_Conflict = tuple[Pod, str]  # the other pod, and the topology key


def conflicts_of(layout: Layout, pod: Pod) -> list[_Conflict]:
    """The pods in the same domain that this one's required anti-affinity forbids, or whose own forbids this one.

    Pods that are terminating or being moved conflict with none.
    """
    if not layout.stays(pod):
        return []
    cluster = layout.cluster

    def near(term: PodTerm, pods_with_term: dict[str, Pod] | None) -> list[_Conflict]:
        def by_domain() -> defaultdict[str | None, list[Pod]]:
            domains = defaultdict(list)
            for other in filter(
                layout.stays, cluster.selected_by(term) if pods_with_term is None else pods_with_term.values()
            ):
                domains[cluster.domain(other, term.key)].append(other)
            return domains

        domain = cluster.domain(pod, term.key)
        if term.role != "repel" or domain is None:
            return []
        if cluster.is_a_domain(pod.node, term.key):
            here = (
                cluster.selected_by(term, pod.node)
                if pods_with_term is None
                else cluster.among(pods_with_term, pod.node)
            )
            others = list(filter(layout.stays, here))
        else:
            others = layout.remember(("repelled", term, pods_with_term is None), by_domain).get(domain, [])
        return [(other, term.key) for other in others if other.uid != pod.uid]

    found = [conflict for term in pod.template.terms for conflict in near(term, None)]
    return found + [
        conflict for term, pods_with_term in cluster.terms_selecting(pod) for conflict in near(term, pods_with_term)
    ]


class AntiAffinity(Strategy[RemovePodsViolatingInterPodAntiAffinity]):
    """Evicts the fewest pods that end every breach of required pod anti-affinity."""

    arguments = RemovePodsViolatingInterPodAntiAffinity
    excess_label = "in conflict"

    def may_violate(self, cluster: Cluster, pod: Pod) -> bool:
        return False  # a conflict takes two, so `conflicting_scopes` finds them

    def all_scopes(self, cluster: Cluster) -> set[Hashable]:
        layout = Layout(cluster)
        return {
            scope
            for pod in cluster.pods.values()
            if pod.template.terms
            for scope in self.conflicting_scopes(layout, pod)
        }

    def conflicting_scopes(self, layout: Layout, pod: Pod) -> Iterable[Hashable]:
        return {owner_scope(side) for other, _ in conflicts_of(layout, pod) for side in (pod, other)}

    def violations(self, view: View, layout: Layout, scope: Hashable) -> Iterator[Violation]:
        """The scope's pods that the ConflictResolver chose."""
        own = {
            pod.uid: conflicts for pod in pods_in_scope(view.cluster, scope) if (conflicts := conflicts_of(layout, pod))
        }
        if not own:
            return
        view.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
        first, graph = self._connected(layout, scope)
        resolver = ConflictResolver(view, [each for each in self.all_strategies if isinstance(each, AntiAffinity)])
        reported = view.cached(
            (AntiAffinity, first), lambda: {uid: place for place, uid in enumerate(resolver.resolve(graph))}
        )
        for uid, conflicts in own.items():
            pod = view.cluster.pods[uid]
            # Both pods' timers run, so that a change of victim does not start settling anew.
            settles_at = view.settles_at(uid, view.policy.settings.settle)
            if uid in reported and self.applies(pod, view.cluster.nodes[pod.node]):
                other, key = min(conflicts, key=lambda each: (each[0].uid in reported, each[0].path, each[1]))
                detail = f"anti-affinity forbids it to share {key}={view.cluster.domain(pod, key)} with {other.path}"
                yield Violation(pod, Reason.ANTI_AFFINITY, detail, order=reported[uid], settles_at=settles_at)

    def _connected(self, layout: Layout, scope: Hashable) -> tuple[str, Graph]:
        """The graph of conflicts among all the owners that are linked to this one by conflicts, and its first UID."""
        known: dict[Hashable, tuple[str, Graph]] = layout.remember(AntiAffinity, dict)
        if scope in known:
            return known[scope]
        graph: Graph = {}
        seen, frontier = {scope}, [scope]
        while frontier:
            for pod in pods_in_scope(layout.cluster, frontier.pop()):
                if conflicts := conflicts_of(layout, pod):
                    graph[pod.uid] = {other.uid for other, _ in conflicts}
                    fresh = {owner_scope(other) for other, _ in conflicts} - seen
                    seen |= fresh
                    frontier += fresh
        known.update(dict.fromkeys(seen, (min(graph), graph)))
        return known[scope]

    def max_gain(self, view: View, layout: Layout, pod: Pod) -> int:
        return int(self.rule.covers(pod) and bool(conflicts_of(layout, pod)))

    def excess_change(
        self, view: View, layout: Layout, pod: Pod, forecast: Arrival, node: Node, scope: Hashable = None
    ) -> dict[Rank, int]:
        return {Rank.MUST_LEAVE: -self.max_gain(view, layout, pod)}  # the scheduler makes no new conflict

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        return not conflicts_of(view.layout, replacement)
