"""A blocking Kubernetes client, for building and observing the lab's cluster."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import urllib3

Json = dict[str, Any]
_CLUSTER_WIDE = ("Node", "CSINode", "Namespace", "PersistentVolume", "PriorityClass", "ClusterRole")
_ADMISSION = "admissionregistration.k8s.io/v1"  # all of its kinds are cluster-wide


class Refused(Exception):
    def __init__(self, code: int, message: str) -> None:
        super().__init__(f"{code}: {message}")
        self.code = code


def collection_of(item: Json) -> str:
    kind, version = item["kind"], item["apiVersion"]
    cluster_wide = version == _ADMISSION or (kind.startswith(_CLUSTER_WIDE) and kind != "PersistentVolumeClaim")
    within = "" if cluster_wide else f"/namespaces/{item['metadata'].get('namespace', 'default')}"
    plural = f"{kind.lower()}es" if kind.endswith("s") else f"{kind.lower()}s"
    return f"/{'apis' if '/' in version else 'api'}/{version}{within}/{plural}"


class Client:
    def __init__(self, url: str, authority: Path, token: str) -> None:
        self._url, self._token = url, token
        self._pool = urllib3.PoolManager(ca_certs=str(authority), maxsize=8, retries=False)

    def _send(self, method: str, path: str, body: object = None, stream: bool = False) -> urllib3.BaseHTTPResponse:
        media = "application/merge-patch+json" if method == "PATCH" else "application/json"
        response = self._pool.request(
            method,
            self._url + path,
            body=None if body is None else json.dumps(body),
            headers={"Authorization": f"Bearer {self._token}", "Content-Type": media},
            preload_content=not stream,
            timeout=None if stream else 60,
        )
        if response.status >= 300:
            raise Refused(response.status, f"{method} {path}: {response.data.decode()}")
        return response

    def call(self, method: str, path: str, body: object = None) -> Json:
        reply: Json = self._send(method, path, body).json()
        return reply

    def create(self, *items: Json) -> list[Json]:
        return [self.call("POST", collection_of(item), item) for item in items]

    def items(self, path: str) -> list[Json]:
        found: list[Json] = self.call("GET", path)["items"]
        return found

    def change_node(self, name: str, **spec: object) -> None:
        self.call("PATCH", f"/api/v1/nodes/{name}", {"spec": spec})

    def watch(self, path: str, version: str) -> Iterator[Json]:
        yield from map(json.loads, self._send("GET", f"{path}?watch=true&resourceVersion={version}", stream=True))
