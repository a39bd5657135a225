"""Measures unseat, and upstream if it is given, on one generated cluster."""

import argparse
import multiprocessing
import os
import platform
import shutil
import sys
import tempfile
import time
from pathlib import Path

from benchmarks import (
    advise,
    core,
    drain,
    evictions,
    growth,
    hints,
    live,
    packing,
    planning,
    reaction,
    simulate,
    startup,
    stream,
    webhook,
)
from benchmarks.population import Population

PARTS = {
    "services": "start, CPU, memory and reaction on a real API server, beside upstream",
    "zone": "a third more nodes join the same cluster as a new zone",
    "tenth": "the reaction on a cluster a tenth of the size",
    "drain": "from the start of `unseat drain` to its first eviction",
    "stream": "pod changes a second from the watcher to a planner, over NATS",
    "core": "one planner core: evaluation from scratch, and pod changes a second",
    "memory": "the same core's memory over a million changes",
    "planning": "the cost of single changes and forecasts, in memory",
    "reaction": "the reaction on a small cluster with controllers and a scheduler",
    "evictions": "evictions against the fewest possible",
    "simulate": "`unseat simulate` on 96 nodes, and on ten times as many",
    "advise": "`unseat advise` on 96 nodes, and on 1,000",
    "growth": "`unseat plan` on eight hard shapes of cluster, at 100 and 1,000 nodes",
    "packing": "the planner's CPU for packing half-empty nodes with steering",
    "hints": "scale-in hints: writes, steps and the reaction to a taint, in memory",
    "webhook": "the webhooks' latency at 200 pods a second",
    "startup": "the offline commands' start-up",
}
USUAL = ("services", "zone", "tenth", "stream", "core", "memory")


def arguments():
    listed = "\n".join(f"  {name:10} {what}" for name, what in PARTS.items())
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog=f"parts:\n{listed}",
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"or `all`; by default {' '.join(USUAL)}")
    parser.add_argument("--nodes", type=int, default=5000, help="each with 30 pods (default 5000)")
    parser.add_argument("--upstream", metavar="BINARY", help="a build of kubernetes-sigs/descheduler")
    parser.add_argument("--seconds", type=float, default=15, help="for each CPU measurement (default 15)")
    parser.add_argument("--trials", type=int, default=30, help="of the reaction; upstream gets a fifth (default 30)")
    parser.add_argument("--changes", type=int, help="for `stream` (default 100,000) and `memory` (1,000,000)")
    args = parser.parse_args()
    if unknown := set(args.parts) - {*PARTS, "all"}:
        parser.error(f"there is no part {min(unknown)!r}; the parts are {', '.join(PARTS)}")
    if args.nodes < 60 or not 1 <= args.trials <= 50 or args.seconds <= 0 or (args.changes or 1000) < 1000:
        parser.error("it takes at least 60 nodes, 1 to 50 trials, some seconds and 1,000 changes")
    if args.upstream and not shutil.which(args.upstream):
        parser.error(f"--upstream {args.upstream}: there is no such program")
    args.upstream = args.upstream and os.path.abspath(shutil.which(args.upstream))
    args.parts = set(PARTS if "all" in args.parts else args.parts or USUAL)
    return args


def apart(work, *args):
    """In a new process, whose memory and collector owe nothing to the other parts."""
    process = multiprocessing.get_context("spawn").Process(target=work, args=args)
    process.start()
    process.join()
    if process.exitcode:
        sys.exit(1)


def main():
    args, began = arguments(), time.monotonic()
    parts = args.parts
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}", flush=True)
    with tempfile.TemporaryDirectory(prefix="unseat-benchmarks-") as folder:
        if parts & {"services", "zone", "drain", "stream", "core", "memory", "hints"}:
            population = Population(Path(folder, "full"), args.nodes)
        if parts & {"services", "zone"}:
            live.main(population, args, "services" in parts, "zone" in parts)
        if "tenth" in parts:
            live.reaction_alone(Population(Path(folder, "tenth"), max(60, args.nodes // 10)), args.trials)
        if "drain" in parts:
            drain.main(population)
        if "stream" in parts:
            stream.main(population, args.changes or 100_000)
        if parts & {"core", "memory"}:
            apart(core.main, population, "core" in parts, (args.changes or 1_000_000) if "memory" in parts else 0)
        if "hints" in parts:
            apart(hints.main, population)
    if "planning" in parts:
        apart(planning.main, args.nodes)
    if "reaction" in parts:
        reaction.main()
    if "evictions" in parts:
        evictions.main()
    if "simulate" in parts:
        simulate.main()
    if "advise" in parts:
        advise.main()
    if "growth" in parts:
        growth.main()
    if "packing" in parts:
        apart(packing.main, args.nodes)
    if "webhook" in parts:
        webhook.main(args.seconds)
    if "startup" in parts:
        startup.main(Path(sys.executable).with_name("unseat"))
    print(f"\nin all {time.monotonic() - began:.0f} s")


if __name__ == "__main__":
    main()
