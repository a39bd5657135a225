"""`unseat lift-holds`."""

import json
from argparse import Namespace
from collections.abc import Awaitable
from typing import TypeVar

import anyio

from unseat.base.errors import Unavailable
from unseat.base.text import plain
from unseat.kube.api import Forbidden, connect
from unseat_cli.output.terminal import count, warn
from unseat_evictor.adapters.gates import remove_all_gates
from unseat_evictor.adapters.giving_back import GivenBack, give_all_back
from unseat_evictor.adapters.hints import remove_all_hints
from unseat_evictor.adapters.holds import lift_all

T = TypeVar("T")


def run(args: Namespace) -> None:
    nodes, pods, released, hinted = anyio.run(_lift, args)
    if args.output == "json":
        result = {"lifted": nodes, "ungated": pods, "givenBack": released.pods, "stillReleased": released.left}
        print(json.dumps(result | {"hintsRemoved": hinted}, indent=2))
    else:
        _print(args.cluster, nodes, pods, released.pods, hinted)
    if released.left:
        lines = [f"{pod} stays released: {why}" for pod, why in released.left.items()]
        lines.append("repair or undo a rollout that is stuck, and run this again; --force gives pods back anyway")
        raise Unavailable("\n".join(lines))


def _print(cluster: str, nodes: list[str], pods: list[str], released: list[str], hinted: list[str]) -> None:
    if nodes:
        print(f"Lifted the hold on {count(len(nodes), 'node')}: {plain(', '.join(nodes))}.")
    else:
        print(f"No node bears a hold of the cluster {cluster}.")
    if pods:
        print(f"Removed the scheduling gate of {count(len(pods), 'pod')}: {plain(', '.join(pods))}.")
    if released:
        print(f"Gave {count(len(released), 'released pod')} back: {plain(', '.join(released))}.")
    if hinted:
        print(f"Removed the scale-in hint of {count(len(hinted), 'pod')}.")


async def _lift(args: Namespace) -> tuple[list[str], list[str], GivenBack, list[str]]:
    """An installation may have the rights for only nodes or only pods, so a refused list fails it only if all are."""
    errors: list[Unavailable] = []

    async def attempt(step: Awaitable[T], nothing: T) -> T:
        try:
            return await step
        except Unavailable as error:
            errors.append(error)
            return nothing

    async with connect(args.kubeconfig) as api:
        found: tuple[list[str], list[str], GivenBack, list[str]] = (
            await attempt(lift_all(api, args.cluster), []),
            await attempt(remove_all_gates(api, args.cluster), []),
            await attempt(give_all_back(api, args.cluster, force=args.force), GivenBack()),
            await attempt(remove_all_hints(api, args.cluster), []),
        )
    failures = [error for error in errors if not (isinstance(error, Forbidden) and error.verb == "list")]
    if failures or len(errors) == len(found):
        raise (failures or errors)[0]
    for refusal in dict.fromkeys(map(str, errors)):
        warn(refusal)
    return found
