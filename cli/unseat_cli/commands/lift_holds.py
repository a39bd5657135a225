"""`unseat lift-holds`."""

import json
from argparse import Namespace

import anyio

from unseat.kube.api import connect
from unseat_cli.output.terminal import count, plain
from unseat_evictor.adapters.holds import lift_all


def run(args: Namespace) -> None:
    async def lift() -> list[str]:
        async with connect(args.kubeconfig) as api:
            return await lift_all(api, args.cluster)

    nodes = anyio.run(lift)
    if args.output == "json":
        print(json.dumps({"lifted": nodes}, indent=2))
    elif nodes:
        print(f"Lifted the hold on {count(len(nodes), 'node')}: {plain(', '.join(nodes))}.")
    else:
        print(f"No node bears a hold of the cluster {args.cluster}.")
