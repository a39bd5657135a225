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
from unseat_cli.output.targets import target_cell
from unseat_cli.output.terminal import count, progress, table, warn
from unseat_cli.readers.cluster import load_cluster
from unseat_evictor.state.config import EvictorConfig

_JSON_FIELDS = ("pod", "node", "workload", "profile", "strategy", "verdict", "reason", "detail", "target")
_STEERING_FIELDS = ("steered", "group")
_HEADING = ("VERDICT", "POD", "NODE", "TARGET", "STRATEGY", "DETAIL")


def run(args: Namespace) -> None:
    policy = Policy(load_document(args.policy_config_file, warn), args.policy_config_file)
    cluster = load_cluster(args, policy)
    with progress("Planning"):
        decisions = decide(
            EvictorConfig(policy, args.descheduling_interval), cluster, time.time() if args.now is None else args.now
        )
    if args.output == "json":
        fields = _JSON_FIELDS + (_STEERING_FIELDS if policy.settings.steering else ())
        rows = [{name: getattr(decision, name) for name in fields} for decision in decisions]
        print(json.dumps({"decisions": rows}, indent=2))
    else:
        print(_report(policy, cluster, decisions))


def _report(policy: Policy, cluster: Cluster, decisions: list[Decision]) -> str:
    looked_at = f"{count(len(cluster.pods), 'pod')} on {count(len(cluster.nodes), 'node')}"
    if not decisions:
        return f"No strategy objects to any of {looked_at}."
    tally = Counter(each.verdict for each in decisions)
    parts = (
        table([_HEADING, *map(_row, decisions)]),
        utilization_bars(policy, cluster, decisions),
        f"Of {looked_at}: {tally['evict']} to evict now, {tally['wait']} waiting, {tally['spare']} spared.",
    )
    return "\n\n".join(filter(None, parts))


def _row(decision: Decision) -> tuple[str, ...]:
    target = target_cell(decision.target, decision.steered, decision.group)
    return decision.verdict, decision.pod, decision.node, target, decision.strategy, decision.detail
