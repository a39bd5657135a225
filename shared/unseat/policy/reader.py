"""Turns YAML nodes into the declared sections, and says where and why a value does not fit.

It walks nodes rather than loaded values, to keep line numbers, repeated keys and the text that was typed.
"""

import math
import re
from dataclasses import dataclass, field
from functools import partial
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import yaml

from unseat.policy.document import Document, PluginConfig, closest
from unseat.policy.fields import Between, Parsed, Section, Wording
from unseat.policy.hints import expected_keys, intent, join, keys_of
from unseat.policy.plugins import PLUGINS
from unseat.policy.settings import Pool, Rates, Settings
from unseat.policy.windows import Window

_WRONG: Any = object()
_STRICT = (Pool, Rates)  # ignoring a key would give the wrong nodes a price, or read {pricePerHour: 0,384} as 0
_NAMES = {"str": "text", "bool": "true or false", "int": "a whole number", "float": "a number"}


@dataclass(frozen=True)
class Remark:
    line: int
    path: str
    says: Wording

    @property
    def text(self) -> str:
        return self.says if isinstance(self.says, str) else self.says()


@dataclass
class Reader:
    errors: list[Remark] = field(default_factory=list)
    warnings: list[Remark] = field(default_factory=list)
    _lines: dict[str, int] = field(default_factory=dict)
    _yaml: yaml.constructor.SafeConstructor = field(default_factory=yaml.constructor.SafeConstructor)

    def document(self, node: yaml.Node) -> Document | None:
        document = self._read(node, Document, "", strict=False)
        for remarks in (self.errors, self.warnings):
            remarks.sort(key=lambda remark: remark.line)
        return None if self.errors else document

    def settings(self, node: yaml.Node) -> Settings | None:
        """The `unseat:` block, outside any policy."""
        found = self._read(node, Settings, "unseat", strict=True)
        return None if self.errors else found

    def windows(self, node: yaml.Node) -> list[Window] | None:
        """A list of windows, or a single one, outside any policy."""
        is_one = isinstance(node, yaml.MappingNode)
        found = self._read(node, Window if is_one else list[Window], "", strict=True)
        return None if self.errors else [found] if is_one else found

    def entries(self, node: yaml.MappingNode) -> dict[str, yaml.Node]:
        """A mapping's values by key. Of repeated keys the last wins."""
        self._yaml.flatten_mapping(node)
        return {_key(key): value for key, value in node.value}

    def _remark(self, path: str, text: Wording) -> Remark:
        known = path
        while known not in self._lines:
            known = known[: max(known.rfind("."), known.rfind("["), 0)]
        return Remark(self._lines[known], path, text)

    def _fail(self, path: str, text: Wording) -> Any:
        self.errors.append(self._remark(path, text))
        return _WRONG

    def _read(self, node: yaml.Node, shape: Any, path: str, strict: bool) -> Any:
        self._lines.setdefault(path, node.start_mark.line + 1)
        origin, parts = get_origin(shape), get_args(shape)
        if origin in (Union, UnionType):
            mappings = [part for part in parts if get_origin(part) is dict and isinstance(node, yaml.MappingNode)]
            return self._read(node, (mappings or parts)[0], path, strict)
        if origin is Annotated:
            return self._constrained(node, parts[0], parts[1], path)
        if origin is Literal:
            word = self._scalar(node, str, path)
            if word is _WRONG or word in parts:
                return word
            return self._fail(path, partial(_not_allowed, word, parts))
        if origin is list:
            if not isinstance(node, yaml.SequenceNode):
                hint = f"write [{node.value}]" if isinstance(node, yaml.ScalarNode) else "start each entry with '- '"
                return self._fail(path, f"expected a list, found {_found(node)}; {hint}")
            items = [self._read(item, parts[0], f"{path}[{index}]", strict) for index, item in enumerate(node.value)]
            return _WRONG if any(item is _WRONG for item in items) else items
        if origin is dict or issubclass(shape, Section):
            return self._mapping(node, shape, path, strict)
        return self._scalar(node, shape, path)

    def _mapping(self, node: yaml.Node, shape: Any, path: str, strict: bool) -> Any:
        if not isinstance(node, yaml.MappingNode):
            return self._fail(path, f"expected keys with values, found {_found(node)}; {expected_keys(shape)}")
        seen = set()
        for key, _ in node.value:
            where = join(path, _key(key))
            self._lines[where] = key.start_mark.line + 1
            if where in seen:
                self.warnings.append(self._remark(where, "is given twice, and the last value is used"))
            seen.add(where)
        entries = self.entries(node)
        if get_origin(shape) is not dict:
            return self._section(entries, shape, path, strict or shape in _STRICT)
        # Null is not absence here: dropping a label with no value would widen its selector.
        values = {key: self._read(value, get_args(shape)[1], join(path, key), strict) for key, value in entries.items()}
        return _WRONG if any(value is _WRONG for value in values.values()) else values

    def _section(self, entries: dict[str, yaml.Node], shape: type[Section], path: str, strict: bool) -> Any:
        values = {}
        if shape is PluginConfig:
            args = entries.pop("args", None)
            if plugin := PLUGINS.get(str(entries["name"].value) if "name" in entries else ""):
                where = join(path, "args")
                given = args if args and _tag(args) != "null" else None
                values["args"] = (
                    self._read(given, plugin, where, True) if given else self._section({}, plugin, where, True)
                )
        known = keys_of(shape)
        for key, node in entries.items():
            where = join(path, key)
            if key in known:
                if _tag(node) != "null":
                    values[known[key].name] = self._read(node, known[key].type, where, strict)
            elif strict:
                values[key] = self._fail(where, partial(_unknown_key, "unknown key", key, shape))
            else:
                self.warnings.append(
                    self._remark(where, partial(_unknown_key, "unknown key, which is ignored", key, shape))
                )
        if any(value is _WRONG for value in values.values()):
            return _WRONG
        section = shape(**values)
        self.errors.extend(self._remark(join(path, key), text) for key, text in section.errors())
        self.warnings.extend(self._remark(join(path, key), text) for key, text in section.warnings())
        return section

    def _constrained(self, node: yaml.Node, shape: type, rule: Between | Parsed, path: str) -> Any:
        if isinstance(rule, Between):
            number = self._scalar(node, shape, path)
            if number is _WRONG or rule.low <= number <= rule.high:
                return number
            bound = f"at most {int(rule.high)}" if number > rule.high else f"at least {int(rule.low)}"
            return self._fail(path, f"{node.value} is out of range; it must be {bound}")
        if not isinstance(node, yaml.ScalarNode):
            return self._fail(path, f"expected {rule.example}, found {_found(node)}")
        try:
            return rule.parse(node.value)
        except ValueError as error:
            return self._fail(path, str(error))

    def _scalar(self, node: yaml.Node, shape: type, path: str) -> Any:
        wanted, tag, hint = _NAMES[shape.__name__], _tag(node), ""
        if isinstance(node, yaml.ScalarNode):
            if shape is str and tag in ("str", "timestamp", "value"):
                return node.value
            if shape is bool and tag == "bool" and node.value.lower() in self._yaml.bool_values:
                return self._yaml.construct_yaml_bool(node)
            if shape in (int, float) and not node.style and (number := self._number(node, path)) is not None:
                if shape is float or number % 1 == 0:
                    return shape(number)
            elif shape is str and tag != "null":
                hint = f'; put it in quotes: "{node.value}"'
            elif shape is str:
                hint = '; give a value, or "" for an empty one'
            elif shape is float and re.fullmatch(r"[0-9]+,[0-9]+", node.value):
                hint = "; write decimals with a point, and no separator for thousands"
            elif shape is float and re.fullmatch(r"[$€£¥] ?[0-9.,]+|[0-9.,]+ ?([$€£¥]|[A-Z]{3})", node.value):
                hint = "; leave out the currency"
            elif node.style and node.value:
                hint = "; take the quotes away"
            elif node.value.endswith("%"):
                hint = "; leave out the % sign"
            elif path.endswith("Seconds"):
                hint = "; give it in seconds, with no unit or separator"
        return self._fail(path, f"expected {wanted}, found {_found(node)}{hint}")

    def _number(self, node: yaml.ScalarNode, path: str) -> float | None:
        try:
            if _tag(node) != "int" or ":" in node.value:  # YAML 1.1 would read 1:30 as 90
                return None if math.isnan(value := float(node.value)) else value
            number: int = self._yaml.construct_yaml_int(node)
        except (ValueError, IndexError):
            return None
        if node.value.isdigit() and number != int(node.value):
            self.warnings.append(self._remark(path, f"{node.value} is octal and means {number}; drop the leading 0"))
        return number if abs(number) < 2**64 else None


def _unknown_key(problem: str, key: str, shape: type[Section]) -> str:
    return f"{problem}; {intent(key, shape)}"


def _not_allowed(word: str, allowed: tuple[str, ...]) -> str:
    guess = closest(word, allowed)
    hint = f"did you mean {guess}?" if guess else f"use one of {', '.join(filter(None, allowed))}"
    return f"{word!r} is not allowed here; {hint}"


def _tag(node: yaml.Node) -> str:
    return node.tag.rpartition(":")[2]


def _key(node: yaml.Node) -> str:
    return str(node.value) if isinstance(node, yaml.ScalarNode) else f"({_found(node)})"


def _found(node: yaml.Node) -> str:
    if isinstance(node, yaml.ScalarNode):
        return "nothing" if _tag(node) == "null" else repr(node.value[:80])
    return "a list" if isinstance(node, yaml.SequenceNode) else "keys with values"
