"""`unseat explain`: the remedies that it names, what it says of a node, and how it fits a terminal."""

import pytest

from tests.simulator.snapshots import app, budget, nodes
from tests.simulator.test_surges import deployment
from tests.support.build import DUPLICATES, HIGH, HIGH_CPU, LOW, LOW_CPU, MAKE_ROOM, TAINTS, policy_file
from tests.support.terminal import on_terminal, widest
from unseat.base.wellknown import EVICT, PRICE, SAFE_LOCAL_VOLUMES, SAFE_TO_EVICT, SURGE
from unseat_cli.commands.explain import trials
from unseat_lab.manifests import manifest

CORDONED = [*nodes("a1", unschedulable=True), *nodes("a2")]
SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
STEERING, HOLDS = "turning steering on", "setting unseat.holdNodes: true"


@pytest.fixture
def ask(unseat, write):
    def ask(command, items, plugins, settings=None, flags=("-o", "json"), **top_level):
        snapshot = write("cluster.yaml", {"kind": "List", "items": items})
        policy = write("policy.yaml", policy_file(plugins, settings, **top_level))
        result = unseat(*command.split(), "--snapshot", snapshot, "--policy-config-file", policy, *flags)
        assert result.code == 0, result.err
        return result

    return ask


def said(result):
    return " ".join(sentence for pod in result.json["pods"] for sentence in pod["sentences"])


def remedies(result):
    [pod] = result.json["pods"]
    return pod["remedies"]


def annotated(items, notes):
    return [item | {"metadata": item["metadata"] | {"annotations": notes}} for item in items]


def test_a_setting_is_named_if_and_only_if_the_pod_then_goes(ask):
    """a3 is empty, so the scheduler would choose it. Only steering gets the pod to a2."""
    for names, helpful in (("a1 a2", [STEERING, HOLDS]), ("a1 a2 a3", [STEERING])):
        items = [*nodes(names), *app("small", "a1"), *app("big", "a2", cpu="2")]
        result = ask("explain small-0", items, {HIGH: HIGH_CPU})
        assert remedies(result) == helpful
        for text, key in ((STEERING, "steering"), (HOLDS, "holdNodes")):
            after = ask("plan", items, {HIGH: HIGH_CPU}, {key: True}).verdicts["default/small-0"]
            assert (after == "evict") == (text in helpful) == (key in said(result))


def test_steering_is_not_advised_for_a_namespace_that_is_never_steered(ask):
    items = [*nodes("a1 a2 a3"), *app("dns", "a1", namespace="kube-system"), *app("big", "a2", cpu="2")]
    result = ask("explain dns-0", items, {HIGH: HIGH_CPU})
    assert (remedies(result), "steering" in said(result)) == ([], False)
    assert "No change that unseat tried" in said(result)


def test_more_room_is_named_only_if_a_new_node_would_take_the_pod(ask):
    full = [*CORDONED, *app("big", "a2", cpu="3")]
    assert remedies(ask("explain web-0", [*full, *app("web", "a1", cpu="2")], {TAINTS: {}})) == [
        "adding a node like a1"
    ]
    assert remedies(ask("explain web-0", [*full, *app("web", "a1", nodeSelector={"disk": "ssd"})], {TAINTS: {}})) == []


def test_a_trial_leaves_the_cluster_as_it_was(ask):
    items = [*CORDONED, *app("big", "a2", cpu="3"), *app("web", "a1", cpu="2"), *app("tmp", "a1", cpu="2", **SCRATCH)]
    together = {pod["pod"]: pod["remedies"] for pod in ask("explain node/a1", items, {TAINTS: {}}).json["pods"]}
    assert together == {
        f"default/{name}": remedies(ask(f"explain {name}", items, {TAINTS: {}})) for name in ("web-0", "tmp-0")
    }
    assert all(each.endswith(", and adding a node like a1") for each in together["default/tmp-0"])


