"""`unseat lift-holds`."""

import json
from argparse import Namespace

import anyio

from unseat.errors import Unavailable
from unseat.kube.api import connect
from unseat_cli.output.terminal import count, plain, warn
from unseat_evictor.adapters.gates import remove_all_gates
from unseat_evictor.adapters.holds import lift_all


def run(args: Namespace) -> None:
    nodes, pods = anyio.run(_lift, args)
    if args.output == "json":
        print(json.dumps({"lifted": nodes, "ungated": pods}, indent=2))
        return
    if nodes:
        print(f"Lifted the hold on {count(len(nodes), 'node')}: {plain(', '.join(nodes))}.")
    else:
        print(f"No node bears a hold of the cluster {args.cluster}.")
    if pods:
        print(f"Removed the scheduling gate of {count(len(pods), 'pod')}: {plain(', '.join(pods))}.")


async def _lift(args: Namespace) -> tuple[list[str], list[str]]:
    """An installation may have the rights for only holds or only gates, so it fails only if it may list neither."""
    found: list[list[str]] = []
    refusals: list[Unavailable] = []
    async with connect(args.kubeconfig) as api:
        for lift in (lift_all, remove_all_gates):
            try:
                found.append(await lift(api, args.cluster))
            except Unavailable as error:
                if "RBAC must allow list" not in str(error) or refusals:
                    raise
                found.append([])
                refusals.append(error)
    for refusal in refusals:
        warn(str(refusal))
    return found[0], found[1]
