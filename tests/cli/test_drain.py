"""`unseat drain`: its flags, what it moves on the model of Kubernetes, and what it says."""

import io
import json
from contextlib import nullcontext
from datetime import UTC, datetime
from unittest.mock import AsyncMock

import pytest
from msgspec.structs import replace

from tests.support.build import TAINTS, policy
from tests.support.command import run_command
from tests.support.manual import ROOT
from tests.support.simulation import Simulation
from tests.support.world import World
from unseat.base.errors import InputError
from unseat.base.selectors import Selector
from unseat.base.wellknown import DO_NOT_DISRUPT, SAFE_TO_EVICT
from unseat.kube.lease import PROGRESS
from unseat.model import NodeGroup, PodDisruptionBudget
from unseat.policy.drain import drain_policy
from unseat.policy.rules import Drain
from unseat.protocol.progress import Progress, read_progress
from unseat.protocol.reasons import Ends
from unseat.protocol.status import HeldBackPods
from unseat.rules.outlook import Outlook
from unseat_cli.commands.drain import live
from unseat_cli.commands.drain.display import Board, Lines
from unseat_cli.commands.drain.following import followed_wait
from unseat_cli.commands.drain.forecast import forecast_beside, simulate
from unseat_cli.commands.drain.report import as_json, summary
from unseat_cli.commands.drain.selection import drain_from
from unseat_cli.commands.drain.tracker import Tracker
from unseat_cli.flags.commands import build_parser
from unseat_cli.readers.leases import seen
from unseat_evictor.core.status import progress_of
from unseat_evictor.state.config import EvictorConfig
from unseat_sim.run.what_if import cordoned

SNAPSHOT = f"--snapshot={ROOT / 'examples/snapshots/quiet.yaml'}"
CRITICAL = {"priority": 2_000_000_000}
SCRATCH = {"volumes": [{"name": "scratch", "emptyDir": {}}]}
ANYWHERE = {"tolerations": [{"operator": "Exists"}]}


def cordon(world, *names):
    for name in names:
        world.put(cordoned(world.cluster.nodes[name]))


def forecast(world, *nodes, **flags):
    drain = Drain(frozenset(nodes), **flags)
    return simulate(world.cluster, drain_policy(drain), drain, world.now)


def left(report):
    return {each.pod.name: (each.reason, each.ends.value) for each in report.left}


def freeze(world, app):
    wanted = {"desired_healthy": len(world.pods(app)), "allows_none": True}
    world.budgets.add(PodDisruptionBudget(app, app, "default", Selector.of({"app": app}), **wanted))


def of_every_kind():
    world = World("a1", "a2", "a3")
    world.deployment("lone", "a1")
    world.deployment("web", "a1 a1")
    world.deployment("dns", "a1 a1", **CRITICAL)
    world.deployment("cache", "a1 a2", **SCRATCH)
    world.deployment("logs", "a1 a2", volumes=[{"name": "logs", "hostPath": {"path": "/var/log"}}])
    world.deploy("db", "a1", kind="StatefulSet")
    world.deploy("report", "a1", kind="Job", restartPolicy="Never")
    world.deploy("debug", "a1", kind=None, **ANYWHERE)
    world.deploy("agent", "a1", kind="DaemonSet", **ANYWHERE)
    return world


STAYING = {
    "cache-0": ("local-storage", "never"),
    "db-0": ("last-pod", "never"),
    "debug-0": ("bare-pod", "never"),
    "report-0": ("running-job", "in-time"),
}


@pytest.mark.parametrize(
    ("flag", "moved", "outages"),
    [
        (None, [], []),
        ("deletes_empty_dirs", ["cache-0"], []),
        ("force", ["debug-0", "report-0"], []),
        ("allows_outage", ["db-0"], ["default/StatefulSet/db"]),
    ],
)
def test_each_flag_moves_its_own_kind_of_pod_and_no_other(flag, moved, outages):
    report = forecast(of_every_kind(), "a1", **({flag: True} if flag else {}))
    assert left(report) == {name: why for name, why in STAYING.items() if name not in moved}
    assert (report.outages, report.exit_code) == (outages, 3)


