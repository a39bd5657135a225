"""Reads a cluster from `kubectl get`, `kubectl cluster-info dump` or a support bundle, one object at a time."""

import os
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from unseat.base.errors import InputError
from unseat.decode import KINDS, Malformed, autoscaler, parse
from unseat.decode.common import Wire, seconds
from unseat.decode.usage import METRICS_KINDS, Readings
from unseat.model import AnyObject, Node, Pod
from unseat_cli.readers.dump_folders import File, files_in
from unseat_cli.readers.dump_json import json_parts
from unseat_cli.readers.dump_text import Part, Text, check_size
from unseat_cli.readers.dump_yaml import yaml_parts

_HOW = "make one with `kubectl get " + ",".join(kind.resource for kind in KINDS.values()) + " -A -o json`"
_NOTHING = f"it holds no pods, nodes or other objects that unseat reads; {_HOW}"


class _Item(msgspec.Struct, rename="camel"):
    api_version: str | None = None
    kind: str | None = None


class _JsonItem(_Item):
    items: list[msgspec.Raw] | None = None


class _YamlItem(_Item):
    items: list[Any] | None = None


class _Condition(Wire, frozen=True):
    last_heartbeat_time: datetime | None = None


class _NodeStatus(Wire, frozen=True):
    conditions: list[_Condition]


class _Node(Wire, frozen=True):
    status: _NodeStatus


class Dump(NamedTuple):
    objects: list[AnyObject]
    collected: bool  # by `kubectl cluster-info dump` or as a bundle, so the user did not choose what it holds
    time: float  # the latest that its nodes and pods show, so it was taken no earlier
    autoscaler: autoscaler.Status | None  # the newest


def read_dump(
    paths: Sequence[str],
    skip: Callable[[str], None],
    warn: Callable[[str], None],
    autoscaler_namespace: str | None = None,
) -> Dump:
    """Reads files and folders as one cluster. `-` is standard input. `skip` is told of each unreadable object."""
    files = _files(paths, warn)
    reader, bytes_read, collected = _Reader(skip, autoscaler_namespace), 0, False
    for file in files:
        origin = _origin(file.path)
        with _errors_of(origin), nullcontext(sys.stdin.buffer) if file.path == "-" else open(file.path, "rb") as stream:
            text = Text(stream, bytes_read)
            documents = reader.read(_parts(text), file.kind, f"{origin}, " if len(files) > 1 else "")
        if not (documents or file.in_folder):  # as when the command that was to write it failed
            raise InputError(f"{origin}: {_NOTHING}")
        bytes_read, collected = text.bytes_read, collected or file.in_folder or text.logs.saw_logs
    if not (objects := list(reader.objects.values())):
        raise InputError(f"{', '.join(map(_origin, paths))}: {_NOTHING}")
    reader.readings.match(item for item in objects if isinstance(item, Pod))
    time = max([reader.heartbeat, *(item.created for item in objects if isinstance(item, Pod | Node))])
    status = max(reader.statuses, key=lambda each: each.time, default=None)
    return Dump([*objects, *reader.readings.samples()], collected, time, status)


def _files(paths: Sequence[str], warn: Callable[[str], None]) -> list[File]:
    """Each file once, where it is last named. Their sizes are checked before any is read."""
    files: dict[str, File] = {}
    for path in paths:
        with _errors_of(path):
            for file in files_in(Path(path), warn) if path != "-" and os.path.isdir(path) else [File(path)]:
                real = "-" if file.path == "-" else os.path.realpath(file.path)
                files.pop(real, None)
                files[real] = file
    size = 0
    for path in (file.path for file in files.values() if file.path != "-"):
        with _errors_of(path, f", and {len(files)} files count together" if len(files) > 1 else ""):
            check_size(size := size + os.path.getsize(path))
    return list(files.values())


def _origin(path: str) -> str:
    return "standard input" if path == "-" else path


@contextmanager
def _errors_of(origin: str, remark: str = "") -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{error.filename or origin}: {error.strerror}") from error
    except (ValueError, RecursionError) as error:
        raise InputError(f"{origin}: {error}{remark}") from error


def _parts(text: Text) -> Iterator[Part]:
    yield from json_parts(text)
    if text.ahead(1):
        yield from yaml_parts(text)


def _last_heartbeat(node: object) -> float:
    """The model leaves it out, since it would make a node change every few minutes."""
    try:
        return max(seconds(each.last_heartbeat_time) or 0 for each in parse(node, _Node).status.conditions)
    except ValueError:
        return 0


class _Reader:
    def __init__(self, skip: Callable[[str], None], autoscaler_namespace: str | None) -> None:
        self.objects: dict[tuple[str, str, str], AnyObject] = {}  # by kind, namespace and name; the last one wins
        self.statuses: list[autoscaler.Status] = []
        self.heartbeat = 0.0  # the latest of any node
        self._file_kind, self._autoscaler_namespace = "", autoscaler_namespace
        self.readings, self._skip = Readings(), skip
        self._waiting: list[tuple[object, str]] = []  # items, from the first that needs its list's kind

    def read(self, parts: Iterable[Part], file_kind: str, prefix: str) -> int:
        """Reads one file, and returns the number of its documents. `prefix` names the file in messages."""
        self._file_kind = file_kind
        document = item = 1
        for source, list_kind, is_item in parts:
            implied = list_kind and list_kind.removesuffix("List")
            if is_item and self._waiting:
                self._waiting.append((source, f"{prefix}document {document}, item {item}"))
            elif is_item:
                self._add(source, f"{prefix}document {document}, item {item}", implied)
            else:
                for each, place in self._waiting:
                    self._add(each, place, implied or "")
                self._waiting.clear()
                self._add(source, f"{prefix}document {document}", file_kind and f"{file_kind}List")
            document, item = (document, item + 1) if is_item else (document + 1, 1)
        return document - 1

    def _add(self, source: object, place: str, implied_kind: str | None) -> None:
        """The items of a list that came straight from the API carry no kind, so the list's implies one."""
        try:
            item = parse(source, _JsonItem if isinstance(source, msgspec.Raw) else _YamlItem)
            kind = item.kind or (self._file_kind if implied_kind == "" else implied_kind)
            if kind is None:
                self._waiting.append((source, place))
            elif item.items is not None or kind.endswith("List"):
                for number, each in enumerate(item.items or (), 1):
                    self._add(each, f"{place}, item {number}", kind.removesuffix("List"))
            elif not kind:
                self._skip(f"{place}: it has no kind")
            elif kind in KINDS and KINDS[kind].owns(item.api_version or ""):
                decoded = KINDS[kind].decode(source)
                self.objects[kind, decoded.namespace, decoded.name] = decoded
                if kind == "Node":
                    self.heartbeat = max(self.heartbeat, _last_heartbeat(source))
            elif kind == "ConfigMap" and autoscaler.is_status(source, self._autoscaler_namespace):
                self.statuses.append(autoscaler.status(source))
            elif kind in METRICS_KINDS and (item.api_version or "metrics.k8s.io/").startswith("metrics.k8s.io/"):
                self.readings.add(kind, source)
        except Malformed as error:
            self._skip(f"{error} ({place})")
        except ValueError as error:
            self._skip(f"{place}: not a Kubernetes object: {error}")
