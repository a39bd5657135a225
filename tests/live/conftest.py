"""One real control plane for all of these tests. Each gets an empty cluster, and a NATS server if it asks."""

import pytest

from tests.live.proxy import Proxy
from tests.live.site import Site
from unseat.base.errors import Unavailable
from unseat_lab import programs
from unseat_lab.control_plane import ControlPlane
from unseat_lab.nats import NatsServer
from unseat_lab.processes import Processes


@pytest.fixture(scope="package")
def control_plane():
    with Processes() as processes:
        try:
            plane = ControlPlane(processes)
        except Unavailable as error:
            pytest.fail(str(error), pytrace=False)
        yield plane


@pytest.fixture
def processes():
    with Processes() as processes:
        yield processes
        for log in sorted(processes.folder.glob("*.log")):  # pytest shows this if the test failed
            print(f"--- {log.name}\n{log.read_text()[-6000:]}")


@pytest.fixture
def nats(processes):
    return NatsServer(processes, programs.nats_server() or pytest.fail(programs.NATS_HINT, pytrace=False))


@pytest.fixture
def site(control_plane, processes):
    site = Site(control_plane, processes)
    yield site
    site.clear()


@pytest.fixture
def proxy(control_plane):
    with Proxy(control_plane) as proxy:
        yield proxy


@pytest.fixture
def anyio_backend():
    return "asyncio", {"use_uvloop": True}
