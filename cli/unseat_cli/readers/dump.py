"""Reads a cluster from the output of `kubectl get -o json` or `-o yaml`, one object at a time."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import nullcontext
from typing import Any

import msgspec

from unseat.base.errors import InputError
from unseat.decode import KINDS, Malformed, parse
from unseat.decode.usage import METRICS_KINDS, Readings
from unseat.model import AnyObject, Pod
from unseat_cli.readers.dump_json import json_parts
from unseat_cli.readers.dump_text import Part, Text
from unseat_cli.readers.dump_yaml import yaml_parts

_HOW = "make one with `kubectl get " + ",".join(kind.resource for kind in KINDS.values()) + " -A -o json`"


class _Item(msgspec.Struct, rename="camel"):
    api_version: str | None = None
    kind: str | None = None


class _JsonItem(_Item):
    items: list[msgspec.Raw] | None = None


class _YamlItem(_Item):
    items: list[Any] | None = None


def read_dump(path: str, skip: Callable[[str], None]) -> list[AnyObject]:
    """`-` is standard input. `skip` is told of each object that cannot be read."""
    origin, reader = "standard input" if path == "-" else path, _Reader(skip)
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            reader.read(_parts(Text(file)))
    except OSError as error:
        raise InputError(f"{origin}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: {error}") from error
    if not reader.objects:
        raise InputError(f"{origin}: it holds no pods, nodes or other objects that unseat reads; {_HOW}")
    reader.readings.match(item for item in reader.objects if isinstance(item, Pod))
    return [*reader.objects, *reader.readings.samples()]


def _parts(text: Text) -> Iterator[Part]:
    yield from json_parts(text)
    if text.ahead(1):
        yield from yaml_parts(text)


class _Reader:
    def __init__(self, skip: Callable[[str], None]) -> None:
        self.objects: list[AnyObject] = []
        self.readings, self._skip = Readings(), skip
        self._waiting: list[tuple[object, str]] = []  # items, from the first that needs its list's kind

    def read(self, parts: Iterable[Part]) -> None:
        document = item = 1
        for source, list_kind, is_item in parts:
            implied = list_kind and list_kind.removesuffix("List")
            if is_item and self._waiting:
                self._waiting.append((source, f"document {document}, item {item}"))
            elif is_item:
                self._add(source, f"document {document}, item {item}", implied)
            else:
                for each, place in self._waiting:
                    self._add(each, place, implied or "")
                self._waiting.clear()
                self._add(source, f"document {document}", "")
            document, item = (document, item + 1) if is_item else (document + 1, 1)

    def _add(self, source: object, place: str, implied_kind: str | None) -> None:
        """The items of a list that came straight from the API carry no kind, so the list's implies one."""
        try:
            item = parse(source, _JsonItem if isinstance(source, msgspec.Raw) else _YamlItem)
            kind = item.kind or implied_kind
            if kind is None:
                self._waiting.append((source, place))
            elif item.items is not None or kind.endswith("List"):
                for number, each in enumerate(item.items or (), 1):
                    self._add(each, f"{place}, item {number}", kind.removesuffix("List"))
            elif not kind:
                self._skip(f"{place}: it has no kind")
            elif kind in KINDS and KINDS[kind].owns(item.api_version or ""):
                self.objects.append(KINDS[kind].decode(source))
            elif kind in METRICS_KINDS and (item.api_version or "metrics.k8s.io/").startswith("metrics.k8s.io/"):
                self.readings.add(kind, source)
        except Malformed as error:
            self._skip(f"{error} ({place})")
        except ValueError as error:
            self._skip(f"{place}: not a Kubernetes object: {error}")
