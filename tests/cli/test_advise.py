"""`unseat advise`. Its claims are held against `unseat simulate`."""

import pytest
import yaml

from tests.simulator.snapshots import EXAMPLES, UNREADY, app, budget, nodes
from tests.simulator.test_surges import deployment
from tests.support.build import DUPLICATES, HIGH, LOW, SPREAD
from tests.support.terminal import widest
from unseat.base.wellknown import DO_NOT_DISRUPT, EVICT, HOSTNAME, PRICE, SAFE_LOCAL_VOLUMES
from unseat_cli.commands.advise import trials
from unseat_lab import manifests

NOW = "--now=2026-06-02T00:00:00Z"
SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
CONSOLIDATE = "ConsolidateNodes"


def priced(**prices):
    return [node for name, price in prices.items() for node in nodes(name, labels={PRICE: str(price)})]


def annotated(items, notes):
    return [e | {"metadata": e["metadata"] | {"annotations": notes}} if e["kind"] == "Pod" else e for e in items]


def pinned(name, homes, **more):
    return annotated(app(name, homes, **more), {DO_NOT_DISRUPT: "true"})


# All pods fit on the two cheapest nodes, which have to stay.
BASE = [*priced(a1=0.5, a2=2, a3=4, a4=8, a0=0.5), *app("web", "a0 a1 a2 a3 a4"), *pinned("anchor", "a0 a1")]


@pytest.fixture(params=["by simulations", "by plans"])
def advise(request, monkeypatch, unseat, write):
    """Each test runs with the trials of a small cluster, and with those of a large one."""
    if request.param == "by plans":
        monkeypatch.setattr(trials, "_FEW_PODS", -1)

    def advise(items, *flags, policy=None, output="json"):
        given = ["--policy-config-file", write("given.yaml", policy)] if policy else []
        snapshot = write("cluster.yaml", {"kind": "List", "items": items})
        result = unseat("advise", "--snapshot", snapshot, NOW, "-o", output, *given, *flags)
        assert result.code == 0, result.err
        return result.json if output == "json" else result.out

    return advise


@pytest.fixture
def cost_after(unseat, write):
    """By `simulate`, which must find no outage."""

    def cost_after(items, policy):
        files = "--snapshot", write("other.yaml", {"kind": "List", "items": items})
        flags = "--policy-config-file", write("tried.yaml", policy), "--fail-on=outage", NOW, "-o=json"
        result = unseat("simulate", *files, *flags)
        assert result.code == 0, result.err
        return result.json["cost"]["after"]

    return cost_after


def savings(advice):
    """Of the blockers, but for BASE's."""
    rows = ((each["workload"], each["reason"], each["savingsPerHour"]) for each in advice["blockers"])
    return [row for row in rows if row[0] != "Deployment/anchor"]


def test_the_policy_reaches_the_stated_cost_and_a_remedy_the_stated_saving(advise, cost_after):
    items = [*BASE, *pinned("old", "a2 a2"), *app("db", "a3 a4")]
    advice = advise([*items, *budget("db", 2, 2)])
    assert savings(advice) == [("Deployment/db", "pdb", 12), ("Deployment/old", "opted-out", 2)]
    assert advice["blockers"][0]["nodes"] == ["a3", "a4"]
    assert advice["blockers"][0]["remedy"] == "loosening PodDisruptionBudget default/db to allow one disruption"
    assert cost_after([*items, *budget("db", 2, 2)], advice["policy"]) == advice["cost"]["after"] == 15
    assert cost_after([*items, *budget("db", 2, 1)], advice["policy"]) == 15 - 12


def test_a_dear_node_is_worth_what_it_costs_above_the_cheaper_one_that_would_take_its_place(advise):
    items = [*priced(a1=1, a2=2, a3=8), *pinned("one", "a1 a1", cpu="2"), *app("web", "a2 a2", cpu="500m")]
    advice = advise([*items, *pinned("dear", "a3 a3", cpu="1")])
    assert (advice["cost"]["after"], savings(advice)[0]) == (9, ("Deployment/dear", "opted-out", 6))


def test_every_blocker_of_a_node_is_named_and_none_saves_anything_alone(advise):
    advice = advise([*BASE, *pinned("first", "a4 a4"), *app("second", "a4 a4", **SCRATCH)])
    assert savings(advice) == [("Deployment/first", "opted-out", 0), ("Deployment/second", "local-storage", 0)]
    first, second = advice["blockers"][-2:]
    assert (first["together"], first["sharedNodes"]) == ({"with": [second["remedy"]], "savingsPerHour": 8}, 1)


