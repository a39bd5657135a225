"""Finds the policy in a file, and reads it."""

from collections.abc import Callable, Iterator

import yaml

from unseat.base.errors import InputError
from unseat.policy.document import API_VERSION, KIND, Document
from unseat.policy.reader import Reader, Remark
from unseat.policy.rules import Policy
from unseat.policy.settings import Settings
from unseat.policy.wrappers import render_advice, wrapped_policy
from unseat.policy.yaml_limits import check_limits, describe
from unseat.policy.yaml_nodes import POLICY_MARK, entries, is_policy, join_surrogates, text_at

MAX_BYTES = 2**20
_MOST_SHOWN = 10  # of the warnings, and of the errors: about what one reads before correcting the file


def load_policy(path: str, warn: Callable[[str], None]) -> Policy:
    try:
        with open(path, "rb") as file:
            source = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from error
    if len(source) > MAX_BYTES:
        raise InputError(f"{path}: a policy may be 1 MiB at most")
    return Policy(parse_document(source, path, warn), path)


def parse_document(source: bytes | str, origin: str, warn: Callable[[str], None]) -> Document:
    origin, node = _only_policy(_compose(source, origin), origin)
    version = text_at(node, "apiVersion")
    if version == "descheduler/v1alpha1" or (not version and "strategies" in entries(node)):
        raise InputError(
            f"{origin}: this is a v1alpha1 policy, and unseat reads {API_VERSION}; move each entry of "
            "`strategies` to a profile's pluginConfig, and enable it under plugins"
        )
    reader = Reader()
    try:
        document = reader.document(node)
    except yaml.YAMLError as error:
        raise InputError(f"{origin}: {describe(error)}") from error

    def sentence(remark: Remark) -> str:
        return ": ".join(filter(None, (f"{origin}:{remark.line}", remark.path, remark.text)))

    for line in _first_few(reader.warnings, sentence, origin, "warnings"):
        warn(line)
    if document is None:
        raise InputError("\n".join(_first_few(reader.errors, sentence, origin, "errors")))
    return document


def _first_few(remarks: list[Remark], sentence: Callable[[Remark], str], origin: str, noun: str) -> list[str]:
    """The first remarks, and a count of the others, unless there is only one more."""
    if len(remarks) <= _MOST_SHOWN + 1:
        return [*map(sentence, remarks)]
    rest = f"{origin}: and {len(remarks) - _MOST_SHOWN} more {noun}, {len(remarks)} in all"
    return [*map(sentence, remarks[:_MOST_SHOWN]), rest]


def parse_setting(key: str, value: str, origin: str, warn: Callable[[str], None]) -> Settings:
    """The `unseat:` block with this one key, whose value is YAML. Unlike in a file, an unknown key is an error."""
    reader = Reader()
    try:
        check_limits(text := f"{key}:\n  " + value.replace("\n", "\n  "), MAX_BYTES, "1 MiB")
        node = yaml.compose(text, yaml.CSafeLoader)
        settings = reader.settings(node) if node else Settings()
    except (yaml.YAMLError, ValueError) as error:
        raise InputError(f"{origin}: not valid YAML: {getattr(error, 'problem', error)}") from error

    def sentence(remark: Remark) -> str:
        return f"{origin}: {remark.path}: {remark.text}"

    for line in _first_few(reader.warnings, sentence, origin, "warnings"):
        warn(line)
    if settings is None:
        raise InputError("\n".join(_first_few(reader.errors, sentence, origin, "errors")))
    return settings


def _compose(source: bytes | str, origin: str) -> list[yaml.Node]:
    try:
        source = join_surrogates(source)
        check_limits(source, MAX_BYTES, "1 MiB")
        return [node for node in yaml.compose_all(source, yaml.CSafeLoader) if not node.tag.endswith(":null")]
    except ValueError as error:
        raise InputError(f"{origin}: {error}") from error
    except yaml.YAMLError as error:
        raise InputError(f"{origin}: {describe(error, source)}") from error


def _only_policy(documents: list[yaml.Node], origin: str) -> tuple[str, yaml.Node]:
    objects = [item for node in documents for item in _items(node)]
    found = list(_policies(objects, origin))
    if len(found) > 1:
        places = ", ".join(f"{where}:{node.start_mark.line + 1}" for where, node in found)
        raise InputError(f"{origin}: it holds {len(found)} policies, at {places}; keep one, with several profiles")
    if found:
        return found[0]
    if problem := wrapped_policy(objects, origin):
        raise InputError(problem)
    advice = render_advice(objects, origin)
    if len(objects) == 1 and not text_at(objects[0], "kind") and not advice:
        return origin, objects[0]  # the reader says what it lacks
    kinds = ", ".join(dict.fromkeys(filter(None, (text_at(node, "kind") for node in objects))))
    advice = advice or f"expected apiVersion: {API_VERSION} and kind: {KIND}, at the top or under a ConfigMap's data"
    raise InputError(f"{origin}: it holds no policy{f', only {kinds}' if kinds else ''}; {advice}")


def _items(node: yaml.Node) -> list[yaml.Node]:
    items = entries(node).get("items")
    return (
        list(items.value) if isinstance(items, yaml.SequenceNode) and text_at(node, "kind").endswith("List") else [node]
    )


def _policies(objects: list[yaml.Node], origin: str) -> Iterator[tuple[str, yaml.Node]]:
    """Rendered charts put the policy in a ConfigMap, among other objects."""
    for node in objects:
        if is_policy(node):
            yield origin, node
        elif text_at(node, "kind") in ("ConfigMap", ""):  # the items of a ConfigMapList carry no kind
            for key, value in entries(entries(node).get("data")).items():
                if isinstance(value, yaml.ScalarNode) and POLICY_MARK.search(value.value):
                    where = f"{origin}[{key}]"
                    yield from ((where, inner) for inner in _compose(value.value, where) if is_policy(inner))
