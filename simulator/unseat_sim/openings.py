"""When all the windows that govern a pod are open: the policy's, the profile's, its namespace's and its own."""

from unseat.cluster.state import Cluster
from unseat.model import Pod
from unseat.policy.rules import Policy, Rule
from unseat.policy.windows import open_together
from unseat.rules import annotations
from unseat.rules.protections import cordon_overrides_windows


def next_opening(policy: Policy, cluster: Cluster, rule: Rule, pod: Pod, now: float) -> float:
    """`now` if they are open, and infinite if they do not overlap."""
    node = cluster.nodes.get(pod.node)
    of_team = [] if node and cordon_overrides_windows(rule, pod, node) else annotations.windows_of(cluster, pod)
    return open_together([policy.settings.windows, rule.windows, *of_team], now)
