"""For the status: the pods that wait, and those that are spared on cordoned nodes, by workload."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator
from heapq import nsmallest
from typing import NamedTuple

from unseat.cluster.workloads import workload_name
from unseat.cordons import cordon_refusal, occupies_node
from unseat.messages import Decision, HeldBackPods, Verdict
from unseat.policy.plugins import RemovePodsViolatingNodeTaints
from unseat.reasons import Refusal
from unseat_evictor.state.context import Context

_MOST_GROUPS, _MOST_NODES = 100, 3  # the status is one small record


class _Pod(NamedTuple):
    workload: str
    reason: str
    node: str


def held_back(context: Context, verdicts: Iterable[Decision]) -> tuple[dict[str, int], tuple[HeldBackPods, ...]]:
    """How many pods are spared on cordoned nodes, by reason, and the largest groups of those and of waiting pods."""
    moves, cluster = context.records.moves.rows, context.cluster
    cordoned = cluster.node_indexes.get("cordoned", lambda node: node.cordoned or None).values
    waiting: dict[str, _Pod] = {}
    spared = dict(_not_asked_to_leave(context, cordoned))
    for each in verdicts:
        if each.verdict == "wait":
            waiting[each.uid] = _of(each)
        elif each.verdict == "spare" and each.node in cordoned and _is_about_leaving(each):
            pod = cluster.pods.get(each.uid)
            spared |= (
                {each.uid: _of(each)} if pod and occupies_node(pod) and not (pod.terminating or pod.released) else {}
            )
    staying = [pod for uid, pod in spared.items() if uid not in moves and uid not in waiting]
    groups = (*_groups("wait", (pod for uid, pod in waiting.items() if uid not in moves)), *_groups("spare", staying))
    return dict(Counter(pod.reason for pod in staying)), groups


def _is_about_leaving(decision: Decision) -> bool:
    """Another strategy may spare a pod that the cordon is about to move."""
    return decision.strategy == RemovePodsViolatingNodeTaints.__name__


def _of(decision: Decision) -> _Pod:
    return _Pod(f"{decision.pod.partition('/')[0]}/{decision.workload}", decision.reason, decision.node)


def _not_asked_to_leave(context: Context, cordoned: Iterable[str]) -> Iterator[tuple[str, _Pod]]:
    """Pods that the cordon does not apply to get no verdict, and stay all the same."""
    cluster, policy = context.cluster, context.config.policy

    refusals: dict[Hashable, Refusal | None] = {}  # siblings share their labels and template, and a drain has thousands
    for node in map(cluster.nodes.__getitem__, cordoned):
        selected = policy.document.node_selector.matches(node.labels)
        for pod in cluster.on_node[node.name]:
            if (key := (selected, pod.namespace, id(pod.labels), id(pod.template))) not in refusals:
                refusals[key] = cordon_refusal(policy, node, pod)
            if (refusal := refusals[key]) and pod.active and occupies_node(pod):
                yield pod.uid, _Pod(f"{pod.namespace}/{workload_name(cluster, pod)}", refusal.reason, node.name)


def _groups(verdict: Verdict, pods: Iterable[_Pod]) -> Iterator[HeldBackPods]:
    nodes: defaultdict[tuple[str, str], list[str]] = defaultdict(list)
    for pod in pods:
        nodes[pod.workload, pod.reason].append(pod.node)
    for workload, reason in nsmallest(_MOST_GROUPS, nodes, key=lambda key: (-len(nodes[key]), key)):
        names = nodes[workload, reason]
        yield HeldBackPods(verdict, reason, workload, len(names), tuple(sorted(set(names))[:_MOST_NODES]))
