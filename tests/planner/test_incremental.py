"""After any sequence of changes, the engine's plans are those that a new engine would make."""

import pytest
from msgspec.structs import replace

from tests.support import build
from tests.support.random_worlds import (
    APPS,
    POOLS,
    add_node,
    add_revisions_and_roles,
    change_peers,
    change_where_pods_run,
    placement_plugins,
    pod_spec,
    random_world,
    some,
    utilization_plugins,
    utilization_settings,
)
from unseat import model
from unseat.base import wellknown
from unseat.base.selectors import Selector
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import RECENTLY_READY_SECONDS
from unseat.protocol.messages import Cause, Move
from unseat_planner.engine.engine import Engine

STATUS = {
    "PodLifeTime": {"maxPodLifeTimeSeconds": 86500},
    "RemoveFailedPods": {"minPodLifetimeSeconds": 86450},
    "RemovePodsHavingTooManyRestarts": {"podRestartThreshold": 3},
}
EVICTOR_ARGS = {
    "nodeFit": True,
    "minReplicas": 3,
    "minPodAge": "24h1m",
    "priorityThreshold": {"name": "high"},
    "namespaceLabelSelector": {"matchExpressions": [{"key": "team", "operator": "NotIn", "values": ["y"]}]},
    "podProtections": {"extraEnabled": ["PodsWithoutPDB"], "defaultDisabled": ["DaemonSetPods"]},
}
TERMS = (
    {wellknown.EVICT: "false"},
    {wellknown.PREFER_NO_EVICTION: ""},
    {wellknown.STEERING: "false", wellknown.SURGE: "false"},
    {wellknown.WINDOWS: '{cron: "* * * * *", duration: 25s}'},
)
TAINT_CHOICES = (
    model.Taint("maintenance", "NoSchedule"),
    model.Taint("maintenance", "PreferNoSchedule"),
    model.Taint("node.cilium.io/agent-not-ready", "NoSchedule"),
    model.Taint("karpenter.sh/disrupted", "NoSchedule"),
    model.CORDON_TAINT,
)


def change_pod(world, engine, random):
    pod = random.choice(list(world.cluster.pods.values()))
    fields = random.choice(
        (
            {"ready": not pod.ready},
            {"terminating": True},
            {"phase": "Failed"},
            {"node": random.choice(["", *world.cluster.nodes])},
            {"labels": pod.labels | {"app": random.choice(APPS)}},
            {
                "labels": pod.labels
                | {"tier": random.choice(("front", "back")), wellknown.REVISION: random.choice("12")}
            },
            {"annotations": random.choice(({}, {wellknown.EVICT: "true"}, {wellknown.DO_NOT_DISRUPT: "24h2m"}))},
            {"containers": (model.ContainerState("main", random.randint(1, 5)),)},
            {"labels": pod.labels | {"unselected": random.choice("12")}},
            {"claims": ("data",)},
            {"template": replace(pod.template, restart_policy=random.choice(("Always", "Never")))},
            {"labels": pod.labels | {min(wellknown.GANG_KEYS): "gang"}},
            {"conditions": (model.Condition("Ready", "True", since=world.now),), "ready": True},
            {"conditions": (model.Condition("PodScheduled", "False", "Unschedulable"),)},
            {"uid": f"extra-{random.random()}", "name": f"extra-{random.random()}", "created": world.now},
            None,
        )
    )
    if fields:
        world.change(pod, **fields)
    elif len(world.cluster.pods) > 1:
        world.put(pod, removed=True)


