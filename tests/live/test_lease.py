import anyio
import pytest

from unseat.kube.api import connect
from unseat.kube.lease import PAUSED, Lease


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


@pytest.mark.anyio
async def test_a_renewal_is_one_write_and_still_notices_a_pause_and_a_deletion(site):
    path = f"/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/{site.name}"
    methods, terms = [], []

    async def work():
        terms.append(len(methods))
        await anyio.sleep_forever()

    async def until(condition):
        with anyio.fail_after(60):
            while not condition():
                await anyio.sleep(0.05)

    async with connect(str(site.plane.kubeconfig)) as api, anyio.create_task_group() as tasks:
        call, lease = api.call, Lease(api, site.name)
        api.call = lambda method, *args, **options: methods.append(method) or call(method, *args, **options)
        tasks.start_soon(lease.lead, work)
        await until(lambda: terms and len(methods) > terms[0])
        assert methods[terms[0]] == "PUT"
        site.client.call("PATCH", path, {"metadata": {"annotations": {PAUSED: "true"}}})
        await until(lambda: lease.paused)
        site.client.call("DELETE", path)
        await until(lambda: len(terms) == 2)
        tasks.cancel_scope.cancel()
