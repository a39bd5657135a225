"""How the CPU time and memory of `unseat plan` grow on hard clusters: `python -m benchmarks.growth [SHAPE ...]`."""

import argparse
import tempfile
from itertools import product
from pathlib import Path

from benchmarks import offline
from benchmarks.report import figure, heading
from benchmarks.shapes import SHAPES
from tests.support.build import LIKE_UPSTREAM
from unseat_lab import manifests


def measure(folder, shape, steering, size):
    """The number of decisions, CPU seconds and megabytes."""
    cluster, plugins, settings = SHAPES[shape]
    policy = manifests.policy(plugins, unseat=LIKE_UPSTREAM | settings | {"steering": steering})
    output, seconds, megabytes = offline.run("plan", folder, cluster(size), policy)
    return len(output["decisions"]), seconds, megabytes


def main(shapes=tuple(SHAPES), size=1000):
    heading(f"unseat plan on {size:,} nodes, and its growth from {size // 10:,}")
    figure("", "decisions", "CPU seconds", "growth", "MB", "growth")
    with tempfile.TemporaryDirectory(prefix="unseat-growth-") as folder:
        for shape, steering in product(shapes, (False, True)):
            _, small_seconds, small_megabytes = measure(Path(folder), shape, steering, size // 10)
            decisions, seconds, megabytes = measure(Path(folder), shape, steering, size)
            figure(
                f"{shape}, with steering" if steering else shape,
                f"{decisions:,}",
                f"{seconds:.1f}",
                f"{seconds / small_seconds:.1f} times",
                f"{megabytes:.0f}",
                f"{megabytes / small_megabytes:.1f} times",
            )


if __name__ == "__main__":
    parser = argparse.ArgumentParser("python -m benchmarks.growth")
    parser.add_argument("shapes", nargs="*", metavar="SHAPE", help=f"of {', '.join(SHAPES)} (default: all)")
    parser.add_argument("--nodes", type=int, default=1000, help="of the larger cluster (default: 1000)")
    args = parser.parse_args()
    if unknown := set(args.shapes) - SHAPES.keys():
        parser.error(f"there is no shape {min(unknown)!r}")
    if args.nodes < 100:
        parser.error("it takes at least 100 nodes")
    main(args.shapes or tuple(SHAPES), args.nodes)
