"""`unseat plan`."""

import json
import time
from argparse import Namespace
from collections import Counter, defaultdict
from collections.abc import Iterator

from unseat.base.errors import InputError
from unseat.cluster.state import Cluster
from unseat.model import Pod
from unseat.policy.rules import Policy
from unseat.protocol.messages import Decision
from unseat.rules.prices import HOURS_PER_MONTH, format_money
from unseat_cli.output.bars import utilization_bars
from unseat_cli.output.targets import target_cell
from unseat_cli.output.terminal import count, paragraph, progress, table
from unseat_cli.readers.cluster import load_cluster
from unseat_cli.readers.policy import policy_or_default
from unseat_evictor.state.config import EvictorConfig
from unseat_sim.plan import ClusterPlan, plan_cluster
from unseat_sim.run.bill import saving_of

_JSON_FIELDS = ("pod", "node", "workload", "profile", "strategy", "verdict", "reason", "detail", "target")
_MOST_NEXT = 10
_STEERING_FIELDS = ("steered", "group")
_HEADING = ("VERDICT", "POD", "NODE", "TARGET", "STRATEGY", "DETAIL")
_GROUPED_HEADING = ("VERDICT", "PODS", "WORKLOAD", "REASON", "FROM", "TO", "WHY")


def run(args: Namespace) -> None:
    policy = policy_or_default(args.policy_config_file)
    cluster = load_cluster(args, policy)
    _check_filters(args, cluster)
    with progress("Planning"):
        now = time.time() if args.now is None else args.now
        plan = plan_cluster(EvictorConfig(policy, args.descheduling_interval), cluster, now)
    targets = {each.uid: each.target for each in plan.decisions}
    pods = {uid: pod for uid, pod in cluster.pods.items() if _is_shown(args, pod, targets.get(uid))}
    shown = [each for each in plan.decisions if each.uid in pods]
    if args.output == "json":
        fields = _JSON_FIELDS + (_STEERING_FIELDS if policy.settings.steering else ())
        fields += ("surged",) if policy.settings.surge else ()
        rows = [{name: getattr(decision, name) for name in fields} for decision in shown]
        hints = {"nextNodes": plan.next_nodes} if policy.settings.scale_in_hints else {}
        print(json.dumps({"decisions": rows} | hints, indent=2))
        return
    if shown:
        totals = f"Of {_looked_at(args, cluster, len(pods))}: {_tally(shown)}.{_saving(args, policy, cluster, plan)}"
        print("\n\n".join(filter(None, _report(args, totals, shown, _bars(args, policy, cluster, plan, shown)))))
    elif _is_filtered(args) and not pods:
        print("No pod matches the filters.")
    else:
        print(paragraph(f"No strategy objects to any of {_looked_at(args, cluster, len(pods))}."))
    if plan.next_nodes:
        print(f"\n{paragraph(_next_nodes(plan.next_nodes))}")


def _next_nodes(names: tuple[str, ...]) -> str:
    more = f", and {len(names) - _MOST_NEXT} more" if len(names) > _MOST_NEXT else ""
    return f"Scale-ins take their pods first from the nodes that are next to go: {', '.join(names[:_MOST_NEXT])}{more}."


def _check_filters(args: Namespace, cluster: Cluster) -> None:
    """A mistyped name must not pass for a place where all is well."""
    if args.node and args.node not in cluster.nodes:
        raise InputError(f"--node: the cluster has no node {args.node!r}")
    if args.namespace and args.namespace not in {*cluster.namespaces, *(e.namespace for e in cluster.pods.values())}:
        raise InputError(f"--namespace: the cluster has no namespace {args.namespace!r}")


def _is_shown(args: Namespace, pod: Pod, target: str | None) -> bool:
    return (
        args.namespace in (None, pod.namespace)
        and (args.node is None or args.node in (pod.node, target))
        and (args.selector is None or args.selector.matches(pod.labels))
    )


def _is_filtered(args: Namespace) -> bool:
    return any(each is not None for each in (args.namespace, args.selector, args.node))


def _looked_at(args: Namespace, cluster: Cluster, pods: int) -> str:
    if _is_filtered(args):
        return count(pods, "selected pod")
    return f"{count(pods, 'pod')} on {count(len(cluster.nodes), 'node')}"


def _tally(decisions: list[Decision]) -> str:
    tally = Counter(each.verdict for each in decisions)
    surges = sum(each.surged and each.verdict == "evict" for each in decisions)
    by_surge = f" ({surges} by a surge, once the replacement is ready)" if surges else ""
    return f"{tally['evict']} to evict now{by_surge}, {tally['wait']} waiting, {tally['spare']} spared"


def _saving(args: Namespace, policy: Policy, cluster: Cluster, plan: ClusterPlan) -> str:
    emptied, saved = saving_of(cluster, policy, plan.decisions)
    if not emptied or saved.per_hour <= 0:
        return ""
    currency = policy.settings.prices.currency
    hourly, monthly = (format_money(saved.per_hour * hours, currency) for hours in (1, HOURS_PER_MONTH))
    moves = "All planned moves, shown or not," if _is_filtered(args) else "These moves"
    return (
        f" {moves} would empty {count(len(emptied), 'node')}, whose removal saves "
        f"{'an estimated ' * saved.estimated}{hourly} an hour, or {monthly} a month."
    )


def _bars(args: Namespace, policy: Policy, cluster: Cluster, plan: ClusterPlan, shown: list[Decision]) -> str:
    """A filter chooses the nodes, whose figures still count every move."""
    nodes = {args.node} if args.node else {name for each in shown for name in (each.node, each.target)}
    return utilization_bars(policy, cluster, plan.decisions, plan.placed_pending, nodes)


def _report(args: Namespace, totals: str, shown: list[Decision], bars: str) -> Iterator[str]:
    yield paragraph(totals)
    if args.output == "wide":
        yield table([_HEADING, *map(_row, shown)])
    else:
        yield table([_GROUPED_HEADING, *map(_grouped_row, _like_decisions(shown))])
    if bars:
        moves = "all planned moves, shown or not" if _is_filtered(args) else "the moves above"
        yield paragraph(f"Each node's load now, and after {moves}. A waiting move counts if it has a target.")
        yield bars
    every_pod = "" if args.output == "wide" else "-o wide lists every pod. "
    yield paragraph(f"{every_pod}More moves may follow these: unseat simulate shows where they end.")


def _row(decision: Decision) -> tuple[str, ...]:
    target = target_cell(decision.target, decision.steered, decision.group, decision.surged)
    return decision.verdict, decision.pod, decision.node, target, decision.strategy, decision.detail


def _like_decisions(decisions: list[Decision]) -> list[list[Decision]]:
    groups = defaultdict(list)
    for each in decisions:
        groups[each.verdict, each.workload_path, each.reason, each.strategy, each.steered, each.surged].append(each)
    return list(groups.values())


def _grouped_row(group: list[Decision]) -> tuple[object, ...]:
    first = group[0]
    why = first.detail
    if any(each.detail != why for each in group):
        why = f"for {first.pod.partition('/')[2]}, {why}"
    sources, targets = _nodes({each.node for each in group}), _nodes({each.target for each in group})
    target = target_cell(targets, first.steered, None, first.surged)
    return first.verdict, len(group), first.workload_path, first.reason, sources, target, why


def _nodes(names: set[str | None]) -> str:
    known = [name for name in names if name]
    return count(len(known), "node") if len(known) > 1 else "".join(known)
