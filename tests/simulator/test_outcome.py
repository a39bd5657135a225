"""What a run finds, and when it stops."""

import json
import os
import subprocess
import sys

import pytest

from tests.simulator.snapshots import EXAMPLE, app, budget, nodes
from tests.support import build
from tests.support.build import ANTI_AFFINITY, DUPLICATES, HIGH, LOW, MAKE_ROOM, SPREAD, TAINTS
from tests.support.terminal import on_terminal
from unseat.base.wellknown import HOLD

CORDONED = nodes("a1", unschedulable=True) + nodes("b1 b2")
DRAIN = {TAINTS: {}}


def times(outcome):
    return [move["at"] for move in outcome["moves"]]


def test_a_drain(simulate):
    outcome = simulate(CORDONED + app("web", "a1 b1"), DRAIN, settings={"settle": "30s"}).json
    move = {"pod": "default/web-0", "workload": "Deployment/web", "strategy": TAINTS, "from": "a1", "to": "b2"}
    assert outcome["moves"] == [
        move | {"at": 30, "reason": "cordon", "steered": False, "group": None, "profile": "main", "surged": False}
    ]
    assert outcome["freed"] == {"nodes": ["a1"], "cores": 4, "memoryBytes": 16 * 2**30, "gpus": 0}
    assert outcome["taken"]["nodes"] == ["b2"]
    assert (outcome["atRest"], outcome["evictions"], outcome["seconds"]) == (True, 1, 40)
    assert outcome["outages"] == outcome["pending"] == outcome["stays"] == []


@pytest.mark.parametrize(
    ("plugins", "items", "unit", "before"),
    [
        ({DUPLICATES: {}}, app("web", "a1 a1 a1 a1 a1 b1"), "pods", 3),
        ({SPREAD: {}}, app("web", "a1 a1 a1 a1", topologySpreadConstraints=[build.spread("web")]), "pods", 2),
        ({ANTI_AFFINITY: {}}, app("web", "a1 a1 a1", affinity=build.repels("web")), "pods", 2),
        ({LOW: build.LOW_CPU}, app("web", "a1 a1 a1 a1 a1 a1 a1", cpu="500m"), "cores", 1.5),
        ({HIGH: build.HIGH_CPU}, app("web", "a1 a1") + app("big", "b1 b2", cpu="2"), "pods", 2),
        ({MAKE_ROOM: {}}, app("web", "a1 b1 b2", cpu="1") + app("big", "-", cpu="3500m"), "pods", 1),
    ],
)
def test_each_strategy_has_its_own_measure(simulate, plugins, items, unit, before):
    (excess,) = simulate(nodes("a1 b1 b2") + items, plugins, settings=build.HOLDS).json["excess"]
    assert (excess["unit"], excess["before"], excess["after"]) == (unit, before, 0)


def test_the_summary_leads_with_the_gain(simulate):
    result = simulate(nodes("a1 b1") + app("web", "a1 a1"), {DUPLICATES: {}}, "-o=table")
    assert result.out.startswith("1 eviction in 10s would cut the pods above the even share from 1 to 0.\n")


def test_a_pending_pod_that_gets_a_node_is_a_move_from_nowhere(simulate):
    items = nodes("a1 b1") + app("web", "a1 b1", cpu="1") + app("big", "-", cpu="3500m")
    first, second = simulate(items, {MAKE_ROOM: {}}, settings=build.HOLDS).json["moves"]
    assert (second["pod"], second["strategy"], second["from"], second["to"]) == (
        "default/big-0",
        None,
        None,
        first["from"],
    )


def test_a_budget_makes_each_eviction_wait_for_the_last_replacement(simulate):
    items = CORDONED + app("web", "a1 a1 a1") + budget("web", 3, 2)
    assert times(simulate(items, DRAIN, "--start-time=20m", settings=build.UNPACED | {"moveTimeout": "1h"}).json) == [
        0,
        1200,
        2400,
    ]


def test_it_waits_out_a_limit(simulate):
    items = CORDONED + app("web", "a1 a1")
    outcome = simulate(items, DRAIN, "--descheduling-interval=1h", maxNoOfPodsToEvictTotal=1).json
    assert (times(outcome), outcome["atRest"]) == (pytest.approx([0, 3600], abs=2), True)


def test_it_waits_out_a_slow_rate(simulate):
    slow = build.UNPACED | {"evictionsPerSecond": 0.001, "burst": 1}
    assert times(simulate(CORDONED + app("web", "a1 a1"), DRAIN, settings=slow).json) == pytest.approx([0, 1000], abs=2)


