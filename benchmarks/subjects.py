"""The two programs that are measured, behind one interface."""

import json
import statistics
from datetime import datetime
from itertools import pairwise

import psutil

from benchmarks.gauges import patiently
from benchmarks.population import PLUGINS, SETTINGS
from tests.support.build import policy_file
from unseat_lab import manifests, programs
from unseat_lab.fleet import SERVICES, Fleet
from unseat_lab.nats import NatsServer


class Unseat:
    """The services and their NATS server, with no settling."""

    cycle = 0

    def __init__(self, processes, kubeconfig, services=SERVICES):
        self.nats = NatsServer(processes, programs.nats_server())
        self.fleet = Fleet(processes, kubeconfig, self.nats.url, policy_file(PLUGINS, SETTINGS))
        for name in services:
            self.fleet.start(name)
        [server] = [child for child in psutil.Process().children() if child.name().startswith("nats-server")]
        self.pids = {name: process.pid for name, process in self.fleet.running.items()} | {"nats": server.pid}
        for name in services:
            patiently(f"the {name}", lambda name=name: self.fleet.get(name, "/readyz")[0] == 200)


class Upstream:
    """Cycling without pause, which is as soon as it can react."""

    def __init__(self, processes, kubeconfig, binary):
        self._processes, policy = processes, processes.folder / "upstream.yaml"
        policy.write_text(json.dumps(manifests.policy(PLUGINS)))
        flags = {"kubeconfig": kubeconfig, "policy-config-file": policy, "descheduling-interval": "1ms"}
        flags |= {"secure-port": 0, "v": 1}
        self._process = processes.start("upstream", binary, *(f"--{flag}={value}" for flag, value in flags.items()))
        self.pids = {"upstream": self._process.pid}
        patiently("upstream's first cycle", self._cycle_ends)

    def _cycle_ends(self):
        log = self._processes.log("upstream")
        if self._process.poll() is not None:
            raise RuntimeError(f"upstream has ended: {log[-2000:]}")
        lines = (line for line in log.splitlines() if "Number of evictions/requests" in line)
        return [datetime.strptime(line.split()[1], "%H:%M:%S.%f") for line in lines]

    @property
    def cycle(self):
        ends = patiently("upstream's second cycle", lambda: (ends := self._cycle_ends())[1:] and ends)
        return statistics.median((later - earlier).total_seconds() % 86400 for earlier, later in pairwise(ends))
