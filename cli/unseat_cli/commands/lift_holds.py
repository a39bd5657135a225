"""`unseat lift-holds`."""

import json
from argparse import Namespace

import anyio

from unseat.errors import Unavailable
from unseat.kube.api import connect
from unseat_cli.output.terminal import count, plain, warn
from unseat_evictor.adapters.gates import remove_all_gates
from unseat_evictor.adapters.holds import lift_all
from unseat_evictor.adapters.surges import give_all_back


def run(args: Namespace) -> None:
    nodes, pods, released = anyio.run(_lift, args)
    if args.output == "json":
        print(json.dumps({"lifted": nodes, "ungated": pods, "givenBack": released}, indent=2))
        return
    if nodes:
        print(f"Lifted the hold on {count(len(nodes), 'node')}: {plain(', '.join(nodes))}.")
    else:
        print(f"No node bears a hold of the cluster {args.cluster}.")
    if pods:
        print(f"Removed the scheduling gate of {count(len(pods), 'pod')}: {plain(', '.join(pods))}.")
    if released:
        print(f"Gave {count(len(released), 'released pod')} back: {plain(', '.join(released))}.")


async def _lift(args: Namespace) -> list[list[str]]:
    """An installation may have the rights for only nodes or only pods, so a refused list fails it only if all are."""
    found: list[list[str]] = []
    errors: list[Unavailable] = []
    async with connect(args.kubeconfig) as api:
        for lift in (lift_all, remove_all_gates, give_all_back):
            try:
                found.append(await lift(api, args.cluster))
            except Unavailable as error:
                found.append([])
                errors.append(error)
    failures = [error for error in errors if "RBAC must allow list" not in str(error)]
    if failures or len(errors) == len(found):
        raise (failures or errors)[0]
    for refusal in dict.fromkeys(map(str, errors)):
        warn(refusal)
    return found
