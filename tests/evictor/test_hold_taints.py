"""Writing the hold taint, when the API server fails."""

import json
import math
from types import SimpleNamespace

import anyio
import pytest

from unseat.base.errors import Unavailable
from unseat.kube.api import Reply
from unseat_evictor.adapters import holds
from unseat_evictor.state.effects import SetHolds


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_patch_that_times_out_lifts_no_other_hold(monkeypatch):
    taints, patches, both_held = {"a1": [], "a2": []}, [], anyio.Event()

    def node(name):
        return {"metadata": {"name": name}, "spec": {"taints": taints[name]}}

    async def call(method, path, body=None, seconds=0):
        await anyio.lowlevel.checkpoint()
        name = path.rpartition("/")[2]
        if method == "GET":
            return Reply(200, json.dumps(node(name) if name in taints else {"items": [*map(node, taints)]}).encode())
        patches.append((name, bool(body["spec"]["taints"])))
        if patches == [("a1", True), ("a2", True)]:
            writer.update(SetHolds(wanted, frozenset({"a1"})))  # as the core does while the request hangs
            writer._writes_due()
            raise Unavailable("no answer in time")
        taints[name] = body["spec"]["taints"]
        if patches == [("a1", True)]:
            writer.update(SetHolds(wanted, frozenset({"a1"})))
        if taints["a2"]:
            both_held.set()
        return Reply(200, b"{}")

    monkeypatch.setattr(holds, "_REPEAT_SECONDS", 0)  # so that the notes of recent writes have expired
    writer, wanted = (
        holds.HoldTaints(SimpleNamespace(call=call), "default", lambda: True),
        dict.fromkeys(taints, math.inf),
    )
    writer.update(SetHolds({"a1": math.inf}, frozenset()))
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(writer.run)
        await both_held.wait()
        assert patches == [("a1", True), ("a2", True), ("a2", True)]
        tasks.cancel_scope.cancel()
