"""`unseat plan`."""

import gc
import json
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Callable

from unseat.cluster import Cluster
from unseat.decode import KINDS
from unseat.dump import read_dump
from unseat.errors import InputError
from unseat.messages import Decision
from unseat.model import AnyObject
from unseat.policy.load import load_document
from unseat.policy.rules import Policy
from unseat.protections import priority_threshold
from unseat_cli.bars import utilization_bars
from unseat_cli.terminal import count, progress, table, warn
from unseat_evictor.gate import Terms
from unseat_evictor.preview import preview
from unseat_planner.engine import Engine

_JSON_FIELDS = ("pod", "node", "workload", "profile", "strategy", "verdict", "reason", "detail", "target")
_COLUMNS = ("verdict", "pod", "node", "target", "strategy", "detail")


def run(args: Namespace) -> None:
    policy = Policy(load_document(args.policy_config_file, warn), args.policy_config_file)
    cluster = load_cluster(args, policy)
    with progress("Planning"):
        decisions = decide(
            Terms(policy, args.descheduling_interval), cluster, time.time() if args.now is None else args.now
        )
    if args.output == "json":
        rows = [{name: getattr(decision, name) for name in _JSON_FIELDS} for decision in decisions]
        print(json.dumps({"decisions": rows}, indent=2))
    else:
        print(_report(policy, cluster, decisions))


def load_cluster(args: Namespace, policy: Policy) -> Cluster:
    """From `--snapshot`, or else from `--kubeconfig`."""
    skipped = []

    def skip(problem: str) -> None:
        skipped.append(problem)
        warn(f"skipped {problem}")

    gc.disable()  # the collector would walk a large cluster again and again while it loads
    try:
        with progress("Reading the cluster"):
            cluster = Cluster(
                read_dump(args.snapshot, skip) if args.snapshot else _read_live(args.kubeconfig, policy, skip)
            )
        gc.freeze()
    finally:
        gc.enable()
    if skipped:
        warn(f"skipped {count(len(skipped), 'malformed object')} in all")
    _check_complete(policy, cluster, policy.origin)
    return cluster


def decide(terms: Terms, cluster: Cluster, now: float) -> list[Decision]:
    engine = Engine(terms.policy, cluster, explain=True)
    engine.finish(now)
    return preview(terms, cluster, engine.plans.values(), now)


def _check_complete(policy: Policy, cluster: Cluster, origin: str) -> None:
    for rule in policy.rules:
        if priority_threshold(cluster, rule) is None:
            name = rule.evictor.priority_threshold.name
            raise InputError(f"{origin}: priorityThreshold.name: the cluster has no PriorityClass {name!r}")
    if strays := sum(1 for pod in cluster.pods.values() if pod.node and pod.node not in cluster.nodes):
        warn(f"not judged: {count(strays, 'pod')} on nodes that were not listed")


def _read_live(kubeconfig: str | None, policy: Policy, skip: Callable[[str], None]) -> list[AnyObject]:
    import anyio

    from unseat.kube.api import connect
    from unseat_watcher.reflector import list_all
    from unseat_watcher.usage import poll_once

    async def read() -> list[AnyObject]:
        async with connect(kubeconfig) as api:
            objects = [item for kind in KINDS.values() for item in (await list_all(api, kind, skip))[0]]
            return [*objects, *await poll_once(api, policy, objects, warn)]

    return anyio.run(read)


def _report(policy: Policy, cluster: Cluster, decisions: list[Decision]) -> str:
    looked_at = f"{count(len(cluster.pods), 'pod')} on {count(len(cluster.nodes), 'node')}"
    if not decisions:
        return f"No strategy objects to any of {looked_at}."
    rows = ([getattr(each, name) for name in _COLUMNS] for each in decisions)
    tally = Counter(each.verdict for each in decisions)
    parts = (
        table([[name.upper() for name in _COLUMNS], *rows]),
        utilization_bars(policy, cluster, decisions),
        f"Of {looked_at}: {tally['evict']} to evict now, {tally['wait']} waiting, {tally['spare']} spared.",
    )
    return "\n\n".join(filter(None, parts))
