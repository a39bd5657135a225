"""What the solver that empties nodes asks of a strategy: which nodes should go, which stay, and what each is worth."""

import math
from collections.abc import Callable, Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import chain, count, islice
from typing import Any, ClassVar

from unseat.cluster.node_index import NodeIndex
from unseat.cluster.workloads import replacement_demand
from unseat.model import Demand, Node, Pod
from unseat.protocol.reasons import Reason, Refusal
from unseat.rules.disruption import removal_refusal
from unseat.rules.occupancy import nodes_in_use
from unseat.rules.pools import Minimum, minimums
from unseat.scheduling.filters import HELD
from unseat.scheduling.layout import Layout
from unseat.scheduling.room import room_for
from unseat_planner.strategies.base import A, SolverKind, Strategy, Violation
from unseat_planner.view import dependencies
from unseat_planner.view.view import View

FEW_NODES = 100  # among more, the room that is left over is too small a share for its place to matter
_WHO_SAYS = {
    "policy": "by the policy's minNodes",
    "autoscaler": "by Cluster Autoscaler's status",
    "learned": "as far as unseat can tell, since an emptied node was not removed",
}


@dataclass(frozen=True, eq=False)
class Survey:
    """What the solver has found out about the nodes. See `solvers/pack/survey.py`."""

    protected: frozenset[str] = frozenset()  # one of their pods keeps them
    # These stay for want of room elsewhere, or for a minimum or the reserve. Each has the report that said so.
    failed: dict[str, tuple[Violation, Refusal]] = field(default_factory=dict)
    failing_since: float = -math.inf  # when the first of those was tried
    passed_over: frozenset[str] = frozenset()  # they failed while pods were moving, which may be the reason
    began: float = -math.inf
    edits: int = -1  # the cluster's, at that time
    unseen: tuple[str, ...] = ()  # the nodes that it has yet to look at
    places: dict[str, float] = field(default_factory=dict)  # with `scaleInHints`, the `place` of each other node
    movable: frozenset[Hashable] = frozenset()  # the kinds of pod that it need not judge again

    @cached_property
    def stuck(self) -> frozenset[str]:
        return self.protected.union(self.failed)


_NO_SURVEY = Survey()


def numbered_from_last(names: Sequence[str]) -> dict[str, int]:
    return dict(zip(reversed(names), count(1), strict=False))


