"""The counts that are asked of an owner's pods before and after every move."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from unseat.model import Pod, Template


class Census:
    """The active pods of one owner. The Cluster keeps it up to date, since an owner may have thousands."""

    __slots__ = ("active", "per_node", "ready", "templates")

    def __init__(self, pods: Iterable[Pod] = ()) -> None:
        active = [pod for pod in pods if pod.active]
        self.active = {pod.uid for pod in active}
        self.ready = {pod.uid for pod in active if pod.ready}
        self.per_node = Counter([pod.node for pod in active])  # unscheduled ones are under ""
        self.templates: Counter[Template] = Counter([pod.template for pod in active])

    def add(self, pod: Pod) -> None:
        if pod.active:
            self.active.add(pod.uid)
            if pod.ready:
                self.ready.add(pod.uid)
            self.per_node[pod.node] += 1
            self.templates[pod.template] += 1

    def remove(self, pod: Pod) -> None:
        if pod.active:
            self.active.remove(pod.uid)
            self.ready.discard(pod.uid)
            count_down(self.per_node, pod.node)
            count_down(self.templates, pod.template)


def count_down(counts: Counter[Any], key: object) -> None:
    """Takes one off, and leaves no count of zero behind."""
    if left := counts.pop(key) - 1:
        counts[key] = left
