"""One test's part of the control plane, observed without any of unseat's own code."""

import asyncio
import json
import secrets
from collections import Counter

import nats

from tests.support.build import policy_file
from unseat.decode import KINDS
from unseat_lab import manifests
from unseat_lab.fleet import SERVICES, Fleet
from unseat_lab.kubelet import is_ready
from unseat_lab.processes import wait_for

_CONTENTS = (
    "/apis/apps/v1/namespaces/{}/deployments",
    "/apis/apps/v1/namespaces/{}/statefulsets",
    "/apis/apps/v1/namespaces/{}/replicasets",
    "/apis/policy/v1/namespaces/{}/poddisruptionbudgets",
    "/api/v1/namespaces/{}/configmaps",
    "/api/v1/namespaces/{}/replicationcontrollers",
    "/api/v1/namespaces/{}/persistentvolumeclaims",
    "/api/v1/namespaces/{}/pods",
)


class Site:
    def __init__(self, plane, processes):
        self.plane, self.processes = plane, processes
        self.client, self.kubelet = plane.client, plane.kubelet
        self.kubelet.start_seconds = self.kubelet.stop_seconds = 0.05
        self.kubelet.history.clear()
        self.namespaces, self.fleet = [], None
        self.name = self.add_namespace()

    def add_namespace(self, **labels):
        self.namespaces.append(f"test-{secrets.token_hex(4)}")
        self.client.create(manifests.manifest("v1", "Namespace", self.namespaces[-1], {"labels": labels}))
        return self.namespaces[-1]

    def create(self, *items):
        return self.client.create(*(item | {"metadata": {"namespace": self.name} | item["metadata"]} for item in items))

    def nodes(self, *names, **more):
        """A node's name starts with its zone."""
        self.client.create(*(manifests.node(name, name[0], **more) for name in names))

    def deploy(self, app, replicas, **spec):
        """Returns the names of the pods, once they are ready."""
        self.create(manifests.workload(app, replicas, **spec))
        wait_for(f"{app} to be ready", lambda: len(self.kubelet.ready(app)) == replicas)
        return sorted(pod["metadata"]["name"] for pod in self.kubelet.ready(app))

    def start(
        self,
        plugins,
        nats=None,
        services=SERVICES,
        settings=None,
        kubeconfig=None,
        wait=True,
        program=None,
        **top_level,
    ):
        """Without `nats`, it starts `unseat run`."""
        policy = policy_file(plugins, settings, **top_level)
        self.fleet = Fleet(self.processes, kubeconfig or self.plane.kubeconfig, nats and nats.url, policy, self.name)
        self.fleet.program = program or self.fleet.program
        for name in services if nats else ["run"]:
            self.fleet.start(name)
        if wait:
            self.fleet.wait_until_ready()
        return self.fleet

    def per_node(self, app):
        return dict(Counter(pod["spec"]["nodeName"] for pod in self.kubelet.ready(app)))

    def wait_for_placement(self, app, **counts):
        wait_for(f"{app} to be ready on {counts}", lambda: self.per_node(app) == counts)

    def start_waiting_pods(self):
        for pod in list(self.kubelet.pods.values()):
            if pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                self.kubelet.start(pod)

    def catch_up(self):
        """unseat may report a change to a pod before the lab's own watch has shown it."""

        def newest(pods):
            return max((int(pod["metadata"]["resourceVersion"]) for pod in pods), default=0)

        current = newest(pod for name in self.namespaces for pod in self.client.items(_CONTENTS[-1].format(name)))
        wait_for("the lab's watch", lambda: newest(pod for _, pod in list(self.kubelet.history)) >= current)

    def evicted(self):
        """In order, as the API server marked them."""
        self.catch_up()
        marked = {
            pod["metadata"]["uid"]: pod["metadata"]["name"]
            for _, pod in list(self.kubelet.history)
            if any(each.get("reason") == "EvictionByEvictionAPI" for each in pod["status"].get("conditions", ()))
        }
        return list(marked.values())

    def fewest_ready(self, app):
        """Since its first pod began to terminate."""
        ready, counts = set(), []
        for change, pod in list(self.kubelet.history):
            if pod["metadata"].get("labels", {}).get("app") == app:
                (ready.add if change != "DELETED" and is_ready(pod) else ready.discard)(pod["metadata"]["uid"])
                if counts or "deletionTimestamp" in pod["metadata"]:
                    counts.append(len(ready))
        return min(counts)

    def tap(self, server, stream, **wanted):
        """The stream's messages so far that have the wanted fields, as any NATS client sees them."""

        async def read():
            async with await nats.connect(server.url) as client:
                js, name = client.jetstream(), f"unseat-{self.name}-{stream}"
                try:
                    state = (await js.stream_info(name)).state
                except nats.js.errors.NotFoundError:
                    return []
                return [await js.get_msg(name, number) for number in range(max(state.first_seq, 1), state.last_seq + 1)]

        messages = [
            json.loads(each.data) | {"subject": each.subject} for each in asyncio.run(read()) if each.data[:2] == b'{"'
        ]
        return [message for message in messages if wanted.items() <= message.items()]

    def wait_for_decision(self, server, **wanted):
        return wait_for(f"a decision with {wanted}", lambda: self.tap(server, "decisions", **wanted))

    def clear_pods_and_nodes(self):
        for name in self.namespaces:
            self.client.call("DELETE", _CONTENTS[-1].format(name), {"gracePeriodSeconds": 0})
        self.client.call("DELETE", KINDS["Node"].path)

    def clear(self):
        for name in list(self.fleet.running) if self.fleet else ():
            self.fleet.kill(name)
        for name in self.namespaces:
            # No controller empties a terminating namespace here, but nothing new is admitted to it.
            self.client.call("DELETE", f"/api/v1/namespaces/{name}")
            for path in _CONTENTS:
                self.client.call("DELETE", path.format(name), {"gracePeriodSeconds": 0})
        self.client.call("DELETE", KINDS["PersistentVolume"].path)
        wait_for("the cluster to be empty", lambda: self.clear_pods_and_nodes() or not self.kubelet.pods)
