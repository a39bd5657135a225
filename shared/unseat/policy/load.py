"""Finds the policy in a file, and reads it."""

from collections.abc import Callable, Iterator

import yaml

from unseat.errors import InputError
from unseat.policy.document import API_VERSION, KIND, Document
from unseat.policy.reader import Reader, Remark
from unseat.yaml_limits import check_limits, describe

MAX_BYTES = 2**20


def load_document(path: str, warn: Callable[[str], None]) -> Document:
    try:
        with open(path, "rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(source) > MAX_BYTES:
        raise InputError(f"{path}: a policy may be 1 MiB at most")
    return parse_document(source, path, warn)


def parse_document(source: bytes | str, origin: str, warn: Callable[[str], None]) -> Document:
    reader = Reader()
    try:
        found = list(_policies(source, origin))
        if len(found) != 1:
            raise InputError(f"{origin}: it holds {len(found) or 'no'} policies; expected one {KIND} or its ConfigMap")
        origin, node = found[0]
        if _text(node, "apiVersion") == "descheduler/v1alpha1":
            raise InputError(
                f"{origin}: this is a v1alpha1 policy, and unseat reads {API_VERSION}; move each entry of "
                "`strategies` to a profile's pluginConfig, and enable it under plugins"
            )
        document = reader.document(node)
    except yaml.YAMLError as error:
        raise InputError(f"{origin}: {describe(error)}") from error

    def sentence(remark: Remark) -> str:
        return ": ".join(filter(None, (f"{origin}:{remark.line}", remark.path, remark.text)))

    for remark in reader.warnings:
        warn(sentence(remark))
    if document is None:
        raise InputError("\n".join(map(sentence, reader.errors)))
    return document


def _policies(source: bytes | str, origin: str) -> Iterator[tuple[str, yaml.Node]]:
    """Rendered charts put the policy in a ConfigMap, among other objects."""
    try:
        check_limits(source, MAX_BYTES, "1 MiB")
    except ValueError as error:
        raise InputError(f"{origin}: {error}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{origin}: {describe(error)}") from error
    nodes = [node for node in yaml.compose_all(source, yaml.CSafeLoader) if not node.tag.endswith(":null")]
    for node in nodes:
        if _text(node, "kind") == "ConfigMap":
            for key, value in _entries(_entries(node).get("data")).items():
                if isinstance(value.value, str) and ("descheduler/v1" in value.value or KIND in value.value):
                    yield from _policies(value.value, f"{origin}[{key}]")
        elif len(nodes) == 1 or _text(node, "kind") in (KIND, "") or _text(node, "apiVersion") == API_VERSION:
            yield origin, node


def _entries(node: yaml.Node | None) -> dict[str, yaml.Node]:
    return {str(key.value): value for key, value in node.value} if isinstance(node, yaml.MappingNode) else {}


def _text(node: yaml.Node, key: str) -> str:
    value = _entries(node).get(key)
    return str(value.value) if value else ""
