"""For the status: the pods that wait, and those that are spared on cordoned nodes, by workload."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Mapping, Set
from heapq import nsmallest

from unseat.cluster.workloads import workload_name
from unseat.model import Pod
from unseat.policy.plugins import RemovePodsViolatingNodeTaints
from unseat.protocol.messages import Decision, Verdict
from unseat.protocol.reasons import Ends, Refusal
from unseat.protocol.status import HeldBackPods
from unseat.rules.cordons import cordon_refusal, occupies_node
from unseat.rules.outlook import Outlook
from unseat_evictor.state.context import Context

MOST_GROUPS, MOST_NODES = 100, 3  # the status is one small record
_DRAINS = RemovePodsViolatingNodeTaints.__name__
_Row = tuple[Pod, str]  # with its reason


def held_back(
    context: Context, verdicts: Iterable[Decision], outlook: Outlook
) -> tuple[dict[str, int], tuple[HeldBackPods, ...]]:
    """How many pods are spared on cordoned nodes, by reason, and the largest groups of those and of waiting pods."""
    moves = context.records.moves.rows
    waiting: dict[str, _Row] = {}
    spared: dict[str, str] = {}
    leaving = set(moves)
    for each in verdicts:
        if each.verdict == "wait" and each.uid not in moves and (pod := context.cluster.pods.get(each.uid)):
            waiting[each.uid] = pod, each.reason
            if _is_on_cordoned_node(context, pod) and outlook.must_leave(each):
                leaving.add(each.uid)
        elif each.verdict == "spare" and each.strategy == _DRAINS:  # another may spare a pod that is about to go
            spared[each.uid] = each.reason
    staying = _despite_wishes(list(_staying(context, spared, leaving)), waiting.keys(), outlook)
    for pod, _ in staying:
        waiting.pop(pod.uid, None)
    groups = (*_groups("wait", waiting.values(), outlook), *_groups("spare", staying, outlook))
    return dict(Counter(reason for _, reason in staying)), groups


def _is_on_cordoned_node(context: Context, pod: Pod) -> bool:
    return (node := context.cluster.nodes.get(pod.node)) is not None and node.cordoned


def _despite_wishes(staying: list[_Row], wished_away: Set[str], outlook: Outlook) -> list[_Row]:
    """A pod that only a wish, such as packing, would move counts as waiting only if its node may yet become empty."""
    others = (row for row in staying if row[0].uid not in wished_away)
    never_empty = {pod.node for pod, reason in others if outlook.ends(pod, reason) is Ends.NEVER}
    return [(pod, reason) for pod, reason in staying if pod.uid not in wished_away or pod.node in never_empty]


def _staying(context: Context, spared: Mapping[str, str], leaving: Set[str]) -> Iterator[_Row]:
    """The spared pods of cordoned nodes, and those that get no verdict because a cordon does not apply to them."""
    cluster, policy = context.cluster, context.config.policy
    refusals: dict[Hashable, Refusal | None] = {}  # siblings share their labels and template, and a drain has thousands
    for name in cluster.node_indexes.get("cordoned", lambda node: node.cordoned or None).values:
        node = cluster.nodes[name]
        selected = policy.document.node_selector.matches(node.labels)
        for pod in cluster.on_node[name]:
            if pod.uid in leaving or pod.terminating or pod.released or not occupies_node(pod):
                continue
            if (key := (selected, pod.namespace, id(pod.labels), id(pod.template))) not in refusals:
                refusals[key] = cordon_refusal(policy, node, pod)
            if reason := refusal.reason if (refusal := refusals[key]) else spared.get(pod.uid):
                yield pod, reason


def _groups(verdict: Verdict, rows: Iterable[_Row], outlook: Outlook) -> Iterator[HeldBackPods]:
    nodes: defaultdict[tuple[str, str, str, str], list[str]] = defaultdict(list)
    for pod, reason in rows:
        ends = outlook.ends(pod, reason).value
        nodes[pod.namespace, workload_name(outlook.cluster, pod), reason, ends].append(pod.node)
    for key in nsmallest(MOST_GROUPS, nodes, key=lambda key: (-len(nodes[key]), key)):
        namespace, workload, reason, ends = key
        first_nodes = tuple(sorted(set(nodes[key]))[:MOST_NODES])
        yield HeldBackPods(verdict, reason, f"{namespace}/{workload}", len(nodes[key]), first_nodes, ends)
