"""Seeded clusters and policies with a bit of everything wrong."""

from msgspec.structs import replace

from tests.support import build
from tests.support.build import ANTI_AFFINITY, DUPLICATES, HIGH, LOW, MAKE_ROOM, NODE_AFFINITY, SPREAD, TAINTS
from tests.support.world import World
from unseat import model
from unseat.base import wellknown
from unseat.base.selectors import Selector
from unseat.base.wellknown import ARCH, HOSTNAME, OS, RESTART_ALL_CONTAINERS, ZONE
from unseat.cluster.stalls import STALL_SECONDS

APPS = ("web", "api", "db", "job")
POOLS = ("spot", "steady")
CRASHING = (model.ContainerState("main", 5, "CrashLoopBackOff"),)
PLACEMENT = {
    TAINTS: {"includePreferNoSchedule": True},
    NODE_AFFINITY: build.BOTH_TYPES,
    ANTI_AFFINITY: {},
    DUPLICATES: {},
    SPREAD: build.BOTH_KINDS,
}


def some(random, choices, chance=0.6):
    return [choice for choice in choices if random.random() < chance] or [random.choice(list(choices))]


def add_node(world, name):
    random = world.random
    effect = random.choice(("NoSchedule", "PreferNoSchedule"))
    taints = [{"key": "maintenance", "effect": effect}] if random.random() < 0.12 else []
    labels = {"pool": random.choice(POOLS)}
    zone = name[0] if random.random() < 0.95 else None
    cordoned = random.random() < 0.08
    world.node(name, zone=zone, cpu=random.choice((1, 2, 4, 8)), labels=labels, taints=taints, unschedulable=cordoned)


def pod_spec(random, app, apps=APPS):
    spec = {"cpu": random.choice(("100m", "250m", "500m")), "affinity": {}, "priority": random.choice((0, 0, 10))}
    if random.random() < 0.5:
        spec["topologySpreadConstraints"] = [
            build.spread(
                app,
                key,
                hard=random.random() < 0.6,
                maxSkew=random.choice((1, 1, 2)),
                nodeTaintsPolicy=random.choice(("Honor", "Ignore")),
                nodeAffinityPolicy=random.choice(("Honor", "Honor", "Ignore")),
                **({"labelSelector": build.selector(tier="front")} if random.random() < 0.25 else {}),
            )
            for key in some(random, (ZONE, HOSTNAME))
        ]
    if random.random() < 0.25:
        wide = {"namespaceSelector": build.selector(team="x")} if random.random() < 0.3 else {}
        spec["affinity"] |= build.repels(random.choice(apps), random.choice((ZONE, HOSTNAME, HOSTNAME)), **wide)
    if random.random() < 0.25:
        spec["affinity"] |= random.choice((build.prefers, build.requires))("pool", random.choice(POOLS))
    if random.random() < 0.15:
        spec["tolerations"] = [{"key": "maintenance", "operator": "Exists"}]
    return spec


def random_world(seed, nodes=(3, 7), apps=(2, 4), replicas=(1, 6)):
    world = World(seed=seed)
    random = world.random
    for index in range(random.randint(*nodes)):
        add_node(world, f"{'abc'[index % 3]}{index}")
    names = list(world.cluster.nodes)
    chosen = APPS[: random.randint(*apps)]
    for app in chosen:
        homes = random.choices(some(random, names), k=random.randint(*replicas))
        kind = random.choice(("ReplicaSet", "ReplicaSet", "ReplicaSet", "StatefulSet"))
        world.deploy(
            app, homes, kind, labels={"tier": random.choice(("front", "back"))}, **pod_spec(random, app, chosen)
        )
    return world


def stall(world, node, ago=3600):
    """Pods of two workloads that came to the node some seconds ago, and have not started."""
    waiting = (model.ContainerState("main", waiting="ContainerCreating"),)
    fields = {"phase": "Pending", "ready": False, "started": world.now - ago, "containers": waiting}
    return [world.change(world.deploy(f"{app}-{node}", [node])[0], **fields) for app in ("mail", "auth")]