def change_node(world, engine, random):
    node = random.choice(list(world.cluster.nodes.values()))
    fields = random.choice(
        (
            {"taints": ()},
            {"taints": (random.choice(TAINT_CHOICES),)},
            {"ready": not node.ready},
            {"images": dict.fromkeys(random.choice(list(world.cluster.pods.values())).template.images, 900 * 2**20)},
            {"minor_version": random.choice((34, 36))},
            {"annotations": {min(wellknown.NO_SCALE_DOWN): "true"}},
            {"held_by": None if node.held_by else "default"},
            {"labels": node.labels | {"pool": random.choice(POOLS)}},
            {"labels": node.labels | {wellknown.ZONE: random.choice("abcd")}},
            {"allocatable": node.allocatable | {"cpu": random.choice((300, 1000, 8000))}},
            {"annotations": random.choice(({}, {wellknown.DO_NOT_DISRUPT: "true"}))},
            None,
        )
    )
    if fields:
        world.change(node, **fields)
    elif len(world.cluster.nodes) > 1:
        world.put(node, removed=True)


def change_move(world, engine, random):
    if engine.moves and random.random() < 0.5:
        uid = random.choice(sorted(engine.moves))
        landed = replace(engine.moves[uid], landed="a0")
        engine.feedback.set_move(
            uid,
            random.choice((None, None, landed, replace(engine.moves[uid], state=random.choice(("retry", "denied"))))),
        )
    else:
        pod = random.choice(list(world.cluster.pods.values()))
        cause = random.choice([*sorted(engine.plans), Cause("", "", "")])
        target = random.choice([None, *world.cluster.nodes])
        engine.feedback.set_move(pod.uid, Move(pod, "", cause, "", "", world.now, "evicted", target))


def place_pod(world, engine, random):
    """Its moveCooldown ends within a few steps."""
    pod = random.choice(list(world.cluster.pods.values()))
    world.change(pod, created=world.now - engine.policy.settings.move_cooldown + random.choice((12, 50, 300)))
    engine.feedback.add_placed([pod.uid])


def change_refusal(world, engine, random):
    wanted = sorted(each.uid for plan in engine.plans.values() for each in plan.findings if each.verdict == "evict")
    uid = random.choice(wanted or sorted(world.cluster.pods))
    if engine.feedback.refused and random.random() < 0.2:
        engine.feedback.set_refused(random.choice(sorted(engine.feedback.refused)), None)
    else:
        engine.feedback.set_refused(uid, world.now + random.choice((12, 50, 300)))


def change_other(world, engine, random):
    app, cluster = random.choice(APPS), world.cluster
    owner = random.choice([*cluster.owners.values(), model.ReplicaSet("none", "none", "default")])
    node = random.choice(sorted(cluster.nodes))
    item = random.choice(
        (
            model.PodDisruptionBudget(app, app, "default", Selector.of({"app": app}), allowed=random.randint(0, 2)),
            model.PriorityClass("high", "high", value=random.choice((5, 50))),
            model.Namespace("default", "default", labels={"team": random.choice("xxyz")}),
            model.Namespace("default", "default", annotations=random.choice(TERMS)),
            model.Namespace("other", "other", labels={"team": random.choice("xz")}),
            model.Service(app, app, "default", selector=Selector.of({"app": app})),
            model.CSINode(node, node, limits={"disk": random.randint(0, 1)}),
            replace(owner, min_ready_seconds=30),
            replace(owner, demand=model.Demand((("cpu", 900),), 900, 200 * 2**20)),
            replace(owner, ordered=True) if isinstance(owner, model.StatefulSet) else owner,
            replace(owner, replicas=random.randint(0, 5)),
            replace(owner, pod_labels={"app": app, "tier": "front"}),
            *map(build.decoded, build.bound_claim("data", random.choice("abc"))),
        )
    )
    world.put(item, removed=random.random() < 0.25)


def attach_volume(world, engine, random):
    """A volume that one node can attach at a time, which ties its pods together."""
    volume, claim = map(build.decoded, build.bound_claim("data", random.choice("abc")))
    world.change(volume, driver="disk", single_node=True, local=random.random() < 0.5)
    world.put(claim)
    world.change(random.choice(list(world.cluster.pods.values())), claims=("data",))


