"""RemoveDuplicates. The excess is the number of an owner's pods above the even share of their node."""

from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator
from itertools import filterfalse

from unseat.base.selectors import Value
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import role_of
from unseat.model import Node, NodeRules, Pod
from unseat.policy.plugins import RemoveDuplicates
from unseat.protocol.messages import Move
from unseat.protocol.reasons import Rank, Reason
from unseat.scheduling.filters import accepts_pods
from unseat.scheduling.forecast import Arrival
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import Columns, Precondition, SolverKind, Strategy, Violation, pods_in_scope
from unseat_planner.view import dependencies
from unseat_planner.view.forecasts import could_return
from unseat_planner.view.view import View


class AdmittingNodes(Value, frozen=True):
    """A NodeProperty: true for a healthy node that a pod's selector, affinity and tolerations allow."""

    rules: NodeRules

    def value(self, node: Node) -> bool | None:
        return (self.rules.admits(node) and accepts_pods(node)) or None


def even_share(pods: int, open_nodes: int, closed: Collection[int]) -> int:
    """The lowest ceiling under which all pods fit. `closed` has the pod counts of nodes that take no more."""
    share = max(1, -(-pods // max(1, open_nodes + len(closed))))
    while share < pods and share * open_nodes + sum(min(share, count) for count in closed) < pods:
        share += 1
    return share


class Duplicates(Strategy[RemoveDuplicates]):
    """Spreads an owner's pods so that no node runs more than the even share of them."""

    arguments = RemoveDuplicates
    solver = SolverKind.GREEDY
    excess_label = "above the even share"
    counts_pods = True
    predictive = True
    takes_turns = True
    gain_of_violator = 1

    def _has_replicas(self, pod: Pod) -> bool:
        return pod.owner_kind not in ("", "DaemonSet", "Node") and self.args.namespaces.allows(pod.namespace)

    def _is_counted(self, view: View, pod: Pod) -> bool:
        return self._has_replicas(pod) and not view.is_owned_by(pod, self.args.exclude_owner_kinds)

    def scopes(self, cluster: Cluster, pod: Pod) -> Iterable[Hashable]:
        return (pod.owner_uid,) if self._has_replicas(pod) else ()

    def may_violate(self, cluster: Cluster, pod: Pod) -> bool:
        is_booked = bool(pod.replaces and pod.node)  # a sibling may come to its node later
        return pod.active and (is_booked or cluster.has_sibling_on_its_node(pod))

    def all_scopes(self, cluster: Cluster) -> set[Hashable]:
        return {uid for uid, pods in cluster.owned_by.groups.items() if _share_a_node(pods.values())}

    def violations(self, view: View, layout: Layout, scope: Hashable) -> Iterator[Violation]:
        pods = pods_in_scope(view.cluster, scope)
        if scope in layout.bookings.owned_by:  # `may_violate` does not see a pod join a booked sibling
            view.depend_on(dependencies.Replicas(str(scope)))
        per_node = layout.siblings_per_node(pods[0]) if pods else {}
        alike = defaultdict[Hashable, list[Pod]](list)  # siblings mostly are, and may be hundreds
        for pod in pods:
            if per_node.get(pod.node, 0) > 1 and layout.stays(pod):
                alike[pod.template, role_of(pod)].append(pod)
        for pods in alike.values():
            if self._is_counted(view, pods[0]):
                yield from self._above_share(view, layout, pods)

    def _above_share(self, view: View, layout: Layout, pods: list[Pod]) -> Iterator[Violation]:
        """For pods with one template and role."""
        share, counts = self._share(view, layout, pods[0]), _per_node(layout, pods[0])
        before = _per_node(view.layout, pods[0])  # the plan's earlier moves
        reason, precondition = Reason.DUPLICATE, Precondition.LOWERS_EXCESS
        for pod in pods:
            if (here := counts[pod.node]) > share:
                now = max(here, before[pod.node])
                detail = f"node {pod.node} runs {now} pods of its workload, more than an even share"
                yield Violation(pod, reason, detail, precondition, order=-here)

    def max_gain(self, view: View, layout: Layout, pod: Pod) -> int:
        """1 if the pod's node is above the even share. Full nodes count as open here, so that no forecast is needed."""
        here = _per_node(layout, pod)[pod.node]
        return int(here > 1 and here > self._share(view, layout, pod) and self._is_counted(view, pod))

    def poor_targets(self, view: View, layout: Layout, pod: Pod) -> set[str]:
        share = self._share(view, layout, pod)
        return {name for name, count in _per_node(layout, pod).items() if count >= share}

    def _share(self, view: View, layout: Layout, pod: Pod) -> int:
        """The even share over the nodes that admit the pod, however full they are."""

        def share() -> int:
            counts = _per_node(layout, pod)
            view.depend_on(dependencies.Replicas(pod.owner_uid))  # siblings that are alone on their nodes count too
            admitting = view.nodes_by(AdmittingNodes(pod.template.rules), per_node=True).values
            closed = [counts[name] for name in filterfalse(admitting.__contains__, counts)]
            return even_share(counts.total(), len(admitting), closed)

        return view.cached_for(layout, ("share", pod.owner_uid, pod.template, role_of(pod)), share)

    def excess_change(
        self, view: View, layout: Layout, pod: Pod, forecast: Arrival, node: Node, scope: Hashable = None
    ) -> dict[Rank, int]:
        """Uses the even share over the nodes that can really take a replacement."""
        if not self._is_counted(view, pod) or node.name == pod.node:
            return {}
        counts = _per_node(layout, pod)
        if counts[pod.node] < 2 and not counts[node.name]:
            return {Rank.WORKLOAD_WISH: 0}
        if forecast.steered:  # plain cases need no forecast; both are judged alike, so that neither undoes the other
            even = self._share(view, layout, pod)
            if counts[node.name] < even < counts[pod.node]:
                return {Rank.WORKLOAD_WISH: -1}
            if counts[node.name] >= max(even, counts[pod.node]):
                return {Rank.WORKLOAD_WISH: 1}

        def real_share() -> int:
            feasible = {name for each in forecast.classes if each.accepting for name in each.names}
            if pod.node in layout.held_nodes and could_return(view, layout.holding(()), pod):
                feasible.add(pod.node)  # the hold will be lifted, and the share is then counted with this node
            closed = {name: count for name, count in counts.items() if name not in feasible}
            if pod.node in closed and not could_return(view, layout, pod):
                closed[pod.node] -= 1
            return even_share(counts.total(), len(feasible), closed.values())

        share = forecast.layout.remember("real share", real_share)
        return {Rank.WORKLOAD_WISH: (counts[node.name] >= share) - (counts[pod.node] > share)}

    def excess(self, view: View) -> dict[str, float]:
        crowded = {(each.pod.owner_uid, _kind(each.pod)): each.pod for each in self.all_violations(view)}
        return {"pods": sum(_above_even_share(view, pod) for pod in crowded.values())}

    def landing_keys(self, view: View, layout: Layout, pod: Pod, forecast: Arrival, names: list[str]) -> Columns:
        return [map(_per_node(layout, pod).get, names)]

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        """It did unless the new node now runs more of the owner's pods than the old one."""
        # Siblings that are leaving too have not made this landing any worse.
        left_behind = sum(
            other.pod.node == move.pod.node and other.opened > move.opened for other in view.moves.of_cause(move.cause)
        )
        counts = _per_node(view.layout, replacement)
        return replacement.node != move.pod.node and counts[replacement.node] <= counts[move.pod.node] + left_behind


def _share_a_node(pods: Collection[Pod]) -> bool:
    return len({pod.node for pod in pods}) < len(pods)


def _kind(pod: Pod) -> Hashable:
    """Two pods of an owner are duplicates if they have the same images and the same role."""
    return pod.template.images, role_of(pod)


def _per_node(layout: Layout, pod: Pod) -> Counter[str]:
    """Counts, for each node, the owner's pods of the same kind as this one."""

    def count() -> Counter[str]:
        booked = (each.template for each in layout.bookings.owned_by.get(pod.owner_uid, ()))
        templates = (*layout.cluster.census(pod.owner_uid).templates, *booked)
        if role is None and all(each.images == images for each in templates):
            return layout.siblings_per_node(pod)
        return Counter(each.node for each in layout.siblings(pod) if _kind(each) == (images, role))

    images, role = pod.template.images, role_of(pod)
    return layout.remember(("duplicates", pod.owner_uid, images, role), count)


def _above_even_share(view: View, pod: Pod) -> int:
    """How many of the pod's workload are above the even share of their nodes."""
    counts = Counter(each.node for each in view.layout.siblings(pod) if _kind(each) == _kind(pod))
    admitting = view.nodes_by(AdmittingNodes(pod.template.rules), per_node=True).values
    share = even_share(counts.total(), len(admitting), [counts[name] for name in counts if name not in admitting])
    return sum(max(0, each - share) for each in counts.values())
