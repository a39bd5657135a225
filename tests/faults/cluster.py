"""The true cluster, whose controllers run on the loop, and the trouble that each seed starts with."""

from collections import Counter
from random import Random

from tests.faults.admission import Admission
from tests.faults.controllers import RetryingControllers
from tests.faults.preemption import PreemptingScheduler
from tests.faults.rollouts import Rollout
from tests.support import build
from tests.support.build import ANTI_AFFINITY, CONSOLIDATE, DUPLICATES, HIGH, LOW, MAKE_ROOM, SPREAD, TAINTS
from tests.support.world import START, World
from unseat.base.wellknown import EVICT, ZONE
from unseat.model import Condition, Node
from unseat_lab import manifests

NODES = ("a1", "b1", "a2", "b2", "a3", "b3")
LOW_TARGET, HIGH_THRESHOLD = 50, 30  # percent of a node's cpu
_ARGS = {
    SPREAD: build.BOTH_KINDS,
    LOW: {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": LOW_TARGET}},
    HIGH: {"thresholds": {"cpu": HIGH_THRESHOLD}},
}
LIMITS = ("maxNoOfPodsToEvictTotal", "maxNoOfPodsToEvictPerNode", "maxNoOfPodsToEvictPerNamespace")


def app_of(pod):
    return pod.labels["app"]


class RunningWorld(World):
    controllers_type, scheduler_type = RetryingControllers, PreemptingScheduler

    def __init__(self, loop, seed):
        self.loop, self.seed, self._stirred = loop, seed, False
        super().__init__(seed=seed)
        self.floors = {}  # the ready pods that each app's PDB asks for
        self.unavailable = {}  # the maxUnavailable of each PDB that has one
        self.specs = {}  # what each pod template was decoded from
        self.rollouts = {}  # by app
        self.admission = Admission(self)
        self.admit = self.admission.create
        self.reconcilers.insert(0, self._roll)
        self.listeners.append(self._stir)

    # In whole microseconds, so that a timestamp is the same after `wire` has written it.
    now = property(lambda self: round(START + self.loop.now, 6), lambda self, _: None)

    def change(self, item, **fields):
        """A running pod's Ready condition follows its readiness."""
        if "ready" in fields and "conditions" not in fields:
            ready = Condition("Ready", str(fields["ready"]), since=fields.get("started", self.now))
            fields["conditions"] = (*(each for each in item.conditions if each.type != "Ready"), ready)
        return super().change(item, **fields)

    def twin(self, seed):
        """A copy that unseat does not touch. Its nodes get and lose the same taints."""
        twin = RunningWorld(self.loop, seed)
        twin.start_seconds, twin.stop_seconds, twin.specs = self.start_seconds, self.stop_seconds, self.specs
        twin.kubelet.broken = set(self.kubelet.broken)
        for item in self.cluster.objects():
            twin.put(item)
        for app, each in self.rollouts.items():
            twin.rollouts[app] = Rollout(twin, self.cluster.owners[each.revisions[0]], *each.strategy)

        def copy_taints(old, new):
            if isinstance(new, Node) and old and old.taints != new.taints:
                twin.change(twin.cluster.nodes[new.name], taints=new.taints)

        self.listeners.append(copy_taints)
        return twin

    def fail_probe(self, pod, seconds):
        def recover():
            if (current := self.cluster.pods.get(pod.uid)) and current.active:
                self.change(current, ready=True)

        if pod.serving:
            self.change(pod, ready=False)
            self.loop.after(seconds, recover)

    def _roll(self):
        for rollout in self.rollouts.values():
            rollout.reconcile()

    def _stir(self, *_):
        if not self._stirred:
            self._stirred = True
            self.loop.after(self.random.uniform(0.01, 0.3), self._reconcile)

    def _reconcile(self):
        self.schedule()
        self._stirred = False
        for moment, act in self._timers:
            self.loop.after(moment - self.now, act)
        self._timers = []

    def deploy(self, app, nodes, kind="ReplicaSet", labels=None, **spec):
        pods = super().deploy(app, nodes, kind, labels=labels, **spec)
        self.specs[pods[0].template] = manifests.pod_spec(**spec)
        return pods

    def budget(self, app, unavailable):
        self.unavailable[app] = unavailable
        self.floors[app] = len(self.pods(app)) - unavailable
        super().budget(app, unavailable)

    def budget_allows(self, pod):
        app = pod.labels["app"]
        ready = sum(each.ready for each in self.pods(app))
        return pod.phase == "Pending" or ready - pod.ready >= self.floors.get(app, 0)


def _tainted(world, nodes):
    world.deploy("web", [nodes[0], *world.random.choices(nodes[:2], k=world.random.randint(2, 3))])
    world.loop.after(world.random.uniform(0, 3), world.taint, nodes[0])


def _duplicated(world, nodes):
    world.deploy("twin", [nodes[1]] * world.random.randint(2, 4), world.random.choice(("ReplicaSet", "StatefulSet")))


def _skewed(world, nodes):
    constraint = build.spread("zonal", hard=world.random.random() < 0.7)
    homes = world.random.choices(nodes[1::2], k=world.random.randint(2, 5))
    world.deploy("zonal", homes, topologySpreadConstraints=[constraint])


def _repelling(world, nodes):
    kind = world.random.choice(("ReplicaSet", "StatefulSet", "Job"))  # a Job's size is inferred from its pods
    world.deploy("shy", [nodes[2]] * world.random.randint(2, 3), kind, affinity=build.repels("shy"))


def _overloaded(world, nodes):
    for index, node in enumerate(nodes[: len(nodes) // 2]):
        world.deploy(f"heavy{index}", [node] * 3, cpu="900m")


def _underused(world, nodes):
    world.deploy("base", nodes[-2:], **build.sized(1500))
    for index, node in enumerate(nodes[:-2]):
        world.deploy(f"light{index}", [node] * world.random.randint(1, 2), **build.sized(250))


def _tied_to_a_full_zone(world, nodes):
    """Node a1 can go once a pod of a2 has moved to the other zone."""
    for name in nodes[1:4]:
        (pod,) = world.deploy(f"pinned-{name}", [name], **build.sized(2000))
        world.change(pod, annotations={EVICT: "false"})
    world.deploy("tied", ["a1"] * world.random.randint(1, 3), nodeSelector={ZONE: "a"}, **build.sized(600))
    world.deploy("roaming", ["a2", *nodes[3:]], **build.sized(1500))


def _fragmented(world, nodes):
    world.deploy("filler", [*nodes, nodes[0]], cpu="1")
    world.pending("big", cpu="3500m")


_PLACEMENT = {TAINTS: _tainted, DUPLICATES: _duplicated, SPREAD: _skewed, ANTI_AFFINITY: _repelling}
_WEIGHING = {LOW: _overloaded, HIGH: _underused, MAKE_ROOM: _fragmented}


def populate(world):
    """Returns the policy's plugins, its settings and its limits."""
    random = world.random
    nodes = NODES[: random.randint(3, 6)]
    for name in nodes:
        world.node(name)
    world.start_seconds, world.stop_seconds = random.choice((0.3, 1, 3)), random.choice((0.3, 1, 3))
    weighing = [random.choice(list(_WEIGHING))] if random.random() < 0.4 else []
    if weighing == [HIGH] and Random(f"consolidate {world.seed}").random() < 0.5:
        weighing = [CONSOLIDATE]
    chosen = weighing + random.sample(list(_PLACEMENT), random.randint(1, 2) - len(weighing))
    for name in chosen:
        (_PLACEMENT | _WEIGHING | {CONSOLIDATE: _tied_to_a_full_zone})[name](world, nodes)
    sizes = Counter(pod.labels["app"] for pod in world.cluster.pods.values() if pod.ready)
    for app in sizes:
        if random.random() < 0.3:
            world.budget(app, random.choice((1, 1, 2)))
    plugins = {"DefaultEvictor": {"minReplicas": random.choice((0, min(sizes.values())))}}
    settings = {
        "settle": random.choice(("0s", "0s", "2s")),
        "maxUnavailablePerWorkload": random.choice((1, 2, "100%", "100%")),
        "evictionsPerSecond": random.choice((0.5, 5, 5)),
        "moveTimeout": "60s",
        "burst": random.choice((1, 10)),
        "holdNodes": bool(weighing) and random.random() < 0.85,
    }
    limits = {random.choice(LIMITS): random.randint(1, 3)} if random.random() < 0.25 else {}
    return plugins | {name: _ARGS.get(name, {}) for name in chosen}, settings, limits
