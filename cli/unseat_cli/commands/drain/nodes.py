"""Lists nodes, and cordons them."""

from collections.abc import Callable

import anyio

from unseat.decode import KINDS
from unseat.kube.api import Api, Refused
from unseat.model import Node
from unseat_cli.output.terminal import warn
from unseat_watcher.listing import list_all

_AT_ONCE = 10  # requests; a wave of hundreds of nodes should be closed to new pods in a moment


async def list_nodes(api: Api) -> list[Node]:
    items, _ = await list_all(api, KINDS["Node"], lambda problem: warn(f"skipped {problem}"))
    return [each for each in items if isinstance(each, Node)]


async def cordon(api: Api, nodes: list[Node], tell: Callable[[str], None]) -> dict[str, Refused]:
    """Returns the refusal for each node that stays open. A node that has gone meanwhile needs no cordon."""
    refusals: dict[str, Refused] = {}
    turns = anyio.CapacityLimiter(_AT_ONCE)

    async def one(node: Node) -> None:
        async with turns:
            reply = await api.call("PATCH", f"{KINDS['Node'].path}/{node.name}", {"spec": {"unschedulable": True}})
        if reply.code == 200:
            tell(f"node/{node.name} cordoned")
        elif reply.code != 404:
            if not isinstance(error := api.refusal(reply, "patch", "nodes"), Refused):
                raise error
            refusals[node.name] = error

    async with anyio.create_task_group() as tasks:
        for node in nodes:
            if node.cordoned:
                tell(f"node/{node.name} already cordoned")
            else:
                tasks.start_soon(one, node)
    return refusals
