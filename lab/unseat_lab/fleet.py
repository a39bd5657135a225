"""unseat's own services as child processes."""

import json
import subprocess
import sys
from pathlib import Path

import urllib3

from unseat.base.errors import Unavailable
from unseat_lab.client import Json
from unseat_lab.processes import Processes, free_port, wait_for

SERVICES = ("watcher", "planner", "evictor")


class Fleet:
    def __init__(
        self, processes: Processes, kubeconfig: Path, nats_url: str | None, policy: Json, cluster: str = "default"
    ) -> None:
        self.processes, self.kubeconfig, self.cluster = processes, kubeconfig, cluster
        self.policy_file = processes.folder / f"{cluster}.yaml"
        self.policy_file.write_text(json.dumps(policy))
        self.running: dict[str, subprocess.Popen[bytes]] = {}
        self.program = [sys.executable, "-m", "unseat_cli"]
        self._bus = [f"--nats-url={nats_url}"] if nats_url else []
        self._ports: dict[str, int] = {}

    def start(self, name: str, *flags: str) -> None:
        """`name` is a command, with anything after a hyphen to tell replicas apart."""
        command, port = name.partition("-")[0], free_port()
        common = [f"--policy-config-file={self.policy_file}", f"--cluster={self.cluster}", *self._bus]
        access = [] if command == "planner" else [f"--kubeconfig={self.kubeconfig}"]
        probes = f"--http-address=127.0.0.1:{port}"
        self._ports[name] = port
        self.running[name] = self.processes.start(name, *self.program, command, *common, *access, probes, *flags)

    def get(self, name: str, route: str) -> tuple[int, str]:
        """The code is 0 if nothing answers."""
        if self.running[name].poll() is not None:
            raise Unavailable(f"the {name} has ended: {self.processes.log(name)[-2000:]}")
        try:
            response = urllib3.request("GET", f"http://127.0.0.1:{self._ports[name]}{route}", retries=False, timeout=5)
        except urllib3.exceptions.HTTPError:
            return 0, ""
        return response.status, response.data.decode()

    def wait_until_ready(self) -> None:
        wait_for("the services to be ready", lambda: all(self.get(name, "/readyz")[0] == 200 for name in self.running))

    def kill(self, name: str) -> None:
        process = self.running.pop(name)
        process.kill()
        process.wait()
