"""`audit --moves`, the totals, and what `audit` and `replay` print on a terminal."""

import json
import time

import pytest
from msgspec.structs import replace

from tests.support.build import TAINTS, policy, policy_file
from tests.support.recording import Recording, decision
from tests.support.terminal import on_terminal, widest
from tests.support.world import MAINTENANCE, World
from unseat.model import OwnerRef
from unseat.protocol.messages import PlannerHeartbeat

OWNER = OwnerRef("Deployment", "web", "uid")


def words(text):
    return " ".join(text.split())


@pytest.fixture
def recording(nats, capsys):
    return Recording(nats, capsys)


@pytest.fixture
def history(recording):
    """One decision a second, of which the last was ten minutes ago."""
    surge = {"surged": True, "owner": OWNER}
    decisions = [
        *(decision(f"shop/web-{number}", "wait", reason="rate") for number in (1, 2)),
        *(decision(f"shop/web-{number}", target="b1", detail="why " * 30) for number in (1, 2, 3)),
        decision("shop/web-1"),  # as an older release could repeat it
        *(decision(f"shop/web-{number}", "moved", reason="ready", landed="b2") for number in (1, 2)),
        decision("shop/only", "wait", reason="surging", **surge),
        decision("shop/only", "futile", reason="timeout", **surge),
        decision("shop/only", "wait", reason="surging", **surge),
        decision("shop/only", "withdrawn", reason="surge-undone", **surge),
        decision("shop/only", "wait", reason="surging", **surge),
        decision("shop/only", **surge),
        decision("shop/only", "moved", reason="ready", landed="b1", **surge),
        decision("shop/db-0", "spare", workload="StatefulSet/db", reason="priority"),
    ]
    began = time.time() - 600 - len(decisions)
    recording.send(*(replace(each, time=began + second) for second, each in enumerate(decisions)))
    return recording


def test_each_move_is_one_line_with_its_outcome(history):
    def moves(*flags):
        lines = map(json.loads, history.run("audit", "--moves", "-o", "json", *flags).splitlines())
        return [(each["pod"], each["evicted"], each["outcome"], each["landed"]) for each in lines]

    assert moves() == [
        ("shop/web-1", True, "moved", "b2"),
        ("shop/web-2", True, "moved", "b2"),
        ("shop/web-3", True, "open", None),
        ("shop/only", False, "futile", None),
        ("shop/only", False, "withdrawn", None),
        ("shop/only", True, "moved", "b1"),
    ]
    assert moves("--verdict", "futile") == [("shop/only", False, "futile", None)]
    assert moves("--since", "5m") == moves("-n", "blog") == []
    lines = history.run("audit", "--moves").splitlines()
    assert len(lines) == 9
    assert f"shop/only moved (surge) Deployment/web a1 b1 2s {TAINTS} taint why; why" in words(lines[-1])
    history.run("audit", "--moves", "--durable", "x", code=2)


def test_the_summary_has_totals_in_which_an_undone_surge_does_not_spoil_a_later_move(history):
    assert history.run("audit", "--summary").splitlines()[0] == (
        "In 2 workloads, 5 pods: 4 evicted (1 by surge), 1 spared. Outcomes: 3 moved."
    )


def test_on_a_terminal_audit_fits_and_leads_with_the_totals(history, monkeypatch):
    piped, as_json = history.run("audit"), history.run("audit", "-o", "json")
    assert (len(piped.splitlines()), words(history.run("audit", "-o", "wide"))) == (19, words(piped))
    on_terminal(monkeypatch)
    assert history.run("audit", "-o", "json") == as_json
    shown = {flags: history.run("audit", *flags.split()) for flags in ("", "-o wide", "--moves", "--summary")}
    assert max(map(widest, [*shown.values(), history.run("audit", "--durable", "x")])) <= 80
    lead = {flags: words(text.partition("\n\n")[0]) for flags, text in shown.items()}
    assert lead[""] == lead["-o wide"]
    assert lead[""].endswith("16 decisions about 5 pods: 4 evicted (1 by surge), 1 spared. Outcomes: 3 moved.")
    assert lead["--moves"] == (
        "6 moves, with 4 evictions (1 by surge): 3 moved, 1 futile, 1 undone, 1 without an outcome yet."
    )
    assert lead["--summary"].startswith("In 2 workloads, 5 pods")
    assert "10m moved 2 shop/Deployment/web taint" in words(shown[""])
    assert shown["-o wide"].count("shop/") == 16
    assert len(shown["--moves"].partition("\n\n")[2].splitlines()) == 7


