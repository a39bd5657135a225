"""`unseat explain`: from a snapshot as a user runs it, and the stories that it makes of a history."""

import json

import pytest
from msgspec.structs import replace

from unseat.model import Condition, OwnerRef, Pod
from unseat.protocol.messages import Cause, Decision, Move, Trigger
from unseat.protocol.reasons import Kind, Reason
from unseat.protocol.status import EvictorStatus
from unseat_cli.commands.explain.remedies import CAUSES, OBSTACLES
from unseat_cli.commands.explain.stories import Departure, Story, recorded
from unseat_cli.readers.subjects import parse_subject

POD = Pod("u1", "web-1", "shop", node="n1")
EVICT = Decision(60, "evict", POD.path, "u1", "n1", "Deployment/web", "main", "Taints", "cordon", "n1 is cordoned")
WAIT = replace(EVICT, time=0, verdict="wait", reason="pdb", policy="old")
WITHDRAWN = replace(WAIT, verdict="withdrawn", reason="withdrawn")
EVICTOR = EvictorStatus(0, "e1", "old")


@pytest.fixture
def explain(unseat, examples):
    files = ("--policy-config-file", examples / "policy.yaml", "--snapshot", examples / "cluster.yaml")
    return lambda line: unseat("explain", *line.split(), *files)


def tell(*decisions, pod=POD, departure=None, move=None, status=EVICTOR):
    return recorded(Story(POD.path, "u1", "n1", "Deployment/web", decisions=[*decisions]), pod, departure, move, status)


def removed_for(reason):
    return Departure(120, replace(POD, terminating=True, conditions=(Condition("DisruptionTarget", "True", reason),)))


def test_why_a_pod_waits_and_what_would_unblock_it(explain):
    title, why, remedy, outlook, tried = explain("shop/db-1").out.splitlines()
    assert outlook == "  As things are, this wait will not end by itself."
    assert title == "shop/db-1 (StatefulSet/db, on node-1)"
    assert why.startswith("  It is waiting to be evicted, for RemovePodsViolatingNodeTaints")
    assert why.endswith("but PodDisruptionBudget shop/db allows no further disruption.")
    assert remedy.strip() == OBSTACLES["pdb"]
    assert tried.endswith("a further obstacle: its StatefulSet would not recreate it until db-0 is available.")


@pytest.mark.parametrize(
    "line",
    [
        "shop/deployment/web",
        "shop/Deployment/web",
        "shop/web",
        "deploy/web",
        "deployments.apps/web -n shop",
        "-n shop deployment web",
    ],
)
def test_a_workload_in_any_spelling(explain, line):
    pods = json.loads(explain(f"{line} -o json").out)["pods"]
    assert [(each["pod"], each["state"]) for each in pods] == [
        ("shop/web-1", "would-evict"),
        ("shop/web-2", "unopposed"),
    ]


@pytest.mark.parametrize("text", ["CloneSet/web", "clonesets.apps.kruise.io/web", "shop/cloneset/web"])
def test_a_workload_of_any_kind_as_audit_or_kubectl_prints_it(text):
    subject = parse_subject([text], None)
    assert subject.covers_workload("shop", "CloneSet/web")
    assert not subject.covers_workload("shop", "Deployment/web")


@pytest.mark.parametrize("line", ["shop/cache-1", "cache-1 -n shop", "po/cache-1", "shop/pods/cache-1 -n shop"])
def test_a_pod_in_any_spelling(explain, line):
    [pod] = json.loads(explain(f"{line} -o json").out)["pods"]
    assert (pod["pod"], pod["state"], pod["reason"]) == ("shop/cache-1", "spared", "min-replicas")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("shop/web-9", "there is no pod of shop/web-9 in the cluster"),
        ("shop/sts/web", "there is no pod of"),
        ("deploy/web -n other", "there is no pod of"),
        ("shop/deploy/web -n other", "is not in the --namespace other"),
        ("node/node-9", "there is no node node-9 in the cluster"),
        ("node-1", "for the node, ask about node/node-1"),
        ("shop/", "is not NAMESPACE/POD"),
        ("a/b/c/d", "is not NAMESPACE/POD"),
    ],
)
def test_what_names_nothing(explain, line, message):
    result = explain(line)
    assert (result.code, message in result.err) == (2, True)


def test_it_needs_a_bus_a_policy_or_a_cluster(unseat):
    assert "give --nats-url" in unseat("explain", "a/b").err


def test_a_snapshot_alone_is_judged_by_the_default_policy(unseat, examples):
    result = unseat("explain", "shop/web-1", "--snapshot", examples / "cluster.yaml")
    assert "default policy" in result.err and "unseat would evict it now" in result.out


