"""`unseat drain --dry-run`: the same policy, run to its end on the simulator's model of the cluster."""

import time
from argparse import Namespace
from contextlib import suppress

from msgspec.structs import replace

from unseat.base.errors import InputError, Unavailable
from unseat.cluster.state import Cluster
from unseat.decode import KINDS
from unseat.policy.drain import drain_policy
from unseat.policy.rules import Drain, Policy
from unseat.protocol.pauses import Pause
from unseat.protocol.reasons import Ends
from unseat.rules.outlook import Outlook
from unseat.rules.pools import has_autoscaler
from unseat_cli.commands.drain.report import Report, Result
from unseat_cli.commands.drain.selection import DRAIN_KINDS, drain_from, notes_on_absent
from unseat_cli.commands.drain.tracker import Tracker
from unseat_cli.flags.common import DEFAULT_INTERVAL
from unseat_cli.output.terminal import count, progress
from unseat_cli.readers.cluster import load_cluster
from unseat_evictor.state.config import EvictorConfig
from unseat_sim.run.run import Assumptions, Simulation
from unseat_sim.run.what_if import WhatIf

# Those of `simulate`. Only the time that the drain takes rests on them.
_ASSUMED = Assumptions(
    seed=0, start_seconds=10, stop_seconds=2, remove_empty_nodes=False, scale_down_seconds=0, horizon_seconds=86400
)
_SCALE_UP_SECONDS = 120  # from a Pending pod until its new node is ready


def forecast(args: Namespace) -> Report:
    holder, installed, pause = (None, None, None) if args.snapshot else _installation(args)
    cluster = load_cluster(
        args, installed or drain_policy(Drain(frozenset())), True, KINDS if installed else DRAIN_KINDS
    )
    drain = drain_from(args, cluster.nodes.values())
    now = int(time.time()) if args.now is None else args.now
    with progress("Simulating the drain"):
        report = simulate(cluster, installed or drain_policy(drain), drain, now)
    if holder:
        report.evictor = holder if installed else None
        whose = "This forecast is by its policy" if installed else "Its policy was not found, and may move other pods"
        report.notes.append(f"The evictor {holder} holds the Lease, and would do the moving. {whose}.")
    if pause:
        report.notes.append(f"Evictions are paused {pause}. This forecast is for after `unseat resume`.")
    if args.timeout and report.seconds > args.timeout:
        report.notes.append("That may be longer than --timeout, if a pod takes 10s to start and 2s to stop.")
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
    report = tracker.report
    result: Result = "stuck" if any(each.ends is Ends.NEVER for each in report.left) else "drained"
    report.result, report.dry_run, report.seconds = result, True, outcome.seconds
    if result == "stuck" and not outcome.at_rest:  # the simulation waits on after a back-off, and a drain does not
        report.seconds = simulation.recorder.last_pod_change - now
    report.outages = [each.subject for each in outcome.outages if not each.workload.startswith(("Job/", "Pod/"))]
    if added := len(cluster.nodes) - nodes:
        report.notes.append(f"That takes {count(added, 'more node')}, which the autoscaler is assumed to add.")
    if pending := [each.pod for each in outcome.pending if each.new]:
        report.notes.append(f"{count(len(pending), 'replacement')} would stay Pending, such as {pending[0]}.")
    return report


def _installation(args: Namespace) -> tuple[str | None, Policy | None, Pause | None]:
    """Who holds the evictor's Lease, the policy that the chart has installed for it, and any pause."""
    import anyio

    from unseat.kube.api import connect
    from unseat_cli.commands.drain.lease import installed_lease
    from unseat_cli.commands.drain.rights import check_rights
    from unseat_cli.readers.installation import choose_installation, find_installations

    async def read() -> tuple[str | None, Policy | None, Pause | None]:
        async with connect(args.kubeconfig) as api:
            await check_rights(api)
            if not (found := await installed_lease(api, args)):
                return None, None, None
            (lease, name), policy = found, None
            if not lease.holder:
                return None, None, lease.pause
            with suppress(InputError, Unavailable):
                policy = choose_installation(await find_installations(api), name).policy()
            return lease.holder, policy, lease.pause

    return anyio.run(read)
