"""Label selectors, and their string form."""

import re
from collections.abc import Iterator, Mapping

from msgspec import Struct

_NAME = r"[A-Za-z0-9](?:[-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?"
_PREFIX = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?(?:\.[a-z0-9](?:[-a-z0-9]*[a-z0-9])?)*"
_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")
_WORD = r"[^\s!=<>(),]"
_CLAUSE = re.compile(
    rf"!\s*(?P<absent>{_WORD}+)"
    rf"|(?P<key>{_WORD}+)(?:\s*(?P<sign>==|=|!=|<|>)\s*(?P<value>{_WORD}*)|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?"
)
_OPERATORS = {"=": "In", "==": "In", "!=": "NotIn", "<": "Lt", ">": "Gt", "in": "In", "notin": "NotIn"}


class Value(Struct, frozen=True, cache_hash=True, omit_defaults=True, rename="camel"):
    """An immutable value that serves as a key."""


class Requirement(Value, frozen=True, order=True):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        value = labels.get(self.key)
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
            case "Gt" | "Lt" if value and len(self.values) == 1 and all(map(_INTEGER.fullmatch, (value, *self.values))):
                difference = int(value) - int(self.values[0])
                return difference > 0 if self.operator == "Gt" else difference < 0
        return False

    def __str__(self) -> str:
        if self.operator in ("Exists", "DoesNotExist"):
            return self.key if self.operator == "Exists" else f"!{self.key}"
        if len(self.values) == 1 and (sign := {"In": "=", "Gt": ">", "Lt": "<"}.get(self.operator)):
            return f"{self.key}{sign}{self.values[0]}"
        return f"{self.key} {self.operator.lower()} ({','.join(self.values)})"


class Selector(Value, frozen=True):
    """With no requirements it matches everything. A selector that matches nothing is None."""

    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def of(cls, labels: Mapping[str, str], *requirements: Requirement) -> "Selector":
        """In a canonical order, so that selectors which were merely written differently are equal."""
        pairs = {Requirement(key, "In", (value,)) for key, value in labels.items()}
        rest = {Requirement(each.key, each.operator, tuple(sorted(each.values))) for each in requirements}
        return cls(tuple(sorted(pairs | rest)))

    def matches(self, labels: Mapping[str, str]) -> bool:
        for requirement in self.requirements:  # noqa: SIM110 (a generator would double the cost of a hot path)
            if not requirement.matches(labels):
                return False
        return True

    def __str__(self) -> str:
        return ",".join(map(str, self.requirements))


EVERYTHING = Selector()


def check_label(key: str, *values: str) -> None:
    prefix, slash, name = key.rpartition("/")
    if not re.fullmatch(_NAME, name) or (slash and (len(prefix) > 253 or not re.fullmatch(_PREFIX, prefix))):
        raise ValueError(f"{key!r} is not a label key; write one like app or example.com/tier")
    for value in values:
        if value and not re.fullmatch(_NAME, value):
            raise ValueError(f"{value!r} is not a label value: at most 63 letters, digits, '-', '_' and '.'")


def parse_selector(text: str) -> Selector:
    """The form that `kubectl -l` takes."""
    if not text.strip():
        return EVERYTHING
    return Selector.of({}, *(_parse_clause(clause.strip()) for clause in _clauses(text)))


def _clauses(text: str) -> Iterator[str]:
    """Splits at the commas that are outside parentheses."""
    start, inside = 0, False
    for mark in re.finditer(r"[(),]", text):
        if mark[0] != ",":
            inside = mark[0] == "("
        elif not inside:
            yield text[start : mark.start()]
            start = mark.end()
    yield text[start:]


def _parse_clause(clause: str) -> Requirement:
    parts = _CLAUSE.fullmatch(clause)
    if not parts:
        raise ValueError(f"{clause!r} is not a selector; write one like pool=web or zone in (a,b),!spot")
    if parts["sign"]:
        requirement = Requirement(parts["key"], _OPERATORS[parts["sign"]], (parts["value"],))
    elif parts["set"]:
        values = tuple(value.strip() for value in parts["values"].split(","))
        requirement = Requirement(parts["key"], _OPERATORS[parts["set"]], values)
    else:
        requirement = Requirement(parts["key"] or parts["absent"], "Exists" if parts["key"] else "DoesNotExist")
    check_label(requirement.key, *requirement.values)
    if requirement.operator in ("Gt", "Lt") and not _INTEGER.fullmatch(requirement.values[0]):
        raise ValueError(f"{clause!r} must compare with a whole number")
    return requirement
