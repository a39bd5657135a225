"""A large cluster on a real API server, with no controllers. Each program has it to itself in turn."""

import math
import random
import statistics
import threading
import time
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from itertools import cycle, islice, pairwise, takewhile

import msgspec
import urllib3

from benchmarks.gauges import cores, cpu_seconds, megabytes, patiently
from benchmarks.population import CHURN_PROBES, PROBES, TAINT, node
from benchmarks.report import figure, heading
from benchmarks.subjects import Unseat, Upstream
from benchmarks.tap import first_intent, tap
from unseat.decode import KINDS
from unseat_lab.client import Refused
from unseat_lab.control_plane import ControlPlane
from unseat_lab.processes import Processes

CHANGES_A_SECOND = 50
_PROBES = "/api/v1/namespaces/probes/pods"
_TRANSACTION = 100  # etcd takes 128 operations
_HEARTBEATS = {
    "watcher": "unseat.default.control.WatcherHeartbeat",
    "planner": "unseat.default.control.PlannerHeartbeat",
    "evictor": "$KV.unseat-default.status.evictor",
}


def _fill(population, etcd):
    """Straight into etcd, as the API server would take half an hour."""

    def put(kind, line):
        meta = msgspec.json.decode(line)["metadata"]
        folder = "minions" if kind == "Node" else KINDS[kind].resource
        key = "/".join(filter(None, ("/registry", folder, meta.get("namespace"), meta["name"])))
        return {"request_put": {"key": b64encode(key.encode()).decode(), "value": b64encode(line).decode()}}

    puts = (put(kind, line) for kind in population.kinds for line in population.lines(kind))
    while batch := list(islice(puts, _TRANSACTION)):
        body = msgspec.json.encode({"success": batch})
        answer = urllib3.request("POST", f"{etcd}/v3/kv/txn", body=body, timeout=60)
        if answer.status != 200:
            raise RuntimeError(f"etcd answered {answer.status}: {answer.data[:300]!r}")


@contextmanager
def control_plane(population):
    def warm():
        with suppress(Refused):
            return plane.client.items(f"{_PROBES}?resourceVersion=0")

    with Processes() as processes:
        plane = ControlPlane(processes, fill=partial(_fill, population), bare=True)
        patiently("the API server's cache", warm)
        yield plane


def _relabel(client, pods, goes_on):
    """Changes pods at a steady rate while `goes_on(seconds so far)`. Returns the rate that it reached."""
    start = time.monotonic()
    numbered = takewhile(lambda each: goes_on(each[0] / CHANGES_A_SECOND), enumerate(cycle(pods)))
    for number, pod in numbered:
        time.sleep(max(0, start + number / CHANGES_A_SECOND - time.monotonic()))
        path = "/api/v1/namespaces/{namespace}/pods/{name}".format(**pod["metadata"])
        client.call("PATCH", path, {"metadata": {"labels": {"touched": str(time.time_ns())}}})
    return (number + 1) / (time.monotonic() - start)


def _reactions(client, trials, cycle_seconds):
    """From sending a taint until the API server's watch shows the node's probe terminating."""
    listed = client.call("GET", f"{_PROBES}?resourceVersion=0")
    events, times = client.watch(_PROBES, f"{listed['metadata']['resourceVersion']}&timeoutSeconds=900"), []
    for number, pod in enumerate(listed["items"][:trials]):
        meta, home = pod["metadata"], pod["spec"]["nodeName"]
        # The last eviction marked the same point of a cycle each time, so the pauses are spread over one.
        time.sleep(0.4 + random.uniform(0, 0.4) + cycle_seconds * (number + 0.5) / trials)
        began = time.perf_counter()
        client.change_node(home, taints=[TAINT])
        for event in events:
            seen = event["object"]["metadata"]
            if seen.get("uid") == meta["uid"] and "deletionTimestamp" in seen:
                times.append(time.perf_counter() - began)
                break
        else:
            raise RuntimeError(f"{meta['name']} was not evicted")
        client.call("DELETE", f"/apis/apps/v1/namespaces/probes/replicasets/{meta['ownerReferences'][0]['name']}")
        client.call("DELETE", f"{_PROBES}/{meta['name']}", {"gracePeriodSeconds": 0})
        client.change_node(home, taints=None)
    return times