def change_where_pods_run(world, random):
    """Makes a node unfit for some pods, or fit again."""
    node, pod = (random.choice(list(each.values())) for each in (world.cluster.nodes, world.cluster.pods))
    needs = random.choice(({"os": "windows"}, {"features": (RESTART_ALL_CONTAINERS,)}, {"inline_drivers": ("disk",)}))
    notice = model.Taint("aws-node-termination-handler/rebalance-recommendation", "PreferNoSchedule")
    changes = (
        lambda: stall(world, node.name, STALL_SECONDS - random.choice((0, 30, 70))),
        lambda: world.change(node, warnings=random.choice(((), (), ("KernelDeadlock",), ("DrainInProgress",)))),
        lambda: world.change(node, taints=random.choice(((), (notice,)))),
        lambda: world.change(node, labels=node.labels | {OS: random.choice(("linux", "windows"))}),
        lambda: world.change(node, labels=node.labels | {ARCH: random.choice(("amd64", "arm64"))}),
        lambda: world.change(node, features=random.choice(((), (RESTART_ALL_CONTAINERS,)))),
        lambda: world.put(model.CSINode(node.name, node.name, drivers=random.choice(((), ("disk",))))),
        lambda: world.change(pod, ready=False, containers=CRASHING),
        lambda: world.change(pod, ready=True, containers=(), phase="Running", started=world.now),
        lambda: world.change(pod, ready=False, containers=(), phase="Pending"),
        lambda: world.change(pod, template=replace(pod.template, **needs)),
    )
    random.choice(changes)()


def add_revisions_and_roles(world):
    """A second revision of each workload, and an operator's resource."""
    random, names = world.random, list(world.cluster.nodes)
    for pod in list(world.cluster.pods.values()):
        world.change(pod, labels=pod.labels | {wellknown.REVISION: random.choice("12"), "track": "stable"})
    for app in APPS:
        homes = random.choices(names, k=random.randint(1, 2))
        world.deploy(f"{app}-canary", homes, workload=app, labels={"track": "canary"})
    world.deploy("ray", random.choices(names, k=4), "RayCluster", labels={"ray.io/node-type": "worker"})


def change_peers(world, engine, random):
    """Changes which pods stand in for each other, and which nodes are worth emptying."""
    selected = random.choice(({"track": "canary"}, {"track": "stable"}, {wellknown.REVISION: "1"}))
    name = random.choice(("one", "two"))
    pod, node = (random.choice(list(table.values())) for table in (world.cluster.pods, world.cluster.nodes))
    member = random.choice(world.pods("ray") or [pod])
    match random.randrange(7):
        case 0 | 1 | 2:
            world.put(model.Service(name, name, "default", Selector.of(selected)), removed=random.random() < 0.3)
        case 3:
            world.change(member, labels=member.labels | {"ray.io/node-type": random.choice(("head", "worker"))})
        case 4:
            marks = {random.choice((wellknown.DAEMONSET_POD, *wellknown.NO_REMOVAL)): "true"}
            world.change(pod, **random.choice(({"annotations": marks}, {"labels": pod.labels | marks})))
        case 5:
            world.change(node, allocatable=node.allocatable | {build.GPU: random.randint(0, 1)})
        case 6:
            world.change(node, labels=node.labels | {min(wellknown.CONTROL_PLANE_KEYS): ""})


def utilization_plugins(world):
    """Some of the strategies that weigh nodes, and pods for them to work on."""
    random, resources = world.random, ("cpu", "pods")[: world.random.randint(1, 2)]
    deviation = random.random() < 0.3
    low, high = (random.choice((5, 10)),) * 2 if deviation else (random.choice((10, 25)), random.choice((30, 50)))
    plugins = {
        LOW: {
            "thresholds": dict.fromkeys(resources, low),
            "targetThresholds": dict.fromkeys(resources, high),
            "useDeviationThresholds": deviation,
        },
        HIGH: {"thresholds": {"cpu": random.choice((15, 30, 60))}},
        MAKE_ROOM: {},
    }
    largest = max(node.allocatable["cpu"] for node in world.cluster.nodes.values())
    for index in range(random.randint(0, 2)):
        world.pending(f"big{index}", cpu=f"{largest - random.choice((50, 300, 600))}m", priority=10)
    return {name: plugins[name] for name in some(random, plugins, 0.7)}


def utilization_settings(world):
    world.scoring = world.random.choice(("LeastAllocated", "MostAllocated"))
    return {"schedulerScoring": world.scoring, "holdNodes": world.random.random() < 0.6}


def placement_plugins(random):
    return {name: PLACEMENT[name] for name in some(random, PLACEMENT)}
