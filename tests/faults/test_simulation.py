"""The real services on a virtual clock. SEEDS=10000 runs many more stories, on every core."""

import json
import os
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

SEEDS = int(os.environ.get("SEEDS", "40"))
_BATCH = 250


def simulate(*args):
    """In a process of its own, which may fix the clock and the order of sets."""
    command = [sys.executable, "-m", "tests.faults", *map(str, args)]
    return json.loads(subprocess.run(command, cwd=Path(__file__).parents[2], stdout=subprocess.PIPE, check=True).stdout)


@pytest.mark.timeout(300 + 5 * SEEDS)
def test_every_promise_is_kept_and_work_resumes():
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        runs = list(
            pool.map(lambda first: simulate(min(_BATCH, SEEDS - first), "--first", first), range(0, SEEDS, _BATCH))
        )
    seen = sum((Counter(run["seen"]) for run in runs), Counter())
    print(json.dumps(seen, indent=1))
    assert {seed: breach for run in runs for seed, breach in run["breaches"].items()} == {}
    assert seen["evictions"] > seen["seeds"] == SEEDS


@pytest.mark.parametrize(
    ("guard", "check", "first"),
    [
        ("floor", "minReplicas", 20),
        ("ungating", "gate", 0),
        ("covering", "outage", 20),
        ("giving-back", "harm", 84),
        ("preempting", "preemption", 10),
        ("gating-time", "refused", 105),
        ("delay-time", "delay", 14),
        ("others-cost", "hints", 19),
        ("at-work", "leader", 65),
    ],
)
def test_the_checks_fail_without_a_guard(guard, check, first):
    """`first` only shortens the search."""
    (breach,) = simulate(500, "--without", guard, "--first", first)["breaches"].values()
    assert breach.startswith(f"{check}: ")
