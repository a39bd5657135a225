"""Asks the API server what the user may do, so that every missing right is named before anything is cordoned."""

from typing import NamedTuple

import anyio
import msgspec

from unseat.base.errors import Unavailable
from unseat.decode import Kind
from unseat.kube.api import Api
from unseat_cli.commands.drain.selection import DRAIN_KINDS
from unseat_cli.output.terminal import warn

_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"


class Right(NamedTuple):
    verb: str
    resource: str
    group: str = ""
    namespace: str = ""  # all, if it is empty
    name: str = ""

    def __str__(self) -> str:
        where = f" in {self.namespace}" if self.namespace else ""
        return f"{self.verb} on {self.resource}{f'.{self.group}' if self.group else ''}{where}"


_WITHOUT = {
    Right("patch", "nodes"): "a node may have to be cordoned some other way",
    Right("create", "pods/eviction"): "pods stay wherever it is missing",
    Right("patch", "pods"): "a workload's only pod cannot surge wherever it is missing, and stays",
    Right("create", "events", "events.k8s.io"): "an eviction leaves no Event wherever it is missing",
}


async def lacking(api: Api, rights: list[Right]) -> list[Right]:
    """A server that does not say is taken to allow them. The request itself then tells."""
    refused = set()

    async def ask(right: Right) -> None:
        resource, _, subresource = right.resource.partition("/")
        attributes = right._asdict() | {"resource": resource, "subresource": subresource}
        reply = await api.call("POST", _REVIEWS, {"spec": {"resourceAttributes": attributes}})
        if reply.code == 201 and not msgspec.json.decode(reply.body)["status"].get("allowed"):
            refused.add(right)

    async with anyio.create_task_group() as tasks:
        for right in rights:
            tasks.start_soon(ask, right)
    return [right for right in rights if right in refused]


async def check_rights(api: Api) -> None:
    """Fails without a right that no safe drain can do without, and warns of the others."""
    if not await lacking(api, [Right("*", "*", "*")]):
        return
    needed = [kind for kind in DRAIN_KINDS.values() if not kind.optional_for]  # the watcher warns of the others
    reads = [Right(verb, kind.resource, _group_of(kind)) for kind in needed for verb in ("list", "watch")]
    reads += [Right("get", "pods")]
    missing = await lacking(api, [*reads, *_WITHOUT])
    for right in filter(_WITHOUT.__contains__, missing):
        warn(f"RBAC does not allow {right} everywhere, so {_WITHOUT[right]}")
    if unread := [str(right) for right in missing if right in reads]:
        why = "Without them, a drain cannot tell which evictions are safe; nothing was cordoned"
        raise Unavailable(f"RBAC must allow, in every namespace: {', '.join(unread)}. {why}")


def _group_of(kind: Kind) -> str:
    return "".join(kind.group_path.split("/")[2:-1])
