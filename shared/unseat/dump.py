"""Reads a cluster from the output of `kubectl get -o json` or `-o yaml`."""

import json
import os
import re
import sys
from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

import msgspec
import yaml

from unseat.decode import KINDS, parse
from unseat.errors import InputError
from unseat.model import AnyObject
from unseat.yaml_limits import check_limits, describe

MAX_BYTES = 4 * 2**30
_HOW = "make one with `kubectl get " + ",".join(kind.resource for kind in KINDS.values()) + " -A -o json`"


class _JsonItem(msgspec.Struct):
    kind: str = ""
    items: list[msgspec.Raw] | None = None


class _YamlItem(msgspec.Struct):
    kind: str = ""
    items: list[Any] | None = None


class _TextLoader(yaml.CSafeLoader):
    """Leaves scalars as text, so that a label such as `1.10` or `no` stays what was typed."""

    yaml_implicit_resolvers = {
        first: [(tag, pattern) for tag, pattern in resolvers if tag.endswith((":null", ":merge"))]
        for first, resolvers in yaml.CSafeLoader.yaml_implicit_resolvers.items()
    }


def _without_nulls(loader: _TextLoader, node: yaml.MappingNode) -> dict[Any, Any]:
    return {key: value for key, value in loader.construct_mapping(node, deep=True).items() if value is not None}


_TextLoader.add_constructor("tag:yaml.org,2002:map", _without_nulls)


def read_dump(path: str, skip: Callable[[str], None]) -> list[AnyObject]:
    """`-` is standard input. `skip` is told of each object that cannot be read."""
    try:
        with sys.stdin.buffer if path == "-" else open(path, "rb") as file:
            data = _read_bounded(file)
        objects = list(_objects(_documents(data.decode(json.detect_encoding(data))), "", skip))
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{path}: {describe(error)}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path}: byte {error.start} is not {error.encoding} text; save it as UTF-8") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: {error}") from error
    if not objects:
        raise InputError(f"{path}: it holds no pods, nodes or other objects that unseat reads; {_HOW}")
    return objects


def _read_bounded(file: BinaryIO) -> bytearray:
    data = bytearray()
    size = os.fstat(file.fileno()).st_size
    while size <= MAX_BYTES and (chunk := file.read(2**24)):
        data += chunk
        size = len(data)
    if size > MAX_BYTES:
        raise ValueError("a snapshot may be 4 GiB at most")
    return data


def _documents(text: str) -> Iterable[object]:
    if re.match(r'\s*\{\s*"', text) and "\n---" not in text:
        return [msgspec.json.decode(text, type=msgspec.Raw)]
    check_limits(text, MAX_BYTES, "4 GiB")
    return filter(None, yaml.load_all(text, _TextLoader))


def _objects(sources: Iterable[object], implied_kind: str, skip: Callable[[str], None]) -> Iterator[AnyObject]:
    for source in sources:
        try:
            item = parse(source, _JsonItem if isinstance(source, msgspec.Raw) else _YamlItem)
            kind = item.kind or implied_kind
            if item.items is not None or kind.endswith("List"):
                # The items of a list that came straight from the API carry no kind.
                yield from _objects(item.items or (), kind.removesuffix("List"), skip)
            elif kind in KINDS:
                yield KINDS[kind].decode(source)
            elif not kind:
                skip("an object has no kind")
        except ValueError as error:
            skip(str(error))
