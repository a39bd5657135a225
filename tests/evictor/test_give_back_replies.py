"""What becomes of the replacement's deletion cost when the patch that gives a pod back fails."""

import pytest

from tests.evictor.test_giving_back import replacement, surging_pair
from unseat.base.errors import Unavailable
from unseat.base.wellknown import DELETION_COST, LOWEST_DELETION_COST
from unseat.kube.api import Api, Reply
from unseat_evictor.adapters import giving_back

LOWEST = str(LOWEST_DELETION_COST)


class FailsToGiveBack(Api):
    def __init__(self, failure):
        self.address, self.failure, self.costs = "the test", failure, []

    async def call(self, method, path, body=None, query=None, seconds=0):
        if "ownerReferences" not in body["metadata"]:
            self.costs.append(body["metadata"]["annotations"][DELETION_COST])
            return Reply(200, b"{}")
        if isinstance(self.failure, Unavailable):
            raise self.failure
        return self.failure


@pytest.mark.anyio
@pytest.mark.parametrize("anyio_backend", ["asyncio"])
@pytest.mark.parametrize(
    ("failure", "costs"),
    [
        (Reply(403, b"forbidden"), [LOWEST, "7"]),
        (Reply(429, b"too many requests"), [LOWEST, "7"]),
        (Reply(500, b"failed calling webhook"), [LOWEST, "7"]),
        (Reply(500, b"admission webhook denied the request"), [LOWEST, "7"]),
        (Reply(500, b"etcdserver: request timed out"), [LOWEST]),
        (Reply(504, b"gateway timeout"), [LOWEST]),
        (Unavailable("no answer in time"), [LOWEST]),
    ],
)
async def test_the_cost_is_restored_only_after_a_refusal(monkeypatch, caplog, failure, costs):
    world, _ = surging_pair()
    world.change(replacement(world), deletion_cost=7)
    pod, api = world.pod("web-0"), FailsToGiveBack(failure)

    async def get_pod(*_):
        return {"metadata": {"resourceVersion": "1"}}

    async def read_workload(*_):
        return world.cluster

    monkeypatch.setattr(giving_back, "get_object", get_pod)
    monkeypatch.setattr(giving_back, "decode_pod", lambda _: pod)
    monkeypatch.setattr(giving_back, "_read_workload", read_workload)
    await giving_back.give_back(api, pod)
    assert api.costs == costs
    assert "web-0 stays released" in caplog.text