@pytest.mark.parametrize(
    ("evictor", "remedy"),
    [
        ({}, "adding PodsWithLocalStorage to podProtections.defaultDisabled"),
        ({"ignorePvcPods": True}, "setting DefaultEvictor's evictLocalStoragePods: true"),
    ],
)
def test_a_protection_is_lifted_in_the_policys_own_style(ask, evictor, remedy):
    items = [*CORDONED, *app("web", "a1 a1 a1", **SCRATCH)]
    first, second = remedies(ask("explain web-2", items, {"DefaultEvictor": evictor, TAINTS: {}}))
    assert first == f"{remedy} in the profile main (it would lose its local data)"
    assert second.startswith("annotating the pods of default/Deployment/web with")


@pytest.mark.parametrize(
    ("more", "top_level", "remedy"),
    [
        ([*app("web", "a1 a2"), *budget("web", 2, 2)], {}, "loosening PodDisruptionBudget default/web"),
        (annotated(app("web", "a1"), {SAFE_TO_EVICT: "false"}), {}, f"removing {SAFE_TO_EVICT} from the pods of"),
        (app("web", "a1"), {"maxNoOfPodsToEvictPerNode": 0}, "raising maxNoOfPodsToEvictPerNode"),
    ],
)
def test_other_remedies(ask, more, top_level, remedy):
    [named] = remedies(ask("explain web-0", [*CORDONED, *more], {TAINTS: {}}, **top_level))
    assert named.startswith(remedy)


def test_for_consolidation_the_first_remedy_gives_up_the_volumes_by_name(ask):
    items = [*nodes("a1 a2"), *app("web", "a1", **SCRATCH), *app("big", "a2", cpu="2", **SCRATCH)]
    first, *_ = remedies(ask("explain web-0", items, {"ConsolidateNodes": {}}, {"steering": True}))
    assert first.startswith(f'annotating the pods of default/Deployment/web with {SAFE_LOCAL_VOLUMES}: "scratch"')
    marked = [*nodes("a1 a2"), *annotated(app("web", "a1", **SCRATCH), {SAFE_LOCAL_VOLUMES: "scratch"}), *items[-2:]]
    assert ask("explain web-0", marked, {"ConsolidateNodes": {}}, {"steering": True}).json["pods"][0]["remedies"] == []


def test_a_wait_for_an_eviction_that_is_only_planned_says_so(ask):
    items, assumes = [*CORDONED, *app("web", "a1 a1 a2 a2")], "assumes that unseat has first evicted default/web-0."
    assert assumes in said(ask("explain web-1", [*items, *budget("web", 4, 3)], {TAINTS: {}}))
    assert "assumes" not in said(ask("explain web-1", [*items, *budget("web", 4, 4)], {TAINTS: {}}))


def test_a_neighbours_obstacle_has_to_go_too(ask):
    small = [*app("one", "a1", cpu="200m", **SCRATCH), *annotated(app("two", "a1"), {SAFE_TO_EVICT: "false"})]
    items = [*nodes("a1 a2"), *small, *app("big", "a2", cpu="2")]
    pods = ask("explain node/a1", items, {HIGH: HIGH_CPU}, {"steering": True}).json["pods"]
    assert [(pod["pod"], pod["reason"]) for pod in pods] == [
        ("default/one-0", "local-storage"),
        ("default/two-0", "opted-out"),
    ]
    [remedy] = pods[0]["remedies"]
    assert "PodsWithLocalStorage" in remedy and f", and removing {SAFE_TO_EVICT}" in remedy


@pytest.mark.parametrize("limit", ["_MOST_TRIALS", "_ENOUGH_WORK"])
def test_running_out_of_trials_is_not_passed_off_as_no_remedy(ask, monkeypatch, limit):
    monkeypatch.setattr(trials, "_FEWEST_TRIALS", 1)
    monkeypatch.setattr(trials, limit, 1)
    items = [*CORDONED, *app("big", "a2", cpu="3"), *app("web", "a1", cpu="2")]
    assert "Not every change was tried" in said(ask("explain web-0", items, {TAINTS: {}}))


