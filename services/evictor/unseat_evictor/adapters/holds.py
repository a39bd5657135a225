"""Keeps the hold taint on the nodes that should have it, and off all others. Nothing else writes to nodes."""

import logging
import time
from collections.abc import Callable
from typing import Any

import anyio
import msgspec

from unseat.decode import KINDS
from unseat.errors import Unavailable
from unseat.kube.api import Api
from unseat.model import HOLD_TAINT
from unseat.runtime.supervision import Readiness, Wakeup, retry_forever
from unseat_evictor.core.core import Core

_NODES = KINDS["Node"].path
_CONFLICTS = 10
_REPEAT_SECONDS = 2  # how long the view may take to show a write
log = logging.getLogger(__name__)


class _Meta(msgspec.Struct, rename="camel"):
    name: str = ""
    resource_version: str = ""


class _Spec(msgspec.Struct):
    taints: list[dict[str, Any]] = []


class _Node(msgspec.Struct):
    metadata: _Meta
    spec: _Spec = msgspec.field(default_factory=_Spec)


class _NodeList(msgspec.Struct):
    items: list[_Node] = []


def _is_ours(taint: dict[str, Any], cluster: str) -> bool:
    return (taint["key"], taint.get("value")) == (HOLD_TAINT.key, cluster)


async def set_hold(api: Api, name: str, cluster: str, held: bool) -> None:
    """A patch replaces the whole list, so it names the version that it was made from."""
    for _ in range(_CONFLICTS):
        reply = await api.call("GET", f"{_NODES}/{name}", seconds=5)
        if reply.code == 404:
            return
        if reply.code != 200:
            raise api.refusal(reply, "get", "nodes")
        node = msgspec.json.decode(reply.body, type=_Node)
        others = [taint for taint in node.spec.taints if not _is_ours(taint, cluster)]
        if (len(others) < len(node.spec.taints)) == held:
            return
        ours = [{"key": HOLD_TAINT.key, "value": cluster, "effect": HOLD_TAINT.effect}] if held else []
        patch = {"metadata": {"resourceVersion": node.metadata.resource_version}, "spec": {"taints": others + ours}}
        reply = await api.call("PATCH", f"{_NODES}/{name}", patch, seconds=5)
        if reply.code == 200:
            log.info("%s node %s", "holding" if held else "lifted the hold on", name)
            return
        if reply.code != 409:
            break
    raise api.refusal(reply, "patch", "nodes")


async def lift_all(api: Api, cluster: str) -> list[str]:
    """Returns the nodes that this installation held."""
    reply = await api.call("GET", _NODES)
    if reply.code != 200:
        raise api.refusal(reply, "list", "nodes")
    nodes = msgspec.json.decode(reply.body, type=_NodeList).items
    held = [node.metadata.name for node in nodes if any(_is_ours(taint, cluster) for taint in node.spec.taints)]
    for name in held:
        await set_hold(api, name, cluster, False)
    return held


class NodeTaints:
    """Lasts for one term of the Lease. It needs no bus, so holds expire during an outage too."""

    def __init__(self, api: Api, core: Core, leading: Callable[[], bool]) -> None:
        self._api, self._core, self._leading = api, core, leading
        self._bell = Wakeup()
        self._placed: set[str] = set()
        self._written: dict[tuple[str, bool], float] = {}

    def nudge(self) -> None:
        if self._due():
            self._bell.ring()

    async def run(self) -> None:
        try:
            await retry_forever(self._keep, Readiness(""))
        finally:
            with anyio.move_on_after(10, shield=True):
                await self._lift_placed()

    async def _keep(self) -> None:
        if not self._written:  # whatever an earlier leader left
            await lift_all(self._api, self._core.terms.cluster)
        while True:
            for name, held in self._due():
                self._written[name, held] = time.monotonic()
                await self._write(name, held)
            await self._bell.wait(1)

    def _due(self) -> list[tuple[str, bool]]:
        core, now = self._core, time.monotonic()
        wanted = core.held_nodes(time.time())
        shown = {name for name in core.cluster.held if core.cluster.nodes[name].held_by == core.terms.cluster}
        writes = [(name, False) for name in (shown | self._placed) - wanted] + [(name, True) for name in wanted - shown]
        self._written = {write: when for write, when in self._written.items() if now - when < _REPEAT_SECONDS}
        return [write for write in writes if write not in self._written] if self._leading() else []

    async def _write(self, name: str, held: bool) -> None:
        self._placed.add(name)  # a write whose reply is lost may still have happened
        await set_hold(self._api, name, self._core.terms.cluster, held)
        if not held:
            self._placed.discard(name)

    async def _lift_placed(self) -> None:
        """Without the Lease they are the next leader's to lift, which may be holding the same nodes by now."""
        for name in sorted(self._placed) if self._leading() else ():
            try:
                await self._write(name, False)
            except Unavailable as error:
                log.warning("node %s is still held: %s", name, error)
