"""`unseat simulate`."""

import json
import sys
import time
from argparse import Namespace
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec

from unseat.base.text import plain
from unseat.base.units import format_time
from unseat.cluster.state import Cluster
from unseat.policy.rules import Policy
from unseat_cli.commands.explain.remedies import OBSTACLES
from unseat_cli.commands.simulate import inputs
from unseat_cli.commands.simulate.listing import listing
from unseat_cli.commands.simulate.summary import summary
from unseat_cli.commands.simulate.wording import Run, duration, number
from unseat_cli.output.terminal import progress
from unseat_evictor.state.config import EvictorConfig
from unseat_sim.run.outcome import Outcome
from unseat_sim.run.run import Simulation
from unseat_sim.run.schedule import windows_of
from unseat_sim.run.what_if import WhatIf

FAILED_CHECK = 3  # the exit code for --fail-on


def run(args: Namespace) -> None:
    policies = inputs.policies(args)
    now = int(time.time()) if args.now is None else args.now
    what_if = inputs.what_if(args, now)
    cluster = inputs.cluster(args, policies)
    size = f"{number(len(cluster.pods), 'pod')} on {number(len(cluster.nodes), 'node')}"
    clusters = [cluster, *(Cluster(cluster.objects()) for _ in policies[1:])]
    runs = [_simulate(args, policy, each, what_if, now) for policy, each in zip(policies, clusters, strict=True)]
    what_ifs = inputs.what_ifs_as_typed(args)
    if args.output == "json":
        against = {"against": _as_json(runs[1])} if args.against else {}
        print(json.dumps({"whatIf": what_ifs} | _as_json(runs[0]) | against, indent=2))
    elif args.output == "html":
        from unseat_cli.commands.simulate.page import page

        print(page(runs, what_ifs, size, now))
    else:
        print("\n\n".join([summary(runs, what_ifs), *(listing(runs) if args.output == "wide" else ())]))
    if failures := _failures(runs[0].outcome, args.fail_on):
        sys.stdout.flush()
        print("\n".join(f"failed: {plain(each)}" for each in failures), file=sys.stderr)
        sys.exit(FAILED_CHECK)


def _simulate(args: Namespace, policy: Policy, cluster: Cluster, what_if: WhatIf, now: float) -> Run:
    assumptions = inputs.assumptions(args, policy, cluster, what_if.steps)
    config = EvictorConfig(policy, args.descheduling_interval)
    with progress(f"Simulating {policy.origin}") as tell:

        def report(seconds: float, evictions: int) -> None:
            tell(f"Simulating: {number(evictions, 'eviction')} in {duration(seconds)} of the cluster's time")

        simulation = Simulation(cluster, now, config, assumptions, what_if)
        outcome = simulation.run(history=args.output == "html", progress=report)
    for obstacle in outcome.stays:
        obstacle.remedy = OBSTACLES.get(obstacle.reason, "")
    windows = windows_of(policy)
    zone = inputs.zone(args) if what_if.steps else ZoneInfo(windows[0][0].time_zone if windows else "UTC")
    start = datetime.fromtimestamp(now, zone)
    return Run(policy.origin, assumptions, outcome, start, bool(windows) or simulation.recorder.waited_for_window)


def _as_json(run: Run) -> dict[str, object]:
    return {
        "policy": run.policy,
        "start": format_time(run.start.timestamp()),
        "assumptions": msgspec.to_builtins(run.assumptions),
        **msgspec.to_builtins(run.outcome),
    }


def _failures(outcome: Outcome, checks: list[str]) -> list[str]:
    outages = [*outcome.outages, *(outcome.loss.outages if outcome.loss else ())]
    pending = [*outcome.pending, *(outcome.loss.pending if outcome.loss else ())]
    found = {
        "outage": ("workload", "without a ready pod", list(dict.fromkeys(each.subject for each in outages))),
        "pending": ("pod", "left Pending", [each.pod for each in pending]),
        "new-pending": ("pod", "newly left Pending", [each.pod for each in pending if each.new]),
    }
    return [
        f"--fail-on {check}: {number(len(names), noun)} {state}, such as {names[0]}"
        for check, (noun, state, names) in found.items()
        if check in checks and names
    ]