class PackingStrategy(Strategy[A]):
    """A strategy that empties nodes, so that an autoscaler can remove them."""

    solver = SolverKind.PACK
    predictive = searches_nodes = empties_nodes = True
    # It has no thresholds, so which nodes should go depends on which cannot. The solver finds those out for it.
    needs_stuck_nodes: ClassVar[bool] = False

    ordered_places: dict[str, float] | None = None  # the `places` from which the `next_nodes` were put in order

    def inherit(self, earlier: Strategy[Any]) -> None:
        super().inherit(earlier)
        assert isinstance(earlier, PackingStrategy)
        self.next_nodes, self.ordered_places = earlier.next_nodes, earlier.ordered_places

    def worth(self, view: View, node: Node) -> float:
        """What is gained when the node is removed, in any unit."""
        raise NotImplementedError

    def cost_of_emptying(self, view: View) -> NodeIndex:
        """The nodes that may be emptied, each with a value that is lowest for the best. Open moves are left out."""
        raise NotImplementedError

    def removable_nodes(self, view: View) -> Collection[str]:
        """The nodes in use that it might ever empty."""
        return self.cost_of_emptying(view).values

    def place(self, view: View, node: str, evictions: float) -> float:
        """Its place in the order of emptying, if that takes so many evictions. Twice as many add log(2)."""
        return math.log(evictions / self.worth(view, view.cluster.nodes[node]))

    def staying_nodes(self, view: View) -> Collection[str]:
        """The nodes that are filled first."""
        raise NotImplementedError

    def staying_by_room(self, view: View, layout: Layout, demand: Demand, filled: set[str]) -> Iterator[str]:
        """Those of the `staying_nodes` and of the `filled` ones that have room for the demand, the fullest first."""
        raise NotImplementedError

    def violations_on(self, view: View, layout: Layout, node: str) -> list[Violation]:
        """One for each pod that has yet to leave the node."""
        raise NotImplementedError

    def hinted(self, view: View) -> dict[str, int]:
        """The `next_nodes`, each with a number from 1 that is highest for the first."""
        return view.cached((self, "hinted", self.survey), lambda: numbered_from_last(self.next_nodes or ()))

    def filling_order(self, view: View, layout: Layout, pod: Pod) -> Callable[[str], Any] | None:
        """A key that puts last the nodes which will be emptied soonest, since a pod sent there moves twice."""
        hinted = self.hinted(view)
        return (lambda name: hinted.get(name, 0)) if hinted else None

    def in_filling_order(self, view: View, layout: Layout, pod: Pod, names: Iterator[str]) -> Iterator[str]:
        """Sorts the first few of these nodes by `filling_order`."""
        order = self.filling_order(view, layout, pod)
        return chain(sorted(islice(names, FEW_NODES), key=order), names) if order else names

    def extra_evictions(self, view: View, node: Node) -> int:
        """How many pods of nodes that stay may be moved, to make room for this node's."""
        return 0

    def has_nothing_to_empty(self, view: View) -> bool:
        """A quick test, asked first in each evaluation. False if that cannot be told quickly."""
        return False

    def nodes_to_empty(self, view: View, side_by_side: bool) -> list[str]:
        """The nodes on which to begin, in order, the `next_nodes` first. `side_by_side` is that of the landing."""
        raise NotImplementedError

    @property
    def survey(self) -> Survey:
        return self.memory if isinstance(self.memory, Survey) else _NO_SURVEY

    def could_spare(self, view: View, names: Iterable[str]) -> Iterable[str]:
        """Those of the nodes that would be worth emptying if nothing kept them."""
        return names

    def node_refusal(self, view: View, node: Node) -> Refusal | None:
        """Why a node is not emptied, even if each of its pods may move."""
        return removal_refusal(node)

    def node_delay(self, view: View, node: Node) -> Refusal | None:
        """Why a node that could be emptied has to wait."""
        return None

    def minimums(self, view: View) -> list[Minimum]:
        view.depend_on(dependencies.POD_PLACEMENT, dependencies.ANY_NODE)
        return view.cached(
            "minimums",
            lambda: [each for each in minimums(view.cluster, view.policy, view.learned_minimums) if each.size],
        )

    def minimum_refusal(self, view: View, node: str, sources: set[str]) -> Refusal | None:
        """Refuses if an autoscaler would keep an empty node more, once the `sources` and this one are emptied."""
        for pool in (each for each in self.minimums(view) if node in each.nodes):
            in_use = nodes_in_use(view.cluster)
            others = (name for name in pool.nodes if name in in_use and name != node and name not in sources)
            if len(list(islice(others, pool.size))) < pool.size:
                name = f"pool {pool.pool}" if pool.pool else "pool"
                detail = f"node {node} would stay anyway: its {name} has a minimum of {pool.size}"
                return Refusal(Reason.POOL_MINIMUM, f"{detail}, {_WHO_SAYS[pool.source]}")
        return None

    def kept_nodes(self, view: View) -> set[str]:
        """The nodes that make up the pools' minimums: those least worth emptying, and if need be empty ones."""

        def choose() -> set[str]:
            kept, costs, in_use = set[str](), self.cost_of_emptying(view), nodes_in_use(view.cluster)
            # The smallest first, since a node that is kept for it also counts for the pools that contain it.
            for pool in sorted(self.minimums(view), key=lambda each: len(each.nodes)):
                members, stuck = set(pool.nodes), self.survey.stuck
                anyway = ((members - costs.values.keys()) & in_use) | (members & (stuck | kept))
                others = members - anyway
                last = (name for _, name in reversed(costs.ordered()) if name in others)
                empty = sorted(others - costs.values.keys())
                kept.update(anyway, islice(chain(last, empty), max(0, pool.size - len(anyway))))
            return kept

        return view.cached((self, "kept", self.survey), choose)

    def target_refusal(self, view: View, layout: Layout, pod: Pod, node: Node) -> str | None:
        """What every packing strategy's `reject_target` says."""
        if node.held_by is not None:
            return HELD
        if not self.leaves_headroom(view, layout, pod, node):
            return "would have less free room than packingHeadroom"
        return None

    def leaves_headroom(self, view: View, layout: Layout, pod: Pod, node: Node) -> bool:
        """Whether `packingHeadroom` of the node's cpu and memory is still free with the replacement on it."""
        if not (percent := view.policy.settings.packing_headroom):
            return True
        used = layout.usage(node.name).requests
        return all(
            100 * (used.get(name, 0) + amount) <= (100 - percent) * node.allocatable.get(name, 0)
            for name, amount in zip(("cpu", "memory"), room_for(replacement_demand(view.cluster, pod)), strict=True)
        )
