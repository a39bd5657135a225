"""The API server as the evictor and the Leases see it, in front of the true cluster."""

import json
from collections import Counter

import msgspec

from tests.faults import wire
from tests.faults.admission import Refused
from tests.faults.clock import resolve
from unseat.base.errors import Unavailable
from unseat.base.selectors import parse_selector
from unseat.base.wellknown import DELETION_COST, HINT, RELEASE
from unseat.decode.pods import hint_mark
from unseat.kube.api import CALL_SECONDS, Api, Reply
from unseat.model import HOLD_TAINT, Release, ReplicaSet


def _reply(code, body=None, retry_after=""):
    return Reply(code, msgspec.json.encode(body or {"code": code}), retry_after)


def _is_for_a_gate(eviction):
    """The eviction of a pod whose gate cannot be removed, which is no move."""
    return "scheduling gate" in eviction["metadata"]["annotations"]["reason"]


class Server:
    def __init__(self, world, weather, oracle, harm, stuck):
        self._harm, self._stuck = harm, stuck
        self.world, self.loop, self.weather, self.oracle = world, world.loop, weather, oracle
        self.leases, self.down_until = {}, 0
        self._versions, self.before_hint = Counter(), lambda pod: None
        world.listeners.append(lambda old, new: self._versions.update([(old or new).name]))

    def holder(self, name):
        return self.leases[name]["spec"]["holderIdentity"] if name in self.leases else ""

    def serve(self, process, method, path, body, sent, query=None):
        *_, collection, name = path.split("/")
        query = query or {}
        if "leases" in (collection, name):
            return self._lease(method, body["metadata"]["name"] if body else name, body)
        if name == "eviction":
            return self._evict(process, body, sent)
        if method == "GET":
            return self._get(process, collection, name, query)
        if collection == "nodes":
            return self._patch_node(process, name, body)
        try:
            if method == "POST":
                assert (name, query.get("dryRun")) == ("pods", "All"), path
                return _reply(201, self.world.admission.try_creating(body, query.get("fieldManager")))
            return self._patch_pod(process, path.partition("/pods/")[2], body, query, sent)
        except Refused as refusal:
            code, message = refusal.args
            return _reply(code, {"code": code, "message": message})

    def _get(self, process, collection, name, query):
        cluster = self.world.cluster
        if collection == "pods":
            pod = self._pod(name)
            self.weather.reach("pod read", process)
            return _reply(200, self._manifest(pod)) if pod else _reply(404)
        if collection == "deployments":
            found = next((each for each in cluster.deployments.values() if each.name == name), None)
            return _reply(200, wire.deployment(self.world, found)) if found else _reply(404)
        if collection == "nodes":
            return _reply(200, self._node(name))
        return _reply(200, {"items": self._list(process, name, query)})

    def _list(self, process, resource, query):
        cluster, selects = self.world.cluster, parse_selector(query.get("labelSelector", "")).matches
        if resource == "pods":
            pods = {None: cluster.pods.values(), "spec.nodeName=": cluster.on_node[""]}[query.get("fieldSelector")]
            return [self._manifest(pod) for pod in pods if selects(pod.labels)]
        if resource == "replicasets":
            owners = (each for each in cluster.owners.values() if isinstance(each, ReplicaSet))
            selected = [each for each in owners if selects(each.pod_labels)]
            self._harm.note_read(process, selected)
            return [*map(wire.replica_set, selected)]
        if resource == "poddisruptionbudgets":
            return [wire.budget(self.world, each) for each in cluster.budgets.values()]
        assert resource == "nodes", resource
        return [*map(self._node, cluster.nodes)]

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

    def _manifest(self, pod):
        return wire.pod(self.world, pod, str(self._versions[pod.name]))

    def _patch_pod(self, process, path, patch, query, sent):
        name, _, subresource = path.partition("/")
        metadata = patch.get("metadata", {})
        if (pod := self._pod(name)) is None:
            return _reply(404)
        if metadata.get("annotations", {}).get(HINT):
            self.before_hint(pod)
        if metadata.get("uid", pod.uid) != pod.uid:
            return _reply(422, {"message": "metadata.uid: Invalid value: field is immutable"})
        if metadata.get("resourceVersion", str(self._versions[name])) != str(self._versions[name]):
            return _reply(409)
        if subresource:
            return self._nominate(process, pod, patch["status"]["nominatedNodeName"])
        self.world.admission.update("dryRun" in query)
        if "dryRun" in query:
            return _reply(200, self._manifest(pod))
        annotations = metadata.get("annotations", {})
        costs = {"deletion_cost": int(annotations[DELETION_COST] or 0)} if DELETION_COST in annotations else {}
        costs |= {"hint": hint_mark({HINT: annotations[HINT] or ""})} if HINT in annotations else {}
        if costs:
            pod = self.world.change(self.world.cluster.pods[pod.uid], **costs)
        if "ownerReferences" in metadata:
            self._change_owner(process, pod, annotations[RELEASE], sent)
        elif "spec" in patch:
            labels = {key: value for key, value in pod.labels.items() if key not in metadata.get("labels", ())}
            self.world.change(pod, gated=False, steering_gate=False, labels=labels)
        return _reply(200, self._manifest(self.world.cluster.pods[pod.uid]))

    def _nominate(self, process, pod, node):
        if pod.node and node:
            return _reply(422, {"message": "status.nominatedNodeName: Forbidden: may not be set on a bound pod"})
        pod = self.world.change(pod, nominated=node or "")
        if node:
            self.oracle.check_nomination(pod)
            self.weather.reach("pod nominated", process)
        return _reply(200)

    def _change_owner(self, process, pod, release, sent):
        if release:
            mark = msgspec.json.decode(release, type=Release)
            self.oracle.check_reason(pod, mark.cause[1], sent)
            self._harm.note_move(pod, mark.cause[1], sent, surge=True)
            self.world.release(pod.uid, mark)
        else:
            overtaken = self._harm.was_overtaken(process, pod)
            self.world.give_back(pod.uid)
            if not overtaken:
                self.oracle.check_given_back(pod)
        what = "pod released" if release else "pod given back"
        self.oracle.surges[what] += 1
        self.weather.reach(what, process)

    def _evict(self, process, body, sent):
        pod = self._pod(body["metadata"]["name"])
        if pod is None:
            return _reply(404)
        if body["deleteOptions"].get("preconditions", {}).get("uid", pod.uid) != pod.uid:
            return _reply(409, {"message": "Precondition failed: UID in precondition: old, UID in object meta: new"})
        version = str(self._versions[pod.name])
        if body["deleteOptions"]["preconditions"].get("resourceVersion", version) != version:
            return _reply(409, {"message": "Precondition failed: ResourceVersion in precondition"})
        if _is_for_a_gate(body):
            self._harm.note_eviction_for_gate(pod)
            self.world.evict(pod.uid)
            return _reply(201)
        if pod.uid in self._stuck.replies:
            code, message = self._stuck.replies[pod.uid]
            return _reply(code, {"code": code, "message": message})
        if not pod.terminating:
            strategy = body["metadata"]["annotations"]["reason"].partition(":")[0].partition("/")[2]
            self.oracle.check_eviction(process, pod, strategy, sent)
            if not self.world.budget_allows(pod):
                return _reply(429, {"details": {"causes": [{"reason": "DisruptionBudget"}]}})
            self.oracle.note_eviction(process, pod, strategy, sent)
            if not pod.released:
                self._harm.note_move(pod, strategy, sent, surge=False)
            self.world.evict(pod.uid)
            self.weather.reach("pod evicted", process)
        return _reply(201)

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
        if evicting and not _is_for_a_gate(body):
            server.oracle.check_request(process, body["deleteOptions"]["preconditions"]["uid"])
            weather.reach("eviction sent", process)
        elif method == "PATCH" and body.get("metadata", {}).get("annotations", {}).get(RELEASE):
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
