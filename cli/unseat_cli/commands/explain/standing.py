"""Says where a node stands with each strategy that empties nodes or has thresholds."""

from collections.abc import Iterable, Iterator
from typing import Any

from unseat.policy.rules import Rule
from unseat.protocol.messages import Decision
from unseat.protocol.reasons import Reason
from unseat.rules.disruption import removal_refusal
from unseat_cli.commands.explain.model import Model
from unseat_cli.output.terminal import count
from unseat_planner.strategies import strategies_for
from unseat_planner.strategies.consolidate import Consolidate
from unseat_planner.strategies.meter import Percents
from unseat_planner.strategies.utilization import UtilizationStrategy
from unseat_planner.view.effort import ONE_OFF
from unseat_planner.view.view import View

_ABOUT_THE_NODE = (Reason.POOL_MINIMUM, Reason.RESERVE, Reason.SMALL_SAVING, Reason.MOVE_COOLDOWN)  # not about a pod


class Standing:
    """What one strategy's verdicts say about a node."""

    def __init__(self, model: Model, rule: Rule) -> None:
        self._model, self.rule = model, rule
        self._view = View(model.policy, model.cluster, {}, {}, model.now, effort=ONE_OFF)
        ours = (rule.profile, rule.strategy)
        self._decisions = [each for each in model.verdicts.by_uid.values() if (each.profile, each.strategy) == ours]

    def wants_empty(self, node: str) -> bool:
        return bool(self._decisions_on(node))

    def sentence(self, node: str) -> str:
        raise NotImplementedError

    def _decisions_on(self, node: str) -> list[Decision]:
        return [each for each in self._decisions if each.node == node]

    def _why_unjudged(self, name: str) -> str:
        node = self._model.cluster.nodes[name]
        if not self.rule.nodes.matches(node.labels):
            return "is outside the policy's nodeSelector"
        return "" if node.ready else "is not ready"

    def _whether_emptied(self, node: str) -> str:
        """For a node with pods that the strategy objects to."""
        name, moving = self.rule.strategy, self._model.verdicts.moving
        if not (blocking := [each for each in self._decisions_on(node) if each.uid not in moving]):
            return f"So {name} would empty it."
        first = min(blocking, key=lambda each: each.reason == Reason.WHOLE_PLAN)
        if first.reason in _ABOUT_THE_NODE:
            return f"But {name} leaves it: {first.obstacle or first.detail}."
        return f"But {name} moves all of a node's pods or none, and {first.pod} cannot go."

    def _taking(self, node: str) -> str:
        arriving = sum(each.target == node for each in self._decisions)
        return f"to take {count(arriving, 'pod')} from the nodes that it empties" if arriving else ""


class Prices(Standing):
    """With ConsolidateNodes, which has no thresholds."""

    def __init__(self, model: Model, strategy: Consolidate) -> None:
        super().__init__(model, strategy.rule)
        self._strategy = strategy

    def sentence(self, node: str) -> str:
        name, found = self.rule.strategy, self._model.cluster.nodes[node]
        if why := self._why_unjudged(node):
            return f"{name} does not judge node {node}, which {why}."
        if refusal := removal_refusal(found):
            return f"{name} does not empty it: {refusal.detail}."
        if not self._strategy.worth(self._view, found):
            return f"{name} does not empty it: node {node} costs nothing, so its removal would save nothing."
        if self.wants_empty(node):
            return f"The cluster could do without node {node}. {self._whether_emptied(node)}"
        if taking := self._taking(node):
            return f"{name} keeps node {node}, {taking}."
        if self._strategy.ranking(self._view).needs_every_node(self._strategy.kept_nodes(self._view)):
            return (
                f"{name} keeps node {node}: the cluster needs every node in use, since without any one of them "
                "the others would lack the cpu, memory or pod slots that the pods request."
            )
        return (
            f"{name} has no plan to empty node {node} now. It keeps the nodes that must stay, and then the cheapest "
            "that hold all pods. It takes the others a few at a time; unseat simulate shows which go in the end."
        )


class Thresholds(Standing):
    """With LowNodeUtilization or HighNodeUtilization, by the nodes' usage as the planner measures it."""

    def __init__(self, model: Model, strategy: UtilizationStrategy[Any]) -> None:
        super().__init__(model, strategy.rule)
        self._strategy = strategy
        self._usage = strategy.usage(self._view)

    def wants_empty(self, node: str) -> bool:
        return self.rule.empties_nodes and node in self._usage.under

    def sentence(self, node: str) -> str:
        if node not in self._usage.used:
            why = self._why_unjudged(node) or "has no sample of its usage"
            return f"{self.rule.strategy} does not judge node {node}, which {why}."
        percents = self._strategy.meter.percents(self._model.cluster.nodes[node], self._usage.used[node])
        return self._of_high(node, percents) if self.rule.empties_nodes else self._of_low(node, percents)

    def _of_high(self, node: str, percents: Percents) -> str:
        name, usage = self.rule.strategy, self._usage
        figures = self._figures(node, percents, usage.low)
        if node not in usage.under:
            return f"Node {node} is too full for {name} to empty: {figures}."
        head = f"Node {node} is underused: {figures}"
        if self._decisions_on(node):
            return f"{head}. {self._whether_emptied(node)}"
        if len(usage.under) <= (least := self._strategy.args.number_of_nodes):
            return f"{head}. But {name} acts only once more than {count(least, 'node')} are (numberOfNodes)."
        if taking := self._taking(node):
            return f"{head}. But {name} keeps it, {taking}."
        return f"{head}. But {name} has no plan to empty it now."

    def _of_low(self, node: str, percents: Percents) -> str:
        name, usage, here = self.rule.strategy, self._usage, self._decisions_on(node)
        figures = self._figures(node, percents, usage.high)
        if node not in usage.over:
            return f"Node {node} is not full enough for {name} to move pods from: {figures}."
        head = f"Node {node} is too full for {name}: {figures}"
        if moving := [each for each in here if each.uid in self._model.verdicts.moving]:
            return f"{head}. For that, {count(len(moving), 'pod')} would move."
        if here:
            return f"{head}. But none of its pods can move; the verdict on {here[0].pod} says why."
        takers = sum(not self._model.cluster.nodes[each].cordoned for each in usage.under)
        if takers > (least := max(0, self._strategy.args.number_of_nodes)):
            return f"{head}. But there is no plan for it now."
        bounds = _listed(
            f"{bound:.3g}% of {each}" for each, bound in zip(self._strategy.meter.resources, usage.low, strict=True)
        )
        few = f"no more than {count(least, 'node')} (numberOfNodes) are" if least else "no node is"
        return f"{head}. But {few} empty enough to take pods, which means at most {bounds}."

    def _figures(self, node: str, percents: Percents, bounds: Percents) -> str:
        return self._strategy.describe(self._view, node, percents, bounds, range(len(percents)))


def standings(model: Model) -> Iterator[Standing]:
    for strategy in strategies_for(model.policy):
        if isinstance(strategy, UtilizationStrategy):
            yield Thresholds(model, strategy)
        elif isinstance(strategy, Consolidate):
            yield Prices(model, strategy)


def _listed(parts: Iterable[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last
