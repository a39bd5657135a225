"""Finds the defaults under which a valid policy does less than upstream would. It needs no cluster."""

from collections.abc import Iterator

from unseat.policy.plugins import (
    MakeRoomForPendingPods,
    PodLifeTime,
    RemoveDuplicates,
    RemoveFailedPods,
)
from unseat.policy.rules import Policy, Rule

_NEVER_READY = frozenset({"Pending", "Succeeded", "Failed"})


def default_warnings(policy: Policy) -> Iterator[str]:
    """A sentence for each default that holds back one of the policy's strategies, unless the file states it."""

    def sentence(key: str, default: str, rules: list[Rule], pods: str) -> str:
        strategies = ", ".join(dict.fromkeys(rule.strategy for rule in rules))
        return (
            f"unseat.{key} is {default} by default, so unlike upstream, {strategies} will not evict {pods}; "
            f"set it to evict to do as upstream does, or to {default} to silence this"
        )

    settings = policy.settings
    if settings.stated_last_pod is None and (rules := list(filter(_upstream_takes_only_pods, policy.rules))):
        pods = "a workload's only ready pod" + (" that cannot surge" if settings.surge else "")
        yield sentence("lastPod", settings.last_pod, rules, pods)
    rules = [rule for rule in policy.rules if not (rule.cleans_up or rule.balances)]
    if settings.stated_run_once_pods is None and rules:
        yield sentence("runOncePods", settings.run_once_pods, rules, "a running Job's or another run-once pod")


def _upstream_takes_only_pods(rule: Rule) -> bool:
    """Not with `minReplicas`, nor for a strategy that needs several pods or unready ones, or that upstream lacks."""
    args = rule.args
    if isinstance(args, PodLifeTime) and args.states and _NEVER_READY.issuperset(args.states):
        return False
    exempt = RemoveFailedPods | RemoveDuplicates | MakeRoomForPendingPods
    return rule.evictor.min_replicas < 2 and not isinstance(args, exempt)
