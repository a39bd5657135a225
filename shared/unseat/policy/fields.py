"""The vocabulary in which the policy's format is declared."""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Annotated, Any

from msgspec import Struct

from unseat.base.selectors import Requirement, Selector, check_label, parse_selector
from unseat.base.units import format_duration, parse_duration

Wording = str | Callable[[], str]  # a hint that takes a search is worked out only if it is shown
Remarks = Iterator[tuple[str, Wording]]


class Section(Struct, rename="camel", omit_defaults=True):
    """One mapping in the file. Its remarks are pairs of a key within it and a sentence."""

    def errors(self) -> Remarks:
        yield from ()

    def warnings(self) -> Remarks:
        yield from ()


@dataclass(frozen=True)
class Between:
    low: float
    high: float


@dataclass(frozen=True)
class Parsed:
    """A scalar whose text is handed to a function that may raise ValueError. `text` does the reverse."""

    parse: Callable[[str], object]
    example: str
    text: Callable[[Any], str] = str


def _length_of_time(text: str) -> float:
    seconds = parse_duration(text)
    if seconds < 0:
        raise ValueError(f"{text} is negative")
    return seconds


def _duration_text(seconds: float) -> str:
    """`format_duration` would round a fraction of a second."""
    return f"{seconds:.9f}".rstrip("0") + "s" if seconds % 1 else format_duration(seconds)


Count = Annotated[int, Between(0, 2**63 - 1)]
Positive = Annotated[int, Between(1, 2**31 - 1)]
Int32 = Annotated[int, Between(-(2**31), 2**31 - 1)]
Percent = Annotated[float, Between(0, 100)]
Money = Annotated[float, Between(0, 10**9)]
Duration = Annotated[float, Parsed(_length_of_time, "a duration such as 10m", _duration_text)]
SelectorString = Annotated[Selector, Parsed(parse_selector, "a selector string such as 'pool=web,!spot'")]


def _label_errors(where: str, key: str, *values: str) -> Remarks:
    try:
        check_label(key, *values)
    except ValueError as error:
        yield where, str(error)


class Expression(Section):
    key: str = ""
    operator: str = ""
    values: list[str] = []

    def errors(self) -> Remarks:
        yield from _label_errors("", self.key, *self.values)
        if self.operator not in ("In", "NotIn", "Exists", "DoesNotExist"):
            yield "operator", f"{self.operator!r} is not one of In, NotIn, Exists, DoesNotExist"
        elif bool(self.values) != (self.operator in ("In", "NotIn")):
            yield "values", f"{self.operator} takes {'no values' if self.values else 'at least one value'}"


class LabelSelector(Section):
    match_labels: dict[str, str] = {}
    match_expressions: list[Expression] = []

    def errors(self) -> Remarks:
        for key, value in self.match_labels.items():
            yield from _label_errors("matchLabels", key, value)

    def selector(self) -> Selector:
        rest = (Requirement(each.key, each.operator, tuple(each.values)) for each in self.match_expressions)
        return Selector.of(self.match_labels, *rest)


class Names(Section):
    include: list[str] = []
    exclude: list[str] = []

    def errors(self) -> Remarks:
        if self.include and self.exclude:
            yield "", "include and exclude cannot both be set; keep one"

    def warnings(self) -> Remarks:
        for key, names in (("include", self.include), ("exclude", self.exclude)):
            for index, name in enumerate(names):
                if not re.fullmatch(r"[-A-Za-z0-9]+", name):
                    yield f"{key}[{index}]", f"{name!r} matches nothing; list exact names, one to an entry"

    def allows(self, *names: str) -> bool:
        if not (self.include or self.exclude):
            return True
        included = not self.include or any(name in self.include for name in names)
        return included and not any(name in self.exclude for name in names)
