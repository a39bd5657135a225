"""Random placements, put to both the model and the real kube-scheduler.

The scheduler's log names every node that it found feasible, so the two are compared node by node.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from itertools import count
from random import Random

from tests.support import build
from tests.support.build import PREFERRED, REQUIRED
from unseat.base.wellknown import HOSTNAME, ZONE
from unseat.cluster.state import Cluster
from unseat.decode import KINDS
from unseat.scheduling.forecast import forecast
from unseat.scheduling.layout import Layout
from unseat_lab import manifests
from unseat_lab.client import collection_of
from unseat_lab.control_plane import PACKING_SCHEDULER
from unseat_lab.processes import wait_for

APPS = ("red", "green", "blue")
KEYS = (ZONE, HOSTNAME, "rack")
IMAGES = {"app": 5, "web:1": 150, "example.test:5000/model": 2500, "tools@sha256:" + "0" * 64: 700}  # MiB
DRIVER, DISKS = "disk.example.test", ("disk-1", "disk-2", "disk-3")
PLACEMENTS_PER_CLUSTER = 12
_SCORED = re.compile(r'final score for pod".* pod="[^"/]*/(\S+)" node="(\S+)" score=(\d+)')


@dataclass
class Tally:
    placements: int = 0
    placed: int = 0
    contested: int = 0  # more than one node was feasible
    top_choice: int = 0  # of those, the scheduler took one of our best
    same_scores: int = 0  # of those, all nodes were as far apart as we said
    wrongly_feasible: list = field(default_factory=list)
    wrongly_refused: list = field(default_factory=list)
    refusals: Counter = field(default_factory=Counter)


class Trial:
    def __init__(self, site, seed):
        self.site, self.random, self.serial, self.tally = site, Random(seed), count(), Tally()
        site.kubelet.start_seconds = site.kubelet.stop_seconds = None
        self.other = site.add_namespace(team="x")
        self.log = (site.plane.kubeconfig.parent / "kube-scheduler.log").open()
        owners = [manifests.manifest("v1", "ReplicationController", app, spec=self._controller(app)) for app in APPS]
        self.owners = {each["metadata"]["name"]: each["metadata"]["uid"] for each in site.create(*owners)}
        for name in DISKS:
            volume, claim = build.bound_claim(name, "a", site.name)
            del volume["spec"]["nfs"], volume["spec"]["nodeAffinity"]
            volume["spec"]["csi"] = {"driver": DRIVER, "volumeHandle": name}
            self._bind(volume, claim)
        for name, zone, by_label in (("in-a", "a", False), ("in-b", "b", True), ("last", "z", False)):
            volume, claim = build.bound_claim(name, zone, site.name, by_label)
            self._bind(volume, claim)

    def _bind(self, volume, claim):
        self._create_and_await(volume, "Available")  # a claim that comes before its volume waits for a resync
        self._create_and_await(claim, "Bound")

    def _create_and_await(self, item, phase):
        (created,) = self.site.create(item)
        path = f"{collection_of(created)}/{created['metadata']['name']}"
        wait_for(f"{path} to be {phase}", lambda: self.site.client.call("GET", path)["status"]["phase"] == phase)

    @staticmethod
    def _controller(app):
        """No controller acts on this kind here, and the scheduler spreads its pods as it does a ReplicaSet's."""
        template = {"metadata": {"labels": {"owner": app}}, "spec": manifests.pod_spec()}
        return {"selector": {"owner": app}, "template": template}

    def maybe(self, chance):
        return self.random.random() < chance

    def run(self, placements):
        while self.tally.placements < placements:
            self._new_cluster()
            for _ in range(PLACEMENTS_PER_CLUSTER):
                self._place()
        self.log.close()
        self.site.client.call("DELETE", KINDS["CSINode"].path)
        return self.tally

    def _new_cluster(self):
        site, random = self.site, self.random
        site.clear_pods_and_nodes()
        names = [f"n{next(self.serial)}" for _ in range(random.randint(4, 12))]
        site.client.create(*map(self._attach_limit, names), *map(self._node, names))
        for _ in range(random.randint(0, 2 * len(names))):
            meta = site.create(self._pod(nodeName=random.choice(names)))[0]["metadata"]
            if self.maybe(0.15):
                site.client.call("DELETE", f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}")
        # Once a pod is on the last node with the last claim, the scheduler has seen all that came before them.
        last = manifests.node(f"n{next(self.serial)}", "z", taints=[{"key": "last", "effect": "NoSchedule"}])
        spec = manifests.pod_spec(volumes=build.mounts("last"), tolerations=[{"key": "last"}])
        spec["nodeSelector"] = {ZONE: "z", HOSTNAME: last["metadata"]["name"]}
        _, pod = site.create(last, manifests.manifest("v1", "Pod", "last", spec=spec))
        wait_for("the scheduler to catch up", lambda: self._current(pod).get("spec", {}).get("nodeName"))

    def _current(self, pod):
        return self.site.kubelet.pods.get(pod["metadata"]["uid"], {})

    def _node(self, name):
        random = self.random
        labels = {"disk": random.choice(("ssd", "hdd")), "cores": str(random.choice((2, 8, 16)))}
        labels |= {"rack": f"r{random.randint(1, 4)}"} if self.maybe(0.85) else {}
        effects = ("NoSchedule", "PreferNoSchedule", "PreferNoSchedule")
        taints = [
            {"key": key, "value": "yes", "effect": random.choice(effects)}
            for key in ("gpu", "spot")
            if self.maybe(0.15)
        ]
        zone = random.choice("abc") if self.maybe(0.92) else None
        node = manifests.node(
            name, zone, random.choice((1, 2, 4, 8)), labels, taints=taints, unschedulable=self.maybe(0.1)
        )
        if node["spec"]["unschedulable"]:  # or a controller would add it at some moment of its own
            taints.append({"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"})
        node["status"]["allocatable"] |= {
            "memory": f"{random.choice((1, 4, 16))}Gi",
            "pods": random.choice(("3", "110", "110")),
        }
        node["status"]["allocatable"] |= {"example.com/gpu": "2"} if self.maybe(0.4) else {}
        node["status"]["images"] = [
            {"names": [name if ":" in name.rpartition("/")[2] else f"{name}:latest"], "sizeBytes": size << 20}
            for name, size in IMAGES.items()
            if self.maybe(0.5)
        ]
        return node

    def _attach_limit(self, name):
        limit = {"allocatable": {"count": self.random.randint(1, 2)}} if self.maybe(0.8) else {}
        drivers = [{"name": DRIVER, "nodeID": name} | limit]
        return manifests.manifest("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})

    def _volumes(self):
        claims = [self.random.choice(("in-a", "in-b"))] if self.maybe(0.15) else []
        claims += self.random.sample(DISKS, self.random.randint(1, 2)) if self.maybe(0.25) else []
        return [{"name": claim, "persistentVolumeClaim": {"claimName": claim}} for claim in claims]

    def _container(self, name, **more):
        sizes = {"cpu": ("0", "50m", "250m", "0.7"), "memory": ("0", "100Mi", "300M", "1Gi")}
        requests = {resource: self.random.choice(amounts) for resource, amounts in sizes.items() if self.maybe(0.8)}
        limits = {"example.com/gpu": "1"} if self.maybe(0.05) else {}
        image = self.random.choice(list(IMAGES))
        return {"name": name, "image": image, "resources": {"requests": requests, "limits": limits}} | more

    def _node_term(self):
        return self.random.choice(
            (
                build.node_term("disk", "ssd"),
                build.node_term(ZONE, "a", "b"),
                build.node_term("rack", "r1", operator="NotIn"),
                build.node_term("rack", operator="Exists"),
                build.node_term("cores", "4", operator=self.random.choice(("Gt", "Lt"))),
            )
        )

    def _pod_term(self):
        random = self.random
        reach = (
            {},
            {},
            {},
            {"namespaces": [self.other]},
            {"namespaceSelector": {}},
            {"namespaceSelector": build.selector(team="x")},
        )
        keys = {random.choice(("matchLabelKeys", "mismatchLabelKeys")): ["track"]} if self.maybe(0.15) else {}
        return build.term(random.choice(APPS), random.choice(KEYS), **random.choice(reach), **keys)

    def _affinity(self):
        random, nodes, affinity = self.random, {}, {}
        if self.maybe(0.2):
            nodes[REQUIRED] = {"nodeSelectorTerms": [self._node_term() for _ in range(random.randint(1, 2))]}
        if self.maybe(0.25):
            nodes[PREFERRED] = [{"weight": random.randint(1, 100), "preference": self._node_term()} for _ in range(2)]
        for side in ("podAffinity", "podAntiAffinity"):
            affinity[side] = {
                REQUIRED: [self._pod_term() for _ in range(2) if self.maybe(0.07)],
                PREFERRED: [
                    {"weight": random.randint(1, 100), "podAffinityTerm": self._pod_term()}
                    for _ in range(2)
                    if self.maybe(0.1)
                ],
            }
        return affinity | {"nodeAffinity": nodes}

    def _constraint(self, app, key):
        random, hard = self.random, self.maybe(0.5)
        more = {
            name: random.choice(("Honor", "Ignore"))
            for name in ("nodeAffinityPolicy", "nodeTaintsPolicy")
            if self.maybe(0.5)
        }
        more |= {"minDomains": random.randint(2, 5)} if hard and self.maybe(0.25) else {}
        more |= random.choice(({}, {}, {}, {}, {"matchLabelKeys": ["track"]}, {"labelSelector": {}}))
        return build.spread(
            app if self.maybe(0.8) else random.choice(APPS), key, hard, maxSkew=random.choice((1, 1, 2)), **more
        )

    def _pod(self, **fixed):
        random = self.random
        app, at_home = random.choice(APPS), self.maybe(0.85)
        port = {"containerPort": 80, "hostPort": 80, "protocol": random.choice(("TCP", "TCP", "UDP"))}
        ports = [port | {"hostIP": random.choice(("", "0.0.0.0", "127.0.0.1", "127.0.0.2"))}] if self.maybe(0.2) else []
        inits = (self._container("side", restartPolicy="Always"), self._container("init"))
        spec = {
            "containers": [self._container("main", ports=ports)],
            "initContainers": [each for each in random.sample(inits, 2) if self.maybe(0.25)],
            "affinity": self._affinity(),
            "topologySpreadConstraints": [self._constraint(app, key) for key in KEYS if self.maybe(0.22)],
            "tolerations": [
                each for each in ({"key": "gpu", "value": "yes"}, {"operator": "Exists"}) if self.maybe(0.15)
            ],
            "nodeSelector": {"disk": "ssd"} if self.maybe(0.1) else {},
            "volumes": self._volumes() if at_home else [],
            "schedulerName": PACKING_SCHEDULER if self.maybe(0.2) else "default-scheduler",
        }
        spec |= {"resources": {"requests": {"cpu": "2200m"}}} if self.maybe(0.08) else {}
        spec |= {"runtimeClassName": "sandbox"} if self.maybe(0.1) else {}
        meta = {
            "namespace": self.site.name if at_home else self.other,
            "labels": {"app": app, "track": random.choice("xy")},
        }
        if at_home and self.maybe(0.7):
            meta["labels"]["owner"] = app
            owner = {"apiVersion": "v1", "kind": "ReplicationController", "name": app, "uid": self.owners[app]}
            meta["ownerReferences"] = [owner | {"controller": True}]
        return manifests.manifest("v1", "Pod", f"p{next(self.serial)}", meta, spec=spec | fixed)

    def _cluster(self):
        kinds = (
            KINDS[name] for name in ("Namespace", "Node", "CSINode", "Pod", "PersistentVolume", "PersistentVolumeClaim")
        )
        return Cluster(
            build.decoded(item | {"kind": kind.name}) for kind in kinds for item in self.site.client.items(kind.path)
        )

    def _place(self):
        cluster, tally = self._cluster(), self.tally
        (created,) = self.site.create(self._pod())
        pod = build.decoded(created)
        ours = forecast(Layout(cluster), pod, None)
        predicted = {name: each.score for each in ours.classes for name in each.names}

        def verdict():
            current = build.decoded(self._current(created) or created)
            return current if current.node or current.conditions else None

        chosen = wait_for("the scheduler's verdict", verdict).node
        scores = {node: int(score) for name, node, score in _SCORED.findall(self.log.read()) if name == pod.name}
        feasible = scores.keys() or {chosen} - {""}
        tally.placements += 1
        tally.placed += bool(chosen)
        tally.refusals.update(ours.refusals.keys())
        tally.wrongly_feasible += [(name, created["spec"]) for name in predicted.keys() - feasible]
        tally.wrongly_refused += [(name, created["spec"]) for name in feasible - predicted.keys()]
        if scores and scores.keys() == predicted.keys():
            tally.contested += 1
            tally.top_choice += predicted[chosen] == max(predicted.values())
            tally.same_scores += len({scores[name] - predicted[name] for name in scores}) == 1
        if not chosen:
            self.site.client.call("DELETE", f"/api/v1/namespaces/{pod.namespace}/pods/{pod.name}")
