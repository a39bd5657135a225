"""`unseat plan`."""

import json
import time
from argparse import Namespace
from collections import Counter

from unseat.cluster.state import Cluster
from unseat.messages import Decision
from unseat.policy.load import load_document
from unseat.policy.rules import Policy
from unseat_cli.offline.plan import decide
from unseat_cli.output.bars import utilization_bars
from unseat_cli.output.terminal import count, progress, table, warn
from unseat_cli.readers.cluster import load_cluster
from unseat_evictor.state.config import EvictorConfig

_JSON_FIELDS = ("pod", "node", "workload", "profile", "strategy", "verdict", "reason", "detail", "target")
_COLUMNS = ("verdict", "pod", "node", "target", "strategy", "detail")


def run(args: Namespace) -> None:
    policy = Policy(load_document(args.policy_config_file, warn), args.policy_config_file)
    cluster = load_cluster(args, policy)
    with progress("Planning"):
        decisions = decide(
            EvictorConfig(policy, args.descheduling_interval), cluster, time.time() if args.now is None else args.now
        )
    if args.output == "json":
        rows = [{name: getattr(decision, name) for name in _JSON_FIELDS} for decision in decisions]
        print(json.dumps({"decisions": rows}, indent=2))
    else:
        print(_report(policy, cluster, decisions))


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
