"""`unseat drain --dry-run`: the same policy, run to its end on the simulator's model of the cluster."""

import time
from argparse import Namespace
from contextlib import suppress

from msgspec.structs import replace

from unseat.base.errors import InputError, Unavailable
from unseat.base.units import format_duration
from unseat.cluster.state import Cluster
from unseat.decode import KINDS
from unseat.policy.drain import drain_policy
from unseat.policy.rules import Drain, Policy
from unseat.protocol.progress import Progress
from unseat.protocol.reasons import Ends, Reason
from unseat.rules.cordons import drain_refusal
from unseat.rules.outlook import Outlook, Wait
from unseat.rules.pools import has_autoscaler
from unseat_cli.commands.drain.report import Report
from unseat_cli.commands.drain.selection import DRAIN_KINDS, drain_from, notes_on_absent
from unseat_cli.commands.drain.tracker import Tracker
from unseat_cli.flags.common import DEFAULT_INTERVAL
from unseat_cli.output.terminal import count, progress
from unseat_cli.readers.cluster import load_cluster
from unseat_cli.readers.leases import SeenLease, evictor_name
from unseat_evictor.state.config import EvictorConfig
from unseat_sim.run.run import Assumptions, Simulation
from unseat_sim.run.what_if import WhatIf

# Those of `simulate`. Only the time that the drain takes rests on them.
_ASSUMED = Assumptions(
    seed=0, start_seconds=10, stop_seconds=2, remove_empty_nodes=False, scale_down_seconds=0, horizon_seconds=86400
)
_SCALE_UP_SECONDS = 120  # from a Pending pod until its new node is ready


def forecast(args: Namespace) -> Report:
    lease, installed = (None, None) if args.snapshot else _installation(args)
    cluster = load_cluster(
        args, installed or drain_policy(Drain(frozenset())), True, KINDS if installed else DRAIN_KINDS
    )
    drain = drain_from(args, cluster.nodes.values())
    now = int(time.time()) if args.now is None else args.now
    with progress("Simulating the drain"):
        report = forecast_beside(lease, installed, cluster, drain, now)
    if lease and lease.pause:
        report.notes.append(f"Evictions are paused {lease.pause}. This forecast is for after `unseat resume`.")
    if args.timeout and report.seconds > args.timeout:
        report.notes.append("That may be longer than --timeout.")
    return report


def forecast_beside(
    lease: SeenLease | None, installed: Policy | None, cluster: Cluster, drain: Drain, now: float
) -> Report:
    """By the policy of whoever would move the pods, as far as the chart or the Lease shows it."""
    if not (lease and lease.holder):
        return simulate(cluster, drain_policy(drain), drain, now)
    said, holds = lease.progress or Progress(lease.holder), f"{evictor_name(lease.holder)} holds the Lease"
    if said.temporary:
        report = simulate(cluster, drain_policy(drain), drain, now)
        report.notes.append(f"{holds} for another drain or a single run, so this drain would first wait its turn.")
    elif installed and (drain_refusal(installed) or not said.drains_nothing):  # or else the holder is not the chart's
        report = simulate(cluster, installed, drain, now)
        report.evictor = lease.holder
        report.notes.append(f"The evictor {holds}, and would do the moving. This forecast is by its policy.")
    elif said.drains_nothing:
        report = _nothing_moves(cluster, drain, said.drains_nothing, now)
        report.evictor = lease.holder
        report.notes.append(f"The evictor {holds}, and says there that its policy drains no cordoned node.")
    else:
        report = simulate(cluster, drain_policy(drain), drain, now)
        report.condition = f"if the evictor {evictor_name(lease.holder)} were stopped"
        report.notes.append(
            f"The evictor {holds}. While it runs, its policy decides which pods move, and not these flags. "
            "That policy cannot be read from here, so try it with `unseat simulate --cordon`."
        )
    return report


def _nothing_moves(cluster: Cluster, drain: Drain, why: str, now: float) -> Report:
    outlook = Outlook(cluster, drain_policy(drain), now)
    tracker = Tracker(drain.nodes, now)
    tracker.update(
        cluster, lambda pod: Wait(pod, Reason.NOT_SELECTED, why, outlook.ends(pod, Reason.NOT_SELECTED)), now
    )
    tracker.report.notes += notes_on_absent(drain, cluster.nodes)
    return _concluded(tracker.report)


def _concluded(report: Report) -> Report:
    report.result = "stuck" if any(each.ends is Ends.NEVER for each in report.left) else "drained"
    report.dry_run = True
    return report


def simulate(cluster: Cluster, policy: Policy, drain: Drain, now: float) -> Report:
    """It changes `cluster`."""
    tracker = Tracker(drain.nodes, now)
    tracker.update(cluster, lambda _: None, now)
    tracker.report.notes += notes_on_absent(drain, cluster.nodes)
    what_if = WhatIf(cordon=sorted(drain.nodes & cluster.nodes.keys()))
    assumed, nodes = _ASSUMED, len(cluster.nodes)
    if has_autoscaler(cluster):
        assumed = replace(assumed, scale_up_seconds=_SCALE_UP_SECONDS)
    simulation = Simulation(cluster, now, EvictorConfig(policy, DEFAULT_INTERVAL), assumed, what_if)
    outcome, end = simulation.run(), simulation.kubernetes.now
    tracker.update(cluster, Outlook(cluster, policy, end, simulation.recorder.standing.values()).of, end)
    report = _concluded(tracker.report)
    report.seconds = outcome.seconds
    if report.result == "stuck" and not outcome.at_rest:  # the simulation waits on after a back-off, unlike a drain
        report.seconds = simulation.recorder.last_pod_change - now
    report.outages = [each.subject for each in outcome.outages if not each.workload.startswith(("Job/", "Pod/"))]
    if added := len(cluster.nodes) - nodes:
        report.notes.append(f"That takes {count(added, 'more node')}, which the autoscaler is assumed to add.")
    if pending := [each.pod for each in outcome.pending if each.new]:
        report.notes.append(f"{count(len(pending), 'replacement')} would stay Pending, such as {pending[0]}.")
    if any(node.gone for node in report.nodes.values()):
        report.notes.append(_what_is_assumed(assumed))
    return report


def _what_is_assumed(assumed: Assumptions) -> str:
    start, stop = format_duration(assumed.start_seconds), format_duration(assumed.stop_seconds)
    nodes = f", new nodes take {format_duration(assumed.scale_up_seconds)}" if assumed.scale_up_seconds else ""
    return f"Assumed: pods start in {start} and stop in {stop}{nodes}."


def _installation(args: Namespace) -> tuple[SeenLease | None, Policy | None]:
    """The evictor's Lease, and the policy that the chart has installed for its holder."""
    import anyio

    from unseat.kube.api import connect
    from unseat_cli.commands.drain.lease import installed_lease
    from unseat_cli.commands.drain.rights import check_rights
    from unseat_cli.readers.installation import choose_installation, find_installations

    async def read() -> tuple[SeenLease | None, Policy | None]:
        async with connect(args.kubeconfig) as api:
            await check_rights(api)
            if not (found := await installed_lease(api, args)):
                return None, None
            (lease, name), policy = found, None
            if not lease.holder or (lease.progress and lease.progress.temporary):
                return lease, None
            with suppress(InputError, Unavailable):
                policy = choose_installation(await find_installations(api), name).policy()
            return lease, policy

    return anyio.run(read)
