"""ConsolidateNodes. The excess is the number of pods on nodes that the cluster could do without."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator
from typing import Any

from unseat.base.wellknown import ZONE
from unseat.cluster.node_index import NodeIndex
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import owner_uids, replacement_demand
from unseat.model import Demand, Node, Pod
from unseat.policy.plugins import ConsolidateNodes
from unseat.protocol.messages import ALL_NODES, Move
from unseat.protocol.reasons import Rank, Reason, Refusal
from unseat.rules.cordons import occupies_node
from unseat.rules.occupancy import nodes_in_use
from unseat.rules.prices import format_money, is_spot
from unseat.rules.reserve import Headroom
from unseat.scheduling.forecast import Arrival
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import by_room, room_for, rooms
from unseat_planner.strategies.base import Columns, Precondition, Violation
from unseat_planner.strategies.node_choice import Choice, NodeRanking
from unseat_planner.strategies.node_delays import STARTED, newcomer_delay, regrowth_delay
from unseat_planner.strategies.packing import FEW_NODES, PackingStrategy, numbered_from_last
from unseat_planner.strategies.room_to_keep import Needs, RoomToKeep
from unseat_planner.view import dependencies
from unseat_planner.view.forecasts import layout_with_pending
from unseat_planner.view.history import origin, sources_of
from unseat_planner.view.view import View

_NODES_PER_WORK = 25  # what choosing among them costs, in the unit of `Effort`
_MOST_EXTRA_EVICTIONS = 6  # for one node; with more, emptying another node is likely to take fewer in all
_MANY_SURPLUS = 200  # while so many nodes are to go, a few moves do not change which are next
_NEXT_SHARE = 0.3  # of the staying nodes; about so many go in the next steps of an evening
_NEXT_NODES = 64  # among so many, one of the largest zone is looked for; the solver never gets further at a time


class Consolidate(PackingStrategy[ConsolidateNodes]):
    """Empties any node whose pods fit on nodes that stay or are cheaper."""

    arguments = ConsolidateNodes
    excess_label = "on nodes that are not needed"
    needs_stuck_nodes = True

    _chosen: tuple[object, Choice] | None = None  # the last choice, after what it rested on

    def scopes(self, cluster: Cluster, pod: Pod) -> Iterable[Hashable]:
        return ()  # its one scope depends on POD_PLACEMENT instead

    def all_scopes(self, cluster: Cluster) -> set[Hashable]:
        return {ALL_NODES}

    def ranking(self, view: View) -> NodeRanking:
        def rank() -> NodeRanking:
            view.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
            return NodeRanking(view.cluster, view.policy)

        return view.cached("ranking", rank)

    def _choice(self, view: View) -> Choice:
        def choose() -> Choice:
            ranking, fixed = self.ranking(view), self.kept_nodes(view) | self.survey.stuck
            # Each move would otherwise cost a look at every node, which makes the whole plan quadratic.
            basis = fixed, self.next_nodes, ranking.outline
            if self._chosen and self._chosen[0] == basis and len(self._chosen[1].surplus) > _MANY_SURPLUS:
                return ranking.after_moves(self._chosen[1], view.being_emptied)
            view.work += len(view.cluster.nodes) // _NODES_PER_WORK
            choice = ranking.choose(layout_with_pending(view), fixed, view.being_emptied, self.hinted(view))
            self._chosen = basis, choice
            return choice

        return view.cached((self, "choice", self.survey), choose)

    def prepare(self, view: View) -> None:
        self.ranking(view).needs_every_node(self.kept_nodes(view))
        rooms(view.cluster).ordered()

    def has_nothing_to_empty(self, view: View) -> bool:
        view.keep_timers([STARTED])
        return not view.moves and self.ranking(view).needs_every_node(self.kept_nodes(view))

    def worth(self, view: View, node: Node) -> float:
        return float(self.ranking(view).prices[node.name].per_hour)

    def cost_of_emptying(self, view: View) -> NodeIndex:
        return self.ranking(view).occupied

    def place(self, view: View, node: str, evictions: float) -> float:
        return self.ranking(view).cheapness(node) + super().place(view, node, evictions)

    def staying_nodes(self, view: View) -> Collection[str]:
        return self._choice(view).staying

    def staying_by_room(self, view: View, layout: Layout, demand: Demand, filled: set[str]) -> Iterator[str]:
        staying = self._choice(view).staying
        return (name for name in by_room(layout, rooms(view.cluster), demand) if name in staying or name in filled)

    def filling_order(self, view: View, layout: Layout, pod: Pod) -> Callable[[str], Any] | None:
        """Last is room that constrained pods will need, and before it the nodes that would go next.

        A scale-in first takes replicas that share a node. Were those on nodes that stay, it would help no node to go.
        """
        choice = self._choice(view)
        if len(choice.staying) > FEW_NODES:
            return super().filling_order(view, layout, pod)

        def needs() -> Needs:
            names = {*choice.surplus, *view.being_emptied}
            return Needs.of(view.cluster, (pod for name in names for pod in _pods_on(view.layout, name)))

        to_keep = RoomToKeep(layout, choice.staying, view.cached((self, "needs", self.survey), needs))
        cpu, _ = room_for(replacement_demand(view.cluster, pod))
        ranks, replicas = self.cost_of_emptying(view).values, layout.siblings_per_node(pod)
        soon = self.hinted(view) or self._next_to_go(view)

        def order(name: str) -> Hashable:
            if name in choice.fixed or name not in ranks:
                return to_keep.is_taken(cpu, name), 0, replicas[name], -math.inf
            return to_keep.is_taken(cpu, name), soon.get(name, 0), replicas[name], -ranks[name][0]

        return order

    def _next_to_go(self, view: View) -> dict[str, int]:
        """As `hinted`, for the staying nodes that would be emptied first if the load fell."""

        def choose() -> dict[str, int]:
            choice, ordered = self._choice(view), self.cost_of_emptying(view).ordered()
            names = [name for _, name in ordered if name in choice.staying and name not in choice.fixed]
            return numbered_from_last(names[: int(_NEXT_SHARE * len(choice.staying))])

        return view.cached((self, "next to go", self.survey), choose)

    def nodes_to_empty(self, view: View, side_by_side: bool) -> list[str]:
        """The dearest for their room are first. To outlast the loss of a zone with few nodes, zones are kept even."""
        names, nodes = self._choice(view).surplus, view.cluster.nodes
        if not (names and view.policy.settings.reserve.zones):
            return names
        headroom, ranking = Headroom(view.cluster, view.policy, nodes[names[0]], view.being_emptied), self.ranking(view)

        def order(name: str) -> tuple[int, int]:
            return ranking.steps_cheaper(name, names[0]), -headroom.usable_in(nodes[name].labels.get(ZONE, ""))

        return sorted(names[:_NEXT_NODES], key=order) + names[_NEXT_NODES:]

    def could_spare(self, view: View, names: Iterable[str]) -> Iterable[str]:
        return self.ranking(view).could_spare(names, self.kept_nodes(view))

    def violations_on(self, view: View, layout: Layout, node: str) -> list[Violation]:
        # A node that pods are on their way to is judged once they are there.
        if node in layout.bookings.on_node:
            return []
        price = self.ranking(view).prices[node]
        about = "an estimated " if price.source == "estimate" else ""
        detail = f"emptying node {node} would save {about}{_money(view, price.per_hour)} an hour"
        pods = _pods_on(layout, node)
        return [Violation(pod, Reason.UNDERUSED, detail, Precondition.LOWERS_EXCESS) for pod in pods]

    def node_refusal(self, view: View, node: Node) -> Refusal | None:
        pods, price = _pods_on(view.layout, node.name), self.worth(view, node)
        if price < self.args.min_savings_per_eviction * len(pods):
            each = _money(view, price / len(pods))
            detail = f"each of its {len(pods)} evictions would save {each} an hour, less than minSavingsPerEviction"
            return Refusal(Reason.SMALL_SAVING, detail)
        return super().node_refusal(view, node)

    def extra_evictions(self, view: View, node: Node) -> int:
        if not (least := self.args.min_savings_per_eviction):
            return _MOST_EXTRA_EVICTIONS
        return max(
            0, min(_MOST_EXTRA_EVICTIONS, int(self.worth(view, node) / least) - len(_pods_on(view.layout, node.name)))
        )

    def node_delay(self, view: View, node: Node) -> Refusal | None:
        pods, surplus = _pods_on(view.layout, node.name), self._choice(view).surplus
        return newcomer_delay(view, node, pods) or regrowth_delay(view, self.cause(ALL_NODES), node, surplus)

    def reject_target(self, view: View, layout: Layout, pod: Pod, node: Node) -> str | None:
        if not self.rule.nodes.matches(node.labels):
            return "are outside the policy's nodeSelector"
        return (
            self.target_refusal(view, layout, pod, node)
            or self._spot_refusal(view, layout, pod, node)
            or self._price_refusal(view, layout, pod, node)
        )

    def _spot_refusal(self, view: View, layout: Layout, pod: Pod, node: Node) -> str | None:
        nodes = view.cluster.nodes
        if self.args.spot == "always" or node.name not in _spot_nodes(view.cluster) or is_spot(nodes[pod.node]):
            return None
        if self.args.spot == "never":
            return "are spot capacity, and spot is never"

        def keeps_one_on_demand() -> bool:
            owners = owner_uids(view.cluster, pod)
            placed = (each for uid in owners for each in view.cluster.owned_by[uid] if each.ready)
            booked = (each for each in layout.booked if each.owner_uid in owners)
            others = (each for each in (*placed, *booked) if each.uid != pod.uid and layout.stays(each))
            return any(not is_spot(nodes[each.node]) for each in filter(view.peers(pod).include, others))

        keeps_one = layout.remember(("on demand", pod.uid), keeps_one_on_demand)
        return None if keeps_one else "are spot capacity, and its workload keeps one pod on on-demand capacity"

    def _price_refusal(self, view: View, layout: Layout, pod: Pod, node: Node) -> str | None:
        ranking, stays = self.ranking(view), node.name in self._choice(view).staying
        if self._would_be_removed(view, layout, node.name):
            if not stays:
                return "are empty and should stay so"
            return (
                None if self._pays_for(view, layout, pod.node, node.name) else "are empty, and too dear to keep for it"
            )
        if not stays and ranking.steps_cheaper(node.name, pod.node) < 0 and pod.node not in self._begun(view):
            return "are dearer, and should be emptied first"
        return None

    def _begun(self, view: View) -> set[str]:
        """The nodes that have lost pods already. They are finished even if other nodes are now chosen to stay."""
        return view.cached((self, "begun"), lambda: sources_of(view, self.cause(ALL_NODES)))

    def _would_be_removed(self, view: View, layout: Layout, name: str) -> bool:
        """Whether the node is empty in the layout, and nothing keeps it."""
        for pod in view.cluster.on_node[name]:
            if layout.stays(pod) and occupies_node(pod):
                return False
        if any(layout.stays(pod) and occupies_node(pod) for pod in layout.bookings.on_node.get(name, ())):
            return False
        return name not in self.ranking(view).never_emptied and name not in self.kept_nodes(view)

    def _pays_for(self, view: View, layout: Layout, source: str, target: str) -> bool:
        """Whether emptying the source saves enough, less the empty nodes that its pods take into use."""
        prices, in_use = self.ranking(view).prices, nodes_in_use(view.cluster)
        taken = {target, *(pod.node for pod in layout.booked if pod.node not in in_use and origin(view, pod) == source)}
        saving = prices[source].per_hour - sum(prices[name].per_hour for name in taken if name in prices)
        return bool(saving > self.args.min_savings_per_eviction * len(_pods_on(view.layout, source)))

    def excess_change(
        self, view: View, layout: Layout, pod: Pod, forecast: Arrival, node: Node, scope: Hashable = None
    ) -> dict[Rank, int]:
        """Another strategy's move does harm only if it keeps an empty node from being removed."""
        if scope is not None:
            return {Rank.CLUSTER_WISH: -1}
        view.depend_on(dependencies.POD_PLACEMENT)
        harms = node.name != pod.node and self.rule.nodes.matches(node.labels)
        return {Rank.CLUSTER_WISH: 1} if harms and self._would_be_removed(view, layout, node.name) else {}

    def excess(self, view: View) -> dict[str, float]:
        return {"pods": sum(len(_pods_on(view.layout, name)) for name in self._choice(view).surplus)}

    def landing_keys(self, view: View, layout: Layout, pod: Pod, forecast: Arrival, names: list[str]) -> Columns:
        def key(name: str) -> Hashable:
            return self.reject_target(view, layout, pod, view.cluster.nodes[name]), self._would_be_removed(
                view, layout, name
            )

        return [map(key, names)]

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        """It did unless the replacement is back on its node, or keeps a node in use that was not chosen for it."""
        node = replacement.node
        alone = self._would_be_removed(view, view.layout.leave(replacement), node)
        return node != move.pod.node and (node == move.target or not alone)


def _pods_on(layout: Layout, node: str) -> list[Pod]:
    return layout.remember(("occupants", node), lambda: list(filter(occupies_node, layout.staying_on(node))))


def _spot_nodes(cluster: Cluster) -> Collection[str]:
    return cluster.node_indexes.get("spot", lambda node: is_spot(node) or None).values


def _money(view: View, amount: float) -> str:
    return format_money(amount, view.policy.settings.prices.currency)
