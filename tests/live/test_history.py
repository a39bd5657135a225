"""`unseat audit` and `unseat replay`, on a real NATS server."""

import json
import sys
import time

import pytest
from msgspec.structs import replace

from tests.support.build import TAINTS, policy_file
from tests.support.recording import Recording, decision
from tests.support.world import MAINTENANCE, World
from unseat.base.units import format_time
from unseat.model import Condition
from unseat.protocol.messages import Trigger
from unseat_lab.processes import wait_for


@pytest.fixture
def recording(nats, capsys):
    return Recording(nats, capsys)


def purge(recording, **keep):
    recording.on_bus(lambda bus: bus.client.jetstream().purge_stream("unseat-default-decisions", **keep))


def test_audit_filters(recording):
    now = time.time()
    recording.send(
        decision("shop/old", when=now - 7200),
        decision("shop/db-0", "spare", workload="StatefulSet/db", node="b1"),
        decision("shop/web-1", "wait"),
        decision("blog/web-1", "moved"),
        decision("wiki/web-1", workload="CloneSet/web"),
    )
    for flags, pods in {
        "": "shop/old shop/db-0 shop/web-1 blog/web-1 wiki/web-1",
        "--since 1h": "shop/db-0 shop/web-1 blog/web-1 wiki/web-1",
        f"--since 7d --until {format_time(now - 60)}": "shop/old",
        "-n blog": "blog/web-1",
        "--workload db": "shop/db-0",
        "--workload deployment/db": "",
        "--workload Deployment/web -n shop": "shop/old shop/web-1",
        "--workload deploy/web": "shop/old shop/web-1 blog/web-1",
        "--workload statefulsets.apps/db": "shop/db-0",
        "--workload blog/web": "blog/web-1",
        "--workload blog/deployment/web": "blog/web-1",
        "--workload cloneset/web": "wiki/web-1",
        "--node b1": "shop/db-0",
        "--node node/b1": "shop/db-0",
        "--verdict wait,moved --verdict spare": "shop/db-0 shop/web-1 blog/web-1",
    }.items():
        assert recording.audit(*flags.split()) == pods.split(), flags


def test_the_table_names_the_trigger_and_keeps_text_plain_and_junk_is_skipped(recording):
    trigger = Trigger("cordoned", 0, "Node", "a1")
    recording.on_bus(lambda bus: bus.publish([("decision.evict.shop", b"junk")]))
    recording.send(decision("a *>/web", when=0, detail="\x1b[2J\nx", dry_run=True, target="a2", trigger=trigger))
    _totals, _, heading, row = recording.run("audit").splitlines()
    assert " ".join(row.split()) == (
        rf"1970-01-01T00:00:00Z evict (dry run) a *>/web Deployment/web a1 a2 {TAINTS} "
        r"Node a1 cordoned taint \x1b[2J\nx"
    )
    assert heading.index("TRIGGER") == row.index("Node a1")
    assert "skipped decision.evict.shop at 1" in recording.err


@pytest.mark.parametrize(
    ("flags", "code", "error"),
    [
        ("audit --cluster typo", 1, "holds no cluster named 'typo'"),
        ("audit --since 1h --until 2h", 2, "--until lies before --since"),
        ("audit --since yesterday", 2, "'yesterday' is not a duration"),
        ("audit --verdict gone", 2, "'gone' is not one of evict,"),
        ("audit --workload deploy/", 2, "is not NAME, KIND/NAME or NAMESPACE/KIND/NAME"),
        ("audit --follow --until 1h", 2, "does not go with --until"),
        ("audit --summary --durable x", 2, "does not go with --durable"),
        ("audit --durable a.b", 2, "letters, digits, hyphens"),
    ],
)
def test_bad_input_is_named_and_creates_nothing(recording, flags, code, error):
    recording.run(*flags.split(), code=code)
    assert error in recording.err
    assert not any(recording.server._store.rglob("unseat-*"))


def test_a_durable_reader_resumes_and_is_told_what_it_has_missed(recording):
    now = time.time()
    recording.send(decision("n/1", when=now - 600), decision("n/2"))
    assert recording.audit("--durable", "siem", "--until", "5m") == ["n/1"]
    assert (recording.audit("--durable", "siem"), recording.err) == (["n/2"], "")
    assert recording.audit("--durable", "siem") == []
    assert recording.audit("--durable", "other") == ["n/1", "n/2"]

    recording.send(*(decision(f"n/{number}") for number in range(3, 7)))
    purge(recording, keep=1)
    assert recording.audit("--durable", "siem") == ["n/6"]
    assert "trimmed: 3 decisions went unread" in recording.err

    recording.send(decision("n/7"))
    purge(recording)
    assert recording.audit("--durable", "siem") == []
    assert "trimmed: 1 decision went unread" in recording.err


