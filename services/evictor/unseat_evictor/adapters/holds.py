"""Keeps the hold taint on the nodes that should have it, and off all others. Nothing else writes to nodes."""

import logging
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import anyio
import msgspec

from unseat.base.errors import Unavailable
from unseat.base.wellknown import HOLD_KEYS
from unseat.decode import KINDS
from unseat.kube.api import Api
from unseat.model import HOLD_TAINT
from unseat.runtime.supervision import Readiness, Wakeup, retry_forever
from unseat_evictor.adapters.calls import try_each
from unseat_evictor.state.effects import SetHolds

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
    return taint["key"] in HOLD_KEYS and taint.get("value") == cluster


async def set_hold(api: Api, name: str, cluster: str, held: bool) -> None:
    """Adds or removes our taint. A patch replaces the whole list, so it names the version that it was made from."""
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
    """Removes this installation's hold from every node, and returns those that had it."""
    reply = await api.call("GET", _NODES)
    if reply.code != 200:
        raise api.refusal(reply, "list", "nodes")
    nodes = msgspec.json.decode(reply.body, type=_NodeList).items
    held = [node.metadata.name for node in nodes if any(_is_ours(taint, cluster) for taint in node.spec.taints)]
    await try_each(partial(set_hold, api, name, cluster, False) for name in held)
    return held


class HoldTaints:
    """Writes the holds that the core asks for, during one term as leader.

    It needs neither NATS nor the core to lift a hold that has expired, so holds end during an outage too.
    """

    def __init__(self, api: Api, cluster: str, leading: Callable[[], bool]) -> None:
        self._api, self._cluster, self._leading = api, cluster, leading
        self._holds = SetHolds({}, frozenset())
        self._wakeup = Wakeup()
        self._former_holds_lifted = False  # those that a former leader left
        self._maybe_held: set[str] = set()  # a write whose reply was lost may still have happened
        self._written_at: dict[tuple[str, bool], float] = {}

    def update(self, holds: SetHolds) -> None:
        self._holds = holds
        self._wakeup.set()

    async def run(self) -> None:
        try:
            await retry_forever(self._reconcile, Readiness(""))
        finally:
            with anyio.move_on_after(10, shield=True):
                await self._lift_own()

    async def _reconcile(self) -> None:
        if not self._former_holds_lifted:
            await lift_all(self._api, self._cluster)
            self._former_holds_lifted = True
        while True:
            for name, held in self._writes_due():
                self._written_at[name, held] = time.monotonic()
                await self._write(name, held)
            await self._wakeup.wait(1)

    def _writes_due(self) -> list[tuple[str, bool]]:
        """Each is a node, and whether it is to be held."""
        wanted, tainted, now = self._holds.wanted(time.time()), self._holds.tainted, time.monotonic()
        writes = [(name, False) for name in (tainted | self._maybe_held) - wanted]
        writes += [(name, True) for name in wanted - tainted]
        self._written_at = {write: when for write, when in self._written_at.items() if now - when < _REPEAT_SECONDS}
        return [write for write in writes if write not in self._written_at] if self._leading() else []

    async def _write(self, name: str, held: bool) -> None:
        self._maybe_held.add(name)
        await set_hold(self._api, name, self._cluster, held)
        if not held:
            self._maybe_held.discard(name)

    async def _lift_own(self) -> None:
        """At shutdown. Without the Lease the holds are left to the next leader, which may want the same nodes held."""
        for name in sorted(self._maybe_held) if self._leading() else ():
            try:
                await self._write(name, False)
            except Unavailable as error:
                log.warning("node %s is still held: %s", name, error)
