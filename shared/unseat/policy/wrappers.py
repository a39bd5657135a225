"""Says where a policy lies in the input of Helm, Kustomize, Flux or Argo CD, and what to run to get at it.

Such a policy is not read. Helm merges values with the chart's defaults, and Kustomize applies patches from other
files, so the text in one file may differ from the policy that runs.
"""

import os
import re
from base64 import b64decode
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from shlex import quote

import yaml

from unseat.policy.yaml_nodes import POLICY_MARK, entries, is_policy, text_at

_PLACES_NAMED = 3
# As a key, in a `--set` name, or in the path of a JSON patch.
_VALUES_MARK = re.compile(r"""\bdeschedulerPolicy(?:["']? *[:=]|[./]\w|$)""")
_KUSTOMIZE_KEYS = {"bases", "patches", "patchesStrategicMerge", "patchesJson6902", "configMapGenerator", "helmCharts"}
_HELM_KINDS = ("HelmRelease", "HelmChart", "HelmChartConfig", "HelmChartProxy")
_THEN = "and give unseat the output"


@dataclass(frozen=True)
class _Place:
    line: int
    path: str
    in_values: bool


def wrapped_policy(objects: list[yaml.Node], origin: str) -> str | None:
    """The error for a file that has a policy somewhere inside, or None if it shows no sign of one."""
    found = list(islice(((node, place) for node in objects for place in _places(node, "")), _PLACES_NAMED + 1))
    if not found:
        return None
    (node, place), others = found[0], [str(each.line) for _, each in found[1:_PLACES_NAMED]]
    where = f"at {place.path}" if place.path else "in this text"
    if others:
        where += f" (see also line {', '.join(others)}{' and more' if len(found) > _PLACES_NAMED else ''})"
    command = _render_command(node, origin)
    if place.in_values:
        how = f"render them with {command or '`helm template`'} {_THEN}"
        what = f"the policy lies {where}, in a Helm chart's values, which are merged with the chart's defaults"
    elif command:
        how = f"render it with {command} {_THEN}"
        what = f"the policy lies {where}, where other patches or values may change it"
    else:
        how = "save it as a file of its own, or render what holds it"
        holder = f"in an object of the kind {kind!r}, " if (kind := text_at(node, "kind")) else ""
        what = f"the policy lies {where}, {holder}and is read only at the top or under the data of a 'ConfigMap'"
    return f"{origin}:{place.line}: {what}; {how}"


def render_advice(objects: list[yaml.Node], origin: str) -> str | None:
    """For a file that shows no policy, but refers to charts or other files that may have one."""
    command = next(filter(None, (_render_command(node, origin) for node in objects)), None)
    return command and f"if one comes from a chart's values or another file, render it with {command} {_THEN}"


def _places(node: yaml.Node, path: str, encoded: bool = False) -> Iterator[_Place]:
    if is_policy(node):
        yield _Place(node.start_mark.line + 1, path, in_values=False)
    elif isinstance(node, yaml.MappingNode):
        for key, value in node.value:
            name = key.value if isinstance(key, yaml.ScalarNode) else ""  # {{ a template }} parses as a key
            below = f"{path}.{name}".removeprefix(".") if re.fullmatch(r"[-\w]+", name) else f"{path}[{name}]"
            if _VALUES_MARK.search(name):
                yield _Place(key.start_mark.line + 1, below, in_values=True)
            elif name != "metadata":  # kubectl keeps a copy of the whole object in an annotation
                secret = name == "data" and text_at(node, "kind") == "Secret"
                yield from _places(value, below, encoded or secret or name == "binaryData")
    elif isinstance(node, yaml.SequenceNode):
        for index, item in enumerate(node.value):
            yield from _places(item, f"{path}[{index}]")
    elif isinstance(node, yaml.ScalarNode):
        yield from islice(_places_in_text(node, path, encoded), 1)


def _places_in_text(node: yaml.ScalarNode, path: str, encoded: bool) -> Iterator[_Place]:
    """The text is searched and not parsed, since it is often a template."""
    text = node.value
    if encoded:
        with suppress(ValueError):
            text = b64decode(text).decode()
    for number, line in enumerate(text.split("\n"), 1):
        in_values = bool(_VALUES_MARK.search(line))
        if (in_values or POLICY_MARK.search(line)) and not line.lstrip().startswith("#"):
            offset = number if node.style == "|" and not encoded else 0  # other styles do not keep the file's lines
            yield _Place(node.start_mark.line + 1 + offset, path, in_values)


def _render_command(node: yaml.Node, origin: str) -> str | None:
    kind, group, keys = text_at(node, "kind"), text_at(node, "apiVersion").partition("/")[0], entries(node)
    name = quote(text_at(keys.get("metadata"), "name") or "NAME")
    if group == "kustomize.toolkit.fluxcd.io":
        return f"`flux build kustomization {name} --path FOLDER`"
    if kind == "Kustomization" or group == "kustomize.config.k8s.io" or (not kind and _lists_resources(keys)):
        folder = "FOLDER" if origin.startswith("/dev/") else quote(os.path.dirname(origin) or ".")
        return f"`kubectl kustomize {'--enable-helm ' if 'helmCharts' in keys else ''}{folder}`"
    if kind in ("Application", "ApplicationSet") and group == "argoproj.io":
        return f"`argocd app manifests {name if kind == 'Application' else 'APPLICATION'}`"
    if kind in _HELM_KINDS:
        return "`helm template`, or `helm get manifest RELEASE` once it is installed,"
    if not kind and "releases" in keys:
        return "`helmfile template`"
    if (kind in ("CronJob", "Deployment") and not group) or (not kind and "dependencies" in keys):
        return "`helm template`"  # the chart's values have a `kind` too, and a Chart.yaml has dependencies
    return None


def _lists_resources(keys: dict[str, yaml.Node]) -> bool:
    """A kustomization.yaml may leave out its kind. In a chart's values, `resources` is a mapping."""
    return any(isinstance(keys.get(key), yaml.SequenceNode) for key in (*_KUSTOMIZE_KEYS, "resources"))
