"""The interface of a strategy, which finds violations and measures them. Solvers choose the pods to evict."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import Any, ClassVar, Generic, TypeVar, cast

from msgspec import Struct

from unseat.cluster.state import Cluster
from unseat.model import Node, Pod
from unseat.policy.plugins import Args
from unseat.policy.rules import Rule
from unseat.protocol.messages import Cause, Move
from unseat.protocol.reasons import Rank, Reason, rank_of
from unseat.scheduling.forecast import Arrival, Forecast
from unseat.scheduling.layout import Layout
from unseat_planner.view.view import View

A = TypeVar("A", bound=Args)
Columns = list[Iterable[Hashable]]  # each has one value for each node


class SolverKind(Enum):
    """How the pods to evict are chosen. Each has a module in `solvers`."""

    PER_POD = auto()  # every pod in violation goes
    GREEDY = auto()  # those go that lower the excess most
    RELIEVE = auto()  # pods leave overloaded nodes
    PACK = auto()  # whole nodes are emptied
    MAKE_ROOM = auto()  # pods make way for one that has no node


class Precondition(Enum):
    """What must be true of the replacement before the pod may go."""

    NONE = auto()  # beyond nodeFit, if that is set
    FITS_ELSEWHERE = auto()  # another node takes it
    LIKELY_FIXED = auto()  # it will probably not have the same violation
    LOWERS_EXCESS = auto()  # almost surely it lowers this excess, and raises none of the same or a higher rank


class Violation(Struct, frozen=True):
    """A pod that is at odds with a strategy, and why."""

    pod: Pod
    reason: Reason
    detail: str
    precondition: Precondition = Precondition.NONE
    cordon: bool = False
    order: float = 0  # among one strategy's violations, the lowest is evicted first
    settles_at: float | None = None  # by default, once the violation has lasted for `settle`
    soft_spread: bool = False  # the violated constraint is ScheduleAnyway
    pending_uid: str = ""  # the Pending pod that needs its room

    @property
    def rank(self) -> Rank:
        return rank_of(self.reason, self.soft_spread)


def owner_scope(pod: Pod) -> str:
    """The UID of the pod's owner. A DaemonSet's pod is a scope by itself, since those are many and independent."""
    return pod.uid if pod.owner_kind == "DaemonSet" else pod.owner_uid


def pods_in_scope(cluster: Cluster, scope: Hashable) -> list[Pod]:
    """The pods whose `owner_scope` this is."""
    uid = cast(str, scope)
    if pods := list(cluster.owned_by[uid]):
        return pods if owner_scope(pods[0]) == uid else []
    own = cluster.pods.get(uid)
    return [own] if own and own.owner_kind == "DaemonSet" else []


class Strategy(Generic[A]):
    """One plugin of one profile. A scope's *excess* is how far it is from satisfying the strategy.

    The defaults suit housekeeping that judges each pod by itself, which only has to implement `violation`.
    """

    # The plugin's arguments in the policy, whose class has the plugin's name.
    arguments: ClassVar[type[Args]]
    solver: ClassVar[SolverKind] = SolverKind.PER_POD
    # What `excess` counts, as the end of "3 pods ...".
    excess_label: ClassVar[str]
    # It judges how many pods are in each place, so only a change in where they are can cause a violation.
    counts_pods: ClassVar[bool] = False
    # Moves are made for a predicted gain, so the evictor lets each land before the next.
    predictive: ClassVar[bool] = False
    # It reads more of a pod's node than its labels, such as its taints.
    reads_node_state: ClassVar[bool] = False
    # It searches the nodes for a move. That is costly, and depends on what it moved lately.
    searches_nodes: ClassVar[bool] = False
    # It empties nodes, so moving a node's pods helps only if all of them go.
    empties_nodes: ClassVar[bool] = False
    # It has many scopes that choose targets. With steering, only a few of them do so at a time.
    takes_turns: ClassVar[bool] = False
    # The `max_gain` of each pod that violates it, if that is always the same. A scope may have hundreds.
    gain_of_violator: ClassVar[int | None] = None
    # With `scaleInHints`, the nodes that it would empty next. None if it has no such list, or none yet.
    next_nodes: tuple[str, ...] | None = None

    def __init__(self, rule: Rule, all_strategies: Sequence["Strategy[Any]"]) -> None:
        self.rule = rule
        self.all_strategies = all_strategies  # all of the policy's, this one among them
        self.args = cast(A, rule.args)
        self.memory: object = None  # what its solver keeps between evaluations; it is replaced, never changed

    def cause(self, scope: Hashable) -> Cause:
        return Cause(self.rule.profile, self.rule.strategy, str(scope))

    def inherit(self, earlier: "Strategy[Any]") -> None:
        """Takes over what its solver has kept for the same strategy of an earlier engine."""
        self.memory = earlier.memory

    def prepare(self, view: View) -> None:
        """Builds the indexes that it needs of the whole cluster, so that no evaluation has to."""

    def scopes(self, cluster: Cluster, pod: Pod) -> Iterable[Hashable]:
        """The scopes in which the pod is counted or judged."""
        return (owner_scope(pod),)

    def may_violate(self, cluster: Cluster, pod: Pod) -> bool:
        """A quick test of whether the pod could be in violation. A scope without such a pod is not evaluated."""
        return True

    def all_scopes(self, cluster: Cluster) -> set[Hashable]:
        """Every scope that may have a violation."""
        return {owner_scope(pod) for pod in cluster.pods.values() if self.may_violate(cluster, pod)}

    def conflicting_scopes(self, layout: Layout, pod: Pod) -> Iterable[Hashable]:
        """The scopes, of any owner, in which the pod causes a violation by being where it is."""
        return ()

    def violations(self, view: View, layout: Layout, scope: Hashable) -> Iterator[Violation]:
        """The pods whose leaving could lower the scope's excess, protected ones included."""
        for pod in pods_in_scope(view.cluster, scope):
            if pod.terminating or pod.uid in layout.leaving or not self.may_violate(view.cluster, pod):
                continue
            node = view.cluster.nodes.get(pod.node)
            if node and self.applies(pod, node) and (violation := self.violation(view, pod, node)):
                yield violation

    def all_violations(self, view: View) -> Iterator[Violation]:
        for scope in self.all_scopes(view.cluster):
            yield from self.violations(view, view.layout, scope)

    def excess(self, view: View) -> dict[str, float]:
        """The whole cluster's excess, by a unit for people. A simulation reports it."""
        return {"pods": sum(1 for _ in self.all_violations(view))}

    def applies(self, pod: Pod, node: Node) -> bool:
        """Whether the policy's selectors and namespaces include the pod and its node."""
        return self.rule.covers(pod) and self.rule.nodes.matches(node.labels)

    def violation(self, view: View, pod: Pod, node: Node) -> Violation | None:
        """What is wrong with this one pod, if anything."""
        raise NotImplementedError

    def max_gain(self, view: View, layout: Layout, pod: Pod) -> int:
        """The most that moving the pod could lower this strategy's excess."""
        return 0

    def excess_change(
        self, view: View, layout: Layout, pod: Pod, forecast: Arrival, node: Node, scope: Hashable = None
    ) -> dict[Rank, int]:
        """The change in each rank's excess if the replacement lands on the node: within `scope`, or else anywhere.

        Housekeeping strategies have none, so they neither hold back nor favour another strategy's move.
        """
        return {}

    def landing_keys(self, view: View, layout: Layout, pod: Pod, forecast: Arrival, names: list[str]) -> Columns:
        """What `excess_change` and `reject_target` read of each node. Of nodes that agree, only one is judged.

        By default, all nodes differ for a predictive strategy.
        """
        return [names] if self.predictive else []

    def likely_targets(self, view: View, layout: Layout, pod: Pod, names: Iterator[str]) -> Iterator[str]:
        """Leaves out nodes that `reject_target` would refuse, where that is much quicker to tell for many."""
        return names

    def poor_targets(self, view: View, layout: Layout, pod: Pod) -> set[str]:
        """Nodes to which the pod is steered only if no other will do."""
        return set()

    def reject_target(self, view: View, layout: Layout, pod: Pod, node: Node) -> str | None:
        """Why the strategy's own moves may not land on the node, as the end of "3 nodes ...". None if they may."""
        return None

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        """Whether the replacement was bound where it does any good. If not, the move is futile."""
        return True

    def may_leave_pending(self, view: View, pod: Pod, forecast: Forecast) -> bool:
        """Whether the pod may be evicted although no node would take its replacement."""
        return False
