"""Stands between a service and the real API server, to count requests and to inject faults."""

import json
import socket
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import urllib3


def status(code, message="", **more):
    return json.dumps({"kind": "Status", "code": code, "message": message} | more).encode()


class Proxy(ThreadingHTTPServer):
    """`fault(request)` returns whether it has dealt with the request. Every token it lets through is an admin's."""

    daemon_threads = True
    block_on_close = False
    request_queue_size = 64

    def __init__(self, plane):
        super().__init__(("127.0.0.1", 0), _Request)
        self.plane = plane
        self.upstream = urllib3.PoolManager(ca_certs=str(plane.authority), maxsize=20, retries=False)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.kubeconfig = self.kubeconfig_for({"token": "any"})
        self.fault = lambda request: False
        self.forwarded = []  # method, path, body, and the code of the answer
        self.watches = []
        Thread(target=self.serve_forever, args=[0.05], daemon=True).start()

    def kubeconfig_for(self, user):
        return self.plane.write_kubeconfig("proxied", user, {"server": self.url})

    def evictions(self):
        return [(body, code) for _, path, body, code in self.forwarded if path.endswith("/eviction")]

    def drop_watches(self):
        watches, self.watches = self.watches, []
        for request in watches:
            with suppress(OSError):
                request.connection.shutdown(socket.SHUT_RDWR)

    def handle_error(self, request, address):
        """Connections break here on purpose."""

    def __exit__(self, *_):
        self.shutdown()
        self.drop_watches()
        self.server_close()


class _Request(BaseHTTPRequestHandler):
    def handle_any(self):
        self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if not self.server.fault(self):
            response = self.forward()
            self.answer(response.status, b"")
            if "watch=true" in self.path:
                self.server.watches.append(self)
            for chunk in response.stream():
                self.wfile.write(chunk)

    do_GET = do_POST = do_PUT = handle_any

    def forward(self):
        plane = self.server.plane
        headers = {"Authorization": f"Bearer {plane.token}", "Content-Type": "application/json"}
        response = self.server.upstream.request(
            self.command, plane.url + self.path, self.body or None, headers=headers, preload_content=False
        )
        self.server.forwarded.append((self.command, self.path, json.loads(self.body or "{}"), response.status))
        return response

    def answer(self, code, body, **headers):
        self.send_response(code)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()
        self.wfile.write(body)
        return True

    def log_message(self, *_):
        pass
