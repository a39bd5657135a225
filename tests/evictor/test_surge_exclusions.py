"""Pods that cannot surge, or not yet."""

import pytest
from msgspec.structs import replace

from tests.evictor.test_surge import DEPLOYMENT, ON, TWO_AT_LEAST, Watched, tainted
from tests.support import build
from tests.support.build import TAINTS, policy
from unseat.base.selectors import Selector
from unseat.base.wellknown import SURGE, TEMPLATE_HASH, ZONE
from unseat.model import PersistentVolumeClaim, PodDisruptionBudget, Service
from unseat_lab.manifests import manifest


def quota(hard, **spec):
    return manifest("v1", "ResourceQuota", "team", {"namespace": "default"}, spec={"hard": hard} | spec)


BY_HASH = Selector.of({TEMPLATE_HASH: "abc"})
FROZEN = PodDisruptionBudget("b", "b", "default", Selector.of({"app": "web"}), allowed=1, allows_none=True)
EXCLUSIONS = {
    "strategy is Recreate": lambda world: world.put(replace(DEPLOYMENT, recreate=True)),
    "maxSurge is 0": lambda world: world.put(replace(DEPLOYMENT, no_max_surge=True)),
    "its Deployment is annotated": lambda world: world.put(replace(DEPLOYMENT, annotations={SURGE: "false"})),
    "it is annotated": lambda world: world.change(world.pod("web-0"), annotations={SURGE: "False"}),
    "only a Deployment": lambda world: world.change(world.cluster.owners["default/web"], controller=None),
    "its ReplicaSet is not known": lambda world: world.put(world.cluster.owners["default/web"], removed=True),
    "since it lacks the label": lambda world: world.change(world.pod("web-0"), labels={"app": "web"}),
    "since its Deployment is not known": lambda world: (
        world.put(DEPLOYMENT, removed=True),
        world.change(world.pod("web-0"), labels={"app": "web"}),
    ),
    "claim data cannot": lambda world: (
        world.put(PersistentVolumeClaim("data", "data", "default")),
        world.change(world.pod("web-0"), claims=("data",)),
    ),
    "Service s selects": lambda world: world.put(Service("s", "s", "default", BY_HASH)),
    "PodDisruptionBudget b selects": lambda world: world.put(replace(FROZEN, selector=BY_HASH, allows_none=False)),
    "no eviction at all": lambda world: world.put(FROZEN),
    "too little pods": lambda world: world.add(quota({"pods": "1"})),
    "too little requests.cpu": lambda world: world.add(quota({"cpu": "1500m"})),
    "too little limits.cpu": lambda world: world.add(quota({"limits.cpu": "1"}, scopes=["NotBestEffort"])),
}


@pytest.mark.parametrize("why", EXCLUSIONS)
def test_a_pod_that_cannot_surge_is_treated_as_without_surge_and_told_why(why):
    world = tainted(**build.requesting(cpu="1"))
    EXCLUSIONS[why](world)
    for plugins, settings, verdict, reason in (
        ({TAINTS: {}}, ON, "evict", "taint"),
        (TWO_AT_LEAST, ON, "spare", "min-replicas"),
        ({TAINTS: {}}, ON | {"lastPod": "spare"}, "spare", "last-pod"),
    ):
        decision = world.plan(policy(plugins, settings))["web-0"]
        assert (decision.verdict, decision.reason, decision.surged) == (verdict, reason, False)
        assert why in decision.detail


def test_a_pod_stays_while_its_deployment_is_unknown_or_has_a_typo():
    world = tainted()
    for removed, expected in ((True, ("wait", "unknown-deployment")), (False, ("spare", "bad-annotation"))):
        world.put(replace(DEPLOYMENT, annotations={SURGE: "ture"}), removed=removed)
        decision = world.plan(policy({TAINTS: {}}, ON))["web-0"]
        assert (decision.verdict, decision.reason) == expected
    assert (decision.target, decision.surged) == (None, False)
    simulation = Watched(world)
    assert simulation.run(10) == []
    world.put(DEPLOYMENT)
    assert simulation.run(10) == ["web-0"]


def test_a_pod_waits_for_a_quota_that_a_neighbours_surplus_pod_fills():
    world = tainted()
    world.add(quota({"pods": "3"}))
    world.deployment("mail", "a2 a2")
    world.change(world.cluster.owners["default/mail"], replicas=1)
    assert world.plan(policy({TAINTS: {}}, ON))["web-0"].reason == "queued"


def test_a_shared_claim_and_a_quota_for_other_pods_exclude_nothing():
    world = tainted()
    world.add(quota({"pods": "0"}, scopes=["Terminating"]))
    world.put(PersistentVolumeClaim("data", "data", "default", many_nodes=True))
    world.change(world.pod("web-0"), claims=("data",))
    assert world.plan(policy({TAINTS: {}}, ON))["web-0"].surged


@pytest.mark.parametrize(("nodes", "surged"), [((), False), (("b1",), True)])
def test_a_pod_that_repels_its_own_kind_surges_only_if_a_node_is_left(nodes, surged):
    decision = tainted("a1", *nodes, affinity=build.repels("web", ZONE)).plan(policy({TAINTS: {}}, ON))["web-0"]
    assert (decision.verdict, decision.surged) == ("evict", surged)


def test_surges_wait_for_each_other_where_a_quota_has_room_for_one():
    world = tainted()
    world.deployment("mail", "a1")
    world.add(quota({"pods": "3"}))
    simulation, sizes = Watched(world), []
    assert len(simulation.run(30, each=lambda: sizes.append(len(world.cluster.pods)))) == 2
    assert (max(sizes), simulation.fewest) == (3, {"web": 1, "mail": 1})