def test_each_stuck_pod_is_named_with_the_flag_that_would_move_it():
    report = forecast(of_every_kind(), "a1")
    remedies = {each["pod"]: each["remedy"] for each in json.loads(json.dumps(as_json(report)))["nodes"][0]["left"]}
    flags = {"cache": "--delete-emptydir-data", "db": "--allow-outage", "debug": "--force", "report": "--force"}
    for app, flag in flags.items():
        assert flag in remedies[f"default/{app}-0"] and f"default/{app}-0 on a1" in summary(report)


def test_a_job_that_will_finish_is_no_failure():
    world = World("a1", "a2")
    world.deploy("report", "a1", kind="Job", restartPolicy="Never", **SCRATCH)
    report = forecast(world, "a1")
    assert (report.exit_code, left(report)) == (0, {"report-0": ("local-storage", "in-time")})


def test_no_brake_counts_the_cordons_and_other_cordoned_nodes_keep_their_pods():
    world = World(*(f"a{number}" for number in range(8)))
    world.deployment("web", "a0 a1 a2 a3 a4 a5 a6")
    cordon(world, "a6")
    assert forecast(world, "a0", "a1", "a2", "a3", "a4", "a5").exit_code == 0
    assert world.per_node("web") == {"a6": 1, "a7": 6}


def test_system_critical_pods_go_after_all_others_but_the_stuck():
    world = of_every_kind()
    world.deployment("frozen", "a1 " * 30, cpu="10m")
    freeze(world, "frozen")
    cordon(world, "a1")
    evicted = Simulation(world, drain_policy(Drain(frozenset({"a1"})))).run(120)
    assert sorted(evicted[:-2]) == ["logs-0", "lone-0", "web-0", "web-1"]
    assert sorted(evicted[-2:]) == ["dns-0", "dns-1"]


