"""How long the offline commands take: `python -m benchmarks.startup path/to/unseat`."""

import statistics
import subprocess
import sys
import time

RUNS = 20
COMMANDS = (
    ("validate", "examples/policy.yaml"),
    ("plan", "--policy-config-file=examples/policy.yaml", "--snapshot=examples/cluster.yaml"),
)


def seconds(*command):
    began = time.perf_counter()
    subprocess.run(command, capture_output=True, check=True)
    return time.perf_counter() - began


def main(program):
    for command in COMMANDS:
        times = [seconds(program, *command) for _ in range(RUNS)]
        print(f"{command[0]}: median {statistics.median(times):.2f} s, max {max(times):.2f} s")


if __name__ == "__main__":
    main(sys.argv[1])
