"""The API server as the evictor and the Leases see it, in front of the true cluster."""

import json
from collections import Counter

import msgspec

from tests.simulation.clock import resolve
from unseat.errors import Unavailable
from unseat.kube.api import CALL_SECONDS, Api, Reply
from unseat.model import HOLD_TAINT, Release
from unseat.wellknown import RELEASE, STEERING_LABEL


def _reply(code, body=None, retry_after=""):
    return Reply(code, msgspec.json.encode(body or {"code": code}), retry_after)


class Server:
    def __init__(self, world, weather, oracle, stuck):
        self._stuck = stuck
        self.world, self.loop, self.weather, self.oracle = world, world.loop, weather, oracle
        self.leases, self.down_until = {}, 0
        self._versions = Counter()
        world.listeners.append(lambda old, new: self._versions.update([(old or new).name]))

    def holder(self, name):
        return self.leases[name]["spec"]["holderIdentity"] if name in self.leases else ""

    def serve(self, process, method, path, body, sent, query=None):
        *_, collection, name = path.split("/")
        if "leases" in (collection, name):
            return self._lease(method, body["metadata"]["name"] if body else name, body)
        if name == "eviction":
            return self._evict(process, body, sent)
        if name == "pods":
            label = query["labelSelector"].partition("=")[0]
            pods = (pod for pod in self.world.cluster.pods.values() if label in pod.labels)
            return _reply(200, {"items": [{"metadata": self._metadata(pod)} for pod in pods]})
        if method == "PATCH" and "ownerReferences" in body["metadata"]:
            return self._patch_owner(process, name, body["metadata"], sent)
        if method == "PATCH" and "/pods/" in path:
            return self._patch_pod(process, body)
        if collection == "pods":
            pod = self._pod(name)
            self.weather.reach("pod read", process)
            return _reply(200, msgspec.to_builtins(pod) | {"metadata": self._metadata(pod)}) if pod else _reply(404)
        if name == "nodes":
            return _reply(200, {"items": [*map(self._node, self.world.cluster.nodes)]})
        assert collection == "nodes", path
        return _reply(200, self._node(name)) if method == "GET" else self._patch_node(process, name, body)

    def _lease(self, method, name, body):
        stored = self.leases.get(name)
        if method == "GET":
            return _reply(200, stored) if stored else _reply(404)
        version = stored and stored["metadata"]["resourceVersion"]
        if body["metadata"].get("resourceVersion") != version:
            return _reply(409)
        self.leases[name] = body | {"metadata": body["metadata"] | {"resourceVersion": (version or 0) + 1}}
        return _reply(200, self.leases[name])

    def _pod(self, name):
        return next((pod for pod in self.world.cluster.pods.values() if pod.name == name), None)

    def _metadata(self, pod):
        metadata = {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid, "labels": pod.labels}
        metadata["resourceVersion"] = str(self._versions[pod.name])
        metadata["annotations"] = {RELEASE: msgspec.json.encode(pod.released).decode()} if pod.released else {}
        return metadata | ({"deletionTimestamp": "now"} if pod.terminating else {})

    def _patch_owner(self, process, name, metadata, sent):
        if (pod := self._pod(name)) is None:
            return _reply(404)
        if metadata["resourceVersion"] != str(self._versions[name]):
            return _reply(409)
        if text := metadata["annotations"][RELEASE]:
            mark = msgspec.json.decode(text, type=Release)
            self.oracle.check_reason(pod, mark.cause[1], sent)
            self.world.release(pod.uid, mark)
        else:
            self.world.give_back(pod.uid)
            self.oracle.check_given_back(pod)
        what = "pod released" if text else "pod given back"
        self.oracle.surges[what] += 1
        self.weather.reach(what, process)
        return _reply(200)

    def _evict(self, process, body, sent):
        pod = self._pod(body["metadata"]["name"])
        if pod is None:
            return _reply(404)
        if body["deleteOptions"].get("preconditions", {}).get("uid", pod.uid) != pod.uid:
            return _reply(409, {"message": "Precondition failed: UID in precondition: old, UID in object meta: new"})
        version = str(self._versions[pod.name])
        if body["deleteOptions"]["preconditions"].get("resourceVersion", version) != version:
            return _reply(409, {"message": "Precondition failed: ResourceVersion in precondition"})
        if pod.uid in self._stuck.replies:
            code, message = self._stuck.replies[pod.uid]
            return _reply(code, {"code": code, "message": message})
        if not pod.terminating:
            strategy = body["metadata"]["annotations"]["reason"].partition(":")[0].partition("/")[2]
            self.oracle.check_eviction(process, pod, strategy, sent)
            if not self.world.budget_allows(pod):
                return _reply(429, {"details": {"causes": [{"reason": "DisruptionBudget"}]}})
            self.oracle.note_eviction(process, pod, strategy, sent)
            self.world.evict(pod.uid)
            self.weather.reach("pod evicted", process)
        return _reply(201)

    def _patch_pod(self, process, patch):
        if (pod := self.world.cluster.pods.get(patch["metadata"]["uid"])) is None:
            return _reply(404)
        if "status" not in patch:
            labels = {key: value for key, value in pod.labels.items() if key != STEERING_LABEL}
            self.world.change(pod, gated=False, labels=labels)
        elif not pod.node:
            self.oracle.check_nomination(self.world.change(pod, nominated=patch["status"]["nominatedNodeName"]))
            self.weather.reach("pod nominated", process)
        return _reply(200)

    def _node(self, name):
        held_by = self.world.cluster.nodes[name].held_by
        taints = [{"key": HOLD_TAINT.key, "value": held_by}] if held_by else []
        return {"metadata": {"name": name, "resourceVersion": str(self._versions[name])}, "spec": {"taints": taints}}

    def _patch_node(self, process, name, patch):
        if patch["metadata"]["resourceVersion"] != str(self._versions[name]):
            return _reply(409)
        held_by = next((taint["value"] for taint in patch["spec"]["taints"]), None)
        self.world.change(self.world.cluster.nodes[name], held_by=held_by)
        self.oracle.check_holds()
        self.weather.reach("hold written", process)
        return _reply(200)


