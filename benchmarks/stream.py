"""The real watcher, NATS and planner under a flood of pod changes.

A real API server makes a few hundred changes a second on a small machine, so a stand-in plays prepared ones.
"""

import json
import shutil
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import cycle, islice

import msgspec

from benchmarks.gauges import cores, megabytes, patiently
from benchmarks.report import figure, heading
from benchmarks.subjects import Unseat
from benchmarks.tap import tap
from unseat.decode import KINDS
from unseat_lab.processes import Processes

_KIND_AT = {kind.path: name for name, kind in KINDS.items()}


def _replacements(pods):
    """Five changes each: the pod terminates, its successor appears, is bound and gets ready, and the pod goes."""
    for number, index in enumerate(cycle(range(len(pods)))):
        old = pods[index]
        meta = old["metadata"]
        leaving = old | {"metadata": meta | {"deletionTimestamp": meta["creationTimestamp"]}}
        names = {"uid": f"{meta['uid'][:24]}{number:012}", "name": f"{meta['name'].rpartition('-')[0]}-r{number}"}
        pods[index] = new = old | {"metadata": meta | names}
        bound = new | {"status": {"phase": "Pending", "qosClass": "Burstable"}}
        yield "MODIFIED", leaving
        yield "ADDED", bound | {"spec": new["spec"] | {"nodeName": ""}}
        yield "MODIFIED", bound
        yield "MODIFIED", new
        yield "DELETED", leaving


def _prepare(path, population, changes):
    """It ends with a pod that has restarted too often, whose plan shows that the planner has come that far."""
    marked, *pods = population.some_pods(20_000)
    marked["status"]["containerStatuses"][0]["restartCount"] = 1000
    with path.open("wb") as file:
        for change, pod in islice(_replacements(pods), changes):
            file.write(msgspec.json.encode({"type": change, "object": pod}) + b"\n")
        file.write(msgspec.json.encode({"type": "MODIFIED", "object": marked}) + b"\n")


class _StandIn(ThreadingHTTPServer):
    daemon_threads = True
    block_on_close = False
    request_queue_size = 64

    def __init__(self, population, flood):
        super().__init__(("127.0.0.1", 0), _Request)
        self.population, self.flood, self.lease = population, flood.open("rb"), None
        self.go, self.closing = threading.Event(), threading.Event()
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request, address):
        """The watcher is killed with its watches open."""

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()
        self.flood.close()


class _Request(BaseHTTPRequestHandler):
    wbufsize = 2**16

    def do_GET(self):
        path, _, query = self.path.partition("?")
        kind = _KIND_AT.get(path)
        if not kind:
            return self._answer(200 if self.server.lease else 404, self.server.lease or b"{}")
        if "watch=true" in query:
            return self._watch(kind)
        self._answer(200, b'{"metadata":{"resourceVersion":"1"},"items":[')
        for number, line in enumerate(() if query == "limit=1" else self.server.population.lines(kind)):
            # An API server leaves the kind out of a list's items.
            self.wfile.write((b",{" if number else b"{") + line[line.index(b'"metadata"') :])
        return self.wfile.write(b"]}")

    def _watch(self, kind):
        self._answer(200, b"")
        self.wfile.flush()
        if kind == "Pod":
            self.server.go.wait()
            shutil.copyfileobj(self.server.flood, self.wfile)
            self.wfile.flush()
        self.server.closing.wait(50)  # before the watcher takes the connection for dead

    def do_PUT(self):
        self.server.lease = self.rfile.read(int(self.headers["Content-Length"]))
        self._answer(200, self.server.lease)

    do_POST = do_PUT

    def _answer(self, code, body):
        self.send_response(code)
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def main(population, changes):
    heading(f"From the watcher to a planner over NATS: {changes:,} pod changes, {population}")
    flood = population.folder / "flood"
    _prepare(flood, population, changes)
    with _StandIn(population, flood) as server, Processes() as processes:
        parts = {"cluster": {"server": f"http://127.0.0.1:{server.server_port}"}, "user": {"token": "none"}}
        parts["context"] = {"cluster": "it", "user": "it"}
        kubeconfig = processes.folder / "kubeconfig"
        config = {f"{part}s": [{"name": "it", part: value}] for part, value in parts.items()}
        kubeconfig.write_text(json.dumps(config | {"current-context": "it"}))
        unseat = Unseat(processes, kubeconfig, ("watcher", "planner"))
        before = {name: megabytes(pid) for name, pid in unseat.pids.items()}
        with tap(unseat.nats.url, "unseat.default.plan.RemovePodsHavingTooManyRestarts") as heard:
            began = time.monotonic()
            server.go.set()
            used = cores(unseat.pids, lambda: patiently("the last change", lambda: heard))
        figure("changes a second", f"{changes / (heard[0][0] - began):,.0f}")
        figure("", "cores", "MB before", "MB after", "MB at most")
        for name, pid in unseat.pids.items():
            sizes = (before[name], megabytes(pid), megabytes(pid, "VmHWM"))
            figure(name, f"{used[name]:.2f}", *(f"{size:.0f}" for size in sizes))
