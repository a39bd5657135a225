"""Stands in for every kubelet: bound pods become ready, and terminating ones go. No container runs."""

import time
from contextlib import suppress
from threading import Thread, Timer

from urllib3.exceptions import HTTPError

from unseat.base.units import format_time
from unseat_lab.client import Client, Json, Refused


def is_ready(pod: Json) -> bool:
    conditions = {each["type"]: each["status"] for each in pod["status"].get("conditions", ())}
    return conditions.get("Ready") == "True" and not pod["metadata"].get("deletionTimestamp")


class Kubelet:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._handled: set[tuple[str, str]] = set()
        self.start_seconds: float | None = 0.1  # None leaves pods to `start`
        self.stop_seconds: float | None = 0.1
        self.pods: dict[str, Json] = {}  # by UID
        self.history: list[tuple[str, Json]] = []  # every watch event's type and pod
        self.follow()

    def follow(self) -> None:
        """Until the API server ends."""
        self.pods.clear()
        Thread(target=self._follow, daemon=True).start()

    def _follow(self) -> None:
        version = "0"
        with suppress(HTTPError):
            while True:
                for event in self._client.watch("/api/v1/pods", version):
                    version = event["object"]["metadata"].get("resourceVersion", "0")
                    if event["type"] != "ERROR":
                        self._see(event["type"], event["object"])

    def _see(self, change: str, pod: Json) -> None:
        uid = pod["metadata"]["uid"]
        self.history.append((change, pod))
        if change == "DELETED":
            self.pods.pop(uid, None)
            return
        self.pods[uid] = pod
        stopping = "deletionTimestamp" in pod["metadata"]
        act, delay = (self._remove, self.stop_seconds) if stopping else (self.start, self.start_seconds)
        if pod["spec"].get("nodeName") and delay is not None and (uid, act.__name__) not in self._handled:
            self._handled.add((uid, act.__name__))
            timer = Timer(delay, act, [pod])
            timer.daemon = True
            timer.start()

    def start(self, pod: Json) -> None:
        now = format_time(time.time())
        conditions = [{"type": name, "status": "True", "lastTransitionTime": now} for name in ("PodScheduled", "Ready")]
        status = {"phase": "Running", "startTime": now, "conditions": conditions}
        self._change(pod, "PATCH", "/status", {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status})

    def _remove(self, pod: Json) -> None:
        self._change(pod, "DELETE", "", {"gracePeriodSeconds": 0, "preconditions": {"uid": pod["metadata"]["uid"]}})

    def _change(self, pod: Json, method: str, part: str, body: Json) -> None:
        meta = pod["metadata"]
        with suppress(Refused, HTTPError):  # the pod has gone
            self._client.call(method, f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}{part}", body)

    def ready(self, app: str) -> list[Json]:
        return [
            pod
            for pod in list(self.pods.values())
            if pod["metadata"].get("labels", {}).get("app") == app and is_ready(pod)
        ]
