"""What processes use, on Linux."""

import time
from pathlib import Path

import psutil

from unseat_lab.processes import wait_for


def cpu_seconds(pids):
    return sum(sum(psutil.Process(pid).cpu_times()[:2]) for pid in pids)


def megabytes(pid, field="VmRSS"):
    """VmHWM is the most that was ever resident."""
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith(field)) * 1024 / 1e6


def cores(pids, activity):
    """Of each named process, while `activity` runs."""
    before, began = {name: cpu_seconds([pid]) for name, pid in pids.items()}, time.monotonic()
    activity()
    return {name: (cpu_seconds([pid]) - before[name]) / (time.monotonic() - began) for name, pid in pids.items()}


def patiently(what, condition):
    """Asks seldom, since asking takes CPU from what is measured."""
    return wait_for(what, lambda: condition() or time.sleep(0.2), 900)
