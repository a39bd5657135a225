import anyio
import pytest

from unseat.kube.api import connect
from unseat.kube.lease import Lease


@pytest.mark.anyio
async def test_work_starts_anew_after_the_lease_has_been_anothers(site):
    path = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{site.name}"
    terms, started = anyio.create_memory_object_stream(2)

    async def work():
        await terms.send("term")
        await anyio.sleep_forever()

    async with connect(str(site.plane.kubeconfig)) as api, anyio.create_task_group() as tasks, terms, started:
        tasks.start_soon(Lease(api, site.name).lead, work)
        await started.receive()
        site.client.call("PATCH", path, {"spec": {"holderIdentity": ""}})  # as a successor leaves it
        with anyio.fail_after(60):
            assert await started.receive() == "term"
        tasks.cancel_scope.cancel()

    assert site.client.call("GET", path)["spec"]["holderIdentity"] == ""