def until_over(world, seconds=700):
    """Drains a1 on the model until the command would end. Returns the result, the report and the evicted pods."""
    cordon(world, "a1")
    simulation, tracker = Simulation(world, drain_policy(Drain(frozenset({"a1"})))), Tracker({"a1"}, world.now)
    for _ in range(seconds // 2):
        tracker.update(world.cluster, simulation.core.outlook().of, world.now)
        if result := tracker.result(world.now):
            return result, tracker.report, simulation.evicted
        simulation.run(2, step=2)
    return None, tracker.report, simulation.evicted


@pytest.mark.parametrize("nodes", ["a1", "a1 a2"])
def test_a_pod_that_tolerates_the_cordon_moves_as_under_kubectl(nodes):
    world = World("a1", "a2", "a3")
    world.deploy("agent", "a1", kind="DaemonSet", cpu="2", **ANYWHERE)
    world.deployment("operator", nodes, **ANYWHERE)
    report = forecast(world, "a1")
    assert (report.exit_code, report.outages, report.nodes["a1"].gone) == (0, [], ["default/operator-0"])


@pytest.mark.parametrize(("nodes", "evicted"), [("a1", []), ("a1 a2", ["operator-0"])])
def test_a_replacement_that_comes_back_is_named_and_not_chased(nodes, evicted):
    world = World("a1", "a2")
    world.deployment("large", "a2", cpu="3")
    world.deployment("operator", nodes, **ANYWHERE)
    result, report, gone = until_over(world)
    assert (result, gone, [*left(report).values()]) == ("stuck", evicted, [("backoff", "never")])
    assert "Narrow its tolerations" in as_json(report)["nodes"][0]["left"][0]["remedy"]
    assert not world.cluster.released


def test_a_pod_that_comes_back_is_not_evicted_again_however_long_the_drain_lasts():
    world = World("a1", "a2")
    world.deployment("large", "a2", cpu="3")
    world.deploy("db", "a1", kind="StatefulSet", **ANYWHERE)
    report = forecast(world, "a1", allows_outage=True)
    assert (report.exit_code, left(report)) == (3, {"db-0": ("backoff", "never")})
    assert report.seconds < 60


def test_a_node_is_not_drained_while_a_replacement_may_yet_come_back():
    world = World("a1", "a2")
    (pod,) = world.deploy("db", "a1", kind="StatefulSet", **ANYWHERE)
    cordon(world, "a1")
    tracker = Tracker({"a1"}, 0)
    tracker.update(world.cluster, lambda _: None, 0)
    world.cluster.apply(pod, removed=True)
    for now, result in ((1, None), (5, "drained")):
        tracker.update(world.cluster, lambda _: None, now)
        assert tracker.result(now) == result


@pytest.mark.parametrize("condition", ["MaintenancePlanned", "DrainInProgress"])
def test_a_node_that_is_marked_as_about_to_go_is_drained_like_any_other(condition):
    world = World("a1", "a2")
    world.deployment("lone", "a1")
    world.change(world.cluster.nodes["a1"], warnings=(condition,))
    report = forecast(world, "a1")
    assert (report.exit_code, report.left, report.outages) == (0, [], [])


@pytest.mark.parametrize("nodes", ["a1", "a1 a1"])
def test_a_replacement_that_never_gets_ready_ends_the_drain(nodes):
    world = World("a1", "a2")
    world.deployment("web", nodes)
    world.start_seconds = 10**6
    result, report, _ = until_over(world)
    assert (result, [*left(report).values()]) == ("stuck", [("backoff", "never")])
    assert not world.cluster.released


def test_beside_a_policy_that_drains_no_node_it_says_what_to_do():
    world = World("a1", "a2")
    world.deployment("web", "a1 a2")
    installed = policy({"RemoveFailedPods": {}}, {"surge": True, "surgeOnEviction": True})
    report = simulate(world.cluster, installed, Drain(frozenset({"a1"})), world.now)
    report.evictor = "it"
    assert (report.exit_code, left(report)) == (3, {"web-0": ("not-selected", "never")})
    assert "use kubectl drain" in as_json(report)["nodes"][0]["left"][0]["remedy"]


@pytest.mark.parametrize("autoscaler", [False, True])
def test_without_room_a_replacement_is_left_pending_only_for_an_autoscaler(autoscaler):
    world = World("a1", "a2")
    world.deployment("web", "a1 a2", cpu="3")
    world.deployment("lone", "a1", cpu="1500m")
    world.deploy("db", "a1", kind="StatefulSet", cpu="1500m")
    if autoscaler:
        world.put(NodeGroup("/NodeGroup/all", "all"))
    cordon(world, "a1")
    simulation = Simulation(world, drain_policy(Drain(frozenset({"a1"}), allows_outage=True)))
    assert simulation.run(30) == ["web-0"] * autoscaler
    assert bool(world.pod("lone-0").released) == autoscaler
    if autoscaler:
        world.node("a3", cpu=8)
        assert sorted(simulation.run(60)) == ["db-0", "lone-0", "web-0"]
    else:
        assert simulation.core.status().must_leave == {"never": 3}


def test_a_forecast_counts_on_the_autoscaler_and_says_so():
    world = World()
    for name in ("a1", "a2"):
        world.node(name, labels={"karpenter.sh/nodepool": "general"})
    world.deployment("web", "a1 a2", cpu="3")
    report = forecast(world, "a1")
    assert (report.exit_code, report.outages) == (0, [])
    assert report.notes == [
        "That takes 1 more node, which the autoscaler is assumed to add.",
        "Assumed: pods start in 10s and stop in 2s, new nodes take 2m.",
    ]


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("--force a1 --ignore-daemonsets node/a2 --timeout=5m a3", {"nodes": ["a1", "a2", "a3"], "timeout": 300}),
        ("--dry-run true --force=false", {"nodes": ["true"], "dry_run": True, "force": False}),
        ("nodes/a1 --dry-run=client --ignore-daemonsets=true", {"nodes": ["a1"], "dry_run": True}),
        ("a1 --dry-run=none --delete-local-data --grace-period=-1", {"dry_run": False, "delete_emptydir_data": True}),
        ("--selector pool=old --grace-period 0", {"nodes": [], "selector": "pool=old", "grace_period": 0}),
    ],
)
def test_kubectls_spellings(words, wanted):
    assert wanted.items() <= vars(build_parser().parse_args(["drain", *words.split()])).items()