def test_surge_is_named_only_for_a_pod_that_could_surge(ask):
    items = [*CORDONED, *deployment("web", "a1"), *deployment("old", "a1", strategy={"type": "Recreate"})]
    surge, evict = "setting unseat.surge: true", "setting unseat.lastPod: evict (its workload would be down)"
    *settings, annotation = remedies(ask("explain web-0", items, {TAINTS: {}}, {"lastPod": "spare"}))
    assert settings == [surge, evict] and annotation.startswith("annotating the pods of default/Deployment/web")
    assert remedies(ask("explain old-0", items, {TAINTS: {}}, {"lastPod": "spare"}))[:-1] == [evict]


def test_a_run_once_pod_is_told_of_the_setting_and_the_annotation(ask):
    items = [*CORDONED, *deployment("step", "a1")]
    items[-1]["spec"]["restartPolicy"] = "Never"
    setting, annotation = remedies(ask("explain step-0", items, {TAINTS: {}}, {"runOncePods": None}))
    assert setting == "setting unseat.runOncePods: evict (its work would be lost)" and "annotating" in annotation


@pytest.mark.parametrize("node", ["a1", "a-surge"])
def test_a_surge_or_why_there_is_none(ask, node):
    items = [*nodes(node, unschedulable=True), *nodes("a2"), *app("db", node, kind="StatefulSet")]
    items += [*deployment("web", node), *deployment("api", f"{node} a2")]
    for pod, words in (
        ("web-0", "would move by surge"),
        ("api-0", "needs no surge"),
        ("db-0", "cannot surge, since only"),
    ):
        assert said(ask(f"explain {pod}", items, {TAINTS: {}}, {"surge": True})).count(words) == 1


def test_a_trial_of_steering_replaces_the_planners_hint(ask):
    items = [*nodes("a1 a2"), *app("web", "a1 a1", schedulerName="unknown")]
    (verdict,) = ask("plan", items, {DUPLICATES: {}}).json["decisions"]
    assert verdict["detail"].endswith("; steering would allow the move")
    answer = said(ask("explain web", items, {DUPLICATES: {}}))
    assert STEERING in answer and "would allow the move" not in answer


def test_a_teams_window_may_hide_another_obstacle(ask):
    night = {"annotations": {"unseat/windows": '{cron: "0 22 * * *", duration: 1h}'}}
    items = [*CORDONED, manifest("v1", "Namespace", "default", night), *app("web", "a1"), *app("huge", "a1", cpu="5")]
    noon = ("--now=2026-06-02T12:00:00Z", "-o", "json")
    assert remedies(ask("explain web-0", items, {TAINTS: {}}, flags=noon)) == [
        "setting unseat.cordonOverridesTeamWindows: true",
        "waiting until every window is open for the pods of default/Deployment/web",
    ]
    answer = said(ask("explain huge-0", items, {TAINTS: {}}, flags=noon))
    assert "There is a further obstacle" in answer and "No change" not in answer


@pytest.mark.parametrize(
    ("cron", "says", "remedy"),
    [
        ("0 3 * * *", "finds no time at which all of its windows are open", "making the windows overlap"),
        ("30 22 * * 5", "until all of its windows are open, at 2026-06-05T22:30:00Z", "waiting until"),
        ("0 22 * * *", "until that window opens", "waiting until"),
    ],
)
def test_waiting_is_advised_only_for_windows_that_overlap(ask, cron, says, remedy):
    night = {"annotations": {"unseat/windows": '{cron: "0 22 * * *", duration: 1h}'}}
    items = [*CORDONED, manifest("v1", "Namespace", "default", night), *app("web", "a1")]
    settings = {"windows": [{"cron": cron, "duration": "2h"}]}
    result = ask("explain web-0", items, {TAINTS: {}}, settings, ("--now=2026-06-02T12:00:00Z", "-o", "json"))
    assert says in said(result) and said(result).count("It stays") == 1
    assert remedies(result)[-1].startswith(remedy)


