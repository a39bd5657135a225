"""Which nodes a drain is about, and which kinds it reads."""

from argparse import Namespace
from collections.abc import Collection
from dataclasses import replace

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
    """With --ignore-not-found, it may name nodes that are gone, or none."""
    if args.selector:
        selector = parse_selector(args.selector)
        names = [node.name for node in nodes if selector.matches(node.labels)]
    else:
        names = args.nodes
    if not args.ignore_not_found:
        _check_found(names, {node.name for node in nodes}, args.selector)
    return Drain(frozenset(names), args.force, args.delete_emptydir_data, args.allow_outage, args.grace_period)


def notes_on_absent(drain: Drain, present: Collection[str]) -> list[str]:
    if not drain.nodes:
        return ["No node matches the selector."]
    absent = sorted(name for name in drain.nodes if name not in present)
    return [f"Not found, and so counted as drained: {', '.join(absent)}."] if absent else []


def _check_found(names: list[str], known: set[str], selector: str | None) -> None:
    if not names:
        problem = f"no node matches the selector {selector}"
    elif missing := [name for name in dict.fromkeys(names) if name not in known]:
        meant = [each for each in known if _is_same_host(each, missing[0])]
        problem = f"there is no node {', '.join(missing)}" + (f" (is {meant[0]} meant?)" if len(meant) == 1 else "")
    else:
        return
    raise InputError(f"{problem}; nothing was cordoned. With --ignore-not-found, a node that is gone counts as drained")


def _is_same_host(one: str, other: str) -> bool:
    """But for case, or a domain. Names of different nodes are alike, so no looser likeness tells what was meant."""
    shorter, longer = sorted((one.lower(), other.lower()), key=len)
    return f"{longer}.".startswith(f"{shorter}.")
