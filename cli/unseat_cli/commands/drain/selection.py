"""Which nodes a drain is about, and which kinds it reads."""

from argparse import Namespace
from collections.abc import Collection
from dataclasses import replace
from difflib import get_close_matches

from unseat.base.errors import InputError
from unseat.base.selectors import parse_selector
from unseat.decode import KINDS, Kind
from unseat.model import Node
from unseat.policy.rules import Drain

_NO_VOLUMES = "where volumes can be mounted, so that pods with a claim stay"
_ALSO_OPTIONAL = {"PersistentVolume": _NO_VOLUMES, "PersistentVolumeClaim": _NO_VOLUMES}
# A drain's policy has no priority threshold, so it needs no PriorityClass.
DRAIN_KINDS: dict[str, Kind] = {
    name: replace(kind, optional_for=kind.optional_for or _ALSO_OPTIONAL.get(name, ""))
    for name, kind in KINDS.items()
    if name != "PriorityClass"
}


def drain_from(args: Namespace, nodes: Collection[Node]) -> Drain:
    names = _selected(args.selector, nodes) if args.selector else _named(args.nodes, nodes)
    return Drain(frozenset(names), args.force, args.delete_emptydir_data, args.allow_outage, args.grace_period)


def _selected(text: str, nodes: Collection[Node]) -> list[str]:
    selector = parse_selector(text)
    if not (names := [node.name for node in nodes if selector.matches(node.labels)]):
        raise InputError(f"no node matches the selector {text}; nothing was cordoned")
    return names


def _named(names: list[str], nodes: Collection[Node]) -> list[str]:
    known = {node.name for node in nodes}
    if missing := [name for name in dict.fromkeys(names) if name not in known]:
        close = get_close_matches(missing[0], known - set(names), n=1, cutoff=0.8)
        hint = f" (is {close[0]} meant?)" if close else ""
        raise InputError(f"there is no node {', '.join(missing)}{hint}; nothing was cordoned")
    return names
