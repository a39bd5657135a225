"""One planner core in memory, with no bus."""

import gc
import os
import random
import time
from itertools import chain, count, islice

from msgspec.structs import replace

from benchmarks.gauges import megabytes
from benchmarks.population import PLUGINS
from benchmarks.report import figure, heading
from tests.support import build
from unseat.cluster.state import Cluster
from unseat.decode import KINDS
from unseat_planner.engine.engine import Engine

_BATCH = 1000  # the most that the watcher flushes at once
_TIMED = 100_000
_CHANGES_PER_POD = 5


def _relabellings(pods):
    for number in count():
        pod = pods[number % len(pods)]
        yield replace(pod, labels=pod.labels | {"touched": str(number)}), False


def _replacements(pods):
    """Five changes each, and a new name, UID and start time, so that anything kept for old pods adds up."""
    for number in count():
        index = number % len(pods)
        old, born = pods[index], pods[index].created + number
        names = {"uid": f"{old.uid[:24]}{number:012}", "name": f"{old.name.rpartition('-')[0]}-{number:05x}"}
        conditions = tuple(replace(each, since=born + 2) for each in old.conditions)
        pods[index] = new = replace(old, **names, created=born, started=born, conditions=conditions)
        leaving, bound = replace(old, terminating=True), replace(new, phase="Pending", ready=False, conditions=())
        yield from ((each, False) for each in (leaving, replace(bound, node=""), bound, new))
        yield leaving, True


def _play(engine, changes, number):
    """Returns the seconds that the cluster's indexes and the engine took. Every batch is evaluated to the end."""
    seconds = 0
    for _ in range(number // _BATCH):
        batch = list(islice(changes, _BATCH))
        began = time.perf_counter()
        for pod, removed in batch:
            engine.observe(engine.cluster.apply(pod, removed), None if removed else pod)
        engine.finish(time.time())
        seconds += time.perf_counter() - began
    return seconds


def _weigh(engine, replacements, changes):
    """Generated siblings share their timestamps, and replacements have their own. That is a cost, but no leak."""

    def memory(when):
        figure(f"memory {when}, MB", f"{megabytes(os.getpid()):.0f}")

    memory("at first")
    _play(engine, replacements, _CHANGES_PER_POD * len(engine.cluster.pods) + _BATCH)
    memory("once every pod has been replaced")
    for fifth in range(1, 6):
        _play(engine, replacements, changes // 5)
        memory(f"after {fifth * changes // 5:,} more changes")


def main(population, speed, changes):
    heading(f"One planner core: {population}")
    objects = (map(KINDS[kind].decode, population.lines(kind)) for kind in population.kinds)
    cluster, policy = Cluster(chain.from_iterable(objects)), build.policy(PLUGINS)
    gc.freeze()
    began = time.perf_counter()
    engine = Engine(policy, cluster)
    if engine.finish(time.time()):
        raise RuntimeError(f"a strategy finds a violation in the healthy cluster: {next(iter(engine.plans))}")
    if speed:
        figure("evaluation from scratch, s", f"{time.perf_counter() - began:.2f}")
    gc.freeze()
    pods = list(cluster.pods.values())
    random.Random(0).shuffle(pods)
    replacements = _replacements(pods)
    if speed:
        for name, stream in (("relabelled", _relabellings(pods)), ("replaced", replacements)):
            figure(f"changes a second, pods being {name}", f"{_TIMED / _play(engine, stream, _TIMED):,.0f}")
    if changes:
        _weigh(engine, replacements, changes)