@pytest.mark.parametrize(
    ("words", "error"),
    [
        (["n1", "n99", "--dry-run"], "there is no node n99"),
        (["-l", "pool=none", "--dry-run"], "no node matches the selector pool=none"),
        (["-l", "", "--dry-run"], "it is empty"),
        (["-l", "a in b", "--dry-run"], "argument -l/--selector"),
        (["n1", "-l", "a=b", "--dry-run"], "but not both"),
        (["--dry-run"], "name the nodes"),
        (["n1", "--dry-run=maybe"], "none of client, server"),
        (["n1"], "add --dry-run"),
    ],
)
def test_bad_input(capsys, words, error):
    result = run_command(capsys, "drain", SNAPSHOT, *words)
    assert (result.code, result.out) == (2, "")
    assert error in result.err


def test_a_forecast_that_leaves_a_pod_exits_with_3(capsys):
    result = run_command(capsys, "drain", "node-1", "--dry-run", "-ojson", "--snapshot", ROOT / "examples/cluster.yaml")
    assert (result.code, result.json["result"], result.json["dryRun"]) == (3, "stuck", True)
    assert [each["pod"] for each in result.json["nodes"][0]["left"]] == ["shop/cache-1", "shop/db-1"]


def followed(display, seconds=60):
    """Drains a1 on the model, and returns the result, as the command would come to it."""
    world = World("a1", "a2")
    world.deployment("lone", "a1")
    world.deploy("db", "a1", kind="StatefulSet")
    cordon(world, "a1")
    simulation, tracker = Simulation(world, drain_policy(Drain(frozenset({"a1"})))), Tracker({"a1"}, world.now)

    def look():
        tracker.update(world.cluster, simulation.core.outlook().of, world.now)
        display.show(tracker.report)

    simulation.run(seconds, each=look)
    return tracker.result(world.now - 1)


def test_a_pipe_gets_one_line_for_each_event():
    out = io.StringIO()
    assert followed(Lines(out)) == "stuck"
    stuck, *others = out.getvalue().splitlines()
    assert stuck.startswith("pod default/db-0 on a1 is stuck (last-pod): it is its workload's only ready pod")
    assert others == [
        "pod default/lone-0 on a1 is surging: its replacement starts first",
        "pod default/lone-0 on a1 is terminating",
        "pod default/lone-0 has left a1",
    ]


def test_a_terminal_gets_a_row_for_each_node_and_the_drain_goes_on_while_a_pod_surges(monkeypatch):
    monkeypatch.setenv("COLUMNS", "80")
    out = io.StringIO()
    assert followed(Board(out), seconds=1) is None
    assert out.getvalue() == "a1  [..........]     0/2  1 surging, 1 stuck (last-pod)\x1b[K\n\x1b[J"


def test_a_node_that_is_uncordoned_ends_the_drain_but_a_cordon_that_is_not_seen_yet_does_not():
    world = World("a1", "a2")
    world.deployment("web", "a1 a2")
    tracker, node = Tracker({"a1"}, 0), world.cluster.nodes["a1"]
    for now, state, result in ((10, node, None), (20, cordoned(node), None), (30, node, "stuck")):
        world.put(state)
        tracker.update(world.cluster, lambda _: None, now)
        assert tracker.result(now) == result
    assert left(tracker.report) == {"web-0": ("not-cordoned", "never")}


SPARED = HeldBackPods("spare", "priority", "default/Deployment/dns", 1, ("a1",), "never")
COOLING = HeldBackPods("wait", "move-cooldown", "default/Deployment/dns", 9, ("a01", "a02", "a03"), "in-time")


