"""A day's load as steps, and what each step takes and costs."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from unseat.model import AnyObject, Node
from unseat.policy.rules import Policy
from unseat.rules.cordons import occupies_node
from unseat.rules.prices import price_of
from unseat_sim.kubernetes.model import Kubernetes
from unseat_sim.run.outcome import Day, Step
from unseat_sim.run.scaling import Scaling

_DAY_SECONDS = 86400


@dataclass(frozen=True)
class LoadStep:
    time: str  # of the day, such as 18:00
    at: float  # seconds from the start of the run
    scalings: Sequence[Scaling]


def end_of_day(steps: Sequence[LoadStep]) -> float:
    """The day begins with its first step, so that its cost does not depend on when the run starts."""
    first, last = steps[0].at, steps[-1].at
    return first + ((last - first) // _DAY_SECONDS + 1) * _DAY_SECONDS


class DayLog:
    """Follows the nodes that come and go, and sums up the time until each step."""

    def __init__(self, kubernetes: Kubernetes, policy: Policy, began: float) -> None:
        self._kubernetes, self._policy, self._began = kubernetes, policy, began
        self._prices = {name: self._price(node) for name, node in kubernetes.cluster.nodes.items()}
        self._steps: list[Step] = []
        self._since = self._billed_until = began
        self._cost, self._nodes_added = 0.0, 0  # since the last step
        kubernetes.listeners.append(self._observe)

    def _price(self, node: Node) -> float:
        return price_of(self._kubernetes.cluster, self._policy, node).per_hour

    def _observe(self, old: AnyObject | None, new: AnyObject | None) -> None:
        if isinstance(new, Node) and old is None:
            self._bill(self._kubernetes.now)
            self._prices[new.name] = self._price(new)
            self._nodes_added += 1
        elif isinstance(old, Node) and new is None:
            self._bill(self._kubernetes.now)
            del self._prices[old.name]

    def _bill(self, until: float) -> None:
        self._cost += math.fsum(self._prices.values()) * (until - self._billed_until) / 3600
        self._billed_until = until

    def close(self, step: LoadStep | None, until: float, evictions_so_far: int, at_rest: bool) -> None:
        """Ends the time under `step`, or that before the first step."""
        cluster = self._kubernetes.cluster
        self._bill(until)
        self._steps.append(
            Step(
                time=step.time if step else None,
                scale=[each.text.partition("@")[0] for each in step.scalings] if step else [],
                at=round(self._since - self._began, 3),
                seconds=round(until - self._since, 3),
                at_rest=at_rest,
                pods=sum(pod.active and occupies_node(pod) for pod in cluster.pods.values()),
                pending=sum(pod.unschedulable and occupies_node(pod) for pod in cluster.on_node[""]),
                nodes=len(cluster.nodes),
                nodes_added=self._nodes_added,
                evictions=evictions_so_far - sum(each.evictions for each in self._steps),
                cost_per_hour=round(math.fsum(self._prices.values()), 6),
                cost=round(self._cost, 6),
            )
        )
        self._since, self._cost, self._nodes_added = until, 0, 0

    def day(self) -> Day:
        before, *steps = self._steps
        return Day(
            seconds=sum(each.seconds for each in steps),
            evictions=sum(each.evictions for each in steps),
            cost=round(math.fsum(each.cost for each in steps), 6),
            before=before,
            steps=steps,
        )
