"""Tells which of a forecast's nodes are alike to every strategy, so that only one of them has to be judged."""

from collections.abc import Hashable, Iterable, Sequence
from operator import attrgetter
from typing import Any

from unseat.model import Node, Pod
from unseat.scheduling.fit import preference
from unseat.scheduling.forecast import Arrival
from unseat.scheduling.layout import Layout
from unseat_planner.strategies.base import Columns, Strategy
from unseat_planner.view.view import View

_STATE = attrgetter("taints", "ready", "deleting", "cordoned")


def landing_keys(
    view: View, strategies: Sequence[Strategy[Any]], layout: Layout, pod: Pod, forecast: Arrival, nodes: list[Node]
) -> Iterable[Hashable]:
    """A key for each of these feasible nodes. Where two are equal, so are `excess_change` and `reject_target`."""
    names = [node.name for node in nodes]
    columns: Columns = [map(pod.node.__eq__, names), map(_STATE, nodes)]
    if terms := pod.template.preferences:
        columns.append(preference(terms, node) for node in nodes)
    for strategy in strategies:
        columns += strategy.landing_keys(view, layout, pod, forecast, names)
    return zip(*columns, strict=True)
