"""One long drain, with a different fault before each eviction."""

import asyncio
import signal
from threading import Event

from nats import connect

from tests.live.proxy import status
from tests.support.build import MAINTENANCE, TAINTS, UNPACED, policy_file
from tests.support.tools import nats_cluster
from unseat_lab import programs
from unseat_lab.fleet import Fleet
from unseat_lab.processes import wait_for

REPLICAS = 7
FLAGS = ("--nats-replicas=3", "--leader-elect-lease-duration=5s")


class Drain:
    """minReplicas lets one pod go each time the test starts the last one's replacement."""

    def __init__(self, site, proxy):
        self.site, self.proxy = site, proxy
        self.servers = nats_cluster(site.processes, programs.nats_server())
        self.url = ",".join(server.url for server in self.servers)
        policy = policy_file({"DefaultEvictor": {"minReplicas": REPLICAS}, TAINTS: {}}, UNPACED)
        self.fleet = site.fleet = Fleet(site.processes, proxy.kubeconfig, self.url, policy, site.name)
        for name in ("watcher-1", "watcher-2", "evictor-1", "evictor-2"):
            self.fleet.start(name, *FLAGS)
        self.fleet.start("planner")
        self.evictions = 0

    def leader(self, service):
        def leading(name):
            log = self.site.processes.log(name)
            return name.startswith(service) and log.count("holding the Lease") > log.count("lost the Lease")

        return wait_for(f"a leading {service}", lambda: next(filter(leading, self.fleet.running), None))

    def on_the_log(self, method):
        async def call():
            async with await connect(self.url.split(",")) as client:
                return await getattr(client.jetstream(), method)(f"unseat-{self.site.name}-log")

        return asyncio.run(call())

    def allow_the_next(self):
        site = self.site
        wait_for("a replacement", lambda: site.per_node("web").get("a2") == self.evictions or site.start_waiting_pods())

    def expect_the_next(self):
        self.evictions += 1
        wait_for(f"eviction {self.evictions}", lambda: len(self.site.evicted()) == self.evictions, 120)


def freeze_the_watcher(drain):
    frozen = drain.leader("watcher")
    standby = ({"watcher-1", "watcher-2"} - {frozen}).pop()
    epochs = drain.site.processes.log(standby).count("publishing epoch")
    drain.fleet.running[frozen].send_signal(signal.SIGSTOP)
    drain.allow_the_next()
    drain.expect_the_next()
    assert drain.site.processes.log(standby).count("publishing epoch") > epochs
    drain.fleet.running[frozen].send_signal(signal.SIGCONT)
    wait_for("it to stand by", lambda: "lost the Lease" in drain.site.processes.log(frozen))


def kill_the_evictor_between_the_record_and_the_call(drain):
    """Reading the pod is its last step before the call, so that is where it is held."""
    leader, asked, killed = drain.leader("evictor"), [], Event()

    def hold(request):
        if request.command == "GET" and f"/namespaces/{drain.site.name}/pods/" in request.path:
            asked.append(request.path.rpartition("/")[2])
            return not killed.is_set() and killed.wait()
        return False

    async def is_written():
        async with await connect(drain.url.split(",")) as client:
            message = await client.jetstream().get_last_msg(
                f"unseat-{drain.site.name}-log", f"unseat.{drain.site.name}.control.MovesChanged"
            )
        return b'"state":"opened"' in message.data and asked[0].encode() in message.data

    drain.proxy.fault = hold
    drain.allow_the_next()
    wait_for("the move", lambda: asked and asyncio.run(is_written()))
    drain.fleet.kill(leader)
    killed.set()
    assert len(drain.site.evicted()) == drain.evictions
    drain.expect_the_next()
    assert drain.site.evicted()[-1] == asked[0]


def trim_the_log(drain):
    """A new planner then finds no way from the snapshot to the present."""
    drain.fleet.running.pop("planner").terminate()
    drain.on_the_log("purge_stream")
    drain.fleet.start("planner")
    drain.allow_the_next()
    drain.expect_the_next()


def throttle(drain):
    refused = []

    def refuse(request):
        if request.path.endswith("/eviction") and len(refused) < 2:
            refused.append(request.path)
            return request.answer(429, status(429, "Too many requests"), Retry_After="1")
        return False

    drain.proxy.fault = refuse
    drain.allow_the_next()
    drain.expect_the_next()
    assert len(refused) == 2


def lose_the_leading_nats_server(drain):
    leader = drain.on_the_log("stream_info").cluster.leader
    next(server for server in drain.servers if leader == f"nats-{server.port}").kill(lose_storage=True)
    drain.allow_the_next()
    drain.expect_the_next()


def restart_the_api_server(drain):
    site = drain.site
    nodes = ["a1"] * (REPLICAS - drain.evictions) + ["a2"] * drain.evictions
    pods = lambda: list(site.kubelet.pods.values())  # noqa: E731
    wait_for("the last move to land", lambda: sorted(pod["spec"].get("nodeName", "") for pod in pods()) == nodes)
    site.plane.restart()
    drain.allow_the_next()
    drain.expect_the_next()


def test_a_drain_goes_on_through_one_fault_after_another(site, proxy):
    drain = Drain(site, proxy)
    site.nodes("a1")
    web = site.deploy("web", REPLICAS)
    site.nodes("a2")
    site.kubelet.start_seconds = None
    site.client.change_node("a1", taints=MAINTENANCE)
    drain.expect_the_next()

    freeze_the_watcher(drain)
    kill_the_evictor_between_the_record_and_the_call(drain)
    trim_the_log(drain)
    throttle(drain)
    lose_the_leading_nats_server(drain)
    restart_the_api_server(drain)

    drain.allow_the_next()
    assert (sorted(site.evicted()), site.fewest_ready("web")) == (web, REPLICAS - 1)
    assert [code for _, code in proxy.evictions()] == [201] * REPLICAS
    drain.fleet.wait_until_ready()
