"""What a stopping evictor removes, when the API server refuses a part of it."""

import json
from types import SimpleNamespace

import pytest

from unseat.base.wellknown import RELEASE, RELEASED_LABEL, STEERING_GATE
from unseat.kube.api import Api, Reply
from unseat_evictor.adapters.calls import decode_pod
from unseat_evictor.adapters.stopping import remove_marks_unless_replaced
from unseat_evictor.state.effects import WithdrawNomination


def pod(name, metadata=None, spec=None, status=None):
    identity = {"name": name, "namespace": "default", "uid": name, "resourceVersion": "1"}
    return {
        "metadata": identity | (metadata or {}),
        "spec": {"containers": [{"name": "app", "image": "app"}]} | (spec or {}),
        "status": status or {"phase": "Pending"},
    }


MARK = {
    "cluster": "default",
    "hash": "abc",
    "replicaSet": {"kind": "ReplicaSet", "name": "web-abc", "uid": "web-abc"},
    "deployment": {"kind": "Deployment", "name": "web", "uid": "web"},
    "since": 0,
    "ready": 0,
    "newestSibling": 0,
    "cause": ["default", "PodLifeTime", "web"],
    "reason": "too-old",
    "detail": "",
}
PODS = {
    "gated": pod("gated", spec={"schedulingGates": [{"name": STEERING_GATE}]}),
    "nominated": pod("nominated", status={"phase": "Pending", "nominatedNodeName": "a1"}),
    "released": pod(
        "released",
        {"labels": {RELEASED_LABEL: "default"}, "annotations": {RELEASE: json.dumps(MARK)}},
        {"nodeName": "a2"},
        {"phase": "Succeeded"},
    ),
}


class RefusesToUngate(Api):
    def __init__(self):
        self.address, self.patched = "the test", []

    async def call(self, method, path, body=None, query=None, seconds=0):
        name, query = path.partition("/pods/")[2], query or {}
        if method == "PATCH":
            if name == "gated":
                return Reply(400, b"admission webhook denied the request")
            self.patched.append(name)
            return Reply(200, b"{}")
        if name:
            return Reply(200, json.dumps(PODS[name]).encode())
        if "/deployments/" in path:
            return Reply(404, b"{}")
        names = ["gated", "nominated"] if "fieldSelector" in query else ["released"] if path.endswith("/pods") else []
        unreadable = [pod("unreadable", spec={"containers": 7})] if path == "/api/v1/pods" else []
        return Reply(200, json.dumps({"items": [*unreadable, *map(PODS.get, names)]}).encode())


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_a_gate_that_cannot_be_removed_leaves_no_other_mark_behind(caplog):
    async def is_taken(wait):
        return False

    api, nominations = RefusesToUngate(), [WithdrawNomination(decode_pod(PODS["nominated"]), "a1")]
    await remove_marks_unless_replaced(api, SimpleNamespace(is_taken=is_taken), "default", True, True, nominations)
    assert api.patched == ["nominated/status", "released"]
    assert "unseat lift-holds" in caplog.text
