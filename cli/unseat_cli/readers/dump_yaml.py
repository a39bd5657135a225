"""Cuts a YAML snapshot into its objects. Scalars stay text, so a label such as `1.10` or `no` is what was typed."""

from collections.abc import Iterator
from typing import Any

import yaml

from unseat.policy.yaml_limits import MAX_DEPTH, describe
from unseat_cli.readers.dump_text import CHUNK_BYTES, Part, Text

_ALIAS_GROWTH = 100
_NULLS = ("", "~", "null", "Null", "NULL")


def yaml_parts(text: Text) -> Iterator[Part]:
    """The parts of the documents in the rest of the text."""
    try:
        yield from _Parser(yaml.parse(_Rest(text), yaml.CSafeLoader)).parts()
    except yaml.YAMLError as error:
        raise ValueError(describe(error, text.recent())) from error


class _Rest:
    """The unused text as a file. Empty lines stand for what came before, so that errors name the right line."""

    def __init__(self, text: Text) -> None:
        self._text, self._lines_before = text, text.line() - 1

    def read(self, size: int = CHUNK_BYTES) -> bytes:
        if lines := min(size, self._lines_before):
            self._lines_before -= lines
            return b"\n" * lines
        data = self._text.ahead(size)
        self._text.position += len(data)
        return data


class _Parser:
    """Builds plain values from YAML's events. PyYAML's own loaders would build a whole document at once."""

    def __init__(self, events: Iterator[Any]) -> None:
        self._events = events
        self._anchors: dict[str, tuple[object, int]] = {}  # each value, and its size with aliases expanded
        self._last: Any = None  # the event that ended the latest value
        self._expansion = 0  # what aliases have added to the text's size

    def parts(self) -> Iterator[Part]:
        for event in self._events:
            if isinstance(event, yaml.SequenceStartEvent):
                yield from self._items("")
                yield Part({"items": []}, "", is_item=False)
            elif isinstance(event, yaml.MappingStartEvent):
                yield from self._document()
            elif isinstance(event, yaml.NodeEvent) and (value := self._value(event, 0)) is not None:
                yield Part(value, None, is_item=False)

    def _members(self) -> Iterator[Any]:
        """The first event of each of the open collection's members."""
        while not isinstance(event := next(self._events), yaml.CollectionEndEvent):
            yield event
        self._last = event

    def _items(self, kind: str | None) -> Iterator[Part]:
        return (Part(self._value(event, 1), kind, is_item=True) for event in self._members())

    def _document(self) -> Iterator[Part]:
        fields, kind = dict[str, object](), None
        for event in self._members():
            key, first = str(self._value(event, 1)), next(self._events)
            if key in ("apiVersion", "kind", "items") and key in fields:  # as when outputs were appended
                raise ValueError(f"line {event.start_mark.line + 1}: {key} is given twice; put --- between documents")
            if key == "items" and isinstance(first, yaml.SequenceStartEvent):
                yield from self._items(kind)
                fields[key] = []
            else:
                fields[key] = self._value(first, 1)
                kind = str(fields[key] or "") if key == "kind" else kind
        fields = _merged(fields)
        if {"apiVersion", "items"} <= fields.keys() and "kind" not in fields:  # kubectl writes it after the items
            raise ValueError("the list ends without its `kind: List`; the file was probably cut short")
        yield Part(fields, kind, is_item=False)

    def _value(self, event: Any, depth: int) -> object:
        if isinstance(event, yaml.AliasEvent):
            return self._alias(event)
        value: object
        start = event.start_mark.index + self._expansion if event.anchor else 0
        if isinstance(event, yaml.ScalarEvent):
            is_null = event.tag.endswith(":null") if event.tag else event.implicit[0] and event.value in _NULLS
            value, self._last = None if is_null else event.value, event
        elif depth >= MAX_DEPTH:
            raise ValueError(f"it is nested more than {MAX_DEPTH} levels deep")
        elif isinstance(event, yaml.SequenceStartEvent):
            value = [self._value(each, depth + 1) for each in self._members()]
        else:
            pairs = ((self._key(each, depth + 1), next(self._events)) for each in self._members())
            value = _merged({key: self._value(first, depth + 1) for key, first in pairs})
        if event.anchor:
            self._anchors[event.anchor] = value, self._last.end_mark.index + self._expansion - start
        return value

    def _key(self, event: Any, depth: int) -> str:
        key = self._value(event, depth)
        return str(event.value if isinstance(event, yaml.ScalarEvent) else key)

    def _alias(self, event: Any) -> object:
        if event.anchor not in self._anchors:
            raise ValueError(
                f"line {event.start_mark.line + 1}: not valid YAML: the alias *{event.anchor} is undefined"
            )
        value, size = self._anchors[event.anchor]
        self._expansion += size
        if self._expansion > 2**20 + _ALIAS_GROWTH * event.start_mark.index:
            raise ValueError(f"its YAML aliases expand past {_ALIAS_GROWTH} times its size")
        return value


def _merged(fields: dict[str, object]) -> dict[str, object]:
    """With the mappings under `<<` merged in. A mapping's own keys win, and then those of the earlier one."""
    if "<<" in fields:
        bases = fields.pop("<<")
        for base in bases if isinstance(bases, list) else [bases]:
            if not isinstance(base, dict):
                raise ValueError("not valid YAML: << takes a mapping, or a list of mappings")
            fields = base | fields
    return fields