def test_a_refusal_that_another_hides_on_the_same_pod_counts_too(advise):
    advice = advise([*BASE, *pinned("both", "a4 a4", **SCRATCH)])
    assert savings(advice) == [("Deployment/both", "opted-out", 0), ("Deployment/both", "local-storage", 0)]
    assert advice["blockers"][-1]["together"]["savingsPerHour"] == 8


def test_the_protection_of_empty_dir_counts_as_a_setting_and_for_each_workload(advise):
    advice = advise([*BASE, *app("x", "a3 a3", **SCRATCH), *app("y", "a4 a4", **SCRATCH)])
    assert [(name, saved) for name, _, saved in savings(advice)] == [("", 12), ("Deployment/y", 8), ("Deployment/x", 4)]
    assert "PodsWithLocalStorage" in advice["blockers"][0]["remedy"]
    assert SAFE_LOCAL_VOLUMES in advice["blockers"][1]["remedy"]


def test_an_only_pod_surges_if_it_can_and_is_a_blocker_if_it_cannot(advise):
    advice = advise([*BASE, *deployment("api", "a3"), *app("db", "a4", kind="StatefulSet")])
    assert (advice["cost"]["after"], advice["outages"]) == (9, [])
    assert savings(advice) == [("StatefulSet/db", "last-pod", 8)]
    assert advice["blockers"][0]["remedy"].endswith("(its workload would be down)")


def test_a_remedy_that_lifts_the_care_for_an_only_pod_too_says_so(advise):
    advice = advise([*BASE, *app("db", "a4", kind="StatefulSet", priority=2_000_000_000)])
    assert savings(advice) == [("StatefulSet/db", "priority", 8)]
    assert advice["blockers"][0]["remedy"].endswith("(its workload would be down)")


def test_a_budget_that_keeps_an_only_pod_from_surging_gets_the_blame(advise):
    [strict] = budget("api", 1, 1)
    strict["spec"] = {"selector": strict["spec"]["selector"], "maxUnavailable": 0}
    assert savings(advise([*BASE, *deployment("api", "a4"), strict])) == [("Deployment/api", "pdb", 8)]


@pytest.mark.parametrize("missing", [("Deployment",), ("Deployment", "ReplicaSet")])
def test_owners_that_the_snapshot_lacks_are_one_blocker(advise, missing):
    items = [each for each in (*deployment("x", "a3"), *deployment("y", "a4")) if each["kind"] not in missing]
    advice = advise([*BASE, *items])
    assert (advice["cost"]["after"], savings(advice)) == (13, [("", "unknown-deployment", 12)])


def test_a_running_job_an_unready_replica_and_a_marked_node_are_blockers(advise):
    job = app("backup", "a2", kind="Job", restartPolicy="Never")[1:]
    sick = app("sick", "a3 a1")
    sick[2]["status"] = UNREADY
    items = [*BASE, *job, *sick, *budget("sick", 1, 1)]
    items[3] = manifests.node("a4", labels={PRICE: "8"})
    items[3]["metadata"]["annotations"] = {"cluster-autoscaler.kubernetes.io/scale-down-disabled": "true"}
    assert savings(advise(items)) == [
        ("Node/a4", "scale-down-disabled", 8),
        ("Deployment/sick", "unavailable", 4),
        ("Job/backup", "running-job", 2),
    ]


