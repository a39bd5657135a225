"""The terms that a team sets by annotations on its Namespace or its pods. They only narrow what the policy allows."""

import math
from collections.abc import Iterator, Mapping
from functools import lru_cache

import yaml

from unseat.base.wellknown import EVICT, LONGEST_ANNOTATION, OUR_PREFIX, SAFE_TO_EVICT, STEERING, SURGE, TERMS, WINDOWS
from unseat.cluster.state import Cluster
from unseat.model import Pod
from unseat.policy.document import closest
from unseat.policy.reader import Reader
from unseat.policy.windows import Window, next_change, window_refusal
from unseat.policy.yaml_limits import check_limits, describe
from unseat.protocol.reasons import Reason, Refusal

_EXAMPLE = 'write one like {cron: "0 22 * * *", duration: 6h, timeZone: Europe/Berlin}, or a list of such'
_MOST_WINDOWS, _ANY_TIME = 10, 1.8e9
_REFUSALS = ("no", "n", "f", "0", "off", "never", "disabled")
_POD, _NAMESPACE = "it", "its namespace"


def annotations_over(cluster: Cluster, pod: Pod) -> Iterator[tuple[str, Mapping[str, str]]]:
    """The pod's annotations and its namespace's, each with how a sentence about the pod names their bearer."""
    if pod.annotations:
        yield _POD, pod.annotations
    if (namespace := cluster.namespaces.get(pod.namespace)) and namespace.annotations:
        yield _NAMESPACE, namespace.annotations


def word(value: str) -> str:
    """For comparing with "true" and "false"."""
    return value.strip().lower()


def opted_out(cluster: Cluster, pod: Pod, key: str) -> str | None:
    """For STEERING or SURGE: a clause that says who has opted out."""
    found = ((who, notes[key]) for who, notes in annotations_over(cluster, pod) if key in notes)
    return next((f'{who} is annotated {key}: "{value}"' for who, value in found if word(value) != "true"), None)


def unreadable(cluster: Cluster, pod: Pod) -> Refusal | None:
    """Somebody has asked for something, and we cannot tell what, so the pod stays."""
    for who, notes in annotations_over(cluster, pod):
        for key in sorted(notes):
            if problem := problem_of(key, notes[key], who is _NAMESPACE):
                return Refusal(Reason.BAD_ANNOTATION, f"{who} has an annotation {key} that cannot be read: {problem}")
    return None


def problem_of(key: str, value: str, on_namespace: bool = False) -> str | None:
    """What keeps one annotation from being read."""
    if key == WINDOWS:
        windows = parse_windows(value)
        return windows if isinstance(windows, str) else None
    if key in (STEERING, SURGE) or (key == EVICT and on_namespace):
        return None if word(value) in ("true", "false") else f'{value[:80]!r} is neither "true" nor "false"'
    # On a pod, upstream takes any value of EVICT as leave to evict. So only what may be meant as "false" is refused.
    if key in (EVICT, SAFE_TO_EVICT) and _is_mistyped_false(value):
        return f'{value[:80]!r} may mean "false"; write false or true, with no quotes inside the value'
    if key.startswith(OUR_PREFIX):
        guess = closest(key, TERMS)
        return f"there is no such key; {f'did you mean {guess}?' if guess else 'the keys are ' + ', '.join(TERMS)}"
    return None


@lru_cache(maxsize=1024)
def _is_mistyped_false(value: str) -> bool:
    bare = word(value).strip("\"' ")
    return word(value) != "false" and (bare in _REFUSALS or closest(bare, ["false"]) is not None)


@lru_cache(maxsize=1024)
def parse_windows(text: str) -> list[Window] | str:
    """The windows, written as in a policy, or else what is wrong with them."""
    if len(text) > LONGEST_ANNOTATION:
        return f"it is longer than {LONGEST_ANNOTATION} characters"
    reader = Reader()
    try:
        check_limits(text, 2 * LONGEST_ANNOTATION, "twice the length that it may have")
        node = yaml.compose(text, yaml.CSafeLoader)
        if not (isinstance(node, yaml.CollectionNode) and node.value):
            return f"it names no window; {_EXAMPLE}"
        if isinstance(node, yaml.SequenceNode) and len(node.value) > _MOST_WINDOWS:
            return f"it names more than {_MOST_WINDOWS} windows"
        if isinstance(node, yaml.MappingNode) and "windows" in reader.entries(node):
            return f"leave out the key windows, and {_EXAMPLE}"
        windows = reader.windows(node)
    except yaml.YAMLError as error:
        return f"{describe(error, text)}; {_EXAMPLE}"
    except ValueError as error:
        return str(error)
    if windows is None:
        return ": ".join(filter(None, (reader.errors[0].path, reader.errors[0].text)))
    if reader.warnings:
        return f"{reader.warnings[0].path} is given twice; {_EXAMPLE}"
    never = next((each for each in windows if each.opens(_ANY_TIME) == math.inf), None)
    return f"the schedule {never.cron!r} names no day that exists" if never else windows


def _windows_over(cluster: Cluster, pod: Pod) -> Iterator[tuple[str, list[Window]]]:
    for who, notes in annotations_over(cluster, pod):
        if WINDOWS in notes and not isinstance(windows := parse_windows(notes[WINDOWS]), str):
            yield who, windows


def windows_of(cluster: Cluster, pod: Pod) -> list[list[Window]]:
    """The pod's list and its namespace's, where they have one."""
    return [windows for _, windows in _windows_over(cluster, pod)]


def closed_window(cluster: Cluster, pod: Pod, now: float) -> Refusal | None:
    """If both the pod and its namespace name windows, one of each must be open."""
    for who, windows in _windows_over(cluster, pod):
        if refusal := window_refusal(windows, now, "of its namespace" if who is _NAMESPACE else "of its own"):
            return refusal
    return None


def next_window_change(cluster: Cluster, pod: Pod, now: float) -> float:
    return min((next_change(windows, now) for windows in windows_of(cluster, pod)), default=math.inf)
