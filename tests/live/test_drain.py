"""The main job, from a change to a node to the pods' new homes."""

import json
import subprocess
import sys

import pytest

from tests.live.shell import unseat
from tests.support import build
from tests.support.build import MAINTENANCE, TAINTS, UNPACED
from unseat.base.wellknown import ZONE
from unseat_lab import manifests
from unseat_lab.processes import wait_for


@pytest.mark.parametrize("bus", ["nats", "in-process"])
def test_a_cordon_moves_pods_within_their_budget_and_min_replicas(site, proxy, request, bus):
    site.nodes("a1")
    site.create(manifests.budget("web", maxUnavailable=1))
    web, api = site.deploy("web", 4), site.deploy("api", 3)
    site.deploy("single", 1)
    site.nodes("a2")
    nats = request.getfixturevalue("nats") if bus == "nats" else None
    plugins = {"DefaultEvictor": {"minReplicas": 3}, TAINTS: {}}
    fleet = site.start(
        plugins, nats, ("evictor", "planner-1", "planner-2", "watcher"), UNPACED, proxy.kubeconfig, gracePeriodSeconds=7
    )
    uids = {pod["metadata"]["name"]: uid for uid, pod in site.kubelet.pods.items()}

    site.client.change_node("a1", unschedulable=True)

    site.wait_for_placement("web", a2=4)
    site.wait_for_placement("api", a2=3)
    assert sorted(site.evicted()) == api + web
    assert (site.fewest_ready("web"), site.fewest_ready("api"), site.per_node("single")) == (3, 2, {"a1": 1})
    assert {body["metadata"]["name"]: (body["deleteOptions"], code) for body, code in proxy.evictions()} == {
        name: ({"preconditions": {"uid": uids[name]}, "gracePeriodSeconds": 7}, 201) for name in api + web
    }
    assert [code for _, code in proxy.evictions()] == [201] * 7
    log = site.processes.log("evictor" if nats else "run")
    assert f"evict pod={site.name}/{web[0]} uid={uids[web[0]]} node=a1 workload=Deployment/web" in log
    events = f"/apis/events.k8s.io/v1/namespaces/{site.name}/events?fieldSelector=reason={TAINTS}"
    told = {*api, *web, "api", "web"}
    wait_for("Events", lambda: {each["regarding"]["name"] for each in site.client.items(events)} == told)
    assert 'verdict="evict"} 7.0' in fleet.get("evictor" if nats else "run", "/metrics")[1]


def test_the_stream_tells_the_whole_story_and_no_secret(site, nats):
    site.nodes("a1")
    secretive = {"name": "app", "image": "app", "command": ["hush"], "env": [{"name": "KEY", "value": "hush"}]}
    (web,) = site.deploy("web", 1, containers=[secretive])
    site.nodes("a2")
    site.start({TAINTS: {}}, nats)
    site.client.call(
        "PATCH", f"/api/v1/namespaces/{site.name}/pods/{web}", {"metadata": {"annotations": {"a": "hush"}}}
    )

    site.client.change_node("a1", unschedulable=True)

    (moved,) = site.wait_for_decision(nats, verdict="moved")
    (evicted,) = site.tap(nats, "decisions", verdict="evict")
    root = f"unseat.{site.name}"
    assert (evicted["subject"], evicted["pod"], evicted["reason"]) == (
        f"{root}.decision.evict.{site.name}",
        f"{site.name}/{web}",
        "cordon",
    )
    assert (moved["target"], moved["landed"]) == ("a2", "a2")
    log = site.tap(nats, "log")
    expected = {"event.node.cordoned", f"event.pod.added.{site.name}", f"plan.{TAINTS}"}
    assert {f"{root}.{subject}" for subject in expected} <= {message["subject"] for message in log}
    assert {message["version"] for message in [*log, moved, evicted]} == {1}
    assert "hush" not in json.dumps(log)


def test_a_closed_budget_is_waited_for_without_asking_the_api(site, nats, proxy):
    site.nodes("a1")
    web = site.deploy("web", 2)
    site.create(manifests.budget("web", maxUnavailable=0))
    site.nodes("a2")
    site.start({TAINTS: {}}, nats, kubeconfig=proxy.kubeconfig)

    site.client.change_node("a1", taints=MAINTENANCE)

    (waiting,) = site.wait_for_decision(nats, verdict="wait", reason="pdb", pod=f"{site.name}/{web[1]}")
    assert f"{site.name}/web" in waiting["detail"]
    budget = f"/apis/policy/v1/namespaces/{site.name}/poddisruptionbudgets/web"
    site.client.call("PATCH", budget, {"spec": {"maxUnavailable": 1}})
    site.wait_for_placement("web", a2=2)
    assert site.evicted() == web
    assert [code for _, code in proxy.evictions()] == [201, 201]


def test_lifting_the_taint_withdraws_the_rest(site, nats):
    site.nodes("a1")
    web = site.deploy("web", 3)
    site.nodes("a2")
    site.kubelet.start_seconds = None
    site.start({TAINTS: {}}, nats)
    site.client.change_node("a1", taints=MAINTENANCE)
    site.wait_for_decision(nats, reason="unavailable", pod=f"{site.name}/{web[2]}")
    wait_for("the replacement", lambda: site.tap(nats, "log", what="removed"))

    site.client.change_node("a1", taints=None)

    site.wait_for_decision(nats, verdict="withdrawn", pod=f"{site.name}/{web[2]}")
    wait_for("the move to end", lambda: site.start_waiting_pods() or site.tap(nats, "decisions", verdict="moved"))
    assert site.evicted() == web[:1]


