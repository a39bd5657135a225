"""What the evictor's status says of the pods that stay, and how `unseat status` shows it."""

from msgspec.structs import replace

from tests.support.build import DEFAULTS, DUPLICATES, TAINTS, policy
from tests.support.simulation import Simulation
from tests.support.terminal import on_terminal, widest
from tests.support.world import World
from unseat.model import CORDON_TAINT, Pod
from unseat.protocol.messages import Cause, Move
from unseat.protocol.pauses import Pause
from unseat.protocol.status import EvictorStatus, HeldBackPods
from unseat_cli.commands.status import Report, as_json, sections
from unseat_evictor.state.records import Backoff

SCRATCH = [{"name": "scratch", "emptyDir": {}}]
STATUS = EvictorStatus(1000, "e1", "abc")


def cordon(world, name):
    world.change(world.cluster.nodes[name], cordoned=True, taints=(CORDON_TAINT,))


def shown(status, wide=False, **more):
    return "\n\n".join(sections(Report(status.time, True, evictors=[status], **more), wide))


def test_every_pod_that_stays_on_a_cordoned_node_is_counted():
    world = World("a1", "a2", "a3")
    world.deploy("web", "a1")
    world.deploy("cache", "a1 a1 a2 a2 a2 a2", volumes=SCRATCH)
    world.deploy("agent", "a1", tolerations=[{"operator": "Exists"}])
    world.deploy("logs", "a1", kind="DaemonSet", tolerations=[{"operator": "Exists"}])
    world.deploy("ops", "a1", namespace="ops")
    world.deploy("twice", "a1 a2")
    world.budget("twice", 1)
    world.budget("twice", 1, name="again")
    cordon(world, "a1")
    simulation = Simulation(world, policy({TAINTS: {"namespaces": {"exclude": ["ops"]}}, DUPLICATES: {}}))
    assert simulation.run() == ["web-0"]
    status = simulation.core.status()
    assert status.spared == {"local-storage": 2, "not-selected": 2, "several-pdbs": 1}
    assert status.held_back[0] == HeldBackPods(
        "spare", "local-storage", "default/Deployment/cache", 2, ("a1",), "never"
    )
    assert "5 pods are spared, and stay on cordoned nodes." in shown(status)
    assert "No pod is waiting" not in shown(status)

    world.change(world.cluster.nodes["a1"], cordoned=False, taints=())
    simulation.run(5)
    assert (simulation.core.status().spared, simulation.core.status().held_back) == ({}, ())


def test_the_status_says_what_would_move_an_only_pod_and_a_job():
    world = World("a1", "a2")
    world.deploy("lone", "a1")
    world.deploy("report", "a1", "Job")
    cordon(world, "a1")
    simulation = Simulation(world, policy({TAINTS: {}}, DEFAULTS))
    assert simulation.run(5) == []
    text = shown(simulation.core.status())
    assert "lastPod: evict" in text and "runOncePods: evict" in text


def test_waiting_pods_and_back_offs_are_named_by_their_workload():
    world = World("a1", "a2")
    [pod, _] = world.deploy("db", "a1 a2")
    world.budget("db", 0)
    cordon(world, "a1")
    simulation = Simulation(world, policy({TAINTS: {}}))
    for scope in (pod.owner_uid, "0c7d5a1e-6f0b-4c57-9d0e-3b1f2a4c5d6e", "nodes"):
        simulation.core.records.backoffs.put(
            Backoff(Cause("main", DUPLICATES, scope), world.now, 300, world.now + 300, "why")
        )
    simulation.run(5)
    status, backoffs = simulation.core.status(), list(simulation.core.records.backoffs)
    assert status.held_back == (HeldBackPods("wait", "pdb", "default/Deployment/db", 1, ("a1",), "never"),)
    rows = shown(status, backoffs=backoffs).splitlines()[-3:]
    assert [row.split("  ")[1] for row in rows] == ["default/Deployment/db", "a workload that has gone", "all nodes"]
    first = as_json(Report(world.now, True, evictors=[status], backoffs=backoffs))["backoffs"][0]
    assert (first["scope"], first["workload"]) == (pod.owner_uid, "default/Deployment/db")


def test_pauses_and_a_rejected_edit():
    status = replace(
        STATUS, paused=True, pause=Pause("ops", reason="\x1b[2J"), paused_by_policy=True, policy_errors=("p:3: bad",)
    )
    assert shown(status).splitlines()[4:7] == [
        "Paused by ops, until `unseat resume`: \\x1b[2J",
        "Paused by the policy, which has `paused: true`",
        "An edit of the policy is rejected, so abc stays in force: p:3: bad",
    ]


def test_on_a_terminal_totals_come_first_and_like_moves_are_grouped(monkeypatch):
    pods = [Pod(f"u{i}", f"checkout-7f6b4c9d8-{i}", "payments", node=f"ip-10-0-{i}-100.ec2.internal") for i in range(5)]
    moves = [Move(pod, "Deployment/checkout", Cause("main", TAINTS, "u"), "cordon", "", 990, "evicted") for pod in pods]
    groups = tuple(HeldBackPods("wait", "pdb", f"payments/Deployment/app-{i}", 1, (pods[0].node,)) for i in range(25))
    status = replace(STATUS, waiting={"pdb": 25}, held_back=groups, policy_errors=("a long sentence " * 10,))
    on_terminal(monkeypatch)
    brief, wide = shown(status, moves=moves), shown(status, wide=True, moves=moves)
    assert brief.startswith("5 pods moving, 25 waiting, 0 spared on cordoned nodes.\n")
    assert "payments/Deployment/checkout" in brief and "And 5 more; -o wide has them." in brief
    assert [(text.count("checkout-7f"), text.count("/app-")) for text in (brief, wide)] == [(0, 20), (5, 25)]
    assert max(widest(brief), widest(wide)) <= 80