def grow(world, engine, random):
    if random.random() < 0.5:
        return add_node(world, f"{random.choice('abcd')}{random.randint(0, 9)}")
    app, kind = random.choice(APPS), random.choice(("ReplicaSet", "ReplicaSet", "Job", "DaemonSet", None))
    homes = random.choices(list(world.cluster.nodes), k=random.randint(1, 3))
    namespace = random.choice(("default", "default", "other"))
    return world.deploy(f"{app}{random.randint(0, 999)}", homes, kind, namespace, workload=app, **pod_spec(random, app))


CHANGES = (change_pod, change_pod, change_node, change_node, change_move, change_refusal, change_other, grow)


def change_steering(world, engine, random):
    engine.feedback.set_unsteered(random.choice(({}, {}, {"": world.now + 30}, {"default-scheduler": world.now + 12})))


def serve_intent(world, engine, random):
    """Opens a move as the plan has it, so that groups begin."""
    plans = (plan for _, plan in sorted(engine.plans.items()))
    intents = [(plan.cause, each) for plan in plans for each in plan.findings if each.verdict == "evict"]
    cause, finding = random.choice(intents or [(None, None)])
    if finding and (pod := world.cluster.pods.get(finding.uid)):
        engine.feedback.set_move(
            pod.uid, Move(pod, "", cause, finding.reason, "", world.now, "evicted", finding.target)
        )


def change_for_surge(world, engine, random):
    app, pod = random.choice(APPS), random.choice(list(world.cluster.pods.values()))
    selector = Selector.of({"tier": "front"} if random.random() < 0.3 else {"app": app})
    least = {"min_available": True, "desired_healthy": len(world.pods(app)), "allows_none": random.random() < 0.2}
    item = random.choice(
        (
            model.Deployment(f"deployment/default/{app}", app, "default", recreate=random.random() < 0.5),
            model.ResourceQuota("q", "q", "default", {"pods": len(world.cluster.pods) + random.randint(0, 1)}),
            model.Service(app, app, "default", Selector.of({wellknown.TEMPLATE_HASH: "abc"})),
            model.PodDisruptionBudget(app, app, "default", selector, **least),
        )
    )
    world.put(item, removed=random.random() < 0.25)
    ready = random.random() < 0.7
    since = world.now - random.choice((0, RECENTLY_READY_SECONDS - 30))
    world.change(pod, ready=ready, conditions=(model.Condition("Ready", str(ready), "", since),))


def cost_settings(random):
    pools = [{"nodeSelector": f"{wellknown.ZONE}=a", "minNodes": random.randint(0, 2)}]
    return {"pools": pools, "reserve": random.choice(({}, {}, {"nodes": 1}, {"zones": 1})), "moveCooldown": "50s"}


def change_price(world, engine, random):
    node = random.choice(list(world.cluster.nodes.values()))
    world.put(model.NodePrice(node.name, node.name, per_hour=random.choice((0, 0.1, 1))), removed=random.random() < 0.2)
    if random.random() < 0.3:
        world.change(node, labels=node.labels | {"karpenter.sh/capacity-type": random.choice(("spot", "on-demand"))})
    if random.random() < 0.3:
        world.change(random.choice(list(world.cluster.pods.values())), created=world.now)