def test_age_wakes_the_planner_and_a_stateful_set_gets_its_pod_back(site, nats):
    site.nodes("a1", "a2")
    site.start({"PodLifeTime": {"maxPodLifeTimeSeconds": 2}}, nats, maxNoOfPodsToEvictTotal=1)

    site.create(manifests.workload("db", 1, "StatefulSet"))

    (moved,) = site.wait_for_decision(nats, verdict="moved")
    site.wait_for_decision(nats, verdict="wait", reason="limit")
    assert (site.evicted(), moved["workload"]) == (["db-0"], "StatefulSet/db")


def test_a_dry_run_and_plan_say_what_would_happen_and_change_nothing(site, nats, proxy):
    site.nodes("a1")
    site.create(manifests.budget("db", maxUnavailable=0))
    (web,), (db,) = site.deploy("web", 1), site.deploy("db", 1)
    site.nodes("a2")
    fleet = site.start({TAINTS: {}}, nats, ("watcher", "planner"), kubeconfig=proxy.kubeconfig)
    fleet.start("evictor", "--dry-run")

    site.client.change_node("a1", taints=MAINTENANCE)

    site.wait_for_decision(nats, verdict="evict", dryRun=True, pod=f"{site.name}/{web}")
    site.wait_for_decision(nats, verdict="wait", reason="pdb", dryRun=True, pod=f"{site.name}/{db}")
    flags = [f"--policy-config-file={fleet.policy_file}", f"--kubeconfig={proxy.kubeconfig}", "-o", "json"]
    plan = json.loads(subprocess.check_output([sys.executable, "-m", "unseat_cli", "plan", *flags]))["decisions"]
    assert [(each["pod"], each["verdict"], each["target"]) for each in plan] == [
        (f"{site.name}/{web}", "evict", "a2"),
        (f"{site.name}/{db}", "wait", "a2"),
    ]
    assert len(site.tap(nats, "decisions")) == 2
    writes = [(path, body) for method, path, body, _ in proxy.forwarded if method != "GET"]
    assert {body["metadata"]["name"] for _, body in writes} == {f"unseat-{site.name}-watcher"}


def test_a_new_zone_gets_its_share_and_a_conflict_ends_with_the_fewest_evictions(site, nats):
    site.nodes("a1")
    (cache,) = site.deploy("cache", 1, affinity=build.repels("db", "rack"))
    site.nodes("b1")
    site.deploy("db", 2, nodeSelector={ZONE: "b"})
    site.deploy("web", 6, topologySpreadConstraints=[build.spread("web")])
    site.start({build.SPREAD: {}, build.DUPLICATES: {}, build.ANTI_AFFINITY: {}}, nats)

    site.nodes("c1")
    for name in ("a1", "b1"):
        site.client.call("PATCH", f"/api/v1/nodes/{name}", {"metadata": {"labels": {"rack": "1"}}})

    site.wait_for_placement("web", a1=2, b1=2, c1=2)
    site.wait_for_placement("cache", c1=1)
    wait_for("every outcome", lambda: len(site.tap(nats, "decisions", verdict="moved", landed="c1")) == 3)
    assert sorted(name if name == cache else name.split("-")[0] for name in site.evicted()) == [cache, "web", "web"]


def test_a_scheduler_that_surprises_us_costs_one_eviction_even_across_a_restart(site, nats):
    site.nodes("a1", cpu=8, labels={"pool": "steady"})
    site.deploy("web", 4, kind="ReplicaSet", affinity=build.prefers("pool", "spot"))
    # The pods say one thing and their ReplicaSet's template another, as under a mutating webhook.
    steady = {"spec": {"template": {"spec": {"nodeSelector": {"pool": "steady"}}}}}
    site.client.call("PATCH", f"/apis/apps/v1/namespaces/{site.name}/replicasets/web", steady)
    fleet = site.start({build.NODE_AFFINITY: build.BOTH_TYPES}, nats, settings=UNPACED)

    site.nodes("a2", labels={"pool": "spot"})

    (futile,) = site.wait_for_decision(nats, verdict="futile")
    assert (futile["target"], futile["landed"]) == ("a2", "a1")
    wait_for("the back-off", lambda: len(site.tap(nats, "decisions", reason="backoff")) == 3)
    stopped = fleet.running.pop("evictor")
    stopped.terminate()
    assert stopped.wait() == 0
    fleet.start("evictor")
    wait_for("the back-off again", lambda: site.processes.log("evictor").count("reason=backoff") == 6)
    assert len(site.tap(nats, "decisions", reason="backoff")) == 3
    assert site.evicted() == [futile["pod"].split("/")[1]]


def test_a_brake_is_logged_gets_an_event_and_shows_in_the_status(site, nats):
    site.nodes("a1", "a2")
    site.nodes("b1", "b2", ready=False)
    site.start({TAINTS: {}}, nats)
    path = "/api/v1/namespaces/kube-system/events?fieldSelector=reason=BrakeOn"
    (event,) = wait_for(
        "the Event", lambda: [e for e in site.client.items(path) if site.name in e["involvedObject"]["name"]]
    )
    assert event["message"].endswith(
        "2 of 4 nodes are not ready; mend or delete them, or raise unseat.brakes.notReadyNodes"
    )
    assert event["message"] in site.processes.log("evictor")
    wait_for(
        "the status", lambda: event["message"] in unseat("status", "--nats-url", nats.url, "--cluster", site.name).out
    )
