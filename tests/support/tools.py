"""The programs that only tests need."""

import json
import shutil

import urllib3

from unseat.base.errors import Unavailable
from unseat_lab.nats import NatsServer
from unseat_lab.processes import free_port, is_listening, wait_for
from unseat_lab.programs import from_conda_forge, from_debian

_TOOLS = {
    "actionlint": ("actionlint", "1.7.12"),
    "bwrap": ("bubblewrap", "0.11.1"),
    "docker-compose": ("docker-compose", "5.5.1"),
    "helm": ("kubernetes-helm", "3.19.0"),
    "kubectl": ("kubernetes-client", "1.34.3"),
    "prometheus": ("prometheus", "2.34.0"),
}


def tool(name: str) -> str:
    """The path of a program that the tests check deploy/ with: from conda-forge, or else from PATH."""
    if name == "promtool":  # conda-forge's Prometheus comes without it
        if path := shutil.which(name) or from_debian(name, "prometheus"):
            return path
        raise Unavailable("install promtool, which comes with Prometheus, and put it on PATH")
    package, version = _TOOLS[name]
    return from_conda_forge(f"{package}-{version}", (f"{package} =={version}",), (name,))[name]


def start_prometheus(processes, *rules):
    """Returns its URL. It scrapes nothing, and records the `rules` ten times a second."""
    port, config, recorded = free_port(), processes.folder / "prometheus.yaml", processes.folder / "rules.yaml"
    recorded.write_text(json.dumps({"groups": [{"name": "test", "interval": "100ms", "rules": rules}]}))
    config.write_text(json.dumps({"rule_files": [str(recorded)]}))
    flags = (f"--config.file={config}", f"--web.listen-address=127.0.0.1:{port}")
    processes.start("prometheus", tool("prometheus"), *flags)
    url = f"http://127.0.0.1:{port}"
    wait_for("Prometheus", lambda: is_listening(port) and urllib3.request("GET", f"{url}/-/ready").status == 200)
    return url


def nats_cluster(processes, program, size=3):
    """NATS servers that form a cluster. They take a moment more to elect a leader."""
    addresses = [f"127.0.0.1:{free_port()}" for _ in range(size)]
    routes = ", ".join(f'"nats://{address}"' for address in addresses)
    return [
        NatsServer(processes, program, f'cluster {{name: lab, listen: "{address}", routes: [{routes}]}}')
        for address in addresses
    ]
