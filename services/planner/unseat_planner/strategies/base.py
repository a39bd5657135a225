"""What a strategy is: it measures excess and names candidates. Choosing among them happens elsewhere."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, ClassVar, Generic, TypeVar, cast

from unseat.cluster.state import Cluster
from unseat.messages import Cause, Move
from unseat.model import Node, Pod
from unseat.policy.plugins import Args
from unseat.policy.rules import Rule
from unseat.reasons import Reason
from unseat.scheduling.forecast import Forecast
from unseat.scheduling.layout import Layout
from unseat_planner.view.view import View

A = TypeVar("A", bound=Args)


class Precondition(Enum):
    """What must be true of the replacement before the pod may go."""

    NONE = auto()  # beyond nodeFit, if that is set
    FITS_ELSEWHERE = auto()  # another node takes it
    LIKELY_FIXED = auto()  # it will probably not meet the same objection again
    LOWERS_EXCESS = auto()  # almost surely it lowers this excess, and raises no other


@dataclass(frozen=True, slots=True)
class Violation:
    pod: Pod
    reason: Reason
    detail: str
    precondition: Precondition = Precondition.NONE
    cordon: bool = False
    order: float = 0
    settles_at: float | None = None  # by default, once the pod has been objected to for `settle`


def owner_scope(pod: Pod) -> str:
    """An owner's pods are judged together. A DaemonSet's have nothing to do with each other, and are many."""
    return pod.uid if pod.owner_kind == "DaemonSet" else pod.owner_uid


def pods_in_scope(cluster: Cluster, scope: Hashable) -> list[Pod]:
    uid = cast(str, scope)
    if pods := list(cluster.owned_by[uid]):
        return pods if owner_scope(pods[0]) == uid else []
    own = cluster.pods.get(uid)
    return [own] if own and own.owner_kind == "DaemonSet" else []


class Strategy(Generic[A]):
    # Any one of several pods would do, so victims are chosen one by one and the rest are left in peace. Such a
    # strategy counts pods, so only a change in where they are can give it something to object to.
    counts_pods: ClassVar[bool] = False
    # Moves are made for a predicted gain, so the evictor lets each land before the next.
    predictive: ClassVar[bool] = False
    # More than the labels of a pod's node can make it object.
    reads_node_state: ClassVar[bool] = False
    # It searches the nodes for a move. That is costly, and depends on what it moved lately.
    searches_nodes: ClassVar[bool] = False

    def __init__(self, rule: Rule, all_strategies: Sequence["Strategy[Any]"]) -> None:
        self.rule = rule
        self.all_strategies = all_strategies  # all of the policy's, this one among them
        self.args = cast(A, rule.args)

    def cause(self, scope: Hashable) -> Cause:
        return Cause(self.rule.profile, self.rule.strategy, str(scope))

    def scopes(self, cluster: Cluster, pod: Pod) -> Iterable[Hashable]:
        """The scopes in which the pod is counted or judged."""
        return (owner_scope(pod),)

    def may_violate(self, cluster: Cluster, pod: Pod) -> bool:
        """A quick test of whether the pod could be objected to. A scope with no suspect is not evaluated."""
        return True

    def all_scopes(self, cluster: Cluster) -> set[Hashable]:
        """Those that may have an objection."""
        return {owner_scope(pod) for pod in cluster.pods.values() if self.may_violate(cluster, pod)}

    def conflicting_scopes(self, layout: Layout, pod: Pod) -> Iterable[Hashable]:
        """The scopes that the pod upsets where it is now, whoever's they are."""
        return ()

    def violations(self, view: View, layout: Layout, scope: Hashable) -> Iterator[Violation]:
        """The pods whose leaving could lower the scope's excess, protected ones included."""
        for pod in pods_in_scope(view.cluster, scope):
            node = view.cluster.nodes.get(pod.node)
            present = not pod.terminating and pod.uid not in layout.leaving
            if node and present and self.applies(pod, node) and (violation := self.violation(view, pod, node)):
                yield violation

    def applies(self, pod: Pod, node: Node) -> bool:
        return self.rule.covers(pod) and self.rule.nodes.matches(node.labels)

    def violation(self, view: View, pod: Pod, node: Node) -> Violation | None:
        raise NotImplementedError

    def max_gain(self, view: View, layout: Layout, pod: Pod) -> int:
        """The most that moving the pod could lower this strategy's excess."""
        node = view.cluster.nodes[pod.node]
        return int(self.applies(pod, node) and self.violation(view, pod, node) is not None)

    def excess_change(
        self, view: View, layout: Layout, pod: Pod, forecast: Forecast, node: Node, scope: Hashable = None
    ) -> int:
        """The change in excess if the pod's replacement lands on the node: within `scope`, or else anywhere."""
        return -self.max_gain(view, layout, pod)

    def reject_target(self, view: View, layout: Layout, pod: Pod, node: Node) -> str | None:
        """Why the strategy's own moves may not land on the node, as the rest of a sentence about several nodes."""
        return None

    def move_helped(self, view: View, move: Move, replacement: Pod) -> bool:
        """Whether a replacement that has been bound did any good."""
        return True

    def may_leave_pending(self, view: View, pod: Pod, forecast: Forecast) -> bool:
        return False