class Client(Api):
    def __init__(self, server, process):
        self._server, self._process, self.address = server, process, "the simulation"

    async def call(self, method, path, body=None, query=None, seconds=CALL_SECONDS, resend=True):
        server, process = self._server, self._process
        loop, weather, evicting = server.loop, server.weather, path.endswith("/eviction")
        if process.dead or loop.now < server.down_until:
            raise Unavailable("the API server refuses the connection")
        if path.endswith("/events"):
            return _reply(201)
        if evicting:
            server.oracle.check_request(process, body["deleteOptions"]["preconditions"]["uid"])
            weather.reach("eviction sent", process)
        elif method == "PATCH" and body["metadata"].get("annotations", {}).get(RELEASE):
            server.oracle.check_request(process, path.rpartition("/")[2], "name")
            weather.reach("release sent", process)
        reply, sent, body = loop.create_future(), loop.now, json.loads(json.dumps(body))
        what = "an eviction" if evicting else "an API call"

        def arrive():
            if weather.strikes(f"throttle {what}"):
                return resolve(reply, _reply(429, retry_after="2"))
            if weather.strikes(f"lose {what}"):
                return resolve(reply, weather.random.choice((_reply(500), Unavailable("the connection was reset"))))
            outcome = server.serve(process, method, path, body, sent, query)
            if weather.strikes(f"lose the reply to {what}"):
                outcome = weather.random.choice((_reply(504), Unavailable("the connection was reset")))
            if weather.strikes(f"delay the reply to {what}"):
                return answer_within(weather.random.uniform(0, 1.5 * seconds), resolve, reply, outcome)
            return resolve(reply, outcome)

        def answer_within(delay, *act):
            loop.after(delay, *act)
            if loop.now + delay > sent + seconds:
                loop.after(sent + seconds - loop.now, resolve, reply, Unavailable("no answer in time"))

        # The server gives up on a request soon after its sender does.
        late = weather.strikes(f"delay {what}")
        answer_within(weather.random.uniform(0, 1.1 * seconds) if late else weather.delay("call", process), arrive)
        return await reply
