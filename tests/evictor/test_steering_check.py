"""The requests that come before a steered eviction."""

import json

import pytest

from tests.evictor.test_stopping import PODS
from unseat.kube.api import Api, Reply
from unseat_evictor.adapters.calls import decode_pod, read_pod
from unseat_evictor.adapters.steering_check import check_steering
from unseat_evictor.state.effects import CheckSteering


class AdmitsUnchanged(Api):
    def __init__(self):
        self.methods = []

    async def call(self, method, path, body=None, query=None, seconds=0):
        self.methods.append(method)
        return Reply(201 if method == "POST" else 200, json.dumps(PODS["nominated"]).encode())


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
async def test_the_dry_runs_use_the_pod_that_was_read_for_the_eviction():
    api, pod = AdmitsUnchanged(), decode_pod(PODS["nominated"])
    read = await read_pod(api, pod)
    checked = await check_steering(api, CheckSteering(pod, read.manifest), "default")
    assert sorted(api.methods) == ["GET", "PATCH", "POST"]
    assert "the webhook does not gate" in checked.problem