def test_replay_groups_on_a_terminal_and_shows_no_difference_under_the_same_policy(recording, monkeypatch, tmp_path):
    running, lenient = {TAINTS: {}}, {TAINTS: {"excludedTaints": ["maintenance"]}}
    for name, content in {"running": running, "lenient": lenient}.items():
        (tmp_path / name).write_text(json.dumps(policy_file(content)))
    world = World("a1", "a2")
    pods = world.deploy("web", "a1 a1 a1")
    recording.snapshot(world.cluster)
    recording.event(world.change(world.cluster.nodes["a1"], taints=(MAINTENANCE,)))
    recording.send(*(decision(pod.path, uid=pod.uid, policy=policy(running).hash) for pod in pods))

    def replay(name, *flags):
        return recording.run("replay", "--policy-config-file", tmp_path / name, *flags)

    assert "differs for 0 of 3 pods objected to. To evict: 3 as recorded, 3 under this policy." in replay("running")
    assert len(replay("lenient").splitlines()) == 6
    assert f"({policy(running).hash}) as --recorded-policy" in recording.err
    on_terminal(monkeypatch)
    shown = replay("lenient", "--recorded-policy", tmp_path / "running")
    assert "--recorded-policy" not in recording.err
    assert "To evict: 3 as recorded, 0 under this policy. PODS" in words(shown)
    assert "3 default/Deployment/web evict (taint) no objection" in words(shown)
    wide = replay("lenient", "-o", "wide")
    assert (wide.count("default/web-"), max(widest(shown), widest(wide)) <= 80) == (3, True)


def test_replay_says_why_the_history_is_short(recording, tmp_path):
    async def limit(bus):
        admin = bus.client.jetstream()
        await admin.update_stream((await admin.stream_info("unseat-default-log")).config, max_msgs=5)
        await bus.publish([("plan.x", b"")] * 9)

    recording.on_bus(limit)
    recording.snapshot(World("a1").cluster)
    (tmp_path / "policy").write_text(json.dumps(policy_file({TAINTS: {}})))
    recording.run("replay", "--policy-config-file", tmp_path / "policy")
    assert "not 168h, because they are limited to 5 messages" in recording.err
    recording.run("audit", "--summary")
    assert "evictions by others are known only since" in recording.err


def test_replay_knows_of_a_policy_that_has_objected_to_nothing(recording, tmp_path):
    strict, lenient = {TAINTS: {}}, {TAINTS: {"excludedTaints": ["maintenance"]}}
    (tmp_path / "strict").write_text(json.dumps(policy_file(strict)))
    world = World("a1", "a2")
    world.deploy("web", "a1")
    recording.snapshot(world.cluster)
    recording.send(decision("default/gone", when=time.time() - 60, policy=policy(strict).hash))
    recording.send(PlannerHeartbeat("planner", recording.epoch, 0, policy_hash=policy(lenient).hash, time=time.time()))
    recording.event(world.change(world.cluster.nodes["a1"], taints=(MAINTENANCE,)))

    shown = recording.run("replay", "--policy-config-file", tmp_path / "strict")
    assert "To evict: 0 as recorded, 1 under this policy." in shown
    assert f"({policy(lenient).hash}) as --recorded-policy" in recording.err