def test_a_workloads_own_anti_affinity_is_a_blocker(advise):
    term = {"labelSelector": {"matchLabels": {"app": "apart"}}, "topologyKey": HOSTNAME}
    affinity = {"podAntiAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}
    advice = advise([*BASE, *app("apart", "a0 a1 a2 a3", affinity=affinity)])
    assert (advice["cost"]["after"], savings(advice)) == (7, [("Deployment/apart", "no-room", 6)])


def test_what_the_model_cannot_lift_is_listed_without_a_figure(advise):
    advice = advise([*BASE, *app("fixed", "a4 a4", nodeSelector={HOSTNAME: "a4"})])
    [fixed] = advice["untried"]
    assert (fixed["reason"], fixed["savingsPerHour"], fixed["nodesCostPerHour"]) == ("pinned", None, 8)


@pytest.mark.parametrize(
    ("plugins", "settings", "reason", "named", "saved"),
    [
        ({DUPLICATES: {}}, {}, "no-gain", DUPLICATES, 14),
        ({}, {"pools": [{"minNodes": 4}]}, "pool-minimum", "minimum of 4", 6),
        ({}, {"reserve": {"nodes": 2}}, "reserve", "unseat.reserve", 2),
        ({HIGH: {"thresholds": {"cpu": 1}}}, {}, "no-gain", f"replacing {HIGH}", 14),
    ],
)
def test_a_setting_of_the_given_policy_is_kept_and_is_a_blocker(
    advise, cost_after, plugins, settings, reason, named, saved
):
    advice = advise(BASE, policy=manifests.policy(plugins, unseat=settings))
    assert (savings(advice), named in advice["blockers"][0]["remedy"]) == ([("", reason, saved)], True)
    assert cost_after(BASE, advice["policy"]) == advice["cost"]["after"] == 1 + saved


def test_strategies_that_hide_each_other_are_tried_together(advise):
    advice = advise(BASE, policy=manifests.policy({DUPLICATES: {}, HIGH: {"thresholds": {"cpu": 1}}}))
    assert savings(advice) == [("", "no-gain", 14)]
    assert advice["blockers"][0]["remedy"] == f"turning off {DUPLICATES}, and replacing {HIGH} with {CONSOLIDATE}"
    harmless = advise(BASE, policy=manifests.policy({DUPLICATES: {}, SPREAD: {}}))
    assert [each["subject"] for each in harmless["blockers"] if each["savingsPerHour"]] == [DUPLICATES]


def test_the_given_policy_keeps_all_but_what_would_take_a_workload_down(advise):
    settings = {
        "prices": {"currency": "EUR", "perCoreHour": 0.02},
        "pools": [{"nodeSelector": f"{HOSTNAME}=a1", "minNodes": 1, "pricePerHour": 0.5}],
        "reserve": {"nodes": 1},
        "windows": [{"cron": "0 22 * * *", "duration": "8h"}],
    }
    low = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 90}}
    given = manifests.policy({LOW: low}, unseat=settings | {"lastPod": "evict"}, maxNoOfPodsToEvictPerNode=20)
    advice = advise(BASE, policy=given)
    added = {"steering": True, "surge": True, "lastPod": "spare", "runOncePods": "wait"}
    assert (advice["policy"]["unseat"], advice["cost"]["currency"]) == (settings | added, "EUR")
    [profile] = advice["policy"]["profiles"]
    assert profile["pluginConfig"] == [{"name": LOW, "args": low}, {"name": CONSOLIDATE}]
    assert profile["plugins"]["balance"]["enabled"] == [LOW, CONSOLIDATE]
    assert advice["policy"]["maxNoOfPodsToEvictPerNode"] == 20
    assert advise(BASE, policy=advice["policy"])["policy"] == advice["policy"]


def test_a_closed_window_hides_no_blocker(advise):
    given = manifests.policy({}, unseat={"windows": [{"cron": "0 12 * * *", "duration": "4h"}]})
    assert savings(advise([*BASE, *pinned("old", "a4 a4")], policy=given)) == [("Deployment/old", "opted-out", 8)]


def test_an_annotation_that_allows_an_outage_does_not_get_one(advise, cost_after):
    items = [*BASE, *annotated(app("db", "a4", kind="StatefulSet", namespace="data"), {EVICT: "true"})]
    advice = advise(items)
    assert cost_after(items, advice["policy"]) == advice["cost"]["after"] == 9
    assert advice["policy"]["profiles"][0]["pluginConfig"][0]["args"] == {"evictableNamespaces": {"exclude": ["data"]}}


def test_trials_go_to_the_dearest_or_to_one_namespace_and_the_rest_is_counted(advise):
    items = [*BASE, *pinned("x", "a2 a2", namespace="team"), *pinned("y", "a4 a4")]
    advice = advise(items, "--trials=1")
    assert savings(advice) == [("Deployment/y", "opted-out", 8)]
    assert [each["workload"] for each in advice["untried"]] == ["Deployment/x", "Deployment/anchor"]
    assert "2 not tried" in advise(items, "--trials=1", output="table")
    team = advise(items, "--trials=1", "-n", "team")
    assert (savings(team), team["untried"], team["cost"]) == ([("Deployment/x", "opted-out", 2)], [], advice["cost"])
    assert [each["workload"] for each in team["risks"]["outages"]] == ["Deployment/x"]


def test_a_cluster_on_which_trials_are_dear_gets_three(advise, monkeypatch):
    monkeypatch.setattr(trials, "_WORK", 1)
    advice = advise([*BASE, *pinned("x", "a2 a2"), *pinned("y", "a3 a3"), *pinned("z", "a4 a4")])
    assert [saved for _, _, saved in savings(advice)] == [8, 4, 2]
    assert [each["workload"] for each in advice["untried"]] == ["Deployment/anchor"]