def test_following_goes_on_through_a_restart_of_nats(recording, processes):
    def printed():
        return [json.loads(line)["pod"] for line in processes.log("audit").splitlines() if line.startswith("{")]

    recording.send(decision("n/1"))
    flags = ("--follow", "-o", "json", "--nats-url", recording.server.url)
    processes.start("audit", sys.executable, "-m", "unseat_cli", "audit", *flags)
    wait_for("the history", printed)
    recording.send(decision("n/2"))
    wait_for("the news", lambda: len(printed()) == 2)
    recording.server.kill()
    recording.server.start()
    recording.send(decision("n/3"))
    wait_for("the news after the restart", lambda: len(printed()) >= 3)
    assert printed() == ["n/1", "n/2", "n/3"]


def test_the_summary_counts_pods_once_and_shows_what_others_evicted(recording):
    world = World("a1")
    ours, agreed, spared, deleted, staying = world.deploy("web", "a1 a1 a1 a1 a1")
    (unnoticed,) = world.deploy("db", "a1")
    recording.snapshot(world.cluster)

    def about(pod, verdict, **more):
        return decision(pod.path, verdict, uid=pod.uid, **more)

    recording.send(
        about(agreed, "evict", dry_run=True, when=time.time() - 7200),
        about(staying, "evict", dry_run=True, when=time.time() - 7200),
        decision("default/long-gone", "spare", when=time.time() - 7200),
        *(about(ours, verdict) for verdict in ("wait", "wait", "evict", "moved")),
        about(spared, "spare", reason="priority"),
        about(deleted, "wait"),
    )
    for pod in (ours, agreed, spared, unnoticed):
        how = "PreemptionByScheduler" if pod is spared else "EvictionByEvictionAPI"
        gone = replace(pod, terminating=True, conditions=(Condition("DisruptionTarget", "True", how),))
        recording.event(gone)
        recording.event(gone, "removed")
    recording.event(replace(deleted, terminating=True))

    report = json.loads(recording.run("audit", "--summary", "--since", "1h", "-o", "json"))
    assert [{key: value for key, value in each.items() if value} for each in report["workloads"]] == [
        {"namespace": "default", "workload": "Deployment/db", "pods": 1, "evictedByOthers": 1},
        {"namespace": "default", "workload": "Deployment/web", "pods": 5, "evictedByOthers": 2}
        | {"evicted": 1, "wouldEvict": 2, "waited": 1, "spared": 1, "moved": 1},
    ]
    assert [(each["pod"], each["how"], each["verdict"]) for each in report["evictedByOthers"]] == [
        (agreed.path, "EvictionByEvictionAPI", "evict"),
        (spared.path, "PreemptionByScheduler", "spare"),
        (unnoticed.path, "EvictionByEvictionAPI", None),
    ]
    shown = recording.run("audit", "--summary", "--workload", "web")
    assert "Others evicted 2 pods, of which unseat would have evicted 1" in shown
    assert "Deployment/db" not in shown


def test_replay_leads_through_restarts_of_the_watcher(recording, tmp_path):
    def replay(plugins, *flags, code=0):
        (tmp_path / "policy").write_text(json.dumps(policy_file(plugins)))
        return recording.run("replay", "--policy-config-file", tmp_path / "policy", *flags, code=code)

    def differences(plugins, *flags):
        found = json.loads(replay(plugins, "-o", "json", *flags))["differences"]
        return {
            each["pod"]: [each[side] and each[side]["verdict"] for side in ("recorded", "replayed")] for each in found
        }

    world = World("a1", "a2", "a3", "a4", "a5")
    (web,), _, _ = world.deploy("web", "a1"), world.deploy("db", "a2"), world.deploy("cache", "a3")
    recording.send()
    replay({TAINTS: {}}, code=1)
    assert "reaches back to no snapshot" in recording.err

    recording.snapshot(world.cluster)
    recording.event(world.change(world.cluster.nodes["a1"], taints=(MAINTENANCE,)))
    recording.send(decision(web.path, uid=web.uid, dry_run=True))
    assert "differs for 0 of 1 pod objected to" in replay({TAINTS: {}})
    assert "history begins at" in recording.err

    recording.epoch, recording.serial = "second", 0  # it publishes what changed
    recording.event(world.change(world.cluster.nodes["a2"], taints=(MAINTENANCE,)))
    recording.snapshot(world.cluster)
    recording.epoch = "first"  # deposed
    recording.event(replace(world.cluster.nodes["a2"], taints=()))
    recording.epoch, recording.serial = "third", 0  # only its snapshot shows what changed
    world.taint("a3")
    recording.snapshot(world.cluster)

    assert differences({TAINTS: {}}) == {"default/db-0": [None, "evict"], "default/cache-0": [None, "evict"]}
    assert differences({TAINTS: {}}, "--node", "a2") == {"default/db-0": [None, "evict"]}
    assert differences({TAINTS: {"excludedTaints": ["maintenance"]}}) == {"default/web-0": ["evict", None]}
    replay({TAINTS: {}}, "--since", "3h", "--until", "2h", code=2)
    assert "the recorded history runs from" in recording.err