def test_every_reason_for_a_verdict_has_a_sentence():
    assert {reason for reason in Reason if reason.kind is Kind.OBJECTION} == CAUSES.keys()
    assert {reason for reason in Reason if reason.kind not in (Kind.OBJECTION, Kind.OUTCOME)} == OBSTACLES.keys()


def test_every_reason_to_evict_has_a_rank_and_no_other_has():
    assert [reason for reason in Reason if (reason.kind is Kind.OBJECTION) != (reason.rank is not None)] == []


def test_every_reason_is_in_the_manual(examples):
    page = (examples.parent / "docs/reasons.md").read_text()
    assert [reason for reason in Reason if f"`{reason}`" not in page] == []


def test_an_eviction_and_its_outcome():
    eviction = replace(EVICT, target="n2", trigger=Trigger("cordoned", 0, "Node", "n1"))
    outcome = replace(EVICT, time=120, verdict="futile", reason="timeout", detail="it was not ready in time")
    story = tell(WAIT, eviction, outcome, pod=None, departure=removed_for("EvictionByEvictionAPI"))
    assert (story.state, story.outcome) == ("evicted", "futile")
    assert story.sentences == [
        "unseat evicted it at 1970-01-01T00:01:00Z, for Taints in the profile main: n1 is cordoned.",
        "The objection arose when Node n1 was cordoned, at 1970-01-01T00:00:00Z.",
        "Its replacement was expected to go to n2.",
        "The move was futile at 1970-01-01T00:02:00Z: it was not ready in time.",
    ]


def test_a_surge_under_way_given_up_and_done():
    cause, owner = Cause("main", "Taints", "n1"), OwnerRef("Deployment", "web", "d")
    begun = replace(WAIT, reason="surging", surged=True, owner=owner)
    story = tell(begun, move=Move(POD, "Deployment/web", cause, "cordon", "n1 is cordoned", 0, "surging", landed="n2"))
    assert (story.state, story.sentences[-1]) == ("evicting", "Its replacement is on n2.")
    story = tell(begun, replace(begun, verdict="futile", reason="timeout", detail="it was too slow"))
    assert story.sentences[-1] == "A surge of it was given up at 1970-01-01T00:00:00Z: it was too slow."
    assert "It moved by surge" in tell(begun, replace(EVICT, surged=True), pod=None).sentences[1]


@pytest.mark.parametrize(
    ("reason", "who"),
    [("EvictionByEvictionAPI", "another client"), ("PreemptionByScheduler", "the scheduler"), ("", "deleted without")],
)
def test_another_removed_it(reason, who):
    story = tell(replace(EVICT, dry_run=True), pod=None, departure=removed_for(reason))
    assert (story.state, story.sentences[0]) == ("left", "It was not unseat that evicted it.")
    assert who in story.sentences[1]
    assert story.sentences[2].startswith("A dry run would have evicted it")


def test_a_pod_that_went_while_no_watcher_ran_is_blamed_on_nobody():
    """A new watcher reports it as removed, in the state in which the last one saw it."""
    assert tell(pod=None, departure=Departure(120, POD)).sentences == [
        "It went during a gap in the history, so there is no record of who removed it."
        " That was noticed at 1970-01-01T00:02:00Z."
    ]


def test_it_denies_nothing_that_may_have_been_its_own_doing():
    departure = removed_for("EvictionByEvictionAPI")
    unconfirmed = Move(POD, "Deployment/web", Cause("main", "Taints", "n1"), "cordon", "", 0, "unsure")
    assert tell(pod=departure.pod, departure=departure, move=unconfirmed).state == "evicting"
    for story in (tell(pod=departure.pod), tell(replace(WAIT, reason="denied"), pod=None, departure=departure)):
        assert story.state == "left"
        assert "not unseat" not in " ".join(story.sentences)


@pytest.mark.parametrize(
    ("decisions", "status", "state"),
    [
        ([WAIT], EVICTOR, "waiting"),
        ([WAIT], None, "waiting"),
        ([WAIT, WITHDRAWN], EVICTOR, "unopposed"),
        ([WAIT, replace(WITHDRAWN, strategy="Another")], EVICTOR, "waiting"),
        ([WAIT], replace(EVICTOR, policy="new"), "unopposed"),
        ([WAIT, replace(EVICT, dry_run=True)], EVICTOR, "waiting"),
        ([WAIT, replace(EVICT, dry_run=True)], replace(EVICTOR, dry_run=True), "would-evict"),
    ],
)
def test_only_an_objection_that_stands_is_given(decisions, status, state):
    assert tell(*decisions, status=status).state == state
