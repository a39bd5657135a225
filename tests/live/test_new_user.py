"""The whole way, as someone who tries unseat would go it."""

import json

from tests.live.shell import unseat
from tests.support.build import TAINTS, UNPACED, policy_file
from unseat_lab import manifests
from unseat_lab.processes import wait_for


def test_from_a_dry_run_to_a_real_eviction(site, nats, tmp_path):
    site.nodes("a1")
    site.create(manifests.budget("db", maxUnavailable=0))
    (web,), (db,), (batch,) = (site.deploy(app, 1) for app in ("web", "db", "batch"))
    site.nodes("a2")
    space, bus = site.name, (f"--nats-url={nats.url}", f"--cluster={site.name}")

    def audit(*flags):
        return list(map(json.loads, unseat("audit", *bus, "-o", "json", *flags).out.splitlines()))

    def explain(what):
        return unseat("explain", f"{space}/{what}", *bus).out

    # A dry run says what it would do, and why.
    fleet = site.start({TAINTS: {}}, nats, ("watcher", "planner"), UNPACED, wait=False)
    fleet.start("evictor-dry", "--dry-run")
    fleet.wait_until_ready()
    site.client.change_node("a1", unschedulable=True)
    verdicts = wait_for("three verdicts", lambda: len(found := audit()) == 3 and found)
    assert {(each["pod"], each["verdict"], each["reason"], each["dryRun"]) for each in verdicts} == {
        (f"{space}/{web}", "evict", "cordon", True),
        (f"{space}/{batch}", "evict", "cordon", True),
        (f"{space}/{db}", "wait", "pdb", True),
    }
    assert "This is a dry run; a real one would evict it" in explain(web)
    assert "It goes once its PodDisruptionBudget allows" in explain("deployment/db")
    assert site.evicted() == []

    # A stricter policy would have spared them all.
    stricter = tmp_path / "stricter.yaml"
    stricter.write_text(json.dumps(policy_file({"DefaultEvictor": {"minReplicas": 2}, TAINTS: {}})))
    replay = json.loads(unseat("replay", "--since=24h", "--policy-config-file", stricter, *bus, "-o", "json").out)
    differences = replay["differences"]
    assert {each["pod"]: (each["recorded"]["verdict"], each["replayed"]["reason"]) for each in differences} == {
        f"{space}/{web}": ("evict", "min-replicas"),
        f"{space}/{batch}": ("evict", "min-replicas"),
        f"{space}/{db}": ("wait", "min-replicas"),
    }

    # Meanwhile somebody else evicts a pod.
    eviction = manifests.manifest("policy/v1", "Eviction", batch)
    site.client.call("POST", f"/api/v1/namespaces/{space}/pods/{batch}/eviction", eviction)
    wait_for("the history to show it", lambda: "It was not unseat that evicted it." in explain(batch))

    # Then the real thing.
    fleet.kill("evictor-dry")
    fleet.start("evictor")
    site.wait_for_placement("web", a2=1)
    [outcome] = wait_for("the outcome", lambda: audit("--verdict=moved,futile"))
    [evicted] = (each for each in audit("--workload=web", "--verdict=evict") if not each["dryRun"])
    assert site.evicted() == [batch, web]
    assert (evicted["target"], evicted["trigger"]["what"], evicted["trigger"]["name"]) == ("a2", "cordoned", "a1")
    assert (outcome["pod"], outcome["verdict"], outcome["landed"]) == (f"{space}/{web}", "moved", "a2")
    story = explain("deployment/web")
    for part in ("unseat evicted it at", "when Node a1 was cordoned", "The move succeeded", "It replaces "):
        assert part in story
    metrics = {
        f'descheduler_pods_evicted_total{{namespace="{space}",node="a1",profile="main",result="success",'
        f'strategy="{TAINTS}"}} 1.0',
        f'unseat_outcomes_total{{namespace="{space}",outcome="moved",workload="Deployment/web"}} 1.0',
        "unseat_reaction_seconds_count 1.0",
        'unseat_waiting_intents{reason="pdb"} 1.0',
    }
    wait_for("the metrics", lambda: metrics <= set(fleet.get("evictor", "/metrics")[1].splitlines()))
    events = f"/apis/events.k8s.io/v1/namespaces/{space}/events?fieldSelector=reason={TAINTS}"
    posted = wait_for("two Events", lambda: len(found := site.client.items(events)) == 2 and found)
    regarded = {(each["regarding"]["kind"], each["regarding"]["name"]) for each in posted}
    assert regarded == {("Pod", web), ("Deployment", "web")}
