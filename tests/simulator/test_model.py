"""The model of Kubernetes, without unseat."""

import math
from collections import Counter

import pytest

from tests.simulator.snapshots import UNREADY, app, budget, nodes
from tests.support import build
from tests.support.build import decoded
from tests.support.world import START
from unseat.base.wellknown import NO_SCALE_DOWN, SCALE_DOWN_CANDIDATE
from unseat.cluster.state import Cluster
from unseat.model import Sample
from unseat_sim.kubernetes import scheduler
from unseat_sim.kubernetes.autoscaler import Waits
from unseat_sim.kubernetes.model import Kubernetes


def model(*groups, seed=0):
    items = [item for group in groups for item in group if item["kind"] not in ("Job", "DaemonSet", "Workflow")]
    return Kubernetes(Cluster(map(decoded, items)), START, seed, start_seconds=10, stop_seconds=5)


def run(kubernetes, seconds=math.inf):
    end = kubernetes.now + seconds
    kubernetes.reconcile()
    while kubernetes.next_timer <= min(end, START + 86400):
        kubernetes.now = kubernetes.next_timer
        kubernetes.reconcile()


def named(kubernetes, name):
    return next((pod for pod in kubernetes.cluster.pods.values() if pod.name == name), None)


def evict(kubernetes, name):
    return kubernetes.evict(named(kubernetes, name).uid)


def test_a_replica_set_replaces_a_pod_at_once_and_the_replacement_takes_time_to_start():
    kubernetes = model(nodes("a1 a2"), app("web", "a1"))
    evict(kubernetes, "web-0")
    run(kubernetes, 0)
    old, new = kubernetes.cluster.pods.values()
    assert (old.terminating, new.node, new.ready) == (True, "a2", False)
    run(kubernetes)
    (new,) = kubernetes.cluster.pods.values()
    assert (new.ready, new.readiness_changed) == (True, START + 10)


@pytest.mark.parametrize(("policy", "second_created"), [("OrderedReady", 15), ("Parallel", 5)])
def test_a_stateful_set_makes_its_pods_again_by_name_once_they_have_gone(policy, second_created):
    database = app("db", "a1 a1", "StatefulSet")
    database[0]["spec"]["podManagementPolicy"] = policy
    kubernetes = model(nodes("a1 a2"), database)
    evict(kubernetes, "db-1")
    evict(kubernetes, "db-0")
    run(kubernetes)
    created = {pod.name: pod.created - START for pod in kubernetes.cluster.pods.values() if pod.ready}
    assert created == {"db-0": 5, "db-1": second_created}


@pytest.mark.parametrize(
    ("kind", "restart", "nodes_after"),
    [(None, "Always", []), ("Workflow", "Never", []), ("Job", "Never", ["a2"]), ("DaemonSet", "Always", ["a1"])],
)
def test_who_replaces_a_pod(kind, restart, nodes_after):
    kubernetes = model(nodes("a1 a2"), app("pod", "a1", kind, restartPolicy=restart, cpu="1"))
    evict(kubernetes, "pod-0")
    run(kubernetes)
    assert [pod.node for pod in kubernetes.cluster.pods.values()] == nodes_after


def test_the_eviction_api_honours_a_budget_whose_status_follows_its_pods():
    kubernetes = model(nodes("a1 a2"), app("web", "a1 a1 a1"), budget("web", 3, 2))
    assert evict(kubernetes, "web-0") is None
    assert evict(kubernetes, "web-1").reason == "pdb"
    assert not named(kubernetes, "web-1").terminating
    run(kubernetes)
    assert evict(kubernetes, "web-1") is None


def test_a_budget_without_a_status_goes_on_allowing_nothing():
    unfilled = budget("web", 2, 1)
    del unfilled[0]["status"]
    kubernetes = model(nodes("a1 a2"), app("web", "a1 a1"), unfilled)
    kubernetes.delete(named(kubernetes, "web-0").uid)
    run(kubernetes)
    assert evict(kubernetes, "web-1").reason == "pdb"


def test_a_workload_that_never_became_ready_is_not_cured_by_a_move():
    kubernetes = model(nodes("a1 a2"), app("broken", "a1 a1", status=UNREADY))
    evict(kubernetes, "broken-0")
    run(kubernetes)
    assert [(bool(pod.node), pod.ready) for pod in kubernetes.cluster.pods.values()] == [(True, False)] * 2


def test_a_pod_that_the_real_scheduler_refused_gets_none_of_the_nodes_that_it_was_refused():
    kubernetes = model(nodes("a1"), app("odd", "-"))
    run(kubernetes)
    assert named(kubernetes, "odd-0").node == ""
    kubernetes.put(decoded(nodes("a2")[0]))
    run(kubernetes)
    assert named(kubernetes, "odd-0").node == "a2"


