"""`unseat simulate`."""

import json
import sys
import time
from argparse import Namespace
from datetime import datetime
from zoneinfo import ZoneInfo

import msgspec
from msgspec.structs import replace

from unseat.base.text import plain
from unseat.base.units import format_time
from unseat.cluster.state import Cluster
from unseat.policy.rules import Policy
from unseat_cli.commands.simulate import inputs
from unseat_cli.commands.simulate.listing import listing
from unseat_cli.commands.simulate.remedies import add_remedies
from unseat_cli.commands.simulate.subject import Subject
from unseat_cli.commands.simulate.summary import summary
from unseat_cli.commands.simulate.verdict import verdict
from unseat_cli.commands.simulate.what_ifs import explained
from unseat_cli.commands.simulate.wording import Run, duration, number
from unseat_cli.output.terminal import collected_warnings, progress
from unseat_evictor.state.config import EvictorConfig
from unseat_sim.run.outcome import Outcome
from unseat_sim.run.run import Simulation
from unseat_sim.run.schedule import windows_of
from unseat_sim.run.what_if import WhatIf

FAILED_CHECK = 3  # the exit code for --fail-on
_TRY_ADVISE = "This policy frees no node. `unseat advise` says what another could save."
_DEFAULT_SEEDS = 3
# In moves and nodes together. Each seed takes as long as the first, and somebody waits longer for a page than for a
# terminal's answer. A script gets one seed unless it asks.
_SMALL_RUN = {"html": 2500, "table": 250, "wide": 250, "json": 0}


def run(args: Namespace) -> None:
    now = int(time.time()) if args.now is None else args.now
    with collected_warnings() as warnings:
        policies = inputs.policies(args)
        what_if = inputs.what_if(args, now)
        cluster = inputs.cluster(args, policies)
    subject, what_ifs = Subject.of(cluster, now, warnings), explained(args, what_if, cluster)
    runs, flags = _simulate_each(args, policies, cluster, what_if, now), [each.flag for each in what_ifs]
    if args.output == "json":
        against = {"against": _as_json(runs[1]), "verdict": _verdict_as_json(runs)} if args.against else {}
        print(json.dumps({"whatIf": flags, "warnings": warnings} | _as_json(runs[0]) | against, indent=2))
    elif args.output == "html":
        from unseat_cli.commands.simulate.page import page

        print(page(runs, subject, what_ifs))
    else:
        is_first_look = not (args.policy_config_file or args.against or flags)
        hint = _TRY_ADVISE if is_first_look and not runs[0].outcome.freed.nodes else ""
        print("\n\n".join([summary(runs, flags, hint), *(listing(runs) if args.output == "wide" else ())]))
    if failures := _failures(runs[0].outcome, args.fail_on):
        sys.stdout.flush()
        print("\n".join(f"failed: {plain(each)}" for each in failures), file=sys.stderr)
        sys.exit(FAILED_CHECK)


def _simulate_each(args: Namespace, policies: list[Policy], cluster: Cluster, what_if: WhatIf, now: float) -> list[Run]:
    """A simulation changes its cluster, so all but the first get a copy."""
    objects, runs = list(cluster.objects()), list[Run]()
    for policy, other in zip(policies, policies[::-1] if policies[1:] else [None], strict=True):
        run = simulate(args, policy, Cluster(objects) if runs else cluster, what_if, now, args.seed, other)
        for seed in _other_seeds(args, run.outcome):
            again = simulate(args, policy, Cluster(objects), what_if, now, seed)
            run.outcome.other_seeds.append(again.outcome.totals(seed))
        runs.append(run)
    return runs


def _other_seeds(args: Namespace, outcome: Outcome) -> range:
    is_small = outcome.drew_lots and len(outcome.moves) + len(outcome.nodes) <= _SMALL_RUN[args.output]
    return range(args.seed + 1, args.seed + (args.seeds or (_DEFAULT_SEEDS if is_small else 1)))


def simulate(
    args: Namespace,
    policy: Policy,
    cluster: Cluster,
    what_if: WhatIf,
    now: float,
    seed: int,
    other: Policy | None = None,
) -> Run:
    """One run, which changes `cluster`. It is also measured by the strategies of the `other` policy."""
    assumptions = replace(inputs.assumptions(args, policy, cluster, what_if.steps), seed=seed)
    config, is_shown = EvictorConfig(policy, args.descheduling_interval), seed == args.seed
    doing = "Simulating" if is_shown else f"Trying seed {seed}"
    with progress(f"{doing}: {policy.origin}") as tell:

        def report(seconds: float, evictions: int) -> None:
            tell(f"{doing}: {number(evictions, 'eviction')} in {duration(seconds)} of the cluster's time")

        simulation = Simulation(cluster, now, config, assumptions, what_if)
        outcome = simulation.run(history=is_shown and args.output == "html", progress=report, other=other)
    add_remedies(outcome, policy)
    windows = windows_of(policy)
    zone = inputs.zone(args) if what_if.steps else ZoneInfo(windows[0][0].time_zone if windows else "UTC")
    start = datetime.fromtimestamp(now, zone)
    return Run(policy.origin, assumptions, outcome, start, bool(windows) or simulation.recorder.waited_for_window)


def _verdict_as_json(runs: list[Run]) -> dict[str, object]:
    better, headline, points = verdict(runs)
    text = " ".join([headline, *points])
    return {"better": better and ("policy" if better is runs[0] else "against"), "text": text}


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
