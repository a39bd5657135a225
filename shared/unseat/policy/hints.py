"""Guesses what the author of a misplaced or misshapen key meant."""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args, get_origin

from msgspec.structs import FieldInfo, fields

from unseat.policy.document import Document, PluginConfig, PluginSet, closest
from unseat.policy.fields import LabelSelector, Names, Section
from unseat.policy.plugins import PLUGINS, Args, NodeBalancing

_REMOVED = {
    "podStatusPhases": "it was replaced by states",
    "includeSoftConstraints": "it was replaced by constraints: [DoNotSchedule, ScheduleAnyway]",
    "thresholdPriority": "it was replaced by DefaultEvictor's priorityThreshold.value",
    "thresholdPriorityClassName": "it was replaced by DefaultEvictor's priorityThreshold.name",
    "strategies": "it is v1alpha1's; move each entry to a profile's pluginConfig, and enable it under plugins",
    "params": "it was replaced by args",
}
_EXAMPLES: dict[Any, str] = {
    LabelSelector: "matchLabels: {app: web}",
    Names: "include: [...] or exclude: [...]",
    PluginConfig: "name: and the plugin's name",
    PluginSet: "enabled: [...]",
}


def join(path: str, key: str) -> str:
    return ".".join(filter(None, (path, key)))


@cache
def keys_of(shape: type[Section]) -> dict[str, FieldInfo]:
    return {each.encode_name: each for each in fields(shape)}


def expected_keys(shape: Any) -> str:
    if get_origin(shape) is dict:
        return "write it as {name: value}"
    return f"write {_EXAMPLES[shape]}" if shape in _EXAMPLES else _listing(shape)


def intent(key: str, shape: type[Section]) -> str:
    if key in _REMOVED:
        return _REMOVED[key]
    if key != key.strip():
        return "it has an invisible character, such as a no-break space; indent with plain spaces"
    if key.isdecimal():
        return "a comma within {} ends a value, so write decimals with a point"
    if key in PLUGINS:
        return f"a plugin is configured as `- name: {key}` in profiles[].pluginConfig"
    if key == "namespaces" and issubclass(shape, NodeBalancing):
        return "did you mean evictableNamespaces?"
    homes = [name for name, args in PLUGINS.items() if key in keys_of(args) and key not in keys_of(Args)]
    home = " or ".join(homes) if len(homes) < 3 else "a strategy"
    if homes and not issubclass(shape, Args):
        return f"it belongs under args of {home} in profiles[].pluginConfig[]"
    if shape is not Document and (below := _path_to(key, shape)):
        return f"it belongs further in, at {below}"
    if shape is not Document and key in keys_of(Document) and not homes:
        return "it belongs at the top level"
    guess = closest(key, keys_of(shape))
    if homes:
        return f"it belongs under args of {home}" + (f", or did you mean {guess}?" if guess else "")
    if guess:
        return f"did you mean {guess}?"
    if shape is LabelSelector:
        return "a label belongs under matchLabels"
    if elsewhere := _path_to(key, Document):
        return f"it belongs at {elsewhere}"
    return _listing(shape)


def _listing(shape: type[Section]) -> str:
    return f"the keys here are {', '.join(name for name in keys_of(shape) if name not in keys_of(Args))}"


def _path_to(key: str, shape: type[Section]) -> str | None:
    return next((path for path, name in _paths(shape, "") if name == key), None)


def _paths(shape: Any, path: str) -> Iterator[tuple[str, str]]:
    for part in get_args(shape):
        yield from _paths(part, f"{path}[]" if get_origin(shape) is list else path)
    if isinstance(shape, type) and issubclass(shape, Section):
        for name, each in keys_of(shape).items():
            yield join(path, name), name
            yield from _paths(each.type, join(path, name))