@pytest.mark.parametrize(
    ("progress", "still_for", "wanted"),
    [
        (Progress("it"), 1000, ("queued", Ends.SOON)),
        (Progress("it", held_back=(SPARED,)), 0, ("priority", Ends.NEVER)),
        (Progress("it", held_back=(replace(SPARED, nodes=("a2",)),)), 0, ("queued", Ends.SOON)),
        (Progress("it", "drain", held_back=(SPARED,)), 1000, ("queued", Ends.IN_TIME)),
        (Progress("it", halted="no bus", held_back=(SPARED,)), 1000, ("queued", Ends.IN_TIME)),
        (Progress("it", held_back=(COOLING,)), 0, ("move-cooldown", Ends.IN_TIME)),
        (Progress("it", held_back=(COOLING, replace(SPARED, reason="not-selected"))), 0, ("not-selected", Ends.NEVER)),
        (None, 60, ("queued", Ends.SOON)),
        (None, 1000, ("not-moved", Ends.NEVER)),
    ],
)
def test_following_another_evictor(progress, still_for, wanted):
    world = World("a1", "a2")
    pod, _ = world.deployment("dns", "a1 a2")
    outlook = Outlook(world.cluster, drain_policy(Drain(frozenset({"a1"}))), world.now)
    wait = followed_wait(outlook, pod, progress, still_for)
    assert (wait.reason, wait.ends) == wanted


def test_what_an_earlier_holder_said_does_not_count():
    progress = Progress("earlier", held_back=(SPARED,))
    assert read_progress(progress.annotation, "earlier") == progress
    assert read_progress(progress.annotation, "later") is read_progress("{", "earlier") is None


@pytest.mark.parametrize(
    ("drained", "beside", "wanted"),
    [
        (None, "a1 a2", ("not-selected", Ends.NEVER)),
        (None, "a2 a2", ("window", Ends.IN_TIME)),  # its move would empty the node
        ("old", "a1 a2", ("window", Ends.IN_TIME)),  # the cordon asks it to leave
    ],
)
def test_a_wish_to_move_a_pod_keeps_no_drain_waiting_that_it_cannot_complete(drained, beside, wanted):
    world = World("a1", "a2")
    pod, _ = world.deployment("old", "a1 a2")
    world.deployment("web", beside)
    cordon(world, "a1")
    only_old = {"labelSelector": {"matchLabels": {"app": "old"}}}
    plugins = {"PodLifeTime": {"maxPodLifeTimeSeconds": 1} | only_old} | ({TAINTS: only_old} if drained else {})
    installed = policy(plugins, {"windows": [{"cron": "0 0 29 2 *", "duration": "1m"}]})
    simulation = Simulation(world, installed)
    simulation.run(5)
    progress = progress_of(simulation.core.status(), world.cluster, "it", EvictorConfig(installed, 300))
    wait = followed_wait(Outlook(world.cluster, drain_policy(Drain(frozenset({"a1"}))), world.now), pod, progress, 0)
    assert (wait.reason, wait.ends) == wanted


@pytest.mark.parametrize(
    ("name", "meant"),
    [("node-b7", None), ("node-c7", None), ("Node-C17", "node-c17"), ("ip-10-0-1-2", "ip-10-0-1-2.ec2.internal")],
)
def test_another_node_is_suggested_only_if_it_is_the_same_host(name, meant):
    world = World("node-c17", "ip-10-0-1-2.ec2.internal", "ip-10-0-1-20.ec2.internal")
    with pytest.raises(InputError, match="--ignore-not-found") as error:
        drain_from(build_parser().parse_args(["drain", name]), world.cluster.nodes.values())
    assert str(error.value).startswith(f"there is no node {name}{f' (is {meant} meant?)' if meant else ''};")