def test_a_pod_without_room_is_tried_again_only_when_it_could_fit(monkeypatch):
    kubernetes = model(
        nodes("a1"), app("big", "a1", None, cpu="3"), app("small", "a1", None), app("next", "-", cpu="2")
    )
    run(kubernetes)
    tried, forecast = [], scheduler.forecast
    monkeypatch.setattr(scheduler, "forecast", lambda *args: tried.append(args[1].name) or forecast(*args))
    evict(kubernetes, "small-0")
    run(kubernetes)
    assert tried == []
    evict(kubernetes, "big-0")
    run(kubernetes)
    assert (tried, named(kubernetes, "next-0").node) == (["next-0"], "a1")


def test_ties_go_by_lot_with_the_seed():
    def landing(seed):
        kubernetes = model(nodes("a1 a2 a3"), app("web", "a1"), seed=seed)
        evict(kubernetes, "web-0")
        run(kubernetes)
        return next(iter(kubernetes.cluster.pods.values())).node

    landings = list(map(landing, range(20)))
    assert set(landings) == {"a2", "a3"}
    assert landings == list(map(landing, range(20)))


def test_only_as_many_placeholders_are_preempted_as_it_takes():
    spare = app("spare", "a2 a2 a2 a2", cpu="1", priority=-10)
    kubernetes = model(nodes("a1", unschedulable=True), nodes("a2"), app("web", "a1", cpu="2"), spare)
    evict(kubernetes, "web-0")
    run(kubernetes)
    placed = Counter((pod.labels["app"], pod.node) for pod in kubernetes.cluster.pods.values())
    assert placed == {("web", "a2"): 1, ("spare", "a2"): 2, ("spare", ""): 2}


def test_the_autoscaler_removes_a_node_that_has_only_daemons_left():
    kubernetes = model(nodes("a1 a2"), app("agent", "a1 a2", "DaemonSet"), app("web", "a1"))
    kubernetes.remove_empty_nodes(build.policy({}), Waits(60))
    run(kubernetes, 59)
    assert set(kubernetes.cluster.nodes) == {"a1", "a2"}
    run(kubernetes)
    assert set(kubernetes.cluster.nodes) == {pod.node for pod in kubernetes.cluster.pods.values()} == {"a1"}


@pytest.mark.parametrize("key", NO_SCALE_DOWN)
def test_the_autoscaler_keeps_a_node_for_as_long_as_it_is_marked_to_stay(key):
    kubernetes = model(nodes("a1 a2"), app("web", "a1"))
    kubernetes.change(kubernetes.cluster.nodes["a2"], annotations={key: "true"})
    kubernetes.remove_empty_nodes(build.policy({}), Waits(60))
    run(kubernetes, 600)
    assert set(kubernetes.cluster.nodes) == {"a1", "a2"}
    kubernetes.change(kubernetes.cluster.nodes["a2"], annotations={})
    run(kubernetes, 61)
    assert set(kubernetes.cluster.nodes) == {"a1"}


def marks(kubernetes):
    return {name: [(e.key, e.effect) for e in node.taints] for name, node in kubernetes.cluster.nodes.items()}


def test_cluster_autoscaler_marks_a_node_at_once_and_karpenter_only_as_it_goes():
    kubernetes = model(nodes("a1 a2", labels={"pool": "x"}), nodes("k1", labels={"karpenter.sh/nodepool": "k"}))
    kubernetes.remove_empty_nodes(build.policy({}, {"pools": [{"nodeSelector": "pool=x", "minNodes": 1}]}), Waits())
    run(kubernetes, 10)
    assert marks(kubernetes) == {"a1": [(SCALE_DOWN_CANDIDATE, "PreferNoSchedule")], "a2": [], "k1": []}
    run(kubernetes, 15)
    assert marks(kubernetes)["k1"] == [("karpenter.sh/disrupted", "NoSchedule")]
    run(kubernetes, 570)
    assert set(kubernetes.cluster.nodes) == {"a1", "a2"}
    run(kubernetes)
    assert marks(kubernetes) == {"a2": []}


def test_a_node_that_is_needed_again_loses_its_mark_and_another_goes_in_its_place():
    kubernetes = model(nodes("a1 a2", labels={"pool": "x"}), nodes("b1"), app("web", "b1"))
    kubernetes.remove_empty_nodes(build.policy({}, {"pools": [{"nodeSelector": "pool=x", "minNodes": 1}]}), Waits())
    run(kubernetes, 10)
    kubernetes.controllers.create_like(named(kubernetes, "web-0"), nominated="a1")
    run(kubernetes)
    assert marks(kubernetes) == {"a1": [], "b1": []}


def test_real_usage_moves_with_a_pod():
    cluster = Cluster(map(decoded, [*nodes("a1 a2"), *app("web", "a1")]))
    (uid,) = cluster.pods
    cluster.apply(Sample("a1", "a1", used={"cpu": 900}, pods={uid: (700, 0)}))
    cluster.apply(Sample("a2", "a2", used={"cpu": 100}))
    kubernetes = Kubernetes(cluster, START)
    kubernetes.evict(uid)
    run(kubernetes)
    kubernetes.now = kubernetes.next_deadline
    kubernetes.reconcile()
    assert {each.name: each.used["cpu"] for each in cluster.samples.values()} == {"a1": 200, "a2": 800}
