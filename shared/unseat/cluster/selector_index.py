"""Finds the selectors that match a pod, without testing every selector of its namespace."""

from collections.abc import Hashable, Iterator, Mapping
from typing import Generic, TypeVar

from unseat.base.selectors import Selector
from unseat.model import Object

K = TypeVar("K", bound=Hashable)
V = TypeVar("V", bound=Object)
_Label = tuple[str, str | None]  # a key and a value. None stands for any value
_NO_LABEL: _Label = ("", None)


class SelectorSet:
    """Each selector is filed under one label that it requires, and is tested only against pods that have that."""

    def __init__(self) -> None:
        self._filed: dict[_Label, set[Selector]] = {}
        self._labels_of: dict[Selector, list[_Label]] = {}

    def add(self, selector: Selector) -> None:
        """Of the selector's requirements it takes the one under which the fewest others are filed."""
        options: list[list[_Label]] = [
            [(each.key, value) for value in set(each.values)] for each in selector.requirements if each.operator == "In"
        ]
        options += ([(each.key, None)] for each in selector.requirements if each.operator == "Exists")
        labels = self._labels_of[selector] = min(options, key=self._crowding, default=[_NO_LABEL])
        for label in labels:
            self._filed.setdefault(label, set()).add(selector)

    def _crowding(self, labels: list[_Label]) -> int:
        return sum(len(self._filed.get(label, ())) for label in labels)

    def remove(self, selector: Selector) -> None:
        for label in self._labels_of.pop(selector):
            self._filed[label].remove(selector)
            if not self._filed[label]:
                del self._filed[label]

    def matching(self, labels: Mapping[str, str]) -> set[Selector]:
        filed = self._filed
        candidates = [*filed.get(_NO_LABEL, ())]
        for label in labels.items():
            candidates += filed.get(label, ())
            candidates += filed.get((label[0], None), ())
        return {each for each in candidates if each.matches(labels)}


class SelectingIndex(Generic[K, V]):
    """Objects in groups, each of which has a key and selects pods in a namespace. The groups come in no fixed order."""

    def __init__(self) -> None:
        self._groups: dict[str, dict[Selector, dict[K, dict[str, V]]]] = {}  # by namespace; the objects by UID
        self._selectors: dict[str, SelectorSet] = {}

    def __bool__(self) -> bool:
        return bool(self._groups)

    def file(self, namespace: str, selector: Selector | None, key: K, item: V, present: bool) -> None:
        """Adds or removes an object. A selector of None matches nothing, so that object is not kept."""
        if selector is None:
            return
        if group := self.with_selector(namespace, selector).get(key):
            if present:
                group[item.uid] = item
            elif group.pop(item.uid, None) and not group:
                self._drop(namespace, selector, key)
        elif present:
            if namespace not in self._groups:
                self._groups[namespace], self._selectors[namespace] = {}, SelectorSet()
            if selector not in self._groups[namespace]:
                self._selectors[namespace].add(selector)
            self._groups[namespace].setdefault(selector, {})[key] = {item.uid: item}

    def _drop(self, namespace: str, selector: Selector, key: K) -> None:
        by_selector = self._groups[namespace]
        del by_selector[selector][key]
        if not by_selector[selector]:
            del by_selector[selector]
            self._selectors[namespace].remove(selector)
        if not by_selector:
            del self._groups[namespace], self._selectors[namespace]

    def with_selector(self, namespace: str, selector: Selector | None) -> dict[K, dict[str, V]]:
        by_selector = self._groups.get(namespace)
        return (by_selector and selector and by_selector.get(selector)) or {}

    def selecting(self, namespace: str, labels: Mapping[str, str]) -> list[tuple[K, dict[str, V]]]:
        """The groups that select a pod with these labels."""
        if not (by_selector := self._groups.get(namespace)):
            return []
        return [group for each in self._selectors[namespace].matching(labels) for group in by_selector[each].items()]

    def all_keys(self) -> Iterator[K]:
        return (key for by_selector in self._groups.values() for groups in by_selector.values() for key in groups)
