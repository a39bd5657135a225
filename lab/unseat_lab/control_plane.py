"""etcd, kube-apiserver, kube-controller-manager and kube-scheduler."""

import json
import secrets
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from urllib3.exceptions import HTTPError

from unseat.base.errors import Unavailable
from unseat_lab import programs
from unseat_lab.client import Client, Refused
from unseat_lab.kubelet import Kubelet
from unseat_lab.processes import Processes, free_port, is_listening, wait_for

PACKING_SCHEDULER = "gke.io/optimize-utilization-scheduler"
_CONTROLLERS = (
    "deployment",
    "replicaset",
    "statefulset",
    "job",
    "disruption",
    "nodelifecycle",
    "persistentvolume-binder",
)
# Each would wait for a controller or a kubelet that does not run here.
_ADMISSION_OFF = ("ServiceAccount", "TaintNodesByCondition", "StorageObjectInUseProtection")


class ControlPlane:
    def __init__(self, processes: Processes, *, fill: Callable[[str], None] | None = None, bare: bool = False) -> None:
        """`fill` is given etcd's URL before the API server starts. If `bare`, nothing acts on the objects."""
        self._processes, self.programs = processes, programs.control_plane()
        self._folder = processes.folder
        self.url = f"https://127.0.0.1:{free_port()}"
        self.authority = self._folder / "apiserver.crt"
        self.token = secrets.token_hex(16)
        self.client = Client(self.url, self.authority, self.token)
        self.kubeconfig = self.write_kubeconfig("admin", {"token": self.token})
        self._write_credentials()
        self._etcd = self._start_etcd()
        if fill:
            wait_for("etcd", lambda: is_listening(int(self._etcd.rpartition(":")[2])))
            fill(self._etcd)
        self._serve(bare)
        if not bare:
            self.kubelet = Kubelet(self.client)

    def restart(self) -> None:
        """All but etcd. The API server's clients would otherwise act on stale caches while their watches back off."""
        for process in (self.api_server, *self._clients):
            process.kill()
            process.wait()
        self._serve(bare=False)
        self.kubelet.follow()

    def _serve(self, bare: bool) -> None:
        self.api_server = self._start_api_server()
        wait_for("kube-apiserver", self._is_serving, 180)
        self._clients = [] if bare else [self._start_controllers(), self._start_scheduler()]

    def write_kubeconfig(self, name: str, user: dict[str, object], server: dict[str, object] | None = None) -> Path:
        cluster = server or {"server": self.url, "certificate-authority": str(self.authority)}
        parts = {"cluster": cluster, "user": user, "context": {"cluster": name, "user": name}}
        config = {f"{part}s": [{"name": name, part: value}] for part, value in parts.items()}
        path = self._folder / f"{name}.kubeconfig"
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "Config", "current-context": name, **config}))
        return path

    def _start(self, program: str, flags: dict[str, object]) -> "subprocess.Popen[bytes]":
        return self._processes.start(
            program, self.programs[program], *(f"--{flag}={value}" for flag, value in flags.items())
        )

    def _start_etcd(self) -> str:
        clients, peers = (f"http://127.0.0.1:{free_port()}" for _ in range(2))
        flags: dict[str, object] = {
            "data-dir": "etcd",
            "unsafe-no-fsync": "true",
            "quota-backend-bytes": 8_000_000_000,  # the benchmarks' clusters outgrow the default
            "initial-cluster": f"default={peers}",
        }
        flags |= dict.fromkeys(("listen-client-urls", "advertise-client-urls"), clients)
        flags |= dict.fromkeys(("listen-peer-urls", "initial-advertise-peer-urls"), peers)
        self._start("etcd", flags)
        return clients

    def _write_credentials(self) -> None:
        if not shutil.which("openssl"):
            raise Unavailable("the lab makes a key with openssl; install it")
        subprocess.run(["openssl", "genrsa", "-out", self._folder / "accounts.key"], check=True, capture_output=True)
        (self._folder / "users.csv").write_text(f"{self.token},lab,lab,system:masters\n")

    def _start_api_server(self) -> "subprocess.Popen[bytes]":
        flags: dict[str, object] = {
            "etcd-servers": self._etcd,
            "secure-port": self.url.rpartition(":")[2],
            "cert-dir": self._folder,
            "token-auth-file": "users.csv",
            "authorization-mode": "RBAC",
            "service-account-issuer": "unseat-lab",
            "service-cluster-ip-range": "10.96.0.0/24",
            "endpoint-reconciler-type": "none",  # it would refuse a loopback address
            "disable-admission-plugins": ",".join(_ADMISSION_OFF),
        }
        flags |= dict.fromkeys(("bind-address", "advertise-address"), "127.0.0.1")
        flags |= dict.fromkeys(("service-account-key-file", "service-account-signing-key-file"), "accounts.key")
        return self._start("kube-apiserver", flags)

    def _is_serving(self) -> bool:
        if self.api_server.poll() is not None:
            raise Unavailable(f"kube-apiserver ended: {self._processes.log('kube-apiserver')[-500:]}")
        try:
            return all(self.client.call("GET", f"/api/v1/namespaces/{name}") for name in ("default", "kube-system"))
        except (HTTPError, Refused):
            return False

    def _start_controllers(self) -> "subprocess.Popen[bytes]":
        flags: dict[str, object] = {
            "kubeconfig": self.kubeconfig,
            "controllers": ",".join(_CONTROLLERS),
            "leader-elect": "false",
            "secure-port": 0,
        }
        flags |= dict.fromkeys(("kube-api-qps", "kube-api-burst"), 300)
        flags |= dict.fromkeys(("node-monitor-grace-period", "node-startup-grace-period"), "48h")  # no node reports
        return self._start("kube-controller-manager", flags)

    def _start_scheduler(self) -> "subprocess.Popen[bytes]":
        packing = {"name": "NodeResourcesFit", "args": {"scoringStrategy": {"type": "MostAllocated"}}}
        config = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "leaderElection": {"leaderElect": False},
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": 300, "burst": 300},
            "profiles": [
                {"schedulerName": "default-scheduler"},
                {"schedulerName": PACKING_SCHEDULER, "pluginConfig": [packing]},
            ],
        }
        (self._folder / "scheduler.yaml").write_text(json.dumps(config))
        # At this level it logs every feasible node's score, which tests hold the model against.
        flags: dict[str, object] = {"config": "scheduler.yaml", "secure-port": 0, "vmodule": "schedule_one=10"}
        return self._start("kube-scheduler", flags)