def test_it_waits_for_a_window(simulate):
    night = {"windows": [{"cron": "0 14 * * *", "duration": "1h"}]}
    assert times(simulate(CORDONED + app("web", "a1"), DRAIN, settings=night).json) == pytest.approx([7200], abs=2)


def test_a_lifetime_stops_at_the_horizon_and_says_so(simulate):
    arguments = nodes("a1 b1") + app("web", "a1"), {"PodLifeTime": {"maxPodLifeTimeSeconds": 3600}}, "--horizon=150m"
    outcome = simulate(*arguments).json
    assert (outcome["atRest"], outcome["evictions"], outcome["seconds"]) == (False, 3, 9000)
    assert simulate(*arguments, "-o=table").out.startswith(
        "Not at rest: stopped at the horizon of 2h30m, after 3 evictions."
    )


def test_it_waits_for_what_becomes_possible_when_a_move_times_out(simulate):
    items = (
        nodes("a1", taints=build.MAINTENANCE)
        + nodes("b1 b2")
        + app("big", "a1", cpu="3500m")
        + app("web", "b1 b2", cpu="1")
    )
    outcome = simulate(items, DRAIN | {MAKE_ROOM: {}}, settings=build.HOLDS | {"balanceSettle": "2m"}).json
    assert [move["reason"] for move in outcome["moves"]] == ["taint", "make-room", "scheduled"]
    assert outcome["pending"] == []


def test_another_installations_hold_does_not_keep_a_run_from_resting(simulate):
    held = nodes("c1", taints=[{"key": HOLD, "value": "other", "effect": "NoSchedule"}])
    assert simulate(CORDONED + held + app("web", "a1"), DRAIN).json["atRest"]


def test_what_stays_is_grouped_by_reason_with_the_largest_first(simulate):
    outcome = simulate(CORDONED + app("db", "a1 a1") + budget("db", 2, 2) + app("bare", "a1", None), DRAIN).json
    assert [(each["reason"], len(each["pods"])) for each in outcome["stays"]] == [("pdb", 2), ("bare-pod", 1)]
    assert "PodDisruptionBudget" in outcome["stays"][0]["remedy"]
    assert (outcome["atRest"], outcome["excess"][0]["after"]) == (True, 3)


def test_an_outage_is_found_and_can_fail_a_pipeline(simulate):
    items = CORDONED + app("solo", "a1") + app("web", "a1 a1")
    assert simulate(items, DRAIN, "--fail-on=pending").code == 0
    result = simulate(items, DRAIN, "--fail-on=pending,outage", "--start-time=25s")
    assert [(each["workload"], each["seconds"]) for each in result.json["outages"]] == [("Deployment/solo", 25)]
    assert result.code == 3
    assert "failed: --fail-on outage: 1 workload without a ready pod, such as default/Deployment/solo" in result.err


def test_a_replacement_without_room_is_left_pending(simulate):
    items = nodes("a1", taints=build.MAINTENANCE) + nodes("b1") + app("web", "a1 b1", cpu="3")
    result = simulate(items, DRAIN, "--fail-on=new-pending")
    assert [(move["from"], move["to"]) for move in result.json["moves"]] == [("a1", None)]
    assert ([each["new"] for each in result.json["pending"]], result.code) == ([True], 3)


def test_a_pod_that_was_pending_before_is_not_new(simulate):
    items = nodes("a1 b1") + app("huge", "-", cpu="9")
    assert [simulate(items, DRAIN, f"--fail-on={each}").code for each in ("pending", "new-pending")] == [3, 0]


def test_two_policies_side_by_side(simulate, policy):
    other = policy({DUPLICATES: {}}, name="other.json")
    arguments = nodes("a1 b1") + app("web", "a1 a1"), DRAIN, "--against", other
    outcome = simulate(*arguments).json
    assert (outcome["evictions"], outcome["against"]["evictions"]) == (0, 1)
    rows = [line.split() for line in simulate(*arguments, "-o=table").out.splitlines()]
    assert ["Evictions", "0", "1"] in rows
    assert [DUPLICATES, "1", "->", "1", "pods*", "1", "->", "0", "pods"] in rows


def test_the_example_frees_nodes_and_its_summary_fits_a_screen(unseat, monkeypatch):
    on_terminal(monkeypatch)
    result = unseat(*EXAMPLE)
    lines = result.out.splitlines()
    assert (result.code, result.err) == (0, "")
    assert "would free" in lines[0]
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80


