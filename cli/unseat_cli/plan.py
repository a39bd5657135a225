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
from unseat_cli.main import warn
from unseat_evictor.gate import Terms
from unseat_evictor.preview import preview
from unseat_planner.engine import Engine

_JSON_FIELDS = ("pod", "node", "workload", "profile", "strategy", "verdict", "reason", "detail", "target")
_COLUMNS = ("verdict", "pod", "node", "target", "strategy", "detail")


def run(args: Namespace) -> None:
    policy = Policy(load_document(args.policy_config_file, warn), args.policy_config_file)
    skipped = []

    def skip(problem: str) -> None:
        skipped.append(problem)
        warn(f"skipped {problem}")

    gc.disable()  # the collector would walk a large cluster again and again while it loads
    try:
        cluster = Cluster(read_dump(args.snapshot, skip) if args.snapshot else _read_live(args.kubeconfig, skip))
        gc.freeze()
    finally:
        gc.enable()
    if skipped:
        warn(f"skipped {_count(len(skipped), 'malformed object')} in all")
    _check_complete(policy, cluster, args.policy_config_file)
    decisions = decide(
        Terms(policy, args.descheduling_interval), cluster, time.time() if args.now is None else args.now
    )
    if args.output == "json":
        rows = [{name: getattr(decision, name) for name in _JSON_FIELDS} for decision in decisions]
        print(json.dumps({"decisions": rows}, indent=2))
    else:
        print(_table(decisions, cluster))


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
        warn(f"not judged: {_count(strays, 'pod')} on nodes that were not listed")


def _read_live(kubeconfig: str | None, skip: Callable[[str], None]) -> list[AnyObject]:
    import anyio

    from unseat.kube.api import connect
    from unseat_watcher.reflector import list_all

    async def read() -> list[AnyObject]:
        async with connect(kubeconfig) as api:
            return [item for kind in KINDS.values() for item in (await list_all(api, kind, skip))[0]]

    return anyio.run(read)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _table(decisions: list[Decision], cluster: Cluster) -> str:
    looked_at = f"{_count(len(cluster.pods), 'pod')} on {_count(len(cluster.nodes), 'node')}"
    if not decisions:
        return f"No strategy objects to any of {looked_at}."
    rows = [
        [name.upper() for name in _COLUMNS],
        *([getattr(each, name) or "-" for name in _COLUMNS] for each in decisions),
    ]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in rows]
    tally = Counter(each.verdict for each in decisions)
    return "\n".join(
        [
            *lines,
            "",
            f"Of {looked_at}: {tally['evict']} to evict now, {tally['wait']} waiting, {tally['spare']} spared.",
        ]
    )
