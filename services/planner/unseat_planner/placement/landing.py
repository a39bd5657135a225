"""The two ways in which a replacement gets to its node, as one interface. Solvers take it as a parameter."""

from collections import Counter
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from unseat.cluster.workloads import needs_a_node
from unseat.model import Node, Pod
from unseat.protocol.reasons import Reason, Refusal
from unseat.scheduling.layout import Layout
from unseat_planner.placement.gain import Goal
from unseat_planner.placement.targets import Targets, is_steerable
from unseat_planner.strategies.base import Precondition, Violation
from unseat_planner.view.forecasts import other_nodes, preemption_by, replacement_forecast

_SINGULAR = {"are": "is", "do": "does", "have": "has", "lack": "lacks", "suit": "suits"}


class Placement(Struct, frozen=True):
    """Where an evicted pod's replacement is expected to land."""

    layout: Layout  # after the move
    target: str | None = None
    room: tuple[str, ...] = ()  # a few nodes that would do
    gain: float = 0  # the excess it is expected to remove, over all strategies
    steer: bool = False  # `target` is chosen


class Landing:
    """Places the replacements of pods that move for one goal. `choice.landing_for` says which kind a pod gets."""

    needs_hold: ClassVar[bool]  # only a hold on its node keeps a replacement from coming back
    side_by_side: ClassVar[bool]  # a group may start while earlier groups' replacements have yet to land

    def __init__(self, goal: Goal) -> None:
        self.goal, self.view, self.strategy = goal, goal.view, goal.strategy

    def place(self, layout: Layout, violation: Violation) -> Placement | None:
        """The expected placement, or None if the eviction is not worth making."""
        raise NotImplementedError

    def matters(self, violation: Violation) -> bool:
        """Whether the verdict depends on where the replacement lands."""
        if violation.precondition is Precondition.LOWERS_EXCESS:
            return True
        wants_room = violation.precondition is not Precondition.NONE or self.strategy.rule.evictor.node_fit
        return wants_room and needs_a_node(violation.pod)

    def why_not(self, layout: Layout, violation: Violation) -> Refusal:
        """Why `place` found no placement, with nodes counted by reason as in a FailedScheduling event."""
        view, pod = self.view, violation.pod
        if not needs_a_node(pod):
            return Refusal(Reason.NO_GAIN, "it would not be replaced on another node")
        forecast = replacement_forecast(view, layout, pod)
        others = other_nodes(view, self.strategy.rule, pod, forecast)
        lacks_room = not others and self.matters(violation)  # that is reason enough, and says more
        if not lacks_room and (preemption := preemption_by(view, layout, pod)):
            return preemption
        if others and (sibling := self._unschedulable_sibling(pod)):
            return Refusal(Reason.NO_ROOM, f"the scheduler has found no node for its sibling {sibling.name}")
        refusals, helpful = Counter(forecast.refusals), list[Node]()
        better = 0
        for node_class in forecast.classes:
            if not others and node_class.accepting and node_class.node.name != pod.node:
                refusal: str | None = "are outside DefaultEvictor's nodeSelector"
            elif isinstance(gain := self.goal.gain(layout, violation, forecast, node_class.node), str):
                refusal = gain
            else:
                refusal = self._own_refusal(layout, pod, node_class.node)
            if refusal:
                refusals[refusal] += len(node_class.names)
            else:
                helpful.append(node_class.node)
                better += len(node_class.names)
        detail = _sentence(refusals, bool(others), better, len(view.cluster.nodes))
        hint = "steering would allow the move" if others and self._steering_would_help(layout, pod, helpful) else ""
        return Refusal(Reason.NO_GAIN if others else Reason.NO_ROOM, detail, hint=hint)

    def _own_refusal(self, layout: Layout, pod: Pod, node: Node) -> str | None:
        """Why this kind of landing rules out a node on which the move would help."""
        raise NotImplementedError

    def _targets(self, layout: Layout, pod: Pod) -> Targets:
        return layout.remember(("targets", pod.uid), lambda: Targets(self.view, layout, pod))

    def _steering_would_help(self, layout: Layout, pod: Pod, helpful: list[Node]) -> bool:
        settings = self.view.policy.settings
        if settings.steering or not (helpful and replace(settings, steering=True).steers(pod.namespace)):
            return False
        return is_steerable(self.view, pod) and not all(map(self._targets(layout, pod).refusal, helpful))

    def _unschedulable_sibling(self, pod: Pod) -> Pod | None:
        """A pod just like the replacement that the scheduler could not place. That outweighs our forecast."""
        cluster = self.view.cluster
        pods = min(cluster.on_node[""], cluster.owned_by[pod.owner_uid], key=len)
        siblings = (other for other in pods if other.owner_uid == pod.owner_uid and other.unschedulable)
        stuck = (other for other in siblings if (other.template, other.claims) == (pod.template, pod.claims))
        return min(stuck, key=lambda other: other.name, default=None)


def _sentence(refusals: Counter[str], has_room: bool, better: int, nodes: int) -> str:
    commonest_first = sorted(refusals.items(), key=lambda each: (-each[1], each[0]))
    counted = ", ".join(_count(times, what) for what, times in commonest_first)
    if better:
        head = f"only {better} of {nodes} nodes would be a better place for it, and the scheduler might pick another"
        return f"{head}; of the rest, {counted}" if counted else head
    head = "no node would be a better place for it" if has_room else "no other node would take its replacement"
    return f"{head}: {counted}" if counted else head


def _count(times: int, predicate: str) -> str:
    verb, _, rest = predicate.partition(" ")
    return f"{times} {_SINGULAR.get(verb, verb) if times == 1 else verb} {rest}"