def test_a_summary_fits_a_screen_whatever_the_names_and_the_number_of_reasons(simulate):
    long = "x" * 200 + "\x1b[2J"
    items = CORDONED + app(long, "a1") + app("db", "a1") + budget("db", 1, 1) + app("bare", "a1", None)
    items += app("agent", "a1", "DaemonSet") + app("big", "a1 b1 b2", cpu="3") + app("top", "a1", priority=2 * 10**9)
    items += app("cache", "a1", volumes=[{"name": "tmp", "emptyDir": {}}])
    result = simulate(items, DRAIN | {SPREAD: {}, DUPLICATES: {}, ANTI_AFFINITY: {}}, "-o=table")
    lines = result.out.splitlines()
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    assert "More reasons, with their pods in -o wide: " in result.out


def in_a_new_process(hash_seed, *flags):
    command = [sys.executable, "-m", "unseat_cli", "simulate", "-o=json", *flags]
    output = subprocess.check_output(command, env=os.environ | {"PYTHONHASHSEED": str(hash_seed)}, text=True)
    return output.partition('"atRest"')[2]


def test_a_seed_gives_the_same_run_in_every_process():
    def run(seed, hash_seed):
        what_ifs = "--scale=search/*=1.5", "--add-nodes=node-a1=2", "--lose-zone=eu-1c"
        return in_a_new_process(hash_seed, *EXAMPLE, f"--seed={seed}", *what_ifs)

    assert run(1, hash_seed=1) == run(1, hash_seed=2) != run(2, hash_seed=2)


def test_steered_workloads_take_their_turns_in_the_same_order_in_every_process(policy, tmp_path):
    items = nodes("a1 a2 b1 b2")
    for name in "uvwxyz":
        items += app(name, "a1 a1 a1", topologySpreadConstraints=[build.spread(name)])
    (snapshot := tmp_path / "cluster.json").write_text(json.dumps({"kind": "List", "items": items}))
    file = policy({DUPLICATES: {}, SPREAD: {}, "ConsolidateNodes": {}}, {"steering": True})
    flags = "--snapshot", snapshot, "--policy-config-file", file, "--now=2026-06-01T12:00:00Z"
    first, second = (in_a_new_process(hash_seed, *flags) for hash_seed in (1, 2))
    assert '"steered": true' in first
    assert first == second


@pytest.mark.parametrize("listed", [[], ["kube-system"]])
def test_a_move_is_followed_in_a_snapshot_without_its_namespace(simulate, listed):
    # Left to itself, the scheduler would take the empty node.
    items = nodes("a1 a2 a3") + app("db", "a1", "StatefulSet") + app("big", "a2", cpu="2")
    assert "Namespace" not in {each["kind"] for each in items}
    items += [{"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "uid": name}} for name in listed]
    (move,) = simulate(items, {HIGH: build.HIGH_CPU}, settings={"steering": True}).json["moves"]
    assert (move["pod"], move["to"], move["steered"]) == ("default/db-0", "a2", True)


def test_it_warns_of_what_a_snapshot_lacks(simulate):
    pods_only = simulate(CORDONED + app("web", "a1 b1")[1:], DRAIN)
    assert "no PodDisruptionBudgets" in pods_only.err
    assert "lacks the ReplicaSets of 2 pods" in pods_only.err
    assert pods_only.json["evictions"] == 1
    assert simulate(CORDONED + app("web", "a1 b1") + budget("web", 2, 1), DRAIN).err == ""


def test_a_node_that_packing_filled_and_that_is_still_underused_has_a_reason(simulate):
    items = nodes("a1 a2 a3") + app("web", "a1", cpu="200m") + app("api", "a2", cpu="200m") + app("big", "a3", cpu="4")
    outcome = simulate(items, {HIGH: build.HIGH_CPU}, settings={"steering": True}).json
    ((move,), (obstacle,)) = outcome["moves"], outcome["stays"]
    assert (outcome["excess"][0]["after"], obstacle["reason"]) == (2, "no-room")
    assert obstacle["detail"].startswith(f"node {move['to']} is underused")


def test_it_goes_on_after_a_move_cooldown_or_names_it_at_the_horizon(simulate):
    """The scheduler gives the drained pod to the empty b1, from where packing takes it."""
    items = CORDONED + app("web", "a1", cpu="500m") + app("big", "b2", cpu="2")
    plugins = DRAIN | {HIGH: build.HIGH_CPU}
    assert times(simulate(items, plugins, settings=build.HOLDS).json) == pytest.approx([0, 900], abs=2)
    (obstacle,) = simulate(items, plugins, "--horizon=10m", settings=build.HOLDS).json["stays"]
    assert obstacle["reason"] == "move-cooldown"
