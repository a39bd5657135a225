"""Keeps answers about single pods from one reconcile to the next, since a move changes few of them."""

from collections.abc import Hashable
from typing import Any

from msgspec import Struct

from unseat.model import Pod

_MOST_ANSWERS = 50_000  # about 35 MB. A search of all nodes asks about every pod once, and gains nothing by more


class Answer(Struct, frozen=True, gc=False):
    """It holds for this version of the pod, between two times, until one of its dependencies changes."""

    value: Any
    pod: Pod
    since: float
    deadline: float
    dependencies: tuple[Hashable, ...]


class KeptAnswers(dict[Hashable, Answer]):
    """By question. The Invalidator drops an answer for the same changes for which it would evaluate a scope again."""

    def __init__(self) -> None:
        self.readers: dict[Hashable, set[Hashable]] = {}

    def keep(self, question: Hashable, answer: Answer) -> None:
        if len(self) >= _MOST_ANSWERS:
            self.clear()
        if question in self:
            self._drop(question)
        self[question] = answer
        for dependency in answer.dependencies:
            self.readers.setdefault(dependency, set()).add(question)

    def invalidate(self, dependency: Hashable) -> None:
        if dependency in self.readers:
            for question in list(self.readers[dependency]):
                self._drop(question)

    def _drop(self, question: Hashable) -> None:
        for dependency in self.pop(question).dependencies:
            (readers := self.readers[dependency]).remove(question)
            if not readers:
                del self.readers[dependency]

    def clear(self) -> None:
        super().clear()
        self.readers.clear()
