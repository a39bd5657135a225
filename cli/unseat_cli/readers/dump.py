"""Reads a cluster from the output of `kubectl get -o json` or `-o yaml`."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from typing import Any, BinaryIO

import msgspec
import yaml

from unseat.decode import KINDS, Malformed, parse
from unseat.decode.usage import METRICS_KINDS, Readings
from unseat.errors import InputError
from unseat.model import AnyObject, Pod
from unseat.yaml_limits import check_limits, describe

MAX_BYTES = 4 * 2**30
_HOW = "make one with `kubectl get " + ",".join(kind.resource for kind in KINDS.values()) + " -A -o json`"
# Valid JSON never has two values side by side, so this finds only the seams between documents.
_JSON_SEAM = re.compile(r"(?<=[}\]])[ \t\r]*\n\s*(?=[{\[])")
_ALIAS_GROWTH = 100
_MERGER = yaml.constructor.SafeConstructor()


class _Item(msgspec.Struct, rename="camel"):
    api_version: str | None = None
    kind: str | None = None


class _JsonItem(_Item):
    items: list[msgspec.Raw] | None = None


class _YamlItem(_Item):
    items: list[Any] | None = None


class _TextLoader(yaml.CSafeLoader):
    """Spends no time on telling numbers, dates and booleans from text."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def read_dump(path: str, skip: Callable[[str], None]) -> list[AnyObject]:
    """`-` is standard input. `skip` is told of each object that cannot be read."""
    origin, text = "standard input" if path == "-" else path, ""
    readings = Readings()
    try:
        with nullcontext(sys.stdin.buffer) if path == "-" else open(path, "rb") as file:
            text = _read_text(file)
        objects = [item for place, source in _documents(text) for item in _objects(source, place, "", readings, skip)]
    except OSError as error:
        raise InputError(f"{origin}: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{origin}: {describe(error, text)}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{origin}: byte {error.start} is not {error.encoding} text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: {error}") from error
    if not objects:
        raise InputError(f"{origin}: it holds no pods, nodes or other objects that unseat reads; {_HOW}")
    readings.match(item for item in objects if isinstance(item, Pod))
    return [*objects, *readings.samples()]


def _read_text(file: BinaryIO) -> str:
    data = bytearray()
    size = os.fstat(file.fileno()).st_size
    while size <= MAX_BYTES and (chunk := file.read(2**24)):
        data += chunk
        size = len(data)
    if size > MAX_BYTES:
        raise ValueError("a snapshot may be 4 GiB at most")
    return data.decode(json.detect_encoding(data))


def _documents(text: str) -> Iterator[tuple[str, object]]:
    """Each with a name for its place in the file."""
    is_json = re.match(r'[\s\[]*\{\s*"', text) and "\n---" not in text
    for number, source in enumerate(_json_documents(text) if is_json else _yaml_documents(text), 1):
        if source is not None:
            yield f"document {number}", source


def _json_documents(text: str) -> Iterator[object]:
    """There are several where the output of several commands was appended, or went through `jq '.items[]'`."""
    try:
        yield _json_document(text, 0, len(text))
    except ValueError:
        start = 0
        for seam in _JSON_SEAM.finditer(text):
            yield _json_document(text, start, seam.start())
            start = seam.end()
        yield _json_document(text, start, len(text))


def _json_document(text: str, start: int, end: int) -> object:
    part = text[start:end]
    try:
        if re.match(r"\s*\[", part):
            return {"items": msgspec.json.decode(part, type=list[msgspec.Raw])}
        return msgspec.json.decode(part, type=msgspec.Raw)
    except msgspec.DecodeError as error:
        problem = re.fullmatch(r"JSON is malformed: (.*) \(byte (\d+)\)", str(error))
        if not problem:
            raise ValueError("the JSON ends too soon; the file was probably cut short") from error
        line = text.count("\n", 0, start) + part.encode().count(b"\n", 0, int(problem[2])) + 1
        raise ValueError(f"line {line}: not valid JSON: {problem[1]}") from error


def _yaml_documents(text: str) -> Iterator[object]:
    check_limits(text, min(2**20 + _ALIAS_GROWTH * len(text), MAX_BYTES), f"{_ALIAS_GROWTH} times its size")
    for node in yaml.compose_all(text, _TextLoader):
        if isinstance(node, yaml.MappingNode):
            _check_not_appended(node)
        value = _plain(node)
        yield {"items": value} if isinstance(value, list) else value


def _check_not_appended(node: yaml.MappingNode) -> None:
    """YAML would let the last of several appended outputs replace the others."""
    seen = set()
    for key, _ in node.value:
        if key.value in ("apiVersion", "kind", "items") and key.value in seen:
            raise ValueError(f"line {key.start_mark.line + 1}: {key.value} is given twice; put --- between documents")
        seen.add(str(key.value))


def _plain(node: yaml.Node) -> object:
    """Scalars stay text, so that a label such as `1.10` or `no` is what was typed."""
    if isinstance(node, yaml.ScalarNode):
        return None if node.tag.endswith(":null") else node.value
    if isinstance(node, yaml.MappingNode):
        _MERGER.flatten_mapping(node)
        return {str(key.value): _plain(value) for key, value in node.value}
    return [_plain(each) for each in node.value]


def _objects(
    source: object, place: str, implied_kind: str, readings: Readings, skip: Callable[[str], None]
) -> Iterator[AnyObject]:
    try:
        item = parse(source, _JsonItem if isinstance(source, msgspec.Raw) else _YamlItem)
        kind = item.kind or implied_kind
        if item.items is not None or kind.endswith("List"):
            # The items of a list that came straight from the API carry no kind.
            for number, each in enumerate(item.items or (), 1):
                yield from _objects(each, f"{place}, item {number}", kind.removesuffix("List"), readings, skip)
        elif not kind:
            skip(f"{place}: it has no kind")
        elif kind in KINDS and KINDS[kind].owns(item.api_version or ""):
            yield KINDS[kind].decode(source)
        elif kind in METRICS_KINDS and (item.api_version or "metrics.k8s.io/").startswith("metrics.k8s.io/"):
            readings.add(kind, source)
    except Malformed as error:
        skip(f"{error} ({place})")
    except ValueError as error:
        skip(f"{place}: not a Kubernetes object: {error}")