@pytest.mark.parametrize(
    ("words", "moved"), [("n99 n1", {"n1": True, "n99": False}), ("n99", {"n99": False}), ("-l pool=none", {})]
)
def test_a_node_that_is_gone_counts_as_drained_if_asked(capsys, words, moved):
    flags = "--dry-run", "--ignore-not-found", "--delete-emptydir-data", "-ojson"
    result = run_command(capsys, "drain", SNAPSHOT, *flags, *words.split())
    assert (result.code, {each["name"]: bool(each["gone"]) for each in result.json["nodes"]}) == (0, moved)
    assert ("counted as drained: n99" if moved else "No node matches") in result.json["notes"][0]


@pytest.mark.parametrize("words", ["a9", "-l pool=old"])
def test_a_real_drain_of_nodes_that_are_all_gone_ends_at_once(capsys, monkeypatch, words):
    monkeypatch.setattr(live, "connect", lambda _: nullcontext())
    monkeypatch.setattr(live, "check_rights", AsyncMock())
    monkeypatch.setattr(live, "list_nodes", AsyncMock(return_value=World("a1").cluster.nodes.values()))
    monkeypatch.setattr(live.memory, "prepare", lambda: None)
    result = run_command(capsys, "drain", "--ignore-not-found", "-ojson", *words.split())
    assert (result.code, result.json["result"]) == (0, "drained")


def lease_held_under(installed, command=""):
    """As an evictor under that policy writes it."""
    world, holder = World("a1"), "vm-2a6e37f6"
    progress = progress_of(
        Simulation(world, installed).core.status(), world.cluster, holder, EvictorConfig(installed, 1)
    )
    notes = {PROGRESS: replace(progress, command=command).annotation}
    spec = {"holderIdentity": holder, "renewTime": datetime.now(UTC).isoformat(), "leaseDurationSeconds": 3600}
    return seen({"metadata": {"namespace": "kube-system", "name": "it", "annotations": notes}, "spec": spec})


DRAINS, PACKS = policy({TAINTS: {}}), policy({"ConsolidateNodes": {}})


@pytest.mark.parametrize(
    ("running", "command", "charts", "code", "says"),
    [
        (PACKS, "", None, 3, "Dry run: it would drain 0 of 1 node, moving 0 pods"),
        (PACKS, "", DRAINS, 3, "its policy drains no cordoned node"),
        (DRAINS, "", None, 0, "Dry run: if the evictor vm were stopped, it would drain 1 node"),
        (DRAINS, "", DRAINS, 0, "This forecast is by its policy"),
        (PACKS, "once", None, 0, "would first wait its turn"),
    ],
)
def test_a_forecast_says_what_the_lease_shows_of_its_holder(running, command, charts, code, says):
    world = World("a1", "a2")
    world.deployment("web", "a1 a2")
    lease = lease_held_under(running, command)
    report = forecast_beside(lease, charts, world.cluster, Drain(frozenset({"a1"})), world.now)
    text = " ".join(summary(report).split())
    assert report.exit_code == code and says in text and "vm holds the Lease" in text


@pytest.mark.parametrize(("value", "named"), [("true", 3), ("1000h", 2)])
def test_every_opt_out_that_has_to_be_removed_is_named_at_once(value, named):
    world = World("a1", "a2")
    pod, _ = world.deployment("web", "a1 a2")
    world.change(pod, annotations={SAFE_TO_EVICT: "false", DO_NOT_DISRUPT: value})
    world.change(world.cluster.nodes["a1"], annotations={DO_NOT_DISRUPT: "true"})
    (wait,) = forecast(world, "a1").left
    assert (wait.reason, wait.ends, wait.detail.count("is annotated")) == ("opted-out", Ends.NEVER, named)


def test_a_remedy_is_given_once_and_fits_either_way_of_running_an_evictor():
    world = World("a1", "a2")
    for app in ("api", "web", "worker"):
        world.deployment(app, "a1 a2")
    report = forecast_beside(lease_held_under(PACKS), None, world.cluster, Drain(frozenset({"a1"})), world.now)
    text = " ".join(summary(report).split())
    assert (text.count("end `unseat run`, or scale"), text.count("not-selected"), text.count(" on a1")) == (1, 1, 3)
