"""Turns the flags of `simulate` into policies, a cluster, assumptions and what-ifs."""

from argparse import Namespace
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime, time, timedelta, tzinfo

from msgspec.structs import fields, replace

from unseat.base.errors import InputError
from unseat.base.wellknown import ZONE
from unseat.cluster.state import Cluster
from unseat.cluster.workloads import workload_name
from unseat.policy.load import parse_setting
from unseat.policy.plugins import RemovePodsViolatingNodeTaints, Utilization
from unseat.policy.rules import Policy
from unseat.policy.settings import Settings
from unseat.rules.pools import is_karpenters
from unseat_cli.output.terminal import count, warn
from unseat_cli.readers.cluster import check_policy, load_cluster
from unseat_cli.readers.policy import policy_or_default
from unseat_cli.readers.subjects import parse_subject
from unseat_planner.strategies.meter import Meter
from unseat_sim.kubernetes.autoscaler import Waits
from unseat_sim.run.day import LoadStep, end_of_day
from unseat_sim.run.run import Assumptions
from unseat_sim.run.scaling import Scaling
from unseat_sim.run.what_if import WhatIf

_HPA_MIN_REPLICAS = 2  # a workload that runs several replicas rarely lets its autoscaler go down to one


def policies(args: Namespace) -> list[Policy]:
    """The policy, and that of `--against`. Both get the overrides."""
    overrides = dict(_override(key, value) for key, value in args.set)
    loaded = map(policy_or_default, [args.policy_config_file, *filter(None, [args.against])])
    return [Policy(replace(each.document, unseat=replace(each.settings, **overrides)), each.origin) for each in loaded]


def _override(key: str, value: str) -> tuple[str, object]:
    """The field of Settings that --set names, and its value."""
    origin = f"--set {key}={value}"
    settings = parse_setting(key, value, origin, warn)
    name = next((each.name for each in fields(Settings) if each.encode_name == key), None)
    if name is None:
        raise InputError(f"{origin}: unknown key")
    return name, getattr(settings, name)


def cluster(args: Namespace, policies: list[Policy]) -> Cluster:
    first, *others = sorted(policies, key=_reads_usage, reverse=True)  # a live cluster is sampled for the first
    loaded = load_cluster(args, first, name_gaps=True)
    for policy in others:
        check_policy(policy, loaded)
    for policy in policies if args.cordon else ():
        if not any(isinstance(rule.args, RemovePodsViolatingNodeTaints) for rule in policy.rules):
            warn(f"{policy.origin} does not enable RemovePodsViolatingNodeTaints, so --cordon moves no pod off a node")
    _warn_of_zone_spread(loaded, args.lose_zone)
    return loaded


def _warn_of_zone_spread(cluster: Cluster, lost: list[str]) -> None:
    """The scheduler counts a zone whose nodes are down as an empty one, until the nodes are deleted."""
    workloads = {
        f"{pod.namespace}/{workload_name(cluster, pod)}"
        for node in cluster.nodes.values()
        if node.labels.get(ZONE) in lost
        for pod in cluster.on_node[node.name]
        if any(each.hard and each.key == ZONE and not each.honor_taints for each in pod.template.spread)
    }
    if workloads:
        warn(
            f"--lose-zone removes the nodes. While failed nodes are still there, a DoNotSchedule spread by zone can "
            f"keep replacements Pending, in {count(len(workloads), 'workload')} such as {min(workloads)}"
        )


def _reads_usage(policy: Policy) -> bool:
    return any(isinstance(rule.args, Utilization) and Meter.of(rule.args).source for rule in policy.rules)


def assumptions(args: Namespace, policy: Policy, cluster: Cluster, steps: Sequence[LoadStep]) -> Assumptions:
    autoscaled = bool(steps) or any(rule.empties_nodes for rule in policy.rules)
    waits = Waits() if args.scale_down_time is None else Waits(args.scale_down_time, args.scale_down_time)
    return Assumptions(
        seed=args.seed,
        start_seconds=args.start_time,
        stop_seconds=args.stop_time,
        remove_empty_nodes=autoscaled if args.remove_empty_nodes is None else args.remove_empty_nodes,
        scale_down_seconds=waits.cluster_autoscaler,
        horizon_seconds=max(args.horizon, end_of_day(steps)) if steps else args.horizon,
        karpenter_scale_down_seconds=waits.karpenter if any(map(is_karpenters, cluster.nodes.values())) else None,
        scale_up_seconds=args.scale_up_time if steps else None,
    )


def what_if(args: Namespace, now: float) -> WhatIf:
    if args.lose_afterwards and not (args.lose_zone or args.lose_node):
        raise InputError("--lose-afterwards needs --lose-zone or --lose-node, to say what is lost")
    by_time: defaultdict[str, list[Scaling]] = defaultdict(list)
    for key, factor in args.scale:
        by_time[key.partition("@")[2]].append(_scaling(key, factor))
    at_once = by_time.pop("", [])
    if at_once and by_time:
        raise InputError(f"--scale {at_once[0].text} has no time, and others have one; give a time to each, or to none")
    steps = _steps(by_time, datetime.fromtimestamp(now, zone(args)))
    return WhatIf(args.cordon, args.lose_zone, args.add_nodes, at_once, args.lose_node, args.lose_afterwards, steps)


def zone(args: Namespace) -> tzinfo | None:
    """That of the steps' times: the offset in `--now`, or else this machine's."""
    return datetime.now().astimezone().tzinfo if args.now is None else args.now_zone


def _steps(by_time: dict[str, list[Scaling]], start: datetime) -> list[LoadStep]:
    """Each is at the next such time of day after the one before."""
    steps, last = [], start
    for text, scalings in by_time.items():
        moment = datetime.combine(last, time.fromisoformat(text), last.tzinfo)
        last = moment if moment >= last else moment + timedelta(days=1)
        steps.append(LoadStep(text, (last - start).total_seconds(), scalings))
    return steps


def _scaling(key: str, factor: float) -> Scaling:
    """A timed step acts as HorizontalPodAutoscalers do, so it leaves StatefulSets alone unless it names one."""
    workload, at, when = key.partition("@")
    text, fewest = f"{workload}={factor:g}{at}{when}".removeprefix("="), _HPA_MIN_REPLICAS if when else 1
    if not workload or workload.endswith("/*"):
        return Scaling(text, lambda namespace, _: workload in ("", f"{namespace}/*"), factor, fewest, not when)
    return Scaling(text, parse_subject([workload], None, any_kind=True).covers_workload, factor, fewest)