def _react_under_churn(client, pods):
    heading(f"The same at {CHANGES_A_SECOND} pod changes a second")
    done = threading.Event()
    with ThreadPoolExecutor(1) as pool:
        rate = pool.submit(_relabel, client, pods, lambda _: not done.is_set())
        try:
            times = sorted(_reactions(client, CHURN_PROBES, 0))
        finally:
            done.set()
    figure("trials, and pod changes a second", len(times), _number(rate.result()))
    for name, share in (("median", 0.5), ("99th percentile", 0.99), ("longest", 1)):
        figure(f"from a taint to its eviction, {name} ms", _number(times[math.ceil(share * len(times)) - 1] * 1000))


def _measure(start, client, pods, seconds, trials):
    """Returns the program, and its figures. Those that are dicts are by process."""
    began = time.monotonic()
    subject = start()
    pids = subject.pids
    figures = {"from start to ready, s": time.monotonic() - began}
    figures["CPU until ready, s"] = {name: cpu_seconds([pid]) for name, pid in pids.items()}
    time.sleep(2)
    figures["at rest, cores"] = cores(pids, partial(time.sleep, seconds))
    figures[f"at {CHANGES_A_SECOND} pod changes a second, cores"] = cores(
        pids, partial(_relabel, client, pods, lambda elapsed: elapsed < seconds)
    )
    times = _reactions(client, trials, subject.cycle)
    figures["from a taint to its eviction, median ms"] = statistics.median(times) * 1000
    figures["from a taint to its eviction, longest ms"] = max(times) * 1000
    figures["memory, MB"] = {name: megabytes(pid) for name, pid in pids.items()}
    figures["sum of the processes' peaks, MB"] = {name: megabytes(pid, "VmHWM") for name, pid in pids.items()}
    return subject, figures


def _total(value):
    return sum(value.values()) if isinstance(value, dict) else value


def _number(value):
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}" if value >= 1 else f"{value:.3f}"


def _compare(ours, theirs):
    figure("", "unseat", *(("upstream", "ratio") if theirs else ()))
    for name, value in ours.items():
        beside = (_total(theirs[name]), _total(value) / _total(theirs[name])) if theirs else ()
        figure(name, *map(_number, (_total(value), *beside)))
        if isinstance(value, dict):
            figure(f"    {', '.join(f'{process} {_number(share)}' for process, share in value.items())}")


def _join_zone(client, unseat, size):
    heading(f"A zone of {size:,} empty nodes joins")
    with tap(unseat.nats.url, "unseat.default.plan.>", *_HEARTBEATS.values()) as heard:
        patiently("a heartbeat of each", lambda: set(_HEARTBEATS.values()) <= {subject for _, subject, _ in heard})
        start, began = len(heard), time.monotonic()
        with ThreadPoolExecutor(4) as pool:
            list(pool.map(client.create, (node(f"new-{number}", "zone-3") for number in range(size))))
        figure("creating the nodes, s", f"{time.monotonic() - began:.1f}")
        figure(
            "from the first node to the first intent, s",
            f"{patiently('an intent', lambda: first_intent(heard, start)) - began:.2f}",
        )
        time.sleep(15)
        ended = time.monotonic()
    for service, wanted in _HEARTBEATS.items():
        beats = [moment for moment, subject, _ in heard if subject == wanted and moment < ended]
        figure(f"the {service}'s longest silence, s", f"{max(b - a for a, b in pairwise([*beats, ended])):.1f}")


def main(population, args, services, zone):
    heading(f"On a real API server: {population}")
    pods, theirs = population.some_pods(1000), None
    with control_plane(population) as plane:
        if services and args.upstream:
            with Processes() as processes:
                start = partial(Upstream, processes, plane.kubeconfig, args.upstream)
                upstream, theirs = _measure(start, plane.client, pods, args.seconds, max(1, args.trials // 5))
                figure("upstream's cycle, s", f"{upstream.cycle:.2f}")
        with Processes() as processes:
            start = partial(Unseat, processes, plane.kubeconfig)
            if services:
                unseat, ours = _measure(start, plane.client, pods, args.seconds, args.trials)
                _compare(ours, theirs)
                if population.nodes > PROBES:  # otherwise the probes may be used up
                    _react_under_churn(plane.client, pods)
            if zone:
                _join_zone(plane.client, unseat if services else start(), population.nodes * 8 // 25)


def reaction_alone(population, trials):
    heading(f"On a real API server: {population}")
    with control_plane(population) as plane, Processes() as processes:
        Unseat(processes, plane.kubeconfig)
        time.sleep(2)
        median = statistics.median(_reactions(plane.client, trials, 0))
    figure("from a taint to its eviction, median ms", _number(median * 1000))