@pytest.mark.parametrize(("key", "places"), [(EVICT, 2), (SURGE, 3)])
def test_an_opt_out_has_to_go_from_every_object_that_has_it(ask, key, places):
    items = annotated([manifest("v1", "Namespace", "default"), *deployment("web", "a1")], {key: "false"})
    result = ask("explain web-0", [*CORDONED, *items], {TAINTS: {}}, {"surge": True, "lastPod": "spare"})
    assert remedies(result)[-1].count(f"removing {key} from") == places


def test_a_pod_whose_neighbour_waits_only_for_its_turn_goes_once_its_window_opens(unseat, examples):
    """At night, ledger-1 waits for web-5, which waits for another pod of web to be replaced."""

    def explain(what, hour):
        files = "--policy-config-file", examples / "pack.yaml", "--snapshot", examples / "snapshots/quiet.yaml"
        return unseat("explain", what, *files, f"--now=2026-06-01T{hour}:00:00+02:00", "-o", "json")

    assert remedies(explain("payments/ledger-1", 14)) == [
        "waiting until every window is open for the pods of payments/Deployment/ledger"
    ]
    assert "So HighNodeUtilization would empty it." in " ".join(explain("node/n5", 23).json["node"]["sentences"])


def test_a_pod_that_packing_would_keep_at_night_is_promised_no_move(ask):
    night = {"annotations": {"unseat/windows": '{cron: "0 22 * * *", duration: 1h}'}}
    items = [*nodes("a1 a2"), manifest("v1", "Namespace", "default", night), *app("web", "a1"), *app("api", "a2")]
    noon = ("--now=2026-06-02T12:00:00Z", "-o", "json")
    answer = said(ask("explain api-0", items, {HIGH: HIGH_CPU}, {"steering": True}, noon))
    assert "It may stay then too" in answer and "No change" not in answer


def test_the_totals_count_the_pods_that_keep_a_node_from_being_empty(ask, monkeypatch):
    items = [*CORDONED, *app("agent", "a1 a1 a2", tolerations=[{"operator": "Exists"}])]
    on_terminal(monkeypatch)
    totals = ask("explain agent", items, {TAINTS: {}}, flags=()).out.splitlines()[0]
    assert totals == "3 pods: 1 not asked to leave, 2 keeping a node from being empty."


def test_a_pending_pod(ask):
    items = [*nodes("a1 a2"), *app("big", "a1 a2", cpu="3"), *app("new", "-", cpu="2")]
    result = ask("explain new-0", items, {MAKE_ROOM: {}})
    assert said(result).startswith("It is Pending: the scheduler has found no node for it, but")
    assert remedies(result) == ["adding a node like a1"]


@pytest.mark.parametrize("what", ["node/a1", "nodes/a1", "no/a1", "node a1", "node/a1 -n other"])
def test_why_a_cordoned_node_is_not_drained(ask, what):
    tolerant = app("agent", "a1", tolerations=[{"operator": "Exists"}])
    items = [*CORDONED, *app("web", "a1"), *app("tmp", "a1", **SCRATCH), *tolerant, *app("ops", "a1", namespace="ops")]
    items += app("logs", "a1", kind="DaemonSet", tolerations=[{"operator": "Exists"}])
    result = ask(f"explain {what}", items, {TAINTS: {"namespaces": {"exclude": ["ops"]}}})
    assert result.json["node"]["sentences"] == [
        "It is cordoned.",
        "4 pods would have to leave for it to be empty, not counting 1 DaemonSet, static or finished pod.",
        "It costs 0.19 USD an hour, or 141.79 USD a month, as estimated from its size and unseat.prices.",
        "The drain is held up by default/agent-0, default/tmp-0, ops/ops-0.",
    ]
    assert "It keeps node a1 from being empty: it tolerates the taint of a cordon" in said(result)
    assert f"It keeps node a1 from being empty: the namespaces or labelSelector of {TAINTS} leave it out" in said(
        result
    )