def test_the_risks_of_a_drain(advise):
    items = [*priced(a1=1, a2=1), *deployment("api", "a1"), *app("db", "a2", kind="StatefulSet")]
    items += [*app("heap", "a1 a1"), *app("spread", "a1 a2"), *app("guarded", "a1 a1"), *budget("guarded", 2, 1)]
    items += [*app("strict", "a1 a2"), *budget("strict", 2, 2), *app("healing", "a1 -"), *budget("healing", 1, 1)]
    risks = advise(items)["risks"]
    assert [(each["workload"], each["pods"], each["unseatAvoids"]) for each in risks["outages"]] == [
        ("StatefulSet/db", 1, False),
        ("Deployment/api", 1, True),
        ("Deployment/heap", 2, True),
    ]
    assert [(each["name"], each["nodes"]) for each in risks["budgets"]] == [("strict", ["a1", "a2"])]


def test_a_tight_cluster_and_an_empty_one(advise):
    tight = [*priced(a1=1, a2=1), *app("web", "a1 a2", cpu="3")]
    assert advise(tight, output="table").startswith("No node can be emptied, so the policy would save nothing")
    assert (advise(tight)["blockers"], advise(tight)["cost"]["after"]) == ([], 2)
    assert advise(priced(a1=1))["cost"]["after"] == 0
    assert "no nodes" in advise(app("web", "-"), output="table")


def test_the_worst_case_fits_one_screen_and_wide_has_it_all(advise):
    names = [f"a-workload-with-quite-a-long-name-{'x' * 25}-{index}" for index in range(12)]
    items = [*priced(**{f"a{index}": 100 + index for index in range(16)}), *app("db", "a0 a1"), *budget("db", 2, 2)]
    items += app("web", "a12 a13 a14", cpu="3900m")[:1] + app("big", "a12 a13", cpu="1950m")
    for index, name in enumerate(names):
        items += app(name, f"a{index} a{index}", namespace="a-long-namespace", cpu="1", **SCRATCH)
    text = advise(items, "--write-policy", "advised.yaml", output="table")
    assert (widest(text) <= 80, len(text.splitlines()) <= 24) == (True, True), text
    for part in ("steering.enabled", "patch pods", "autoscaler", "would take 12 workloads down", "default/db"):
        assert part in text
    assert "..." not in text and "Assumed: pods start in" in text
    wide = advise(items, output="wide")
    assert widest(wide) <= 80 and all(name in "".join(wide.split()) for name in names)


@pytest.mark.parametrize("given", [None, "policy.yaml", "pack-at-night.yaml"])
def test_the_written_policy_is_the_advised_one_is_valid_and_explains_each_choice(unseat, tmp_path, given):
    flags = ["--policy-config-file", EXAMPLES / given] if given else []
    snapshot = "--snapshot", EXAMPLES / "snapshots/quiet.yaml"
    advice = unseat("advise", *snapshot, *flags, NOW, "-o=json", "--write-policy=advised.yaml").json
    text, result = (tmp_path / "advised.yaml").read_text(), unseat("validate", "advised.yaml")
    assert (yaml.safe_load(text), result.code, result.err) == (advice["policy"], 0, "")
    comments = " ".join(line.strip(" #") for line in text.splitlines() if line.lstrip().startswith("#"))
    assert all(each["why"] in comments for each in advice["choices"])


@pytest.mark.parametrize("target", ["given.yaml", "./cluster.yaml", "no/such.yaml", ".", "-"])
def test_no_input_is_overwritten_and_a_bad_destination_is_refused(unseat, write, target):
    snapshot, given = write("cluster.yaml", {"kind": "List", "items": BASE}), write("given.yaml", manifests.policy({}))
    result = unseat("advise", "--snapshot", snapshot, "--policy-config-file", given, "--write-policy", target)
    assert (result.code, result.out) == (2, "") and f"--write-policy {target}: " in result.err


def test_simulate_points_here_only_if_it_was_given_no_policy_and_frees_no_node(unseat):
    snapshot = "--snapshot", EXAMPLES / "snapshots/quiet.yaml", NOW
    assert "unseat advise" in unseat("simulate", *snapshot).out
    assert "unseat advise" not in unseat("simulate", *snapshot, "--policy-config-file", EXAMPLES / "policy.yaml").out


def test_no_line_is_cut_and_a_blocker_that_saves_nothing_says_so(advise):
    items = [*BASE, *(each for index in range(6) for each in pinned(f"workload-{index}", "a0 a1", cpu="10m"))]
    text = advise(items, output="table")
    assert "7 blockers: default/Deployment/anchor (opted-out) and 6 more" in text
    assert "  No saving alone: default/Deployment/anchor keeps 2 nodes" in advise(items, output="wide")
    assert "and no budget would stop it." in " ".join(advise(items, "-n", "nosuch", output="table").split())
