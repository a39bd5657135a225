"""Says where a node stands against the thresholds of LowNodeUtilization and HighNodeUtilization."""

from collections.abc import Iterable, Iterator
from typing import Any

from unseat.policy.rules import Rule
from unseat.protocol.messages import Decision
from unseat_cli.commands.explain.model import Model
from unseat_cli.output.terminal import count
from unseat_planner.strategies import strategies_for
from unseat_planner.strategies.meter import Percents
from unseat_planner.strategies.utilization import UtilizationStrategy
from unseat_planner.view.effort import ONE_OFF
from unseat_planner.view.view import View


class Thresholds:
    """The nodes' usage under one such strategy, as the planner measures it."""

    def __init__(self, model: Model, strategy: UtilizationStrategy[Any]) -> None:
        self._model, self._strategy = model, strategy
        self._view = View(model.policy, model.cluster, {}, {}, model.now, effort=ONE_OFF)
        self._usage = strategy.usage(self._view)
        self.rule: Rule = strategy.rule
        self.empties_nodes = strategy.empties_nodes
        ours = (self.rule.profile, self.rule.strategy)
        self._decisions = [each for each in model.verdicts.by_uid.values() if (each.profile, each.strategy) == ours]

    def wants_empty(self, node: str) -> bool:
        return self.empties_nodes and node in self._usage.under

    def sentence(self, node: str) -> str:
        name = self.rule.strategy
        if node not in self._usage.used:
            return f"{name} does not judge node {node}, which {self._why_unmeasured(node)}."
        percents = self._strategy.meter.percents(self._model.cluster.nodes[node], self._usage.used[node])
        here = [each for each in self._decisions if each.node == node]
        return self._of_high(node, percents, here) if self.empties_nodes else self._of_low(node, percents, here)

    def _why_unmeasured(self, name: str) -> str:
        node = self._model.cluster.nodes[name]
        if not self.rule.nodes.matches(node.labels):
            return "is outside the policy's nodeSelector"
        return "has no sample of its usage" if node.ready else "is not ready"

    def _of_high(self, node: str, percents: Percents, here: list[Decision]) -> str:
        name, usage, moving = self.rule.strategy, self._usage, self._model.verdicts.moving
        figures = self._figures(node, percents, usage.low)
        if node not in usage.under:
            return f"Node {node} is too full for {name} to empty: {figures}."
        head = f"Node {node} is underused: {figures}"
        if blocking := [each for each in here if each.uid not in moving]:
            first = min(blocking, key=lambda each: each.reason == "whole-plan")
            return f"{head}. But {name} moves all of a node's pods or none, and {first.pod} cannot go."
        if here:
            return f"{head}. So {name} would empty it."
        if len(usage.under) <= (least := self._strategy.args.number_of_nodes):
            return f"{head}. But {name} acts only once more than {count(least, 'node')} are (numberOfNodes)."
        if arriving := sum(each.target == node for each in self._decisions):
            return f"{head}. But {name} keeps it, to take {count(arriving, 'pod')} from the nodes that it empties."
        return f"{head}. But {name} has no plan to empty it now."

    def _of_low(self, node: str, percents: Percents, here: list[Decision]) -> str:
        name, usage = self.rule.strategy, self._usage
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


def thresholds_of(model: Model) -> Iterator[Thresholds]:
    return (Thresholds(model, each) for each in strategies_for(model.policy) if isinstance(each, UtilizationStrategy))


def _listed(parts: Iterable[str]) -> str:
    *others, last = parts
    return f"{', '.join(others)} and {last}" if others else last