@pytest.mark.parametrize(
    ("plugins", "words"),
    [
        ({DUPLICATES: {}}, f"unseat does not drain it: the policy does not enable {TAINTS}."),
        ({TAINTS: {"includedTaints": ["spot"]}}, "leave out node.kubernetes.io/unschedulable."),
        ({TAINTS: {}}, "stands in the way of the drain."),
    ],
)
def test_whether_the_policy_drains_at_all(ask, plugins, words):
    assert (
        ask("explain node/a1", [*CORDONED, *app("web", "a1 a1")], plugins).json["node"]["sentences"][-1].endswith(words)
    )


@pytest.mark.parametrize(
    ("node", "plugins", "words"),
    [
        ("a1", {TAINTS: {}}, "the policy does not enable HighNodeUtilization"),
        ("a1", {TAINTS: {}}, "a cordon would drain it"),
        ("a2", {TAINTS: {}}, "a cordon would leave default/big-0 (local-storage) on it"),
        ("a2", {HIGH: HIGH_CPU}, "to empty: its pods request 75% of its cpu"),
        ("a1", {HIGH: HIGH_CPU}, "So HighNodeUtilization would empty it"),
        ("a1", {HIGH: HIGH_CPU | {"numberOfNodes": 2}}, "acts only once more than 2 nodes are"),
        ("a2", {LOW: LOW_CPU | {"thresholds": {"cpu": 1}}}, "no node is empty enough to take pods"),
    ],
)
def test_what_keeps_an_open_node_from_being_empty(ask, node, plugins, words):
    items = [*nodes("a1 a2"), *app("web", "a1"), *app("big", "a2", cpu="3", **SCRATCH)]
    assert words in " ".join(ask(f"explain node/{node}", items, plugins, {"steering": True}).json["node"]["sentences"])


CONSOLIDATE, POOL = "ConsolidateNodes", "eks.amazonaws.com/nodegroup"
PRICED = [
    *nodes("a1", labels={POOL: "dear", PRICE: "2"}),
    *nodes("a2", labels={"karpenter.sh/capacity-type": "spot"}),
    *app("web", "a1 a1"),
    *app("big", "a2", cpu="2"),
]


def test_a_nodes_price_pool_and_minimum(ask):
    def about(node, **settings):
        return " ".join(ask(f"explain node/{node}", PRICED, {TAINTS: {}}, settings).json["node"]["sentences"])

    assert f"It costs 2.00 USD an hour, or 1,460 USD a month, by its label {PRICE}." in about("a1")
    assert f"Its pool is {POOL}=dear, with no known minimum." in about("a1")
    assert "It is a spot node, and costs 0.041 USD an hour, or 29.85 USD a month, as estimated" in about("a2")
    pools = [{"nodeSelector": f"{POOL}=dear", "minNodes": 1}]
    assert f"minNodes keeps at least 1 of the 1 node with {POOL}=dear." in about("a1", pools=pools)
    assert "minNodes" not in about("a2", pools=pools)


@pytest.mark.parametrize(
    ("node", "args", "words"),
    [
        ("a1", {"spot": "always"}, "So ConsolidateNodes would empty it."),
        ("a2", {"spot": "always"}, "ConsolidateNodes keeps node a2, to take 2 pods"),
        ("a1", {"spot": "never"}, "ConsolidateNodes moves all of a node's pods or none"),
        ("a1", {"minSavingsPerEviction": 5}, "leaves it: each of its 2 evictions would save 1.00 USD an hour"),
    ],
)
def test_where_a_node_stands_with_consolidation(ask, node, args, words):
    answer = ask(f"explain node/{node}", PRICED, {CONSOLIDATE: args}, {"steering": True})
    assert words in " ".join(answer.json["node"]["sentences"])