def check_history(seed, steps=40, steering=False, surge=False, unfit=False, peers=False, prices=False):
    world = random_world(seed, replicas=(1, 3) if surge else (1, 6))
    for pod in list(world.cluster.pods.values()) if surge else ():
        world.put(model.Deployment(f"deployment/{pod.owner_uid}", pod.owner.name, "default"))
        world.change(pod, labels=pod.labels | {wellknown.TEMPLATE_HASH: "abc"})
    if peers:
        add_revisions_and_roles(world)
    random = world.random
    world.put(model.PriorityClass("high", "high", value=50))
    plugins = placement_plugins(random) | {name: STATUS[name] for name in some(random, STATUS, 0.4)}
    plugins["DefaultEvictor"] = {name: EVICTOR_ARGS[name] for name in some(random, EVICTOR_ARGS, 0.15)}
    settings = random.choice(({}, {"settle": "10s", "balanceSettle": "20s", "transientTaintSettle": "30s"}))
    if seed % 5 == 0:
        plugins[build.DUPLICATES] = {"excludeOwnerKinds": ["Deployment"]}
        plugins["PodLifeTime"] = STATUS["PodLifeTime"] | {"ownerKinds": {"include": ["Deployment"]}}
    if prices:
        plugins[build.CONSOLIDATE] = {"spot": random.choice(("never", "replicated", "always"))}
        settings |= utilization_settings(world) | cost_settings(random)
    elif seed % 2:
        plugins |= utilization_plugins(world)
        settings |= utilization_settings(world)
    if surge:
        settings |= {"surge": seed % 4 > 0, "lastPod": random.choice(("evict", "spare"))}
    elif seed % 3 == 0 or (peers and seed % 3 == 1):
        settings |= build.DEFAULTS
    policy = build.policy(plugins, settings | {"steering": steering})
    changes = (*CHANGES, change_steering, serve_intent, serve_intent) if steering else CHANGES
    changes += (place_pod,) * 3 * (seed % 4 == 1)
    changes += (change_for_surge,) * 3 * surge + (change_peers,) * 6 * peers + (change_price,) * 3 * prices
    if unfit:
        changes += (lambda world, _, random: change_where_pods_run(world, random),) * len(changes) * 2
        for node in list(world.cluster.nodes.values()) if seed % 3 else ():
            world.change(node, labels=node.labels | {wellknown.ARCH: random.choice(("amd64", "arm64"))})
    engine, published, findings = Engine(policy, world.cluster), {}, 0
    world.listeners.append(engine.observe)
    for step in range(steps):
        if random.random() < 0.05:
            attach_volume(world, engine, random)
        for _ in range(random.choice((0, 1, 1, 1, 3))):
            random.choice(changes)(world, engine, random)
        world.now += 20 if seed % 2 or prices else 5  # past the pause after a search
        published |= {plan.cause: plan for plan in engine.finish(world.now)}
        objects = list(world.cluster.objects())
        random.shuffle(objects)
        fresh = Engine(policy, Cluster(objects), engine.moves.values())
        fresh.inherit_state(engine)
        fresh.finish(world.now)
        assert {cause: plan for cause, plan in published.items() if plan.findings} == fresh.plans, f"step {step}"
        findings += len(fresh.plans)
    return findings


@pytest.mark.one_mode
@pytest.mark.parametrize("batch", range(8))
def test_incremental_plans_equal_plans_from_scratch(batch):
    assert sum(check_history(seed) for seed in range(batch * 20, batch * 20 + 20)) > 700


@pytest.mark.one_mode
@pytest.mark.parametrize("batch", range(3))
def test_incremental_plans_equal_plans_from_scratch_with_steering(batch):
    assert sum(check_history(seed, steering=True) for seed in range(batch * 20, batch * 20 + 20)) > 600


def test_incremental_plans_equal_plans_from_scratch_with_revisions_and_roles(steering):
    assert sum(check_history(seed, steering=steering, peers=True) for seed in range(12)) > 200


def test_incremental_plans_equal_plans_from_scratch_with_surge(steering):
    assert sum(check_history(seed, steering=steering, surge=True) for seed in range(24)) > 400


def test_incremental_plans_equal_plans_from_scratch_with_nodes_on_which_pods_would_not_run(steering):
    assert sum(check_history(seed, steering=steering, unfit=True) for seed in range(20)) > 400


def test_incremental_plans_equal_plans_from_scratch_with_prices(steering):
    assert sum(check_history(seed, steering=steering, prices=True) for seed in range(16)) > 300