@pytest.mark.parametrize(
    ("price", "cpu", "words"),
    [
        ("0", "500m", "node a1 costs nothing"),
        ("1", "3", "the cluster needs every node in use"),
    ],
)
def test_why_consolidation_has_no_plan_for_a_node(ask, price, cpu, words):
    items = [*nodes("a1 a2", labels={PRICE: price}), *app("web", "a1", cpu=cpu), *app("api", "a2", cpu=cpu)]
    answer = ask("explain node/a1", items, {CONSOLIDATE: {}}, {"steering": True})
    assert words in " ".join(answer.json["node"]["sentences"])


def test_a_hold_on_a_pods_own_node_is_not_given_as_a_reason(ask):
    items = [*nodes("a1 a2"), *app("web", "a1", cpu="500m"), *app("big", "a2", cpu="3800m")]
    out = said(ask("explain web", items, {HIGH: HIGH_CPU}, {"holdNodes": True, "schedulerScoring": "MostAllocated"}))
    assert "1 is where it runs now, 1 lacks cpu" in out


@pytest.mark.parametrize(
    ("plugins", "settings", "remedy"),
    [
        ({CONSOLIDATE: {}}, {}, "spot: always"),
        ({CONSOLIDATE: {"spot": "always", "minSavingsPerEviction": 5}}, {}, "removing minSavingsPerEviction"),
        ({CONSOLIDATE: {"spot": "always"}}, {"reserve": {"nodes": 1}}, "removing unseat.reserve"),
        ({HIGH: HIGH_CPU}, {"pools": [{"minNodes": 2}]}, "lowering the pool's minimum"),
    ],
)
def test_a_setting_that_keeps_a_node_from_being_emptied_is_named(ask, plugins, settings, remedy):
    assert remedy in said(ask("explain web", PRICED, plugins, {"steering": True} | settings))


def test_an_empty_node_and_a_namespace_called_node(ask):
    items = [*nodes("a1 a2"), *app("web", "a2", namespace="node")]
    out = ask("explain node/a1", items, {TAINTS: {}}, flags=()).out
    assert out.startswith("node/a1\n  It is not cordoned.\n  It is empty.\n  It costs ")
    answer = ask("explain node/web-0", items, {TAINTS: {}}).json
    assert ("node" in answer, [pod["pod"] for pod in answer["pods"]]) == (False, ["node/web-0"])


def test_a_pod_that_is_not_picked_points_to_the_one_that_is(ask):
    items = [*nodes("a1 a2"), *app("web", "a1 a1", **SCRATCH)]
    [other] = (pod for pod in ask("explain web", items, {DUPLICATES: {}}).json["pods"] if pod["state"] == "unopposed")
    assert other["sentences"][-1].startswith("RemoveDuplicates would rather move default/web-")


def test_on_a_terminal_totals_come_first_and_like_pods_are_grouped(ask, monkeypatch):
    items = [*CORDONED, *app("web", "a1 " * 25 + "a2", **SCRATCH)]
    piped = ask("explain web", items, {TAINTS: {}}, flags=()).out
    assert piped == ask("explain web", items, {TAINTS: {}}, flags=("-o", "wide")).out
    on_terminal(monkeypatch)
    grouped, wide = (ask("explain web", items, {TAINTS: {}}, flags=flags).out for flags in ((), ("-o", "wide")))
    assert grouped.startswith(
        "26 pods: 25 spared, 1 not asked to leave.\n\ndefault/web-0 (Deployment/web, on a1), and 24 more like it\n"
    )
    assert [text.count("(Deployment/web, on") for text in (grouped, wide)] == [1, 26]
    assert max(widest(grouped), widest(wide)) <= 80
